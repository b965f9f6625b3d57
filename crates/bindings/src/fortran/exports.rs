//! Writing libmpifort's symbols. Each converts its arguments and calls C's function through the loader,
//! so a profiler that wraps the C functions sees Fortran's calls too.

use super::passing::{self, Section};
use super::procedure::{self, Binding, Procedure, Type};
use super::{constants, handles, openmpi};
use crate::Abi;
use crate::declarations::Function;
use crate::roles::{CParameter, rust_type};

pub fn write(functions: &[Function], abi: Abi) -> String {
    let procedures = [Binding::Classic, Binding::F08].map(|binding| procedure::all(functions, abi, binding));
    let mut exports: String = procedures.into_iter().flatten().map(|procedure| exports(&procedure)).collect();
    let mut imports: String = functions.iter().map(imports).collect();
    if abi != Abi::Mpich {
        imports += &handles::imports(abi);
    }
    if abi == Abi::OpenMpi {
        exports += &openmpi::sizes();
    }
    let c = format!("pub mod c {{\nuse crate::RawHandle;\nunsafe extern \"C\" {{\n{imports}}}\n}}\n");
    c + &exports + &constants::symbols(abi)
}

/// The parameters and the result of the C function.
fn c_signature(function: &Function) -> String {
    let parameter = |c: &CParameter| match c.rust_type.as_str() {
        pointer if pointer.starts_with('*') => "_: *mut u8".to_string(),
        scalar => format!("_: {scalar}"),
    };
    let parameters: Vec<String> = function.c_parameters().map(parameter).collect();
    format!("({}) -> {}", parameters.join(", "), rust_type(function.c_return_type()).expect("a scalar"))
}

fn imports(function: &Function) -> String {
    ["", "P"].map(|prefix| format!("pub fn {prefix}{}{};\n", function.name, c_signature(function))).concat()
}

/// The symbols that call `MPI_X`, and those that call `PMPI_X`.
fn symbols(procedure: &Procedure) -> [Vec<String>; 2] {
    let (name, suffix) = (procedure.function.name.to_lowercase(), procedure.suffix());
    let mut plain = vec![format!("{name}{suffix}_")];
    if procedure.binding == Binding::Classic && procedure.has(&Type::Pointer) {
        plain.push(format!("{name}_cptr_"));
    }
    // MPICH 4 has this name for a large-count form.
    plain.extend(name.strip_suffix("_c").map(|stem| format!("{stem}{suffix}_large_")));
    let mut profiled: Vec<String> = plain.iter().map(|symbol| format!("p{symbol}")).collect();
    if procedure.takes_descriptors() {
        // MPICH has `pmpir_` where the standard has `pmpi_`.
        profiled.extend(plain.iter().map(|symbol| format!("p{}", symbol.replacen('_', "r_", 1))));
        if name.starts_with("mpi_status_f") {
            plain.push(format!("__mpi_f08_types_MOD_{name}"));
            profiled.push(format!("__mpi_f08_types_MOD_p{name}"));
        }
    }
    [plain, profiled]
}

fn exports(procedure: &Procedure) -> String {
    let name = &procedure.function.name;
    let dummies = procedure.dummies().map(|(argument, _)| (format!("f_{}", argument.c.name), "*mut u8"));
    let ierror = procedure.has_ierror().then(|| ("ierror".to_string(), "*mut i32"));
    // The lengths of strings come after all other arguments.
    let texts = procedure.dummies().filter(|(_, dummy)| **dummy == Type::Text);
    let lengths = texts.map(|(argument, _)| (format!("len_{}", argument.c.name), "usize"));
    let parameters: Vec<_> = dummies.chain(ierror).chain(lengths).collect();
    let declared: String =
        parameters.iter().map(|(name, rust_type)| format!("{name}: {rust_type}, ")).collect();
    let passed: String = parameters.iter().map(|(name, _)| format!("{name}, ")).collect();
    let returned = if procedure.has_ierror() {
        "()"
    } else {
        rust_type(procedure.function.c_return_type()).expect("a scalar")
    };

    let shared = format!("call_{name}{}", procedure.suffix());
    let mut text = format!(
        "#[inline(never)]\nunsafe fn {shared}({declared}call: unsafe extern \"C\" fn{}) -> {returned} {{\n\
         unsafe {{\n{}}}\n}}\n",
        c_signature(procedure.function),
        body(procedure)
    );
    for (prefix, symbols) in ["", "P"].into_iter().zip(symbols(procedure)) {
        let stand_in = openmpi::stand_in(procedure).filter(|_| procedure.abi == Abi::OpenMpi);
        let callee = stand_in.unwrap_or(format!("c::{prefix}{name}"));
        let mut symbols: Vec<_> = symbols.into_iter().map(|symbol| (symbol, callee.clone())).collect();
        if procedure.has_short_form() {
            symbols.push((format!("{}short_", symbols[0].0), format!("short_reals::{prefix}{name}")));
        }
        for (symbol, callee) in symbols {
            text += &format!(
                "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {symbol}({declared}) -> {returned} {{ \
                 unsafe {{ {shared}({passed}{callee}) }} }}\n"
            );
        }
    }
    text
}

fn body(procedure: &Procedure) -> String {
    let owner = procedure.function.parameters.iter().find(|parameter| parameter.is_owner);
    let owner = owner.map_or("0".to_string(), |owner| format!("value(f_{})", owner.name));
    let (mut text, mut staged) = (String::new(), Vec::new());
    for argument in &procedure.arguments {
        let name = &argument.c.name;
        let refusal = format!(
            "return report(ierror, refuse_section(c\"{}\", c\"{name}\", {owner}))",
            procedure.function.name
        );
        let section = format!("section!(f_{name})");
        let is_written = !argument.is_input();
        let described = || {
            let [_, count, datatype] = &argument.parameter.c[..] else {
                unreachable!("a buffer's three parts")
            };
            let repeats = passing::is_for_each_rank(procedure, argument);
            format!(
                "{section}, value::<{}>(f_{}).into(), value(f_{}), {repeats}",
                count.rust_type, count.name, datatype.name
            )
        };
        text += &match passing::section(procedure, argument) {
            Some(Section::Staged) => {
                staged.push(format!("f_{name}"));
                format!("let mut f_{name} = Stage::new({section}, {is_written});\n")
            }
            Some(Section::DescribedOrStaged) => {
                staged.push(format!("stage_{name}"));
                format!(
                    "let (f_{name}, stage_{name}) = Described::or_staged({}, {is_written});\n",
                    described()
                )
            }
            Some(Section::Described) => {
                format!("let Some(f_{name}) = Described::new({}) else {{ {refusal} }};\n", described())
            }
            Some(Section::Refused) => {
                format!("let Some(f_{name}) = {section}.contiguous() else {{ {refusal} }};\n")
            }
            Some(Section::First) | None => String::new(),
        };
    }
    let arguments: Vec<_> =
        procedure.arguments.iter().map(|each| passing::expression(procedure, each)).collect();
    text += &format!("let result = call({});\n", arguments.join(", "));
    if !staged.is_empty() {
        let request = if procedure.has_request() { "f_request" } else { "null_mut()" };
        let failures = staged.iter().map(|stage| format!(".max(unstage({stage}, {request}, result))"));
        text += &format!("let result = result{};\n", failures.collect::<String>());
    }
    text + if procedure.has_ierror() { "report(ierror, result)\n" } else { "result\n" }
}
