//! Writing the copy of an entry point that runs under `mpiexec -profile`, `-trace`, `-report` or `-strict`.
//!
//! The roles of a function's parameters say what it sends, receives or completes.

use crate::checking;
use crate::declarations::{Ending, Function};
use crate::roles::Parameter;

const STARTS: &[&str] = &["MPI_Init", "MPI_Init_thread", "MPI_Session_init"];
const COMMUNICATORS: &[&str] = &["Comm", "IntraComm", "InterComm"];
/// How the names begin of the functions that programs call in a loop until something happens.
const POLLS: &[&str] =
    &["MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status", "MPI_Win_test", "MPI_Parrived"];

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
        for note in [send, receive, completion, others] {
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
    notes.after += match is_persistent(function) {
        true => "call.planned_send(recorder::request_at(c_request, 0), message);\n",
        false => "call.sent(message);\n",
    };
}

/// A matched probe counts as the receive, for that is where the message is matched.
fn receive(function: &Function, notes: &mut Notes) {
    let takes_it = with_role(function, "RecvBuffer").or(with_role(function, "Message"));
    let (Some(_), Some(tag)) = (takes_it, with_role(function, "RecvTag")) else { return };
    notes.before += &format!("let receive = call.receive(c_source, c_{});\n", tag.name);
    if named(function, "status").is_some() {
        notes.before += "let statuses = recorder::Statuses::new(c_status, receive.is_some().into());\n\
                         let c_status = statuses.pointer();\n";
        notes.after += &if_flagged(function, "call.received(receive, statuses.get(0));");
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
