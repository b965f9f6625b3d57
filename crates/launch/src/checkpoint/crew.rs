//! A host's part in checkpoints: the namespace that its ranks live in, and a thread that carries out the steps.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rankwire_pmi::checkpoint::{Cue, Line};
use rankwire_store::{self as store, Entry, Store, failed_to};
use rankwire_sys::cpu;
use rankwire_sys::memory::anonymous_file;
use rankwire_sys::mutex::lock;
use rankwire_sys::process::{self, Pid};

use super::criu::Criu;
use super::files::sources::{Sources, Sums};
use super::files::{Desk, Files, opened};
use super::image::{self, Image, Outside};
use super::input::Input;
use super::member::{self, Member, Result};
use super::{Outbox, Outcome, Saved, Step, Word, Yield};
use crate::error::Error;
use crate::job::{Assignment, Terms};
use crate::output::Tap;

const READY_PATIENCE: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(1);
/// Each host numbers its processes from its own part of these, so that a restart can put hosts together.
const NUMBERS: std::ops::Range<usize> = 1000..31000;
/// Each CRIU takes a few numbers below those.
const MOST_AT_ONCE: usize = 16;

/// A step, and with `Thaw` the new control file.
pub type Task = (Step, Option<OwnedFd>);

pub struct Crew {
    store: Store,
    criu: Criu,
    members: Vec<Member>,
    terms: Terms,
    pub files: Files,
    desk: Desk,
    /// If rank 0 is ours, and its input is no file.
    input: Option<Input>,
    tap: Tap,
    /// The wave that we resume from, its epoch, its files, and the images of our ranks.
    wave: u64,
    epoch: u64,
    entries: Vec<Entry>,
    pub saved: Vec<Image>,
    /// The settings that a restart has asked for.
    changes: Vec<(OsString, OsString)>,
    /// The copies of our libraries, by their paths and inodes.
    kept: HashMap<(PathBuf, u64), Entry>,
    sums: Sums,
}

fn unfit(reason: impl std::fmt::Display) -> Error {
    Error::Checkpoints(format!("cannot take checkpoints: {reason}"))
}

impl Crew {
    /// Returns in a new process, the first of the namespace. There must be one thread.
    pub fn new(
        Assignment { job, share, .. }: &Assignment,
        terms: &Terms,
    ) -> std::result::Result<Crew, Error> {
        let store = terms.store();
        store.waves().map_err(|cause| unfit(format_args!("{cause}; all hosts must share that directory")))?;
        let criu = Criu::find(&terms.criu).map_err(|cause| {
            unfit(format_args!(
                "cannot run {}: {cause}; install CRIU, or set RANKWIRE_CRIU",
                terms.criu.display()
            ))
        })?;
        let (mut epoch, mut entries, mut saved, mut changes) =
            (0, Vec::new(), Vec::<Image>::new(), Vec::new());
        if let Some(wave) = terms.resumes {
            let manifest = store.manifest(wave)?;
            let whole = Saved::of(&store, &manifest)?;
            saved = share.ranks().filter_map(|(rank, _)| whole.images.get(rank).cloned()).collect();
            (epoch, entries) = (whole.epoch, manifest.files);
            let variables = job.environment.clone().into_iter().chain(job.variables.set.clone());
            changes = variables.filter(|(name, _)| rankwire_settings::is_setting(name)).collect();
        }
        let clock = saved.iter().filter_map(|image| Duration::try_from_secs_f64(image.clock).ok()).max();
        process::isolate(clock).map_err(|cause| {
            unfit(format_args!("cannot make a PID namespace, which takes root or user namespaces: {cause}"))
        })?;
        if terms.resumes.is_none() {
            criu.try_out().map_err(|cause| unfit(format_args!("in a trial, {cause}")))?;
            let first = share.runs.first().map_or(0, |run| run.first);
            process::number_processes_after((NUMBERS.start + first * NUMBERS.len() / job.size) as i32)?;
        }
        let files = Files::new(&store, share.ranks().map(|(rank, _)| rank).collect(), job.spread.is_some())?;
        let desk = Desk::new(files.clone()).map_err(unfit)?;
        let (terms, wave) = (terms.clone(), terms.resumes.unwrap_or(0));
        let (members, input, tap, kept, sums) = Default::default();
        Ok(Crew {
            store,
            criu,
            members,
            terms,
            files,
            desk,
            input,
            tap,
            wave,
            epoch,
            entries,
            saved,
            changes,
            kept,
            sums,
        })
    }

    /// What rank 0 gets in place of that input, which has come from mpiexec.
    pub fn connect_input(&mut self, given: Option<OwnedFd>) -> std::result::Result<Option<OwnedFd>, Error> {
        let Some(given) = given.filter(|_| !self.terms.has_input_file()) else {
            return Ok(self.terms.open_input()?.map(OwnedFd::from));
        };
        let (input, ranks_end) = Input::new(given, self.terms.input_is_terminal)?;
        self.input = Some(input);
        Ok(Some(ranks_end))
    }

    /// Adds the next rank, which has just been started with these descriptors.
    pub fn enlist(
        &mut self,
        rank: usize,
        pid: Pid,
        threads: usize,
        line: Line,
        given: &[BorrowedFd],
    ) -> io::Result<()> {
        let (root, externals) = (pid.as_raw_nonzero().get(), member::externals_of(given.iter().copied())?);
        self.members.push(Member::new(Image { rank, root, threads, externals, ..Image::default() }, line));
        Ok(())
    }

    /// Adds the next rank, which is going to be restored with them. Returns its process.
    pub fn expect(&mut self, line: Line, given: &[BorrowedFd], cpus: Option<&[usize]>) -> io::Result<Pid> {
        let mut member = Member::new(self.saved[self.members.len()].clone(), line);
        let descriptors = given.iter().map(BorrowedFd::try_clone_to_owned).collect::<io::Result<_>>()?;
        member.dowry = Some((descriptors, cpus.map_or_else(cpu::allowed, |cpus| Ok(cpus.into()))?));
        let pid = Pid::from_raw(member.image.root.max(0)).ok_or(io::ErrorKind::InvalidData)?;
        self.members.push(member);
        Ok(pid)
    }

    pub fn start(mut self, outbox: Outbox, tap: Tap) -> io::Result<mpsc::Sender<Task>> {
        self.tap = tap;
        self.desk.start()?;
        if let Some(input) = self.input.as_ref().filter(|_| self.terms.resumes.is_none()) {
            input.start(Default::default(), None)?;
        }
        let (sender, tasks) = mpsc::channel();
        let work = move || {
            for (step, control) in tasks {
                outbox.send(Word::Outcomes(step, self.perform(step, control)));
            }
        };
        thread::Builder::new().spawn(work).map(|_| sender)
    }

    fn perform(&mut self, step: Step, control: Option<OwnedFd>) -> Vec<Outcome> {
        let plain =
            |results: Vec<Result>| results.into_iter().map(|it| it.map(|()| Yield::default())).collect();
        let results: Vec<Result<Yield>> = match step {
            Step::Ready(attempt) => {
                let deadline = Instant::now() + READY_PATIENCE;
                plain(self.all_then_all(|it| it.ask(attempt), |it| it.await_ready(attempt, deadline)))
            }
            Step::Release => plain(self.members.iter_mut().map(Member::release).map(Ok).collect()),
            Step::Drain => {
                // From here on the agent passes on no SIGCONT.
                self.members.iter().for_each(|member| process::thaw_if_stopped(member.image.root));
                plain(self.all_then_all(|it| it.cue(&Cue::Drain, None), Member::await_done))
            }
            Step::Halt => plain(self.all_then_all(|it| it.cue(&Cue::Halt, None), Member::await_done)),
            Step::Close => plain(self.all_then_all(|it| it.cue(&Cue::Close, None), Member::await_closed)),
            Step::Freeze => match self.desk.close() {
                Ok(()) => {
                    in_parallel(&mut self.members, |it| Ok(Yield { bytes: it.freeze()?, sealed: None }))
                }
                failure => return self.for_all(failure),
            },
            Step::Note(epoch) => {
                let outcome = self.note(epoch);
                return self.for_all(outcome);
            }
            Step::Turn => return self.for_all(self.desk.turn()),
            Step::Dump(wave) => plain(self.dump(&self.store.partial(wave))),
            Step::Thaw => plain(self.thaw(control.as_ref().map(AsFd::as_fd))),
            Step::Seal(wave) => in_parallel(&mut self.members, |member| {
                let entries = member.seal(&self.store.partial(wave))?;
                Ok(Yield { bytes: 0, sealed: Some((member.image.clone(), entries)) })
            }),
            Step::Verify => {
                plain(in_parallel(&mut self.members, |it| it.verify(&self.store, self.wave, &self.entries)))
            }
            Step::Examine => return self.for_all(self.files.examine(self.epoch, self.terms.changed_files)),
            Step::FindInput => {
                let streams =
                    self.input.as_ref().zip(self.saved.first().and_then(|it| it.outside.input.clone()));
                return self
                    .for_all(streams.map_or(Ok(()), |(input, place)| input.start(place, self.terms.sequel)));
            }
            Step::Rewind(epoch) => return self.for_all(self.files.rewind(epoch)),
            Step::Restore => plain(self.restore()),
            // The agent does these itself.
            Step::Settle | Step::Kill => return self.for_all(Ok(())),
            Step::Retract => return self.for_all(self.files.retract()),
            Step::Mend => return self.for_all(self.files.mend()),
        };
        let name = |(result, member): (Result<Yield>, &Member)| {
            result.map_err(|cause| format!("rank {}: {cause}", member.image.rank))
        };
        results.into_iter().zip(&self.members).map(name).collect()
    }

    /// The outcomes of a step that the host takes as a whole.
    fn for_all(&self, outcome: io::Result<()>) -> Vec<Outcome> {
        let each = |_| outcome.as_ref().map(|()| Yield::default()).map_err(io::Error::to_string);
        self.members.iter().map(each).collect()
    }

    /// Where each rank stands now.
    fn survey(&self) -> io::Result<Vec<Outside>> {
        let mut lines = self.tap.unfinished_lines();
        let survey = |Member { image, .. }: &Member| {
            let input = self
                .input
                .as_ref()
                .filter(|_| image.rank == 0 && matches!(image.externals.first(), Some(Some(_))));
            Ok(Outside {
                files: opened::describe(&opened::of_family(image.root))?,
                input: input.map(Input::place).transpose()?,
                lines: [0, 1].map(|stream| lines.remove(&(image.rank, stream)).unwrap_or_default()),
            })
        };
        self.members.iter().map(survey).collect()
    }

    fn note(&mut self, epoch: u64) -> io::Result<()> {
        let outsides = self.survey()?;
        self.members.iter_mut().zip(outsides).for_each(|(member, outside)| member.image.outside = outside);
        let open: Vec<_> =
            self.members.iter().flat_map(|member| opened::of_family(member.image.root)).collect();
        let written = open.iter().filter(|it| it.flags.writes()).map(|it| it.path.as_path()).collect();
        for Member { image, .. } in &mut self.members {
            image.sources = Sources::of_family(image.root, &written, &mut self.sums)?;
        }
        self.files.prepare(epoch, &open)
    }

    /// Ranks may need each other to finish.
    fn all_then_all(
        &mut self,
        begin: impl Fn(&mut Member) -> Result,
        end: impl Fn(&mut Member) -> Result,
    ) -> Vec<Result> {
        let begun: Vec<_> = self.members.iter_mut().map(begin).collect();
        begun
            .into_iter()
            .zip(&mut self.members)
            .map(|(begun, member)| begun.and_then(|()| end(member)))
            .collect()
    }

    fn dump(&mut self, wave: &Path) -> Vec<Result> {
        let mut windows = HashMap::new();
        let prepared: Vec<_> =
            (0..self.members.len()).map(|place| self.save_shared(place, wave, &mut windows)).collect();
        if prepared.iter().any(Result::is_err) {
            return prepared;
        }
        let (dumped, now) =
            (in_parallel(&mut self.members, |member| member.dump(&self.criu, wave)), self.survey());
        let check = |(place, dumped): (usize, Result)| match &now {
            Ok(now) if now[place] == self.members[place].image.outside => dumped,
            Ok(_) => dumped.and(Err("its files have changed meanwhile".into())),
            Err(cause) => dumped.and(Err(cause.to_string().into())),
        };
        dumped.into_iter().enumerate().map(check).collect()
    }

    /// Saves the windows and libraries of a rank, but for those that an earlier one has too.
    fn save_shared(&mut self, place: usize, wave: &Path, saved: &mut HashMap<u64, String>) -> Result {
        let Member { image, windows, .. } = &mut self.members[place];
        store::make_directory(&wave.join(image.directory()))?;
        (image.windows, image.libraries) = Default::default();
        for (number, mut file) in windows.iter().enumerate() {
            let own = format!("{}/window-{number}", image.directory());
            let name = saved.entry(file.metadata()?.ino()).or_insert_with(|| own.clone());
            if *name == own {
                let (path, mut copy) = (wave.join(&own), store::create_file(&wave.join(&own))?);
                file.rewind()
                    .and_then(|()| io::copy(&mut file, &mut copy))
                    .map_err(failed_to("write", &path))?;
            }
            image.windows.push(name.clone());
        }
        for path in image::own_libraries(&process::family_of(image.root)) {
            let key = (path.clone(), path.metadata()?.ino());
            if !self.kept.contains_key(&key) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                self.kept.insert(key.clone(), self.store.keep(&path, &name)?);
            }
            image.libraries.push((path.into(), self.kept[&key].clone()));
        }
        Ok(())
    }

    fn thaw(&mut self, control: Option<BorrowedFd>) -> Vec<Result> {
        if let Err(cause) = self.desk.open() {
            return self.members.iter().map(|_| Err(cause.to_string().into())).collect();
        }
        let thawed = in_parallel(&mut self.members, Member::thaw);
        if thawed.iter().any(Result::is_err) {
            return thawed;
        }
        let resume = Cue::Resume(self.changes.clone());
        let mut results: Vec<_> =
            self.members.iter_mut().map(|member| member.cue(&resume, control)).collect();
        // If one dies, the others wait for it for ever.
        let mut awaited: Vec<_> = self.members.iter_mut().zip(&mut results).collect();
        let mut has_failed = awaited.iter().any(|(_, result)| result.is_err());
        while !has_failed && let Some((first, _)) = awaited.first() {
            first.has_news(GLANCE);
            for (member, result) in awaited.extract_if(.., |(member, _)| member.has_news(Duration::ZERO)) {
                *result = member.await_done();
                has_failed |= result.is_err();
            }
        }
        results
    }

    fn restore(&mut self) -> Vec<Result> {
        // No rank is there to hold it up.
        let _ = self.desk.close();
        let (wave, mut loaded) = (self.store.wave(self.wave), HashMap::<String, File>::new());
        let mut load = |name: &String| -> Result<File> {
            if !loaded.contains_key(name) {
                let mut memory = File::from(anonymous_file(0)?);
                io::copy(&mut File::open(wave.join(name))?, &mut memory)?;
                loaded.insert(name.clone(), memory);
            }
            Ok(loaded[name].try_clone()?)
        };
        let load_all = |Member { image, windows, .. }: &mut Member| {
            if self.terms.changed_files.is_none() {
                image.sources.check(&mut self.sums)?;
            }
            image.windows.iter().map(&mut load).collect::<Result<_>>().map(|files| *windows = files)
        };
        let prepared: Vec<_> = self.members.iter_mut().map(load_all).collect();
        if prepared.iter().any(Result::is_err) {
            return prepared;
        }
        let restored = in_parallel(&mut self.members, |member| {
            member.restore(&self.criu, &self.store, self.wave, self.terms.changed_files)
        });
        let last = self.saved.iter().flat_map(|image| &image.numbers).max();
        // At worst, a later restart cannot put two hosts together.
        let _ = last.copied().map(process::number_processes_after);
        restored
    }
}

/// On threads that end before it returns, and with them their hold on the processes that they have traced.
fn in_parallel<T: Send>(
    members: &mut [Member],
    act: impl Fn(&mut Member) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let mut results: Vec<_> = members.iter().map(|_| Err("cannot start a thread".into())).collect();
    let threads = members.len().min(cpu::usable_cores().clamp(2, MOST_AT_ONCE));
    let queue = Mutex::new(members.iter_mut().zip(&mut results));
    let next = || lock(&queue).next();
    let work = || std::iter::from_fn(next).for_each(|(member, result)| *result = act(member));
    thread::scope(|scope| (0..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work)));
    results
}
