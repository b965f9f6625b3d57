//! The body of a reduction: `to[item] = left[item] op right[item]`, with the bits that the host's loops give.
//!
//! The operands are in `%v0` and `%v1`, and imaginary parts in `%v2` and `%v3`. The result goes to `%v4` and `%v5`.

use crate::driver::{Arithmetic, Number, Operation, Real};

pub fn body(Arithmetic { operation, number }: Arithmetic) -> String {
    let (word, parts) = (number.word(), if let Number::Complex(_) = number { 2 } else { 1 });
    let sign = if let Number::Integer { is_signed: true, .. } = number { 's' } else { 'u' };
    let mut code = Code { lines: Vec::new(), bits: 8 * word.max(4) };
    for (place, array) in [(8, "to"), (16, "left"), (24, "right")] {
        code.add(format!("ld.param.u64 %{array}, [words+{place}]"));
        code.add(format!("mad.lo.u64 %{array}, %item, {}, %{array}", word * parts));
    }
    for (value, array) in (0..2 * parts).zip(["left", "right"].into_iter().cycle()) {
        code.add(format!("ld.global.{sign}{} %v{value}, [%{array}+{}]", 8 * word, value / 2 * word));
    }
    match (number, operation) {
        (Number::Integer { .. }, _) => code.integer(operation, sign),
        (Number::Real(real), _) => code.real(real, operation),
        (Number::Complex(real), Operation::Sum) => {
            code.arithmetic(real, "add", [4, 0, 1]);
            code.arithmetic(real, "add", [5, 2, 3]);
        }
        (Number::Complex(real), _) => {
            for (instruction, values) in [
                ("mul", [6, 0, 1]),
                ("mul", [7, 2, 3]),
                ("sub", [4, 6, 7]),
                ("mul", [6, 0, 3]),
                ("mul", [7, 2, 1]),
                ("add", [5, 6, 7]),
            ] {
                code.arithmetic(real, instruction, values);
            }
        }
    }
    for part in 0..parts {
        code.add(format!("st.global.u{} [%to+{}], %v{}", 8 * word, part * word, 4 + part));
    }
    code.lines.iter().map(|line| format!("    {line};\n")).collect()
}

/// The bits of 1, of the NaN that `MPI_MAX` gives, and of the flag that makes a NaN quiet.
fn constants(real: Real) -> (u64, u64, u64) {
    match real {
        Real::Binary16 => (0x3c00, 0x7e00, 1 << 9),
        Real::Bfloat16 => (0x3f80, 0x7fc0, 1 << 6),
        Real::Binary32 => (1f32.to_bits().into(), f32::NAN.to_bits().into(), 1 << 22),
        Real::Binary64 => (1f64.to_bits(), f64::NAN.to_bits(), 1 << 51),
    }
}

struct Code {
    lines: Vec<String>,
    /// The width of the registers `%v`.
    bits: usize,
}

impl Code {
    fn add(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    fn integer(&mut self, operation: Operation, sign: char) {
        let bits = self.bits;
        let instruction = match operation {
            Operation::Max => format!("max.{sign}"),
            Operation::Min => format!("min.{sign}"),
            Operation::Sum => "add.u".into(),
            Operation::Prod => "mul.lo.u".into(),
            Operation::Band => "and.b".into(),
            Operation::Bor => "or.b".into(),
            Operation::Bxor => "xor.b".into(),
            _ => return self.logic(operation, u64::MAX >> (64 - bits), 1),
        };
        self.add(format!("{instruction}{bits} %v4, %v0, %v1"));
    }

    /// A value is true if it has any bit of the mask.
    fn logic(&mut self, operation: Operation, mask: u64, one: u64) {
        let bits = self.bits;
        for value in 0..2 {
            self.add(format!("and.b{bits} %v{value}, %v{value}, {mask:#x}"));
            self.add(format!("setp.ne.u{bits} %p{value}, %v{value}, 0"));
        }
        let instruction = match operation {
            Operation::Land => "and",
            Operation::Lor => "or",
            _ => "xor",
        };
        self.add(format!("{instruction}.pred %p0, %p0, %p1"));
        self.add(format!("selp.b{bits} %v4, {one:#x}, 0, %p0"));
    }

    fn real(&mut self, real: Real, operation: Operation) {
        let (bits, (one, nan, _)) = (self.bits, constants(real));
        let (comparison, merge) = match operation {
            Operation::Sum => return self.arithmetic(real, "add", [4, 0, 1]),
            Operation::Prod => return self.arithmetic(real, "mul", [4, 0, 1]),
            Operation::Max => ("gt", "and"),
            Operation::Min => ("lt", "or"),
            _ => return self.logic(operation, sign_bit(real) - 1, one),
        };
        self.widen(real, [0, 1]);
        // The two choices differ only for zeros of unlike sign, and for NaNs.
        for (ours, theirs) in [(0, 1), (1, 0)] {
            self.add(format!("setp.{comparison}.f{bits} %p0, %v{}, %v{}", 8 + ours, 8 + theirs));
            self.add(format!("selp.b{bits} %v{}, %v{ours}, %v{theirs}, %p0", 6 + ours));
        }
        self.add(format!("{merge}.b{bits} %v4, %v6, %v7"));
        self.add(format!("setp.nan.f{bits} %p0, %v8, %v9"));
        self.add(format!("@%p0 mov.b{bits} %v4, {nan:#x}"));
    }

    /// Puts two values in `%v8` and `%v9`, in a format that the GPU computes in.
    fn widen(&mut self, real: Real, values: [usize; 2]) {
        for (wide, value) in (8..).zip(values) {
            match real {
                Real::Binary16 => {
                    self.add(format!("cvt.u16.u32 %h, %v{value}"));
                    self.add(format!("cvt.f32.f16 %v{wide}, %h"));
                }
                Real::Bfloat16 => self.add(format!("shl.b32 %v{wide}, %v{value}, 16")),
                _ => self.add(format!("mov.b{} %v{wide}, %v{value}", self.bits)),
            }
        }
    }

    /// Naming the rounding keeps the compiler from fusing a product with a sum.
    fn arithmetic(&mut self, real: Real, instruction: &str, [out, left, right]: [usize; 3]) {
        let (bits, (_, nan, quiet)) = (self.bits, constants(real));
        self.widen(real, [left, right]);
        self.add(format!("{instruction}.rn.f{bits} %v10, %v8, %v9"));
        match real {
            Real::Binary16 => {
                self.add("cvt.rn.f16.f32 %h, %v10");
                self.add(format!("cvt.u32.u16 %v{out}, %h"));
            }
            Real::Bfloat16 => {
                self.add("shr.u32 %v11, %v10, 16");
                self.add("and.b32 %v11, %v11, 1");
                self.add("add.u32 %v11, %v11, %v10");
                self.add("add.u32 %v11, %v11, 0x7fff");
                self.add(format!("shr.u32 %v{out}, %v11, 16"));
            }
            _ => self.add(format!("mov.b{bits} %v{out}, %v10")),
        }
        // A GPU makes NaNs of its own. The host gives the left one, or else the right one made quiet, or else its default.
        let default = nan | sign_bit(real);
        // The host's conversion from binary16 makes the left one quiet too.
        let left_quiet = if real == Real::Binary16 { quiet } else { 0 };
        for (tested, choice) in [
            (10, format!("mov.b{bits} %v{out}, {default:#x}")),
            (9, format!("or.b{bits} %v{out}, %v{right}, {quiet:#x}")),
            (8, format!("or.b{bits} %v{out}, %v{left}, {left_quiet:#x}")),
        ] {
            self.add(format!("setp.nan.f{bits} %p0, %v{tested}, %v{tested}"));
            self.add(format!("@%p0 {choice}"));
        }
    }
}

fn sign_bit(real: Real) -> u64 {
    1 << (8 * Number::Real(real).word() - 1)
}
