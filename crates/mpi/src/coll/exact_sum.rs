//! A sum of doubles that is rounded once, and so does not depend on which rank has which.

use rankwire_datatype::{Buffer, ExactSum, Operator};

use super::words::{WORD, words};
use super::{Allreduce, Op, Reduction};
use crate::scratch::Scratch;
use crate::{Comm, Result};

/// The sum of the doubles in all ranks' buffers. On an inter-communicator, of those on the other side.
pub fn exact_sum(comm: &Comm, doubles: &Buffer) -> Result<f64> {
    let ExactSum(own) = ExactSum::of(doubles);
    let [ours, all] = [(); 2].map(|()| Scratch::from(vec![own]));
    let reduction = Reduction { input: words(&ours), op: Op::predefined(Operator::Sum, &WORD)? };
    comm.run(&Allreduce { reduction, output: words(&all) })?;
    Ok(ExactSum(all.into_vec()[0]).round())
}
