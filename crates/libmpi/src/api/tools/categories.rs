//! The categories of variables and events. They are flat, and never change.

use rankwire_mpi::Result;
use rankwire_settings::TABLE;

use super::counters::VARIABLES;
use super::events::EVENTS;
use super::{entry, give_index};
use crate::roles::*;

struct Category {
    name: &'static str,
    help: &'static str,
}

const CATEGORIES: [Category; 5] = [
    Category { name: "settings", help: "The settings, which environment variables choose." },
    Category { name: "traffic", help: "What this process has sent." },
    Category { name: "queues", help: "What waits in this process." },
    Category { name: "matching", help: "How messages meet their receives." },
    Category { name: "protocols", help: "How messages travel." },
];

impl Category {
    fn controls(&self) -> std::ops::Range<usize> {
        0..if self.name == "settings" { TABLE.len() } else { 0 }
    }

    fn counters(&self) -> impl Iterator<Item = usize> {
        let category = |index: usize| if VARIABLES[index].is_level { "queues" } else { "traffic" };
        (0..VARIABLES.len()).filter(move |&index| category(index) == self.name)
    }

    fn events(&self) -> impl Iterator<Item = usize> {
        (0..EVENTS.len()).filter(|&index| EVENTS[index].category == self.name)
    }
}

pub fn MPI_T_category_get_num(_tools: Tools, num_cat: Out<Size>) -> Result {
    num_cat.set(CATEGORIES.len())
}

pub fn MPI_T_category_get_index(_tools: Tools, name: Text, cat_index: Out<Size>) -> Result {
    give_index(CATEGORIES.iter().position(|category| name == category.name), cat_index)
}

pub fn MPI_T_category_get_info(
    _tools: Tools,
    cat_index: Int,
    name: OutName,
    desc: OutName,
    num_cvars: Maybe<Size>,
    num_pvars: Maybe<Size>,
    num_categories: Maybe<Size>,
) -> Result {
    let category = entry(&CATEGORIES, cat_index)?;
    name.set(category.name)?;
    desc.set(category.help)?;
    num_cvars.set(category.controls().len())?;
    num_pvars.set(category.counters().count())?;
    num_categories.set(0)
}

pub fn MPI_T_category_get_cvars(_tools: Tools, cat_index: Int, len: Size, indices: OutArray<Size>) -> Result {
    indices.write(len, entry(&CATEGORIES, cat_index)?.controls())
}

pub fn MPI_T_category_get_pvars(_tools: Tools, cat_index: Int, len: Size, indices: OutArray<Size>) -> Result {
    indices.write(len, entry(&CATEGORIES, cat_index)?.counters())
}

pub fn MPI_T_category_get_events(
    _tools: Tools,
    cat_index: Int,
    len: Size,
    indices: OutArray<Size>,
) -> Result {
    indices.write(len, entry(&CATEGORIES, cat_index)?.events())
}

/// A category holds no other categories.
pub fn MPI_T_category_get_categories(
    _tools: Tools,
    cat_index: Int,
    _len: Size,
    _indices: OutArray<Size>,
) -> Result {
    entry(&CATEGORIES, cat_index).map(drop)
}

pub fn MPI_T_category_get_num_events(_tools: Tools, cat_index: Int, num_events: Out<Size>) -> Result {
    num_events.set(entry(&CATEGORIES, cat_index)?.events().count())
}

pub fn MPI_T_category_changed(_tools: Tools, update_number: Out<Int>) -> Result {
    update_number.set(0)
}
