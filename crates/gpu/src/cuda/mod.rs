//! NVIDIA's driver.

mod abi;
mod ptx;

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::Mutex;

use libloading::Library;
use rankwire_sys::mutex::lock;

use self::abi::attribute::*;
use self::abi::{Functions, IpcMemHandle, Memcpy2D, Memcpy3D, Side, Side3D};
use crate::driver::{Attributes, Driver, Failure, Handle, IpcHandle, Program, Result, Rows};

const THREADS_IN_A_BLOCK: usize = 256;
/// A thread of a longer kernel takes several items.
const MOST_BLOCKS: usize = 1 << 14;

pub struct Cuda(Functions);

macro_rules! call {
    ($cuda:expr, $name:ident($($argument:expr),*)) => {
        match $cuda.0.$name.map_or(abi::NOT_SUPPORTED, |function| function($($argument),*)) {
            0 => Ok(()),
            code => Err($cuda.failure(stringify!($name), code)),
        }
    };
}

impl Cuda {
    pub const LIBRARY: &CStr = c"libcuda.so.1";

    fn open() -> Option<Library> {
        // SAFETY: it is a library that is made to be loaded.
        unsafe { Library::new(OsStr::from_bytes(Cuda::LIBRARY.to_bytes())) }.ok()
    }

    /// It does not stay loaded for this.
    pub fn is_installed() -> bool {
        Cuda::open().is_some()
    }

    /// Loading it starts nothing. The loader gives us the program's own copy, if that is there already.
    pub fn load() -> Option<Cuda> {
        Some(Cuda(Functions::of(Box::leak(Box::new(Cuda::open()?)))))
    }

    #[cold]
    fn failure(&self, call: &'static str, code: i32) -> Failure {
        let mut name = ptr::null();
        // SAFETY: it stores a static string, or leaves null.
        let cause = unsafe {
            self.0.cuGetErrorName.inspect(|name_of| _ = name_of(code, &mut name));
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        };
        Failure {
            call: call.trim_end_matches("_v2"),
            cause: cause.unwrap_or_else(|| format!("error {code}")),
        }
    }

    /// Memory from a pool belongs to no context. It gets this thread's if that is on its device, and else the primary one.
    fn context_for_pool(&self, device: i32) -> Handle {
        static PRIMARY: Mutex<BTreeMap<i32, Handle>> = Mutex::new(BTreeMap::new());
        let (mut context, mut ours) = (Handle::default(), 0);
        // SAFETY: they write only those variables. If the last fails too, so does the first copy, with the cause.
        unsafe {
            let found = call!(self, cuCtxGetCurrent(&mut context))
                .and_then(|()| call!(self, cuCtxGetDevice(&mut ours)));
            if found.is_ok() && ours == device {
                return context;
            }
            *lock(&PRIMARY).entry(device).or_insert_with(|| {
                let _ = call!(self, cuDevicePrimaryCtxRetain(&mut context, device));
                context
            })
        }
    }

    /// All are zero for an address that the driver does not know, and before `cuInit`.
    fn query<const N: usize>(&self, address: usize, attributes: [i32; N]) -> [u64; N] {
        let mut values = [0; N];
        let places = values.each_mut().map(ptr::from_mut);
        // SAFETY: no attribute is wider than its place, and the low bytes come first.
        let ask = |query: unsafe extern "C" fn(_, _, _, _) -> i32| unsafe {
            query(N as u32, attributes.as_ptr(), places.as_ptr(), address)
        };
        if self.0.cuPointerGetAttributes.map(ask) == Some(0) { values } else { [0; N] }
    }
}

// In each unsafe block below, the arguments are plain values or point to local variables of the right type.
impl Driver for Cuda {
    fn is_started(&self) -> bool {
        // SAFETY: see above.
        self.0.cuCtxGetCurrent.is_some_and(|current| unsafe { current(&mut Handle::default()) } == 0)
    }

    fn attributes(&self, address: usize) -> Option<Attributes> {
        let [memory_type, is_managed] = self.query(address, [MEMORY_TYPE, IS_MANAGED]);
        if memory_type != abi::MEMORY_DEVICE && is_managed == 0 {
            return None;
        }
        let wanted =
            [CONTEXT, DEVICE_ORDINAL, RANGE_START, RANGE_SIZE, BUFFER_ID, IS_IPC_CAPABLE, SYNC_MEMOPS];
        let [context, ordinal, start, size, id, has_ipc_handle, is_synchronous] = self.query(address, wanted);
        let is_of_a_context = context != 0;
        let context =
            if !is_of_a_context { self.context_for_pool(ordinal as i32) } else { Handle(context as usize) };
        Some(Attributes {
            context,
            range: if size == 0 { 0..usize::MAX } else { start as usize..(start + size) as usize },
            id,
            has_ipc_handle: has_ipc_handle != 0,
            // A pool's memory takes the attribute, but its copies stay late.
            is_synchronous: is_synchronous != 0 && is_of_a_context,
        })
    }

    fn make_synchronous(&self, address: usize) -> Result {
        // SAFETY: see above.
        unsafe { call!(self, cuPointerSetAttribute(&1, SYNC_MEMOPS, address)) }
    }

    fn context_id(&self, context: Handle) -> u64 {
        let mut id = 0;
        // SAFETY: see above.
        self.0.cuCtxGetId.inspect(|id_of| _ = unsafe { id_of(context, &mut id) });
        id
    }

    fn device_id(&self) -> Result<u64> {
        let (mut device, mut uuid) = (0, [0; 2]);
        // SAFETY: see above.
        unsafe {
            call!(self, cuCtxGetDevice(&mut device))?;
            call!(self, cuDeviceGetUuid_v2(&mut uuid, device)).map(|()| (uuid[0] ^ uuid[1]) | 1)
        }
    }

    fn swap_context(&self, context: Handle) -> Result<Handle> {
        let mut before = Handle::default();
        // SAFETY: see above.
        unsafe {
            call!(self, cuCtxGetCurrent(&mut before))?;
            if before != context {
                call!(self, cuCtxSetCurrent(context))?;
            }
        }
        Ok(before)
    }

    fn new_stream(&self) -> Result<Handle> {
        let mut stream = Handle::default();
        // SAFETY: see above.
        unsafe { call!(self, cuStreamCreate(&mut stream, abi::STREAM_NON_BLOCKING)) }.map(|()| stream)
    }

    fn synchronize(&self, stream: Handle) -> Result {
        // SAFETY: see above.
        unsafe { call!(self, cuStreamSynchronize(stream)) }
    }

    fn is_default_stream_busy(&self) -> bool {
        // SAFETY: see above.
        self.0.cuStreamQuery.is_some_and(|query| unsafe { query(Handle::default()) } == abi::NOT_READY)
    }

    fn call_in_turn(&self, stream: Handle, call: Box<dyn FnOnce() + Send>) -> Result {
        unsafe extern "C" fn run(call: *mut c_void) {
            // SAFETY: it is the box from below, and the driver calls us once.
            unsafe { Box::from_raw(call.cast::<Box<dyn FnOnce() + Send>>())() }
        }
        let call = Box::into_raw(Box::new(call));
        // SAFETY: the box is the driver's unless it refuses.
        unsafe {
            call!(self, cuLaunchHostFunc(stream, run, call.cast())).inspect_err(|_| drop(Box::from_raw(call)))
        }
    }

    unsafe fn copy(&self, stream: Handle, to: usize, from: usize, len: usize) -> Result {
        // SAFETY: passed on from the caller.
        unsafe { call!(self, cuMemcpyAsync(to, from, len, stream)) }
    }

    unsafe fn copy_rows(&self, stream: Handle, to: Rows, from: Rows, extents: [usize; 3]) -> Result {
        let memory_type = abi::MEMORY_UNIFIED;
        if let [width, height, 1] = extents {
            let side =
                |Rows { address, pitch, .. }| Side { memory_type, device: address, pitch, ..Side::default() };
            // SAFETY: passed on from the caller.
            return unsafe {
                call!(
                    self,
                    cuMemcpy2DAsync_v2(&Memcpy2D { from: side(from), to: side(to), width, height }, stream)
                )
            };
        }
        let side = |Rows { address, pitch, height }| Side3D {
            memory_type,
            device: address,
            pitch,
            height,
            ..Side3D::default()
        };
        // SAFETY: passed on from the caller.
        unsafe {
            call!(self, cuMemcpy3DAsync_v2(&Memcpy3D { from: side(from), to: side(to), extents }, stream))
        }
    }

    unsafe fn pin(&self, memory: *mut [u8]) -> Result<usize> {
        let (start, mut address) = (memory.cast(), 0);
        // SAFETY: passed on from the caller.
        unsafe {
            call!(self, cuMemHostRegister_v2(start, memory.len(), abi::REGISTER_PORTABLE_AND_MAPPED))?;
            call!(self, cuMemHostGetDevicePointer_v2(&mut address, start, 0)).map(|()| address)
        }
    }

    fn allocate(&self, len: usize) -> Result<usize> {
        let mut address = 0;
        // SAFETY: see above.
        unsafe { call!(self, cuMemAlloc_v2(&mut address, len)) }.map(|()| address)
    }

    unsafe fn free(&self, address: usize) {
        // SAFETY: passed on from the caller.
        let _ = unsafe { call!(self, cuMemFree_v2(address)) };
    }

    fn export(&self, allocation: usize) -> Result<IpcHandle> {
        let mut handle = IpcMemHandle([0; _]);
        // SAFETY: see above.
        unsafe { call!(self, cuIpcGetMemHandle(&mut handle, allocation)) }.map(|()| handle.0)
    }

    fn map(&self, handle: IpcHandle) -> Result<usize> {
        let (mut address, flags) = (0, abi::LAZY_ENABLE_PEER_ACCESS);
        // SAFETY: see above.
        unsafe { call!(self, cuIpcOpenMemHandle_v2(&mut address, IpcMemHandle(handle), flags)) }
            .map(|()| address)
    }

    unsafe fn unmap(&self, address: usize) {
        // SAFETY: passed on from the caller.
        let _ = unsafe { call!(self, cuIpcCloseMemHandle(address)) };
    }

    fn load(&self, program: Program) -> Result<Handle> {
        let (text, mut module, mut kernel) = (ptx::of(program) + "\0", Handle::default(), Handle::default());
        // SAFETY: see above.
        unsafe {
            call!(self, cuModuleLoadData(&mut module, text.as_ptr()))?;
            call!(self, cuModuleGetFunction(&mut kernel, module, c"rankwire".as_ptr())).map(|()| kernel)
        }
    }

    unsafe fn launch(&self, stream: Handle, kernel: Handle, items: usize, words: &[u64]) -> Result {
        let (blocks, threads) =
            (items.div_ceil(THREADS_IN_A_BLOCK).min(MOST_BLOCKS) as u32, THREADS_IN_A_BLOCK as u32);
        // SAFETY: passed on from the caller. The words are the kernel's one parameter.
        unsafe {
            call!(self, cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, &words.as_ptr(), 0))
        }
    }
}
