//! Rules out rows that cannot be their group's first, by one word that stands for their order.
//!
//! A group's state is the best score that it has had. The rows that are left are compared exactly.

use bumpalo::Bump;
use mrrun_core::simd::first_sixteen_in_order;
use mrrun_core::value::{Column, Decimal, Values};

/// A number's score is a float that was rounded up to four times. So a row that comes earlier than
/// another may score lower, but by less than this.
pub const TOLERANCE: u64 = 16;
const SIGN: u64 = 1 << 63;

/// The earlier a row comes, the higher its score.
pub fn scores<'a>(column: &Column, descending: bool, arena: &'a Bump) -> &'a [u64] {
    fn each<'a, T>(values: &[T], arena: &'a Bump, rank: impl Fn(&T) -> u64) -> &'a mut [u64] {
        arena.alloc_slice_fill_iter(values.iter().map(rank))
    }
    let ranks = match column.values {
        Values::Text(texts) => each(texts, arena, |text| {
            (first_sixteen_in_order(text) >> 64) as u64
        }),
        Values::Fixed(units, scale) => {
            let unit = 1.0 / Decimal::power_of_ten(scale) as f64;
            each(units, arena, |&units| float_rank(units as f64 * unit))
        }
        Values::Decimal(numbers) => each(numbers, arena, |number| {
            float_rank(to_float(number.units) / to_float(Decimal::power_of_ten(number.scale)))
        }),
        Values::Float(floats) => each(floats, arena, |&float| float_rank(float)),
        Values::Time(times) => each(times, arena, |time| time.as_microsecond() as u64 ^ SIGN),
        Values::Date(dates) => each(dates, arena, |date| {
            let days = 512 * i64::from(date.year()) + 32 * i64::from(date.month());
            ((days + i64::from(date.day())) << 32) as u64 ^ SIGN
        }),
        Values::Bool(truths) => each(truths, arena, |&truth| u64::from(truth) << 32),
        Values::List(lists) => each(lists, arena, |_| 0),
    };
    for (rank, gap) in ranks.iter_mut().zip(column.gaps.unwrap_or_default()) {
        // Null is less than any value.
        if gap.is_some() {
            *rank = 0;
        }
    }
    if !descending {
        for rank in ranks.iter_mut() {
            *rank = !*rank;
        }
    }
    ranks
}

/// From 64 bits it is one instruction, and from 128 a call.
#[inline(always)]
fn to_float(whole: i128) -> f64 {
    match i64::try_from(whole) {
        Ok(narrow) => narrow as f64,
        Err(_) => wide_to_float(whole),
    }
}

#[cold]
#[inline(never)]
fn wide_to_float(whole: i128) -> f64 {
    whole as f64
}

#[inline(always)]
fn float_rank(float: f64) -> u64 {
    let bits = float.to_bits();
    if float < 0.0 { !bits } else { bits | SIGN }
}

/// Raises the groups' best scores, and gives the rows that come close to them. Rows in which
/// `needs` is null take no part.
pub fn find(
    words: &mut [u64],
    states: &[u32],
    scores: &[u64],
    needs: &Column,
) -> impl Iterator<Item = usize> {
    let mut rows = vec![0; states.len()];
    let mut count = 0;
    // Most rows lose at once, and only the others are looked at again.
    for (row, (&state, &score)) in states.iter().zip(scores).enumerate() {
        if needs.gap(row).is_none() {
            let best = &mut words[state as usize];
            *best = score.max(*best);
            rows[count] = row;
            count += usize::from(*best - score <= TOLERANCE);
        }
    }
    rows.truncate(count);
    rows.retain(|&row| words[states[row] as usize] - scores[row] <= TOLERANCE);
    rows.into_iter()
}
