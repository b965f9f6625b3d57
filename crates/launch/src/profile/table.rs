//! The profile as tables of text. The page shows the same ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankwire_job::logbook::{SIZE_CLASSES, Sizes};

use super::advice::{self, Advice};
use super::lateness::Late;
use super::text::{self, counted, percent, printable};
use super::totals::{Spread, Sums, Totals};

const MAX_COMMUNICATORS: usize = 12;
pub const MAX_SITES: usize = 12;
const MAX_CALLERS: usize = 3;
/// Advice is wrapped to that many columns.
const WIDTH: usize = 100;

/// The heading of the column that has the call sites. They are long, so it comes last.
pub const SITE: &str = "Call site";
/// How a row of that column starts which is a part of the one above.
pub const CALLED: &str = "  called ";

/// Its first line has the headings, and its first column or that of [`SITE`] the names, which are [`printable`].
pub type Table = Vec<Vec<String>>;

pub fn write(totals: &Totals) -> String {
    if totals.recorded == 0 {
        return String::new();
    }
    let tables =
        [ranks(totals), sites(totals, MAX_SITES), functions(totals), communicators(totals), sizes(totals)];
    let tables: String = tables.iter().filter(|table| table.len() > 1).map(aligned).collect();
    let item = |(number, Advice { finding, remedy })| {
        wrapped(&format!("{number}."), &finding) + &wrapped("  ", &remedy)
    };
    let advice: String = (1..).zip(advice::of(totals)).map(item).collect();
    let advice = if advice.is_empty() { wrapped("  ", advice::NOTHING) } else { advice };
    let summary = [Some(headline(totals)), Some(imbalance(totals)), lateness(totals)];
    let summary = Vec::from_iter(summary.into_iter().flatten()).join("\n");
    crate::line(format_args!(
        "profile of {}\n{}:\n{advice}\n{summary}",
        printable(&totals.command),
        advice::HEADING
    )) + &tables
}

fn wrapped(label: &str, words: &str) -> String {
    let mut lines = vec![label.to_string()];
    for word in words.split(' ') {
        match lines.last_mut().filter(|line| *line == label || line.len() + word.len() < WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("   {word}")),
        }
    }
    lines.join("\n") + "\n"
}

pub fn headline(totals: &Totals) -> String {
    let (ranks, time) = (counted(totals.recorded as u64, "rank"), text::time(totals.run.max as f64));
    format!("{ranks} ran for {time}, {} of it in MPI.", percent(totals.inside.sum, totals.run.sum))
}

pub fn imbalance(Totals { outside, busiest_host, .. }: &Totals) -> String {
    format!(
        "Imbalance: {}. Rank {} on {} spent {} outside MPI, against a mean of {}.",
        excess(outside),
        outside.max_rank,
        printable(busiest_host),
        text::time(outside.max as f64),
        text::time(outside.mean()),
    )
}

/// `None` if no rank has waited for another.
pub fn lateness(Totals { late_ranks, inside, lost_events, .. }: &Totals) -> Option<String> {
    let all: f64 = late_ranks.iter().map(|&(_, time)| time as f64).sum();
    let worst = late_ranks.iter().take(3).filter(|&&(_, time)| time as f64 >= 0.01 * all);
    let worst =
        Vec::from_iter(worst.map(|&(rank, time)| format!("{} for rank {rank}", percent(time as f64, all))));
    let at_least = if *lost_events > 0 { "At least " } else { "" };
    let which = if worst.is_empty() { String::new() } else { format!(": {}", worst.join(", ")) };
    (all > 0.0).then(|| {
        format!(
            "{at_least}{} of the time in MPI was spent waiting for a late rank{which}.",
            percent(all, inside.sum)
        )
    })
}

/// How far the greatest time lies above the mean.
fn excess(time: &Spread) -> String {
    percent((time.max as f64 - time.mean()).max(0.0), time.mean())
}

const TIME_HEADINGS: [&str; 6] = ["Share", "Mean", "Min", "Max", "Max at", "Imbalance"];

fn time_cells(time: &Spread, totals: &Totals) -> [String; 6] {
    let [mean, min, max] = [time.mean(), time.min as f64, time.max as f64].map(text::time);
    [percent(time.sum, totals.run.sum), mean, min, max, format!("rank {}", time.max_rank), excess(time)]
}

fn line<T: ToString>(name: &str, times: [T; 6], more: &[T]) -> Vec<String> {
    [printable(name)].into_iter().chain(times.iter().chain(more).map(T::to_string)).collect()
}

pub fn ranks(totals: &Totals) -> Table {
    vec![
        line("Time per rank", TIME_HEADINGS, &[]),
        line("In MPI", time_cells(&totals.inside, totals), &[]),
        line("Outside MPI", time_cells(&totals.outside, totals), &[]),
    ]
}

fn late_cells(late: &Late, time: f64) -> [String; 2] {
    match late.worst() {
        Some((rank, part)) => [
            percent(late.time as f64, time),
            format!("rank {rank} ({:.0}%)", 100.0 * part as f64 / late.time.max(1) as f64),
        ],
        None => ["-", "-"].map(String::from),
    }
}

/// The mean and the greatest.
fn size_cells(Sizes { count, bytes, most, .. }: Sizes) -> [String; 2] {
    [bytes as f64 / count as f64, most as f64]
        .map(|size| if count > 0 { text::size(size) } else { "-".into() })
}

/// The `most` that take longest. Those whose function has several callers are followed by the chief ones.
pub fn sites(totals: &Totals, most: usize) -> Table {
    let headings = ["Share", "Max", "Calls", "Late", "Waited for", "Size", "Largest", SITE];
    let row = |(time, max): (f64, String), calls: u64, late: &Late, sizes, name: String| {
        let start = [percent(time, totals.run.sum), max, calls.to_string()];
        start
            .into_iter()
            .chain(late_cells(late, time))
            .chain(size_cells(sizes))
            .chain([printable(&name)])
            .collect()
    };
    let (mut table, sites) = (vec![headings.map(String::from).to_vec()], totals.sites_by_time());
    for site in sites.iter().take(most) {
        let time = (site.time.sum, text::time(site.time.max as f64));
        table.push(row(time, site.calls, &site.late, site.sizes, site.name()));
        let mut callers = site.callers_by_time();
        callers.retain(|(_, part)| part.time >= 0.05 * site.time.sum);
        for (caller, part) in
            callers.iter().take(MAX_CALLERS).filter(|_| callers.len() > 1 && site.matters(totals))
        {
            table.push(row(
                (part.time, String::new()),
                part.calls,
                &part.late,
                part.sizes,
                format!("{CALLED}{caller}"),
            ));
        }
    }
    if let Some(more @ 1..) = sites.len().checked_sub(most) {
        table.push(
            headings.map(|it| if it == SITE { format!("and {more} more") } else { String::new() }).to_vec(),
        );
    }
    table
}

pub const TRAFFIC: [&str; 3] = ["Messages", "Collectives", "File accesses"];

pub fn size_class(class: usize) -> String {
    let bound =
        |class: usize| format!("{} {}", 10u32.pow(class as u32 % 3), ["B", "kB", "MB", "GB"][class / 3]);
    if class + 1 < SIZE_CLASSES {
        format!("under {}", bound(class + 1))
    } else {
        format!("from {}", bound(class))
    }
}

/// It has only the kinds of traffic and the sizes that occur.
fn sizes(totals: &Totals) -> Table {
    let kinds =
        || TRAFFIC.iter().zip(&totals.sizes).filter(|(_, classes)| classes.iter().any(|it| it[0] > 0));
    let headings = kinds().flat_map(|(kind, _)| [*kind, "Bytes"]);
    let mut table = vec![["Size"].into_iter().chain(headings).map(String::from).collect()];
    for class in (0..SIZE_CLASSES).filter(|&class| kinds().any(|(_, classes)| classes[class][0] > 0)) {
        let cells = kinds().flat_map(|(_, classes)| match classes[class] {
            [0, _] => ["-", "-"].map(String::from),
            [count, bytes] => [count.to_string(), text::size(bytes as f64)],
        });
        table.push([size_class(class)].into_iter().chain(cells).collect());
    }
    table
}

pub fn functions(totals: &Totals) -> Table {
    by_time("Call", &totals.functions, totals)
}

pub fn communicators(totals: &Totals) -> Table {
    let mut table = by_time("Communicator", &totals.communicators, totals);
    if let Some(more @ 1..) = totals.communicators.len().checked_sub(MAX_COMMUNICATORS) {
        table.truncate(1 + MAX_COMMUNICATORS);
        table.push(vec![format!("and {more} more")]);
    }
    table
}

fn by_time(heading: &str, sums: &BTreeMap<String, Sums>, totals: &Totals) -> Table {
    let mut sums: Vec<_> = sums.iter().collect();
    sums.sort_by_key(|(_, sums)| Reverse(sums.time.sum as u128));
    let lines = sums.into_iter().map(|(name, Sums { calls, bytes, time })| {
        let moved = if *bytes == 0 { "-".into() } else { text::size(*bytes as f64) };
        line(name, time_cells(time, totals), &[time.ranks.to_string(), calls.to_string(), moved])
    });
    [line(heading, TIME_HEADINGS, &["Ranks", "Calls", "Sent"])].into_iter().chain(lines).collect()
}

fn aligned(table: &Table) -> String {
    let width = |column| {
        table.iter().filter_map(|line| line.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let mut text = String::from("\n");
    for line in table {
        let cell = |(column, (cell, &width)): (usize, (&String, &usize))| match column {
            _ if table[0][column] == SITE => format!("  {cell}"),
            0 if !table[0].iter().any(|heading| heading == SITE) => format!("{cell:<width$}"),
            0 => format!("{cell:>width$}"),
            _ => format!("  {cell:>width$}"),
        };
        text += line.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end();
        text += "\n";
    }
    text
}
