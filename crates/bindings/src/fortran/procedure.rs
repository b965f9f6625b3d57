//! Which functions Fortran has, and what their dummy arguments are.

use crate::Abi;
use crate::declarations::{Ending, Function};
use crate::roles::{CParameter, HANDLES, Parameter};

/// These left the standard before `mpi_f08` came. They have a plain `INTEGER` where C has an address.
const FROM_MPI_1: &[&str] = &[
    "MPI_Address",
    "MPI_Attr_delete",
    "MPI_Attr_get",
    "MPI_Attr_put",
    "MPI_Errhandler_create",
    "MPI_Errhandler_get",
    "MPI_Errhandler_set",
    "MPI_Keyval_create",
    "MPI_Keyval_free",
    "MPI_Type_extent",
    "MPI_Type_hindexed",
    "MPI_Type_hvector",
    "MPI_Type_lb",
    "MPI_Type_struct",
    "MPI_Type_ub",
];

/// How the names of Rankwire's own extensions begin. Fortran has them as it has the standard's functions.
const OWN_EXTENSIONS: &[&str] = &["MPIX_Checkpoint_", "MPIX_Exact_sum"];

const ONLY_IN_C: &[&str] = &[
    "MPI_Status_c2f",
    "MPI_Status_f2c",
    "MPI_Status_c2f08",
    "MPI_Status_f082c",
    "MPI_Psend_init_c",
    "MPI_Precv_init_c",
];

/// Keyword arguments must have the standard's names. These are the ends of the functions' names, and the
/// names in C and in Fortran.
const KEYWORDS: &[(&str, &str, &str)] = &[
    ("", "indx", "index"),
    ("gatherv", "recvdispls", "displs"),
    ("scatterv", "senddispls", "displs"),
    ("alltoallv", "recvdispls", "rdispls"),
    ("alltoallv", "senddispls", "sdispls"),
    ("_pack", "intype", "datatype"),
    ("_unpack", "outtype", "datatype"),
    ("mpi_keyval_create", "comm_copy_attr_fn", "copy_fn"),
    ("mpi_keyval_create", "comm_delete_attr_fn", "delete_fn"),
    ("mpi_keyval_create", "comm_keyval", "keyval"),
    ("mpi_keyval_free", "comm_keyval", "keyval"),
];

/// The expression for whether the caller is the root of a spawn.
pub const AT_ROOT: &str = "is_root(f_comm, f_root)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// `mpif.h` and `use mpi`.
    Classic,
    F08,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Type {
    Integer,
    /// An integer of 64 bits, with the name of its kind.
    Wide(&'static str),
    Logical,
    Text,
    /// With its name in C.
    Handle(&'static str),
    /// Whether it is the derived type, and not an array of integers.
    Status(bool),
    /// A buffer of any type.
    Choice,
    /// An address that the call gives back.
    Pointer,
    /// With the name of its interface.
    Procedure(String),
}

/// One parameter in C, as Fortran sees it.
pub struct Argument<'a> {
    pub parameter: &'a Parameter,
    pub c: &'a CParameter,
    /// `None` if Fortran has no such argument.
    pub dummy: Option<Type>,
}

impl Argument<'_> {
    pub fn is_by_value(&self) -> bool {
        !self.c.rust_type.starts_with('*')
    }

    pub fn is_array(&self) -> bool {
        self.c.declaration.contains('[') || self.parameter.role == "OutStatuses"
    }

    pub fn is_input(&self) -> bool {
        self.is_by_value()
            || self.c.declaration.starts_with("const ")
            || matches!(self.parameter.role.as_str(), "Argv" | "Argvs" | "Ranges")
            || self.parameter.role == "Address" && matches!(self.dummy, Some(Type::Integer | Type::Wide(_)))
    }
}

pub struct Procedure<'a> {
    pub function: &'a Function,
    pub abi: Abi,
    pub binding: Binding,
    pub arguments: Vec<Argument<'a>>,
}

pub fn all(functions: &[Function], abi: Abi, binding: Binding) -> impl Iterator<Item = Procedure<'_>> {
    // Open MPI has no large-count forms.
    let functions =
        functions.iter().filter(move |function| abi != Abi::OpenMpi || !function.name.ends_with("_c"));
    functions.filter(move |function| exists(function, binding)).map(move |function| {
        let arguments = function.parameters.iter().flat_map(|parameter| {
            parameter.c.iter().map(move |c| Argument {
                parameter,
                c,
                dummy: dummy(function, binding, parameter, c),
            })
        });
        Procedure { function, abi, binding, arguments: arguments.collect() }
    })
}

fn exists(function: &Function, binding: Binding) -> bool {
    let name = function.name.as_str();
    if name.starts_with("MPIX_") && !OWN_EXTENSIONS.iter().any(|start| name.starts_with(start)) {
        let is_plain =
            |c: &CParameter| c.c_type == "int" || HANDLES.iter().any(|handle| handle.c_type == c.c_type);
        return match function.ending {
            Ending::Status => function.c_parameters().all(is_plain),
            Ending::Plan(..) => true,
            Ending::Value(_) => false,
        };
    }
    let is_in_binding = match binding {
        Binding::Classic => !name.ends_with("_c"),
        Binding::F08 => !FROM_MPI_1.contains(&name),
    };
    is_in_binding && !name.starts_with("MPI_T_") && !ONLY_IN_C.contains(&name)
}

fn dummy(function: &Function, binding: Binding, parameter: &Parameter, c: &CParameter) -> Option<Type> {
    let address = if FROM_MPI_1.contains(&function.name.as_str()) {
        Type::Integer
    } else {
        Type::Wide("MPI_ADDRESS_KIND")
    };
    if matches!(function.name.as_str(), "MPI_Init" | "MPI_Init_thread" | "MPI_Info_create_env")
        && c.name.starts_with("arg")
    {
        return None;
    }
    Some(match (c.c_type.as_str(), c.name.as_str()) {
        ("void", "attribute_val" | "extra_state") | ("MPI_Aint", _) => address,
        ("void", "logical_true" | "logical_false") => Type::Logical,
        ("void", "buffer_addr") if binding == Binding::Classic => Type::Choice,
        ("void", _) if parameter.role == "OutAddress" => Type::Pointer,
        ("void", _) => Type::Choice,
        ("int", _) if parameter.role == "Flag" => Type::Logical,
        ("int", _) => Type::Integer,
        ("MPI_Count", _) => Type::Wide("MPI_COUNT_KIND"),
        ("MPI_Offset", _) => Type::Wide("MPI_OFFSET_KIND"),
        ("char", _) => Type::Text,
        ("MPI_Status", _) => Type::Status(binding == Binding::F08),
        ("MPI_Fint", _) => Type::Status(false),
        ("MPI_F08_status", _) => Type::Status(true),
        (other, _) => match HANDLES.iter().find(|handle| handle.c_type == other) {
            Some(handle) => Type::Handle(handle.c_type),
            None => Type::Procedure(other.to_string()),
        },
    })
}

impl Procedure<'_> {
    pub fn dummies(&self) -> impl Iterator<Item = (&Argument<'_>, &Type)> {
        self.arguments.iter().filter_map(|argument| Some((argument, argument.dummy.as_ref()?)))
    }

    pub fn has(&self, wanted: &Type) -> bool {
        self.dummies().any(|(_, dummy)| dummy == wanted)
    }

    pub fn has_ierror(&self) -> bool {
        !matches!(self.function.ending, Ending::Value(_)) && self.function.name != "MPI_Pcontrol"
    }

    pub fn is_from_mpi_1(&self) -> bool {
        FROM_MPI_1.contains(&self.function.name.as_str())
    }

    pub fn has_request(&self) -> bool {
        self.arguments.iter().any(|argument| argument.c.name == "request")
    }

    /// Whether buffers come with array descriptors.
    pub fn takes_descriptors(&self) -> bool {
        self.binding == Binding::F08 && self.abi != Abi::OpenMpi
    }

    /// Whether it has a second form, for compilers that have reals of two bytes.
    pub fn has_short_form(&self) -> bool {
        self.abi != Abi::OpenMpi
            && matches!(
                self.function.name.as_str(),
                "MPI_Type_create_f90_real" | "MPI_Type_create_f90_complex"
            )
    }

    /// What follows the function's name in that of the specific procedure.
    pub fn suffix(&self) -> &'static str {
        match self.binding {
            Binding::Classic => "",
            Binding::F08 if self.takes_descriptors() && self.has(&Type::Choice) => "_f08ts",
            Binding::F08 => "_f08",
        }
    }

    pub fn keyword<'a>(&self, argument: &'a Argument) -> &'a str {
        let name = self.function.name.trim_end_matches("_c").to_lowercase();
        let stems = [name.as_str(), name.trim_end_matches("_init")];
        let applies = |ending: &str| stems.iter().any(|stem| stem.ends_with(ending));
        let found = KEYWORDS.iter().find(|(ending, c, _)| *c == argument.c.name && applies(ending));
        found.map_or(&argument.c.name, |(_, _, keyword)| keyword)
    }
}
