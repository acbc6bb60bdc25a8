//! Exact sums of a group's numbers, their squares and their products.
//!
//! A payload has a word of scales, a count, and sums of 256 bits: of x and x², and for two values
//! also of y, y² and xy. Numbers of other scales start a new record, and the fold adds the records
//! up. A group's state is the offset of its last payload, and the high half of a payload's first
//! word is that of the one before.

use bumpalo::Bump;
use ethnum::I256;
use mrrun_core::simd::prefetch;
use mrrun_core::value::{Column, Decimal, Values};

use super::SummaryWriter;
use crate::reduce::record::Appender;

const HEADER_WORDS: usize = 2;
const SUM_WORDS: usize = 4;
/// The squares of 2^55 numbers below this add up in 256 bits. A larger number gets its own record.
const MAX_SHARED_UNITS: u128 = 1 << 100;
/// A number that is too large for its column's scale gets a multiple of this, so that few occur.
const SCALE_STEP: u8 = 8;
/// How many of a group's last records are looked at for one with a row's scales.
const OPEN_RECORDS: usize = 8;
/// A row's payload is prefetched this many rows ahead.
const LOOKAHEAD: usize = 12;

pub const fn sum_count(values: usize) -> usize {
    if values == 1 { 2 } else { 5 }
}

pub const fn payload_words(values: usize) -> usize {
    HEADER_WORDS + SUM_WORDS * sum_count(values)
}

/// One record's payload.
pub struct Payload<'p>(pub &'p [u64]);

impl Payload<'_> {
    /// Of x and y.
    pub fn scales(&self) -> [u8; 2] {
        (self.0[0] as u16).to_le_bytes()
    }

    pub fn count(&self) -> u64 {
        self.0[1]
    }

    pub fn sums(&self) -> impl Iterator<Item = I256> {
        self.0[HEADER_WORDS..].as_chunks().0.iter().map(load)
    }
}

#[inline(always)]
fn load(words: &[u64; SUM_WORDS]) -> I256 {
    let half = |low: u64, high: u64| (u128::from(high) << 64 | u128::from(low)) as i128;
    I256::from_words(half(words[2], words[3]), half(words[0], words[1]))
}

#[inline(always)]
fn add_to(words: &mut [u64; SUM_WORDS], term: I256) {
    let (high, low) = load(words).wrapping_add(term).into_words();
    *words = [
        low as u64,
        (low >> 64) as u64,
        high as u64,
        (high >> 64) as u64,
    ];
}

#[inline(always)]
fn product(left: i128, right: i128) -> I256 {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => I256::new(i128::from(left) * i128::from(right)),
        _ => I256::new(left).wrapping_mul(I256::new(right)),
    }
}

/// `scales` are the largest that each column has had. Numbers are brought to them, so that a group
/// rarely needs a new record.
pub(super) fn add(
    appender: &mut Appender,
    writer: SummaryWriter,
    columns: &[Column],
    scales: &mut [u8; 2],
    arena: &Bump,
) {
    let mut narrow = Vec::new();
    for (column, scale) in columns.iter().zip(&mut *scales) {
        *scale = largest_scale(column).max(*scale);
        narrow.push(narrow_units(column, *scale, arena));
    }
    let [x_scale, y_scale] = *scales;
    let number = |units: i64, scale| Decimal {
        units: units.into(),
        scale,
    };
    let wide = |column: usize| wide_numbers(&columns[column], scales[column], arena);
    // Each case gets a loop of its own.
    match narrow[..] {
        [Some(xs)] => add_rows(appender, writer, columns, |row| [number(xs[row], x_scale)]),
        [Some(xs), Some(ys)] => add_rows(appender, writer, columns, |row| {
            [number(xs[row], x_scale), number(ys[row], y_scale)]
        }),
        [_] => {
            let xs = wide(0);
            add_rows(appender, writer, columns, |row| [xs[row]]);
        }
        _ => {
            let xs = wide(0);
            let ys = wide(1);
            add_rows(appender, writer, columns, |row| [xs[row], ys[row]]);
        }
    }
}

fn largest_scale(column: &Column) -> u8 {
    match column.values {
        Values::Fixed(_, scale) => scale,
        Values::Decimal(numbers) => numbers.iter().map(|number| number.scale).max().unwrap_or(0),
        _ => unreachable!("the plan converted it to a number"),
    }
}

/// The units at `scale`, if all fit 64 bits.
fn narrow_units<'a>(column: &Column<'a>, scale: u8, arena: &'a Bump) -> Option<&'a [i64]> {
    if let Values::Fixed(units, own_scale) = column.values
        && own_scale == scale
    {
        return Some(units);
    }
    let at_scale = |number: &Decimal| {
        let factor = i64::try_from(Decimal::power_of_ten(scale - number.scale)).ok()?;
        i64::try_from(number.units).ok()?.checked_mul(factor)
    };
    let numbers = column.slice(arena).iter();
    let units = arena.alloc_slice_try_fill_iter(numbers.map(|number| at_scale(number).ok_or(())));
    Some(units.ok()?)
}

/// The numbers at `scale`, but for those that it would give too many digits.
fn wide_numbers<'a>(column: &Column<'a>, scale: u8, arena: &'a Bump) -> &'a [Decimal] {
    let at_scale = |&number: &Decimal| {
        let shared = |scale| {
            let scaled = number.with_scale(scale)?;
            (scaled.units.unsigned_abs() < MAX_SHARED_UNITS).then_some(scaled)
        };
        shared(scale)
            .or_else(|| shared(number.scale.next_multiple_of(SCALE_STEP)))
            .unwrap_or(number)
    };
    arena.alloc_slice_fill_iter(column.slice(arena).iter().map(at_scale))
}

/// The payload that has these scales, from the one at `start` back.
#[inline(always)]
fn open_record(words: &[u64], mut start: u64, scales: u16) -> Option<usize> {
    for _ in 0..OPEN_RECORDS {
        if start == 0 {
            break;
        }
        let first_word = words[start as usize];
        if first_word as u16 == scales {
            return Some(start as usize);
        }
        start = first_word >> u32::BITS;
    }
    None
}

#[inline(always)]
fn add_rows<const VALUES: usize>(
    appender: &mut Appender,
    mut writer: SummaryWriter,
    columns: &[Column],
    numbers_in: impl Fn(usize) -> [Decimal; VALUES],
) {
    let states = writer.states;
    let words = payload_words(VALUES);
    let has_gaps = columns.iter().any(|column| column.gaps.is_some());
    for (row, &state) in states.iter().enumerate() {
        if let Some(&ahead) = states.get(row + LOOKAHEAD) {
            let payload = appender.words[ahead as usize] as usize;
            for word in [0, words / 2, words - 1] {
                prefetch(appender.words, payload + word);
            }
        }
        if has_gaps && columns.iter().any(|column| column.gap(row).is_some()) {
            continue;
        }
        let numbers = numbers_in(row);
        let x = numbers[0];
        let y = numbers[VALUES - 1];
        let scales = u16::from_le_bytes([x.scale, y.scale]);
        let is_shared = x.units.unsigned_abs().max(y.units.unsigned_abs()) < MAX_SHARED_UNITS;

        let last = appender.words[state as usize];
        let start = match open_record(appender.words, last, scales) {
            Some(start) if is_shared => start,
            _ => {
                let start = writer.new_record(appender, row, words);
                appender.words[start] = last << u32::BITS | u64::from(scales);
                if is_shared {
                    appender.words[state as usize] = start as u64;
                }
                start
            }
        };
        let (header, sums) = appender.words[start..start + words].split_at_mut(HEADER_WORDS);
        let sums = sums.as_chunks_mut().0;
        header[1] += 1;
        add_to(&mut sums[0], I256::new(x.units));
        add_to(&mut sums[1], product(x.units, x.units));
        if VALUES == 2 {
            add_to(&mut sums[2], I256::new(y.units));
            add_to(&mut sums[3], product(y.units, y.units));
            add_to(&mut sums[4], product(x.units, y.units));
        }
    }
}
