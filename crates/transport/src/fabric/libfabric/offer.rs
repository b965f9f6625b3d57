//! The providers and domains that can do what we need, and on what terms.

use std::ffi::c_int;
use std::net::{IpAddr, SocketAddr};
use std::ptr::{NonNull, null, null_mut};
use std::{io, slice};

use super::abi::*;
use super::library::{Library, check, text};
use rankwire_sys::process::keeping_signals;

/// The newest interface whose structures [`super::abi`] describes.
const NEWEST_VERSION: u32 = 1 << 16 | 18;

/// Each operation has a context of the larger kind and vectors that outlive it. Remote completion data may
/// use up a receive. We read no flag of a local completion, and have one endpoint.
const MODES: u64 = FI_CONTEXT
    | FI_CONTEXT2
    | FI_MSG_PREFIX
    | FI_ASYNC_IOV
    | FI_RX_CQ_DATA
    | FI_NOTIFY_FLAGS_ONLY
    | FI_RESTRICTED_COMP;

/// We use no counters, device memory or collectives, so the last three ask nothing of us.
/// `FI_MR_RAW` is left out because a key must fit in 64 bits, and `FI_MR_MMU_NOTIFY` because we cannot
/// know when the pages behind the program's memory change.
const MEMORY_MODES: c_int = FI_MR_LOCAL
    | FI_MR_VIRT_ADDR
    | FI_MR_ALLOCATED
    | FI_MR_PROV_KEY
    | FI_MR_ENDPOINT
    | FI_MR_RMA_EVENT
    | FI_MR_HMEM
    | FI_MR_COLLECTIVE;

/// A list of descriptions that the library has allocated, each with all its attributes.
pub(super) struct Info(NonNull<fi_info>, pub &'static Library);

impl Info {
    /// # Safety
    /// `original` is from the library, or null for a blank description.
    unsafe fn copy(library: &'static Library, original: *const fi_info) -> io::Result<Info> {
        // SAFETY: the caller vouches for it.
        let copy = NonNull::new(unsafe { (library.dupinfo)(original) });
        Ok(Info(copy.ok_or(io::ErrorKind::OutOfMemory)?, library))
    }

    pub fn as_ptr(&self) -> *mut fi_info {
        self.0.as_ptr()
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the list is ours.
        unsafe { (self.1.freeinfo)(self.as_ptr()) }
    }
}

/// What a provider asks of us, and its limits.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// Whether we have asked for `FI_TAGGED`.
    pub has_tags: bool,
    pub memory_modes: c_int,
    pub key_size: usize,
    pub send_prefix: usize,
    pub receive_prefix: usize,
    pub longest_message: usize,
    pub longest_injected: usize,
    pub most_sends: usize,
    pub most_receives: usize,
    pub address_format: u32,
    pub table_kind: c_int,
}

/// One provider's reliable endpoints in one domain.
pub struct Offer {
    /// Such as `verbs;ofi_rxm`.
    pub provider: String,
    /// An adapter or a network interface.
    pub domain: String,
    /// The network that it is on, as far as the provider can tell.
    pub network: String,
    pub address: Option<IpAddr>,
    pub(super) terms: Terms,
    pub(super) info: Info,
}

impl Offer {
    /// The kernel's name for the domain, to which `efa` adds the kind of endpoint.
    pub fn adapter(&self) -> &str {
        self.domain.strip_suffix("-rdm").unwrap_or(&self.domain)
    }

    /// All that `FI_PROVIDER` allows, in libfabric's order of preference.
    pub fn all() -> io::Result<Vec<Offer>> {
        Offer::all_with(false)
    }

    /// The same with tagged messages, if the provider has them. Asking all providers for those would rule some out.
    pub fn with_tags(self) -> Offer {
        let is_same = |other: &Offer| {
            (&other.provider, &other.domain, other.address) == (&self.provider, &self.domain, self.address)
        };
        let offers = Offer::all_with(true).unwrap_or_default();
        offers.into_iter().find(is_same).unwrap_or(self)
    }

    fn all_with(has_tags: bool) -> io::Result<Vec<Offer>> {
        let library = Library::get()?;
        let (hints, mut first) = (hints(library, has_tags)?, null_mut());
        // SAFETY: the hints are whole, and a node and a service are optional.
        let result = keeping_signals(|| unsafe {
            let version = (library.version)().min(NEWEST_VERSION);
            (library.getinfo)(version, null_mut(), null_mut(), 0, hints.as_ptr(), &mut first)
        });
        if result != -FI_ENODATA {
            check("fi_getinfo", result)?;
        }
        let _list = NonNull::new(first).map(|first| Info(first, library));
        let (mut offers, mut next) = (Vec::new(), first);
        while !next.is_null() {
            // SAFETY: it is an entry of the list, which is still there.
            unsafe {
                offers.push(Offer::new(Info::copy(library, next)?, has_tags));
                next = (*next).next;
            }
        }
        Ok(offers)
    }

    fn new(info: Info, has_tags: bool) -> Offer {
        // SAFETY: a description has all its attributes, its names are C strings, and its address has
        // the length that it gives.
        unsafe {
            let all = info.0.as_ref();
            let (domain, endpoint) = (&*all.domain_attr, &*all.ep_attr);
            // A direction with no modes of its own has those of the whole.
            let prefix = |mode: u64| match (if mode == 0 { all.mode } else { mode }) & FI_MSG_PREFIX {
                0 => 0,
                _ => endpoint.msg_prefix_size,
            };
            let is_ip = matches!(all.addr_format, FI_SOCKADDR | FI_SOCKADDR_IN | FI_SOCKADDR_IN6);
            let source = (is_ip && !all.src_addr.is_null())
                .then(|| slice::from_raw_parts(all.src_addr.cast(), all.src_addrlen));
            Offer {
                provider: text((*all.fabric_attr).prov_name),
                domain: text(domain.name),
                network: text((*all.fabric_attr).name),
                address: source.and_then(socket_address).map(|address| address.ip()),
                terms: Terms {
                    has_tags,
                    memory_modes: domain.mr_mode,
                    key_size: domain.mr_key_size,
                    send_prefix: prefix((*all.tx_attr).mode),
                    receive_prefix: prefix((*all.rx_attr).mode),
                    longest_message: endpoint.max_msg_size,
                    longest_injected: (*all.tx_attr).inject_size,
                    most_sends: (*all.tx_attr).size,
                    most_receives: (*all.rx_attr).size,
                    address_format: all.addr_format,
                    table_kind: domain.av_type,
                },
                info,
            }
        }
    }
}

fn hints(library: &'static Library, has_tags: bool) -> io::Result<Info> {
    // SAFETY: a blank description has all its attributes, and is ours alone.
    unsafe {
        let hints = Info::copy(library, null())?;
        let all = &mut *hints.as_ptr();
        all.caps =
            FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
        all.caps |= if has_tags { FI_TAGGED } else { 0 };
        all.mode = MODES;
        (*all.ep_attr).r#type = FI_EP_RDM;
        (*all.tx_attr).op_flags = FI_DELIVERY_COMPLETE;
        (*all.tx_attr).msg_order = FI_ORDER_SAS;
        (*all.rx_attr).msg_order = FI_ORDER_SAS;
        (*all.domain_attr).threading = FI_THREAD_DOMAIN;
        // A message that finds no receive descriptor must wait for one.
        (*all.domain_attr).resource_mgmt = FI_RM_ENABLED;
        (*all.domain_attr).mr_mode = MEMORY_MODES;
        Ok(hints)
    }
}

/// Reads an endpoint's name as a `sockaddr`.
pub fn socket_address(name: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = name.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let address = match c_int::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(*port)))
}
