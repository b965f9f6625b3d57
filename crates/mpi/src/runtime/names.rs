//! The name service. Each family of jobs may publish a name once, and finds its own before any other's.
//!
//! Names are `files`, which unrelated jobs can find too. If the family may use several hosts, its first mpiexec
//! also keeps them, and has the last word on the family's own.

mod files;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Mutex;

use files::Files;
use rankwire_pmi::NameRequest;
use rankwire_sys::mutex::lock;

use super::network::SharedLauncher;
use crate::{Result, error};

pub struct Names {
    pub(crate) family: u64,
    files: Files,
    launcher: SharedLauncher,
    /// What mpiexec keeps for this process, by service.
    kept: Mutex<HashMap<String, String>>,
}

/// A service's name may have any length and any bytes, but PMI takes short words.
fn service_word(service: &OsStr) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(service.as_bytes());
    format!("{:016x}", hasher.finish())
}

/// The letter keeps an empty port from being an empty word.
fn port_word(port: &OsStr) -> String {
    format!("x{}", hex::encode(port.as_bytes()))
}

fn port_of(word: String) -> Option<OsString> {
    hex::decode(word.strip_prefix('x')?).ok().map(OsString::from_vec)
}

impl Names {
    pub(super) fn new(family: u64, shared: Option<&OsStr>, launcher: SharedLauncher) -> Names {
        Names { family, files: Files::new(shared), launcher, kept: Mutex::default() }
    }

    /// If mpiexec keeps names, what the family's files are marked with. A rank of another host may have
    /// unpublished such a name, so those files are only for other jobs to read.
    fn universe(&self) -> Option<String> {
        let address = lock(&self.launcher).as_mut()?.universe()?;
        address.split('/').next().map(String::from)
    }

    fn family_mark(&self) -> String {
        format!("{:016x}", self.family)
    }

    /// The name's port, unless mpiexec refuses.
    fn ask(&self, request: NameRequest) -> Result<Option<String>> {
        let answer = lock(&self.launcher).as_mut().map(|launcher| launcher.ask_about_name(&request));
        answer.unwrap_or(Ok(None)).map_err(|cause| error!(Other, "{cause}"))
    }

    pub fn publish(&self, service: &OsStr, port: &OsStr) -> Result {
        let taken = || error!(Service, "service_name is {service:?}, which is published already");
        let Some(universe) = self.universe() else {
            return self.files.publish(service, &self.family_mark(), port)?.then_some(()).ok_or_else(taken);
        };
        let (word, port_word) = (service_word(service), port_word(port));
        self.ask(NameRequest::Publish { service: word.clone(), port: port_word.clone() })?
            .ok_or_else(taken)?;
        if let Err(error) = self.files.replace(service, &universe, port) {
            self.ask(NameRequest::Unpublish { service: word, port: Some(port_word) })?;
            return Err(error);
        }
        lock(&self.kept).insert(word, port_word);
        Ok(())
    }

    pub fn look_up(&self, service: &OsStr) -> Result<OsString> {
        let universe = self.universe();
        if universe.is_some()
            && let Some(port) =
                self.ask(NameRequest::LookUp { service: service_word(service) })?.and_then(port_of)
        {
            return Ok(port);
        }
        let hint = match self.files.is_per_machine {
            true => " on this machine; hosts share names through RANKWIRE_NAMES_DIR",
            false => "",
        };
        let port = self.files.look_up(service, &self.family_mark(), universe.as_deref())?;
        port.ok_or_else(|| error!(Name, "service_name is {service:?}, which is not published{hint}"))
    }

    pub fn unpublish(&self, service: &OsStr, port: &OsStr) -> Result {
        let (universe, word) = (self.universe(), service_word(service));
        if let Some(universe) = &universe
            && self
                .ask(NameRequest::Unpublish { service: word.clone(), port: Some(port_word(port)) })?
                .is_some()
        {
            lock(&self.kept).remove(&word);
            return self.files.unpublish(service, universe, None, port).map(drop);
        }
        let was_there = self.files.unpublish(service, &self.family_mark(), universe.as_deref(), port)?;
        was_there.then_some(()).ok_or_else(|| {
            error!(Service, "service_name is {service:?}, which is not published for that port")
        })
    }

    /// Withdraws all that this process has published.
    pub(crate) fn withdraw(&self) {
        self.files.withdraw();
        for (service, port) in std::mem::take(&mut *lock(&self.kept)) {
            // If mpiexec is gone, so is the name.
            let _ = self.ask(NameRequest::Unpublish { service, port: Some(port) });
        }
    }
}
