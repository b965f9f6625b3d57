//! The part of libfabric's binary interface that we use, under its C names.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

use libc::{iovec, pollfd};

macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)+ })+) => {
        $($(pub const $name: $type = $value;)+)+

        #[cfg(test)]
        fn claims_about_constants() -> Vec<String> {
            vec![$($(format!("{} == {}ULL", stringify!($name), $name)),+),+]
        }
    };
}

/// A structure marked `==` is whole. One marked `>=` is the start of one that the library allocates,
/// or that we pad with zeroes.
macro_rules! structures {
    ($($name:ident $size:tt { $($field:ident: $type:ty),+ $(,)? })+) => {
        $(#[repr(C)] pub struct $name { $(pub $field: $type),+ })+

        #[cfg(test)]
        fn claims_about_structures() -> Vec<String> {
            let mut claims = Vec::new();
            $(
                let name = concat!("struct ", stringify!($name));
                claims.push(format!("sizeof({name}) {} {}", stringify!($size), size_of::<$name>()));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    claims.push(format!("offsetof({name}, {field}) == {}", std::mem::offset_of!($name, $field)));
                    claims.push(format!("sizeof((({name} *)0)->{field}) == {}", size_of::<$type>()));
                )+
            )+
            claims
        }
    };
}

constants! {
    u64 {
        FI_MSG = 1 << 1,
        FI_RMA = 1 << 2,
        FI_TAGGED = 1 << 3,
        FI_READ = 1 << 8,
        FI_WRITE = 1 << 9,
        FI_RECV = 1 << 10,
        FI_SEND = 1 << 11,
        FI_REMOTE_READ = 1 << 12,
        FI_REMOTE_WRITE = 1 << 13,
        FI_REMOTE_CQ_DATA = 1 << 17,
        FI_COMPLETION = 1 << 24,
        FI_INJECT_COMPLETE = 1 << 26,
        FI_TRANSMIT_COMPLETE = 1 << 27,
        FI_DELIVERY_COMPLETE = 1 << 28,
        FI_ORDER_SAS = 1 << 8,
        FI_CONTEXT = 1 << 59,
        FI_MSG_PREFIX = 1 << 58,
        FI_ASYNC_IOV = 1 << 57,
        FI_RX_CQ_DATA = 1 << 56,
        FI_NOTIFY_FLAGS_ONLY = 1 << 54,
        FI_RESTRICTED_COMP = 1 << 53,
        FI_CONTEXT2 = 1 << 52,
        FI_ADDR_UNSPEC = u64::MAX,
    }
    c_int {
        FI_MR_LOCAL = 1 << 2,
        FI_MR_VIRT_ADDR = 1 << 4,
        FI_MR_ALLOCATED = 1 << 5,
        FI_MR_PROV_KEY = 1 << 6,
        FI_MR_RMA_EVENT = 1 << 8,
        FI_MR_ENDPOINT = 1 << 9,
        FI_MR_HMEM = 1 << 10,
        FI_MR_COLLECTIVE = 1 << 11,
        FI_EP_RDM = 3,
        FI_THREAD_DOMAIN = 3,
        FI_RM_ENABLED = 2,
        FI_GETWAIT = 5,
        FI_ENABLE = 6,
        FI_CQ_FORMAT_DATA = 3,
        FI_WAIT_NONE = 0,
        FI_WAIT_FD = 3,
        FI_WAIT_POLLFD = 6,
        FI_CLASS_MEM_MONITOR = 23,
        FI_EAGAIN = libc::EAGAIN,
        FI_ENODATA = libc::ENODATA,
        FI_EAVAIL = 259,
        FI_ENOKEY = 266,
    }
    u32 {
        FI_SOCKADDR = 1,
        FI_SOCKADDR_IN = 2,
        FI_SOCKADDR_IN6 = 3,
        FI_ADDR_STR = 9,
    }
}

pub type Any = *mut c_void;

/// An entry of a function table that we do not call.
type Unused = *const c_void;

structures! {
    fi_info >= {
        next: *mut fi_info, caps: u64, mode: u64, addr_format: u32, src_addrlen: usize, dest_addrlen: usize,
        src_addr: Any, dest_addr: Any, handle: Any, tx_attr: *mut fi_tx_attr, rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr, domain_attr: *mut fi_domain_attr, fabric_attr: *mut fi_fabric_attr,
    }
    fi_tx_attr >= {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, inject_size: usize, size: usize,
    }
    fi_rx_attr >= {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, total_buffered_recv: usize,
        size: usize,
    }
    fi_ep_attr >= {
        r#type: c_int, protocol: u32, protocol_version: u32, max_msg_size: usize, msg_prefix_size: usize,
    }
    fi_domain_attr >= {
        domain: Any, name: *const c_char, threading: c_int, control_progress: c_int, data_progress: c_int,
        resource_mgmt: c_int, av_type: c_int, mr_mode: c_int, mr_key_size: usize,
    }
    fi_fabric_attr >= { fabric: Any, name: *const c_char, prov_name: *const c_char }

    fi_av_attr == {
        r#type: c_int, rx_ctx_bits: c_int, count: usize, ep_per_node: usize, name: *const c_char,
        map_addr: Any, flags: u64,
    }
    fi_cq_attr >= {
        size: usize, flags: u64, format: c_int, wait_obj: c_int, signaling_vector: c_int, wait_cond: c_int,
        wait_set: Any,
    }
    fi_cq_data_entry == { op_context: Any, flags: u64, len: usize, buf: Any, data: u64 }
    fi_cq_err_entry >= {
        op_context: Any, flags: u64, len: usize, buf: Any, data: u64, tag: u64, olen: usize, err: c_int,
        prov_errno: c_int, err_data: Any, err_data_size: usize,
    }
    fi_wait_pollfd == { change_index: u64, nfds: usize, fd: *mut pollfd }
    fi_context2 == { internal: [Any; 8] }
    fi_msg == {
        msg_iov: *const iovec, desc: *mut Any, iov_count: usize, addr: u64, context: Any, data: u64,
    }
    fi_msg_tagged == {
        msg_iov: *const iovec, desc: *mut Any, iov_count: usize, addr: u64, tag: u64, ignore: u64, context: Any,
        data: u64,
    }
    fi_rma_iov == { addr: u64, len: usize, key: u64 }
    fi_msg_rma == {
        msg_iov: *const iovec, desc: *mut Any, iov_count: usize, addr: u64, rma_iov: *const fi_rma_iov,
        rma_iov_count: usize, context: Any, data: u64,
    }

    fid == { fclass: usize, context: Any, ops: *const fi_ops }
    fid_fabric >= { fid: fid, ops: *const fi_ops_fabric }
    fid_domain >= { fid: fid, ops: *const fi_ops_domain, mr: *const fi_ops_mr }
    fid_av >= { fid: fid, ops: *const fi_ops_av }
    fid_cq >= { fid: fid, ops: *const fi_ops_cq }
    fid_mr >= { fid: fid, mem_desc: Any, key: u64 }
    fid_ep >= {
        fid: fid, ops: Unused, cm: *const fi_ops_cm, msg: *const fi_ops_msg, rma: *const fi_ops_rma,
        tagged: *const fi_ops_tagged,
    }
    fid_mem_monitor == { fid: fid, export_ops: *const fi_ops_mem_monitor, import_ops: Any }

    fi_ops >= {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, Any) -> c_int,
    }
    fi_ops_fabric >= {
        size: usize,
        domain: unsafe extern "C" fn(*mut fid_fabric, *mut fi_info, *mut *mut fid_domain, Any) -> c_int,
        passive_ep: Unused, eq_open: Unused, wait_open: Unused,
        trywait: Option<unsafe extern "C" fn(*mut fid_fabric, *mut *mut fid, c_int) -> c_int>,
    }
    fi_ops_domain >= {
        size: usize,
        av_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_av_attr, *mut *mut fid_av, Any) -> c_int,
        cq_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_cq_attr, *mut *mut fid_cq, Any) -> c_int,
        endpoint: unsafe extern "C" fn(*mut fid_domain, *mut fi_info, *mut *mut fid_ep, Any) -> c_int,
    }
    fi_ops_mr >= {
        size: usize,
        reg: unsafe extern "C" fn(*mut fid, Any, usize, u64, u64, u64, u64, *mut *mut fid_mr, Any) -> c_int,
    }
    fi_ops_av >= {
        size: usize,
        insert: unsafe extern "C" fn(*mut fid_av, *const u8, usize, *mut u64, u64, Any) -> c_int,
    }
    fi_ops_cq >= {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_data_entry, usize) -> isize,
        readfrom: Unused,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
        sread: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_data_entry, usize, Any, c_int) -> isize,
    }
    fi_ops_cm >= {
        size: usize, setname: Unused,
        getname: unsafe extern "C" fn(*mut fid, *mut u8, *mut usize) -> c_int,
    }
    fi_ops_msg >= {
        size: usize, recv: Unused, recvv: Unused,
        recvmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg, u64) -> isize,
        send: Unused, sendv: Unused,
        sendmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg, u64) -> isize,
        inject: unsafe extern "C" fn(*mut fid_ep, *const u8, usize, u64) -> isize,
    }
    fi_ops_rma >= {
        size: usize, read: Unused, readv: Unused,
        readmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
        write: Unused, writev: Unused,
        writemsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
    }
    fi_ops_tagged >= {
        size: usize, recv: Unused, recvv: Unused,
        recvmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_tagged, u64) -> isize,
        send: Unused, sendv: Unused,
        sendmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_tagged, u64) -> isize,
    }
    fi_ops_mem_monitor == {
        size: usize,
        start: extern "C" fn(Any) -> c_int,
        stop: extern "C" fn(Any),
        subscribe: extern "C" fn(Any, Any, usize) -> c_int,
        unsubscribe: extern "C" fn(Any, Any, usize),
        valid: extern "C" fn(Any, Any, usize) -> bool,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_declarations_agree_with_the_headers() {
        let headers =
            ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_ext", "fi_rma", "fi_tagged"];
        let mut probe = headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat();
        for claim in [claims_about_constants(), claims_about_structures()].concat() {
            let is_retired =
                claim.starts_with("FI_NOTIFY_FLAGS_ONLY") || claim.starts_with("FI_RESTRICTED_COMP");
            let excuse = if is_retired { "FI_MAJOR_VERSION > 1 || " } else { "" };
            probe += &format!("_Static_assert({excuse}{claim}, \"{claim}\");\n");
        }
        let mut compiler = Command::new("cc");
        let compiler = compiler.args(["-fsyntax-only", "-w", "-xc", "-"]).stdin(Stdio::piped());
        let mut compiler = compiler.stderr(Stdio::piped()).spawn().unwrap();
        // A compiler that stops early says why.
        _ = compiler.stdin.take().unwrap().write_all(probe.as_bytes());
        let outcome = compiler.wait_with_output().unwrap();
        assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
    }
}
