//! The programs in `examples`. `packages` runs the one in Python, and the crate `rankwire` the one in Rust.

use std::fs;

use crate::support::{Run, scratch, shell};

#[test]
fn the_heat_solver_paints_one_picture_on_any_number_of_ranks() {
    let pictures = [1, 6].map(|ranks| {
        let directory = scratch();
        let script = format!(r#"rankwire run -n {ranks} "$C/../../../../examples/heat.f90""#);
        let outcome = shell(&script).env("HOME", directory.path()).current_dir(&directory).succeeds();
        assert!(outcome.stdout.starts_with("wrote heat.ppm"), "{outcome}");
        fs::read(directory.path().join("heat.ppm")).unwrap()
    });
    assert!(pictures[0] == pictures[1]);
    let pixels = pictures[0].strip_prefix(b"P6 240 240 255\n").unwrap();
    let glow = |column: usize| pixels[3 * (240 * 120 + column)..][..3].to_vec();
    assert_eq!(pixels.len(), 3 * 240 * 240);
    assert!(glow(0) > glow(30) && glow(30) > glow(60), "the heat spreads from the left");
}
