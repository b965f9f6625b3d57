//! Datatypes that describe Fortran's array sections.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use rankwire_datatype::Datatype;
use rankwire_tuning::fixed::sections::{KEPT_TYPES, PLACES_TRIED};
use rustc_hash::FxBuildHasher;

use super::TYPES;
use super::datatype::{self, TypeObject};
use super::recipe::{Ingredient, Recipe};
use crate::abi::{MPI_COMBINER_HVECTOR, MPI_COMBINER_RESIZED, MPI_COMBINER_STRUCT};

/// A dimension of a section: its extent, and the bytes from each index to the next.
pub type Step = [i64; 2];

/// The first `count` items of a section. It consists of runs, which lie as its steps say, the fastest first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Portion {
    pub item: u32,
    pub count: i64,
    pub run_bytes: i64,
    /// Whether the type must go on to the next `count` items, as where a collective has that many for each rank.
    pub repeats: bool,
}

pub enum Description {
    /// A handle that lasts.
    Kept(u32),
    /// A handle for the caller to free.
    Temporary(u32),
    /// The item is no committed datatype, which the call itself must report.
    BadItem,
}

struct Kept {
    portion: Portion,
    steps: Box<[Step]>,
    handle: u32,
}

/// Programs pass sections of the same few shapes in every step. Reading these takes no lock, so none is ever replaced.
static KEPT: [OnceLock<Kept>; KEPT_TYPES] = [const { OnceLock::new() }; KEPT_TYPES];

impl Portion {
    /// `None` if an item would straddle a gap, the section has too few, or the portions would differ in shape.
    pub fn describe(self, steps: &[Step]) -> Option<Description> {
        let first = FxBuildHasher.hash_one((self, steps)) as usize % KEPT_TYPES;
        let places = || (first..first + PLACES_TRIED).map(|place| &KEPT[place % KEPT_TYPES]);
        let mut kept = places().map_while(OnceLock::get);
        if let Some(found) = kept.find(|each| each.portion == self && *each.steps == *steps) {
            return Some(Description::Kept(found.handle));
        }
        let Some(item) = datatype::find(self.item).filter(|item| item.is_committed.load(Ordering::Relaxed))
        else {
            return Some(Description::BadItem);
        };
        let Part { datatype, recipe } = self.make(&item.datatype, &Ingredient::of(&item), steps)?;
        let handle = TYPES.insert(TypeObject::new(datatype, Some(recipe), true)).ok()?;
        let keep = |place: &OnceLock<Kept>| {
            place.get().is_none() && place.set(Kept { portion: self, steps: steps.into(), handle }).is_ok()
        };
        // The handle of a derived item may stand for another type later.
        let is_kept = item.is_predefined() && places().any(keep);
        Some(if is_kept { Description::Kept(handle) } else { Description::Temporary(handle) })
    }

    fn make(self, item: &Datatype, ingredient: &Ingredient, steps: &[Step]) -> Option<Part> {
        let extent = item.extent() as i64;
        let is_inside = item.true_lb() >= 0 && item.true_lb() + item.true_extent() <= item.extent();
        if extent <= 0 || self.run_bytes % extent != 0 || !is_inside {
            return None;
        }
        let section = Section { item: (item, ingredient), per_run: self.run_bytes / extent };
        let (&[_, last_step], inner) = steps.split_last()?;
        if self.count > section.items_in(steps) || self.repeats && self.count % section.items_in(inner) != 0 {
            return None;
        }
        let start = section.start(self.count, steps)?;
        if !self.repeats {
            return Some(start);
        }
        let extent = (self.count / section.items_in(inner) * last_step) as isize;
        let recipe = &mut Recipe::new(MPI_COMBINER_RESIZED, false);
        recipe.extents(&[0, extent]);
        Some(Part::new(Datatype::resized(&start.datatype, 0, extent).ok()?, recipe, [start.into()]))
    }
}

/// A derived type that has no handle. It has its recipe, since a profiler or a conversion function may ask for that.
struct Part {
    datatype: Datatype,
    recipe: Arc<Recipe>,
}

impl Part {
    fn new<const N: usize>(datatype: Datatype, recipe: &mut Recipe, ingredients: [Ingredient; N]) -> Part {
        recipe.types.extend(ingredients);
        Part { datatype, recipe: Arc::new(std::mem::take(recipe)) }
    }

    fn hvector(
        count: i64,
        length: i64,
        stride: i64,
        (old, ingredient): (&Datatype, &Ingredient),
    ) -> Option<Part> {
        let is_large = count.max(length) > i32::MAX.into();
        let recipe = &mut Recipe::new(MPI_COMBINER_HVECTOR, is_large);
        recipe.counts(&[count, length]).extents(&[stride as isize]);
        let datatype = Datatype::hvector(count, length, stride as isize, old).ok()?;
        Some(Part::new(datatype, recipe, [ingredient.clone()]))
    }
}

impl From<Part> for Ingredient {
    fn from(Part { datatype, recipe }: Part) -> Ingredient {
        Ingredient::Derived(datatype, recipe)
    }
}

struct Section<'a> {
    item: (&'a Datatype, &'a Ingredient),
    per_run: i64,
}

impl Section<'_> {
    fn items_in(&self, steps: &[Step]) -> i64 {
        steps.iter().map(|[extent, _]| extent).product::<i64>() * self.per_run
    }

    /// The first `count` items, at least one: whole slices along the last dimension, and the start of another.
    fn start(&self, count: i64, steps: &[Step]) -> Option<Part> {
        let Some((&[_, step], inner)) = steps.split_last() else {
            return Part::hvector(1, count, 0, self.item);
        };
        let per_slice = self.items_in(inner);
        let (whole, rest) = (count / per_slice, count % per_slice);
        let slices = match inner {
            _ if whole == 0 => return self.start(rest, inner),
            [] => Part::hvector(whole, per_slice, step, self.item)?,
            _ => {
                let slice = self.start(per_slice, inner)?;
                Part::hvector(whole, 1, step, (&slice.datatype.clone(), &slice.into()))?
            }
        };
        if rest == 0 {
            return Some(slices);
        }
        let (rest, offsets) = (self.start(rest, inner)?, [0, (whole * step) as isize]);
        let both = Datatype::structure(&[1, 1], &offsets, &[slices.datatype.clone(), rest.datatype.clone()]);
        let recipe = &mut Recipe::new(MPI_COMBINER_STRUCT, false);
        recipe.counts(&[2, 1, 1]).extents(&offsets);
        Some(Part::new(both.ok()?, recipe, [slices.into(), rest.into()]))
    }
}
