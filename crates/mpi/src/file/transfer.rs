//! One read or write whose place in the file is settled, carried out a piece at a time.

use std::sync::Arc;

use super::data::Piece;
use super::view::{Span, View};
use super::{Data, Direction, File, independent, lock, two_phase};
use crate::Result;
use crate::coll::Team;

pub struct Transfer {
    pub direction: Direction,
    pub view: Arc<View>,
    data: Data,
    /// Where it starts in the view's stream, and how much is left.
    start: usize,
    left: usize,
    /// The bytes moved so far, as the file has them.
    pub file_bytes: usize,
    /// The same as memory has them, or else why the transfer has stopped.
    pub outcome: Result<usize>,
}

impl Transfer {
    /// One without a `start` moves nothing, but still takes part in a collective call.
    pub fn new(direction: Direction, view: Arc<View>, start: Result<usize>, data: Data) -> Transfer {
        let left = if start.is_err() || view.is_empty() { 0 } else { data.len() };
        let (start, outcome) = (*start.as_ref().unwrap_or(&0), start.map(|_| 0));
        Transfer { direction, view, data, start, left, file_bytes: 0, outcome }
    }

    fn next_piece(&mut self) -> Piece {
        if self.left == 0 {
            return Piece::EMPTY;
        }
        let piece = self.data.piece(self.file_bytes, self.direction).unwrap_or_else(|error| {
            (self.outcome, self.left) = (Err(error), 0);
            Piece::EMPTY
        });
        self.left -= piece.bytes.len();
        piece
    }

    fn span(&self, piece: &Piece) -> Span<'_> {
        Span { view: &self.view, stream: self.start + piece.bytes.start..self.start + piece.bytes.end }
    }

    fn finish(&mut self, piece: Piece, moved: Result<usize>) {
        let wanted = piece.bytes.len();
        self.outcome = self.outcome.clone().and_then(|before| {
            let len = moved?;
            self.file_bytes += len;
            if len < wanted {
                self.left = 0;
            }
            Ok(before + self.data.finish(piece, len, self.direction)?)
        });
        if self.outcome.is_err() {
            self.left = 0;
        }
    }

    pub fn run_alone(&mut self, file: &File, takes_turns: bool) {
        let takes_turns = takes_turns && self.left > 0;
        let mut run = || {
            while self.left > 0 {
                let piece = self.next_piece();
                let moved =
                    independent::transfer(file.storage(), self.direction, &self.span(&piece), &piece.buffer);
                self.finish(piece, moved);
            }
        };
        if !takes_turns {
            run();
        } else if let Err(error) = file.shared.exclusively(run) {
            self.outcome = Err(error);
        }
    }

    /// A rank that has run out of pieces goes on with empty ones, for as long as another has more.
    pub async fn run_together(&mut self, file: &File, team: &Team<'_>) {
        let hints = *lock(&file.hints);
        loop {
            let piece = self.next_piece();
            let (direction, span, buffer) = (self.direction, self.span(&piece), &piece.buffer);
            let plan =
                match two_phase::plan(team, file.storage(), direction, &span, self.left > 0, hints).await {
                    Ok(plan) => plan,
                    Err(error) => return self.finish(piece, Err(error)),
                };
            let moved = match &plan.domains {
                Some(domains) => {
                    // Its state is large, and every collective call would pay for moving that.
                    Box::pin(two_phase::transfer(team, file.storage(), domains, direction, span, buffer))
                        .await
                }
                None => independent::transfer(file.storage(), direction, &span, buffer),
            };
            self.finish(piece, moved);
            if plan.is_last {
                return;
            }
        }
    }
}
