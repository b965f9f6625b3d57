//! Waiting for many sockets at once.

use std::io;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Socket;

const EVENTS_PER_LOOK: usize = 64;

/// Tells which of many sockets want attention, by their tokens. It is itself readable while one does.
#[derive(Clone)]
pub struct Watcher(Arc<OwnedFd>);

/// A socket that is reported while it has something to read or accept, or its other end is closed.
pub struct Watched {
    socket: Socket,
    watcher: Watcher,
    token: u64,
    wants_room: bool,
    is_hidden: bool,
}

impl Watcher {
    pub fn new() -> io::Result<Watcher> {
        Ok(Watcher(Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?)))
    }

    pub fn watch(&self, socket: Socket, token: u64) -> io::Result<Watched> {
        epoll::add(self, &socket, EventData::new_u64(token), EventFlags::IN)?;
        Ok(Watched { socket, watcher: self.clone(), token, wants_room: false, is_hidden: false })
    }

    /// Adds the tokens of some of the sockets that want attention now.
    pub fn find_ready(&self, tokens: &mut Vec<u64>) {
        let mut events = [MaybeUninit::<epoll::Event>::uninit(); EVENTS_PER_LOOK];
        let (epoll, room) = (self.0.as_raw_fd() as usize, events.as_mut_ptr());
        let (timeout, mask, mask_size) = (0usize, ptr::null::<libc::sigset_t>(), 0usize);
        // rustix leaves the mask's size unset, which Valgrind reports.
        // SAFETY: the kernel writes at most that many events, and `Event` has its layout.
        let found = unsafe {
            libc::syscall(libc::SYS_epoll_pwait, epoll, room, EVENTS_PER_LOOK, timeout, mask, mask_size)
        };
        // With no time to wait, there is nothing that could fail.
        let ready = &events[..found.max(0) as usize];
        // SAFETY: the kernel has written these.
        tokens.extend(ready.iter().map(|event| unsafe { event.assume_init() }.data.u64()));
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Watched {
    /// Whether to report the socket also while it has room to send.
    pub fn want_room(&mut self, wanted: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.wants_room, wanted) == wanted { Ok(()) } else { self.update() }
    }

    pub fn wants_room(&self) -> bool {
        self.wants_room
    }

    pub fn change_token(&mut self, token: u64) -> io::Result<()> {
        self.token = token;
        self.update()
    }

    /// Nothing is reported of it until [`Watched::reveal`].
    pub fn hide(&mut self) {
        self.is_hidden |= epoll::delete(&self.watcher, &self.socket).is_ok();
    }

    /// It fails only for want of memory.
    pub fn reveal(&mut self) -> io::Result<()> {
        if self.is_hidden {
            epoll::add(&self.watcher, &self.socket, EventData::new_u64(self.token), self.events())?;
            self.is_hidden = false;
        }
        Ok(())
    }

    fn events(&self) -> EventFlags {
        if self.wants_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN }
    }

    fn update(&self) -> io::Result<()> {
        if !self.is_hidden {
            epoll::modify(&self.watcher, &self.socket, EventData::new_u64(self.token), self.events())?;
        }
        Ok(())
    }
}

impl Deref for Watched {
    type Target = Socket;

    fn deref(&self) -> &Socket {
        &self.socket
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        // Closing alone would not end the reports while a forked child has a copy.
        let _ = epoll::delete(&self.watcher, &self.socket);
    }
}

/// Sleeps until one of them is readable, for at most that long. A signal may end it early.
pub fn await_any<'a>(sources: impl IntoIterator<Item = BorrowedFd<'a>>, longest: Duration) {
    let timeout = Timespec { tv_sec: longest.as_secs() as i64, tv_nsec: longest.subsec_nanos().into() };
    let mut sources: Vec<_> =
        sources.into_iter().map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
    let _ = poll(&mut sources, Some(&timeout));
}
