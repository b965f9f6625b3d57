//! Buffered sends.
//!
//! The attached buffer sets how much may be pending, but the copies live on the heap. So nothing
//! fragments, and a send fails only where the standard's model implementation would fail too.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use rankwire_datatype::Buffer;
use rankwire_engine::{Lane, Operation, Outgoing, Pollers};
use rankwire_sys::mutex::lock;

use crate::request::until;
use crate::scratch::lend;
use crate::{Result, ensure, error};

#[derive(Clone, Copy)]
pub struct Attachment {
    /// Given back on detaching, and not used otherwise.
    pub address: usize,
    /// `None` for automatic buffering, which has no limit.
    pub size: Option<usize>,
}

/// A send, and the copy that it is made from. The send is dropped first.
struct Pending {
    send: Operation,
    copy: Vec<u8>,
    number: u64,
}

#[derive(Default)]
struct State {
    attachment: Option<Attachment>,
    /// The oldest first.
    pending: VecDeque<Pending>,
    sends: u64,
    /// The bytes of their copies.
    used: usize,
    /// How many may be pending before all are looked at again.
    next_sweep: usize,
    /// The memory of a copy that has left, which saves the next one its page faults.
    spare: Vec<u8>,
}

impl State {
    /// Frees the oldest copies, as far as they have left. Mostly that is all that have.
    fn reclaim(&mut self) {
        while self.pending.front_mut().is_some_and(|it| it.send.check().is_some())
            && let Some(Pending { copy, .. }) = self.pending.pop_front()
        {
            self.used -= copy.len();
            self.spare = copy;
        }
    }

    fn sweep(&mut self) {
        self.pending.retain_mut(|it| it.send.check().is_none());
        self.used = self.pending.iter().map(|it| it.copy.len()).sum();
        self.next_sweep = 2 * self.pending.len();
    }

    /// The bytes that are free.
    fn room(&self) -> Result<usize> {
        let attachment =
            self.attachment.ok_or_else(|| error!(Buffer, "no buffer is attached for buffered sends"))?;
        Ok(attachment.size.map_or(usize::MAX, |size| size.saturating_sub(self.used)))
    }
}

impl Drop for State {
    /// The sends of a communicator that is freed with its buffer attached run on.
    fn drop(&mut self) {
        for Pending { mut send, copy, .. } in self.pending.drain(..) {
            send.lane().spawn(Pollers::Any, async move {
                (&mut send).await;
                drop(copy);
            });
        }
    }
}

#[derive(Default)]
pub struct SendBuffer(OnceLock<Arc<Mutex<State>>>);

impl fmt::Debug for SendBuffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("SendBuffer")
    }
}

impl SendBuffer {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(self.0.get_or_init(Arc::default))
    }

    pub fn is_attached(&self) -> bool {
        self.0.get().is_some_and(|state| lock(state).attachment.is_some())
    }

    pub fn attach(&self, attachment: Attachment) -> Result {
        let mut state = self.state();
        ensure!(state.attachment.is_none(), Buffer, "a buffer is attached already");
        state.attachment = Some(attachment);
        Ok(())
    }

    /// Waits for the pending sends.
    pub fn detach(&self, lane: &Lane) -> Option<Attachment> {
        lane.block_on(self.flush());
        let state = &mut lock(self.0.get()?);
        state.spare = Vec::new();
        state.attachment.take()
    }

    /// Resolves when the sends that are pending now have left.
    pub fn flush(&self) -> impl Future<Output = ()> + Send + use<> {
        let state = self.0.get().map(|state| (state.clone(), lock(state).sends));
        until(move || {
            state.as_ref().is_none_or(|(state, sends)| {
                let mut state = lock(state);
                state.reclaim();
                state.pending.front().is_none_or(|oldest| oldest.number >= *sends)
            })
        })
    }

    pub(crate) fn send(&self, lane: &'static Lane, to: Outgoing, data: &Buffer) -> Result {
        let (len, mut state) = (data.len(), self.state());
        state.reclaim();
        let mut has_moved = state.room()? < len;
        while state.room()? < len {
            let room = state.room()?;
            ensure!(
                has_moved,
                Buffer,
                "the message has {len} bytes, but the attached buffer has {room} free"
            );
            // Progress may run a callback that makes a buffered send.
            drop(state);
            has_moved = lane.progress_everywhere();
            state = self.state();
            state.sweep();
        }
        if lane.try_send(to, data) {
            return Ok(());
        }
        if state.pending.len() > state.next_sweep {
            state.sweep();
        }
        let mut copy = std::mem::take(&mut state.spare);
        // The attachment counts only the length, so a short copy must not hold much more.
        if !(len..=2 * len).contains(&copy.capacity()) {
            copy = Vec::new();
        }
        copy.resize(len, 0);
        data.pack(0, &mut copy);
        let (send, number) =
            (lane.send_in_general(to, &lend(&mut copy).typed_like(data), false, 0), state.sends);
        state.pending.push_back(Pending { send, copy, number });
        (state.sends, state.used) = (number + 1, state.used + len);
        state.reclaim();
        let is_waiting = !state.pending.is_empty();
        drop(state);
        if is_waiting {
            lane.expect_absence();
            // This is a blocking call, so a network must not hold the message back for company.
            lane.progress();
        }
        Ok(())
    }
}
