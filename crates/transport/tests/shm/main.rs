//! Shared memory with threads as ranks. Each maps the file for itself, as a process would.
#![cfg(not(loom))]

mod endpoint;
mod node;

use std::sync::Arc;

use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;
use rankwire_transport::Peer;
use rankwire_transport::shm::Segment;

fn inherit(control: &Control) -> Control {
    Control::open(control.fd().try_clone_to_owned().unwrap(), control.pages().len()).unwrap()
}

/// With fewer cores than ranks senders fence, and otherwise sleepers do.
fn clique(ranks: usize, cores: usize, settings: &Settings) -> Vec<Arc<Segment>> {
    let control = Control::create(ranks, &Topology::flat(cores)).unwrap();
    (0..ranks as Peer).map(|me| Segment::attach(inherit(&control), me, settings).unwrap()).collect()
}

/// Runs every rank in a thread. A failure ends the process, for the other ranks would wait forever.
fn run(segments: &[Arc<Segment>], rank: impl Fn(Peer, &Arc<Segment>) + Sync) {
    std::thread::scope(|scope| {
        for (me, segment) in (0..).zip(segments) {
            let body = std::panic::AssertUnwindSafe(|me| rank(me, segment));
            scope.spawn(move || {
                if let Err(failure) = std::panic::catch_unwind(move || { body }.0(me)) {
                    // The harness holds back what `eprintln!` prints until the test ends.
                    let message = format!("rank {me} failed: {:?}\n", failure.downcast_ref::<String>());
                    _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
                    std::process::exit(101);
                }
            });
        }
    });
}

#[test]
fn a_rank_is_attached_once_and_only_if_it_exists() {
    let control = Control::create(2, &Topology::flat(2)).unwrap();
    let attach = |me| Segment::attach(inherit(&control), me, &Settings::default()).is_ok();
    assert_eq!([1, 1, 2, 0].map(attach), [true, false, false, true]);
}

#[test]
fn a_clique_too_large_to_number_its_cells_is_refused() {
    let refusal =
        Segment::attach(Control::create(1 << 16, &Topology::flat(1)).unwrap(), 0, &Settings::default());
    assert!(refusal.is_err_and(|error| error.to_string().contains("at most")));
}
