//! Division of exact numbers, the one operation whose result is rounded.

use ethnum::I256;

use super::Decimal;

/// The significant digits of a quotient: as many as a double is sure to have.
const QUOTIENT_DIGITS: u32 = 15;

impl Decimal {
    /// Rounds half away from zero to 15 significant digits, never into the whole part.
    pub fn checked_div(self, divisor: Self) -> Option<Self> {
        if divisor.units == 0 {
            return None;
        }
        if self.units == 0 {
            return Some(Self::ZERO);
        }
        // The divisor of the mean, wherever a key has one row.
        if divisor.units == 1 && divisor.scale == 0 && self.has_few_digits() {
            return Some(self.normalized());
        }
        self.small_quotient(divisor)
            .or_else(|| self.long_quotient(divisor))
    }

    /// Whether a quotient would keep them all.
    fn has_few_digits(self) -> bool {
        self.units.unsigned_abs() < const { 10u128.pow(QUOTIENT_DIGITS) }
    }

    /// In one step, for operands of 64 bits whose quotient has at most 15 whole digits.
    #[inline]
    fn small_quotient(self, divisor: Self) -> Option<Self> {
        let (dividend, divisor) = self.aligned(divisor)?;
        let is_negative = (dividend < 0) != (divisor < 0);
        let dividend = u64::try_from(dividend.unsigned_abs()).ok()?;
        let divisor = u64::try_from(divisor.unsigned_abs()).ok()?;

        // The quotient has this many whole digits, or one more.
        let whole_digits = dividend.ilog10() as i32 - divisor.ilog10() as i32;
        let has_one_more = with_zeros(dividend, -whole_digits) >= with_zeros(divisor, whole_digits);
        let scale = QUOTIENT_DIGITS as i32 - whole_digits - i32::from(has_one_more);
        let scale = u8::try_from(scale).ok()?;

        let half = u128::from(divisor / 2);
        let rounded = ((with_zeros(dividend, scale.into()) + half) / u128::from(divisor)) as i128;
        let units = if is_negative { -rounded } else { rounded };
        Some(Self { units, scale }.normalized())
    }

    /// Long division, for any operands that are not zero.
    fn long_quotient(self, divisor: Self) -> Option<Self> {
        let is_negative = (self.units < 0) != (divisor.units < 0);
        let common_scale = self.scale.max(divisor.scale);
        let dividend = self.wide_units(common_scale).unsigned_abs();
        let divisor = divisor.wide_units(common_scale).unsigned_abs();

        let least_with_all_digits = Self::power_of_ten(QUOTIENT_DIGITS as u8 - 1) as u128;
        let (mut quotient, mut remainder) = dividend.div_rem(divisor);
        let mut scale = 0;
        while remainder != 0 && quotient < least_with_all_digits {
            let digits_so_far = quotient.as_u64().checked_ilog10().map_or(0, |log| log + 1);
            // Many digits at a time, unless the divisor leaves no room for them.
            let step = if *divisor.high() == 0 {
                QUOTIENT_DIGITS - digits_so_far
            } else {
                1
            };
            let factor = Self::power_of_ten(step as u8) as u128;
            let (digits, rest) = (remainder * factor).div_rem(divisor);
            quotient = quotient * factor + digits;
            remainder = rest;
            scale += step;
        }

        let rounds_up = remainder * 2 >= divisor;
        let rounded = (quotient + u128::from(rounds_up)).as_i256();
        let units = if is_negative { -rounded } else { rounded };
        Some(Self::from_wide(units, scale)?.normalized())
    }

    /// The whole quotient, toward zero, and the remainder, which has the dividend's sign.
    ///
    /// There is a remainder even where the quotient has too many digits.
    pub fn checked_div_rem(self, divisor: Self) -> Option<(Option<Self>, Self)> {
        if divisor.units == 0 {
            return None;
        }
        let scale = self.scale.max(divisor.scale);
        let (quotient, remainder) = match self.aligned(divisor) {
            Some((a, b)) => (I256::new(a / b), I256::new(a % b)),
            None => self.wide_units(scale).div_rem(divisor.wide_units(scale)),
        };
        Some((
            Self::from_wide(quotient, 0),
            Self::from_wide(remainder, scale.into())?,
        ))
    }
}

/// `number` with this many zeros after it, or with none for a negative count.
#[inline]
fn with_zeros(number: u64, zeros: i32) -> u128 {
    u128::from(number) * Decimal::power_of_ten(zeros.max(0) as u8) as u128
}
