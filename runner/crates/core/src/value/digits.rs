//! Reads decimal digits eight at a time, as the bytes of one 64-bit word.
//!
//! These run for every number of every record. They are arithmetic on words and not loops over
//! digits, because the lengths of numbers vary and a loop's end would mispredict.

use crate::simd::first_eight;

/// A byte times this is that byte in all eight places.
pub(super) const ONES: u64 = u64::from_le_bytes([1; 8]);
/// The least number of more than eight digits.
pub(super) const NINE_DIGITS: i64 = 100_000_000;

/// Reads one to eighteen digits.
#[inline(always)]
pub fn whole_number(text: &[u8]) -> Option<i64> {
    match text.len() {
        ..=8 => short_whole_number(text),
        9..=18 => {
            let (rest, low) = text.split_at(text.len() - 8);
            let (high, middle) = rest.split_at(rest.len().saturating_sub(8));
            let high = if high.is_empty() {
                0
            } else {
                short_whole_number(high)?
            };
            let middle = short_whole_number(middle)?;
            let low = short_whole_number(low)?;
            Some((high * NINE_DIGITS + middle) * NINE_DIGITS + low)
        }
        _ => None,
    }
}

/// Reads one to eight digits.
#[inline(always)]
fn short_whole_number(text: &[u8]) -> Option<i64> {
    value_of_digits(aligned_digits(text)?)
}

/// Each of one to eight bytes less '0', with the last in the top byte and zeros below the first.
#[inline(always)]
fn aligned_digits(text: &[u8]) -> Option<u64> {
    if !(1..=8).contains(&text.len()) {
        return None;
    }
    let digits = first_eight(text) ^ (ONES * u64::from(b'0'));
    Some(digits << (64 - 8 * text.len()))
}

/// The number that `aligned_digits` stand for, unless one of them is no digit.
#[inline(always)]
fn value_of_digits(digits: u64) -> Option<i64> {
    are_digits(digits).then(|| join_digits(digits))
}

/// Whether no byte is above 9.
#[inline(always)]
pub(super) fn are_digits(digits: u64) -> bool {
    // Adding 0x76 carries any byte above 9 into its top bit.
    (digits | digits.wrapping_add(ONES * 0x76)) & (ONES * 0x80) == 0
}

/// Each multiplication joins neighbouring groups: of one digit, of two, then of four.
#[inline(always)]
pub(super) fn join_digits(digits: u64) -> i64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64
}
