//! Puts the library that announces changes to files into the ranks.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::environment::Environment;
use crate::error::Error;

/// It lies beside the other libraries.
pub const RECORDER_LIBRARY: &str = "librankwire-recorder.so";

pub fn arrange(library_dir: &Path, environment: &mut Environment) -> Result<(), Error> {
    let library = library_dir.join(RECORDER_LIBRARY);
    if !library.is_file() {
        return Err(Error::Checkpoints(format!("cannot take checkpoints: {} is missing", library.display())));
    }
    let mut add = |name: &str, entry: &OsStr| {
        let list = environment.entry(name.into()).or_default();
        *list = if list.is_empty() { entry.into() } else { [list, entry].join(OsStr::new(":")) };
    };
    // The loader splits this list at spaces too.
    if library.as_os_str().as_encoded_bytes().contains(&b' ') {
        add("LD_LIBRARY_PATH", library_dir.as_os_str());
        add("LD_PRELOAD", RECORDER_LIBRARY.as_ref());
    } else {
        add("LD_PRELOAD", &OsString::from(library));
    }
    // AddressSanitizer insists on coming first, though all calls still reach it.
    add("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    Ok(())
}
