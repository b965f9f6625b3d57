//! The messages between an origin and a target.
//!
//! An origin gathers its commands into a *batch*, which is one active message. Its [`mark`]s can take the target's lock
//! first, release it afterwards, and ask for a reply. The reply has the result of each command that fetches, behind
//! a byte that says whether it was refused, and then the offset of any write that was refused since the last reply.
//!
//! A command is a header, perhaps some [`Strip`]s that say where in the window it applies, and its data.

use std::ops::Range;

use rankwire_datatype::{Named, Operator, Strip};
use rankwire_engine::{Access, Landing};

use crate::rma::Shape;
use crate::rma::place::Place;
use crate::rma::update::Update;

/// The bits of a message's signature.
pub mod mark {
    pub const LOCK_SHARED: u32 = 1;
    pub const LOCK_EXCLUSIVE: u32 = 2;
    pub const MAY_OVERTAKE: u32 = 4;
    pub const UNLOCK: u32 = 8;
    pub const REPLY: u32 = 16;
    /// It is no batch, but data for the origin's last command.
    pub const DATA: u32 = 32;
    /// In a reply: the lock went ahead of a waiting writer.
    pub const HAS_OVERTAKEN: u32 = 1;
}

/// The tags of the ordinary messages on a window's communicator.
#[derive(Clone, Copy)]
pub enum Tag {
    Posted,
    Completed,
}

#[derive(Clone, Copy)]
pub enum Action {
    Put,
    Get,
    Update {
        update: Update,
        fetches: bool,
    },
    /// Fetches the [`Part`] of the target.
    Describe,
}

impl Action {
    /// The bytes that the origin gives for `len` bytes of the window.
    #[inline]
    pub fn data_len(self, len: usize) -> usize {
        match self {
            Action::Put => len,
            Action::Update { update, .. } => update.operand_len(len),
            Action::Get | Action::Describe => 0,
        }
    }

    /// `None` unless it is a plain copy.
    pub fn access(self) -> Option<Access> {
        match self {
            Action::Put => Some(Access::Put),
            Action::Get => Some(Access::Get),
            Action::Update { .. } | Action::Describe => None,
        }
    }

    #[inline]
    pub fn fetches(self) -> bool {
        !matches!(self, Action::Put | Action::Update { fetches: false, .. })
    }
}

/// A target's part of a window, and how to reach it without that rank's help.
#[derive(Clone, Copy)]
pub struct Part {
    pub shape: Shape,
    pub address: u64,
    pub landing: Option<Landing>,
}

impl Part {
    pub const LEN: usize = 48;

    pub fn encode(self, bytes: &mut Vec<u8>) {
        let (Shape { size, unit }, [first, second]) = (self.shape, self.landing.unwrap_or_default());
        let words = [size as u64, unit as u64, self.address, self.landing.is_some().into(), first, second];
        bytes.extend(words.map(u64::to_le_bytes).as_flattened());
    }

    pub fn decode(bytes: &[u8]) -> Option<Part> {
        let [size, unit, address, has_landing, first, second] =
            <[_; 6]>::try_from(bytes.as_chunks().0).ok()?.map(u64::from_le_bytes);
        let shape = Shape { size: size as usize, unit: unit as usize };
        Some(Part { shape, address, landing: (has_landing != 0).then_some([first, second]) })
    }
}

pub const HEADER_LEN: usize = 16;
const STRIP_LEN: usize = 32;

const NO_OPERATOR: u8 = u8::MAX;
// The header's flags.
const FETCHES: u8 = 1;
/// Its word is the number of strips that follow. Otherwise it is the offset of the only run.
const HAS_STRIPS: u8 = 2;
/// It has one run of any length, whose data goes in messages of its own, and it ends its batch.
const IS_APART: u8 = 4;

#[inline(always)]
fn header(action: Action, flags: u8, len: usize, word: u64) -> [u8; HEADER_LEN] {
    let (kind, operator, element, fetches) = match action {
        Action::Put => (0, 0, 0, false),
        Action::Get => (1, 0, 0, false),
        Action::Update { update, fetches } => (
            2,
            update.operator().map_or(NO_OPERATOR, |operator| operator as u8),
            update.element as u8,
            fetches,
        ),
        Action::Describe => (3, 0, 0, false),
    };
    let first = u32::from_le_bytes([kind, operator, element, flags | (u8::from(fetches) * FETCHES)]);
    (u128::from(first) | u128::from(len as u32) << 32 | u128::from(word) << 64).to_le_bytes()
}

fn add_strip(batch: &mut Vec<u8>, Strip { offset, len, count, stride }: Strip) {
    batch.extend_from_slice(
        [offset as usize, len, count, stride as usize].map(usize::to_le_bytes).as_flattened(),
    );
}

/// Adds a command on one run, less its data.
#[inline(always)]
pub fn add_run(batch: &mut Vec<u8>, action: Action, offset: isize, len: usize) {
    batch.extend_from_slice(&header(action, 0, len, offset as u64));
}

/// The same for these bytes of any place.
pub fn add_strips(batch: &mut Vec<u8>, action: Action, place: Place, bytes: Range<usize>) {
    let (start, len) = (batch.len(), bytes.len());
    batch.resize(start + HEADER_LEN, 0);
    place.target.datatype.for_each_strip(bytes, |strip| {
        add_strip(batch, Strip { offset: strip.offset.wrapping_add(place.offset), ..strip })
    });
    let strips = (batch.len() - start - HEADER_LEN) / STRIP_LEN;
    batch[start..][..HEADER_LEN].copy_from_slice(&header(action, HAS_STRIPS, len, strips as u64));
}

pub fn add_apart(batch: &mut Vec<u8>, action: Action, offset: isize, len: usize) {
    batch.extend_from_slice(&header(action, HAS_STRIPS | IS_APART, 0, 1));
    add_strip(batch, Strip::run(offset, len));
}

/// The longest batch whose last command has that many bytes of the window, each in a strip of its own.
pub const fn longest_batch(len: usize) -> usize {
    len + HEADER_LEN + len * (STRIP_LEN + 2)
}

/// A command as it came. Its strips have not been checked.
pub struct Command<'a> {
    pub action: Action,
    pub is_apart: bool,
    /// The bytes of the window that it claims to cover, unless it is apart.
    pub len: usize,
    /// The only run, unless there are strips.
    run: Option<Strip>,
    strips: &'a [u8],
    pub data: &'a [u8],
}

impl<'a> Command<'a> {
    /// Takes the first command of a batch. `None` at its end, or if it is malformed.
    #[inline]
    pub fn take(batch: &mut &'a [u8]) -> Option<Command<'a>> {
        let (&header, rest) = batch.split_first_chunk::<HEADER_LEN>()?;
        let ([kind, operator, element, flags, ..], whole) = (header, u128::from_le_bytes(header));
        let (len, word) = ((whole >> 32) as u32 as usize, (whole >> 64) as usize);
        let action = match kind {
            0 => Action::Put,
            1 => Action::Get,
            2 => {
                let element = *Named::ALL.get(usize::from(element))?;
                let update = match operator {
                    NO_OPERATOR => Update::compare_and_swap(element),
                    _ => Update::combine(*Operator::ALL.get(usize::from(operator))?, element),
                };
                Action::Update { update: update.ok()?, fetches: flags & FETCHES != 0 }
            }
            3 => Action::Describe,
            _ => return None,
        };
        let run = (flags & HAS_STRIPS == 0).then_some(Strip::run(word as isize, len));
        let (strips, rest) =
            rest.split_at_checked(if run.is_some() { 0 } else { word.checked_mul(STRIP_LEN)? })?;
        let (data, rest) = rest.split_at_checked(action.data_len(len))?;
        *batch = rest;
        Some(Command { action, is_apart: flags & IS_APART != 0, len, run, strips, data })
    }

    #[inline]
    pub fn strips(&self) -> impl Iterator<Item = Strip> {
        let listed = self.strips.as_chunks::<8>().0.as_chunks::<4>().0.iter().map(|words| {
            let [offset, len, count, stride] = words.map(usize::from_le_bytes);
            Strip { offset: offset as isize, len, count, stride: stride as isize }
        });
        self.run.into_iter().chain(listed)
    }
}

#[cfg(test)]
mod tests {
    use rankwire_datatype::Datatype;

    use super::*;
    use crate::rma::Target;

    #[test]
    fn strips_cover_the_bytes_of_their_place_within_the_bound() {
        let scattered: Vec<i64> = (0..500).map(|index| 3 * index * index).collect();
        for element in [Named::Byte, Named::Double, Named::ShortInt, Named::LongDoubleInt] {
            let sparse = Datatype::indexed_block(1, &scattered, &element.into());
            for (count, datatype) in [(2, sparse.unwrap()), (1000, element.into())] {
                let place =
                    Place { target: Target { rank: 0, disp: 0, count, datatype: &datatype }, offset: 8 };
                let (bytes, mut batch) = (element.size()..count * datatype.size(), Vec::new());
                add_strips(&mut batch, Action::Get, place, bytes.clone());
                assert!(batch.len() <= longest_batch(bytes.len()));
                let command = Command::take(&mut &batch[..]).unwrap();
                let runs =
                    |strip: Strip| (0..strip.count).map(move |run| (strip.offset_of(run) - 8, strip.len));
                let each_byte = |(start, len): (isize, usize)| start..start + len as isize;
                assert!(
                    command
                        .strips()
                        .flat_map(runs)
                        .flat_map(each_byte)
                        .eq(datatype.runs(bytes).flat_map(each_byte))
                );
            }
        }
    }

    #[test]
    fn a_command_that_is_cut_short_or_unknown_is_not_taken() {
        let (mut run, mut apart) = (Vec::new(), Vec::new());
        add_run(&mut run, Action::Put, 0, 8);
        run.extend([0; 8]);
        add_apart(&mut apart, Action::Get, 0, 8);
        for batch in [run, apart] {
            assert!(
                (0..=batch.len())
                    .all(|len| Command::take(&mut &batch[..len]).is_some() == (len == batch.len()))
            );
        }
        assert!(Command::take(&mut &[99; HEADER_LEN][..]).is_none());
        assert!(Command::take(&mut &[2, 2, 250, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0][..]).is_none());
    }
}
