//! Events: their types, their one source, and the calls on registrations and instances. No hint is known for any of them.

use rankwire_engine::EventKind;
use rankwire_mpi::Result;

use super::{bad_handle, entry, give_index};
use crate::abi;
use crate::listeners::{self, Instance, Registration, SAFETIES, SOURCE};
use crate::roles::*;

pub(super) struct EventType {
    kind: EventKind,
    name: &'static str,
    pub category: &'static str,
    help: &'static str,
}

const fn matching(kind: EventKind, name: &'static str, help: &'static str) -> EventType {
    EventType { kind, name, category: "matching", help }
}

const fn protocol(kind: EventKind, name: &'static str, help: &'static str) -> EventType {
    EventType { kind, name, category: "protocols", help }
}

#[rustfmt::skip]
pub(super) static EVENTS: [EventType; 14] = {
    use EventKind::*;
    [
        matching(ReceivePosted, "receive_posted", "A receive has found no message, and waits for one."),
        matching(PostedMatched, "posted_matched", "A message has arrived, and matched a posted receive."),
        matching(MessageUnexpected, "message_unexpected", "A message has arrived, and waits for a receive."),
        matching(UnexpectedMatched, "unexpected_matched", "A receive has taken an unexpected message."),
        protocol(SendShort, "send_short", "A send has begun by the short protocol."),
        protocol(SendEager, "send_eager", "A send has begun by the eager protocol."),
        protocol(SendRendezvous, "send_rendezvous", "A send has begun a rendezvous, with its RTS."),
        protocol(SendParked, "credit_wait", "A send waits with its sender for credit."),
        protocol(CtsSent, "rendezvous_cts_sent", "The receiver has asked for the data."),
        protocol(CtsReceived, "rendezvous_cts_received", "The sender has been asked for the data."),
        protocol(FinSent, "rendezvous_fin_sent", "The receiver has said that it has the data."),
        protocol(FinReceived, "rendezvous_fin_received", "The sender has heard that the receiver has the data."),
        protocol(SendEnded, "rendezvous_send_ended", "The send of a rendezvous has ended."),
        protocol(ReceiveEnded, "rendezvous_receive_ended", "The receive of a rendezvous has ended."),
    ]
};

/// Every type has these elements. The displacements have one more, for the end.
pub(super) const ELEMENT_NAMES: [&str; 5] = ["peer", "tag", "bytes", "context", "id"];
const ELEMENT_TYPES: [u32; 5] =
    [abi::MPI_INT, abi::MPI_INT, abi::MPI_COUNT, abi::MPI_UNSIGNED_LONG_LONG, abi::MPI_COUNT];
const DISPLACEMENTS: [usize; 6] = [0, 4, 8, 16, 24, 32];
/// The handle of the elements' enumeration. It follows those of the control variables.
pub(super) fn elements_enum() -> usize {
    rankwire_settings::TABLE.len() + 1
}

fn instance_of(handle: EventInstance) -> Result<Instance> {
    listeners::instance(handle).ok_or_else(bad_handle)
}

fn elements_of(handle: EventInstance) -> Result<Vec<u8>> {
    let Instance { peer, tag, bytes, context, id, .. } = instance_of(handle)?;
    let (peer, tag) = (peer.to_ne_bytes(), tag.to_ne_bytes());
    Ok([&peer[..], &tag, &bytes.to_ne_bytes(), &context.to_ne_bytes(), &id.to_ne_bytes()].concat())
}

fn level_of(safety: CallbackSafety) -> Result<usize> {
    let level = SAFETIES.iter().position(|&known| known as usize == safety);
    level.ok_or_else(|| tool_error(abi::MPI_T_ERR_INVALID))
}

fn check_source(index: Int) -> Result {
    entry(&[SOURCE], index).map(drop)
}

fn check_registration(handle: EventRegistration) -> Result {
    listeners::is_registered(handle).then_some(()).ok_or_else(bad_handle)
}

fn give_no_hints(info: Maybe<Info>) -> Result {
    info.0.map_or(Ok(()), |info| info.create(Hints::default()))
}

pub fn MPI_T_source_get_num(_tools: Tools, num_sources: Out<Size>) -> Result {
    num_sources.set(1)
}

pub fn MPI_T_source_get_info(
    _tools: Tools,
    source_index: Int,
    name: OutName,
    desc: OutName,
    ordering: Maybe<SourceOrder>,
    ticks_per_second: Maybe<BigCount>,
    max_ticks: Maybe<BigCount>,
    info: Maybe<Info>,
) -> Result {
    check_source(source_index)?;
    name.set("engine")?;
    desc.set("The matching and the protocols of this process, timed by CLOCK_MONOTONIC.")?;
    ordering.set(abi::MPI_T_SOURCE_ORDERED as usize)?;
    ticks_per_second.set(1_000_000_000)?;
    max_ticks.set(i64::MAX as _)?;
    give_no_hints(info)
}

pub fn MPI_T_source_get_timestamp(_tools: Tools, source_index: Int, timestamp: Out<BigCount>) -> Result {
    check_source(source_index)?;
    timestamp.set(listeners::now() as _)
}

pub fn MPI_T_event_get_num(_tools: Tools, num_events: Out<Size>) -> Result {
    num_events.set(EVENTS.len())
}

pub fn MPI_T_event_get_index(_tools: Tools, name: Text, event_index: Out<Size>) -> Result {
    give_index(EVENTS.iter().position(|event| name == event.name), event_index)
}

pub fn MPI_T_event_get_info(
    _tools: Tools,
    event_index: Int,
    name: OutName,
    verbosity: Maybe<Int>,
    array_of_datatypes: OutArray<RawType>,
    array_of_displacements: OutArray<Aint>,
    num_elements: MaybeLength,
    enumtype: Maybe<ToolEnum>,
    info: Maybe<Info>,
    desc: OutName,
    bind: Maybe<Int>,
) -> Result {
    let event = entry(&EVENTS, event_index)?;
    name.set(event.name)?;
    desc.set(event.help)?;
    verbosity.set(abi::MPI_T_VERBOSITY_USER_DETAIL)?;
    if let Some(room) = num_elements {
        for index in 0..room.value.min(ELEMENT_TYPES.len()) {
            // Either array may be null.
            array_of_datatypes.place(index).map_or(Ok(()), |place| place.give(ELEMENT_TYPES[index]))?;
            array_of_displacements
                .place(index)
                .map_or(Ok(()), |place| place.set(DISPLACEMENTS[index] as _))?;
        }
        room.set(ELEMENT_TYPES.len())?;
    }
    enumtype.set(elements_enum())?;
    bind.set(abi::MPI_T_BIND_MPI_COMM)?;
    give_no_hints(info)
}

pub fn MPI_T_event_handle_alloc(
    _tools: Tools,
    event_index: Int,
    obj_handle: BoundComm,
    _info: Hints,
    event_registration: Out<EventRegistration>,
) -> Result {
    let kind = entry(&EVENTS, event_index)?.kind;
    let comm = obj_handle.find()?.map(|comm| (comm.context(), comm.peers().clone()));
    event_registration.set(listeners::register(Registration::new(kind, comm)))
}

pub fn MPI_T_event_handle_free(
    _tools: Tools,
    event_registration: EventRegistration,
    user_data: Address,
    free_cb_function: EventFreeFn,
) -> Result {
    listeners::free(event_registration, free_cb_function, user_data.value()).ok_or_else(bad_handle)
}

pub fn MPI_T_event_handle_get_info(
    _tools: Tools,
    event_registration: EventRegistration,
    info_used: Out<Info>,
) -> Result {
    check_registration(event_registration)?;
    info_used.create(Hints::default())
}

pub fn MPI_T_event_handle_set_info(
    _tools: Tools,
    event_registration: EventRegistration,
    _info: Hints,
) -> Result {
    check_registration(event_registration)
}

pub fn MPI_T_event_register_callback(
    _tools: Tools,
    event_registration: EventRegistration,
    cb_safety: CallbackSafety,
    _info: Hints,
    user_data: Address,
    event_cb_function: EventFn,
) -> Result {
    let (level, callback) = (level_of(cb_safety)?, (event_cb_function, user_data.value()));
    listeners::change(event_registration, |it| it.callbacks[level] = callback).ok_or_else(bad_handle)
}

pub fn MPI_T_event_callback_get_info(
    _tools: Tools,
    event_registration: EventRegistration,
    cb_safety: CallbackSafety,
    info_used: Out<Info>,
) -> Result {
    check_registration(event_registration).and(level_of(cb_safety))?;
    info_used.create(Hints::default())
}

pub fn MPI_T_event_callback_set_info(
    _tools: Tools,
    event_registration: EventRegistration,
    cb_safety: CallbackSafety,
    _info: Hints,
) -> Result {
    check_registration(event_registration).and(level_of(cb_safety)).map(drop)
}

pub fn MPI_T_event_set_dropped_handler(
    _tools: Tools,
    event_registration: EventRegistration,
    dropped_cb_function: EventDroppedFn,
) -> Result {
    listeners::change(event_registration, |it| it.set_dropped_handler(dropped_cb_function))
        .ok_or_else(bad_handle)
}

pub fn MPI_T_event_read(
    _tools: Tools,
    event_instance: EventInstance,
    element_index: Int,
    buffer: Address,
) -> Result {
    let elements = elements_of(event_instance)?;
    let start = *entry(&DISPLACEMENTS[..ELEMENT_TYPES.len()], element_index)?;
    super::store(buffer, &elements[start..DISPLACEMENTS[element_index as usize + 1]])
}

pub fn MPI_T_event_copy(_tools: Tools, event_instance: EventInstance, buffer: Address) -> Result {
    super::store(buffer, &elements_of(event_instance)?)
}

pub fn MPI_T_event_get_source(
    _tools: Tools,
    event_instance: EventInstance,
    source_index: Out<Int>,
) -> Result {
    instance_of(event_instance)?;
    source_index.set(SOURCE)
}

pub fn MPI_T_event_get_timestamp(
    _tools: Tools,
    event_instance: EventInstance,
    event_timestamp: Out<BigCount>,
) -> Result {
    event_timestamp.set(instance_of(event_instance)?.timestamp as _)
}
