//! Spawning, ports and the name service.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rankwire_mpi::processes::{Port, Program};
use rankwire_mpi::{Class, Result, ensure, error, processes, world};

use super::communicators::free;
use crate::objects::comm::{PARENT, extras};
use crate::roles::{self, *};
use crate::table::lock;
use crate::{abi, codes, process};

static PORTS: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

fn program(command: Text, arguments: Argv, maxprocs: i32, info: RawInfo) -> Result<Program> {
    ensure!(maxprocs > 0, Arg, "maxprocs is {maxprocs}, but must be positive");
    let command = [command].into_iter().chain(arguments.read(usize::MAX)).map(ToOwned::to_owned).collect();
    Ok(Program { command, ranks: maxprocs as usize, hints: roles::hints(info)? })
}

fn spawn(
    (comm, root): (Comm, usize),
    programs: impl FnOnce() -> Result<Vec<Program>>,
    intercomm: Out<Comm>,
    errcodes: OutArray<Int>,
) -> Result {
    process::watch_exit();
    let mut asked = 0;
    let count = |programs: &Vec<Program>| asked = programs.iter().map(|program| program.ranks).sum();
    let children = processes::spawn(&comm, root, || programs().inspect(count));
    if errcodes.address().addr() != abi::MPI_ERRCODES_IGNORE as usize {
        let (started, code) = match &children {
            Ok(children) => (children.peers().len(), codes::number(Class::Spawn)),
            Err(error) => (0, codes::number(error.class)),
        };
        // With the key `soft`, fewer may have started than were asked for.
        errcodes.write(
            started.max(asked),
            std::iter::repeat_n(abi::MPI_SUCCESS, started).chain(std::iter::repeat(code)),
        )?;
    }
    intercomm.derive(Some(children?), &comm, &Hints::default())
}

pub fn MPI_Comm_spawn(
    command: RawText,
    argv: Argv,
    maxprocs: Int,
    info: RawInfo,
    root: RootRank,
    comm: IntraComm,
    intercomm: Out<Comm>,
    array_of_errcodes: OutArray<Int>,
) -> Result {
    spawn(
        (comm, root),
        || Ok(vec![program(command.read()?, argv, maxprocs, info)?]),
        intercomm,
        array_of_errcodes,
    )
}

pub fn MPI_Comm_spawn_multiple(
    count: Int,
    array_of_commands: Argv,
    array_of_argv: Argvs,
    array_of_maxprocs: Array<Int>,
    array_of_info: Array<RawInfo>,
    root: RootRank,
    comm: IntraComm,
    intercomm: Out<Comm>,
    array_of_errcodes: OutArray<Int>,
) -> Result {
    let programs = || {
        ensure!(count > 0, Arg, "count is {count}, but must be positive");
        let commands = array_of_commands.read(count as usize);
        ensure!(
            commands.len() == count as usize,
            Arg,
            "entry {} of array_of_commands is NULL",
            commands.len()
        );
        let one = |(index, command)| {
            program(
                command,
                array_of_argv.get(index),
                array_of_maxprocs.get(index)?,
                array_of_info.get(index)?,
            )
        };
        commands.into_iter().enumerate().map(one).collect()
    };
    spawn((comm, root), programs, intercomm, array_of_errcodes)
}

pub fn MPI_Comm_get_parent(parent: Out<Comm>) -> Result {
    parent.give(PARENT.load(Ordering::Relaxed))
}

pub fn MPI_Open_port(_info: Hints, port_name: OutText) -> Result {
    let port = Port::open(Some(process::runtime()?.engine.settings()))?;
    port_name.set(port.name(), abi::MPI_MAX_PORT_NAME as usize)?;
    lock(&PORTS).insert(port.name(), Arc::new(port));
    Ok(())
}

fn own_port(name: Text) -> Result<Arc<Port>> {
    let port = lock(&PORTS).get(name.to_string_lossy().trim()).cloned();
    port.ok_or_else(|| error!(Port, "port_name is {name:?}, which this process does not have open"))
}

pub fn MPI_Close_port(port_name: Text) -> Result {
    let port = own_port(port_name)?;
    lock(&PORTS).remove(&port.name());
    Ok(())
}

pub fn MPI_Comm_accept(
    port_name: RawText,
    _info: RawInfo,
    root: RootRank,
    comm: IntraComm,
    newcomm: Out<Comm>,
) -> Result {
    newcomm.derive(
        Some(processes::accept(&comm, root, || own_port(port_name.read()?))?),
        &comm,
        &Hints::default(),
    )
}

pub fn MPI_Comm_connect(
    port_name: RawText,
    info: RawInfo,
    root: RootRank,
    comm: IntraComm,
    newcomm: Out<Comm>,
) -> Result {
    let seconds = |typed: &std::ffi::OsStr| {
        let time =
            typed.to_str().and_then(|typed| Duration::try_from_secs_f64(typed.trim().parse().ok()?).ok());
        time.ok_or_else(|| error!(InfoValue, "timeout is {typed:?}, which is not a number of seconds"))
    };
    let arguments = || {
        let patience = roles::hints(info)?.get("timeout").map(seconds).transpose()?;
        Ok((port_name.read()?.to_string_lossy().into_owned(), patience))
    };
    newcomm.derive(Some(processes::connect(&comm, root, arguments)?), &comm, &Hints::default())
}

pub fn MPI_Comm_join(fd: Int, intercomm: Out<Comm>) -> Result {
    intercomm.create(
        Some(processes::join(&world::make_self(process::runtime()?), fd)?),
        extras(None, &Hints::default()),
    )
}

pub fn MPI_Comm_disconnect(comm: InOut<Comm>) -> Result {
    let lane = comm.value.lane();
    free(comm, |comm| processes::disconnect(comm, comm.handle))?;
    // This closes the connections that nothing needs any more.
    lane.progress();
    Ok(())
}

pub fn MPI_Publish_name(service_name: Text, _info: Hints, port_name: Text) -> Result {
    let (len, most) = (port_name.len(), abi::MPI_MAX_PORT_NAME as usize - 1);
    ensure!(len <= most, Port, "port_name has {len} bytes, but may have at most {most}");
    process::runtime()?.names.publish(service_name, port_name)
}

pub fn MPI_Unpublish_name(service_name: Text, _info: Hints, port_name: Text) -> Result {
    process::runtime()?.names.unpublish(service_name, port_name)
}

pub fn MPI_Lookup_name(service_name: Text, _info: Hints, port_name: OutText) -> Result {
    port_name.set(process::runtime()?.names.look_up(service_name)?, abi::MPI_MAX_PORT_NAME as usize).map(drop)
}
