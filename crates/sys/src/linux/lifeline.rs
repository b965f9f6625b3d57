//! A socket between an agent and a rank that carries short messages, each with at most one descriptor.
//!
//! No call allocates, for the rank's other threads may be stopped inside the allocator.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};

pub struct Lifeline(OwnedFd);

impl Lifeline {
    pub fn pair() -> io::Result<(Lifeline, OwnedFd)> {
        let (ours, theirs) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Lifeline(ours), theirs))
    }

    /// Takes over that descriptor, if it is one that our parent has left us.
    pub fn adopt(number: RawFd) -> Option<Lifeline> {
        crate::process::adopt(number, SocketType::SEQPACKET).map(Lifeline)
    }

    pub fn send(&self, bytes: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
        send_with(self.0.as_fd(), bytes, file).map_err(io::Error::from)
    }

    /// Whether `receive` would return at once, now or within that time.
    pub fn is_readable(&self, patience: Duration) -> bool {
        use rustix::event::{PollFd, PollFlags, poll};
        let patience = patience.try_into().ok();
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], patience.as_ref()))
            != Ok(0)
    }

    /// Waits for a message, and returns its length.
    pub fn receive(&self, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
        receive_with(self.0.as_fd(), bytes)
    }
}

pub(crate) fn send_with(
    socket: BorrowedFd,
    bytes: &[u8],
    file: Option<BorrowedFd>,
) -> rustix::io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        extra.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    rustix::io::retry_on_intr(|| sendmsg(socket, &[IoSlice::new(bytes)], &mut extra, SendFlags::NOSIGNAL))
        .map(drop)
}

/// The end of the socket is an error.
pub(crate) fn receive_with(socket: BorrowedFd, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut extra, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = extra.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    if received.bytes == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok((received.bytes, file)) }
}
