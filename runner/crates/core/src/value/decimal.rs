//! Exact decimal numbers of up to 38 digits. An operation that would exceed them gives `None`.

use std::cmp::Ordering;
use std::fmt;

use ethnum::I256;

/// Any number of this many digits fits 64 bits.
const I64_DIGITS: u8 = 18;

/// The highest that fits 63 bits.
const MAX_POWER_OF_FIVE: u8 = i64::MAX.ilog(5) as u8;

const POWERS_OF_TEN: [i128; Decimal::MAX_DIGITS as usize + 1] = {
    let mut powers = [1; Decimal::MAX_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// `units` × 10^-`scale`. Equality and order go by value, so 1.5 equals 1.50.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decimal {
    /// Has at most 38 digits.
    pub units: i128,
    /// The number of decimals that are shown, which is at most 38.
    pub scale: u8,
}

impl Decimal {
    pub const ZERO: Self = Self { units: 0, scale: 0 };
    /// Any number of this many digits fits 128 bits.
    pub const MAX_DIGITS: u8 = 38;

    #[inline]
    pub fn new(units: i128, scale: u32) -> Option<Self> {
        let units_fit = units.unsigned_abs() < Self::power_of_ten(Self::MAX_DIGITS) as u128;
        let scale_fits = scale <= u32::from(Self::MAX_DIGITS);
        (units_fit && scale_fits).then_some(Self {
            units,
            scale: scale as u8,
        })
    }

    /// Panics above [`Self::MAX_DIGITS`].
    #[inline]
    pub fn power_of_ten(exponent: u8) -> i128 {
        POWERS_OF_TEN[exponent as usize]
    }

    /// Narrows an exact result, giving up trailing zeros of the fraction only if it must.
    pub(super) fn from_wide(mut units: I256, mut scale: u32) -> Option<Self> {
        loop {
            if let Ok(narrow_units) = i128::try_from(units)
                && let Some(number) = Self::new(narrow_units, scale)
            {
                return Some(number);
            }
            if scale == 0 || units % 10 != 0 {
                return None;
            }
            units /= 10;
            scale -= 1;
        }
    }

    /// The units at a scale that is at least this number's.
    pub(super) fn wide_units(self, scale: u8) -> I256 {
        I256::new(self.units) * I256::new(Self::power_of_ten(scale - self.scale))
    }

    /// As `wide_units`, where both factors fit 64 bits, so that the product needs no check.
    #[inline]
    fn narrow_units(self, scale: u8) -> Option<i128> {
        let zeros = scale - self.scale;
        if zeros > I64_DIGITS {
            return None;
        }
        let units = i64::try_from(self.units).ok()?;
        Some(i128::from(units) * Self::power_of_ten(zeros))
    }

    /// Both numbers' units at the larger scale, if that is cheap.
    #[inline]
    pub(super) fn aligned(self, other: Self) -> Option<(i128, i128)> {
        match self.scale.cmp(&other.scale) {
            Ordering::Equal => Some((self.units, other.units)),
            Ordering::Less => Some((self.narrow_units(other.scale)?, other.units)),
            Ordering::Greater => Some((self.units, other.narrow_units(self.scale)?)),
        }
    }

    /// The same value with exactly `scale` decimals, which is at least as many as it has.
    #[inline]
    pub fn with_scale(self, scale: u8) -> Option<Self> {
        let factor = POWERS_OF_TEN.get(usize::from(scale - self.scale))?;
        Self::new(self.units.checked_mul(*factor)?, scale.into())
    }

    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = match self.aligned(other) {
            Some((a, b)) => a.checked_add(b)?,
            None => i128::try_from(self.wide_units(scale) + other.wide_units(scale)).ok()?,
        };
        Self::new(units, scale.into())
    }

    #[inline]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(other.negated())
    }

    #[inline]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let scale = u32::from(self.scale + other.scale);
        if let Some(units) = self.units.checked_mul(other.units)
            && let Some(product) = Self::new(units, scale)
        {
            return Some(product);
        }
        Self::from_wide(I256::new(self.units) * I256::new(other.units), scale)
    }

    #[inline]
    pub fn negated(self) -> Self {
        Self {
            units: -self.units,
            ..self
        }
    }

    /// Without trailing zeros in the fraction.
    pub fn normalized(mut self) -> Self {
        if let Ok(mut units) = i64::try_from(self.units) {
            // This runs for every key that is a number: five fixed steps, each dividing by a
            // constant and choosing without a branch, in place of a loop over the zeros.
            for (zeros, factor) in [
                (16, 10i64.pow(16)),
                (8, 100_000_000),
                (4, 10_000),
                (2, 100),
                (1, 10),
            ] {
                let divides = (self.scale >= zeros) & (units % factor == 0);
                (units, self.scale) = if divides {
                    (units / factor, self.scale - zeros)
                } else {
                    (units, self.scale)
                };
            }
            return if units == 0 {
                Self::ZERO
            } else {
                Self {
                    units: units.into(),
                    ..self
                }
            };
        }
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self {
                units: self.units / 10,
                scale: self.scale - 1,
            };
        }
        self
    }

    /// The whole number at or below, and the units of the fraction above it.
    #[inline]
    pub fn floor_and_fraction(self) -> (i128, i128) {
        if self.scale == 0 {
            return (self.units, 0);
        }
        let one = Self::power_of_ten(self.scale);
        match (i64::try_from(self.units), i64::try_from(one)) {
            // Dividing in 64 bits is one instruction, and in 128 bits a call.
            (Ok(units), Ok(one)) => (units.div_euclid(one).into(), units.rem_euclid(one).into()),
            _ => (self.units.div_euclid(one), self.units.rem_euclid(one)),
        }
    }

    #[inline]
    pub fn floor(self) -> Self {
        let (whole, _) = self.floor_and_fraction();
        Self {
            units: whole,
            scale: 0,
        }
    }

    /// Rounds half away from zero to exactly `places` decimals.
    ///
    /// Negative places round to tens, hundreds and so on.
    pub fn round(self, places: i64) -> Option<Self> {
        let dropped_digits = i64::from(self.scale).saturating_sub(places);
        if dropped_digits <= 0 {
            return self.with_scale(u8::try_from(places).ok()?);
        }
        let Some(&step) = POWERS_OF_TEN.get(dropped_digits as usize) else {
            return Some(Self::ZERO);
        };
        let steps = (self.units.abs() + step / 2) / step * self.units.signum();
        if places >= 0 {
            return Self::new(steps, places as u32);
        }
        Self::new(steps.checked_mul(Self::power_of_ten(-places as u8))?, 0)
    }

    /// `None` if it has a fraction, or does not fit.
    #[inline]
    pub fn to_whole(self) -> Option<i64> {
        let (whole, fraction) = self.floor_and_fraction();
        if fraction != 0 {
            return None;
        }
        i64::try_from(whole).ok()
    }

    /// The nearest double.
    #[inline(always)]
    pub fn to_float(self) -> f64 {
        // Both operands are exact below these bounds, so the one division rounds correctly.
        if self.units.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && self.scale <= I64_DIGITS {
            return self.units as i64 as f64 / Self::power_of_ten(self.scale) as i64 as f64;
        }
        self.long_to_float()
    }

    fn long_to_float(self) -> f64 {
        match u64::try_from(self.units.unsigned_abs()) {
            Ok(0) => 0.0,
            Ok(size) if self.scale <= MAX_POWER_OF_FIVE => {
                divided_by_power_of_ten(size, self.scale).copysign(self.units.signum() as i8 as f64)
            }
            _ => self.to_float_by_text(),
        }
    }

    #[cold]
    fn to_float_by_text(self) -> f64 {
        self.to_string()
            .parse()
            .expect("a decimal reads as a float")
    }

    /// Appends the number with exactly `scale` decimals, and no exponent.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        if self.units < 0 {
            out.push(b'-');
        }
        let digits = match u64::try_from(self.units.unsigned_abs()) {
            Ok(small) => buffer.format(small).as_bytes(),
            Err(_) => buffer.format(self.units.unsigned_abs()).as_bytes(),
        };
        let scale = usize::from(self.scale);
        if scale == 0 {
            out.extend_from_slice(digits);
            return;
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// The nearest double, by one division by the power's fives. Its twos only change the exponent.
fn divided_by_power_of_ten(dividend: u64, exponent: u8) -> f64 {
    let fives = (Decimal::power_of_ten(exponent) >> exponent) as u64;
    // This gives the quotient 63 or 64 bits, of which a double keeps 53.
    let shift = 63 + dividend.leading_zeros() - fives.leading_zeros();
    let shifted = u128::from(dividend) << shift;
    let quotient = (shifted / u128::from(fives)) as u64;
    // A low bit stands for the remainder, so that what is above a tie is not taken for one.
    let has_remainder = u128::from(quotient) * u128::from(fives) != shifted;
    let twos = i64::from(shift) + i64::from(exponent);
    let biased_exponent = (i64::from(f64::MAX_EXP) - 1 - twos) as u64;
    let weight = f64::from_bits(biased_exponent << (f64::MANTISSA_DIGITS - 1));
    (quotient | u64::from(has_remainder)) as f64 * weight
}

impl<T: Into<i128>> From<T> for Decimal {
    fn from(whole: T) -> Self {
        Self {
            units: whole.into(),
            scale: 0,
        }
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if let Some((own_units, other_units)) = self.aligned(*other) {
            return own_units.cmp(&other_units);
        }
        let scale = self.scale.max(other.scale);
        self.wide_units(scale).cmp(&other.wide_units(scale))
    }
}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        formatter.pad(&String::from_utf8_lossy(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_is_the_one_that_the_text_reads_as() {
        let mut random = fastrand::Rng::with_seed(11);
        for round in 0..100_000 {
            let scale = random.u8(..30);
            let units = match round % 2 {
                0 => i128::from(random.u64(..) >> random.u8(..14)),
                // Halfway between two doubles, or next to that.
                _ => {
                    let tie = i128::from(random.u64(1 << 53..1 << 54) | 1);
                    tie * 5i128.pow(scale.min(4).into()) + random.i128(-1..=1)
                }
            };
            let scale = if round % 2 == 0 { scale } else { scale.min(4) };
            for number in [
                Decimal { units, scale },
                Decimal {
                    units: -units,
                    scale,
                },
            ] {
                assert_eq!(number.to_float(), number.to_float_by_text(), "{number}");
            }
        }
    }
    use crate::value::{NumberMarks, Total};

    fn number(text: &str) -> Decimal {
        NumberMarks::default().parse(text.as_bytes()).unwrap()
    }

    fn shown(result: Option<Decimal>) -> String {
        result.map_or("none".into(), |number| number.to_string())
    }

    #[test]
    fn division_keeps_fifteen_digits_and_the_whole_part() {
        let nines = "9".repeat(38);
        for (a, b, quotient) in [
            ("2", "3", "0.666666666666667"),
            ("-1", "8", "-0.125"),
            ("1", "3000", "0.000333333333333333"),
            ("100000000000000000001", "2", "50000000000000000001"),
            ("1.00", "0.5", "2"),
            ("1", "0", "none"),
            (&nines, "0.1", "none"),
            (&nines, &nines, "1"),
            ("1", "10", "0.1"),
            ("7", "0.07", "100"),
            (
                "1",
                "18446744073709551615",
                "0.0000000000000000000542101086242752",
            ),
            ("999999999999999.9", "1", "1000000000000000"),
        ] {
            assert_eq!(
                shown(number(a).checked_div(number(b))),
                quotient,
                "{a} / {b}"
            );
        }
    }

    #[test]
    fn rounding_goes_away_from_zero() {
        for (text, places, rounded) in [
            ("2.5", 0, "3"),
            ("-2.5", 0, "-3"),
            ("1.005", 2, "1.01"),
            ("1.5", 2, "1.50"),
            ("1250", -2, "1300"),
            ("4", -50, "0"),
        ] {
            assert_eq!(shown(number(text).round(places)), rounded);
        }
    }

    #[test]
    fn nothing_wraps() {
        let most = number(&"9".repeat(38));
        assert_eq!(shown(most.checked_add(1.into())), "none");
        assert_eq!(shown(most.checked_add(most)), "none");
        assert_eq!(shown(most.checked_mul(most)), "none");
        let mut total = Total::default();
        [most, most, most.negated()]
            .into_iter()
            .for_each(|number| total.add(number));
        assert_eq!(total.to_decimal(), Some(most));
        assert!(most > number("0.00000000000000000000000000000000000001"));
    }
}
