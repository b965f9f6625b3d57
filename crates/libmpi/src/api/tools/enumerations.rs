//! Enumerations: the words that a control variable takes, and the names of the events' elements.

use rankwire_mpi::Result;

use super::controls::{setting_of, words_of};
use super::events::{ELEMENT_NAMES, elements_enum};
use super::{bad_handle, entry};
use crate::roles::*;

/// Its name and its items. An item's value is its index.
fn find(handle: ToolEnum) -> Result<(&'static str, &'static [&'static str])> {
    if handle == elements_enum() {
        return Ok(("event_elements", &ELEMENT_NAMES));
    }
    let setting = setting_of(handle)?;
    Ok((setting.name, words_of(setting).ok_or_else(bad_handle)?))
}

pub fn MPI_T_enum_get_info(_tools: Tools, enumtype: ToolEnum, num: Maybe<Size>, name: OutName) -> Result {
    let (title, items) = find(enumtype)?;
    num.set(items.len())?;
    name.set(title)
}

pub fn MPI_T_enum_get_item(
    _tools: Tools,
    enumtype: ToolEnum,
    indx: Int,
    value: Maybe<Int>,
    name: OutName,
) -> Result {
    name.set(entry(find(enumtype)?.1, indx)?)?;
    value.set(indx)
}
