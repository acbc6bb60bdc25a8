//! Reads numbers from text, and writes whole ones in bulk.

use bumpalo::Bump;

use super::Decimal;
use crate::simd::{first_eight, first_sixteen, vectorized};

const NOT_A_NUMBER: &str = "is not a number";
const UNDECLARED_MARK: &str =
    "is not a number; if its marks are meant, declare them as parser.decimal and parser.thousands";
const TOO_LONG: &str = "has more than the 38 digits that an exact number holds; float(..) reads it as a double";

/// How an input spells numbers.
#[derive(Clone, Debug)]
pub struct NumberMarks {
    pub decimal: u8,
    /// Empty if digits are not grouped.
    pub thousands: String,
}

impl Default for NumberMarks {
    fn default() -> Self {
        Self { decimal: b'.', thousands: String::new() }
    }
}

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// Reads one to eight digits with no branch on their count.
#[inline(always)]
fn short_whole_number(text: &[u8]) -> Option<i64> {
    value_of_digits(aligned_digits(text)?)
}

/// Each byte less '0', with the last in the top byte.
#[inline(always)]
fn aligned_digits(text: &[u8]) -> Option<u64> {
    (1..=8).contains(&text.len()).then(|| (first_eight(text) ^ (ONES * u64::from(b'0'))) << (64 - 8 * text.len()))
}

#[inline(always)]
fn value_of_digits(digits: u64) -> Option<i64> {
    if (digits | digits.wrapping_add(ONES * 0x76)) & (ONES * 0x80) != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64)
}

/// Reads one to eighteen digits.
#[inline(always)]
pub fn whole_number(text: &[u8]) -> Option<i64> {
    match text.len() {
        ..=8 => short_whole_number(text),
        9..=18 => {
            let (rest, low) = text.split_at(text.len() - 8);
            let (high, middle) = rest.split_at(rest.len().saturating_sub(8));
            let high = if high.is_empty() { 0 } else { short_whole_number(high)? };
            Some((high * 100_000_000 + short_whole_number(middle)?) * 100_000_000 + short_whole_number(low)?)
        }
        _ => None,
    }
}

pub fn whole_numbers_as_text<'a>(numbers: &[i64], arena: &'a Bump) -> &'a [&'a [u8]] {
    let digits = arena.alloc_slice_fill_copy(numbers.len(), [0; 8]);
    vectorized!(|_isa| digits
        .iter_mut()
        .zip(numbers)
        .for_each(|(digits, &number)| *digits = eight_digits(number as u32)));
    let digits = &*digits;
    arena.alloc_slice_fill_iter(numbers.iter().zip(digits).map(|(&number, digits)| match number {
        0..100_000_000 => {
            let significant = u64::from_le_bytes(*digits) ^ u64::from_le_bytes(*b"0000000\xff");
            &digits[significant.trailing_zeros() as usize / 8..]
        }
        _ => arena.alloc_slice_copy(itoa::Buffer::new().format(number).as_bytes()),
    }))
}

/// With leading zeros. Each step halves every group of digits at once, by multiplying instead of dividing.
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

impl NumberMarks {
    /// The units of a number with this many decimals, which are at least one, if it is plain.
    #[inline(always)]
    pub fn parse_with_scale(&self, text: &[u8], scale: u8) -> Option<i64> {
        let short = || {
            let digits = aligned_digits(text).filter(|_| text.len() > usize::from(scale) + 1)?;
            let point = 56 - 8 * u32::from(scale);
            let whole = digits & ((1 << point) - 1);
            let is_point = (digits >> point) as u8 == self.decimal ^ b'0';
            value_of_digits(digits & (!0xff << point) | whole << 8).filter(|_| is_point)
        };
        short().or_else(|| self.parse_short(text).filter(|parsed| parsed.1 == scale).map(|parsed| parsed.0))
    }

    /// Reads a sign and up to 18 plain digits, as units and scale.
    #[inline(always)]
    pub fn parse_short(&self, text: &[u8]) -> Option<(i64, u8)> {
        const ONES: u128 = u128::from_le_bytes([1; 16]);
        let negative = text.first() == Some(&b'-');
        let text = &text[usize::from(negative)..];
        let [low, high] = first_sixteen(text);
        let marks = (u128::from(high) << 64 | u128::from(low)) ^ (ONES * u128::from(self.decimal));
        let point = ((marks.wrapping_sub(ONES) & !marks & (ONES << 7)).trailing_zeros() / 8) as usize;
        let (units, scale) = match text.get(point + 1..).filter(|_| point < 16) {
            Some(fraction) if text.len() <= 19 => {
                let (whole, decimals) = (whole_number(&text[..point])?, whole_number(fraction)?);
                (whole * Decimal::power_of_ten(fraction.len() as u8) as i64 + decimals, fraction.len() as u8)
            }
            _ => (whole_number(text)?, 0),
        };
        Some((if negative { -units } else { units }, scale))
    }

    /// The error completes a sentence about the text.
    pub fn parse(&self, text: &[u8]) -> Result<Decimal, &'static str> {
        let parts = self.split(text)?;
        let mut digits = parts.whole.iter().chain(parts.fraction).filter(|byte| byte.is_ascii_digit());
        let units = digits.try_fold(0i128, |units, digit| {
            (units < Decimal::power_of_ten(37)).then(|| units * 10 + i128::from(digit - b'0'))
        });
        let units = units.ok_or(TOO_LONG)? * if parts.negative { -1 } else { 1 };
        let number = match parts.fraction.len() as i64 - i64::from(parts.exponent) {
            scale @ 0..=38 => Decimal::new(units, scale as u32),
            zeros @ -38..0 => {
                units.checked_mul(Decimal::power_of_ten(-zeros as u8)).and_then(|all| Decimal::new(all, 0))
            }
            _ => (units == 0).then_some(Decimal::ZERO),
        };
        number.ok_or(TOO_LONG)
    }

    #[inline(always)]
    pub fn parse_float(&self, text: &[u8]) -> Result<f64, &'static str> {
        match self.parse_short(text) {
            Some((units, scale)) => Ok(Decimal { units: units.into(), scale }.to_float()),
            None => self.parse_any_float(text),
        }
    }

    fn parse_any_float(&self, text: &[u8]) -> Result<f64, &'static str> {
        let parts = self.split(text)?;
        let float = if self.decimal == b'.' && self.thousands.is_empty() {
            str::from_utf8(text.trim_ascii()).ok().and_then(|text| text.parse::<f64>().ok())
        } else {
            let digits = parts.whole.iter().chain(parts.fraction).filter(|byte| byte.is_ascii_digit());
            let digits: String = digits.map(|&digit| char::from(digit)).collect();
            let exponent = i64::from(parts.exponent) - parts.fraction.len() as i64;
            format!("{}{digits}e{exponent}", if parts.negative { "-" } else { "" }).parse().ok()
        };
        // Adding zero turns -0 into 0, so that equal floats are one key.
        float.filter(|float| float.is_finite()).map(|float| float + 0.0).ok_or("is too large for a float")
    }

    fn split<'t>(&self, text: &'t [u8]) -> Result<Numeral<'t>, &'static str> {
        let text = text.trim_ascii();
        let negative = text.first() == Some(&b'-');
        let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.iter().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&unsigned[..at], str::from_utf8(&unsigned[at + 1..]).ok().and_then(|text| text.parse().ok())),
            None => (unsigned, Some(0)),
        };
        let (whole, fraction) = match mantissa.iter().position(|&byte| byte == self.decimal) {
            Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
            None => (mantissa, &[][..]),
        };
        let has_digits = mantissa.iter().any(u8::is_ascii_digit);
        match exponent {
            Some(exponent) if has_digits && all_digits(fraction) && (all_digits(whole) || self.is_grouped(whole)) => {
                Ok(Numeral { negative, whole, fraction, exponent })
            }
            Some(_) if has_digits && String::from_utf8_lossy(mantissa).chars().all(is_digit_or_mark) => {
                Err(UNDECLARED_MARK)
            }
            _ => Err(NOT_A_NUMBER),
        }
    }

    /// Groups must have their usual sizes (Indian ones too), or `1.5` would pass as 15.
    fn is_grouped(&self, whole: &[u8]) -> bool {
        let whole = str::from_utf8(whole).unwrap_or_default();
        let Some((first, rest)) = whole.split_once(&self.thousands).filter(|_| !self.thousands.is_empty()) else {
            return false;
        };
        let fits = |group: &str, least| (least..=3).contains(&group.len()) && all_digits(group.as_bytes());
        let mut later = rest.rsplit(&self.thousands).enumerate();
        fits(first, 1)
            && !first.starts_with('0')
            && later.all(|(index, group)| fits(group, if index == 0 { 3 } else { 2 }))
    }
}

struct Numeral<'t> {
    negative: bool,
    /// With its thousands marks.
    whole: &'t [u8],
    fraction: &'t [u8],
    exponent: i32,
}

fn all_digits(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

fn is_digit_or_mark(character: char) -> bool {
    character.is_ascii_digit() || character.is_whitespace() || ".,'’_".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_path_agrees_with_the_general_one() {
        let (marks, mut random) = (NumberMarks::default(), fastrand::Rng::with_seed(3));
        let mut short = 0;
        for _ in 0..50_000 {
            let text: Vec<u8> =
                (0..random.usize(..23)).map(|_| b"01234567890123456789.-:/\xff"[random.usize(..25)]).collect();
            for scale in 1..9 {
                let expected = marks.parse_short(&text).filter(|parsed| parsed.1 == scale).map(|parsed| parsed.0);
                assert_eq!(marks.parse_with_scale(&text, scale), expected);
            }
            if let Some((units, scale)) = marks.parse_short(&text) {
                let general = marks.parse(&text).unwrap();
                assert_eq!((general.units, general.scale), (units.into(), scale));
                short += 1;
            }
        }
        assert!(short > 5000);
    }

    #[test]
    fn whole_numbers_are_written_as_usual() {
        let mut random = fastrand::Rng::with_seed(6);
        let numbers: Vec<i64> = (0..20_000)
            .chain(99_980_000..100_000_009)
            .chain((0..50_000).map(|_| random.i64(..) >> random.u8(..64)))
            .collect();
        for (number, text) in numbers.iter().zip(whole_numbers_as_text(&numbers, &Bump::new())) {
            assert_eq!(number.to_string().as_bytes(), *text);
        }
    }

    #[test]
    fn marks_count_only_where_declared_and_well_placed() {
        let german = NumberMarks { decimal: b',', thousands: ".".into() };
        assert_eq!(german.parse(b"-1.234,50").unwrap().to_string(), "-1234.50");
        assert_eq!(german.parse_float(b"1.234,5e1"), Ok(12345.0));
        for misplaced in ["1.5", "0.123", "1.2345", "1,2,3", ".123"] {
            assert_eq!(german.parse(misplaced.as_bytes()), Err(UNDECLARED_MARK), "{misplaced}");
        }
        assert_eq!(NumberMarks::default().parse(b"1,234"), Err(UNDECLARED_MARK));
        for junk in ["21st", "-", ".", "1e", "e5", "NaN", "inf", "0x10", "--1"] {
            assert_eq!(NumberMarks::default().parse(junk.as_bytes()), Err(NOT_A_NUMBER), "{junk}");
        }
    }
}
