//! An agreement that ranks may die in. It does no I/O.
//!
//! Votes are combined on their way up a `tree`, and the root's decision comes down it. When a member's parent goes,
//! it tells the next one its vote again, or the decision if it has one. So a new root decides anew only if no
//! survivor has a decision. That rests on all hearing of deaths in one order, and ignoring the dead from then on.

#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, HashSet};

use rankwire_engine::Peer;

use self::tree::Tree;
use super::news::{Ballot, News, Vote};

/// What a member knows of the job's ranks.
#[derive(Default)]
pub(super) struct Ends {
    /// In the agent's order.
    pub failed: Vec<Peer>,
    /// Those, and the ranks that have finalised and ended.
    pub gone: HashSet<Peer>,
}

/// The messages that are to be sent.
pub(super) type Outbox = Vec<(Peer, News)>;

/// One member's part in the agreements of a communicator, which take turns. It outlives the communicator, since
/// another member may yet need the last decision.
#[derive(Default)]
pub(super) struct Agreement {
    /// `None` until we first vote.
    tree: Option<Tree>,
    /// Ours while it is undecided, and the parent that has been told.
    ballot: Option<(Ballot, Option<Peer>)>,
    /// Each is for all below its sender.
    votes: BTreeMap<(i32, Peer), Vote>,
    /// With the parent that has it too.
    decision: Option<(Ballot, Option<Peer>)>,
}

impl Agreement {
    /// `members` has us too, and is asked for only once.
    pub fn enrol(&mut self, me: Peer, members: impl FnOnce() -> Vec<Peer>) {
        self.tree.get_or_insert_with(|| Tree::new(me, members()));
    }

    pub fn decision(&self, number: i32) -> Option<Vote> {
        self.decision.filter(|(last, _)| last.number == number).map(|(last, _)| last.vote)
    }

    fn has_decided(&self, number: i32) -> bool {
        self.decision.is_some_and(|(last, _)| last.number.wrapping_sub(number) >= 0)
    }

    /// Call it once we have the decision before this one. Further calls with the same ballot do nothing.
    pub fn vote(&mut self, ours: Ballot, ends: &Ends, outbox: &mut Outbox) {
        if self.ballot.is_none() && !self.has_decided(ours.number) {
            self.ballot = Some((ours, None));
            self.climb(ends, outbox);
        }
    }

    /// Whose word we wait for.
    pub fn awaited(&self, ends: &Ends) -> Option<Peer> {
        let ((ours, told), tree) = self.ballot.zip(self.tree.as_ref())?;
        let is_missing = |child: &Peer| !self.votes.contains_key(&(ours.number, *child));
        let parent = tree.parent(&ends.gone);
        if told.is_some() && told == parent {
            told
        } else {
            tree.children(&ends.gone).into_iter().find(is_missing)
        }
    }

    pub fn hear_vote(&mut self, from: Peer, ballot: Ballot, ends: &Ends, outbox: &mut Outbox) {
        if !self.has_decided(ballot.number) {
            self.votes.insert((ballot.number, from), ballot.vote);
            self.climb(ends, outbox);
        } else if let Some((decision, _)) = self.decision.filter(|(it, _)| it.number == ballot.number) {
            outbox.push((from, News::Decision(decision)));
        }
    }

    pub fn hear_decision(&mut self, from: Peer, decision: Ballot, ends: &Ends, outbox: &mut Outbox) {
        if !ends.failed.contains(&from) && !self.has_decided(decision.number) {
            self.decide(Some(from), decision, ends, outbox);
        }
    }

    /// Call it whenever `ends` has changed.
    pub fn mend(&mut self, ends: &Ends, outbox: &mut Outbox) {
        // Without a death, every member has been sent the decision. The next parent may have finalised by now.
        if !ends.failed.is_empty()
            && let Some(((decision, told), tree)) = self.decision.as_mut().zip(self.tree.as_ref())
            && let Some(parent) = tree.parent(&ends.gone).filter(|&parent| Some(parent) != *told)
        {
            *told = Some(parent);
            outbox.push((parent, News::Decision(*decision)));
        }
        self.climb(ends, outbox);
    }

    /// Passes the vote up if all children have voted, or at the root makes it the decision.
    fn climb(&mut self, ends: &Ends, outbox: &mut Outbox) {
        let Some(((ours, told), tree)) = self.ballot.zip(self.tree.as_ref()) else { return };
        let parent = tree.parent(&ends.gone);
        if told.is_some() && told == parent {
            return;
        }
        // The deaths account for the members whose votes we do without.
        let own = Vote { deaths: ends.failed.len() as u32, ..ours.vote };
        let add = |all: Vote, child| self.votes.get(&(ours.number, child)).map(|vote| all.with(vote));
        let Some(vote) = tree.children(&ends.gone).into_iter().try_fold(own, add) else { return };
        match parent {
            Some(parent) => {
                self.ballot = Some((ours, Some(parent)));
                outbox.push((parent, News::Vote(Ballot { vote, ..ours })));
            }
            None => self.decide(None, Ballot { vote, ..ours }, ends, outbox),
        }
    }

    fn decide(&mut self, teller: Option<Peer>, decision: Ballot, ends: &Ends, outbox: &mut Outbox) {
        // Nothing is decided without our vote.
        let Some(tree) = &self.tree else { return };
        let (parent, mut hearers) = (tree.parent(&ends.gone), tree.children(&ends.gone));
        // A voter may know of a death that makes it our child, before we do.
        let voters =
            self.votes.keys().filter(|(number, _)| *number == decision.number).map(|&(_, voter)| voter);
        let early: Vec<_> = voters.filter(|voter| !hearers.contains(voter)).collect();
        hearers.extend(early);
        // The teller may have been our parent, and have ended since.
        hearers.extend(parent.filter(|_| !ends.failed.is_empty()));
        hearers.retain(|&hearer| Some(hearer) != teller && !ends.gone.contains(&hearer));
        outbox.extend(hearers.into_iter().map(|hearer| (hearer, News::Decision(decision))));
        self.votes.retain(|&(number, _), _| number != decision.number);
        (self.ballot, self.decision) =
            (None, Some((decision, if ends.failed.is_empty() { teller } else { parent })));
    }
}
