//! Random nested types, each built both for real and as a model.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rankwire_datatype::Named::*;
use rankwire_datatype::{Datatype, Distribution, Order};

use crate::model::Model;

pub type Twin = (Datatype, Model);

const MOST_ENTRIES: usize = 400;

pub fn types() -> impl Strategy<Value = Twin> {
    let named = [Byte, Char, Short, Int, Long, Double, CDoubleComplex, DoubleInt, ShortInt, TwoInt, Lb, Ub];
    let leaf = select(named.to_vec()).prop_map(|named| (named.into(), Model::named(named)));
    leaf.prop_recursive(4, 32, 2, |old| {
        prop_oneof![
            contiguous(old.clone()),
            vector(old.clone()),
            indexed(old.clone()),
            indexed_block(old.clone()),
            structure(old.clone()),
            resized(old.clone()),
            subarray(old.clone()),
            darray(old),
        ]
        .prop_filter("small enough to model", |(_, model)| model.0.len() <= MOST_ENTRIES)
    })
}

/// A type and a count that go down the columns of a matrix. The type is one column, or all of them.
pub fn columns() -> impl Strategy<Value = (Twin, usize)> {
    let signed = |sizes: std::ops::Range<isize>| prop_oneof![sizes.clone(), sizes.prop_map(|size| -size)];
    // Only a long stride of a power of two makes so few rows worth tiles.
    (
        1..12i64,
        15..22i64,
        select(vec![4096isize, -4096, 4096, 200]),
        1..28usize,
        signed(0..14),
        -5..5isize,
        0..3usize,
    )
        .prop_map(|(len, rows, row_stride, columns, stride, offset, matrices)| {
            let run = Datatype::hindexed_block(len, &[offset], &Byte.into()).unwrap();
            let column = Datatype::hvector(rows, 1, row_stride, &run).unwrap();
            let column = Datatype::resized(&column, 0, stride).unwrap();
            let runs = (0..rows as isize).map(|row| (len, offset + row * row_stride));
            let model = blocks(&Model::named(Byte), runs).resized(0, stride);
            if matrices == 0 {
                return ((column, model), columns);
            }
            let matrix = Datatype::contiguous(columns as i64, &column).unwrap();
            let matrix = Datatype::resized(&matrix, 0, 6001).unwrap();
            ((matrix, blocks(&model, [(columns as i64, 0)]).resized(0, 6001)), matrices)
        })
}

fn blocks(old: &Model, blocks: impl IntoIterator<Item = (i64, isize)>) -> Model {
    blocks.into_iter().fold(Model::default(), |all, (length, at)| all.with_block(length, at, old))
}

fn contiguous(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    (old, 0..20i64).prop_map(|((old, model), count)| {
        (Datatype::contiguous(count, &old).unwrap(), blocks(&model, [(count, 0)]))
    })
}

fn vector(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    (old, 0..14i64, 0..4i64, -5..9i64, any::<bool>()).prop_map(
        |((old, model), count, length, stride, in_bytes)| {
            let bytes = stride as isize * if in_bytes { 7 } else { model.extent() };
            let built = match in_bytes {
                true => Datatype::hvector(count, length, bytes, &old),
                false => Datatype::vector(count, length, stride, &old),
            };
            (built.unwrap(), blocks(&model, (0..count as isize).map(|i| (length, i * bytes))))
        },
    )
}

fn indexed(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    (old, vec((0..4i64, -8..16i64), 0..12), any::<bool>()).prop_map(|((old, model), list, in_bytes)| {
        let (lengths, places): (Vec<_>, Vec<_>) = list.into_iter().unzip();
        let unit = if in_bytes { 6 } else { model.extent() };
        let bytes: Vec<_> = places.iter().map(|&at| at as isize * unit).collect();
        let built = match in_bytes {
            true => Datatype::hindexed(&lengths, &bytes, &old),
            false => Datatype::indexed(&lengths, &places, &old),
        };
        (built.unwrap(), blocks(&model, lengths.into_iter().zip(bytes)))
    })
}

fn indexed_block(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    (old, 0..3i64, vec(-8..16i64, 0..14), any::<bool>()).prop_map(
        |((old, model), length, places, in_bytes)| {
            let unit = if in_bytes { 6 } else { model.extent() };
            let bytes: Vec<_> = places.iter().map(|&at| at as isize * unit).collect();
            let built = match in_bytes {
                true => Datatype::hindexed_block(length, &bytes, &old),
                false => Datatype::indexed_block(length, &places, &old),
            };
            (built.unwrap(), blocks(&model, bytes.into_iter().map(|at| (length, at))))
        },
    )
}

fn structure(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    vec((0..3i64, (-10..30isize).prop_map(|at| 2 * at), old), 0..5).prop_map(|fields| {
        let model = fields.iter().fold(Model::default(), |all, (n, at, old)| all.with_block(*n, *at, &old.1));
        let (lengths, places, types): (Vec<_>, Vec<_>, Vec<_>) =
            fields.into_iter().map(|(length, at, old)| (length, at, old.0)).collect();
        (Datatype::structure(&lengths, &places, &types).unwrap(), model)
    })
}

fn resized(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    (old, -9..9isize, -24..64isize).prop_map(|((old, model), lb, extent)| {
        (Datatype::resized(&old, lb, extent).unwrap(), model.resized(lb, extent))
    })
}

fn orders() -> impl Strategy<Value = Order> {
    select(vec![Order::C, Order::Fortran])
}

fn fastest_first(sizes: &[i64], order: Order) -> Vec<(usize, i64)> {
    let dimensions = sizes.iter().copied().enumerate();
    if order == Order::C { dimensions.rev().collect() } else { dimensions.collect() }
}

fn subarray(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    (old, vec((0..2i64, 1..4i64, 0..2i64), 1..4), orders()).prop_map(|((old, model), dimensions, order)| {
        let (starts, subsizes, sizes): (Vec<_>, Vec<_>, Vec<_>) = dimensions
            .into_iter()
            .map(|(before, inside, after)| (before, inside, before + inside + after))
            .collect();
        let chosen = |d: usize, i| (starts[d]..starts[d] + subsizes[d]).contains(&i);
        let model = model.selection(&fastest_first(&sizes, order), chosen);
        (Datatype::subarray(&sizes, &subsizes, &starts, order, &old).unwrap(), model)
    })
}

fn darray(old: BoxedStrategy<Twin>) -> impl Strategy<Value = Twin> {
    let dimension = (1..10i64, 1..4i64, 0..5, 0..3i64).prop_map(|(size, processes, kind, extra)| {
        let covering = (size + processes - 1) / processes;
        match kind {
            0 => (size, 1, Distribution::None, size),
            1 => (size, processes, Distribution::Block(None), covering),
            2 => (size, processes, Distribution::Block(Some(covering + extra)), covering + extra),
            3 => (size, processes, Distribution::Cyclic(None), 1),
            _ => (size, processes, Distribution::Cyclic(Some(1 + extra)), 1 + extra),
        }
    });
    (old, vec(dimension, 1..3), orders(), 0..9i64).prop_map(|((old, model), dimensions, order, rank)| {
        let (sizes, grid, distributions, lengths): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            dimensions.into_iter().collect();
        let processes: i64 = grid.iter().product();
        let rank = rank % processes;
        let coordinate = |d: usize| rank / grid[d + 1..].iter().product::<i64>() % grid[d];
        let model =
            model.selection(&fastest_first(&sizes, order), |d, i| i / lengths[d] % grid[d] == coordinate(d));
        (Datatype::darray(processes, rank, &sizes, &distributions, &grid, order, &old).unwrap(), model)
    })
}
