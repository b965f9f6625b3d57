//! Handles in the ABIs where C's are pointers: Open MPI's and the standard one.

use super::procedure::{AT_ROOT, Argument, Procedure};
use crate::Abi;
use crate::roles::HANDLES;

/// The functions that convert a handle of that C type to C, and back.
pub fn conversions(abi: Abi, c_type: &str) -> [String; 2] {
    let stem = HANDLES.iter().find(|handle| handle.c_type == c_type).expect("a handle").stem;
    let suffixes = if abi == Abi::Standard { ["fromint", "toint"] } else { ["f2c", "c2f"] };
    suffixes.map(|suffix| format!("PMPI_{stem}_{suffix}"))
}

/// The expression for a handle of that C type, a place for one, or an array of them.
pub fn expression(procedure: &Procedure, argument: &Argument, c_type: &str) -> String {
    let [to_c, from_c] = conversions(procedure.abi, c_type).map(|name| format!("c::{name}"));
    if argument.is_by_value() {
        return format!("{to_c}(value(@))");
    }
    let function = procedure.function.name.to_lowercase();
    let has = |name: &str| procedure.arguments.iter().any(|other| other.c.name == name);
    let is_sent = argument.c.name.starts_with("send");
    let len = match () {
        () if !argument.is_array() => "1".into(),
        () if function.contains("neighbor_alltoallw") => format!("neighbours(f_comm, {is_sent})"),
        () if function.contains("alltoallw") && is_sent => {
            let sendbuf = if procedure.takes_descriptors() { "f_sendbuf.c()" } else { "buffer(f_sendbuf)" };
            format!("if is_in_place({sendbuf}) {{ 0 }} else {{ peers(f_comm) }}")
        }
        () if function.contains("alltoallw") => "peers(f_comm)".into(),
        () if has("root") => format!("if {AT_ROOT} {{ value(f_count) }} else {{ 0 }}"),
        () => {
            let count = ["max_datatypes", "incount", "count"].into_iter().find(|name| has(name));
            format!("value(f_{})", count.expect("an array has a length"))
        }
    };
    format!("Handles::new(@, {len}, {to_c}, {from_c}).c()")
}

/// The declarations of the conversions.
pub fn imports(abi: Abi) -> String {
    let pair = |[to_c, from_c]: [String; 2]| {
        format!("pub safe fn {to_c}(_: i32) -> u64;\npub fn {from_c}(_: u64) -> i32;\n")
    };
    HANDLES.iter().map(|handle| pair(conversions(abi, handle.c_type))).collect()
}
