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

use crate::comm_core::{CommCore, Route};
use crate::place::Place;

/// Further communicators share one row, which leaves room for every function.
const MAX_COMMUNICATOR_ROWS: usize = 256;

const UNNAMED: &str = "(unnamed)";

static RECORDER: OnceLock<Option<Mutex<Recorder>>> = OnceLock::new();

struct Recorder {
    book: Logbook,
    communicator_rows: FxHashMap<Title, Option<u16>>,
    threads_seen: u32,
    threads_inside: usize,
    requests: Requests,
    meetings: Meetings,
    sites: Sites,
}

/// Turns recording on if mpiexec has asked for it, and says whether it has. Whatever starts MPI does this first.
pub fn attach() -> bool {
    let recorder = |book: Logbook| {
        Place::keep_for_all_communicators();
        let (communicator_rows, sites) = Default::default();
        let requests = Requests::new(book.is_tracing());
        let (meetings, threads_seen, threads_inside) = (Meetings::new(book.rank(), book.ranks()), 0, 0);
        Mutex::new(Recorder {
            book,
            communicator_rows,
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
    change(|recorder| recorder.meetings.forget(comm.context()));
}

/// What the communicators of one row have in common.
#[derive(PartialEq, Eq, Hash)]
enum Title {
    Name(OsString),
    MadeAt(Place),
}

impl Title {
    fn of(comm: &CommCore) -> Title {
        match (comm.name(), comm.origin.get()) {
            (name, _) if !name.is_empty() => Title::Name(name),
            (_, Some(place)) => Title::MadeAt(place.clone()),
            _ => Title::Name(if comm.route == Route::WORLD { "the world" } else { UNNAMED }.into()),
        }
    }
}

impl Recorder {
    /// `function` is the row of the call that uses it.
    fn communicator_row(&mut self, mut title: Title, function: u16) -> Option<u16> {
        if self.communicator_rows.len() >= MAX_COMMUNICATOR_ROWS
            && !self.communicator_rows.contains_key(&title)
        {
            title = Title::Name("(further names)".into());
        }
        let add = |title: &Title| match title {
            Title::Name(name) => self.book.add_row(name.as_bytes(), Subject::Communicator),
            Title::MadeAt(place) => {
                // A site is how the agent gets a place. This one counts no calls.
                let site = self.sites.number(&mut self.book, function, place.clone());
                self.book.add_row(UNNAMED.as_bytes(), site.map_or(Subject::Communicator, Subject::MadeAt))
            }
        };
        *self.communicator_rows.entry(title).or_insert_with_key(add)
    }
}
