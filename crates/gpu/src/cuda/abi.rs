//! The parts of CUDA's driver API that we use, as `libcuda.so.1` exports them.

use std::ffi::{c_char, c_void};

use libloading::Library;

use crate::driver::{Handle, IpcHandle};

pub const NOT_READY: i32 = 600;
pub const NOT_SUPPORTED: i32 = 801;

pub const STREAM_NON_BLOCKING: u32 = 1;
pub const REGISTER_PORTABLE_AND_MAPPED: u32 = 3;
pub const LAZY_ENABLE_PEER_ACCESS: u32 = 1;

pub const MEMORY_DEVICE: u64 = 2;
pub const MEMORY_UNIFIED: u64 = 4;

/// Of a pointer.
pub mod attribute {
    pub const CONTEXT: i32 = 1;
    pub const MEMORY_TYPE: i32 = 2;
    pub const SYNC_MEMOPS: i32 = 6;
    pub const BUFFER_ID: i32 = 7;
    pub const IS_MANAGED: i32 = 8;
    pub const DEVICE_ORDINAL: i32 = 9;
    pub const IS_IPC_CAPABLE: i32 = 10;
    pub const RANGE_START: i32 = 11;
    pub const RANGE_SIZE: i32 = 12;
}

#[repr(C)]
pub struct IpcMemHandle(pub IpcHandle);

/// Either half of `CUDA_MEMCPY2D`.
#[derive(Default)]
#[repr(C)]
pub struct Side {
    pub x: usize,
    pub y: usize,
    /// An enumeration and its padding.
    pub memory_type: u64,
    pub host: usize,
    pub device: usize,
    pub array: usize,
    pub pitch: usize,
}

#[repr(C)]
pub struct Memcpy2D {
    pub from: Side,
    pub to: Side,
    pub width: usize,
    pub height: usize,
}

/// Either half of `CUDA_MEMCPY3D`.
#[derive(Default)]
#[repr(C)]
pub struct Side3D {
    pub x_y_z_and_level: [usize; 4],
    pub memory_type: u64,
    pub host: usize,
    pub device: usize,
    pub array_and_reserved: [usize; 2],
    pub pitch: usize,
    pub height: usize,
}

#[repr(C)]
pub struct Memcpy3D {
    pub from: Side3D,
    pub to: Side3D,
    pub extents: [usize; 3],
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// `None` for what the library lacks.
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $name: Option<unsafe extern "C" fn($($argument),*) -> i32>,)*
        }

        impl Functions {
            /// The library must stay loaded.
            pub fn of(library: &'static Library) -> Functions {
                // SAFETY: these are the functions' types.
                Functions { $($name: unsafe { library.get(stringify!($name).as_bytes()) }.ok().map(|it| *it),)* }
            }
        }
    };
}

functions! {
    cuGetErrorName(i32, *mut *const c_char);
    cuPointerGetAttributes(u32, *const i32, *const *mut u64, usize);
    cuPointerSetAttribute(*const u32, i32, usize);
    cuDevicePrimaryCtxRetain(*mut Handle, i32);
    cuDeviceGetUuid_v2(*mut [u64; 2], i32);
    cuCtxGetId(Handle, *mut u64);
    cuCtxGetCurrent(*mut Handle);
    cuCtxGetDevice(*mut i32);
    cuCtxSetCurrent(Handle);
    cuStreamCreate(*mut Handle, u32);
    cuStreamSynchronize(Handle);
    cuStreamQuery(Handle);
    cuLaunchHostFunc(Handle, unsafe extern "C" fn(*mut c_void), *mut c_void);
    cuMemcpyAsync(usize, usize, usize, Handle);
    cuMemcpy2DAsync_v2(*const Memcpy2D, Handle);
    cuMemcpy3DAsync_v2(*const Memcpy3D, Handle);
    cuMemHostRegister_v2(*mut u8, usize, u32);
    cuMemHostGetDevicePointer_v2(*mut usize, *mut u8, u32);
    cuMemAlloc_v2(*mut usize, usize);
    cuMemFree_v2(usize);
    cuIpcGetMemHandle(*mut IpcMemHandle, usize);
    cuIpcOpenMemHandle_v2(*mut usize, IpcMemHandle, u32);
    cuIpcCloseMemHandle(usize);
    cuModuleLoadData(*mut Handle, *const u8);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const u64, usize);
}
