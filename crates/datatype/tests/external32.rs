//! `external32` against known bytes.

use rankwire_datatype::{Buffer, Datatype, External32Error, Named};

fn over(native: &mut [u8]) -> Buffer {
    // SAFETY: each test drops the buffer before it uses the slice again.
    unsafe { Buffer::bytes(native.as_mut_ptr(), native.len()) }
}

fn pack(named: Named, native: &[u8]) -> Result<Vec<u8>, External32Error> {
    let mut out = vec![0; native.len()];
    let len = Datatype::named(named).pack_external32(&over(&mut native.to_vec()), &mut out)?;
    Ok(out[..len].to_vec())
}

fn unpack(named: Named, external: &[u8]) -> Vec<u8> {
    let mut native = vec![0xee; external.len() / named.external32_size() * named.size()];
    assert_eq!(Datatype::named(named).unpack_external32(external, &over(&mut native)), Ok(external.len()));
    native
}

#[test]
fn known_values_convert_both_ways() {
    let minus_one_and_a_half = 0xbfff8u128 << 108;
    let long_double = if cfg!(target_arch = "x86_64") { 0xbfffc << 60 } else { minus_one_and_a_half };
    let complex = [1f32.to_ne_bytes(), (-2f32).to_ne_bytes()].concat();
    let pair = [&(-1i64).to_ne_bytes()[..], &2i32.to_ne_bytes()].concat();
    let cases: [(Named, &[u8], &[u8]); 10] = [
        (Named::Short, &0x0102i16.to_ne_bytes(), &[1, 2]),
        (Named::Long, &(-2i64).to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]),
        (Named::UnsignedLong, &0x8000_0001u64.to_ne_bytes(), &[0x80, 0, 0, 1]),
        (Named::Wchar, &0xff21u32.to_ne_bytes(), &[0xff, 0x21]),
        (Named::Logical, &1u32.to_ne_bytes(), &[0, 0, 0, 1]),
        (Named::Double, &1f64.to_ne_bytes(), &[0x3f, 0xf0, 0, 0, 0, 0, 0, 0]),
        (Named::Complex, &complex, &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]),
        (Named::LongInt, &pair, &[0xff, 0xff, 0xff, 0xff, 0, 0, 0, 2]),
        (Named::LongDouble, &long_double.to_ne_bytes(), &minus_one_and_a_half.to_be_bytes()),
        (Named::Real16, &minus_one_and_a_half.to_ne_bytes(), &minus_one_and_a_half.to_be_bytes()),
    ];
    for (named, native, external) in cases {
        // Enough items to need several windows.
        assert_eq!(pack(named, &native.repeat(3000)), Ok(external.repeat(3000)), "{named:?}");
        assert_eq!(unpack(named, &external.repeat(3000)), native.repeat(3000), "{named:?}");
    }
}

#[test]
fn any_set_bit_is_true() {
    assert_eq!(unpack(Named::CBool, &[2, 0]), [1, 0]);
    assert_eq!(unpack(Named::Logical, &[0x80, 0, 0, 0]), 1u32.to_ne_bytes());
}

#[test]
fn values_that_do_not_fit_are_errors() {
    for (element, value) in [
        (Named::Long, 1i128 << 31),
        (Named::Long, -(1 << 31) - 1),
        (Named::UnsignedLong, 1 << 32),
        (Named::Wchar, 1 << 16),
    ] {
        let native = &value.to_le_bytes()[..element.size()];
        assert_eq!(pack(element, native), Err(External32Error::OutOfRange { element, value }));
    }
}

#[test]
fn a_short_slice_is_an_error() {
    let (int, error) =
        (Datatype::named(Named::Int), Err(External32Error::TooShort { needed: 8, available: 7 }));
    assert_eq!(int.pack_external32(&over(&mut [0; 8]), &mut [0; 7]), error);
    assert_eq!(int.unpack_external32(&[0; 7], &over(&mut [0; 8])), error);
}
