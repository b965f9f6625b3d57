//! A number and a mutex that a group shares, such as for a shared file pointer.

use rankwire_datatype::{Named, Operator};

use super::word::value_of;
use super::{Lock, Shape, Window};
use crate::scratch::Scratch;
use crate::{Comm, Info, Result};

/// The rank that has the number and the mutex.
const HOME: usize = 0;

/// An `i64` that starts at 0. Where the ranks share memory, using it needs nothing of the others.
pub struct Counter(Window);

impl Counter {
    /// Collective.
    pub fn new(comm: &Comm) -> Result<Counter> {
        // An open file must not tie ranks to one host.
        let (shape, may_share) = (Shape { size: size_of::<i64>(), unit: 1 }, !comm.runtime.engine.may_move());
        let window = Window::allocate_aligned(comm, shape, Info::default().alignment(), may_share)?;
        // This epoch takes no lock, which leaves the window's lock free to be the mutex.
        window.lock_all(false)?;
        Ok(Counter(window))
    }

    /// Returns the value before.
    pub fn fetch_add(&self, amount: i64) -> Result<i64> {
        self.update(Operator::Sum, amount)
    }

    /// Returns the value before.
    pub fn swap(&self, value: i64) -> Result<i64> {
        self.update(Operator::Replace, value)
    }

    fn update(&self, operator: Operator, operand: i64) -> Result<i64> {
        let [operand, old] = [operand, 0].map(|value| Scratch::from(value.to_le_bytes().to_vec()));
        self.0.fetch_and_op((&operand.buffer(), &old.buffer()), Named::Int64T, (HOME, 0), operator)?;
        self.0.finish(Some(HOME), true)?;
        Ok(value_of(&old.into_vec()) as i64)
    }

    /// Waits for the mutex, which does not guard the number.
    pub fn lock(&self) -> Result {
        self.0.acquire(HOME, Lock::Exclusive);
        self.0.comm().ensure_open()
    }

    /// The caller must hold the mutex.
    pub fn unlock(&self) -> Result {
        self.0.release(HOME, Lock::Exclusive)
    }

    /// Collective.
    pub fn free(self) -> Result {
        self.0.unlock_all()?;
        self.0.close()
    }
}

#[cfg(test)]
mod tests {
    use rankwire_job::control::Control;
    use rankwire_settings::Settings;
    use rankwire_sys::topology::Topology;

    use super::*;
    use crate::Runtime;
    use crate::coll::Barrier;

    const RANKS: usize = 3;
    const ROUNDS: i64 = 100;

    fn count(world: &Comm) -> Result {
        let counter = Counter::new(world)?;
        for _ in 0..ROUNDS {
            counter.lock()?;
            // This would lose the steps of a rank that got in between.
            counter.swap(counter.swap(0)? - 1)?;
            counter.fetch_add(3)?;
            counter.unlock()?;
        }
        world.run(&Barrier)?;
        assert_eq!(counter.fetch_add(0)?, 2 * ROUNDS * RANKS as i64);
        counter.free()
    }

    #[test]
    fn the_mutex_excludes_while_the_number_stays_in_reach() {
        for shm_windows in [true, false] {
            let first = Control::create(RANKS, &Topology::flat(1)).unwrap();
            std::thread::scope(|scope| {
                for me in 0..RANKS as u32 {
                    let control = Control::open(first.fd().try_clone_to_owned().unwrap(), RANKS).unwrap();
                    let runtime =
                        Runtime::attach(control, me, Settings { shm_windows, ..Settings::default() });
                    let world = crate::world::make_world(runtime.unwrap());
                    scope.spawn(move || count(&world).unwrap());
                }
            });
        }
    }
}
