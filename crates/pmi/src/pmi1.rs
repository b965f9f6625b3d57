//! A rank's side of PMI-1.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::error::PmiError;
use crate::message::{Decoder, Message, ProtocolError};
use crate::names::NameRequest;

/// Slurm reads a request once, into a buffer of this size.
const MAX_REQUEST: usize = 1024;

pub struct Connection {
    /// A stream socket of any family.
    socket: UnixStream,
    decoder: Decoder,
    /// Asked for on first use, since a job on one machine can start without the store.
    store_name: Option<String>,
}

impl Connection {
    fn new(socket: UnixStream) -> Self {
        Self { socket, decoder: Decoder::default(), store_name: None }
    }

    /// Greets the launcher on a socket that it left us.
    pub fn inherited(socket: UnixStream) -> Result<Self, PmiError> {
        match Self::new(socket).init() {
            Err(PmiError::Io(cause)) => Err(PmiError::HungUp(cause)),
            outcome => outcome,
        }
    }

    /// Calls the launcher at `host:port`. It answers `id` with our rank and the job's size.
    pub fn dial(address: &str, id: u32) -> Result<(Self, u32, u32), PmiError> {
        let socket = TcpStream::connect(address)
            .map_err(|cause| PmiError::Unreachable { address: address.to_owned(), cause })?;
        Self::introduce(OwnedFd::from(socket).into(), id)
    }

    fn introduce(socket: UnixStream, id: u32) -> Result<(Self, u32, u32), PmiError> {
        let mut connection = Self::new(socket);
        connection.call(&Message::new("initack").with("pmiid", id), "initack")?;
        let size = connection.expect("set")?.require("size")?;
        let rank = connection.expect("set")?.require("rank")?;
        // The third tells MPICH whether to print its traffic.
        connection.expect("set")?;
        if rank >= size {
            return Err(ProtocolError::BadField { command: "set".to_owned(), key: "rank" }.into());
        }
        Ok((connection.init()?, rank, size))
    }

    fn init(mut self) -> Result<Self, PmiError> {
        self.greet().map(|()| self)
    }

    pub fn greet(&mut self) -> Result<(), PmiError> {
        let init = Message::new("init").with("pmi_version", 1).with("pmi_subversion", 1);
        self.call(&init, "response_to_init").map(drop)
    }

    pub fn appnum(&mut self) -> Result<i32, PmiError> {
        Ok(self.call(&Message::new("get_appnum"), "appnum")?.require("appnum")?)
    }

    pub fn universe_size(&mut self) -> Result<i32, PmiError> {
        Ok(self.call(&Message::new("get_universe_size"), "universe_size")?.require("size")?)
    }

    pub fn put(&mut self, key: &str, value: &str) -> Result<(), PmiError> {
        let (key, value) = (word(key)?, escape(word(value)?));
        let put =
            Message::new("put").with("kvsname", self.store_name()?).with("key", key).with("value", value);
        self.call(&put, "put_result").map(drop)
    }

    pub fn get(&mut self, key: &str) -> Result<Option<String>, PmiError> {
        let get = Message::new("get").with("kvsname", self.store_name()?).with("key", word(key)?);
        match self.call(&get, "get_result") {
            Ok(reply) => Ok(Some(unescape(&reply.require::<String>("value")?))),
            Err(PmiError::Refused { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Our own agent takes the longer line that a port may need.
    pub fn ask_about_name(&mut self, request: &NameRequest) -> Result<Option<String>, PmiError> {
        self.socket.write_all(request.message().encode().as_bytes())?;
        Ok(self.expect(request.reply_command())?.get("port").map(String::from))
    }

    pub fn barrier(&mut self) -> Result<(), PmiError> {
        self.call(&Message::new("barrier_in"), "barrier_out").map(drop)
    }

    pub fn finalize(&mut self) -> Result<(), PmiError> {
        self.call(&Message::new("finalize"), "finalize_ack").map(drop)
    }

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
        let reply = self.expect(reply_command)?;
        match reply.get("rc") {
            None | Some("0") => Ok(reply),
            Some(code) => Err(PmiError::Refused {
                command: request.command().to_owned(),
                reason: reply.get("msg").map_or_else(|| format!("code {code}"), str::to_owned),
            }),
        }
    }

    fn expect(&mut self, command: &str) -> Result<Message, PmiError> {
        let message = self.receive()?;
        if message.command() != command {
            return Err(ProtocolError::OutOfTurn(message.command().to_owned()).into());
        }
        Ok(message)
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

/// Checks that every launcher can carry `text`.
fn word(text: &str) -> Result<&str, PmiError> {
    let is_word = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'=');
    if is_word { Ok(text) } else { Err(PmiError::Unsendable(text.to_owned())) }
}

/// Hydra 5 takes a backslash for an escape and drops it, where other launchers keep it.
fn escape(value: &str) -> String {
    value.replace('%', "%p").replace('\\', "%b")
}

fn unescape(value: &str) -> String {
    value.replace("%b", "\\").replace("%p", "%")
}

#[cfg(test)]
mod tests {
    use std::net::Shutdown;
    use std::thread;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::{Action, Server};

    /// The only rank of a job, served by a thread until it aborts.
    fn client() -> (Connection, thread::JoinHandle<Option<i32>>) {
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
                    Action::Wait | Action::Renew(_) | Action::Name(_) => unreachable!(),
                }
            }
        };
        let server = thread::spawn(serve);
        (Connection::inherited(near).unwrap(), server)
    }

    #[test]
    fn a_whole_conversation() {
        let (mut client, _) = client();
        assert_eq!((client.appnum().unwrap(), client.universe_size().unwrap()), (3, 8));
        client.put("key", "value").unwrap();
        client.barrier().unwrap();
        assert_eq!(client.get("key").unwrap().as_deref(), Some("value"));
        assert_eq!(client.get("PMI_process_mapping").unwrap().as_deref(), Some("(vector,(0,1,1))"));
        assert_eq!(client.get("other").unwrap(), None);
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

    /// The rank and size that we learn from a launcher that says this and no more.
    fn introduced_by(lines: &str) -> Result<(u32, u32), PmiError> {
        let (near, mut far) = UnixStream::pair().unwrap();
        far.write_all(lines.as_bytes()).unwrap();
        far.shutdown(Shutdown::Write).unwrap();
        Connection::introduce(near, 0).map(|(_, rank, size)| (rank, size))
    }

    fn introduction(rank: i64, size: i64) -> String {
        format!(
            "cmd=initack\ncmd=set size={size}\ncmd=set rank={rank}\ncmd=set debug=0\ncmd=response_to_init rc=0\n"
        )
    }

    proptest! {
        #[test]
        fn values_travel_without_backslashes(value in r"[%pb\\x]{0,12}") {
            prop_assert!(!escape(&value).contains('\\'));
            prop_assert_eq!(unescape(&escape(&value)), value);
        }

        #[test]
        fn an_introduction_gives_a_rank_within_the_job(rank in -2..6i64, size in -2..6i64) {
            let wanted = (0..size).contains(&rank).then_some((rank as u32, size as u32));
            prop_assert_eq!(introduced_by(&introduction(rank, size)).ok(), wanted);
        }

        #[test]
        fn an_introduction_that_breaks_off_is_an_error(
            end in 0..introduction(1, 2).len(),
            noise in vec(any::<u8>(), 0..20),
        ) {
            let start = &introduction(1, 2)[..end];
            prop_assert!(introduced_by(start).is_err());
            let garbled = format!("{start}{}", String::from_utf8_lossy(&noise));
            prop_assert!(introduced_by(&garbled).ok().is_none_or(|place| place == (1, 2)));
        }
    }
}
