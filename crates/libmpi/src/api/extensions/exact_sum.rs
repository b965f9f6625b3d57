//! Sums that do not depend on the number of ranks.

use rankwire_datatype::{ExactSum, Named};
use rankwire_mpi::{Result, coll, ensure};

use crate::objects::datatype;
use crate::roles::*;

pub fn MPIX_Exact_sum(buf: SendPart, sum: Address, comm: Comm) -> Result {
    let (terms, sum) = (buf.items(1)?, sum.items(1, &datatype::named(Named::Double))?);
    let (datatype, doubles) = (terms.datatype(), terms.buffer());
    ensure!(
        doubles.is_empty() || ExactSum::takes(datatype),
        Type,
        "datatype is {}, but only doubles can be summed",
        datatype.element().map_or("a mixture of types".into(), |it| format!("made of {}", it.name()))
    );
    sum.buffer().unpack(0, &coll::exact_sum(&comm, &doubles)?.to_ne_bytes());
    Ok(())
}
