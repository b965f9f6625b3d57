//! Checkpoints that the program makes itself.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use rankwire_datatype::Buffer;
use rankwire_mpi::checkpoint;

use crate::data::measures;
use crate::error::ensure;
use crate::memory::Inbox;
use crate::{Communicator, Data, Result, job};

/// A directory in which a job saves its state, and from which the next run resumes.
///
/// A checkpoint holds the regions that it is given, and the messages that have been sent and not received.
/// Those must be on the world or on a communicator with a [name](Communicator::set_name).
///
/// ```
/// use rankwire::{Checkpoints, Region};
/// # rankwire::launch(2, |world| {
/// # let directory = std::env::temp_dir().join(format!("state-{}", std::os::unix::process::parent_id()));
/// let (mut step, mut field) = (0u32, vec![0.0; 1000]);
/// let mut checkpoints = Checkpoints::open(world, &directory)?;
/// if checkpoints.is_restart() {
///     checkpoints.restore(&[Region::value("step", &mut step), Region::new("field", &mut field)])?;
/// }
/// while step < 3 {
///     field.iter_mut().for_each(|cell| *cell += 0.5);
///     step += 1;
///     checkpoints.save(&[Region::value("step", &mut step), Region::new("field", &mut field)])?;
/// }
/// # if world.rank() == 0 { std::fs::remove_dir_all(directory).unwrap() }
/// # Ok(()) }).unwrap();
/// ```
pub struct Checkpoints<'world> {
    core: checkpoint::Checkpoints,
    world: &'world Communicator,
}

/// Memory of the program, under the name that it has in a checkpoint. See [`Checkpoints`].
pub struct Region<'a> {
    name: &'a str,
    buffer: Buffer,
    check: Box<dyn Fn() -> Result>,
    items: PhantomData<&'a mut ()>,
}

impl<'a> Region<'a> {
    /// A region of several items.
    pub fn new<T: Data>(name: &'a str, items: &'a mut [T]) -> Region<'a> {
        let inbox = Inbox::new(items);
        Region {
            name,
            buffer: inbox.buffer(),
            check: Box::new(move || inbox.check(Ok(()))),
            items: PhantomData,
        }
    }

    /// A region of one.
    pub fn value<T: Data>(name: &'a str, value: &'a mut T) -> Region<'a> {
        Region::new(name, std::slice::from_mut(value))
    }
}

fn in_core<'a>(regions: &'a [Region]) -> Vec<checkpoint::Region<'a>> {
    regions.iter().map(|region| (region.name, &region.buffer)).collect()
}

impl<'world> Checkpoints<'world> {
    /// Makes the directory if need be, and checks its last checkpoint. All ranks of the job call it.
    pub fn open(world: &'world Communicator, directory: impl AsRef<Path>) -> Result<Checkpoints<'world>> {
        world.ensure_intra("a checkpoint")?;
        let (size, ranks) = (world.size(), world.core.runtime.world_group().len());
        ensure!(size == ranks, Arg, "checkpoints are of all {ranks} ranks, but the communicator has {size}");
        let core = world.in_turn(|core| checkpoint::Checkpoints::open(core.runtime, directory.as_ref()))?;
        Ok(Checkpoints { core, world })
    }

    /// Whether there is a checkpoint that has yet to be restored. All ranks get the same answer.
    pub fn is_restart(&self) -> bool {
        self.core.is_restart()
    }

    /// How many items this rank has under that name in that checkpoint.
    pub fn saved_len<T: Data>(&self, name: &str) -> Option<usize> {
        self.core.saved_len(name)?.checked_div(measures::<T>().packed)
    }

    /// Fills the regions, and brings back the messages. All ranks call it, once they have named their
    /// communicators. It fails and changes nothing unless the names and lengths are those that were saved.
    pub fn restore(&mut self, regions: &[Region]) -> Result {
        job::ensure_running()?;
        let outcome = self.core.restore(&in_core(regions)).map_err(Into::into);
        // Each must be checked, whatever has failed before.
        regions.iter().map(|region| (region.check)()).fold(outcome, Result::and)
    }

    /// Returns once the checkpoint is on disk. All ranks call it, with no receive or collective unfinished.
    /// After an error the job can go on, and the earlier checkpoint stands.
    pub fn save(&mut self, regions: &[Region]) -> Result {
        job::ensure_running()?;
        Ok(self.core.save(&in_core(regions))?)
    }
}

impl fmt::Debug for Checkpoints<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Checkpoints").field("world", self.world).finish_non_exhaustive()
    }
}

impl fmt::Debug for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Region").field("name", &self.name).field("bytes", &self.buffer.len()).finish()
    }
}
