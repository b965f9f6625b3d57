//! A user's memory, seen as a stream of packed bytes.

mod converted;
mod device;

use std::fmt;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use rankwire_tuning::fixed::copy::{MOST_STAGED, STAGED};

use crate::datatype::Layout;
use crate::plan::{
    Cursor, Direction, Pack, Unpack, copy_array, fetch_start, is_tiled, move_bytes, move_past_caches,
    move_through, move_uncached, writes_whole_lines,
};
use crate::staging::Staging;
use crate::{Datatype, Digest, LongDouble, Strip, is_heterogeneous, mode};

/// Where the lines of a copy are, or should end up. It changes only the speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// Both ends are likely to be in this core's caches.
    Warm,
    /// The packed bytes are in another core's cache.
    Remote,
    /// The source is in no cache.
    Cold,
    /// The destination should enter no cache: its reader shares none with us, or will come too late.
    Bypass,
}

/// A user's memory, seen as a stream of packed bytes that can be read and written at any offset.
///
/// Making one is unsafe and using it is safe: this is where the library takes the user's word.
#[derive(Clone)]
pub struct Buffer {
    /// The first byte of data if that is one run, or else the origin of the first item.
    base: *mut u8,
    len: usize,
    /// `None` if the data is one run, unless types are kept, it is in device memory or it is converted.
    layout: Option<Arc<Layout>>,
}

// SAFETY: whoever makes a buffer vouches for its memory on every thread that uses it.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`; the buffer itself is immutable.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `count` items of `datatype` at `base`, which may be null if the displacements are addresses.
    ///
    /// # Safety
    /// `count * datatype.size()` does not overflow. Whenever the buffer or a clone is packed, the bytes
    /// that the items cover are readable and nobody is writing them. Whenever it is unpacked into, they
    /// are writable and nobody else is using them.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: &Datatype) -> Buffer {
        match datatype.as_named() {
            Some(named) if named.is_dense() && !Buffer::needs_types() => {
                Buffer { base, len: count * named.size(), layout: None }
            }
            _ => Buffer::with_layout(base, count, datatype),
        }
    }

    fn with_layout(base: *mut u8, count: usize, datatype: &Datatype) -> Buffer {
        let layout = datatype.layout();
        let len = count * layout.size();
        let buffer = match layout.single_run(count) {
            Some(offset) => {
                let layout = (len > 0 && Buffer::keeps_types()).then(|| layout.as_one_run());
                Buffer { base: base.wrapping_offset(offset), len, layout }
            }
            None => Buffer { base, len, layout: (len > 0).then(|| layout.clone()) },
        };
        match is_heterogeneous() && len > 0 && layout.signature().has_long_double() {
            true => buffer.converted(layout, (LongDouble::NATIVE, LongDouble::Binary128)),
            false => buffer,
        }
    }

    /// From now on, every buffer that is made with a datatype knows its [`Buffer::digest`]. That is slow.
    pub fn keep_types() {
        mode::keep_types();
    }

    #[inline(always)]
    pub fn keeps_types() -> bool {
        mode::keeps_types()
    }

    /// Whether [`Buffer::bytes`] may not stand in for [`Buffer::new`], even for a dense predefined type.
    #[inline(always)]
    pub fn needs_types() -> bool {
        !mode::is_plain()
    }

    /// Which elements the first `len` bytes are. `None` if they may stand for any.
    pub fn digest(&self, len: usize) -> Option<Digest> {
        self.layout.as_ref()?.digest(len)
    }

    /// For one run of host memory that holds a copy of `original`, whose [`Buffer::digest`] it then has.
    #[inline]
    pub fn typed_like(self, original: &Buffer) -> Buffer {
        match original.layout.as_ref().filter(|_| Buffer::keeps_types()) {
            Some(layout) => Buffer { layout: Some(layout.as_one_run()), ..self },
            None => self,
        }
    }

    /// `len` bytes at `ptr`, which may be null if `len` is 0.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub const unsafe fn bytes(ptr: *mut u8, len: usize) -> Buffer {
        Buffer { base: ptr, len, layout: None }
    }

    /// A buffer of no bytes.
    #[inline]
    pub const fn empty() -> Buffer {
        Buffer { base: ptr::dangling_mut(), len: 0, layout: None }
    }

    /// The length of the packed stream, in bytes.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len
    }

    /// How much of a message of that length it takes. Unless it is one run, and so knows no elements,
    /// it takes only whole ones.
    #[inline(always)]
    pub fn room_for(&self, len: usize) -> usize {
        match &self.layout {
            Some(layout) if len < self.len => layout.whole_elements(len),
            _ => len.min(self.len),
        }
    }

    /// Whether there is no data.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it is a run of bytes, and knows nothing more.
    #[inline(always)]
    pub const fn is_plain(&self) -> bool {
        self.layout.is_none()
    }

    /// Whether the data is one run in memory.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.layout.as_ref().is_none_or(|layout| layout.is_one_run)
    }

    /// The first byte, if the data is one run of host memory. It is for the kernel and for network adapters: loads and
    /// stores go through the other methods. It may be null if the buffer is empty.
    #[inline]
    pub fn host_address(&self) -> Option<*mut u8> {
        self.layout.as_ref().is_none_or(|it| it.is_one_run && it.on_device.is_none()).then_some(self.base)
    }

    /// The address from which the offsets of its strips count, if its stream lies in host memory. It may be null.
    #[inline]
    pub fn host_origin(&self) -> Option<*mut u8> {
        (self.on_device().is_none() && self.conversion().is_none()).then_some(self.base)
    }

    /// The first byte, in whatever memory, if the data is one run.
    #[inline]
    pub fn run_address(&self) -> Option<*mut u8> {
        self.is_contiguous().then_some(self.base)
    }

    /// Visits the memory that holds those bytes of the stream, in the stream's order. Offsets are from
    /// [`Buffer::host_origin`]. No strip is empty, and runs that touch may not be joined.
    ///
    /// # Panics
    /// If they pass the end of the stream.
    #[inline]
    pub fn for_each_strip(&self, bytes: Range<usize>, mut visit: impl FnMut(Strip)) {
        self.check(bytes.start, bytes.len());
        match &self.layout {
            Some(layout) => layout.for_each_strip(bytes, visit),
            None if bytes.is_empty() => {}
            None => visit(Strip::run(bytes.start as isize, bytes.len())),
        }
    }

    /// Those bytes of the stream as a buffer of their own, if the data is one run in memory.
    ///
    /// # Panics
    /// If they pass the end of the stream.
    #[inline]
    pub fn contiguous_part(&self, bytes: Range<usize>) -> Option<Buffer> {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        let (base, len) = (self.base.wrapping_add(bytes.start), bytes.len());
        match self.host_address() {
            Some(_) => Some(Buffer { base, len, layout: None }),
            None => self.part_on_device(base, len),
        }
    }

    /// Those bytes of the stream where they lie, if the data is one run in memory. Using them counts
    /// as packing.
    ///
    /// # Panics
    /// If they pass the end of the stream.
    pub fn as_slice(&self, bytes: Range<usize>) -> Option<&[u8]> {
        let part = self.host_address().and_then(|_| self.contiguous_part(bytes))?;
        let start = part.host_address()?;
        // SAFETY: the buffer's maker vouches that they are readable, and that nobody is writing them.
        Some(if part.is_empty() { &[] } else { unsafe { std::slice::from_raw_parts(start, part.len) } })
    }

    /// Lets `fill` write the stream in place, if the data is one run in memory. That counts as unpacking.
    pub fn fill_with<R>(&self, fill: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        let start = self.host_address().filter(|_| !self.is_empty())?;
        // SAFETY: the buffer's maker vouches that they are writable, and that nobody else is using them.
        Some(fill(unsafe { std::slice::from_raw_parts_mut(start, self.len) }))
    }

    /// Fills `out` with the stream from `offset` on.
    ///
    /// # Panics
    /// If that passes the end of the stream.
    #[inline]
    pub fn pack(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: the slice is writable for its length.
        unsafe { self.pack_raw(offset, out.as_mut_ptr(), out.len()) }
    }

    /// [`Buffer::pack`], in the way that suits where the bytes are.
    #[inline]
    pub fn pack_with(&self, caching: Caching, offset: usize, out: &mut [u8]) {
        let move_run = match (caching, self.host_address()) {
            (Caching::Warm, _) | (Caching::Remote, Some(_)) => return self.pack(offset, out),
            (Caching::Cold, Some(_)) => move_uncached,
            (Caching::Bypass, Some(_)) => move_past_caches,
            (_, None) => return self.pack_scattered(caching, offset, out),
        };
        self.check(offset, out.len());
        // SAFETY: the range is in the buffer, which is one run, and the slice is writable and borrowed exclusively.
        unsafe { move_run(self.base.wrapping_add(offset), out.as_mut_ptr(), out.len()) }
    }

    /// Storing items one by one would fetch each line of `out` from the core that has it.
    fn pack_scattered(&self, caching: Caching, offset: usize, out: &mut [u8]) {
        if self.on_device().is_some() {
            self.pack(offset, out)
        } else if caching == Caching::Bypass {
            self.pack_staged(offset, out, move_past_caches)
        } else if writes_whole_lines(out.len()) {
            self.pack_staged(offset, out, move_bytes)
        } else {
            fetch_start::<true>(out);
            self.pack(offset, out)
        }
    }

    /// How much to copy through the staging area at a time. A tile needs several items at once.
    fn staged_bytes(&self) -> usize {
        let is_tiled = self.layout.as_ref().is_some_and(|layout| is_tiled(&layout.tile, layout.tile_stride));
        if is_tiled { MOST_STAGED } else { STAGED }
    }

    /// `move_on` is a `memcpy`.
    fn pack_staged(&self, offset: usize, out: &mut [u8], move_on: unsafe fn(*const u8, *mut u8, usize)) {
        let (mut staging, most) = (Staging::take(), self.staged_bytes());
        for (done, piece) in (0..).step_by(most).zip(out.chunks_mut(most)) {
            // SAFETY: the piece fits the staging area, and is written before it is read.
            unsafe {
                self.pack_raw(offset + done, staging.start(), piece.len());
                move_on(staging.start(), piece.as_mut_ptr(), piece.len());
            }
        }
    }

    /// [`Buffer::unpack`], in the way that suits where the bytes are.
    #[inline(always)]
    pub fn unpack_with(&self, caching: Caching, offset: usize, data: &[u8]) {
        let move_run = match (caching, self.host_address()) {
            (Caching::Cold, Some(_)) => move_uncached,
            (Caching::Bypass, Some(_)) => move_past_caches,
            (Caching::Remote, None) => {
                fetch_start::<false>(data);
                return self.unpack(offset, data);
            }
            _ => return self.unpack(offset, data),
        };
        self.check(offset, data.len());
        // SAFETY: the range is in the buffer, which is one run, and the slice, being borrowed, is no part of that.
        unsafe { move_run(data.as_ptr(), self.base.wrapping_add(offset), data.len()) }
    }

    /// Unpacks the start of `packed` as that part of one stream, and then packs that part of another there.
    /// Where it can, it unpacks `past_caches`.
    ///
    /// # Panics
    /// If a part passes the end of its stream, or is longer than `packed`.
    pub fn unpack_and_pack(
        packed: &mut [u8],
        (into, arriving): (Buffer, Range<usize>),
        (from, leaving): (Buffer, Range<usize>),
        past_caches: bool,
    ) {
        let mut done = 0;
        if (past_caches || !writes_whole_lines(packed.len()))
            && into.host_address().and(from.host_address()).is_some()
            && let (Some(into), Some(from)) =
                (into.contiguous_part(arriving.clone()), from.contiguous_part(leaving.clone()))
        {
            // SAFETY: both parts have at least that many bytes.
            done = unsafe {
                move_through(from.base, &mut packed[..into.len.min(from.len)], into.base, past_caches)
            };
        }
        into.unpack(arriving.start + done, &packed[done..arriving.len()]);
        from.pack_with(Caching::Cold, leaving.start + done, &mut packed[done..leaving.len()]);
    }

    /// Stores `data` as the stream from `offset` on.
    ///
    /// # Panics
    /// If that passes the end of the stream.
    #[inline]
    pub fn unpack(&self, offset: usize, data: &[u8]) {
        // SAFETY: the slice is readable for its length.
        unsafe { self.unpack_raw(offset, data.as_ptr(), data.len()) }
    }

    /// [`Buffer::pack`] into memory that cannot be borrowed, being shared or uninitialised.
    ///
    /// # Safety
    /// `out` is writable for `len` bytes.
    #[inline]
    pub unsafe fn pack_raw(&self, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.transfer::<Pack>(offset, out, len) }
    }

    /// [`Buffer::unpack`] from memory that cannot be borrowed.
    ///
    /// # Safety
    /// `data` is readable for `len` bytes.
    #[inline]
    pub unsafe fn unpack_raw(&self, offset: usize, data: *const u8, len: usize) {
        // SAFETY: passed on from the caller; unpacking only reads the packed side.
        unsafe { self.transfer::<Unpack>(offset, data.cast_mut(), len) }
    }

    /// Copies the first `len` bytes of `source`'s stream to the start of this one.
    ///
    /// # Panics
    /// If either is shorter than `len`.
    #[inline]
    pub fn copy_from(&self, source: &Buffer, len: usize) {
        if let Some(data) = source.host_address() {
            source.check(0, len);
            // SAFETY: the source is one run of at least `len` bytes.
            unsafe { self.unpack_raw(0, data, len) }
        } else {
            self.copy_from_scattered(source, len)
        }
    }

    fn copy_from_scattered(&self, source: &Buffer, len: usize) {
        self.check(0, len);
        source.check(0, len);
        if let Some(out) = self.host_address() {
            // SAFETY: this buffer is one run of at least `len` bytes.
            return unsafe { source.pack_raw(0, out, len) };
        }
        match (self.on_device(), source.on_device()) {
            (None, None) => self.copy_in_pieces(source, len),
            // SAFETY: both have that many bytes.
            (Some(to), Some(from)) => unsafe { to.region.copy_from(&from.region, len) },
            _ => self.pipelined(len).copy_in_pieces(&source.pipelined(len), len),
        }
    }

    fn copy_in_pieces(&self, source: &Buffer, len: usize) {
        let (mut staging, most) = (Staging::take(), self.staged_bytes().max(source.staged_bytes()));
        for offset in (0..len).step_by(most) {
            let piece = most.min(len - offset);
            // SAFETY: the piece fits the staging area, and is written before it is read.
            unsafe {
                source.pack_raw(offset, staging.start(), piece);
                self.unpack_raw(offset, staging.start(), piece);
            }
        }
    }

    /// The whole stream.
    #[inline]
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len);
        // SAFETY: the vector has room for the stream, and packing fills all of it.
        unsafe {
            self.pack_raw(0, bytes.as_mut_ptr(), self.len);
            bytes.set_len(self.len);
        }
        bytes
    }

    #[inline(always)]
    unsafe fn transfer<D: Direction>(&self, offset: usize, packed: *mut u8, len: usize) {
        self.check(offset, len);
        match &self.layout {
            None => {
                let (from, to) = D::order(self.base.wrapping_add(offset), packed);
                // SAFETY: the range is in the buffer, and the caller vouches for `packed`.
                unsafe { move_bytes(from, to, len) }
            }
            // SAFETY: as above; a buffer with a layout is not empty, so neither is the tile.
            Some(layout) => unsafe {
                let unpacks = D::order(false, true).0;
                if let Some(on_device) = &layout.on_device {
                    return on_device.transfer(unpacks, offset, packed, len);
                }
                if layout.conversion.is_some() {
                    return Buffer::transfer_converting(
                        layout,
                        (self.base, self.len),
                        unpacks,
                        offset,
                        packed,
                        len,
                    );
                }
                let at = Cursor { memory: self.base, packed };
                copy_array::<D>(&layout.tile, layout.tile_stride, at, offset, len)
            },
        }
    }

    #[inline(always)]
    fn check(&self, offset: usize, len: usize) {
        if offset > self.len || len > self.len - offset {
            out_of_range(offset, len, self.len)
        }
    }
}

#[cold]
#[inline(never)]
fn out_of_range(offset: usize, len: usize, available: usize) -> ! {
    panic!("{len} bytes at offset {offset} do not lie in a buffer of {available} bytes")
}

impl Default for Buffer {
    fn default() -> Buffer {
        Buffer::empty()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("base", &self.base)
            .field("len", &self.len)
            .field("contiguous", &self.is_contiguous())
            .finish()
    }
}
