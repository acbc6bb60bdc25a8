//! Reads a column of plain numbers of up to 24 bytes, many at a time.
//!
//! One pass loads each text into words. The next is arithmetic on those with no branch, which the
//! compiler turns into vector instructions.

use bumpalo::Bump;

use super::Decimal;
use super::digits::{NINE_DIGITS, ONES, are_digits, join_digits};
use crate::simd::{Isa, WINDOW, places_of_true, vectorized};

/// How many texts a pass takes.
const PASS_TEXTS: usize = 128;
const ZEROS: u64 = ONES * b'0' as u64;

/// With less in its first word, a number of three words fits 64 bits.
const FIRST_OF_THREE_LIMIT: i64 = i64::MAX / NINE_DIGITS / NINE_DIGITS;

pub struct ShortNumbers<'a> {
    /// Anything, where a text is not read.
    pub units: &'a mut [i64],
    /// [`Self::NOT_READ`] for text that is longer or has too many digits, or is anything but a
    /// minus, digits, a decimal mark between them and a short exponent.
    pub scales: &'a mut [u8],
}

impl<'a> ShortNumbers<'a> {
    pub const NOT_READ: u8 = u8::MAX;

    pub fn read(texts: &[&[u8]], mark: u8, arena: &'a Bump) -> Self {
        let units = arena.alloc_slice_fill_copy(texts.len(), 0);
        let scales = arena.alloc_slice_fill_copy(texts.len(), 0);
        vectorized!(|isa| read_all(isa, texts, mark, units, scales));
        let mut numbers = Self { units, scales };
        if numbers.scales.contains(&Self::NOT_READ) {
            numbers.read_with_exponents(texts, mark, arena);
        }
        numbers
    }

    /// The rows whose texts are not read.
    pub fn unread_rows(&self, arena: &'a Bump) -> &'a [u32] {
        let is_unread = |&scale: &u8| scale == Self::NOT_READ;
        let flags = arena.alloc_slice_fill_iter(self.scales.iter().map(is_unread));
        let rows = arena.alloc_slice_fill_copy(flags.len() + WINDOW, 0);
        let count = vectorized!(|isa| places_of_true(isa, flags, rows));
        &rows[..count]
    }

    /// Reads what stands before an exponent as the other texts were, and moves its point.
    fn read_with_exponents(&mut self, texts: &[&[u8]], mark: u8, arena: &'a Bump) {
        let mut mantissas = Vec::new();
        let mut exponents = Vec::new();
        for &row in self.unread_rows(arena) {
            if let Some((mantissa, exponent)) = split_exponent(texts[row as usize]) {
                mantissas.push(mantissa);
                exponents.push((row as usize, exponent));
            }
        }
        let units = arena.alloc_slice_fill_copy(mantissas.len(), 0);
        let scales = arena.alloc_slice_fill_copy(mantissas.len(), 0);
        vectorized!(|isa| read_all(isa, &mantissas, mark, units, scales));
        for (index, (row, exponent)) in exponents.into_iter().enumerate() {
            let scale = i16::from(scales[index]) - exponent;
            if scales[index] != Self::NOT_READ && (0..=Decimal::MAX_DIGITS.into()).contains(&scale)
            {
                self.units[row] = units[index];
                self.scales[row] = scale as u8;
            }
        }
    }

    /// The scale, if all texts were read and have the same.
    pub fn common_scale(&self) -> Option<u8> {
        let first = self.scales.first().copied().unwrap_or(0);
        let differences = self.scales.iter().fold(0, |all, scale| all | scale ^ first);
        (differences == 0 && first != Self::NOT_READ).then_some(first)
    }
}

/// Takes an exponent of one or two digits off the end, as programs print doubles.
#[inline(always)]
fn split_exponent(text: &[u8]) -> Option<(&[u8], i16)> {
    let (rest, size) = match text {
        [rest @ .., tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
            (rest, 10 * (tens - b'0') + (ones - b'0'))
        }
        [rest @ .., ones @ b'0'..=b'9'] => (rest, ones - b'0'),
        _ => return None,
    };
    match rest {
        [mantissa @ .., b'e' | b'E', b'-'] => Some((mantissa, -i16::from(size))),
        [mantissa @ .., b'e' | b'E', b'+'] | [mantissa @ .., b'e' | b'E'] => {
            Some((mantissa, size.into()))
        }
        _ => None,
    }
}

#[inline(always)]
fn read_all(isa: impl Isa, texts: &[&[u8]], mark: u8, units: &mut [i64], scales: &mut [u8]) {
    let marks = ONES * u64::from(mark ^ b'0');
    let mut short_words = [[0; 2]; PASS_TEXTS];
    let mut lengths = [0; PASS_TEXTS];
    let results = units
        .chunks_mut(PASS_TEXTS)
        .zip(scales.chunks_mut(PASS_TEXTS));
    for (texts, (units, scales)) in texts.chunks(PASS_TEXTS).zip(results) {
        let count = texts.len().min(units.len()).min(scales.len());
        for (row, text) in texts.iter().enumerate() {
            short_words[row] = isa.padded(text);
            lengths[row] = text.len() as u64;
        }
        let longest = lengths[..count]
            .iter()
            .fold(0, |most, &length| length.max(most));
        if longest <= 8 {
            for row in 0..count {
                (units[row], scales[row]) = read_one([short_words[row][0]], lengths[row], marks);
            }
        } else if longest <= 16 {
            for row in 0..count {
                (units[row], scales[row]) = read_one(short_words[row], lengths[row], marks);
            }
        } else {
            let mut thirds = [0; PASS_TEXTS];
            for (third, text) in thirds.iter_mut().zip(texts) {
                *third = isa.padded::<4>(text)[2];
            }
            for row in 0..count {
                let [first, second] = short_words[row];
                (units[row], scales[row]) =
                    read_one([first, second, thirds[row]], lengths[row], marks);
            }
        }
    }
}

/// The units and scale of a text that starts with these words.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "these loops must unroll early")]
fn read_one<const WORDS: usize>(mut words: [u64; WORDS], length: u64, marks: u64) -> (i64, u8) {
    let is_negative = u64::from_le(words[0]) & 0xff == u64::from(b'-');
    let unsigned_length = length - u64::from(is_negative);
    // Each byte becomes its digit's value, and the minus a leading zero.
    for word in &mut words {
        *word = u64::from_le(*word) ^ ZEROS;
    }
    words[0] &= if is_negative { !0xff } else { !0 };
    let mut digits = align_to_end(words, length);

    // The whole digits move up by one place, over the mark.
    let mut has_mark = false;
    let mut whole_bits = 0;
    for word in (0..WORDS).rev() {
        let whole = if has_mark {
            u64::MAX
        } else {
            up_to_mark(digits[word], marks)
        };
        let carried = if word > 0 { digits[word - 1] >> 56 } else { 0 };
        digits[word] = (digits[word] << 8 | carried) & whole | digits[word] & !whole;
        has_mark = whole != 0;
        whole_bits += u64::from(whole.count_ones());
    }
    let bytes = 8 * WORDS as u64;
    let scale = if has_mark { bytes - whole_bits / 8 } else { 0 };

    let has_loose_mark = has_mark & ((scale == 0) | (scale + 1 == unsigned_length));
    let mut is_read = (unsigned_length > 0) & (length <= bytes) & !has_loose_mark;
    is_read &= WORDS < 3 || join_digits(digits[0]) < FIRST_OF_THREE_LIMIT;
    let mut magnitude = 0i64;
    for word in 0..WORDS {
        is_read &= are_digits(digits[word]);
        magnitude = magnitude
            .wrapping_mul(NINE_DIGITS)
            .wrapping_add(join_digits(digits[word]));
    }
    let units = if is_negative {
        magnitude.wrapping_neg()
    } else {
        magnitude
    };
    let not_read = u64::from(ShortNumbers::NOT_READ);
    (units, if is_read { scale } else { not_read } as u8)
}

/// Moves the last of `length` bytes to the top of the last word. What lies past it drops out.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "these loops must unroll early")]
fn align_to_end<const WORDS: usize>(words: [u64; WORDS], length: u64) -> [u64; WORDS] {
    let shift = (64 * WORDS as u64).wrapping_sub(8 * length);
    let mut aligned = [0; WORDS];
    for to in 0..WORDS {
        for from in 0..to + 1 {
            let distance = 64 * (to - from) as u64;
            aligned[to] |= shift_left(words[from], shift.wrapping_sub(distance));
            if from < to {
                aligned[to] |= shift_right(words[from], distance.wrapping_sub(shift));
            }
        }
    }
    aligned
}

/// All bits of the bytes up to and including the first mark, or none if there is no mark.
#[inline(always)]
fn up_to_mark(digits: u64, marks: u64) -> u64 {
    // The lowest byte that is zero is the lowest to gain its top bit when 1 is subtracted.
    let differences = digits ^ marks;
    let found = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
    if found == 0 { 0 } else { found ^ (found - 1) }
}

#[inline(always)]
fn shift_left(word: u64, bits: u64) -> u64 {
    if bits < 64 { word << bits } else { 0 }
}

#[inline(always)]
fn shift_right(word: u64, bits: u64) -> u64 {
    if bits < 64 { word >> bits } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::NumberMarks;

    #[test]
    fn columns_are_read_as_single_numbers_are() {
        let mut random = fastrand::Rng::with_seed(8);
        let arena = Bump::new();
        let mut read = 0;
        for longest in (1..28).cycle().take(400) {
            let mut text = || -> Vec<u8> {
                let length = random.usize(..=longest);
                let bytes = b"01234567890123456789012345678901234567899../-:\0\xb0";
                let mut text: Vec<u8> = (0..length)
                    .map(|_| *random.choice(bytes).unwrap())
                    .collect();
                let endings = [
                    "", "", "", "", "e-05", "E-7", "e+02", "e1", "e-37", "e-", "e--1",
                ];
                text.extend(random.choice(endings).unwrap().bytes());
                text
            };
            let owned: Vec<Vec<u8>> = (0..300).map(|_| text()).collect();
            let texts: Vec<&[u8]> = owned.iter().map(Vec::as_slice).collect();
            let numbers = ShortNumbers::read(&texts, b'.', &arena);
            for (row, text) in texts.iter().enumerate() {
                let scale = numbers.scales[row];
                let found = (scale != ShortNumbers::NOT_READ).then(|| (numbers.units[row], scale));
                let marks = NumberMarks::default();
                match found {
                    Some((units, scale)) => {
                        let number = marks.parse(text).unwrap();
                        assert_eq!((number.units, number.scale), (units.into(), scale));
                    }
                    None => assert_eq!(marks.parse_short(text), None, "{text:?}"),
                }
                read += usize::from(found.is_some());
            }
        }
        assert!(read > 15_000);
    }

    #[test]
    fn the_longest_numbers_fit_64_bits() {
        let texts: [&[u8]; 3] = [
            b"-0.000123456789012345678",
            b"9219999999999999999",
            b"9223372036854775808",
        ];
        let arena = Bump::new();
        let numbers = ShortNumbers::read(&texts, b'.', &arena);
        assert_eq!(
            numbers.units[..2],
            [-123456789012345678, 9219999999999999999]
        );
        assert_eq!(numbers.scales, [21, 0, ShortNumbers::NOT_READ]);
    }
}
