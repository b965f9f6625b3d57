//! What the ranks of a file share: the pointer, and the lock of atomic mode. Both are in memory.

use std::sync::{Mutex, PoisonError, RwLock};

use super::lock;
use crate::rma::Counter;
use crate::{Comm, Result, error};

pub struct Shared {
    /// `None` once the file is closed.
    counter: RwLock<Option<Counter>>,
    /// The counter's lock is the rank's, so its threads take turns at it.
    turn: Mutex<()>,
}

impl Shared {
    pub fn new(comm: &Comm) -> Result<Shared> {
        Ok(Shared { counter: RwLock::new(Some(Counter::new(comm)?)), turn: Mutex::default() })
    }

    fn with<R>(&self, act: impl FnOnce(&Counter) -> Result<R>) -> Result<R> {
        let counter = self.counter.read().unwrap_or_else(PoisonError::into_inner);
        act(counter.as_ref().ok_or_else(|| error!(File, "the file has been closed"))?)
    }

    /// Returns where the pointer was.
    pub fn advance(&self, etypes: u64) -> Result<u64> {
        self.with(|counter| Ok(counter.fetch_add(etypes as i64)? as u64))
    }

    pub fn set(&self, etypes: u64) -> Result {
        self.with(|counter| counter.swap(etypes as i64).map(drop))
    }

    /// No other rank or thread is in this function meanwhile.
    pub fn exclusively(&self, act: impl FnOnce()) -> Result {
        let _turn = lock(&self.turn);
        self.with(|counter| {
            counter.lock()?;
            act();
            counter.unlock()
        })
    }

    /// It is collective.
    pub fn free(&self) -> Result {
        let counter = self.counter.write().unwrap_or_else(PoisonError::into_inner).take();
        counter.map_or(Ok(()), Counter::free)
    }
}
