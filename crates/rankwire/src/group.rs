//! Groups.

use std::fmt;

use rankwire_mpi::group::Likeness;
use rankwire_mpi::{Runtime, constructors};

use crate::error::signed;
use crate::recording::call;
use crate::{Communicator, Result, job};

/// Processes in an order. Making one involves no other rank. Two are equal if their members and their order are.
#[derive(Clone)]
pub struct Group {
    pub(crate) core: rankwire_mpi::Group,
    pub(crate) runtime: &'static Runtime,
}

/// # Groups
impl Communicator {
    /// Its ranks. On an inter-communicator, they are those of this rank's side.
    pub fn group(&self) -> Group {
        Group { core: self.core.group().clone(), runtime: self.core.runtime }
    }

    /// The other side of an inter-communicator. It is `None` for any other.
    pub fn remote_group(&self) -> Option<Group> {
        Some(Group { core: self.core.remote_group()?.clone(), runtime: self.core.runtime })
    }
}

impl Group {
    fn with(&self, core: rankwire_mpi::Group) -> Group {
        Group { core, runtime: self.runtime }
    }

    /// The number of its members.
    pub fn size(&self) -> usize {
        self.core.len()
    }

    /// This process's place in it, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.core.rank_of(self.runtime.me)
    }

    /// The place in `other` of the member with that rank here, if both exist.
    pub fn translate(&self, rank: usize, other: &Group) -> Option<usize> {
        other.core.rank_of(self.core.get(rank)?)
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[usize]) -> Result<Group> {
        Ok(self.with(self.core.include(&signed(ranks)?)?))
    }

    /// All members but those with these ranks.
    pub fn exclude(&self, ranks: &[usize]) -> Result<Group> {
        Ok(self.with(self.core.exclude(&signed(ranks)?)?))
    }

    /// Its members, and then the further ones of `other`.
    pub fn union(&self, other: &Group) -> Group {
        self.with(self.core.union(&other.core))
    }

    /// Its members that are in `other` too.
    pub fn intersection(&self, other: &Group) -> Group {
        self.with(self.core.intersection(&other.core))
    }

    /// Its members that are not in `other`.
    pub fn difference(&self, other: &Group) -> Group {
        self.with(self.core.difference(&other.core))
    }

    /// A communicator of the members, who all make this call with the same `name`. That tells it from other calls that
    /// they make meanwhile. Any other process gets `None` at once.
    pub fn communicator(&self, name: &str) -> Result<Option<Communicator>> {
        let _call = call!("Group::communicator", None);
        job::ensure_running()?;
        let made = constructors::from_group(self.runtime, &self.core, std::ffi::OsStr::new(name))?;
        Ok(made.map(Communicator::new))
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Group) -> bool {
        self.core.compare(&other.core) == Likeness::Identical
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Group").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
