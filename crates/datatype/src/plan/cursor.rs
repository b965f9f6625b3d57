//! The two sides of a copy, and which way it goes.

/// Which way the bytes go.
pub(crate) trait Direction {
    /// Orders the two sides as source and destination.
    fn order<T>(memory: T, packed: T) -> (T, T);
}

/// From the user's memory to the packed stream.
pub(crate) struct Pack;

/// From the packed stream to the user's memory.
pub(crate) struct Unpack;

impl Direction for Pack {
    #[inline(always)]
    fn order<T>(memory: T, packed: T) -> (T, T) {
        (memory, packed)
    }
}

impl Direction for Unpack {
    #[inline(always)]
    fn order<T>(memory: T, packed: T) -> (T, T) {
        (packed, memory)
    }
}

/// A position on each side of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub memory: *mut u8,
    pub packed: *mut u8,
}

impl Cursor {
    #[inline(always)]
    pub(super) fn step(self, memory: isize, packed: usize) -> Cursor {
        Cursor { memory: self.memory.wrapping_offset(memory), packed: self.packed.wrapping_add(packed) }
    }

    #[inline(always)]
    pub(super) fn ends<D: Direction>(self) -> (*const u8, *mut u8) {
        let (from, to) = D::order(self.memory, self.packed);
        (from, to)
    }
}
