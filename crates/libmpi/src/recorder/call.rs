//! One call, in terms of handles and C's statuses.

use rankwire_mpi::recorder::{self, Function, Outgoing, Receipt, Receive, RequestKey, Traffic};

use crate::abi::{self, RawStatus};
use crate::codes;
use crate::objects::file::FILES;
use crate::objects::window::WINDOWS;
use crate::objects::{comm, datatype};

/// The length of a buffer. The call itself refuses bad arguments.
#[inline(never)]
pub fn bytes(count: i64, datatype: u32) -> u64 {
    let size = datatype::find(datatype).map_or(0, |found| found.datatype.size());
    (count.max(0) as u64).saturating_mul(size as u64)
}

/// The same for a rank's own block in a collective, unless that is in place.
#[inline(never)]
pub fn block(buffer: *mut u8, count: i64, datatype: u32) -> Option<u64> {
    (buffer.addr() != abi::MPI_IN_PLACE as usize).then(|| bytes(count, datatype))
}

pub(super) fn receipt(status: RawStatus) -> Option<Receipt> {
    (!status.is_cancelled()).then(|| Receipt {
        source: status.source,
        tag: status.tag,
        bytes: status.bytes() as u64,
    })
}

/// Hundreds of entry points use its methods, so none of them is inlined.
pub struct Call(pub(super) recorder::Call);

impl Call {
    #[inline(never)]
    pub fn begin(function: &'static Function, comm: Option<u32>) -> Call {
        Call(recorder::Call::begin(function, comm.and_then(comm::find).as_deref().map(|comm| &***comm)))
    }

    #[inline(never)]
    pub fn message(&self, dest: i32, tag: Option<i32>, bytes: u64) -> Option<Outgoing> {
        self.0.message(dest, tag, bytes)
    }

    #[inline(never)]
    pub fn access(&self, window: u32, target: i32, bytes: u64) -> Option<Outgoing> {
        self.0.access(WINDOWS.get(window)?.comm().group(), target, bytes)
    }

    #[inline(never)]
    pub fn receive(&self, source: i32, tag: i32) -> Option<Receive> {
        self.0.receive(source, tag).filter(|_| source != abi::MPI_PROC_NULL)
    }

    /// The context of those who make a collective call on that object. Ask before the call, which may free it.
    #[inline(never)]
    pub fn members_of_comm(&self, comm: Option<u32>) -> Option<u64> {
        Some(comm::find(comm?)?.context())
    }

    #[inline(never)]
    pub fn members_of_win(&self, window: Option<u32>) -> Option<u64> {
        Some(WINDOWS.get(window?)?.comm().context())
    }

    #[inline(never)]
    pub fn members_of_file(&self, file: Option<u32>) -> Option<u64> {
        Some(FILES.get(file?)?.core.comm().context())
    }

    /// Stops the clock, and says whether the call has done its work and set its outputs.
    #[inline(never)]
    pub fn returned(&mut self, code: i32) -> bool {
        self.0.stop();
        code == abi::MPI_SUCCESS
            || matches!(codes::class_of(code), Ok(abi::MPI_ERR_TRUNCATE | abi::MPI_ERR_IN_STATUS))
    }

    #[inline(never)]
    pub fn met(&mut self, members: Option<u64>, request: Option<u32>) {
        members.into_iter().for_each(|context| self.0.met(context, request.map(RequestKey::from)));
    }

    #[inline(never)]
    pub fn moved_together(&mut self, bytes: Option<u64>) {
        bytes.into_iter().for_each(|bytes| self.0.moved(Traffic::Collective, bytes));
    }

    #[inline(never)]
    pub fn accessed_file(&mut self, bytes: u64) {
        self.0.moved(Traffic::File, bytes);
    }

    #[inline(never)]
    pub fn sent(&mut self, message: Option<Outgoing>, request: Option<u32>) {
        message.into_iter().for_each(|message| self.0.sent(message, request.map(RequestKey::from)));
    }

    #[inline(never)]
    pub fn received(&mut self, receive: Option<Receive>, status: Option<RawStatus>) {
        if let Some((receive, receipt)) = receive.zip(status.and_then(receipt)) {
            self.0.received(&receive, receipt);
        }
    }

    #[inline(never)]
    pub fn probed(&mut self, receive: Option<Receive>, status: Option<RawStatus>) {
        if let Some((receive, receipt)) = receive.zip(status.and_then(receipt)) {
            self.0.probed(&receive, receipt);
        }
    }

    #[inline(never)]
    pub fn posted(&mut self, request: Option<u32>, receive: Option<Receive>) {
        request.zip(receive).into_iter().for_each(|(request, it)| self.0.posted(request.into(), it));
    }

    #[inline(never)]
    pub fn planned_send(&self, request: Option<u32>, message: Option<Outgoing>) {
        request.zip(message).into_iter().for_each(|(request, it)| self.0.planned_send(request.into(), it));
    }

    #[inline(never)]
    pub fn planned_receive(&self, request: Option<u32>, receive: Option<Receive>) {
        request.zip(receive).into_iter().for_each(|(request, it)| self.0.planned_receive(request.into(), it));
    }

    #[inline(never)]
    pub fn planned_collective(&self, request: Option<u32>, bytes: Option<u64>) {
        request
            .zip(bytes)
            .into_iter()
            .for_each(|(request, it)| self.0.planned_collective(request.into(), it));
    }

    #[inline(never)]
    pub fn started(&mut self, request: Option<u32>) {
        request.into_iter().for_each(|request| self.0.started(request.into()));
    }

    #[inline(never)]
    pub fn cancelled(&self, request: Option<u32>) {
        request.into_iter().for_each(|request| recorder::cancelled(request.into()));
    }

    /// It comes before the call.
    #[inline(never)]
    pub fn frees(&self, request: Option<u32>) {
        request.into_iter().for_each(|request| recorder::forget_request(request.into()));
    }

    #[inline(never)]
    pub fn finalized(&self) {
        self.0.finalized();
    }

    #[inline(never)]
    pub fn end(mut self) {
        self.0.end();
    }
}
