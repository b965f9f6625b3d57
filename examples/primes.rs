//! Counts the primes below a limit. Rank 0 is a manager, which hands a range to each worker that is idle.
//!
//!     cargo run -p rankwire --example primes [LIMIT]

use std::error::Error;

use rankwire::{Any, Communicator, Data};

const MANAGER: usize = 0;
const TAG: u32 = 0;
const TASK_LEN: u64 = 5000;

/// The numbers from `start` up to `end`. An empty range tells a worker to stop.
#[derive(Clone, Copy, Data)]
struct Task {
    start: u64,
    end: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let limit = std::env::args().nth(1).unwrap_or("100000".into());
    let limit: u64 = limit.parse().map_err(|_| format!("the limit must be a whole number, not {limit}"))?;

    // This starts four ranks, unless mpiexec or srun has started the program.
    rankwire::launch(4, |world| {
        match world.rank() {
            _ if world.size() < 2 => return Err("a manager needs a worker: start two ranks or more".into()),
            MANAGER => manage(world, limit)?,
            _ => work(world)?,
        }
        Ok(())
    })?;
    Ok(())
}

fn manage(world: &Communicator, limit: u64) -> rankwire::Result {
    let (mut start, mut primes, mut workers) = (0, 0, world.size() - 1);
    while workers > 0 {
        let (found, status) = world.receive_value::<usize>(Any, TAG)?;
        primes += found;
        let end = limit.min(start + TASK_LEN);
        world.send(&[Task { start, end }], status.source, TAG)?;
        if start == end {
            workers -= 1;
        }
        start = end;
    }
    println!("{} workers found {primes} primes below {limit}", world.size() - 1);
    Ok(())
}

/// Each report also asks for the next task.
fn work(world: &Communicator) -> rankwire::Result {
    let mut found = 0;
    loop {
        world.send(&[found], MANAGER, TAG)?;
        let (Task { start, end }, _) = world.receive_value(MANAGER, TAG)?;
        if start == end {
            return Ok(());
        }
        found = (start..end).filter(|&n| n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count();
    }
}
