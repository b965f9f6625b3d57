//! Reading a call's requests, flags and statuses behind the program's pointers.
//!
//! # Safety
//! The contract is that of [`crate::roles`]: a pointer that is not null is valid for all that the standard
//! lets the call do with it.

use rankwire_mpi::recorder::{Pending, RequestKey};

use super::call::{Call, bytes, receipt};
use crate::abi::{MPI_STATUS_IGNORE, RawHandle, RawStatus, inward};
use crate::objects::comm;

unsafe fn item<T: Copy>(array: *const T, index: usize) -> Option<T> {
    // SAFETY: the contract.
    (!array.is_null()).then(|| unsafe { array.add(index).read() })
}

pub unsafe fn request_at(requests: *const RawHandle, index: usize) -> Option<u32> {
    // SAFETY: the same contract.
    unsafe { item(requests, index).map(|handle| inward(handle as _)) }
}

pub unsafe fn file_at(file: *const u64) -> Option<u32> {
    // SAFETY: the same contract.
    unsafe { item(file, 0).map(|handle| inward(handle)) }
}

pub unsafe fn is_set(flag: *const i32) -> bool {
    // SAFETY: the same contract.
    unsafe { item(flag, 0) }.is_some_and(|flag| flag != 0)
}

/// The mean length of a collective's blocks. `counts` has one for each peer, or else for each member of the local group.
#[inline(never)]
pub unsafe fn mean_block<T: Copy + Into<i64>>(
    counts: *const T,
    datatype: u32,
    comm: u32,
    of_peers: bool,
) -> Option<u64> {
    let len = comm::find(comm).map(|comm| if of_peers { comm.peers().len() } else { comm.size() })?;
    // SAFETY: the same contract.
    let counts = (0..len).filter_map(|rank| unsafe { item(counts, rank) });
    bytes(counts.map(Into::into).fold(0, i64::saturating_add), datatype).checked_div(len as u64)
}

/// The program's statuses, or ours if it ignores them. Only a status says where a message came from.
pub struct Statuses {
    first: *mut RawStatus,
    _own: Vec<RawStatus>,
}

impl Statuses {
    pub fn new(given: *mut u8, needed: usize) -> Statuses {
        if needed == 0 || given.addr() != MPI_STATUS_IGNORE as usize {
            return Statuses { first: given.cast(), _own: Vec::new() };
        }
        let mut own = vec![RawStatus::default(); needed];
        Statuses { first: own.as_mut_ptr(), _own: own }
    }

    /// What to pass to the call.
    pub fn pointer(&self) -> *mut u8 {
        self.first.cast()
    }

    /// The call must have set that status.
    pub unsafe fn get(&self, index: usize) -> Option<RawStatus> {
        // SAFETY: the same contract, or else they are our own.
        (self.first.addr() != MPI_STATUS_IGNORE as usize).then(|| unsafe { item(self.first, index) })?
    }
}

/// A wait or a test. It looks at the requests beforehand, since the call overwrites those that end.
pub struct Completion {
    /// By their place in the call's array.
    pending: Vec<(usize, RequestKey, Pending)>,
    count: usize,
    pub statuses: Statuses,
}

impl Completion {
    #[inline(never)]
    pub unsafe fn new(call: &Call, count: i32, requests: *const RawHandle, statuses: *mut u8) -> Completion {
        let count = count.max(0) as usize;
        // SAFETY: the same contract.
        let requests = (0..count).map_while(|index| unsafe { request_at(requests, index) });
        let pending = call.0.pending(&mut requests.map(RequestKey::from));
        let statuses = Statuses::new(statuses, if pending.is_empty() { 0 } else { count });
        Completion { pending, count, statuses }
    }

    /// Each pointer is null if the call has no such output.
    #[inline(never)]
    pub unsafe fn finish(&self, call: &mut Call, outcount: *const i32, indices: *const i32) {
        if self.pending.is_empty() {
            return;
        }
        let without_count = if indices.is_null() { self.count } else { 1 };
        // SAFETY: the same contract. `MPI_UNDEFINED` is negative.
        let ended = unsafe { item(outcount, 0) }.map_or(without_count, |count| count.max(0) as usize);
        for place in 0..ended {
            // SAFETY: the call has set that many of each.
            let (index, status) = unsafe { (item(indices, place), self.statuses.get(place)) };
            let index = index.map_or(place, |index| index as usize);
            if let Ok(found) = self.pending.binary_search_by_key(&index, |pending| pending.0) {
                let (_, request, pending) = &self.pending[found];
                call.0.completed(*request, pending, status.and_then(receipt));
            }
        }
    }
}
