//! One rank fails while the others wait for it.

use std::{panic, thread};

use rankwire::{Communicator, Result};

#[rankwire::test(ranks = 4)]
#[should_panic(expected = "rank 2 panicked at")]
fn a_panic_on_any_thread_ends_the_job(world: &Communicator) -> Result {
    if world.rank() == 2 {
        let _ = thread::spawn(|| panic!("out of cheese")).join();
    }
    world.barrier()
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "rank 1 panicked: out of cheese")]
fn nothing_unwinds_out_of_a_scope_under_another_hook(world: &Communicator) -> Result {
    panic::set_hook(Box::new(|_| ()));
    let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        world.scope(|_| if world.rank() == 1 { panic!("out of cheese") } else { Ok(()) })
    }));
    world.barrier()
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "rank 1 failed: the destination is 2")]
fn an_error_ends_the_job_with_a_window_open(world: &Communicator) -> Result {
    let _window = world.window::<u8>(1)?;
    world.send(&[1], 2 * world.rank(), 0)?;
    world.barrier()
}

#[rankwire::test(ranks = 1)]
#[should_panic(expected = "rank 0 panicked: out of cheese")]
fn nothing_unwinds_out_of_an_operations_destructor(world: &Communicator) {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("out of cheese");
        }
    }

    panic::set_hook(Box::new(|_| ()));
    let bomb = Bomb;
    let first = move |a: u8, _| {
        let _captured = &bomb;
        a
    };
    let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| world.start_all_reduce(vec![1], first)?.wait()));
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "no message is on its way\n  rank 0: barrier ")]
fn a_deadlock_beside_an_idle_thread_names_the_call(world: &Communicator) -> Result {
    thread::spawn(|| {
        loop {
            thread::park()
        }
    });
    let other = world.duplicate()?;
    if world.rank() == 0 { world.barrier() } else { other.barrier() }
}
