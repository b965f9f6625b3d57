//! The launcher's side of PMI-1, without I/O.

use std::collections::HashMap;

use crate::UNIVERSE_VARIABLE;
use crate::message::{Message, ProtocolError};
use crate::names::NameRequest;

const MAX_STORE_NAME: usize = 256;
const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 1024;

/// How far a rank has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Started,
    Initialized,
    InBarrier,
    Finalized,
    /// Its script has started another program, which waits until this machine's other ranks have done so too.
    Returned,
}

/// What the launcher must do about a request.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing yet: the rank waits for others.
    Wait,
    /// Send this to the rank that asked.
    Reply(Message),
    /// This machine's ranks are all in the barrier. Send them this once the other machines' are too.
    ReplyToAll(Message),
    /// This machine's ranks have all started another program. Clear their shared memory, and send them this.
    Renew(Message),
    /// Ask the name service, and give its answer to [`Server::answer_name`].
    Name(NameRequest),
    /// End the job with this code.
    Abort(i32),
}

/// The state of one job on one machine: its ranks' stages, its store and its barrier.
#[derive(Debug)]
pub struct Server {
    store_name: String,
    store: HashMap<String, String>,
    /// What the ranks have put, and other machines have yet to learn.
    news: Vec<(String, String)>,
    appnums: Vec<usize>,
    stages: Vec<Stage>,
    universe_size: usize,
    in_barrier: usize,
    /// Whether a rank may run another program after it has finalised.
    pub allows_sequels: bool,
    /// How often all ranks have done so.
    sequels: usize,
    returned: usize,
    /// The reply that each rank awaits from the name service.
    awaited: HashMap<usize, &'static str>,
}

impl Server {
    /// `appnums` gives, for each rank, the section of the command line that it runs. Ranks are
    /// numbered within the machine.
    pub fn new(store_name: String, appnums: Vec<usize>, universe_size: usize) -> Self {
        let mapping = format!("(vector,(0,1,{}))", appnums.len());
        Self {
            store_name,
            store: HashMap::from([("PMI_process_mapping".to_owned(), mapping)]),
            news: Vec::new(),
            stages: vec![Stage::Started; appnums.len()],
            appnums,
            universe_size,
            in_barrier: 0,
            allows_sequels: false,
            sequels: 0,
            returned: 0,
            awaited: HashMap::new(),
        }
    }

    pub fn stage(&self, rank: usize) -> Stage {
        self.stages[rank]
    }

    /// How many programs that rank has started.
    pub fn programs(&self, rank: usize) -> usize {
        match self.stages[rank] {
            Stage::Started => 0,
            Stage::Returned => self.sequels + 2,
            _ => self.sequels + 1,
        }
    }

    /// The ranks are about to greet again, after a checkpoint.
    pub fn start_afresh(&mut self) {
        self.stages.fill(Stage::Started);
    }

    /// What the ranks have put since the last call.
    pub fn take_news(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.news)
    }

    /// Stores what the launcher has to tell, or what was put on another machine.
    pub fn learn(&mut self, entries: impl IntoIterator<Item = (String, String)>) {
        self.store.extend(entries);
    }

    /// Takes one request from `rank`. After an error the job cannot go on.
    pub fn handle(&mut self, rank: usize, request: &Message) -> Result<Action, ProtocolError> {
        let success = |command| Message::new(command).with("rc", 0);
        let reply = match (request.command(), self.stages[rank]) {
            ("abort", _) => return Ok(Action::Abort(request.require("exitcode").unwrap_or(1))),
            ("init", Stage::Started) => self.init(rank, request.require("pmi_version")?),
            ("init", Stage::Finalized) if self.allows_sequels => return Ok(self.come_back(rank)),
            ("init", _) => return Err(ProtocolError::SecondInit),
            (command, Stage::Started | Stage::InBarrier | Stage::Finalized | Stage::Returned) => {
                return Err(ProtocolError::OutOfTurn(command.to_owned()));
            }
            ("get_maxes", _) => success("maxes")
                .with("kvsname_max", MAX_STORE_NAME)
                .with("keylen_max", MAX_KEY)
                .with("vallen_max", MAX_VALUE),
            ("get_appnum", _) => success("appnum").with("appnum", self.appnums[rank]),
            ("get_universe_size", _) => success("universe_size").with("size", self.universe_size),
            ("get_my_kvsname", _) => success("my_kvsname").with("kvsname", &self.store_name),
            ("put", _) => self.put(request.require("key")?, request.require("value")?),
            ("get", _) => match self.store.get(&request.require::<String>("key")?) {
                Some(value) => success("get_result").with("value", value),
                None => failure("get_result", "no_such_key"),
            },
            ("barrier_in", _) => return Ok(self.enter_barrier(rank)),
            ("finalize", _) => {
                self.stages[rank] = Stage::Finalized;
                success("finalize_ack")
            }
            (command, _) => {
                let request =
                    NameRequest::parse(request)?.filter(|_| self.store.contains_key(UNIVERSE_VARIABLE));
                let request = request.ok_or_else(|| ProtocolError::Unsupported(command.to_owned()))?;
                return match self.awaited.insert(rank, request.reply_command()) {
                    None => Ok(Action::Name(request)),
                    Some(_) => Err(ProtocolError::OutOfTurn(command.to_owned())),
                };
            }
        };
        Ok(Action::Reply(reply))
    }

    /// The reply that tells a rank the name's port, or of a refusal.
    pub fn answer_name(&mut self, rank: usize, port: Option<String>) -> Option<Message> {
        let command = self.awaited.remove(&rank)?;
        Some(match port {
            Some(port) => Message::new(command).with("rc", 0).with("port", port),
            None => failure(command, "refused"),
        })
    }

    /// A client names the highest version it knows, and is told the one to use.
    fn init(&mut self, rank: usize, highest_version: u32) -> Message {
        if highest_version == 0 {
            return failure("response_to_init", "unsupported_version");
        }
        self.stages[rank] = Stage::Initialized;
        welcome()
    }

    /// The store may stay as it is: a program reads only what has been put anew before a barrier.
    fn come_back(&mut self, rank: usize) -> Action {
        self.stages[rank] = Stage::Returned;
        self.returned += 1;
        if self.returned < self.stages.len() {
            return Action::Wait;
        }
        (self.returned, self.sequels) = (0, self.sequels + 1);
        self.stages.fill(Stage::Initialized);
        Action::Renew(welcome())
    }

    fn put(&mut self, key: String, value: String) -> Message {
        if key.len() > MAX_KEY || value.len() > MAX_VALUE {
            return failure("put_result", "too_long");
        }
        self.news.push((key.clone(), value.clone()));
        self.store.insert(key, value);
        Message::new("put_result").with("rc", 0)
    }

    fn enter_barrier(&mut self, rank: usize) -> Action {
        self.stages[rank] = Stage::InBarrier;
        self.in_barrier += 1;
        if self.in_barrier < self.stages.len() {
            return Action::Wait;
        }
        self.in_barrier = 0;
        self.stages.fill(Stage::Initialized);
        Action::ReplyToAll(Message::new("barrier_out").with("rc", 0))
    }
}

fn welcome() -> Message {
    Message::new("response_to_init").with("rc", 0).with("pmi_version", 1).with("pmi_subversion", 1)
}

fn failure(command: &str, reason: &str) -> Message {
    Message::new(command).with("rc", -1).with("msg", reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn init() -> Message {
        Message::new("init").with("pmi_version", 1).with("pmi_subversion", 1)
    }

    fn two_ranks() -> Server {
        let mut server = Server::new("job".to_owned(), vec![0, 1], 2);
        for rank in 0..2 {
            server.handle(rank, &init()).unwrap();
        }
        server
    }

    fn reply(server: &mut Server, rank: usize, request: Message) -> String {
        match server.handle(rank, &request) {
            Ok(Action::Reply(reply)) => reply.encode(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn one_rank_gets_what_another_put() {
        let mut server = two_ranks();
        let get = Message::new("get").with("key", "k");
        assert_eq!(reply(&mut server, 1, get.clone()), "cmd=get_result rc=-1 msg=no_such_key\n");
        reply(&mut server, 0, Message::new("put").with("key", "k").with("value", "v"));
        assert_eq!(reply(&mut server, 1, get), "cmd=get_result rc=0 value=v\n");
    }

    #[test]
    fn another_machine_learns_each_put_once() {
        let (mut here, mut there) = (two_ranks(), two_ranks());
        reply(&mut here, 0, Message::new("put").with("key", "k").with("value", "v"));
        there.learn(here.take_news());
        assert_eq!(
            reply(&mut there, 1, Message::new("get").with("key", "k")),
            "cmd=get_result rc=0 value=v\n"
        );
        assert!(here.take_news().is_empty() && there.take_news().is_empty());
    }

    #[test]
    fn an_oversized_value_is_refused() {
        let put = Message::new("put").with("key", "k").with("value", "v".repeat(MAX_VALUE + 1));
        assert_eq!(reply(&mut two_ranks(), 0, put), "cmd=put_result rc=-1 msg=too_long\n");
    }

    #[test]
    fn the_last_rank_opens_the_barrier_each_time() {
        let (mut server, enter) = (two_ranks(), Message::new("barrier_in"));
        for first in 0..2 {
            assert_eq!(server.handle(first, &enter), Ok(Action::Wait));
            assert!(matches!(server.handle(1 - first, &enter), Ok(Action::ReplyToAll(_))));
        }
    }

    #[test]
    fn requests_out_of_turn_are_errors() {
        let out_of_turn = |command: &str| Err(ProtocolError::OutOfTurn(command.to_owned()));
        let (mut server, enter) = (two_ranks(), Message::new("barrier_in"));
        assert_eq!(server.handle(0, &init()), Err(ProtocolError::SecondInit));
        server.handle(0, &enter).unwrap();
        assert_eq!(server.handle(0, &enter), out_of_turn("barrier_in"));
        reply(&mut server, 1, Message::new("finalize"));
        assert_eq!(server.stage(1), Stage::Finalized);
        assert_eq!(server.handle(1, &enter), out_of_turn("barrier_in"));
    }
}
