//! What gfortran would put in the modules' object files, ours, MPICH's and Open MPI's. With it here, building the
//! library takes no Fortran compiler, and running it no Fortran runtime.

/// What `CLASS(*)` knows of a type.
#[repr(C)]
struct TypeTable<const WORDS: usize> {
    hash: u32,
    bytes: usize,
    parent: usize,
    initial_value: &'static [i32; WORDS],
    copy: extern "C" fn(&[i32; WORDS], &mut [i32; WORDS]),
    finalize: usize,
    deallocate: usize,
}

extern "C" fn copy<const WORDS: usize>(from: &[i32; WORDS], to: &mut [i32; WORDS]) {
    *to = *from;
}

/// `SELECT TYPE` compares this digest of the names of the module and the type.
const fn hash(name: &[u8]) -> u32 {
    let (mut hash, mut index) = (0u32, 0);
    while index < name.len() {
        hash = hash.wrapping_mul(65_599).wrapping_add(name[index] as u32);
        index += 1;
    }
    hash % 100_000_000
}

macro_rules! derived_type {
    ($name:literal, $words:expr, $($module:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__", $module, "_MOD___def_init_", $module, "_Mpi_", $name))]
            static INITIAL: [i32; $words] = [0; $words];

            #[unsafe(export_name = concat!("__", $module, "_MOD___vtab_", $module, "_Mpi_", $name))]
            static TABLE: TypeTable<{ $words }> = TypeTable {
                hash: hash(concat!($module, "_Mpi_", $name).as_bytes()),
                bytes: size_of::<[i32; $words]>(),
                parent: 0,
                initial_value: &INITIAL,
                copy,
                finalize: 0,
                deallocate: 0,
            };
        };
    )*};
}

macro_rules! comparison {
    ($operator:tt, $($symbol:expr),*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn compare(left: &i32, right: &i32) -> i32 {
                (left $operator right).into()
            }
        };
    )*};
}

/// `MPI_Sizeof` for one kind.
macro_rules! fixed_size {
    ($bytes:literal, $symbol:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn size_of(_: *mut u8, size: &mut i32, ierror: Option<&mut i32>) {
                *size = $bytes;
                if let Some(ierror) = ierror {
                    *ierror = crate::abi::MPI_SUCCESS;
                }
            }
        };
    };
}
#[cfg(mpi_abi = "openmpi")]
pub(crate) use fixed_size;

/// `MPI_F_sync_reg`. That the compiler cannot see into it is all that it does.
macro_rules! sync_regs {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: *mut u8) {}
    )*};
}

sync_regs!(mpi_f_sync_reg_ pmpi_f_sync_reg_);

// It comes last, for it uses the macros.
#[cfg_attr(not(mpi_abi = "openmpi"), path = "mpich.rs")]
#[cfg_attr(mpi_abi = "openmpi", path = "openmpi.rs")]
mod particular;
