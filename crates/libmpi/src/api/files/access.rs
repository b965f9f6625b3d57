//! Reading and writing.

use rankwire_mpi::Result;
use rankwire_mpi::file::Direction::{Read, Write};
use rankwire_mpi::file::Position::{At, Individual, Shared};

use super::forms::{end, read, write};
use crate::roles::*;

// Explicit offsets

pub fn MPI_File_read_at(fh: File, offset: Offset, buf: RecvPart, status: OutStatus) -> Result {
    read(fh, At(offset), buf)?.alone(status)
}

pub fn MPI_File_write_at(fh: File, offset: Offset, buf: SendPart, status: OutStatus) -> Result {
    write(fh, At(offset), buf)?.alone(status)
}

pub fn MPI_File_iread_at(fh: File, offset: Offset, buf: RecvPart, request: Out<Request>) -> Result {
    read(fh, At(offset), buf)?.start_alone(request)
}

pub fn MPI_File_iwrite_at(fh: File, offset: Offset, buf: SendPart, request: Out<Request>) -> Result {
    write(fh, At(offset), buf)?.start_alone(request)
}

pub fn MPI_File_read_at_all(fh: File, offset: Offset, buf: RecvPart, status: OutStatus) -> Result {
    read(fh, At(offset), buf)?.together(status)
}

pub fn MPI_File_write_at_all(fh: File, offset: Offset, buf: SendPart, status: OutStatus) -> Result {
    write(fh, At(offset), buf)?.together(status)
}

pub fn MPI_File_iread_at_all(fh: File, offset: Offset, buf: RecvPart, request: Out<Request>) -> Result {
    read(fh, At(offset), buf)?.start_together(request)
}

pub fn MPI_File_iwrite_at_all(fh: File, offset: Offset, buf: SendPart, request: Out<Request>) -> Result {
    write(fh, At(offset), buf)?.start_together(request)
}

pub fn MPI_File_read_at_all_begin(fh: File, offset: Offset, buf: RecvPart) -> Result {
    read(fh, At(offset), buf)?.begin()
}

pub fn MPI_File_write_at_all_begin(fh: File, offset: Offset, buf: SendPart) -> Result {
    write(fh, At(offset), buf)?.begin()
}

pub fn MPI_File_read_at_all_end(fh: File, _buf: Address, status: OutStatus) -> Result {
    end(&fh, (Read, "at_all"), status)
}

pub fn MPI_File_write_at_all_end(fh: File, _buf: ConstAddress, status: OutStatus) -> Result {
    end(&fh, (Write, "at_all"), status)
}

// The individual pointer

pub fn MPI_File_read(fh: File, buf: RecvPart, status: OutStatus) -> Result {
    read(fh, Individual, buf)?.alone(status)
}

pub fn MPI_File_write(fh: File, buf: SendPart, status: OutStatus) -> Result {
    write(fh, Individual, buf)?.alone(status)
}

pub fn MPI_File_iread(fh: File, buf: RecvPart, request: Out<Request>) -> Result {
    read(fh, Individual, buf)?.start_alone(request)
}

pub fn MPI_File_iwrite(fh: File, buf: SendPart, request: Out<Request>) -> Result {
    write(fh, Individual, buf)?.start_alone(request)
}

pub fn MPI_File_read_all(fh: File, buf: RecvPart, status: OutStatus) -> Result {
    read(fh, Individual, buf)?.together(status)
}

pub fn MPI_File_write_all(fh: File, buf: SendPart, status: OutStatus) -> Result {
    write(fh, Individual, buf)?.together(status)
}

pub fn MPI_File_iread_all(fh: File, buf: RecvPart, request: Out<Request>) -> Result {
    read(fh, Individual, buf)?.start_together(request)
}

pub fn MPI_File_iwrite_all(fh: File, buf: SendPart, request: Out<Request>) -> Result {
    write(fh, Individual, buf)?.start_together(request)
}

pub fn MPI_File_read_all_begin(fh: File, buf: RecvPart) -> Result {
    read(fh, Individual, buf)?.begin()
}

pub fn MPI_File_write_all_begin(fh: File, buf: SendPart) -> Result {
    write(fh, Individual, buf)?.begin()
}

pub fn MPI_File_read_all_end(fh: File, _buf: Address, status: OutStatus) -> Result {
    end(&fh, (Read, "all"), status)
}

pub fn MPI_File_write_all_end(fh: File, _buf: ConstAddress, status: OutStatus) -> Result {
    end(&fh, (Write, "all"), status)
}

// The shared pointer

pub fn MPI_File_read_shared(fh: File, buf: RecvPart, status: OutStatus) -> Result {
    read(fh, Shared, buf)?.alone(status)
}

pub fn MPI_File_write_shared(fh: File, buf: SendPart, status: OutStatus) -> Result {
    write(fh, Shared, buf)?.alone(status)
}

pub fn MPI_File_iread_shared(fh: File, buf: RecvPart, request: Out<Request>) -> Result {
    read(fh, Shared, buf)?.start_alone(request)
}

pub fn MPI_File_iwrite_shared(fh: File, buf: SendPart, request: Out<Request>) -> Result {
    write(fh, Shared, buf)?.start_alone(request)
}

pub fn MPI_File_read_ordered(fh: File, buf: RecvPart, status: OutStatus) -> Result {
    read(fh, Shared, buf)?.together(status)
}

pub fn MPI_File_write_ordered(fh: File, buf: SendPart, status: OutStatus) -> Result {
    write(fh, Shared, buf)?.together(status)
}

pub fn MPI_File_read_ordered_begin(fh: File, buf: RecvPart) -> Result {
    read(fh, Shared, buf)?.begin()
}

pub fn MPI_File_write_ordered_begin(fh: File, buf: SendPart) -> Result {
    write(fh, Shared, buf)?.begin()
}

pub fn MPI_File_read_ordered_end(fh: File, _buf: Address, status: OutStatus) -> Result {
    end(&fh, (Read, "ordered"), status)
}

pub fn MPI_File_write_ordered_end(fh: File, _buf: ConstAddress, status: OutStatus) -> Result {
    end(&fh, (Write, "ordered"), status)
}
