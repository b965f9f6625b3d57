//! The service that carries out a window's commands at their target.
//!
//! It does one at a time, in the order of arrival. That makes updates atomic and ordered.

use std::collections::BTreeMap;
use std::sync::Arc;

use rankwire_datatype::Strip;
use rankwire_engine::{
    Envelope, Fault, Label, Landing, Outcome, Outgoing, Peer, Placement, REPLY, Replies, Reply, Service,
};
use rankwire_tuning::fixed::window::BATCH;

use super::exposed::Exposed;
use super::lock_queue::{LockQueue, Waiter};
use super::wire::{Action, Command, Part, longest_batch, mark};
use crate::rma::span::{Span, gather, scatter};
use crate::rma::{Lock, Shape};

pub struct Server {
    exposed: Arc<Exposed>,
    rank: i32,
    part: Part,
    /// Where the present command applies.
    spans: Vec<Span>,
    /// Each waiter has the batch that came with its request.
    lock: LockQueue<(Peer, Label, Vec<u8>)>,
    /// By origin: what is left of a command whose data comes apart.
    unfinished: BTreeMap<i32, (Action, Span)>,
    /// By origin: the offset of the first write that was refused since its last reply.
    refused: BTreeMap<i32, isize>,
}

impl Server {
    pub fn new(exposed: Arc<Exposed>, rank: usize, landing: Option<Landing>) -> Server {
        let (span, unit) = exposed.fixed_part();
        // The kernel's copy cannot reach device memory.
        let address = if span.is_on_host() { span.address() as u64 } else { 0 };
        let part = Part { shape: Shape { size: span.len(), unit }, address, landing };
        let (spans, lock, unfinished, refused) = Default::default();
        Server { exposed, rank: rank as i32, part, spans, lock, unfinished, refused }
    }

    fn run(
        &mut self,
        (peer, label): (Peer, Label),
        mut batch: &[u8],
        has_overtaken: bool,
        replies: &mut Replies,
    ) {
        let (origin, mut results) = (label.envelope.source, replies.bytes());
        let to = Outgoing {
            peer,
            envelope: Envelope { source: self.rank, tag: REPLY, ..label.envelope },
            signature: 0,
        };
        while let Some(command) = Command::take(&mut batch) {
            if command.is_apart {
                self.begin_apart(origin, &command).into_iter().for_each(|data| replies.push(to, data));
            } else if let Action::Describe = command.action {
                results.push(1);
                self.part.encode(&mut results);
            } else {
                self.carry_out(origin, &command, &mut results);
            }
        }
        if label.signature & mark::UNLOCK != 0 {
            self.lock.release();
        }
        if label.signature & mark::REPLY != 0 {
            results.extend(self.refused.remove(&origin).into_iter().flat_map(isize::to_le_bytes));
            let signature = u32::from(has_overtaken) * mark::HAS_OVERTAKEN;
            replies.push(Outgoing { signature, ..to }, Reply::Bytes(results));
        }
    }

    #[inline]
    fn carry_out(&mut self, origin: i32, command: &Command, results: &mut Vec<u8>) {
        let is_valid = self.locate(command).is_some();
        let start = results.len();
        if is_valid && command.action.fetches() {
            results.push(1);
            results.resize(start + 1 + command.len, 0);
            gather(&self.spans, &mut results[start + 1..]);
        }
        if is_valid {
            self.write(command.action, command.data);
        }
        if !is_valid || self.has_failed() {
            if command.action.fetches() {
                results.truncate(start);
                results.push(0);
            } else {
                self.refuse(origin, command);
            }
        }
    }

    /// Whether the spans are on a device whose driver has failed.
    #[inline]
    fn has_failed(&self) -> bool {
        rankwire_gpu::has_failed() && !self.spans.iter().all(|span| span.is_on_host())
    }

    #[inline]
    fn write(&self, action: Action, data: &[u8]) {
        match action {
            Action::Put => scatter(&self.spans, data),
            Action::Update { update, .. } => update.apply_alone(&self.spans, data),
            Action::Get | Action::Describe => {}
        }
    }

    /// Finds the command's spans, if they are in the window and have the length that it claims.
    #[inline]
    fn locate(&mut self, command: &Command) -> Option<()> {
        let unit = if let Action::Update { update, .. } = command.action { update.element.size() } else { 1 };
        let mut left =
            Some(command.len).filter(|&len| len <= BATCH && (len == unit || len.is_multiple_of(unit)))?;
        self.spans.clear();
        for strip in command.strips() {
            left = left.checked_sub(strip.len.checked_mul(strip.count).filter(|&len| len > 0)?)?;
            self.exposed.find_runs(strip, &mut self.spans)?;
        }
        (left == 0).then_some(())
    }

    /// Returns the reply to a get. An empty one refuses it.
    fn begin_apart(&mut self, origin: i32, command: &Command) -> Option<Reply> {
        let span =
            command.strips().next().and_then(|Strip { offset, len, .. }| self.exposed.find(offset, len));
        match (command.action, span) {
            (Action::Get, span) => return Some(Reply::Memory(span.map(Span::buffer).unwrap_or_default())),
            (action, Some(span)) => _ = self.unfinished.insert(origin, (action, span)),
            (_, None) => self.refuse(origin, command),
        }
        None
    }

    /// Where the origin's next data applies. There is no such place if its command was refused.
    fn take_unfinished(&mut self, origin: i32, len: usize) -> Option<(Action, Span)> {
        let (action, span) = self.unfinished.remove(&origin)?;
        if let Some(rest) = span.len().checked_sub(len).filter(|&rest| rest > 0) {
            self.unfinished.insert(origin, (action, span.part(len, rest)?));
        }
        Some((action, span.part(0, len)?)).filter(|_| action.data_len(len) == len)
    }

    #[cold]
    fn refuse(&mut self, origin: i32, command: &Command) {
        self.refused.entry(origin).or_insert(command.strips().next().map_or(0, |strip| strip.offset));
    }
}

impl Service for Server {
    fn serve(&mut self, from: Peer, label: Label, data: &[u8], replies: &mut Replies) {
        let marks = label.signature;
        if marks & mark::DATA != 0 {
            if let Some((action, span)) = self.take_unfinished(label.envelope.source, data.len()) {
                self.spans.clear();
                self.spans.push(span);
                self.write(action, data);
                if self.has_failed() {
                    self.refused.entry(label.envelope.source).or_default();
                }
            }
            return;
        }
        let lock = [(mark::LOCK_SHARED, Lock::Shared), (mark::LOCK_EXCLUSIVE, Lock::Exclusive)]
            .into_iter()
            .find_map(|(mark, lock)| (marks & mark != 0).then_some(lock));
        match lock.filter(|&lock| !self.lock.try_take(lock)) {
            None => self.run((from, label), data, false, replies),
            Some(lock) => {
                let may_overtake = marks & mark::MAY_OVERTAKE != 0;
                self.lock.ask(Waiter { request: (from, label, data.to_vec()), lock, may_overtake });
            }
        }
        while let Some(((from, label, batch), has_overtaken)) = self.lock.grant() {
            self.run((from, label), &batch, has_overtaken, replies);
        }
    }

    fn place(&mut self, label: Label, len: usize) -> Placement {
        let origin = label.envelope.source;
        match self.unfinished.get(&origin) {
            Some((Action::Update { .. }, _)) => Placement::Staged(BATCH),
            _ if label.signature & mark::DATA == 0 => Placement::Staged(longest_batch(BATCH)),
            _ => Placement::At(
                self.take_unfinished(origin, len).map(|(_, span)| span.buffer()).unwrap_or_default(),
            ),
        }
    }

    fn placed(&mut self, outcome: Outcome) {
        if matches!(outcome.fault, Some(Fault::Driver | Fault::Spoilt)) {
            self.refused.entry(outcome.source).or_default();
        }
    }
}
