use std::time::Duration;
use std::{mem, thread};

use futures_lite::FutureExt;
use futures_lite::future::{block_on, poll_fn, zip};
use rankwire::op::Sum;
use rankwire::{Communicator, ErrorKind, Request, Result};

use crate::assert_fails;

/// Long enough for a rendezvous.
const LONG: usize = 1 << 18;

#[rankwire::test(ranks = 2)]
fn a_scope_waits_for_forgotten_requests(world: &Communicator) -> Result {
    let (other, ours, mut theirs) = (1 - world.rank(), vec![world.rank(); LONG], vec![9; LONG]);
    world.scope(|scope| {
        mem::forget((scope.send(&ours, other, 0)?, scope.receive(&mut theirs, other, 0)?));
        Ok(())
    })?;
    assert!(theirs == vec![other; LONG]);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_scope_gives_slices_back(world: &Communicator) -> Result {
    let (rank, own) = (world.rank(), [world.rank(); 2]);
    let (mut sum, mut copy, mut all, mut swapped) = ([rank + 1], [rank], [9; 4], [9; 2]);
    world.scope(|scope| {
        let sum = scope.all_reduce(&mut sum, Sum)?;
        scope.all_gather(&own, &mut all)?;
        scope.all_to_all(&own, &mut swapped)?;
        assert_eq!(scope.broadcast(&mut copy, 1)?.wait()?, [1]);
        while !sum.is_complete() {}
        sum.wait()?[0] *= 10;
        Ok(())
    })?;
    assert_eq!((sum, all, swapped), ([30], [0, 0, 1, 1], [0, 1]));
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn receives_that_are_given_up_take_no_message(world: &Communicator) -> Result {
    let mut buffer = [0];
    let ended = world.scope(|scope| {
        scope.receive(&mut buffer, 0, 0)?;
        scope.send(&[1], 5, 0).map(drop)
    });
    assert_fails(ended, ErrorKind::InvalidArgument, "the destination is 5");
    drop(world.start_receive(vec![0], 0, 0)?);
    world.send(&[7], 0, 0)?;
    assert_eq!(world.receive_value::<i32>(0, 0)?.0, 7);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn dropped_and_forgotten_sends_arrive(world: &Communicator) -> Result {
    if world.rank() == 0 {
        drop(world.start_send(vec![1u64; LONG], 1, 0)?);
        mem::forget(world.start_send(vec![2u64; LONG], 1, 0)?);
    }
    world.barrier()?;
    for number in (1..=2).filter(|_| world.rank() == 1) {
        assert!(world.receive_vec::<u64>(0, 0)?.0 == vec![number; LONG]);
    }
    Ok(())
}

#[rankwire::test(ranks = 3)]
fn collectives_are_futures(world: &Communicator) -> Result {
    let rank = world.rank();
    let sum = world.start_all_reduce(vec![rank], |a: usize, b: usize| a + b)?;
    let (all, swapped) = (world.start_all_gather(vec![rank])?, world.start_all_to_all(vec![4, 5, 6])?);
    let (copy, barrier) = (world.start_broadcast(vec![rank], 2)?, world.start_barrier()?);
    let (sum, all) = thread::spawn(|| block_on(zip(sum, all))).join().unwrap();
    assert_eq!(
        (sum?, all?, swapped.wait()?, copy.wait()?),
        (vec![3], vec![0, 1, 2], vec![4 + rank; 3], vec![2])
    );
    barrier.wait()
}

#[rankwire::test(ranks = 2)]
fn a_future_that_sleeps_is_woken(world: &Communicator) -> Result {
    for round in 0..3 {
        if world.rank() == 0 {
            world.receive::<u8>(&mut [], 1, 0)?;
            thread::sleep(Duration::from_millis(20));
            world.send(&[round], 1, 0)?;
            continue;
        }
        let (mut request, mut polls) = (world.start_receive(vec![9], 0, 0)?, 0);
        let (numbers, _) = block_on(poll_fn(|context| {
            let poll = request.poll(context);
            polls += 1;
            if polls == 1 {
                thread::sleep(Duration::from_millis(5));
            } else if polls == 2 {
                world.send::<u8>(&[], 0, 0)?;
            }
            poll
        }))?;
        assert_eq!((numbers, polls), (vec![round], 3));
    }
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn wait_any_takes_the_one_that_has_ended(world: &Communicator) -> Result {
    let mut requests = vec![world.start_receive(vec![0], 0, 0)?, world.start_receive(vec![0], 0, 1)?];
    for tag in [1, 0] {
        assert!(!requests[0].is_complete());
        world.send(&[tag], 0, tag)?;
        let (index, result) = Request::wait_any(&mut requests).unwrap();
        assert_eq!((index, result?.0), (tag as usize, vec![tag]));
    }
    assert!(Request::wait_any(&mut requests).is_none());
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_request_gives_its_result_only_once(world: &Communicator) -> Result {
    let mut request = world.start_broadcast(vec![world.rank()], 1)?;
    assert_eq!(block_on(&mut request)?, [1]);
    assert_fails(request.wait(), ErrorKind::Other, "has given its result already");
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn dropped_and_forgotten_collectives_run_on(world: &Communicator) -> Result {
    let (first, second) =
        (world.start_all_reduce(vec![1u64; LONG], Sum)?, world.start_all_gather(vec![2u8; LONG])?);
    if world.rank() == 0 {
        drop(first);
        mem::forget(second);
    } else {
        assert!(first.wait()? == vec![2; LONG] && second.wait()? == vec![2; 2 * LONG]);
    }
    world.barrier()
}

#[rankwire::test(ranks = 3)]
fn every_collective_runs_in_a_scope(world: &Communicator) -> Result {
    use rankwire::op::Sum;
    let (rank, counts) = (world.rank(), [0, 1, 2]);
    let (own, ragged, [mut reduced, mut up_to, mut before, mut share, mut dealt]) =
        ([rank], vec![rank; rank], [[rank + 1]; 5]);
    let ([mut all, mut uneven, mut everywhere], mut part, mut heard) =
        ([[9; 3]; 3], vec![9; rank], vec![9; 3 * rank]);
    world.scope(|scope| {
        scope.reduce(&mut reduced, Sum, 1)?;
        scope.scan(&mut up_to, Sum)?;
        scope.exclusive_scan(&mut before, Sum)?;
        scope.reduce_scatter(&[1, 2, 3], &mut share, Sum)?;
        scope.scatter(&[4, 5, 6], &mut dealt, 2)?;
        scope.scatter_varying(&[1, 2, 2], &counts, &mut part, 0)?;
        scope.gather(&own, &mut all, 0)?;
        scope.gather_varying(&ragged, &mut uneven, &counts, 0)?;
        scope.all_gather_varying(&ragged, &mut everywhere, &counts)?;
        scope.all_to_all_varying(&[1, 2, 2], &counts, &mut heard, &[rank; 3]).map(drop)
    })?;
    let expected = [[1, 1, 1, 3, 4], [6, 3, 1, 6, 5], [3, 6, 3, 9, 6]][rank];
    assert_eq!([reduced, up_to, before, share, dealt].concat(), expected);
    assert_eq!((part, everywhere, heard), (ragged, [1, 2, 2], vec![rank; 3 * rank]));
    assert!(rank != 0 || (all, uneven) == ([0, 1, 2], [1, 2, 2]));
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_claimed_message_is_nobody_elses(world: &Communicator) -> Result {
    let (rank, other, mut buffer) = (world.rank(), 1 - world.rank(), [world.rank(); 2]);
    let send = world.start_send_synchronous(vec![rank; 3], other, 4)?;
    let message = world.claim(other, rankwire::Any)?;
    assert!(world.try_claim(other, 4)?.is_none() && !send.is_complete());
    world.barrier()?;
    assert_eq!((message.status::<usize>()?.count, message.receive_vec::<usize>()?.0), (3, vec![other; 3]));
    send.wait()?;
    world.send_receive_replace(&mut buffer, other, other, 0)?;
    world.send_buffered(&buffer[..1], other, 0)?;
    assert_eq!((world.claim(other, 0)?.receive(&mut buffer)?.count, buffer), (1, [rank, other]));
    world.send_buffered(&[7u8], other, 0)?;
    assert_eq!(world.claim(other, 0)?.start_receive(vec![0u8; 2])?.wait()?.0, [7, 0]);
    Ok(())
}
