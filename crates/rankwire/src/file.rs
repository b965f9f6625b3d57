//! Files that ranks read and write together.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rankwire_datatype::{Datatype, Named, Order};
use rankwire_mpi::Info;
use rankwire_mpi::coll::Items;
use rankwire_mpi::file::{self, Direction, Mode, Position};
use rankwire_mpi::recorder::Traffic;
use rankwire_mpi::request::{self, Completion, Promise};

use crate::data::measures;
use crate::error::narrow;
use crate::memory::{Inbox, items_of};
use crate::recording::{bytes, call};
use crate::transfer::Transfer;
use crate::{Communicator, Data, Request, Result, Status, job};

/// A file that the ranks of a communicator have opened together.
///
/// Items are stored as they travel, without padding. An `offset` counts the bytes of this rank's view, which
/// at first is the whole file. The methods that take `&mut self` are collective.
///
/// ```
/// # rankwire::launch(2, |world| {
/// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
/// let mut file = world.open(&path, rankwire::Access::Create)?;
/// file.write_at_all(&[world.rank() as u8; 2], 2 * world.rank() as u64)?;
/// file.close()?;
/// assert_eq!(std::fs::read(&path)?, [0, 0, 1, 1]);
/// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
/// ```
///
/// Dropping a file waits for nobody and syncs nothing. [`close`](Self::close) does both.
pub struct File {
    core: Arc<file::File>,
    /// The collective accesses that have been started, and may not have ended.
    started: Vec<Promise>,
}

/// How to open a [`File`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// To read a file that exists.
    Read,
    /// To read and write a file that exists.
    ReadWrite,
    /// To read and write a file that is created, or emptied if it exists.
    Create,
    /// To read and write a file that is created, and must not exist.
    CreateNew,
}

#[derive(Clone, Copy)]
enum Who {
    Alone,
    All,
}

/// # Files
impl Communicator {
    /// Opens a file. It is collective, and succeeds on all ranks or on none.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let file = world.open(&path, rankwire::Access::Create)?;
    /// let error = world.open(&path, rankwire::Access::CreateNew).unwrap_err();
    /// assert_eq!((file.size()?, error.kind()), (0, rankwire::ErrorKind::AlreadyExists));
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn open(&self, path: impl AsRef<Path>, access: Access) -> Result<File> {
        let mode = match access {
            Access::Read => Mode::READ_ONLY,
            Access::ReadWrite => Mode::READ_WRITE,
            Access::Create => Mode::READ_WRITE | Mode::CREATE,
            Access::CreateNew => Mode::READ_WRITE | Mode::CREATE | Mode::EXCLUSIVE,
        };
        self.ensure_intra("open")?;
        let name = path.as_ref().as_os_str();
        let open = || self.in_turn(|core| file::File::open(core, name, Ok(mode), &Info::default()));
        let core = call!("open", Some(&self.core)).collective(&self.core, None, open)?;
        let mut file = File { core, started: Vec::new() };
        if access == Access::Create {
            file.set_size(0)?;
        }
        Ok(file)
    }
}

fn at(offset: u64) -> Result<Position> {
    narrow("offset", offset).map(Position::At)
}

impl File {
    fn core(&self) -> Result<&Arc<file::File>> {
        job::ensure_running().map(|()| &self.core)
    }

    /// For a call that must come after the collective accesses, whose requests the program may have dropped.
    fn settled(&self) -> Result<&Arc<file::File>> {
        let core = self.core()?;
        self.started.iter().for_each(|promise| _ = core.comm().lane().wait_for(|| promise.get()));
        Ok(core)
    }

    /// Where every blocking read and write runs. Returns the bytes that have moved.
    fn access(&self, who: Who, direction: Direction, position: Position, items: Items) -> Result<usize> {
        let mut call = match (who, direction) {
            (Who::Alone, Direction::Read) => call!("File::read_at", None),
            (Who::Alone, Direction::Write) => call!("File::write_at", None),
            (Who::All, Direction::Read) => call!("File::read_all", None),
            (Who::All, Direction::Write) => call!("File::write_all", None),
        };
        let (core, data) = (self.core()?, file::Data::new(items, None)?);
        let end = match who {
            Who::Alone => core.access(direction, position, data)?,
            Who::All => core.comm().lane().block_on(core.clone().access_together(direction, position, data)?),
        };
        if matches!(who, Who::All) {
            call.met(core.comm(), None, None);
        }
        end.result?;
        call.note(|call| call.moved(Traffic::File, end.status.len as u64));
        Ok(end.status.len)
    }

    fn read<T: Data>(&self, who: Who, position: Position, buffer: &mut [T]) -> Result<usize> {
        let inbox = Inbox::new(buffer);
        let bytes = self.access(who, Direction::Read, position, inbox.items());
        let values = inbox.check(Ok(()));
        bytes.and_then(|bytes| values.map(|()| bytes / measures::<T>().packed))
    }

    fn write<T: Data>(&self, who: Who, position: Position, data: &[T]) -> Result {
        self.access(who, Direction::Write, position, items_of(data)).map(drop)
    }

    /// Fills `buffer`, or as much of it as the file has. Returns the number of whole items read.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// std::fs::write(&path, "hello")?;
    /// let (file, mut buffer) = (world.open(&path, rankwire::Access::Read)?, [0u8; 8]);
    /// let count = file.read_at(&mut buffer, 2)?;
    /// assert_eq!(&buffer[..count], b"llo");
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn read_at<T: Data>(&self, buffer: &mut [T], offset: u64) -> Result<usize> {
        self.read(Who::Alone, at(offset)?, buffer)
    }

    /// Writes all of `data`.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let file = world.open(&path, rankwire::Access::Create)?;
    /// file.write_at(&[1.0f64, 2.0], 100)?;
    /// assert_eq!(file.size()?, 116);
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn write_at<T: Data>(&self, data: &[T], offset: u64) -> Result {
        self.write(Who::Alone, at(offset)?, data)
    }

    /// The collective [`read_at`](Self::read_at), which joins the ranks' small pieces into large ones.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// # world.open(&path, rankwire::Access::Create)?.write_ordered(&[b'a' + world.rank() as u8])?;
    /// let (mut file, mut letter) = (world.open(&path, rankwire::Access::Read)?, [0]);
    /// file.read_at_all(&mut letter, world.rank() as u64)?;
    /// assert_eq!(letter, [b"ab"[world.rank()]]);
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn read_at_all<T: Data>(&mut self, buffer: &mut [T], offset: u64) -> Result<usize> {
        self.read(Who::All, at(offset)?, buffer)
    }

    /// The collective [`write_at`](Self::write_at), which joins the ranks' small pieces into large ones.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let mut file = world.open(&path, rankwire::Access::Create)?;
    /// file.write_at_all(b"ab", 2 * world.rank() as u64)?;
    /// file.close()?;
    /// assert_eq!(std::fs::read(&path)?, b"abab");
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn write_at_all<T: Data>(&mut self, data: &[T], offset: u64) -> Result {
        self.write(Who::All, at(offset)?, data)
    }

    /// Reads in the order of the ranks, from where the last ordered call has ended.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// # world.open(&path, rankwire::Access::Create)?.write_ordered(&[b'a' + world.rank() as u8])?;
    /// let (mut file, mut letter) = (world.open(&path, rankwire::Access::Read)?, [0]);
    /// file.read_ordered(&mut letter)?;
    /// assert_eq!(letter, [b"ab"[world.rank()]]);
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn read_ordered<T: Data>(&mut self, buffer: &mut [T]) -> Result<usize> {
        self.read(Who::All, Position::Shared, buffer)
    }

    /// Writes in the order of the ranks, from where the last ordered call has ended.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let mut file = world.open(&path, rankwire::Access::Create)?;
    /// file.write_ordered(["one, ", "two"][world.rank()].as_bytes())?;
    /// file.close()?;
    /// assert_eq!(std::fs::read(&path)?, b"one, two");
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn write_ordered<T: Data>(&mut self, data: &[T]) -> Result {
        self.write(Who::All, Position::Shared, data)
    }

    /// Narrows this rank's view to one block of a row-major array of `T`, which starts at byte `start` of the
    /// file and has these `sizes`. The block has `block_sizes`, and its first item is at `corner`.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let mut file = world.open(&path, rankwire::Access::Create)?;
    /// file.view_block::<u8>(0, &[3, 2], &[3, 1], &[0, world.rank()])?;
    /// file.write_at_all([b"abc", b"123"][world.rank()], 0)?;
    /// file.close()?;
    /// assert_eq!(std::fs::read(&path)?, b"a1b2c3");
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn view_block<T: Data>(
        &mut self,
        start: u64,
        sizes: &[usize],
        block_sizes: &[usize],
        corner: &[usize],
    ) -> Result {
        // What does not fit is too large for any file, which the core then tells all ranks.
        let signed = |numbers: &[usize]| -> Vec<_> {
            numbers.iter().map(|&n| n.try_into().unwrap_or(i64::MAX)).collect()
        };
        let block =
            Datatype::contiguous(measures::<T>().packed as i64, &Named::Byte.into()).and_then(|item| {
                Datatype::subarray(&signed(sizes), &signed(block_sizes), &signed(corner), Order::C, &item)
            });
        self.set_view(start, block.map_err(Into::into))
    }

    /// Makes this rank's view the whole file from byte `start` on.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let mut file = world.open(&path, rankwire::Access::Create)?;
    /// file.view_from(100)?;
    /// file.write_at(b"body", 0)?;
    /// assert_eq!(file.size()?, 104);
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn view_from(&mut self, start: u64) -> Result {
        self.set_view(start, Ok(Named::Byte.into()))
    }

    fn set_view(&mut self, start: u64, pattern: rankwire_mpi::Result<Datatype>) -> Result {
        call!("File::set_view", None).collective(self.core.comm(), None, || {
            let types = pattern.map(|pattern| (Named::Byte.into(), pattern));
            Ok(self.settled()?.set_view(Some(narrow("start", start)?), types)?)
        })
    }

    /// The length of the file in bytes.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// std::fs::write(&path, "hello")?;
    /// assert_eq!(world.open(&path, rankwire::Access::Read)?.size()?, 5);
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn size(&self) -> Result<u64> {
        Ok(self.core()?.size()?)
    }

    /// Cuts or extends the file to that many bytes.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let mut file = world.open(&path, rankwire::Access::Create)?;
    /// file.set_size(4096)?;
    /// assert_eq!(file.size()?, 4096);
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn set_size(&mut self, size: u64) -> Result {
        call!("File::set_size", None)
            .collective(self.core.comm(), None, || Ok(self.settled()?.set_size(narrow("size", size)?)?))
    }

    /// Waits until all ranks' writes are stored, after which every rank can read them.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let mut file = world.open(&path, rankwire::Access::Create)?;
    /// file.write_at(b"x", world.rank() as u64)?;
    /// file.sync()?;
    /// assert_eq!(file.read_at(&mut [0u8; 8], 0)?, 2);
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn sync(&mut self) -> Result {
        call!("File::sync", None).collective(self.core.comm(), None, || Ok(self.settled()?.sync()?))
    }

    /// Syncs and closes the file. It is collective.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// # let path = std::env::temp_dir().join(format!("rankwire-{}", std::os::unix::process::parent_id()));
    /// let file = world.open(&path, rankwire::Access::Create)?;
    /// file.write_at(b"x", world.rank() as u64)?;
    /// file.close()?;
    /// assert_eq!(std::fs::read(&path)?, b"xx");
    /// # world.barrier()?; std::fs::remove_file(path).ok(); Ok(()) }).unwrap();
    /// ```
    pub fn close(self) -> Result {
        call!("File::close", None).collective(self.core.comm(), None, || Ok(self.settled()?.close()?))
    }
}

/// # Nonblocking access
///
/// Each call starts at once, and its [`Request`] gives the buffer back. That of a read also gives the number of whole
/// items read. If a request is dropped, its access runs on, and `sync` and `close` wait for it.
impl File {
    /// Starts a [`read_at`](Self::read_at).
    pub fn start_read_at<T: Data>(
        &self,
        mut buffer: Vec<T>,
        offset: u64,
    ) -> Result<Request<(Vec<T>, usize)>> {
        let (transfer, _) = self.begin(Who::Alone, Direction::Read, offset, &mut buffer)?;
        Ok(Request::new(transfer, |status| (buffer, status.count)))
    }

    /// Starts a [`write_at`](Self::write_at).
    pub fn start_write_at<T: Data>(&self, mut data: Vec<T>, offset: u64) -> Result<Request<Vec<T>>> {
        let (transfer, _) = self.begin(Who::Alone, Direction::Write, offset, &mut data)?;
        Ok(Request::new(transfer, |_| data))
    }

    /// Starts a [`read_at_all`](Self::read_at_all).
    pub fn start_read_at_all<T: Data>(
        &mut self,
        mut buffer: Vec<T>,
        offset: u64,
    ) -> Result<Request<(Vec<T>, usize)>> {
        let transfer = self.begin_together(Direction::Read, offset, &mut buffer)?;
        Ok(Request::new(transfer, |status| (buffer, status.count)))
    }

    /// Starts a [`write_at_all`](Self::write_at_all).
    pub fn start_write_at_all<T: Data>(&mut self, mut data: Vec<T>, offset: u64) -> Result<Request<Vec<T>>> {
        Ok(Request::new(self.begin_together(Direction::Write, offset, &mut data)?, |_| data))
    }

    fn begin_together<T: Data>(
        &mut self,
        direction: Direction,
        offset: u64,
        items: &mut [T],
    ) -> Result<Arc<Transfer>> {
        let (transfer, promise) = self.begin(Who::All, direction, offset, items)?;
        self.started.retain(|promise| promise.get().is_none());
        self.started.extend(promise);
        Ok(transfer)
    }

    /// A collective access has a promise too.
    fn begin<T: Data>(
        &self,
        who: Who,
        direction: Direction,
        offset: u64,
        items: &mut [T],
    ) -> Result<(Arc<Transfer>, Option<Promise>)> {
        let mut call = match (who, direction) {
            (Who::Alone, Direction::Read) => call!("File::start_read_at", None),
            (Who::Alone, Direction::Write) => call!("File::start_write_at", None),
            (Who::All, Direction::Read) => call!("File::start_read_all", None),
            (Who::All, Direction::Write) => call!("File::start_write_all", None),
        };
        let (size, inbox, comm) = (bytes(items), Inbox::new(items), self.core.comm());
        let (core, position, data) =
            (self.core()?.clone(), at(offset)?, file::Data::new(inbox.items(), None)?);
        let (request, promise) = match who {
            Who::Alone => (core.start_access(direction, position, data)?, None),
            Who::All => {
                let promise = Promise::spawn(comm.lane(), core.access_together(direction, position, data)?);
                (request::Request::Task(promise.clone()), Some(promise))
            }
        };
        let finish = move |end: Completion| {
            let status = Status { count: end.status.len / measures::<T>().packed, ..Status::default() };
            inbox.check(end.result.map_err(Into::into)).map(|()| status)
        };
        let transfer = Arc::new(Transfer::new(comm, None, request, Box::new(finish)));
        if promise.is_some() {
            call.met(comm, None, Some(transfer.key()));
        }
        call.note(|call| call.moved(Traffic::File, size));
        Ok((transfer, promise))
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("File").field("path", &self.core.path()).finish_non_exhaustive()
    }
}
