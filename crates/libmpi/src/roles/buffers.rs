//! Roles that are the program's data.

use rankwire_datatype::{Buffer, MemoryKind, Misplaced};
use rankwire_mpi::coll::{Blocks, Items};
use rankwire_mpi::{Error, Result, ensure, error};

use super::{Arg, Array, Count, Displacement, Type, array, committed_type, count, displacement};
use crate::objects::datatype;
use crate::{abi, checker, process};

/// Memory whose length and type other arguments give, or a pointer that is only handed back.
#[derive(Clone, Copy)]
pub struct Address(Arg<*mut u8>, Usage);
pub type ConstAddress = Address;

/// How much of a buffer has to be there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// Perhaps none. Programs give `MPI_PROC_NULL` addresses outside their arrays.
    Doubtful,
    /// Programs give a receive more room than they have, knowing that its message is shorter.
    Received,
    /// In host memory, only its start is checked.
    Other,
    Sent,
}

#[inline(always)]
pub unsafe fn address(pointer: Arg<*mut u8>) -> Result<Address> {
    Ok(Address(pointer, Usage::Other))
}

pub use address as const_address;

impl Address {
    #[inline(always)]
    pub fn value(self) -> usize {
        self.0.value.expose_provenance()
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.value() == abi::MPI_IN_PLACE as usize
    }

    /// Whether it is `MPI_BOTTOM` or `MPI_IN_PLACE`.
    #[inline(always)]
    fn is_special(self) -> bool {
        self.0.value.is_null() || self.is_in_place()
    }

    #[cold]
    #[inline(never)]
    fn check_special(value: usize, name: &str, count: usize, datatype: &Type) -> Result {
        if count == 0 || datatype.datatype.size() == 0 {
            return Ok(());
        }
        ensure!(value == 0, Buffer, "{name} is MPI_IN_PLACE, which is not allowed here");
        // With `MPI_BOTTOM`, the type's displacements are addresses.
        ensure!(datatype.datatype.true_lb() != 0, Buffer, "{name} is NULL");
        Ok(())
    }

    #[inline(always)]
    fn check(self, count: usize, datatype: &Type) -> Result {
        #[cold]
        #[inline(never)]
        fn too_long(name: &str, count: usize) -> Error {
            error!(Count, "{name} has {count} items, which are more bytes than memory can hold")
        }
        if self.is_special() {
            Address::check_special(self.value(), self.0.name, count, datatype)?;
        }
        if count.checked_mul(datatype.datatype.size()).is_none_or(|bytes| bytes > isize::MAX as usize) {
            return Err(too_long(self.0.name, count));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn doubtful_if(self, is_doubtful: bool) -> Address {
        Address(self.0, if is_doubtful { Usage::Doubtful } else { self.1 })
    }

    /// Checks that many items. Returns how many are there, and in what kind of memory.
    #[inline(always)]
    fn find(self, count: usize, datatype: &Type) -> Result<(usize, MemoryKind)> {
        self.check(count, datatype)?;
        if rankwire_gpu::needs_a_look(count * datatype.datatype.size()) {
            return self.look_up(count, datatype);
        }
        Ok((count, MemoryKind::Host))
    }

    #[inline(never)]
    fn look_up(self, count: usize, datatype: &Type) -> Result<(usize, MemoryKind)> {
        let datatype = &datatype.datatype;
        let kind_of = |count| MemoryKind::of(self.0.value, count, datatype, self.1 == Usage::Sent);
        let look = || kind_of(count);
        // It may belong to a driver that the program has loaded from outside the loader's path.
        match (look().or_else(|cause| if process::has_gpu_driver() { look() } else { Err(cause) }), self.1) {
            (Ok(kind), usage) => {
                if Buffer::keeps_types() && kind == MemoryKind::Host {
                    // SAFETY: as for `items`. The checker lets go of it when the operation is complete.
                    let buffer = unsafe { Buffer::new(self.0.value, count, datatype) };
                    checker::note_buffer(self.0.name, buffer, usage == Usage::Doubtful);
                }
                Ok((count, kind))
            }
            (Err(_), Usage::Received) if kind_of(1).is_ok_and(|kind| kind != MemoryKind::Host) => {
                let (mut fitting, mut too_many) = ((0, MemoryKind::Host), count);
                while fitting.0 + 1 < too_many {
                    let middle = fitting.0.midpoint(too_many);
                    match kind_of(middle) {
                        Ok(kind) => fitting = (middle, kind),
                        Err(_) => too_many = middle,
                    }
                }
                Ok(fitting)
            }
            (Err(Misplaced::Overrun { device, .. }), Usage::Doubtful) => {
                Ok((count, MemoryKind::Device(device)))
            }
            (Err(_), Usage::Doubtful) => Ok((count, MemoryKind::Host)),
            (Err(cause), _) => Err(error!(Buffer, "{} {cause}", self.0.name)),
        }
    }

    #[inline(always)]
    pub fn items(self, count: usize, datatype: &Type) -> Result<Items> {
        let (count, kind) = self.find(count, datatype)?;
        // SAFETY: the length does not overflow, and the program vouches for the memory.
        Ok(unsafe { Items::new(self.0.value, count, datatype.datatype.clone()) }.located(kind))
    }

    #[inline(always)]
    fn buffer(self, count: usize, datatype: &Type) -> Result<Buffer> {
        let (count, kind) = self.find(count, datatype)?;
        // SAFETY: as for `items`.
        Ok(unsafe { Buffer::new(self.0.value, count, &datatype.datatype) }.located(kind))
    }

    /// That many bytes further on.
    pub fn offset(self, bytes: isize) -> Address {
        let moved = if self.is_in_place() { self.0.value } else { self.0.value.wrapping_offset(bytes) };
        Address(Arg { value: moved, ..self.0 }, self.1)
    }

    pub fn bytes(self, len: usize) -> Result<Buffer> {
        self.buffer(len, &datatype::named(rankwire_datatype::Named::Byte))
    }

    /// For a call whose other arguments say that it is a string.
    pub fn text(self) -> Result<super::Text> {
        // SAFETY: the contract.
        unsafe { super::text(self.0) }
    }

    /// A block for each of `len` ranks, as the `w` calls give them.
    pub fn typed_blocks(
        self,
        len: usize,
        counts: &Array<Count>,
        displacements: &Array<isize>,
        types: &Array<Type>,
    ) -> Result<Blocks> {
        let block = |rank| match counts.get(rank)? {
            0 => Ok(Buffer::empty()),
            count => self.offset(displacements.get(rank)?).buffer(count, &types.get(rank)?),
        };
        (0..len).map(block).collect::<Result<_>>().map(Blocks::Typed)
    }
}

/// A buffer, a count and a datatype, which are checked only if this rank uses them.
#[derive(Clone, Copy)]
pub struct Part {
    pub address: Address,
    pub count: Arg,
    pub datatype: Arg,
}
pub type SendPart = Part;
pub type RecvPart = Part;

#[inline(always)]
pub unsafe fn send_part(pointer: Arg<*mut u8>, count: Arg, datatype: Arg) -> Result<Part> {
    Ok(Part { address: Address(pointer, Usage::Other), count, datatype })
}

pub use send_part as recv_part;

impl Part {
    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        if let Some(dense) = datatype::dense(self.datatype.value as u32)
            && let Ok(count) = u32::try_from(self.count.value)
            && !self.address.is_special()
            && !Buffer::needs_types()
            && MemoryKind::is_surely_host(self.address.0.value, count as usize * dense.size as usize)
        {
            // SAFETY: the program vouches for the memory.
            return Ok(unsafe { Buffer::bytes(self.address.0.value, count as usize * dense.size as usize) });
        }
        let Part { address: Address(address, usage), count, datatype } = self;
        Part::any_buffer(
            (address.value, usage),
            count.value,
            datatype.value,
            [address.name, count.name, datatype.name],
        )
    }

    /// It takes the part in pieces, so that the common case need not put that in memory.
    #[inline(never)]
    fn any_buffer(
        (pointer, usage): (*mut u8, Usage),
        count: i64,
        datatype: i64,
        names: [&'static str; 3],
    ) -> Result<Buffer> {
        let part = Part {
            address: Address(Arg { value: pointer, name: names[0] }, usage),
            count: Arg { value: count, name: names[1] },
            datatype: Arg { value: datatype, name: names[2] },
        };
        let (count, datatype) = part.count_and_type()?;
        part.address.buffer(count, &datatype)
    }

    #[inline(always)]
    pub fn doubtful_if(self, is_doubtful: bool) -> Part {
        Part { address: self.address.doubtful_if(is_doubtful), ..self }
    }

    /// For the calls in which even a part without items must have a datatype.
    #[inline(always)]
    pub fn typed(self) -> Result<Part> {
        if self.count.value == 0 {
            committed_type(self.datatype)?;
        }
        Ok(self)
    }

    /// The items of that many such parts, one after another.
    pub fn items(self, parts: usize) -> Result<Items> {
        let (count, datatype) = self.count_and_type()?;
        self.address.items(count.saturating_mul(parts), &datatype)
    }

    #[inline(always)]
    fn count_and_type(self) -> Result<(usize, Type)> {
        let count = count(self.count)?;
        // Programs that have nothing to send often do not say of what.
        let datatype = match self.datatype.value as u32 {
            abi::MPI_DATATYPE_NULL if count == 0 => datatype::named(rankwire_datatype::Named::Byte),
            _ => committed_type(self.datatype)?,
        };
        Ok((count, datatype))
    }

    /// One such part for each of `len` ranks.
    pub fn blocks(self, len: usize) -> Result<Blocks> {
        Ok(Blocks::Even(self.items(len)?, self.count.value as usize))
    }
}

pub type SendBuffer = Buffer;
pub type RecvBuffer = Buffer;

/// It `is_doubtful` if its peer may be `MPI_PROC_NULL`.
#[inline(always)]
pub unsafe fn send_buffer(
    pointer: Arg<*mut u8>,
    count: Arg,
    datatype: Arg,
    is_doubtful: bool,
) -> Result<Buffer> {
    Part { address: Address(pointer, Usage::Sent), count, datatype }.doubtful_if(is_doubtful).buffer()
}

#[inline(always)]
pub unsafe fn recv_buffer(
    pointer: Arg<*mut u8>,
    count: Arg,
    datatype: Arg,
    is_doubtful: bool,
) -> Result<Buffer> {
    Part { address: Address(pointer, Usage::Received), count, datatype }.doubtful_if(is_doubtful).buffer()
}

/// A buffer with a count and a displacement for each rank, as the `v` calls give them.
pub struct Parts {
    pub address: Address,
    counts: Array<Count>,
    displacements: Array<Displacement>,
    datatype: Arg,
}
pub type SendParts = Parts;
pub type RecvParts = Parts;

pub unsafe fn send_parts<C: super::Stored, D: super::Stored>(
    pointer: Arg<*mut u8>,
    counts: Arg<*mut C>,
    displacements: Arg<*mut D>,
    datatype: Arg,
) -> Result<Parts> {
    // SAFETY: the same contract.
    let (counts, displacements) = unsafe { (array(counts, count)?, array(displacements, displacement)?) };
    Ok(Parts { address: Address(pointer, Usage::Other), counts, displacements, datatype })
}

pub use send_parts as recv_parts;

impl Parts {
    pub fn doubtful(self) -> Parts {
        Parts { address: self.address.doubtful_if(true), ..self }
    }

    pub fn blocks(&self, len: usize) -> Result<Blocks> {
        let datatype = committed_type(self.datatype)?;
        let block = |rank| {
            let count = self.counts.get(rank)?;
            if count == 0 {
                return Ok(Buffer::empty());
            }
            // Checks the start of the array, which is where a null pointer shows.
            self.address.check(count, &datatype)?;
            let offset = self.displacements.get(rank)?.wrapping_mul(datatype.datatype.extent());
            self.address.offset(offset).buffer(count, &datatype)
        };
        (0..len).map(block).collect::<Result<_>>().map(Blocks::Uneven)
    }
}
