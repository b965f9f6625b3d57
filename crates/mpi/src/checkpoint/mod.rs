//! Checkpoints that the program makes itself, of the memory that it names and of the messages in flight.

mod messages;

use std::env::consts::ARCH;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rankwire_datatype::{Buffer, is_heterogeneous};
use rankwire_store::program::{self, Index, file_name};
use rankwire_store::{self as store, Contents, Entry, Manifest, Store, failed_to};

use crate::coll::{Call, Team, agree, ensure_same};
use crate::comm_core::Route;
use crate::constructors::dup;
use crate::{Comm, Error, Result, Runtime, checkpoint_gate, ensure, error};

/// Memory with gaps passes through a piece of this size.
const PIECE: usize = 256 << 10;

pub type Region<'a> = (&'a str, &'a Buffer);

/// Every call that takes `&mut self` is collective over the world, and fails on all ranks or on none.
pub struct Checkpoints {
    comm: Arc<Comm>,
    store: Store,
    /// Rank 0's.
    _claim: Option<File>,
    /// The wave that the program's present state follows from.
    last: Option<u64>,
    unrestored: Option<Saved>,
}

/// This rank's file in the wave that it resumes from.
struct Saved {
    path: PathBuf,
    index: Index,
    data_offset: u64,
}

impl From<store::Error> for Error {
    fn from(cause: store::Error) -> Error {
        error!(Io, "{cause}")
    }
}

impl Checkpoints {
    pub fn open(runtime: &'static Runtime, directory: &Path) -> Result<Checkpoints> {
        let comm = dup(&Comm::new(runtime, Route::derived("checkpoint"), runtime.world_group(), None, None))?;
        let store = agree(&comm, Store::at(directory).map_err(Error::from))?;
        ensure_same(&comm, "the directory", store.directory())?;
        let claim = agree(&comm, (comm.rank() == 0).then(|| store.claim()).transpose().map_err(Error::from))?;
        let mut checkpoints = Checkpoints { comm, store, _claim: claim, last: None, unrestored: None };
        let listing = checkpoints.announce(|| checkpoints.list_wave())?;
        if let Some((&wave, entries)) = listing.split_first() {
            let [len, crc32] = entries.as_chunks().0[checkpoints.comm.rank()];
            let entry = Entry { name: file_name(checkpoints.comm.rank()), len, crc32: crc32 as u32 };
            let saved = checkpoints.inspect(wave, &entry).map_err(|cause| checkpoints.refuse(wave, cause));
            (checkpoints.last, checkpoints.unrestored) = (Some(wave), Some(agree(&checkpoints.comm, saved)?));
        }
        Ok(checkpoints)
    }

    /// Gives all ranks the words that rank 0 finds.
    fn announce(&self, find: impl FnOnce() -> Result<Vec<u64>>) -> Result<Vec<u64>> {
        let comm = &self.comm;
        let words = agree(comm, if comm.rank() == 0 { find() } else { Ok(Vec::new()) })?;
        let team = Team::new(comm, comm.next_call(Call::Create));
        let words = comm.lane.block_on(team.bcast_words(words, 0));
        team.result().map(|()| words)
    }

    /// The wave to resume from, if any, and each rank's length and checksum.
    fn list_wave(&self) -> Result<Vec<u64>> {
        let chosen = self.comm.runtime.engine.settings().checkpoint_wave.map(|wave| wave as u64);
        let Some(wave) = chosen.or(self.store.waves()?.pop()) else { return Ok(Vec::new()) };
        let Manifest { ranks, files, contents, .. } =
            self.store.manifest(wave).map_err(|cause| self.refuse(wave, cause))?;
        let (place, size) = (self.store.directory().display(), self.comm.size());
        ensure!(contents == Contents::Program, Arg, "{place} holds images, which `rankwire restart` resumes");
        ensure!(ranks == size && files.len() == size, Arg, "{place} was saved by {ranks} ranks, not {size}");
        Ok([wave].into_iter().chain(files.iter().flat_map(|file| [file.len, file.crc32.into()])).collect())
    }

    fn refuse(&self, wave: u64, cause: store::Error) -> Error {
        match self.store.wave_before(wave) {
            Some(earlier) => {
                error!(Io, "{cause}; RANKWIRE_CHECKPOINT_WAVE={earlier} resumes from the one before")
            }
            None => cause.into(),
        }
    }

    fn inspect(&self, wave: u64, entry: &Entry) -> store::Result<Saved> {
        let path = self.store.verify(wave, entry)?;
        let read = |mut file: BufReader<File>| Ok((Index::read(&mut file)?, file.stream_position()?));
        let read = File::open(&path).map(BufReader::new).and_then(read);
        let (index, data_offset) = read.map_err(failed_to("read", &path))?;
        Ok(Saved { path, index, data_offset })
    }

    /// Whether there is a wave that has yet to be restored.
    pub fn is_restart(&self) -> bool {
        self.unrestored.is_some()
    }

    /// The bytes that this rank has under that name in that wave.
    pub fn saved_len(&self, name: &str) -> Option<usize> {
        self.unrestored.as_ref()?.index.regions.iter().find(|region| region.name == name).map(|it| it.len)
    }

    /// Fills the regions, and brings back the messages. If the regions do not fit, it changes nothing.
    pub fn restore(&mut self, regions: &[Region]) -> Result {
        let saved = self.unrestored.as_ref().ok_or_else(|| error!(Other, "there is nothing to restore"))?;
        let find =
            || Ok((saved.pair_with(regions)?, messages::address(self.comm.runtime, &saved.index.messages)?));
        let (buffers, addresses) = agree(&self.comm, find())?;
        let read = || {
            let mut file = BufReader::new(File::open(&saved.path)?);
            file.seek(SeekFrom::Start(saved.data_offset))?;
            buffers.iter().try_for_each(|buffer| read_into(buffer, &mut file))?;
            addresses.iter().try_for_each(|address| address.deliver_from(&mut file))
        };
        // It also keeps new messages from overtaking the old.
        agree(&self.comm, read().map_err(failed_to("read", &saved.path)).map_err(Error::from))?;
        self.unrestored = None;
        Ok(())
    }

    /// An error of the class `Io` leaves the earlier waves as they were.
    pub fn save(&mut self, regions: &[Region]) -> Result {
        let place = self.store.directory().display();
        ensure!(!self.is_restart(), Other, "{place} has a checkpoint that must be restored before the next");
        let _hindrance = checkpoint_gate::hinder("is making a checkpoint of its own");
        let messages = messages::collect(&self.comm);
        let messages = agree(&self.comm, ensure_distinct(regions).and(messages))?;
        let wave = self.announce(|| Ok(vec![self.store.begin()?]))?[0];
        let outcome =
            agree(&self.comm, self.write(wave, regions, messages)).and_then(|own| self.commit(wave, &own));
        match outcome {
            Ok(()) => self.last = Some(wave),
            // If this fails, the next wave tries again.
            Err(_) if self.comm.rank() == 0 => _ = self.store.discard_partial(),
            Err(_) => {}
        }
        outcome
    }

    fn write(
        &self,
        wave: u64,
        regions: &[Region],
        messages: Vec<(program::Message, Vec<u8>)>,
    ) -> Result<Entry> {
        let (directory, name) = (self.store.partial(wave), file_name(self.comm.rank()));
        let (messages, data): (Vec<_>, Vec<_>) = messages.into_iter().unzip();
        let describe =
            |(name, buffer): &Region| program::Region { name: name.to_string(), len: buffer.len() };
        let (processor, heterogeneous) = (Some(ARCH.into()), is_heterogeneous());
        let index =
            Index { regions: regions.iter().map(describe).collect(), messages, processor, heterogeneous };
        let path = directory.join(&name);
        let mut file = BufWriter::new(store::create_file(&path)?);
        let mut write = || {
            index.write(&mut file)?;
            regions.iter().try_for_each(|(_, buffer)| write_from(buffer, &mut file))?;
            data.iter().try_for_each(|data| file.write_all(data))?;
            file.flush()
        };
        write().map_err(failed_to("write", &path))?;
        Ok(Entry::seal(&directory, &name)?)
    }

    fn commit(&self, wave: u64, own: &Entry) -> Result {
        let team = Team::new(&self.comm, self.comm.next_call(Call::Allgather));
        let all = self.comm.lane.block_on(team.allgather_words([own.len, own.crc32.into()]));
        team.result()?;
        let commit = || {
            let entry = |(rank, &[len, crc32]): (usize, &[u64; 2])| Entry {
                name: file_name(rank),
                len,
                crc32: crc32 as u32,
            };
            let files = all.iter().enumerate().map(entry).collect();
            self.store
                .commit(&Manifest { wave, ranks: all.len(), files, contents: Contents::Program }, self.last)
        };
        agree(&self.comm, if self.comm.rank() == 0 { commit().map_err(Error::from) } else { Ok(()) })
    }
}

fn ensure_distinct(regions: &[Region]) -> Result {
    let mut names = std::collections::HashSet::new();
    let repeated = regions.iter().find(|(name, _)| !names.insert(name));
    repeated.map_or(Ok(()), |(name, _)| Err(error!(Arg, "two regions have the name {name:?}")))
}

impl Saved {
    /// The buffers in the file's order.
    fn pair_with<'a>(&self, regions: &[Region<'a>]) -> Result<Vec<&'a Buffer>> {
        ensure_distinct(regions)?;
        // Neither has types, so nothing tells where a `long double` would have to be converted.
        let Index { processor, heterogeneous, messages, .. } = &self.index;
        let processor = processor.as_deref().unwrap_or(ARCH);
        ensure!(processor == ARCH, Arg, "this rank was saved on {processor}, and cannot resume on {ARCH}");
        ensure!(
            messages.is_empty() || *heterogeneous == is_heterogeneous(),
            Arg,
            "the checkpoint has messages of a job with RANKWIRE_HETEROGENEOUS={}",
            u8::from(*heterogeneous)
        );
        let mut given: std::collections::BTreeMap<_, _> = regions.iter().copied().collect();
        let take = |program::Region { name, len }: &program::Region| match given.remove(name.as_str()) {
            Some(buffer) if buffer.len() == *len => Ok(buffer),
            Some(buffer) => {
                Err(error!(Arg, "region {name:?} has {} bytes, but had {len} when saved", buffer.len()))
            }
            None => Err(error!(Arg, "the checkpoint has a region {name:?}, but the program has none")),
        };
        let buffers = self.index.regions.iter().map(take).collect::<Result<_>>()?;
        let extra = given.into_keys().next();
        extra.map_or(Ok(buffers), |name| Err(error!(Arg, "the checkpoint has no region {name:?}")))
    }
}

fn check_gpu() -> io::Result<()> {
    rankwire_gpu::take_failure().map_or(Ok(()), |failure| Err(io::Error::other(failure)))
}

fn write_from(buffer: &Buffer, file: &mut impl Write) -> io::Result<()> {
    if let Some(bytes) = buffer.as_slice(0..buffer.len()) {
        return file.write_all(bytes);
    }
    let mut piece = vec![0; PIECE];
    (0..buffer.len()).step_by(PIECE).try_for_each(|offset| {
        let piece = &mut piece[..PIECE.min(buffer.len() - offset)];
        buffer.pack(offset, piece);
        check_gpu()?;
        file.write_all(piece)
    })
}

fn read_into(buffer: &Buffer, file: &mut impl Read) -> io::Result<()> {
    let mut piece = vec![0; PIECE.min(buffer.len())];
    (0..buffer.len()).step_by(PIECE).try_for_each(|offset| {
        let piece = &mut piece[..PIECE.min(buffer.len() - offset)];
        file.read_exact(piece).map(|()| buffer.unpack(offset, piece)).and_then(|()| check_gpu())
    })
}
