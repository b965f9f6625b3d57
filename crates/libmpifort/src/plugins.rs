//! Giving every Fortran library in the process the same sentinels.
//!
//! Each library has its own copies of the common blocks. Where it is loaded with `RTLD_LOCAL`, as Python does, the
//! loader binds us to the first library's, and a later library to its own. So we add a small library to the global
//! scope, which is searched first, and whose symbols lead to the copies that we have. Making this library global
//! would not do: its functions would replace the profilers and the stubs of MPI that other plug-ins bring.

use std::error::Error;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use rankwire_sys::host;

const ALIASES: &str = "librankwire-sentinels.so";

/// Call it while the loader initialises this library, for then it loads nothing else.
pub fn share(sentinels: &[(&str, *mut u8)]) {
    let global = Library::this();
    let is_global = |&(symbol, address): &(&str, *mut u8)| {
        // SAFETY: only the symbol's address is used.
        unsafe { global.get::<*mut u8>(symbol.as_bytes()) }.is_ok_and(|found| *found == address)
    };
    if !sentinels.iter().all(is_global)
        && let Err(cause) = load_aliases(sentinels)
    {
        host::die(format_args!("cannot give all Fortran libraries the same MPI_IN_PLACE: {cause}"));
    }
}

fn load_aliases(sentinels: &[(&str, *mut u8)]) -> Result<(), Box<dyn Error>> {
    let path = host::own_library().ok_or("libmpifort's own file is gone")?.with_file_name(ALIASES);
    // SAFETY: that library runs no code when it is loaded, and its array is generated from the same list as ours.
    unsafe {
        let aliases = Library::open(Some(path), RTLD_GLOBAL | RTLD_NOW)?;
        let addresses = *aliases.get::<*mut *mut u8>(b"rankwire_sentinels")?;
        sentinels.iter().enumerate().for_each(|(index, &(_, address))| addresses.add(index).write(address));
        aliases.into_raw();
    }
    Ok(())
}
