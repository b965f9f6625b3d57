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
const OWNED: &[&str] = &["Comm", "Group", "Type", "Op", "Win", "File", "Info", "Message"];
/// These give out a handle that stays the library's.
const LENDERS: &[&str] =
    &["MPI_Comm_get_parent", "MPI_Type_create_f90_", "MPI_Type_match_size", "MPI_Type_get_value_index"];

/// Besides those with a peer, a request or a file, these may order what ranks do. The checker hears of barriers, fences and locks.
const TALKERS: &[&str] = &[
    "MPI_Win_sync",
    "MPI_Win_post",
    "MPI_Win_start",
    "MPI_Win_complete",
    "MPI_Win_wait",
    "MPI_Win_test",
    "MPI_Win_create",
    "MPI_Win_allocate",
];

fn manner(function: &Function, name: &str) -> &'static str {
    let starts = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
    let has_talker = function.parameters.iter().any(|it| {
        ["Dest", "Source", "Request", "Message", "File"].contains(&it.role.as_str())
            || it.check.starts_with("roles::new_comm(")
    });
    let is_collective = matches!(function.ending, Ending::Plan(..));
    match () {
        _ if starts(FOR_ANY_THREAD) => "ForAnyThread",
        _ if name != "MPI_Barrier" && (has_talker || is_collective || starts(TALKERS)) => "Talking",
        _ => "Other",
    }
}

/// Statements for before the call, and for after one that has done its work.
pub fn notes(function: &Function) -> (String, String) {
    let name = function.name.trim_end_matches("_c");
    let starts = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
    let (manner, has) =
        (manner(function, name), |name: &str| function.c_parameters().any(|c| c.name == name));
    let mut before =
        format!("let mut check = checker::Call::begin(\"{name}\", checker::Manner::{manner});\n");
    let mut after = String::new();
    if matches!(function.ending, Ending::Plan(..)) && has("comm") {
        before += "check.is_collective(c_comm as u32);\n";
        if has("op") {
            after += "check.reduced(c_op as u32, c_datatype as u32);\n";
        }
    }
    if moves_data(function) {
        before += &watch(function);
        if has("comm") {
            let datatype = ["datatype", "sendtype"].into_iter().find(|it| has(it)).unwrap_or("comm");
            before += &format!("check.holds(c_comm as u32, c_{datatype} as u32);\n");
        }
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
                if starts(&["MPI_Wait", "MPI_Test"]) && !name.ends_with("some") {
                    let (statuses, count, index) = match has("status") {
                        true => ("c_status", "1", "|_| seen.get(0)"),
                        false => ("c_array_of_statuses", "c_count as usize", "|place| seen.get(place)"),
                    };
                    before += &format!(
                        "let seen = recorder::Statuses::new({statuses}, if check.wants_statuses() {{ {count} }} else {{ 0 }});\n\
                         let {statuses} = seen.pointer();\n"
                    );
                    after += &format!("check.completed(&{index});\n");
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
        "MPI_Finalize" | "MPI_Session_finalize" => after += "check.finalized();\n",
        "MPI_Pready" => before += "check.readies(c_request as u32, (c_partition, c_partition));\n",
        "MPI_Pready_range" => {
            before += "check.readies(c_request as u32, (c_partition_low, c_partition_high));\n"
        }
        "MPI_Pready_list" => {
            before += "check.readies_list(c_request as u32, c_length, c_array_of_partitions);\n"
        }
        "MPI_Parrived" => after += "if recorder::is_set(c_flag) { check.has_arrived(c_request as u32); }\n",
        "MPI_Comm_free" => before += "check.frees(recorder::request_at(c_comm, 0));\n",
        "MPI_Type_free" => before += "check.frees(recorder::request_at(c_datatype, 0));\n",
        "MPI_Barrier" => after += "check.met(c_comm as u32);\n",
        "MPI_Win_free" => {
            before += "check.frees_window(recorder::request_at(c_win, 0));\n";
            after += "check.freed_window();\n";
        }
        "MPI_Win_fence" => after += "check.fenced(c_win as u32, c_assert);\n",
        "MPI_Win_start" => after += "check.opened(c_win as u32, c_group as u32, None);\n",
        "MPI_Win_post" => after += "check.opened(c_win as u32, c_group as u32, Some(c_assert));\n",
        "MPI_Win_lock" => after += "check.locked(c_win as u32, Some(c_rank), c_lock_type);\n",
        "MPI_Win_lock_all" => after += "check.locked(c_win as u32, None, abi::MPI_LOCK_SHARED);\n",
        "MPI_Win_unlock" => after += "check.unlocked(c_win as u32, Some(c_rank));\n",
        "MPI_Win_unlock_all" => after += "check.unlocked(c_win as u32, None);\n",
        _ if starts(&["MPI_Win_flush", "MPI_Win_complete"]) => {
            let (rank, is_local) =
                (if has("rank") { "Some(c_rank)" } else { "None" }, name.contains("_local"));
            after += &format!("check.synchronized(c_win as u32, {rank}, {is_local});\n");
        }
        _ if has("fh") && name.ends_with("_begin") => after += "check.began_split(c_fh as u32);\n",
        // An error in the access ends it too.
        _ if has("fh") && name.ends_with("_end") => before += "check.ended_split(c_fh as u32);\n",
        _ => {}
    }
    (before, after)
}

/// Whether its buffers are MPI's until it is complete. Those of a partitioned send and of enqueued calls are so only in part.
fn moves_data(function: &Function) -> bool {
    let movers = ["Dest", "Source", "Target", "SendPart", "RecvPart"];
    let has_mover = function.parameters.iter().any(|it| movers.contains(&it.role.as_str()));
    (has_mover || matches!(function.ending, Ending::Plan(..)))
        && function.name.starts_with("MPI_")
        && !["MPI_Psend", "MPI_Pack", "MPI_Unpack"].iter().any(|start| function.name.starts_with(start))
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
