//! Picks a percentile out of a group's numbers: by selection while they fit in memory, and else by
//! a sort that spills.

use mrrun_core::error::Result;
use mrrun_core::value::Decimal;

use super::cell;
use super::encoding::{ordered_number, take_ordered};
use super::summary::numbers::{self, WIDE};
use super::{FoldMemory, Record, WORD_BYTES};
use crate::runs::{Merger, RunBuilder, limit_fan_in};

/// Numbers that have no common scale in 64 bits go to the sorter in this many portions.
const PORTIONS: usize = 8;
/// What a word takes at worst: itself in a vector that has just doubled, and its part of a portion.
const BYTES_PER_WORD: usize = 2 * WORD_BYTES + size_of::<Decimal>() / PORTIONS;
/// The sort is given about this many words of records at a time.
const SORT_BATCH_WORDS: usize = 4096;

pub struct Percentile<'p> {
    fraction: Decimal,
    memory: FoldMemory<'p>,
    /// The used words of chunks.
    words: Vec<u64>,
    /// Has the group's earlier numbers, if there were too many. A record is a number and a count.
    sorter: Option<RunBuilder<'p>>,
    sorted_count: u64,
}

/// Where a percentile lies among sorted numbers.
#[derive(Clone, Copy)]
struct Place {
    /// How many numbers come before the one at or below it.
    rank: u64,
    /// How far it is from that one to the next: at least 0 and less than 1.
    share: Decimal,
}

impl Place {
    /// `count` is at least 1.
    fn new(fraction: Decimal, count: u64) -> Self {
        let place = Decimal {
            units: fraction.units * i128::from(count - 1),
            ..fraction
        };
        let (rank, share) = place.floor_and_fraction();
        Self {
            rank: rank as u64,
            share: Decimal {
                units: share,
                ..fraction
            },
        }
    }

    /// The number at `rank`, and the next if it matters.
    fn select<T: Ord + Copy>(self, numbers: &mut [T]) -> [T; 2] {
        let (_, &mut lower, above) = numbers.select_nth_unstable(self.rank as usize);
        if self.share.units == 0 {
            return [lower; 2];
        }
        [lower, above.iter().copied().min().unwrap_or(lower)]
    }

    /// `None` if it overflows.
    fn between(self, neighbours: [Decimal; 2]) -> Option<Decimal> {
        let [lower, upper] = neighbours.map(Decimal::normalized);
        if self.share.units == 0 {
            return Some(lower);
        }
        let distance = upper.checked_sub(lower)?;
        let between = lower.checked_add(distance.checked_mul(self.share)?)?;
        Some(between.normalized())
    }
}

impl<'p> Percentile<'p> {
    pub fn new(fraction: Decimal, memory: FoldMemory<'p>) -> Self {
        Self {
            fraction,
            memory,
            words: Vec::new(),
            sorter: None,
            sorted_count: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.sorter.is_none()
    }

    #[inline]
    pub fn add(&mut self, chunk: &[u64]) -> Result<()> {
        self.words.extend_from_slice(numbers::used_words(chunk));
        if self.words.len() * BYTES_PER_WORD > self.memory.number_bytes {
            self.move_to_sorter()?;
        }
        Ok(())
    }

    /// The result of a group that is not empty, or `None` if it overflows. It ends the group.
    pub fn take(&mut self) -> Result<Option<Decimal>> {
        if self.sorter.is_some() {
            return self.take_sorted();
        }
        let result = match self.align_in_place() {
            Some(scale) => {
                let place = Place::new(self.fraction, self.words.len() as u64);
                let units = place.select::<i64>(bytemuck::cast_slice_mut(&mut self.words));
                place.between(units.map(|units| Decimal {
                    units: units.into(),
                    scale,
                }))
            }
            None if !self.can_unpack_all() => return self.take_sorted(),
            None => {
                let mut numbers = at_one_scale(numbers::unpack(&self.words), self.words.len());
                let place = Place::new(self.fraction, numbers.len() as u64);
                place.between(place.select(&mut numbers))
            }
        };
        self.words.clear();
        Ok(result)
    }

    /// Turns the words into units of 64 bits at one scale, if all fit.
    fn align_in_place(&mut self) -> Option<u8> {
        if self.words.is_empty() {
            return None;
        }
        let mut least_byte = u8::MAX;
        let mut largest_byte = 0;
        let mut magnitudes = 0;
        for &word in &self.words {
            least_byte = least_byte.min(word as u8);
            largest_byte = largest_byte.max(word as u8);
            magnitudes |= (word as i64 >> 8).unsigned_abs();
        }
        if u64::from(largest_byte) == WIDE {
            return None;
        }
        let largest_factor = cell::power_of_ten(largest_byte - least_byte)?;
        (magnitudes as i64).checked_mul(largest_factor)?;
        for word in &mut self.words {
            let factor = Decimal::power_of_ten(largest_byte - *word as u8) as i64;
            *word = ((*word as i64 >> 8) * factor) as u64;
        }
        Some(largest_byte - 1)
    }

    fn can_unpack_all(&self) -> bool {
        self.words.len() * (BYTES_PER_WORD + size_of::<Decimal>()) <= self.memory.number_bytes
    }

    #[cold]
    fn move_to_sorter(&mut self) -> Result<()> {
        let scale = self.align_in_place();
        let memory = self.memory;
        let new_sorter = || RunBuilder::new(memory.pool, memory.spills, memory.sort_bytes());
        let sorter = self.sorter.get_or_insert_with(new_sorter);
        if let Some(scale) = scale {
            let units: &mut [i64] = bytemuck::cast_slice_mut(&mut self.words);
            self.sorted_count += add_counted(sorter, units, |units| Decimal {
                units: units.into(),
                scale,
            })?;
        } else {
            let portion = self.words.len().div_ceil(PORTIONS);
            let mut rest = numbers::unpack(&self.words);
            for _ in 0..PORTIONS {
                let mut numbers = at_one_scale(&mut rest, portion);
                self.sorted_count += add_counted(sorter, &mut numbers, |number| number)?;
            }
        }
        self.words.clear();
        Ok(())
    }

    fn take_sorted(&mut self) -> Result<Option<Decimal>> {
        self.move_to_sorter()?;
        let memory = self.memory;
        let runs = self.sorter.take().expect("it has the numbers").finish()?;
        let runs = limit_fan_in(runs, memory.sort_bytes(), memory.spills, memory.pool)?;
        let place = Place::new(self.fraction, std::mem::take(&mut self.sorted_count));
        let mut neighbours = [Decimal::ZERO; 2];
        let mut seen = 0;
        Merger::visit(&runs, memory.block_bytes, memory.pool, |mut record| {
            let first_rank = seen;
            seen += u64::from_le_bytes(bytemuck::pod_read_unaligned(record.payload));
            let ranks = first_rank..seen;
            if ranks.contains(&place.rank) {
                neighbours = [take_ordered(&mut record.key); 2];
            } else if ranks.contains(&(place.rank + 1)) {
                neighbours[1] = take_ordered(&mut record.key);
            }
            Ok(())
        })?;
        Ok(place.between(neighbours))
    }
}

/// Up to `most` numbers, at one scale as far as they can be, because that is fastest to compare.
fn at_one_scale(source: impl Iterator<Item = Decimal>, most: usize) -> Vec<Decimal> {
    let mut numbers = Vec::with_capacity(most);
    numbers.extend(source.take(most));
    let scale = numbers.iter().map(|number| number.scale).max().unwrap_or(0);
    for number in &mut numbers {
        *number = number.with_scale(scale).unwrap_or(*number);
    }
    numbers
}

/// Gives the sorter a record for each different value, and returns how many values there were.
fn add_counted<T: Ord + Copy>(
    sorter: &mut RunBuilder,
    values: &mut [T],
    to_number: impl Fn(T) -> Decimal,
) -> Result<u64> {
    values.sort_unstable();
    let mut records = Vec::new();
    for equals in values.chunk_by(T::eq) {
        let record = Record {
            key: &ordered_number(to_number(equals[0])),
            payload: &(equals.len() as u64).to_le_bytes(),
        };
        record.push_to(&mut records);
        if records.len() >= SORT_BATCH_WORDS {
            sorter.add(&records)?;
            records.clear();
        }
    }
    sorter.add(&records)?;
    Ok(values.len() as u64)
}
