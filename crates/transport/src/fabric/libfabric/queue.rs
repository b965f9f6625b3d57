//! The completion queue, and sleeping on it.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::{io, mem};

use rankwire_tuning::fixed::fabric::BATCH;

use super::abi::*;
use super::alarms::Alarms;
use super::domain::Domain;
use super::library::failure;
use super::object::Object;

pub struct Completion {
    pub context: Any,
    pub flags: u64,
    /// The sender's, if the flags say that there is any.
    pub data: u64,
    /// The length of a received message, or the code of an error.
    pub outcome: Result<usize, c_int>,
}

pub struct Queue {
    pub object: Object<fid_cq>,
    pub alarms: Alarms,
    batch: Vec<fi_cq_data_entry>,
    /// So many of those have been handed out.
    taken: usize,
    error: Option<Completion>,
}

impl Queue {
    /// It has alarms if those are wanted and the provider has any. With `lists_alarms` it tries for a list of them, since a
    /// single one is an epoll set, which every message that comes over a socket must pass through.
    pub fn open(domain: &Domain, wants_alarm: bool, lists_alarms: bool) -> io::Result<Queue> {
        let open = |wait_obj| {
            // SAFETY: all zeroes is the default. The second is room for fields that later releases add.
            let mut attributes: [fi_cq_attr; 2] = unsafe { mem::zeroed() };
            let [first, _] = &mut attributes;
            // A size would replace the provider's own, and `cxi` does not survive an overflow.
            (first.format, first.wait_obj) = (FI_CQ_FORMAT_DATA, wait_obj);
            let domain = domain.object.as_ptr();
            // SAFETY: the domain is open.
            let object = unsafe {
                Object::open("fi_cq_open", |new| {
                    ((*(*domain).ops).cq_open)(domain, attributes.as_mut_ptr(), new, null_mut())
                })
            };
            object.map(|object| Queue {
                object,
                alarms: Alarms::default(),
                batch: Vec::with_capacity(BATCH),
                taken: 0,
                error: None,
            })
        };
        let with_alarms = |kind, find: fn(&Object<fid_cq>) -> Option<Alarms>| {
            let queue = open(kind).ok()?;
            Some(Queue { alarms: find(&queue.object)?, ..queue })
        };
        let listed =
            (wants_alarm && lists_alarms).then(|| with_alarms(FI_WAIT_POLLFD, Alarms::listed)).flatten();
        let single = || wants_alarm.then(|| with_alarms(FI_WAIT_FD, Alarms::single))?;
        listed.or_else(single).map_or_else(|| open(FI_WAIT_NONE), Ok)
    }

    /// Reads a batch or an error, and returns how many completions that is. `next` must have handed out all
    /// earlier ones. This is also what drives a provider that has no thread.
    #[inline]
    pub fn read(&mut self) -> io::Result<usize> {
        self.batch.clear();
        self.taken = 0;
        let queue = self.object.as_ptr();
        // SAFETY: the queue is open, and the batch has room for that many entries of its format.
        match unsafe { ((*(*queue).ops).read)(queue, self.batch.as_mut_ptr(), BATCH) } as c_int {
            // SAFETY: it has written them.
            count @ 0.. => unsafe { self.batch.set_len(count as usize) },
            result if result == -FI_EAGAIN || result == -libc::EINTR => {}
            result if result == -FI_EAVAIL => self.error = self.next_error(),
            result => return Err(failure("fi_cq_read", -result)),
        }
        Ok(self.batch.len() + usize::from(self.error.is_some()))
    }

    pub fn next(&mut self) -> Option<Completion> {
        let Some(entry) = self.batch.get(self.taken) else { return self.error.take() };
        self.taken += 1;
        Some(Completion {
            context: entry.op_context,
            flags: entry.flags,
            data: entry.data,
            outcome: Ok(entry.len),
        })
    }

    #[cold]
    fn next_error(&mut self) -> Option<Completion> {
        let queue = self.object.as_ptr();
        // SAFETY: the queue is open, and all zeroes is an entry that asks for no details. The second
        // entry is room for the fields that later releases have added.
        let (result, [entry, _]) = unsafe {
            let mut entries: [fi_cq_err_entry; 2] = mem::zeroed();
            (((*(*queue).ops).readerr)(queue, entries.as_mut_ptr(), 0), entries)
        };
        let outcome = Err(entry.err.saturating_abs());
        (result > 0).then_some(Completion { context: entry.op_context, flags: entry.flags, data: 0, outcome })
    }

    /// Whether an alarm will ring for the next completion, or `None` if they cannot be relied on.
    pub fn arm(&mut self, domain: &Domain) -> Option<bool> {
        self.alarms.are_complete(&self.object).then_some(())?;
        let fabric = domain.fabric.as_ptr();
        // SAFETY: both are open, and the queue has a wait object.
        match unsafe { (*(*fabric).ops).trywait?(fabric, &mut self.object.fid(), 1) } {
            0 => Some(true),
            result if result == -FI_EAGAIN => Some(false),
            _ => None,
        }
    }
}
