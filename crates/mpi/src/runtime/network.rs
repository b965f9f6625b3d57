//! Opening the ways to this job's other cliques. A job of one clique opens none.

use std::io;
use std::sync::{Arc, Mutex};

use rankwire_engine::{Contact, Engine, Fabric, Lookup, Networks, Peer, REPRESENTATION, Secret, fabric};
use rankwire_pmi::Client;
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
    let (fabric, fabric_name) = open_fabric(engine, me, &lookup)?.unzip();
    let provider = fabric.as_ref().map(|fabric| fabric.provider.clone()).unwrap_or_default();
    if fabric.is_none() && !engine.settings().allows_tcp() {
        return Err("not all of them share memory, and RANKWIRE_TRANSPORTS allows no network".into());
    }
    let (networks, contact) = engine.reach_cliques(lookup, fabric)?;
    let contact = Contact { provider, fabric_name: fabric_name.unwrap_or_default(), ..contact };
    let ours = terms(engine);
    with_launcher(launcher, |launcher| {
        publish(launcher, "contact", &contact.to_string())?;
        if me == 0 {
            publish(
                launcher,
                "terms",
                &ours.iter().map(|(term, _)| term.as_str()).collect::<Vec<_>>().join("/"),
            )?;
        }
        launcher.barrier()?;
        let theirs = fetch(launcher, 0, "terms")?;
        match ours.iter().zip(theirs.split('/')).find(|((ours, _), theirs)| ours != theirs) {
            Some(((_, what), _)) => {
                Err(format!("rank {me} on {} differs from rank 0 in {what}", contact.host).into())
            }
            None => Ok(Some(networks)),
        }
    })
}

/// What the ranks of all hosts must agree on, each with its name.
fn terms(engine: &Engine) -> [(String, &'static str); 7] {
    let (settings, cliques) = (engine.settings(), &engine.whereabouts().cliques);
    let digest =
        |text: String| u64::from_le_bytes(Secret([0; 2]).sign("terms", text.as_bytes()).as_chunks().0[0]);
    [
        (BUILD.to_string(), "its build of Rankwire"),
        (u32::from_le_bytes(REPRESENTATION).to_string(), "how it represents data"),
        (digest(format!("{cliques:?}")).to_string(), "its cliques"),
        (digest(format!("{:?}", engine.tuning.coll)).to_string(), "the `coll` values of RANKWIRE_TUNING"),
        (settings.credits.to_string(), "RANKWIRE_CREDITS"),
        (settings.strict.to_string(), "RANKWIRE_STRICT"),
        (settings.memory_cap.to_string(), "RANKWIRE_MEMORY_CAP"),
    ]
}

/// Returns the endpoint's name too. It is no error to have none if TCP can take its place.
fn open_fabric(engine: &Engine, me: Peer, lookup: &Lookup) -> Result<Option<(Fabric, Vec<u8>)>> {
    let (settings, job) = (engine.settings(), &engine.directory().own);
    let is_listed = settings.allows_fabric();
    if !is_listed.unwrap_or_else(fabric::has_hardware) {
        return Ok(None);
    }
    match fabric::Endpoint::open(settings, is_listed.is_none(), me, job.ranks, job.secret(), lookup.clone()) {
        Ok(endpoint) => {
            let (provider, name) = (endpoint.provider().to_owned(), endpoint.name().to_vec());
            Ok(Some((Fabric { provider, endpoint: Box::new(endpoint) }, name)))
        }
        Err(_) if settings.allows_tcp() => Ok(None),
        Err(cause) => Err(cause.to_string().into()),
    }
}
