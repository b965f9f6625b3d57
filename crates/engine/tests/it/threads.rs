//! Ranks that block, sleep and share lanes.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use rankwire_settings::Settings;

use crate::support::Shape::{Dense, Sparse};
use crate::support::*;

const BOTH: [Cores; 2] = [Cores::Plenty, Cores::Oversubscribed];

/// Starts a thread, and returns once the kernel says that it is asleep.
fn sleeper(work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let (tell, told) = mpsc::channel();
    let thread = thread::spawn(move || {
        tell.send(std::fs::read_link("/proc/thread-self").unwrap()).unwrap();
        work();
    });
    let stat = Path::new("/proc").join(told.recv().unwrap()).join("stat");
    until(|| std::fs::read_to_string(&stat).expect("the thread ended early").contains(") S "));
    thread
}

/// Passes on the first failure, which may leave the other threads waiting.
fn join(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    let mut threads: Vec<_> = threads.into_iter().collect();
    until(|| {
        threads.extract_if(.., |thread| thread.is_finished()).for_each(|thread| thread.join().unwrap());
        thread::sleep(std::time::Duration::from_millis(1));
        threads.is_empty()
    });
}

fn receive(rank: Rank, source: i32, tag: i32, number: u32, shape: Shape) {
    let mut receive = rank.receive(source, tag, shape);
    rank.wait(&mut receive);
    receive.assert_got(number, receive.memory().buffer.len());
}

fn send(from: Rank, to: Rank, tag: i32, number: u32, shape: Shape) {
    let mut send = from.send(to, tag, number, shape);
    from.wait(&mut send);
    send.memory().reuse(send.memory().buffer.len());
}

#[test]
fn either_end_wakes_the_other() {
    for (cores, settings) in variants(small()) {
        let [a, b] = start(cores, &settings);
        // The first round goes through the queue, and the later ones through rings.
        for shape in [Dense(0), Sparse(LONG), Dense(0), Dense(EAGER), Dense(LONG)] {
            let receiver = sleeper(move || receive(b, 0, 0, 1, shape));
            join([receiver, thread::spawn(move || send(a, b, 0, 1, shape))]);
        }
        let sender = sleeper(move || send(a, b, 0, 2, Dense(LONG)));
        join([sender, thread::spawn(move || receive(b, 0, 0, 2, Dense(LONG)))]);
    }
}

#[test]
fn room_wakes_a_sender() {
    for (cores, shm_rings) in BOTH.into_iter().flat_map(|cores| [(cores, 0), (cores, 2)]) {
        let [a, b] = start(cores, &Settings { shm_rings, ..small() });
        make_busy(a, b);
        let sender = sleeper(move || (0..600).for_each(|number| send(a, b, 0, number, Dense(8))));
        join([sender, thread::spawn(move || (0..600).for_each(|number| receive(b, 0, 0, number, Dense(8))))]);
    }
}

#[test]
fn a_thread_that_cancels_wakes_the_one_that_waits() {
    for cores in BOTH {
        let [_, b] = start(cores, &small());
        let request = b.lane.receive(envelope(0, 0), Default::default(), 0).into_request_id().ok().unwrap();
        let waiter =
            sleeper(move || assert!(b.lane.wait_for(|| request.check(b.lane, true).unwrap()).0.cancelled));
        request.cancel(b.lane).unwrap();
        join([waiter]);
    }
}

#[test]
fn a_sleeper_serves_the_tasks_of_other_lanes() {
    for cores in BOTH {
        let [a, b] = start(cores, &small());
        let is_done = Arc::new(AtomicBool::new(false));
        let seen = is_done.clone();
        let waiter = sleeper(move || b.lane.wait_for(|| seen.load(Ordering::Acquire).then_some(())));
        b.in_lane(1).lane.spawn(rankwire_engine::Pollers::Any, async move {
            let (receive, room) = b.in_lane(1).receive(0, 0, Sparse(LONG)).into_parts();
            receive.await;
            is_done.store(room.holds(content(1, LONG)), Ordering::Release);
        });
        join([waiter, thread::spawn(move || send(a.in_lane(1), b, 0, 1, Dense(LONG)))]);
    }
}

#[test]
fn a_sleeper_survives_a_move() {
    for cores in BOTH {
        let [a, b] = start(cores, &small());
        let receiver = sleeper(move || receive(b, 0, 0, 1, Dense(LONG)));
        move_house([a, b], 0);
        join([receiver, thread::spawn(move || send(a, b, 0, 1, Dense(LONG)))]);
    }
}

#[test]
fn threads_share_lanes() {
    for (cores, settings) in variants(Settings { credits: 4, ..small() }) {
        let [a, b] = start(cores, &settings);
        // Each tag has a pair of threads. Two pairs share a lane, and the third has its own.
        let threads = [(0, 0), (1, 0), (2, 1)].into_iter().flat_map(|(tag, lane)| {
            [(a, b), (b, a)].map(|(me, other)| {
                thread::spawn(move || {
                    let (me, mut random) = (me.in_lane(lane), Random(tag as u64));
                    for number in 0..150 {
                        let shape = random.pick(&[Dense(0), Dense(SHORT), Sparse(EAGER), Dense(LONG)]);
                        if random.pick(&[0, 1]) == me.me {
                            send(me, other, tag, number, shape);
                        } else {
                            receive(me, other.me as i32, tag, number, shape);
                        }
                    }
                })
            })
        });
        join(threads);
    }
}
