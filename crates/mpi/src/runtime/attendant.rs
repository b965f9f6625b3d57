//! What the engine asks of the runtime: to take its news, and to put a wait into words.

use std::sync::atomic::Ordering;

use rankwire_engine::{ANY_TAG, ANYONE, Attendant, Envelope, Label, Lane, Notice, Peer, Pending};
use rankwire_job::answer::{Frames, Need, Party, Whereabouts};
use rankwire_job::bulletin::End;

use super::Runtime;
use crate::comm_core::{Route, Traffic};
use crate::place::{self, Place};
use crate::signature::Signature;

impl Attendant for Runtime {
    fn hear(&self, lane: &'static Lane, from: Peer, notice: Notice) {
        self.faults.hear(lane, from, notice);
        self.faults.forget_the_freed(self.is_in_use());
    }

    fn note_end(&self, end: End) {
        self.faults.note_end(end);
    }

    fn describe(&self, Pending { peer, is_send, label }: Pending) -> Option<Need> {
        let party = match peer {
            ANYONE => Party::Any,
            peer if (peer as usize) < self.size => Party::Rank(peer),
            _ => Party::OtherJob,
        };
        let need = |what: &str, detail| Some(Need { what: what.into(), peer: party, detail, origin: None });
        let Some(Label { envelope: Envelope { context, tag, .. }, signature }) = label else {
            return need("", String::new());
        };
        let (comm, name) = (self.comms.find(Route::of(context)), self.bare_name_of(context));
        if Route::is_collective(context) || Route::carries(context, Traffic::Flags) {
            let blocking = comm.filter(|comm| comm.is_blocking(context & !Route::LOCAL_SIDE, tag));
            let call = blocking.map(|comm| Signature(comm.last_call.load(Ordering::Relaxed)).to_string());
            return need(
                "",
                format!("in {} on {name}", call.as_deref().unwrap_or("a nonblocking collective")),
            );
        }
        if Route::carries(context, Traffic::Partitioned) {
            // The partitions themselves have a context of their own, and their numbers for signatures.
            return match (comm, is_send) {
                (None, _) => need("a receive by", format!("of partition {signature}")),
                (_, true) => need("a partitioned receive by", format!("with tag {tag} on {name}")),
                (_, false) => need("a partitioned send from", format!("with tag {tag} on {name}")),
            };
        }
        if comm.is_some_and(|comm| comm.is_fragile()) {
            return need("", format!("on {name}"));
        }
        let tag = if tag == ANY_TAG { "any tag".into() } else { format!("tag {tag}") };
        need(if is_send { "a receive by" } else { "a message from" }, format!("with {tag} on {name}"))
    }

    fn origin(&self, pending: Pending) -> Option<Whereabouts> {
        self.origin_of(pending.label?.envelope.context)?.whereabouts()
    }

    fn stack(&self) -> Vec<Frames> {
        place::read()
    }

    fn script_line(&self) -> Option<String> {
        Place::Script(rankwire_sys::python::line()?.into()).words()
    }
}

impl Runtime {
    /// What to call the communicator that has that context.
    pub(crate) fn name_of(&self, context: u64) -> String {
        let origin = self.origin_of(context).and_then(|place| place.words());
        self.bare_name_of(context) + &origin.map_or(String::new(), |words| format!(" made {words}"))
    }

    /// Where it was made, if it has no name.
    fn origin_of(&self, context: u64) -> Option<Place> {
        self.comms.find(Route::of(context)).filter(|comm| comm.name().is_empty())?.origin.get().cloned()
    }

    fn bare_name_of(&self, context: u64) -> String {
        let Some(comm) = self.comms.find(Route::of(context)) else {
            return "a communicator that has been freed".into();
        };
        let name = comm.name();
        match name.to_str() {
            Some(own @ ("MPI_COMM_WORLD" | "MPI_COMM_SELF" | "MPI_COMM_PARENT")) => own.into(),
            Some("") if comm.route == Route::WORLD => "the world".into(),
            Some("") if comm.is_fragile() => "a window or file".into(),
            Some("") => format!("an unnamed communicator of {} ranks", comm.size()),
            _ => format!("{name:?}"),
        }
    }
}
