//! What we need of a vendor's driver.
//!
//! Host and device memory share one space of addresses. Apart from the queries, each call needs a current context.

use std::ops::Range;

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the GPU's driver has failed in {call} with {cause}")]
pub struct Failure {
    pub call: &'static str,
    pub cause: String,
}

/// The driver's name for a context, a stream or a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// What lets another process map an allocation.
pub type IpcHandle = [u8; 64];

/// What the driver knows of an address in device or managed memory.
pub struct Attributes {
    pub context: Handle,
    /// The whole allocation.
    pub range: Range<usize>,
    /// No other allocation of the process has had it, even at the same address.
    pub id: u64,
    pub has_ipc_handle: bool,
    /// Whether the program's synchronous copies there have ended when they return.
    pub is_synchronous: bool,
}

/// One side of a 2-D or 3-D copy.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: usize,
    pub pitch: usize,
    /// The distance between planes, in rows.
    pub height: usize,
}

/// A kernel that we carry, in a form that each driver turns into its own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    /// Copies between two regions in words of that many bytes.
    Copy(usize),
    Reduce(Arithmetic),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arithmetic {
    pub operation: Operation,
    pub number: Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Max,
    Min,
    Sum,
    Prod,
    Land,
    Lor,
    Lxor,
    Band,
    Bor,
    Bxor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    /// Of 1, 2, 4 or 8 bytes.
    Integer {
        size: usize,
        is_signed: bool,
    },
    Real(Real),
    /// Of 32 or 64 bits a part.
    Complex(Real),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Real {
    Binary16,
    Bfloat16,
    Binary32,
    Binary64,
}

impl Number {
    /// The bytes of a value, or of each part of a complex one. A kernel needs its arrays aligned to that.
    pub fn word(self) -> usize {
        match self {
            Number::Integer { size, .. } => size,
            Number::Real(real) | Number::Complex(real) => match real {
                Real::Binary16 | Real::Bfloat16 => 2,
                Real::Binary32 => 4,
                Real::Binary64 => 8,
            },
        }
    }
}

/// Only the queries, the contexts, the streams and [`Driver::copy`] must work. Where another call fails, we do without.
pub trait Driver: Send + Sync {
    fn is_started(&self) -> bool;
    /// `None` for host memory, pinned or not, and if the program has not started the driver.
    fn attributes(&self, address: usize) -> Option<Attributes>;
    fn make_synchronous(&self, address: usize) -> Result;

    /// Tells a context from an earlier one with the same handle.
    fn context_id(&self, context: Handle) -> u64;
    /// Tells the current context's GPU from the others of the host. It is not 0.
    fn device_id(&self) -> Result<u64>;
    /// Makes it this thread's, and returns the one before. Either may be null.
    fn swap_context(&self, context: Handle) -> Result<Handle>;

    /// A stream that does not wait for the default one.
    fn new_stream(&self) -> Result<Handle>;
    fn synchronize(&self, stream: Handle) -> Result;
    fn is_default_stream_busy(&self) -> bool;
    /// Has a thread of the driver's make the call in the stream's turn, and hold the stream up meanwhile.
    fn call_in_turn(&self, stream: Handle, call: Box<dyn FnOnce() + Send>) -> Result;

    /// # Safety
    /// Both sides are valid for that many bytes until the stream has been synchronized.
    unsafe fn copy(&self, stream: Handle, to: usize, from: usize, len: usize) -> Result;
    /// # Safety
    /// As for `copy`.
    unsafe fn copy_rows(
        &self,
        stream: Handle,
        to: Rows,
        from: Rows,
        width_rows_and_planes: [usize; 3],
    ) -> Result;

    /// Returns the address by which kernels reach it.
    ///
    /// # Safety
    /// The memory is never freed.
    unsafe fn pin(&self, memory: *mut [u8]) -> Result<usize>;
    fn allocate(&self, len: usize) -> Result<usize>;
    /// # Safety
    /// It is from `allocate`, and no longer in use.
    unsafe fn free(&self, address: usize);

    fn export(&self, allocation: usize) -> Result<IpcHandle>;
    fn map(&self, handle: IpcHandle) -> Result<usize>;
    /// # Safety
    /// It is from `map`, and no longer in use.
    unsafe fn unmap(&self, address: usize);

    fn load(&self, program: Program) -> Result<Handle>;
    /// Starts a kernel on that many items.
    ///
    /// # Safety
    /// The words are what the kernel takes, and their memory is valid until the stream has been synchronized.
    unsafe fn launch(&self, stream: Handle, kernel: Handle, items: usize, words: &[u64]) -> Result;
}
