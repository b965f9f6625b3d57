//! A number and a mutex that a group shares, such as for a shared file pointer.

use rankwire_datatype::{Named, Operator};

use super::word::value_of;
use super::{Lock, Shape, Window};
use crate::coll::Scratch;
use crate::{Comm, Info, Result};

/// The rank that has the number and the mutex.
const HOME: usize = 0;

/// An `i64` that starts at 0. Where the ranks share memory, using it needs nothing of the others.
pub struct Counter(Window);

impl Counter {
    /// Collective.
    pub fn new(comm: &Comm) -> Result<Counter> {
        let window = Window::allocate(comm, Shape { size: size_of::<i64>(), unit: 1 }, &Info::default())?;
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
        Ok(())
    }

    /// The caller must hold the mutex.
    pub fn unlock(&self) -> Result {
        self.0.release(HOME, Lock::Exclusive);
        Ok(())
    }

    /// Collective.
    pub fn free(self) -> Result {
        self.0.unlock_all()?;
        self.0.close()
    }
}
