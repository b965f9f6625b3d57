//! The profile as tables of text. The page shows the same ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::text::{self, counted, percent, printable};
use super::totals::{Spread, Sums, Totals};

const MAX_COMMUNICATORS: usize = 12;

/// Its first line has the headings, and its first column the names, which are [`printable`].
pub type Table = Vec<Vec<String>>;

pub fn write(totals: &Totals) -> String {
    if totals.recorded == 0 {
        return String::new();
    }
    let tables = [ranks(totals), functions(totals), communicators(totals)];
    let tables: String = tables.iter().filter(|table| table.len() > 1).map(aligned).collect();
    crate::line(format_args!(
        "profile of {}\n{}\n{}",
        printable(&totals.command),
        headline(totals),
        imbalance(totals)
    )) + &tables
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
            0 => format!("{cell:<width$}"),
            _ => format!("  {cell:>width$}"),
        };
        text += line.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end();
        text += "\n";
    }
    text
}
