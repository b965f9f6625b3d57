//! Opening the ways to this job's other cliques. A job of one clique opens none.

use std::io;
use std::sync::{Arc, Mutex};

use rankwire_engine::{Contact, Engine, Fabric, Lookup, Networks, Peer, Secret, fabric, representation};
use rankwire_pmi::Client;
use rankwire_sys::host;
use rankwire_sys::mutex::lock;

use super::launcher::{Result, fetch, publish};
use super::{BUILD, Runtime};

pub(super) type SharedLauncher = Arc<Mutex<Option<Client>>>;

fn with_launcher<R>(launcher: &SharedLauncher, act: impl FnOnce(&mut Client) -> Result<R>) -> Result<R> {
    act(lock(launcher).as_mut().ok_or("the launcher is gone")?)
}

/// Every rank publishes its contact. Others fetch it only when they first need it.
pub(super) fn open(&Runtime { engine, me, ref launcher, .. }: &Runtime) -> Result<Option<Networks>> {
    if engine.whereabouts().cliques.is_whole() {
        return Ok(None);
    }
    let shared = launcher.clone();
    let lookup: Lookup = Arc::new(move |rank| {
        let text =
            with_launcher(&shared, |launcher| fetch(launcher, rank, "contact")).map_err(io::Error::other)?;
        Contact::parse(&text)
            .ok_or_else(|| io::Error::other(format!("rank {rank} has published a bad contact")))
    });
    let (fabric, obstacle) = match open_fabric(engine, me, &lookup) {
        Ok(fabric) => (fabric, None),
        Err(cause) if engine.settings().allows_tcp() => (None, fabric::has_hardware().then_some(cause)),
        Err(cause) => return Err(cause.to_string().into()),
    };
    let (fabric, fabric_name) = fabric.unzip();
    let provider = fabric.as_ref().map(|fabric| fabric.provider.clone()).unwrap_or_default();
    if fabric.is_none() && !engine.settings().allows_tcp() {
        return Err("not all of them share memory, and RANKWIRE_TRANSPORTS allows no network".into());
    }
    let (networks, contact) = engine.reach_cliques(lookup.clone(), fabric)?;
    let contact = Contact { provider, fabric_name: fabric_name.unwrap_or_default(), ..contact };
    let ours = terms(engine);
    let theirs = with_launcher(launcher, |launcher| {
        publish(launcher, "contact", &contact.to_string())?;
        if me == 0 {
            let terms = Vec::from_iter(ours.iter().map(|(term, _)| term.as_str())).join("/");
            publish(launcher, "terms", &format!("{terms}/{}", if obstacle.is_some() { WARNS } else { "-" }))?;
        }
        launcher.barrier()?;
        fetch(launcher, 0, "terms")
    })?;
    if let Some(((_, what), _)) =
        ours.iter().zip(theirs.split('/')).find(|((ours, _), theirs)| ours != theirs)
    {
        return Err(format!("rank {me} on {} differs from rank 0 in {what}", contact.host).into());
    }
    if me == 0 || !theirs.ends_with(WARNS) {
        warn_of_tcp(engine, me, &contact, obstacle, &lookup);
    }
    Ok(Some(networks))
}

/// It follows rank 0's terms if that rank cannot use its adapter, and says so for all.
const WARNS: &str = "warns";

/// Says why TCP is used beside RDMA hardware. Of a run of ranks that fare alike, only the first speaks.
fn warn_of_tcp(engine: &Engine, me: Peer, ours: &Contact, obstacle: Option<io::Error>, lookup: &Lookup) {
    let hosts = &engine.whereabouts().hosts;
    let before = || me.checked_sub(1).and_then(|before| lookup(before).ok());
    let begins_host = me == 0 || hosts.part_of(me - 1) != hosts.part_of(me);
    let cause = match obstacle {
        Some(cause) => {
            let follows_first_host = me == 0 || begins_host && hosts.part_of(me - 1) == hosts.part_of(0);
            (follows_first_host || before().is_some_and(|it| !it.provider.is_empty()))
                .then(|| cause.to_string())
        }
        None if begins_host && !ours.provider.is_empty() && fabric::has_hardware() => {
            let other = before().filter(|it| !it.provider.is_empty() && it.provider != ours.provider);
            other.map(|it| {
                format!("its provider is {}, and that of {} is {}", ours.provider, it.host, it.provider)
            })
        }
        None => None,
    };
    if let Some(cause) = cause {
        host::warn(format_args!(
            "warning: {} has an RDMA adapter, but rank {me} uses TCP: {cause}. RANKWIRE_TRANSPORTS=shm,tcp silences this.",
            ours.host
        ));
    }
}

/// What the ranks of all hosts must agree on, each with its name.
fn terms(engine: &Engine) -> [(String, &'static str); 7] {
    let (settings, cliques) = (engine.settings(), &engine.whereabouts().cliques);
    let digest =
        |text: String| u64::from_le_bytes(Secret([0; 2]).sign("terms", text.as_bytes()).as_chunks().0[0]);
    [
        (BUILD.to_string(), "its build of Rankwire"),
        (u32::from_le_bytes(representation()).to_string(), "its byte order, or the size of its addresses"),
        (digest(format!("{cliques:?}")).to_string(), "its cliques"),
        (digest(format!("{:?}", engine.tuning.coll)).to_string(), "the `coll` values of RANKWIRE_TUNING"),
        (settings.credits.to_string(), "RANKWIRE_CREDITS"),
        (settings.strict.to_string(), "RANKWIRE_STRICT"),
        (settings.memory_cap.to_string(), "RANKWIRE_MEMORY_CAP"),
    ]
}

/// Returns the endpoint's name too, or `None` if no fabric is wanted.
fn open_fabric(engine: &Engine, me: Peer, lookup: &Lookup) -> io::Result<Option<(Fabric, Vec<u8>)>> {
    let (settings, job) = (engine.settings(), &engine.directory().own);
    let is_listed = settings.allows_fabric();
    if !is_listed.unwrap_or_else(fabric::has_hardware) {
        return Ok(None);
    }
    let place = engine.whereabouts().hosts.mates_of(me).place_of(me).unwrap_or(0) as usize;
    let mut endpoint = fabric::Endpoint::open(
        settings,
        is_listed.is_none(),
        me,
        place,
        job.ranks,
        job.secret(),
        lookup.clone(),
    )?;
    if engine.bulletin().survives_deaths() {
        endpoint.expect_lost_hosts();
    }
    let (provider, name) = (endpoint.provider().to_owned(), endpoint.name().to_vec());
    Ok(Some((Fabric { provider, endpoint: Box::new(endpoint) }, name)))
}
