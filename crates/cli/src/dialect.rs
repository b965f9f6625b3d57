//! `mpif.h` and the source of the modules, in the Fortran that one compiler understands.

use crate::tree::Abi;

const HEADER: &str = include_str!(concat!(env!("OUT_DIR"), "/mpif.h"));
const MODULES: &str = include_str!(concat!(env!("OUT_DIR"), "/mpi.f90"));
pub const TEMPLATES: [&str; 2] = [HEADER, MODULES];

/// How a dummy argument is declared that takes any type and rank. Standard Fortran has no way.
#[derive(Clone, Copy)]
pub struct AnyType {
    /// The argument's name follows it.
    pub directive: &'static str,
    pub declared_type: &'static str,
}

impl AnyType {
    pub const GFORTRAN: AnyType =
        AnyType { directive: "!GCC$ ATTRIBUTES NO_ARG_CHECK ::", declared_type: "TYPE(*)" };
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub abi: Abi,
    /// Without one, a procedure that takes a buffer has no interface.
    pub any_type: Option<AnyType>,
    /// Whether libmpifort can read its array descriptors, which `mpi_f08` needs.
    pub has_descriptors: bool,
    /// Whether a plain `INTEGER` has more bytes than MPI's.
    pub has_wide_integers: bool,
    /// Whether `SELECTED_REAL_KIND` can give kinds of two bytes.
    pub has_short_reals: bool,
}

impl Dialect {
    pub fn gfortran(abi: Abi) -> Dialect {
        Dialect {
            abi,
            any_type: Some(AnyType::GFORTRAN),
            has_descriptors: true,
            has_wide_integers: false,
            has_short_reals: false,
        }
    }

    pub fn header(&self) -> String {
        self.fill_in(HEADER)
    }

    pub fn modules(&self) -> String {
        self.fill_in(MODULES)
    }

    fn holds(&self, condition: &str) -> bool {
        match condition {
            "STANDARD_ABI" => self.abi == Abi::Standard,
            "ANY_TYPE" => self.any_type.is_some(),
            "DESCRIPTORS" => self.has_descriptors,
            "WIDE_INTEGERS" => self.has_wide_integers,
            "SHORT_REALS" => self.has_short_reals,
            _ => unreachable!("a template asks for {condition}"),
        }
    }

    /// Not every compiler has a preprocessor, and none runs it on an included file.
    fn fill_in(&self, template: &str) -> String {
        let (mut text, mut conditions) = (String::new(), Vec::new());
        for line in template.lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("#if", condition) => conditions.push(self.holds(condition)),
                ("#else", _) => conditions.last_mut().into_iter().for_each(|holds| *holds = !*holds),
                ("#endif", _) => _ = conditions.pop(),
                _ if conditions.contains(&false) => {}
                _ => text.extend([line, "\n"]),
            }
        }
        let AnyType { directive, declared_type } = self.any_type.unwrap_or(AnyType::GFORTRAN);
        let integer = if self.has_wide_integers { "INTEGER(KIND=MPI_INTEGER_KIND)" } else { "INTEGER" };
        text.replace("@UNCHECKED@", directive).replace("@ANY@", declared_type).replace("@INTEGER@", integer)
    }
}
