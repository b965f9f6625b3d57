//! Datatypes as they lie in a file whose elements have other sizes than in memory.
//!
//! The calls that made a type are made again, on elements of the file's sizes and with no alignment.
//! So displacements that were given in extents scale, and those that were given in bytes do not.

use rankwire_datatype::{Datatype, Named};
use rankwire_mpi::{Result, error};

use crate::abi;
use crate::api::type_constructors::{array_order, distribution};
use crate::objects::datarep::Datarep;
use crate::objects::datatype;
use crate::objects::recipe::{Ingredient, Recipe};
use crate::roles::Type;

pub fn in_file(datatype: &Type, datarep: &Datarep) -> Result<Datatype> {
    if datarep.is_like_memory() {
        Ok(datatype.datatype.clone())
    } else {
        scale(&Ingredient::of(datatype), datarep)
    }
}

fn scale(ingredient: &Ingredient, datarep: &Datarep) -> Result<Datatype> {
    match ingredient {
        Ingredient::Predefined(handle) => {
            let found = datatype::find(*handle).ok_or_else(|| error!(Intern, "a predefined type is gone"))?;
            scale_predefined(&found.datatype, datarep)
        }
        Ingredient::Derived(_, recipe) => {
            let types: Result<Vec<_>> = recipe.types.iter().map(|part| scale(part, datarep)).collect();
            remake(recipe, &types?)
        }
    }
}

fn scale_predefined(datatype: &Datatype, datarep: &Datarep) -> Result<Datatype> {
    let mut bytes = 0i64;
    datatype.try_for_each_element(|element, count| -> Result {
        bytes = bytes.saturating_add(datarep.extent(element)?.saturating_mul(count) as i64);
        Ok(())
    })?;
    // `MPI_LB` and `MPI_UB` stay what they are.
    Ok(if bytes == 0 { datatype.clone() } else { Datatype::contiguous(bytes, &Named::Byte.into())? })
}

/// The call's arguments other than types, in its order, whichever form it had.
fn arguments(recipe: &Recipe) -> Vec<i64> {
    let before_counts = match recipe.combiner {
        abi::MPI_COMBINER_SUBARRAY => 1,
        abi::MPI_COMBINER_DARRAY => 3,
        _ => 0,
    };
    let mut numbers: Vec<i64> = recipe.integers.iter().map(|&integer| integer.into()).collect();
    numbers.splice(before_counts..before_counts, recipe.large_counts.iter().copied());
    numbers.extend(&recipe.addresses);
    numbers
}

/// Divides arrays of one length that lie one after another.
fn arrays<const N: usize>(numbers: &[i64]) -> [&[i64]; N] {
    let len = numbers.len() / N;
    std::array::from_fn(|index| &numbers[index * len..][..len])
}

fn remake(recipe: &Recipe, types: &[Datatype]) -> Result<Datatype> {
    let in_bytes = |numbers: &[i64]| numbers.iter().map(|&number| number as isize).collect::<Vec<_>>();
    let made = match (recipe.combiner, arguments(recipe).as_slice(), types) {
        (abi::MPI_COMBINER_DUP, [], [old]) => Ok(old.clone()),
        (abi::MPI_COMBINER_CONTIGUOUS, &[count], [old]) => Datatype::contiguous(count, old),
        (abi::MPI_COMBINER_VECTOR, &[count, length, stride], [old]) => {
            Datatype::vector(count, length, stride, old)
        }
        (abi::MPI_COMBINER_HVECTOR, &[count, length, stride], [old]) => {
            Datatype::hvector(count, length, stride as isize, old)
        }
        (abi::MPI_COMBINER_INDEXED, [_, blocks @ ..], [old]) => {
            let [lengths, offsets] = arrays(blocks);
            Datatype::indexed(lengths, offsets, old)
        }
        (abi::MPI_COMBINER_HINDEXED, [_, blocks @ ..], [old]) => {
            let [lengths, offsets] = arrays(blocks);
            Datatype::hindexed(lengths, &in_bytes(offsets), old)
        }
        (abi::MPI_COMBINER_INDEXED_BLOCK, [_, length, offsets @ ..], [old]) => {
            Datatype::indexed_block(*length, offsets, old)
        }
        (abi::MPI_COMBINER_HINDEXED_BLOCK, [_, length, offsets @ ..], [old]) => {
            Datatype::hindexed_block(*length, &in_bytes(offsets), old)
        }
        (abi::MPI_COMBINER_STRUCT, [_, blocks @ ..], members) => {
            let [lengths, offsets] = arrays(blocks);
            Datatype::structure(lengths, &in_bytes(offsets), members)
        }
        (abi::MPI_COMBINER_RESIZED, &[lb, extent], [old]) => {
            Datatype::resized(old, lb as isize, extent as isize)
        }
        (abi::MPI_COMBINER_SUBARRAY, [_, dimensions @ .., order], [old]) => {
            let [sizes, subsizes, starts] = arrays(dimensions);
            Datatype::subarray(sizes, subsizes, starts, array_order(*order as i32)?, old)
        }
        (abi::MPI_COMBINER_DARRAY, [size, rank, _, dimensions @ .., order], [old]) => {
            let [sizes, kinds, blocks, grid] = arrays(dimensions);
            let of_dimension =
                |(&kind, &block): (&i64, &i64)| distribution((&(kind as i32), &(block as i32)));
            let distributions = kinds.iter().zip(blocks).map(of_dimension).collect::<Result<Vec<_>>>()?;
            Datatype::darray(*size, *rank, sizes, &distributions, grid, array_order(*order as i32)?, old)
        }
        (combiner, ..) => {
            return Err(error!(Type, "a type with the combiner {combiner} has no extent in a file"));
        }
    };
    Ok(made?)
}
