//! Sleeping on a doorbell and on sockets at once.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Armed, Doorbell, GRACE, TURN};
use crate::socket::{Kind, Socket, await_any};
use crate::sync::Ordering;

/// A sender that is stopped between its ring and its knock delays the sleeper by this much.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A socket that gets a datagram whenever the bell rings for its sleeper.
pub struct Knocker {
    number: u64,
    /// Locked by the thread that sleeps on it.
    socket: Mutex<Socket>,
}

fn name(number: u64) -> String {
    format!("rankwire-bell-{number:016x}")
}

impl Knocker {
    pub fn new() -> io::Result<Knocker> {
        let number = crate::host::random() | 1;
        Ok(Knocker { number, socket: Mutex::new(Socket::listen(Kind::Datagrams, &name(number))?) })
    }
}

impl Doorbell {
    /// Like [`Doorbell::sleep`], but it also returns once a source is readable, or after `longest`.
    pub fn sleep_watching(&self, armed: Armed, knocker: &Knocker, sources: &[OwnedFd], longest: Duration) {
        let Ok(socket) = knocker.socket.try_lock() else {
            return self.sleep_within(armed, Some(longest.min(LONGEST_SLEEP)));
        };
        let is_silent = self.name_knocker(knocker.number, &armed);
        let start = Instant::now();
        if is_silent {
            let sources = sources.iter().map(AsFd::as_fd);
            await_any(
                sources.chain([socket.as_fd()]),
                longest.min(if armed.needs_grace() { GRACE } else { LONGEST_SLEEP }),
            );
        }
        self.knocker.store(0, Ordering::Relaxed);
        while socket.receive(&mut [0]).is_ok() {}
        drop(socket);
        // One of the threads that sleep on the futex must take over the watch.
        if armed.needs_grace() && start.elapsed() >= GRACE {
            // A ring would disarm the bell, and no sleep would ever be a long one.
            self.settle(armed);
            self.futex.word.fetch_add(TURN, Ordering::Relaxed);
            self.futex.wake();
        } else {
            self.ring();
        }
    }

    pub(super) fn knock(&self) {
        if let Some(number) = self.named_knocker() {
            // If the socket is full or gone, its sleeper is awake.
            let _ = Socket::connect(Kind::Datagrams, &name(number)).and_then(|socket| socket.send(&[0]));
        }
    }
}
