//! Exact numbers as bytes: in keys so that they order, and in payloads so that they keep their
//! scale. None starts with a 0, which stands for null.

use bumpalo::Bump;
use mrrun_core::simd::{first_eight, first_sixteen, first_sixteen_in_order, vectorized};
use mrrun_core::value::{Column, Decimal, Values};
use smallvec::{SmallVec, smallvec};

use super::decode::take_array;

/// No number takes more: a size, 16 bytes of whole part, 19 pairs of decimals and an end.
pub const MAX_BYTES: usize = 37;
/// In a key, the first byte is this plus the size, or less than this for a negative number.
const ZERO: u8 = 0x80;
/// In a payload, the first byte is 8 times the scale plus the size; or this, then the scale and 16
/// bytes.
const WIDE: u8 = u8::MAX;
const MAX_NARROW_SCALE: u8 = 30;

/// A byte for sign and size, the significant bytes, and the 0 that ends a fraction.
#[inline(always)]
pub fn put_ordered_whole(whole: i64, out: &mut [u8]) -> usize {
    let size = (71 - (whole ^ (whole >> 63)).leading_zeros() as usize) / 8;
    let out = &mut out[..10];
    out[0] = if whole < 0 {
        ZERO - 1 - size as u8
    } else {
        ZERO + size as u8
    };
    out[1..9].copy_from_slice(
        &(whole as u64)
            .unbounded_shl(64 - 8 * size as u32)
            .to_be_bytes(),
    );
    out[1 + size] = 0;
    size + 2
}

/// The floor as a whole number, then the fraction above it in pairs of digits, each plus one.
pub fn put_ordered(number: Decimal, out: &mut [u8]) -> usize {
    let (whole, fraction) = number.floor_and_fraction();
    let size = (135 - (whole ^ (whole >> 127)).leading_zeros() as usize) / 8;
    out[0] = if whole < 0 {
        ZERO - 1 - size as u8
    } else {
        ZERO + size as u8
    };
    out[1..17].copy_from_slice(
        &(whole as u128)
            .unbounded_shl(128 - 8 * size as u32)
            .to_be_bytes(),
    );
    let pairs = &mut out[1 + size..][..usize::from(number.scale.div_ceil(2))];
    let mut rest = fraction as u128 * if number.scale % 2 == 1 { 10 } else { 1 };
    for pair in pairs.iter_mut().rev() {
        let above =
            u64::try_from(rest).map_or_else(|_| rest / 100, |small| u128::from(small / 100));
        *pair = 1 + (rest - 100 * above) as u8;
        rest = above;
    }
    let end = 1
        + size
        + pairs
            .iter()
            .rposition(|&pair| pair > 1)
            .map_or(0, |last| last + 1);
    out[end] = 0;
    end + 1
}

/// One number as a key.
pub fn ordered_number(number: Decimal) -> SmallVec<[u8; 64]> {
    let mut key = smallvec![0; MAX_BYTES];
    let length = put_ordered(number, &mut key);
    key.truncate(length);
    key
}

#[inline(always)]
pub fn put_exact(number: Decimal, out: &mut [u8]) -> usize {
    match i64::try_from(number.units) {
        Ok(units) if number.scale <= MAX_NARROW_SCALE => {
            let size = (72 - (units ^ (units >> 63)).leading_zeros() as usize) / 8;
            let out = &mut out[..9];
            out[0] = 8 * number.scale + size as u8;
            out[1..].copy_from_slice(&units.to_le_bytes());
            1 + size
        }
        _ => {
            out[..2].copy_from_slice(&[WIDE, number.scale]);
            out[2..18].copy_from_slice(&number.units.to_le_bytes());
            18
        }
    }
}

/// The size of the whole part, and whether it is negative.
#[inline(always)]
pub fn ordered_size(first_byte: u8) -> (usize, bool) {
    let negative = first_byte < ZERO;
    (
        usize::from(if negative {
            ZERO - 1 - first_byte
        } else {
            first_byte - ZERO
        }),
        negative,
    )
}

#[inline(always)]
pub fn take_ordered(row: &mut &[u8]) -> Decimal {
    let (size, negative) = ordered_size(take_array::<1>(row)[0]);
    let bytes = first_sixteen_in_order(row);
    let whole = match size {
        0..8 if !negative => i128::from(((bytes >> 64) as u64).unbounded_shr(64 - 8 * size as u32)),
        _ => {
            let bytes = bytes.unbounded_shr(128 - 8 * size as u32);
            (bytes
                | if negative {
                    u128::MAX.unbounded_shl(8 * size as u32)
                } else {
                    0
                }) as i128
        }
    };
    *row = &row[size..];
    let mut fraction = Decimal::ZERO;
    while let [pair @ 1..=u8::MAX] = take_array(row) {
        fraction = Decimal {
            units: fraction.units * 100 + i128::from(pair - 1),
            scale: fraction.scale + 2,
        };
    }
    if fraction.scale == 0 {
        return whole.into();
    }
    let Decimal { units, scale } = fraction.normalized();
    Decimal {
        units: whole * Decimal::power_of_ten(scale) + units,
        scale,
    }
}

#[inline(always)]
pub fn take_exact(row: &mut &[u8]) -> Decimal {
    match take_array(row) {
        [WIDE] => Decimal {
            scale: take_array::<1>(row)[0],
            units: i128::from_le_bytes(take_array(row)),
        },
        [first] => {
            let tag = first - 1;
            let units = narrow_units(first_eight(row), tag);
            *row = &row[usize::from(tag % 8) + 1..];
            Decimal {
                units: units.into(),
                scale: tag / 8,
            }
        }
    }
}

#[inline(always)]
fn narrow_units(bytes: u64, tag: u8) -> i64 {
    let spare_bits = 56 - 8 * (tag % 8);
    (bytes << spare_bits) as i64 >> spare_bits
}

/// The usual column in keys: whole, not negative, below 2^48 and never null. Otherwise takes
/// nothing.
pub fn take_usual_ordered<'a>(rows: &mut [&'a [u8]], arena: &'a Bump) -> Option<Column<'a>> {
    take_usual(0, rows, arena, |first, bytes| {
        let size = first.wrapping_sub(ZERO);
        let digits = bytes.swap_bytes();
        let bits = 8 * u32::from(size % 8);
        let has_no_fraction = (digits << bits) >> 56 == 0;
        Guess {
            units: (digits >> 1 >> (63 - bits)) as i64,
            size: size % 8 + 1,
            is_usual: (size <= 6) & has_no_fraction,
        }
    })
}

/// The usual column in payloads: narrow, of one scale and never null. Otherwise takes nothing.
pub fn take_usual_exact<'a>(rows: &mut [&'a [u8]], arena: &'a Bump) -> Option<Column<'a>> {
    let scale = rows.first()?[0].wrapping_sub(1) / 8;
    if scale > MAX_NARROW_SCALE {
        return None;
    }
    take_usual(scale, rows, arena, |first, bytes| {
        let tag = first.wrapping_sub(1);
        Guess {
            units: narrow_units(bytes, tag),
            size: tag % 8 + 1,
            is_usual: tag / 8 == scale,
        }
    })
}

/// A number, read as if it were of the usual kind.
struct Guess {
    units: i64,
    /// How many bytes it takes after the first.
    size: u8,
    /// If not, the other fields mean nothing.
    is_usual: bool,
}

/// `read` is given a number's first byte and the next 8. Hot loop: it has no branch, and whether
/// all numbers were usual is asked once, at the end.
#[inline(always)]
fn take_usual<'a>(
    scale: u8,
    rows: &mut [&'a [u8]],
    arena: &'a Bump,
    read: impl Fn(u8, u64) -> Guess,
) -> Option<Column<'a>> {
    let mut all_usual = true;
    let sizes = arena.alloc_slice_fill_copy(rows.len(), 0);
    let units = arena.alloc_slice_fill_copy(rows.len(), 0);
    let results = sizes.iter_mut().zip(&mut *units);
    vectorized!(
        |_isa| for (row, (size, units)) in rows.iter().zip(results) {
            let [low, high] = first_sixteen(row);
            let guess = read(low as u8, low >> 8 | high << 56);
            *units = guess.units;
            *size = guess.size;
            all_usual &= guess.is_usual;
        }
    );
    if !all_usual {
        return None;
    }
    for (row, &size) in rows.iter_mut().zip(&*sizes) {
        *row = &row[1 + usize::from(size)..];
    }
    Some(Column {
        values: Values::Fixed(units, scale),
        gaps: None,
    })
}
