//! The group table: combines each row's values into the cells of its key's record.

use bumpalo::Bump;

use super::Record;
use super::cell::{self, CellOp, WIDE_WORDS};
use super::index::KeyIndex;
use super::record::{Appender, key_words};
use crate::error::Result;
use crate::value::{Column, Value, Values};

pub struct GroupTable {
    pub index: KeyIndex,
    /// The words of each cell in the records that the index points to.
    cell_words: usize,
}

impl GroupTable {
    pub fn new() -> Result<Self> {
        Ok(Self { index: KeyIndex::new()?, cell_words: 1 })
    }

    /// Combines each row's values into its key's record, which is made if it is new.
    pub fn add(
        &mut self,
        store: &mut Appender,
        keys: &[&[u8]],
        cells: &[(CellOp, Column)],
        arena: &Bump,
    ) -> Result<()> {
        let empty_cells = arena.alloc_slice_fill_copy(8 * WIDE_WORDS * cells.len(), 0);
        let payloads = arena.alloc_slice_fill_copy(keys.len(), 0u32);
        let new_payload = &empty_cells[..8 * self.cell_words * cells.len()];
        self.index.find_or_insert(store, keys, |_| new_payload, payloads)?;
        let mut overflowed = false;
        for (index, (op, column)) in cells.iter().enumerate() {
            for row in combine(*op, column, payloads, &mut store.words[index * self.cell_words..], self.cell_words) {
                // The merge combines records with equal keys, so a value that does not fit gets one of its own.
                let offset = store.append(Record { key: keys[row], payload: empty_cells });
                let cell = offset + 1 + key_words(keys[row].len()) + index * WIDE_WORDS;
                if let Ok(Value::Number(number)) = column.get(row) {
                    cell::write(&mut store.words[cell..cell + WIDE_WORDS], number);
                }
                overflowed = true;
            }
        }
        if overflowed && self.cell_words == 1 {
            *self = Self { cell_words: WIDE_WORDS, ..Self::new()? };
        }
        Ok(())
    }
}

/// Combines a column into one cell of each row's record. Returns the rows that do not fit.
fn combine(op: CellOp, column: &Column, payloads: &[u32], words: &mut [u64], cell_words: usize) -> Vec<usize> {
    let fits = |units: &[i64]| units.iter().fold(0, |all, units| all | (units ^ (units >> 63))) < 1 << 55;
    let narrow = match column.values {
        Values::Fixed(units, scale) if cell_words == 1 && fits(units) => Some((units, scale)),
        _ => None,
    };
    let (mut left_over, mut row) = (Vec::new(), 0);
    while row < payloads.len() {
        if let Some((units, scale)) = narrow {
            let end = column
                .gaps
                .and_then(|gaps| gaps[row..].iter().position(Option::is_some))
                .map_or(units.len(), |at| row + at);
            let (units, payloads) = (&units[row..end], &payloads[row..end]);
            // One copy of the loop for each operation.
            row += match op {
                CellOp::Count | CellOp::Sum => combine_narrow(units, scale, payloads, words, || CellOp::Sum),
                CellOp::Min => combine_narrow(units, scale, payloads, words, || CellOp::Min),
                CellOp::Max => combine_narrow(units, scale, payloads, words, || CellOp::Max),
            };
        }
        if row < payloads.len()
            && let Ok(Value::Number(number)) = column.get(row)
        {
            let cell = &mut words[payloads[row] as usize..][..cell_words];
            if op.combine(cell::read(cell), number).and_then(|combined| cell::write(cell, combined)).is_none() {
                left_over.push(row);
            }
        }
        row += 1;
    }
    left_over
}

/// Returns how many rows it got through.
#[inline(never)]
fn combine_narrow(units: &[i64], scale: u8, payloads: &[u32], words: &mut [u64], op: impl Fn() -> CellOp) -> usize {
    for (row, (&units, &payload)) in units.iter().zip(payloads).enumerate() {
        let cell = &mut words[payload as usize];
        match op().combine_narrow(*cell as i64, cell::narrow(units, scale)) {
            Some(combined) => *cell = combined as u64,
            None => return row,
        }
    }
    units.len()
}
