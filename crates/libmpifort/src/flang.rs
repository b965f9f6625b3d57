//! The array descriptors of LLVM's flang, which are the `CFI_cdesc_t` of its `ISO_Fortran_binding.h`.
//!
//! They come to the same symbols as gfortran's, so one library serves both compilers, even in one process.

use std::mem::MaybeUninit;
use std::ops::Range;

use rankwire_sys::host;

use crate::section::{COMPLEX, DERIVED, Descriptor, Dimension, INTEGER};

/// `CFI_VERSION` is a date. Two have had this layout: the first of these, and 20240719.
const VERSIONS: Range<i32> = 20180515..21000000;
const MAX_RANK: usize = 15;

/// It is followed by as many dimensions as its rank.
#[repr(C)]
struct CfiDescriptor {
    base_addr: *mut u8,
    elem_len: usize,
    version: i32,
    rank: u8,
    type_code: i8,
    attribute: u8,
    extra: u8,
}

#[repr(C)]
struct CfiDimension {
    lower_bound: isize,
    extent: isize,
    /// The stride in bytes.
    sm: isize,
}

/// Room for one of gfortran's descriptors.
#[repr(C)]
pub struct Translation(MaybeUninit<Descriptor>, [MaybeUninit<Dimension>; MAX_RANK]);

impl Translation {
    /// Gives gfortran's descriptor for either compiler's. It lasts as long as both arguments.
    #[inline(always)]
    pub unsafe fn of(descriptor: *mut u8, room: &mut MaybeUninit<Translation>) -> *mut u8 {
        // No code of a type is 0 in flang. gfortran has a high byte of an element's size there, so it is 0 below a TiB.
        // SAFETY: the contract. Either descriptor is that long, and `Translation` needs no initial value.
        unsafe {
            match (*descriptor.cast::<CfiDescriptor>()).type_code {
                0 => descriptor,
                _ => room.assume_init_mut().fill(descriptor.cast()),
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn fill(&mut self, descriptor: *const CfiDescriptor) -> *mut u8 {
        // SAFETY: the contract.
        let given = unsafe { &*descriptor };
        if !VERSIONS.contains(&given.version) || usize::from(given.rank) > MAX_RANK {
            host::die(format_args!(
                "a buffer of mpi_f08 has an array descriptor that is not gfortran's or flang's"
            ));
        }
        self.0.write(Descriptor {
            first: given.base_addr,
            offset: 0,
            element_bytes: given.elem_len,
            version: 0,
            rank: given.rank,
            element_type: match given.type_code {
                // Integers, logicals and reals differ in nothing that matters to a copy.
                1..=31 | 39 | 45..=49 => INTEGER,
                32..=38 => COMPLEX,
                _ => DERIVED,
            },
            attributes: 0,
            span: 1,
        });
        for index in 0..given.rank.into() {
            // SAFETY: the contract.
            let dimension = unsafe { &*descriptor.add(1).cast::<CfiDimension>().add(index) };
            self.1[index].write(Dimension { stride: dimension.sm, lower: 1, upper: dimension.extent });
        }
        crate::place(self)
    }
}

/// The `Section` of a descriptor of either compiler's. It lasts to the end of the statement.
macro_rules! section {
    ($descriptor:expr) => {
        $crate::section::Section::at($crate::flang::Translation::of(
            $descriptor,
            &mut std::mem::MaybeUninit::uninit(),
        ))
    };
}
pub(crate) use section;
