//! A notice board on which a fixed set of ranks all post a few bytes and read everyone else's.
//!
//! Barriers and short reductions use it in place of messages: they take one step, and one turn on a
//! crowded core. Each member has two slots and alternates between them. It can post round `r + 2`
//! only after everyone has posted `r + 1`, and so has finished reading `r`.
//!
//! One member may leave a summary of a round, which spares those that come later the reading. One slot does for
//! that: a round is complete only once everyone has finished with the summary of the round before.

use rankwire_sys::doorbell::{Doorbell, Ringer};
use rankwire_sys::memory::{Shareable, View, prefetch_for_writing};
use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering, Padded, fence};

use super::census::Census;
use super::extents::Extent;
use super::ring::{LINE, Line};
use super::segment::Segment;
use super::table::{Nodes, TABLE_BYTES, TABLES, Table};
use crate::Peer;

/// The boards that one rank can hand out.
pub const BOARDS: usize = 16;
pub const BOARD_BYTES: usize =
    size_of::<Head>() + 2 * MOST_WHEN_CROWDED * size_of::<Slot>() + size_of::<Nodes>();

/// Everyone reads every slot, so with a core each a tree wins beyond this many members.
const MOST_MEMBERS: usize = 32;
pub(super) const MOST_WHEN_CROWDED: usize = 256;

#[repr(C, align(128))]
struct Slot {
    /// The call (low half) and the poster's signature (high half).
    stamp: AtomicU64,
    words: [AtomicU64; Board::CAPACITY / 8],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Slot {}

impl Slot {
    #[inline(always)]
    fn write(&self, words: &[u64], stamp: u64) {
        for (shared, &word) in self.words.iter().zip(words) {
            shared.store(word, Ordering::Relaxed);
        }
        // Releases the words to the acquire in `Round::is_complete` or `Board::has_summary`.
        self.stamp.store(stamp, Ordering::Release);
    }

    #[inline(always)]
    fn read<const WORDS: usize>(&self) -> [u64; WORDS] {
        std::array::from_fn(|word| self.words[word].load(Ordering::Relaxed))
    }
}

#[repr(C)]
struct Head {
    /// Members that have not left yet. The owner hands the board out again at zero.
    users: Padded<AtomicU32>,
    /// Its stamp is twice the round's number while it is written, and one more afterwards.
    summary: Slot,
    /// For the census.
    cpus: [AtomicU32; MOST_WHEN_CROWDED],
}

// SAFETY: made of shareable parts.
unsafe impl Shareable for Head {}

pub struct Board {
    head: View<Head>,
    slots: View<[Slot]>,
    table: Option<(View<[Line]>, View<Nodes>)>,
    census: Option<Census>,
    /// One for each member.
    doorbells: Vec<View<Doorbell>>,
    me: usize,
    round: AtomicU64,
    ringer: Ringer,
    /// Whether the host's ranks outnumber its cores.
    pub is_crowded: bool,
}

impl Board {
    /// The most bytes in one post.
    pub const CAPACITY: usize = 248;

    /// Whether a board beats messages for that many members.
    pub fn suits(segment: &Segment, members: usize) -> bool {
        members <= if segment.is_crowded() { MOST_WHEN_CROWDED } else { MOST_MEMBERS }
    }

    /// Reserves one of this rank's boards. Each member must then [`Board::join`] it by this number.
    pub fn reserve(segment: &Segment, members: usize) -> Option<u32> {
        (0..BOARDS as u32).find(|&number| {
            if segment.provide(segment.me, Extent::Board { number: number as usize }).is_err() {
                return false;
            }
            let (head, slots) = Board::locate(segment, segment.me, number, members);
            // Acquires the releases in `drop`: the last members have finished reading.
            let free =
                head.users.compare_exchange(0, members as u32, Ordering::Acquire, Ordering::Relaxed).is_ok();
            if free {
                if (number as usize) < TABLES {
                    // Where memory is short, the board goes without.
                    let _ = segment.provide(segment.me, Extent::Table { number: number as usize });
                }
                slots.iter().chain([&head.summary]).for_each(|slot| slot.stamp.store(0, Ordering::Relaxed));
                locate_table(segment, segment.me, number, members).inspect(|(_, nodes)| nodes.clear(members));
            }
            free
        })
    }

    /// Joins, as `members[me]`, a board that `members[0]` has reserved.
    pub fn join(segment: &Segment, number: u32, members: Vec<Peer>, me: usize) -> Board {
        let (head, slots) = Board::locate(segment, members[0], number, members.len());
        let table = locate_table(segment, members[0], number, members.len());
        let census = (segment.is_crowded() && members.len() == segment.ranks_on_host())
            .then(|| Census::new(head.map(|head| &head.cpus[..members.len()]), me, segment.ranks_per_core()));
        let doorbells = members.into_iter().map(|peer| segment.doorbell(peer)).collect();
        Board {
            head,
            slots,
            table,
            census,
            doorbells,
            me,
            round: AtomicU64::new(0),
            ringer: segment.ringer,
            is_crowded: segment.is_crowded(),
        }
    }

    fn locate(segment: &Segment, owner: Peer, number: u32, members: usize) -> (View<Head>, View<[Slot]>) {
        assert!((number as usize) < BOARDS && members <= MOST_WHEN_CROWDED);
        let extent = segment.open(owner, Extent::Board { number: number as usize });
        (extent.view(0), extent.slice(size_of::<Head>(), 2 * members))
    }

    pub fn has_table(&self) -> bool {
        self.table.is_some()
    }

    /// For the next round. The previous one must be complete.
    ///
    /// # Panics
    /// If the board has none.
    #[inline]
    pub fn table(&self) -> Table<'_> {
        let (lines, nodes) = self.table.as_ref().expect("the board has a table");
        Table::new(lines, nodes, self.rounds() + 1, self.doorbells.len(), self.me)
    }

    /// Starts the next round. The previous one must be complete. All members give the same `call`, a number of
    /// 31 bits that is not 0 in the first two rounds.
    #[inline(always)]
    pub fn post(&self, call: u32, signature: u32, words: &[u64]) -> Round<'_> {
        assert!(words.len() <= Board::CAPACITY / 8, "the post is too long");
        let number = self.rounds().wrapping_add(1);
        self.round.store(number, Ordering::Relaxed);
        let (even, odd) = self.slots.split_at(self.slots.len() / 2);
        let (slots, next) = if number.is_multiple_of(2) { (even, odd) } else { (odd, even) };
        let stamp = u64::from(mark(call, number)) | u64::from(signature) << 32;
        slots[self.me].write(words, stamp);
        Round {
            board: self,
            slots,
            next: next.as_ptr().wrapping_add(self.me),
            stamp,
            seen: 0,
            differences: 0,
        }
    }

    /// Keeps a crowd evenly spread over its cores. All members call it every few dozen rounds.
    pub fn take_census(&self) {
        self.census.as_ref().inspect(|census| census.update(self.rounds()));
    }

    /// How many we have posted for.
    #[inline(always)]
    pub fn rounds(&self) -> u64 {
        self.round.load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn has_summary(&self) -> bool {
        // Acquires the release in `Slot::write`, and with it every post that the writer has seen.
        self.head.summary.stamp.load(Ordering::Acquire) == 2 * self.rounds() + 1
    }

    /// A member that has posted for that call, which we make without the board, and its signature.
    pub fn rival(&self, call: u32) -> Option<(usize, u32)> {
        let (members, round) = (self.doorbells.len(), self.rounds().wrapping_add(1));
        let next = &self.slots[round as usize % 2 * members..];
        let stamps = next[..members].iter().map(|slot| slot.stamp.load(Ordering::Relaxed));
        let (member, stamp) =
            stamps.enumerate().find(|&(_, stamp)| stamp != 0 && stamp as u32 == mark(call, round))?;
        Some((member, (stamp >> 32) as u32))
    }
}

/// The low half of a stamp. Its lowest bit differs from that of the slot's last post, whatever the calls.
#[inline(always)]
fn mark(call: u32, round: u64) -> u32 {
    call << 1 | round as u32 >> 1 & 1
}

impl Drop for Board {
    fn drop(&mut self) {
        // Releases our reads to the acquire in `reserve`.
        self.head.users.fetch_sub(1, Ordering::Release);
    }
}

/// The nodes follow the board's slots.
fn locate_table(
    segment: &Segment,
    owner: Peer,
    number: u32,
    members: usize,
) -> Option<(View<[Line]>, View<Nodes>)> {
    let (number, nodes) = (number as usize, size_of::<Head>() + 2 * members * size_of::<Slot>());
    let table = (number < TABLES).then(|| segment.find(owner, Extent::Table { number }))??;
    Some((table.slice(0, TABLE_BYTES / LINE), segment.open(owner, Extent::Board { number }).view(nodes)))
}

#[derive(Clone, Copy)]
pub struct Round<'a> {
    board: &'a Board,
    slots: &'a [Slot],
    /// Our slot of the next round.
    next: *const Slot,
    stamp: u64,
    seen: usize,
    /// The bits in which any stamp that we have seen differs from ours.
    differences: u64,
}

impl<'a> Round<'a> {
    #[inline(always)]
    pub fn is_complete(&mut self) -> bool {
        while let Some(slot) = self.slots.get(self.seen) {
            if self.seen != self.board.me {
                // Acquires the release in `Slot::write`.
                let stamp = slot.stamp.load(Ordering::Acquire);
                if stamp as u32 != self.stamp as u32 {
                    return false;
                }
                self.differences |= stamp ^ self.stamp;
            }
            self.seen += 1;
        }
        true
    }

    /// Whether a member has left a summary. The round is then complete, and nobody dissents.
    #[inline(always)]
    pub fn has_summary(&self) -> bool {
        self.board.has_summary()
    }

    /// The members that have not posted yet.
    pub fn absentees(&self) -> impl Iterator<Item = usize> {
        (self.seen..self.slots.len()).filter(|&member| self.is_absent(member))
    }

    #[inline(always)]
    fn is_absent(&self, member: usize) -> bool {
        self.slots[member].stamp.load(Ordering::Relaxed) as u32 != self.stamp as u32
    }

    /// Whether the round is complete, so soon after our post that we may be the last. One member always finds
    /// that, and if it wakes the others then nobody else need.
    #[inline(always)]
    pub fn is_last(&mut self) -> bool {
        // Of all members' fences, the last comes after every post.
        fence(Ordering::SeqCst);
        self.is_complete()
    }

    /// Whether those who have yet to post are all on other cores, so that nobody has a use for ours.
    #[inline(always)]
    pub fn is_last_on_core(&self) -> bool {
        let Some(census) = &self.board.census else { return false };
        // An iterator would be a call into another page, and that a miss in the TLB in every turn.
        for member in self.seen..self.slots.len() {
            if census.is_beside_us(member) && self.is_absent(member) {
                return false;
            }
        }
        true
    }

    /// For a member that has had a few turns, and still waits.
    pub fn note_delay(&self) {
        self.board.census.as_ref().inspect(|census| census.put_off_look(self.board.rounds()));
    }

    /// Once the round is complete, all have read our other slot. Taking its line back spares the next post the wait.
    #[inline(always)]
    pub fn prepare_next(&self) {
        prefetch_for_writing(self.next);
    }

    /// Either all members call it after their posts, or those that [`Round::is_last`] has picked.
    #[inline(always)]
    pub fn wake_members(&self) {
        self.board.ringer.ring_all(self.board.doorbells.iter().map(|doorbell| &**doorbell));
    }

    /// A member that posted another signature than ours, and that signature. The round must be complete.
    #[inline(always)]
    pub fn dissenter(&self) -> Option<(usize, u32)> {
        #[cold]
        fn find(slots: &[Slot], ours: u64) -> Option<(usize, u32)> {
            let stamps = slots.iter().map(|slot| slot.stamp.load(Ordering::Relaxed));
            let (member, stamp) = stamps.enumerate().rfind(|&(_, stamp)| stamp != ours)?;
            Some((member, (stamp >> 32) as u32))
        }
        if self.differences == 0 { None } else { find(self.slots, self.stamp) }
    }

    #[inline(always)]
    pub fn posts(&self) -> Posts<'a> {
        Posts { board: self.board, slots: self.slots }
    }
}

/// What the members have posted in a round that is complete.
#[derive(Clone, Copy)]
pub struct Posts<'a> {
    board: &'a Board,
    slots: &'a [Slot],
}

impl Posts<'_> {
    /// A member had better remember its own post, whose line the readers have taken away.
    #[inline(always)]
    pub fn read<const WORDS: usize>(&self, member: usize) -> [u64; WORDS] {
        self.slots[member].read()
    }

    /// What `sum_up` gives, which must be the same for every member. Nobody may dissent.
    #[inline(always)]
    pub fn summary<const WORDS: usize>(&self, sum_up: impl FnOnce() -> [u64; WORDS]) -> [u64; WORDS] {
        let summary = &self.board.head.summary;
        if self.board.has_summary() {
            return summary.read();
        }
        let (words, begun) = (sum_up(), 2 * self.board.rounds());
        if summary.stamp.fetch_max(begun, Ordering::Relaxed) < begun {
            summary.write(&words, begun + 1);
        }
        words
    }
}
