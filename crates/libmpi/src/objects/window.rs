//! Windows.

use super::extras::Extras;

/// The extras of the window with that handle, if there is one.
pub fn extras(_handle: u32) -> Option<&'static Extras> {
    None
}
