//! Compiles the arithmetic that stable Rust lacks.

fn main() {
    println!("cargo::rerun-if-changed=src/reduce/wide.c");
    cc::Build::new().file("src/reduce/wide.c").flag("-fvisibility=hidden").compile("rankwire_wide");
}
