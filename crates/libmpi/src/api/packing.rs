//! Packing data by hand, natively and as `external32`.

use rankwire_datatype::Buffer;
use rankwire_mpi::{Result, ensure, error};

use crate::roles::*;

/// The `len` bytes from `position` on in a packed buffer of `size` bytes.
fn stretch(packed: Address, size: i64, position: i64, len: usize) -> Result<Buffer> {
    ensure!(size >= 0, Arg, "the size of the packed buffer is {size}, but must not be negative");
    ensure!(
        (0..=size).contains(&position),
        Arg,
        "position is {position}, but the packed buffer has {size} bytes"
    );
    let left = (size - position) as usize;
    ensure!(
        len <= left,
        Truncate,
        "the data has {len} bytes, but the packed buffer has {left} after position"
    );
    packed.doubtful_if(true).bytes(len)?;
    packed.offset(position as isize).bytes(len)
}

pub fn MPI_Pack(
    inbuf: SendPart,
    outbuf: Address,
    outsize: RawCount,
    position: InOut<RawCount>,
    _comm: Comm,
) -> Result {
    let inbuf = inbuf.typed()?.buffer()?;
    stretch(outbuf, outsize, position.value, inbuf.len())?.copy_from(&inbuf, inbuf.len());
    position.set(position.value + inbuf.len() as i64)
}

pub fn MPI_Unpack(
    inbuf: ConstAddress,
    insize: RawCount,
    position: InOut<RawCount>,
    outbuf: RecvPart,
    _comm: Comm,
) -> Result {
    let outbuf = outbuf.typed()?.buffer()?;
    // Programs unpack "the rest" into a buffer with room to spare, which MPICH allows.
    let len = outbuf.len().min(insize.saturating_sub(position.value).max(0) as usize);
    outbuf.copy_from(&stretch(inbuf, insize, position.value, len)?, len);
    position.set(position.value + len as i64)
}

fn product(count: usize, size: usize) -> Result<usize> {
    let bytes = count.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| error!(Count, "{count} items are more bytes than memory can hold"))
}

pub fn MPI_Pack_size(incount: Count, datatype: CommittedType, _comm: Comm, size: Out<Count>) -> Result {
    size.set(product(incount, datatype.datatype.size())?)
}

fn external_size(datarep: Text, count: Count, datatype: &Type) -> Result<usize> {
    ensure!(
        datarep == "external32",
        UnsupportedDatarep,
        "datarep is {datarep:?}, but must be \"external32\""
    );
    product(count, datatype.datatype.external32_size())
}

pub fn MPI_Pack_external_size(datarep: Text, incount: Count, datatype: Type, size: Out<Extent>) -> Result {
    size.set(external_size(datarep, incount, &datatype)? as isize)
}

pub fn MPI_Pack_external(
    datarep: Text,
    inbuf: ConstAddress,
    incount: Count,
    datatype: CommittedType,
    outbuf: Address,
    outsize: Extent,
    position: InOut<Extent>,
) -> Result {
    let len = external_size(datarep, incount, &datatype)?;
    let (room, mut bytes) = (stretch(outbuf, outsize as i64, position.value as i64, len)?, vec![0; len]);
    datatype.datatype.pack_external32(&inbuf.items(incount, &datatype)?.buffer(), &mut bytes)?;
    room.unpack(0, &bytes);
    position.set(position.value + len as isize)
}

pub fn MPI_Unpack_external(
    datarep: Text,
    inbuf: ConstAddress,
    insize: Extent,
    position: InOut<Extent>,
    outbuf: Address,
    outcount: Count,
    datatype: CommittedType,
) -> Result {
    let len = external_size(datarep, outcount, &datatype)?;
    let bytes = stretch(inbuf, insize as i64, position.value as i64, len)?.to_vec();
    datatype.datatype.unpack_external32(&bytes, &outbuf.items(outcount, &datatype)?.buffer())?;
    position.set(position.value + len as isize)
}
