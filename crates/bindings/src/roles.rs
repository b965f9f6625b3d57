//! The roles that a parameter can have: its parameters in C, and the function that checks them.
//!
//! In a C type, `COUNT`, `DISP` and `EXTENT` stand for the types that differ in the large-count form.

/// A kind of handle.
pub struct Handle {
    /// As in `MPI_Type_c2f`.
    pub stem: &'static str,
    pub c_type: &'static str,
}

const fn handle(stem: &'static str, c_type: &'static str) -> Handle {
    Handle { stem, c_type }
}

pub const HANDLES: &[Handle] = &[
    handle("Comm", "MPI_Comm"),
    handle("Group", "MPI_Group"),
    handle("Type", "MPI_Datatype"),
    handle("Op", "MPI_Op"),
    handle("Errhandler", "MPI_Errhandler"),
    handle("Request", "MPI_Request"),
    handle("Message", "MPI_Message"),
    handle("Info", "MPI_Info"),
    handle("Win", "MPI_Win"),
    handle("Session", "MPI_Session"),
    handle("File", "MPI_File"),
];

/// Roles that are one integer or handle, with their C type. Each can also stand in a `WRAPPERS`.
/// `roles::ROLE_NAME` in libmpi, in snake case, checks it.
const SCALARS: &[(&str, &str)] = &[
    ("Int", "int"),
    ("Flag", "int"),
    ("Size", "int"),
    ("Length", "int"),
    ("Count", "COUNT"),
    ("RawCount", "COUNT"),
    ("Displacement", "DISP"),
    ("Extent", "EXTENT"),
    ("Aint", "MPI_Aint"),
    ("BigCount", "MPI_Count"),
    ("Tag", "int"),
    ("RecvTag", "int"),
    ("Dest", "int"),
    ("Source", "int"),
    ("Root", "int"),
    ("Rank", "int"),
    ("Keyval", "int"),
    ("Comm", "MPI_Comm"),
    ("IntraComm", "MPI_Comm"),
    ("InterComm", "MPI_Comm"),
    ("CommOrNull", "MPI_Comm"),
    ("RawComm", "MPI_Comm"),
    ("MaybeUnfinishedComm", "MPI_Comm"),
    ("Group", "MPI_Group"),
    ("Type", "MPI_Datatype"),
    ("TypeOrNull", "MPI_Datatype"),
    ("CommittedType", "MPI_Datatype"),
    ("Op", "MPI_Op"),
    ("Errhandler", "MPI_Errhandler"),
    ("Request", "MPI_Request"),
    ("Message", "MPI_Message"),
    ("Info", "MPI_Info"),
    ("Hints", "MPI_Info"),
    ("RawInfo", "MPI_Info"),
    ("RawType", "MPI_Datatype"),
    ("Offset", "MPI_Offset"),
    ("FirstErrhandler", "MPI_Errhandler"),
    ("Session", "MPI_Session"),
    ("Win", "MPI_Win"),
    ("WinOrNull", "MPI_Win"),
    ("Target", "int"),
    ("File", "MPI_File"),
    ("FileOrNull", "MPI_File"),
    ("RawGroup", "MPI_Group"),
    ("RootRank", "int"),
    ("ToolEnum", "MPI_T_enum"),
    ("CvarHandle", "MPI_T_cvar_handle"),
    ("PvarHandle", "MPI_T_pvar_handle"),
    ("PvarSession", "MPI_T_pvar_session"),
    ("EventRegistration", "MPI_T_event_registration"),
    ("EventInstance", "MPI_T_event_instance"),
    ("CallbackSafety", "MPI_T_cb_safety"),
    ("SourceOrder", "MPI_T_source_order"),
    ("SignedCount", "MPI_Count"),
    ("RequestClass", "MPIX_Grequest_class"),
    ("Stream", "MPIX_Stream"),
    ("AsyncThing", "MPIX_Async_thing"),
    ("Pointer", "void *"),
];

/// Roles that are checked against the call's communicator or window.
const RANKS: &[&str] = &["Dest", "Source", "Root", "RootRank", "Rank", "Target"];

/// The roles whose object's error handler applies. They are checked first.
const OWNERS: &[&str] = &[
    "MaybeUnfinishedComm",
    "Comm",
    "IntraComm",
    "InterComm",
    "CommOrNull",
    "Win",
    "WinOrNull",
    "File",
    "FileOrNull",
    "Session",
    "FirstErrhandler",
];

/// Pointers to scalars, such as `Out<Flag>`. `$` is the scalar's C type and `@` the parameter's name.
const WRAPPERS: &[(&str, &str)] =
    &[("Out", "$ *@"), ("Maybe", "$ *@"), ("InOut", "$ *@"), ("Array", "const $ @[]"), ("OutArray", "$ @[]")];

/// All other roles. `@` is the parameter's name, and `%` that name without its `buf`, `buffer` or `addr`.
const OTHERS: &[(&str, &[&str])] = &[
    ("Form", &[]),
    ("Address", &["void *@"]),
    ("ConstAddress", &["const void *@"]),
    ("OutAddress", &["void *@"]),
    ("SendBuffer", &["const void *@", "COUNT %count", "MPI_Datatype %type"]),
    ("RecvBuffer", &["void *@", "COUNT %count", "MPI_Datatype %type"]),
    ("SendPart", &["const void *@", "COUNT %count", "MPI_Datatype %type"]),
    ("RecvPart", &["void *@", "COUNT %count", "MPI_Datatype %type"]),
    ("SendParts", &["const void *@", "const COUNT %counts[]", "const DISP %displs[]", "MPI_Datatype %type"]),
    ("RecvParts", &["void *@", "const COUNT %counts[]", "const DISP %displs[]", "MPI_Datatype %type"]),
    ("Text", &["const char *@"]),
    ("OutText", &["char *@"]),
    ("Status", &["const MPI_Status *@"]),
    ("InOutStatus", &["MPI_Status *@"]),
    ("OutStatus", &["MPI_Status *@"]),
    ("OutStatuses", &["MPI_Status *@"]),
    ("FortranStatus", &["const MPI_Fint *@"]),
    ("OutFortranStatus", &["MPI_Fint *@"]),
    ("F08Status", &["const MPI_F08_status *@"]),
    ("OutF08Status", &["MPI_F08_status *@"]),
    ("Ranges", &["int @[][3]"]),
    ("UnusedArgc", &["int *@"]),
    ("UnusedArgv", &["char ***@"]),
    ("Argv", &["char *@[]"]),
    ("Argvs", &["char **@[]"]),
    ("RawText", &["const char *@"]),
    ("Tools", &[]),
    ("OutName", &["char *@", "int *@_len"]),
    ("MaybeLength", &["int *@"]),
    ("BoundComm", &["void *@"]),
    ("OutPairs", &["MPIX_Iov *@"]),
];

/// Roles that are a pointer to a function, with the C type of that function.
const CALLBACKS: &[(&str, &str)] = &[
    ("CommCopyFn", "MPI_Comm_copy_attr_function"),
    ("CommDeleteFn", "MPI_Comm_delete_attr_function"),
    ("TypeCopyFn", "MPI_Type_copy_attr_function"),
    ("TypeDeleteFn", "MPI_Type_delete_attr_function"),
    ("CommErrorFn", "MPI_Comm_errhandler_function"),
    ("WinCopyFn", "MPI_Win_copy_attr_function"),
    ("WinDeleteFn", "MPI_Win_delete_attr_function"),
    ("WinErrorFn", "MPI_Win_errhandler_function"),
    ("FileErrorFn", "MPI_File_errhandler_function"),
    ("SessionErrorFn", "MPI_Session_errhandler_function"),
    ("ConversionFn", "CONVERSION_FUNCTION"),
    ("FileExtentFn", "MPI_Datarep_extent_function"),
    ("UserFn", "USER_FUNCTION"),
    ("QueryFn", "MPI_Grequest_query_function"),
    ("FreeFn", "MPI_Grequest_free_function"),
    ("CancelFn", "MPI_Grequest_cancel_function"),
    ("EventFn", "MPI_T_event_cb_function"),
    ("EventFreeFn", "MPI_T_event_free_cb_function"),
    ("EventDroppedFn", "MPI_T_event_dropped_cb_function"),
    ("PollFn", "MPIX_Grequest_poll_function"),
    ("WaitFn", "MPIX_Grequest_wait_function"),
    ("AsyncPollFn", "MPIX_Async_poll_function"),
    ("DestructorFn", "MPIX_Destructor_function"),
    ("StatefulUserFn", "MPIX_User_function_x"),
    ("StatefulCommErrorFn", "MPIX_Comm_errhandler_function_x"),
    ("StatefulWinErrorFn", "MPIX_Win_errhandler_function_x"),
    ("StatefulFileErrorFn", "MPIX_File_errhandler_function_x"),
    ("StatefulSessionErrorFn", "MPIX_Session_errhandler_function_x"),
];

/// What each placeholder is in the ordinary and in the large-count form.
const WIDTHS: &[(&str, &str, &str)] = &[
    ("COUNT", "int", "MPI_Count"),
    ("DISP", "int", "MPI_Aint"),
    ("EXTENT", "MPI_Aint", "MPI_Count"),
    ("USER_FUNCTION", "MPI_User_function", "MPI_User_function_c"),
    ("CONVERSION_FUNCTION", "MPI_Datarep_conversion_function", "MPI_Datarep_conversion_function_c"),
];

/// One parameter in C.
#[derive(Clone, PartialEq)]
pub struct CParameter {
    pub name: String,
    /// With the name.
    pub declaration: String,
    /// Without `const`, stars and brackets.
    pub c_type: String,
    pub rust_type: String,
}

/// One parameter of a declaration, in one form.
#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    /// For a wrapper, the role inside it.
    pub role: String,
    pub c: Vec<CParameter>,
    /// A Rust expression over the C parameters, of type `Result<Role>`.
    pub check: String,
    pub is_owner: bool,
}

/// The Rust type of a C integer or handle.
pub fn rust_type(c_type: &str) -> Option<&'static str> {
    match c_type {
        "int"
        | "MPI_Fint"
        | "MPI_T_cb_safety"
        | "MPI_T_source_order"
        | "MPIX_Grequest_class"
        | "MPIX_Stream" => Some("i32"),
        "MPI_Aint" | "MPI_Count" | "MPI_Offset" => Some("i64"),
        "double" => Some("f64"),
        "MPI_File" => Some("u64"),
        "MPIX_Async_thing" | "void *" => Some("usize"),
        _ if c_type.starts_with("MPI_T_") && !c_type.ends_with("_function") => Some("usize"),
        _ => HANDLES.iter().any(|handle| handle.c_type == c_type).then_some("RawHandle"),
    }
}

pub fn scalar_c_type(role: &str) -> Option<&'static str> {
    lookup(SCALARS, role)
}

fn lookup<T: Copy>(table: &[(&str, T)], role: &str) -> Option<T> {
    table.iter().find_map(|&(name, entry)| (name == role).then_some(entry))
}

fn snake_case(role: &str) -> String {
    let letter = |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    // Raw, for one of them is `type`.
    "r#".chars().chain(role.chars().flat_map(letter).skip(1)).collect()
}

fn c_parameter(template: &str, name: &str, large: bool) -> CParameter {
    let stem = name.trim_end_matches("fer").trim_end_matches("buf").trim_end_matches("addr");
    let template = if stem.is_empty() || stem.ends_with('_') {
        template.replace("%type", "%datatype")
    } else {
        template.to_string()
    };
    let mut declaration = template.replace('@', name).replace('%', stem);
    for &(placeholder, ordinary, wide) in WIDTHS {
        declaration = declaration.replace(placeholder, if large { wide } else { ordinary });
    }
    let words: Vec<&str> = declaration.split([' ', '*', '[']).filter(|word| !word.is_empty()).collect();
    let (c_type, name) = if words[0] == "const" { (words[1], words[2]) } else { (words[0], words[1]) };
    let rust_type = match rust_type(c_type) {
        Some(scalar) if !declaration.contains(['*', '[']) => scalar.to_string(),
        pointee => format!("*mut {}", pointee.unwrap_or("u8")),
    };
    CParameter { name: name.to_string(), c_type: c_type.to_string(), rust_type, declaration }
}

/// `inner` is the scalar in a wrapper. Returns `None` for an unknown role.
pub fn parameter(name: &str, role: &str, inner: Option<&str>, large: bool) -> Option<Parameter> {
    let mut checker = snake_case(role);
    let mut extra = None;
    let templates: Vec<String> = if let Some(inner) = inner {
        extra = Some(format!("roles::{}", snake_case(inner))).filter(|_| !matches!(role, "Out" | "Maybe"));
        if (role, inner) == ("Out", "Comm") {
            checker = "new_comm".to_string();
        }
        vec![lookup(WRAPPERS, role)?.replace('$', scalar_c_type(inner)?)]
    } else if let Some(c_type) = scalar_c_type(role) {
        extra = RANKS.contains(&role).then(|| "&owner".to_string());
        vec![format!("{c_type} @")]
    } else if let Some(function) = lookup(CALLBACKS, role) {
        checker = "callback".to_string();
        vec![format!("{function} *@")]
    } else {
        extra = match role {
            "Form" => Some(large.to_string()),
            // It depends on the next parameter, so the entry point fills it in.
            "SendBuffer" | "RecvBuffer" => Some("IS_DOUBTFUL".to_string()),
            _ => None,
        };
        lookup(OTHERS, role)?.iter().map(|template| template.to_string()).collect()
    };
    let c: Vec<CParameter> = templates.iter().map(|template| c_parameter(template, name, large)).collect();
    let argument = |CParameter { name, rust_type, .. }: &CParameter| {
        let widen = if rust_type.starts_with('*') { "" } else { " as i64" };
        format!("Arg {{ value: c_{name}{widen}, name: \"{name}\" }}")
    };
    let arguments: Vec<String> = c.iter().map(argument).chain(extra).collect();
    let check = format!("roles::{checker}({})", arguments.join(", "));
    let is_owner = inner.is_none() && OWNERS.contains(&role);
    Some(Parameter { name: name.to_string(), role: inner.unwrap_or(role).to_string(), c, check, is_owner })
}
