//! The report: one page with no script, which loads nothing.

use html_escape::encode_text;

use super::advice::{self, Advice};
use super::table::{self, Table};
use super::text::{self, counted, printable};
use super::totals::{Block, Totals};

/// The side of the map, and the room for the labels beside it, in pixels.
const SIDE: usize = 448;
const MARGIN: usize = 64;
/// `page.css` has a colour for each.
const SHADES: usize = 7;
const MAX_SITES: usize = 40;

pub fn write(totals: &Totals) -> String {
    let command = encode_text(&printable(&totals.command)).into_owned();
    let mut body: String = totals.gap().map(|gap| paragraph(&format!("There is {gap}."))).unwrap_or_default();
    if totals.recorded > 0 {
        let blocks = match totals.block_len {
            1 => String::new(),
            len => format!(" Ranks are shown in blocks of {len}."),
        };
        let summary =
            [Some(table::headline(totals)), Some(table::imbalance(totals)), table::lateness(totals)];
        body += &format!(
            "<h2>{}</h2>\n{}{}<h2>Time by call site</h2>\n{}\
             <p class=\"note\">Late is the part of a site's time that passed before the last rank that it needed had come. \
             Size is the mean of a message, a collective's operand or block, or an access to a file.</p>\n\
             <div class=\"pictures\">\n<section><h2>Who talks to whom</h2>\n{}\
             <p class=\"note\">Point-to-point messages, and one-sided accesses from origin to target. \
             Collectives are not in the map.{blocks}</p></section>\n\
             <section><h2>Time by rank</h2>\n{}</section>\n</div>\n{}<h2>Time by call and communicator</h2>\n",
            advice::HEADING,
            advice_list(totals),
            summary.iter().flatten().map(|line| paragraph(line)).collect::<String>(),
            site_table(totals),
            heat_map(totals),
            bars(totals),
            histograms(totals),
        );
        let tables = [table::ranks(totals), table::functions(totals), table::communicators(totals)];
        body.extend(tables.iter().filter(|table| table.len() > 1).map(html_table));
        body += "<p class=\"note\">Share is of all ranks' time. Mean, Min and Max are over the ranks that made \
                 the call. Imbalance is how far Max lies above Mean.</p>\n";
    }
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>MPI profile of {command}</title>\n\
         <style>\n{}</style>\n<h1>MPI profile of <code>{command}</code></h1>\n{body}</html>\n",
        include_str!("page.css")
    )
}

fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", encode_text(text))
}

fn advice_list(totals: &Totals) -> String {
    let item = |Advice { finding, remedy }| {
        format!("<li><b>{}</b><br>{}</li>\n", encode_text(&finding), encode_text(&remedy))
    };
    match advice::of(totals).into_iter().map(item).collect::<String>() {
        items if items.is_empty() => paragraph(advice::NOTHING),
        items => format!("<ol>\n{items}</ol>\n"),
    }
}

/// A page can wrap the sites, so here they come first.
fn site_table(totals: &Totals) -> String {
    let count = totals.sites_by_time().iter().filter(|site| site.matters(totals)).count();
    let mut table = table::sites(totals, count.clamp(table::MAX_SITES, MAX_SITES));
    table.iter_mut().for_each(|line| line.rotate_right(1));
    let part = format!("<tr><td>{}", table::CALLED);
    format!(
        "<div class=\"sites\">{}</div>\n",
        html_table(&table).replace(&part, "<tr class=\"part\"><td>called ")
    )
}

fn histograms(totals: &Totals) -> String {
    let histogram = |(kind, classes): (&&str, &[[u64; 2]; _])| {
        let (first, last) =
            (classes.iter().position(|it| it[0] > 0)?, classes.iter().rposition(|it| it[0] > 0)?);
        let most = classes.iter().map(|it| it[0]).max()? as f64;
        let line = |class: usize| {
            let [count, bytes] = classes[class];
            let (name, width, bytes) =
                (table::size_class(class), 100.0 * count as f64 / most, text::size(bytes as f64));
            format!(
                "<tr><td>{name}</td><td><i style=\"width: {width:.1}%\"></i></td><td>{count}</td><td>{bytes}</td></tr>\n"
            )
        };
        let lines: String = (first..=last).map(line).collect();
        Some(format!(
            "<table>\n<tr><th colspan=\"2\">{kind}</th><th>Count</th><th>Bytes</th></tr>\n{lines}</table>\n"
        ))
    };
    match table::TRAFFIC.iter().zip(&totals.sizes).filter_map(histogram).collect::<String>() {
        none if none.is_empty() => none,
        tables => format!("<h2>Sizes</h2>\n<div class=\"sizes\">\n{tables}</div>\n"),
    }
}

fn html_table(table: &Table) -> String {
    let line = |(number, cells): (usize, &Vec<String>)| {
        let tag = if number == 0 { "th" } else { "td" };
        let cells: String =
            cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", encode_text(cell))).collect();
        format!("<tr>{cells}</tr>\n")
    };
    format!(
        "<div class=\"table\"><table>\n{}</table></div>\n",
        table.iter().enumerate().map(line).collect::<String>()
    )
}

/// The rank or ranks of a block.
fn label(totals: &Totals, block: usize) -> String {
    let first = block * totals.block_len;
    match totals.size.min(first + totals.block_len) - 1 {
        last if last == first => first.to_string(),
        last => format!("{first}–{last}"),
    }
}

/// Some of the blocks, each with its first rank and the place of its middle.
fn ticks(totals: &Totals) -> impl Iterator<Item = (usize, usize)> {
    let count = totals.blocks.len();
    let step = count.div_ceil(if totals.size <= 100 { 16 } else { 8 });
    (0..count)
        .step_by(step)
        .map(move |block| (block * totals.block_len, (2 * block + 1) * SIDE / (2 * count)))
}

/// A line for each block, labelled on the left. Within `marks`, the area is `across` units wide, and a line one high.
fn picture(totals: &Totals, [left, top]: [&str; 2], top_ticks: &str, across: usize, marks: &str) -> String {
    let tick = |(rank, y)| format!("<text class=\"left\" x=\"-6\" y=\"{y}\">{rank}</text>");
    let (left_ticks, count) = (ticks(totals).map(tick).collect::<String>(), totals.blocks.len());
    let (width, height, middle) = (MARGIN + SIDE + 24, SIDE + 48, SIDE / 2);
    format!(
        "<svg viewBox=\"-{MARGIN} -44 {width} {height}\" width=\"{width}\" role=\"img\" aria-label=\"{left} by {top}\">\n\
         <text x=\"{middle}\" y=\"-32\">{top}</text>{top_ticks}\n\
         <text transform=\"rotate(-90)\" x=\"-{middle}\" y=\"-54\">{left}</text>{left_ticks}\n\
         <svg width=\"{SIDE}\" height=\"{SIDE}\" viewBox=\"0 0 {across} {count}\" preserveAspectRatio=\"none\">\n\
         <rect class=\"ground\" width=\"{across}\" height=\"{count}\"/>\n{marks}</svg></svg>\n"
    )
}

fn top_tick(text: impl std::fmt::Display, x: usize) -> String {
    format!("<text x=\"{x}\" y=\"-10\">{text}</text>")
}

fn heat_map(totals: &Totals) -> String {
    let cells = || {
        let lines = totals.blocks.iter().enumerate();
        let cells = lines
            .flat_map(|(from, block)| (0..).zip(&block.traffic).map(move |(to, &sums)| (from, to, sums)));
        cells.filter(|(_, _, [messages, _])| *messages > 0)
    };
    let sizes = || cells().map(|(_, _, [_, bytes])| bytes as f64);
    let (Some(least), Some(most)) = (sizes().reduce(f64::min), sizes().reduce(f64::max)) else {
        return paragraph("There was no point-to-point message or one-sided access.");
    };
    // Without a least range, cells that hardly differ would get the scale's two ends.
    let least = if most > least { least.min(most / 10.0) } else { least };
    // Logarithmic, since a halo and a control message differ by orders of magnitude.
    let height = |bytes: f64| bytes.ln_1p() - least.ln_1p();
    let cell = |(from, to, [messages, bytes]): (usize, usize, [u64; 2])| {
        let part = if most > least { height(bytes as f64) / height(most) } else { 1.0 };
        format!(
            "<rect class=\"s{}\" x=\"{to}\" y=\"{from}\" width=\"1\" height=\"1\"><title>{} → {}: {} in {}</title></rect>\n",
            ((part * SHADES as f64) as usize).min(SHADES - 1),
            label(totals, from),
            label(totals, to),
            text::size(bytes as f64),
            counted(messages, "message"),
        )
    };
    let scale = match most > least {
        true => {
            let shades: String = (0..SHADES).map(|shade| format!("<i class=\"s{shade}\"></i>")).collect();
            format!("{} {shades} {}, on a logarithmic scale", text::size(least), text::size(most))
        }
        false => format!("<i class=\"s{}\"></i> {}", SHADES - 1, text::size(most)),
    };
    let top_ticks: String = ticks(totals).map(|(rank, x)| top_tick(rank, x)).collect();
    let marks: String = cells().map(cell).collect();
    picture(totals, ["From rank", "To rank"], &top_ticks, totals.blocks.len(), &marks)
        + &format!("<p class=\"key\">{scale}</p>\n")
}

/// A block shows its rank with the most time outside MPI, since a mean would hide one slow rank among many.
fn bars(totals: &Totals) -> String {
    let longest = totals.run.max.max(1) as f64;
    let bar = |(number, Block { inside, outside, .. }): (usize, &Block)| {
        let (run, busiest) = (inside.mean() + outside.mean(), outside.max as f64);
        let rectangle = |class, time: f64| {
            let width = time / longest * SIDE as f64;
            format!("<rect class=\"{class}\" y=\"{number}.1\" width=\"{width:.1}\" height=\".8\"/>")
        };
        format!(
            "<g><title>rank {}: {} outside MPI</title>{}{}</g>\n",
            outside.max_rank,
            text::time(busiest),
            rectangle("inside", run),
            rectangle("outside", busiest),
        )
    };
    let marks: String =
        totals.blocks.iter().enumerate().filter(|(_, block)| block.inside.ranks > 0).map(bar).collect();
    let top_ticks: String = (1..=4)
        .map(|quarter| top_tick(text::time(longest * quarter as f64 / 4.0), quarter * SIDE / 4))
        .collect();
    let of_blocks = match totals.block_len {
        1 => "",
        _ => "<p class=\"note\">Each bar shows the rank of its block that spent longest outside MPI.</p>\n",
    };
    picture(totals, ["Rank", "Time"], &top_ticks, SIDE, &marks)
        + "<p class=\"key\"><i class=\"outside\"></i> outside MPI &ensp; <i class=\"inside\"></i> in MPI</p>\n"
        + of_blocks
}

#[cfg(test)]
mod tests {
    use super::super::note::Summary;
    use super::*;

    #[test]
    fn a_job_in_which_all_of_many_ranks_talk_makes_a_small_page() {
        let mut totals = Totals::of("app".into(), 20_000);
        for rank in 0..totals.size {
            let traffic = (0..64).map(|block| [1000, (rank * block) as u64]).collect();
            totals.add(Summary {
                rank,
                host: "n1".into(),
                run: 90,
                inside: 40,
                traffic,
                ..Summary::default()
            });
        }
        let page = write(&totals);
        assert_eq!(page.matches(" → ").count(), 64 * 64);
        assert!(page.contains("0–312 → 19719–19999: 3.08 MB in 313000 messages"));
        assert!(page.len() < 600_000, "{}", page.len());
    }
}
