//! Attributes, and the keys that say how to copy and delete them.
//!
//! No lock is held while a callback runs, for it may set or delete attributes itself.

use std::sync::Mutex;

use rankwire_mpi::Result;

use super::{KEYS, Kind};
use crate::abi::{DUP_FN, RawHandle};
use crate::codes;
use crate::table::{Held, Ref, lock};

pub type CopyFn = Option<extern "C" fn(RawHandle, i32, usize, usize, &mut usize, &mut i32) -> i32>;
pub type DeleteFn = Option<extern "C" fn(RawHandle, i32, usize, usize) -> i32>;

pub struct Key {
    pub kind: Kind,
    pub copy: CopyFn,
    pub delete: DeleteFn,
    pub extra_state: usize,
}

#[derive(Clone)]
struct Attribute {
    key: Held<Key>,
    value: usize,
}

impl Attribute {
    fn copy(&self, owner: u32) -> Result<Option<Attribute>> {
        let Some(copy) = self.key.copy else { return Ok(None) };
        if Some(copy as usize) == DUP_FN {
            return Ok(Some(self.clone()));
        }
        let (mut value, mut wanted) = (0, 0);
        let (owner, key) = (owner as RawHandle, self.key.handle() as i32);
        let code = copy(owner, key, self.key.extra_state, self.value, &mut value, &mut wanted);
        codes::from_callback(code, "attribute's copy")?;
        Ok((wanted != 0).then(|| Attribute { key: self.key.clone(), value }))
    }

    fn delete(&self, owner: u32) -> Result {
        let Some(delete) = self.key.delete else { return Ok(()) };
        let code = delete(owner as RawHandle, self.key.handle() as i32, self.value, self.key.extra_state);
        codes::from_callback(code, "attribute's delete")
    }
}

/// In the order in which they were set. Each `owner` is the handle of the object that has them.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<Attribute>>);

impl Attributes {
    pub fn get(&self, key: Ref<Key>) -> Option<usize> {
        lock(&self.0).iter().find(|attribute| attribute.key.handle() == key.handle).map(|found| found.value)
    }

    pub fn set(&self, owner: u32, key: Ref<Key>, value: usize) -> Result {
        let attribute = Attribute { key: KEYS.hold(key), value };
        self.delete(owner, key.handle)?;
        lock(&self.0).push(attribute);
        Ok(())
    }

    /// The attribute stays if its callback fails.
    pub fn delete(&self, owner: u32, key: u32) -> Result {
        let found = lock(&self.0).iter().find(|attribute| attribute.key.handle() == key).cloned();
        if let Some(attribute) = found {
            attribute.delete(owner)?;
            lock(&self.0).retain(|attribute| attribute.key.handle() != key);
        }
        Ok(())
    }

    /// Deletes the newest first.
    pub fn clear(&self, owner: u32) -> Result {
        let newest = || lock(&self.0).last().map(|attribute| attribute.key.handle());
        while let Some(key) = newest() {
            self.delete(owner, key)?;
        }
        Ok(())
    }

    /// Gives a duplicate what the copy callbacks want it to have.
    pub fn copy_to(&self, owner: u32, duplicate: &Attributes) -> Result {
        let attributes = lock(&self.0).clone();
        for attribute in attributes {
            let copy = attribute.copy(owner)?;
            lock(&duplicate.0).extend(copy);
        }
        Ok(())
    }
}
