//! The lock of a target that serves messages.

use std::collections::VecDeque;

use crate::rma::Lock;

pub struct Waiter<R> {
    pub request: R,
    pub lock: Lock,
    /// `MPI_Win_lock_all` takes its locks in any order. If it queued behind a waiting writer, two such
    /// epochs could wait for each other.
    pub may_overtake: bool,
}

/// It is granted in the order of asking.
pub struct LockQueue<R> {
    holders: usize,
    is_exclusive: bool,
    waiters: VecDeque<Waiter<R>>,
}

impl<R> Default for LockQueue<R> {
    fn default() -> Self {
        LockQueue { holders: 0, is_exclusive: false, waiters: VecDeque::new() }
    }
}

impl<R> LockQueue<R> {
    /// Takes the lock if that needs no place in the queue.
    pub fn try_take(&mut self, lock: Lock) -> bool {
        let is_free =
            self.waiters.is_empty() && (self.holders == 0 || lock == Lock::Shared && !self.is_exclusive);
        if is_free {
            (self.holders, self.is_exclusive) = (self.holders + 1, lock == Lock::Exclusive);
        }
        is_free
    }

    pub fn ask(&mut self, waiter: Waiter<R>) {
        self.waiters.push_back(waiter);
    }

    pub fn release(&mut self) {
        self.holders = self.holders.saturating_sub(1);
    }

    /// Makes a waiter a holder, if one may be, and returns its request and whether it has overtaken a writer.
    pub fn grant(&mut self) -> Option<(R, bool)> {
        let index = match self.waiters.front()?.lock {
            _ if self.holders == 0 => 0,
            _ if self.is_exclusive => return None,
            Lock::Shared => 0,
            Lock::Exclusive => self.waiters.iter().position(|waiter| waiter.may_overtake)?,
        };
        let waiter = self.waiters.remove(index)?;
        self.holders += 1;
        self.is_exclusive = waiter.lock == Lock::Exclusive;
        Some((waiter.request, index > 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lock_on_all_ranks_overtakes_a_writer() {
        let mut queue = LockQueue::default();
        for (origin, lock) in
            [Lock::Shared, Lock::Exclusive, Lock::Shared, Lock::Shared].into_iter().enumerate()
        {
            queue.ask(Waiter { request: origin, lock, may_overtake: origin == 3 });
        }
        assert_eq!([queue.grant(), queue.grant(), queue.grant()], [Some((0, false)), Some((3, true)), None]);
        for granted in [None, Some((1, false)), Some((2, false))] {
            queue.release();
            assert_eq!([queue.grant(), queue.grant()], [granted, None]);
        }
    }
}
