//! The ranks' replies as text. Ranks in the same state share a line.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use rankwire_job::answer::{Party, Scene, Whereabouts};

use super::message::{Reply, Standing};

/// With more lines than this, ranks that differ only in their peers share one too.
const FEW_LINES: usize = 8;
const MOST_LINES: usize = 40;
/// The runs that a list of ranks shows.
const MOST_RUNS: usize = 12;
/// Stands for a peer in a state. Names from the program have no such character once they are escaped.
const PEER: char = '\0';

/// One thread of one rank.
struct Row {
    rank: usize,
    state: String,
    peers: Vec<u32>,
    waited: Option<Duration>,
}

/// Who waits for whom.
pub fn waits(replies: &[Reply], names_hosts: bool) -> String {
    let rows = replies.iter().flat_map(|reply| rows_of(reply, names_hosts, ""));
    render(rows.map(|row| Row { waited: None, ..row }).collect(), MOST_LINES)
}

/// That with the hosts, the times and the depths of the queues.
pub fn status(replies: &[Reply]) -> String {
    let rows = replies.iter().flat_map(|reply| {
        let queues = reply.standing.answer().map(|it| {
            format!("; queues: {} posted, {} unexpected, {} to send", it.posted, it.unexpected, it.backlog)
        });
        rows_of(reply, true, &queues.unwrap_or_default())
    });
    render(rows.collect(), usize::MAX)
}

/// Control characters would reach the user's terminal.
pub fn text(from_program: &str) -> String {
    let escape = |char: char| if char.is_control() { char.escape_debug().to_string() } else { char.into() };
    from_program.chars().map(escape).collect()
}

fn rows_of(reply: &Reply, names_host: bool, ending: &str) -> Vec<Row> {
    let host = if names_host { format!(" on {}", text(&reply.host)) } else { String::new() };
    let row = |state: &str, peers, waited| Row {
        rank: reply.rank,
        state: format!("{host}: {state}{ending}"),
        peers,
        waited,
    };
    let scenes = reply.standing.answer().map_or(&[][..], |answer| &answer.scenes);
    let in_calls = scenes.iter().filter(|scene| scene.call.is_some() || !scene.waited.is_zero());
    let rows: Vec<Row> =
        in_calls.map(describe).map(|(state, peers, waited)| row(&state, peers, Some(waited))).collect();
    let state = match &reply.standing {
        _ if !rows.is_empty() => return rows,
        Standing::Ended => "ended",
        Standing::Stopped => "stopped",
        Standing::InMpi(answer) if answer.is_stalled => "waiting in MPI",
        Standing::Busy => "busy in MPI",
        Standing::InMpi(_) | Standing::Outside(_) => "running",
    };
    vec![row(state, Vec::new(), None)]
}

fn describe(scene: &Scene) -> (String, Vec<u32>, Duration) {
    let (mut state, mut peers) = (text(scene.call.as_deref().unwrap_or("MPI")), Vec::new());
    scene.source.iter().for_each(|source| _ = write!(state, " {}", text(source)));
    for (index, need) in scene.needs.iter().enumerate() {
        let peer = match need.peer {
            Party::Rank(rank) => {
                peers.push(rank);
                PEER.to_string()
            }
            Party::Any => "any rank".into(),
            Party::OtherJob => "a rank of another job".into(),
        };
        let words = [
            if index == 0 { " waits for" } else { ", and for" },
            &text(&need.what),
            &peer,
            &text(&need.detail),
        ];
        state += &words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if let Some(Whereabouts::Words(origin)) = &need.origin {
            _ = write!(state, " made {}", text(origin));
        }
    }
    if scene.more_needs > 0 {
        _ = write!(state, ", and for {} more", scene.more_needs);
    }
    (state, peers, scene.waited)
}

/// The rows of each line, in the order of their first ranks.
fn fold(rows: &[Row], minds_peers: bool) -> Vec<Vec<&Row>> {
    let (mut places, mut lines) = (HashMap::new(), Vec::<Vec<&Row>>::new());
    for row in rows {
        let place = *places.entry((&row.state, minds_peers.then_some(&row.peers))).or_insert(lines.len());
        lines.resize_with(lines.len().max(place + 1), Vec::new);
        lines[place].push(row);
    }
    lines
}

fn render(rows: Vec<Row>, most_lines: usize) -> String {
    let lines = Some(fold(&rows, true))
        .filter(|lines| lines.len() <= FEW_LINES)
        .unwrap_or_else(|| fold(&rows, false));
    let mut text: Vec<String> = lines.iter().take(most_lines).map(|rows| line(rows)).collect();
    text.extend((lines.len() > most_lines).then(|| format!("  and {} more lines", lines.len() - most_lines)));
    text.join("\n")
}

fn line(rows: &[&Row]) -> String {
    let mut numbers: Vec<usize> = rows.iter().map(|row| row.rank).collect();
    numbers.dedup();
    let mut line = format!("  {}", ranks(numbers.into_iter()));
    for (index, piece) in rows[0].state.split(PEER).enumerate() {
        if let Some(need) = index.checked_sub(1) {
            let peers = rows.iter().map(|row| row.peers[need] as usize);
            let are_alike = peers.clone().all(|peer| peer == rows[0].peers[need] as usize);
            line += &if are_alike { ranks(peers.take(1)) } else { ranks(peers) + " in turn" };
        }
        line += piece;
    }
    let times = rows.iter().filter_map(|row| row.waited);
    if let Some([least, most]) =
        times.clone().min().zip(times.max()).map(|(a, b)| [a, b].map(|it| format!("{:.1}", it.as_secs_f64())))
    {
        _ = if least == most {
            write!(line, "; for {most} s")
        } else {
            write!(line, "; for {least} to {most} s")
        };
    }
    line
}

/// Such as "ranks 0-3, 7", in the order given.
pub fn ranks(numbers: impl Iterator<Item = usize>) -> String {
    let mut runs: Vec<(usize, usize)> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some((_, last)) if *last + 1 == number => *last = number,
            _ => runs.push((number, number)),
        }
    }
    let show = |&(first, last): &(usize, usize)| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    let shown: Vec<String> =
        runs.iter().take(MOST_RUNS).map(show).chain((runs.len() > MOST_RUNS).then(|| "...".into())).collect();
    format!(
        "{} {}",
        if matches!(runs[..], [(first, last)] if first == last) { "rank" } else { "ranks" },
        shown.join(", ")
    )
}
