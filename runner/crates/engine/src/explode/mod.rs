//! The operator that gives a row for each item of a list.
//!
//! Most batches explode at once. A larger one goes on in *pieces* of whole records, each in an
//! arena of its own, and a record that is larger than a piece is *split*.

mod carried;
mod matches;
mod split;

use std::ops::Range;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, List, Type, Values};
use mrrun_expr::{Frame, NodeId, Program};

use crate::Operator;
use crate::verdicts::Verdicts;
use carried::Carried;

pub use split::SplitRecord;

/// About how much the rows that go on at once may take, in the operators and the sink.
const PIECE_BYTES: usize = 2 << 20;
pub const MAX_ROWS_PER_RECORD: usize = 10_000_000;
/// The items of a list up to this length are few, however long each is.
const SHORT_LIST: usize = 16;

/// Takes the new rows. Each frame has all the rows of the records that it has any of, unless the
/// verdicts are those of a split record.
pub type Emit<'e> = dyn for<'p> FnMut(&'p Frame<'p>, &mut Verdicts<'p, '_>) -> Result<()> + 'e;

pub struct Explode<'e> {
    list: NodeId,
    item: NodeId,
    item_type: &'e Type,
    carried: Carried,
    /// Whether a fault makes a record bad, and does not fail the run.
    precedes_accept: bool,
    /// Whether a later operator may find one.
    may_reject: bool,
    /// If so, `list` has a lookup's matches, and `item` is the table's row.
    is_join: bool,
}

/// What one row explodes into.
#[derive(Clone, Copy)]
struct Size {
    rows: usize,
    /// For each of them.
    row_bytes: usize,
}

impl Size {
    #[inline]
    fn bytes(&self) -> usize {
        self.rows * self.row_bytes
    }
}

impl<'e> Explode<'e> {
    /// One for each explode and join among `operators`, which check every node that their sink
    /// reads.
    pub fn all_in(operators: &[Operator], program: &'e Program) -> Vec<Self> {
        let mut explodes = Vec::new();
        for (index, &operator) in operators.iter().enumerate() {
            if let Operator::Explode { list, item }
            | Operator::Join {
                matches: list,
                row: item,
            } = operator
            {
                let later = &operators[index + 1..];
                explodes.push(Self {
                    list,
                    item,
                    item_type: &program[item].signature.kind,
                    carried: Carried::new(item, later, program),
                    precedes_accept: later.contains(&Operator::Accept),
                    may_reject: may_reject(list, item, later, program),
                    is_join: matches!(operator, Operator::Join { .. }),
                });
            }
        }
        explodes
    }

    pub fn of_item(all: &[Self], item: NodeId) -> &Self {
        let found = all.iter().find(|explode| explode.item == item);
        found.expect("each explode has been planned")
    }

    pub fn run<'a>(
        &self,
        frame: &'a Frame<'a>,
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        self.carried.prepare(frame)?;
        let sizes = if frame.has_long_list(self.list)? {
            self.count_items(frame, verdicts)?
        } else {
            let lists = self.lists(frame, verdicts)?;
            let sizes = frame
                .arena
                .alloc_slice_fill_iter(lists.iter().map(size_of_list));
            self.carried.add_bytes(frame, sizes)?;
            if sizes.iter().map(Size::bytes).sum::<usize>() <= PIECE_BYTES {
                let rows = sizes.iter().map(|size| size.rows).sum();
                // Only a split record can pass the limit with so few.
                if verdicts.is_split() && !self.admit(0, rows, verdicts)? {
                    return Ok(());
                }
                return self.emit_lists(frame, lists, verdicts, emit);
            }
            sizes
        };
        self.carried.compute(frame)?;
        // In the copy, each row's record is at hand, and is not worked out again for each piece.
        verdicts.with_piece(frame, 0..frame.rows, &Bump::new(), |frame, verdicts| {
            self.run_in_pieces(frame, sizes, verdicts, emit)
        })
    }

    fn lists<'a>(
        &self,
        frame: &'a Frame<'a>,
        verdicts: &mut Verdicts<'a, '_>,
    ) -> Result<&'a [List<'a>]> {
        if self.is_join {
            return self.matches_as_lists(frame);
        }
        let column = verdicts.check(frame, self.list)?;
        Ok(with_gaps_empty(column, frame.arena))
    }

    /// The sizes of lists that are not made. A record's count stops once it is past the limit.
    fn count_items<'a>(
        &self,
        frame: &'a Frame<'a>,
        verdicts: &Verdicts<'a, '_>,
    ) -> Result<&'a mut [Size]> {
        let sizes = frame
            .arena
            .alloc_slice_fill_copy(frame.rows, size_of_items(0, 0, 0));
        for rows in verdicts.rows_by_record(frame) {
            let mut total = 0;
            for row in rows {
                if total <= MAX_ROWS_PER_RECORD {
                    sizes[row] = counted_size(frame, self.list, row)?;
                    total += sizes[row].rows;
                }
            }
        }
        self.carried.add_bytes(frame, sizes)?;
        Ok(sizes)
    }

    /// False, and the record is bad, if `rows` more are too many for it.
    fn admit(&self, record: usize, rows: usize, verdicts: &mut Verdicts) -> Result<bool> {
        if verdicts.count_rows(self.item, rows) <= MAX_ROWS_PER_RECORD {
            return Ok(true);
        }
        let reason = || format!("the record explodes into more than {MAX_ROWS_PER_RECORD} rows");
        verdicts.report_fault(record, reason)?;
        Ok(false)
    }

    fn run_in_pieces<'a>(
        &self,
        frame: &'a Frame<'a>,
        sizes: &[Size],
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        let mut scratch = Bump::new();
        let records = verdicts.rows_by_record(frame);
        for (rows, bytes) in pieces(records, |row| sizes[row].bytes(), PIECE_BYTES) {
            scratch.reset();
            let sizes = &sizes[rows.clone()];
            verdicts.with_piece(frame, rows, &scratch, |piece, verdicts| {
                let rows = sizes.iter().map(|size| size.rows).sum();
                if !self.admit(0, rows, verdicts)? {
                    return Ok(());
                }
                if bytes > PIECE_BYTES {
                    let outcome = self.split(piece, sizes, verdicts, emit);
                    return outcome.inspect_err(|error| piece.blame_for(error));
                }
                let lists = self.lists(piece, verdicts)?;
                self.emit_lists(piece, lists, verdicts, emit)
            })?;
        }
        Ok(())
    }

    /// `lists` has one for each row of `frame`.
    fn emit_lists<'a>(
        &self,
        frame: &'a Frame<'a>,
        lists: &[List<'a>],
        verdicts: &mut Verdicts<'a, '_>,
        emit: &mut Emit,
    ) -> Result<()> {
        let item_count = lists.iter().map(|list| list.iter().len()).sum();
        let exploded = frame.fan_out(parent_rows(lists, item_count, frame.arena));
        exploded.set(self.item, self.items(lists, item_count, frame.arena));
        emit(exploded, verdicts)
    }

    /// Lists that follow one another in one column need no copy.
    fn items<'a>(&self, lists: &[List<'a>], item_count: usize, arena: &'a Bump) -> Column<'a> {
        let are_adjacent = |pair: &[List]| {
            std::ptr::eq(pair[0].items, pair[1].items) && pair[0].end == pair[1].start
        };
        if item_count > 0 && lists.windows(2).all(are_adjacent) {
            let start = lists[0].start as usize;
            return lists[0].items.slice_rows(start..start + item_count);
        }
        Column::collect(
            self.item_type,
            lists.iter().flat_map(|list| list.iter()),
            arena,
        )
    }
}

/// The column's lists, where a row that has no value has an empty one.
fn with_gaps_empty<'a>(column: Column<'a>, arena: &'a Bump) -> &'a [List<'a>] {
    let lists = column.slice::<List>(arena);
    let Some(gaps) = column.gaps else {
        return lists;
    };
    let lists = arena.alloc_slice_copy(lists);
    for (list, gap) in lists.iter_mut().zip(gaps) {
        if gap.is_some() {
            list.end = list.start;
        }
    }
    lists
}

/// For each item of each list, the list's row.
fn parent_rows<'a>(lists: &[List], item_count: usize, arena: &'a Bump) -> &'a [u32] {
    // Most lists are short, and filling a fixed length for those saves a mispredicted loop.
    let rows = arena.alloc_slice_fill_copy(item_count + SHORT_LIST, 0);
    let mut filled = 0;
    for (list, row) in lists.iter().zip(0..) {
        let length = list.iter().len();
        if length <= SHORT_LIST {
            rows[filled..filled + SHORT_LIST].fill(row);
        } else {
            rows[filled..filled + length].fill(row);
        }
        filled += length;
    }
    &rows[..item_count]
}

/// Whether one of the `later` operators may make the record bad. No text that is cut from another
/// has a fault, so a job that only counts such items needs no trial.
fn may_reject(list: NodeId, item: NodeId, later: &[Operator], program: &Program) -> bool {
    let Some(accept) = later.iter().position(|&each| each == Operator::Accept) else {
        return false;
    };
    program.text_behind(list).is_none()
        || later[..accept]
            .iter()
            .any(|&each| each != Operator::Check(item))
}

/// Joins neighbouring `spans` of rows into pieces, each with the sum of its rows' weights. Only a
/// piece of one span weighs more than `most`.
pub fn pieces(
    spans: impl Iterator<Item = Range<usize>>,
    weight_of: impl Fn(usize) -> usize,
    most: usize,
) -> Vec<(Range<usize>, usize)> {
    let mut pieces: Vec<(Range<usize>, usize)> = Vec::new();
    for span in spans {
        let span_weight = span.clone().map(&weight_of).sum();
        match pieces.last_mut() {
            Some((rows, weight)) if *weight + span_weight <= most => {
                rows.end = span.end;
                *weight += span_weight;
            }
            _ => pieces.push((span, span_weight)),
        }
    }
    pieces
}

#[inline]
fn size_of_list(list: &List) -> Size {
    let rows = list.iter().len();
    match list.items.values {
        Values::Text(texts) if rows > SHORT_LIST => {
            let first = texts[list.start as usize];
            let last = texts[list.end as usize - 1];
            size_of_items(rows, first.len(), last.len())
        }
        _ => size_of_items(rows, 0, 0),
    }
}

fn counted_size<'a>(frame: &'a Frame<'a>, list: NodeId, row: usize) -> Result<Size> {
    let mut rows = 0;
    let mut first = None;
    let mut last = 0;
    frame.for_each_item(list, row, &mut |item| {
        rows += 1;
        last = item.map_or(0, <[u8]>::len);
        first.get_or_insert(last);
    })?;
    Ok(size_of_items(rows, first.unwrap_or(0), last))
}

/// Items take more than their record only if they overlap, as n-grams do, and then they are alike.
/// So the lengths of the first and the last stand for all.
#[inline]
fn size_of_items(rows: usize, first_bytes: usize, last_bytes: usize) -> Size {
    let row_bytes = if rows > SHORT_LIST {
        first_bytes.min(last_bytes)
    } else {
        0
    };
    Size { rows, row_bytes }
}
