//! Events. The standard lets a library have none, and this one has none, so no index or handle is valid.

use rankwire_mpi::Result;

use super::{bad_handle, give_index};
use crate::abi;
use crate::roles::*;

fn bad_index() -> Result {
    Err(tool_error(abi::MPI_T_ERR_INVALID_INDEX))
}

#[doc(alias = "MPI_T_source_get_num")]
pub fn MPI_T_event_get_num(_tools: Tools, num: Out<Size>) -> Result {
    num.set(0)
}

pub fn MPI_T_event_get_index(_tools: Tools, _name: Text, event_index: Out<Size>) -> Result {
    give_index(None, event_index)
}

pub fn MPI_T_event_get_info(
    _tools: Tools,
    _event_index: Int,
    _name: OutName,
    _verbosity: Maybe<Int>,
    _array_of_datatypes: OutArray<RawType>,
    _array_of_displacements: OutArray<Aint>,
    _num_elements: Maybe<Int>,
    _enumtype: Maybe<ToolEnum>,
    _info: Maybe<Info>,
    _desc: OutName,
    _bind: Maybe<Int>,
) -> Result {
    bad_index()
}

pub fn MPI_T_event_handle_alloc(
    _tools: Tools,
    _event_index: Int,
    _obj_handle: Address,
    _info: RawInfo,
    _event_registration: Maybe<EventRegistration>,
) -> Result {
    bad_index()
}

pub fn MPI_T_source_get_info(
    _tools: Tools,
    _source_index: Int,
    _name: OutName,
    _desc: OutName,
    _ordering: Maybe<SourceOrder>,
    _ticks_per_second: Maybe<BigCount>,
    _max_ticks: Maybe<BigCount>,
    _info: Maybe<Info>,
) -> Result {
    bad_index()
}

pub fn MPI_T_source_get_timestamp(_tools: Tools, _source_index: Int, _timestamp: Maybe<BigCount>) -> Result {
    bad_index()
}

pub fn MPI_T_event_handle_free(
    _tools: Tools,
    _event_registration: EventRegistration,
    _user_data: Address,
    _free_cb_function: EventFreeFn,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_handle_get_info(
    _tools: Tools,
    _event_registration: EventRegistration,
    _info_used: Maybe<Info>,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_handle_set_info(
    _tools: Tools,
    _event_registration: EventRegistration,
    _info: RawInfo,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_register_callback(
    _tools: Tools,
    _event_registration: EventRegistration,
    _cb_safety: CallbackSafety,
    _info: RawInfo,
    _user_data: Address,
    _event_cb_function: EventFn,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_callback_get_info(
    _tools: Tools,
    _event_registration: EventRegistration,
    _cb_safety: CallbackSafety,
    _info_used: Maybe<Info>,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_callback_set_info(
    _tools: Tools,
    _event_registration: EventRegistration,
    _cb_safety: CallbackSafety,
    _info: RawInfo,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_set_dropped_handler(
    _tools: Tools,
    _event_registration: EventRegistration,
    _dropped_cb_function: EventDroppedFn,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_read(
    _tools: Tools,
    _event_instance: EventInstance,
    _element_index: Int,
    _buffer: Address,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_copy(_tools: Tools, _event_instance: EventInstance, _buffer: Address) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_get_source(
    _tools: Tools,
    _event_instance: EventInstance,
    _source_index: Maybe<Int>,
) -> Result {
    Err(bad_handle())
}

pub fn MPI_T_event_get_timestamp(
    _tools: Tools,
    _event_instance: EventInstance,
    _event_timestamp: Maybe<BigCount>,
) -> Result {
    Err(bad_handle())
}
