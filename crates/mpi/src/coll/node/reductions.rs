//! Reductions in shared memory.

use std::ops::Range;
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_datatype::{Buffer, Kernel};
use rankwire_engine::{Flags, Posts, at_once};

use super::buffer::Exchange;
use super::operands::{Operand, Reducer};
use super::shares::Shares;
use super::{Node, Outcome, Stop, WORDS_IN_A_LINE, unless_declined};
use crate::coll::{Call, Form, Items, Reduction, boxed, order};
use crate::signature::Signature;
use crate::{Comm, Result};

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
        let joined = self.nodes[Form::Blocking as usize]
            .usable(self)
            .filter(|it| it.takes_tiny_allreduces && count > 0)?;
        let node = Node::<true>::new(self, joined, self.next_call(Call::Allreduce).with_kernel(Some(kernel)));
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
        at_once(self.reduce_dense(operand, Shares::ToAll, output))
    }
}

impl<const BLOCKING: bool> Node<'_, BLOCKING> {
    /// Reduces all members' operands, for all or for a root. Only those have an `output`.
    pub(in crate::coll) async fn reduce(
        self,
        reduction: &Reduction,
        shares: Shares<'_>,
        output: Option<&Items>,
    ) -> Outcome {
        let all = 0..self.size();
        match Operand::of(reduction) {
            Some(operand) => {
                self.reduce_dense(&operand, shares, &output.map_or_else(Buffer::empty, Items::buffer)).await
            }
            None => boxed(|| self.fold(reduction, slice::from_ref(&all), usize::MAX, output)).await,
        }
    }

    /// The arguments are those of [`Shares::Scattered`].
    pub(in crate::coll) async fn reduce_scatter(
        self,
        reduction: &Reduction,
        starts: &[usize],
        subtrees: &[Range<usize>],
        output: &Items,
    ) -> Outcome {
        let operand = Operand::of(reduction).ok_or(Stop::Declined)?;
        let node = self.signed(|call| call.with_digest(starts.iter().copied()));
        let exchange = node.with_buffer(operand.data.len() as u64).await?;
        exchange.in_shares(&operand, Shares::Scattered { starts, subtrees }, &output.buffer()).await
    }

    /// One round, after which each member that has an `output` reduces the operands of those runs of members itself, one
    /// result after the other. It serves any operation and type, and declines an operand that is longer than a slot, or
    /// than `longest`.
    pub(in crate::coll) async fn fold(
        self,
        Reduction { input, op }: &Reduction,
        runs: &[Range<usize>],
        longest: usize,
        output: Option<&Items>,
    ) -> Outcome {
        // A rank that gives a dense type of the same size by mistake has other rounds, and must not match.
        let (node, data) = (self.signed(Signature::with_long_data), input.buffer());
        let (len, mut exchange) = (data.len(), node.with_buffer(data.len() as u64).await?);
        let fits = exchange
            .own_slot()
            .get_mut(..len)
            .filter(|_| len <= longest)
            .map(|room| data.pack(0, room))
            .is_some();
        exchange.node.barrier(len as u64).await?;
        if !fits {
            return Err(Stop::Declined);
        }
        let Some((output, widest)) = output.zip(runs.iter().map(Range::len).max().filter(|&it| it > 0))
        else {
            return Ok(());
        };
        let rooms = Vec::from_iter((0..=widest.ilog2()).map(|_| input.scratch_like(input.count())));
        let room = |depth: usize| &rooms[depth].1;
        let load = |member, depth| room(depth).buffer().unpack(0, &exchange.slot(member)[..len]);
        for (number, members) in runs.iter().cloned().enumerate() {
            order::fold(members, 0, load, |(), (), depth| {
                op.combine(room(depth), room(depth + 1), false, room(depth))
            });
            output.slice(number * input.count()..(number + 1) * input.count()).assign(room(0));
        }
        Ok(())
    }

    /// `output` is empty on a member that gets no result.
    #[inline(always)]
    async fn reduce_dense(self, operand: &Operand, shares: Shares<'_>, output: &Buffer) -> Outcome {
        let (len, members, joined) = (operand.data.len(), self.size(), self.joined);
        if len <= WORDS_IN_A_LINE * 8 {
            self.in_posts::<WORDS_IN_A_LINE>(operand, output).await
        } else if operand.fits_a_post() {
            self.in_posts::<{ Flags::WORDS }>(operand, output).await
        } else {
            let exchange = self.with_buffer(len as u64).await?;
            let fits = len * (joined.memory.flags.levels() + 1) <= exchange.buffer.slot_bytes();
            if fits && len * (members - 1) < joined.tuning.reduce_alone {
                exchange.in_slots(operand, output).await
            } else {
                exchange.in_shares(operand, shares, output).await
            }
        }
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
            let result = self.gather_release(
                data.len() as u64,
                bytes.map(u64::from_ne_bytes),
                // SAFETY: the type is dense, and the items have just been packed into that many words.
                #[inline(always)]
                |posts| unsafe { reduce_posts(&posts, kernel, count) },
            );
            output.unpack(0, &result.await?.map(u64::to_ne_bytes).as_flattened()[..output.len()]);
            Ok(())
        }
    }
}

/// # Safety
/// The kernel's type is dense, and `count` items of it fit in the words.
#[inline(always)]
unsafe fn reduce_posts<const WORDS: usize>(
    posts: &Posts<WORDS>,
    kernel: Kernel,
    count: usize,
) -> [u64; WORDS] {
    order::fold(
        0..posts.count(),
        0,
        #[inline(always)]
        move |place, _| posts.read(place),
        #[inline(always)]
        move |mut left: [u64; WORDS], right, _| {
            let out = left.as_mut_ptr().cast();
            // SAFETY: passed on from the caller.
            unsafe { kernel.apply(out, right.as_ptr().cast(), out, count) };
            left
        },
    )
}

impl<const BLOCKING: bool> Exchange<'_, BLOCKING> {
    /// One round, whose posts say where the operands are. Whoever combines some adds the result to its own slot.
    async fn in_slots(mut self, operand: &Operand, output: &Buffer) -> Outcome {
        let (me, len, members) = (self.me(), operand.data.len(), self.node.size());
        operand.data.pack(0, &mut self.own_slot()[..len]);
        let (buffer, round, parts) = (self.buffer, self.node.round() + 1, AtomicUsize::new(1));
        let locate = |place: u64| {
            let (part, member) = (place as usize / members, place as usize % members);
            assert!((part + 1) * len <= buffer.slot_bytes(), "shared memory is corrupt");
            buffer.slot(member, round).cast::<u8>().wrapping_add(part * len)
        };
        let reducer = Reducer::new(operand, self.node.joined);
        let combine = |posts: Posts<1>| {
            if posts.count() == 1 {
                return posts.read(0);
            }
            let place = (parts.fetch_add(1, Ordering::Relaxed) * members + me) as u64;
            // SAFETY: each post names `len` bytes that are complete. Nobody knows of our new part yet.
            unsafe { reducer.run(posts.count(), &|post| locate(posts.read(post)[0]), locate(place), len) };
            [place]
        };
        let [place] = self.node.gather_release(len as u64, [me as u64], combine).await?;
        // SAFETY: as above, and its writer leaves it alone until after our next post.
        let result = unsafe { std::slice::from_raw_parts(locate(place), len) };
        output.unpack(0, &result[..output.len()]);
        Ok(())
    }
}
