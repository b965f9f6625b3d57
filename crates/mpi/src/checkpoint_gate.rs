//! What keeps an image of this process from being taken now, or ties it to its neighbours.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rankwire_sys::mutex::lock;

/// Most hindrances pass within this time.
const PATIENCE: Duration = Duration::from_millis(50);

struct Gate {
    reasons: Vec<&'static str>,
    is_closed: bool,
}

static GATE: Mutex<Gate> = Mutex::new(Gate { reasons: Vec::new(), is_closed: false });
static CHANGED: Condvar = Condvar::new();
static TIES: AtomicUsize = AtomicUsize::new(0);

fn gate() -> MutexGuard<'static, Gate> {
    lock(&GATE)
}

/// No wave begins while this exists.
pub struct Hindrance(&'static str);

/// Waits for the present wave to end. The reason follows "rank N".
pub fn hinder(reason: &'static str) -> Hindrance {
    let open = CHANGED.wait_while(gate(), |gate| gate.is_closed);
    open.unwrap_or_else(PoisonError::into_inner).reasons.push(reason);
    Hindrance(reason)
}

impl Drop for Hindrance {
    fn drop(&mut self) {
        let mut gate = gate();
        let place = gate.reasons.iter().position(|&reason| reason == self.0);
        place.map(|place| gate.reasons.swap_remove(place));
        if gate.is_closed {
            CHANGED.notify_all();
        }
    }
}

/// No hindrance begins while this exists.
pub struct Closed(());

/// Fails with the reason of a hindrance that does not pass.
pub fn close() -> Result<Closed, &'static str> {
    let (closed, mut gate) = (Closed(()), gate());
    gate.is_closed = true;
    let waited = CHANGED.wait_timeout_while(gate, PATIENCE, |gate| !gate.reasons.is_empty());
    let reason = waited.unwrap_or_else(PoisonError::into_inner).0.reasons.first().copied();
    reason.map_or(Ok(closed), Err)
}

impl Drop for Closed {
    fn drop(&mut self) {
        gate().is_closed = false;
        CHANGED.notify_all();
    }
}

/// While this exists, a restart keeps us on one host with those of our clique that are on ours now.
pub struct Tie(());

pub fn tie() -> Tie {
    let _between_waves = hinder("is sharing memory");
    TIES.fetch_add(1, Ordering::Relaxed);
    Tie(())
}

impl Drop for Tie {
    fn drop(&mut self) {
        TIES.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Ask while the gate is closed.
pub fn is_tied() -> bool {
    TIES.load(Ordering::Relaxed) > 0
}
