//! Taking active messages, as a task sees it.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use rankwire_datatype::Buffer;

use crate::engine::Lane;
use crate::lane::Claim;
use crate::matching::Envelope;
use crate::outcome::Outcome;
use crate::state::{Body, Message};

/// The active messages of one context. Dropping it drops those that it has not given out.
pub struct Handler {
    lane: &'static Lane,
    context: u64,
    /// The one that [`Handler::next`] has lent.
    last: Option<Message>,
}

impl Lane {
    /// Takes the next `count` messages that the pattern admits, with no receive. A context has one handler at a time.
    pub fn handle(&'static self, pattern: Envelope, count: usize) -> Handler {
        self.state.lock().matching.open_inbox(pattern, count);
        Handler { lane: self, context: pattern.context, last: None }
    }
}

impl Handler {
    /// Reserves and describes the next message. `None` once all have come, or a fault keeps them from coming.
    pub fn poll_claim(&mut self, context: &mut Context) -> Poll<Option<(Claim, Outcome)>> {
        let mut state = self.lane.state.lock();
        self.last.take().into_iter().for_each(|last| state.matching.recycle(last));
        Poll::Ready(ready!(state.poll_inbox(self.context, context.waker())).map(|message| {
            let Message { label, len, .. } = *state.matching.unexpected.get(message);
            (Claim { lane: self.lane, message }, label.outcome(len, len))
        }))
    }

    /// The source and the data of the next message, unless `gives_up` while none is there. A message of more than
    /// `longest` bytes may be cut short.
    pub async fn next(
        &mut self,
        longest: usize,
        mut gives_up: impl FnMut(&mut Context) -> bool,
    ) -> Option<(i32, &[u8])> {
        let (claim, found) = poll_fn(|context| match self.poll_claim(context) {
            Poll::Pending if gives_up(context) => Poll::Ready(None),
            polled => polled,
        })
        .await?;
        let whole = self.lane.state.lock().take_if_whole(claim.message);
        let message = match whole {
            Some(message) => message,
            None => {
                let (peer, label) = {
                    let mut state = self.lane.state.lock();
                    let waiting = state.matching.unexpected.get(claim.message);
                    (waiting.peer, waiting.label)
                };
                let mut bytes = vec![0; found.len.min(longest)];
                // SAFETY: the receive ends, or is withdrawn, before the vector is used or dropped.
                let room = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
                claim.receive(room, 0).await.fault.is_none().then_some(())?;
                Message { peer, label, len: bytes.len(), body: Body::Stored(bytes) }
            }
        };
        Some((found.source, self.last.insert(message).data()))
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.lane.state.lock().close_inbox(self.context);
    }
}
