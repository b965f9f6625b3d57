//! Writing the template of `mpif.h`.
//!
//! Each line must read alike in free form, and in fixed form of any width. So none is continued.

use super::constants;
use super::procedure::{self, Argument, Binding, Procedure, Type};
use crate::Abi;
use crate::declarations::{Ending, Function};

const LAST_COLUMN: usize = 72;
const KIND: &str = "SELECTED_INT_KIND(9)";

pub fn write(functions: &[Function]) -> String {
    let subroutines = procedure::all(functions, Abi::Mpich, Binding::Classic)
        .filter(|procedure| !matches!(procedure.function.ending, Ending::Value(_)));
    let (mut interfaces, mut short_forms) = (String::new(), String::new());
    for procedure in subroutines {
        for prefix in ["", "P"] {
            let name = format!("{prefix}{}", procedure.function.name.to_uppercase());
            let ordinary = interface(&procedure, &name);
            if procedure.has_short_form() {
                let short = interface(&procedure, &format!("{name}_SHORT"));
                short_forms += &format!("      INTERFACE {name}\n{short}      END INTERFACE\n");
                interfaces += &format!("#if SHORT_REALS\n#else\n{ordinary}#endif\n");
            } else {
                interfaces += &ordinary;
            }
        }
    }
    assert!(interfaces.lines().all(|line| line.len() <= LAST_COLUMN), "a line of mpif.h is too long");
    include_str!("mpif.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CLASSIC@\n", &constants::classic("@INTEGER@"))
        .replace("@INTERFACES@\n", &interfaces)
        .replace("@SHORT_FORMS@\n", &short_forms)
}

/// The arguments are named by letters, for their own names would not fit a line.
fn interface(procedure: &Procedure, name: &str) -> String {
    let ierror = procedure.has_ierror().then(|| format!("      INTEGER({KIND}) $\n"));
    let declarations =
        procedure.dummies().map(|(argument, dummy)| declaration(argument, dummy)).chain(ierror);
    let (letters, lines): (Vec<String>, String) = ('A'..='Z')
        .map(String::from)
        .zip(declarations)
        .map(|(letter, line)| (letter.clone(), line.replace('$', &letter)))
        .unzip();
    let text = format!("      SUBROUTINE {name}({})\n{lines}      END SUBROUTINE\n", letters.join(","));
    if text.contains("@UNCHECKED@") { format!("#if ANY_TYPE\n{text}#endif\n") } else { text }
}

/// `$` is the argument's name.
fn declaration(argument: &Argument, dummy: &Type) -> String {
    let base = match dummy {
        // The first bytes of a LOGICAL of any kind say whether it is true.
        Type::Logical if argument.is_by_value() => return declaration(argument, &Type::Choice),
        // `TYPE(*)` would not pass where a program is held to an older standard.
        Type::Choice | Type::Pointer | Type::Status(true) => {
            return "@UNCHECKED@ $\n      INTEGER $(*)\n".into();
        }
        Type::Procedure(_) => return "      EXTERNAL $\n".into(),
        Type::Integer | Type::Handle(_) | Type::Status(false) => format!("INTEGER({KIND})"),
        Type::Wide(_) => "INTEGER(SELECTED_INT_KIND(18))".into(),
        Type::Logical => format!("LOGICAL({KIND})"),
        Type::Text => "CHARACTER(LEN=*)".into(),
    };
    let is_array = argument.is_array()
        || *dummy == Type::Status(false)
        || matches!(argument.parameter.role.as_str(), "Ranges" | "Argvs");
    format!("      {base} ${}\n", if is_array { "(*)" } else { "" })
}
