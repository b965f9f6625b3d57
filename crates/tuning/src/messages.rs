//! The values that steer single messages.

use std::time::Duration;

use rankwire_settings::Kind;
use rankwire_sys::topology::Processor;

use crate::knob::{ANY_SIZE, KIB, MIB, NEVER, Time, count, section, size};

const PERCENT: Kind = count(0, 100_000);

section! {
    /// The protocols, whatever the transport. The short and eager limits are settings of their own.
    message: Messages, for |host, settings|

    /// How many receives in a row may take the inline path while other work is pending.
    inline_turns: u32 = 64, count(0, 1 << 30);

    /// A message up to this long goes in one frame, which its receiver can take on the inline path.
    longest_uncut: usize = 16 * KIB, ANY_SIZE;

    /// A wait for a longer receive does not try the inline path.
    longest_finished: usize = 8 * KIB, ANY_SIZE;

    /// The chunks to send before looking for arrivals again, so that two senders also receive.
    chunks_per_turn: usize = 8, count(1, 1 << 20);

    /// A longer rendezvous is a direct copy (CMA). Pinning pages makes that dearer than two copies through a warm
    /// ring, but with more than four ranks on a core the ring has gone cold by its reader's turn.
    longest_streamed: usize = match settings.shm_direct_threshold.filter(|_| settings.shm_direct) {
        Some(threshold) => threshold.min(NEVER),
        None if host.ranks_per_core() > 4 => 192 * KIB,
        None => NEVER,
    }, ANY_SIZE;

    /// So is one that would overflow a rank's part of the caches, together with what the rank is sending. Memory then
    /// sets the pace, and one copy uses less of it than two. A Zen 5 reads memory faster than the kernel pins it.
    most_streaming: usize = match settings.shm_direct_threshold.is_some() || host.is_oversubscribed() {
        true => NEVER,
        false if host.machine.processor == Processor::Zen5 => NEVER,
        false => host.caches_of_a_core_in_use().max(2 * MIB) * 3 / 4,
    }, ANY_SIZE;

    /// The first limit for a receive that bypasses the caches, which a direct copy cannot do.
    longest_streamed_past_caches: usize =
        settings.shm_direct_threshold.filter(|_| settings.shm_direct).map_or(NEVER, |it| it.min(NEVER)), ANY_SIZE;

    /// The same for the data of a get. Its target has mostly gets of its own to copy, so two copies would not overlap, and
    /// beyond this length the second no longer finds the first in the core's cache.
    longest_streamed_get: usize = host.machine.l2_bytes.max(256 * KIB) / 2, ANY_SIZE;

    /// A receiver starts to copy directly once a stream has stalled for this long: longer than a sender that is in MPI
    /// takes to answer.
    stall: Duration = match host.shares_any_core() {
        true => Duration::from_micros(100 * host.ranks_per_core() as u64).min(Duration::from_secs(60)),
        false => Duration::from_micros(30),
    }, Time;

    /// It copies this much at a time from the end backwards, and takes up the stream again if the sender comes back.
    rescued_at_once: usize = 256 * KIB, size(KIB, NEVER);

    /// The most credit that one request for it gets, unless a single message needs more.
    loan_step: usize = MIB, size(KIB, NEVER);

    /// While the pool has a surplus, a link keeps this much of its loan, so that a busy sender need not ask again.
    loan_kept: usize = 4 * MIB, ANY_SIZE;

    /// How much of the buffers of unexpected messages a lane keeps for later ones.
    spare_bytes: usize = 2 * MIB, ANY_SIZE;

    /// The shortest of those. The allocator keeps shorter ones by itself.
    least_spare: usize = 16 * KIB, ANY_SIZE;

    /// The longest of those: the longest message that is eager by default.
    longest_spare: usize = 512 * KIB, ANY_SIZE;
}

section! {
    /// Sends to a peer outside the clique.
    net: Networks, for |_, _|

    /// So many nonblocking sends to one peer leave at once, and later ones share a write. It is enough for a halo, even
    /// where both neighbours are that peer.
    sends_before_burst: u32 = 6, count(0, 1 << 30);

    /// A longer gap between two sends ends a burst. The program has been computing, and may do so again.
    longest_gap: Duration = Duration::from_micros(100), Time;

    /// The time that a send of this length spends writing does not count as a gap.
    least_timed: usize = KIB, ANY_SIZE;

    /// After a poll that has found nothing, tests and probes leave the networks alone for up to this long.
    longest_rest: Duration = Duration::from_micros(2), Time;

    /// The most bytes that wait to share a write. More saves next to nothing, and keeps the receiver idle.
    longest_held: usize = 768 * KIB, ANY_SIZE;

    /// The most bytes that a process keeps in case a connection breaks. Beyond that, long sends wait for their acknowledgements.
    most_kept: usize = 64 * MIB, ANY_SIZE;

    /// A connection that has had no answer for this long, or for a quarter of the timeout, is dialled again.
    longest_unanswered: Duration = Duration::from_secs(5), Time;
}

section! {
    /// The channels between the ranks of a clique.
    shm: SharedMemory, for |host, settings|

    /// The longest payload of a frame. Ranks that take turns overlap nothing, and pay for each frame with cold caches.
    /// A Zen 5 copies a short frame in the time of its handshake.
    frame: usize = match host.is_oversubscribed() || host.machine.processor == Processor::Zen5 {
        true if 2 * host.ranks * 64 * KIB <= settings.shm_queue_size => 64 * KIB,
        _ => 32 * KIB,
    }, size(KIB, MIB);

    /// The data bytes of a ring, unless `RANKWIRE_SHM_RING_SIZE` is set. A line is cheapest to write once it has left the
    /// reader's L2 cache, but a rank's rings together stay within 8 MiB.
    ring_size: usize = match host.is_oversubscribed() {
        true => 256 * KIB,
        false => (8 * MIB / host.ranks.next_power_of_two()).min(2 * host.machine.l2_bytes.max(MIB)).max(256 * KIB),
    }, size(4 * KIB, 64 * MIB);

    /// A cap on `RANKWIRE_SHM_RINGS`. Ranks that share a core share its cache, which the queue's few blocks fit.
    rings: usize = if host.is_oversubscribed() { 4 } else { 64 }, count(0, 64);

    /// The frames through the queue after which a pair gets a ring, where there are rings for all pairs.
    busy_with_rings_to_spare: u32 = 8, count(1, 1 << 30);

    /// The same elsewhere. It is enough that a program's set-up phase does not hand all rings out.
    busy: u32 = 256, count(1, 1 << 30);

    /// The shortest payload that goes in a baton: a buffer that stays with its reader, for that rank's next send.
    least_in_baton: usize = 512, size(64, NEVER);

    /// Bandwidth times latency between two cores, for the pipeline's chunk size. Ranks that take turns overlap nothing.
    bytes_in_flight: usize = match host.machine.processor {
        _ if host.is_oversubscribed() => 1024 * MIB,
        Processor::Zen5 => 96 * KIB,
        _ => 12_000,
    }, size(64, 1024 * MIB);
}

section! {
    /// How long runs of bytes are copied.
    copy: Copying, for |host, _|

    /// The shortest copy that uses `rep movsb`. Up to Zen 4, AMD's is slow at some distances within a page.
    least_for_strings: usize = match host.machine.processor {
        Processor::Intel | Processor::Zen5 => 4 * KIB,
        Processor::Other => NEVER,
    }, size(64, NEVER);

    /// Whether a sender chooses for each peer whether to bypass the caches. Ranks that share cores have no fixed place.
    per_peer: bool = !host.is_oversubscribed(), Kind::Switch;

    /// The shortest chunk that may bypass the caches. Shorter ones are dominated by the fence after them.
    least_chunk: usize = 16 * KIB, size(KIB, NEVER);

    /// The same for a message in one frame, which has only one fence.
    least_message: usize = if host.is_oversubscribed() { NEVER } else { 4 * KIB }, size(KIB, NEVER);

    /// A message of this length has left the caches by the time its end is written.
    beyond_caches: usize = 7 * MIB, ANY_SIZE;

    /// The chunks between two trials, in which a sender times ordinary stores against those that bypass the caches.
    period: usize = 1024, count(1, 1 << 30);

    /// The chunks before the first trial, and after one that has changed the choice.
    settling: usize = 128, count(1, 1 << 30);

    /// The chunks that a trial writes in each way.
    samples: usize = if host.is_oversubscribed() { 12 } else { 4 }, count(1, 1024);

    /// The percentage of bypassing's time that ordinary stores must exceed, for the reader pays for bypassing too. It is
    /// 300 to 2000 between chiplets, and 100 to 200 under one cache.
    gain_to_start: u32 = if host.is_oversubscribed() { 200 } else { 250 }, PERCENT;

    /// The same to go on bypassing. Lines that it has left in memory make that up to 400 under one cache.
    gain_to_go_on: u32 = if host.is_oversubscribed() { 200 } else { 400 }, PERCENT;

    /// A collective in which a rank receives this much stores it past the caches. Intel's processors are slow at that.
    bypass_in_collectives: usize = match host.machine.processor {
        Processor::Intel => NEVER,
        _ => host.l3_share() * 3 / 8,
    }, ANY_SIZE;
}
