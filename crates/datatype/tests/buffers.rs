//! The copy loops for each length of run, and the edges of `Buffer`.

use std::ptr;

use rankwire_datatype::{Buffer, Caching, Datatype, Named};

const BYTE: Datatype = Datatype::named(Named::Byte);

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8 + 1).collect()
}

/// The buffer must be dropped before `memory` is next used.
fn over(memory: &mut [u8], count: usize, datatype: &Datatype) -> Buffer {
    let (lowest, len) = datatype.span(count);
    assert!(lowest >= 0 && lowest as usize + len <= memory.len());
    // SAFETY: the memory covers the items.
    unsafe { Buffer::new(memory.as_mut_ptr(), count, datatype) }
}

#[test]
fn contiguous_copies_of_every_short_length() {
    for len in 0..70 {
        let mut memory = vec![0; 80];
        over(&mut memory, 80, &BYTE).unpack(3, &pattern(len));
        assert_eq!(memory, [vec![0; 3], pattern(len), vec![0; 77 - len]].concat());
    }
}

#[test]
fn strided_and_indexed_runs_of_every_length() {
    let strided: Vec<isize> = (0..12).map(|i| i * 150).collect();
    let indexed: Vec<isize> = (0..12).map(|i| i * 5 % 12 * 150).collect();
    for (len, places) in (1..140).flat_map(|len| [(len, &strided), (len, &indexed)]) {
        let datatype = Datatype::hindexed_block(len as i64, places, &BYTE).unwrap();
        let (mut memory, mut copy, mut expected) = (pattern(1800), vec![0; 1800], vec![0; 1800]);
        let runs = || places.iter().map(|&at| at as usize..at as usize + len);
        let packed = over(&mut memory, 1, &datatype).to_vec();
        assert_eq!(packed, runs().flat_map(|run| memory[run].to_vec()).collect::<Vec<_>>());
        over(&mut copy, 1, &datatype).unpack(0, &packed);
        runs().for_each(|run| expected[run.clone()].copy_from_slice(&memory[run]));
        assert_eq!(copy, expected);
    }
}

#[test]
fn copies_between_all_kinds_of_buffer() {
    const LEN: usize = 30_000;
    let fields = Datatype::hindexed(&[2, 4], &[0, 3], &BYTE).unwrap();
    let kinds = [(LEN, BYTE), (LEN / 6, fields), (LEN / 12, Named::DoubleInt.into())];
    for ((from_count, from), (to_count, to)) in kinds.iter().flat_map(|a| kinds.iter().map(move |b| (a, b))) {
        let (mut source, mut target) = (pattern(2 * LEN), vec![0; 2 * LEN]);
        let (source, target) = (over(&mut source, *from_count, from), over(&mut target, *to_count, to));
        target.copy_from(&source, LEN - 5);
        assert_eq!(target.to_vec(), [&source.to_vec()[..LEN - 5], &[0; 5]].concat());
    }
}

#[test]
fn copies_that_spare_the_caches_move_the_same_bytes() {
    const LEN: usize = 30_000;
    for (count, datatype) in [(LEN, BYTE), (LEN / 12, Named::DoubleInt.into())] {
        let mut source = pattern(2 * LEN);
        let source = over(&mut source, count, &datatype);
        let wanted = &source.to_vec()[7..LEN - 2];
        for caching in [Caching::Warm, Caching::Remote, Caching::Cold, Caching::Bypass] {
            let mut packed = vec![0; wanted.len()];
            source.pack_with(caching, 7, &mut packed);
            assert!(packed == wanted);
            let mut target = vec![0; 2 * LEN];
            let target = over(&mut target, count, &datatype);
            target.unpack_with(caching, 7, wanted);
            assert!(target.to_vec() == [&[0; 7], wanted, &[0; 2]].concat());
        }
    }
}

#[test]
fn displacements_can_be_addresses() {
    let (mut a, mut b) = (1i32, 2f64);
    let places = [(&raw mut a).expose_provenance() as isize, (&raw mut b).expose_provenance() as isize];
    let datatype = Datatype::structure(&[1, 1], &places, &[Named::Int.into(), Named::Double.into()]).unwrap();
    // SAFETY: the type covers `a` and `b`.
    let buffer = unsafe { Buffer::new(ptr::null_mut(), 1, &datatype) };
    buffer.unpack(0, &[&7i32.to_ne_bytes()[..], &8f64.to_ne_bytes()].concat());
    assert_eq!((a, b), (7, 8.0));
}

#[test]
fn one_run_is_contiguous_whatever_its_type() {
    let mut memory = [0; 64];
    let start = memory.as_mut_ptr();
    let padded = Datatype::resized(&Datatype::hindexed(&[3, 5], &[4, 7], &BYTE).unwrap(), 0, 16).unwrap();
    assert_eq!(over(&mut memory, 1, &padded).host_address(), Some(start.wrapping_add(4)));
    assert_eq!(over(&mut memory, 2, &padded).host_address(), None);
    assert_eq!(size_of::<Buffer>(), 3 * size_of::<usize>());
}

#[test]
fn a_null_buffer_can_be_empty() {
    // SAFETY: there are no items.
    let buffer = unsafe { Buffer::new(ptr::null_mut(), 0, &Named::ShortInt.into()) };
    buffer.unpack(0, &[]);
    buffer.copy_from(&Buffer::empty(), 0);
    assert!(buffer.is_empty() && buffer.to_vec().is_empty());
}

#[test]
#[should_panic(expected = "4 bytes at offset 5 do not lie in a buffer of 8 bytes")]
fn a_range_past_the_end_panics() {
    over(&mut [0; 8], 8, &BYTE).pack(5, &mut [0; 4]);
}

#[test]
fn deep_nesting_needs_little_stack() {
    const DEPTH: usize = 20_000;
    let nest = || {
        let mut datatype = BYTE;
        for level in 1..=DEPTH {
            let types = [datatype, Named::Short.into()];
            datatype = Datatype::structure(&[1, 1], &[0, 4 * level as isize], &types).unwrap();
        }
        let mut memory = pattern(4 * DEPTH + 2);
        let expected: Vec<_> = [&memory[..1]].into_iter().chain(memory[4..].chunks(2).step_by(2)).collect();
        let expected = expected.concat();
        let buffer = over(&mut memory, 1, &datatype);
        assert_eq!(buffer.to_vec(), expected);
        let mut listed = 0;
        datatype.for_each_strip(0..expected.len(), |strip| listed += strip.len * strip.count);
        assert_eq!(listed, expected.len());
        assert_eq!(datatype.elements_in(3), Some(2));
        assert_eq!(datatype.pack_external32(&buffer, &mut vec![0; expected.len()]), Ok(expected.len()));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(nest).unwrap().join().unwrap();
}

#[test]
fn runs_list_the_bytes_that_packing_reads() {
    let byte = Datatype::from(Named::Byte);
    let column = Datatype::vector(3, 2, 5, &byte).unwrap();
    let mixed =
        Datatype::structure(&[1, 3, 1], &[20, 2, 5], &[column.clone(), byte.clone(), Named::ShortInt.into()]);
    let scattered = Datatype::indexed_block(2, &[9, 0, 4, 6, 30, 12, 15, 19, 23, 27], &byte).unwrap();
    let mut memory: Vec<u8> = (0..=255).collect();
    for datatype in [byte, column, mixed.unwrap(), scattered] {
        // SAFETY: four items of each lie in the memory.
        let packed = unsafe { Buffer::new(memory.as_mut_ptr(), 4, &datatype) }.to_vec();
        for start in 0..packed.len() {
            let runs: Vec<_> = datatype.runs(start..packed.len()).collect();
            let listed = runs.iter().flat_map(|&(offset, len)| &memory[offset as usize..][..len]);
            assert!(listed.eq(&packed[start..]));
            assert!(runs.windows(2).all(|pair| pair[0].0 + pair[0].1 as isize != pair[1].0));
        }
    }
}

#[test]
fn columns_pass_through_the_staging_area_in_several_pieces() {
    let (rows, columns) = (301, 512);
    let column = Datatype::vector(rows as i64, 1, columns as i64, &Named::Byte.into()).unwrap();
    let column = Datatype::resized(&column, 0, 1).unwrap();
    let mut matrix: Vec<u8> = (0..rows * columns).map(|index| (index * 7 + index / 251) as u8).collect();
    let transposed: Vec<u8> =
        (0..matrix.len()).map(|index| matrix[index % rows * columns + index / rows]).collect();
    let (mut packed, mut copy) = (vec![0; matrix.len() - 5], vec![0; matrix.len()]);
    let source = over(&mut matrix, columns, &column);
    source.pack_with(Caching::Bypass, 5, &mut packed);
    over(&mut copy, columns, &column).copy_from(&source, source.len());
    assert!(packed == transposed[5..] && copy == matrix);
}
