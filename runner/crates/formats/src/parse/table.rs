//! Splits a whole batch at once, if all its records have the same number of cells.
//!
//! One pass notes every separator, line breaks too. A column's cells then lie at a fixed stride.
//! Where a framer has masks and the wanted cells come early, [`RowHeads`] spares that pass.

use std::ops::Range;

use bumpalo::Bump;
use mrrun_core::simd::{CHUNK_BYTES, CHUNK_WINDOWS, Isa, Positions, WINDOW, Window, fill_masks};
use mrrun_core::value::Column;

use super::row_heads::RowHeads;
use super::{Batch, Separators, offset_in};

/// After a batch that is no table, this many are not tried.
const PAUSED_BATCHES: u8 = 7;
/// Each further such batch doubles the pause, up to this.
const MOST_PAUSED_BATCHES: u8 = 63;

#[derive(Default)]
pub struct TableFinder {
    /// Where each cell starts, and where one more would.
    starts: Positions,
    pause: Pause,
    batches_without_heads: u8,
    needs_cleaning: bool,
}

/// In batches. A table ends it.
#[derive(Default)]
struct Pause {
    length: u8,
    left: u8,
}

pub struct Table<'f, 'a> {
    places: Places<'f, 'a>,
    /// In each row.
    pub cells: usize,
    /// If not, no cell needs trimming, nor has quotes.
    pub needs_cleaning: bool,
}

/// Where a table's cells are.
enum Places<'f, 'a> {
    Heads(RowHeads<'a>),
    Starts {
        text: &'a [u8],
        starts: &'f [u32],
        /// More than the cells of a row where a line end has two bytes.
        stride: usize,
        rows: usize,
    },
}

impl TableFinder {
    /// Whether this batch is worth a try. If so, `table` must follow.
    pub fn is_due(&mut self) -> bool {
        if self.pause.left > 0 {
            self.pause.left -= 1;
            return false;
        }
        self.pause.length = (2 * self.pause.length).clamp(PAUSED_BATCHES, MOST_PAUSED_BATCHES);
        self.pause.left = self.pause.length;
        true
    }

    /// Notes the delimiters and line breaks that `separators` marks.
    #[inline(always)]
    pub fn scan<I: Isa>(
        &mut self,
        isa: I,
        text: &[u8],
        mut separators: impl FnMut(Window<I>) -> u64,
    ) {
        let mut blanks = 0;
        let mut masks = [0; CHUNK_WINDOWS];
        self.starts.clear();
        self.starts.push(0);
        for (start, chunk) in (0..).step_by(CHUNK_BYTES).zip(text.chunks(CHUNK_BYTES)) {
            let masks = fill_masks(
                isa,
                chunk,
                &mut masks,
                #[inline(always)]
                |window| {
                    let found = separators(window);
                    blanks |= window.at_most(b' ') & !found;
                    found
                },
            );
            self.starts.add(masks, start + 1);
        }
        self.starts.push(text.len() as u32 + 1);
        self.needs_cleaning = blanks != 0;
    }

    /// The table, if there is one, from the work that a framer has done. `reach` is told how many
    /// cells a row has, and gives how many of them are read, from the first on.
    pub fn take_over<'a>(
        &mut self,
        separators: &Separators,
        batch: &Batch<'a>,
        reach: impl Fn(usize) -> usize,
    ) -> Option<Table<'_, 'a>> {
        let start = offset_in(batch.block, batch.records.first()?);
        let place = start..start + batch.span().len();
        let covered = &separators.covered;
        if place.start < covered.start || place.end > covered.end {
            return None;
        }
        self.needs_cleaning = !separators.are_cells_plain;
        if self.batches_without_heads > 0 {
            self.batches_without_heads -= 1;
        } else if let Some(heads) = RowHeads::find(separators, batch, reach) {
            self.pause = Pause::default();
            return Some(Table {
                places: Places::Heads(heads),
                cells: heads.cells,
                needs_cleaning: self.needs_cleaning,
            });
        } else {
            self.batches_without_heads = PAUSED_BATCHES;
        }
        self.note_separators(separators, place);
        self.table(batch)
    }

    /// As `scan`, for the part of a block that is at `place`.
    fn note_separators(&mut self, separators: &Separators, place: Range<usize>) {
        let covered = &separators.covered;
        let start = place.start - covered.start;
        let end = place.end - covered.start;
        let masks = &separators.masks[start / WINDOW..end.div_ceil(WINDOW)];
        self.starts.clear();
        self.starts.push(0);
        if let Some((first, others)) = masks.split_first() {
            let skew = start % WINDOW;
            self.starts.add(&[first >> skew], 1);
            self.starts.add(others, (WINDOW - skew + 1) as u32);
        }
        // The last window may reach past the part.
        let is_within = |&start: &u32| start as usize <= place.len();
        self.starts.truncate(self.starts.partition_point(is_within));
        self.starts.push(place.len() as u32 + 1);
    }

    /// The table, if the scan of the batch's span found one.
    pub fn table<'a>(&mut self, batch: &Batch<'a>) -> Option<Table<'_, 'a>> {
        let text = batch.span();
        let starts = &*self.starts;
        let starts_before = |end: usize| starts.partition_point(|&start| (start as usize) < end);
        let cells = starts_before(batch.records.first()?.len() + 1);
        let stride = match batch.records.get(1) {
            Some(second) => starts_before(offset_in(text, second)),
            None => cells,
        };
        let rows = batch.records.len();
        if stride > cells + 1 || starts.len() != (rows - 1) * stride + cells + 1 {
            return None;
        }
        // So the last row has a whole stride too.
        (0..stride).for_each(|_| self.starts.push(0));
        let starts = &*self.starts;
        if !has_rows(starts, stride, cells, text, batch.records) {
            return None;
        }
        self.pause = Pause::default();
        Some(Table {
            places: Places::Starts {
                text,
                starts,
                stride,
                rows,
            },
            cells,
            needs_cleaning: self.needs_cleaning,
        })
    }
}

/// Whether each record starts and ends where its row does.
#[inline(never)]
fn has_rows(starts: &[u32], stride: usize, cells: usize, text: &[u8], records: &[&[u8]]) -> bool {
    let rows = starts
        .chunks_exact(stride)
        .zip(starts[cells..].chunks_exact(stride));
    let mut differences = 0;
    for ((first, after), record) in rows.zip(records) {
        let start = offset_in(text, record) as u32;
        differences |= (first[0] ^ start) | (after[0] ^ (start + record.len() as u32 + 1));
    }
    differences == 0
}

impl<'a> Table<'_, 'a> {
    /// Whether it takes just this many line breaks to part the rows.
    pub fn has_line_breaks(&self, count: usize) -> bool {
        match self.places {
            Places::Starts { stride, rows, .. } => count == (rows - 1) * (stride - self.cells + 1),
            Places::Heads(_) => false,
        }
    }

    /// The cells at `index`, which is less than `cells`, each as `clean` gives it.
    #[inline(always)]
    pub fn column_with(
        &self,
        index: usize,
        arena: &'a Bump,
        clean: impl Fn(&'a [u8]) -> &'a [u8],
    ) -> Column<'a> {
        let cells = match self.places {
            Places::Heads(heads) => heads.cells_at(index, arena, clean),
            Places::Starts {
                text,
                starts,
                stride,
                rows,
            } => {
                let afters = &starts[index + 1..];
                let starts = &starts[index..][..afters.len()];
                arena.alloc_slice_fill_with(
                    rows,
                    #[inline(always)]
                    move |row| {
                        let start = starts[row * stride] as usize;
                        clean(&text[start..afters[row * stride] as usize - 1])
                    },
                )
            }
        };
        Column::of(cells, arena)
    }

    /// The cells as they are.
    #[inline(never)]
    pub fn column(&self, index: usize, arena: &'a Bump) -> Column<'a> {
        self.column_with(index, arena, |cell| cell)
    }
}
