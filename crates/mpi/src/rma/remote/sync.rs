//! An origin's flushes and locks.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_datatype::Buffer;

use super::Remote;
use super::link::{Link, Sequel, Share};
use super::wire::{Command, Tag, bare};
use crate::Result;
use crate::coll::Barrier;
use crate::request::{Promise, until};
use crate::rma::{Lock, Shape};
use crate::scratch::Scratch;

impl Remote {
    /// Sends a command, and waits for its answer.
    fn ask(&self, rank: usize, command: Command, tag: Tag, room: Buffer) {
        let answer = self.receive(rank, tag, room);
        self.issue(rank, |link| self.send_request(rank, link, bare(command)));
        answer.wait();
    }

    /// Prepares an access to a rank, and returns the shape of its part unless the window is dynamic.
    pub fn reach(&self, rank: usize) -> Option<Shape> {
        if self.locks_on_access.load(Ordering::Relaxed) {
            self.acquire_share(rank);
        }
        if self.common_shape.is_some() || self.attached().is_some() {
            return self.common_shape;
        }
        self.with_link(rank, |link| link.shape).or_else(|| {
            let words = Scratch::from(vec![[0u64; 2]]);
            self.ask(rank, Command::AskShape, Tag::Shape, words.buffer());
            let [size, unit] = words.into_vec()[0].map(|word| word as usize);
            self.with_link(rank, |link| Some(*link.shape.insert(Shape { size, unit })))
        })
    }

    /// Returns whether it has overtaken a writer.
    fn ask_for_lock(&self, rank: usize, lock: Lock, may_overtake: bool) -> bool {
        let answer = Scratch::from(vec![0u8]);
        self.ask(rank, Command::Lock { lock, may_overtake }, Tag::Granted, answer.buffer());
        answer.into_vec()[0] != 0
    }

    pub fn acquire(&self, rank: usize, lock: Lock) {
        self.ask_for_lock(rank, lock, false);
    }

    /// The epoch's operations must have been flushed.
    pub fn release(&self, rank: usize) {
        self.issue(rank, |link| self.send_request(rank, link, bare(Command::Unlock)));
        // Left in a backlog, it would keep others waiting until this rank next calls MPI.
        let mark = self.with_link(rank, |link| link.mark());
        self.wait_until_passed(rank, mark);
    }

    /// The rank's own lock also guards its loads and stores, so it cannot wait for an access.
    pub fn acquire_all(&self) {
        // While we hold nothing, we wait for the writers that the last epoch has overtaken. Otherwise the
        // epochs of ranks that poll could overlap for ever.
        let overtaken =
            |(&rank, link): (&usize, &mut Link)| std::mem::take(&mut link.has_overtaken).then_some(rank);
        let ranks: Vec<usize> = self.links.lock().iter_mut().filter_map(overtaken).collect();
        for rank in ranks {
            self.acquire(rank, Lock::Shared);
            self.release(rank);
        }
        self.locks_on_access.store(true, Ordering::Relaxed);
        self.acquire_share(self.comm.rank());
    }

    fn acquire_share(&self, rank: usize) {
        let before = self.with_link(rank, |link| match link.share {
            Share::Unlocked => std::mem::replace(&mut link.share, Share::Asked),
            other => other,
        });
        match before {
            Share::Held => {}
            // Another thread is at it.
            Share::Asked => self
                .comm
                .lane
                .wait_for(|| self.with_link(rank, |link| (link.share == Share::Held).then_some(()))),
            Share::Unlocked => {
                let has_overtaken = self.ask_for_lock(rank, Lock::Shared, true);
                self.with_link(rank, |link| (link.share, link.has_overtaken) = (Share::Held, has_overtaken));
                self.comm.runtime.engine.wake_threads();
            }
        }
    }

    pub fn release_all(&self) {
        self.locks_on_access.store(false, Ordering::Relaxed);
        let held = |(&rank, link): (&usize, &mut Link)| {
            (std::mem::take(&mut link.share) == Share::Held).then_some(rank)
        };
        let ranks: Vec<usize> = self.links.lock().iter_mut().filter_map(held).collect();
        ranks.into_iter().for_each(|rank| self.release(rank));
    }

    /// Returns the mark at which the flush is done.
    fn start_flush(&self, rank: usize, link: &mut Link, is_local: bool) -> u64 {
        if !is_local && std::mem::take(&mut link.needs_flush) {
            let refusal = Scratch::from(vec![0; size_of::<usize>()]);
            link.push(self.receive(rank, Tag::Reply, refusal.buffer()), Sequel::Flushed { refusal });
            self.send_request(rank, link, bare(Command::Flush));
        }
        link.mark()
    }

    fn wait_until_passed(&self, rank: usize, mark: u64) {
        self.comm.lane.wait_for(|| self.with_link(rank, |link| link.has_passed(mark).then_some(())));
    }

    fn end_flush(&self, rank: usize, mark: u64) -> Result {
        self.wait_until_passed(rank, mark);
        self.with_link(rank, Link::take_error)
    }

    /// Completes the operations on one rank or on all, at the target too unless `is_local`.
    pub fn flush(&self, rank: Option<usize>, is_local: bool) -> Result {
        if let Some(rank) = rank {
            return self.end_flush(rank, self.with_link(rank, |link| self.start_flush(rank, link, is_local)));
        }
        let start = |(&rank, link): (&usize, &mut Link)| (rank, self.start_flush(rank, link, is_local));
        let marks: Vec<_> = self.links.lock().iter_mut().map(start).collect();
        let mut result = Ok(());
        for (rank, mark) in marks {
            result = result.and(self.end_flush(rank, mark));
        }
        result
    }

    /// A local flush in the background. `None` if there is nothing to wait for.
    pub fn completion(self: &Arc<Self>, rank: usize) -> Option<Promise> {
        let mark = self.with_link(rank, |link| Some(link.mark()).filter(|&mark| !link.has_passed(mark)))?;
        let remote = self.clone();
        Some(Promise::spawn(self.comm.lane, async move {
            until(|| remote.with_link(rank, |link| link.has_passed(mark))).await;
            remote.with_link(rank, Link::take_error)
        }))
    }

    /// Collective.
    pub fn close(&self) -> Result {
        // An unlock has no reply, and must not arrive after the server has gone.
        self.links.lock().values_mut().for_each(|link| link.needs_flush = true);
        let result = self.flush(None, false).and(self.comm.run(&Barrier));
        self.is_closed.store(true, Ordering::Release);
        self.closing.wake();
        self.comm.lane.wait_for(|| self.server.get()?.get().map(drop));
        result
    }
}
