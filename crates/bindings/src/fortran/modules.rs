//! Writing the template of the modules' source.

use super::constants;
use super::passing::{Section, section};
use super::procedure::{self, Argument, Binding, Procedure, Type};
use crate::declarations::{Ending, Function};
use crate::roles::HANDLES;

/// For each kind of object that has attributes. `@` is its stem, and `$` its type.
const ATTRIBUTE_CALLBACKS: &str = "\
abstract interface
  subroutine MPI_@_copy_attr_function(old@, @_keyval, extra_state, attribute_val_in, attribute_val_out, flag, ierror)
    import
    type($) :: old@
    integer(MPI_INTEGER_KIND) :: @_keyval, ierror
    integer(MPI_ADDRESS_KIND) :: extra_state, attribute_val_in, attribute_val_out
    logical(MPI_INTEGER_KIND) :: flag
  end subroutine
  subroutine MPI_@_delete_attr_function(object, @_keyval, attribute_val, extra_state, ierror)
    import
    type($) :: object
    integer(MPI_INTEGER_KIND) :: @_keyval, ierror
    integer(MPI_ADDRESS_KIND) :: attribute_val, extra_state
  end subroutine
end interface
procedure(MPI_@_copy_attr_function) :: MPI_@_DUP_FN, MPI_@_NULL_COPY_FN
procedure(MPI_@_delete_attr_function) :: MPI_@_NULL_DELETE_FN
";

const ERROR_CALLBACK: &str = "\
abstract interface
  subroutine MPI_@_errhandler_function(@, error_code)
    import
    type(MPI_@) :: @
    integer(MPI_INTEGER_KIND) :: error_code
  end subroutine
end interface
";

/// For each width of counts. `@` is the suffix, and `$` the kind.
const COUNTING_CALLBACKS: &str = "\
abstract interface
  subroutine MPI_User_function@(invec, inoutvec, len, datatype)
    use, intrinsic :: iso_c_binding, only: c_ptr
    import
    type(c_ptr), value :: invec, inoutvec
    integer($) :: len
    type(MPI_Datatype) :: datatype
  end subroutine
  subroutine MPI_Datarep_conversion_function@(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    use, intrinsic :: iso_c_binding, only: c_ptr
    import
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer($) :: count
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer(MPI_INTEGER_KIND) :: ierror
  end subroutine
end interface
procedure(MPI_Datarep_conversion_function@) :: MPI_CONVERSION_FN_NULL@
";

/// `$` is the handle's type.
const HANDLE: &str = "\
type, bind(C), public :: $
  integer(k) :: MPI_VAL
end type
interface operator(==)
  module procedure $_eq
end interface
interface operator(/=)
  module procedure $_neq
end interface
";

const COMPARISONS: &str = "\
elemental logical function $_eq(left, right)
  type($), intent(in) :: left, right
  $_eq = left%MPI_VAL == right%MPI_VAL
end function
elemental logical function $_neq(left, right)
  type($), intent(in) :: left, right
  $_neq = left%MPI_VAL /= right%MPI_VAL
end function
";

pub fn write(functions: &[Function]) -> String {
    let fill = |template: &str, stem: &str, other: &str| template.replace('@', stem).replace('$', other);
    let for_handles =
        |template| HANDLES.iter().map(|handle| fill(template, "", handle.c_type)).collect::<String>();
    let callbacks = [
        [("Comm", "MPI_Comm"), ("Type", "MPI_Datatype"), ("Win", "MPI_Win")]
            .map(|(stem, handle)| fill(ATTRIBUTE_CALLBACKS, stem, handle))
            .concat(),
        ["Comm", "Win", "File", "Session"].map(|stem| fill(ERROR_CALLBACK, stem, "")).concat(),
        fill(COUNTING_CALLBACKS, "", "MPI_INTEGER_KIND"),
        fill(COUNTING_CALLBACKS, "_c", "MPI_COUNT_KIND"),
    ];
    include_str!("modules.f90.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@HANDLES@", &for_handles(HANDLE))
        .replace("@SIZES@", &sizes())
        .replace("@COMPARISONS@", &for_handles(COMPARISONS))
        .replace("@CLASSIC_CONSTANTS@", &constants::classic(constants::INTEGER))
        .replace("@F08_CONSTANTS@", &constants::f08())
        .replace("@CALLBACKS@", &callbacks.concat())
        .replace("@CLASSIC_INTERFACES@", &interfaces(functions, Binding::Classic))
        .replace("@F08_INTERFACES@", &interfaces(functions, Binding::F08))
}

/// `MPI_Sizeof` without descriptors, which takes a procedure for each type and rank.
fn sizes() -> String {
    let integers = [(2, 1), (4, 2), (9, 4), (18, 8)]
        .map(|(digits, bytes)| (format!("integer(selected_int_kind({digits}))"), bytes));
    let reals = [("real", 6, 4), ("real", 15, 8), ("complex", 6, 8), ("complex", 15, 16)]
        .map(|(family, digits, bytes)| (format!("{family}(selected_real_kind({digits}))"), bytes));
    let others = [("logical(k)".to_string(), 4), ("character".to_string(), 1)];
    let (mut names, mut bodies) = (String::new(), String::new());
    for (index, (declared_type, bytes)) in integers.into_iter().chain(reals).chain(others).enumerate() {
        for rank in 0..=7 {
            let shape = if rank == 0 { String::new() } else { format!("({}*)", "1, ".repeat(rank - 1)) };
            names += &format!("  module procedure sizeof_{index}_{rank}\n");
            bodies += &format!(
                "subroutine sizeof_{index}_{rank}(x, size, ierror)\n  {declared_type} :: x{shape}\n  \
                 integer(k), intent(out) :: size, ierror\n  size = {bytes}\n  ierror = 0\nend subroutine\n"
            );
        }
    }
    format!("interface MPI_Sizeof\n{names}end interface\ncontains\n{bodies}")
}

fn interfaces(functions: &[Function], binding: Binding) -> String {
    let procedures: Vec<Procedure> = procedure::all(functions, crate::Abi::Mpich, binding).collect();
    let mut text = String::new();
    for prefix in ["", "P"] {
        for procedure in &procedures {
            let Some(generic) = generic_name(procedure, &procedures) else { continue };
            let name = format!("{prefix}{}", procedure.function.name);
            text += &if procedure.has_short_form() {
                let specific = format!("{name}{}", procedure.suffix());
                let [short, ordinary] =
                    ["_short", ""].map(|ending| body(procedure, &format!("{specific}{ending}"), false));
                format!("interface {name}\n#if SHORT_REALS\n{short}#else\n{ordinary}#endif\nend interface\n")
            } else if binding == Binding::F08 {
                let body = body(procedure, &format!("{name}{}", procedure.suffix()), true);
                format!("interface {prefix}{generic}\n{body}end interface\n")
            } else if procedure.has(&Type::Pointer) {
                let bodies = body(procedure, &name, false) + &body(procedure, &format!("{name}_cptr"), true);
                format!("interface {name}\n{bodies}end interface\n")
            } else if procedure.has(&Type::Choice) {
                format!("#if ANY_TYPE\ninterface\n{}end interface\n#endif\n", body(procedure, &name, false))
            } else {
                format!("interface\n{}end interface\n", body(procedure, &name, false))
            };
        }
    }
    text
}

/// A large-count form shares the name of the ordinary one where the kinds of the arguments tell them apart.
/// If only a callback differs, it has its own name. If nothing does, it is left out.
fn generic_name<'a>(procedure: &'a Procedure, all: &[Procedure]) -> Option<&'a str> {
    let name = procedure.function.name.as_str();
    let Some(stem) = name.strip_suffix("_c") else { return Some(name) };
    let widths =
        |of: &Procedure| of.dummies().map(|(_, dummy)| matches!(dummy, Type::Wide(_))).collect::<Vec<_>>();
    if all.iter().all(|other| other.function.name != stem || widths(other) != widths(procedure)) {
        return Some(stem);
    }
    procedure.dummies().any(|(_, dummy)| matches!(dummy, Type::Procedure(_))).then_some(name)
}

fn body(procedure: &Procedure, name: &str, with_c_ptr: bool) -> String {
    let mut keywords: Vec<&str> =
        procedure.dummies().map(|(argument, _)| procedure.keyword(argument)).collect();
    let mut lines: Vec<String> = Vec::new();
    if with_c_ptr && procedure.has(&Type::Pointer) {
        lines.push("use, intrinsic :: iso_c_binding, only: c_ptr".into());
    }
    lines.push("import".into());
    lines.extend(
        procedure.dummies().map(|(argument, dummy)| declaration(procedure, argument, dummy, with_c_ptr)),
    );
    if procedure.has_ierror() {
        keywords.push("ierror");
        let attributes = if procedure.binding == Binding::F08 { ", optional, intent(out)" } else { "" };
        lines.push(format!("integer(MPI_INTEGER_KIND){attributes} :: ierror"));
    }
    let unit = match procedure.function.ending {
        Ending::Value(c_type) => {
            lines.push(format!(
                "{} :: {name}",
                if c_type == "double" { "real(selected_real_kind(15))" } else { "integer(MPI_ADDRESS_KIND)" }
            ));
            "function"
        }
        _ => "subroutine",
    };
    // A line has at most 132 characters.
    let keywords: Vec<String> = keywords.chunks(4).map(|few| few.join(", ")).collect();
    format!("  {unit} {name}({})\n    {}\n  end {unit}\n", keywords.join(", &\n      "), lines.join("\n    "))
}

fn declaration(procedure: &Procedure, argument: &Argument, dummy: &Type, with_c_ptr: bool) -> String {
    let (name, is_f08) = (procedure.keyword(argument), procedure.binding == Binding::F08);
    let base = match dummy {
        Type::Procedure(interface) if is_f08 => return format!("procedure({interface}) :: {name}"),
        Type::Procedure(_) => return format!("external :: {name}"),
        Type::Handle(handle) if is_f08 => format!("type({handle})"),
        Type::Integer | Type::Handle(_) | Type::Status(false) => "integer(MPI_INTEGER_KIND)".into(),
        Type::Wide(kind) => format!("integer({kind})"),
        Type::Logical => "logical(MPI_INTEGER_KIND)".into(),
        Type::Text => "character(len=*)".into(),
        Type::Status(true) => "type(MPI_Status)".into(),
        Type::Pointer if with_c_ptr => "type(c_ptr)".into(),
        Type::Pointer => "integer(MPI_ADDRESS_KIND)".into(),
        Type::Choice if is_f08 => "type(*)".into(),
        Type::Choice => format!("@UNCHECKED@ {name}\n    @ANY@"),
    };
    let shape = match (dummy, argument.parameter.role.as_str()) {
        (Type::Choice, _) if is_f08 => "(..)",
        (Type::Status(false), "OutStatuses") => "(MPI_STATUS_SIZE, *)",
        (Type::Status(false), _) => "(MPI_STATUS_SIZE)",
        (_, "Ranges") => "(3, *)",
        (_, "Argvs") => "(count, *)",
        _ if argument.is_array() || *dummy == Type::Choice => "(*)",
        _ => "",
    };
    // Outputs have no intent: the compiler would drop the values of those that a call leaves alone.
    // An address that is taken is written through later, and the compiler must not assume otherwise.
    let intent = if argument.is_input() && name != "location" { ", intent(in)" } else { "" };
    let outlives_call = is_f08 && *dummy == Type::Choice && !is_blocking(procedure);
    format!("{base}{intent}{} :: {name}{shape}", if outlives_call { ", asynchronous" } else { "" })
}

fn is_blocking(procedure: &Procedure) -> bool {
    let is_staged = |argument| section(procedure, argument).is_none_or(|section| section == Section::Staged);
    !procedure.has_request() && procedure.arguments.iter().all(is_staged)
}
