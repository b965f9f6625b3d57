//! How the receive descriptors are shared out among the senders.
//!
//! A receiver tells a sender a limit, below which that may number its messages. Limits only rise, so they
//! may arrive in any order.

/// What any peer may send unasked. If all do so at once, the provider holds back what does not fit.
pub const LEAST_WINDOW: u64 = 4;

/// The peers that have been sending lately. They get equal windows.
pub struct Senders {
    descriptors: u64,
    /// A round is a few times as many messages as there are descriptors.
    round: u64,
    left_in_round: u64,
    in_this_round: u64,
    window: u64,
}

impl Senders {
    pub fn new(descriptors: usize) -> Senders {
        Senders { descriptors: descriptors as u64, round: 0, left_in_round: 0, in_this_round: 0, window: 0 }
    }

    /// Counts a message, and returns its sender's window.
    fn count(&mut self, last_round: &mut u64) -> u64 {
        let window_among = |senders: u64| (self.descriptors / senders.max(2)).max(LEAST_WINDOW);
        if self.left_in_round == 0 {
            self.window = window_among(std::mem::take(&mut self.in_this_round));
            (self.round, self.left_in_round) = (self.round + 1, 4 * self.descriptors);
        }
        if std::mem::replace(last_round, self.round) != self.round {
            self.in_this_round += 1;
            self.window = self.window.min(window_among(self.in_this_round));
        }
        self.left_in_round -= 1;
        self.window
    }
}

/// What one peer has been allowed to send, and has sent.
pub struct Grant {
    /// The number of the next message that we want.
    pub taken: u64,
    /// The highest limit that it has been told.
    pub told: u64,
    window: u64,
    last_round: u64,
}

impl Grant {
    pub fn new() -> Grant {
        Grant { taken: 0, told: LEAST_WINDOW, window: LEAST_WINDOW, last_round: 0 }
    }

    pub fn take_one(&mut self, senders: &mut Senders) {
        self.window = senders.count(&mut self.last_round);
        self.taken += 1;
    }

    /// What the next message to the peer should tell it.
    pub fn limit(&self) -> u64 {
        self.told.max(self.taken + self.window)
    }

    /// Whether half a window is owed, which is worth a message of its own.
    pub fn is_due(&self) -> bool {
        self.limit() - self.told >= self.window / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has the peers send in turn as far as they may, and returns how many credit messages that took.
    fn run(senders: &mut Senders, grants: &mut [Grant], messages_each: usize) -> usize {
        let mut credits = 0;
        for _ in 0..messages_each {
            for grant in grants.iter_mut() {
                assert!(grant.taken < grant.told, "a sender is left without credit");
                grant.take_one(senders);
                if grant.is_due() {
                    (grant.told, credits) = (grant.limit(), credits + 1);
                }
            }
        }
        credits
    }

    #[test]
    fn credits_return_in_batches() {
        assert_eq!(run(&mut Senders::new(256), &mut [Grant::new()], 6400), 100);
        assert_eq!(run(&mut Senders::new(8), &mut [Grant::new()], 100), 50);
    }

    #[test]
    fn windows_follow_the_number_of_recent_senders() {
        let (mut senders, mut grants) = (Senders::new(256), Vec::from_iter((0..32).map(|_| Grant::new())));
        run(&mut senders, &mut grants, 200);
        assert!(grants.iter().map(|grant| grant.told - grant.taken).sum::<u64>() <= 256);
        run(&mut senders, &mut grants[..1], 3000);
        assert!(grants[0].told - grants[0].taken > 64);
    }
}
