//! Reduction operations.

use std::sync::Arc;

use rankwire_datatype::{LongDouble, Operator};
use rankwire_mpi::{Comm, Result, coll, ensure};

use super::datatype::TypeObject;
use super::{OPS, TYPES};
use crate::abi;
use crate::table::Ref;

/// It takes the two operands, their count and the handle of their type.
type UserFunction = Arc<dyn Fn(*mut u8, *mut u8, usize, u32) + Send + Sync>;

#[derive(Clone)]
pub struct UserOp {
    pub function: UserFunction,
    /// The most items that one call can take.
    pub longest: usize,
    pub commutes: bool,
}

pub enum Op {
    Predefined(Operator),
    User(Ref<UserOp>),
}

/// By the low byte of their handles. The unused places hold one that has another low byte.
static PREDEFINED: [(u32, Operator); 256] = {
    let (mut table, mut index) = ([(abi::MPI_SUM, Operator::Sum); 256], 0);
    while index < Operator::ALL.len() {
        let handle = abi::constant(Operator::ALL[index].name()).expect("every ABI has them all") as u32;
        table[handle as u8 as usize] = (handle, Operator::ALL[index]);
        index += 1;
    }
    table
};

impl Op {
    #[inline(always)]
    pub fn find(handle: u32) -> Option<Op> {
        Op::predefined(handle).map_or_else(|| OPS.get(handle).map(Op::User), |it| Some(Op::Predefined(it)))
    }

    #[inline(always)]
    pub fn predefined(handle: u32) -> Option<Operator> {
        let (known, operator) = PREDEFINED[handle as u8 as usize];
        (known == handle).then_some(operator)
    }

    /// The operation for a reduction of that type, on a communicator or in this process. It outlives both handles.
    #[inline(always)]
    pub fn for_reducing(&self, datatype: &Ref<TypeObject>, comm: Option<&Comm>) -> Result<coll::Op> {
        match self {
            &Op::Predefined(operator) => {
                let is_for_windows = matches!(operator, Operator::Replace | Operator::NoOp);
                ensure!(!is_for_windows, Op, "op is {}, which is only for one-sided calls", operator.name());
                let is_named = datatype.datatype.as_named().is_some();
                ensure!(
                    is_named,
                    Op,
                    "op is {}, which is not defined for a derived datatype",
                    operator.name()
                );
                coll::Op::with_precision(operator, &datatype.datatype, || {
                    comm.map_or(LongDouble::NATIVE, |comm| comm.common_precision())
                })
            }
            Op::User(op) => Ok(op.bind(datatype)),
        }
    }
}

impl UserOp {
    pub fn bind(&self, datatype: &Ref<TypeObject>) -> coll::Op {
        let (function, longest) = (self.function.clone(), self.longest);
        let (handle, extent, held) =
            (datatype.handle, datatype.datatype.extent(), TYPES.hold(datatype.handle));
        coll::Op::User(Arc::new(move |left, right, count| {
            // The function is given the handle, which must stay valid.
            let _ = &held;
            for done in (0..count).step_by(longest) {
                let offset = done as isize * extent;
                function(
                    left.wrapping_offset(offset),
                    right.wrapping_offset(offset),
                    longest.min(count - done),
                    handle,
                );
            }
        }))
    }
}
