//! Attributes of communicators and datatypes.

use std::sync::OnceLock;

use rankwire_mpi::Result;

use crate::objects::attributes::{CopyFn, DeleteFn, Key};
use crate::objects::{KEYS, Kind};
use crate::roles::*;
use crate::{abi, codes};

pub(super) fn create_key(
    kind: Kind,
    copy: CopyFn,
    delete: DeleteFn,
    state: Address,
    keyval: Out<Keyval>,
) -> Result {
    let key = Key { kind, copy, delete, extra_state: state.value(), fortran_bytes: OnceLock::new() };
    keyval.give(KEYS.insert(key)?)
}

pub(super) fn free_key(kind: Kind, keyval: InOut<Keyval>) -> Result {
    // Delete callbacks often free their key, so it may be freed again while an attribute holds it.
    KEYS.free(keyval.value.key(kind)?.handle);
    keyval.give(abi::MPI_KEYVAL_INVALID as u32)
}

pub(super) fn answer(value: Option<usize>, attribute_val: OutAddress, flag: Out<Flag>) -> Result {
    value.map_or(Ok(()), |value| attribute_val.set(value))?;
    flag.set(value.is_some())
}

pub(super) fn address_of<T>(value: &T) -> usize {
    std::ptr::from_ref(value).expose_provenance()
}

fn comm_attribute(comm: &Comm, keyval: Keyval) -> Result<Option<usize>> {
    static APPNUM: OnceLock<Option<i32>> = OnceLock::new();
    static UNIVERSE_SIZE: OnceLock<Option<i32>> = OnceLock::new();
    let number: Option<&'static i32> = match keyval.number() {
        abi::MPI_TAG_UB => Some(&i32::MAX),
        abi::MPI_HOST => Some(&abi::MPI_PROC_NULL),
        abi::MPI_IO => Some(&abi::MPI_ANY_SOURCE),
        abi::MPI_WTIME_IS_GLOBAL => Some(&0),
        abi::MPI_APPNUM => APPNUM.get_or_init(|| comm.runtime.appnum()).as_ref(),
        abi::MPI_UNIVERSE_SIZE => UNIVERSE_SIZE.get_or_init(|| comm.runtime.universe_size()).as_ref(),
        #[cfg(mpi_abi = "openmpi")]
        abi::MPI_FT => Some(if comm.runtime.engine.bulletin().survives_deaths() { &1 } else { &0 }),
        abi::MPI_LASTUSEDCODE => return Ok(Some(address_of(&codes::LAST_USED))),
        _ => return Ok(comm.extras.attributes.get(keyval.key(Kind::Comm)?)),
    };
    Ok(number.map(address_of))
}

#[doc(alias = "MPI_Keyval_create")]
pub fn MPI_Comm_create_keyval(
    comm_copy_attr_fn: CommCopyFn,
    comm_delete_attr_fn: CommDeleteFn,
    comm_keyval: Out<Keyval>,
    extra_state: Address,
) -> Result {
    create_key(Kind::Comm, comm_copy_attr_fn, comm_delete_attr_fn, extra_state, comm_keyval)
}

#[doc(alias = "MPI_Keyval_free")]
pub fn MPI_Comm_free_keyval(comm_keyval: InOut<Keyval>) -> Result {
    free_key(Kind::Comm, comm_keyval)
}

#[doc(alias = "MPI_Attr_put")]
pub fn MPI_Comm_set_attr(comm: Comm, comm_keyval: Keyval, attribute_val: Address) -> Result {
    comm.extras.attributes.set(comm.handle, comm_keyval.key(Kind::Comm)?, attribute_val.value())
}

#[doc(alias = "MPI_Attr_get")]
pub fn MPI_Comm_get_attr(
    comm: Comm,
    comm_keyval: Keyval,
    attribute_val: OutAddress,
    flag: Out<Flag>,
) -> Result {
    answer(comm_attribute(&comm, comm_keyval)?, attribute_val, flag)
}

#[doc(alias = "MPI_Attr_delete")]
pub fn MPI_Comm_delete_attr(comm: Comm, comm_keyval: Keyval) -> Result {
    comm.extras.attributes.delete(comm.handle, comm_keyval.key(Kind::Comm)?.handle)
}

pub fn MPI_Type_create_keyval(
    type_copy_attr_fn: TypeCopyFn,
    type_delete_attr_fn: TypeDeleteFn,
    type_keyval: Out<Keyval>,
    extra_state: Address,
) -> Result {
    create_key(Kind::Type, type_copy_attr_fn, type_delete_attr_fn, extra_state, type_keyval)
}

pub fn MPI_Type_free_keyval(type_keyval: InOut<Keyval>) -> Result {
    free_key(Kind::Type, type_keyval)
}

pub fn MPI_Type_set_attr(datatype: Type, type_keyval: Keyval, attribute_val: Address) -> Result {
    datatype.extras().attributes.set(datatype.handle, type_keyval.key(Kind::Type)?, attribute_val.value())
}

pub fn MPI_Type_get_attr(
    datatype: Type,
    type_keyval: Keyval,
    attribute_val: OutAddress,
    flag: Out<Flag>,
) -> Result {
    answer(datatype.extras().attributes.get(type_keyval.key(Kind::Type)?), attribute_val, flag)
}

pub fn MPI_Type_delete_attr(datatype: Type, type_keyval: Keyval) -> Result {
    datatype.extras().attributes.delete(datatype.handle, type_keyval.key(Kind::Type)?.handle)
}
