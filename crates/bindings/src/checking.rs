//! What the recording copy of an entry point tells the checker of `mpiexec -strict`.

use crate::declarations::{Ending, Function};

/// How the names begin of the functions that any thread may call at any time.
const FOR_ANY_THREAD: &[&str] = &[
    "MPI_Init",
    "MPI_Finalized",
    "MPI_Query_thread",
    "MPI_Is_thread_main",
    "MPI_Get_version",
    "MPI_Get_library_version",
    "MPI_Info_",
    "MPI_Error_",
    "MPI_Errhandler_free",
    "MPI_Add_error_",
    "MPI_Remove_error_",
    "MPI_Session_",
    "MPI_Abi_",
    "MPI_Abort",
    "MPI_T_",
    "MPIX_",
];
/// The roles of the handles that a program should free.
const OWNED: &[&str] = &["Comm", "Group", "Type", "Op", "Win", "File"];
/// These give out a handle that stays the library's.
const LENDERS: &[&str] =
    &["MPI_Comm_get_parent", "MPI_Type_create_f90_", "MPI_Type_match_size", "MPI_Type_get_value_index"];

/// Statements for before the call, and for after one that has done its work.
pub fn notes(function: &Function) -> (String, String) {
    let name = function.name.trim_end_matches("_c");
    let starts = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
    let (any_thread, has) =
        (starts(FOR_ANY_THREAD), |name: &str| function.c_parameters().any(|c| c.name == name));
    let mut before = format!("let mut check = checker::Call::begin(\"{name}\", {any_thread});\n");
    let mut after = String::new();
    if moves_data(function) {
        before += &watch(function);
    }
    if matches!(name, "MPI_Recv" | "MPI_Irecv" | "MPI_Probe" | "MPI_Mprobe") {
        before += "let c_source = check.choose_source(c_comm as u32, c_source, c_tag);\n";
    }
    if let Some(access) = access(function) {
        after += &access;
    }
    for parameter in &function.parameters {
        let (c, role) = (format!("c_{}", parameter.name), parameter.role.as_str());
        let is_new = ["roles::r#out(", "roles::new_comm("].iter().any(|it| parameter.check.starts_with(it));
        match role {
            "Request" if is_new => {
                after +=
                    &format!("check.requested(recorder::request_at({c}, 0), {});\n", name.ends_with("_init"))
            }
            "Request"
                if starts(&[
                    "MPI_Wait",
                    "MPI_Test",
                    "MPI_Start",
                    "MPI_Request_free",
                    "MPI_Request_get_status",
                ]) =>
            {
                let count = ["count", "incount"]
                    .into_iter()
                    .find(|it| has(it))
                    .map_or("1".into(), |it| format!("c_{it}"));
                let list = if parameter.c[0].rust_type.starts_with('*') { c } else { continue };
                before += &format!("check.uses({count}, {list});\n");
                if name.starts_with("MPI_Start") {
                    after += "check.started();\n";
                }
            }
            _ if is_new && OWNED.contains(&role) && !starts(LENDERS) => {
                after += &format!("check.made({c}.read() as u64);\n")
            }
            _ => {}
        }
    }
    match name {
        "MPI_Request_get_status" => before += "check.uses_one(c_request as u32);\n",
        "MPI_Finalize" => after += "check.finalized();\n",
        "MPI_Win_free" => before += "check.frees_window(recorder::request_at(c_win, 0));\n",
        "MPI_Win_fence" => after += "check.fenced(c_win as u32, c_assert);\n",
        _ if starts(&["MPI_Win_unlock", "MPI_Win_flush", "MPI_Win_complete"]) => {
            let (rank, is_local) =
                (if has("rank") { "Some(c_rank)" } else { "None" }, name.contains("_local"));
            after += &format!("check.synchronized(c_win as u32, {rank}, {is_local});\n");
        }
        _ => {}
    }
    (before, after)
}

/// Whether its buffers are MPI's until it is complete. Those of partitioned and enqueued calls are so only in part.
fn moves_data(function: &Function) -> bool {
    let has_peer =
        function.parameters.iter().any(|it| matches!(it.role.as_str(), "Dest" | "Source" | "Target"));
    let is_partitioned = function.c_parameters().any(|c| c.name == "partitions");
    (has_peer || matches!(function.ending, Ending::Plan(..)))
        && !is_partitioned
        && function.name.starts_with("MPI_")
}

fn watch(function: &Function) -> String {
    let is_written = |declaration: &str| declaration.starts_with("void *");
    let written = function.c_parameters().filter(|c| is_written(&c.declaration)).map(|c| c.name.as_str());
    let mut written = format!("&{:?}", Vec::from_iter(written));
    if function.name.to_lowercase().contains("bcast") {
        written = format!("if check.is_root(c_comm as u32, c_root) {{ &[] }} else {{ {written} }}");
    }
    // The roles take a persistent request's memory for doubtful, since it need not be there yet.
    let peer = function.parameters.iter().find(|it| matches!(it.role.as_str(), "Dest" | "Source"));
    let is_persistent = function.name.contains("_init");
    let has_peer = peer
        .filter(|_| is_persistent)
        .map_or("false".into(), |it| format!("c_{} != abi::MPI_PROC_NULL", it.name));
    let is_one_sided = function.parameters.iter().any(|it| it.role == "Target");
    let kind = match (is_persistent, is_one_sided) {
        (true, _) => format!("Persistent {{ has_peer: {has_peer} }}"),
        (_, true) => "OneSided".into(),
        _ => "Immediate".into(),
    };
    format!("check.watch({written}, checker::Kind::{kind});\n")
}

/// The note for a put, a get or an accumulate.
fn access(function: &Function) -> Option<String> {
    let has = |name: &str| function.c_parameters().any(|c| c.name == name);
    let items = match () {
        _ if has("target_count") => "(c_target_count as i64, c_target_datatype as u32)",
        _ if has("target_disp") => "(1, c_datatype as u32)",
        _ => return None,
    };
    let effect = match function.name.to_lowercase() {
        _ if has("op") => "Update(Some(c_op as u32))",
        name if name.contains("swap") => "Update(None)",
        name if name.contains("put") => "Write",
        _ => "Read",
    };
    Some(format!(
        "check.accessed(c_win as u32, (c_target_rank, c_target_disp), {items}, checker::Effect::{effect});\n"
    ))
}
