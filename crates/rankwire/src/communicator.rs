//! Communicators.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rankwire_mpi::runtime::Place;
use rankwire_mpi::{Comm, constructors};
use rankwire_sys::mutex::lock;

use crate::error::{ensure, error, narrow};
use crate::recording::{Call, call};
use crate::{Result, job};

/// A group of ranks, whose messages never meet those of another communicator.
///
/// Threads may share one to send and receive. Every rank must make its collective calls in the same order,
/// so a collective call fails while another thread is in one: give each thread a [`duplicate`] for those.
/// Dropping a communicator waits for nobody.
///
/// [`duplicate`]: Communicator::duplicate
pub struct Communicator {
    pub(crate) core: Arc<Comm>,
    is_in_collective: AtomicBool,
    attributes: Mutex<BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl Communicator {
    pub(crate) fn new(core: Arc<Comm>) -> Communicator {
        core.set_origin(Place::of_new_communicator());
        Communicator { core, is_in_collective: AtomicBool::new(false), attributes: Mutex::default() }
    }

    /// Where every call that communicates starts.
    #[inline(always)]
    pub(crate) fn core(&self) -> Result<&Arc<Comm>> {
        job::ensure_running().map(|()| &self.core)
    }

    /// Where every collective call starts. The core numbers them without a lock.
    #[inline]
    pub(crate) fn in_turn<T>(&self, call: impl FnOnce(&Arc<Comm>) -> rankwire_mpi::Result<T>) -> Result<T> {
        let core = self.core()?;
        let is_taken = self.is_in_collective.swap(true, Ordering::Acquire);
        ensure!(!is_taken, Other, "another collective call on this communicator has not returned yet");
        let result = call(core);
        self.is_in_collective.store(false, Ordering::Release);
        Ok(result?)
    }

    #[inline(always)]
    pub(crate) fn checked(&self, name: &str, rank: usize) -> Result<usize> {
        #[cold]
        fn out_of_range(name: &str, rank: usize, size: usize) -> crate::Error {
            error!(Rank, "{name} is {rank}, but the communicator has {size} ranks")
        }
        if rank < self.peers() { Ok(rank) } else { Err(out_of_range(name, rank, self.peers())) }
    }

    /// How many ranks this one can talk to: those of the other group, on an inter-communicator.
    #[inline(always)]
    pub(crate) fn peers(&self) -> usize {
        self.core.peers().len()
    }

    pub(crate) fn ensure_intra(&self, call: &str) -> Result {
        ensure!(!self.core.is_inter(), Comm, "{call} does not take an inter-communicator: merge it first");
        Ok(())
    }

    /// This process's number, from 0.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// assert!(world.rank() < world.size());
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn rank(&self) -> usize {
        self.core.rank()
    }

    /// The number of ranks. On an inter-communicator, it is that of this rank's group.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// assert_eq!(world.size(), 3);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn size(&self) -> usize {
        self.core.size()
    }

    /// Names it for diagnoses, and for the messages in a [checkpoint](crate::Checkpoints).
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// world.duplicate()?.set_name("halo");
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn set_name(&self, name: &str) {
        self.core.set_name(name.as_ref());
    }

    /// What [`set_name`](Self::set_name) has given it.
    pub fn name(&self) -> String {
        self.core.name().to_string_lossy().into_owned()
    }

    /// Keeps a value with it, in place of any other of that type. A [`duplicate`](Self::duplicate) shares the values that
    /// it has then.
    pub fn set_attribute<A: Any + Send + Sync>(&self, value: A) {
        // The old value's destructor is the program's code, so it runs with no lock held.
        let _old = lock(&self.attributes).insert(TypeId::of::<A>(), Arc::new(value));
    }

    /// Its value of that type.
    pub fn attribute<A: Any + Send + Sync>(&self) -> Option<Arc<A>> {
        lock(&self.attributes).get(&TypeId::of::<A>())?.clone().downcast().ok()
    }

    /// How many ranks the launcher has room for, if that is more than the job has.
    pub fn universe_size(&self) -> Option<usize> {
        self.core.runtime.universe_size().map(|size| size as usize)
    }

    /// Which program of the launcher's command line or of a [`spawn`](Self::spawn) this rank runs, from 0.
    pub fn app_number(&self) -> Option<usize> {
        self.core.runtime.appnum().map(|number| number as usize)
    }

    /// A new communicator with the same ranks and topology. It is collective.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let copy = world.duplicate()?;
    /// copy.send(&[1], 0, 0)?;
    /// assert!(world.try_probe::<i32>(0, 0)?.is_none());
    /// assert_eq!(copy.receive_value::<i32>(0, 0)?.0, 1);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn duplicate(&self) -> Result<Communicator> {
        let core =
            self.make(call!("duplicate", Some(&self.core)), |core| constructors::dup(core).map(Some))?;
        Ok(Communicator {
            attributes: Mutex::new(lock(&self.attributes).clone()),
            ..Communicator::of_member(core)
        })
    }

    /// A communicator of the ranks that give the same `color`, in the order of `key` and then of their
    /// ranks here. It is collective.
    ///
    /// ```
    /// # rankwire::launch(4, |world| {
    /// let alike = world.split(world.rank() % 2, 0)?;
    /// assert_eq!((alike.rank(), alike.size()), (world.rank() / 2, 2));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn split(&self, color: usize, key: usize) -> Result<Communicator> {
        let (color, key) = (narrow("color", color)?, narrow("key", key)?);
        self.make(call!("split", Some(&self.core)), |core| constructors::split(core, Some(color), key))?
            .map(Communicator::new)
            .ok_or_else(|| error!(Arg, "color is {color}, which no rank of the other group has given"))
    }

    /// A communicator of the ranks that share memory with this one: as a rule, its host's. It is collective.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let host = world.split_shared()?;
    /// assert_eq!(host.size(), world.size());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn split_shared(&self) -> Result<Communicator> {
        self.ensure_intra("split_shared")?;
        let clique = self.core.runtime.memory_mates();
        self.make(call!("split_shared", Some(&self.core)), |core| {
            constructors::split_within_job(core, Some(clique), 0)
        })
        .map(Communicator::of_member)
    }

    /// A communicator of these ranks in this order, or `None` for the others. It is collective.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let ends = world.subset(&[2, 0])?;
    /// assert_eq!(ends.map(|ends| ends.rank()), [Some(1), None, Some(0)][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn subset(&self, ranks: &[usize]) -> Result<Option<Communicator>> {
        self.ensure_intra("subset")?;
        let ranks = ranks.iter().map(|&rank| Ok(self.checked("a rank", rank)? as i32));
        let group = self.core.group().include(&ranks.collect::<Result<Vec<_>>>()?)?;
        Ok(self
            .make(call!("subset", Some(&self.core)), |core| constructors::create(core, &group))?
            .map(Communicator::new))
    }

    /// Where every communicator is made.
    pub(crate) fn make(
        &self,
        mut call: Call,
        construct: impl FnOnce(&Arc<Comm>) -> rankwire_mpi::Result<Option<Arc<Comm>>>,
    ) -> Result<Option<Arc<Comm>>> {
        let made = self.in_turn(construct)?;
        call.met(&self.core, None, None);
        Ok(made)
    }

    pub(crate) fn of_member(core: Option<Arc<Comm>>) -> Communicator {
        Communicator::new(core.expect("this rank has asked to be a member"))
    }

    /// Ends the whole job at once, with that exit status.
    ///
    /// ```should_panic
    /// # rankwire::launch(2, |world| {
    /// if world.rank() == 1 {
    ///     world.abort(3);
    /// }
    /// world.barrier()?;
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn abort(&self, status: u8) -> ! {
        self.core.runtime.abort(status.into())
    }
}

/// # Safety
/// Here and below, no two threads make collective calls on the core at once.
pub unsafe fn core_of(communicator: &Communicator) -> Result<Arc<Comm>> {
    communicator.core().cloned()
}

/// # Safety
/// As above.
pub unsafe fn from_core(core: Arc<Comm>) -> Communicator {
    Communicator::new(core)
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Communicator").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
