//! Starting other jobs, and connecting to them.
//!
//! Every way to meet comes down to one stream between two leaders, over which they agree on a key and
//! trade descriptions of their groups. From then on the ranks dial each other as they need to.

mod conversation;
mod names;
mod port;
mod port_name;
mod spawn;

use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use conversation::{Conversation, Meeting};
pub use names::Names;
pub use port::Port;
use rankwire_sys::socket::Socket;
pub use spawn::Program;
pub(crate) use spawn::{Children, Parent};

use crate::checkpoint::gate;
use crate::coll::Barrier;
use crate::comm::Bridge;
use crate::request::until;
use crate::runtime::Key;
use crate::{Comm, Result, error};

/// Each of these is collective. Its closure runs at the root alone, and gives the arguments that count only there.
impl Comm {
    fn meet_job(&self, root: usize, meet: impl FnOnce() -> Result<Meeting>) -> Result<Arc<Comm>> {
        let _hindrance = gate::hinder("is meeting another job");
        self.link(root, || {
            let (talk, seal) = meet()?;
            let broken = |cause| error!(Other, "the other side has broken off: {cause}");
            let swap = Box::new(move |ours: Vec<u64>| talk.trade(&ours).map_err(broken));
            Ok(Bridge { swap, ours: Key::Agreed(seal.clone()), theirs: Key::Agreed(seal) })
        })
    }

    pub fn accept(&self, root: usize, port: impl FnOnce() -> Result<Arc<Port>>) -> Result<Arc<Comm>> {
        self.meet_job(root, || port()?.accept(self.lane, || Ok(())))
    }

    /// The arguments are a port's name, and how long to wait for its owner to accept.
    pub fn connect(
        &self,
        root: usize,
        arguments: impl FnOnce() -> Result<(String, Option<Duration>)>,
    ) -> Result<Arc<Comm>> {
        self.meet_job(root, || {
            let (name, patience) = arguments()?;
            port::connect(self.lane, &name, patience)
        })
    }

    pub fn spawn(&self, root: usize, programs: impl FnOnce() -> Result<Vec<Program>>) -> Result<Arc<Comm>> {
        self.meet_job(root, || spawn::spawn(self.runtime, self.lane, &programs()?))
    }

    /// Joins the process at the other end of a socket. This communicator must be of one process.
    pub fn join(&self, socket: RawFd) -> Result<Arc<Comm>> {
        let failed = |cause| error!(Arg, "fd is {socket}, over which no MPI process can be reached: {cause}");
        self.meet_job(0, || {
            let talk =
                Socket::copy_of(socket).and_then(|socket| Conversation::between_equals(socket, self.lane));
            talk.and_then(|talk| talk.agree_on_seal(&[])).map_err(failed)
        })
    }

    /// What must happen before a communicator is dropped, for its two ends to be independent afterwards.
    /// `owner` is that of its sends and receives.
    pub fn disconnect(&self, owner: u32) -> Result {
        self.send_buffer.detach(self.lane);
        self.lane.see_through(owner);
        self.run(&Barrier)?;
        self.lane.see_through(owner);
        Ok(())
    }

    /// What must happen instead if it is only freed: other jobs stay within reach until its operations end.
    pub fn linger(self: &Arc<Self>, owner: u32) {
        if self.spans_jobs() {
            let comm = self.clone();
            self.lane.spawn(until(move || !comm.lane.is_busy_for(owner)));
        }
    }
}

#[cfg(test)]
mod tests;
