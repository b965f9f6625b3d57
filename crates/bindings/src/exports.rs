//! Writing the entry points. Each checks its arguments, calls the declaration and raises its error.

use crate::constants::first_of_kind;
use crate::declarations::{Ending, Function};
use crate::recording;
use crate::roles::{CParameter, HANDLES, rust_type};

/// The calls that have a function in the library's `shortcuts`.
const SHORTCUTS: [&str; 9] = [
    "MPI_Send",
    "MPI_Isend",
    "MPI_Recv",
    "MPI_Irecv",
    "MPI_Allreduce",
    "MPI_Put",
    "MPI_Get",
    "MPI_Accumulate",
    "MPI_Fetch_and_op",
];

/// The same for `shortcuts::local`.
const LOCAL_SHORTCUTS: [&str; 6] =
    ["MPI_Comm_rank", "MPI_Comm_size", "MPI_Comm_get_attr", "MPI_Type_size", "MPI_Pack", "MPI_Unpack"];

/// A call with one of these roles may copy data, or end what has.
const MOVE_DATA: [&str; 11] = [
    "Address",
    "ConstAddress",
    "SendBuffer",
    "RecvBuffer",
    "SendPart",
    "RecvPart",
    "SendParts",
    "RecvParts",
    "Request",
    "Win",
    "File",
];

pub fn write(functions: &[Function]) -> String {
    functions.iter().map(entry_point).chain(conversions()).collect()
}

const EXPORT: &str = "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn ";

/// A table of these entry points. A linker takes from a Rust library only what the program refers to, and the C
/// libraries that call them come too late on its command line.
pub fn keep_linked(entry_points: &str) -> String {
    let names = entry_points.split(EXPORT).skip(1).filter_map(|rest| rest.split('(').next());
    let entries: String = names.map(|name| format!("{name} as *const (), ")).collect();
    format!("#[used]\nstatic mut KEPT: &[*const ()] = &[{entries}];\n")
}

/// Both names get the same body, which the compiler merges. Calling one from the other would show
/// a profiler a call that the program never made.
fn both_names(name: &str, parameters: &str, returned: &str, body: &str) -> String {
    let export = |prefix| format!("{EXPORT}{prefix}{name}({parameters}) -> {returned} {{ {body} }}\n");
    export("") + &export("P")
}

fn entry_point(function: &Function) -> String {
    let Function { name, body, parameters, ending, is_hot } = function;
    let join = |words: Vec<String>| words.join(", ");
    let declared = join(function.c_parameters().map(|c| format!("c_{}: {}", c.name, c.rust_type)).collect());
    let passed = join(function.c_parameters().map(|c| format!("c_{}", c.name)).collect());
    let returned = rust_type(function.c_return_type()).expect("a scalar");

    let owner = parameters.iter().position(|parameter| parameter.is_owner);
    let local = |index| if Some(index) == owner { "owner".to_string() } else { format!("arg{index}") };
    let order = owner.into_iter().chain((0..parameters.len()).filter(|&index| Some(index) != owner));
    let check = |index: usize| {
        let peer = parameters.get(index + 1).filter(|next| matches!(next.role.as_str(), "Dest" | "Source"));
        // The memory of a persistent request has to be there only once that is started.
        let is_doubtful = match peer.filter(|_| !name.contains("_init")) {
            Some(peer) => format!("c_{} == crate::abi::MPI_PROC_NULL", peer.name),
            // The peers of these are in a message or a topology.
            None => "true".to_string(),
        };
        format!("let {} = {}?;\n", local(index), parameters[index].check.replace("IS_DOUBTFUL", &is_doubtful))
    };
    let checks = equality(function) + &order.map(check).collect::<String>();
    let locals = |range: std::ops::Range<usize>| join(range.map(local).collect());
    let call = match *ending {
        Ending::Status => format!("{body}({})", locals(0..parameters.len())),
        Ending::Value(_) => format!("Result::Ok({body}({}))", locals(0..parameters.len())),
        Ending::Plan(form, extra) => {
            let own = parameters.len() - extra;
            format!(
                "collective_forms::{form}({body}({})?, &owner, {})",
                locals(0..own).replace("owner", "owner.clone()"),
                locals(own..parameters.len())
            )
        }
    };
    let moves_data = matches!(ending, Ending::Plan(..))
        || parameters.iter().any(|parameter| MOVE_DATA.contains(&parameter.role.as_str()));
    let may_fail = !matches!(ending, Ending::Value(_)) && !name.starts_with("MPI_T_");
    let call = if moves_data && may_fail { format!("crate::process::check_gpu({call})") } else { call };
    let culprit =
        owner.map_or("None".to_string(), |index| format!("Some(c_{} as u32)", parameters[index].name));
    let failure = match name.starts_with("MPI_T_") {
        true => "error.code.unwrap_or(crate::abi::MPI_T_ERR_INVALID)".to_string(),
        false => format!("raise(error, \"{name}\", {culprit})"),
    };
    let success = if let Ending::Value(_) = ending { "Ok(value) => value as _" } else { "Ok(()) => 0" };
    let has_shortcut = SHORTCUTS.contains(&name.as_str()) || LOCAL_SHORTCUTS.contains(&name.as_str());
    // Inlining it compiles it three times: under both names, and for recording.
    let is_inlined = (*is_hot || matches!(ending, Ending::Value(_))) && !has_shortcut;
    let shared = format!(
        "#[inline({})]\nunsafe extern \"C\" fn call_{name}({declared}) -> {returned} {{\n\
         match attempt(#[inline(always)] || unsafe {{\n{checks}{call}\n}}) {{\n\
         {success},\nErr(error) => {failure} as _,\n}}\n}}\n",
        if is_inlined { "always" } else { "never" }
    );
    let (recorded, turn) = recording::copy(function, &declared, &passed);
    let general = format!("unsafe {{ call_{name}({passed}) }}");
    // From here on, a handle that is passed by value is the library's own number.
    let inward = |c: &CParameter| {
        format!("let c_{0} = unsafe {{ abi::inward(c_{0} as u64) }} as {1}; ", c.name, c.rust_type)
    };
    let is_handle = |c: &&CParameter| matches!(c.rust_type.as_str(), "RawHandle" | "u64");
    let inward: String = function.c_parameters().filter(is_handle).map(inward).collect();
    if !has_shortcut {
        let general = if is_inlined { general } else { format!("recorder::keep_frame({general})") };
        return shared + &recorded + &both_names(name, &declared, returned, &(inward + &turn + &general));
    }
    let takes_buffers =
        SHORTCUTS.contains(&name.as_str()) || matches!(name.as_str(), "MPI_Pack" | "MPI_Unpack");
    let shortcut = |looks: bool, otherwise: &str| {
        let looks = if takes_buffers { format!("::<{looks}>") } else { String::new() };
        format!(
            "match unsafe {{ shortcuts::{name}{looks}({passed}) }} {{\n\
             Some(Ok(())) => 0,\nSome(Err(error)) => {failure},\nNone => {otherwise},\n}}"
        )
    };
    let (mut again, mut turn) = (String::new(), turn);
    if takes_buffers {
        again = format!(
            "#[inline(never)]\nunsafe extern \"C\" fn looking_{name}({declared}) -> i32 {{ {} }}\n",
            shortcut(true, &general)
        );
        turn +=
            &format!("if rankwire_gpu::needs_a_look(1) {{ return unsafe {{ looking_{name}({passed}) }}; }} ");
    }
    // The cold step between them gives the shortcut the registers, and leaves the general path optimised.
    let declined = format!(
        "#[cold]\n#[inline(never)]\nunsafe extern \"C\" fn declined_{name}({declared}) -> i32 {{ {turn}{general} }}\n"
    );
    let body = shortcut(false, &format!("recorder::keep_frame(unsafe {{ declined_{name}({passed}) }})"));
    shared + &recorded + &again + &declined + &both_names(name, &declared, returned, &(inward + &body))
}

/// The statement with which two reductions turn aside for `MPIX_EQUAL`, whose result has another type than its data.
fn equality(function: &Function) -> String {
    let root = match function.name.trim_end_matches("_c") {
        "MPI_Reduce" => "Some(c_root)",
        "MPI_Allreduce" => "None",
        _ => return String::new(),
    };
    let [sendbuf, recvbuf] = [0, 1].map(|index| &function.parameters[index].check);
    format!(
        "use api::extensions::equal;\nif equal::is_it(c_op as u32) {{\n\
         return crate::process::check_gpu(equal::reduce({sendbuf}?, {recvbuf}?, (c_count as i64, c_datatype as u32), {root}, c_comm as u32));\n}}\n"
    )
}

fn conversions() -> impl Iterator<Item = String> {
    HANDLES.iter().flat_map(|handle| {
        let (raw, first) = (rust_type(handle.c_type).expect("a handle"), first_of_kind(handle.c_type));
        let to = "abi::to_fortran(unsafe { abi::inward(handle as u64) })".to_string();
        let from = format!("abi::outward(abi::from_fortran(handle, {first})) as _");
        let directions = [
            ("c2f", raw, "i32", &to),
            ("toint", raw, "i32", &to),
            ("f2c", "i32", raw, &from),
            ("fromint", "i32", raw, &from),
        ];
        directions.map(|(suffix, from, to, body)| {
            both_names(&format!("MPI_{}_{suffix}", handle.stem), &format!("handle: {from}"), to, body)
        })
    })
}
