use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;
use rankwire_transport::shm::{Endpoint, Outlet, Segment};
use rankwire_transport::{Flow, Header, LANES, Peer};

use crate::{clique, inherit, run};

/// Frames of 1 KiB at most, and room for four of them.
fn tiny(shm_rings: usize) -> Settings {
    Settings { shm_queue_size: 4096, shm_ring_size: Some(4096), shm_rings, ..Settings::default() }
}

/// Numbers the frames to and from each peer, and checks every byte that arrives.
struct Rank {
    me: Peer,
    endpoint: Endpoint,
    outlets: Vec<Outlet>,
    sent: Vec<u64>,
    received: Vec<u64>,
}

fn byte(from: Peer, number: u64, offset: usize) -> u8 {
    ((u64::from(from) * 17 + number * 31 + offset as u64) % 251) as u8
}

fn check(from: Peer, to: Peer, received: &mut u64, header: Header, payload: &[u8]) {
    assert_eq!(header, [*received, payload.len() as u64, u64::from(from) << 32 | u64::from(to)]);
    assert!(payload.iter().enumerate().all(|(offset, &got)| got == byte(from, *received, offset)));
    *received += 1;
}

impl Rank {
    fn open(segment: &Arc<Segment>, me: Peer, lane: usize) -> Rank {
        let counts = vec![0; segment.ranks()];
        let outlets = (0..segment.ranks() as Peer).map(Outlet::to).collect();
        Rank { me, endpoint: Endpoint::open(segment, lane), outlets, sent: counts.clone(), received: counts }
    }

    fn all(segments: &[Arc<Segment>], lane: usize) -> Vec<Rank> {
        (0..).zip(segments).map(|(me, segment)| Rank::open(segment, me, lane)).collect()
    }

    fn send(&mut self, to: Peer, len: usize) -> bool {
        let (me, number) = (self.me, self.sent[to as usize]);
        let header = [number, len as u64, u64::from(me) << 32 | u64::from(to)];
        let sent = self.endpoint.try_send(&mut self.outlets[to as usize], header, len, |payload, _| {
            payload.iter_mut().enumerate().for_each(|(offset, place)| *place = byte(me, number, offset));
        });
        self.sent[to as usize] += u64::from(sent);
        sent
    }

    /// Sends until there is no room, and returns how many frames that took.
    fn flood(&mut self, to: Peer, len: usize) -> usize {
        (0..).take_while(|_| self.send(to, len)).count()
    }

    /// Returns the sender of each frame.
    fn poll(&mut self, flow: Flow) -> Vec<Peer> {
        let mut senders = Vec::new();
        self.endpoint.poll(|from, header, payload| {
            check(from, self.me, &mut self.received[from as usize], header, payload);
            senders.push(from);
            flow
        });
        senders
    }

    fn drain(&mut self) -> usize {
        self.poll(Flow::Continue).len()
    }

    fn poll_peer(&mut self, from: Peer) -> bool {
        let received = &mut self.received[from as usize];
        let take = |header, payload: &[u8]| {
            check(from, self.me, received, header, payload);
            Some(())
        };
        self.endpoint.poll_peer(from as usize, usize::MAX, |_| false, take).is_some()
    }
}

/// Sends until the pair has a ring, and leaves it empty.
fn make_busy(ranks: &mut [Rank], from: Peer, to: Peer) {
    let has_ring = (0..300).any(|_| {
        assert!(ranks[from as usize].send(to, 0));
        ranks[to as usize].poll_peer(from) || ranks[to as usize].drain() == 0
    });
    assert!(has_ring);
}

/// A scattered choice among the lengths at which a frame changes its form.
fn length(from: Peer, number: u64, largest: usize) -> usize {
    let lengths = [0, 1, 32, 33, 64, 65, 216, 217, largest / 3, largest - 1, largest];
    let scattered = (number + u64::from(from) * 1000).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    lengths[scattered as usize % lengths.len()]
}

/// Nobody spins, so a lost wake-up hangs it.
fn all_to_all(ranks: usize, cores: usize, settings: &Settings, frames: u64) {
    run(&clique(ranks, cores, settings), |me, segment| {
        let (mut rank, page) = (Rank::open(segment, me, LANES - 1), segment.own_page());
        let largest = rank.endpoint.largest_frame();
        while rank.sent.iter().chain(&rank.received).any(|&count| count < frames) {
            page.doorbell.sleep_until(rank.sent.iter().any(|&count| count < frames), || {
                let mut moved = false;
                for peer in 0..ranks as Peer {
                    let number = rank.sent[peer as usize];
                    moved |= number < frames && rank.send(peer, length(me, number, largest));
                    moved |= rank.poll_peer(peer);
                }
                moved || !rank.poll(if me % 2 == 0 { Flow::Enough } else { Flow::Continue }).is_empty()
            });
        }
        assert_eq!(rank.received, vec![frames; ranks]);
        assert!(!rank.endpoint.has_arrivals());
    });
}

#[test]
fn everyone_talks_through_tiny_queues_and_rings() {
    // Queues only; rings for some; rings for all.
    for rings in [0, 2, 4] {
        for cores in [1, 4] {
            all_to_all(4, cores, &tiny(rings), 700);
        }
    }
}

#[test]
fn everyone_talks_in_big_frames() {
    all_to_all(3, 3, &Settings::default(), 200);
}

#[test]
fn order_holds_wherever_the_receiver_is_when_the_sender_takes_a_ring() {
    for read_before in 0..20 {
        let mut ranks = Rank::all(&clique(2, 2, &Settings::default()), 0);
        for number in 0..20 {
            if number == read_before {
                assert_eq!(ranks[1].drain(), read_before);
            }
            assert!(ranks[0].send(1, number * 20));
        }
        // The ring is hidden until the last cell has been read.
        let overtook = ranks[1].poll_peer(0);
        assert_eq!(overtook, read_before >= 8);
        assert_eq!(ranks[1].drain(), 20 - read_before - usize::from(overtook));
    }
}

#[test]
fn a_full_queue_refuses_frames_until_it_is_read() {
    let mut ranks = Rank::all(&clique(2, 2, &Settings { shm_rings: 0, ..Settings::default() }), 0);
    // The size of a frame depends on the processor.
    let blocks = (512 << 10) / ranks[0].endpoint.largest_frame();
    for (len, room) in [(216, 128), (217, blocks), (32 << 10, blocks), (0, 128)] {
        assert_eq!(ranks[0].flood(1, len), room);
        assert_eq!(ranks[1].drain(), room);
    }
}

#[test]
fn a_full_ring_refuses_frames_until_it_is_read() {
    let mut ranks = Rank::all(&clique(2, 2, &Settings::default()), 0);
    make_busy(&mut ranks, 0, 1);
    // The batons take eight more, and do not come back.
    for (len, room) in [(32, 256), (32 << 10, 72), (32 << 10, 64), (33, 256)] {
        assert_eq!(ranks[0].flood(1, len), room);
        assert_eq!(ranks[1].drain(), room);
    }
}

#[test]
fn a_declined_frame_stays_first() {
    let mut ranks = Rank::all(&clique(2, 2, &Settings::default()), 0);
    make_busy(&mut ranks, 0, 1);
    assert!(ranks[0].send(1, 100) && ranks[0].send(1, 0));
    assert_eq!(ranks[1].endpoint.poll_peer(0, 100, |_| false, |_, _| None::<()>), None);
    assert_eq!(ranks[1].endpoint.poll_peer(0, 99, |_| false, |_, _| Some(())), None);
    assert_eq!(ranks[1].drain(), 2);
}

#[test]
fn a_receiver_that_soon_has_enough_starves_no_sender() {
    let mut ranks = Rank::all(&clique(4, 4, &Settings::default()), 0);
    for from in 1..4 {
        make_busy(&mut ranks, from, 0);
    }
    ranks[1..].iter_mut().for_each(|rank| _ = rank.flood(0, 8));
    assert_eq!(Vec::from_iter((0..6).flat_map(|_| ranks[0].poll(Flow::Enough))), [1, 2, 3, 1, 2, 3]);
}

#[test]
fn peers_that_do_not_read_leave_room_for_one_that_does() {
    for (last, largest_frame) in [(15, 64 << 10), (16, 32 << 10), (31, 32 << 10)] {
        let mut ranks = Rank::all(&clique(last as usize + 1, 1, &Settings::default()), 0);
        for busy in 0..last {
            assert!(ranks[0].flood(busy, 1000) > 0);
            ranks[0].flood(busy, 0);
        }
        for len in [0, 1000, 0, largest_frame] {
            assert!(ranks[0].send(last, len));
            assert_eq!(ranks[last as usize].drain(), 1);
        }
    }
}

#[test]
fn a_sender_that_stops_in_a_frame_holds_up_no_other() {
    let mut ranks = Rank::all(&clique(3, 3, &Settings::default()), 0);
    let [receiver, stopped, other] = &mut ranks[..] else { unreachable!() };
    assert!(stopped.endpoint.try_send(&mut stopped.outlets[0], [0, 0, 1 << 32], 0, |_, _| {
        for _ in 0..1000 {
            assert!(other.send(0, 300));
            assert_eq!(receiver.poll(Flow::Continue), [2]);
        }
    }));
    assert_eq!(receiver.poll(Flow::Continue), [1]);
}

#[test]
fn one_of_a_thousand_ranks_reaches_all_before_any_has_started() {
    let (control, settings) = (Control::create(1000, &Topology::flat(2)).unwrap(), Settings::default());
    let start = |me| Rank::open(&Segment::attach(inherit(&control), me, &settings).unwrap(), me, LANES - 1);
    let mut root = start(999);
    let queued = Vec::from_iter((0..999).map(|peer| root.flood(peer, 24)));
    for (me, queued) in (0..).zip(queued) {
        let mut rank = start(me);
        assert!(queued > 0 && rank.drain() == queued && rank.send(999, 300));
    }
    assert_eq!(root.poll(Flow::Continue), Vec::from_iter(0..999));
    // The file is tens of gigabytes long, and nearly all holes.
    let file = std::fs::File::from(control.fd().try_clone_to_owned().unwrap());
    assert!(std::os::unix::fs::MetadataExt::blocks(&file.metadata().unwrap()) * 512 < 64 << 20);
}

#[test]
fn lanes_share_nothing() {
    let segments = clique(2, 2, &tiny(2));
    let mut lanes = Vec::from_iter((0..LANES).map(|lane| Rank::all(&segments, lane)));
    for _ in 0..20 {
        let fill = |(lane, ranks): (usize, &mut Vec<Rank>)| {
            [0, 1].map(|me| ranks[me].flood(1 - me as Peer, 300 + lane))
        };
        let sent = Vec::from_iter(lanes.iter_mut().enumerate().map(fill));
        assert_eq!(Vec::from_iter(lanes.iter_mut().map(|ranks| [1, 0].map(|me| ranks[me].drain()))), sent);
    }
}

#[test]
fn a_lane_opens_once() {
    let segments = clique(2, 2, &Settings::default());
    make_busy(&mut Rank::all(&segments, 1), 0, 1);
    for lane in [1, LANES] {
        assert!(catch_unwind(AssertUnwindSafe(|| Endpoint::open(&segments[0], lane))).is_err());
    }
}

#[test]
fn a_frame_that_could_never_fit_panics_before_it_is_filled() {
    let mut ranks = Rank::all(&clique(2, 2, &tiny(2)), 0);
    make_busy(&mut ranks, 0, 1);
    // Rank 0 has a ring to rank 1, and none to itself.
    for (to, len) in [0, 1].into_iter().flat_map(|to| [4097, 1 << 32, usize::MAX].map(|len| (to, len))) {
        let mut filled = false;
        let Rank { endpoint, outlets, .. } = &mut ranks[0];
        let send =
            AssertUnwindSafe(|| endpoint.try_send(&mut outlets[to], [0; 3], len, |_, _| filled = true));
        assert!(catch_unwind(send).is_err() && !filled);
    }
}
