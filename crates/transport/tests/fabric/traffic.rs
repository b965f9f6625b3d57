//! Frames and bulk data between ranks that stay.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rankwire_datatype::Buffer;
use rankwire_settings::{Progress, Settings};
use rankwire_sys::region::Region;
use rankwire_sys::socket::await_any;
use rankwire_transport::fabric::is_stream;
use rankwire_transport::network::{Haste, LONGEST_PAYLOAD, Network};
use rankwire_transport::{Peer, Secret};
use rankwire_tuning::fixed::fabric::{LONG_MESSAGE, SHORT_MESSAGE};

use crate::job::{Job, buffer, pattern, settings};
use crate::{ALL, OVER_TCP, on_providers};

/// Lengths of every magnitude, and those around the room in a descriptor.
fn length(random: &mut TestRng, bits: u32) -> usize {
    match random.random_range(0..=bits) {
        0 => SHORT_MESSAGE - random.random_range(70..75),
        1 => LONG_MESSAGE - random.random_range(70..75),
        bits => random.random_range(0..1 << bits),
    }
}

fn random_traffic(descriptors: usize, seed: u8) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut job = Job::new(3, &settings(descriptors));
    let (mut frames, mut tokens, mut bulks) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
    for step in 0..600 {
        let from = random.random_range(0..3);
        let (to, header) = ((from + random.random_range(1..3)) % 3, random.random());
        let [has_holes, lands_in_holes] = [random.random_bool(0.25), random.random_bool(0.25)];
        match random.random_range(0..8) {
            0..2 => {
                let words: [u64; 3] = random.random();
                job.rank(from).tell(to as Peer, header, words);
                frames.entry((from, to)).or_default().push((header, words.map(u64::to_ne_bytes).concat()));
            }
            2..6 => {
                let data = pattern(length(&mut random, 17), has_holes, step);
                let haste = if random.random() { Haste::Now } else { Haste::Soon };
                tokens.push((from, job.send_with(haste, from, to, header, &data)));
                frames.entry((from, to)).or_default().push((header, data.to_vec()));
            }
            _ => {
                let len = length(&mut random, 20).max(1);
                let (data, into) = (pattern(len + 3, has_holes, step), buffer(len + 3, lands_in_holes));
                let [sent, expected] = job.bulk(from, to, &data, &into, len);
                tokens.extend([(from, sent), (to, expected)]);
                bulks.push((to, expected, [&data.to_vec()[..len], &[0; 3]].concat(), into));
            }
        }
        for _ in 0..random.random_range(0..6) {
            job.poll(random.random_range(0..3));
            // The data must be there as soon as that is reported.
            let landed = bulks.extract_if(.., |(to, token, ..)| job.records[*to].finished.contains(token));
            landed.for_each(|(_, _, wanted, into)| assert!(into.to_vec() == wanted));
        }
    }
    job.until(&[0, 1, 2], |job| {
        frames.iter().all(|(&(from, to), frames)| job.records[to].count_from(from as Peer) == frames.len())
            && tokens.iter().all(|(rank, token)| job.records[*rank].finished.contains(token))
            && (0..3).all(|rank| job.rank(rank).is_flushed())
    });
    assert!(bulks.iter().all(|(_, _, wanted, into)| into.to_vec() == *wanted));
    assert!(frames.iter().all(|(&(from, to), frames)| job.records[to].frames[&(from as Peer)] == *frames));
    assert!(job.records.iter().all(|record| record.endings.is_empty()));
}

#[test]
fn random_traffic_arrives_whole_and_in_order_with_the_fewest_descriptors() {
    on_providers(ALL, || random_traffic(8, 1));
}

#[test]
fn random_traffic_arrives_whole_and_in_order_with_the_usual_descriptors() {
    on_providers(ALL, || random_traffic(256, 2));
}

#[test]
fn more_senders_than_descriptors_all_get_through() {
    on_providers(ALL, || {
        let (mut job, ranks) = (Job::new(10, &settings(8)), Vec::from_iter(0..10));
        for (sender, number) in (1..10).flat_map(|sender| (0..20).map(move |number| (sender, number))) {
            job.rank(sender).tell(0, [number; 3], [0; 3]);
        }
        job.until(&ranks, |job| (1..10).all(|sender| job.records[0].count_from(sender) == 20));
        assert!(
            job.records[0].frames.values().all(|frames| frames.iter().map(|(header, _)| header[0]).eq(0..20))
        );
    });
}

#[test]
fn frames_that_may_wait_share_a_message_at_the_next_poll() {
    on_providers(ALL, || {
        let (mut job, data) = (Job::new(2, &settings(8)), pattern(64, false, 0));
        job.greet();
        let tokens =
            Vec::from_iter((0..100).map(|number| job.send_with(Haste::Soon, 0, 1, [number; 3], &data)));
        assert!(job.rank(0).may_sleep().is_zero() && !job.rank(0).is_flushed());
        job.run_for(&[1], Duration::from_millis(20));
        assert_eq!(job.records[1].count_from(0), 0);
        job.until(&[0, 1], |job| job.records[1].count_from(0) > 0);
        assert!(
            job.records[1].frames[&0] == Vec::from_iter((0..100).map(|number| ([number; 3], data.to_vec())))
        );
        job.until(&[0, 1], |job| tokens.iter().all(|token| job.records[0].finished.contains(token)));
    });
}

#[test]
fn a_short_frame_finishes_at_once_if_a_helper_would_see_it_through_and_none_is_ahead() {
    on_providers(ALL, || {
        for (progress, len) in [(Progress::OnDemand, 8), (Progress::OnDemand, 900), (Progress::Polling, 8)] {
            let (mut job, data) =
                (Job::new(2, &Settings { progress, ..settings(64) }), pattern(len, true, 0));
            job.greet();
            job.until(&[0, 1], |job| job.rank(0).is_flushed());
            let has_gone = job.rank(0).try_send(1, [1; 3], &data);
            assert_eq!(has_gone, progress == Progress::OnDemand);
            job.send_with(Haste::Soon, 0, 1, [2; 3], &data);
            assert!(!job.rank(0).try_send(1, [3; 3], &data));
            let wanted = [1, 2].map(|number| ([number; 3], data.to_vec()));
            let wanted = &wanted[usize::from(!has_gone)..];
            job.until(&[0, 1], |job| {
                job.records[1].count_from(0) == wanted.len() && job.rank(0).is_flushed()
            });
            assert!(job.records[1].frames[&0] == wanted);
        }
    });
}

#[test]
fn more_senders_of_long_frames_than_long_descriptors_all_get_through() {
    on_providers(OVER_TCP, || {
        let (mut job, ranks) = (Job::new(12, &settings(8)), Vec::from_iter(0..12));
        let frames =
            [0, 1, 2, 3, 4, 5].map(|seed| pattern(if seed % 2 == 0 { 200_000 } else { 20_000 }, false, seed));
        for (sender, data) in (1..12).flat_map(|sender| frames.iter().map(move |data| (sender, data))) {
            job.send(sender, 0, [0; 3], data);
        }
        job.until(&ranks, |job| (1..12).all(|sender| job.records[0].count_from(sender) == frames.len()));
        let wanted = frames.map(|data| ([0; 3], data.to_vec()));
        assert!(job.records[0].frames.values().all(|frames| *frames == wanted));
    });
}

/// A provider's cache of registrations must not keep the old pages.
#[test]
fn bulk_data_is_right_in_memory_that_was_unmapped_and_mapped_again() {
    on_providers(ALL, || {
        let (mut job, len) = (Job::new(2, &settings(8)), 1 << 20);
        for wanted in [1, 2, 3, 4].map(|seed| pattern(len, false, seed).to_vec()) {
            let regions = [0; 2].map(|_| Region::private(len, 1).unwrap());
            // SAFETY: the regions outlive the transfer, and are reached through these buffers alone.
            let [data, into] = regions.each_ref().map(|it| unsafe { Buffer::bytes(it.bytes().cast(), len) });
            data.unpack(0, &wanted);
            let tokens = job.bulk(0, 1, &data, &into, len);
            job.until(&[0, 1], |job| (0..2).all(|rank| job.records[rank].finished.contains(&tokens[rank])));
            assert!(into.as_slice(0..len) == Some(&wanted));
        }
    });
}

#[test]
fn the_longest_frame_arrives() {
    on_providers(OVER_TCP, || {
        let (mut job, data) = (Job::new(2, &settings(256)), pattern(LONGEST_PAYLOAD, false, 0));
        job.send(0, 1, [1, 2, 3], &data);
        job.until(&[0, 1], |job| job.records[1].count_from(0) == 1);
        assert!(job.records[1].frames[&0] == [([1, 2, 3], data.to_vec())]);
    });
}

#[test]
fn contiguous_bulk_data_needs_no_credit_and_frames_overtake_it() {
    on_providers(OVER_TCP, || {
        let (mut job, len) = (Job::new(2, &settings(8)), 32 << 20);
        job.greet();
        let (data, into) = (pattern(len, false, 0), buffer(len, false));
        let [_, expected] = job.bulk(0, 1, &data, &into, len);
        job.rank(0).tell(1, [0; 3], [0; 3]);
        job.until(&[0, 1], |job| job.records[1].count_from(0) == 1);
        assert!(!job.records[1].finished.contains(&expected));
        // Through descriptors, four at a time, it would take more than 500 polls.
        let mut busy_polls = 0;
        job.until(&[0], |job| {
            busy_polls += usize::from(job.poll(1));
            job.records[1].finished.contains(&expected)
        });
        assert!(busy_polls < 50 && into.to_vec() == data.to_vec(), "{busy_polls} polls");
    });
}

#[test]
fn what_has_finished_arrives_while_the_sender_computes() {
    on_providers(ALL, || {
        let mut job = Job::new(2, &settings(8));
        job.greet();
        let (data, into) = (pattern(1 << 20, false, 0), buffer(1 << 20, false));
        let [sent, expected] = job.bulk(0, 1, &data, &into, 1 << 20);
        let frame = job.send(0, 1, [0; 3], &data);
        job.until(&[1, 0], |job| [sent, frame].iter().all(|token| job.records[0].finished.contains(token)));
        job.until(&[1], |job| {
            job.records[1].count_from(0) == 1 && job.records[1].finished.contains(&expected)
        });
    });
}

#[test]
fn a_receiver_that_computes_stops_its_sender_but_not_traffic_to_others() {
    on_providers(ALL, || {
        let mut job = Job::new(3, &settings(8));
        job.greet();
        // No two of them share a message.
        let data = buffer(LONG_MESSAGE / 2, false);
        let tokens = Vec::from_iter((0..20).map(|_| job.send(0, 1, [0; 3], &data)));
        (0..100).for_each(|_| job.rank(0).tell(2, [0; 3], [0; 3]));
        job.until(&[0, 2], |job| job.records[2].count_from(0) == 100);
        assert!(tokens.iter().filter(|token| job.records[0].finished.contains(token)).count() <= 4);
        assert!(!job.rank(0).is_flushed());
        job.until(&[0, 1], |job| job.records[1].count_from(0) == 20);
    });
}

#[test]
fn a_rank_without_the_secret_is_not_heard() {
    on_providers(ALL, || {
        let mut job = Job::with_secrets(&[Secret([1, 2]), Secret([1, 2]), Secret([1, 3])], &settings(8));
        let tokens = [0; 4].map(|_| job.send(2, 1, [0; 3], &Buffer::empty()));
        job.until(&[1, 2], |job| tokens.iter().all(|token| job.records[2].finished.contains(token)));
        (0..20).for_each(|_| job.rank(0).tell(1, [0; 3], [0; 3]));
        job.until(&[0, 1], |job| job.records[1].count_from(0) == 20);
        assert!(job.records[1].count_from(2) == 0 && job.records[1].endings.is_empty());
    });
}

#[test]
fn a_sleeper_is_woken_by_a_first_frame_and_by_later_ones() {
    on_providers(ALL, || {
        // Its own timers would wake it only after a minute.
        let mut job = Job::new(2, &Settings { network_timeout: 600, ..settings(8) });
        let (mut sleeper, mut record) =
            (job.endpoints[1].take().unwrap(), std::mem::take(&mut job.records[1]));
        let (alarms, start) = (sleeper.alarms().unwrap(), Instant::now());
        let has_alarm = !alarms.is_empty();
        assert_eq!(alarms.len() > 1, is_stream(sleeper.provider()));
        assert_eq!(has_alarm, !sleeper.provider().contains("ofi_rxd"));
        let sleeping = std::thread::spawn(move || {
            let mut asleep = Duration::ZERO;
            while record.count_from(0) < 3 {
                if !sleeper.poll(&mut record).unwrap() {
                    let (longest, since) = (sleeper.may_sleep(), Instant::now());
                    await_any(alarms.iter().map(AsFd::as_fd), longest);
                    asleep = asleep.max(since.elapsed());
                }
            }
            (sleeper, asleep)
        });
        for _ in 0..3 {
            job.run_for(&[0], Duration::from_millis(300));
            job.rank(0).tell(1, [0; 3], [0; 3]);
        }
        job.until(&[0], |_| sleeping.is_finished());
        assert!(start.elapsed() < Duration::from_secs(50));
        let (_, asleep) = sleeping.join().unwrap();
        assert!(!has_alarm || asleep > Duration::from_millis(20), "it never slept for long");
    });
}

#[test]
fn a_polled_endpoint_never_sleeps() {
    on_providers(&["tcp"], || {
        let mut job = Job::new(2, &Settings { fabric_blocks: false, ..settings(8) });
        job.greet();
        assert!(job.rank(1).alarms().unwrap().is_empty() && job.rank(1).may_sleep().is_zero());
    });
}
