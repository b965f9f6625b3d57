//! The call that made a datatype, as `MPI_Type_get_contents` gives it back.

use std::sync::Arc;

use rankwire_datatype::Datatype;
use smallvec::SmallVec;

use crate::abi;

/// A type that another was made from. It outlives its own handle.
#[derive(Clone)]
pub enum Ingredient {
    Predefined(u32),
    Derived(Datatype, Arc<Recipe>),
}

/// It is built by giving it the call's arguments in order.
#[derive(Default)]
pub struct Recipe {
    pub combiner: i32,
    /// Whether the call was a large-count form.
    is_large: bool,
    /// Those of a subarray of three dimensions need no allocation.
    pub integers: SmallVec<[i32; 12]>,
    pub addresses: Vec<i64>,
    pub large_counts: Vec<i64>,
    pub types: SmallVec<[Ingredient; 1]>,
}

impl Recipe {
    #[inline(always)]
    pub fn new(combiner: i32, is_large: bool) -> Recipe {
        Recipe { combiner, is_large, ..Recipe::default() }
    }

    /// Arguments that are `int` in both forms.
    #[inline(always)]
    pub fn integers(&mut self, values: &[i32]) -> &mut Recipe {
        values.iter().for_each(|&value| self.integers.push(value));
        self
    }

    /// Arguments that are `int` or `MPI_Count`.
    #[inline(always)]
    pub fn counts(&mut self, values: &[i64]) -> &mut Recipe {
        match self.is_large {
            true => self.large_counts.extend(values),
            false => self.integers.extend(values.iter().map(|&value| value as i32)),
        }
        self
    }

    /// Arguments that are `MPI_Aint` or `MPI_Count`.
    #[inline(always)]
    pub fn extents(&mut self, values: &[isize]) -> &mut Recipe {
        let list = if self.is_large { &mut self.large_counts } else { &mut self.addresses };
        list.extend(values.iter().map(|&value| value as i64));
        self
    }

    pub fn is_fortran_kind(&self) -> bool {
        use abi::{MPI_COMBINER_F90_COMPLEX, MPI_COMBINER_F90_INTEGER, MPI_COMBINER_F90_REAL};
        matches!(self.combiner, MPI_COMBINER_F90_REAL | MPI_COMBINER_F90_COMPLEX | MPI_COMBINER_F90_INTEGER)
    }
}
