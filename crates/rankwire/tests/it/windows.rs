use rankwire::ErrorKind::{InvalidArgument, InvalidData, OutOfMemory};
use rankwire::op::{Replace, Sum};
use rankwire::{Communicator, Lock, Result};

use crate::{Cell, assert_fails, cell};

#[rankwire::test(ranks = 3)]
fn structs_go_round_a_ring(world: &Communicator) -> Result {
    let (rank, next) = (world.rank(), (world.rank() + 1) % 3);
    let (mut window, ours, mut read) =
        (world.window::<Cell>(5001)?, vec![cell(rank); 5000], vec![cell(9); 5000]);
    window.fence(|epoch| epoch.put(&ours, next, 1))?;
    window.fence(|epoch| epoch.get(&mut read, next, 1))?;
    assert!(read == ours);
    window.read_local(&mut read, 1)?;
    assert!(read == vec![cell((rank + 2) % 3); 5000]);
    window.close()
}

#[rankwire::test(ranks = 3)]
fn updates_are_atomic(world: &Communicator) -> Result {
    let mut window = world.window::<i64>(if world.rank() == 0 { 3 } else { 0 })?;
    for _ in 0..20 {
        window.lock(0, Lock::Exclusive, |epoch| {
            let mut count = [0];
            epoch.fetch(&mut count, 0, 0)?;
            epoch.fetch_and_op(count[0] + 1, Replace, 0, 0)
        })?;
    }
    let old = window.lock_all(|epoch| {
        epoch.accumulate(&[5], Sum, 0, 1)?;
        epoch.flush()?;
        epoch.compare_and_swap(0, 7, 0, 2)
    })?;
    assert_eq!(world.all_reduce_value(old, Sum)?, 14);
    let mut all = [0; 3];
    window.lock(0, Lock::Shared, |epoch| epoch.get(&mut all, 0, 0))?;
    assert_eq!(all, [60, 15, 7]);
    window.close()
}

#[rankwire::test(ranks = 2)]
fn what_another_rank_has_written_is_checked(world: &Communicator) -> Result {
    if world.rank() == 0 {
        let mut window = world.window::<u8>(0)?;
        window.write_local(&[], 0)?;
        return window.fence(|epoch| epoch.put(&[1, 200], 1, 0));
    }
    let (mut window, mut flags) = (world.window::<bool>(2)?, [true; 2]);
    window.fence(|_| Ok(()))?;
    assert_fails(window.read_local(&mut flags, 0), InvalidData, "item 1");
    assert_eq!(flags.map(u8::from), [1, 0]);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn bad_accesses_are_refused(world: &Communicator) -> Result {
    assert_fails(world.window::<u64>(usize::MAX * world.rank()), OutOfMemory, "cannot allocate");
    let mut window = world.window::<u32>(2)?;
    assert_fails(window.fence(|epoch| epoch.put(&[1, 2], 1, 1)), InvalidArgument, "has 8 bytes");
    assert_fails(window.lock(2, Lock::Shared, |_| Ok(())), InvalidArgument, "rank is 2");
    assert_fails(window.lock(0, Lock::Shared, |epoch| epoch.put(&[1], 1, 0)), InvalidArgument, "not locked");
    window.close()
}

#[rankwire::test(ranks = 2)]
fn the_widest_integer_is_atomic_too(world: &Communicator) -> Result {
    const BIG: i128 = 1 << 100;
    let mut window = world.window::<i128>(2)?;
    let mut old = window.fence(|epoch| {
        let swapped = epoch.compare_and_swap(0, BIG, 0, 0)?;
        Ok([swapped, epoch.fetch_and_op(BIG, Sum, 0, 1)?])
    })?;
    world.all_reduce(&mut old, Sum)?;
    assert_eq!(old, [BIG; 2]);
    window.close()
}

#[rankwire::test(ranks = 3)]
fn a_host_shares_counters_and_a_table(world: &Communicator) -> Result {
    use std::sync::atomic::Ordering::SeqCst;
    let host = world.split_shared()?;
    let counters = host.shared_window::<u64>(1)?;
    counters.atomics(0)?[0].fetch_add(1, SeqCst);
    host.barrier()?;
    assert_eq!(counters.atomics(0)?[0].load(SeqCst), host.size() as u64);
    assert_fails(counters.atomics(3), InvalidArgument, "rank is 3");
    counters.close()?;

    let mut table = host.shared_window::<f64>(host.rank())?;
    table.write_local(&vec![host.rank() as f64; host.rank()], 0)?;
    let table = table.freeze()?;
    for rank in 0..host.size() {
        assert_eq!(table.part(rank)?, vec![rank as f64; rank]);
    }
    table.close()?;
    assert_fails(world.window::<u8>(1)?.freeze(), InvalidArgument, "not made by shared_window");

    // A rank that goes on writing keeps the others from borrowing.
    let mut window = host.shared_window::<u8>(1)?;
    let outcome = if host.rank() == 1 { window.fence(|_| Ok(())) } else { window.freeze().map(drop) };
    assert_eq!(outcome.is_err(), host.size() > 1);
    Ok(())
}

#[rankwire::test(ranks = 3)]
fn memory_comes_and_goes(world: &Communicator) -> Result {
    let (rank, mut window, mut offsets) = (world.rank(), world.dynamic_window::<[u32; 3]>()?, [0; 3]);
    let (left, right, ours, mut read) = ((rank + 2) % 3, (rank + 1) % 3, [[rank as u32; 3]], [[9; 3]; 2]);
    world.all_gather(&[window.attach(2)?], &mut offsets)?;
    window.among(&[right], &[left], |epoch| epoch.put(&ours, right, offsets[right] + 1))?;
    window.read_local(&mut read, offsets[rank])?;
    assert_eq!(read, [[0; 3], [left as u32; 3]]);
    assert!(window.lock_all(|epoch| epoch.put(&ours, right, offsets[right] + 2)).is_err());
    world.barrier()?;
    window.detach(offsets[rank])?;
    assert_fails(window.detach(offsets[rank]), InvalidArgument, "nothing has been attached");
    assert!(window.fence(|epoch| epoch.get(&mut read, right, offsets[right])).is_err());
    assert_fails(world.window::<u8>(1)?.attach(1), InvalidArgument, "not a dynamic window");
    window.close()
}
