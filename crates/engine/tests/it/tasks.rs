//! Tasks, which are polled only when woken, and the handlers of active messages.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use rankwire_datatype::Buffer;
use rankwire_engine::{ANY_SOURCE, ANY_TAG, Fault};
use rankwire_settings::Settings;

use crate::support::*;

/// Spawns the future, and returns the count of its polls.
fn spawn_counted(rank: Rank, future: impl Future<Output = ()> + Send + 'static) -> Arc<AtomicUsize> {
    let polls = Arc::new(AtomicUsize::new(0));
    let counted = polls.clone();
    rank.lane.spawn(async move {
        let mut future = pin!(future);
        poll_fn(|context| {
            counted.fetch_add(1, Ordering::Relaxed);
            future.as_mut().poll(context)
        })
        .await
    });
    polls
}

type Handled = Arc<Mutex<Vec<(i32, Vec<u8>)>>>;

/// Handles that many messages with tag 1.
fn serve(rank: Rank, count: usize) -> (Handled, Arc<AtomicUsize>) {
    let (handled, mut handler) = (Handled::default(), rank.lane.handle(envelope(ANY_SOURCE, 1), count));
    let list = handled.clone();
    let polls = spawn_counted(rank, async move {
        while let Some((source, data)) = handler.next(LONG, |_| false).await {
            list.lock().unwrap().push((source, data.to_vec()));
        }
    });
    (handled, polls)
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
fn an_idle_handler_is_not_polled_and_ends_when_its_context_closes() {
    let [a, b] = start(Cores::Plenty, &small());
    let (handled, polls) = serve(a, usize::MAX);
    make_busy(a, b);
    assert_eq!(polls.load(Ordering::Relaxed), 1);
    a.lane.close(envelope(0, 0).context, ANY_TAG, Fault::Revoked);
    settle([a]);
    assert_eq!((Arc::strong_count(&polls), handled.lock().unwrap().len()), (1, 0));
}

#[test]
fn a_handler_takes_its_count_of_messages_in_order_whatever_their_protocol() {
    let lengths = [0, 8, LONG, SHORT, EAGER, 1, LONG, EAGER + 1, 8];
    for (cores, settings) in variants(small()) {
        let [a, b] = start(cores, &settings);
        let send = |number: usize| b.send(a, 1, number as u32, Shape::Dense(lengths[number]));
        let mut sends: Vec<_> = (0..3).map(send).collect();
        settle([a, b]);
        let (handled, _) = serve(a, lengths.len() - 1);
        sends.extend((3..lengths.len()).map(send));
        settle([a, b]);
        let expected: Vec<_> =
            (0..).zip(lengths).map(|(number, len)| (1, content(number, len).to_vec())).collect();
        assert!(*handled.lock().unwrap() == expected[..lengths.len() - 1]);
        a.receive(1, 1, Shape::Dense(8)).assert_got(8, 8);
    }
}

#[test]
fn a_handler_hears_a_sender_whose_credit_is_tied_up_in_other_messages() {
    let [a, b] = start(Cores::Plenty, &Settings { memory_cap: 64 << 10, ..small() });
    let (handled, _) = serve(a, usize::MAX);
    let unwanted: Vec<_> = (0..500).map(|number| b.send(a, 2, number, Shape::Dense(SHORT))).collect();
    settle([a, b]);
    let _sends: Vec<_> = (0..5).map(|number| b.send(a, 1, number, Shape::Dense(8))).collect();
    settle([a, b]);
    assert_eq!(
        *handled.lock().unwrap(),
        (0..5).map(|number| (1, content(number, 8).to_vec())).collect::<Vec<_>>()
    );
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
