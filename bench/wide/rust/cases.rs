//! Each does what the C case of its name does, as a Rust program would. Reductions are in place here.

use rankwire::op::Sum;
use rankwire::{Access, Communicator, Lock, Result};

use crate::run::{Figure, Run};

pub fn find(name: &str) -> Option<fn(Run) -> Figure> {
    Some(match name {
        "pingpong" => |run| pingpong(run, Communicator::send),
        "ssend" => |run| pingpong(run, Communicator::send_synchronous),
        "to-self" => to_self,
        "bcast" => bcast,
        "scatter" => scatter,
        "allgather" => allgather,
        "reduce" => reduce,
        "reduce-scatter-block" => reduce_scatter_block,
        "iallreduce" => iallreduce,
        "allocate-lock-put" => lock_put,
        "allocate-fence" => fence,
        "comm-dup" => comm_dup,
        "write-all" => write_all,
        _ => return None,
    })
}

fn pingpong(run: Run, send: impl Fn(&Communicator, &[f64], usize, u32) -> Result) -> Figure {
    let (mut sent, mut received, peer) = (run.buffer(1), run.buffer(1), run.rank ^ 1);
    run.time(|| {
        for leg in 0..2 {
            if (run.rank < peer) == (leg == 0) {
                run.produce(&mut sent, run.stamp(run.rank));
                send(run.world, &sent, peer, 0)?;
            } else {
                run.world.receive(&mut received, peer, 0)?;
                run.consume(&received, run.stamp(peer));
            }
        }
        Ok(())
    })
}

fn to_self(run: Run) -> Figure {
    let (mut sent, mut received) = (run.buffer(1), run.buffer(1));
    run.time(|| {
        run.produce(&mut sent, run.stamp(run.rank));
        run.world.scope(|scope| {
            scope.receive(&mut received, run.rank, 0)?;
            scope.send(&sent, run.rank, 0).map(drop)
        })?;
        run.consume(&received, run.stamp(run.rank));
        Ok(())
    })
}

fn bcast(run: Run) -> Figure {
    let mut data = run.buffer(1);
    run.time(|| {
        let root = run.root();
        if run.rank == root {
            run.produce(&mut data, run.stamp(root));
        }
        run.world.broadcast(&mut data, root)?;
        if run.rank != root {
            run.consume(&data, run.stamp(root));
        }
        Ok(())
    })
}

fn scatter(run: Run) -> Figure {
    let (mut all, mut own) = (run.buffer(run.ranks), run.buffer(1));
    run.time(|| {
        let root = run.root();
        if run.rank == root {
            run.produce(&mut all, run.stamp(root));
        }
        run.world.scatter(&all, &mut own, root)?;
        run.consume(&own, run.stamp(root) + (run.rank * run.n) as f64);
        Ok(())
    })
}

fn allgather(run: Run) -> Figure {
    let (mut own, mut all) = (run.buffer(1), run.buffer(run.ranks));
    run.time(|| {
        run.produce(&mut own, run.stamp(run.rank));
        run.world.all_gather(&own, &mut all)?;
        all.chunks(run.n).enumerate().for_each(|(rank, block)| run.consume(block, run.stamp(rank)));
        Ok(())
    })
}

fn reduce(run: Run) -> Figure {
    let mut data = run.buffer(1);
    run.time(|| {
        run.produce(&mut data, run.stamp(run.rank));
        run.world.reduce(&mut data, Sum, run.root())?;
        if run.rank == run.root() {
            run.consume_sum(&data, 0);
        }
        Ok(())
    })
}

fn reduce_scatter_block(run: Run) -> Figure {
    let (mut all, mut own) = (run.buffer(run.ranks), run.buffer(1));
    run.time(|| {
        run.produce(&mut all, run.stamp(run.rank));
        run.world.reduce_scatter(&all, &mut own, Sum)?;
        run.consume_sum(&own, run.rank * run.n);
        Ok(())
    })
}

fn iallreduce(run: Run) -> Figure {
    let mut data = run.buffer(1);
    run.time(|| {
        run.produce(&mut data, run.stamp(run.rank));
        run.world.scope(|scope| scope.all_reduce(&mut data, Sum).map(drop))?;
        run.consume_sum(&data, 0);
        Ok(())
    })
}

fn lock_put(run: Run) -> Figure {
    let (mut window, mut data) = (run.world.window::<f64>(run.n)?, run.buffer(1));
    let figure = run.time(|| {
        run.produce(&mut data, run.stamp(run.rank));
        window.lock(run.right, Lock::Exclusive, |epoch| epoch.put(&data, run.right, 0))?;
        if run.is_verifying() {
            run.world.barrier()?;
            window.read_local(&mut data, 0)?;
            run.consume(&data, run.stamp(run.left));
        }
        Ok(())
    })?;
    window.close().map(|()| figure)
}

/// Nothing can borrow a window's memory, so this copies the halos out.
fn fence(run: Run) -> Figure {
    let (mut window, n) = (run.world.window::<f64>(2 * run.n)?, run.n);
    let (mut sent, mut received) = (run.buffer(2), run.buffer(2));
    let figure = run.time(|| {
        run.produce(&mut sent, run.stamp(run.rank));
        window.fence(|epoch| {
            epoch.put(&sent[..n], run.right, 0)?;
            epoch.put(&sent[n..], run.left, n)
        })?;
        window.read_local(&mut received, 0)?;
        run.consume(&received[..n], run.stamp(run.left));
        run.consume(&received[n..], run.stamp(run.right) + n as f64);
        Ok(())
    })?;
    window.close().map(|()| figure)
}

fn comm_dup(run: Run) -> Figure {
    let mut made = Vec::new();
    run.time(|| {
        for _ in 0..run.size {
            let duplicate = run.world.duplicate()?;
            run.check(duplicate.all_reduce_value(1, Sum)? == run.ranks as i32);
            made.push(duplicate);
        }
        made.clear();
        Ok(())
    })
}

fn write_all(run: Run) -> Figure {
    const NAME: &str = "wide.dat";
    let (mut file, mut own) = (run.world.open(NAME, Access::Create)?, run.buffer(1));
    let start = run.rank * run.n;
    let figure = run.time(|| {
        run.produce(&mut own, run.stamp(0) + start as f64);
        file.write_at_all(&own, 8 * start as u64)?;
        if run.is_verifying() {
            file.sync()?;
            let bytes = std::fs::read(NAME).unwrap_or_default();
            let all = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes));
            run.check(all.len() == run.ranks * run.n);
            run.consume(&all, run.stamp(0));
        }
        Ok(())
    })?;
    file.close()?;
    if run.rank == 0 {
        let _ = std::fs::remove_file(NAME);
    }
    Ok(figure)
}
