//! Reading and writing statuses.

use rankwire_mpi::Result;

use crate::roles::*;

pub fn MPI_Get_count(status: Status, datatype: Type, count: Out<Count>) -> Result {
    let (bytes, size) = (status.bytes(), datatype.datatype.size());
    count.set_or_undefined(bytes.is_multiple_of(size).then(|| bytes / size.max(1)))
}

#[doc(alias = "MPI_Get_elements_x")]
pub fn MPI_Get_elements(status: Status, datatype: CommittedType, count: Out<Count>) -> Result {
    count.set_or_undefined(datatype.datatype.elements_in(status.bytes()))
}

#[doc(alias = "MPI_Status_set_elements_x")]
pub fn MPI_Status_set_elements(status: InOutStatus, datatype: Type, count: Count) -> Result {
    status.set_outcome(datatype.datatype.bytes_of_elements(count), status.is_cancelled());
    Ok(())
}

pub fn MPI_Test_cancelled(status: Status, flag: Out<Flag>) -> Result {
    flag.set(status.is_cancelled())
}

pub fn MPI_Status_set_cancelled(status: InOutStatus, flag: Flag) -> Result {
    status.set_outcome(status.bytes(), flag);
    Ok(())
}

pub fn MPI_Status_get_source(status: Status, source: Out<Int>) -> Result {
    source.set(status.source)
}

pub fn MPI_Status_get_tag(status: Status, tag: Out<Int>) -> Result {
    tag.set(status.tag)
}

pub fn MPI_Status_get_error(status: Status, error: Out<Int>) -> Result {
    error.set(status.error)
}

pub fn MPI_Status_set_source(status: InOutStatus, source: Int) -> Result {
    store(&mut status.source, source)
}

pub fn MPI_Status_set_tag(status: InOutStatus, tag: Int) -> Result {
    store(&mut status.tag, tag)
}

pub fn MPI_Status_set_error(status: InOutStatus, error: Int) -> Result {
    store(&mut status.error, error)
}

fn store<T>(place: &mut T, value: T) -> Result {
    *place = value;
    Ok(())
}

pub fn MPI_Status_c2f(c_status: Status, f_status: OutFortranStatus) -> Result {
    store(f_status, c_status)
}

pub fn MPI_Status_f2c(f_status: FortranStatus, c_status: InOutStatus) -> Result {
    store(c_status, f_status)
}

pub fn MPI_Status_c2f08(c_status: Status, f08_status: OutF08Status) -> Result {
    store(f08_status, c_status)
}

pub fn MPI_Status_f082c(f08_status: F08Status, c_status: InOutStatus) -> Result {
    store(c_status, f08_status)
}

pub fn MPI_Status_f2f08(f_status: FortranStatus, f08_status: OutF08Status) -> Result {
    store(f08_status, f_status)
}

pub fn MPI_Status_f082f(f08_status: F08Status, f_status: OutFortranStatus) -> Result {
    store(f_status, f08_status)
}
