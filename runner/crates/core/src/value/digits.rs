//! Reads and writes decimal digits eight at a time, as the bytes of one 64-bit word.
//!
//! These run for every number of every record. They are arithmetic on words and not loops over
//! digits, because the lengths of numbers vary and a loop's end would mispredict.

use bumpalo::Bump;

use crate::simd::{first_eight, vectorized};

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

pub fn whole_numbers_as_text<'a>(numbers: &[i64], arena: &'a Bump) -> &'a [&'a [u8]] {
    // A pass of its own with no branch, which the compiler turns into vector instructions.
    let padded = arena.alloc_slice_fill_copy(numbers.len(), [0; 8]);
    vectorized!(
        |_isa| for (digits, &number) in padded.iter_mut().zip(numbers) {
            *digits = eight_digits(number as u32);
        }
    );
    let texts = numbers
        .iter()
        .zip(&*padded)
        .map(|(&number, digits)| match number {
            0..NINE_DIGITS => without_leading_zeros(digits),
            _ => arena.alloc_slice_copy(itoa::Buffer::new().format(number).as_bytes()),
        });
    arena.alloc_slice_fill_iter(texts)
}

#[inline(always)]
fn without_leading_zeros(digits: &[u8; 8]) -> &[u8] {
    // The last digit never matches, so 0 keeps it.
    let differences = u64::from_le_bytes(*digits) ^ u64::from_le_bytes(*b"0000000\xff");
    &digits[differences.trailing_zeros() as usize / 8..]
}

/// With leading zeros. Each step halves every group of digits at once. Its multiplication and
/// shift stand for a division: by 10,000, by 100, then by 10.
#[inline(always)]
fn eight_digits(number: u32) -> [u8; 8] {
    let number = u64::from(number.min(99_999_999));
    let high = (number * 109_951_163) >> 40;
    let fours = high | ((number - 10_000 * high) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    (tens | ((pairs - 10 * tens) << 8) | u64::from_le_bytes([b'0'; 8])).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_written_as_usual() {
        let mut random = fastrand::Rng::with_seed(6);
        let numbers: Vec<i64> = (0..20_000)
            .chain(99_980_000..100_000_009)
            .chain((0..50_000).map(|_| random.i64(..) >> random.u8(..64)))
            .collect();
        for (number, text) in numbers
            .iter()
            .zip(whole_numbers_as_text(&numbers, &Bump::new()))
        {
            assert_eq!(number.to_string().as_bytes(), *text);
        }
    }
}
