//! Walking the calling thread's stack, with the unwinder that the standard library links already.

use std::ffi::{c_int, c_void};

const GO_ON: c_int = 0;
const END_OF_STACK: c_int = 5;

type Visitor<'a> = &'a mut dyn FnMut(usize, usize) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        visitor: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Gives `visitor` each return address and the upper end of the frame that keeps it, innermost first, until it says no.
#[inline(always)]
pub(super) fn walk(mut visitor: Visitor) {
    // SAFETY: `visitor` outlives the call, and is what `visit` expects.
    unsafe { _Unwind_Backtrace(visit, (&raw mut visitor).cast()) };
}

unsafe extern "C" fn visit(frame: *mut c_void, visitor: *mut c_void) -> c_int {
    // SAFETY: the unwinder gives a live frame, and the pointer from `walk`.
    let goes_on = unsafe { (*visitor.cast::<Visitor>())(_Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
    if goes_on { GO_ON } else { END_OF_STACK }
}

/// The return addresses of so many frames at most, innermost first.
pub fn return_addresses(most: usize) -> Vec<u64> {
    let mut addresses = Vec::with_capacity(most);
    walk(&mut |address, _| {
        addresses.extend((addresses.len() < most).then_some(address as u64));
        addresses.len() < most
    });
    addresses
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
