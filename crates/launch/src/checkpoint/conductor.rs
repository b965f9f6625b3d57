//! The thread of mpiexec's agent that decides on waves, and takes all hosts through their steps.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rankwire_store::{Contents, Entry, Manifest, Store};

use super::request::{Caller, Request};
use super::{Outbox, Outcome, Saved, Step, Terms, Word, Yield, offer, quoted};
use crate::job::Assignment;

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
    job: Saved,
    size: usize,
    outbox: Outbox,
    outcomes: mpsc::Receiver<Outcome>,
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
            images: Vec::new(),
        },
        size: job.size,
        outbox,
        outcomes: results,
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
        let restored = self.restore(wave);
        // The next wave tries again.
        let _ = self.store.discard_partial();
        restored.and_then(|()| self.run(Step::Thaw)).map_err(|cause| format!("cannot resume: {cause}"))?;
        self.outbox.send(Word::Say(format!("resumed from wave {wave} in {place}")));
        Ok(())
    }

    /// If it fails, the program's files are as they were.
    fn restore(&mut self, wave: u64) -> Result<(), String> {
        let next = self.store.begin().map_err(|cause| cause.to_string())?;
        self.run(Step::Verify(next)).map_err(|cause| cause + &offer(&self.store, wave))?;
        let Err(cause) = self.run(Step::Rewind).and_then(|_| self.run(Step::Restore)) else { return Ok(()) };
        Err(self.run(Step::Mend).map_or_else(|worse| format!("{cause}\n{worse}"), |_| cause.clone()))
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
        let mut steps = [Step::Drain, Step::Halt, Step::Close].into_iter();
        steps.try_for_each(|step| self.run(step).map(drop)).map_err(Setback::Fatal)?;
        let dumped = self.run(Step::Freeze).and_then(|yields| {
            self.expected_bytes = yields.iter().map(|it| it.bytes).sum();
            self.run(Step::Dump(wave))
        });
        let dumped = dumped.map_err(Setback::Unsaved);
        if !stops {
            self.run(Step::Thaw).map_err(Setback::Fatal)?;
        }
        let outcome = dumped.and_then(|_| self.commit(wave));
        if stops && outcome.is_err() {
            self.run(Step::Thaw).map_err(Setback::Fatal)?;
        }
        outcome
    }

    fn commit(&mut self, wave: u64) -> Result<u64, Setback> {
        let mut sealed: Vec<_> = self
            .run(Step::Seal(wave))
            .map_err(Setback::Unsaved)?
            .into_iter()
            .filter_map(|it| it.sealed)
            .collect();
        sealed.sort_by_key(|(image, _)| image.rank);
        let (images, files): (_, Vec<_>) = sealed.into_iter().unzip();
        let launcher = match self.launcher.clone() {
            Some(kept) => kept,
            None => self.launcher.insert(self.store.keep("/proc/self/exe".as_ref(), "bin/rankwire")?).clone(),
        };
        let job = serde_json::to_value(Saved { images, ..self.job.clone() }).expect("its keys are all text");
        let manifest = Manifest {
            wave,
            ranks: self.size,
            files: files.concat(),
            contents: Contents::Images { launcher, job },
        };
        self.store.commit(&manifest, self.last)?;
        self.last = Some(wave);
        Ok(manifest.files.iter().map(|file| file.len).sum())
    }

    /// Waits for every rank, and fails with the first that has failed.
    fn run(&mut self, step: Step) -> Result<Vec<Yield>, String> {
        self.outbox.send(Word::Order(step));
        let (start, mut outcomes) = (Instant::now(), Vec::new());
        while outcomes.len() < self.size {
            match self.outcomes.recv_timeout(PROGRESS.max(start.elapsed() / 4)) {
                // The others may wait for that rank for ever, and the job ends anyway.
                Ok(Err(cause)) if matches!(step, Step::Drain | Step::Thaw) => return Err(cause),
                Ok(outcome) => outcomes.push(outcome),
                Err(RecvTimeoutError::Timeout) => self.show_progress(step, self.size - outcomes.len()),
                Err(RecvTimeoutError::Disconnected) => return Err("the job has ended".into()),
            }
        }
        outcomes.into_iter().collect()
    }

    fn show_progress(&mut self, step: Step, ranks_left: usize) {
        let doing = match step {
            Step::Ready(_) | Step::Release => return,
            Step::Drain | Step::Halt | Step::Close => "emptying the channels".into(),
            Step::Freeze => "stopping the processes".into(),
            Step::Dump(wave) => {
                let done = mebibytes(bytes_in(&self.store.partial(wave)));
                format!("written {done} of about {} MiB", mebibytes(self.expected_bytes).max(done))
            }
            Step::Thaw => "reconnecting".into(),
            Step::Seal(_) => "syncing the images".into(),
            Step::Verify(_) => "checking the images".into(),
            Step::Rewind | Step::Restore | Step::Mend => "restoring the processes".into(),
        };
        let text = format!("checkpoint: {doing}; {ranks_left} of {} ranks to go", self.size);
        self.caller.iter_mut().for_each(|caller| caller.tell_progress(&text));
        self.outbox.send(Word::Say(text));
    }
}
