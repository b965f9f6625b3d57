//! Going on after a rank has died.

use rankwire_mpi::recovery;

use crate::recording::call;
use crate::{Communicator, Result};

/// # Surviving a dead rank
///
/// Under [`launch_surviving`](crate::launch_surviving) or `mpiexec -disable-auto-cleanup`, a call that needs a dead rank
/// fails with [`RankFailed`](crate::ErrorKind::RankFailed). A collective may succeed on some ranks even so.
impl Communicator {
    /// Fails all its calls, on all ranks, with [`Revoked`](crate::ErrorKind::Revoked): those that wait and those to come.
    /// Only the calls of this section still work. One rank is enough to call it.
    pub fn revoke(&self) -> Result {
        call!("revoke", Some(&self.core)).around(|| self.core().map(|core| recovery::revoke(core)))
    }

    /// Whether this rank has heard that it is revoked.
    pub fn is_revoked(&self) -> Result<bool> {
        Ok(recovery::is_revoked(self.core()?))
    }

    /// Whether every survivor says `flag`. It is collective, and all get the same result. That is an error if some have
    /// yet to [acknowledge](Self::acknowledge_failures) a death.
    pub fn agree(&self, flag: bool) -> Result<bool> {
        let (call, mut flag) = (call!("agree", Some(&self.core)), i32::from(flag));
        call.around(|| self.in_turn(|core| recovery::agree_on_flag(core, &mut flag)))?;
        Ok(flag != 0)
    }

    /// A communicator of the survivors, in their order. It is collective among them.
    pub fn shrink(&self) -> Result<Communicator> {
        // After a death the ranks have made different calls, so the recorder cannot pair this one as a collective.
        let _call = call!("shrink", Some(&self.core));
        self.in_turn(|core| recovery::shrink(core)).map(Communicator::new)
    }

    /// The ranks that are known to have died, in the order in which they did. On an inter-communicator, they are those of
    /// the other group.
    pub fn failed_ranks(&self) -> Result<Vec<usize>> {
        Ok(recovery::failed(self.core()?).peers().filter_map(self.core.peers().finder()).collect())
    }

    /// Acknowledges the deaths so far. Until then, a receive from any source fails, for the dead may have been its sender.
    pub fn acknowledge_failures(&self) -> Result {
        let _call = call!("acknowledge_failures", Some(&self.core));
        recovery::acknowledge_failures(self.core()?, usize::MAX);
        Ok(())
    }
}
