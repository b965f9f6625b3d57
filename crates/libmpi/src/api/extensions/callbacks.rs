//! Operations and error handlers that carry a state, for languages with closures.

use std::sync::Arc;

use rankwire_mpi::{Result, error};

use crate::abi::{RawHandle, outward};
use crate::objects::errhandler::UserHandler;
use crate::objects::op::UserOp;
use crate::objects::{Kind, OPS};
use crate::roles::*;

/// The program's state, which is destroyed with the last use of the object.
struct State(usize, DestructorFn);

impl Drop for State {
    fn drop(&mut self) {
        self.1.inspect(|destroy| destroy(self.0));
    }
}

impl State {
    fn pointer(&self) -> usize {
        self.0
    }
}

pub fn MPIX_Op_create_x(
    user_fn_x: StatefulUserFn,
    destructor_fn: DestructorFn,
    commute: Flag,
    extra_state: Address,
    op: Out<Op>,
) -> Result {
    let function = user_fn_x.ok_or_else(|| error!(Arg, "user_fn_x is NULL"))?;
    let state = State(extra_state.value(), destructor_fn);
    let function = Arc::new(move |left, right, count, datatype| {
        function(left, right, count as i64, outward(datatype) as RawHandle, state.pointer())
    });
    op.give(OPS.insert(UserOp { function, longest: isize::MAX as usize, commutes: commute })?)
}

fn create(
    kind: Kind,
    function: StatefulErrorFn,
    state: (Address, DestructorFn),
    errhandler: Out<Errhandler>,
) -> Result {
    let function = function.ok_or_else(|| error!(Arg, "the handler's function is NULL"))?;
    let state = State(state.0.value(), state.1);
    errhandler.give(UserHandler::from_closure(kind, move |object, code| {
        function(outward(object) as usize, code, state.pointer());
        code
    })?)
}

pub fn MPIX_Comm_create_errhandler_x(
    errhandler_fn_x: StatefulCommErrorFn,
    destructor_fn: DestructorFn,
    extra_state: Address,
    errhandler: Out<Errhandler>,
) -> Result {
    create(Kind::Comm, errhandler_fn_x, (extra_state, destructor_fn), errhandler)
}

pub fn MPIX_Win_create_errhandler_x(
    errhandler_fn_x: StatefulWinErrorFn,
    destructor_fn: DestructorFn,
    extra_state: Address,
    errhandler: Out<Errhandler>,
) -> Result {
    create(Kind::Window, errhandler_fn_x, (extra_state, destructor_fn), errhandler)
}

pub fn MPIX_File_create_errhandler_x(
    errhandler_fn_x: StatefulFileErrorFn,
    destructor_fn: DestructorFn,
    extra_state: Address,
    errhandler: Out<Errhandler>,
) -> Result {
    create(Kind::File, errhandler_fn_x, (extra_state, destructor_fn), errhandler)
}

pub fn MPIX_Session_create_errhandler_x(
    errhandler_fn_x: StatefulSessionErrorFn,
    destructor_fn: DestructorFn,
    extra_state: Address,
    errhandler: Out<Errhandler>,
) -> Result {
    create(Kind::Session, errhandler_fn_x, (extra_state, destructor_fn), errhandler)
}
