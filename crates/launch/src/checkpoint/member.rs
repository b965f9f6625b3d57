//! One rank's part in each step.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use rankwire_pmi::checkpoint::{Cue, Line, Reply};
use rankwire_store::{self as store, Entry, Store};
use rankwire_sys::process::{self, Parked};
use rankwire_sys::{cpu, host};

use super::criu::{Criu, External};
use super::image::Image;
use super::written::{self, Tail};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub struct Member {
    pub image: Image,
    line: Line,
    /// The files of its shared windows, while it is closed.
    pub windows: Vec<File>,
    /// Those that it has undertaken to cut off at a restart.
    pub tails: Vec<Tail>,
    is_asked: bool,
    is_unmapped: bool,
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
            tails: Vec::new(),
            is_asked: false,
            is_unmapped: false,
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

    /// The program may touch a window at any time.
    fn park(&self) -> io::Result<Option<Parked>> {
        self.image.keeper.map(|(process, thread)| Parked::all_but(process, thread)).transpose()
    }

    /// Returns about how large the image is going to be.
    pub fn freeze(&mut self) -> Result<u64> {
        let _parked = if self.windows.is_empty() { None } else { self.park()? };
        if !self.windows.is_empty() {
            self.is_unmapped = true;
            self.cue(&Cue::Unmap, None).and_then(|()| self.await_done())?;
        }
        process::freeze(self.image.root)?;
        let family = process::family_of(self.image.root);
        written::sync(&family)?;
        Ok(family.into_iter().map(process::private_bytes).sum())
    }

    pub fn dump(&mut self, criu: &Criu, wave: &Path) -> Result {
        let image = &mut self.image;
        let family = process::family_of(image.root);
        image.numbers = family.iter().flat_map(|&member| process::threads_of(member)).collect();
        (image.written, image.clock) = (written::sync(&family)?, host::clock());
        let was_still = process::is_stopped(image.root as u32);
        criu.dump(image.root, &wave.join(image.directory()), image.externals.iter().flatten().copied())?;
        let is_unchanged = was_still && written::sync(&family)? == image.written;
        if is_unchanged {
            Ok(())
        } else {
            Err("it was continued meanwhile, or its files have changed".into())
        }
    }

    pub fn thaw(&mut self) -> Result {
        let _parked = if std::mem::take(&mut self.is_unmapped) { self.park()? } else { None };
        process::thaw(self.image.root);
        for (number, file) in std::mem::take(&mut self.windows).into_iter().enumerate() {
            self.cue(&Cue::Map(number), Some(file.as_fd())).and_then(|()| self.await_done())?;
        }
        Ok(())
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
    pub fn verify(&mut self, store: &Store, (wave, files): (u64, &[Entry]), shelter: &Path) -> Result {
        let own = self.image.directory();
        let mut entries = files.iter().filter(|entry| Path::new(&entry.name).starts_with(&own));
        entries.try_for_each(|entry| store.verify(wave, entry).map(drop))?;
        for (path, len) in &self.image.written {
            self.tails.extend(Tail::copy(path.as_ref(), *len, shelter)?);
        }
        Ok(())
    }

    /// Its windows must be there.
    pub fn restore(&mut self, criu: &Criu, store: &Store, wave: u64) -> Result {
        let (image, (descriptors, cpus)) = (&mut self.image, self.dowry.take().unwrap_or_default());
        let mut copies = Vec::new();
        for (path, kept) in
            image.libraries.iter().filter(|(path, kept)| kept.flaw_in(path.as_ref()).is_some())
        {
            let key = OsString::from(OsStr::from_bytes(path.as_bytes().get(1..).unwrap_or_default()));
            copies.push((key, File::open(store.verify(wave, kept)?)?));
        }
        let externals = image.externals.iter().zip(&descriptors);
        let externals = externals.filter_map(|(old, new)| Some((old.as_ref()?.key(), new.as_fd())));
        let stand_ins: Vec<_> =
            externals.chain(copies.iter().map(|(key, it)| (key.clone(), it.as_fd()))).collect();
        criu.restore(&store.wave(wave).join(image.directory()), &stand_ins)?;

        let fresh = externals_of(descriptors.iter().map(AsFd::as_fd))?;
        image.externals.iter_mut().zip(fresh).for_each(|(old, new)| *old = old.and(new));
        image.numbers.iter().for_each(|&thread| _ = cpu::bind(thread, &cpus));
        self.is_unmapped = !self.windows.is_empty();
        Ok(())
    }
}
