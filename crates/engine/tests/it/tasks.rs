//! Tasks, which are polled only when woken, and the services that take active messages.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use rankwire_datatype::Buffer;
use rankwire_engine::{
    ACTIVE, Label, Outcome, Outgoing, Peer, Placement, Pollers, REPLY, Replies, Reply, Service,
};
use rankwire_settings::Settings;

use crate::support::*;

/// Spawns the future, and returns the count of its polls.
fn spawn_counted(rank: Rank, future: impl Future<Output = ()> + Send + 'static) -> Arc<AtomicUsize> {
    let polls = Arc::new(AtomicUsize::new(0));
    let counted = polls.clone();
    rank.lane.spawn(Pollers::Any, async move {
        let mut future = pin!(future);
        poll_fn(|context| {
            counted.fetch_add(1, Ordering::Relaxed);
            future.as_mut().poll(context)
        })
        .await
    });
    polls
}

type Served = Arc<Mutex<Vec<Vec<u8>>>>;

/// It takes that many messages, and sends each back.
struct Echo(Served, usize);

impl Service for Echo {
    fn is_open(&self) -> bool {
        self.0.lock().unwrap().len() < self.1
    }

    fn serve(&mut self, peer: Peer, label: Label, data: &[u8], replies: &mut Replies) {
        self.0.lock().unwrap().push(data.to_vec());
        replies.push(
            Outgoing { peer, envelope: envelope(0, REPLY), signature: label.signature },
            Reply::Bytes(data.to_vec()),
        );
    }

    fn place(&mut self, _: Label, len: usize) -> Placement {
        Placement::Staged(len)
    }

    fn placed(&mut self, outcome: Outcome) {
        panic!("{outcome:?}");
    }
}

fn serve(rank: Rank, count: usize) -> Served {
    let served = Served::default();
    rank.lane.open_service(envelope(0, 0).context, Echo(served.clone(), count));
    served
}

#[test]
fn a_task_is_polled_once_more_when_its_operation_ends() {
    let [a, b] = start(Cores::Plenty, &small());
    let receive = a.lane.receive(envelope(1, 9), Buffer::empty(), 0);
    let polls = spawn_counted(a, async { _ = receive.await });
    make_busy(a, b);
    assert_eq!(polls.load(Ordering::Relaxed), 1);
    b.send(a, 9, 0, Shape::Dense(0));
    settle([a, b]);
    assert_eq!((polls.load(Ordering::Relaxed), Arc::strong_count(&polls)), (2, 1));
}

#[test]
fn a_service_takes_its_messages_in_order_and_replies_whatever_their_protocol() {
    let lengths = [0, 8, LONG, SHORT, EAGER, 1, LONG, EAGER + 1, 8];
    for (cores, settings) in variants(small()) {
        let [a, b] = start(cores, &settings);
        let send = |number: usize| b.send(a, ACTIVE, number as u32, Shape::Dense(lengths[number]));
        let mut sends: Vec<_> = (0..3).map(send).collect();
        settle([a, b]);
        let served = serve(a, lengths.len() - 1);
        sends.extend((3..lengths.len()).map(send));
        settle([a, b]);
        let expected: Vec<_> =
            (0..).zip(lengths).map(|(number, len)| content(number, len).to_vec()).collect();
        assert!(*served.lock().unwrap() == expected[..lengths.len() - 1]);
        assert!(!a.lane.try_close_service(envelope(0, 0).context), "long replies are still under way");
        for (number, &len) in (0..).zip(&lengths[..lengths.len() - 1]) {
            let mut reply = b.receive(0, REPLY, Shape::Dense(len));
            settle([a, b]);
            reply.assert_got(number, len);
        }
        assert!(a.lane.try_close_service(envelope(0, 0).context));
    }
}

#[test]
fn a_service_hears_a_sender_whose_credit_is_tied_up_in_other_messages() {
    let [a, b] = start(Cores::Plenty, &Settings { memory_cap: 64 << 10, ..small() });
    let served = serve(a, usize::MAX);
    let unwanted: Vec<_> = (0..500).map(|number| b.send(a, 2, number, Shape::Dense(SHORT))).collect();
    settle([a, b]);
    let _sends: Vec<_> = (0..5).map(|number| b.send(a, ACTIVE, number, Shape::Dense(8))).collect();
    settle([a, b]);
    assert_eq!(*served.lock().unwrap(), (0..5).map(|number| content(number, 8).to_vec()).collect::<Vec<_>>());
    for number in 0..unwanted.len() as u32 {
        let mut receive = a.receive(1, 2, Shape::Dense(SHORT));
        settle([a, b]);
        receive.assert_got(number, SHORT);
    }
}

#[test]
fn a_stream_of_inline_receives_does_not_starve_a_task() {
    let [a, b] = start(Cores::Plenty, &Settings::default());
    make_busy(a, b);
    let watching = poll_fn(|context| {
        context.waker().wake_by_ref();
        Poll::Pending
    });
    let polls = spawn_counted(a, watching);
    for _ in 0..4 * a.lane.engine().tuning.message.inline_turns {
        b.send(a, 0, 1, Shape::Dense(8));
        a.wait(&mut a.receive(1, 0, Shape::Dense(8)));
    }
    assert!(polls.load(Ordering::Relaxed) >= 4);
}
