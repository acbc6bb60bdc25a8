//! The operator that gives a row for each of a lookup's matches.

use mrrun_core::error::Result;
use mrrun_core::value::{Column, ColumnBuilder};
use mrrun_expr::{Frame, NodeId};
use mrrun_shuffle::Matches;

use crate::explode::{Emit, Explode, MAX_ROWS_PER_RECORD, pieces};
use crate::verdicts::Verdicts;

/// A batch that is joined to more rows than this is taken in pieces.
const PIECE_ROWS: usize = 1 << 12;

pub struct Join<'j> {
    /// Lists of the table's rows. A row that has a gap here stays one row, with that gap.
    pub matches: NodeId,
    /// The input node for the table's row.
    pub row: NodeId,
    /// For a record that has more matches than a piece holds.
    pub splitter: &'j Explode<'j>,
}

impl Join<'_> {
    pub fn run<'a>(
        &self,
        frame: &'a Frame<'a>,
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        let matches = frame.eval(self.matches)?;
        let lists: &[&[u8]] = matches.slice(frame.arena);
        let counts = frame
            .arena
            .alloc_slice_fill_with(frame.rows, |row| match matches.gap(row) {
                Some(_) => 1,
                None => Matches::new(lists[row]).len(),
            });
        let total = counts.iter().sum();
        if total <= PIECE_ROWS {
            return emit(self.joined(frame, matches, total), verdicts);
        }

        let records = verdicts.row_records(frame);
        let mut scratch = bumpalo::Bump::new();
        let spans = verdicts.rows_by_record(frame);
        for (rows, count) in pieces(spans, |row| counts[row], PIECE_ROWS) {
            if count > MAX_ROWS_PER_RECORD {
                let reason =
                    || format!("the record is joined to more than {MAX_ROWS_PER_RECORD} rows");
                verdicts.report_fault(records.of_row(rows.start), reason)?;
                continue;
            }
            // Otherwise the batch's arena would grow with all the rows that it is joined to.
            scratch.reset();
            verdicts.with_piece(frame, rows.clone(), &scratch, |piece, verdicts| {
                if count > PIECE_ROWS {
                    return self.splitter.run_join(piece, &counts[rows], verdicts, emit);
                }
                emit(
                    self.joined(piece, matches.slice_rows(rows), count),
                    verdicts,
                )
            })?;
        }
        Ok(())
    }

    fn joined<'a>(&self, frame: &'a Frame<'a>, matches: Column<'a>, count: usize) -> &'a Frame<'a> {
        let lists: &[&[u8]] = matches.slice(frame.arena);
        let parents = frame.arena.alloc_slice_fill_copy(count, 0);
        let mut table_rows = ColumnBuilder::new(count, frame.arena);
        for (parent, list) in lists.iter().enumerate() {
            let first = table_rows.rows();
            match matches.gap(parent) {
                Some(gap) => table_rows.push(Err(gap)),
                None => Matches::new(list).for_each(|row| table_rows.push(Ok(row))),
            }
            parents[first..table_rows.rows()].fill(parent as u32);
        }
        let joined = frame.fan_out(parents);
        joined.set(self.row, table_rows.finish());
        joined
    }
}
