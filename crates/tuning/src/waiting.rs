//! How a rank waits: it spins, then yields, then sleeps.

use std::time::Duration;

use rankwire_settings::Kind;

use crate::knob::{Time, count, section};

const MANY: Kind = count(0, 1 << 30);
/// For waits that make no progress meanwhile.
const FEW: Kind = count(0, 10_000);

section! {
    /// The only values that one rank too many changes.
    wait: Waiting, for |host, _|

    /// Whether ranks take turns on the cores, so that one that waits for shared memory yields at once.
    takes_turns: bool = host.is_oversubscribed(), Kind::Switch;

    /// For how many turns a call watches only the memory in which it expects an answer: a few microseconds.
    watch_spins: u32 = if host.is_oversubscribed() { 0 } else { 100 }, FEW;

    /// The same where ranks take turns, in yields.
    watch_yields: u32 = 2, FEW;

    /// The idle polls before a rank starts to yield: some tens of microseconds, unless it may share its core.
    spins: u32 = if host.shares_any_core() { 0 } else { 600 }, MANY;

    /// The least number of yields before it sleeps. Each lets the other ranks on its core run.
    yields: u32 = if host.is_oversubscribed() { 32 } else { 0 }, MANY;

    /// The least time for which it yields before it sleeps. Waking costs a few percent of this.
    awake: Duration = Duration::from_millis(if host.is_oversubscribed() { 0 } else { 2 }), Time;

    /// How long a peer that we wait for must have been outside MPI before we wake its helper thread.
    patience: Duration = match host.shares_any_core() {
        true => Duration::from_millis(host.ranks_per_core().min(1000) as u64),
        false => Duration::from_micros(50),
    }, Time;

    /// A helper that is woken in vain doubles that, up to this. One that has to find out by itself whether its rank has
    /// left MPI looks this often.
    longest_patience: Duration = Duration::from_millis(host.ranks_per_core().min(1000) as u64), Time;

    /// The idle polls that a helper makes after it has found work, since a peer's next request often follows at once.
    helper_spins: u32 = if host.shares_any_core() { 0 } else { 100 }, FEW;

    /// The call that starts a far rendezvous waits this long for each MiB, so that the data of a receive that is posted already
    /// can travel while the program computes. It is a small part of what sending them takes.
    linger_per_mib: Duration = Duration::from_micros(if host.shares_any_core() { 0 } else { 16 }), Time;

    /// It never waits longer than this, a round trip between hosts.
    longest_linger: Duration = Duration::from_micros(60), Time;

    /// The longest pause between two looks at something that cannot wake it, such as a file lock.
    longest_nap: Duration = Duration::from_millis(5), Time;
}
