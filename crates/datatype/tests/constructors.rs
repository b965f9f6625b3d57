//! Known bounds, huge types and bad arguments.

use rankwire_datatype::{Buffer, Datatype, Distribution, Named, Order, TypeError};

const INT: Datatype = Datatype::named(Named::Int);

fn bounds(datatype: Result<Datatype, TypeError>) -> (isize, isize) {
    datatype.map(|datatype| (datatype.lb(), datatype.ub())).unwrap()
}

#[test]
fn pairs_have_the_layout_of_c_structs() {
    use Named::*;
    let measures = [FloatInt, DoubleInt, LongInt, ShortInt, LongDoubleInt].map(|n| (n.size(), n.extent()));
    assert_eq!(measures, [(8, 8), (12, 16), (12, 16), (6, 8), (20, 32)]);
    for &named in Named::ALL {
        assert_eq!(bounds(Datatype::contiguous(1, &named.into())), (0, named.extent() as isize));
    }
}

#[test]
fn structs_are_padded_unless_a_marker_says_otherwise() {
    let fields = |first: Datatype| Datatype::structure(&[1, 1], &[0, 8], &[first, Named::Char.into()]);
    assert_eq!(bounds(fields(Named::Double.into())), (0, 16));
    assert_eq!(bounds(fields(Datatype::resized(&Named::Double.into(), -1, 4).unwrap())), (-1, 3));
}

#[test]
fn markers_and_negative_strides() {
    let types = [Named::Lb.into(), INT, Named::Ub.into()];
    let backwards = Datatype::structure(&[1, 1, 1], &[8, 0, -4], &types).unwrap();
    assert_eq!(bounds(Datatype::contiguous(3, &backwards)), (-16, -4));
    assert_eq!(bounds(Datatype::vector(3, 2, -4, &INT)), (-32, 8));
    assert_eq!(bounds(Datatype::contiguous(0, &backwards)), (0, 0));
    assert_eq!(bounds(Datatype::structure(&[1], &[6], &types[..1])), (6, 0));
}

#[test]
fn huge_types_cost_nothing_and_seek_at_once() {
    let mut memory = [1u8, 2, 3, 4, 5, 6];
    let fields = Datatype::structure(&[1, 1], &[0, 2], &[Named::Char.into(), INT]).unwrap();
    let huge = Datatype::hvector(1 << 40, 1, 0, &fields).unwrap();
    assert_eq!(huge.size(), 5 << 40);
    assert_eq!(huge.elements_in((5 << 39) + 1), Some((1 << 40) + 1));
    let mut out = [0; 7];
    // SAFETY: with a stride of 0, every item lies in `memory`.
    unsafe { Buffer::new(memory.as_mut_ptr(), 1, &huge) }.pack((5 << 39) + 3, &mut out);
    assert_eq!(out, [5, 6, 1, 3, 4, 5, 6]);

    let cyclic = [Distribution::Cyclic(Some(3)); 2];
    let part = Datatype::darray(4, 3, &[6 << 20, (6 << 30) + 4], &cyclic, &[2, 2], Order::C, &INT).unwrap();
    assert_eq!(part.size(), 4 * (3 << 20) * ((3 << 30) + 1));
}

#[test]
fn overflow_is_an_error() {
    for result in [
        Datatype::contiguous(i64::MAX, &INT),
        Datatype::vector(2, 1, i64::MIN, &INT),
        Datatype::hvector(3, 1, isize::MAX, &INT),
        Datatype::hvector(1 << 40, 1 << 40, 0, &INT),
        Datatype::hindexed(&[1, 1], &[isize::MIN, 8], &INT),
        Datatype::hindexed_block(1 << 60, &[0, 0], &INT),
        Datatype::resized(&INT, 1, isize::MAX),
        Datatype::subarray(&[1 << 40, 1 << 40], &[1, 1], &[0, 0], Order::C, &INT),
    ] {
        assert_eq!(result.unwrap_err(), TypeError::Overflow);
    }
}

#[test]
fn errors_name_the_argument_and_its_value() {
    let darray = |size, rank, block| {
        Datatype::darray(size, rank, &[10], &[Distribution::Block(block)], &[2], Order::C, &INT)
    };
    assert!(Datatype::vector(-1, 1, 1, &INT).unwrap_err().is_count());
    for (result, message) in [
        (Datatype::vector(1, -2, 1, &INT), "blocklength is -2, but must be at least 0"),
        (
            Datatype::indexed(&[1, -3], &[0, 1], &INT),
            "array_of_blocklengths[1] is -3, but must be at least 0",
        ),
        (Datatype::indexed(&[1], &[0, 1], &INT), "array_of_displacements has 2 entries, but must have 1"),
        (
            Datatype::subarray(&[5], &[3], &[3], Order::C, &INT),
            "array_of_starts[0] is 3, but must be from 0 to 2",
        ),
        (Datatype::subarray(&[], &[], &[], Order::C, &INT), "ndims is 0, but must be at least 1"),
        (darray(3, 0, None), "size is 3, but must be 2, the product of array_of_psizes"),
        (darray(2, 2, None), "rank is 2, but must be from 0 to 1"),
        (darray(2, 0, Some(4)), "array_of_dargs[0] is 4, but must be at least 5"),
    ] {
        let error = result.unwrap_err();
        assert_eq!((error.to_string().as_str(), error.is_count()), (message, false));
    }
}
