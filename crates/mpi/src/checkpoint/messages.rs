//! The messages in flight at a program's checkpoint. A later run knows their communicators only by name.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

use rankwire_engine::{Envelope, Inventory, Label, Logged, Peer};
use rankwire_store::program::Message;

use crate::coll::{Barrier, Call, Team};
use crate::comm_core::{AnyComm, CommCore, Route, Traffic};
use crate::request::Uncollected;
use crate::{Comm, Result, Runtime, ensure, error};

/// The process's communicators by their names.
struct Names(HashMap<String, Vec<AnyComm>>);

fn name_of(comm: &CommCore) -> String {
    if comm.route == Route::WORLD { "MPI_COMM_WORLD".into() } else { comm.name().to_string_lossy().into() }
}

impl Names {
    fn of(runtime: &Runtime) -> Names {
        let mut names = HashMap::<_, Vec<_>>::new();
        runtime.comms.all().into_iter().for_each(|comm| names.entry(name_of(&comm)).or_default().push(comm));
        Names(names)
    }

    fn find(&self, name: &str) -> Result<&AnyComm> {
        match self.0.get(name).map_or(&[][..], Vec::as_slice) {
            [comm] => Ok(comm),
            all => Err(error!(
                Comm,
                "a message is in flight on {name:?}, but {} communicators have that name",
                all.len()
            )),
        }
    }
}

/// Cuts through the job, and returns what this rank has yet to receive. It is collective.
pub fn collect(world: &Arc<Comm>) -> Result<Vec<(Message, Vec<u8>)>> {
    let (runtime, engine) = (world.runtime, world.runtime.engine);
    engine.begin_cut();
    world.lane.wait_for(|| engine.advance_cut().then_some(()));
    let all_are_clear = world.clone().start(Barrier);
    world.lane.wait_for(|| {
        engine.advance_cut();
        all_are_clear.get().map(|end| end.result.clone())
    })?;
    drop(all_are_clear);
    // Windows and files have traffic of their own, and the program makes them anew.
    let own = runtime.comms.all().into_iter().filter(|comm| comm.is_fragile()).map(|comm| comm.route);
    let own: Vec<Route> = own.chain([world.route]).collect();
    let is_kept = |context| !own.contains(&Route::of(context)) && !Route::carries(context, Traffic::Flags);
    let inventory = engine.inventory(is_kept);
    let mut fetched = fetch_announced(world, &inventory.announced)?;
    ensure_keepable(runtime, &inventory)?;
    let names = Names::of(runtime);
    let keep = |Logged { peer, label: Label { envelope, .. }, rendezvous, data }| {
        let Envelope { context, source, tag } = envelope;
        let name = runtime.comms.find(Route::of(context)).map(|comm| name_of(&comm)).unwrap_or_default();
        ensure!(
            !name.is_empty(),
            Comm,
            "a message from rank {peer} with tag {tag} is in flight on {}; only a named one can keep it",
            runtime.name_of(context)
        );
        names.find(&name)?;
        let data = rendezvous.map_or(Some(data), |rendezvous| fetched.remove(&(peer, context, rendezvous)));
        let data = data.ok_or_else(|| error!(Pending, "rank {peer} is cancelling a send"))?;
        Ok((
            Message { communicator: name, source: source as usize, sender: peer, tag, len: data.len() },
            data,
        ))
    };
    inventory.arrived.into_iter().map(keep).collect()
}

/// Long messages wait at their senders. Returns the data of those for us, by sender, context and rendezvous.
fn fetch_announced(world: &Comm, announced: &[Logged]) -> Result<HashMap<(Peer, u64, u64), Vec<u8>>> {
    let mut lists = vec![Vec::new(); world.size()];
    for Logged { peer, label, rendezvous, data } in announced {
        let Some(list) = lists.get_mut(*peer as usize) else { continue };
        let (words, rest) = data.as_chunks();
        list.extend([label.envelope.context, rendezvous.unwrap_or_default(), data.len() as u64]);
        list.extend(words.iter().map(|&word| u64::from_le_bytes(word)));
        list.push(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    let team = Team::new(world, world.next_call(Call::Alltoall));
    let lists = world.lane.block_on(team.alltoall_words(lists));
    let mut fetched = HashMap::new();
    for (peer, list) in lists.iter().enumerate() {
        let mut rest = &list[..];
        while let Some((&[context, rendezvous, len], after)) = rest.split_first_chunk()
            && let Some((words, after)) = after.split_at_checked(len as usize / 8 + 1)
        {
            let data = words.iter().flat_map(|word| word.to_le_bytes()).take(len as usize).collect();
            fetched.insert((peer as Peer, context, rendezvous), data);
            rest = after;
        }
    }
    team.result().map(|()| fetched)
}

/// A later run has none of this one's requests.
fn ensure_keepable(runtime: &Runtime, inventory: &Inventory) -> Result {
    let refuse =
        |what: &str, context| Err(error!(Pending, "{what} on {} cannot be kept", runtime.name_of(context)));
    let messages = || inventory.arrived.iter().chain(&inventory.announced);
    let mut contexts = messages().map(|it| &it.label.envelope).chain(&inventory.posted).map(|it| it.context);
    if let Some(context) = contexts.find(|&it| Route::of(it).context(Traffic::PointToPoint) != it) {
        return refuse("an unfinished collective or partitioned operation", context);
    }
    if let Some(message) = messages().find(|it| it.peer as usize >= runtime.world_group().len()) {
        return refuse("a message between jobs", message.label.envelope.context);
    }
    if let Some(receive) = inventory.posted.first() {
        return refuse("an unfinished receive", receive.context);
    }
    ensure!(!inventory.has_taken_any, Pending, "an unfinished receive or matched probe cannot be kept");
    ensure!(!Uncollected::any(), Pending, "an unfinished collective or exchange cannot be kept");
    Ok(())
}

/// Where a saved message goes in this run.
pub struct Address {
    comm: AnyComm,
    sender: Peer,
    envelope: Envelope,
    len: usize,
}

pub fn address(runtime: &Runtime, messages: &[Message]) -> Result<Vec<Address>> {
    let names = Names::of(runtime);
    let address = |&Message { ref communicator, source, sender, tag, len }| {
        let comm = names.find(communicator)?.clone();
        let is_alike = source < comm.peers().len() && comm.peers().peer(source) == sender;
        ensure!(
            is_alike,
            Comm,
            "rank {source} of {communicator:?} was rank {sender} of the world, and is not now"
        );
        Ok(Address {
            envelope: Envelope { context: comm.context(), source: source as _, tag },
            comm,
            sender,
            len,
        })
    };
    messages.iter().map(address).collect()
}

impl Address {
    pub fn deliver_from(&self, file: &mut impl Read) -> io::Result<()> {
        let mut data = Vec::new();
        if file.take(self.len as u64).read_to_end(&mut data)? < self.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.comm.lane.replay(self.sender, Label { envelope: self.envelope, signature: 0 }, &data);
        Ok(())
    }
}
