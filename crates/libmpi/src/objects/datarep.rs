//! Data representations of files, predefined and the program's own.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::sync::Arc;

use rankwire_datatype::{MemoryKind, Named};
use rankwire_mpi::coll::{Items, Room};
use rankwire_mpi::file::{Direction, External32, Representation};
use rankwire_mpi::{Result, ensure, error};

use super::TYPES;
use super::datatype::{self, TypeObject};
use crate::abi::{MPI_SUCCESS, RawHandle, outward};
use crate::table::Held;

/// The count is an `int` unless the function is of the large-count form. Both travel in one register.
type ConversionFunction = unsafe extern "C" fn(*mut u8, RawHandle, i64, *mut u8, i64, usize) -> i32;
pub type ConversionFn = Option<ConversionFunction>;
type ExtentFunction = unsafe extern "C" fn(RawHandle, *mut isize, usize) -> i32;
pub type FileExtentFn = Option<ExtentFunction>;

pub struct UserDatarep {
    pub name: OsString,
    pub read: ConversionFn,
    pub write: ConversionFn,
    pub extent: ExtentFunction,
    pub is_large: bool,
    pub state: usize,
}

#[derive(Clone)]
pub enum Datarep {
    Native,
    /// It is stored like the native one.
    Internal,
    External32,
    User(Arc<UserDatarep>),
}

impl Datarep {
    pub fn name(&self) -> &OsStr {
        match self {
            Datarep::Native => "native".as_ref(),
            Datarep::Internal => "internal".as_ref(),
            Datarep::External32 => "external32".as_ref(),
            Datarep::User(user) => &user.name,
        }
    }

    pub fn is_like_memory(&self) -> bool {
        matches!(self, Datarep::Native | Datarep::Internal)
    }

    /// The bytes that a basic element takes in a file.
    pub fn extent(&self, element: Named) -> Result<usize> {
        match self {
            Datarep::Native | Datarep::Internal => Ok(element.size()),
            Datarep::External32 => External32.extent(element),
            Datarep::User(user) => user.extent(element),
        }
    }

    /// How to convert items of the type with that handle, if they need it.
    pub fn conversion(&self, direction: Direction, datatype: u32) -> Option<Box<dyn Representation>> {
        match self {
            Datarep::Native | Datarep::Internal => None,
            Datarep::External32 => Some(Box::new(External32)),
            Datarep::User(user) => Some(Box::new(UserConversion {
                function: if direction == Direction::Read { user.read } else { user.write }?,
                datarep: user.clone(),
                datatype,
                _alive: TYPES.hold(datatype),
            })),
        }
    }
}

impl UserDatarep {
    fn check(&self, function: &str, code: i32) -> Result {
        ensure!(
            code == MPI_SUCCESS,
            Conversion,
            "the {function} function of {:?} returned {code}",
            self.name
        );
        Ok(())
    }

    fn extent(&self, element: Named) -> Result<usize> {
        let mut extent = 0;
        let handle = outward(datatype::named(element).handle) as RawHandle;
        // SAFETY: the program gave this function for the purpose, and the pointer is valid.
        self.check("extent", unsafe { (self.extent)(handle, &raw mut extent, self.state) })?;
        let found = usize::try_from(extent).ok().filter(|&extent| extent > 0);
        found
            .ok_or_else(|| error!(Conversion, "{:?} gives {} the extent {extent}", self.name, element.name()))
    }
}

/// One call's use of a [`UserDatarep`], in one direction.
struct UserConversion {
    datarep: Arc<UserDatarep>,
    function: ConversionFunction,
    datatype: u32,
    /// The program may free the handle before a nonblocking call is done with it.
    _alive: Option<Held<TypeObject>>,
}

fn elements_in(items: &Items, count: usize) -> usize {
    items.datatype().elements_in(count * items.datatype().size()).unwrap_or(0)
}

/// The program's functions expect host memory, and count from the first of all items. Only the `chosen` are valid.
fn on_host(items: &Items, chosen: Range<usize>) -> (Option<Room>, Items) {
    if items.kind() == MemoryKind::Host {
        return (None, items.clone());
    }
    let ((room, copy), data) = (items.host_scratch_like(chosen.len()), items.part(chosen.clone()));
    copy.buffer().copy_from(&data, data.len());
    let base = copy.base().wrapping_offset(-(chosen.start as isize) * items.datatype().extent());
    // SAFETY: the caller uses only the chosen items, which lie in the room.
    (Some(room), unsafe { Items::new(base, chosen.end, items.datatype().clone()) })
}

impl UserConversion {
    fn convert(&self, data: &mut [u8], items: &Items, first: usize, elements: usize) -> Result {
        let UserDatarep { name, is_large, state, .. } = &*self.datarep;
        ensure!(
            *is_large || i32::try_from(elements).is_ok(),
            ValueTooLarge,
            "an item has {elements} elements, so {name:?} needs MPI_Register_datarep_c"
        );
        let (datatype, position) = (outward(self.datatype) as RawHandle, elements_in(items, first) as i64);
        // SAFETY: the program gave this function for the purpose, and `data` has room for the elements.
        let code = unsafe {
            (self.function)(items.base(), datatype, elements as i64, data.as_mut_ptr(), position, *state)
        };
        self.datarep.check("conversion", code)
    }
}

impl Representation for UserConversion {
    fn extent(&self, element: Named) -> Result<usize> {
        self.datarep.extent(element)
    }

    fn encode(&self, items: &Items, chosen: Range<usize>, out: &mut [u8]) -> Result {
        let (_room, reachable) = on_host(items, chosen.clone());
        self.convert(out, &reachable, chosen.start, elements_in(items, chosen.len()))
    }

    fn decode(&self, data: &mut [u8], items: &Items, first: usize, elements: usize) -> Result {
        let bytes = items.datatype().bytes_of_elements(elements);
        let chosen = first..first + bytes.div_ceil(items.datatype().size());
        let (room, reachable) = on_host(items, chosen.clone());
        self.convert(data, &reachable, first, elements)?;
        room.inspect(|_| items.part(chosen.clone()).copy_from(&reachable.part(chosen), bytes));
        Ok(())
    }
}
