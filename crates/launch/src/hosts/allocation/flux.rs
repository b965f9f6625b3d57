//! The hosts of a Flux instance, as `flux batch` and `flux alloc` make one. Flux's RFC 20 has the format.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::node::Node;
use crate::error::Error;
use crate::exec::output_of;
use crate::hosts::list;
use crate::numbers;

pub const INSTANCE: &str = "FLUX_URI";
pub const TASKS_JOB: &str = "FLUX_JOB_ID";

#[derive(Deserialize)]
struct Resources {
    execution: Execution,
}

#[derive(Deserialize)]
struct Execution {
    #[serde(rename = "R_lite")]
    groups: Vec<Group>,
    /// In the order of the brokers' ranks.
    nodelist: Vec<String>,
}

/// Brokers that have the same resources.
#[derive(Deserialize)]
struct Group {
    rank: String,
    children: Children,
}

#[derive(Deserialize)]
struct Children {
    core: String,
}

pub fn nodes() -> Result<Vec<Node>, Error> {
    output_of("flux", &["kvs", "get", "resource.R"]).and_then(|text| parse(&text)).map_err(|problem| {
        Error::Usage(format!("{INSTANCE} is set, but Flux does not tell its hosts: {problem}"))
    })
}

/// A host has a slot for each core.
fn parse(text: &str) -> Result<Vec<Node>, String> {
    let Resources { execution } = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    let mut cores = BTreeMap::new();
    for group in &execution.groups {
        let count = ids(&group.children.core)?.len();
        cores.extend(ids(&group.rank)?.into_iter().map(|broker| (broker, count)));
    }
    let hosts = list::parse(&execution.nodelist.join(","))?;
    if hosts.len() != cores.len() {
        return Err(format!("it has {} names for {} brokers", hosts.len(), cores.len()));
    }
    let nodes = hosts.into_iter().zip(cores);
    Ok(nodes.map(|(host, (broker, slots))| Node { name: host.name, slots, number: Some(broker) }).collect())
}

/// A set such as `0-3,7`, which may be in brackets.
fn ids(text: &str) -> Result<Vec<usize>, String> {
    numbers::parse_list(text.trim_matches(['[', ']']))
        .ok_or_else(|| format!("{text:?} is not a set of numbers"))
}
