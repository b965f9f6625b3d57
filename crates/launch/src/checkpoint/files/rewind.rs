//! Carries out a plan. What it takes away goes to a shelter, from which it can all be undone.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rankwire_store as store;
use rankwire_sys::file_system;

use super::failed_to;
use super::journal::Journal;
use super::plan::{Action, Plan};
use super::state::{Content, State, inspect, is_same_file};

pub struct Rewind {
    pub epoch: u64,
    shelter: PathBuf,
    done: Vec<(PathBuf, Step)>,
}

enum Step {
    Cut { len: u64, tail: PathBuf, modified: SystemTime },
    MovedTo(PathBuf),
    RemovedDirectory(Permissions),
    RemovedPipe(Permissions),
    Permitted(Permissions),
    Made,
}

impl Rewind {
    /// The rank tells apart the hosts, which may each have a file of the same name.
    pub fn new(journal: &Journal, epoch: u64, rank: usize) -> Rewind {
        Rewind { epoch, shelter: journal.shelter(epoch).join(format!("rank-{rank}")), done: Vec::new() }
    }

    pub fn carry_out(&mut self, Plan { actions, modes, .. }: &Plan) -> io::Result<()> {
        // They come first, for the job may have taken away the right to write.
        for (path, &mode) in modes {
            self.permit(path, mode).map_err(failed_to("set the permissions of", path))?;
        }
        for (path, action) in actions.iter().rev() {
            match action {
                Action::Cut(Content { len, modified, .. }) => {
                    self.cut(path, *len, *modified).map_err(failed_to("cut back", path))?
                }
                Action::Rejoin { link: None, .. } => {}
                _ => self.clear(path).map_err(failed_to("take back", path))?,
            }
        }
        for (path, action) in actions {
            let outcome = match action {
                Action::Cut(_) => continue,
                Action::Restore(state, copy) => self.restore(path, state, copy.as_deref()),
                Action::Rejoin { link, content } => self.rejoin(path, link.as_deref(), content.as_ref()),
            };
            outcome.map_err(failed_to("bring back", path))?;
        }
        Ok(())
    }

    fn permit(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let old = path.metadata()?.permissions();
        if old.mode() & 0o7777 != mode {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
            self.done.push((path.into(), Step::Permitted(old)));
        }
        Ok(())
    }

    fn rejoin(
        &mut self,
        path: &Path,
        link: Option<&Path>,
        content: Option<&(Content, Option<PathBuf>)>,
    ) -> io::Result<()> {
        if let Some(link) = link {
            fs::hard_link(link, path)?;
            self.done.push((path.into(), Step::Made));
        }
        let Some((Content { len, modified, mode, .. }, copy)) = content else { return Ok(()) };
        link.map(|_| self.permit(path, *mode)).transpose()?;
        let now = path.metadata()?;
        match copy.as_ref().map(File::open).transpose()? {
            Some(copy) if !is_same_file(&copy.metadata()?, &now) => {
                self.cut(path, 0, *modified)?;
                let mut file = File::options().write(true).open(path)?;
                io::copy(&mut copy.take(*len), &mut file).and_then(|_| file.sync_all())?;
                let _ = file.set_modified(UNIX_EPOCH + *modified);
                Ok(())
            }
            _ if now.len() > *len => self.cut(path, *len, *modified),
            _ => Ok(()),
        }
    }

    fn place_for(&self, kind: &str, path: &Path) -> io::Result<PathBuf> {
        let place = self.shelter.join(kind).join(path.strip_prefix("/").unwrap_or(path));
        place.parent().map(store::make_directory).transpose().map_err(io::Error::other)?;
        Ok(place)
    }

    fn cut(&mut self, path: &Path, len: u64, modified: Duration) -> io::Result<()> {
        let (mut file, tail) =
            (File::options().read(true).write(true).open(path)?, self.place_for("tails", path)?);
        let mut copy = store::create_file(&tail).map_err(io::Error::other)?;
        file.seek(SeekFrom::Start(len))?;
        io::copy(&mut file, &mut copy).and_then(|_| copy.sync_all()).and_then(|()| sync_entry(&tail))?;
        self.done.push((path.into(), Step::Cut { len, tail, modified: file.metadata()?.modified()? }));
        file.set_len(len)?;
        // Only its owner can.
        let _ = file.set_modified(UNIX_EPOCH + modified);
        Ok(())
    }

    fn clear(&mut self, path: &Path) -> io::Result<()> {
        let step = match inspect(path)? {
            None => return Ok(()),
            Some(found) if found.is_dir() => match fs::remove_dir(path) {
                // What is still in it is not the job's.
                Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => return Ok(()),
                other => other.map(|()| Step::RemovedDirectory(found.permissions()))?,
            },
            Some(found) if found.file_type().is_fifo() => {
                fs::remove_file(path).map(|()| Step::RemovedPipe(found.permissions()))?
            }
            Some(_) => self
                .place_for("files", path)
                .and_then(|to| move_file(path, &to).map(|()| Step::MovedTo(to)))?,
        };
        self.done.push((path.into(), step));
        Ok(())
    }

    fn restore(&mut self, path: &Path, state: &State, copy: Option<&Path>) -> io::Result<()> {
        let mut made = || self.done.push((path.into(), Step::Made));
        match state {
            State::Absent => Ok(()),
            State::Link { target } => symlink(target, path).map(|()| made()),
            State::Directory { mode } => {
                fs::create_dir(path).map(|()| made())?;
                fs::set_permissions(path, Permissions::from_mode(*mode))
            }
            State::Pipe { mode } => {
                file_system::make_pipe(path).map(|()| made())?;
                fs::set_permissions(path, Permissions::from_mode(*mode))
            }
            State::File(content) => {
                let mut file = File::create_new(path).inspect(|_| made())?;
                file.set_permissions(Permissions::from_mode(content.mode))?;
                copy.map(|copy| io::copy(&mut File::open(copy)?.take(content.len), &mut file)).transpose()?;
                file.sync_all().and_then(|()| file.set_modified(UNIX_EPOCH + content.modified))
            }
        }
    }

    /// It goes on after a failure, and then leaves the shelter.
    pub fn undo(self) -> io::Result<()> {
        let undo = |(path, step): (PathBuf, Step)| step.undo(&path).map_err(failed_to("mend", &path));
        let outcomes: Vec<_> = self.done.into_iter().rev().map(undo).collect();
        let advice =
            |cause| io::Error::other(format!("{cause}; {} has what it lacks", self.shelter.display()));
        outcomes.into_iter().collect::<io::Result<()>>().map_err(advice)?;
        let _ = fs::remove_dir_all(&self.shelter);
        self.shelter.ancestors().skip(1).take(2).for_each(|above| _ = fs::remove_dir(above));
        Ok(())
    }
}

impl Step {
    fn undo(self, path: &Path) -> io::Result<()> {
        match self {
            Step::Cut { len, tail, modified } => {
                let mut file = File::options().write(true).open(path)?;
                file.set_len(len)?;
                file.seek(SeekFrom::Start(len))?;
                io::copy(&mut File::open(tail)?, &mut file).and_then(|_| file.sync_all())?;
                let _ = file.set_modified(modified);
                Ok(())
            }
            Step::MovedTo(place) => move_file(&place, path),
            Step::RemovedDirectory(rights) => {
                fs::create_dir(path).and_then(|()| fs::set_permissions(path, rights))
            }
            Step::RemovedPipe(rights) => {
                file_system::make_pipe(path).and_then(|()| fs::set_permissions(path, rights))
            }
            Step::Permitted(rights) => fs::set_permissions(path, rights),
            Step::Made if path.symlink_metadata()?.is_dir() => fs::remove_dir(path),
            Step::Made => fs::remove_file(path),
        }
    }
}

fn sync_entry(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// Also a link, and also to another file system.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(cause) if cause.kind() == ErrorKind::CrossesDevices => {}
        other => return other,
    }
    if let Ok(target) = from.read_link() {
        symlink(target, to)?;
    } else {
        let copy = fs::copy(from, to).and_then(|_| File::open(to))?;
        copy.sync_all().and_then(|()| copy.set_modified(from.metadata()?.modified()?))?;
    }
    sync_entry(to).and_then(|()| fs::remove_file(from))
}
