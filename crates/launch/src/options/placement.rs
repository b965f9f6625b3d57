//! The values of `-map-by`, `-bind-to` and `-rank-by`, which mix Hydra's forms with Open MPI's.

use super::Options;
use crate::numbers::{parse_count, parse_list};
use crate::placement::policy::{Binding, Level, Policy};

pub const MAPPINGS: &str =
    "slot, node, socket, numa, l3cache, core, hwthread or ppr:COUNT:PART, perhaps with :PE=CORES";
pub const BINDINGS: &str = "none, hwthread, core, l3cache, numa or socket, perhaps with :COUNT, or user:CPUS";
pub const ORDERS: &str = "slot, fill, span or node";

pub fn map_by(text: &str, options: &mut Options) -> Option<()> {
    let mut words = text.split(':').map(str::trim);
    let first = words.next()?;
    match first.to_ascii_lowercase().as_str() {
        "" | "rankfile" => {}
        "slot" | "seq" => (options.mapping.by_node, options.placement.domain) = (false, None),
        "node" => (options.mapping.by_node, options.placement.domain) = (true, None),
        "ppr" => match (parse_count(words.next()?)?, Level::named(words.next()?)?) {
            (count, Level::Host) => options.mapping.per_host = Some(count),
            (count, level) => {
                (options.placement.domain, options.placement.per_domain) =
                    (Some(level.times(1)), Some(count));
                options.placement.counts_threads |= level == Level::Thread;
            }
        },
        name => match Level::named(name) {
            Some(level) => {
                let count = words.clone().next().and_then(parse_count).inspect(|_| _ = words.next());
                // Single cores and threads are given out in their order anyway.
                options.placement.domain =
                    (level > Level::Core || count.is_some()).then(|| level.times(count.unwrap_or(1)));
                options.placement.counts_threads |= level == Level::Thread;
                options.mapping.by_node = false;
            }
            None => qualify(first, options)?,
        },
    }
    words.try_for_each(|word| qualify(word, options))
}

fn qualify(word: &str, options: &mut Options) -> Option<()> {
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    let policy = &mut options.placement;
    match name.to_ascii_lowercase().as_str() {
        "pe" => policy.width = Some(parse_count(value)?),
        "pe-list" => policy.cores = Some(parse_list(value)?),
        "ordered" => policy.width = policy.width.or(Some(1)),
        "hwtcpus" => policy.counts_threads = true,
        "corecpus" => policy.counts_threads = false,
        "span" => (options.mapping.by_node, options.mapping.in_blocks) = (true, true),
        "nolocal" => options.avoids_this_host = true,
        "file" if !value.is_empty() => options.rank_file = Some(value.into()),
        "oversubscribe" | "nooversubscribe" => {}
        _ => return None,
    }
    Some(())
}

pub fn bind_to(text: &str, policy: &mut Policy) -> Option<()> {
    let text = text.trim().to_ascii_lowercase();
    // We bind as well as we can in any case.
    let is_leniency = |word: &&str| ["overload-allowed", "no-overload", "if-supported"].contains(word);
    policy.binding = match text.split(':').filter(|word| !is_leniency(word)).collect::<Vec<_>>()[..] {
        ["none"] => Binding::None,
        ["rr"] => Binding::To(Level::Thread.times(1)),
        ["cpu-list"] => Binding::Share,
        ["cpu-list", "ordered"] => {
            policy.width = policy.width.or(Some(1));
            Binding::Share
        }
        ["user", lists] => Binding::Cpus(
            lists.split(',').map(|list| parse_list(&list.replace('+', ","))).collect::<Option<_>>()?,
        ),
        [level] => Binding::To(Level::named(level)?.times(1)),
        [level, count] => Binding::To(Level::named(level)?.times(parse_count(count)?)),
        _ => return None,
    };
    Some(())
}

pub fn rank_by(text: &str, options: &mut Options) -> Option<()> {
    let text = text.trim().to_ascii_lowercase();
    let name = text.trim_end_matches(":span");
    match (name, Level::named(name)) {
        ("node", _) => (options.mapping.by_node, options.mapping.in_blocks) = (true, false),
        ("slot" | "fill", _) | (_, Some(Level::Thread | Level::Core)) => {
            (options.placement.fills, options.mapping.in_blocks) = (Some(true), true)
        }
        ("span", _) | (_, Some(_)) => options.placement.fills = Some(false),
        _ => return name.strip_suffix(":fill").and_then(|_| rank_by("fill", options)),
    }
    Some(())
}
