use rankwire::{Communicator, Result};

/// The terms of the C interface's test. The second half cancels all but the least of the first.
fn term(index: i32) -> f64 {
    let first = index % 20_000;
    let exponent = first * 31 % 2001 - 1000;
    let power = f64::from_bits(((exponent + 1023) as u64) << 52);
    let value = f64::from(first * 7919 % 100_003 - 50_001) / 3.0 * power;
    if index != first && exponent > -950 { -value } else { value }
}

#[rankwire::test(ranks = 7)]
fn the_bits_do_not_depend_on_the_ranks(world: &Communicator) -> Result {
    // The groups have 1, 2, 3 and 7 ranks, and what is left over.
    for most in [1, 2, 3, 7] {
        let group = world.split(world.rank() / most, 0)?;
        let own = Vec::from_iter((group.rank() as i32..40_000).step_by(group.size()).map(term));
        assert_eq!(group.exact_sum(&own)?.to_bits(), 0x857b_d8e3_e977_79ef);
    }
    assert_eq!(world.exact_sum(&[])?.to_bits(), 0);
    let infinities = [f64::INFINITY, f64::NEG_INFINITY];
    assert!(world.exact_sum(infinities.get(world.rank()..=world.rank()).unwrap_or(&[]))?.is_nan());
    Ok(())
}
