//! Times and dates as numbers that order as they do, so that a cell can hold their extremes.

use jiff::Timestamp;
use jiff::civil::Date;
use mrrun_core::value::{Column, Decimal, Type, Values};
use mrrun_expr::{Binder, Call, NodeId, Signature};

const MICROSECOND_SCALE: u8 = 6;
const NANOSECOND_SCALE: u8 = 9;
const DAY_BITS: u32 = 5;
const MONTH_BITS: u32 = 4;

/// `None` unless it is a time or a date.
pub fn to_number(instant: NodeId, binder: &mut Binder) -> Option<NodeId> {
    let number = Signature::of(Type::Number);
    match binder.kind(instant) {
        Type::Time => Some(binder.apply("seconds", &[instant], number, seconds)),
        Type::Date => Some(binder.apply("day number", &[instant], number, day_numbers)),
        _ => None,
    }
}

/// The reverse of `to_number`, for a number that stands for a value of `instant`.
pub fn from_number(number: NodeId, instant: NodeId, binder: &mut Binder) -> NodeId {
    let result = binder.signature(instant).clone();
    match result.kind {
        Type::Time => binder.apply("time", &[number], result, times),
        _ => binder.apply("date", &[number], result, dates),
    }
}

/// With few decimals, since a narrow cell has no room for nanoseconds.
fn seconds<'a>(call: &Call<'a>) -> Column<'a> {
    let times = call.arg::<Timestamp>(0);
    let fixed = |units: fn(Timestamp) -> i64, scale| {
        let units = call
            .arena
            .alloc_slice_fill_iter(times.iter().copied().map(units));
        call.with_argument_gaps(Values::Fixed(units, scale))
    };
    if times.iter().all(|time| time.subsec_nanosecond() == 0) {
        return fixed(Timestamp::as_second, 0);
    }
    if times
        .iter()
        .all(|time| time.subsec_nanosecond() % 1000 == 0)
    {
        return fixed(Timestamp::as_microsecond, MICROSECOND_SCALE);
    }
    call.map_first(|time: Timestamp| {
        Ok(Decimal {
            units: time.as_nanosecond(),
            scale: NANOSECOND_SCALE,
        })
    })
}

fn times<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|seconds: Decimal| {
        let (whole, fraction) = seconds.floor_and_fraction();
        let nanoseconds = fraction * Decimal::power_of_ten(NANOSECOND_SCALE - seconds.scale);
        Ok(Timestamp::new(whole as i64, nanoseconds as i32).expect("it was a time"))
    })
}

fn day_numbers<'a>(call: &Call<'a>) -> Column<'a> {
    let numbers = call.arg::<Date>(0).iter().map(|date| {
        let months = i64::from(date.year()) << MONTH_BITS | i64::from(date.month());
        months << DAY_BITS | i64::from(date.day())
    });
    call.with_argument_gaps(Values::Fixed(call.arena.alloc_slice_fill_iter(numbers), 0))
}

fn dates<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|number: Decimal| {
        let day = number.units & ((1 << DAY_BITS) - 1);
        let month = number.units >> DAY_BITS & ((1 << MONTH_BITS) - 1);
        let year = number.units >> (DAY_BITS + MONTH_BITS);
        Ok(Date::new(year as i16, month as i8, day as i8).expect("it was a date"))
    })
}
