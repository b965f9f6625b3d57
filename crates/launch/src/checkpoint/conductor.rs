//! The thread of mpiexec's agent that decides on waves, and takes all hosts through their steps.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rankwire_store::{Contents, Entry, Manifest, Store};

use super::files::Journal;
use super::request::{Caller, Request};
use super::{Outbox, Outcome, Saved, Step, Word, Yield, offer};
use crate::job::{Assignment, Terms};
use crate::quoted;

/// How long a wave waits for all ranks to be ready at once, and how often it asks.
const READY_PATIENCE: Duration = Duration::from_secs(10);
const READY_PAUSE: Duration = Duration::from_millis(50);
/// The least time between two lines on progress.
const PROGRESS: Duration = Duration::from_secs(2);
/// If a step has failed because a rank has died, the death is the better explanation.
const DEATH_DELAY: Duration = Duration::from_millis(300);

enum Setback {
    /// The job can go on.
    Unsaved(String),
    Fatal(String),
}

impl From<rankwire_store::Error> for Setback {
    fn from(cause: rankwire_store::Error) -> Setback {
        Setback::Unsaved(cause.to_string())
    }
}

/// The agent's ends of the channels.
pub struct Baton {
    pub requests: mpsc::Sender<Request>,
    pub outcomes: mpsc::Sender<Outcome>,
}

struct Conductor {
    store: Store,
    journal: Journal,
    job: Saved,
    size: usize,
    outbox: Outbox,
    outcomes: mpsc::Receiver<Outcome>,
    /// How many of those are still to come.
    awaited: usize,
    attempts: u64,
    /// The wave that the job's present state follows from.
    last: Option<u64>,
    launcher: Option<Entry>,
    caller: Option<Caller>,
    /// What the images of the present wave are going to take.
    expected_bytes: u64,
}

pub fn start(assignment: &Assignment, terms: &Terms, outbox: Outbox) -> io::Result<Baton> {
    let Assignment { job, share, local, below, .. } = assignment;
    let ((requests, wishes), (outcomes, results)) = (mpsc::channel(), mpsc::channel());
    let mut conductor = Conductor {
        store: terms.store(),
        journal: Journal::of(&terms.store()),
        job: Saved {
            programs: job
                .sections
                .iter()
                .map(|section| section.command[0].to_string_lossy().into())
                .collect(),
            shares: [share]
                .into_iter()
                .chain(local)
                .chain(below)
                .filter(|it| it.len() > 0)
                .cloned()
                .collect(),
            home: share.host.clone(),
            terminal: job.terminal,
            every: terms.every,
            signal: terms.signal,
            epoch: 0,
            images: Vec::new(),
        },
        size: job.size,
        outbox,
        outcomes: results,
        awaited: 0,
        attempts: 0,
        last: terms.resumes,
        launcher: None,
        caller: None,
        expected_bytes: 0,
    };
    thread::Builder::new().spawn(move || {
        let last_word = conductor.resume().map_or_else(Word::Fail, |()| conductor.serve(&wishes));
        if matches!(last_word, Word::Fail(_)) {
            thread::sleep(DEATH_DELAY);
        }
        conductor.outbox.send(last_word);
    })?;
    Ok(Baton { requests, outcomes })
}

fn mebibytes(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}

/// Of the files in a directory, and in those below it.
fn bytes_in(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

impl Conductor {
    fn resume(&mut self) -> Result<(), String> {
        let Some(wave) = self.last else { return Ok(()) };
        let place = quoted(self.store.directory());
        // The next wave tries again.
        let _ = self.store.discard_partial();
        let shelter = self.restore(wave).map_err(|cause| format!("cannot resume: {cause}"))?;
        let kept = match shelter.exists() {
            true => format!("; what the job had written since is in {}", quoted(&shelter)),
            false => String::new(),
        };
        self.outbox.send(Word::Say(format!("resumed from wave {wave} in {place}{kept}")));
        self.run(Step::Settle).map(drop)
    }

    /// Returns where it has put what it took back. If it fails, the program's files are as they were.
    fn restore(&mut self, wave: u64) -> Result<PathBuf, String> {
        let saved = self.store.manifest(wave).and_then(|manifest| Saved::of(&self.store, &manifest));
        self.job.epoch = saved.map_err(|cause| cause.to_string())?.epoch;
        self.run(Step::Verify).map_err(|cause| cause + &offer(&self.store, wave))?;
        self.run(Step::Examine).and_then(|_| self.run(Step::FindInput))?;
        let epoch = self.journal.begin().map_err(|cause| cause.to_string())?;
        let mut go_on = || {
            self.run_all([Step::Rewind(epoch), Step::Restore])?;
            let next = self.journal.begin().map_err(|cause| cause.to_string())?;
            self.run_all([Step::Note(next), Step::Turn, Step::Thaw])
        };
        let Err(cause) = go_on() else { return Ok(self.journal.shelter(epoch)) };
        // Some of its outcomes may be those of the step that has failed.
        let _ = self.run(Step::Kill);
        let retracted = self.run(Step::Retract);
        self.run(Step::Mend).and(retracted).map_err(|worse| format!("{cause}\n{worse}"))?;
        self.journal.discard(epoch..);
        Err(cause)
    }

    /// Returns what ends the job.
    fn serve(&mut self, requests: &mpsc::Receiver<Request>) -> Word {
        let every =
            self.job.every.filter(|&it| it > 0).map_or(Duration::MAX, |it| Duration::from_secs(it as u64));
        let mut last_warning = String::new();
        loop {
            let (stops, is_due) = match requests.recv_timeout(every) {
                Ok(Request::Signal { stops }) => (stops, false),
                Ok(Request::Call(mut caller)) => {
                    let Ok(stops) = caller.wants_stop() else { continue };
                    self.caller = Some(caller);
                    (stops, false)
                }
                Err(RecvTimeoutError::Timeout) => (false, true),
                Err(RecvTimeoutError::Disconnected) => return Word::Fail("the job has ended".into()),
            };
            let (outcome, caller) = (self.save(stops), self.caller.take());
            let is_told_to_end = stops && caller.is_none();
            let text = match &outcome {
                Ok(news) => news.clone(),
                Err(Setback::Unsaved(cause)) => format!("no checkpoint was saved: {cause}"),
                Err(Setback::Fatal(cause)) => format!("the job cannot go on after a checkpoint: {cause}"),
            };
            caller.into_iter().for_each(|caller| caller.finish(outcome.is_ok(), &text));
            match outcome {
                Ok(_) if stops => return Word::Stop(text),
                Ok(_) => self.outbox.send(Word::Say(text.clone())),
                Err(Setback::Fatal(_)) => return Word::Fail(text),
                Err(_) if is_told_to_end => return Word::Fail(text),
                Err(_) if is_due && text == last_warning => {}
                Err(_) => self.outbox.send(Word::Say(format!("warning: {text}"))),
            }
            last_warning = text;
        }
    }

    fn save(&mut self, stops: bool) -> Result<String, Setback> {
        self.gather().map_err(Setback::Unsaved)?;
        let start = Instant::now();
        let wave = self.store.begin().inspect_err(|_| _ = self.run(Step::Release))?;
        let outcome = self.take(wave, stops);
        // The next wave tries again.
        let _ = self.store.discard_partial();
        let (size, place) = (mebibytes(outcome?), quoted(self.store.directory()));
        let advice =
            if stops { format!(", and stopped; `rankwire restart {place}` resumes") } else { String::new() };
        Ok(format!(
            "saved wave {wave} in {place}: {size} MiB in {:.2} s{advice}",
            start.elapsed().as_secs_f64()
        ))
    }

    /// Returns once no rank is in the middle of something that an image cannot hold.
    fn gather(&mut self) -> Result<(), String> {
        let start = Instant::now();
        loop {
            self.attempts += 1;
            let Err(obstacle) = self.run(Step::Ready(self.attempts)) else { return Ok(()) };
            self.run(Step::Release)?;
            if start.elapsed() > READY_PATIENCE {
                return Err(obstacle);
            }
            thread::sleep(READY_PAUSE);
        }
    }

    /// Returns the wave's bytes. The ranks stay stopped only if it `stops` and succeeds.
    fn take(&mut self, wave: u64, stops: bool) -> Result<u64, Setback> {
        self.run_all([Step::Drain, Step::Halt, Step::Close]).map_err(Setback::Fatal)?;
        let dumped = self.dump(wave);
        if !stops {
            self.run(Step::Thaw).map_err(Setback::Fatal)?;
        }
        let outcome = dumped.and_then(|epoch| self.commit(wave, epoch));
        if stops && outcome.is_err() {
            self.run(Step::Thaw).map_err(Setback::Fatal)?;
        }
        outcome
    }

    /// Returns the epoch of the journal that has begun.
    fn dump(&mut self, wave: u64) -> Result<u64, Setback> {
        self.expected_bytes =
            self.run(Step::Freeze).map_err(Setback::Unsaved)?.iter().map(|it| it.bytes).sum();
        let epoch = self.journal.begin()?;
        if let Err(cause) = self.run_all([Step::Note(epoch), Step::Dump(wave)]) {
            // On a full disk, the journal is going to need the room.
            self.journal.discard(epoch..);
            let _ = self.store.discard_partial();
            return Err(Setback::Unsaved(cause));
        }
        self.run(Step::Turn).map(|_| epoch).map_err(Setback::Unsaved)
    }

    fn commit(&mut self, wave: u64, epoch: u64) -> Result<u64, Setback> {
        let mut sealed: Vec<_> = self
            .run(Step::Seal(wave))
            .map_err(Setback::Unsaved)?
            .into_iter()
            .filter_map(|it| it.sealed)
            .collect();
        sealed.sort_by_key(|(image, _)| image.rank);
        let (images, files): (Vec<_>, Vec<_>) = sealed.into_iter().unzip();
        let launcher = match self.launcher.clone() {
            Some(kept) => kept,
            None => self.launcher.insert(self.store.keep("/proc/self/exe".as_ref(), "bin/rankwire")?).clone(),
        };
        if let Some(image) = images.iter().find(|image| !image.is_recorded) {
            self.outbox.send(Word::Say(format!(
                "warning: rank {} runs without mpiexec's LD_PRELOAD, so a restart takes back only what it writes to files that are open now",
                image.rank
            )));
        }
        let job =
            serde_json::to_value(Saved { images, epoch, ..self.job.clone() }).expect("its keys are all text");
        let manifest = Manifest {
            wave,
            ranks: self.size,
            files: files.concat(),
            contents: Contents::Images { launcher, job },
        };
        self.store.commit(&manifest, self.last)?;
        // The wave before stays too.
        self.journal.discard(..self.job.epoch);
        (self.last, self.job.epoch) = (Some(wave), epoch);
        Ok(manifest.files.iter().map(|file| file.len).sum())
    }

    fn run_all(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<(), String> {
        steps.into_iter().try_for_each(|step| self.run(step).map(drop))
    }

    /// Waits for every rank, and fails with the first that has failed.
    fn run(&mut self, step: Step) -> Result<Vec<Yield>, String> {
        self.outbox.send(Word::Order(step));
        let (start, mut outcomes) = (Instant::now(), Vec::new());
        self.awaited += self.size;
        while self.awaited > 0 {
            match self.outcomes.recv_timeout(PROGRESS.max(start.elapsed() / 4)).inspect(|_| self.awaited -= 1)
            {
                // The others may wait for that rank for ever, and the job ends anyway.
                Ok(Err(cause)) if matches!(step, Step::Drain | Step::Thaw) => return Err(cause),
                Ok(outcome) => outcomes.push(outcome),
                Err(RecvTimeoutError::Timeout) => self.show_progress(step, self.awaited),
                Err(RecvTimeoutError::Disconnected) => return Err("the job has ended".into()),
            }
        }
        outcomes.into_iter().collect()
    }

    fn show_progress(&mut self, step: Step, ranks_left: usize) {
        let doing = match step {
            Step::Ready(_) | Step::Release | Step::Turn | Step::Settle | Step::Kill => return,
            Step::Drain | Step::Halt | Step::Close => "emptying the channels".into(),
            Step::Freeze => "stopping the processes".into(),
            Step::Dump(wave) => {
                let done = mebibytes(bytes_in(&self.store.partial(wave)));
                format!("written {done} of about {} MiB", mebibytes(self.expected_bytes).max(done))
            }
            Step::Thaw => "reconnecting".into(),
            Step::Seal(_) => "syncing the images".into(),
            Step::Note(_) | Step::Examine => "reading the job's files".into(),
            Step::Verify => "checking the images".into(),
            Step::FindInput => "reading the standard input up to where the job was".into(),
            Step::Rewind(_) | Step::Retract | Step::Mend => "putting the job's files back".into(),
            Step::Restore => "restoring the processes".into(),
        };
        let text = format!("checkpoint: {doing}; {ranks_left} of {} ranks to go", self.size);
        self.caller.iter_mut().for_each(|caller| caller.tell_progress(&text));
        self.outbox.send(Word::Say(text));
    }
}
