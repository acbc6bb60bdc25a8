//! Explodes one record that is larger than a piece.
//!
//! A bad record leaves no row, and its last row may be the one that is bad. So its pieces first go
//! through the operators on *trial*, which ends before anything is accepted.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, ColumnBuilder, Gap, List};
use mrrun_expr::{Frame, NodeId};

use super::{Emit, Explode, PIECE_BYTES, Size, pieces};
use crate::verdicts::Verdicts;

/// What the pieces of a split record share, on one way through the operators.
pub struct SplitRecord {
    pub is_trial: bool,
    /// The rows so far, by the node that an operator supplies.
    rows: RefCell<HashMap<NodeId, usize>>,
}

impl SplitRecord {
    pub fn new(is_trial: bool) -> Self {
        Self {
            is_trial,
            rows: RefCell::default(),
        }
    }

    /// Returns how many that makes.
    pub fn count_rows(&self, node: NodeId, more: usize) -> usize {
        let mut rows = self.rows.borrow_mut();
        let count = rows.entry(node).or_default();
        *count += more;
        *count
    }
}

impl Explode<'_> {
    /// `frame` has the rows of the verdicts' only record.
    pub(super) fn split<'a>(
        &self,
        frame: &'a Frame<'a>,
        sizes: &[Size],
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        if verdicts.is_split() {
            return self.emit_pieces(frame, sizes, verdicts, emit);
        }
        // With several rows, the list of a later one may have a fault.
        let needs_trial = self.may_reject || (self.precedes_accept && frame.rows > 1);
        if needs_trial && frame.counts_calls() {
            // A plugin would see each row twice.
            frame
                .memory()
                .reserve(sizes.iter().map(Size::bytes).sum())?;
            let lists = self.lists(frame, verdicts)?;
            return self.emit_lists(frame, lists, verdicts, emit);
        }
        let mut pass = |is_trial| {
            verdicts.with_split(SplitRecord::new(is_trial), |verdicts| {
                self.emit_pieces(frame, sizes, verdicts, emit)
            })
        };
        if needs_trial {
            pass(true)?;
        }
        pass(false)
    }

    /// Stops once the record is bad.
    fn emit_pieces<'a>(
        &self,
        frame: &'a Frame<'a>,
        sizes: &[Size],
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        let mut scratch = Bump::new();
        let single_rows = (0..frame.rows).map(|row| row..row + 1);
        for (rows, bytes) in pieces(single_rows, |row| sizes[row].bytes(), PIECE_BYTES) {
            if verdicts.has_rejections() {
                break;
            }
            scratch.reset();
            let size = sizes[rows.start];
            verdicts.with_piece(frame, rows, &scratch, |piece, verdicts| {
                if bytes > PIECE_BYTES {
                    return self.emit_parts_of_list(piece, size, verdicts, emit);
                }
                let lists = self.lists(piece, verdicts)?;
                self.emit_lists(piece, lists, verdicts, emit)
            })?;
        }
        Ok(())
    }

    /// `frame` has one row.
    fn emit_parts_of_list<'a>(
        &self,
        frame: &'a Frame<'a>,
        size: Size,
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        let part_rows = (PIECE_BYTES / size.row_bytes).max(1);
        if self.matches_of_row(frame)?.is_some() || frame.can_give_items(self.list) {
            return self.emit_found_items(frame, part_rows, verdicts, emit);
        }
        let list = self.lists(frame, verdicts)?[0];
        let mut scratch = Bump::new();
        for start in (list.start..list.end).step_by(part_rows) {
            let end = list.end.min(start + part_rows as u32);
            scratch.reset();
            let part = List { start, end, ..list };
            self.emit_part(frame, part, &scratch, verdicts, emit)?;
        }
        Ok(())
    }

    /// For a list that has not been made.
    fn emit_found_items<'a>(
        &self,
        frame: &'a Frame<'a>,
        part_rows: usize,
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        let mut scratch = Bump::new();
        let mut flush = |found: &mut FoundItems| {
            scratch.reset();
            frame.memory().reserve_briefly(found.text.len())?;
            let part = List::whole(found.column(&scratch), &scratch);
            self.emit_part(frame, part, &scratch, verdicts, emit)?;
            found.text.clear();
            found.ranges.clear();
            Ok(())
        };
        let mut found = FoundItems::default();
        let mut outcome = Ok(());
        let mut take = |item: Option<&[u8]>| {
            if outcome.is_err() {
                return;
            }
            found.push(item);
            if found.ranges.len() == part_rows || found.text.len() > PIECE_BYTES {
                outcome = flush(&mut found);
            }
        };
        match self.matches_of_row(frame)? {
            Some(matches) => matches.for_each(|row| take(Some(row))),
            None => frame.for_each_item(self.list, 0, &mut take)?,
        }
        outcome?;
        flush(&mut found)
    }

    fn emit_part<'a: 'p, 'p>(
        &self,
        frame: &'a Frame<'a>,
        part: List<'p>,
        arena: &'p Bump,
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        if verdicts.has_rejections() {
            return Ok(());
        }
        verdicts.with_piece(frame, 0..1, arena, |piece, verdicts| {
            self.emit_lists(piece, &[part], verdicts, emit)
        })
    }
}

/// Copies of items, which last only while they are given.
#[derive(Default)]
struct FoundItems {
    text: Vec<u8>,
    /// `None` for an item that is null.
    ranges: Vec<Option<Range<usize>>>,
}

impl FoundItems {
    fn push(&mut self, item: Option<&[u8]>) {
        let start = self.text.len();
        self.text.extend_from_slice(item.unwrap_or_default());
        self.ranges.push(item.map(|_| start..self.text.len()));
    }

    fn column<'a>(&'a self, arena: &'a Bump) -> Column<'a> {
        let mut column = ColumnBuilder::new(self.ranges.len(), arena);
        for range in &self.ranges {
            column.push(match range {
                Some(range) => Ok(&self.text[range.clone()]),
                None => Err(Gap::Null),
            });
        }
        column.finish()
    }
}
