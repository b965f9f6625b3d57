//! Prints the nanoseconds that 8 bytes take one way, as `pingpong.c` does. A lone rank sends to itself.

use std::time::Instant;

const ROUNDS: u32 = 200_000;

fn main() -> rankwire::Result {
    rankwire::launch(2, |world| {
        let (rank, other, mut ball) = (world.rank(), world.size() - 1 - world.rank(), [0u64]);
        let mut play = |rounds| -> rankwire::Result {
            for _ in 0..rounds {
                if rank == 0 {
                    world.send(&ball, other, 0)?;
                }
                world.receive(&mut ball, other, 0)?;
                if rank != 0 {
                    world.send(&ball, other, 0)?;
                }
            }
            Ok(())
        };
        play(ROUNDS / 10)?;
        let start = Instant::now();
        play(ROUNDS)?;
        if rank == 0 {
            println!("{:.1}", start.elapsed().as_secs_f64() * 1e9 / f64::from(ROUNDS) / world.size() as f64);
        }
        Ok(())
    })
}
