//! The types of other crates.

use std::collections::BTreeMap;

use half::{bf16, f16};
use ndarray::{Array2, arr1, arr2, s};
use num_complex::Complex;
use rankwire::ErrorKind::{InvalidArgument, InvalidData};
use rankwire::op::{Max, Product, Sum};
use rankwire::{Communicator, Result};
use serde::{Deserialize, Serialize, Serializer, ser};

use crate::assert_fails;

#[rankwire::test(ranks = 2)]
fn numbers_and_arrays(world: &Communicator) -> Result {
    let (rank, other) = (world.rank(), 1 - world.rank());
    assert_eq!(world.all_reduce_value(Complex::new(1.0f64, 2.0), Product)?, Complex::new(-3.0, 4.0));
    assert_eq!(world.all_reduce_value(Complex::new(1.0f32, rank as f32), Sum)?, Complex::new(2.0, 1.0));
    assert_eq!(world.all_reduce_value(f16::from_f32(0.75), Sum)?, f16::from_f32(1.5));
    assert_eq!(world.all_reduce_value(bf16::from_f32(rank as f32 - 3.0), Max)?, bf16::from_f32(-2.0));

    let of = |rank| arr2(&[[1, 2, 3], [4, 5, 6]]) + 10 * rank;
    let (ours, mut theirs) = (of(rank), Array2::<usize>::zeros((3, 4)));
    world.send_receive_view(ours.t(), other, theirs.slice_mut(s![..;-1, ..;2]), other, 0)?;
    assert_eq!(theirs.slice(s![..;-1, ..;2]), of(other).t());
    assert_eq!(theirs.sum(), of(other).sum());
    let mut sums = of(rank);
    world.all_reduce_view(sums.column_mut(1), Sum)?;
    assert_eq!((sums.column(1), sums.column(2)), (arr1(&[14, 20]).view(), ours.column(2)));
    world.broadcast_view(sums.view_mut(), 0)?;
    assert_eq!(sums, arr2(&[[1, 14, 3], [4, 20, 6]]));

    let mut flags = arr1(&[true; 4]);
    world.send(&[0u8, 9], rank, 0)?;
    assert_fails(world.receive_view(flags.slice_mut(s![..;-2]), rank, 0), InvalidData, "item 1");
    assert_eq!(flags, arr1(&[true, false, true, false]));

    let one = arr1(&[7u64]);
    world.send_view(one.broadcast(3).unwrap(), rank, 0)?;
    world.send_view(ours.slice(s![..0, ..;2]), rank, 0)?;
    assert_eq!(
        (world.receive_vec::<u64>(rank, 0)?.0, world.receive_vec::<u64>(rank, 0)?.0),
        (vec![7; 3], vec![])
    );
    assert_fails(world.send_view(one.broadcast(1 << 62).unwrap(), 0, 0), InvalidArgument, "too large");
    Ok(())
}

/// It cannot be serialized if it is `true`.
#[derive(Debug, Deserialize)]
struct Stubborn(bool);

impl Serialize for Stubborn {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0 { Err(ser::Error::custom("no")) } else { serializer.serialize_bool(false) }
    }
}

#[rankwire::test(ranks = 3)]
fn serialized_values(world: &Communicator) -> Result {
    let (rank, of) = (world.rank(), |rank| BTreeMap::from([("x".repeat(rank), vec![Some(rank); rank])]));
    let mut value = of(rank);
    world.send_serialized(&value, (rank + 1) % 3, 0)?;
    assert_eq!(of((rank + 2) % 3), world.receive_serialized((rank + 2) % 3, 0)?.0);
    assert_eq!(world.all_gather_serialized(&value)?, [0, 1, 2].map(of));
    assert_eq!(world.gather_serialized(&value, 1)?, [0, 1, 2].map(of)[..if rank == 1 { 3 } else { 0 }]);
    world.broadcast_serialized(&mut value, 2)?;
    assert_eq!(value, of(2));

    world.send_serialized("text", rank, 0)?;
    assert_fails(world.receive_serialized::<u8>(rank, 0), InvalidData, "4 bytes are left over");
    assert_fails(world.all_gather_serialized(&Stubborn(rank == 1)), InvalidData, "serialize");
    assert_fails(world.broadcast_serialized(&mut Stubborn(true), 0), InvalidData, "serialize");
    world.barrier()
}
