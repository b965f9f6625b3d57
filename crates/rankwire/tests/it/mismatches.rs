//! Ranks that disagree on a type or a length.

use std::mem;

use rankwire::ErrorKind::{InvalidData, Mismatch, Other, Truncated};
use rankwire::op::{Or, Replace, Sum};
use rankwire::{Communicator, Result};

use crate::{Cell, Color, assert_fails, cell};

#[rankwire::test(ranks = 1)]
fn a_receive_leaves_only_valid_values(world: &Communicator) -> Result {
    let mut flags = [true; 3];
    world.send(&[1u8, 2, 1], 0, 0)?;
    assert_fails(world.receive(&mut flags, 0, 0), InvalidData, "item 1 is no valid `bool`");
    assert_eq!(flags.map(u8::from), [1, 0, 1]);

    world.send(&[0xd800u32], 0, 0)?;
    assert_fails(world.receive_value::<char>(0, 0), InvalidData, "`char`");
    world.send(&[7u8, 4], 0, 0)?;
    assert_fails(world.receive_vec::<Color>(0, 0), InvalidData, "item 1");

    let mut cells = [cell(0); 2];
    world.send(&[0xffu8; 11], 0, 0)?;
    assert_fails(world.receive(&mut cells, 0, 0), InvalidData, "no whole number");
    assert_eq!((cells[0].color, cells[0].is_alive, cells[1].color), (Color::Red, false, Color::Red));

    world.send(&[9u8; 4], 0, 0)?;
    assert_fails(world.receive(&mut flags, 0, 0), Truncated, "has 4 items, but the buffer holds 3");
    assert_eq!(flags.map(u8::from), [0; 3]);
    world.send::<u8>(&[], 0, 0)?;
    assert_fails(world.receive_value::<Cell>(0, 0), InvalidData, "is empty");
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn nonblocking_receives_are_checked_even_if_forgotten(world: &Communicator) -> Result {
    let mut flags = [true];
    let ended = world.scope(|scope| {
        mem::forget(scope.receive(&mut flags, 0, 0)?);
        world.send(&[2u8], 0, 0)
    });
    assert_fails(ended, InvalidData, "`bool`");
    assert_eq!(flags.map(u8::from), [0]);
    world.send(&[2u8], 0, 0)?;
    assert_fails(world.start_receive(vec![true], 0, 0)?.wait(), InvalidData, "`bool`");
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn collectives_and_closures_see_only_valid_values(world: &Communicator) -> Result {
    if world.rank() == 0 {
        world.broadcast(&mut [9u8], 0)?;
        return world.all_reduce(&mut [9u8], |a: u8, _| a);
    }
    assert_fails(world.broadcast(&mut [Color::Blue], 0), InvalidData, "Color");
    let second = |a: Color, b: Color| {
        assert_eq!(a as u8, 3);
        b
    };
    assert_fails(world.all_reduce(&mut [Color::Blue], second), InvalidData, "operand");
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_short_operand_is_filled_with_zeroes(world: &Communicator) {
    let mut numbers = vec![1u64; 1 + 99 * world.rank()];
    let result = world.all_reduce(&mut numbers, |a: u64, b: u64| a | b);
    assert_fails(result, [Truncated, Other][world.rank()], "bytes");
    assert!(numbers.iter().all(|&number| number == 1));
}

#[rankwire::test(ranks = 2)]
fn a_long_operand_that_ends_within_a_field_is_filled_with_zeroes(world: &Communicator) -> Result {
    // Enough for a rendezvous, which moves only whole fields.
    const WHOLE: usize = 60_000;
    if world.rank() == 0 {
        return world.reduce(&mut vec![0u8; WHOLE * 10 + 8], |a: u8, _| a, 1);
    }
    let mut cells = vec![cell(1); WHOLE + 1];
    assert_fails(world.reduce(&mut cells, |a: Cell, _| a, 1), Truncated, "bytes");
    assert_eq!(cells[WHOLE].mass.to_bits(), 0);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_predefined_operation_leaves_only_valid_values(world: &Communicator) -> Result {
    if world.rank() == 1 {
        return world.all_reduce(&mut [9u8], Replace);
    }
    let mut flags = [true];
    assert_fails(world.all_reduce(&mut flags, Replace), InvalidData, "`bool`");
    assert_eq!(flags.map(u8::from), [0]);
    Ok(())
}

#[rankwire::test(ranks = 3)]
fn a_short_share_of_a_long_result_is_filled_with_zeroes(world: &Communicator) {
    let mut numbers = vec![1u64; if world.rank() == 0 { 4100 } else { 4096 }];
    let result = world.reduce(&mut numbers, Sum, 0);
    if world.rank() == 0 {
        assert_fails(result, Other, "bytes");
        assert_eq!(numbers[4098..], [0, 0]);
    }
}

#[rankwire::test(ranks = 2)]
fn ranks_in_different_collectives_are_told(world: &Communicator) {
    let result = if world.rank() == 0 { world.barrier() } else { world.all_reduce(&mut [1u8], Sum) };
    assert_fails(result, Mismatch, "in a barrier");
}

#[rankwire::test(ranks = 2)]
fn an_exclusive_scan_is_no_scan(world: &Communicator) {
    let result =
        if world.rank() == 0 { world.scan(&mut [1], Sum) } else { world.exclusive_scan(&mut [1], Sum) };
    // The first rank only sends.
    if world.rank() == 1 {
        assert_fails(result, Mismatch, "in an exclusive scan");
    }
}

/// One rank's own block has another length. Its array of all blocks suits that length, or the others'.
#[rankwire::test(ranks = 5)]
fn unlike_lengths_fail_and_leave_the_communicator_usable(world: &Communicator) -> Result {
    type Call = fn(&Communicator, &mut [u32], &mut [u32]) -> Result;
    fn counts(comm: &Communicator, all: &[u32]) -> Vec<usize> {
        vec![all.len() / comm.size(); comm.size()]
    }
    let calls: [Call; 15] = [
        |comm, own, _| comm.broadcast(own, 2),
        |comm, own, _| comm.reduce(own, Sum, 2),
        |comm, own, _| comm.all_reduce(own, Sum),
        |comm, own, _| comm.scan(own, Sum),
        |comm, own, _| comm.exclusive_scan(own, Sum),
        |comm, own, all| comm.reduce_scatter(all, own, Sum),
        |comm, own, all| comm.gather(own, all, 2),
        |comm, own, all| comm.gather_varying(own, all, &counts(comm, all), 2),
        |comm, own, all| comm.scatter(all, own, 2),
        |comm, own, all| comm.scatter_varying(all, &counts(comm, all), own, 2),
        |comm, own, all| comm.all_gather(own, all),
        |comm, own, all| comm.all_gather_varying(own, all, &counts(comm, all)),
        |comm, own, all| comm.all_to_all(&own.repeat(comm.size()), all),
        |comm, own, all| comm.scope(|scope| scope.all_gather(own, all).map(drop)),
        |comm, own, _| comm.start_all_reduce(own.to_vec(), Sum)?.wait().map(drop),
    ];
    for (number, call) in calls.into_iter().enumerate() {
        for (trial, (usual, odd)) in
            [(3, 2), (2, 3), (1, 0), (0, 1), (5000, 7), (7, 5000)].into_iter().enumerate()
        {
            // An empty broadcast or reduction returns at once.
            let may_be_skipped = usual * odd == 0 && !(6..=13).contains(&number);
            for suits_own in [false, true].into_iter().filter(|_| !may_be_skipped) {
                let comm = world.duplicate()?;
                (0..trial % 3 * 8).try_for_each(|_| comm.barrier())?;
                let count = if world.rank() == (number + trial) % world.size() { odd } else { usual };
                let each = if suits_own { count } else { usual };
                let has_failed = call(&comm, &mut vec![1; count], &mut vec![1; each * comm.size()]).is_err();
                assert!(comm.all_reduce_value(has_failed, Or)?, "call {number}, trial {trial}");
                call(&comm, &mut vec![1; usual], &mut vec![1; usual * comm.size()])?;
            }
        }
    }
    Ok(())
}
