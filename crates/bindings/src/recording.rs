//! Writing the copy of an entry point that runs under `mpiexec -profile`, `-trace`, `-report` or `-strict`.
//!
//! The roles of a function's parameters say what it sends, receives or completes.

use crate::checking;
use crate::declarations::{Ending, Function};
use crate::roles::{CParameter, Parameter};

const STARTS: &[&str] = &["MPI_Init", "MPI_Init_thread", "MPI_Session_init"];
const COMMUNICATORS: &[&str] = &["Comm", "IntraComm", "InterComm"];
/// How the names begin of the functions that programs call in a loop until something happens.
const POLLS: &[&str] =
    &["MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status", "MPI_Win_test", "MPI_Parrived"];

/// How the names begin of the collective calls that are not declared by a plan. They are those at which programs wait.
const COLLECTIVES: &[&str] = &[
    "MPI_Comm_dup",
    "MPI_Comm_split",
    "MPI_Cart_create",
    "MPI_Cart_sub",
    "MPI_Graph_create",
    "MPI_Dist_graph_create",
    "MPI_Win_create",
    "MPI_Win_allocate",
    "MPI_Win_fence",
    "MPI_Win_free",
    "MPI_File_open",
    "MPI_File_close",
    "MPI_File_sync",
    "MPI_File_set_view",
    "MPI_File_set_size",
    "MPIX_Exact_sum",
];

/// Statements for before the call, and for after one that has done its work.
struct Notes {
    before: String,
    after: String,
}

/// The copy, and the statements with which the entry point turns to it.
pub fn copy(function: &Function, declared: &str, passed: &str) -> (String, String) {
    // These only compute a value, such as the time.
    if let Ending::Value(_) = function.ending {
        return Default::default();
    }
    let name = function.name.as_str();
    let (before, after) = checking::notes(function);
    let mut notes = Notes { before, after };
    notes.before += visit(function);
    // The messages of streams go later, or in contexts of their own.
    if !(name.starts_with("MPIX_Stream_") || name.contains("_enqueue")) {
        for note in [send, receive, completion, meeting, size, others] {
            note(function, &mut notes);
        }
    }
    let Notes { before, after } = notes;
    let is_poll = POLLS.iter().any(|start| name.starts_with(start));
    let comm = function.parameters.iter().find(|each| each.is_owner && COMMUNICATORS.contains(&&*each.role));
    let comm = comm.map_or("None".to_string(), |comm| format!("Some(c_{} as u32)", comm.name));
    let copy = format!(
        "#[cold]\n#[inline(never)]\nunsafe fn recorded_{name}({declared}) -> i32 {{ unsafe {{\n\
         static FUNCTION: recorder::Function = recorder::Function::new(\"{name}\", {is_poll});\n\
         let mut call = recorder::Call::begin(&FUNCTION, {comm});\n{before}\
         let code = call_{name}({passed});\nif call.returned(code) {{\n{after}}}\ncall.end();\ncheck.end();\ncode\n}} }}\n"
    );
    let attach = if STARTS.contains(&name) { "recorder::attach(); " } else { "" };
    let turn = format!(
        "{attach}if recorder::is_on() {{ return recorder::keep_frame(unsafe {{ recorded_{name}({passed}) }}); }} "
    );
    (copy, turn)
}

/// The statement with which a call that may communicate raises the events of `MPI_T` when it returns.
fn visit(function: &Function) -> &'static str {
    let may_communicate = |role: &str| {
        COMMUNICATORS.contains(&role) || matches!(role, "Request" | "Message" | "Win" | "File" | "Stream")
    };
    let is_visit = function.parameters.iter().any(|parameter| may_communicate(&parameter.role))
        || matches!(function.name.as_str(), "MPI_Finalize" | "MPI_Session_finalize");
    if is_visit { "let _visit = listeners::Visit::begin();\n" } else { "" }
}

fn with_role<'a>(function: &'a Function, role: &str) -> Option<&'a Parameter> {
    function.parameters.iter().find(|parameter| parameter.role == role)
}

/// The argument of that name, if there is one.
fn named(function: &Function, name: &str) -> Option<String> {
    function.c_parameters().any(|c| c.name == name).then(|| format!("c_{name}"))
}

fn is_persistent(function: &Function) -> bool {
    function.name.trim_end_matches("_c").ends_with("_init")
}

/// An expression for the length of the data that the function moves, if it moves any.
fn bytes(function: &Function) -> Option<String> {
    let roles = ["SendBuffer", "RecvBuffer", "SendPart", "RecvPart"];
    let (count, datatype) = match roles.into_iter().find_map(|role| with_role(function, role)) {
        Some(buffer) => (format!("c_{} as i64", buffer.c[1].name), format!("c_{}", buffer.c[2].name)),
        None => {
            let of_partitions = |partitions| format!("c_count.saturating_mul({partitions}.into())");
            (named(function, "partitions").map_or("1".into(), of_partitions), named(function, "datatype")?)
        }
    };
    Some(format!("recorder::bytes({count}, {datatype} as u32)"))
}

fn send(function: &Function, notes: &mut Notes) {
    let Some(bytes) = bytes(function) else { return };
    let message = if let Some(target) = with_role(function, "Target") {
        format!("call.access(c_win as u32, c_{}, {bytes})", target.name)
    } else if let (Some(dest), Some(tag)) = (named(function, "dest"), with_role(function, "Tag")) {
        let tag = named(function, "partitions").map_or(format!("Some(c_{})", tag.name), |_| "None".into());
        format!("call.message({dest}, {tag}, {bytes})")
    } else {
        return;
    };
    notes.before += &format!("let message = {message};\n");
    notes.after += &match is_persistent(function) {
        true => "call.planned_send(recorder::request_at(c_request, 0), message);\n".into(),
        false => format!("call.sent(message, {});\n", request(function)),
    };
}

/// An expression for the request that the function has started, if it starts one.
fn request(function: &Function) -> &'static str {
    named(function, "request").map_or("None", |_| "recorder::request_at(c_request, 0)")
}

/// A call that all members of an object make. Neighbours wait only for some, and persistent calls start in any order.
fn meeting(function: &Function, notes: &mut Notes) {
    let name = function.name.trim_end_matches("_c");
    let is_collective = match function.ending {
        Ending::Plan(form, _) => form != "persistent" && !name.contains("eighbor"),
        _ if name.starts_with("MPI_File_") && (name.ends_with("_all") || name.ends_with("_ordered")) => true,
        _ if name.ends_with("_keyval") || name.ends_with("_errhandler") => false,
        _ => name == "MPI_Comm_create" || COLLECTIVES.iter().any(|start| name.starts_with(start)),
    };
    let of_object = |c: &CParameter| {
        let kind = ["MPI_Comm", "MPI_Win", "MPI_File"].into_iter().find(|&kind| kind == c.c_type)?;
        let handle = match c.rust_type.as_str() {
            "*mut u64" => format!("recorder::file_at(c_{})", c.name),
            "*mut RawHandle" => format!("recorder::request_at(c_{}, 0)", c.name),
            _ => format!("Some(c_{} as u32)", c.name),
        };
        Some(format!("members_of_{}({handle})", kind["MPI_".len()..].to_lowercase()))
    };
    let members = match name {
        "MPI_Finalize" => Some("members_of_comm(Some(abi::MPI_COMM_WORLD))".into()),
        _ => function.c_parameters().find_map(of_object).filter(|_| is_collective),
    };
    if let Some(members) = members {
        notes.before += &format!("let members = call.{members};\n");
        notes.after += &format!("call.met(members, {});\n", request(function));
    }
}

fn size(function: &Function, notes: &mut Notes) {
    if let Some(block) = block(function).filter(|_| matches!(function.ending, Ending::Plan(..))) {
        // Beside the root of an inter-communicator, the arguments mean nothing.
        let block =
            named(function, "root").map_or(block.clone(), |_| format!("{block}.filter(|_| c_root >= 0)"));
        notes.after += &match is_persistent(function) {
            true => format!("call.planned_collective({}, {block});\n", request(function)),
            false => format!("call.moved_together({block});\n"),
        };
    } else if with_role(function, "File")
        .and(with_role(function, "SendPart").or(with_role(function, "RecvPart")))
        .is_some()
    {
        notes.after.extend(bytes(function).map(|bytes| format!("call.accessed_file({bytes});\n")));
    }
}

/// An expression for the size of a collective: a rank's operand, or one block.
fn block(function: &Function) -> Option<String> {
    let (has, name) = (|name| named(function, name), function.name.to_lowercase());
    let is_reduction = has("datatype").is_some();
    let side = |side: &str| {
        let datatype = named(function, &format!("{side}type")).or(has("datatype"))?;
        named(function, &format!("{side}count"))
            .map(|count| (format!("c_{side}buf"), format!("{count} as i64, {datatype} as u32")))
    };
    if has("count").is_some() {
        return Some("Some(recorder::bytes(c_count as i64, c_datatype as u32))".into());
    }
    // A scatter's sending side counts only at the root, as a gather's receiving side does.
    let (own, other) =
        if name.contains("scatter") { (side("recv"), side("send")) } else { (side("send"), side("recv")) };
    let Some((buffer, items)) = own else {
        let datatype = has("recvtype").or(has("datatype")).filter(|_| !name.contains("neighbor"))?;
        return Some(format!(
            "recorder::mean_block({}, {datatype} as u32, c_comm as u32, {})",
            has("recvcounts")?,
            !is_reduction
        ));
    };
    let in_place = other.map(|(_, items)| format!(".or_else(|| Some(recorder::bytes({items})))"));
    Some(format!("recorder::block({buffer}, {items}){}", in_place.unwrap_or_default()))
}

/// A matched probe counts as the receive, for that is where the message is matched.
fn receive(function: &Function, notes: &mut Notes) {
    let takes_it = with_role(function, "RecvBuffer").or(with_role(function, "Message"));
    let is_probe = function.name == "MPI_Probe";
    let Some(tag) = with_role(function, "RecvTag").filter(|_| takes_it.is_some() || is_probe) else { return };
    notes.before += &format!("let receive = call.receive(c_source, c_{});\n", tag.name);
    if named(function, "status").is_some() {
        notes.before += "let statuses = recorder::Statuses::new(c_status, receive.is_some().into());\n\
                         let c_status = statuses.pointer();\n";
        let note = if is_probe { "probed" } else { "received" };
        notes.after += &if_flagged(function, &format!("call.{note}(receive, statuses.get(0));"));
    } else {
        let note = if is_persistent(function) { "planned_receive" } else { "posted" };
        notes.after += &format!("call.{note}(recorder::request_at(c_request, 0), receive);\n");
    }
}

fn completion(function: &Function, notes: &mut Notes) {
    let completes = ["MPI_Wait", "MPI_Test"].iter().any(|start| function.name.starts_with(start));
    let requests = with_role(function, "Request").filter(|_| completes);
    let statuses = with_role(function, "OutStatus").or(with_role(function, "OutStatuses"));
    let (Some(Parameter { name: requests, .. }), Some(Parameter { name: statuses, .. })) =
        (requests, statuses)
    else {
        return;
    };
    let count = named(function, "count").or(named(function, "incount")).unwrap_or("1".into());
    notes.before += &format!(
        "let completion = recorder::Completion::new(&call, {count}, c_{requests}, c_{statuses});\n\
         let c_{statuses} = completion.statuses.pointer();\n"
    );
    let indices = named(function, "indx").or(named(function, "array_of_indices"));
    let [outcount, indices] =
        [named(function, "outcount"), indices].map(|output| output.unwrap_or("std::ptr::null()".into()));
    notes.after += &if_flagged(function, &format!("completion.finish(&mut call, {outcount}, {indices});"));
}

fn if_flagged(function: &Function, statement: &str) -> String {
    match named(function, "flag") {
        Some(flag) => format!("if recorder::is_set({flag}) {{ {statement} }}\n"),
        None => format!("{statement}\n"),
    }
}

fn others(function: &Function, Notes { before, after }: &mut Notes) {
    // That of a nonblocking call may be there on some ranks only.
    match function.name.as_str() {
        "MPI_Start" => *after += "call.started(recorder::request_at(c_request, 0));\n",
        "MPI_Startall" => {
            *after += "for index in 0..c_count as usize {\n\
                       call.started(recorder::request_at(c_array_of_requests, index));\n}\n"
        }
        "MPI_Cancel" => *after += "call.cancelled(recorder::request_at(c_request, 0));\n",
        "MPI_Request_free" => *before += "call.frees(recorder::request_at(c_request, 0));\n",
        "MPI_Finalize" | "MPI_Session_finalize" => *after += "call.finalized();\n",
        _ => {}
    }
}
