//! Values of any type that `serde` knows, in the format of `postcard`.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{ensure, error};
use crate::memory::blanks;
use crate::{BESIDE_ROOT, Communicator, Result, Source, Status, Tag};

/// In place of a length, it tells the other ranks that there is no value, so that none waits for it.
const FAILED: usize = usize::MAX;

fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    postcard::to_stdvec(value)
        .map_err(|cause| error!(Type, "cannot serialize a `{}`: {cause}", type_name::<T>()))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let name = type_name::<T>();
    let (value, rest) =
        postcard::take_from_bytes(bytes).map_err(|cause| error!(Type, "the data is no `{name}`: {cause}"))?;
    ensure!(rest.is_empty(), Type, "the data is no `{name}`: {} bytes are left over", rest.len());
    Ok(value)
}

fn length_of(bytes: &Result<Vec<u8>>) -> usize {
    bytes.as_ref().map_or(FAILED, Vec::len)
}

fn ensure_encoded(lengths: &[usize]) -> Result {
    ensure!(!lengths.contains(&FAILED), Type, "another rank could not serialize its value");
    Ok(())
}

/// Collects the ranks' bytes, which have these lengths, and decodes them. A rank that has failed gives none.
fn collect<T: DeserializeOwned>(
    own: Result<Vec<u8>>,
    lengths: &[usize],
    gather: impl FnOnce(&[u8], &mut [u8], &[usize]) -> Result,
) -> Result<Vec<T>> {
    let counts: Vec<_> = lengths.iter().map(|&len| if len == FAILED { 0 } else { len }).collect();
    let mut all = blanks(counts.iter().copied().fold(0, usize::saturating_add))?;
    gather(own.as_deref().unwrap_or_default(), &mut all, &counts)?;
    own.and(ensure_encoded(lengths))?;
    let next = |rest: &mut &[u8], &count| rest.split_off(..count).map(decode);
    counts.iter().scan(&all[..], next).collect()
}

/// # Values that `serde` serializes
///
/// They need the feature `serde`. The format is that of `postcard`, which does not describe itself: both sides need the
/// same type, and it cannot be one that relies on `deserialize_any`, as untagged enums do. What does not decode is
/// [`InvalidData`](crate::ErrorKind::InvalidData). A profile shows the calls on bytes that these make.
impl Communicator {
    /// Sends a value as one message of bytes.
    pub fn send_serialized<T: Serialize + ?Sized>(&self, value: &T, to: usize, tag: u32) -> Result {
        self.send(&encode(value)?, to, tag)
    }

    /// Receives such a message. The status counts its bytes.
    pub fn receive_serialized<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.receive_vec(from, tag)?;
        Ok((decode(&bytes)?, status))
    }

    /// Replaces every other rank's `value` by the root's.
    pub fn broadcast_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &mut T,
        root: usize,
    ) -> Result {
        let own = if self.is_root(root) { encode(value) } else { Ok(Vec::new()) };
        let mut len = [length_of(&own)];
        self.broadcast(&mut len, root)?;
        let is_receiver = !self.is_root(root) && root != BESIDE_ROOT;
        let mut bytes = match is_receiver {
            true => blanks(if len == [FAILED] { 0 } else { len[0] }),
            false => Ok(own.as_ref().cloned().unwrap_or_default()),
        }?;
        // A rank beside the root does not learn of a failure, so all go on.
        self.broadcast(&mut bytes, root)?;
        own.and(ensure_encoded(&len))?;
        if is_receiver {
            *value = decode(&bytes)?;
        }
        Ok(())
    }

    /// Gives the root all ranks' values. The others get none.
    pub fn gather_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Vec<T>> {
        let (own, mut lengths) = (encode(value), vec![0; if self.is_root(root) { self.peers() } else { 0 }]);
        self.gather(&[length_of(&own)], &mut lengths, root)?;
        collect(own, &lengths, |own, all, counts| self.gather_varying(own, all, counts, root))
    }

    /// Gives every rank all ranks' values.
    pub fn all_gather_serialized<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let (own, mut lengths) = (encode(value), vec![0; self.peers()]);
        self.all_gather(&[length_of(&own)], &mut lengths)?;
        collect(own, &lengths, |own, all, counts| self.all_gather_varying(own, all, counts))
    }
}
