//! Puts rows together from columns of text.

use super::{COPY_SLACK, Isa, WINDOW, copy_short, vectorized};

/// This many cells tell whether a column has short ones.
const SAMPLED_CELLS: usize = 16;

/// Columns of text, with the text that goes between them.
#[derive(Clone, Copy)]
pub struct RowJoiner<'a> {
    /// None at all, or else what stands before each column and after the last.
    pub separators: &'a [&'a [u8]],
    pub columns: &'a [&'a [&'a [u8]]],
}

impl RowJoiner<'_> {
    /// How far `write` may write past the end of the rows.
    pub const SLACK: usize = WINDOW;

    /// The bytes that these rows take.
    pub fn length(self, rows: impl ExactSizeIterator<Item = usize> + Clone) -> usize {
        let per_row: usize = self
            .separators
            .iter()
            .map(|separator| separator.len())
            .sum();
        let mut length = per_row * rows.len();
        for cells in self.columns {
            length += rows.clone().map(|row| cells[row].len()).sum::<usize>();
        }
        length
    }

    /// Writes these rows at the start of `room`, which holds their `length` and `SLACK`.
    /// `row_ended` is told each row, and where it ends.
    #[inline(always)]
    pub fn write(
        self,
        rows: impl Iterator<Item = usize>,
        room: &mut [u8],
        mut row_ended: impl FnMut(usize, usize),
    ) {
        let (opening, after_each) = match self.separators {
            [opening, after_each @ ..] => (*opening, after_each),
            [] => (&[][..], &[][..]),
        };
        let is_byte = |separator: &&[u8]| separator.len() == 1;
        if opening.is_empty() && !after_each.is_empty() && after_each.iter().all(is_byte) {
            let columns = self.columns.iter().zip(after_each);
            let columns = columns.map(|(cells, separator)| Delimited::new(cells, separator[0]));
            let columns: Vec<_> = columns.collect();
            return write_delimited(&columns, rows, room, row_ended);
        }
        // A hot loop. Each cell is copied as a whole vector, and the next overwrites the excess.
        vectorized!(|isa| {
            let room = &mut *room;
            let mut used = 0;
            for row in rows {
                if !opening.is_empty() {
                    used += isa.copy_over(opening, &mut room[used..]);
                }
                for (index, cells) in self.columns.iter().enumerate() {
                    used += isa.copy_over(cells[row], &mut room[used..]);
                    if let Some(separator) = after_each.get(index) {
                        used += isa.copy_over(separator, &mut room[used..]);
                    }
                }
                row_ended(row, used);
            }
        });
    }
}

/// A column, and the byte that follows each cell.
struct Delimited<'a> {
    cells: &'a [&'a [u8]],
    separator: u8,
    /// Cells shorter than this take a narrower copy. It is 0 where that branch would mispredict.
    short_limit: usize,
}

impl<'a> Delimited<'a> {
    fn new(cells: &'a [&'a [u8]], separator: u8) -> Self {
        let mut sample = cells.iter().take(SAMPLED_CELLS);
        let are_short = sample.all(|cell| cell.len() < COPY_SLACK);
        Self {
            cells,
            separator,
            short_limit: if are_short { COPY_SLACK } else { 0 },
        }
    }
}

/// As `RowJoiner::write`, where one byte follows each column.
#[inline(always)]
fn write_delimited(
    columns: &[Delimited],
    rows: impl Iterator<Item = usize>,
    room: &mut [u8],
    mut row_ended: impl FnMut(usize, usize),
) {
    vectorized!(|isa| {
        let room_bytes = room.len();
        let mut rest = &mut *room;
        for row in rows {
            for column in columns {
                let cell = column.cells[row];
                let length = if cell.len() < column.short_limit {
                    copy_short(isa, cell, rest)
                } else {
                    isa.copy_over(cell, rest)
                };
                rest[length] = column.separator;
                rest = &mut rest[length + 1..];
            }
            row_ended(row, room_bytes - rest.len());
        }
    });
}
