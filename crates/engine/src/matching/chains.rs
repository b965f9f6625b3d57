//! A hash table from envelopes to slab entries, which keeps equal envelopes in order of arrival.

use super::envelope::Envelope;
use crate::slab::Id;

const NONE: u32 = u32::MAX;
const FIRST_BUCKETS: usize = 64;

#[derive(Clone, Copy)]
pub struct Link {
    key: Envelope,
    pub id: Id,
    /// The caller's count of insertions, for comparing age across keys.
    pub age: u64,
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct Bucket {
    first: u32,
    last: u32,
}

const EMPTY: Bucket = Bucket { first: NONE, last: NONE };

#[derive(Default)]
pub struct Chains {
    buckets: Vec<Bucket>,
    /// By the entries' slab index.
    links: Vec<Link>,
    len: usize,
}

impl Chains {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Neighbouring tags get neighbouring buckets, which suits the cache. A table that is in use has buckets.
    #[inline(always)]
    fn bucket_of(&self, key: &Envelope) -> usize {
        let rest = key.context ^ u64::from(key.source as u32) << 32 ^ u64::from(key.tag as u32 >> 3);
        let product = u128::from(rest) * 0x9e37_79b9_7f4a_7c15;
        let mixed = ((product >> 64) as u64 ^ product as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        (mixed as usize).wrapping_add(key.tag as usize & 7) & self.buckets.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn push(&mut self, key: Envelope, id: Id, age: u64) {
        let link = Link { key, id, age, previous: NONE, next: NONE };
        if self.len * 2 >= self.buckets.len() || id.index() as usize >= self.links.len() {
            self.grow(link);
        }
        self.append(link);
        self.len += 1;
    }

    #[inline(always)]
    fn append(&mut self, link: Link) {
        let (place, index) = (self.bucket_of(&link.key), link.id.index());
        let bucket = &mut self.buckets[place];
        let previous = std::mem::replace(&mut bucket.last, index);
        self.links[index as usize] = Link { previous, next: NONE, ..link };
        match self.links.get_mut(previous as usize) {
            Some(before) => before.next = index,
            None => bucket.first = index,
        }
    }

    #[cold]
    fn grow(&mut self, newcomer: Link) {
        // The vector's spare capacity stays untouched, and so takes no memory.
        let needed = (newcomer.id.index() as usize + 1).next_multiple_of(FIRST_BUCKETS);
        self.links.resize(needed.max(self.links.len()), newcomer);
        if self.len * 2 >= self.buckets.len() {
            let larger = vec![EMPTY; (self.buckets.len() * 2).max(FIRST_BUCKETS)];
            for bucket in std::mem::replace(&mut self.buckets, larger) {
                let mut next = bucket.first;
                while let Some(&link) = self.links.get(next as usize) {
                    next = link.next;
                    self.append(link);
                }
            }
        }
    }

    /// The oldest entry under `key` that `wanted` accepts.
    #[inline(always)]
    pub fn find(&self, key: &Envelope, wanted: impl Fn(Id) -> bool) -> Option<&Link> {
        let mut next = self.buckets.get(self.bucket_of(key))?.first;
        loop {
            let link = self.links.get(next as usize)?;
            if link.key == *key && wanted(link.id) {
                return Some(link);
            }
            next = link.next;
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (Id, Envelope)> {
        let link = |index: u32| self.links.get(index as usize);
        let chain = move |bucket: &Bucket| std::iter::successors(link(bucket.first), move |it| link(it.next));
        self.buckets.iter().flat_map(chain).map(|link| (link.id, link.key))
    }

    /// Returns the key that the entry was under.
    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> Envelope {
        let Link { key, previous, next, .. } = self.links[id.index() as usize];
        let place = self.bucket_of(&key);
        match self.links.get_mut(previous as usize) {
            Some(before) => before.next = next,
            None => self.buckets[place].first = next,
        }
        match self.links.get_mut(next as usize) {
            Some(after) => after.previous = previous,
            None => self.buckets[place].last = previous,
        }
        self.len -= 1;
        key
    }
}
