//! The part of `pmix.h` that we use. The PMIx standard fixes it, so it suits every `libpmix.so.2`.

use std::ffi::{CStr, c_char, c_int};

pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const ERR_NOT_FOUND: Status = -46;
pub const RANK_WILDCARD: u32 = u32::MAX - 1;
/// The scope of a value that every rank may get.
pub const GLOBAL: u8 = 3;

pub const BOOL: u16 = 1;
pub const STRING: u16 = 3;
pub const INT: u16 = 6;
pub const UINT32: u16 = 14;

pub const MAX_NSLEN: usize = 255;
pub const MAX_KEYLEN: usize = 511;

pub const APPNUM: &CStr = c"pmix.appnum";
pub const JOB_SIZE: &CStr = c"pmix.job.size";
pub const UNIV_SIZE: &CStr = c"pmix.univ.size";
pub const COLLECT_DATA: &CStr = c"pmix.collect";
pub const IMMEDIATE: &CStr = c"pmix.immediate";
pub const TIMEOUT: &CStr = c"pmix.timeout";

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Proc {
    pub nspace: [u8; MAX_NSLEN + 1],
    pub rank: u32,
}

#[repr(C)]
pub struct Value {
    pub r#type: u16,
    pub data: Data,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub string: *const c_char,
    pub integer: c_int,
    pub uint32: u32,
    /// As large as the largest member that we leave out.
    _whole: [usize; 3],
}

#[repr(C)]
pub struct Info {
    key: [u8; MAX_KEYLEN + 1],
    flags: u32,
    value: Value,
}

impl Value {
    /// It points into `text`.
    pub fn string(text: &CStr) -> Value {
        Value { r#type: STRING, data: Data { string: text.as_ptr() } }
    }
}

impl Info {
    /// Turns on one of the directives above.
    pub fn flag(name: &CStr) -> Info {
        Info::new(name, Value { r#type: BOOL, data: Data { flag: true } })
    }

    pub fn integer(name: &CStr, integer: c_int) -> Info {
        Info::new(name, Value { r#type: INT, data: Data { integer } })
    }

    fn new(name: &CStr, value: Value) -> Info {
        let mut key = [0; MAX_KEYLEN + 1];
        key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        Info { key, flags: 0, value }
    }
}

pub type Init = unsafe extern "C" fn(*mut Proc, *mut Info, usize) -> Status;
pub type Finalize = unsafe extern "C" fn(*const Info, usize) -> Status;
pub type Abort = unsafe extern "C" fn(c_int, *const c_char, *mut Proc, usize) -> Status;
pub type Put = unsafe extern "C" fn(u8, *const c_char, *mut Value) -> Status;
pub type Commit = unsafe extern "C" fn() -> Status;
pub type Fence = unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> Status;
pub type Get =
    unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> Status;
pub type ErrorString = unsafe extern "C" fn(Status) -> *const c_char;

#[cfg(all(test, not(loom)))]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    /// The name of each C function, and our type for it.
    fn prototypes() -> Vec<(&'static str, &'static str)> {
        macro_rules! prototypes {
            ($($name:ident: $type:ty),+) => { vec![$((stringify!($name), std::any::type_name::<$type>())),+] };
        }
        prototypes!(PMIx_Init: Init, PMIx_Finalize: Finalize, PMIx_Abort: Abort, PMIx_Put: Put,
            PMIx_Commit: Commit, PMIx_Fence: Fence, PMIx_Get: Get, PMIx_Error_string: ErrorString)
    }

    /// Spells one of our parameter or result types in C.
    fn in_c(rust: &str) -> String {
        if let Some(target) = rust.strip_prefix("*const ") {
            return if target.ends_with('8') {
                "const char *".into()
            } else {
                format!("const {} *", in_c(target))
            };
        }
        if let Some(target) = rust.strip_prefix("*mut ") {
            return format!("{} *", in_c(target));
        }
        match rust.rsplit("::").next().unwrap() {
            "" => "void".into(),
            "u8" => "uint8_t".into(),
            "i32" => "int".into(),
            "usize" => "size_t".into(),
            structure => format!("pmix_{}_t", structure.to_lowercase()),
        }
    }

    fn claims() -> Vec<String> {
        let mut claims = Vec::new();
        macro_rules! numbers {
            ($($name:ident)+) => { $(claims.push(format!("(PMIX_{}) == {}", stringify!($name), $name));)+ };
        }
        macro_rules! keys {
            ($($name:ident)+) => {
                $(claims.push(format!("!__builtin_strcmp(PMIX_{}, {:?})", stringify!($name), $name));)+
            };
        }
        macro_rules! layout {
            ($ours:ty, $theirs:literal, $($field:ident)+) => {
                claims.push(format!("sizeof({}) == {}", $theirs, size_of::<$ours>()));
                claims.push(format!("_Alignof({}) == {}", $theirs, align_of::<$ours>()));
                $(let name = stringify!($field).trim_start_matches("r#");
                claims.push(format!("offsetof({}, {name}) == {}", $theirs, offset_of!($ours, $field)));)+
            };
        }
        numbers!(SUCCESS ERR_NOT_FOUND RANK_WILDCARD GLOBAL BOOL STRING INT UINT32 MAX_NSLEN MAX_KEYLEN);
        keys!(APPNUM JOB_SIZE UNIV_SIZE COLLECT_DATA IMMEDIATE TIMEOUT);
        layout!(Proc, "pmix_proc_t", nspace rank);
        layout!(Value, "pmix_value_t", r#type data);
        layout!(Info, "pmix_info_t", key flags value);
        claims.push("sizeof(pmix_data_type_t) == 2 && sizeof(pmix_info_directives_t) == 4".into());
        for (name, ours) in prototypes() {
            let (parameters, result) = ours.split_once('(').unwrap().1.split_once(") -> ").unwrap();
            let parameters = parameters.split(", ").map(in_c).collect::<Vec<_>>().join(", ");
            claims.push(format!(
                "__builtin_types_compatible_p(__typeof__({name}), {} ({parameters}))",
                in_c(result)
            ));
        }
        claims
    }

    #[test]
    fn the_declarations_agree_with_the_header() {
        let mut probe = String::from("#include <stddef.h>\n#include <pmix.h>\n");
        probe.extend(claims().iter().map(|claim| format!("_Static_assert({claim}, {claim:?});\n")));
        let script = "cc -fsyntax-only $(pkg-config --cflags pmix) -xc -";
        let mut compiler = Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(probe.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "the probe, which needs libpmix-dev, does not compile");
    }
}
