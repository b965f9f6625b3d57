//! Datatypes, predefined and derived.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use rankwire_datatype::{Datatype, Named};
use rankwire_mpi::Result;

use super::TYPES;
use super::extras::Extras;
use super::recipe::{Ingredient, Recipe};
use crate::abi;
use crate::table::Ref;

pub struct TypeObject {
    pub datatype: Datatype,
    /// `None` for a named type.
    pub recipe: Option<Arc<Recipe>>,
    pub is_committed: AtomicBool,
    /// Few types ever get a name or an attribute.
    extras: OnceLock<Box<Extras>>,
}

impl TypeObject {
    pub fn new(datatype: Datatype, recipe: Option<Arc<Recipe>>, is_committed: bool) -> TypeObject {
        TypeObject { datatype, recipe, is_committed: is_committed.into(), extras: OnceLock::new() }
    }

    pub fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    /// Deletes its attributes. `handle` is its own.
    pub fn clear_attributes(&self, handle: u32) -> Result {
        self.extras.get().map_or(Ok(()), |extras| extras.attributes.clear(handle))
    }

    /// Named types, and those that `MPI_Type_create_f90_real` and its like return.
    pub fn is_predefined(&self) -> bool {
        self.recipe.as_ref().is_none_or(|recipe| recipe.is_fortran_kind())
    }
}

impl Ingredient {
    #[inline(always)]
    pub fn of(datatype: &Ref<TypeObject>) -> Ingredient {
        match datatype.recipe.clone().filter(|_| !datatype.is_predefined()) {
            Some(recipe) => Ingredient::Derived(datatype.datatype.clone(), recipe),
            None => Ingredient::Predefined(datatype.handle),
        }
    }

    /// A handle for the program, which must free it unless it is predefined.
    pub fn lend(&self) -> Result<u32> {
        match self {
            Ingredient::Predefined(handle) => Ok(*handle),
            Ingredient::Derived(datatype, recipe) => {
                TYPES.insert(TypeObject::new(datatype.clone(), Some(recipe.clone()), true))
            }
        }
    }
}

impl Recipe {
    #[inline(always)]
    pub fn types<'a>(&mut self, types: impl IntoIterator<Item = &'a Ref<TypeObject>>) -> &mut Recipe {
        for each in types {
            self.types.push(Ingredient::of(each));
        }
        self
    }

    /// Returns the handle of the type that this call has made.
    #[inline(always)]
    pub fn finish(&mut self, datatype: Datatype) -> Result<u32> {
        let is_committed = self.is_fortran_kind();
        TYPES.insert(TypeObject::new(datatype, Some(Arc::new(std::mem::take(self))), is_committed))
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
    pub size: u32,
    pub named: Named,
}

/// The short paths need only the first array, whose entries an address mode can index.
struct DenseTypes {
    handles_and_sizes: [(u32, u32); 256],
    names: [Named; 256],
}

/// The named types with data and without padding, by the low byte of their handles, in which they all differ.
static DENSE: DenseTypes = {
    let mut table = DenseTypes { handles_and_sizes: [(abi::MPI_BYTE, 1); 256], names: [Named::Byte; 256] };
    let mut index = 0;
    while index < HANDLES.len() {
        let (handle, named) = (HANDLES[index], Named::ALL[index]);
        let place = handle as u8 as usize;
        let is_free = table.handles_and_sizes[place].0 == abi::MPI_BYTE;
        if handle != abi::MPI_DATATYPE_NULL && named.is_dense() && named.size() > 0 && is_free {
            (table.handles_and_sizes[place], table.names[place]) = ((handle, named.size() as u32), named);
        }
        index += 1;
    }
    table
};

#[inline(always)]
pub fn dense(handle: u32) -> Option<Dense> {
    let (place, table) = (handle as u8 as usize, &DENSE);
    let (found, size) = table.handles_and_sizes[place];
    (found == handle).then(|| Dense { size, named: table.names[place] })
}

static NAMED: [OnceLock<Box<TypeObject>>; Named::ALL.len()] = [const { OnceLock::new() }; Named::ALL.len()];

#[inline]
pub fn named(named: Named) -> Ref<TypeObject> {
    let object = NAMED[named as usize].get_or_init(|| {
        let object = TypeObject::new(named.into(), None, true);
        object.extras().set_name(named.name().as_ref());
        Box::new(object)
    });
    Ref::predefined(HANDLES[named as usize], object)
}

/// The named types that the program has used.
pub fn named_in_use() -> impl Iterator<Item = Ref<TypeObject>> {
    Named::ALL.iter().filter(|&&each| NAMED[each as usize].get().is_some()).map(|&each| named(each))
}

#[inline(always)]
pub fn find(handle: u32) -> Option<Ref<TypeObject>> {
    match dense(handle) {
        Some(entry) => Some(named(entry.named)),
        None => find_other(handle),
    }
}

#[inline(never)]
fn find_other(handle: u32) -> Option<Ref<TypeObject>> {
    if TYPES.has_kind_of(handle) {
        return TYPES.get(handle);
    }
    let index = HANDLES.iter().position(|&known| known == handle && known != abi::MPI_DATATYPE_NULL)?;
    Some(named(Named::ALL[index]))
}
