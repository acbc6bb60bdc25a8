//! Reads numbers from text, with the marks that an input declares.
//!
//! An error completes a sentence about the text, as in "'21st' is not a number".

use super::{Decimal, whole_number};
use crate::simd::first_sixteen;

const NOT_A_NUMBER: &str = "is not a number";
const UNDECLARED_MARK: &str =
    "is not a number; if its marks are meant, declare them as parser.decimal and parser.thousands";
const TOO_LONG: &str =
    "has more than the 38 digits that an exact number holds; float(..) reads it as a double";
const TOO_LARGE: &str = "is too large for a float";

/// Eighteen digits, which fit 64 bits, and the decimal mark.
const MAX_SHORT_BYTES: usize = 19;

/// How an input spells numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct NumberMarks {
    pub decimal: u8,
    /// Empty if digits are not grouped.
    pub thousands: String,
}

impl Default for NumberMarks {
    fn default() -> Self {
        Self {
            decimal: b'.',
            thousands: String::new(),
        }
    }
}

impl NumberMarks {
    /// Those of text that comes from inputs with different marks. It cannot be read as a number.
    pub const MIXED: Self = Self {
        decimal: 0,
        thousands: String::new(),
    };

    /// Reads a sign and up to 18 plain digits, as units and scale.
    #[inline(always)]
    pub fn parse_short(&self, text: &[u8]) -> Option<(i64, u8)> {
        let is_negative = text.first() == Some(&b'-');
        let text = &text[usize::from(is_negative)..];
        let signed = |units: i64| if is_negative { -units } else { units };
        if let Some(mark) = position_in_first_sixteen(text, self.decimal)
            && let Some(fraction) = text.get(mark + 1..)
            && text.len() <= MAX_SHORT_BYTES
        {
            let whole_units = whole_number(&text[..mark])?;
            let fraction_units = whole_number(fraction)?;
            let scale = fraction.len() as u8;
            let units = whole_units * Decimal::power_of_ten(scale) as i64 + fraction_units;
            return Some((signed(units), scale));
        }
        Some((signed(whole_number(text)?), 0))
    }

    /// As `parse`, by the short way if there is one.
    #[inline]
    pub fn parse_quickly(&self, text: &[u8]) -> Result<Decimal, &'static str> {
        match self.parse_short(text) {
            Some((units, scale)) => Ok(Decimal {
                units: units.into(),
                scale,
            }),
            None => self.parse(text),
        }
    }

    /// Reads any number: with white space around it, a sign, grouped digits or an exponent.
    pub fn parse(&self, text: &[u8]) -> Result<Decimal, &'static str> {
        const MAX_DIGITS: i64 = Decimal::MAX_DIGITS as i64;
        let numeral = self.split(text)?;
        let mut units: i128 = 0;
        for digit in numeral.digits() {
            if units >= Decimal::power_of_ten(Decimal::MAX_DIGITS - 1) {
                return Err(TOO_LONG);
            }
            units = units * 10 + i128::from(digit - b'0');
        }
        if numeral.is_negative {
            units = -units;
        }
        let scale = numeral.scale();
        let number = if (0..=MAX_DIGITS).contains(&scale) {
            Decimal::new(units, scale as u32)
        } else if (-MAX_DIGITS..0).contains(&scale) {
            let with_zeros = units.checked_mul(Decimal::power_of_ten(-scale as u8));
            with_zeros.and_then(|units| Decimal::new(units, 0))
        } else if units == 0 {
            Some(Decimal::ZERO)
        } else {
            None
        };
        number.ok_or(TOO_LONG)
    }

    #[inline(always)]
    pub fn parse_float(&self, text: &[u8]) -> Result<f64, &'static str> {
        match self.parse_short(text) {
            Some((units, scale)) => Ok(Decimal {
                units: units.into(),
                scale,
            }
            .to_float()),
            None => self.parse_any_float(text),
        }
    }

    fn parse_any_float(&self, text: &[u8]) -> Result<f64, &'static str> {
        let numeral = self.split(text)?;
        let has_rusts_marks = self.decimal == b'.' && self.thousands.is_empty();
        let parsed = if has_rusts_marks {
            str::from_utf8(text.trim_ascii())
                .unwrap_or_default()
                .parse::<f64>()
        } else {
            let sign = if numeral.is_negative { "-" } else { "" };
            let digits: String = numeral.digits().map(char::from).collect();
            format!("{sign}{digits}e{}", -numeral.scale()).parse()
        };
        match parsed {
            // Adding zero turns -0 into 0, so that equal floats are one key.
            Ok(float) if float.is_finite() => Ok(float + 0.0),
            _ => Err(TOO_LARGE),
        }
    }

    /// Takes a number apart, and checks each part.
    fn split<'t>(&self, text: &'t [u8]) -> Result<Numeral<'t>, &'static str> {
        let (is_negative, unsigned) = match text.trim_ascii() {
            [b'-', unsigned @ ..] => (true, unsigned),
            [b'+', unsigned @ ..] | unsigned => (false, unsigned),
        };
        let (mantissa, exponent) =
            match unsigned.iter().position(|byte| matches!(byte, b'e' | b'E')) {
                Some(at) => (&unsigned[..at], parse_exponent(&unsigned[at + 1..])?),
                None => (unsigned, 0),
            };
        if !mantissa.iter().any(u8::is_ascii_digit) {
            return Err(NOT_A_NUMBER);
        }
        let (whole, fraction) = match mantissa.iter().position(|&byte| byte == self.decimal) {
            Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
            None => (mantissa, &[][..]),
        };
        if all_digits(fraction) && (all_digits(whole) || self.is_grouped(whole)) {
            return Ok(Numeral {
                is_negative,
                whole,
                fraction,
                exponent,
            });
        }
        if String::from_utf8_lossy(mantissa)
            .chars()
            .all(is_digit_or_mark)
        {
            return Err(UNDECLARED_MARK);
        }
        Err(NOT_A_NUMBER)
    }

    /// Groups must have their usual sizes (Indian ones too), or `1.5` would pass as 15.
    fn is_grouped(&self, whole: &[u8]) -> bool {
        if self.thousands.is_empty() {
            return false;
        }
        let whole = str::from_utf8(whole).unwrap_or_default();
        let Some((first, rest)) = whole.split_once(&self.thousands) else {
            return false;
        };
        let is_group = |group: &str, least_digits: usize| {
            (least_digits..=3).contains(&group.len()) && all_digits(group.as_bytes())
        };
        let mut from_the_end = rest.rsplit(&self.thousands);
        let last = from_the_end.next().unwrap_or_default();
        is_group(first, 1)
            && !first.starts_with('0')
            && is_group(last, 3)
            && from_the_end.all(|middle| is_group(middle, 2))
    }
}

/// The parts of a well-formed number.
struct Numeral<'t> {
    is_negative: bool,
    /// With its thousands marks.
    whole: &'t [u8],
    /// Only digits.
    fraction: &'t [u8],
    exponent: i32,
}

impl Numeral<'_> {
    /// The number is its digits × 10^-`scale()`.
    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole
            .iter()
            .chain(self.fraction)
            .copied()
            .filter(u8::is_ascii_digit)
    }

    fn scale(&self) -> i64 {
        self.fraction.len() as i64 - i64::from(self.exponent)
    }
}

/// Tests 16 bytes at once, as a loop over a number's few bytes would mispredict its end.
#[inline(always)]
fn position_in_first_sixteen(text: &[u8], byte: u8) -> Option<usize> {
    const ONES: u128 = u128::from_le_bytes([1; 16]);
    let [low, high] = first_sixteen(text);
    let differences = (u128::from(high) << 64 | u128::from(low)) ^ (ONES * u128::from(byte));
    // The lowest byte that is zero is the lowest to gain its top bit when 1 is subtracted.
    let zero_bytes = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
    let position = zero_bytes.trailing_zeros() as usize / 8;
    (position < 16).then_some(position)
}

fn parse_exponent(text: &[u8]) -> Result<i32, &'static str> {
    let text = str::from_utf8(text).unwrap_or_default();
    text.parse().map_err(|_| NOT_A_NUMBER)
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
        let marks = NumberMarks::default();
        let mut random = fastrand::Rng::with_seed(3);
        let mut short = 0;
        for _ in 0..50_000 {
            let text: Vec<u8> = (0..random.usize(..23))
                .map(|_| b"01234567890123456789.-:/\xff"[random.usize(..25)])
                .collect();
            if let Some((units, scale)) = marks.parse_short(&text) {
                let general = marks.parse(&text).unwrap();
                assert_eq!((general.units, general.scale), (units.into(), scale));
                short += 1;
            }
        }
        assert!(short > 5000);
    }

    #[test]
    fn marks_count_only_where_declared_and_well_placed() {
        let german = NumberMarks {
            decimal: b',',
            thousands: ".".into(),
        };
        assert_eq!(german.parse(b"-1.234,50").unwrap().to_string(), "-1234.50");
        assert_eq!(german.parse_float(b"1.234,5e1"), Ok(12345.0));
        for misplaced in ["1.5", "0.123", "1.2345", "1,2,3", ".123"] {
            assert_eq!(
                german.parse(misplaced.as_bytes()),
                Err(UNDECLARED_MARK),
                "{misplaced}"
            );
        }
        assert_eq!(NumberMarks::default().parse(b"1,234"), Err(UNDECLARED_MARK));
        for junk in ["21st", "-", ".", "1e", "e5", "NaN", "inf", "0x10", "--1"] {
            assert_eq!(
                NumberMarks::default().parse(junk.as_bytes()),
                Err(NOT_A_NUMBER),
                "{junk}"
            );
        }
    }
}
