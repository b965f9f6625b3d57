//! A type signature in one word, by which a receiver checks the sender's.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Named;
use crate::signature::Signature;

/// Its top bit is set, as that of no address is. The low byte is the element, if all are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(pub u64);

const MARK: u64 = 1 << 63;
const MIXED: u64 = 0xff;

impl Digest {
    /// That of the first so many bytes of a stream. `None` if they hold raw bytes, which match anything.
    pub(crate) fn of(signature: &Signature, mut bytes: usize) -> Option<Digest> {
        let (mut hasher, mut run, mut is_mixed) = (DefaultHasher::new(), None, false);
        let periods = bytes.div_ceil(signature.period().bytes.max(1));
        let ending = signature.try_for_each_run(periods, |named, count| {
            let len = bytes.min(count * named.size());
            bytes -= len;
            match &mut run {
                _ if matches!(named, Named::Byte | Named::Packed) => return Err(None),
                Some((last, so_far)) if *last == named as u64 => *so_far += len,
                last => {
                    is_mixed |= last.replace((named as u64, len)).inspect(|it| it.hash(&mut hasher)).is_some()
                }
            }
            if bytes == 0 { Err(Some(())) } else { Ok(()) }
        });
        ending.err()??;
        run.hash(&mut hasher);
        Some(Digest(MARK | hasher.finish() << 8 | if is_mixed { MIXED } else { run?.0 }))
    }

    /// `None` if the word is an address.
    pub fn from_word(word: u64) -> Option<Digest> {
        (word & MARK != 0).then_some(Digest(word))
    }

    /// What [`Digest::describe`] takes.
    pub fn kind(self) -> u8 {
        self.0 as u8
    }

    /// The name of the element, if all are alike.
    pub fn describe(kind: u8) -> &'static str {
        Named::ALL.get(usize::from(kind)).map_or("a mixture of types", |named| named.name())
    }
}
