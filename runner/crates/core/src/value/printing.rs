//! Writes columns of numbers as text, eight digits at a time and with no branch on their lengths.

use std::hint::select_unpredictable;

use bumpalo::Bump;

use super::digits::NINE_DIGITS;
use super::{Column, Decimal, Values};
use crate::simd::vectorized;

/// Each number as `Decimal::write` gives it, and nothing for a gap. `None` for other types.
pub fn numbers_as_text<'a>(column: &Column, arena: &'a Bump) -> Option<&'a [&'a [u8]]> {
    let texts = match column.values {
        Values::Fixed(units, 0) if are_tiny(units) => tiny_as_text(units, arena),
        Values::Fixed(units, scale) => {
            let number = |&units: &i64| Decimal {
                units: units.into(),
                scale,
            };
            any_as_text(units.iter().map(number), arena)
        }
        Values::Decimal(numbers) => any_as_text(numbers.iter().copied(), arena),
        _ => return None,
    };
    for (text, gap) in texts.iter_mut().zip(column.gaps.unwrap_or_default()) {
        if gap.is_some() {
            *text = &text[..0];
        }
    }
    Some(texts)
}

/// Whether all have at most eight digits, and no sign.
fn are_tiny(numbers: &[i64]) -> bool {
    // A fold has no early exit, so it becomes vector instructions.
    let signs = |signs: i64, &number: &i64| signs | number | (NINE_DIGITS - 1).wrapping_sub(number);
    numbers.iter().fold(0, signs) >= 0
}

fn tiny_as_text<'a>(numbers: &[i64], arena: &'a Bump) -> &'a mut [&'a [u8]] {
    let padded = padded_digits(numbers, arena);
    arena.alloc_slice_fill_iter(padded.iter().map(|digits| {
        // The last digit never matches, so 0 keeps it.
        let differences = u64::from_le_bytes(*digits) ^ u64::from_le_bytes(*b"0000000\xff");
        &digits[differences.trailing_zeros() as usize / 8..]
    }))
}

#[inline(always)]
fn any_as_text(
    numbers: impl ExactSizeIterator<Item = Decimal> + Clone,
    arena: &Bump,
) -> &mut [&[u8]] {
    if numbers.clone().all(fits::<2>) {
        words_as_text::<2>(numbers, arena)
    } else {
        words_as_text::<3>(numbers, arena)
    }
}

/// Whether 64 bits hold its units, and so many words its digits, with the zero before a point.
#[inline(always)]
fn fits<const WORDS: usize>(number: Decimal) -> bool {
    let limit = const { 10u128.pow(8 * WORDS as u32) }.min(u64::MAX.into());
    (number.units.unsigned_abs() < limit) & (usize::from(number.scale) < 8 * WORDS)
}

#[inline(always)]
fn words_as_text<const WORDS: usize>(
    numbers: impl ExactSizeIterator<Item = Decimal> + Clone,
    arena: &Bump,
) -> &mut [&[u8]] {
    let width = 8 * WORDS;
    // `lay_out` reads on into the digits of the next number, so there is one to spare.
    let groups = arena.alloc_slice_fill_copy(numbers.len() + 1, [0; WORDS]);
    for (groups, number) in groups.iter_mut().zip(numbers.clone()) {
        let mut rest = number.units.unsigned_abs() as u64;
        for group in groups.iter_mut().rev() {
            *group = (rest % NINE_DIGITS as u64) as i64;
            rest /= NINE_DIGITS as u64;
        }
    }
    let digits = padded_digits(groups.as_flattened(), arena).as_flattened();
    let slot_bytes = 2 * width + 2;
    let slots = arena.alloc_slice_fill_copy(numbers.len() * slot_bytes, 0);
    let mut long_text = Vec::new();
    let rows = numbers.zip(slots.chunks_exact_mut(slot_bytes)).enumerate();
    arena.alloc_slice_fill_iter(rows.map(|(row, (number, slot))| {
        if fits::<WORDS>(number) {
            return lay_out::<WORDS>(number, &digits[row * width..][..2 * width], slot);
        }
        long_text.clear();
        number.write(&mut long_text);
        &*arena.alloc_slice_copy(&long_text)
    }))
}

/// `digits` start with those of the number, with leading zeros. Each copy has a fixed length.
#[inline(always)]
fn lay_out<'s, const WORDS: usize>(number: Decimal, digits: &[u8], slot: &'s mut [u8]) -> &'s [u8] {
    let width = 8 * WORDS;
    let scale = usize::from(number.scale);
    let whole_width = width - scale;
    // The first byte is left for a sign.
    let point = 1 + whole_width;
    slot[1..][..width].copy_from_slice(&digits[..width]);
    slot[point] = b'.';
    slot[point + 1..][..width].copy_from_slice(&digits[whole_width..][..width]);

    let mut leading_zeros = 0;
    for word in digits[..width].as_chunks::<8>().0.iter().rev() {
        let differences = u64::from_le_bytes(*word) ^ u64::from_le_bytes([b'0'; 8]);
        let further = select_unpredictable(differences == 0, leading_zeros, 0);
        leading_zeros = differences.trailing_zeros() as usize / 8 + further;
    }
    let sign = leading_zeros.min(whole_width - 1);
    slot[sign] = b'-';
    let start = sign + usize::from(number.units >= 0);
    let end = point + scale + usize::from(scale > 0);
    &slot[start..end]
}

/// A pass of its own with no branch, which the compiler turns into vector instructions.
fn padded_digits<'a>(numbers: &[i64], arena: &'a Bump) -> &'a [[u8; 8]] {
    let padded = arena.alloc_slice_fill_copy(numbers.len(), [0; 8]);
    vectorized!(
        |_isa| for (digits, &number) in padded.iter_mut().zip(numbers) {
            *digits = eight_digits(number as u32);
        }
    );
    padded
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
    use crate::value::{Gap, Value};

    fn check(column: Column) {
        let arena = Bump::new();
        let texts = numbers_as_text(&column, &arena).unwrap();
        assert_eq!(texts.len(), column.len());
        for (row, text) in texts.iter().enumerate() {
            let mut expected = Vec::new();
            if let Ok(Value::Number(number)) = column.get(row) {
                number.write(&mut expected);
            }
            assert_eq!(str::from_utf8(text), str::from_utf8(&expected));
        }
    }

    fn without_gaps(values: Values) {
        check(Column { values, gaps: None });
    }

    #[test]
    fn a_column_is_written_as_its_numbers_are_one_by_one() {
        let mut random = fastrand::Rng::with_seed(6);
        let tiny: Vec<i64> = (0..20_000).chain(99_980_000..NINE_DIGITS).collect();
        without_gaps(Values::Fixed(&tiny, 0));

        let powers = (0..19).map(|exponent| 10i64.pow(exponent));
        let edges = powers.flat_map(|power| [power - 1, power, 1 - power, -power]);
        let mut units: Vec<i64> = edges.chain([i64::MIN, i64::MAX]).collect();
        for alone in units.chunks(1) {
            for scale in 0..26 {
                without_gaps(Values::Fixed(alone, scale));
            }
        }
        units.extend((0..2000).map(|_| random.i64(..) >> random.u8(..64)));
        for scale in 0..=38 {
            without_gaps(Values::Fixed(&units, scale));
        }

        let numbers: Vec<Decimal> = (0..20_000)
            .map(|_| Decimal {
                units: random.i128(..) >> random.u8(2..128),
                scale: random.u8(..20),
            })
            .collect();
        let gap = |_| (random.u8(..9) == 0).then_some(Gap::Null);
        check(Column {
            values: Values::Decimal(&numbers),
            gaps: Some(&Vec::from_iter(numbers.iter().map(gap))),
        });
    }
}
