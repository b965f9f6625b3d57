//! The values that steer single messages.

use rankwire_sys::topology::Processor;

use crate::knob::{ANY_SIZE, KIB, MIB, NEVER, count, section, size};

section! {
    /// The channels between the ranks of a clique.
    shm: SharedMemory, for |host, settings|

    /// The longest payload of a frame. Ranks that take turns overlap nothing, and pay for each frame with cold caches.
    frame: usize = match host.is_oversubscribed() && 2 * host.ranks * 64 * KIB <= settings.shm_queue_size {
        true => 64 * KIB,
        false => 32 * KIB,
    }, size(KIB, MIB);

    /// The data bytes of a ring, unless `RANKWIRE_SHM_RING_SIZE` is set. A line is cheapest to write once it has left the
    /// reader's L2 cache, but a rank's rings together stay within 8 MiB.
    ring_size: usize = match host.is_oversubscribed() {
        true => 256 * KIB,
        false => (8 * MIB / host.ranks.next_power_of_two()).min(2 * host.machine.l2_bytes.max(MIB)).max(256 * KIB),
    }, size(4 * KIB, 64 * MIB);

    /// A cap on `RANKWIRE_SHM_RINGS`. Ranks that share a core share its cache, which the queue's few blocks fit.
    rings: usize = if host.is_oversubscribed() { 4 } else { 64 }, count(0, 64);
}

section! {
    /// How long runs of bytes are copied.
    copy: Copying, for |host, _|

    /// A collective in which a rank receives this much stores it past the caches. Intel's processors are slow at that.
    bypass_in_collectives: usize = match host.machine.processor {
        Processor::Intel => NEVER,
        _ => host.l3_share() * 3 / 8,
    }, ANY_SIZE;
}
