//! From values as they are laid out to a column of what they mean.
//!
//! What none of our types can hold, such as NaN, is given as its text.

use std::io::Write;

use bumpalo::Bump;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use mrrun_core::value::{
    Column, ColumnBuilder, Decimal, Fault, Gap, Scalar, Value, Values, hex, stored, text_or_list,
};

const SECONDS_PER_DAY: i64 = 86_400;
const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
/// INT96 counts Julian days.
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const OUT_OF_RANGE: &str = "the value is outside the years -9999 to 9999";
const TOO_MANY_DIGITS: &str = "the value has more than 38 digits";

/// How a value is laid out. Floats count as the integers that have their bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Physical {
    Bool,
    Int32,
    Int64,
    Bytes,
    /// Never 0.
    FixedBytes(usize),
}

/// What a value means. A scale is a number of decimals.
#[derive(Clone, Copy, PartialEq)]
pub enum Logical {
    Bool,
    Unsigned,
    /// Signed integers have the scale 0.
    Decimal(u8),
    Float16,
    Float32,
    Float64,
    Date,
    TimeOfDay(u8),
    Timestamp {
        scale: u8,
        is_utc: bool,
    },
    Int96,
    Interval,
    Uuid,
    Text,
}

/// Makes the columns of one field.
#[derive(Clone, Copy)]
pub struct Converter<'a> {
    /// The field, for faults.
    pub subject: &'a str,
    pub needs_utf8: bool,
    pub zone: &'a TimeZone,
    pub arena: &'a Bump,
}

impl<'a> Converter<'a> {
    pub fn fault(self, value: Option<&'a [u8]>, problem: &'a str) -> Gap<'a> {
        Gap::Fault(self.arena.alloc(Fault {
            subject: self.subject,
            value,
            problem,
        }))
    }

    pub fn of_ints(self, ints: &'a [i64], physical: Physical, logical: Logical) -> Column<'a> {
        let fixed = |units, scale| Column {
            values: Values::Fixed(units, scale),
            gaps: None,
        };
        match logical {
            Logical::Bool => self.map(ints, |truth| Ok(truth != 0)),
            Logical::Unsigned if ints.iter().all(|&int| int >= 0) => fixed(ints, 0),
            Logical::Unsigned if physical == Physical::Int32 => {
                self.map(ints, |int| Ok(Decimal::from(int as u32)))
            }
            Logical::Unsigned => self.map(ints, |int| Ok(Decimal::from(int as u64))),
            Logical::Decimal(scale @ ..=Decimal::MAX_DIGITS) => fixed(ints, scale),
            Logical::Float32 => self.floats(ints, |bits| widen(f32::from_bits(bits as u32))),
            Logical::Float64 => self.floats(ints, |bits| f64::from_bits(bits as u64)),
            Logical::Date => self.map(ints, |days| date(days).ok_or(OUT_OF_RANGE)),
            Logical::TimeOfDay(scale) => self.spell(ints, |units, out| {
                let clock = clock(nanoseconds(units, scale)).ok_or(OUT_OF_RANGE)?;
                print(out, format_args!("{}", clock.time()))
            }),
            Logical::Timestamp { scale, is_utc } => {
                let instant = |units| stored::instant(units, scale);
                let (least, most) = ints.iter().fold((0, 0), |(least, most), &units| {
                    (units.min(least), units.max(most))
                });
                if instant(least).is_none() || instant(most).is_none() {
                    self.spell(ints, |units, out| {
                        self.write_time(nanoseconds(units, scale), is_utc, out)
                    })
                } else if is_utc {
                    self.map(ints, |units| Ok(instant(units).unwrap_or_default()))
                } else {
                    fixed(ints, stored::CLOCK + scale)
                }
            }
            _ => self.map::<_, Decimal>(ints, |_| Err(TOO_MANY_DIGITS)),
        }
    }

    pub fn of_bytes(self, values: &'a [&'a [u8]], is_utf8: bool, logical: Logical) -> Column<'a> {
        match logical {
            Logical::Decimal(scale) => self.map(values, |bytes| {
                let units = big_endian(bytes).ok_or(TOO_MANY_DIGITS)?;
                Decimal::new(units, scale.into()).ok_or(TOO_MANY_DIGITS)
            }),
            Logical::Float16 => {
                self.floats(values, |bytes| half(bytemuck::pod_read_unaligned(bytes)))
            }
            Logical::Int96 => {
                let times = self.map(values, |bytes| instant(int96(bytes)).ok_or(OUT_OF_RANGE));
                if times.gaps.is_none() {
                    return times;
                }
                self.spell(values, |bytes, out| {
                    self.write_time(int96(bytes), true, out)
                })
            }
            Logical::Timestamp { scale, is_utc } => self.spell(values, |bytes, out| {
                let low: u64 = bytemuck::pod_read_unaligned(&bytes[..8]);
                let high: i32 = bytemuck::pod_read_unaligned(&bytes[8..]);
                let units = i128::from(high) << 64 | i128::from(low);
                self.write_time(units * Decimal::power_of_ten(9 - scale), is_utc, out)
            }),
            Logical::Uuid => self.spell(values, |bytes, out| {
                let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group]));
                print(out, format_args!("{}", groups.join("-")))
            }),
            Logical::Interval => self.spell(values, |bytes, out| {
                let [months, days, milliseconds]: [u32; 3] = bytemuck::pod_read_unaligned(bytes);
                let seconds = f64::from(milliseconds) / 1e3;
                print(out, format_args!("P{months}M{days}DT{seconds}S"))
            }),
            _ if is_utf8 => Column::of(values, self.arena),
            _ => self.checked_text(values),
        }
    }

    fn checked_text(self, values: &'a [&'a [u8]]) -> Column<'a> {
        let mut column = ColumnBuilder::new(values.len(), self.arena);
        for &value in values {
            column.push(
                if value.is_ascii() || simdutf8::basic::from_utf8(value).is_ok() {
                    Ok(value)
                } else if self.needs_utf8 {
                    let problem = "is not UTF-8; to pass any bytes, set input.encoding = \"bytes\"";
                    Err(self.fault(Some(value), problem))
                } else if value[0] == text_or_list::LIST {
                    Err(self.fault(
                        Some(value),
                        "starts with the byte 0xff, which a field cannot",
                    ))
                } else {
                    Ok(value)
                },
            );
        }
        column.finish()
    }

    #[inline(always)]
    fn map<R: Copy, T: Scalar<'a>>(
        self,
        raw: &[R],
        convert: impl Fn(R) -> Result<T, &'static str>,
    ) -> Column<'a> {
        let mut column = ColumnBuilder::new(raw.len(), self.arena);
        for &value in raw {
            column.push(convert(value).map_err(|problem| self.fault(None, problem)));
        }
        column.finish()
    }

    fn spell<R: Copy>(
        self,
        raw: &[R],
        write: impl Fn(R, &mut Vec<u8>) -> Result<(), &'static str>,
    ) -> Column<'a> {
        self.map(raw, |value| {
            let mut text = Vec::new();
            write(value, &mut text)?;
            Ok(&*self.arena.alloc_slice_copy(&text))
        })
    }

    #[inline(always)]
    fn floats<R: Copy>(self, raw: &[R], convert: impl Fn(R) -> f64) -> Column<'a> {
        // Adding 0 turns -0 into 0.
        let floats = raw.iter().map(|&value| convert(value) + 0.0);
        let floats = &*self.arena.alloc_slice_fill_iter(floats);
        if floats
            .iter()
            .fold(true, |all, float| all & float.is_finite())
        {
            return Column::of(floats, self.arena);
        }
        self.spell(floats, |float, out| {
            Value::Float(float).write(self.zone, out);
            Ok(())
        })
    }

    /// Instants end a day before dates do, and that last day often stands for "no end".
    fn write_time(
        self,
        nanoseconds: i128,
        is_utc: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        if is_utc && let Some(instant) = instant(nanoseconds) {
            Value::Time(instant).write(self.zone, out);
            return Ok(());
        }
        let clock = clock(nanoseconds).ok_or(OUT_OF_RANGE)?;
        print(
            out,
            format_args!("{clock}{}", if is_utc { "Z" } else { "" }),
        )
    }

    /// Spreads the values of `dense` over the entries that have the level `full`. The rest are
    /// null.
    pub fn with_nulls(self, dense: Column<'a>, definitions: &[u32], full: u32) -> Column<'a> {
        fn spread<'a, T: Copy>(dense: &[T], filler: T, places: &[u32], arena: &'a Bump) -> &'a [T] {
            let value = |&place: &u32| *dense.get(place as usize).unwrap_or(&filler);
            arena.alloc_slice_fill_iter(places.iter().map(value))
        }
        fn scalars<'a, T: Scalar<'a>>(dense: &[T], places: &[u32], arena: &'a Bump) -> &'a [T] {
            spread(dense, T::PLACEHOLDER, places, arena)
        }
        let arena = self.arena;
        let mut next = 0;
        let places = &*arena.alloc_slice_fill_iter(definitions.iter().map(|&level| {
            next += u32::from(level == full);
            if level == full { next - 1 } else { u32::MAX }
        }));
        let values = match dense.values {
            Values::Fixed(units, scale) => Values::Fixed(spread(units, 0, places, arena), scale),
            Values::Text(values) => Values::Text(scalars(values, places, arena)),
            Values::Decimal(values) => Values::Decimal(scalars(values, places, arena)),
            Values::Float(values) => Values::Float(scalars(values, places, arena)),
            Values::Bool(values) => Values::Bool(scalars(values, places, arena)),
            Values::Time(values) => Values::Time(scalars(values, places, arena)),
            Values::Date(values) => Values::Date(scalars(values, places, arena)),
            Values::List(values) => Values::List(scalars(values, places, arena)),
        };
        let gaps = arena.alloc_slice_fill_iter(places.iter().map(|&place| match place {
            u32::MAX => Some(Gap::Null),
            _ => dense.gap(place as usize),
        }));
        Column {
            values,
            gaps: Some(gaps),
        }
    }
}

fn print(out: &mut Vec<u8>, text: std::fmt::Arguments) -> Result<(), &'static str> {
    out.write_fmt(text).expect("a vector takes any write");
    Ok(())
}

fn nanoseconds(units: i64, scale: u8) -> i128 {
    i128::from(units) * Decimal::power_of_ten(9 - scale)
}

fn int96(bytes: &[u8]) -> i128 {
    let in_day: i64 = bytemuck::pod_read_unaligned(&bytes[..8]);
    let day: i32 = bytemuck::pod_read_unaligned(&bytes[8..]);
    let seconds = (i128::from(day) - JULIAN_DAY_OF_1970) * i128::from(SECONDS_PER_DAY);
    seconds * NANOSECONDS_PER_SECOND + i128::from(in_day)
}

fn since_1970(nanoseconds: i128) -> Option<SignedDuration> {
    let seconds = i64::try_from(nanoseconds / NANOSECONDS_PER_SECOND).ok()?;
    let fraction = (nanoseconds % NANOSECONDS_PER_SECOND) as i32;
    Some(SignedDuration::new(seconds, fraction))
}

fn instant(nanoseconds: i128) -> Option<Timestamp> {
    Timestamp::from_duration(since_1970(nanoseconds)?).ok()
}

fn clock(nanoseconds: i128) -> Option<DateTime> {
    let start = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    start.checked_add(since_1970(nanoseconds)?).ok()
}

#[inline]
fn date(days: i64) -> Option<Date> {
    let seconds = days.checked_mul(SECONDS_PER_DAY)?;
    match Timestamp::from_second(seconds) {
        Ok(midnight) => Some(Offset::UTC.to_datetime(midnight).date()),
        Err(_) => Some(clock(i128::from(seconds) * NANOSECONDS_PER_SECOND)?.date()),
    }
}

/// A number in two's complement, if it fits.
#[inline]
fn big_endian(bytes: &[u8]) -> Option<i128> {
    if let Ok(bytes) = bytes.try_into() {
        return Some(i128::from_be_bytes(bytes));
    }
    let sign = i128::from(*bytes.first().unwrap_or(&0) as i8 >> 7);
    bytes.iter().try_fold(sign, |number, &byte| {
        let shifted = number << 8 | i128::from(byte);
        (shifted >> 8 == number).then_some(shifted)
    })
}

/// The double that has the float's shortest digits, so that 1.1 stays 1.1.
fn widen(float: f32) -> f64 {
    // Below this, floats are closer together than hundredths are.
    const FINER_THAN_HUNDREDTHS: f32 = 65_536.0;
    if float.abs() < FINER_THAN_HUNDREDTHS {
        let scaled = f64::from(float) * 100.0;
        let short = (scaled + 0.5f64.copysign(scaled)) as i64 as f64 / 100.0;
        if short as f32 == float {
            return short;
        }
    }
    float
        .to_string()
        .parse()
        .expect("a float's digits are a double's")
}

/// A float of 16 bits: a sign, 5 of exponent and 10 of fraction.
fn half(bits: u16) -> f64 {
    let fraction = f64::from(bits & 0x3ff);
    let magnitude = match i32::from(bits >> 10 & 0x1f) {
        0 => fraction * 2f64.powi(-24),
        0x1f if fraction == 0.0 => f64::INFINITY,
        0x1f => f64::NAN,
        exponent => (1024.0 + fraction) * 2f64.powi(exponent - 25),
    };
    if bits >> 15 == 1 {
        -magnitude
    } else {
        magnitude
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_and_wide_layouts_keep_their_values() {
        assert_eq!([0x3c00, 0xc100, 0x7bff].map(half), [1.0, -2.5, 65504.0]);
        assert_eq!([1.1, -0.001, 3e20].map(widen), [1.1, -0.001, 3e20]);
        assert_eq!(big_endian(&[0xff, 0x38]), Some(-200));
        assert_eq!(big_endian(&[0xff; 32]), Some(-1));
        assert_eq!(big_endian(&[0x01; 17]), None);
        assert_eq!(date(2_932_896), Some(Date::MAX));
    }
}
