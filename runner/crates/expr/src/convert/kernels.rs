//! The kernels that convert a column to another type.

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::value::time::{Reading, plain_date};
use mrrun_core::value::{
    Column, Decimal, Gap, List, NumberMarks, Scalar, ShortNumbers, Type, Value, Values, float,
    text_or_list,
};

use crate::items::{GiveItems, LONG_TEXT_BYTES, TakeItem, with_text};
use crate::{Call, NoValue};

pub(super) fn json_field_to_list<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|text: &[u8]| {
        if text.len() > LONG_TEXT_BYTES {
            let items = memchr::memchr_iter(text_or_list::END_OF_ITEM, text).count();
            // The list doubles as it grows, and the arena keeps its old places.
            call.reserve(2 * items.next_power_of_two() * size_of::<&[u8]>())?;
        }
        text_or_list::as_list(text, call.arena).ok_or(NoValue::Bad("is not a list"))
    })
}

pub(super) fn items_of_json_field(first: &GiveItems, _: &[Value], take: &mut TakeItem) {
    with_text(first, |text| {
        if let Some(items) = text_or_list::items(text) {
            items.for_each(&mut *take);
        }
    });
}

/// A list becomes its items, joined by commas.
pub(super) fn json_field_to_text<'a>(call: &Call<'a>) -> Column<'a> {
    let has_lists = call
        .texts(0)
        .iter()
        .any(|text| text.first() == Some(&text_or_list::LIST));
    if !has_lists {
        return call.args[0];
    }
    call.map_first(|text| {
        let Some(items) = text_or_list::items(text) else {
            return Ok(text);
        };
        let mut joined = Vec::new();
        for item in items {
            joined.extend_from_slice(item.unwrap_or_default());
            joined.push(b',');
        }
        joined.pop();
        call.keep_built(&joined)
    })
}

pub(super) fn to_text<'a>(call: &Call<'a>, zone: &TimeZone) -> Column<'a> {
    call.write(|row, out| {
        let Ok(value) = call.args[0].get(row) else {
            return Err(NoValue::Null);
        };
        value.write(zone, out);
        Ok(())
    })
}

pub(super) fn float_to_number<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|value: f64| Ok(float::to_number(value)?))
}

pub(super) fn bool_to_number<'a>(call: &Call<'a>) -> Column<'a> {
    let units = call.arg::<bool>(0).iter().map(|&truth| i64::from(truth));
    call.with_argument_gaps(Values::Fixed(call.arena.alloc_slice_fill_iter(units), 0))
}

/// Reads each text of the first argument. Blank text is null.
#[inline(always)]
pub(crate) fn parse<'a, T: Scalar<'a>>(
    call: &Call<'a>,
    mut read: impl FnMut(&'a [u8]) -> Result<T, &'static str>,
) -> Column<'a> {
    call.map_first(|text: &'a [u8]| read(text).map_err(|problem| unreadable(text, problem)))
}

#[inline]
fn unreadable(text: &[u8], problem: &'static str) -> NoValue {
    if text.trim_ascii().is_empty() {
        NoValue::Null
    } else {
        NoValue::Bad(problem)
    }
}

/// Reads each item of a JSON array as a value of type `kind`.
pub(super) fn parse_items<'a>(
    texts: List<'a>,
    kind: &Type,
    zone: &TimeZone,
    arena: &'a Bump,
) -> Result<List<'a>, NoValue> {
    let marks = NumberMarks::default();
    let mut items = Vec::with_capacity(texts.iter().len());
    for cell in texts.iter() {
        let Ok(Value::Text(text)) = cell else {
            items.push(cell);
            continue;
        };
        items.push(Ok(match kind {
            Type::Number => Value::Number(marks.parse_quickly(text)?),
            Type::Float => Value::Float(marks.parse_float(text)?),
            Type::Bool => Value::Bool(parse_bool(text)?),
            Type::Time => Value::Time(Reading::parse_in(text, zone)?.instant(zone)?),
            Type::Date => Value::Date(Reading::parse_in(text, zone)?.date(zone)?),
            Type::Text | Type::TextOrList | Type::Null => Value::Text(text),
            Type::List(_) => return Err(NoValue::Bad("is not a list of lists")),
        }));
    }
    Ok(List::whole(
        Column::collect(kind, items.into_iter(), arena),
        arena,
    ))
}

pub(super) fn parse_bool(text: &[u8]) -> Result<bool, &'static str> {
    let word = text.trim_ascii();
    if word.eq_ignore_ascii_case(b"true") {
        Ok(true)
    } else if word.eq_ignore_ascii_case(b"false") {
        Ok(false)
    } else {
        Err("is neither true nor false")
    }
}

/// A field's numbers mostly fit 64 bits and have the same number of decimals.
pub(super) fn parse_numbers<'a>(call: &Call<'a>, marks: &NumberMarks) -> Column<'a> {
    let texts = call.texts(0);
    let short = ShortNumbers::read(texts, marks.decimal, call.arena);
    // The text of a gap is empty, and so is not read.
    if let Some(scale) = short.common_scale() {
        let values = Values::Fixed(short.units, scale);
        return Column { values, gaps: None };
    }

    let unread_rows = short.unread_rows(call.arena);
    let ShortNumbers { units, scales } = short;
    let mut gaps: Option<&mut [_]> = None;
    let mut wide_numbers = Vec::new();
    for row in unread_rows.iter().map(|&row| row as usize) {
        let gap = match call.args[0].gap(row) {
            Some(gap) => gap,
            None if texts[row].is_empty() => Gap::Null,
            None => match marks.parse_quickly(texts[row]) {
                Ok(number) => {
                    scales[row] = number.scale;
                    match i64::try_from(number.units) {
                        Ok(narrow) => units[row] = narrow,
                        Err(_) => wide_numbers.push((row, number)),
                    }
                    continue;
                }
                Err(problem) => call.gap(row, unreadable(texts[row], problem)),
            },
        };
        units[row] = 0;
        gaps.get_or_insert_with(|| call.arena.alloc_slice_fill_copy(call.rows, None))[row] =
            Some(gap);
    }
    let values = to_values(units, scales, &wide_numbers, call.arena);
    let gaps = gaps.map(|gaps| &*gaps);
    Column { values, gaps }
}

/// Only rows that have a gap are still not read.
fn to_values<'a>(
    units: &'a [i64],
    scales: &[u8],
    wide_numbers: &[(usize, Decimal)],
    arena: &'a Bump,
) -> Values<'a> {
    // Adding 1 makes a gap the least of all.
    let largest = scales
        .iter()
        .fold(0, |most, scale| scale.wrapping_add(1).max(most));
    let largest = largest.saturating_sub(1);
    let least = scales
        .iter()
        .fold(largest, |least, &scale| scale.min(least));
    if least == largest && wide_numbers.is_empty() {
        return Values::Fixed(units, largest);
    }
    let numbers = units.iter().zip(scales).map(|(&units, &scale)| Decimal {
        units: units.into(),
        scale: scale.min(largest),
    });
    let numbers = arena.alloc_slice_fill_iter(numbers);
    for &(row, number) in wide_numbers {
        numbers[row] = number;
    }
    Values::Decimal(numbers)
}

pub(super) fn parse_floats<'a>(call: &Call<'a>, marks: &NumberMarks) -> Column<'a> {
    let texts = call.texts(0);
    let ShortNumbers { units, scales } = ShortNumbers::read(texts, marks.decimal, call.arena);
    call.map(|row| {
        let scale = scales[row];
        if scale == ShortNumbers::NOT_READ {
            let float = marks.parse_float(texts[row]);
            return float.map_err(|problem| unreadable(texts[row], problem));
        }
        let units = units[row].into();
        Ok(Decimal { units, scale }.to_float())
    })
}

pub(super) fn parse_times<'a>(call: &Call<'a>, zone: &TimeZone) -> Column<'a> {
    // An offset spares asking the zone for each row.
    let fixed_offset = zone.to_fixed_offset().ok();
    parse(
        call,
        #[inline(always)]
        |text| {
            let mut reading = Reading::parse_in(text, zone)?;
            reading.offset = reading.offset.or(fixed_offset);
            reading.instant(zone)
        },
    )
}

pub(super) fn parse_dates<'a>(call: &Call<'a>, zone: &TimeZone) -> Column<'a> {
    let plain = call.texts(0).iter().map(|text| plain_date(text).ok_or(()));
    match call.arena.alloc_slice_try_fill_iter(plain) {
        Ok(dates) => Column::of(dates, call.arena),
        Err(()) => parse(call, |text| Reading::parse_in(text, zone)?.date(zone)),
    }
}
