//! Reductions in shared memory, by a predefined operation on a dense type.

use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_datatype::{Buffer, Kernel};
use rankwire_engine::{Flags, Posts, at_once};

use super::super::{Call, Form, Reduction};
use super::order::{Reducer, reduce_posts};
use super::{Exchange, Node, Outcome, Shares, unless_declined};
use crate::{Comm, Result};

/// One member reduces this many bytes of the others' in the time that sharing the work would cost, with a core each.
const MOST_TO_REDUCE_ALONE: usize = 16 << 10;
/// The words that share a cache line with a post's terms.
const WORDS_IN_A_LINE: usize = 6;

/// A reduction's input, if it can run in shared memory.
pub struct Operand {
    pub(super) kernel: Kernel,
    count: usize,
    /// It holds `count` items of the kernel's type, which is dense.
    pub(super) data: Buffer,
}

impl Operand {
    #[inline(always)]
    pub(in crate::coll) fn of(reduction: &Reduction) -> Option<Operand> {
        let (kernel, input) = (reduction.kernel()?, &reduction.input);
        input.datatype().as_named().filter(|named| named.is_dense())?;
        Some(Operand { kernel, count: input.count(), data: input.buffer() })
    }

    #[inline(always)]
    pub(in crate::coll) fn fits_a_post(&self) -> bool {
        self.data.len() <= Flags::WORDS * 8
    }

    pub(super) fn item(&self) -> usize {
        self.data.len().checked_div(self.count).unwrap_or(1)
    }
}

impl Comm {
    /// A blocking allreduce of a few items. If it declines, the call has not begun.
    ///
    /// # Safety
    /// The kernel's type is dense, and `input` holds `count` items of it.
    #[inline(always)]
    pub unsafe fn try_allreduce(
        &self,
        kernel: Kernel,
        count: usize,
        input: &Buffer,
        output: &Buffer,
    ) -> Option<Result> {
        let operand = Some(Operand { kernel, count, data: input.clone() }).filter(Operand::fits_a_post)?;
        let joined = self.nodes[Form::Blocking as usize].usable(self)?;
        let node = Node::<true> {
            comm: self,
            joined,
            seq: self.next_call(Call::Allreduce).with_kernel(Some(kernel)),
        };
        let outcome = match input.len() {
            ..=8 => at_once(node.in_posts::<1>(&operand, output)),
            _ => node.in_longer_posts(&operand, output),
        };
        unless_declined(outcome).or_else(|| {
            self.take_back_call();
            None
        })
    }
}

impl Node<'_, true> {
    #[inline(never)]
    fn in_longer_posts(self, operand: &Operand, output: &Buffer) -> Outcome {
        at_once(self.allreduce(operand, output))
    }
}

impl<const BLOCKING: bool> Node<'_, BLOCKING> {
    #[inline(always)]
    pub(in crate::coll) async fn allreduce(self, operand: &Operand, output: &Buffer) -> Outcome {
        let (len, members) = (operand.data.len(), self.comm.size());
        // A second round costs each rank of a core a turn, and sharing the work gains less the fewer the cores.
        let most_alone = MOST_TO_REDUCE_ALONE * self.comm.runtime.engine.ranks_per_core().pow(2);
        if len <= WORDS_IN_A_LINE * 8 {
            self.in_posts::<WORDS_IN_A_LINE>(operand, output).await
        } else if operand.fits_a_post() {
            self.in_posts::<{ Flags::WORDS }>(operand, output).await
        } else {
            let exchange = self.with_buffer(len as u64).await?;
            let fits = len * (exchange.node.joined.memory.flags.levels() + 1) <= exchange.buffer.slot_bytes();
            if fits && len * (members - 1) < most_alone {
                exchange.in_slots(operand, output).await
            } else {
                exchange.in_shares(operand, Shares::ToAll, output).await
            }
        }
    }

    pub(in crate::coll) async fn reduce(
        self,
        operand: &Operand,
        shares: Shares<'_>,
        output: &Buffer,
    ) -> Outcome {
        self.with_buffer(operand.data.len() as u64).await?.in_shares(operand, shares, output).await
    }

    /// One round, whose posts hold the operands.
    #[inline(always)]
    fn in_posts<const WORDS: usize>(
        mut self,
        operand: &Operand,
        output: &Buffer,
    ) -> impl Future<Output = Outcome> {
        #[inline(always)]
        async move {
            let (&Operand { kernel, count, ref data }, mut bytes) = (operand, [[0; 8]; WORDS]);
            data.pack(0, &mut bytes.as_flattened_mut()[..data.len()]);
            let result = self.meet(
                data.len() as u64,
                bytes.map(u64::from_ne_bytes),
                // SAFETY: the type is dense, and the items have just been packed into that many words.
                #[inline(always)]
                |posts| unsafe { reduce_posts(&posts, 0..posts.count(), kernel, count) },
            );
            output.unpack(0, &result.await?.map(u64::to_ne_bytes).as_flattened()[..data.len()]);
            Ok(())
        }
    }
}

impl<const BLOCKING: bool> Exchange<'_, BLOCKING> {
    /// One round, whose posts say where the operands are. Whoever combines some adds the result to its own slot.
    async fn in_slots(mut self, operand: &Operand, output: &Buffer) -> Outcome {
        let (me, len, members) = (self.me(), operand.data.len(), self.node.comm.size());
        operand.data.pack(0, &mut self.own_slot()[..len]);
        let (buffer, round, parts) = (self.buffer, self.node.round() + 1, AtomicUsize::new(1));
        let locate = |place: u64| {
            let (part, member) = (place as usize / members, place as usize % members);
            assert!((part + 1) * len <= buffer.slot_bytes(), "shared memory is corrupt");
            buffer.slot(member, round).cast::<u8>().wrapping_add(part * len)
        };
        let reducer = Reducer::new(operand.kernel, operand.item(), members);
        let combine = |posts: Posts<1>| {
            if posts.count() == 1 {
                return posts.read(0);
            }
            let place = (parts.fetch_add(1, Ordering::Relaxed) * members + me) as u64;
            // SAFETY: each post names `len` bytes that are complete. Nobody knows of our new part yet.
            unsafe { reducer.run(posts.count(), &|post| locate(posts.read(post)[0]), locate(place), len) };
            [place]
        };
        let [place] = self.node.meet(len as u64, [me as u64], combine).await?;
        // SAFETY: as above, and its writer leaves it alone until after our next post.
        output.unpack(0, unsafe { std::slice::from_raw_parts(locate(place), len) });
        Ok(())
    }
}
