//! The predefined datatypes, and how each one is stored.

use std::ffi::c_char;

use Format::*;
use Group::*;
use Storage::*;

use crate::mode::is_heterogeneous;

/// How a value is laid out in memory. Types that are stored alike share their code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Nothing,
    Signed(u8),
    Unsigned(u8),
    Real(Format),
    Complex(Format),
    /// A C struct of a value and an index.
    Pair(Named, Named),
}

/// A floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Binary16,
    Bfloat16,
    Binary32,
    Binary64,
    Binary128,
    /// The x87's 80 bits, padded to 16 bytes.
    Extended,
}

impl Format {
    pub(crate) const fn size(self) -> usize {
        match self {
            Binary16 | Bfloat16 => 2,
            Binary32 => 4,
            Binary64 => 8,
            Binary128 | Extended => 16,
        }
    }
}

/// The groups by which the standard says which reductions apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Group {
    CInteger,
    FortranInteger,
    MultiLanguage,
    Floating,
    Logical,
    Bits,
    Located,
    Other,
}

const CHAR: Storage = if c_char::MIN == 0 { Unsigned(1) } else { Signed(1) };
const LONG_DOUBLE: Format = if matches!(LongDouble::NATIVE, LongDouble::X87) { Extended } else { Binary128 };

/// The formats of C's `long double`, which is all that x86-64 and aarch64 store differently. Both take 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LongDouble {
    X87,
    Binary128,
}

impl LongDouble {
    pub const NATIVE: Self = if cfg!(target_arch = "x86_64") { Self::X87 } else { Self::Binary128 };
    pub(crate) const SIZE: usize = 16;
}

macro_rules! predefined {
    ($($variant:ident $name:literal $group:ident $storage:expr;)*) => {
        /// A predefined datatype.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        // A whole word: copies of a narrower one and its padding stall the processor on the short paths.
        #[repr(usize)]
        pub enum Named {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Named {
            /// Every predefined datatype, in the order of the discriminants.
            pub const ALL: &'static [Named] = &[$(Named::$variant),*];

            /// The name in C, such as `MPI_INT`.
            pub const fn name(self) -> &'static str {
                match self { $(Named::$variant => $name,)* }
            }

            pub(crate) const fn group(self) -> Group {
                match self { $(Named::$variant => $group,)* }
            }

            pub(crate) const fn storage(self) -> Storage {
                match self { $(Named::$variant => $storage,)* }
            }
        }
    };
}

predefined! {
    Char "MPI_CHAR" CInteger CHAR;
    SignedChar "MPI_SIGNED_CHAR" CInteger Signed(1);
    UnsignedChar "MPI_UNSIGNED_CHAR" CInteger Unsigned(1);
    Short "MPI_SHORT" CInteger Signed(2);
    UnsignedShort "MPI_UNSIGNED_SHORT" CInteger Unsigned(2);
    Int "MPI_INT" CInteger Signed(4);
    Unsigned "MPI_UNSIGNED" CInteger Unsigned(4);
    Long "MPI_LONG" CInteger Signed(8);
    UnsignedLong "MPI_UNSIGNED_LONG" CInteger Unsigned(8);
    LongLongInt "MPI_LONG_LONG_INT" CInteger Signed(8);
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" CInteger Unsigned(8);
    Int8T "MPI_INT8_T" CInteger Signed(1);
    Int16T "MPI_INT16_T" CInteger Signed(2);
    Int32T "MPI_INT32_T" CInteger Signed(4);
    Int64T "MPI_INT64_T" CInteger Signed(8);
    Uint8T "MPI_UINT8_T" CInteger Unsigned(1);
    Uint16T "MPI_UINT16_T" CInteger Unsigned(2);
    Uint32T "MPI_UINT32_T" CInteger Unsigned(4);
    Uint64T "MPI_UINT64_T" CInteger Unsigned(8);
    Float "MPI_FLOAT" Floating Real(Binary32);
    Double "MPI_DOUBLE" Floating Real(Binary64);
    LongDouble "MPI_LONG_DOUBLE" Floating Real(LONG_DOUBLE);
    CFloat16 "MPIX_C_FLOAT16" Floating Real(Binary16);
    Bfloat16 "MPIX_BFLOAT16" Floating Real(Bfloat16);
    CFloatComplex "MPI_C_COMPLEX" Floating Complex(Binary32);
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Floating Complex(Binary64);
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Floating Complex(LONG_DOUBLE);
    CBool "MPI_C_BOOL" Logical Unsigned(1);
    Wchar "MPI_WCHAR" Other Unsigned(4);

    Aint "MPI_AINT" MultiLanguage Signed(8);
    Offset "MPI_OFFSET" MultiLanguage Signed(8);
    Count "MPI_COUNT" MultiLanguage Signed(8);
    Byte "MPI_BYTE" Bits Unsigned(1);
    Packed "MPI_PACKED" Other Unsigned(1);
    Lb "MPI_LB" Other Nothing;
    Ub "MPI_UB" Other Nothing;

    CxxBool "MPI_CXX_BOOL" Logical Unsigned(1);
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Floating Complex(Binary32);
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Floating Complex(Binary64);
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Floating Complex(LONG_DOUBLE);

    Character "MPI_CHARACTER" FortranInteger CHAR;
    Integer "MPI_INTEGER" FortranInteger Signed(4);
    Integer1 "MPI_INTEGER1" FortranInteger Signed(1);
    Integer2 "MPI_INTEGER2" FortranInteger Signed(2);
    Integer4 "MPI_INTEGER4" FortranInteger Signed(4);
    Integer8 "MPI_INTEGER8" FortranInteger Signed(8);
    Integer16 "MPI_INTEGER16" FortranInteger Signed(16);
    Real "MPI_REAL" Floating Real(Binary32);
    DoublePrecision "MPI_DOUBLE_PRECISION" Floating Real(Binary64);
    Real2 "MPI_REAL2" Floating Real(Binary16);
    Real4 "MPI_REAL4" Floating Real(Binary32);
    Real8 "MPI_REAL8" Floating Real(Binary64);
    Real16 "MPI_REAL16" Floating Real(Binary128);
    Complex "MPI_COMPLEX" Floating Complex(Binary32);
    DoubleComplex "MPI_DOUBLE_COMPLEX" Floating Complex(Binary64);
    Complex4 "MPI_COMPLEX4" Floating Complex(Binary16);
    Complex8 "MPI_COMPLEX8" Floating Complex(Binary32);
    Complex16 "MPI_COMPLEX16" Floating Complex(Binary64);
    Complex32 "MPI_COMPLEX32" Floating Complex(Binary128);
    Logical "MPI_LOGICAL" Logical Unsigned(4);
    Logical1 "MPI_LOGICAL1" Logical Unsigned(1);
    Logical2 "MPI_LOGICAL2" Logical Unsigned(2);
    Logical4 "MPI_LOGICAL4" Logical Unsigned(4);
    Logical8 "MPI_LOGICAL8" Logical Unsigned(8);
    Logical16 "MPI_LOGICAL16" Logical Unsigned(16);

    FloatInt "MPI_FLOAT_INT" Located Pair(Named::Float, Named::Int);
    DoubleInt "MPI_DOUBLE_INT" Located Pair(Named::Double, Named::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Located Pair(Named::LongDouble, Named::Int);
    ShortInt "MPI_SHORT_INT" Located Pair(Named::Short, Named::Int);
    LongInt "MPI_LONG_INT" Located Pair(Named::Long, Named::Int);
    TwoInt "MPI_2INT" Located Pair(Named::Int, Named::Int);
    TwoInteger "MPI_2INTEGER" Located Pair(Named::Integer, Named::Integer);
    TwoReal "MPI_2REAL" Located Pair(Named::Real, Named::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Located Pair(Named::DoublePrecision, Named::DoublePrecision);
}

#[derive(Clone, Copy)]
struct Measures {
    size: u8,
    extent: u8,
    alignment: u8,
}

impl Measures {
    const fn of(named: Named) -> Measures {
        let (size, alignment) = match named.storage() {
            Nothing => (0, 1),
            Signed(size) | Unsigned(size) => (size, size),
            Real(format) => (format.size() as u8, format.size() as u8),
            Complex(format) => (2 * format.size() as u8, format.size() as u8),
            Pair(value, index) => {
                let (value, index) = (Measures::of(value).size, Measures::of(index).size);
                (value + index, if value > index { value } else { index })
            }
        };
        Measures { size, extent: size.next_multiple_of(alignment), alignment }
    }
}

/// Worked out ahead, so that a send pays one load for its size.
const MEASURES: &[Measures; Named::ALL.len()] = &{
    let mut table = [Measures::of(Named::Lb); Named::ALL.len()];
    let mut i = 0;
    while i < table.len() {
        table[i] = Measures::of(Named::ALL[i]);
        i += 1;
    }
    table
};

impl Named {
    /// Whether the same bytes mean the same value in both.
    pub fn is_stored_like(self, other: Named) -> bool {
        match (self.storage(), other.storage()) {
            (Pair(value, index), Pair(theirs, their_index)) => {
                value.is_stored_like(theirs) && index.is_stored_like(their_index)
            }
            (ours, theirs) => ours == theirs,
        }
    }

    /// The type to reduce it as. C's `char` has a sign on x86-64 and none on aarch64, and a job's ranks must agree.
    #[inline(always)]
    pub fn for_reducing(self) -> Named {
        let is_char = matches!(self, Named::Char | Named::Character);
        if is_char && is_heterogeneous() { Named::SignedChar } else { self }
    }

    /// How many `long double`s an item starts with.
    pub const fn long_doubles(self) -> usize {
        match self {
            Named::LongDouble | Named::LongDoubleInt => 1,
            Named::CLongDoubleComplex | Named::CxxLongDoubleComplex => 2,
            _ => 0,
        }
    }

    /// The bytes of data in one item.
    #[inline]
    pub const fn size(self) -> usize {
        MEASURES[self as usize].size as usize
    }

    /// The distance between the items of an array.
    #[inline]
    pub const fn extent(self) -> usize {
        MEASURES[self as usize].extent as usize
    }

    /// The alignment that a C compiler gives the type.
    #[inline]
    pub const fn alignment(self) -> usize {
        MEASURES[self as usize].alignment as usize
    }

    /// Whether an array of this type has no padding.
    #[inline]
    pub const fn is_dense(self) -> bool {
        self.size() == self.extent()
    }

    /// The types of the value and the index, if this is a pair for `MPI_MINLOC` and `MPI_MAXLOC`.
    pub const fn pair(self) -> Option<(Named, Named)> {
        match self.storage() {
            Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }
}
