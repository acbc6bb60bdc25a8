//! A record that is joined to very many rows is split as if its matches were a list.

use mrrun_core::error::Result;
use mrrun_core::value::{ColumnBuilder, List};
use mrrun_expr::Frame;
use mrrun_shuffle::Matches;

use super::{Emit, Explode, Size};
use crate::verdicts::Verdicts;

impl Explode<'_> {
    /// `counts` tells how many rows each row of `frame` is joined to.
    pub fn run_join<'a>(
        &self,
        frame: &'a Frame<'a>,
        counts: &[usize],
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        let matches: &[&[u8]] = frame.eval(self.list)?.slice(frame.arena);
        let sizes = counts.iter().zip(matches).map(|(&rows, matches)| Size {
            rows,
            row_bytes: matches.len() / rows.max(1),
        });
        let sizes = frame.arena.alloc_slice_fill_iter(sizes);
        self.carried.add_bytes(frame, sizes)?;
        self.carried.compute(frame)?;
        self.run_in_pieces(frame, sizes, verdicts, emit)
    }

    /// A row that has a gap in place of matches gets one item, with that gap.
    pub(super) fn matches_as_lists<'a>(&self, frame: &'a Frame<'a>) -> Result<&'a [List<'a>]> {
        let arena = frame.arena;
        let column = frame.eval(self.list)?;
        let mut items = ColumnBuilder::new(frame.rows, arena);
        let mut bounds = vec![0];
        for (row, &matches) in column.slice::<&[u8]>(arena).iter().enumerate() {
            match column.gap(row) {
                Some(gap) => items.push(Err(gap)),
                None => Matches::new(matches).for_each(|found| items.push(Ok(found))),
            }
            bounds.push(items.rows() as u32);
        }
        let items = &*arena.alloc(items.finish());
        let lists = bounds.windows(2).map(|pair| List {
            items,
            start: pair[0],
            end: pair[1],
        });
        Ok(arena.alloc_slice_fill_iter(lists))
    }

    /// `None` unless this is a join, and the frame's only row has matches.
    pub(super) fn matches_of_row<'a>(&self, frame: &'a Frame<'a>) -> Result<Option<Matches<'a>>> {
        if !self.is_join {
            return Ok(None);
        }
        let column = frame.eval(self.list)?;
        let matches: &[&[u8]] = column.slice(frame.arena);
        Ok(column.gap(0).is_none().then(|| Matches::new(matches[0])))
    }
}
