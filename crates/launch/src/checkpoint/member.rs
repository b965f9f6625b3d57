//! One rank's part in each step.

use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rankwire_pmi::checkpoint::{Cue, Line, Reply};
use rankwire_store::{self as store, Entry, Store};
use rankwire_sys::process;
use rankwire_sys::{cpu, host};

use super::criu::{Criu, External};
use super::files::opened;
use super::files::preload::RECORDER_LIBRARY;
use super::image::{self, Image};
use crate::options::checkpoint::Choice;

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub struct Member {
    pub image: Image,
    line: Line,
    /// The files of its shared windows, while it is closed.
    pub windows: Vec<File>,
    is_asked: bool,
    is_diverted: bool,
    has_criu_failed: bool,
    is_restored: bool,
    /// Until it is restored: the descriptors that take the place of its externals, and its CPUs.
    pub dowry: Option<(Vec<OwnedFd>, Vec<usize>)>,
}

pub fn externals_of<'a>(
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
) -> io::Result<Vec<Option<External>>> {
    descriptors.map(External::of).collect()
}

impl Member {
    pub fn new(image: Image, line: Line) -> Member {
        Member {
            image,
            line,
            windows: Vec::new(),
            is_asked: false,
            is_diverted: false,
            has_criu_failed: false,
            is_restored: false,
            dowry: None,
        }
    }

    pub fn cue(&mut self, cue: &Cue, file: Option<BorrowedFd>) -> Result {
        self.line.say(cue, file).map_err(|_| "it has ended".into())
    }

    fn hear(&mut self) -> Result<(Reply, Option<OwnedFd>)> {
        self.line.hear().map_err(|_| "it has ended".into())
    }

    pub fn await_done(&mut self) -> Result {
        matches!(self.hear()?, (Reply::Done, _)).then_some(()).ok_or_else(|| "it speaks out of turn".into())
    }

    pub fn ask(&mut self, attempt: u64) -> Result {
        if self.image.keeper.is_none()
            && self.line.has_news(Default::default())
            && let (Reply::Joined { process, thread }, _) = self.hear()?
        {
            self.image.keeper = Some((process, thread));
        }
        self.is_asked = self.image.keeper.is_some();
        if self.is_asked {
            self.cue(&Cue::Ready(attempt), None)
        } else {
            Err("it has not initialised MPI".into())
        }
    }

    pub fn await_ready(&mut self, wanted: u64, deadline: Instant) -> Result {
        while self.line.has_news(deadline.saturating_duration_since(Instant::now())) {
            if let (Reply::Ready { attempt, obstacle }, _) = self.hear()?
                && attempt == wanted
            {
                return obstacle.map_or(Ok(()), |obstacle| Err(format!("it {obstacle}").into()));
            }
        }
        Err("it does not answer, and may be stopped".into())
    }

    pub fn release(&mut self) {
        if std::mem::take(&mut self.is_asked) {
            let _ = self.cue(&Cue::Release, None);
        }
    }

    pub fn await_closed(&mut self) -> Result {
        loop {
            match self.hear()? {
                (Reply::Window, Some(file)) => self.windows.push(file.into()),
                (Reply::Closed { clique, is_tied }, _) => {
                    (self.image.clique, self.image.is_tied) = (clique, is_tied);
                    return Ok(());
                }
                _ => return Err("it speaks out of turn, or has more windows than we may open files".into()),
            }
        }
    }

    /// Its thread goes on taking our cues.
    fn keeper(&self) -> i32 {
        self.image.keeper.map_or(0, |(_, thread)| thread)
    }

    /// Returns about how large the image is going to be.
    pub fn freeze(&mut self) -> Result<u64> {
        self.is_diverted = true;
        self.image.diverted.clear();
        process::divert(self.image.root, self.keeper(), &mut self.image.diverted)?;
        self.cue(&Cue::Unmap, None).and_then(|()| self.await_done())?;
        process::freeze(self.image.root)?;
        opened::sync(&opened::of_family(self.image.root))?;
        Ok(process::family_of(self.image.root).into_iter().map(process::private_bytes).sum())
    }

    pub fn dump(&mut self, criu: &Criu, wave: &Path) -> Result {
        let image = &mut self.image;
        let libraries = image::own_libraries(image.keeper.map(|(process, _)| process).as_slice());
        image.is_recorded = libraries.iter().any(|path| path.ends_with(RECORDER_LIBRARY));
        image.numbers = process::family_of(image.root).into_iter().flat_map(process::threads_of).collect();
        image.clock = host::clock();
        let dumped =
            criu.dump(image.root, &wave.join(image.directory()), image.externals.iter().flatten().copied());
        Ok(dumped.inspect_err(|_| self.has_criu_failed = true)?)
    }

    pub fn thaw(&mut self) -> Result {
        process::thaw(self.image.root);
        for (number, file) in std::mem::take(&mut self.windows).into_iter().enumerate() {
            self.cue(&Cue::Map(number), Some(file.as_fd())).and_then(|()| self.await_done())?;
        }
        if std::mem::take(&mut self.is_restored) {
            self.cue(&Cue::SetClock, None).and_then(|()| self.await_done())?;
        }
        if !std::mem::take(&mut self.is_diverted) {
            return Ok(());
        }
        let has_criu_failed = std::mem::take(&mut self.has_criu_failed);
        Ok(process::lead_back(self.image.root, self.keeper(), &self.image.diverted, has_criu_failed)?)
    }

    /// Whether a reply, or its end, is there by then.
    pub fn has_news(&self, patience: Duration) -> bool {
        self.line.has_news(patience)
    }

    pub fn seal(&self, wave: &Path) -> Result<Vec<Entry>> {
        let own = self.image.directory();
        let seal = |file: io::Result<std::fs::DirEntry>| -> Result<Entry> {
            Ok(Entry::seal(wave, &format!("{own}/{}", file?.file_name().display()))?)
        };
        let entries = std::fs::read_dir(wave.join(&own))?.map(seal).collect::<Result<_>>()?;
        store::sync(&wave.join(own))?;
        Ok(entries)
    }

    /// Checks what it is going to be restored from.
    pub fn verify(&self, store: &Store, wave: u64, files: &[Entry]) -> Result {
        let own = self.image.directory();
        let mut entries = files.iter().filter(|entry| Path::new(&entry.name).starts_with(&own));
        Ok(entries.try_for_each(|entry| store.verify(wave, entry).map(drop))?)
    }

    /// Its windows must be there.
    pub fn restore(&mut self, criu: &Criu, store: &Store, wave: u64, choice: Option<Choice>) -> Result {
        let (image, (descriptors, cpus)) = (&mut self.image, self.dowry.take().unwrap_or_default());
        let mut files = opened::stand_ins(&image.outside.files, choice)?;
        for (path, kept) in
            image.libraries.iter().filter(|(path, kept)| kept.flaw_in(path.as_ref()).is_some())
        {
            files.push((path.as_ref(), File::open(store.verify(wave, kept)?)?));
        }
        // CRIU knows a file by its path from the root.
        let key = |path: &Path| OsString::from(path.strip_prefix("/").unwrap_or(path));
        let externals = image.externals.iter().zip(&descriptors);
        let externals = externals.filter_map(|(old, new)| Some((old.as_ref()?.key(), new.as_fd())));
        let stand_ins: Vec<_> =
            externals.chain(files.iter().map(|(path, it)| (key(path), it.as_fd()))).collect();
        criu.restore(&store.wave(wave).join(image.directory()), &stand_ins)?;

        let fresh = externals_of(descriptors.iter().map(AsFd::as_fd))?;
        image.externals.iter_mut().zip(fresh).for_each(|(old, new)| *old = old.and(new));
        image.numbers.iter().for_each(|&thread| _ = cpu::bind(thread, &cpus));
        (self.is_diverted, self.is_restored) = (true, true);
        Ok(())
    }
}
