//! Buffered sends.
//!
//! The attached buffer sets how much may be pending, but the copies live on the heap. So nothing
//! fragments, and a send fails only where the standard's model implementation would fail too.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_datatype::Buffer;
use rankwire_engine::{Lane, Outgoing};

use crate::request::{Promise, until};
use crate::scratch::Scratch;
use crate::{Result, ensure, error};

#[derive(Clone, Copy)]
pub struct Attachment {
    /// Given back on detaching, and not used otherwise.
    pub address: usize,
    /// `None` for automatic buffering, which has no limit.
    pub size: Option<usize>,
}

#[derive(Default)]
struct State {
    attachment: Option<Attachment>,
    /// Each send that may still hold a copy, with its length.
    pending: Vec<(Promise, usize)>,
}

#[derive(Default)]
pub struct SendBuffer(Mutex<State>);

impl fmt::Debug for SendBuffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("SendBuffer")
    }
}

impl SendBuffer {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_attached(&self) -> bool {
        self.state().attachment.is_some()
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
        self.state().attachment.take()
    }

    /// Resolves when the sends that are pending now have left.
    pub fn flush(&self) -> impl Future<Output = ()> + Send + use<> {
        let pending = self.state().pending.clone();
        until(move || pending.iter().all(|(promise, _)| promise.get().is_some()))
    }

    /// The bytes that are free.
    fn room(&self) -> Result<usize> {
        let mut state = self.state();
        let attachment =
            state.attachment.ok_or_else(|| error!(Buffer, "no buffer is attached for buffered sends"))?;
        state.pending.retain(|(promise, _)| promise.get().is_none());
        let used: usize = state.pending.iter().map(|(_, len)| len).sum();
        Ok(attachment.size.map_or(usize::MAX, |size| size.saturating_sub(used)))
    }

    pub(crate) fn send(&self, lane: &'static Lane, to: Outgoing, data: &Buffer) -> Result {
        let len = data.len();
        if self.room()? < len {
            while lane.progress_everywhere() && self.room()? < len {}
            let room = self.room()?;
            ensure!(
                len <= room,
                Buffer,
                "the message has {len} bytes, but the attached buffer has {room} free"
            );
        }
        if !lane.try_send(to, data) {
            let copy = Scratch::from(data.to_vec());
            let promise = Promise::spawn(lane, async move { lane.send(to, &copy.buffer(), false, 0).await });
            self.state().pending.push((promise, len));
            // This is a blocking call, so a network must not hold the message back for company.
            lane.progress();
        }
        Ok(())
    }
}
