//! Handling what the networks report.

use rankwire_datatype::Buffer;
use rankwire_sys::host::die;
use rankwire_transport::network::{Ending, Malformed, Sink, Token, Words};
use rankwire_transport::{Header, Peer};

use crate::frame::Frame;
use crate::outcome::{Fault, Outcome};
use crate::slab::Id;
use crate::state::{Assembly, MatchState, Stage};

impl MatchState {
    fn end_unanswered_sends(&mut self, peer: Peer) {
        let unanswered = self.ops.iter().filter(|(_, op)| op.awaits_cts_from(peer));
        for send in unanswered.map(|(id, _)| id).collect::<Vec<_>>() {
            let (op, me) = (&self.ops[send], self.me);
            if op.is_detached() || matches!(op.stage, Stage::AwaitsCts { is_retracted: true, .. }) {
                self.finish_cancelled(send);
            } else if self.is_helped {
                // The program's next call may cancel it.
                self.has_new_leavers = true;
            } else if self.leavers.contains(&peer) {
                die(format_args!(
                    "rank {me}: a process of another job has ended without receiving our message"
                ));
            }
        }
    }

    #[cold]
    pub(super) fn review_leavers(&mut self) {
        self.has_new_leavers = false;
        self.leavers.clone().into_iter().for_each(|peer| self.end_unanswered_sends(peer));
    }

    #[inline(never)]
    fn take_other_frame(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        start: &[u8],
    ) -> Result<(), Malformed> {
        let is_valid = match Frame::decode(header).ok_or(Malformed)? {
            // The data that follows an RTS only saves a round trip, so it is not worth putting together.
            Frame::Rts { .. } if start.len() < len => {
                let words = start.get(..size_of::<Words>()).ok_or(Malformed)?;
                self.handle_other(peer, header, words).ok_or(Malformed)?;
                self.links.to(peer).assembly = Some(Assembly::Waste(len - start.len()));
                self.owe(peer, len - words.len());
                return Ok(());
            }
            Frame::Eager { .. } | Frame::More | Frame::Data { .. } => false,
            Frame::Cts { send, .. }
            | Frame::Fin { send }
            | Frame::Retracted { send }
            | Frame::Refused { send, .. } => self.awaits_answer(peer, send),
            Frame::Rts { .. }
            | Frame::Retract { .. }
            | Frame::Credit { .. }
            | Frame::Blocked { .. }
            | Frame::Want { .. }
            | Frame::Answered { .. }
            | Frame::Verdict { .. }
            | Frame::Staged { .. }
            | Frame::Notice { .. }
            | Frame::Marker { .. } => true,
        };
        (is_valid && len == start.len())
            .then(|| self.handle_other(peer, header, start))
            .flatten()
            .ok_or(Malformed)
    }
}

impl Sink for MatchState {
    fn frame(&mut self, peer: Peer, header: Header, len: usize, start: &[u8]) -> Result<(), Malformed> {
        self.events += 1;
        self.links.far_link(peer).frames_owed -= 1;
        if !self.leavers.is_empty() {
            self.leavers.remove(&peer);
        }
        let Some(label) = Frame::label_of_whole(header, len) else {
            return self.take_other_frame(peer, header, len, start);
        };
        self.hear_eager(peer, label, len, start);
        Ok(())
    }

    fn more(&mut self, peer: Peer, bytes: &[u8]) -> Result<(), Malformed> {
        self.assemble(peer, bytes).ok_or(Malformed)
    }

    fn place_for_more(&mut self, peer: Peer) -> Option<Buffer> {
        let Assembly::Receive { receive, arrived } = self.links.to(peer).assembly? else { return None };
        let op = &self.ops[receive];
        (arrived < op.outcome.received).then(|| op.buffer.contiguous_part(arrived..op.outcome.received))?
    }

    fn placed(&mut self, peer: Peer, len: usize) {
        if let Some(Assembly::Receive { receive, arrived }) = self.links.to(peer).assembly {
            self.links.to(peer).assembly = self.rest_of(receive, arrived + len);
        }
    }

    fn finished(&mut self, token: Token) {
        self.events += 1;
        if self.hold_if_lost(Id(token)) {
            return;
        }
        let peer = self.ops[Id(token)].peer;
        if self.is_dead(peer) {
            self.ops[Id(token)].outcome = Outcome::failed(peer, Fault::Lost);
            return self.finish(Id(token));
        }
        if let Some(frame) = self.ending_of(Id(token)) {
            self.queue_control(peer, frame, [0; 3]);
        }
        self.finish_stream(Id(token));
    }

    fn ended(&mut self, peer: Peer, ending: Ending) {
        let (me, directory) = (self.me, self.links.directory.clone());
        let is_of_this_job = peer < directory.own.ranks;
        if self.is_lost(peer) {
            return;
        }
        if let Ending::Lost(how) = ending {
            if is_of_this_job {
                return self.note_loss(peer, how);
            } else if let Some(job) = directory.job_of(peer).filter(|job| job.is_leased())
                && !self.leavers.contains(&peer)
            {
                die(format_args!("rank {me}: rank {} of a connected job {how}", peer - job.first));
            }
        }
        if !is_of_this_job {
            self.leavers.retain(|&earlier| directory.job_of(earlier).is_some());
            self.leavers.insert(peer);
        }
        self.end_unanswered_sends(peer);
        // If it comes back in a new session, credit starts afresh on both sides.
        if let Some(backlog) = self.links.far.remove(&peer).and_then(|far| far.link.backlog) {
            self.backlogged.retain(|&other| other != peer);
            backlog.streams.iter().for_each(|stream| self.finish(stream.send));
        }
        // Another thread may be waiting to hang up.
        self.page.doorbell.ring_under_lock();
    }
}
