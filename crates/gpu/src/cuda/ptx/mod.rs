//! Our kernels as PTX, which the driver compiles when one is first used.

mod reduce;

use crate::driver::Program;

const KERNEL: &str = include_str!("kernel.ptx");
const LOCATE: &str = include_str!("locate.ptx");

/// The words that describe each side of a copy.
const SIDE: [&str; 11] =
    ["base", "offset", "size", "count0", "stride0", "count1", "stride1", "stride2", "table", "each", "runs"];

pub fn of(program: Program) -> String {
    let (words, word, body) = match program {
        Program::Copy(width) => (1 + 2 * SIDE.len(), 8, copy(width)),
        Program::Reduce(arithmetic) => (4, arithmetic.number.word(), reduce::body(arithmetic)),
    };
    KERNEL
        .replace("$BYTES", &(8 * words).to_string())
        .replace("$BITS", &(8 * word.max(4)).to_string())
        .replace("$BODY", &body)
}

fn copy(width: usize) -> String {
    let locate = |side: &str, first: usize| {
        let text = LOCATE.replace("$SIDE", side).replace("$WIDTH", &width.to_string());
        (first..)
            .zip(SIDE)
            .fold(text, |text, (word, name)| text.replace(&format!("${name}"), &(8 * word).to_string()))
    };
    let (kind, value) =
        if width == 16 { ("v2.u64".into(), "{%v0, %v1}") } else { (format!("u{}", 8 * width), "%v0") };
    let (to, from) = (locate("to", 1), locate("from", 1 + SIDE.len()));
    format!("{to}{from}    ld.global.{kind} {value}, [%from];\n    st.global.{kind} [%to], {value};")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::driver::Operation::*;
    use crate::driver::{Arithmetic, Number, Real};

    fn all() -> Vec<Program> {
        let integers =
            [1, 2, 4, 8].map(|size| [false, true].map(|is_signed| Number::Integer { size, is_signed }));
        let reals = [Real::Binary16, Real::Bfloat16, Real::Binary32, Real::Binary64].map(Number::Real);
        let complex = [Real::Binary32, Real::Binary64].map(Number::Complex);
        let operations = [Sum, Prod, Max, Min, Land, Lor, Lxor, Band, Bor, Bxor];
        let mut programs = [1, 2, 4, 8, 16].map(Program::Copy).to_vec();
        for (numbers, defined) in [(integers.as_flattened(), 10), (&reals, 7), (&complex, 2)] {
            for (&number, &operation) in
                numbers.iter().flat_map(|it| operations[..defined].iter().map(move |op| (it, op)))
            {
                programs.push(Program::Reduce(Arithmetic { operation, number }));
            }
        }
        programs
    }

    #[test]
    fn ptxas_accepts_every_kernel() {
        let ptxas = std::env::var_os("PTXAS").unwrap_or("ptxas".into());
        for program in all() {
            let mut command = Command::new(&ptxas);
            command.args([
                "--gpu-name=sm_90",
                "--warning-as-error",
                "--output-file=/dev/null",
                "--input-as-string",
            ]);
            let output =
                command.arg(of(program)).output().expect("scripts/test installs ptxas, and sets PTXAS");
            assert!(output.status.success(), "{program:?}: {}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
