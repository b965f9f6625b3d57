//! The life of a datatype, and questions about it.

use std::sync::atomic::Ordering;

use rankwire_mpi::{Result, ensure, error};

use crate::abi;
use crate::objects::TYPES;
use crate::objects::recipe::Recipe;
use crate::roles::{self, *};

pub fn MPI_Type_commit(datatype: InOut<Type>) -> Result {
    datatype.value.is_committed.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn MPI_Type_dup(oldtype: Type, newtype: Out<Type>) -> Result {
    newtype.give(abi::MPI_DATATYPE_NULL)?;
    let handle =
        Recipe::new(abi::MPI_COMBINER_DUP, false).types([&oldtype]).finish(oldtype.datatype.clone())?;
    let copy = roles::r#type(Arg { value: handle.into(), name: "newtype" })?;
    copy.is_committed.store(oldtype.is_committed.load(Ordering::Relaxed), Ordering::Relaxed);
    oldtype.extras().attributes.copy_to(oldtype.handle, &copy.extras().attributes).inspect_err(|_| {
        // The first error is the one to report.
        let _ = copy.clear_attributes(handle);
        TYPES.free(handle);
    })?;
    newtype.give(handle)
}

pub fn MPI_Type_free(datatype: InOut<Type>) -> Result {
    let (old, place) = datatype.into_parts();
    let handle = old.handle;
    ensure!(!old.is_predefined(), Type, "datatype is {:?}, which is predefined", old.datatype);
    old.clear_attributes(handle)?;
    // An object that is in use takes longer to free.
    drop(old);
    ensure!(TYPES.free(handle), Type, "datatype is {handle:#x}, which has been freed before");
    place.give(abi::MPI_DATATYPE_NULL)
}

#[doc(alias = "MPI_Type_size_x")]
pub fn MPI_Type_size(datatype: Type, size: Out<Count>) -> Result {
    size.set(datatype.datatype.size())
}

#[doc(alias = "MPI_Type_get_extent_x")]
pub fn MPI_Type_get_extent(datatype: Type, lb: Out<Extent>, extent: Out<Extent>) -> Result {
    lb.set(datatype.datatype.lb())?;
    extent.set(datatype.datatype.extent())
}

#[doc(alias = "MPI_Type_get_true_extent_x")]
pub fn MPI_Type_get_true_extent(datatype: Type, true_lb: Out<Extent>, true_extent: Out<Extent>) -> Result {
    true_lb.set(datatype.datatype.true_lb())?;
    true_extent.set(datatype.datatype.true_extent())
}

pub fn MPI_Type_extent(datatype: Type, extent: Out<Aint>) -> Result {
    extent.set(datatype.datatype.extent())
}

pub fn MPI_Type_lb(datatype: Type, displacement: Out<Aint>) -> Result {
    displacement.set(datatype.datatype.lb())
}

pub fn MPI_Type_ub(datatype: Type, displacement: Out<Aint>) -> Result {
    displacement.set(datatype.datatype.ub())
}

pub fn MPI_Type_set_name(datatype: Type, type_name: Text) -> Result {
    datatype.extras().set_name(type_name);
    Ok(())
}

pub fn MPI_Type_get_name(datatype: TypeOrNull, type_name: OutText, resultlen: Out<Size>) -> Result {
    let name = datatype.map_or("MPI_DATATYPE_NULL".into(), |datatype| datatype.extras().name());
    resultlen.set(type_name.set(name, abi::MPI_MAX_OBJECT_NAME as usize)?)
}

/// The numbers of integers, addresses, large counts and types.
fn lengths(datatype: &Type) -> [usize; 4] {
    let of = |recipe: &Recipe| {
        [recipe.integers.len(), recipe.addresses.len(), recipe.large_counts.len(), recipe.types.len()]
    };
    datatype.recipe.as_deref().map_or([0; 4], of)
}

fn ensure_no_large_counts(datatype: &Type) -> Result {
    let [_, _, large_counts, _] = lengths(datatype);
    ensure!(large_counts == 0, Type, "datatype was made with large counts, so this call needs its _c form");
    Ok(())
}

fn combiner_of(datatype: &Type) -> i32 {
    datatype.recipe.as_ref().map_or(abi::MPI_COMBINER_NAMED, |recipe| recipe.combiner)
}

pub fn MPI_Type_get_envelope(
    datatype: Type,
    num_integers: Out<Size>,
    num_addresses: Out<Size>,
    num_datatypes: Out<Size>,
    combiner: Out<Int>,
) -> Result {
    ensure_no_large_counts(&datatype)?;
    let [integers, addresses, _, types] = lengths(&datatype);
    num_integers.set(integers)?;
    num_addresses.set(addresses)?;
    num_datatypes.set(types)?;
    combiner.set(combiner_of(&datatype))
}

pub fn MPI_Type_get_envelope_c(
    datatype: Type,
    num_integers: Out<BigCount>,
    num_addresses: Out<BigCount>,
    num_large_counts: Out<BigCount>,
    num_datatypes: Out<BigCount>,
    combiner: Out<Int>,
) -> Result {
    let places = [num_integers, num_addresses, num_large_counts, num_datatypes];
    places.iter().zip(lengths(&datatype)).try_for_each(|(place, len)| place.set(len))?;
    combiner.set(combiner_of(&datatype))
}

/// Gives all but the large counts, after checking that there is `room` for all four lists.
fn contents(
    datatype: &Type,
    room: [usize; 4],
    integers: OutArray<Int>,
    addresses: OutArray<Aint>,
    types: OutArray<Type>,
) -> Result<&Recipe> {
    let recipe = datatype.recipe.as_deref();
    let recipe =
        recipe.ok_or_else(|| error!(Type, "datatype is {:?}, which is predefined", datatype.datatype))?;
    let names = ["max_integers", "max_addresses", "max_large_counts", "max_datatypes"];
    for ((name, room), needed) in names.into_iter().zip(room).zip(lengths(datatype)) {
        ensure!(room >= needed, Arg, "{name} is {room}, but the datatype has {needed}");
    }
    integers.write(room[0], recipe.integers.iter().copied())?;
    addresses.write(room[1], recipe.addresses.iter().map(|&address| address as isize))?;
    for (index, ingredient) in recipe.types.iter().enumerate() {
        types.place(index)?.give(ingredient.lend()?)?;
    }
    Ok(recipe)
}

pub fn MPI_Type_get_contents(
    datatype: Type,
    max_integers: Size,
    max_addresses: Size,
    max_datatypes: Size,
    array_of_integers: OutArray<Int>,
    array_of_addresses: OutArray<Aint>,
    array_of_datatypes: OutArray<Type>,
) -> Result {
    ensure_no_large_counts(&datatype)?;
    let room = [max_integers, max_addresses, 0, max_datatypes];
    contents(&datatype, room, array_of_integers, array_of_addresses, array_of_datatypes).map(drop)
}

pub fn MPI_Type_get_contents_c(
    datatype: Type,
    max_integers: BigCount,
    max_addresses: BigCount,
    max_large_counts: BigCount,
    max_datatypes: BigCount,
    array_of_integers: OutArray<Int>,
    array_of_addresses: OutArray<Aint>,
    array_of_large_counts: OutArray<BigCount>,
    array_of_datatypes: OutArray<Type>,
) -> Result {
    let room = [max_integers, max_addresses, max_large_counts, max_datatypes];
    let recipe = contents(&datatype, room, array_of_integers, array_of_addresses, array_of_datatypes)?;
    // A negative one, such as a stride, keeps its bits.
    array_of_large_counts.write(max_large_counts, recipe.large_counts.iter().map(|&count| count as usize))
}
