//! Datatypes, predefined and derived.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use rankwire_datatype::{Datatype, Named};

use super::TYPES;
use super::extras::Extras;
use super::recipe::Recipe;
use crate::abi;
use crate::table::Ref;

pub struct TypeObject {
    pub datatype: Datatype,
    /// `None` for a named type.
    pub recipe: Option<Arc<Recipe>>,
    pub is_committed: AtomicBool,
    pub extras: Extras,
}

impl TypeObject {
    pub fn new(datatype: Datatype, recipe: Option<Arc<Recipe>>, is_committed: bool) -> TypeObject {
        TypeObject { datatype, recipe, is_committed: is_committed.into(), extras: Extras::default() }
    }

    /// Named types, and those that `MPI_Type_create_f90_real` and its like return.
    pub fn is_predefined(&self) -> bool {
        self.recipe.as_ref().is_none_or(|recipe| recipe.is_fortran_kind())
    }
}

/// By the number of the [`Named`]. A type that the ABI lacks has the null handle.
const HANDLES: [u32; Named::ALL.len()] = {
    let (mut handles, mut index) = ([abi::MPI_DATATYPE_NULL; Named::ALL.len()], 0);
    while index < handles.len() {
        if let Some(handle) = abi::constant(Named::ALL[index].name()) {
            handles[index] = handle as u32;
        }
        index += 1;
    }
    handles
};

#[derive(Clone, Copy)]
pub struct Dense {
    handle: u32,
    pub size: u8,
    pub named: Named,
}

/// The named types without padding, by the low byte of their handles, in which they all differ.
static DENSE: [Dense; 256] = {
    let (mut table, mut index) = ([Dense { handle: abi::MPI_BYTE, size: 1, named: Named::Byte }; 256], 0);
    while index < HANDLES.len() {
        let (handle, named) = (HANDLES[index], Named::ALL[index]);
        let place = &mut table[handle as u8 as usize];
        if handle != abi::MPI_DATATYPE_NULL && named.is_dense() && place.handle == abi::MPI_BYTE {
            *place = Dense { handle, size: named.size() as u8, named };
        }
        index += 1;
    }
    table
};

#[inline(always)]
pub fn dense(handle: u32) -> Option<Dense> {
    Some(DENSE[handle as u8 as usize]).filter(|entry| entry.handle == handle)
}

static NAMED: [OnceLock<Box<TypeObject>>; Named::ALL.len()] = [const { OnceLock::new() }; Named::ALL.len()];

#[inline]
pub fn named(named: Named) -> Ref<TypeObject> {
    let object = NAMED[named as usize].get_or_init(|| {
        let object = TypeObject::new(named.into(), None, true);
        object.extras.set_name(named.name().as_ref());
        Box::new(object)
    });
    Ref { handle: HANDLES[named as usize], object }
}

/// The named types that the program has used.
pub fn named_in_use() -> impl Iterator<Item = Ref<TypeObject>> {
    Named::ALL.iter().filter(|&&each| NAMED[each as usize].get().is_some()).map(|&each| named(each))
}

#[inline(always)]
pub fn find(handle: u32) -> Option<Ref<TypeObject>> {
    dense(handle).map_or_else(|| find_other(handle), |entry| Some(named(entry.named)))
}

fn find_other(handle: u32) -> Option<Ref<TypeObject>> {
    TYPES.get(handle).or_else(|| {
        let index = HANDLES.iter().position(|&known| known == handle && known != abi::MPI_DATATYPE_NULL)?;
        Some(named(Named::ALL[index]))
    })
}
