//! Extensions that ask or convert.

use std::ffi::OsString;

use rankwire_mpi::{Result, ensure};

use crate::api::info::set_entry;
use crate::objects::request::{Look, State};
use crate::roles::*;
use crate::{abi, process};

pub fn MPIX_Query_cuda_support() -> Flag {
    process::has_gpu_driver()
}

#[doc(alias = "MPIX_Query_ze_support")]
pub fn MPIX_Query_hip_support() -> Flag {
    false
}

pub fn MPIX_GPU_query_support(gpu_type: Int, is_supported: Out<Flag>) -> Result {
    let is_known =
        matches!(gpu_type, abi::MPIX_GPU_SUPPORT_CUDA | abi::MPIX_GPU_SUPPORT_ZE | abi::MPIX_GPU_SUPPORT_HIP);
    ensure!(is_known, Arg, "gpu_type is {gpu_type}, which is not a kind of GPU");
    is_supported.set(gpu_type == abi::MPIX_GPU_SUPPORT_CUDA && process::has_gpu_driver())
}

pub fn MPIX_Comm_test_threadcomm(_comm: Comm, flag: Out<Flag>) -> Result {
    flag.set(false)
}

/// It makes no progress, so a poll function may call it.
pub fn MPIX_Request_is_complete(request: Request) -> Flag {
    !matches!(request.look(Look::Peek), Ok(State::Pending(_)))
}

pub fn MPIX_Info_set_hex(info: Info, key: Text, value: ConstAddress, value_size: Size) -> Result {
    let digits: String = value.bytes(value_size)?.to_vec().iter().map(|byte| format!("{byte:02X}")).collect();
    set_entry(info, key, &OsString::from(digits))
}

/// Counts the whole runs within that many bytes. A negative number stands for all.
pub fn MPIX_Type_iov_len(
    datatype: CommittedType,
    max_iov_bytes: SignedCount,
    iov_len: Out<BigCount>,
    actual_iov_bytes: Out<BigCount>,
) -> Result {
    let (most, mut runs, mut bytes) = (usize::try_from(max_iov_bytes).unwrap_or(usize::MAX), 0, 0);
    for (_, len) in datatype.datatype.runs(0..datatype.datatype.size()) {
        if len > most - bytes {
            break;
        }
        (runs, bytes) = (runs + 1, bytes + len);
    }
    iov_len.set(runs)?;
    actual_iov_bytes.set(bytes)
}

pub fn MPIX_Type_iov(
    datatype: CommittedType,
    iov_offset: BigCount,
    iov: OutPairs,
    max_iov_len: BigCount,
    actual_iov_len: Out<BigCount>,
) -> Result {
    let runs = datatype.datatype.runs(0..datatype.datatype.size()).skip(iov_offset).take(max_iov_len);
    let words: Vec<isize> = runs.flat_map(|(offset, len)| [offset, len as isize]).collect();
    actual_iov_len.set(words.len() / 2)?;
    iov.write(words.len(), words)
}
