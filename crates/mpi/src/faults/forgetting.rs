//! Dropping what faults have left of communicators that are gone.
//!
//! News and messages for one may still come afterwards. They look like those for a communicator that is just being
//! made, so they are dropped at the next moment at which none is.

use super::news::News;
use super::{Closure, Faults};
use crate::Group;
use crate::comm_core::{Route, Traffic};

impl Faults {
    /// Call it when a communicator has gone, and after news. A process whose MPI is not in use sends nothing.
    pub fn forget_the_freed(&self, is_in_use: bool) {
        // Its holder may be this thread, which has let go of a communicator. A later call makes up for that.
        let Some(mut ledger) = self.has_any().then(|| self.ledger.try_lock().ok()).flatten() else {
            return;
        };
        let is_gone = |route| self.comms.is_gone(route);
        ledger.abandoned.retain(|&(context, _), _| !is_gone(Route::of(context)));
        let forgotten: Vec<_> = ledger.closed.extract_if(|&(route, _), _| is_gone(route)).collect();
        for ((route, scope), Closure { teller, members }) in forgotten {
            // If the teller dies halfway, we will no longer be there to finish its round.
            let may_die = self.engine.bulletin().survives_deaths() && !ledger.ends.gone.contains(&teller);
            if let Some((lane, groups)) = members.filter(|_| may_die && teller != self.me && is_in_use) {
                let others = groups.iter().flat_map(Group::peers).filter(|&peer| peer != self.me);
                ledger.tell(lane, others, News::Closed(route, scope));
            }
        }
        self.engine.forget_contexts(
            |context| is_gone(Route::of(context)),
            // A partitioned send has a route of its own, which is no communicator's.
            |context| !Route::carries(context, Traffic::Partitioned),
        );
    }
}
