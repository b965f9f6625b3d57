//! Communicators.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_mpi::group::Likeness;
use rankwire_mpi::request::Promise;
use rankwire_mpi::request::Request::Task;
use rankwire_mpi::runtime::Place;
use rankwire_mpi::session::PROCESS_SETS;
use rankwire_mpi::{Class, Result, constructors, ensure, error, hardware, processes};

use crate::abi;
use crate::objects::COMMS;
use crate::objects::comm::{CommObject, HasSite, PARENT, UNFINISHED, extras, known_hints};
use crate::objects::extras::Extras;
use crate::objects::memory_kinds;
use crate::roles::{self, *};
use crate::table::lock;

pub fn MPI_Comm_rank(comm: Comm, rank: Out<Size>) -> Result {
    rank.set(comm.rank())
}

pub fn MPI_Comm_size(comm: Comm, size: Out<Size>) -> Result {
    size.set(comm.size())
}

pub fn MPI_Comm_group(comm: Comm, group: Out<Group>) -> Result {
    group.create(comm.group().clone())
}

pub fn MPI_Comm_test_inter(comm: Comm, flag: Out<Flag>) -> Result {
    flag.set(comm.is_inter())
}

pub fn MPI_Comm_remote_size(comm: InterComm, size: Out<Size>) -> Result {
    size.set(comm.peers().len())
}

pub fn MPI_Comm_remote_group(comm: InterComm, group: Out<Group>) -> Result {
    group.create(comm.peers().clone())
}

pub fn MPI_Comm_compare(comm1: Comm, comm2: Comm, result: Out<Int>) -> Result {
    result.set(match comm1.compare(&comm2) {
        _ if comm1.handle == comm2.handle => abi::MPI_IDENT,
        Likeness::Identical => abi::MPI_CONGRUENT,
        Likeness::Similar => abi::MPI_SIMILAR,
        Likeness::Unequal => abi::MPI_UNEQUAL,
    })
}

impl Out<Comm> {
    pub(crate) fn create(&self, core: Option<Arc<rankwire_mpi::Comm>>, extras: Extras) -> Result {
        core.iter().for_each(|core| core.set_origin(Place::of_new_communicator()));
        self.give(core.map_or(Ok(abi::MPI_COMM_NULL), |core| COMMS.insert(CommObject { core, extras }))?)
    }

    /// The new communicator inherits the error handler.
    pub(super) fn derive(
        &self,
        core: Option<Arc<rankwire_mpi::Comm>>,
        parent: &Comm,
        hints: &Hints,
    ) -> Result {
        self.create(core, extras(parent.extras.handler(), hints))
    }
}

/// The extras of a duplicate, which has `handle`. If a callback fails, the copies so far are deleted.
fn copy_extras(comm: &Comm, hints: &Hints, handle: u32) -> Result<Extras> {
    let mut extras = extras(comm.extras.handler(), hints);
    extras.streams.clone_from(&comm.extras.streams);
    comm.extras.attributes.copy_to(comm.handle, &extras.attributes).inspect_err(|_| {
        // The first error is the one to report.
        let _ = extras.attributes.clear(handle);
        COMMS.free(handle);
    })?;
    Ok(extras)
}

pub fn MPI_Comm_dup(comm: Comm, newcomm: Out<Comm>) -> Result {
    MPI_Comm_dup_with_info(comm, Hints::default(), newcomm)
}

pub fn MPI_Comm_dup_with_info(comm: Comm, info: Hints, newcomm: Out<Comm>) -> Result {
    let (core, handle) = (constructors::dup(&comm)?, COMMS.reserve()?);
    core.set_origin(Place::of_new_communicator());
    COMMS.fill(handle, CommObject { core, extras: copy_extras(&comm, &info, handle)? });
    newcomm.give(handle)
}

pub fn MPI_Comm_idup(comm: Comm, newcomm: Out<Comm>, request: Out<Request>) -> Result {
    MPI_Comm_idup_with_info(comm, Hints::default(), newcomm, request)
}

pub fn MPI_Comm_idup_with_info(comm: Comm, info: Hints, newcomm: Out<Comm>, request: Out<Request>) -> Result {
    let (handle, origin) = (COMMS.reserve()?, Place::of_new_communicator());
    let (extras, duplicate) =
        (copy_extras(&comm, &info, handle)?, constructors::start_dup(comm.core.clone()));
    lock(&UNFINISHED).insert(handle, extras);
    let promise = Promise::spawn(comm.lane(), async move {
        let made = duplicate.await.inspect(|core| core.set_origin(origin));
        let mut unfinished = lock(&UNFINISHED);
        let extras = unfinished.remove(&handle).unwrap_or_default();
        made.map(|core| COMMS.fill(handle, CommObject { core, extras }))
    });
    newcomm.give(handle)?;
    request.give(Request::started(comm.site(), Task(promise))?.0)
}

pub fn MPI_Comm_create(comm: Comm, group: Group, newcomm: Out<Comm>) -> Result {
    newcomm.derive(constructors::create(&comm, &group)?, &comm, &Hints::default())
}

pub fn MPI_Comm_create_group(comm: IntraComm, group: Group, tag: Tag, newcomm: Out<Comm>) -> Result {
    newcomm.derive(constructors::create_group(&comm, &group, tag)?, &comm, &Hints::default())
}

pub fn MPI_Comm_split(comm: Comm, color: Int, key: Int, newcomm: Out<Comm>) -> Result {
    let is_valid = color >= 0 || color == abi::MPI_UNDEFINED;
    ensure!(is_valid, Arg, "color is {color}, but must be MPI_UNDEFINED or not negative");
    newcomm.derive(constructors::split(&comm, u32::try_from(color).ok(), key)?, &comm, &Hints::default())
}

pub fn MPI_Comm_split_type(
    comm: Comm,
    split_type: Int,
    key: Int,
    info: RawInfo,
    newcomm: Out<Comm>,
) -> Result {
    // It may be null, and the unguided split answers in it.
    let (object, info) = (crate::roles::info(info).ok(), crate::roles::hints(info)?);
    let (world, me) = (comm.runtime.engine.whereabouts(), comm.runtime.me);
    let by_clique = || Some(comm.runtime.memory_mates());
    let by_part = |kind: &std::ffi::OsStr| {
        hardware::confinement_to(kind).map(|part| (world.hosts.part_of(me), part as u64))
    };
    let by_hardware = || match info.get("mpi_hw_resource_type")? {
        kind if kind == "mpi_shared_memory" => by_clique(),
        kind => by_part(kind),
    };
    let by_process_set =
        || match PROCESS_SETS.map(|name| info.get("mpi_pset_name").is_some_and(|given| given == name)) {
            [true, _] => Some((0, 0)),
            [_, is_self] => is_self.then_some((me, 0)),
        };
    let color = match split_type {
        abi::MPI_COMM_TYPE_SHARED => by_clique(),
        abi::MPI_COMM_TYPE_HW_GUIDED => by_hardware(),
        abi::MPI_COMM_TYPE_RESOURCE_GUIDED => by_hardware().or_else(by_process_set),
        abi::MPI_COMM_TYPE_HW_UNGUIDED => hardware::dividing_part(&comm)?.map(|(kind, part)| {
            let changeable = object.iter().filter(|it| it.handle != abi::MPI_INFO_ENV);
            changeable.for_each(|it| lock(it).set("mpi_hw_resource_type", &kind));
            (0, part)
        }),
        abi::MPI_UNDEFINED => None,
        // The network's topology is not known.
        _ if abi::constant("MPIX_COMM_TYPE_NEIGHBORHOOD") == Some(split_type.into()) => None,
        // Open MPI has a constant for each kind of part.
        _ => {
            let mut named = abi::BY_NAME.iter().filter(|(_, value)| *value == i64::from(split_type));
            let kind = named.find_map(|(name, _)| name.strip_prefix("OMPI_COMM_TYPE_"));
            by_part(
                kind.ok_or_else(|| error!(Arg, "split_type is {split_type}, which is not a way to split"))?
                    .as_ref(),
            )
        }
    };
    newcomm.derive(constructors::split_within_job(&comm, color, key)?, &comm, &info)
}

pub fn MPI_Intercomm_create(
    local_comm: IntraComm,
    local_leader: Rank,
    peer_comm: RawComm,
    remote_leader: Int,
    tag: Tag,
    newintercomm: Out<Comm>,
) -> Result {
    let peer_comm = (local_leader == local_comm.rank()).then(|| roles::comm(peer_comm)).transpose()?;
    let bridge = peer_comm.as_ref().map(|peer_comm| {
        let named = Arg { value: remote_leader.into(), name: "remote_leader" };
        let leader = rank_below(named, peer_comm.peers().len(), Class::Rank)?;
        let is_other = peer_comm.peers().peer(leader) != peer_comm.runtime.me;
        ensure!(is_other, Rank, "remote_leader is {leader}, which is the local leader");
        Ok((&*peer_comm.core, leader, tag))
    });
    let core = constructors::create_inter(&local_comm, local_leader, bridge.transpose()?)?;
    newintercomm.derive(Some(core), &local_comm, &Hints::default())
}

pub fn MPI_Intercomm_merge(intercomm: InterComm, high: Flag, newintracomm: Out<Comm>) -> Result {
    newintracomm.derive(Some(constructors::merge(&intercomm, high)?), &intercomm, &Hints::default())
}

pub fn MPI_Comm_free(comm: InOut<Comm>) -> Result {
    free(comm, |comm| {
        processes::linger(&comm.core, comm.handle);
        Ok(())
    })
}

/// `last` is the last use of the communicator.
pub(super) fn free(comm: InOut<Comm>, last: fn(&Comm) -> Result) -> Result {
    let handle = comm.value.handle;
    let free = || {
        ensure!(
            COMMS.has_kind_of(handle),
            Comm,
            "comm is {}, which is predefined",
            comm.value.extras.name().display()
        );
        comm.value.extras.attributes.clear(handle)?;
        last(&comm.value)
    };
    free().map_err(|error| error.with_owner(handle))?;
    comm.value.send_buffer.detach(comm.value.lane());
    let _ = PARENT.compare_exchange(handle, abi::MPI_COMM_NULL, Ordering::Relaxed, Ordering::Relaxed);
    COMMS.free(handle);
    comm.give(abi::MPI_COMM_NULL)
}

pub fn MPI_Comm_set_name(comm: Comm, comm_name: Text) -> Result {
    comm.extras.set_name(comm_name);
    comm.set_name(&comm.extras.name());
    Ok(())
}

pub fn MPI_Comm_get_name(comm: CommOrNull, comm_name: OutText, resultlen: Out<Size>) -> Result {
    let name = comm.map_or("MPI_COMM_NULL".into(), |comm| comm.extras.name());
    resultlen.set(comm_name.set(name, abi::MPI_MAX_OBJECT_NAME as usize)?)
}

pub fn MPI_Comm_set_info(comm: Comm, info: Info) -> Result {
    memory_kinds::update(&mut known_hints(&comm.extras), &lock(&info));
    Ok(())
}

pub fn MPI_Comm_get_info(comm: Comm, info_used: Out<Info>) -> Result {
    info_used.create(memory_kinds::added_to(known_hints(&comm.extras).clone()))
}
