//! A domain, and an endpoint and memory regions in it.

use std::ffi::c_int;
use std::io;
use std::ptr::{null, null_mut};

use super::abi::*;
use super::library::{check, failure};
use super::monitor::refuse_hooks;
use super::object::Object;
use super::offer::{Offer, Terms};
use rankwire_sys::host;

/// More than any provider's endpoint name takes.
const NAME_ROOM: usize = 512;

/// How a peer names the first byte of a region.
#[derive(Clone, Copy)]
pub struct Remote {
    pub address: u64,
    pub key: u64,
}

pub struct MemoryRegion {
    _object: Object<fid_mr>,
    pub local: Any,
    pub remote: Remote,
}

pub struct Domain {
    table: Object<fid_av>,
    pub object: Object<fid_domain>,
    pub fabric: Object<fid_fabric>,
    pub terms: Terms,
}

impl Domain {
    /// The table of addresses grows if there are more `peers`.
    pub fn open(offer: &Offer, peers: usize) -> io::Result<Domain> {
        refuse_hooks(offer.info.1);
        let info = offer.info.as_ptr();
        let mut attributes = fi_av_attr {
            r#type: offer.terms.table_kind,
            rx_ctx_bits: 0,
            count: peers,
            ep_per_node: 0,
            name: null(),
            map_addr: null_mut(),
            flags: 0,
        };
        // SAFETY: each call opens an object in an open one, by a description from the library.
        unsafe {
            let fabric =
                Object::open("fi_fabric", |new| (offer.info.1.fabric)((*info).fabric_attr, new, null_mut()))?;
            let parent = fabric.as_ptr();
            let object =
                Object::open("fi_domain", |new| ((*(*parent).ops).domain)(parent, info, new, null_mut()))?;
            let parent = object.as_ptr();
            let table = Object::open("fi_av_open", |new| {
                ((*(*parent).ops).av_open)(parent, &mut attributes, new, null_mut())
            })?;
            Ok(Domain { table, object, fabric, terms: offer.terms })
        }
    }

    pub fn asks_for(&self, memory_mode: c_int) -> bool {
        self.terms.memory_modes & memory_mode != 0
    }

    /// An enabled endpoint, and its name.
    pub fn endpoint(&self, offer: &Offer, queue: &Object<fid_cq>) -> io::Result<(Object<fid_ep>, Vec<u8>)> {
        let (domain, info) = (self.object.as_ptr(), offer.info.as_ptr());
        // SAFETY: the domain is open, and was made from that description.
        let endpoint = unsafe {
            Object::open("fi_endpoint", |new| ((*(*domain).ops).endpoint)(domain, info, new, null_mut()))?
        };
        endpoint.bind(&self.table, 0)?;
        endpoint.bind(queue, FI_SEND | FI_RECV)?;
        endpoint.enable()?;
        let (mut name, mut len) = (vec![0; NAME_ROOM], NAME_ROOM);
        // SAFETY: the endpoint is open, and the name has that much room.
        let result =
            unsafe { ((*(*endpoint.as_ptr()).cm).getname)(endpoint.fid(), name.as_mut_ptr(), &mut len) };
        check("fi_getname", result)?;
        name.truncate(len);
        Ok((endpoint, name))
    }

    pub fn insert(&self, name: &[u8]) -> io::Result<u64> {
        // The provider takes no length, and reads as much as the name's format implies.
        let mut padded = name.to_vec();
        padded.resize(name.len() + NAME_ROOM, 0);
        let (table, mut address) = (self.table.as_ptr(), FI_ADDR_UNSPEC);
        // SAFETY: the table is open, and there is one name and room for one address.
        match unsafe { ((*(*table).ops).insert)(table, padded.as_ptr(), 1, &mut address, 0, null_mut()) } {
            1 => Ok(address),
            0 => Err(failure("fi_av_insert", libc::EINVAL)),
            result => Err(failure("fi_av_insert", result.saturating_neg())),
        }
    }

    /// # Safety
    /// The memory stays mapped while the region is open, and may be used as `access` says.
    pub unsafe fn register(
        &self,
        endpoint: &Object<fid_ep>,
        memory: *mut [u8],
        access: u64,
    ) -> io::Result<MemoryRegion> {
        let (domain, start, len) = (self.object.fid(), memory.cast(), memory.len());
        let key_bits = if (1..8).contains(&self.terms.key_size) { 8 * self.terms.key_size } else { 63 };
        // SAFETY: the domain is open, and the caller vouches for the memory.
        let object = unsafe {
            let register = (*(*self.object.as_ptr()).mr).reg;
            Object::open("fi_mr_reg", |new| {
                // A random key may be in use. A provider that makes its own keys ignores it.
                let keys = (0..8).map(|_| host::random() >> (64 - key_bits));
                let mut results =
                    keys.map(|key| register(domain, start, len, access, 0, key, 0, new, null_mut()));
                results.find(|&result| result != -FI_ENOKEY).unwrap_or(-FI_ENOKEY)
            })?
        };
        if self.asks_for(FI_MR_ENDPOINT) {
            object.bind(endpoint, 0)?;
            object.enable()?;
        }
        // SAFETY: the region is open and enabled, so its key is final.
        let (local, key) = unsafe { ((*object.as_ptr()).mem_desc, (*object.as_ptr()).key) };
        let address = if self.asks_for(FI_MR_VIRT_ADDR) { start.addr() as u64 } else { 0 };
        Ok(MemoryRegion { _object: object, local, remote: Remote { address, key } })
    }
}
