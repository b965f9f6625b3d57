//! What messages are matched by.

pub const ANY_SOURCE: i32 = -2;
pub const ANY_TAG: i32 = -1;

/// A receive's is called its pattern, and may hold the wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub context: u64,
    /// The sender's rank in the communicator.
    pub source: i32,
    pub tag: i32,
}

impl Envelope {
    /// Whether a receive with this envelope takes that message.
    #[inline(always)]
    pub fn admits(&self, message: &Envelope) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == ANY_SOURCE)
            && (self.tag == message.tag || self.tag == ANY_TAG)
    }
}

pub const EXACT: usize = 0;
/// A pattern has one of four shapes: exact, any source, any tag, or both.
pub const SHAPES: usize = 4;

#[inline(always)]
pub fn shape_of(pattern: &Envelope) -> usize {
    usize::from(pattern.source == ANY_SOURCE) | usize::from(pattern.tag == ANY_TAG) << 1
}

/// The one pattern of that shape that admits the message.
#[inline(always)]
pub fn blurred(message: &Envelope, shape: usize) -> Envelope {
    Envelope {
        context: message.context,
        source: if shape & 1 != 0 { ANY_SOURCE } else { message.source },
        tag: if shape & 2 != 0 { ANY_TAG } else { message.tag },
    }
}

pub fn patterns_admitting(message: Envelope) -> impl Iterator<Item = Envelope> {
    (0..SHAPES).map(move |shape| blurred(&message, shape))
}
