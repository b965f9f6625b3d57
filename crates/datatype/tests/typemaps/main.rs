//! Random nested datatypes against a naive model of their type maps.

mod model;
mod random;

use std::collections::HashSet;

use model::Model;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestCaseResult};
use rankwire_datatype::{Buffer, Datatype, Named, Strip};

/// Memory for `count` items, with a margin on both sides.
struct Memory {
    bytes: Vec<u8>,
    origin: isize,
    /// The index in `bytes` of each packed byte.
    places: Vec<usize>,
}

impl Memory {
    fn new(model: &Model, count: usize) -> Memory {
        const MARGIN: isize = 40;
        let array = Model::default().with_block(count as i64, 0, model);
        let origin = MARGIN - array.true_lb();
        let places = array.bytes().iter().map(|at| (origin + at) as usize).collect();
        Memory { bytes: pattern((origin + array.true_ub() + MARGIN) as usize, 1), origin, places }
    }

    /// The buffer must be dropped before `bytes` is next used.
    fn buffer(&mut self, count: usize, datatype: &Datatype) -> Buffer {
        // SAFETY: the memory covers the items.
        unsafe { Buffer::new(self.bytes.as_mut_ptr().wrapping_offset(self.origin), count, datatype) }
    }

    fn packed(&self) -> Vec<u8> {
        self.places.iter().map(|&at| self.bytes[at]).collect()
    }

    /// A stream to unpack that gives entries that overlap the same value, and the memory after it.
    fn stream_and_result(&self, range: std::ops::Range<usize>) -> (Vec<u8>, Vec<u8>) {
        let mut after = self.bytes.clone();
        self.places[range.clone()].iter().for_each(|&at| after[at] = !self.bytes[at]);
        (self.places[range].iter().map(|&at| after[at]).collect(), after)
    }
}

fn pattern(len: usize, seed: u32) -> Vec<u8> {
    (0..len as u32).map(|i| ((i + seed).wrapping_mul(0x9e37_79b9) >> 24) as u8).collect()
}

/// The offset of each byte.
fn bytes_of(strip: Strip) -> impl Iterator<Item = isize> {
    assert!(strip.len > 0 && strip.count > 0);
    (0..strip.count).flat_map(move |run| (strip.offset_of(run)..).take(strip.len))
}

/// Types whose arrays are small enough to allocate.
fn compact_types() -> impl Strategy<Value = random::Twin> {
    random::types().prop_filter("compact", |(t, _)| t.extent().abs() < 8000 && t.true_extent() < 100_000)
}

/// Packs and unpacks the whole stream, and the ranges between those cuts.
fn check_copies(datatype: &Datatype, model: &Model, count: usize, cuts: &[(Index, Index)]) -> TestCaseResult {
    let mut memory = Memory::new(model, count);
    let len = memory.places.len();
    let ranges = cuts.iter().map(|(a, b)| (a.index(len + 1), b.index(len + 1))).chain([(0, len)]);
    for range in ranges.map(|(a, b)| a.min(b)..a.max(b)) {
        let mut out = vec![0; range.len()];
        memory.buffer(count, datatype).pack(range.start, &mut out);
        prop_assert!(out == memory.packed()[range.clone()]);
        let (stream, expected) = memory.stream_and_result(range.clone());
        memory.buffer(count, datatype).unpack(range.start, &stream);
        prop_assert!(memory.bytes == expected);
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sizes_and_bounds((datatype, model) in random::types(), count in 0..4usize) {
        prop_assert_eq!(datatype.size(), model.bytes().len());
        prop_assert_eq!((datatype.lb(), datatype.ub()), (model.lb(), model.ub()));
        prop_assert_eq!(datatype.true_lb(), model.true_lb());
        prop_assert_eq!(datatype.true_extent(), model.true_ub() - model.true_lb());
        let array = Model::default().with_block(count as i64, 0, &model);
        prop_assert_eq!(datatype.span(count), (array.true_lb(), (array.true_ub() - array.true_lb()) as usize));
    }

    #[test]
    fn elements((datatype, model) in random::types()) {
        let mut ends = vec![0];
        for (named, _) in model.data().chain(model.data()) {
            ends.push(ends[ends.len() - 1] + named.size());
        }
        for bytes in 0..=2 * datatype.size() {
            prop_assert_eq!(datatype.elements_in(bytes), ends.binary_search(&bytes).ok());
        }
        for (elements, &bytes) in ends.iter().enumerate() {
            prop_assert_eq!(datatype.bytes_of_elements(elements), bytes);
        }
        let kinds: HashSet<_> = model.data().map(|entry| entry.0).collect();
        match datatype.element() {
            Some(element) => prop_assert_eq!(kinds, Model::named(element).data().map(|entry| entry.0).collect()),
            // Ints alone can be a mixture of `MPI_INT` and `MPI_2INT`.
            None => prop_assert!(kinds.len() != 1 || kinds.contains(&Named::Int)),
        }
    }

    #[test]
    fn any_range_packs_and_unpacks(
        (datatype, model) in compact_types(),
        count in prop_oneof![1..3usize, 0..20usize],
        cuts in vec(any::<(Index, Index)>(), 3),
    ) {
        check_copies(&datatype, &model, count, &cuts)?;
    }

    #[test]
    fn any_range_of_interleaved_columns_packs_and_unpacks(
        ((datatype, model), count) in random::columns(),
        cuts in vec(any::<(Index, Index)>(), 3),
    ) {
        check_copies(&datatype, &model, count, &cuts)?;
    }

    #[test]
    fn strips_and_runs_list_any_range(
        (datatype, model) in compact_types(),
        count in 0..20usize,
        (a, b) in any::<(Index, Index)>(),
    ) {
        let mut memory = Memory::new(&model, count);
        let places: Vec<_> = memory.places.iter().map(|&at| at as isize - memory.origin).collect();
        let (a, b) = (a.index(places.len() + 1), b.index(places.len() + 1));
        let origin = memory.bytes.as_ptr() as isize + memory.origin;
        let buffer = memory.buffer(count, &datatype);
        let shift = buffer.host_origin().unwrap() as isize - origin;
        for range in [a.min(b)..a.max(b), 0..places.len()] {
            let (mut of_type, mut of_buffer) = (Vec::new(), Vec::new());
            datatype.for_each_strip(range.clone(), |strip| of_type.extend(bytes_of(strip)));
            buffer.for_each_strip(range.clone(), |strip| of_buffer.extend(bytes_of(strip).map(|at| at + shift)));
            prop_assert!(of_type == places[range.clone()] && of_buffer == of_type);
            let runs = of_type.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len()));
            prop_assert!(datatype.runs(range).eq(runs));
        }
    }

    #[test]
    fn external32_reverses_each_scalar((datatype, model) in compact_types(), count in 0..6usize) {
        let mut memory = Memory::new(&model, count);
        // These bytes repeat a 32-bit value's sign, wherever a long is laid over them.
        if model.data().any(|entry| entry.0 == Named::Long) {
            memory.bytes.fill(0xff);
        }
        let packed = memory.packed();
        let (mut expected, mut rest) = (Vec::<u8>::new(), &packed[..]);
        for (named, _) in (0..count).flat_map(|_| model.data()) {
            let value = &rest.split_off(..named.size()).unwrap()[..named.external32_size()];
            expected.extend(value.chunks(named.alignment()).flat_map(|scalar| scalar.iter().rev()));
        }
        prop_assert_eq!(count * datatype.external32_size(), expected.len());
        let mut out = vec![0; expected.len()];
        prop_assert_eq!(datatype.pack_external32(&memory.buffer(count, &datatype), &mut out), Ok(out.len()));
        prop_assert!(out == expected);
        memory.bytes.fill(0);
        prop_assert_eq!(datatype.unpack_external32(&out, &memory.buffer(count, &datatype)), Ok(out.len()));
        prop_assert!(memory.packed() == packed);
    }
}
