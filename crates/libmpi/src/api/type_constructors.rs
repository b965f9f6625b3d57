//! Making datatypes.

use rankwire_datatype::{Datatype, Distribution, Order};
use rankwire_mpi::{Result, error};

use crate::abi;
use crate::objects::recipe::Recipe;
use crate::roles::*;

pub fn MPI_Type_contiguous(is_large: Form, count: RawCount, oldtype: Type, newtype: Out<Type>) -> Result {
    let datatype = Datatype::contiguous(count, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_CONTIGUOUS, is_large);
    newtype.give(recipe.counts(&[count]).types([&oldtype]).finish(datatype)?)
}

pub fn MPI_Type_vector(
    is_large: Form,
    count: RawCount,
    blocklength: RawCount,
    stride: RawCount,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let datatype = Datatype::vector(count, blocklength, stride, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_VECTOR, is_large);
    newtype.give(recipe.counts(&[count, blocklength, stride]).types([&oldtype]).finish(datatype)?)
}

#[doc(alias = "MPI_Type_hvector")]
pub fn MPI_Type_create_hvector(
    is_large: Form,
    count: RawCount,
    blocklength: RawCount,
    stride: Extent,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let datatype = Datatype::hvector(count, blocklength, stride, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_HVECTOR, is_large);
    recipe.counts(&[count, blocklength]).extents(&[stride]);
    newtype.give(recipe.types([&oldtype]).finish(datatype)?)
}

pub fn MPI_Type_indexed(
    is_large: Form,
    count: Count,
    array_of_blocklengths: Array<RawCount>,
    array_of_displacements: Array<RawCount>,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let numbers = Array::joined(&[array_of_blocklengths, array_of_displacements], count)?;
    let (lengths, offsets) = numbers.split_at(count);
    let datatype = Datatype::indexed(lengths, offsets, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_INDEXED, is_large);
    recipe.counts(&[count as i64]).counts(&numbers);
    newtype.give(recipe.types([&oldtype]).finish(datatype)?)
}

#[doc(alias = "MPI_Type_hindexed")]
pub fn MPI_Type_create_hindexed(
    is_large: Form,
    count: Count,
    array_of_blocklengths: Array<RawCount>,
    array_of_displacements: Array<Extent>,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let (lengths, offsets) = (array_of_blocklengths.numbers(count)?, array_of_displacements.numbers(count)?);
    let datatype = Datatype::hindexed(&lengths, &offsets, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_HINDEXED, is_large);
    recipe.counts(&[count as i64]).counts(&lengths).extents(&offsets);
    newtype.give(recipe.types([&oldtype]).finish(datatype)?)
}

pub fn MPI_Type_create_indexed_block(
    is_large: Form,
    count: Count,
    blocklength: RawCount,
    array_of_displacements: Array<RawCount>,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let offsets = array_of_displacements.numbers(count)?;
    let datatype = Datatype::indexed_block(blocklength, &offsets, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_INDEXED_BLOCK, is_large);
    recipe.counts(&[count as i64, blocklength]).counts(&offsets);
    newtype.give(recipe.types([&oldtype]).finish(datatype)?)
}

pub fn MPI_Type_create_hindexed_block(
    is_large: Form,
    count: Count,
    blocklength: RawCount,
    array_of_displacements: Array<Extent>,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let offsets = array_of_displacements.numbers(count)?;
    let datatype = Datatype::hindexed_block(blocklength, &offsets, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_HINDEXED_BLOCK, is_large);
    recipe.counts(&[count as i64, blocklength]).extents(&offsets);
    newtype.give(recipe.types([&oldtype]).finish(datatype)?)
}

#[doc(alias = "MPI_Type_struct")]
pub fn MPI_Type_create_struct(
    is_large: Form,
    count: Count,
    array_of_blocklengths: Array<RawCount>,
    array_of_displacements: Array<Extent>,
    array_of_types: Array<Type>,
    newtype: Out<Type>,
) -> Result {
    let (lengths, offsets) = (array_of_blocklengths.numbers(count)?, array_of_displacements.numbers(count)?);
    let types = array_of_types.read(count)?;
    let members: Vec<Datatype> = types.iter().map(|member| member.datatype.clone()).collect();
    let datatype = Datatype::structure(&lengths, &offsets, &members)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_STRUCT, is_large);
    recipe.counts(&[count as i64]).counts(&lengths).extents(&offsets);
    newtype.give(recipe.types(&types).finish(datatype)?)
}

pub fn MPI_Type_create_resized(
    is_large: Form,
    oldtype: Type,
    lb: Extent,
    extent: Extent,
    newtype: Out<Type>,
) -> Result {
    let datatype = Datatype::resized(&oldtype.datatype, lb, extent)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_RESIZED, is_large);
    newtype.give(recipe.extents(&[lb, extent]).types([&oldtype]).finish(datatype)?)
}

pub(super) fn array_order(order: Int) -> Result<Order> {
    match order {
        abi::MPI_ORDER_C => Ok(Order::C),
        abi::MPI_ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(error!(Arg, "order is {order}, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN")),
    }
}

pub fn MPI_Type_create_subarray(
    is_large: Form,
    ndims: Size,
    array_of_sizes: Array<RawCount>,
    array_of_subsizes: Array<RawCount>,
    array_of_starts: Array<RawCount>,
    order: Int,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let numbers = Array::joined(&[array_of_sizes, array_of_subsizes, array_of_starts], ndims)?;
    let list = |index: usize| &numbers[index * ndims..][..ndims];
    let datatype = Datatype::subarray(list(0), list(1), list(2), array_order(order)?, &oldtype.datatype)?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_SUBARRAY, is_large);
    recipe.integers(&[ndims as i32]).counts(&numbers).integers(&[order]);
    newtype.give(recipe.types([&oldtype]).finish(datatype)?)
}

pub(super) fn distribution((&kind, &argument): (&Int, &Int)) -> Result<Distribution> {
    let block = (argument != abi::MPI_DISTRIBUTE_DFLT_DARG).then_some(argument.into());
    match kind {
        abi::MPI_DISTRIBUTE_BLOCK => Ok(Distribution::Block(block)),
        abi::MPI_DISTRIBUTE_CYCLIC => Ok(Distribution::Cyclic(block)),
        abi::MPI_DISTRIBUTE_NONE => Ok(Distribution::None),
        _ => Err(error!(Arg, "array_of_distribs holds {kind}, which is not a distribution")),
    }
}

pub fn MPI_Type_create_darray(
    is_large: Form,
    size: Int,
    rank: Int,
    ndims: Size,
    array_of_gsizes: Array<RawCount>,
    array_of_distribs: Array<Int>,
    array_of_dargs: Array<Int>,
    array_of_psizes: Array<Int>,
    order: Int,
    oldtype: Type,
    newtype: Out<Type>,
) -> Result {
    let (sizes, kinds) = (array_of_gsizes.numbers(ndims)?, array_of_distribs.read(ndims)?);
    let (arguments, grid) = (array_of_dargs.read(ndims)?, array_of_psizes.read(ndims)?);
    let datatype = Datatype::darray(
        size.into(),
        rank.into(),
        &sizes,
        &kinds.iter().zip(&arguments).map(distribution).collect::<Result<Vec<_>>>()?,
        &grid.iter().map(|&ranks| ranks.into()).collect::<Vec<_>>(),
        array_order(order)?,
        &oldtype.datatype,
    )?;
    let mut recipe = Recipe::new(abi::MPI_COMBINER_DARRAY, is_large);
    recipe.integers(&[size, rank, ndims as i32]).counts(&sizes);
    recipe.integers(&kinds).integers(&arguments).integers(&grid).integers(&[order]);
    newtype.give(recipe.types([&oldtype]).finish(datatype)?)
}
