//! Attributes, and the keys that say how to copy and delete them.
//!
//! No lock is held while a callback runs, for it may set or delete attributes itself.

use std::mem::transmute;
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_mpi::{Result, error};

use super::attribute_cache::AttributeCache;
use super::{KEYS, Kind};
use crate::abi::{DUP_FN, RawHandle, outward, to_fortran};
use crate::codes;
use crate::table::{Held, Ref, lock};

pub type CopyFn = Option<extern "C" fn(RawHandle, i32, usize, usize, &mut usize, &mut i32) -> i32>;
pub type DeleteFn = Option<extern "C" fn(RawHandle, i32, usize, usize) -> i32>;

type FortranCopyFn = extern "C" fn(&i32, &u32, &mut i64, &mut i64, &mut i64, &mut i32, &mut i32);
type FortranDeleteFn = extern "C" fn(&i32, &u32, &mut i64, &mut i64, &mut i32);

pub struct Key {
    pub kind: Kind,
    pub copy: CopyFn,
    pub delete: DeleteFn,
    pub extra_state: usize,
    /// Set if the callbacks are Fortran's, to the size of their integers. A shorter one is the low half of ours.
    pub fortran_bytes: OnceLock<usize>,
}

#[derive(Clone)]
pub enum Value {
    Address(usize),
    /// Fortran has set it. C sees a pointer to it.
    Integer(Arc<i64>),
}

impl Value {
    pub fn in_c(&self) -> usize {
        match self {
            Value::Address(address) => *address,
            Value::Integer(integer) => Arc::as_ptr(integer).expose_provenance(),
        }
    }

    pub fn in_fortran(&self) -> i64 {
        match self {
            Value::Address(address) => *address as i64,
            Value::Integer(integer) => **integer,
        }
    }
}

#[derive(Clone)]
struct Attribute {
    key: Held<Key>,
    value: Value,
}

impl Attribute {
    /// A value that the callback passes on stays what it was, in both languages.
    fn copy(&self, owner: u32) -> Result<Option<Attribute>> {
        let Some(copy) = self.key.copy else { return Ok(None) };
        if Some(copy as usize) == DUP_FN {
            return Ok(Some(self.clone()));
        }
        let (key, state, mut wanted, mut code) = (self.key.handle(), self.key.extra_state, 0, 0);
        let changed = if let Some(&bytes) = self.key.fortran_bytes.get() {
            // SAFETY: Fortran gave the function, so this is its real type.
            let copy: FortranCopyFn = unsafe { transmute(copy) };
            let (mut old, mut new) = (self.value.in_fortran(), 0);
            copy(&to_fortran(owner), &key, &mut (state as i64), &mut old, &mut new, &mut wanted, &mut code);
            let extended = |integer: i64| if bytes == 4 { (integer as i32).into() } else { integer };
            (extended(new) != extended(self.value.in_fortran())).then(|| Value::Integer(extended(new).into()))
        } else {
            let (old, mut new) = (self.value.in_c(), 0);
            code = copy(outward(owner) as RawHandle, key as i32, state, old, &mut new, &mut wanted);
            (new != old).then_some(Value::Address(new))
        };
        codes::from_callback(code, "attribute's copy")?;
        let value = changed.unwrap_or_else(|| self.value.clone());
        Ok((wanted != 0).then(|| Attribute { key: self.key.clone(), value }))
    }

    fn delete(&self, owner: u32) -> Result {
        let Some(delete) = self.key.delete else { return Ok(()) };
        let (key, state, mut code) = (self.key.handle(), self.key.extra_state, 0);
        if self.key.fortran_bytes.get().is_some() {
            // SAFETY: Fortran gave the function, so this is its real type.
            let delete: FortranDeleteFn = unsafe { transmute(delete) };
            delete(&to_fortran(owner), &key, &mut self.value.in_fortran(), &mut (state as i64), &mut code);
        } else {
            code = delete(outward(owner) as RawHandle, key as i32, self.value.in_c(), state);
        }
        codes::from_callback(code, "attribute's delete")
    }
}

/// Each `owner` is the handle of the object that has them.
#[derive(Default)]
pub struct Attributes {
    /// In the order in which they were set.
    list: Mutex<Vec<Attribute>>,
    /// It changes only under the lock of the list.
    cache: AttributeCache,
}

impl Attributes {
    pub fn get(&self, key: Ref<Key>) -> Option<usize> {
        self.cache.get(key.handle).unwrap_or_else(|| {
            let list = lock(&self.list);
            let value =
                list.iter().find(|each| each.key.handle() == key.handle).map(|found| found.value.in_c());
            self.cache.remember(key.handle, value, list.len());
            value
        })
    }

    /// It finds only an attribute that has been read before. If it does not, call [`Attributes::get`] next.
    #[inline(always)]
    pub fn get_if_cached(&self, key: u32) -> Option<usize> {
        self.cache.get(key)?
    }

    pub fn with<T>(&self, key: u32, action: impl FnOnce(&mut Value) -> T) -> Option<T> {
        let mut list = lock(&self.list);
        let value = &mut list.iter_mut().find(|each| each.key.handle() == key)?.value;
        let (before, result) = (value.in_c(), action(value));
        if value.in_c() != before {
            self.cache.forget(key);
        }
        Some(result)
    }

    pub fn set(&self, owner: u32, key: Ref<Key>, value: usize) -> Result {
        let held = KEYS.hold(key.handle).ok_or_else(|| error!(Keyval, "the key has been freed"))?;
        let attribute = Attribute { key: held, value: Value::Address(value) };
        self.delete(owner, key.handle)?;
        self.push(attribute);
        Ok(())
    }

    fn push(&self, attribute: Attribute) {
        let mut list = lock(&self.list);
        self.cache.forget(attribute.key.handle());
        list.push(attribute);
    }

    /// The attribute stays if its callback fails.
    pub fn delete(&self, owner: u32, key: u32) -> Result {
        let found = lock(&self.list).iter().find(|attribute| attribute.key.handle() == key).cloned();
        if let Some(attribute) = found {
            attribute.delete(owner)?;
            let mut list = lock(&self.list);
            self.cache.forget(key);
            list.retain(|attribute| attribute.key.handle() != key);
        }
        Ok(())
    }

    /// Deletes the newest first.
    pub fn clear(&self, owner: u32) -> Result {
        let newest = || lock(&self.list).last().map(|attribute| attribute.key.handle());
        while let Some(key) = newest() {
            self.delete(owner, key)?;
        }
        Ok(())
    }

    /// Gives a duplicate what the copy callbacks want it to have.
    pub fn copy_to(&self, owner: u32, duplicate: &Attributes) -> Result {
        let attributes = lock(&self.list).clone();
        for attribute in attributes {
            if let Some(copy) = attribute.copy(owner)? {
                duplicate.push(copy);
            }
        }
        Ok(())
    }
}
