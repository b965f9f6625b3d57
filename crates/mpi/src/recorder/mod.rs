//! Records the program's calls for `mpiexec -profile`, `-trace` and `-report`.
//!
//! A language's binding tells a [`Call`] what its arguments say. The engine and the messages know nothing of this.

mod call;
mod meetings;
mod requests;
mod sites;

use std::cell::Cell;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, OnceLock};

pub use call::{Call, Function, Receipt};
use meetings::Meetings;
pub use rankwire_job::logbook::Traffic;
use rankwire_job::logbook::{Logbook, Subject};
use rankwire_sys::mutex::lock;
use requests::Requests;
pub use requests::{Outgoing, Pending, Receive, RequestKey};
use rustc_hash::FxHashMap;
use sites::Sites;

use crate::comm_core::CommCore;

/// Further communicators share one row, which leaves room for every function.
const MAX_COMMUNICATOR_ROWS: usize = 256;

static RECORDER: OnceLock<Option<Mutex<Recorder>>> = OnceLock::new();

struct Recorder {
    book: Logbook,
    communicator_rows: FxHashMap<(OsString, Subject), Option<u16>>,
    /// Where each communicator was made, or else first used, by its context.
    origins: FxHashMap<u64, Subject>,
    threads_seen: u32,
    threads_inside: usize,
    requests: Requests,
    meetings: Meetings,
    sites: Sites,
}

/// Turns recording on if mpiexec has asked for it, and says whether it has. Whatever starts MPI does this first.
pub fn attach() -> bool {
    let recorder = |book: Logbook| {
        let (communicator_rows, origins, sites) = Default::default();
        let requests = Requests::new(book.is_tracing());
        let (meetings, threads_seen, threads_inside) = (Meetings::new(book.rank(), book.ranks()), 0, 0);
        Mutex::new(Recorder {
            book,
            communicator_rows,
            origins,
            threads_seen,
            threads_inside,
            requests,
            meetings,
            sites,
        })
    };
    RECORDER.get_or_init(|| Logbook::inherited().map(recorder)).is_some()
}

fn recorder() -> Option<&'static Mutex<Recorder>> {
    RECORDER.get()?.as_ref()
}

/// It gives `None` in a signal handler that has interrupted it, as one that calls `MPI_Abort` may.
fn with<T>(work: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
    thread_local!(static HAS_LOCK: Cell<bool> = const { Cell::new(false) });
    let recorder = recorder()?;
    if HAS_LOCK.replace(true) {
        return None;
    }
    let result = work(&mut lock(recorder));
    HAS_LOCK.set(false);
    result
}

fn change(work: impl FnOnce(&mut Recorder)) {
    with(|recorder| {
        work(recorder);
        Some(())
    });
}

/// Call it before the request is freed, after which another thread may be given the same key.
pub fn forget_request(request: RequestKey) {
    change(|recorder| recorder.requests.forget(request));
}

pub fn cancelled(request: RequestKey) {
    change(|recorder| recorder.requests.leave_line(request));
}

pub(crate) fn forget_communicator(comm: &CommCore) {
    change(|recorder| {
        recorder.origins.remove(&comm.context());
        recorder.meetings.forget(comm.context());
    });
}

impl Recorder {
    /// `site` is that of the call which uses it.
    fn communicator_row(&mut self, context: u64, name: OsString, site: Option<u16>) -> Option<u16> {
        let mut key = match name.is_empty() {
            true => {
                let first_use = site.map_or(Subject::Communicator, Subject::FirstUsedAt);
                (name, *self.origins.entry(context).or_insert(first_use))
            }
            false => (name, Subject::Communicator),
        };
        if self.communicator_rows.len() >= MAX_COMMUNICATOR_ROWS && !self.communicator_rows.contains_key(&key)
        {
            key = ("(further names)".into(), Subject::Communicator);
        }
        let add = |(name, subject): &(OsString, Subject)| {
            self.book.add_row(if name.is_empty() { b"(unnamed)" } else { name.as_bytes() }, *subject)
        };
        *self.communicator_rows.entry(key).or_insert_with_key(add)
    }
}
