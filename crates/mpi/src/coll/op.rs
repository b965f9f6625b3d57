//! Reduction operations.

use std::sync::Arc;

use rankwire_datatype::{
    Datatype, Fold, Kernel, LongDouble, MemoryKind, Named, Operator, PortableKernel, is_heterogeneous,
};

use super::blocks::Items;
use crate::{Result, error};

/// Sets `right[i] = left[i] op right[i]` for that many items. It is given valid pointers.
pub type UserFunction = Arc<dyn Fn(*mut u8, *mut u8, usize) + Send + Sync>;

/// An operation, for one datatype. Operands always keep their rank order, so none has to commute.
#[derive(Clone)]
pub enum Op {
    Kernel(Kernel),
    User(UserFunction),
}

impl Op {
    #[inline(always)]
    pub fn predefined(operator: Operator, datatype: &Datatype) -> Result<Op> {
        Op::with_precision(operator, datatype, || LongDouble::X87)
    }

    /// A heterogeneous job rounds `long double`s to that format, which all who get the result must be able to hold.
    #[inline(always)]
    pub fn with_precision(
        operator: Operator,
        datatype: &Datatype,
        precision: impl FnOnce() -> LongDouble,
    ) -> Result<Op> {
        match datatype.as_named().filter(|_| !is_heterogeneous()).and_then(|it| Kernel::find(operator, it)) {
            Some(kernel) => Ok(Op::Kernel(kernel)),
            None => Op::unusual(operator, datatype, is_heterogeneous().then(precision)),
        }
    }

    /// The standard asks only for predefined types, but an array of one has an obvious meaning.
    #[cold]
    fn unusual(operator: Operator, datatype: &Datatype, precision: Option<LongDouble>) -> Result<Op> {
        let named = datatype.as_named();
        let name = named.map_or("this derived datatype", Named::name);
        let undefined = || error!(Op, "op is {}, which is not defined for {name}", operator.name());
        let element = named.or(datatype.element().filter(|it| it.is_dense())).ok_or_else(undefined)?;
        let kernel = Kernel::find(operator, element.for_reducing()).ok_or_else(undefined)?;
        Ok(match precision.and_then(|precision| PortableKernel::like(kernel, precision)) {
            Some(portable) => Op::on_streams(datatype, move |left, right| portable.apply(left, right)),
            None if named.is_some() => Op::Kernel(kernel),
            None => Op::on_streams(datatype, move |left, right| {
                let out = right.as_mut_ptr();
                // SAFETY: both hold that many dense elements.
                unsafe { kernel.apply(left.as_ptr(), out, out, left.len() / element.size()) }
            }),
        })
    }

    /// `combine` gets both operands packed, and leaves the result in the second.
    fn on_streams(datatype: &Datatype, combine: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static) -> Op {
        let datatype = datatype.clone();
        Op::User(Arc::new(move |left, right, count| {
            // SAFETY: a user function is given `count` valid items on each side.
            let [left, right] =
                [left, right].map(|base| unsafe { Items::new(base, count, datatype.clone()) }.buffer());
            let mut result = right.to_vec();
            combine(&left.to_vec(), &mut result);
            right.unpack(0, &result);
        }))
    }

    #[inline(always)]
    pub(super) fn kernel(&self) -> Option<Kernel> {
        if let Op::Kernel(kernel) = *self { Some(kernel) } else { None }
    }

    /// Sets `right` to `left op right`.
    pub fn apply(&self, left: &Items, right: &Items) {
        self.combine(right, left, true, right);
    }

    /// [`Op::combine`] for an operand that comes in chunks, if the operation allows that.
    ///
    /// # Safety
    /// The fold takes no chunk once the items' memory is gone.
    pub(super) unsafe fn fold(&self, ours: &Items, theirs_first: bool, out: &Items) -> Option<Arc<Fold>> {
        let Op::Kernel(kernel) = *self else { return None };
        assert_eq!(ours.count(), out.count());
        let arrays =
            Some((ours.base().cast_const(), out.base(), out.kind())).filter(|_| ours.kind() == out.kind())?;
        // SAFETY: both are valid for that many items of the type that the kernel was found for.
        unsafe { Fold::new(kernel, arrays, out.count(), theirs_first) }.map(Arc::new)
    }

    /// Where the other operand of [`Op::combine`] had best arrive. In `out` it saves a copy, or keeps a third array out of
    /// the caches.
    pub(super) fn landing<'a>(
        &self,
        ours: &Items,
        room: &'a Items,
        theirs_first: bool,
        out: &'a Items,
    ) -> &'a Items {
        let is_taken = out.base() == ours.base() || theirs_first && matches!(self, Op::User(_));
        if is_taken { room } else { out }
    }

    /// Does the part of [`Op::combine`] that need not wait for the other operand, and returns where ours is then.
    pub(super) fn prepare<'a>(&self, ours: &'a Items, theirs_first: bool, out: &'a Items) -> &'a Items {
        if theirs_first && matches!(self, Op::User(_)) {
            out.assign(ours);
            return out;
        }
        ours
    }

    /// Sets `out`, which may be `ours`, to both operands combined. If they come second, `theirs` may be overwritten.
    pub(super) fn combine(&self, ours: &Items, theirs: &Items, theirs_first: bool, out: &Items) {
        let count = out.count();
        assert!(ours.count() == count && theirs.count() == count);
        let (left, right) = if theirs_first { (theirs, ours) } else { (ours, theirs) };
        match self {
            _ if count == 0 => {}
            _ if [ours, theirs, out].iter().any(|it| it.kind() != MemoryKind::Host) => {
                self.combine_on_device(left, right, out)
            }
            // SAFETY: all three are valid for `count` items of the type that the kernel was found for.
            Op::Kernel(kernel) => unsafe { kernel.apply(left.base(), right.base(), out.base(), count) },
            Op::User(function) if theirs_first => {
                out.assign(ours);
                function(theirs.base(), out.base(), count);
            }
            Op::User(function) => {
                function(ours.base(), theirs.base(), count);
                out.assign(theirs);
            }
        }
    }
}

impl Op {
    /// Sets `out` to `left op right`, of which some are in device memory.
    #[cold]
    fn combine_on_device(&self, left: &Items, right: &Items, out: &Items) {
        let (count, all) = (out.count(), [out, left, right]);
        let device = all.iter().find_map(|items| items.kind().device()).expect("one is there");
        if let Some(arithmetic) = self.kernel().and_then(Kernel::arithmetic)
            && all.iter().all(|items| items.kind() == MemoryKind::Device(device))
            // SAFETY: all three are valid for `count` items of the kernel's type, and dropping the result waits for it.
            && unsafe { device.start_reducing(arithmetic, all.map(|items| items.base().addr()), count, None) }.is_some()
        {
            return;
        }
        // A program's function expects host memory, like our own loops.
        let step = (device.tuning().block / out.datatype().extent().unsigned_abs().max(1)).clamp(1, count);
        let rooms = [(); 2].map(|()| out.host_scratch_like(step));
        for part in (0..count).step_by(step).map(|start| start..count.min(start + step)) {
            let [first, second] = rooms.each_ref().map(|(_, room)| room.slice(0..part.len()));
            first.assign(&left.slice(part.clone()));
            second.assign(&right.slice(part.clone()));
            self.apply(&first, &second);
            out.slice(part).assign(&second);
        }
    }
}

/// What every reduction has: this rank's items, and how to combine them.
#[derive(Clone)]
pub struct Reduction {
    pub input: Items,
    pub op: Op,
}

impl Reduction {
    #[inline(always)]
    pub(super) fn kernel(&self) -> Option<Kernel> {
        self.op.kernel()
    }

    /// Its kernel, if the items have no holes, and so can be reduced where they lie packed.
    #[inline(always)]
    pub(super) fn dense_kernel(&self) -> Option<Kernel> {
        self.kernel().filter(|_| self.input.datatype().as_named().is_some_and(|named| named.is_dense()))
    }

    /// Whether the order of the operands changes no bit of the result.
    pub(super) fn is_exact(&self) -> bool {
        self.kernel().is_some_and(Kernel::is_exact)
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        self.input.count() * self.input.datatype().size()
    }
}
