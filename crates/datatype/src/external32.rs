//! The standard's portable data representation, `external32`.

use crate::named::{Format, Group, Storage};
use crate::{Buffer, Datatype, Named, x87};

/// How much of the native stream is converted at a time.
const WINDOW_BYTES: usize = 4096;

/// Why data could not be converted to or from `external32`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum External32Error {
    /// A value needs more bytes than `external32` gives its type: `MPI_ERR_CONVERSION`.
    #[error("the {} {value} does not fit in the {} bytes it has in external32", .element.name(), .element.external32_size())]
    OutOfRange { element: Named, value: i128 },
    /// The slice of `external32` data is too short: `MPI_ERR_TRUNCATE`.
    #[error("the external32 data takes {needed} bytes, but the buffer has only {available}")]
    TooShort { needed: usize, available: usize },
}

impl Named {
    /// The bytes that one item takes in `external32`.
    pub const fn external32_size(self) -> usize {
        match (self, self.pair()) {
            (Named::Long | Named::UnsignedLong, _) => 4,
            (Named::Wchar, _) => 2,
            (_, Some((value, index))) => value.external32_size() + index.external32_size(),
            _ => self.size(),
        }
    }
}

impl Datatype {
    /// The bytes that one item takes in `external32`.
    pub fn external32_size(&self) -> usize {
        let period = self.signature().period();
        self.size().checked_div(period.bytes).unwrap_or(0) * period.external32_bytes
    }

    /// Converts the whole items of this type in `source` to the start of `out`, and returns the bytes
    /// written. After an error the contents of `out` are unspecified.
    pub fn pack_external32(&self, source: &Buffer, out: &mut [u8]) -> Result<usize, External32Error> {
        let (source, (periods, needed)) = (&source.native(), self.external32_amount(source, out.len())?);
        let mut out = &mut out[..needed];
        let mut window = [0; WINDOW_BYTES];
        // The window holds this range of the native stream, of which `offset` is the next byte.
        let (mut held, mut offset) = (0..0, 0);
        self.for_each_piece(periods, |element, count| {
            let len = count * element.size();
            if offset + len > held.end {
                held = offset..source.len().min(offset + WINDOW_BYTES);
                source.pack(offset, &mut window[..held.len()]);
            }
            let (external, rest) = std::mem::take(&mut out).split_at_mut(count * element.external32_size());
            encode(element, &window[offset - held.start..][..len], external)?;
            (out, offset) = (rest, offset + len);
            Ok(())
        })?;
        Ok(needed)
    }

    /// Fills the whole items of this type in `destination` from the start of `data`, and returns the
    /// bytes read.
    pub fn unpack_external32(&self, data: &[u8], destination: &Buffer) -> Result<usize, External32Error> {
        let destination = &destination.native();
        let (periods, needed) = self.external32_amount(destination, data.len())?;
        let mut data = &data[..needed];
        let mut window = [0; WINDOW_BYTES];
        let (mut stored, mut filled) = (0, 0);
        self.for_each_piece(periods, |element, count| {
            let len = count * element.size();
            if filled + len > WINDOW_BYTES {
                destination.unpack(stored, &window[..filled]);
                (stored, filled) = (stored + filled, 0);
            }
            let (external, rest) = data.split_at(count * element.external32_size());
            decode(element, external, &mut window[filled..][..len]);
            (data, filled) = (rest, filled + len);
            Ok(())
        })?;
        destination.unpack(stored, &window[..filled]);
        Ok(needed)
    }

    /// The periods of the signature in `native`'s whole items, and their size in `external32`.
    fn external32_amount(
        &self,
        native: &Buffer,
        available: usize,
    ) -> Result<(usize, usize), External32Error> {
        let Some(items) = native.len().checked_div(self.size()) else { return Ok((0, 0)) };
        let needed = items * self.external32_size();
        if needed > available {
            return Err(External32Error::TooShort { needed, available });
        }
        Ok((items * self.size() / self.signature().period().bytes, needed))
    }

    /// Visits runs of like elements that each fit a window.
    fn for_each_piece(
        &self,
        periods: usize,
        mut visit: impl FnMut(Named, usize) -> Result<(), External32Error>,
    ) -> Result<(), External32Error> {
        self.signature().try_for_each_run(periods, |element, count| {
            let most = WINDOW_BYTES / element.size();
            (0..count).step_by(most).try_for_each(|done| visit(element, most.min(count - done)))
        })
    }
}

/// What has to be done to the values of a basic type.
enum Conversion {
    /// Reverse each scalar of this many bytes.
    Swap(usize),
    /// An integer that has fewer bytes in `external32`.
    Narrow { signed: bool },
    /// Any bit set means true, and only 0 and 1 are valid in memory.
    Truth,
    /// Between the x87's format and binary128.
    Extended,
}

impl Conversion {
    fn of(element: Named) -> Conversion {
        match element.storage() {
            Storage::Real(Format::Extended) | Storage::Complex(Format::Extended) => Conversion::Extended,
            Storage::Complex(format) => Conversion::Swap(format.size()),
            _ if element.group() == Group::Logical => Conversion::Truth,
            storage if element.external32_size() < element.size() => {
                Conversion::Narrow { signed: matches!(storage, Storage::Signed(_)) }
            }
            _ => Conversion::Swap(element.size()),
        }
    }
}

fn encode(element: Named, native: &[u8], external: &mut [u8]) -> Result<(), External32Error> {
    match Conversion::of(element) {
        Conversion::Swap(width) => swap(width, native, external),
        Conversion::Truth => swap(element.size(), native, external),
        Conversion::Extended => {
            map(native, external, |x| x87::to_binary128(u128::from_le_bytes(x)).to_be_bytes())
        }
        Conversion::Narrow { signed } => {
            let width = element.external32_size();
            for (from, to) in native.chunks_exact(element.size()).zip(external.chunks_exact_mut(width)) {
                let value = integer(from.iter().rev(), signed);
                to.copy_from_slice(&value.to_be_bytes()[16 - width..]);
                if integer(to.iter(), signed) != value {
                    return Err(External32Error::OutOfRange { element, value });
                }
            }
        }
    }
    Ok(())
}

fn decode(element: Named, external: &[u8], native: &mut [u8]) {
    match Conversion::of(element) {
        Conversion::Swap(width) => swap(width, external, native),
        Conversion::Truth => {
            map_integers(element, external, native, |x| x.iter().any(|&byte| byte != 0).into())
        }
        Conversion::Narrow { signed } => {
            map_integers(element, external, native, |x| integer(x.iter(), signed))
        }
        Conversion::Extended => {
            map(external, native, |x| x87::from_binary128(u128::from_be_bytes(x)).to_le_bytes())
        }
    }
}

/// The value of at most eight bytes, the most significant first.
fn integer<'a>(bytes: impl ExactSizeIterator<Item = &'a u8>, signed: bool) -> i128 {
    let unused = 128 - 8 * bytes.len();
    let value = bytes.fold(0, |value, &byte| value << 8 | i128::from(byte));
    if signed { value << unused >> unused } else { value }
}

fn map_integers(element: Named, external: &[u8], native: &mut [u8], value: impl Fn(&[u8]) -> i128) {
    for (from, to) in
        external.chunks_exact(element.external32_size()).zip(native.chunks_exact_mut(element.size()))
    {
        to.copy_from_slice(&value(from).to_le_bytes()[..element.size()]);
    }
}

fn swap(width: usize, from: &[u8], to: &mut [u8]) {
    match width {
        1 => to.copy_from_slice(from),
        2 => map(from, to, |x| u16::from_le_bytes(x).to_be_bytes()),
        4 => map(from, to, |x| u32::from_le_bytes(x).to_be_bytes()),
        8 => map(from, to, |x| u64::from_le_bytes(x).to_be_bytes()),
        _ => map(from, to, |x| u128::from_le_bytes(x).to_be_bytes()),
    }
}

fn map<const N: usize>(from: &[u8], to: &mut [u8], convert: impl Fn([u8; N]) -> [u8; N]) {
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        *to = convert(*from);
    }
}
