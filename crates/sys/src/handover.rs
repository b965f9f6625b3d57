//! Passing a descriptor to other processes of this user, over an abstract Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg, sockopt::socket_peercred,
};

fn is_same_user(stream: &UnixStream) -> io::Result<bool> {
    Ok(socket_peercred(stream)?.uid == rustix::process::geteuid())
}

pub struct Giver {
    listener: UnixListener,
    name: String,
}

impl Giver {
    pub fn listen() -> io::Result<Giver> {
        let name = format!("rankwire-{:016x}", crate::host::random());
        Ok(Giver { listener: UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns once that many processes have been sent the descriptor.
    pub fn give(self, file: BorrowedFd, mut takers: usize) -> io::Result<()> {
        let files = [file];
        while takers > 0 {
            let (stream, _) = self.listener.accept()?;
            if is_same_user(&stream)? {
                let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
                let mut extra = SendAncillaryBuffer::new(&mut space);
                extra.push(SendAncillaryMessage::ScmRights(&files));
                takers -=
                    sendmsg(&stream, &[IoSlice::new(&[0])], &mut extra, SendFlags::NOSIGNAL).unwrap_or(0);
            }
        }
        Ok(())
    }
}

/// Fetches the descriptor from the [`Giver`] of that name.
pub fn take(name: &str) -> io::Result<OwnedFd> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    if !is_same_user(&stream)? {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(&stream, &mut [IoSliceMut::new(&mut [0])], &mut extra, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = extra.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
