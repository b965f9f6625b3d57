//! Collective flags: rounds in which every member posts a few words, and all learn what those combine to.
//!
//! The posts are the leaves of a [`Tree`]. *Gather:* whoever finds a group of posts complete combines them into one post of
//! the next level, so a member has nothing to do between its own post and the round's end. *Release:* every member
//! watches the posts of the top level, and combines those itself. Among a few members the leaves are that level.
//!
//! Even and odd rounds have posts of their own. A member begins round `r + 2` only after all have posted for `r + 1`,
//! and so have finished reading `r`.

use std::ops::Range;
use std::sync::atomic::AtomicU64 as PrivateU64;

use rankwire_sys::memory::{Shareable, View, prefetch_for_writing};
use rankwire_sys::sync::{AtomicU64, Ordering, fence};

use super::tree::{Group, Tree};

/// What all members of a round must say alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub signature: u32,
    pub size: u64,
}

/// The terms of a group whose members disagree. No member has them.
const DISPUTED: Terms = Terms { signature: u32::MAX, size: 0 };

#[cfg_attr(loom, derive(Default))]
#[repr(C, align(128))]
pub(super) struct Post {
    /// The mark in the low half, and the signature in the high.
    stamp: AtomicU64,
    size: AtomicU64,
    words: [AtomicU64; Flags::WORDS],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Post {}

/// Names a round by its call. The lowest bit differs from that of the post's last round, whatever the calls.
#[inline(always)]
fn mark(call: u32, round: u64) -> u32 {
    call << 1 | round as u32 >> 1 & 1
}

impl Post {
    pub fn clear(&self) {
        self.stamp.store(0, Ordering::Relaxed);
    }

    #[inline(always)]
    fn write<const WORDS: usize>(&self, mark: u32, terms: Terms, words: &[u64; WORDS]) {
        for (shared, &word) in self.words[..WORDS].iter().zip(words) {
            // A word may name data, and its reader may have seen the stamp of another writer of this post.
            shared.store(word, Ordering::Release);
        }
        self.size.store(terms.size, Ordering::Relaxed);
        // Releases the above, and all that the writer has seen, to the acquire in `terms`.
        self.stamp.store(u64::from(mark) | u64::from(terms.signature) << 32, Ordering::Release);
    }

    /// `None` unless it has been posted with that mark.
    #[inline(always)]
    fn terms(&self, mark: u32) -> Option<Terms> {
        let stamp = self.stamp.load(Ordering::Acquire);
        let terms = || Terms { signature: (stamp >> 32) as u32, size: self.size.load(Ordering::Relaxed) };
        (stamp as u32 == mark).then(terms)
    }
}

pub struct Flags {
    /// All levels of the even rounds, and then those of the odd.
    posts: View<[Post]>,
    /// The groups between our post and the top, from the leaves up.
    path: Box<[Group]>,
    top: Range<usize>,
    levels: usize,
    members: usize,
    me: usize,
    /// The last round that we have posted for. It starts at 1, so that no early mark is that of a blank post.
    round: PrivateU64,
}

impl Flags {
    /// The most that a post holds.
    pub const WORDS: usize = if cfg!(loom) { 1 } else { 30 };

    /// Enough for any tree.
    pub(super) fn posts_for(members: usize) -> usize {
        2 * 2 * members
    }

    /// The posts must be blank when the first member uses them.
    pub(super) fn new(posts: View<[Post]>, Tree { members, me, path, top, levels }: Tree) -> Flags {
        let posts = posts.map(|posts| &posts[..2 * top.end]);
        Flags { posts, path: path.into(), top, levels, members, me, round: PrivateU64::new(1) }
    }

    /// The most times that any member combines posts in a round, the top level included.
    pub fn levels(&self) -> usize {
        self.levels
    }

    /// The number of the last round that we have posted for.
    #[inline(always)]
    pub fn round(&self) -> u64 {
        self.round.load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn posts_of(&self, round: u64) -> &[Post] {
        &self.posts[round as usize % 2 * self.top.end..][..self.top.end]
    }

    /// Starts the next round. The last must be complete. It meets only posts with the same `call`, which has 31 bits.
    /// Several members may find a group complete, and each word that one gets from `combine` must do for the others'.
    #[inline(always)]
    pub fn post<const WORDS: usize>(
        &self,
        call: u32,
        terms: Terms,
        words: &[u64; WORDS],
        combine: impl Fn(Posts<WORDS>) -> [u64; WORDS],
    ) -> Round<'_> {
        let number = self.round() + 1;
        self.round.store(number, Ordering::Relaxed);
        let (posts, mark) = (self.posts_of(number), mark(call, number));
        posts[self.me].write(mark, terms, words);
        let has_reached_top = self.path.is_empty() || self.gather(posts, mark, terms, combine);
        Round { flags: self, posts, mark, terms, unseen: self.top.start, is_disputed: false, has_reached_top }
    }

    /// Returns whether it has made a post of the top level.
    #[inline(always)]
    fn gather<const WORDS: usize>(
        &self,
        posts: &[Post],
        mark: u32,
        mut terms: Terms,
        combine: impl Fn(Posts<WORDS>) -> [u64; WORDS],
    ) -> bool {
        for group in &self.path {
            // Whichever of a group's writers passes this fence last sees all of its posts.
            fence(Ordering::SeqCst);
            let (parent, group) = (&posts[group.parent], &posts[group.posts.clone()]);
            for post in group {
                match post.terms(mark) {
                    None => return false,
                    Some(theirs) if theirs != terms => terms = DISPUTED,
                    Some(_) => {}
                }
            }
            let words =
                if terms == DISPUTED { [0; WORDS] } else { combine(Posts { posts: group, own: None }) };
            parent.write(mark, terms, &words);
        }
        true
    }

    /// A member that has posted for a call which we make without these flags, and its signature.
    pub fn rival(&self, call: u32) -> Option<(usize, u32)> {
        let last = self.round();
        let find = |round: u64| {
            let terms = |member: usize| self.posts_of(round)[member].terms(mark(call, round));
            let theirs = (0..self.members).find_map(|member| Some((member, terms(member)?.signature)));
            theirs.filter(|_| terms(self.me).is_none())
        };
        // A later call of ours may have posted in its place, and another thread may be running that.
        find(last + 1).or_else(|| find(last)).filter(|_| self.round() == last)
    }
}

#[derive(Clone, Copy)]
pub struct Round<'a> {
    flags: &'a Flags,
    posts: &'a [Post],
    mark: u32,
    terms: Terms,
    /// The first post of the top level that we have not seen yet.
    unseen: usize,
    is_disputed: bool,
    /// We have written a post that the members wait for, and must wake them.
    pub has_reached_top: bool,
}

impl<'a> Round<'a> {
    #[inline(always)]
    pub fn is_complete(&mut self) -> bool {
        while let Some(post) = self.posts.get(self.unseen) {
            // The readers of our own post have taken its line away.
            if self.unseen != self.flags.me {
                let Some(theirs) = post.terms(self.mark) else { return false };
                self.is_disputed |= theirs != self.terms;
            }
            self.unseen += 1;
        }
        true
    }

    /// The members that have not posted yet.
    pub fn absentees(&self) -> impl Iterator<Item = usize> {
        (0..self.flags.members).filter(|&member| self.posts[member].terms(self.mark).is_none())
    }

    /// The posts of the top level, if the round is complete and we have posted these words. The error is a member
    /// whose terms differ from ours.
    #[inline(always)]
    pub fn result<const WORDS: usize>(
        &self,
        own: &'a [u64; WORDS],
    ) -> Result<Posts<'a, WORDS>, (usize, Terms)> {
        let flags = self.flags;
        // All have read our other post. Taking its line back now spares the next round the wait.
        prefetch_for_writing(&raw const flags.posts_of(flags.round() + 1)[flags.me]);
        if self.is_disputed {
            return Err(self.dissenter());
        }
        Ok(Posts {
            posts: &self.posts[flags.top.start..],
            own: flags.path.is_empty().then_some((flags.me, own)),
        })
    }

    #[cold]
    fn dissenter(self) -> (usize, Terms) {
        let all =
            (0..self.flags.members).filter_map(|member| Some((member, self.posts[member].terms(self.mark)?)));
        all.rev().find(|&(_, theirs)| theirs != self.terms).expect("shared memory is corrupt")
    }
}

/// A complete group, in the order of its members.
pub struct Posts<'a, const WORDS: usize> {
    posts: &'a [Post],
    /// Our own place and words, if it is better to remember them.
    own: Option<(usize, &'a [u64; WORDS])>,
}

impl<const WORDS: usize> Posts<'_, WORDS> {
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.posts.len()
    }

    #[inline(always)]
    pub fn read(&self, place: usize) -> [u64; WORDS] {
        match self.own {
            Some((me, words)) if me == place => *words,
            _ => std::array::from_fn(|word| self.posts[place].words[word].load(Ordering::Acquire)),
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::thread;
    use rankwire_sys::sync::race;
    use rankwire_sys::topology::Place;

    use super::*;

    const TERMS: Terms = Terms { signature: 7, size: 8 };

    fn sum(posts: Posts<1>) -> [u64; 1] {
        [(0..posts.count()).map(|place| posts.read(place)[0]).sum()]
    }

    fn model(run: impl Fn() + Send + Sync + 'static) {
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound = Some(2);
        checker.check(run)
    }

    fn tree(members: usize, me: usize, top: usize) -> Tree {
        Tree::new(&vec![Place::default(); members], me, 2, top)
    }

    fn check(top: usize, members: usize, member: fn(Flags)) {
        model(move || {
            let posts = View::from(Box::from_iter((0..Flags::posts_for(members)).map(|_| Post::default())));
            let flags = |me| Flags::new(posts.clone(), tree(members, me, top));
            let others =
                Vec::from_iter((1..members).map(flags).map(|flags| thread::spawn(move || member(flags))));
            member(flags(0));
            others.into_iter().for_each(|other| other.join().unwrap());
        });
    }

    fn add(flags: &Flags, term: u64) -> u64 {
        let own = [term];
        let mut round = flags.post(0, TERMS, &own, sum);
        while !round.is_complete() {
            thread::yield_now();
        }
        sum(round.result(&own).ok().unwrap())[0]
    }

    #[test]
    fn no_post_is_overwritten_while_it_is_read() {
        for top in [1, 2] {
            check(top, 2, |flags| {
                (1..4).for_each(|round| assert_eq!(add(&flags, round << flags.me), 3 * round))
            });
        }
    }

    /// Nobody waits here, so the last to end must find the round complete.
    #[test]
    fn some_member_carries_the_posts_to_the_top() {
        model(|| {
            let posts = View::from(Box::from_iter((0..Flags::posts_for(3)).map(|_| Post::default())));
            let flags = |me| Flags::new(posts.clone(), tree(3, me, 1));
            let post = |flags: Flags| thread::spawn(move || _ = flags.post(0, TERMS, &[1 << flags.me], sum));
            let (others, ours) = ([1, 2].map(flags).map(post), flags(0));
            let mut round = ours.post(0, TERMS, &[1], sum);
            others.into_iter().for_each(|other| other.join().unwrap());
            assert!(round.is_complete());
            assert_eq!(sum(round.result(&[1]).ok().unwrap()), [7]);
        });
    }

    /// A post that one member has written with the word 0, and a slot of the collective buffer.
    struct Parent(Post, AtomicU64);

    impl Default for Parent {
        fn default() -> Parent {
            let post = Post::default();
            post.write(1, TERMS, &[0]);
            Parent(post, AtomicU64::new(0))
        }
    }

    #[test]
    fn a_word_from_a_second_writer_brings_the_data_that_it_names() {
        race(
            |Parent(post, slot)| {
                slot.store(1, Ordering::Relaxed);
                post.write(1, TERMS, &[1]);
            },
            |Parent(post, slot)| {
                assert_eq!(post.terms(1), Some(TERMS));
                let [word] = Posts { posts: std::slice::from_ref(post), own: None }.read(0);
                (word, slot.load(Ordering::Relaxed))
            },
            |(), (word, data)| data >= word,
        );
    }
}
