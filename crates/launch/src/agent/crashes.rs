//! Backtraces. The agent traces each rank from `MPI_Init` on, until someone may want to attach a debugger.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rankwire_sys::mutex::lock;
use rankwire_sys::process::{Crash, Pid, Stop, Tracer};

use super::caller;
use super::failure::{Named, Rank};
use super::table::text;
use super::unwinder::{MOST_FRAMES, Unwinder};

/// For the rank with the backtrace, so that it is also the one whose death is told.
const HEAD_START: Duration = Duration::from_millis(100);

pub struct Crashes {
    /// By their ranks' places.
    tracers: BTreeMap<usize, Tracer>,
    is_on: bool,
    /// In a job that a crash ends, later ones are mostly the same.
    wants_all: bool,
    /// Ranks that crash together wait for this, for the death of one would end the job before its backtrace.
    has_one: Arc<Mutex<bool>>,
    found: (Sender<String>, Receiver<String>),
}

impl Crashes {
    pub fn new(is_on: bool, wants_all: bool) -> Crashes {
        Crashes {
            tracers: BTreeMap::new(),
            is_on,
            wants_all,
            has_one: Arc::default(),
            found: mpsc::channel(),
        }
    }

    /// That process is starting MPI, and goes on once `welcome` is dropped. It may be a child of the rank's script.
    pub fn watch(&mut self, place: usize, rank: Rank, process: i32, welcome: impl Send + 'static) {
        let (has_one, wants_all, found) = (self.has_one.clone(), self.wants_all, self.found.0.clone());
        let on_crash = move |crash: Crash| {
            let mut has_one = lock(&has_one);
            if !std::mem::replace(&mut *has_one, true) || wants_all {
                let _ = found.send(describe(&rank, &crash));
            } else {
                drop(has_one);
                thread::sleep(HEAD_START);
            }
        };
        self.tracers.remove(&place);
        self.tracers.extend(
            self.is_on.then(|| Tracer::attach(process, welcome, on_crash)).flatten().map(|it| (place, it)),
        );
    }

    pub fn note_end(&mut self, pid: Pid) {
        let has_ended = |tracer: &&mut Tracer| tracer.process == pid.as_raw_nonzero().get();
        self.tracers.values_mut().filter(has_ended).for_each(Tracer::retire);
    }

    /// If the kernel does not say whose stop it is, all try.
    pub fn resume(&mut self, stop: Stop) {
        let owner = stop.tracer();
        self.tracers
            .retain(|_, tracer| owner.is_some_and(|id| Some(id) != tracer.id()) || tracer.resume(stop));
    }

    /// For good, and also the ranks that have yet to start MPI.
    pub fn let_go(&mut self) {
        self.is_on = false;
        self.tracers.clear();
    }

    pub fn next_backtrace(&self) -> Option<String> {
        self.found.1.try_recv().ok()
    }
}

fn describe(rank: &Rank, Crash { thread, signal, address, sample }: &Crash) -> String {
    let stack = Unwinder::default().stack_of(*thread, sample);
    let is_cut = stack.len() == MOST_FRAMES;
    let mut lines = caller::backtrace(&caller::symbolizer(), stack, *thread);
    lines.extend(is_cut.then(|| format!("(frames beyond the first {MOST_FRAMES} are not shown)")));
    let fold = |same: &[String]| match same.len() {
        1 => format!("\n  {}", text(&same[0])),
        count => format!("\n  {} ({count} times)", text(&same[0])),
    };
    let address = address.map_or(String::new(), |address| format!(" for address {address:#x}"));
    let lines = String::from_iter(lines.chunk_by(String::eq).map(fold));
    format!("backtrace of {rank}, which got {}{address}:{lines}", Named(*signal))
}
