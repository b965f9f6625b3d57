//! Reads a policy from Intel MPI's `I_MPI_PIN` variables.

use std::ffi::OsStr;

use super::CpuList;
use super::policy::{Binding, Level, Policy, Unit};
use crate::environment::{Environment, openmp_threads};
use crate::error::Error;
use crate::numbers::{parse_count, parse_list};

/// Returns `None` for a value that it does not know. The value is in lower case.
type Reader = fn(&str, &mut Policy, &Environment) -> Option<()>;

/// Each with what it takes. A later one overrides an earlier one.
const VARIABLES: [(&str, &str, Reader); 6] = [
    ("I_MPI_PIN_CELL", "unit or core", |value, policy, _| {
        ["unit", "core"].contains(&value).then(|| policy.counts_threads = value == "unit")
    }),
    ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "CPUs such as 0-3,8", |value, policy, _| {
        parse_list(value).map(|cpus| policy.excluded = cpus)
    }),
    ("I_MPI_PIN_PROCESSOR_LIST", "CPUs such as 0-3,8, or all, allcores or allsocks", processors),
    ("I_MPI_PIN_DOMAIN", "auto, omp, a size, core, cache3, numa, socket, node or [MASK,...]", domain),
    ("I_MPI_PIN_ORDER", "compact, bunch, range, spread or scatter", |value, policy, _| order(value, policy)),
    ("I_MPI_PIN", "on or off", |value, policy, _| match value {
        "1" | "on" | "yes" | "enable" | "true" => Some(()),
        _ => ["0", "off", "no", "disable", "false"].contains(&value).then(|| policy.binding = Binding::None),
    }),
];

pub fn policy(environment: &Environment) -> Result<Policy, String> {
    let mut policy = Policy::default();
    for (name, wanted, read) in VARIABLES {
        let Some(value) = environment.get(OsStr::new(name)).filter(|value| !value.is_empty()) else {
            continue;
        };
        read(&value.to_string_lossy().trim().to_ascii_lowercase(), &mut policy, environment)
            .ok_or_else(|| format!("{name} needs {wanted}, not {value:?}"))?;
    }
    Ok(policy)
}

/// The ranks on each host. `count` says how many of a unit a host has.
pub fn per_host(
    environment: &Environment,
    count: impl Fn(Unit) -> Result<usize, Error>,
) -> Result<Option<usize>, Error> {
    let Some(value) = environment.get(OsStr::new("I_MPI_PERHOST")) else { return Ok(None) };
    let problem =
        || Error::Usage(format!("I_MPI_PERHOST needs a number of ranks, all or allcores, not {value:?}"));
    match value.to_string_lossy().trim().to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "all" => count(Level::Thread.times(1)).map(Some),
        "allcores" => count(Level::Core.times(1)).map(Some),
        number => parse_count(number).map(Some).ok_or_else(problem),
    }
}

fn processors(value: &str, policy: &mut Policy, _: &Environment) -> Option<()> {
    let (set, map) = value.split_once(":map=").unwrap_or((value, "compact"));
    policy.binding = match set {
        "all" => Binding::To(Level::Thread.times(1)),
        "allcores" => Binding::To(Level::Core.times(1)),
        "allsocks" => Binding::To(Level::Socket.times(1)),
        _ => Binding::Cpus(parse_list(set)?.into_iter().map(|cpu| vec![cpu]).collect()),
    };
    order(map, policy)
}

fn domain(value: &str, policy: &mut Policy, environment: &Environment) -> Option<()> {
    if let Some(masks) = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        policy.binding = Binding::Cpus(masks.split(',').map(mask).collect::<Option<_>>()?);
        return Some(());
    }
    // A size counts hardware threads, unless the cell is a core.
    let cell = environment.get(OsStr::new("I_MPI_PIN_CELL"));
    let cell = if cell.is_some() { policy.cell() } else { Level::Thread };
    let (shape, layout) = value.split_once(':').unwrap_or((value, "compact"));
    policy.binding = match shape {
        "auto" => Binding::Share,
        "omp" => {
            openmp_threads(environment).map_or(Binding::Share, |count| Binding::To(cell.times(count.max(1))))
        }
        _ => Binding::To(
            Level::named(shape)
                .map(|level| level.times(1))
                .or_else(|| Some(cell.times(parse_count(shape)?)))?,
        ),
    };
    // Any other layout would tear a rank's CPUs apart.
    ["compact", "platform"].contains(&layout).then_some(())
}

fn order(name: &str, policy: &mut Policy) -> Option<()> {
    match name {
        "compact" | "range" => {}
        "bunch" | "spread" | "scatter" => {
            (policy.domain, policy.fills) = (Some(Level::Socket.times(1)), Some(name != "scatter"));
        }
        _ => return None,
    }
    Some(())
}

/// In hexadecimal, and not empty.
fn mask(text: &str) -> Option<CpuList> {
    let digits = text.trim().trim_start_matches("0x").chars().rev().map(|digit| digit.to_digit(16));
    let digits = digits.collect::<Option<Vec<_>>>()?;
    let cpus: Vec<_> = (0..digits.len() * 4).filter(|cpu| digits[cpu / 4] >> (cpu % 4) & 1 == 1).collect();
    (!cpus.is_empty()).then_some(cpus)
}
