//! Functions that go by the places in a list: `slice`, `ngrams` and `range`.

use std::collections::VecDeque;
use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use mrrun_core::value::{Column, Decimal, List, Scalar, Type, Value, Values};

use super::ITEM_BYTES;
use crate::functions::CallSite;
use crate::functions::time::{days_between, days_later};
use crate::items::{GiveItems, LONG_TEXT_BYTES, TakeItem, with_text};
use crate::operators::whole;
use crate::{BindResult, Call, NoValue, Signature};

/// The other functions' lists are bounded by their record, and that of `range` by nothing else.
const MAX_RANGE_ITEMS: i128 = 100_000;
const RANGE_TOO_LONG: NoValue = NoValue::Bad("would give a list of more than 100000 items");

pub fn slice(site: CallSite) -> BindResult {
    let result = site.binder.signature(site.args[0]).clone();
    site.kernel(result, |call| {
        let lists = call.arg::<List>(0);
        let starts = call.arg::<Decimal>(1);
        let lengths = call.optional_arg::<Decimal>(2);
        call.map(|row| {
            let list = lists[row];
            let count = i64::from(list.end - list.start);
            let start = match whole(starts[row])? {
                from_end @ ..0 => count + from_end,
                position => position - 1,
            };
            let end = match lengths {
                Some(lengths) => start.saturating_add(whole(lengths[row])?.max(0)),
                None => count,
            };
            Ok(List {
                items: list.items,
                start: list.start + start.clamp(0, count) as u32,
                end: list.start + end.clamp(0, count) as u32,
            })
        })
    })
}

/// Each n-gram is a view of one text, so memory does not grow with n.
pub fn ngrams(mut site: CallSite) -> BindResult {
    if !matches!(site.kind(0), Type::List(_) | Type::TextOrList) {
        if site.args.len() > 2 {
            return Err("only the items of a list are joined by a separator".into());
        }
        site.args[0] = site.binder.convert(site.args[0], &Type::Text)?;
        return site.list_kernel(character_grams, character_grams_of_one);
    }
    site.args[0] = site.binder.convert_to_list(site.args[0])?;
    if site.args.len() == 2 {
        site.args.push(site.binder.text(" "));
    }
    let zone = site.binder.zone.clone();
    site.list_kernel(move |call| item_grams(call, &zone), item_grams_of_one)
}

fn character_grams<'a>(call: &Call<'a>) -> Column<'a> {
    let texts = call.texts(0);
    windows(call, |row, pieces| {
        call.make_room(texts[row].len() * size_of::<Range<usize>>())?;
        Ok(characters(texts[row], pieces))
    })
}

fn item_grams<'a>(call: &Call<'a>, zone: &TimeZone) -> Column<'a> {
    let lists = call.arg::<List>(0);
    let separators = call.texts(2);
    let mut joined = Vec::new();
    windows(call, |row, pieces| {
        call.make_room(lists[row].iter().len() * size_of::<Range<usize>>())?;
        joined.clear();
        for item in lists[row].iter() {
            let start = joined.len();
            if let Ok(value) = item {
                value.write(zone, &mut joined);
            }
            pieces.push(start..joined.len());
            joined.extend_from_slice(separators[row]);
            call.allow_text(joined.len())?;
        }
        call.keep_built(&joined)
    })
}

fn character_grams_of_one(first: &GiveItems, others: &[Value], take: &mut TakeItem) {
    let Some(size) = size_among(others) else {
        return;
    };
    with_text(first, |text| {
        let is_bound = |&at: &usize| at == 0 || at == text.len() || !continues_character(text[at]);
        let bounds = (0..=text.len()).filter(is_bound);
        for (start, end) in bounds.clone().zip(bounds.skip(size)) {
            take(Some(&text[start..end]));
        }
    });
}

fn item_grams_of_one(first: &GiveItems, others: &[Value], take: &mut TakeItem) {
    let (Some(size), [_, Value::Text(separator)]) = (size_among(others), others) else {
        return;
    };
    // The items of the next n-gram are in `joined` from `start` on, each before a separator.
    let mut joined = Vec::new();
    let mut start = 0;
    let mut lengths = VecDeque::new();
    first(&mut |item| {
        let item = item.unwrap_or_default();
        joined.extend_from_slice(item);
        lengths.push_back(item.len() + separator.len());
        if lengths.len() == size {
            take(Some(&joined[start..]));
            start += lengths.pop_front().unwrap_or(0);
        }
        joined.extend_from_slice(separator);
        if start > LONG_TEXT_BYTES.max(joined.len() / 2) {
            joined.drain(..start);
            start = 0;
        }
    });
}

/// n, if the first of `arguments` is a good one.
fn size_among(arguments: &[Value]) -> Option<usize> {
    match arguments {
        [Value::Number(size), ..] => gram_size(*size).ok(),
        _ => None,
    }
}

#[inline]
fn gram_size(size: Decimal) -> Result<usize, NoValue> {
    match usize::try_from(whole(size)?) {
        Ok(size @ 1..) => Ok(size),
        _ => Err(NoValue::Bad("needs an n of at least 1")),
    }
}

#[inline]
fn continues_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

fn characters<'a>(text: &'a [u8], pieces: &mut Vec<Range<usize>>) -> &'a [u8] {
    for (index, &byte) in text.iter().enumerate() {
        match pieces.last_mut() {
            Some(piece) if continues_character(byte) => piece.end += 1,
            _ => pieces.push(index..index + 1),
        }
    }
    text
}

/// Every n neighbouring pieces. `cut` gives a row's text, and pushes where its pieces are.
fn windows<'a>(
    call: &Call<'a>,
    mut cut: impl FnMut(usize, &mut Vec<Range<usize>>) -> Result<&'a [u8], NoValue>,
) -> Column<'a> {
    let sizes = call.arg::<Decimal>(1);
    let mut pieces = Vec::new();
    call.map(|row| {
        let size = gram_size(sizes[row])?;
        pieces.clear();
        let text = cut(row, &mut pieces)?;
        call.reserve(pieces.len() * ITEM_BYTES)?;
        call.make_room(size_of_val(&pieces[..]))?;
        let grams = pieces
            .windows(size)
            .map(|window| &text[window[0].start..window[size - 1].end]);
        let grams = Values::Text(call.arena.alloc_slice_fill_iter(grams));
        Ok(list_of(grams, call))
    })
}

fn list_of<'a>(values: Values<'a>, call: &Call<'a>) -> List<'a> {
    List::whole(Column { values, gaps: None }, call.arena)
}

pub fn range(mut site: CallSite) -> BindResult {
    if site.args.len() == 1 {
        site.args.insert(0, site.binder.whole(0));
    }
    if site.args.len() == 2 {
        site.args.push(site.binder.whole(1));
    }
    let kind = match site.binder.common_type(&site.args[..2])? {
        Type::Date => Type::Date,
        _ => Type::Number,
    };
    site.args[0] = site.binder.convert(site.args[0], &kind)?;
    site.args[1] = site.binder.convert(site.args[1], &kind)?;
    let result = Signature::of(Type::list_of(kind.clone()));
    match kind {
        Type::Date => site.kernel(result, date_ranges),
        _ => site.kernel(result, number_ranges),
    }
}

fn number_ranges<'a>(call: &Call<'a>) -> Column<'a> {
    ranges(call, |start: Decimal, end, step| {
        let start = whole(start)?;
        let count = range_length(i128::from(whole(end)?) - i128::from(start), step)?;
        call.reserve(count * size_of::<i64>())?;
        // Every item is between the two ends, so what wraps on the way wraps back.
        let item = |index: usize| start.wrapping_add(step.wrapping_mul(index as i64));
        Ok(Values::Fixed(
            call.arena.alloc_slice_fill_with(count, item),
            0,
        ))
    })
}

fn date_ranges<'a>(call: &Call<'a>) -> Column<'a> {
    ranges(call, |start: Date, end, step| {
        let count = range_length(days_between(start, end).into(), step)?;
        call.reserve(count * size_of::<Date>())?;
        let item = |index: usize| days_later(start, step * index as i64);
        Ok(Values::Date(
            call.arena.alloc_slice_try_fill_with(count, item)?,
        ))
    })
}

/// Rows with the same arguments as the row before share its list.
fn ranges<'a, T: Scalar<'a> + PartialEq>(
    call: &Call<'a>,
    make: impl Fn(T, T, i64) -> Result<Values<'a>, NoValue>,
) -> Column<'a> {
    let starts = call.arg::<T>(0);
    let ends = call.arg::<T>(1);
    let steps = call.arg::<Decimal>(2);
    let mut previous = None;
    call.map(|row| {
        let arguments = (starts[row], ends[row], steps[row]);
        if let Some((known_arguments, list)) = previous
            && known_arguments == arguments
        {
            return Ok(list);
        }
        let list = list_of(make(starts[row], ends[row], whole(steps[row])?)?, call);
        previous = Some((arguments, list));
        Ok(list)
    })
}

fn range_length(distance: i128, step: i64) -> Result<usize, NoValue> {
    if step == 0 {
        return Err(NoValue::Bad("needs a step other than 0"));
    }
    let forward_distance = distance * i128::from(step.signum());
    let stride = i128::from(step).abs();
    let count = (forward_distance.max(0) + stride - 1) / stride;
    if count > MAX_RANGE_ITEMS {
        return Err(RANGE_TOO_LONG);
    }
    Ok(count as usize)
}
