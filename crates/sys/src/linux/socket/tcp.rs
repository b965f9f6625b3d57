//! TCP sockets, and this machine's addresses.

use std::ffi::c_int;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use if_addrs::IfAddr;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType, sockopt};

use super::{FLAGS, Socket, open};

/// How long the kernel keeps a connection that has said nothing from `accept`.
const DEFERRAL_SECONDS: c_int = 10;
const KEEPALIVE_PROBES: c_int = 5;
/// Since Linux 6.15.
const TCP_RTO_MAX_MS: c_int = 44;

pub(super) fn ip_address(address: net::SocketAddrAny) -> Option<SocketAddr> {
    let address = SocketAddr::try_from(address).ok()?;
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

impl Socket {
    fn for_address(address: IpAddr) -> io::Result<Socket> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = Socket(open(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?);
        // Accepted connections inherit it.
        sockopt::set_tcp_nodelay(&socket, true)?;
        Ok(socket)
    }

    /// Listens on every address, for clients that speak first. Returns the port too.
    pub fn listen_tcp() -> io::Result<(Socket, u16)> {
        let bind = |address: IpAddr| {
            let socket = Socket::for_address(address)?;
            if address.is_ipv6() {
                sockopt::set_ipv6_v6only(&socket, false)?;
            }
            net::bind(&socket, &SocketAddr::new(address, 0))?;
            io::Result::Ok(socket)
        };
        // Many clusters have no IPv6 in their kernels.
        let socket = bind(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| bind(Ipv4Addr::UNSPECIFIED.into()))?;
        socket.advise(libc::TCP_DEFER_ACCEPT, DEFERRAL_SECONDS);
        net::listen(&socket, i32::MAX)?;
        let port = SocketAddr::try_from(net::getsockname(&socket)?)?.port();
        Ok((socket, port))
    }

    /// Starts to connect. Sending gives `WouldBlock` until that is done, and then its error, if any.
    pub fn connect_tcp(address: SocketAddr) -> io::Result<Socket> {
        let socket = Socket::for_address(address.ip())?;
        match net::connect(&socket, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
            Err(other) => Err(other.into()),
        }
    }

    /// Has an idle TCP connection fail once the other host has not answered for about that long.
    pub fn keep_alive(&self, timeout: Duration) {
        if timeout == Duration::MAX || self.is_unix() {
            return;
        }
        let seconds = |time: Duration, most| time.as_secs().clamp(1, most) as c_int;
        self.advise(libc::TCP_KEEPIDLE, seconds(timeout / 2, i16::MAX as u64));
        self.advise(libc::TCP_KEEPINTVL, seconds(timeout / 2 / KEEPALIVE_PROBES as u32, i16::MAX as u64));
        self.advise(libc::TCP_KEEPCNT, KEEPALIVE_PROBES);
        // Otherwise the probes of a full receiver grow two minutes apart.
        self.advise(TCP_RTO_MAX_MS, 1000 * seconds(timeout / 4, 120));
        // It fails only if the connection has, which reading will tell.
        let _ = sockopt::set_socket_keepalive(self, true);
    }

    /// Sets a TCP option that we can do without.
    fn advise(&self, option: c_int, value: c_int) {
        let (value, len) = (std::ptr::from_ref(&value).cast(), size_of::<c_int>() as u32);
        // SAFETY: the kernel reads at most `len` bytes.
        unsafe { libc::setsockopt(self.number(), libc::IPPROTO_TCP, option, value, len) };
    }

    /// How long the other host has left us without an answer that is overdue. `TCP_USER_TIMEOUT`
    /// would not do, as it also gives up on a process that is merely slow to read.
    pub fn unanswered_for(&self) -> Duration {
        // SAFETY: all zeroes is a valid value of a structure of integers.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let (place, mut len) = (std::ptr::from_mut(&mut info).cast(), size_of::<libc::tcp_info>() as u32);
        // SAFETY: the kernel writes at most `len` bytes. If it fails, the zeroes say that all is well.
        unsafe { libc::getsockopt(self.number(), libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut len) };
        let is_overdue = info.tcpi_retransmits > 1 || info.tcpi_probes > 1;
        Duration::from_millis(if is_overdue { info.tcpi_last_ack_recv.into() } else { 0 })
    }

    /// How many of the bytes that were sent the other host has not acknowledged. That holds after a reset too.
    pub fn unacknowledged(&self) -> usize {
        // If it fails, nothing counts as acknowledged.
        let mut waiting = c_int::MAX;
        // SAFETY: this request writes one int.
        unsafe { libc::ioctl(self.number(), libc::TIOCOUTQ, &mut waiting) };
        waiting as usize
    }

    /// From now on the kernel acknowledges no more data, and closing drops what is unsent. What has come can still be read.
    pub fn sever(&self) {
        // They fail only if the connection has.
        let _ = sockopt::set_socket_linger(self, Some(Duration::ZERO));
        let _ = net::shutdown(self, net::Shutdown::Both);
    }
}

/// One address of a network interface.
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
    prefix_len: u32,
}

impl Interface {
    pub fn shares_subnet_with(&self, other: IpAddr) -> bool {
        let common_bits = match (self.address, other) {
            (IpAddr::V4(ours), IpAddr::V4(theirs)) => (ours.to_bits() ^ theirs.to_bits()).leading_zeros(),
            (IpAddr::V6(ours), IpAddr::V6(theirs)) => (ours.to_bits() ^ theirs.to_bits()).leading_zeros(),
            _ => return false,
        };
        common_bits >= self.prefix_len
    }
}

/// This machine's addresses, but not IPv6's link-local ones, which mean nothing without their link.
pub fn interfaces() -> io::Result<Vec<Interface>> {
    let convert = |found: if_addrs::Interface| {
        let prefix_len = match &found.addr {
            IfAddr::V4(address) => address.prefixlen,
            IfAddr::V6(address) if address.ip.is_unicast_link_local() => return None,
            IfAddr::V6(address) => address.prefixlen,
        };
        Some(Interface { address: found.ip(), name: found.name, prefix_len: prefix_len.into() })
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().filter_map(convert).collect())
}
