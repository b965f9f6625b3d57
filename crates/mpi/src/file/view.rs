//! Views: which bytes of a file a rank sees, as one stream.

use std::ops::Range;

use rankwire_datatype::{Datatype, Named};

use crate::{Error, Result, ensure, error};

/// Its types have the extents that they have in the file.
pub struct View {
    pub displacement: u64,
    /// The bytes of an etype. It is never 0.
    pub unit: usize,
    filetype: Datatype,
    /// Whether no byte shows twice in one copy of the filetype.
    is_disjoint: bool,
    /// `None` if the stream is one run of the file.
    pub grain: Option<Grain>,
}

/// How finely a view cuts the file up.
#[derive(Clone, Copy)]
pub struct Grain {
    /// The mean length of its runs.
    pub run: usize,
    /// The geometric mean of its holes, to a power of two below. A few vast ones hardly count.
    pub hole: usize,
}

impl Grain {
    fn of(filetype: &Datatype) -> Option<Grain> {
        let (size, extent) = (filetype.size(), filetype.extent());
        let (mut runs, mut holes, mut logarithms) = (0, 0, 0);
        // The first hole is the one between two copies.
        let mut end = (filetype.true_lb() + filetype.true_extent()).saturating_sub(extent);
        for (start, len) in filetype.runs(0..size) {
            if start > end {
                (holes, logarithms) = (holes + 1, logarithms + u64::from(start.abs_diff(end).ilog2()));
            }
            (runs, end) = (runs + 1, start + len as isize);
        }
        (runs > 1 || runs == 1 && extent != size as isize).then(|| Grain {
            run: size / runs,
            hole: logarithms.checked_div(holes).map_or(0, |mean| 1 << mean),
        })
    }
}

impl Default for View {
    fn default() -> View {
        View { displacement: 0, unit: 1, filetype: Named::Byte.into(), is_disjoint: true, grain: None }
    }
}

/// Checks the order of a type's data, and returns whether it is free of overlaps.
fn check_order(name: &str, datatype: &Datatype, is_writable: bool) -> Result<bool> {
    let (mut last_start, mut end, mut is_disjoint) = (0, 0, true);
    for (start, len) in datatype.runs(0..datatype.size()) {
        ensure!(start >= 0, Io, "{name} has the displacement {start}, but must have no negative ones");
        ensure!(
            start >= last_start,
            Io,
            "the displacements of {name} decrease, from {last_start} to {start}"
        );
        is_disjoint &= start >= end;
        ensure!(
            is_disjoint || !is_writable,
            Io,
            "{name} overlaps itself at {start}, and the file is writable"
        );
        (last_start, end) = (start, end.max(start + len as isize));
    }
    Ok(is_disjoint)
}

/// The first number in the range for which `is_before` is false, or else its end.
fn partition_point(mut range: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if is_before(middle) { range.start = middle + 1 } else { range.end = middle }
    }
    range.start
}

impl View {
    pub fn new(displacement: i64, etype: &Datatype, filetype: Datatype, is_writable: bool) -> Result<View> {
        ensure!(displacement >= 0, Arg, "disp is {displacement}, but must not be negative");
        let (unit, size, extent) = (etype.size(), filetype.size(), filetype.extent());
        ensure!(
            size.is_multiple_of(unit),
            Type,
            "filetype has {size} bytes, which are not whole etypes of {unit}"
        );
        ensure!(extent >= 0 || size == 0, Type, "filetype has the negative extent {extent}");
        check_order("etype", etype, is_writable)?;
        let is_disjoint = check_order("filetype", &filetype, is_writable)?;
        let grain = Grain::of(&filetype);
        Ok(View { displacement: displacement as u64, unit: unit.max(1), filetype, is_disjoint, grain })
    }

    pub fn is_empty(&self) -> bool {
        self.filetype.size() == 0
    }

    /// The `len` bytes of the stream from that many etypes on, if a file can reach that far.
    pub fn locate(&self, etypes: u64, len: usize) -> Result<Range<usize>> {
        let start = u128::from(etypes) * self.unit as u128;
        let end = start + len as u128;
        let too_far = || -> Error { error!(Arg, "offset {etypes} of the view lies beyond the largest file") };
        let stream = start as usize..isize::try_from(end).map_err(|_| too_far())? as usize;
        if let Some(copies) = stream.end.saturating_sub(1).checked_div(self.filetype.size()) {
            let reach = copies as i128 * self.filetype.extent() as i128
                + (self.filetype.true_lb() + self.filetype.true_extent()) as i128;
            i64::try_from(reach + i128::from(self.displacement)).map_err(|_| too_far())?;
        }
        Ok(stream)
    }

    /// Where in the file that byte of the stream is.
    pub fn offset_of(&self, position: usize) -> u64 {
        let mut offset = 0;
        self.filetype.for_each_strip(position..position.saturating_add(1), |strip| offset = strip.offset);
        self.displacement.wrapping_add(offset as u64)
    }

    /// The number of etypes that start in a file of that size.
    pub fn etypes_in(&self, size: u64) -> u64 {
        let visible = size.saturating_sub(self.displacement) as usize;
        let copies = match self.filetype.extent() {
            ..=0 => 1,
            extent => visible.div_ceil(extent as usize),
        };
        let most = copies.saturating_mul(self.filetype.size()) / self.unit;
        partition_point(0..most, |etype| self.offset_of(etype * self.unit) < size) as u64
    }
}

/// A stretch of a view's stream.
#[derive(Clone)]
pub struct Span<'a> {
    pub view: &'a View,
    pub stream: Range<usize>,
}

impl<'a> Span<'a> {
    /// The offset in the file and the length of each contiguous part.
    pub fn runs(&self) -> impl Iterator<Item = (u64, usize)> + Send + use<> {
        let displacement = self.view.displacement;
        self.view
            .filetype
            .runs(self.stream.clone())
            .map(move |(offset, len)| (displacement + offset as u64, len))
    }

    /// Copies its bytes out of `found`, which holds the file from `origin` on. They fill `into`.
    pub fn pick(&self, found: &[u8], origin: u64, mut into: &mut [u8]) {
        let shift = self.view.displacement.wrapping_sub(origin) as usize;
        self.view.filetype.for_each_strip(self.stream.clone(), |strip| {
            let runs = into.split_off_mut(..strip.len * strip.count).expect("there is room for the span");
            for (index, run) in runs.chunks_exact_mut(strip.len).enumerate() {
                run.copy_from_slice(&found[shift.wrapping_add_signed(strip.offset_of(index))..][..strip.len]);
            }
        })
    }

    /// Whether each byte lies after the last in the file. The methods below need that.
    pub fn is_ascending(&self) -> bool {
        let (filetype, Range { start, end }) = (&self.view.filetype, &self.stream);
        // Copies of a filetype may overlap, which does not matter to those who use only one.
        let is_in_one_copy = || start / filetype.size() == (end - 1) / filetype.size();
        self.stream.is_empty()
            || self.view.is_disjoint && (filetype.true_extent() <= filetype.extent() || is_in_one_copy())
    }

    /// From its first byte in the file to just past its last.
    pub fn hull(&self) -> Option<Range<u64>> {
        let Range { start, end } = self.stream;
        (start < end).then(|| self.view.offset_of(start)..self.view.offset_of(end - 1) + 1)
    }

    /// Takes away the part that lies before that offset in the file.
    pub fn take_before(&mut self, offset: u64) -> Span<'a> {
        let start = self.stream.start;
        self.stream.start =
            partition_point(self.stream.clone(), |position| self.view.offset_of(position) < offset);
        Span { view: self.view, stream: start..self.stream.start }
    }
}
