//! A rank's connection to its launcher, by whichever protocol that offers.

use std::path::Path;
use std::{fmt, io};

use crate::error::PmiError;
use crate::launcher::{self, Offer};
use crate::names::NameRequest;
use crate::{UNIVERSE_VARIABLE, pmi1, pmix, seat};

/// A connection to the launcher.
pub struct Client {
    protocol: Protocol,
    rank: u32,
    size: u32,
}

enum Protocol {
    Pmi1(pmi1::Connection),
    Pmix(Box<pmix::Client>),
}

impl Client {
    /// Connects to the launcher that started this process as a rank, if one did. A process can do so once.
    pub fn from_env() -> Result<Option<Self>, PmiError> {
        let Some(offer) = launcher::find()? else { return Ok(None) };
        if !matches!(offer, Offer::Socket { .. }) || !launcher::is_under_our_mpiexec() {
            seat::take();
        }
        Ok(Some(match offer {
            Offer::Socket { socket, rank, size } => {
                Self { protocol: Protocol::Pmi1(pmi1::Connection::inherited(socket)?), rank, size }
            }
            Offer::Port { address, id } => {
                let (connection, rank, size) = pmi1::Connection::dial(&address, id)?;
                Self { protocol: Protocol::Pmi1(connection), rank, size }
            }
            Offer::Pmix { library_dir } => Self::by_pmix(library_dir.as_deref())?,
        }))
    }

    fn by_pmix(library_dir: Option<&Path>) -> Result<Self, PmiError> {
        let library = pmix::Library::load(library_dir).map_err(PmiError::NoPmixLibrary)?;
        let mut client = pmix::Client::connect(library).map_err(PmiError::PmixRefused)?;
        let rank = client.rank();
        let size = client.size().map_err(PmiError::PmixRefused)?.filter(|&size| rank < size);
        let size =
            size.ok_or_else(|| PmiError::PmixRefused(io::Error::other("the job has no valid size")))?;
        Ok(Self { protocol: Protocol::Pmix(Box::new(client)), rank, size })
    }

    /// After a checkpoint, our agent starts afresh with us.
    pub fn greet_again(&mut self) -> Result<(), PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.greet(),
            Protocol::Pmix(_) => Ok(()),
        }
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// The section of the launcher's command line that this rank runs, or -1 if it does not say.
    pub fn appnum(&mut self) -> Result<i32, PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.appnum(),
            Protocol::Pmix(client) => client.appnum().map(or_minus_one).map_err(PmiError::Pmix),
        }
    }

    /// How many processes could usefully run, or -1 if the launcher does not say.
    pub fn universe_size(&mut self) -> Result<i32, PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.universe_size(),
            Protocol::Pmix(client) => client.universe_size().map(or_minus_one).map_err(PmiError::Pmix),
        }
    }

    /// The address of the job's universe, if the launcher is our own and the job may use several hosts.
    pub fn universe(&mut self) -> Option<String> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) if launcher::is_under_our_mpiexec() => {
                connection.get(UNIVERSE_VARIABLE).ok()?
            }
            _ => None,
        }
    }

    /// Only for a job with a universe. Returns the name's port, or `None` for a refusal.
    pub fn ask_about_name(&mut self, request: &NameRequest) -> Result<Option<String>, PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.ask_about_name(request),
            Protocol::Pmix(_) => Ok(None),
        }
    }

    /// Stores a value, which other ranks can get after the next barrier.
    pub fn put(&mut self, key: &str, value: &str) -> Result<(), PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.put(key, value),
            Protocol::Pmix(client) => client.put(key, value).map_err(PmiError::Pmix),
        }
    }

    /// The value that `rank` put under `key` before a barrier. No two ranks may use the same key.
    /// By PMIx, asking for one that was never put may take half a minute and end in an error.
    pub fn get_from(&mut self, rank: u32, key: &str) -> Result<Option<String>, PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.get(key),
            Protocol::Pmix(client) => client.text(rank, key).map_err(PmiError::Pmix),
        }
    }

    /// Waits until every rank has called this.
    pub fn barrier(&mut self) -> Result<(), PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.barrier(),
            Protocol::Pmix(client) => client.fence().map_err(PmiError::Pmix),
        }
    }

    /// Tells the launcher that this rank may now exit.
    pub fn finalize(&mut self) -> Result<(), PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.finalize(),
            Protocol::Pmix(client) => client.finalize().map_err(PmiError::Pmix),
        }
    }

    /// Asks the launcher to end the job. The caller should then exit with the same code.
    pub fn abort(&mut self, code: i32) -> Result<(), PmiError> {
        match &mut self.protocol {
            Protocol::Pmi1(connection) => connection.abort(code),
            Protocol::Pmix(client) => client.abort(code).map_err(PmiError::Pmix),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "client of rank {} of {}", self.rank, self.size)
    }
}

fn or_minus_one(number: Option<u32>) -> i32 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(-1)
}
