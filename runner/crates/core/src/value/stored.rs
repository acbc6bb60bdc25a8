//! A field whose file stores it with a type. It behaves as its text would, but that text is made
//! only if it is needed.
//!
//! Such a column has any values but lists. A time that has no zone is held as `Values::Fixed`: the
//! time since 1970 on its own clock, with [`CLOCK`] added to the scale of the seconds.

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};

use super::{Column, ColumnBuilder, Decimal, Scalar, Type, Values, float, numbers_as_text};

/// No number has a scale this large.
pub const CLOCK: u8 = 100;

/// The instant that is `units` of this scale, at most 9, after 1970 began.
#[inline(always)]
pub fn instant(units: i64, scale: u8) -> Option<Timestamp> {
    // Divisions by constants are much faster.
    let (seconds, nanoseconds) = match scale {
        3 => (units / 1_000, units % 1_000 * 1_000_000),
        6 => (units / 1_000_000, units % 1_000_000 * 1_000),
        _ => (units / 1_000_000_000, units % 1_000_000_000),
    };
    Timestamp::new(seconds, nanoseconds as i32).ok()
}

/// Whoever made the column has given a gap to each row that is out of range.
#[inline]
fn clock(units: i64, scale: u8) -> DateTime {
    Offset::UTC.to_datetime(instant(units, scale - CLOCK).unwrap_or_default())
}

/// Appends the text of a row, unless it has a gap.
pub fn write(column: &Column, row: usize, zone: &TimeZone, out: &mut Vec<u8>) {
    match (column.values, column.get(row)) {
        (_, Err(_)) => {}
        (Values::Fixed(units, scale @ CLOCK..), _) => jiff::fmt::temporal::DateTimePrinter::new()
            .print_datetime(&clock(units[row], scale), out)
            .expect("a vector takes any write"),
        (_, Ok(value)) => value.write(zone, out),
    }
}

pub fn as_text<'a>(column: Column<'a>, zone: &TimeZone, arena: &'a Bump) -> Column<'a> {
    let numbers = match column.values {
        Values::Text(_) => return column,
        Values::Fixed(_, CLOCK..) => None,
        _ => numbers_as_text(&column, arena),
    };
    let texts = numbers.unwrap_or_else(|| {
        let mut text = Vec::new();
        arena.alloc_slice_fill_with(column.len(), |row| {
            text.clear();
            write(&column, row, zone, &mut text);
            &*arena.alloc_slice_copy(&text)
        })
    });
    Column {
        values: Values::Text(texts),
        gaps: column.gaps,
    }
}

/// What converting the column's text to `kind` would give, if there is a shorter way to it.
pub fn convert<'a>(
    column: Column<'a>,
    kind: &Type,
    zone: &TimeZone,
    arena: &'a Bump,
) -> Option<Column<'a>> {
    match (column.values, kind) {
        (_, Type::Text | Type::TextOrList) => Some(as_text(column, zone, arena)),
        (Values::Fixed(units, scale @ CLOCK..), Type::Time) => map(column, arena, |row| {
            if *zone == TimeZone::UTC {
                return instant(units[row], scale - CLOCK);
            }
            zone.to_timestamp(clock(units[row], scale)).ok()
        }),
        (Values::Fixed(units, scale @ CLOCK..), Type::Date) => {
            map(column, arena, |row| Some(clock(units[row], scale).date()))
        }
        (Values::Fixed(_, CLOCK..), _) => None,
        (Values::Fixed(..) | Values::Decimal(_), Type::Number)
        | (Values::Float(_), Type::Float)
        | (Values::Bool(_), Type::Bool)
        | (Values::Time(_), Type::Time)
        | (Values::Date(_), Type::Date) => Some(column),
        (Values::Fixed(..) | Values::Decimal(_), Type::Float) => {
            let numbers = column.slice::<Decimal>(arena);
            map(column, arena, |row| Some(numbers[row].to_float()))
        }
        (Values::Float(floats), Type::Number) => {
            map(column, arena, |row| float::to_number(floats[row]).ok())
        }
        (Values::Time(times), Type::Date) => map::<Date>(column, arena, |row| {
            Some(zone.to_datetime(times[row]).date())
        }),
        (Values::Date(dates), Type::Time) => map(column, arena, |row| {
            zone.to_timestamp(dates[row].into()).ok()
        }),
        _ => None,
    }
}

/// `None` if any row has no result, so that the way through text finds the words for it.
#[inline(always)]
fn map<'a, T: Scalar<'a>>(
    column: Column<'a>,
    arena: &'a Bump,
    convert_row: impl Fn(usize) -> Option<T>,
) -> Option<Column<'a>> {
    let mut converted = ColumnBuilder::new(column.len(), arena);
    for row in 0..column.len() {
        match column.gap(row) {
            Some(gap) => converted.push(Err(gap)),
            None => converted.push(Ok(convert_row(row)?)),
        }
    }
    Some(converted.finish())
}
