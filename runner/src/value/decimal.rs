//! Exact decimal numbers of up to 38 digits. An operation that would exceed them gives `None`.

use std::cmp::Ordering;
use std::fmt;

use ethnum::I256;

const MAX_DIGITS: u32 = 38;
const QUOTIENT_DIGITS: u32 = 15;

const POWERS_OF_TEN: [i128; MAX_DIGITS as usize + 1] = {
    let mut powers = [1; MAX_DIGITS as usize + 1];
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
    pub units: i128,
    pub scale: u8,
}

impl Decimal {
    pub const ZERO: Self = Self { units: 0, scale: 0 };

    #[inline]
    pub fn new(units: i128, scale: u32) -> Option<Self> {
        let fits = units.unsigned_abs() < Self::power_of_ten(MAX_DIGITS as u8) as u128 && scale <= MAX_DIGITS;
        fits.then_some(Self { units, scale: scale as u8 })
    }

    #[inline]
    pub fn power_of_ten(exponent: u8) -> i128 {
        POWERS_OF_TEN[exponent as usize]
    }

    /// Narrows an exact result, giving up trailing zeros of the fraction only if it must.
    fn from_wide(mut units: I256, mut scale: u32) -> Option<Self> {
        loop {
            let narrowed = i128::try_from(units).ok().and_then(|units| Self::new(units, scale));
            if narrowed.is_some() || scale == 0 || units % 10 != 0 {
                return narrowed;
            }
            (units, scale) = (units / 10, scale - 1);
        }
    }

    /// The units at a scale that is at least this number's.
    fn wide_units(self, scale: u8) -> I256 {
        I256::new(self.units) * I256::new(Self::power_of_ten(scale - self.scale))
    }

    /// Both numbers' units at the larger scale, if that is cheap.
    #[inline]
    fn aligned(self, other: Self) -> Option<(i128, i128)> {
        let raise = |number: Self, by: u8| {
            (by <= 18).then_some(i128::from(i64::try_from(number.units).ok()?) * Self::power_of_ten(by.min(18)))
        };
        match self.scale.cmp(&other.scale) {
            Ordering::Equal => Some((self.units, other.units)),
            Ordering::Less => Some((raise(self, other.scale - self.scale)?, other.units)),
            Ordering::Greater => Some((self.units, raise(other, self.scale - other.scale)?)),
        }
    }

    /// The same value with exactly `scale` decimals, which is at least as many as it has.
    pub fn with_scale(self, scale: u8) -> Option<Self> {
        Self::new(self.units.checked_mul(*POWERS_OF_TEN.get(usize::from(scale - self.scale))?)?, scale.into())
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

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(other.negated())
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let scale = u32::from(self.scale + other.scale);
        let quick = self.units.checked_mul(other.units).and_then(|units| Self::new(units, scale));
        quick.or_else(|| Self::from_wide(I256::new(self.units) * I256::new(other.units), scale))
    }

    /// Rounds half away from zero to 15 significant digits, never into the whole part.
    pub fn checked_div(self, divisor: Self) -> Option<Self> {
        if self.units == 0 || divisor.units == 0 {
            return (divisor.units != 0).then_some(Self::ZERO);
        }
        if let Some(quotient) = self.small_quotient(divisor) {
            return Some(quotient);
        }
        let common = self.scale.max(divisor.scale);
        let (dividend, by) = (self.wide_units(common).unsigned_abs(), divisor.wide_units(common).unsigned_abs());
        let (mut quotient, mut remainder) = dividend.div_rem(by);
        let mut scale = 0;
        while remainder != 0 && quotient < Self::power_of_ten(QUOTIENT_DIGITS as u8 - 1) as u128 {
            let missing = QUOTIENT_DIGITS - quotient.as_u64().checked_ilog10().map_or(0, |log| log + 1);
            // Many digits at a time, unless the divisor leaves no room for them.
            let step = if *by.high() == 0 { missing } else { 1 };
            let factor = Self::power_of_ten(step as u8) as u128;
            let (digits, rest) = (remainder * factor).div_rem(by);
            (quotient, remainder, scale) = (quotient * factor + digits, rest, scale + step);
        }
        let rounded = (quotient + u128::from(remainder * 2 >= by)).as_i256();
        let negative = (self.units < 0) != (divisor.units < 0);
        Self::from_wide(if negative { -rounded } else { rounded }, scale).map(Self::normalized)
    }

    /// As `checked_div`, in one step, for operands of 64 bits whose quotient has decimals.
    #[inline]
    fn small_quotient(self, divisor: Self) -> Option<Self> {
        let (a, b) = self.aligned(divisor)?;
        let (dividend, by) = (u64::try_from(a.unsigned_abs()).ok()?, u64::try_from(b.unsigned_abs()).ok()?);
        // The quotient has this many whole digits, or one more.
        let whole_digits = dividend.ilog10() as i32 - by.ilog10() as i32;
        let raised = |number: u64, digits: i32| u128::from(number) * Self::power_of_ten(digits.max(0) as u8) as u128;
        let has_one_more = raised(dividend, -whole_digits) >= raised(by, whole_digits);
        let scale = u8::try_from(QUOTIENT_DIGITS as i32 - whole_digits - i32::from(has_one_more)).ok()?;
        let rounded = ((raised(dividend, scale.into()) + u128::from(by / 2)) / u128::from(by)) as i128;
        Some(Self { units: if (a < 0) != (b < 0) { -rounded } else { rounded }, scale }.normalized())
    }

    /// The whole quotient, toward zero, and the remainder, which has the dividend's sign.
    pub fn checked_div_rem(self, divisor: Self) -> Option<(Option<Self>, Self)> {
        if divisor.units == 0 {
            return None;
        }
        let scale = self.scale.max(divisor.scale);
        let (quotient, remainder) = match self.aligned(divisor) {
            Some((a, b)) => (I256::new(a / b), I256::new(a % b)),
            None => self.wide_units(scale).div_rem(divisor.wide_units(scale)),
        };
        Some((Self::from_wide(quotient, 0), Self::from_wide(remainder, scale.into())?))
    }

    pub fn negated(self) -> Self {
        Self { units: -self.units, ..self }
    }

    /// Without trailing zeros in the fraction.
    pub fn normalized(mut self) -> Self {
        if let Ok(mut units) = i64::try_from(self.units) {
            for (digits, factor) in [(16, 10i64.pow(16)), (8, 100_000_000), (4, 10_000), (2, 100), (1, 10)] {
                let divides = (self.scale >= digits) & (units % factor == 0);
                (units, self.scale) = if divides { (units / factor, self.scale - digits) } else { (units, self.scale) };
            }
            return if units == 0 { Self::ZERO } else { Self { units: units.into(), ..self } };
        }
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self { units: self.units / 10, scale: self.scale - 1 };
        }
        self
    }

    /// The whole number at or below, and the units of the fraction above it.
    #[inline]
    pub fn floor_and_fraction(self) -> (i128, i128) {
        let one = Self::power_of_ten(self.scale);
        match (i64::try_from(self.units), i64::try_from(one)) {
            _ if self.scale == 0 => (self.units, 0),
            (Ok(units), Ok(one)) => (units.div_euclid(one).into(), units.rem_euclid(one).into()),
            _ => (self.units.div_euclid(one), self.units.rem_euclid(one)),
        }
    }

    pub fn floor(self) -> Self {
        Self { units: self.floor_and_fraction().0, scale: 0 }
    }

    /// Rounds half away from zero to exactly `places` decimals; negative places round to tens, hundreds and so on.
    pub fn round(self, places: i64) -> Option<Self> {
        let dropped = i64::from(self.scale).saturating_sub(places);
        if dropped <= 0 {
            return self.with_scale(u8::try_from(places).ok()?);
        }
        let Some(&unit) = POWERS_OF_TEN.get(dropped as usize) else { return Some(Self::ZERO) };
        let kept = (self.units.abs() + unit / 2) / unit * self.units.signum();
        Self::new(kept.checked_mul(Self::power_of_ten((-places).max(0) as u8))?, places.max(0) as u32)
    }

    #[inline]
    pub fn to_whole(self) -> Option<i64> {
        let (whole, fraction) = self.floor_and_fraction();
        i64::try_from(whole).ok().filter(|_| fraction == 0)
    }

    /// The nearest double.
    #[inline(always)]
    pub fn to_float(self) -> f64 {
        // Both operands are exact below these bounds, so the one division rounds correctly.
        if self.units.unsigned_abs() < 1 << 53 && self.scale <= 18 {
            return self.units as i64 as f64 / Self::power_of_ten(self.scale) as i64 as f64;
        }
        self.long_to_float()
    }

    #[cold]
    fn long_to_float(self) -> f64 {
        self.to_string().parse().expect("a decimal reads as a float")
    }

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
            return out.extend_from_slice(digits);
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

impl<T: Into<i128>> From<T> for Decimal {
    fn from(whole: T) -> Self {
        Self { units: whole.into(), scale: 0 }
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        self.aligned(*other).map_or_else(|| self.wide_units(scale).cmp(&other.wide_units(scale)), |(a, b)| a.cmp(&b))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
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

/// A running sum with room to spare, so that whether it overflows does not depend on the order of adding.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub units: I256,
    pub scale: u8,
    overflowed: bool,
}

impl Total {
    #[inline]
    pub fn of(number: Decimal) -> Self {
        Self { units: I256::new(number.units), scale: number.scale, overflowed: false }
    }

    #[inline]
    pub fn add(&mut self, number: Decimal) {
        match self.units.checked_add(I256::new(number.units)).filter(|_| number.scale == self.scale) {
            Some(sum) => self.units = sum,
            None => self.add_wide(Self::of(number)),
        }
    }

    #[inline]
    pub fn add_wide(&mut self, other: Self) {
        let scale = self.scale.max(other.scale);
        let units = |total: &Self| match scale - total.scale {
            0 => Some(total.units),
            by => total.units.checked_mul(I256::new(10).checked_pow(by.into())?),
        };
        let sum = units(self).zip(units(&other)).and_then(|(a, b)| a.checked_add(b));
        let overflowed = self.overflowed || other.overflowed || sum.is_none();
        *self = Self { units: sum.unwrap_or_default(), scale, overflowed };
    }

    /// `a` × `b` × `times`.
    pub fn product(a: Decimal, b: Decimal, times: u64) -> Self {
        let units = (I256::new(a.units) * I256::new(b.units)).checked_mul(times.into());
        Self { units: units.unwrap_or_default(), scale: a.scale + b.scale, overflowed: units.is_none() }
    }

    pub fn checked_units(self) -> Option<I256> {
        (!self.overflowed).then_some(self.units)
    }

    #[inline]
    pub fn to_decimal(self) -> Option<Decimal> {
        Decimal::new(i128::try_from(self.checked_units()?).ok()?, self.scale.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::NumberMarks;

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
            ("1", "18446744073709551615", "0.0000000000000000000542101086242752"),
            ("999999999999999.9", "1", "1000000000000000"),
        ] {
            assert_eq!(shown(number(a).checked_div(number(b))), quotient, "{a} / {b}");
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
        [most, most, most.negated()].into_iter().for_each(|number| total.add(number));
        assert_eq!(total.to_decimal(), Some(most));
        assert!(most > number("0.00000000000000000000000000000000000001"));
    }
}
