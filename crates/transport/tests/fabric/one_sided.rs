//! Puts and gets on exposed memory.

use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rankwire_datatype::Buffer;
use rankwire_settings::Settings;
use rankwire_transport::Peer;
use rankwire_transport::network::{Access, Landing, Network, OneSided, Token};

use crate::job::{Job, buffer, pattern, settings};
use crate::{OVER_TCP, on_providers};

const ONE_SIDED: &[&str] = &["tcp", "tcp;ofi_rxm", "net", "sockets"];
const TARGET: usize = 1;

fn one_sided(job: &mut Job, rank: usize) -> &mut dyn OneSided {
    job.rank(rank).one_sided().unwrap()
}

fn start(job: &mut Job, origin: usize, at: Landing, offset: usize, access: Access, local: &Buffer) -> Token {
    let token = job.token();
    one_sided(job, origin).access(TARGET as Peer, at, offset, access, local, token);
    token
}

/// Makes an access from rank 0, and waits for it.
fn run(job: &mut Job, at: Landing, offset: usize, access: Access, local: &Buffer) {
    let token = start(job, 0, at, offset, access, local);
    job.until(&[TARGET, 0], |job| job.records[0].finished.contains(&token));
}

#[test]
fn puts_and_gets_of_any_shape_are_complete_when_they_finish() {
    on_providers(ONE_SIDED, || {
        for descriptors in [8, 256] {
            let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[descriptors as u8; 32]);
            let (mut job, window) = (Job::new(3, &settings(descriptors)), pattern(8 << 20, false, 0));
            let at = one_sided(&mut job, TARGET).expose(&window).unwrap();
            let (mut open, mut offset) = (Vec::new(), 0);
            for seed in 1..120 {
                let (origin, bits) = (2 * random.random_range(0..2), random.random_range(0..20));
                let len = random.random_range(0..1 << bits).min(window.len() - offset);
                let (local, there) = (
                    pattern(len, random.random(), seed),
                    window.contiguous_part(offset..offset + len).unwrap(),
                );
                let (access, wanted, result) = match random.random() {
                    true => (Access::Put, local.to_vec(), there),
                    false => (Access::Get, there.to_vec(), local.clone()),
                };
                open.push((origin, start(&mut job, origin, at, offset, access, &local), wanted, result));
                offset += len;
            }
            job.until(&[0, 1, 2], |job| {
                let finished =
                    open.extract_if(.., |(rank, token, ..)| job.records[*rank].finished.contains(token));
                finished.for_each(|(_, _, wanted, result)| assert!(result.to_vec() == wanted));
                open.is_empty()
            });
            assert!(window.to_vec()[offset..] == pattern(window.len(), false, 0).to_vec()[offset..]);
            assert!(job.records[TARGET].frames.is_empty() && job.records[TARGET].finished.is_empty());
            one_sided(&mut job, TARGET).conceal(at);
        }
    });
}

#[test]
fn a_put_does_not_finish_before_it_is_visible() {
    on_providers(OVER_TCP, || {
        let (mut job, window, data) = (Job::new(2, &settings(8)), buffer(8, false), pattern(8, false, 1));
        job.greet();
        let at = one_sided(&mut job, TARGET).expose(&window).unwrap();
        let token = start(&mut job, 0, at, 0, Access::Put, &data);
        job.run_for(&[0], Duration::from_millis(50));
        assert!(!job.records[0].finished.contains(&token) || window.to_vec() == data.to_vec());
    });
}

#[test]
fn memory_may_be_exposed_twice_and_be_the_source_of_a_put() {
    on_providers(ONE_SIDED, || {
        let (mut job, window) = (Job::new(2, &settings(8)), pattern(1 << 18, false, 3));
        let [first, second] = [0; 2].map(|_| one_sided(&mut job, TARGET).expose(&window).unwrap());
        one_sided(&mut job, TARGET).conceal(first);
        let (copy, token) = (buffer(window.len(), false), job.token());
        let back = one_sided(&mut job, 0).expose(&copy).unwrap();
        one_sided(&mut job, TARGET).access(0, back, 0, Access::Put, &window, token);
        job.until(&[0, 1], |job| job.records[TARGET].finished.contains(&token));
        let again = buffer(window.len(), false);
        run(&mut job, second, 0, Access::Get, &again);
        assert!(copy.to_vec() == window.to_vec() && again.to_vec() == window.to_vec());
    });
}

#[test]
fn only_one_run_of_memory_can_be_exposed() {
    on_providers(&["tcp"], || {
        let mut job = Job::new(1, &settings(8));
        assert!(
            [Buffer::empty(), buffer(8, true)].iter().all(|it| one_sided(&mut job, 0).expose(it).is_none())
        );
    });
}

#[test]
fn an_access_beyond_what_is_exposed_changes_nothing_and_ends_the_link() {
    on_providers(OVER_TCP, || {
        for (offset, key_change, is_concealed) in [(60, 0, false), (0, 1, false), (0, 0, true)] {
            let (mut job, memory) =
                (Job::new(2, &Settings { network_timeout: 1, ..settings(8) }), buffer(128, false));
            job.greet();
            let at @ [address, key] =
                one_sided(&mut job, TARGET).expose(&memory.contiguous_part(0..64).unwrap()).unwrap();
            if is_concealed {
                one_sided(&mut job, TARGET).conceal(at);
            }
            run(&mut job, [address, key ^ key_change], offset, Access::Put, &pattern(8, false, 1));
            assert!(job.records[0].endings[&1].is_some() && memory.to_vec() == [0; 128]);
        }
    });
}

#[test]
fn a_target_says_goodbye_to_a_rank_that_has_only_read_from_it() {
    on_providers(OVER_TCP, || {
        let (mut job, window) = (Job::new(2, &settings(8)), buffer(8, false));
        let at = one_sided(&mut job, TARGET).expose(&window).unwrap();
        run(&mut job, at, 0, Access::Get, &buffer(8, false));
        job.run_for(&[0, 1], Duration::from_millis(50));
        job.until(&[0, 1], |job| job.rank(TARGET).hang_up());
        assert!(job.records[0].endings[&1].is_none());
        run(&mut job, at, 0, Access::Get, &buffer(8, false));
    });
}
