//! The tools' registrations for events, and the calling of their callbacks.
//!
//! The engine tells of an event under a lane's lock, perhaps on the helper thread. So it only joins a queue here, and is
//! raised when a call of the program's returns. One thread raises at a time and holds no lock meanwhile, so a callback
//! may do anything. [`REGISTRY`] is locked under the lanes' locks, and nothing is locked under it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_engine::{ANY_TAG, ANYONE, Event, EventKind, Listener};
use rankwire_mpi::Group;
use rankwire_sys::host;

use crate::roles::{EventDroppedFn, EventFn, EventFreeFn};
use crate::table::lock;
use crate::{abi, process, recorder, shortcuts};

/// Further events are dropped until these have been raised.
const MOST_QUEUED: usize = 1 << 16;
/// The index of the only source.
pub const SOURCE: i32 = 0;

/// From the least demanding on. A *level* is an index here.
pub const SAFETIES: [i32; 4] = [
    abi::MPI_T_CB_REQUIRE_NONE,
    abi::MPI_T_CB_REQUIRE_MPI_RESTRICTED,
    abi::MPI_T_CB_REQUIRE_THREAD_SAFE,
    abi::MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
];
const UNRESTRICTED: usize = 0;
const RESTRICTED: usize = 1;

pub struct Registration {
    kind: EventKind,
    /// The context and the peers of its communicator, if it is bound to one.
    comm: Option<(u64, Group)>,
    /// By level, with the tool's data.
    pub callbacks: [(EventFn, usize); SAFETIES.len()],
    on_dropped: EventDroppedFn,
    /// The events that were dropped before those in the queue, and after them.
    dropped_earlier: i64,
    dropped_later: i64,
}

/// An event as its callback can read it.
#[derive(Clone, Copy)]
pub struct Instance {
    pub timestamp: i64,
    pub peer: i32,
    pub tag: i32,
    pub bytes: i64,
    pub context: u64,
    pub id: i64,
}

enum News {
    Event { event: Event, timestamp: i64 },
    Dropped(i64),
}

/// The callback that is under way.
struct Running {
    registration: usize,
    /// With its handle. A dropped handler has none.
    instance: Option<(usize, Instance)>,
    /// What to call afterwards, if the registration has been freed meanwhile.
    on_freed: (EventFreeFn, usize),
}

struct Registry {
    registrations: BTreeMap<usize, Registration>,
    /// Registrations and instances are numbered from one sequence, so a stale handle finds nothing.
    last_handle: usize,
    last_timestamp: i64,
    queue: Vec<(usize, News)>,
    is_raising: bool,
    running: Option<Running>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    registrations: BTreeMap::new(),
    last_handle: 0,
    last_timestamp: 0,
    queue: Vec::new(),
    is_raising: false,
    running: None,
});
static IS_LISTENING: AtomicBool = AtomicBool::new(false);

impl Registration {
    pub fn new(kind: EventKind, comm: Option<(u64, Group)>) -> Registration {
        let callbacks = Default::default();
        Registration { kind, comm, callbacks, on_dropped: None, dropped_earlier: 0, dropped_later: 0 }
    }

    /// Drops are counted only while there is a handler.
    pub fn set_dropped_handler(&mut self, handler: EventDroppedFn) {
        if self.on_dropped.is_none() || handler.is_none() {
            (self.dropped_earlier, self.dropped_later) = (0, 0);
        }
        self.on_dropped = handler;
    }

    /// The least demanding one that is fit for that level.
    fn callback(&self, level: usize) -> Option<(extern "C" fn(usize, usize, i32, usize), usize)> {
        self.callbacks[level..].iter().find_map(|&(function, data)| Some((function?, data)))
    }

    fn is_active(&self) -> bool {
        self.callback(UNRESTRICTED).is_some()
    }

    fn wants(&self, event: &Event) -> bool {
        let is_ours = self.comm.as_ref().is_none_or(|&(context, _)| context == event.envelope.context);
        self.kind == event.kind && is_ours && self.is_active()
    }

    fn instance_of(&self, Event { peer, envelope, len, id, .. }: Event, timestamp: i64) -> Instance {
        let peer = match &self.comm {
            _ if peer == ANYONE => abi::MPI_ANY_SOURCE,
            Some((_, peers)) => peers.rank_of(peer).map_or(abi::MPI_UNDEFINED, |rank| rank as i32),
            None => peer as i32,
        };
        let tag = if envelope.tag == ANY_TAG { abi::MPI_ANY_TAG } else { envelope.tag };
        Instance { timestamp, peer, tag, bytes: len as i64, context: envelope.context, id: id as i64 }
    }
}

impl Registry {
    fn next_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }

    /// It does not go back, even after a restart on another host.
    fn now(&mut self) -> i64 {
        self.last_timestamp = self.last_timestamp.max(host::nanoseconds() as i64);
        self.last_timestamp
    }

    /// All that is due, in the order in which it happened.
    fn take_news(&mut self) -> Vec<(usize, News)> {
        let mut drops = |count: fn(&mut Registration) -> &mut i64| -> Vec<_> {
            let counts =
                self.registrations.iter_mut().map(|(&handle, it)| (handle, std::mem::take(count(it))));
            counts
                .filter(|&(_, count)| count > 0)
                .map(|(handle, count)| (handle, News::Dropped(count)))
                .collect()
        };
        let (mut news, later) = (drops(|it| &mut it.dropped_earlier), drops(|it| &mut it.dropped_later));
        news.extend(self.queue.drain(..).chain(later));
        news
    }
}

fn enqueue(event: Event) {
    // The tags below are those of active messages, which are served and not matched.
    if event.envelope.tag < ANY_TAG {
        return;
    }
    let registry = &mut *lock(&REGISTRY);
    let timestamp = registry.now();
    for (&handle, registration) in registry.registrations.iter_mut().filter(|(_, it)| it.wants(&event)) {
        if registry.queue.len() < MOST_QUEUED {
            registry.queue.push((handle, News::Event { event, timestamp }));
        } else {
            registration.dropped_later += 1;
        }
    }
}

/// Raises what is due, unless that is under way. What the callbacks cause in turn waits for the next time.
fn raise_all(level: usize) {
    let mut registry = lock(&REGISTRY);
    if std::mem::replace(&mut registry.is_raising, true) {
        return;
    }
    let all = registry.take_news();
    drop(registry);
    all.into_iter().for_each(|(handle, news)| _ = raise(handle, news, level));
    lock(&REGISTRY).is_raising = false;
}

fn raise(handle: usize, news: News, level: usize) -> Option<()> {
    let (mut registry, safety) = (lock(&REGISTRY), SAFETIES[level]);
    let (number, registration) = (registry.next_handle(), registry.registrations.get_mut(&handle)?);
    let Some((callback, data)) = registration.callback(level) else {
        registration.dropped_earlier += if let News::Dropped(count) = news { count } else { 1 };
        return None;
    };
    let begin = |mut registry: std::sync::MutexGuard<Registry>, instance| {
        registry.running = Some(Running { registration: handle, instance, on_freed: (None, 0) })
    };
    match news {
        News::Event { event, timestamp } => {
            let instance = registration.instance_of(event, timestamp);
            begin(registry, Some((number, instance)));
            callback(number, handle, safety, data);
        }
        News::Dropped(count) => {
            let handler = registration.on_dropped?;
            begin(registry, None);
            handler(count, handle, SOURCE, safety, data);
        }
    }
    let (on_freed, data) = lock(&REGISTRY).running.take()?.on_freed;
    on_freed.map(|on_freed| on_freed(handle, safety, data))
}

/// Has the engine and the entry points attend to events, for as long as some registration has a callback.
fn review() {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let is_wanted = lock(&REGISTRY).registrations.values().any(Registration::is_active);
    if IS_LISTENING.swap(is_wanted, Ordering::Relaxed) != is_wanted {
        recorder::set_on_for_tool(is_wanted);
        shortcuts::look_up_world();
        process::set_listener(is_wanted.then_some(enqueue as Listener));
    }
}

pub fn now() -> i64 {
    lock(&REGISTRY).now()
}

pub fn register(registration: Registration) -> usize {
    let mut registry = lock(&REGISTRY);
    let handle = registry.next_handle();
    registry.registrations.insert(handle, registration);
    handle
}

pub fn is_registered(handle: usize) -> bool {
    lock(&REGISTRY).registrations.contains_key(&handle)
}

/// `None` if there is no such registration.
pub fn change(handle: usize, change: impl FnOnce(&mut Registration)) -> Option<()> {
    change(lock(&REGISTRY).registrations.get_mut(&handle)?);
    review();
    Some(())
}

/// Calls `on_freed` now, or else when the registration's callback that is under way has returned.
pub fn free(handle: usize, on_freed: EventFreeFn, data: usize) -> Option<()> {
    is_registered(handle).then(|| raise_all(UNRESTRICTED))?;
    let mut registry = lock(&REGISTRY);
    registry.registrations.remove(&handle)?;
    let running = registry.running.as_mut().filter(|running| running.registration == handle);
    let is_put_off = running.map(|running| running.on_freed = (on_freed, data)).is_some();
    drop(registry);
    review();
    on_freed.filter(|_| !is_put_off).inspect(|on_freed| on_freed(handle, SAFETIES[UNRESTRICTED], data));
    Some(())
}

/// Ends all registrations, and calls nothing.
pub fn forget_all() {
    let mut registry = lock(&REGISTRY);
    (registry.registrations, registry.queue) = Default::default();
    drop(registry);
    review();
}

/// It finds one only while its callback runs.
pub fn instance(handle: usize) -> Option<Instance> {
    let (number, instance) = lock(&REGISTRY).running.as_ref()?.instance?;
    (number == handle).then_some(instance)
}

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// It lasts for a call that may communicate. The outermost of a thread raises the events when it ends.
pub struct Visit {
    is_outermost: bool,
}

impl Visit {
    #[inline(never)]
    pub fn begin() -> Visit {
        Visit { is_outermost: IS_LISTENING.load(Ordering::Relaxed) && !IS_INSIDE.replace(true) }
    }
}

impl Drop for Visit {
    #[inline(never)]
    fn drop(&mut self) {
        if self.is_outermost {
            // At the end of `MPI_Finalize`, a callback is no longer free to use MPI.
            let is_in_use = process::running().is_some_and(|runtime| runtime.is_in_use());
            raise_all(if is_in_use { UNRESTRICTED } else { RESTRICTED });
            IS_INSIDE.set(false);
        }
    }
}
