//! The group table: combines each row's values into the cells of its key's record.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::{WINDOW, places_of_true, vectorized};
use mrrun_core::value::{Column, Value, Values};

use super::cell::{self, CellOp, WIDE_WORDS};
use super::index::KeyIndex;
use super::record::{Appender, WORD_BYTES, payload_distance};

pub struct GroupTable {
    pub index: KeyIndex,
    /// The words of each cell in the records that the index points to.
    cell_words: usize,
    /// How many keys there were when `expects_keys` last judged.
    judged_keys: usize,
    /// The rows added since then.
    recent_rows: usize,
}

impl GroupTable {
    pub fn new() -> Result<Self> {
        Ok(Self {
            index: KeyIndex::new()?,
            cell_words: 1,
            judged_keys: 0,
            recent_rows: 0,
        })
    }

    /// Whether every key has one record, with narrow cells.
    pub fn has_unique_keys(&self) -> bool {
        self.cell_words == 1
    }

    /// Whether most rows still bring a new key, at a rate that points to more than `many`.
    /// It judges at `least` keys, and again each time that the keys have doubled.
    pub fn expects_keys(&mut self, least: usize, many: usize) -> bool {
        let keys = self.index.keys();
        if keys < (2 * self.judged_keys).max(least) {
            return false;
        }
        let rows = std::mem::take(&mut self.recent_rows);
        let keys_before = std::mem::replace(&mut self.judged_keys, keys);
        let hits = rows - (keys - keys_before);
        // If keys are equally likely, the share of rows that hit is the share of keys seen so far.
        // So there are about `mean_keys * rows / hits` keys in all.
        let mean_keys = keys.midpoint(keys_before);
        2 * hits < rows && mean_keys as u64 * rows as u64 > many as u64 * hits as u64
    }

    /// Combines each row's values into its key's record, which is made if it is new.
    pub fn add(
        &mut self,
        appender: &mut Appender,
        keys: &[&[u8]],
        cells: &[(CellOp, Column)],
        arena: &Bump,
    ) -> Result<()> {
        let payloads = arena.alloc_slice_fill_copy(keys.len(), 0u32);
        let payload_bytes = WORD_BYTES * self.cell_words * cells.len();
        self.index
            .find_or_insert(appender, keys, |_| payload_bytes, payloads)?;
        self.recent_rows += keys.len();
        let mut overflowed = false;
        for (index, (op, column)) in cells.iter().enumerate() {
            for row in combine(
                *op,
                column,
                payloads,
                &mut appender.words[index * self.cell_words..],
                self.cell_words,
                arena,
            ) {
                // The merge combines records with equal keys, so a value that does not fit gets one
                // of its own.
                let offset = appender.append_key(keys[row], WORD_BYTES * WIDE_WORDS * cells.len());
                let cell = offset + payload_distance(keys[row].len()) + index * WIDE_WORDS;
                if let Ok(Value::Number(number)) = column.get(row) {
                    cell::write(&mut appender.words[cell..cell + WIDE_WORDS], number);
                }
                overflowed = true;
            }
        }
        if overflowed && self.cell_words == 1 {
            *self = Self {
                cell_words: WIDE_WORDS,
                ..Self::new()?
            };
        }
        Ok(())
    }
}

/// Combines a column into one cell of each row's record. Returns the rows that do not fit.
fn combine(
    op: CellOp,
    column: &Column,
    payloads: &[u32],
    words: &mut [u64],
    cell_words: usize,
    arena: &Bump,
) -> Vec<usize> {
    let Some(gaps) = column.gaps else {
        return combine_values(op, column, payloads, words, cell_words);
    };
    // Rows with gaps are taken out first, as a branch on them would mispredict.
    let has_value = arena.alloc_slice_fill_iter(gaps.iter().map(Option::is_none));
    let rows = arena.alloc_slice_fill_copy(gaps.len() + WINDOW, 0);
    let count = vectorized!(|isa| places_of_true(isa, has_value, rows));
    let rows = &rows[..count];
    let values = Column {
        gaps: None,
        ..*column
    };
    let values = values.gather(rows, arena);
    let payloads = arena.alloc_slice_fill_iter(rows.iter().map(|&row| payloads[row as usize]));
    let left_over = combine_values(op, &values, payloads, words, cell_words);
    left_over
        .iter()
        .map(|&index| rows[index] as usize)
        .collect()
}

/// As `combine`, for a column that has no gaps.
fn combine_values(
    op: CellOp,
    column: &Column,
    payloads: &[u32],
    words: &mut [u64],
    cell_words: usize,
) -> Vec<usize> {
    let has_fast_loop = match column.values {
        Values::Fixed(units, _) => cell_words > 1 || cell::are_narrow(units),
        _ => true,
    };
    let mut left_over = Vec::new();
    let mut row = 0;
    // Rows go through a fast loop, up to one that it cannot combine. That takes the general way.
    while row < payloads.len() {
        if has_fast_loop {
            let values = column.slice_rows(row..payloads.len()).values;
            let payloads = &payloads[row..];
            // One copy of the loop for each operation.
            row += match op {
                _ if cell_words > 1 => combine_wide(values, payloads, words, op),
                CellOp::Count | CellOp::Sum => {
                    combine_narrow(values, payloads, words, || CellOp::Sum)
                }
                CellOp::Min => combine_narrow(values, payloads, words, || CellOp::Min),
                CellOp::Max => combine_narrow(values, payloads, words, || CellOp::Max),
            };
        }
        if row < payloads.len()
            && let Ok(Value::Number(number)) = column.get(row)
        {
            let cell = &mut words[payloads[row] as usize..][..cell_words];
            let combined = op.combine(cell::read(cell), number);
            let written = combined.and_then(|combined| cell::write(cell, combined));
            if written.is_none() {
                left_over.push(row);
            }
        }
        row += 1;
    }
    left_over
}

/// Returns how many rows it got through. Hot loop: out of line, it keeps all in registers.
#[inline(never)]
fn combine_narrow(
    values: Values,
    payloads: &[u32],
    words: &mut [u64],
    op: impl Fn() -> CellOp,
) -> usize {
    match values {
        Values::Fixed(units, scale) => {
            let done = combine_each(units, payloads, words, |old, &units| {
                op().combine_filled(old, units, scale)
            });
            done + combine_each(&units[done..], &payloads[done..], words, |old, &units| {
                op().combine_narrow(old, cell::narrow(units, scale))
            })
        }
        Values::Decimal(numbers) => combine_each(numbers, payloads, words, |old, &number| {
            op().combine_mixed(old, cell::try_narrow(number)?)
        }),
        _ => unreachable!("cells hold numbers"),
    }
}

/// As `combine_narrow`, for wide cells.
#[inline(never)]
fn combine_wide(values: Values, payloads: &[u32], words: &mut [u64], op: CellOp) -> usize {
    let mut combine = |payload: u32, units: i64, scale: u8| {
        op.combine_wide(words[payload as usize..].first_chunk_mut()?, units, scale)
    };
    match values {
        Values::Fixed(units, scale) => {
            let rows = units.iter().zip(payloads);
            rows.map_while(|(&units, &payload)| combine(payload, units, scale))
                .count()
        }
        Values::Decimal(numbers) => {
            let rows = numbers.iter().zip(payloads);
            rows.map_while(|(number, &payload)| {
                combine(payload, number.units.try_into().ok()?, number.scale)
            })
            .count()
        }
        _ => unreachable!("cells hold numbers"),
    }
}

#[inline(always)]
fn combine_each<T>(
    values: &[T],
    payloads: &[u32],
    words: &mut [u64],
    combine: impl Fn(i64, &T) -> Option<i64>,
) -> usize {
    for (row, (value, &payload)) in values.iter().zip(payloads).enumerate() {
        let cell = &mut words[payload as usize];
        match combine(*cell as i64, value) {
            Some(combined) => *cell = combined as u64,
            None => return row,
        }
    }
    values.len()
}
