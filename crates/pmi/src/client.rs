//! A rank's side of PMI-1.

use std::io::{self, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::{env, fmt};

use rankwire_sys::{control, process};

use crate::message::{Decoder, Message, ProtocolError};
use crate::{FD_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE};

/// Slurm reads a request once, into a buffer of this size.
const MAX_REQUEST: usize = 1024;

/// Variables in which launchers that we cannot talk to state the size of the job.
const FOREIGN_SIZES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", SIZE_VARIABLE, "SLURM_STEP_NUM_TASKS"];

/// A failure to talk to the launcher.
#[derive(Debug, thiserror::Error)]
pub enum PmiError {
    #[error(
        "{variable} is {size}, so another launcher started this program, but it offers no PMI-1 connection; \
         start it with Rankwire's mpiexec"
    )]
    Foreign { variable: &'static str, size: u32 },
    #[error("{FD_VARIABLE}={0} is not a connection to a launcher")]
    NotConnected(RawFd),
    #[error("the launcher set {FD_VARIABLE}, but {variable}={value:?} is not valid")]
    BadVariable { variable: &'static str, value: String },
    #[error("lost the connection to the launcher: {0}")]
    Io(#[from] io::Error),
    #[error("bad reply from the launcher: {0}")]
    Protocol(#[from] ProtocolError),
    #[error("the launcher refused `{command}`: {reason}")]
    Refused { command: String, reason: String },
    #[error("{0:?} cannot be sent by PMI-1, which takes short words of visible ASCII without `=`")]
    Unsendable(String),
}

/// A connection to the launcher.
pub struct Client {
    socket: UnixStream,
    decoder: Decoder,
    rank: u32,
    size: u32,
    /// Asked for on first use, since a job on one machine can start without the store.
    store_name: Option<String>,
}

impl Client {
    /// Connects to the launcher that started this process, if one did. A process can do so once.
    pub fn from_env() -> Result<Option<Self>, PmiError> {
        if env::var_os(FD_VARIABLE).is_none() {
            return refuse_foreign_launchers().map(|()| None);
        }
        let fd = variable(FD_VARIABLE, |_| true)?;
        let size = variable(SIZE_VARIABLE, |&size| size > 0)?;
        let rank = variable(RANK_VARIABLE, |&rank| rank < size)?;
        match process::adopt_socket(fd) {
            Some(socket) => Self::connect(socket, rank, size).map(Some),
            // A program that a rank started is a world of its own.
            None if env::var_os(control::FD_VARIABLE).is_some() => Ok(None),
            None => Err(PmiError::NotConnected(fd)),
        }
    }

    fn connect(socket: UnixStream, rank: u32, size: u32) -> Result<Self, PmiError> {
        let mut client = Self { socket, decoder: Decoder::default(), rank, size, store_name: None };
        let init = Message::new("init").with("pmi_version", 1).with("pmi_subversion", 1);
        client.call(&init, "response_to_init")?;
        Ok(client)
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// The section of the launcher's command line that this rank runs, or -1 if it does not say.
    pub fn appnum(&mut self) -> Result<i32, PmiError> {
        Ok(self.call(&Message::new("get_appnum"), "appnum")?.require("appnum")?)
    }

    /// How many processes could usefully run, or -1 if the launcher does not say.
    pub fn universe_size(&mut self) -> Result<i32, PmiError> {
        Ok(self.call(&Message::new("get_universe_size"), "universe_size")?.require("size")?)
    }

    /// Stores a value, which other ranks can get after the next barrier.
    pub fn put(&mut self, key: &str, value: &str) -> Result<(), PmiError> {
        let (key, value) = (word(key)?, word(value)?);
        let put =
            Message::new("put").with("kvsname", self.store_name()?).with("key", key).with("value", value);
        self.call(&put, "put_result").map(drop)
    }

    /// The value that `rank` put under `key` before a barrier. No two ranks may use the same key.
    pub fn get_from(&mut self, _rank: u32, key: &str) -> Result<Option<String>, PmiError> {
        let get = Message::new("get").with("kvsname", self.store_name()?).with("key", word(key)?);
        match self.call(&get, "get_result") {
            Ok(reply) => Ok(Some(reply.require("value")?)),
            Err(PmiError::Refused { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Waits until every rank has called this.
    pub fn barrier(&mut self) -> Result<(), PmiError> {
        self.call(&Message::new("barrier_in"), "barrier_out").map(drop)
    }

    /// Tells the launcher that this rank may now exit.
    pub fn finalize(&mut self) -> Result<(), PmiError> {
        self.call(&Message::new("finalize"), "finalize_ack").map(drop)
    }

    /// Asks the launcher to end the job. There is no reply: the caller should exit.
    pub fn abort(&mut self, code: i32) -> Result<(), PmiError> {
        self.send(&Message::new("abort").with("exitcode", code))
    }

    fn store_name(&mut self) -> Result<&str, PmiError> {
        let name = match self.store_name.take() {
            Some(name) => name,
            None => self.call(&Message::new("get_my_kvsname"), "my_kvsname")?.require("kvsname")?,
        };
        Ok(self.store_name.insert(name))
    }

    fn call(&mut self, request: &Message, reply_command: &str) -> Result<Message, PmiError> {
        self.send(request)?;
        let reply = self.receive()?;
        if reply.command() != reply_command {
            return Err(ProtocolError::OutOfTurn(reply.command().to_owned()).into());
        }
        match reply.get("rc") {
            None | Some("0") => Ok(reply),
            Some(code) => Err(PmiError::Refused {
                command: request.command().to_owned(),
                reason: reply.get("msg").map_or_else(|| format!("code {code}"), str::to_owned),
            }),
        }
    }

    fn send(&mut self, request: &Message) -> Result<(), PmiError> {
        let line = request.encode();
        if line.len() >= MAX_REQUEST {
            return Err(PmiError::Unsendable(line));
        }
        Ok(self.socket.write_all(line.as_bytes())?)
    }

    fn receive(&mut self) -> Result<Message, PmiError> {
        let mut bytes = [0; 1024];
        loop {
            if let Some(reply) = self.decoder.take()? {
                return Ok(reply);
            }
            match self.socket.read(&mut bytes) {
                Ok(0) => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                Ok(count) => self.decoder.feed(&bytes[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PMI-1 client of rank {} of {}", self.rank, self.size)
    }
}

/// Running on as many worlds of one would give wrong results in silence.
fn refuse_foreign_launchers() -> Result<(), PmiError> {
    for variable in FOREIGN_SIZES {
        if let Some(size @ 2..) = env::var(variable).ok().and_then(|size| size.parse().ok()) {
            return Err(PmiError::Foreign { variable, size });
        }
    }
    Ok(())
}

fn variable<T: FromStr>(variable: &'static str, is_valid: impl Fn(&T) -> bool) -> Result<T, PmiError> {
    let value = env::var_os(variable).unwrap_or_default().to_string_lossy().into_owned();
    value.parse().ok().filter(is_valid).ok_or(PmiError::BadVariable { variable, value })
}

/// Checks that every launcher can carry `text`.
fn word(text: &str) -> Result<&str, PmiError> {
    let is_word = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'=');
    if is_word { Ok(text) } else { Err(PmiError::Unsendable(text.to_owned())) }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::{Action, Server};

    /// The only rank of a job, served by a thread until it aborts.
    fn client() -> (Client, thread::JoinHandle<Option<i32>>) {
        let (near, mut far) = UnixStream::pair().unwrap();
        let serve = move || {
            let (mut server, mut decoder) = (Server::new("job".to_owned(), vec![3], 8), Decoder::default());
            let mut bytes = [0; MAX_REQUEST];
            loop {
                let count = far.read(&mut bytes).unwrap();
                decoder.feed(&bytes[..count]);
                match server.handle(0, &decoder.take().unwrap()?).unwrap() {
                    Action::Reply(reply) | Action::ReplyToAll(reply) => {
                        far.write_all(reply.encode().as_bytes()).unwrap();
                    }
                    Action::Abort(code) => return Some(code),
                    Action::Wait => unreachable!(),
                }
            }
        };
        let server = thread::spawn(serve);
        (Client::connect(near, 0, 1).unwrap(), server)
    }

    #[test]
    fn a_whole_conversation() {
        let (mut client, _) = client();
        assert_eq!((client.appnum().unwrap(), client.universe_size().unwrap()), (3, 8));
        client.put("key", "value").unwrap();
        client.barrier().unwrap();
        assert_eq!(client.get_from(0, "key").unwrap().as_deref(), Some("value"));
        assert_eq!(client.get_from(0, "PMI_process_mapping").unwrap().as_deref(), Some("(vector,(0,1,1))"));
        assert_eq!(client.get_from(0, "other").unwrap(), None);
        client.finalize().unwrap();
    }

    #[test]
    fn what_the_protocol_cannot_carry_is_not_sent() {
        let (mut client, _) = client();
        for value in ["", "a b", "a\ncmd=abort", &"x".repeat(MAX_REQUEST)] {
            assert!(matches!(client.put("key", value), Err(PmiError::Unsendable(_))), "{value:?}");
        }
        client.finalize().unwrap();
    }

    #[test]
    fn abort_carries_its_code_and_a_lost_launcher_is_an_error() {
        let (mut client, server) = client();
        client.abort(-7).unwrap();
        assert_eq!(server.join().unwrap(), Some(-7));
        assert!(matches!(client.barrier(), Err(PmiError::Io(_))));
    }
}
