//! The callbacks of generalised requests. C's are these, which call the program's in Fortran's way.

use std::cell::Cell;
use std::mem::transmute;

use crate::abi::MPI_SUCCESS;
use crate::integers::value;

type Query = extern "C" fn(*mut u8, *mut u8, &mut i32);
type Free = extern "C" fn(*mut u8, &mut i32);
type Cancel = extern "C" fn(*mut u8, &mut i32, &mut i32);

pub struct State {
    query: Query,
    free: Free,
    cancel: Cancel,
    variable: *mut u8,
    extra_state: Cell<i64>,
}

impl State {
    /// The standard gives a callback the value, and MPICH the variable, in which programs count calls.
    /// It gets the variable for as long as that has the value.
    fn call(&self, callback: impl FnOnce(*mut u8, &mut i32)) -> i32 {
        // SAFETY: the variable was the program's, and MPICH would read it too.
        unsafe {
            let is_current = value::<i64>(self.variable) == self.extra_state.get();
            let extra_state = if is_current { self.variable } else { self.extra_state.as_ptr().cast() };
            let code = ierror(|code| callback(extra_state, code));
            self.extra_state.set(value(extra_state));
            code
        }
    }
}

pub unsafe fn state(query: *mut u8, free: *mut u8, cancel: *mut u8, extra_state: *mut u8) -> *mut u8 {
    // SAFETY: the contract.
    let state = unsafe {
        State {
            query: transmute::<*mut u8, Query>(query),
            free: transmute::<*mut u8, Free>(free),
            cancel: transmute::<*mut u8, Cancel>(cancel),
            variable: extra_state,
            extra_state: Cell::new(value(extra_state)),
        }
    };
    Box::into_raw(Box::new(state)).cast()
}

/// The code that a callback stores.
pub fn ierror(call: impl FnOnce(&mut i32)) -> i32 {
    let mut code = MPI_SUCCESS;
    call(&mut code);
    code
}

pub extern "C" fn query_fn(state: &State, status: *mut u8) -> i32 {
    state.call(|extra_state, code| (state.query)(extra_state, status, code))
}

/// The library calls it last.
pub extern "C" fn free_fn(state: Box<State>) -> i32 {
    state.call(|extra_state, code| (state.free)(extra_state, code))
}

pub extern "C" fn cancel_fn(state: &State, mut is_complete: i32) -> i32 {
    state.call(|extra_state, code| (state.cancel)(extra_state, &mut is_complete, code))
}
