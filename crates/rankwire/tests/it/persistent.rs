//! Persistent and partitioned requests.

use std::{mem, thread};

use rankwire::ErrorKind::{InvalidArgument, InvalidData, Truncated};
use rankwire::op::Sum;
use rankwire::{Communicator, Result};

use crate::{assert_fails, cell};

#[rankwire::test(ranks = 2)]
fn each_round_has_its_own_data(world: &Communicator) -> Result {
    let (rank, other) = (world.rank(), 1 - world.rank());
    let mut barrier = world.persistent_barrier()?;
    let mut requests = [
        world.persistent_receive(vec![0; 2], other, 0)?,
        world.persistent_send(vec![0; 2], other, 0)?,
        world.persistent_broadcast(vec![0; 2], 1)?,
        world.persistent_all_reduce(vec![0; 2], Sum)?,
        world.persistent_all_gather(vec![0])?,
        world.persistent_all_to_all(vec![0; 2])?,
    ];
    assert_fails(barrier.wait(), InvalidArgument, "has not been started");
    for round in [10, 20, 30] {
        for request in &mut requests {
            request.input()?.fill(round + rank);
            request.start()?;
            assert_fails(request.input(), InvalidArgument, "not waited for");
        }
        barrier.start()?;
        assert_fails(barrier.start(), InvalidArgument, "not waited for");
        while !barrier.is_complete() {}
        barrier.wait()?;
        let both = [round, round + 1];
        let expected =
            [[round + other; 2], [round + rank; 2], [round + 1; 2], [2 * round + 1; 2], both, both];
        for (request, expected) in requests.iter_mut().zip(expected) {
            request.wait()?;
            assert_eq!(request.output()?, expected);
        }
    }

    // A receive that is dropped is withdrawn, and a send that is dropped or forgotten runs on.
    let [mut receive, ..] = requests;
    receive.start()?;
    drop(receive);
    world.barrier()?;
    for end in [drop, mem::forget] {
        let mut send = world.persistent_send(vec![rank as u8; 1 << 20], other, 0)?;
        send.start()?;
        end(send);
        assert!(world.receive_vec::<u8>(other, 0)?.0 == vec![other as u8; 1 << 20]);
    }
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn partitions_arrive_one_by_one(world: &Communicator) -> Result {
    let other = 1 - world.rank();
    let mut send = world.partitioned_send(vec![cell(0); 8], 4, other, 0)?;
    let mut receive = world.partitioned_receive(vec![cell(0); 8], 2, other, 0)?;
    for round in [1, 2] {
        receive.start()?;
        let mut partitions = send.start()?;
        thread::scope(|threads| {
            for mut partition in partitions.drain(2..) {
                partition.fill(cell(round));
                threads.spawn(|| partition.ready().unwrap());
            }
        });
        while receive.arrived(1)?.is_none() {}
        assert_eq!((receive.arrived(0)?, receive.arrived(1)?), (None, Some(&[cell(round); 4][..])));
        world.barrier()?;
        partitions[0].fill(cell(5 + round));
        mem::forget(partitions);
        assert_fails(send.start(), InvalidArgument, "not waited for");
        send.wait()?;
        assert_eq!(receive.wait()?, [5 + round, 5 + round, 0, 0, round, round, round, round].map(cell));
    }
    assert_fails(receive.arrived(2), InvalidArgument, "partition is 2");
    assert_fails(receive.wait(), InvalidArgument, "has not been started");
    assert_fails(world.partitioned_send(vec![0; 3], 2, 0, 0), InvalidArgument, "not 2 even partitions");
    // A round that never ends keeps nobody.
    send.start()?;
    drop(send);

    for (len, kind, words) in [(2, InvalidData, "no valid `bool`"), (1, Truncated, "holds 1")] {
        let mut send = world.partitioned_send(vec![1u8, 7], 2, other, 1)?;
        let mut receive = world.partitioned_receive(vec![false; len], 1, other, 1)?;
        receive.start()?;
        send.start()?;
        send.wait()?;
        assert_fails(receive.wait(), kind, words);
        assert_eq!(receive.arrived(0)?, Some(&[true, false][..len]));
    }
    Ok(())
}
