//! Reads a column of plain numbers of up to 16 bytes, many at a time.
//!
//! One pass loads each text into words. The next is arithmetic on those with no branch, which the
//! compiler turns into vector instructions.

use bumpalo::Bump;

use super::digits::{NINE_DIGITS, ONES, are_digits, join_digits};
use crate::simd::{Isa, vectorized};

/// How many texts a pass takes.
const PASS_TEXTS: usize = 128;
const ZEROS: u64 = ONES * b'0' as u64;

pub struct ShortNumbers<'a> {
    /// Anything, where a text is not read.
    pub units: &'a mut [i64],
    /// [`Self::NOT_READ`] for text that is longer, or is anything but a minus, digits and a decimal
    /// mark between them.
    pub scales: &'a mut [u8],
}

impl<'a> ShortNumbers<'a> {
    pub const NOT_READ: u8 = u8::MAX;

    pub fn read(texts: &[&[u8]], mark: u8, arena: &'a Bump) -> Self {
        let units = arena.alloc_slice_fill_copy(texts.len(), 0);
        let scales = arena.alloc_slice_fill_copy(texts.len(), 0);
        vectorized!(|isa| read_all(isa, texts, mark, units, scales));
        Self { units, scales }
    }

    /// The scale, if all texts were read and have the same.
    pub fn common_scale(&self) -> Option<u8> {
        let first = self.scales.first().copied().unwrap_or(0);
        let differences = self.scales.iter().fold(0, |all, scale| all | scale ^ first);
        (differences == 0 && first != Self::NOT_READ).then_some(first)
    }
}

#[inline(always)]
fn read_all(isa: impl Isa, texts: &[&[u8]], mark: u8, units: &mut [i64], scales: &mut [u8]) {
    let marks = ONES * u64::from(mark ^ b'0');
    let mut words = [[0; 2]; PASS_TEXTS];
    let mut lengths = [0; PASS_TEXTS];
    let results = units
        .chunks_mut(PASS_TEXTS)
        .zip(scales.chunks_mut(PASS_TEXTS));
    for (texts, (units, scales)) in texts.chunks(PASS_TEXTS).zip(results) {
        let count = texts.len().min(units.len()).min(scales.len());
        for (row, text) in texts.iter().enumerate() {
            words[row] = isa.padded(text);
            lengths[row] = text.len() as u64;
        }
        let longest = lengths[..count]
            .iter()
            .fold(0, |most, &length| length.max(most));
        if longest <= 8 {
            for row in 0..count {
                (units[row], scales[row]) = read_one::<1>(words[row], lengths[row], marks);
            }
        } else {
            for row in 0..count {
                (units[row], scales[row]) = read_one::<2>(words[row], lengths[row], marks);
            }
        }
    }
}

/// The units and scale of a text of up to `WORDS` words.
#[inline(always)]
fn read_one<const WORDS: u64>(words: [u64; 2], length: u64, marks: u64) -> (i64, u8) {
    let [low, high] = words.map(u64::from_le);
    let is_negative = low & 0xff == u64::from(b'-');
    let unsigned_length = length - u64::from(is_negative);
    // Each byte becomes its digit's value, and the minus a leading zero.
    let low = (low ^ ZEROS) & if is_negative { !0xff } else { !0 };
    let high = high ^ ZEROS;

    // The last byte moves to the top of `back`, and what lies past it drops out.
    let shift = 128u64.wrapping_sub(8 * length);
    let mut front = 0;
    let mut back = shift_left(low, shift.wrapping_sub(64));
    if WORDS == 2 {
        front = shift_left(low, shift);
        back |= shift_left(high, shift) | shift_right(low, 64u64.wrapping_sub(shift));
    }

    let whole_in_back = up_to_mark(back, marks);
    let whole_in_front = if whole_in_back != 0 {
        u64::MAX
    } else if WORDS == 2 {
        up_to_mark(front, marks)
    } else {
        0
    };
    let has_mark = whole_in_front != 0;
    let whole_bits = u64::from(whole_in_front.count_ones()) + u64::from(whole_in_back.count_ones());
    let scale = if has_mark { 16 - whole_bits / 8 } else { 0 };

    // The whole digits move up by one place, over the mark.
    back = (back << 8 | front >> 56) & whole_in_back | back & !whole_in_back;
    front = (front << 8) & whole_in_front | front & !whole_in_front;

    let has_digits = (unsigned_length > 0) & (length <= 8 * WORDS);
    let has_loose_mark = has_mark & ((scale == 0) | (scale + 1 == unsigned_length));
    let is_read = has_digits & !has_loose_mark & are_digits(front) & are_digits(back);
    let magnitude = join_digits(front) * NINE_DIGITS + join_digits(back);
    let units = if is_negative { -magnitude } else { magnitude };
    let not_read = u64::from(ShortNumbers::NOT_READ);
    (units, if is_read { scale } else { not_read } as u8)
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
        for longest in (1..20).cycle().take(400) {
            let mut text = || -> Vec<u8> {
                let length = random.usize(..=longest);
                let bytes = b"01234567890123456789012345678901234567899../-:\0\xb0";
                (0..length)
                    .map(|_| *random.choice(bytes).unwrap())
                    .collect()
            };
            let owned: Vec<Vec<u8>> = (0..300).map(|_| text()).collect();
            let texts: Vec<&[u8]> = owned.iter().map(Vec::as_slice).collect();
            let numbers = ShortNumbers::read(&texts, b'.', &arena);
            for (row, text) in texts.iter().enumerate() {
                let scale = numbers.scales[row];
                let found = (scale != ShortNumbers::NOT_READ).then(|| (numbers.units[row], scale));
                let short = NumberMarks::default().parse_short(text);
                let expected = if text.len() <= 16 { short } else { None };
                assert_eq!(found, expected, "{text:?}");
                read += usize::from(found.is_some());
            }
        }
        assert!(read > 20_000);
    }
}
