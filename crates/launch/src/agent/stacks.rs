//! The stacks of the ranks that are outside MPI, as one tree. Ranks in the same functions share a branch.

use super::message::{Reply, Stack, Standing};
use super::table::{ranks, text};

/// So much fits on a screen.
const MOST_LINES: usize = 40;

type Sampled<'a> = (&'a Reply, &'a Stack);

/// Each line starts with a line feed. It is empty if no rank has a stack.
pub fn tree(replies: &[Reply]) -> String {
    let sampled = Vec::from_iter(replies.iter().filter_map(|reply| match &reply.standing {
        Standing::Outside(Some(stack)) => Some((reply, stack)),
        _ => None,
    }));
    let mut lines = Vec::new();
    branch(&sampled, (0, 2), &mut lines);
    let more = lines.len().checked_sub(MOST_LINES + 1).map(|more| format!("    and {} more lines", more + 1));
    let heading = (!lines.is_empty()).then(|| "  where those that run are:".to_string());
    heading
        .into_iter()
        .chain(lines.into_iter().take(MOST_LINES))
        .chain(more)
        .map(|line| format!("\n{line}"))
        .collect()
}

/// Those ranks agree on their outermost `depth` functions. The largest group comes first.
fn branch(sampled: &[Sampled], (depth, indent): (usize, usize), lines: &mut Vec<String>) {
    fn function_of<'a>((_, stack): &Sampled<'a>, depth: usize) -> Option<&'a String> {
        stack.frames.get(depth).map(|(function, _)| function)
    }
    let mut sorted = sampled.to_vec();
    sorted.sort_by_key(|it| function_of(it, depth));
    let mut groups =
        Vec::from_iter(sorted.chunk_by(|one, other| function_of(one, depth) == function_of(other, depth)));
    groups.sort_by_key(|group| (usize::MAX - group.len(), group[0].0.rank));
    let is_fork = groups.len() > 1 || depth == 0;
    for group in groups {
        let ((reply, stack), margin) = (group[0], "  ".repeat(indent));
        let who = ranks(group.iter().map(|(reply, _)| reply.rank));
        let Some((function, source)) = stack.frames.get(depth) else {
            let which = if is_fork && group.len() > 1 { format!("{who}; ") } else { String::new() };
            lines.push(format!(
                "{margin}({which}rank {} is process {} on {})",
                reply.rank,
                stack.process,
                text(&reply.host)
            ));
            continue;
        };
        let source = source.as_ref().filter(|_| group.iter().all(|(_, it)| it.frames[depth].1 == *source));
        let source = source.map_or(String::new(), |source| format!(" at {}", text(source)));
        let who = if is_fork { format!("{who}: ") } else { String::new() };
        lines.push(format!("{margin}{who}{}{source}", text(function)));
        branch(group, (depth + 1, indent + usize::from(is_fork)), lines);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_ranks_fit_in_a_few_lines() {
        let reply = |rank: usize| {
            let names: &[&str] = if rank == 7 { &["main", "save", "write"] } else { &["main", "solve"] };
            let frames = names
                .iter()
                .map(|&name| (name.into(), Some(format!("a.c:{}", if name == "solve" { rank } else { 1 }))));
            let stack = Stack { process: 100 + rank as i32, frames: frames.collect() };
            Reply { rank, host: "n1".into(), standing: Standing::Outside(Some(stack)) }
        };
        let wanted = "
  where those that run are:
    ranks 0-999: main at a.c:1
      ranks 0-6, 8-999: solve
        (rank 0 is process 100 on n1)
      rank 7: save at a.c:1
        write at a.c:1
        (rank 7 is process 107 on n1)";
        assert_eq!(tree(&Vec::from_iter((0..1000).map(reply))), wanted);
    }
}
