//! Carries the requests of the job's universe between the ranks, the tree and the exchange.

use super::Agent;
use super::message::Report;
use crate::universe::exchange::{Post, Source};
use crate::universe::message::{Answer, Errand};

impl Agent {
    pub(super) fn pass_errand(&mut self, branch: usize, errand: Errand) {
        if let Some(exchange) = &mut self.exchange {
            exchange.pass_up(Source::Branch(branch), errand);
        }
    }

    pub(super) fn pass_answer(&mut self, answer: Answer) {
        if let Some(exchange) = &mut self.exchange {
            exchange.pass_down(answer);
        }
    }

    pub(super) fn run_errands(&mut self) {
        let Some(exchange) = &mut self.exchange else { return };
        for (place, request) in std::mem::take(&mut self.ranks.name_requests) {
            match request {
                Some(request) => exchange.ask_for_rank(place, request),
                None => exchange.forget(Source::Rank(place)),
            }
        }
        for post in std::mem::take(&mut exchange.posts) {
            match post {
                Post::Parent(errand) => self.tree.report(Report::Errand(errand)),
                Post::Branch(index, answer) => self.tree.answer(index, answer),
                Post::Rank(place, port) => {
                    self.ranks.answer_name(place, port).unwrap_or_else(|failure| self.fail(failure))
                }
            }
        }
    }
}
