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
    let mut short_words = [[0; 2]; PASS_TEXTS];
    let mut lengths = [0; PASS_TEXTS];
    let mut reader = Reader::new(texts.first().copied().unwrap_or_default(), mark);
    let results = units
        .chunks_mut(PASS_TEXTS)
        .zip(scales.chunks_mut(PASS_TEXTS));
    for (texts, (units, scales)) in texts.chunks(PASS_TEXTS).zip(results) {
        for ((words, length), text) in short_words.iter_mut().zip(&mut lengths).zip(texts) {
            *words = isa.sixteen(text);
            *length = text.len() as i64;
        }
        let lengths = &lengths[..texts.len()];
        let longest = lengths
            .iter()
            .fold(0, |most, &length| (length as u32).max(most));
        if longest <= 8 {
            reader.read(|row| [short_words[row][0]], lengths, units, scales);
        } else if longest <= 16 {
            reader.read(|row| short_words[row], lengths, units, scales);
        } else {
            let mut thirds = [0; PASS_TEXTS];
            for (third, text) in thirds.iter_mut().zip(texts) {
                *third = isa.padded::<4>(text)[2];
            }
            let words = |row: usize| [short_words[row][0], short_words[row][1], thirds[row]];
            reader.read(words, lengths, units, scales);
        }
    }
}

struct Reader {
    /// What the decimal mark becomes among digits, in each byte.
    marks: u64,
    /// The first text's decimals, for as long as all have as many. That spares seeking each mark.
    usual_scale: Option<u8>,
}

impl Reader {
    #[inline(always)]
    fn new(first: &[u8], mark: u8) -> Self {
        let mut ending = first.iter().rev().take(8);
        let decimals = ending.position(|&byte| byte == mark);
        Self {
            marks: ONES * u64::from(mark ^ b'0'),
            usual_scale: Some(decimals.unwrap_or(0) as u8),
        }
    }

    /// Reads the texts of one pass.
    #[inline(always)]
    fn read<const WORDS: usize>(
        &mut self,
        words: impl Fn(usize) -> [u64; WORDS],
        lengths: &[i64],
        units: &mut [i64],
        scales: &mut [u8],
    ) {
        let count = lengths.len().min(units.len()).min(scales.len());
        if let Some(scale) = self.usual_scale {
            // Whole numbers get a loop of their own, which is shorter.
            let are_read = match scale {
                0 => self.read_with_scale(0, &words, lengths, units),
                _ => self.read_with_scale(scale, &words, lengths, units),
            };
            if are_read {
                return scales.fill(scale);
            }
            self.usual_scale = None;
        }
        for row in 0..count {
            (units[row], scales[row]) = Digits::new(words(row), lengths[row]).read(self.marks);
        }
    }

    /// Whether all the texts of the pass are numbers with this scale.
    #[inline(always)]
    fn read_with_scale<const WORDS: usize>(
        &self,
        scale: u8,
        words: &impl Fn(usize) -> [u64; WORDS],
        lengths: &[i64],
        units: &mut [i64],
    ) -> bool {
        let mut failures = 0;
        for row in 0..lengths.len().min(units.len()) {
            let is_read;
            let digits = Digits::new(words(row), lengths[row]);
            (units[row], is_read) = digits.read_with_scale(scale, self.marks);
            failures |= u64::from(!is_read);
        }
        failures == 0
    }
}

/// A text that ends at the top of the last word. Each byte is its digit's value, and the minus a
/// leading zero.
struct Digits<const WORDS: usize> {
    words: [u64; WORDS],
    is_negative: bool,
    /// Signed, as those compare faster in vectors.
    length: i64,
}

impl<const WORDS: usize> Digits<WORDS> {
    const BYTES: i64 = 8 * WORDS as i64;

    /// The text starts with these words.
    #[inline(always)]
    fn new(mut words: [u64; WORDS], length: i64) -> Self {
        let is_negative = u64::from_le(words[0]) & 0xff == u64::from(b'-');
        for word in &mut words {
            *word = u64::from_le(*word) ^ ZEROS;
        }
        words[0] &= if is_negative { !0xff } else { !0 };
        Self {
            words: align_to_end(words, length as u64),
            is_negative,
            length,
        }
    }

    /// The units and scale.
    #[inline(always)]
    fn read(mut self, marks: u64) -> (i64, u8) {
        let mut has_mark = false;
        let mut whole_bits = 0;
        for word in (0..WORDS).rev() {
            let whole = if has_mark {
                u64::MAX
            } else {
                up_to_mark(self.words[word], marks)
            };
            self.move_up(word, whole);
            has_mark = whole != 0;
            whole_bits += i64::from(whole.count_ones());
        }
        let decimals = Self::BYTES - (whole_bits >> 3);
        let scale = if has_mark { decimals } else { 0 };
        let (units, is_valid) = self.join(scale + i64::from(has_mark));
        let is_read = is_valid & (decimals != 0);
        let not_read = i64::from(ShortNumbers::NOT_READ);
        (units, if is_read { scale } else { not_read } as u8)
    }

    /// The units, and whether this is a number with that scale, which is less than 8.
    #[inline(always)]
    fn read_with_scale(mut self, scale: u8, marks: u64) -> (i64, bool) {
        let has_mark = scale > 0;
        let any = if has_mark { u64::MAX } else { 0 };
        let last_whole = any >> (8 * scale);
        let mark_byte = last_whole ^ last_whole >> 8;
        let is_marked = (self.words[WORDS - 1] ^ marks) & mark_byte == 0;
        for word in (0..WORDS).rev() {
            self.move_up(word, if word + 1 == WORDS { last_whole } else { any });
        }
        let (units, is_valid) = self.join(i64::from(scale) + i64::from(has_mark));
        (units, is_valid & is_marked)
    }

    /// Moves the digits in `whole` up by one place, over the mark. Words go from last to first.
    #[inline(always)]
    fn move_up(&mut self, word: usize, whole: u64) {
        let words = &mut self.words;
        let carried = if word > 0 { words[word - 1] >> 56 } else { 0 };
        words[word] = (words[word] << 8 | carried) & whole | words[word] & !whole;
    }

    /// The units, and whether all are digits, of which one or more stand before the fraction.
    #[inline(always)]
    fn join(self, fraction_bytes: i64) -> (i64, bool) {
        let has_whole = self.length - i64::from(self.is_negative) > fraction_bytes;
        let mut is_valid = has_whole & (self.length <= Self::BYTES);
        is_valid &= WORDS < 3 || join_digits(self.words[0]) < FIRST_OF_THREE_LIMIT;
        let mut magnitude = 0i64;
        for word in 0..WORDS {
            is_valid &= are_digits(self.words[word]);
            magnitude = magnitude
                .wrapping_mul(NINE_DIGITS)
                .wrapping_add(join_digits(self.words[word]));
        }
        let units = if self.is_negative {
            magnitude.wrapping_neg()
        } else {
            magnitude
        };
        (units, is_valid)
    }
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
    fn one_odd_text_among_numbers_of_one_scale_is_read_as_it_is_alone() {
        let mut random = fastrand::Rng::with_seed(9);
        let arena = Bump::new();
        for _ in 0..3000 {
            let scale = random.usize(..10);
            let most_digits = random.u32(1..10);
            let mut number = || {
                let sign = random.choice(["", "-"]).unwrap();
                let whole = random.u32(..10u32.pow(most_digits));
                let fraction = &format!(".{:09}", random.u32(..1_000_000_000))[..=scale];
                format!("{sign}{whole}{}", fraction.trim_end_matches('.')).into_bytes()
            };
            let mut owned: Vec<Vec<u8>> = (0..20).map(|_| number()).collect();
            let odd = &mut owned[random.usize(..20)];
            let place = random.usize(..odd.len());
            match random.u8(..4) {
                0 => odd[place] = *random.choice(b"5.-,/:").unwrap(),
                1 => odd.truncate(place),
                2 => drop(odd.drain(..place)),
                _ => {}
            }
            let texts: Vec<&[u8]> = owned.iter().map(Vec::as_slice).collect();
            let numbers = ShortNumbers::read(&texts, b'.', &arena);
            for (row, text) in texts.iter().enumerate() {
                let marks = NumberMarks::default();
                if numbers.scales[row] == ShortNumbers::NOT_READ {
                    assert_eq!(marks.parse_short(text), None, "{text:?}");
                } else {
                    let number = marks.parse(text).unwrap();
                    assert_eq!(number.units, i128::from(numbers.units[row]));
                    assert_eq!(number.scale, numbers.scales[row]);
                }
            }
        }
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
