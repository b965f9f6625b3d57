//! Walking the calling thread's stack, with the unwinder that the standard library links already.

use std::ffi::{c_int, c_void};

const GO_ON: c_int = 0;
const END_OF_STACK: c_int = 5;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut Walk) -> c_int,
        walk: *mut Walk,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

#[repr(C)]
struct Walk {
    /// Where the next address goes.
    next: *mut u64,
    room: usize,
}

/// The return addresses of so many frames at most, innermost first.
pub fn return_addresses(most: usize) -> Vec<u64> {
    let mut addresses = vec![0; most];
    let mut walk = Walk { next: addresses.as_mut_ptr(), room: most };
    // SAFETY: `walk` describes the vector, and both outlive the call.
    unsafe { _Unwind_Backtrace(visit, &raw mut walk) };
    addresses.truncate(most - walk.room);
    addresses
}

unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut Walk) -> c_int {
    // SAFETY: the unwinder gives a live frame, and the pointer from `return_addresses`. There is room for the store.
    unsafe {
        if (*walk).room == 0 {
            return END_OF_STACK;
        }
        (*walk).next.write(_Unwind_GetIP(frame) as u64);
        *walk = Walk { next: (*walk).next.add(1), room: (*walk).room - 1 };
    }
    GO_ON
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(never)]
    fn from_depth(depth: usize, most: usize) -> Vec<u64> {
        std::hint::black_box(if depth == 0 { return_addresses(most) } else { from_depth(depth - 1, most) })
    }

    #[test]
    fn each_call_is_a_frame_up_to_the_limit() {
        let [shallow, deep] = [0, 10].map(|depth| from_depth(depth, 1000));
        assert_eq!(deep.len(), shallow.len() + 10);
        assert_eq!(from_depth(10, 5), deep[..5]);
    }
}
