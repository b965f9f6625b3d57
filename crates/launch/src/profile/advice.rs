//! The call sites that cost most, each with what its numbers suggest.

use super::text::{self, percent, printable};
use super::totals::{Site, Totals};

const MOST: usize = 3;
/// Up to these sizes, the cost of a transfer is mostly that of making the call.
const SHORT_MESSAGE: f64 = 4e3;
const SHORT_ACCESS: f64 = 64e3;
/// A short transfer that takes longer, in nanoseconds, is held up by something else.
const SLOW_CALL: f64 = 50e3;
/// For each rank.
const MANY_CALLS: u64 = 100;

pub const HEADING: &str = "Most worth fixing";
pub const NOTHING: &str = "Nothing in MPI: no call site takes a thousandth of the time.";

pub struct Advice {
    /// Which call takes how much.
    pub finding: String,
    /// Why, and what may help.
    pub remedy: String,
}

pub fn of(totals: &Totals) -> Vec<Advice> {
    let is_worth_it = |site: &&Site| {
        let starts_mpi =
            ["MPI_Init", "MPI_Init_thread", "MPI_Session_init", "run"].contains(&&*site.function);
        !starts_mpi && site.matters(totals)
    };
    let advise = |site: &Site| Advice { finding: finding(site, totals), remedy: remedy(site, totals) };
    totals.sites_by_time().into_iter().filter(is_worth_it).take(MOST).map(advise).collect()
}

fn finding(site: &Site, totals: &Totals) -> String {
    let caller = match site.callers_by_time().first() {
        Some((caller, sums)) if sums.time >= 0.99 * site.time.sum => format!(", called {caller},"),
        Some((caller, sums)) if sums.time >= 0.5 * site.time.sum => format!(", mostly called {caller},"),
        _ => String::new(),
    };
    printable(&format!(
        "{}{caller} takes {} of the time.",
        site.name(),
        percent(site.time.sum, totals.run.sum)
    ))
}

fn remedy(site: &Site, totals: &Totals) -> String {
    let (function, late) = (site.function.to_lowercase(), site.late.time as f64);
    if let Some((rank, time)) = site.late.worst().filter(|_| late >= 0.5 * site.time.sum) {
        let (share, part) = (percent(late, site.time.sum), percent(time as f64, late));
        let block = totals.blocks.get(rank as usize / totals.block_len);
        return match time as f64 >= 0.6 * late {
            true if block
                .is_some_and(|it| it.outside.mean() < 0.5 * time as f64 / site.time.ranks as f64) =>
            {
                format!(
                    "{share} of that is waiting for a late rank, {part} of it for rank {rank}. \
                 That rank's own work is too short to explain it, so see what it waits for."
                )
            }
            true => format!(
                "{share} of that is waiting for a late rank, {part} of it for rank {rank}. \
                 Give rank {rank} less to do before this call, or find what holds it up."
            ),
            false => format!(
                "{share} of that is waiting for late ranks, of which rank {rank} causes most, with {part}. \
                 Even out the work before this call, or do other work while it is under way."
            ),
        };
    }
    let (calls, sizes) = (site.calls / site.time.ranks.max(1) as u64, site.sizes);
    let (mean, each) = (
        sizes.bytes as f64 / sizes.count.max(1) as f64,
        text::time(site.time.sum / site.calls.max(1) as f64),
    );
    let how_often = format!("A rank makes {} here, of {each} on average", text::counted(calls, "call"));
    let (size, rate) = (text::size(mean), text::size(sizes.bytes as f64 / site.time.sum.max(1.0) * 1e9));
    let is_poll = ["test", "iprobe", "improbe", "get_status", "is_complete", "try_probe"]
        .iter()
        .any(|it| function.contains(it));
    // For these nobody knows who was late.
    let is_unmeasured = ["neighbor", "start", "wait", "win_"].iter().any(|it| function.contains(it));
    match (function.contains("file"), sizes.count > 0, calls >= MANY_CALLS) {
        (.., true) if is_poll => format!("{how_often}. Poll less often, or wait instead."),
        (true, true, true) if mean < SHORT_ACCESS => {
            format!("{how_often}, with only {size} each. Make fewer and longer accesses, or collective ones.")
        }
        (true, true, _) => format!(
            "It moves {size} at a time, at {rate}/s for each rank. Move less, or overlap it with other work."
        ),
        (false, true, _) if mean < SHORT_MESSAGE && site.time.sum - late >= SLOW_CALL * site.calls as f64 => {
            let causes = match is_unmeasured {
                true => ". See whether a peer comes late,".into(),
                false => format!(", and late ranks explain only {}. See", percent(late, site.time.sum)),
            };
            format!(
                "{how_often}. That is long for {size}{causes} whether ranks share cores, or whether the network is slow."
            )
        }
        (false, true, true) if mean < SHORT_MESSAGE => {
            format!("{how_often}, with only {size} each. Put their data together, to make fewer calls.")
        }
        (false, true, _) if mean >= SHORT_MESSAGE => {
            format!(
                "It moves {size} at a time, at {rate}/s for each rank. Send less, or overlap it with other work."
            )
        }
        (.., true) => format!("{how_often}. See whether fewer would do."),
        _ => format!("{how_often}."),
    }
}
