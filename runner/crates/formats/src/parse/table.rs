//! Splits a whole batch at once, if all its records have the same number of cells.
//!
//! One pass notes every separator, line breaks too. A column's cells then lie at a fixed stride.
//! Where a framer has masks and the wanted cells come early, [`RowHeads`] spares that pass.

use std::ops::Range;

use bumpalo::Bump;
use mrrun_core::simd::{Isa, WINDOW, Window, vectorized};
use mrrun_core::value::Column;

use super::row_heads::RowHeads;
use super::{Batch, Separators, offset_in};

/// The buffer is made large enough for this much text at a time.
const CHUNK_BYTES: usize = 4096;
/// After a batch that is no table, this many are not tried.
const PAUSED_BATCHES: u8 = 7;
/// Each further such batch doubles the pause, up to this.
const MOST_PAUSED_BATCHES: u8 = 63;

#[derive(Default)]
pub struct TableFinder {
    /// Where each cell starts, and where one more would. Longer than that needs.
    starts: Vec<u32>,
    count: usize,
    paused_batches: u8,
    /// 0 after a table.
    last_pause: u8,
    batches_without_heads: u8,
    needs_cleaning: bool,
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
        if self.paused_batches > 0 {
            self.paused_batches -= 1;
            return false;
        }
        self.last_pause = (2 * self.last_pause).clamp(PAUSED_BATCHES, MOST_PAUSED_BATCHES);
        self.paused_batches = self.last_pause;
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
        let mut count = 1;
        let mut at = 0;
        let mut blanks = 0;
        let (windows, rest) = text.as_chunks::<WINDOW>();
        for chunk in windows.chunks(CHUNK_BYTES / WINDOW) {
            let starts = self.room_after(count);
            for bytes in chunk {
                let window = isa.window(bytes);
                let found = separators(window);
                blanks |= window.at_most(b' ') & !found;
                count += note(isa, found, at, &mut starts[count..]);
                at += WINDOW;
            }
        }
        let starts = self.room_after(count);
        let window = isa.window(rest);
        let found = separators(window);
        count += note(isa, found, at, &mut starts[count..]);
        starts[count] = text.len() as u32 + 1;
        self.count = count + 1;
        self.needs_cleaning = blanks | window.at_most(b' ') & !found != 0;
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
            self.paused_batches = 0;
            self.last_pause = 0;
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
        let mut count = vectorized!(|isa| self.note_masks(isa, masks, start % WINDOW));
        // The last window may reach past the part.
        while count > 1 && self.starts[count - 1] as usize > place.len() {
            count -= 1;
        }
        self.room_after(count)[count] = place.len() as u32 + 1;
        self.count = count + 1;
    }

    /// The text starts `skew` bytes into the first window. Returns how many cells have a start.
    #[inline(always)]
    fn note_masks(&mut self, isa: impl Isa, masks: &[u64], skew: usize) -> usize {
        let Some((first, others)) = masks.split_first() else {
            return 1;
        };
        let mut count = 1 + note(isa, first >> skew, 0, &mut self.room_after(1)[1..]);
        let mut at = WINDOW - skew;
        for chunk in others.chunks(CHUNK_BYTES / WINDOW) {
            let starts = self.room_after(count);
            for &mask in chunk {
                count += note(isa, mask, at, &mut starts[count..]);
                at += WINDOW;
            }
        }
        count
    }

    #[inline(always)]
    fn room_after(&mut self, count: usize) -> &mut [u32] {
        let needed = count + CHUNK_BYTES + WINDOW;
        if self.starts.len() < needed {
            self.starts.resize(needed, 0);
        }
        &mut self.starts
    }

    /// The table, if the scan of the batch's span found one.
    pub fn table<'a>(&mut self, batch: &Batch<'a>) -> Option<Table<'_, 'a>> {
        let text = batch.span();
        let starts = &self.starts[..self.count];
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
        let room = rows * stride + cells + 1;
        self.starts.resize(self.starts.len().max(room), 0);
        let starts = &self.starts[..room];
        if !has_rows(starts, stride, cells, text, batch.records) {
            return None;
        }
        self.paused_batches = 0;
        self.last_pause = 0;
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

/// Writes the place after each separator of the window at `at`, and returns how many there are.
#[inline(always)]
fn note(isa: impl Isa, separators: u64, at: usize, starts: &mut [u32]) -> usize {
    isa.write_positions(separators, at + 1, starts)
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
