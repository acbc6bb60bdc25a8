//! A double as the fewest digits that read back as it: as text, and as an exact number.

use super::{Decimal, NumberMarks};

/// A decimal below this has at most 15 digits, so no shorter one stands for the same double.
const SHORT_UNITS: f64 = 1e15;

/// Appends the digits, with no exponent.
pub fn write(float: f64, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(float);
    let Some((mantissa, exponent)) = text.split_once('e') else {
        out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
        return;
    };
    let exponent: isize = exponent.parse().expect("an exponent is a whole number");
    let digits = mantissa.bytes().filter(u8::is_ascii_digit);
    if float < 0.0 {
        out.push(b'-');
    }
    if exponent < 0 {
        out.extend_from_slice(b"0.");
        out.resize(out.len() + exponent.unsigned_abs() - 1, b'0');
        out.extend(digits);
    } else {
        // Only whole numbers are large enough to be given an exponent.
        let end = out.len() + exponent.unsigned_abs() + 1;
        out.extend(digits);
        out.resize(end, b'0');
    }
}

/// The number that `write` spells, so that 0.1 stays 0.1.
#[inline(always)]
pub fn to_number(float: f64) -> Result<Decimal, &'static str> {
    // Most are prices and measurements, which need no spelling out.
    for (scale, factor) in [(8, 1e8), (2, 1e2)] {
        let scaled = float * factor;
        let units = (scaled + 0.5f64.copysign(scaled)) as i64;
        if scaled.abs() < SHORT_UNITS && units as f64 / factor == float {
            let units = units.into();
            return Ok(Decimal { units, scale }.normalized());
        }
    }
    spelled_number(float)
}

fn spelled_number(float: f64) -> Result<Decimal, &'static str> {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(float).as_bytes();
    let number = NumberMarks::default().parse_quickly(text)?;
    Ok(number.normalized())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(float: f64) -> String {
        let mut text = Vec::new();
        write(float, &mut text);
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn the_text_is_plain_and_shortest_and_reads_back() {
        let mut random = fastrand::Rng::with_seed(12);
        let any = (0..20_000).map(|_| f64::from_bits(random.u64(..)));
        let powers = (-323..309).map(|exponent| format!("1e{exponent}").parse().unwrap());
        let near_exponents = (1..2000).map(|count| f64::from(count) * 1.2345678901234567e14);
        for float in any.chain(powers).chain(near_exponents).chain([0.0]) {
            if float.is_finite() {
                let text = text_of(float);
                assert_eq!(text.parse(), Ok(float));
                assert_eq!(text.len(), float.to_string().len(), "{text}");
            }
        }
    }

    #[test]
    fn of_two_nearest_last_digits_the_even_one_is_taken() {
        assert_eq!(text_of(2f64.powi(49) + 0.25), "562949953421312.2");
    }

    #[test]
    fn a_double_becomes_the_number_that_its_text_is() {
        for units in (-3_000_000_000_000i64..3_000_000_000_000).step_by(777_777_701) {
            for divisor in [1e-9, 1e-6, 1.0, 7.0, 1e1, 1e2, 1e5, 1e8, 1e12, 7e19] {
                let float = units as f64 / divisor;
                assert_eq!(to_number(float).unwrap().to_string(), text_of(float));
            }
        }
        assert!(to_number(1e38).is_err() && to_number(1e-39).is_err());
    }
}
