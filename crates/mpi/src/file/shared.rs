//! What the ranks of a file share: the pointer, and the lock of atomic mode. Both are in memory.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::lock;
use super::words::Words;
use crate::rma::Counter;
use crate::{Comm, Result, error};

enum Home {
    Words(Box<Words>),
    /// A window, which works among any ranks but costs more to make.
    Counter(Box<Counter>),
}

pub struct Shared {
    comm: Arc<Comm>,
    /// `None` once the file is closed.
    home: RwLock<Option<Home>>,
    /// The lock is the rank's, so its threads take turns at it.
    turn: Mutex<()>,
}

impl Shared {
    /// Either all ranks have words, or none has and the call is collective.
    pub fn new(comm: Arc<Comm>, words: Option<Words>) -> Result<Shared> {
        let home = match words {
            Some(words) => Home::Words(words.into()),
            None => Home::Counter(Counter::new(&comm)?.into()),
        };
        Ok(Shared { comm, home: RwLock::new(Some(home)), turn: Mutex::default() })
    }

    fn with<R>(&self, act: impl FnOnce(&Home) -> Result<R>) -> Result<R> {
        self.comm.ensure_open()?;
        let home = self.home.read().unwrap_or_else(PoisonError::into_inner);
        act(home.as_ref().ok_or_else(|| error!(File, "the file has been closed"))?)
    }

    /// Returns where the pointer was.
    pub fn advance(&self, etypes: u64) -> Result<u64> {
        self.with(|home| match home {
            Home::Words(words) => Ok(words.pointer().fetch_add(etypes, Ordering::Relaxed)),
            Home::Counter(counter) => Ok(counter.fetch_add(etypes as i64)? as u64),
        })
    }

    pub fn set(&self, etypes: u64) -> Result {
        self.with(|home| match home {
            Home::Words(words) => {
                words.pointer().store(etypes, Ordering::Relaxed);
                Ok(())
            }
            Home::Counter(counter) => counter.swap(etypes as i64).map(drop),
        })
    }

    /// No other rank or thread is in this function meanwhile.
    pub fn exclusively(&self, act: impl FnOnce()) -> Result {
        let _turn = lock(&self.turn);
        self.with(|home| match home {
            Home::Words(words) => {
                words.lock(&self.comm)?;
                act();
                words.unlock();
                Ok(())
            }
            Home::Counter(counter) => {
                counter.lock()?;
                act();
                counter.unlock()
            }
        })
    }

    /// It is collective.
    pub fn free(&self) -> Result {
        let home = self.home.write().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(Home::Counter(counter)) = home { counter.free() } else { Ok(()) }
    }
}
