//! The messages from an origin to a target.
//!
//! A request is a header, some [`Strip`]s that say where in the window it applies, and its data. A
//! long operation is cut into requests that each stand alone, so a target needs room for only one.

use std::ops::Range;

use rankwire_datatype::{Named, Operator};

use crate::rma::Lock;
use crate::rma::access::Place;
use crate::rma::update::Update;

/// The most bytes of the window that a request carries or gathers.
pub const MOST_DATA: usize = 32 << 10;
/// A request ends with the element at which it has this many strips. An element has at most two runs.
const ENOUGH_STRIPS: usize = 256;
const HEADER_LEN: usize = 8;
const STRIP_LEN: usize = 32;
pub const LONGEST_REQUEST: usize = HEADER_LEN + (ENOUGH_STRIPS + 2) * STRIP_LEN + MOST_DATA;

/// The kinds of message on a window's communicator.
#[derive(Clone, Copy)]
pub enum Tag {
    Request,
    /// The data that follows a [`Command::LongPut`].
    Data,
    /// Replies come in the order of their requests. An empty one refuses to fetch.
    Reply,
    Granted,
    Shape,
    Posted,
    Completed,
}

#[derive(Clone, Copy)]
pub enum Command {
    Put,
    /// One run of any length, whose data goes straight into the window.
    LongPut,
    /// If it is one run, that may have any length.
    Get,
    Update {
        update: Update,
        fetches: bool,
    },
    /// The reply is empty, or else holds the offset of an earlier write that was refused.
    Flush,
    Lock {
        lock: Lock,
        may_overtake: bool,
    },
    Unlock,
    AskShape,
}

const NO_OPERATOR: u8 = u8::MAX;

impl Command {
    fn encode(self) -> [u8; 4] {
        match self {
            Command::Put => [0; 4],
            Command::LongPut => [1, 0, 0, 0],
            Command::Get => [2, 0, 0, 0],
            Command::Update { update, fetches } => {
                let operator = update.operator().map_or(NO_OPERATOR, |operator| operator as u8);
                [3, operator, update.element as u8, fetches.into()]
            }
            Command::Flush => [4, 0, 0, 0],
            Command::Lock { lock, may_overtake } => {
                [5, (lock == Lock::Exclusive).into(), may_overtake.into(), 0]
            }
            Command::Unlock => [6, 0, 0, 0],
            Command::AskShape => [7, 0, 0, 0],
        }
    }

    fn decode(bytes: [u8; 4]) -> Option<Command> {
        Some(match bytes {
            [0, ..] => Command::Put,
            [1, ..] => Command::LongPut,
            [2, ..] => Command::Get,
            [3, operator, element, fetches] => {
                let element = *Named::ALL.get(usize::from(element))?;
                let update = match operator {
                    NO_OPERATOR => Update::compare_and_swap(element),
                    _ => Update::combine(*Operator::ALL.get(usize::from(operator))?, element),
                };
                Command::Update { update: update.ok()?, fetches: fetches != 0 }
            }
            [4, ..] => Command::Flush,
            [5, is_exclusive, may_overtake, _] => {
                let lock = if is_exclusive != 0 { Lock::Exclusive } else { Lock::Shared };
                Command::Lock { lock, may_overtake: may_overtake != 0 }
            }
            [6, ..] => Command::Unlock,
            [7, ..] => Command::AskShape,
            _ => return None,
        })
    }
}

/// Runs of one length at even distances. Offsets wrap, for the distance may be negative.
#[derive(Clone, Copy)]
pub struct Strip {
    pub offset: usize,
    pub len: usize,
    pub count: usize,
    pub stride: usize,
}

impl Strip {
    pub fn run(offset: usize, len: usize) -> Strip {
        Strip { offset, len, count: 1, stride: 0 }
    }

    pub fn offset_of(&self, run: usize) -> usize {
        self.offset.wrapping_add(self.stride.wrapping_mul(run))
    }

    /// Takes in a run if it goes on with the pattern.
    fn extend(&mut self, offset: usize, len: usize) -> bool {
        if self.count == 1 {
            self.stride = offset.wrapping_sub(self.offset);
        }
        let fits = len == self.len && offset == self.offset_of(self.count);
        self.count += usize::from(fits);
        fits
    }
}

/// Cuts bytes of a place into what fits in one request each, between elements of that size.
pub fn pieces(
    place: Place,
    mut bytes: Range<usize>,
    element_size: usize,
) -> impl Iterator<Item = (Range<usize>, Vec<Strip>)> {
    std::iter::from_fn(move || {
        let (start, mut strips) = (bytes.start, Vec::<Strip>::new());
        let mut end = bytes.end.min(start + MOST_DATA - MOST_DATA % element_size);
        for (offset, len) in place.runs(start..end) {
            let len = len.min(end - bytes.start);
            bytes.start += len;
            if !strips.last_mut().is_some_and(|last| last.extend(offset, len)) {
                strips.push(Strip::run(offset, len));
            }
            if strips.len() >= ENOUGH_STRIPS {
                end = bytes.start.next_multiple_of(element_size);
            }
            if bytes.start == end {
                break;
            }
        }
        (start < bytes.start).then_some((start..bytes.start, strips))
    })
}

/// A request whose `data_len` bytes of data `fill` writes.
pub fn encode(command: Command, strips: &[Strip], data_len: usize, fill: impl FnOnce(&mut [u8])) -> Vec<u8> {
    let data_start = HEADER_LEN + strips.len() * STRIP_LEN;
    let mut request = Vec::with_capacity(data_start + data_len);
    request.extend(command.encode());
    request.extend((strips.len() as u32).to_le_bytes());
    for &Strip { offset, len, count, stride } in strips {
        request.extend_from_slice([offset, len, count, stride].map(usize::to_le_bytes).as_flattened());
    }
    request.resize(data_start + data_len, 0);
    fill(&mut request[data_start..]);
    request
}

/// A request that is only its command.
pub fn bare(command: Command) -> Vec<u8> {
    encode(command, &[], 0, |_| ())
}

/// A request as it came. Its strips have not been checked.
pub struct Request<'a> {
    pub command: Command,
    strips: &'a [u8],
    pub data: &'a [u8],
}

impl Request<'_> {
    pub fn decode(bytes: &[u8]) -> Option<Request<'_>> {
        let (command, rest) = bytes.split_first_chunk()?;
        let (strips, rest) = rest.split_first_chunk()?;
        let (strips, data) = rest.split_at_checked(u32::from_le_bytes(*strips) as usize * STRIP_LEN)?;
        Some(Request { command: Command::decode(*command)?, strips, data })
    }

    pub fn strips(&self) -> impl Iterator<Item = Strip> {
        self.strips.as_chunks::<8>().0.as_chunks::<4>().0.iter().map(|words| {
            let [offset, len, count, stride] = words.map(usize::from_le_bytes);
            Strip { offset, len, count, stride }
        })
    }
}

#[cfg(test)]
mod tests {
    use rankwire_datatype::Datatype;

    use super::*;
    use crate::rma::Target;

    #[test]
    fn pieces_fit_a_request_and_end_between_elements() {
        let scattered: Vec<i64> = (0..5000).map(|index| index * index).collect();
        for element in [Named::Byte, Named::Double, Named::ShortInt, Named::LongDoubleInt] {
            let sparse = Datatype::indexed_block(
                3,
                &scattered.iter().map(|at| 3 * at).collect::<Vec<_>>(),
                &element.into(),
            );
            for (count, datatype) in [(2, sparse.unwrap()), (100_000, element.into())] {
                let place =
                    Place { target: Target { rank: 0, disp: 0, count, datatype: &datatype }, offset: 0 };
                let (len, mut covered) = (count * datatype.size(), Vec::new());
                for (bytes, strips) in pieces(place, 0..len, element.size()) {
                    let request = encode(Command::Put, &strips, bytes.len(), |_| ());
                    assert!(request.len() <= LONGEST_REQUEST && bytes.end.is_multiple_of(element.size()));
                    for strip in Request::decode(&request).unwrap().strips() {
                        let starts = (0..strip.count).map(|run| strip.offset_of(run));
                        covered.extend(starts.flat_map(|start| start..start + strip.len));
                    }
                }
                assert!(place.runs(0..len).flat_map(|(start, len)| start..start + len).eq(covered));
            }
        }
    }

    #[test]
    fn a_request_that_is_cut_short_or_unknown_is_not_decoded() {
        let request = encode(Command::Get, &[Strip::run(0, 8)], 0, |_| ());
        assert!((0..request.len()).all(|len| Request::decode(&request[..len]).is_none()));
        assert!(Request::decode(&[99, 0, 0, 0, 0, 0, 0, 0]).is_none());
        assert!(Request::decode(&[3, 2, 250, 0, 0, 0, 0, 0]).is_none());
    }
}
