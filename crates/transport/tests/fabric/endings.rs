//! Ranks that leave, die, or only seem to.

use std::time::{Duration, Instant};

use rankwire_datatype::Buffer;
use rankwire_settings::Settings;
use rankwire_transport::network::Network;

use crate::job::{Job, REFUSED, buffer, pattern, settings};
use crate::{ALL, OVER_TCP, on_providers};

const TIMEOUT: Duration = Duration::from_secs(1);

fn impatient_job(ranks: usize) -> Job {
    Job::new(ranks, &Settings { network_timeout: TIMEOUT.as_secs() as usize, ..settings(8) })
}

/// Closes each of these ranks as soon as it has hung up, and polls the `others` meanwhile.
#[track_caller]
fn leave(job: &mut Job, leaving: &[usize], others: &[usize]) {
    job.until(&[leaving, others].concat(), |job| {
        for &rank in leaving {
            job.endpoints[rank].take_if(|endpoint| endpoint.hang_up());
        }
        leaving.iter().all(|&rank| job.endpoints[rank].is_none())
    });
}

/// What rank 0 is told about the loss of a peer.
#[track_caller]
fn loss_of(job: &mut Job, peer: u32, polled: &[usize]) -> String {
    job.until(polled, |job| job.records[0].endings.contains_key(&peer));
    job.records[0].endings[&peer].clone().expect("it has not left")
}

#[test]
fn all_that_a_rank_has_sent_arrives_before_it_has_left() {
    on_providers(ALL, || {
        let (mut job, data, into) =
            (Job::new(2, &settings(8)), pattern(100_000, false, 0), buffer(100_000, false));
        (0..20).for_each(|_| _ = job.send(0, 1, [0; 3], &data));
        let [_, expected] = job.bulk(0, 1, &data, &into, data.len());
        leave(&mut job, &[0], &[1]);
        let record = &job.records[1];
        assert!(
            record.count_from(0) == 20 && record.finished.contains(&expected) && record.endings[&0].is_none()
        );

        let tokens = [job.send(1, 0, [0; 3], &data), job.token()];
        job.rank(1).send_bulk(0, 1, [0; 2], &data, 1, tokens[1]);
        job.until(&[1], |job| tokens.iter().all(|token| job.records[1].finished.contains(token)));
        leave(&mut job, &[1], &[]);
    });
}

#[test]
fn a_rank_that_leaves_without_sending_what_it_has_offered_is_lost() {
    on_providers(OVER_TCP, || {
        for is_expected_in_time in [true, false] {
            let (mut job, into) = (Job::new(2, &settings(8)), buffer(100_000, false));
            job.greet();
            if !is_expected_in_time {
                leave(&mut job, &[1], &[0]);
                job.records[0].endings.clear();
            }
            job.rank(0).expect_bulk(1, &into, into.len(), 77);
            job.endpoints[1].iter_mut().for_each(|endpoint| _ = endpoint.hang_up());
            let polled = if is_expected_in_time { &[0, 1][..] } else { &[0] };
            assert!(loss_of(&mut job, 1, polled).contains("without waiting for its send"));
        }
    });
}

#[test]
fn ranks_that_leave_together_wait_for_no_timeout() {
    on_providers(ALL, || {
        let mut job = Job::new(3, &Settings { network_timeout: 6000, ..settings(8) });
        for (from, to) in [(0, 1), (1, 0), (1, 2), (2, 0)] {
            job.rank(from).tell(to, [0; 3], [0; 3]);
        }
        job.until(&[0, 1, 2], |job| job.records.iter().map(|record| record.frames.len()).eq([2, 1, 1]));
        leave(&mut job, &[0, 1, 2], &[]);
        assert!(job.records.iter().flat_map(|record| record.endings.values()).all(Option::is_none));
    });
}

#[test]
fn a_rank_that_computes_for_longer_than_the_timeout_is_not_lost() {
    on_providers(ALL, || {
        // Rank 1 is connected, and rank 2 has never polled.
        let mut job = impatient_job(3);
        job.greet();
        for to in [1, 2] {
            (0..10).for_each(|_| job.rank(0).tell(to, [0; 3], [0; 3]));
        }
        job.run_for(&[0], 2 * TIMEOUT);
        job.until(&[0, 1, 2], |job| job.records[1..].iter().all(|record| record.count_from(0) == 10));
        job.run_for(&[0, 1, 2], TIMEOUT);
        assert!(job.records.iter().all(|record| record.endings.is_empty()));
    });
}

#[test]
fn a_leaving_rank_keeps_its_frames_for_one_that_computes() {
    on_providers(OVER_TCP, || {
        let mut job = impatient_job(2);
        (0..10).for_each(|_| job.rank(0).tell(1, [0; 3], [0; 3]));
        assert!(!job.rank(0).hang_up());
        job.run_for(&[0], 2 * TIMEOUT);
        leave(&mut job, &[0], &[1]);
        assert_eq!(job.records[1].count_from(0), 10);
    });
}

#[test]
fn a_rank_that_has_gone_keeps_nobody_from_leaving() {
    on_providers(ALL, || {
        let mut job = impatient_job(3);
        job.greet();
        (job.endpoints[1], job.endpoints[2]) = (None, None);
        for to in [1, 2] {
            (0..10).for_each(|_| job.rank(0).tell(to, [0; 3], [0; 3]));
        }
        leave(&mut job, &[0], &[]);
    });
}

#[test]
fn a_rank_that_dies_is_lost_in_time_even_to_one_that_only_listens() {
    on_providers(OVER_TCP, || {
        let mut job = Job::new(2, &Settings { network_timeout: 4, ..settings(8) });
        job.greet();
        job.endpoints[1] = None;
        let start = Instant::now();
        assert!(loss_of(&mut job, 1, &[0]).starts_with("on host1 "));
        assert!(start.elapsed() < Duration::from_secs(4));
    });
}

#[test]
fn sends_finish_when_their_receiver_dies_while_computing() {
    on_providers(OVER_TCP, || {
        let (mut job, len) = (impatient_job(2), 16 << 20);
        job.greet();
        let (data, into) = (pattern(len, false, 0), buffer(len, false));
        let tokens = [
            job.bulk(0, 1, &data, &into, len)[0],
            job.send(0, 1, [0; 3], &data.contiguous_part(0..1 << 20).unwrap()),
        ];
        job.run_for(&[0], TIMEOUT);
        job.endpoints[1] = None;
        assert!(loss_of(&mut job, 1, &[0]).starts_with("on host1 "));
        job.until(&[0], |job| tokens.iter().all(|token| job.records[0].finished.contains(token)));
        assert!(job.rank(0).is_flushed());
    });
}

#[test]
fn a_rank_that_was_never_there_is_lost_with_its_address() {
    on_providers(OVER_TCP, || {
        let mut job = impatient_job(2);
        job.endpoints[1] = None;
        let token = job.send(0, 1, [0; 3], &Buffer::empty());
        let text = loss_of(&mut job, 1, &[0]);
        assert!(text.starts_with("on host1 ") && text.contains("127.0.0.1"), "{text}");
        assert!(job.records[0].finished.contains(&token));
    });
}

#[test]
fn a_rank_with_an_unusable_contact_is_lost() {
    on_providers(&["tcp"], || {
        let mut job = impatient_job(4);
        let mut contacts = job.contacts.lock().unwrap();
        contacts[1].provider = "cxi".into();
        contacts[2].fabric_name.truncate(3);
        contacts.pop();
        drop(contacts);
        for (peer, cause) in
            [(1, "its libfabric provider is cxi"), (2, "another kind"), (3, "published nothing")]
        {
            job.rank(0).tell(peer, [0; 3], [0; 3]);
            let text = loss_of(&mut job, peer, &[0]);
            assert!(text.contains(cause), "{text}");
        }
    });
}

#[test]
fn a_rank_whose_frame_the_engine_refuses_is_lost() {
    on_providers(&["tcp"], || {
        let mut job = impatient_job(2);
        job.rank(1).tell(0, REFUSED, [0; 3]);
        job.rank(1).tell(0, [0; 3], [0; 3]);
        let text = loss_of(&mut job, 1, &[0, 1]);
        assert!(text.starts_with("on host1 ") && text.contains("malformed"), "{text}");
        assert_eq!(job.records[0].count_from(1), 0);
    });
}
