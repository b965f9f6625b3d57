//! What crosses the wire when jobs meet.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;

use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;

use crate::runtime::Key;
use crate::{Group, Runtime};

fn new_job() -> &'static Runtime {
    Runtime::attach(Control::create(1, &Topology::flat(1)).unwrap(), 0, Settings::default()).unwrap()
}

fn shows_secret(bytes: &[u8], job: &Runtime) -> bool {
    let halves = job.engine.directory().own.secret().0.map(u64::to_le_bytes);
    // A description gives each sealed byte a word.
    let dense: Vec<u8> = bytes.iter().copied().filter(|&byte| byte != 0).collect();
    halves.iter().any(|half| {
        let half: Vec<u8> = half.iter().copied().filter(|&byte| byte != 0).collect();
        dense.windows(half.len()).any(|part| part == half)
    })
}

/// Copies one direction of a stream, and keeps a record.
fn relay(from: &UnixStream, to: &UnixStream) -> Arc<Mutex<Vec<u8>>> {
    let (mut from, mut to, record) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::default());
    let shared: Arc<Mutex<Vec<u8>>> = Arc::clone(&record);
    thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(len @ 1..) = from.read(&mut bytes) {
            shared.lock().unwrap().extend(&bytes[..len]);
            to.write_all(&bytes[..len]).unwrap();
        }
    });
    record
}

#[test]
fn no_secret_shows_when_jobs_meet_or_describe_each_other() {
    let jobs = [new_job(), new_job()];
    let [(first, first_relay), (second, second_relay)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let records = [relay(&first_relay, &second_relay), relay(&second_relay, &first_relay)];
    let join = |(job, socket): (&'static Runtime, UnixStream)| {
        thread::spawn(move || super::join(&crate::world::make_self(job), socket.as_raw_fd()).unwrap())
    };
    let [inter, _other] = [(jobs[0], first), (jobs[1], second)].map(join).map(|it| it.join().unwrap());
    for (record, job) in records.iter().zip(jobs) {
        let record = record.lock().unwrap();
        assert!(!record.is_empty() && !shows_secret(&record, job));
    }

    // This is what a leader tells its group, or another leader.
    let both: Group = [0, inter.peers().peer(0)].into_iter().collect();
    let description = jobs[0].describe(&both, &Key::JobOf(0)).unwrap();
    let bytes: Vec<u8> = description.iter().flat_map(|word| word.to_le_bytes()).collect();
    assert!(!jobs.iter().any(|job| shows_secret(&bytes, job)));
    let (group, _leases) = jobs[0].recognise(&description, &Key::JobOf(0)).unwrap();
    assert!(group.peers().eq(both.peers()));
    assert!(new_job().recognise(&description, &Key::JobOf(0)).is_none());
}
