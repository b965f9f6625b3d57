//! The group, attributes, name, hints and error handler of a window.

use rankwire_mpi::Result;

use crate::abi;
use crate::api::attributes::{address_of, answer, create_key, free_key};
use crate::api::errors::call_handler;
use crate::objects::Kind;
use crate::objects::errhandler::{Handler, UserHandler};
use crate::objects::memory_kinds;
use crate::roles::*;
use crate::table::lock;

pub fn MPI_Win_get_group(win: Win, group: Out<Group>) -> Result {
    group.create(win.comm().group().clone())
}

pub fn MPI_Win_create_keyval(
    win_copy_attr_fn: WinCopyFn,
    win_delete_attr_fn: WinDeleteFn,
    win_keyval: Out<Keyval>,
    extra_state: Address,
) -> Result {
    create_key(Kind::Window, win_copy_attr_fn, win_delete_attr_fn, extra_state, win_keyval)
}

pub fn MPI_Win_free_keyval(win_keyval: InOut<Keyval>) -> Result {
    free_key(Kind::Window, win_keyval)
}

pub fn MPI_Win_set_attr(win: Win, win_keyval: Keyval, attribute_val: Address) -> Result {
    win.extras.attributes.set(win.handle, win_keyval.key(Kind::Window)?, attribute_val.value())
}

pub fn MPI_Win_get_attr(win: Win, win_keyval: Keyval, attribute_val: OutAddress, flag: Out<Flag>) -> Result {
    static MODEL: i32 = abi::MPI_WIN_UNIFIED;
    let value = match win_keyval.number() {
        abi::MPI_WIN_BASE => Some(win.facts.base),
        abi::MPI_WIN_SIZE => Some(address_of(&win.facts.size)),
        abi::MPI_WIN_DISP_UNIT => Some(address_of(&win.facts.disp_unit)),
        abi::MPI_WIN_CREATE_FLAVOR => Some(address_of(&win.facts.flavor)),
        abi::MPI_WIN_MODEL => Some(address_of(&MODEL)),
        _ => win.extras.attributes.get(win_keyval.key(Kind::Window)?),
    };
    answer(value, attribute_val, flag)
}

pub fn MPI_Win_delete_attr(win: Win, win_keyval: Keyval) -> Result {
    win.extras.attributes.delete(win.handle, win_keyval.key(Kind::Window)?.handle)
}

pub fn MPI_Win_set_name(win: Win, win_name: Text) -> Result {
    win.extras.set_name(win_name);
    Ok(())
}

pub fn MPI_Win_get_name(win: WinOrNull, win_name: OutText, resultlen: Out<Size>) -> Result {
    let name = win.map_or("MPI_WIN_NULL".into(), |win| win.extras.name());
    resultlen.set(win_name.set(name, abi::MPI_MAX_OBJECT_NAME as usize)?)
}

pub fn MPI_Win_set_info(win: Win, info: Info) -> Result {
    memory_kinds::update(&mut lock(&win.extras.hints), &lock(&info));
    Ok(())
}

pub fn MPI_Win_get_info(win: Win, info_used: Out<Info>) -> Result {
    info_used.create(memory_kinds::added_to(lock(&win.extras.hints).clone()))
}

pub fn MPI_Win_create_errhandler(win_errhandler_fn: WinErrorFn, errhandler: Out<Errhandler>) -> Result {
    errhandler.give(UserHandler::create(Kind::Window, win_errhandler_fn)?)
}

pub fn MPI_Win_set_errhandler(win: Win, errhandler: Errhandler) -> Result {
    errhandler.suited_to(Kind::Window).map(|handler| win.extras.set_handler(handler))
}

pub fn MPI_Win_get_errhandler(win: Win, errhandler: Out<Errhandler>) -> Result {
    errhandler.give(win.extras.handler().unwrap_or(Handler::Fatal).lend())
}

pub fn MPI_Win_call_errhandler(win: Win, errorcode: Int) -> Result {
    call_handler(win.handle, errorcode, "MPI_Win_call_errhandler")
}
