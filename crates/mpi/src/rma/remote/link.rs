//! What an origin has under way with one target.

use std::collections::VecDeque;

use rankwire_datatype::Buffer;
use rankwire_engine::Operation;
use rankwire_tuning::fixed::window::MOST_TRANSFERS;

use crate::rma::Shape;
use crate::rma::word::value_of;
use crate::scratch::Scratch;
use crate::status::failure;
use crate::{Error, Result, error};

/// What is left to do once a send or receive has ended.
pub enum Sequel {
    /// Nothing, but to free the memory that was sent.
    Sent {
        _from: Option<Scratch<u8>>,
    },
    /// Data for that displacement has arrived: in place, or in scratch memory on its way to a position
    /// in a buffer.
    Fetched {
        disp: isize,
        staged: Option<(Scratch<u8>, Buffer, usize)>,
    },
    Flushed {
        refusal: Scratch<u8>,
    },
}

/// This target's share of an `MPI_Win_lock_all`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Share {
    #[default]
    Unlocked,
    Asked,
    Held,
}

#[derive(Default)]
pub struct Link {
    /// In the order in which they started.
    transfers: VecDeque<(Operation, Sequel)>,
    /// How many have ended before those.
    ended: u64,
    /// Whether the target may have requests to serve that no reply will vouch for.
    pub needs_flush: bool,
    pub shape: Option<Shape>,
    pub share: Share,
    /// Whether that lock went ahead of a waiting writer.
    pub has_overtaken: bool,
    /// The first failure that the program has yet to hear of.
    error: Option<Error>,
}

impl Link {
    pub fn push(&mut self, operation: Operation, sequel: Sequel) {
        self.transfers.push_back((operation, sequel));
    }

    /// The number of transfers so far, for [`Link::has_passed`].
    pub fn mark(&self) -> u64 {
        self.ended + self.transfers.len() as u64
    }

    pub fn has_passed(&mut self, mark: u64) -> bool {
        self.retire();
        self.ended >= mark
    }

    pub fn has_room(&mut self) -> bool {
        if self.transfers.len() >= MOST_TRANSFERS {
            self.retire();
        }
        self.transfers.len() < MOST_TRANSFERS
    }

    pub fn take_error(&mut self) -> Result {
        self.error.take().map_or(Ok(()), Err)
    }

    fn retire(&mut self) {
        while let Some(outcome) = self.transfers.front_mut().and_then(|(operation, _)| operation.check()) {
            let refused = match self.transfers.pop_front().map(|(_, sequel)| sequel) {
                _ if outcome.fault.is_some() => {
                    self.error.get_or_insert_with(|| failure(outcome));
                    None
                }
                Some(Sequel::Fetched { disp, .. }) if outcome.received == 0 => Some(disp as u64),
                Some(Sequel::Fetched { staged: Some((scratch, buffer, position)), .. }) => {
                    buffer.unpack(position, &scratch.into_vec());
                    None
                }
                Some(Sequel::Flushed { refusal }) if outcome.received > 0 => {
                    Some(value_of(&refusal.into_vec()))
                }
                _ => None,
            };
            if let Some(address) = refused {
                let rank = outcome.source;
                self.error.get_or_insert_with(|| {
                    error!(
                        RmaRange,
                        "an access at target_disp {address:#x} is not within what rank {rank} has attached"
                    )
                });
            }
            self.ended += 1;
        }
    }
}
