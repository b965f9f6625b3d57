//! Long reductions, in which each member reduces its share of the vector.

use std::ops::Range;
use std::slice;

use rankwire_datatype::Buffer;
use rankwire_engine::CollectiveBuffer;

use super::Outcome;
use super::buffer::{Exchange, piece, piece_len};
use super::operands::{Operand, Reducer};
use crate::coll::stage::least_reduced;

/// Who reduces which part of a vector, and who gets the result.
#[derive(Clone, Copy)]
pub enum Shares<'a> {
    /// Equal parts, and all get all.
    ToAll,
    ToRoot(usize),
    /// Each keeps its own part. These are the items at which the parts start, and then the number of items. Each of the
    /// subtrees of members has a result of its own, and they follow each other in the output.
    Scattered {
        starts: &'a [usize],
        subtrees: &'a [Range<usize>],
    },
}

impl Shares<'_> {
    fn all_go_to(&self, member: usize) -> bool {
        match *self {
            Shares::ToAll => true,
            Shares::ToRoot(root) => root == member,
            Shares::Scattered { .. } => false,
        }
    }
}

impl<const BLOCKING: bool> Exchange<'_, BLOCKING> {
    /// A piece takes three steps, which overlap with those of its neighbours: its operands go into cells, its member
    /// reduces them, and the others read the result.
    pub(super) async fn in_shares(
        mut self,
        operand: &Operand,
        shares: Shares<'_>,
        output: &Buffer,
    ) -> Outcome {
        let (me, members, input, item) = (self.me(), self.node.size(), &operand.data, operand.item());
        let (len, reducer) = (input.len(), Reducer::new(operand, self.node.joined));
        let equal = len.div_ceil(members).next_multiple_of(CollectiveBuffer::ALIGNMENT);
        let share = |member: usize| match shares {
            Shares::Scattered { starts, .. } => starts[member] * item..starts[member + 1] * item,
            _ => piece(member, equal, len),
        };
        let (is_scattered, gets_all) = (matches!(shares, Shares::Scattered { .. }), shares.all_go_to(me));
        let whole = 0..members;
        let subtrees =
            if let Shares::Scattered { subtrees, .. } = shares { subtrees } else { slice::from_ref(&whole) };
        // Among a few, a copy of a result in each cell costs less than taking a slot's lines back from their readers.
        let in_cells = !is_scattered && members <= self.node.joined.tuning.private_results;
        // A cell then has two halves. A result takes the place of its operand, and the next operand that of a result.
        let room = self.buffer.cell_bytes() / if in_cells { 2 } else { 1 };
        let longest = (0..members).map(|member| share(member).len()).max().unwrap_or(0);
        let each = piece_len(longest, room - room % CollectiveBuffer::ALIGNMENT);
        let part = |member: usize, step: usize, delay: usize| {
            let share = share(member);
            let within = step.checked_sub(delay).map_or(0..0, |number| piece(number, each, share.len()));
            share.start + within.start..share.start + within.end
        };
        // By messages, a device reduces with its own kernels, and the data need not leave it.
        let declines =
            input.kind().device().zip(operand.kernel.arithmetic()).is_some_and(|(device, arithmetic)| {
                len >= least_reduced(self.node.comm.runtime.engine, device) && device.can_reduce(arithmetic)
            });
        for step in usize::from(declines)..longest.div_ceil(each).max(1) + if is_scattered { 1 } else { 2 } {
            let [leaving_at, arriving_at] =
                [step, step + 1].map(|step| if in_cells { step % 2 * each } else { 0 });
            if step > 0 {
                self.node.greatest_unless(declines, len as u64, 0).await?;
                let (ours, takers) = (part(me, step, 1), |peer| in_cells && shares.all_go_to(peer));
                for (number, subtree) in subtrees.iter().cloned().enumerate() {
                    let (operands, into_slot) = ((subtree, input, ours.clone()), !(in_cells || is_scattered));
                    let result = self.reduce_cells(&reducer, operands, arriving_at, into_slot, takers);
                    if is_scattered {
                        output.unpack(number * share(me).len() + ours.start - share(me).start, result);
                    } else if gets_all {
                        output.unpack(ours.start, result);
                    }
                }
            }
            for peer in self.peers() {
                let (leaving, theirs) =
                    (part(peer, step, 0), if gets_all { part(peer, step, 2) } else { 0..0 });
                if in_cells {
                    let half = &mut self.cell(peer)[leaving_at..];
                    Buffer::unpack_and_pack(half, (output.clone(), theirs), (input.clone(), leaving), false);
                } else {
                    input.pack(leaving.start, &mut self.cell(peer)[..leaving.len()]);
                    output.unpack(theirs.start, &self.slot(peer)[..theirs.len()]);
                }
            }
        }
        Ok(())
    }

    /// Reduces those members' operands: that part of our input, and what has come at that offset of the cells.
    /// The result goes into our slot or
    /// over one of the operands, and also over those of the `takers`.
    fn reduce_cells(
        &mut self,
        reducer: &Reducer,
        (members, input, part): (Range<usize>, &Buffer, Range<usize>),
        offset: usize,
        into_slot: bool,
        takers: impl Fn(usize) -> bool,
    ) -> &[u8] {
        let (me, len, round, buffer) = (self.me(), part.len(), self.node.round(), self.buffer);
        assert!(offset + len <= buffer.cell_bytes());
        if len == 0 {
            return &[];
        }
        if members == (me..me + 1) {
            let room = &mut self.own_slot()[..len];
            input.pack(part.start, room);
            return room;
        }
        let mut staged = Vec::new();
        let own = input.as_slice(part.clone()).unwrap_or_else(|| {
            staged.resize(len, 0);
            input.pack(part.start, &mut staged);
            &staged
        });
        let cell = |peer| buffer.cell(peer, round).cast::<u8>().wrapping_add(offset);
        let out = if into_slot {
            self.own_slot().as_mut_ptr()
        } else {
            cell(members.start + usize::from(me == members.start))
        };
        let operand = |place| {
            if members.start + place == me { own.as_ptr() } else { cell(members.start + place).cast_const() }
        };
        // SAFETY: all have `len` bytes of items. The cells and the slot are ours until our next post.
        unsafe {
            reducer.run(members.len(), &operand, out, len);
            for copy in self.peers().filter(|&peer| takers(peer)).map(cell).filter(|&copy| copy != out) {
                copy.copy_from_nonoverlapping(out, len);
            }
            slice::from_raw_parts(out, len)
        }
    }
}
