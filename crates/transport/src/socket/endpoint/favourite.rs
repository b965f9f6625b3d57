//! Reading a socket at once saves a system call over asking the watcher first, if one knows which.

/// So many reports in a row make a socket the favourite.
const STREAK: u32 = 8;
/// While there is one, the watcher is asked only in every so many polls.
const POLLS_PER_LOOK: u32 = 8;

#[derive(Default)]
pub struct Favourite {
    token: u64,
    streak: u32,
    polls: u32,
}

impl Favourite {
    /// The socket to read in this poll, in place of asking the watcher.
    pub fn next(&mut self) -> Option<u64> {
        self.polls = self.polls.wrapping_add(1);
        (self.streak >= STREAK && !self.polls.is_multiple_of(POLLS_PER_LOOK)).then_some(self.token)
    }

    /// The watcher has reported that socket.
    pub fn note(&mut self, token: u64) {
        self.streak = if token == self.token { STREAK.min(self.streak + 1) } else { 0 };
        self.token = token;
    }
}
