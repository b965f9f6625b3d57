//! Sums that do not depend on the number of ranks.

use rankwire_mpi::coll;

use crate::memory::buffer_of;
use crate::recording::call;
use crate::{Communicator, Result};

impl Communicator {
    /// The sum of all ranks' `terms`, as if it were computed exactly and then rounded to the nearest `f64`. So its bits
    /// depend neither on their order nor on which rank has which. It is collective, and the slices may differ in length.
    /// On an inter-communicator it is that of the other side's.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let terms: &[f64] = [&[1e300, 0.1][..], &[], &[-1e300]][world.rank()];
    /// assert_eq!(world.exact_sum(terms)?, 0.1);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn exact_sum(&self, terms: &[f64]) -> Result<f64> {
        call!("exact_sum", Some(&self.core))
            .collective(&self.core, None, || self.in_turn(|core| coll::exact_sum(core, &buffer_of(terms))))
    }
}
