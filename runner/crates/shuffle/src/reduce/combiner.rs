//! Turns one thread's rows into records, and thins them out as each stream allows.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_core::value::{Column, Type};
use mrrun_expr::Frame;

use super::cell::{self, WIDE_WORDS};
use super::joining::join_payloads;
use super::summary::{LeadingRows, SummaryBatch, SummaryTable, leaders};
use super::table::GroupTable;
use super::top_k::TopKTable;
use super::{CellOp, Exchange, Keep, Record, RecordArena, Slot, Stream, WORD_BYTES, encode};

/// The most that a record's header and padding add to its key and payload, or a group's state to
/// its key.
const OVERHEAD_WORDS: usize = 5;

/// One stream's share of a batch.
pub struct EncodedBatch<'a> {
    keys: &'a [&'a [u8]],
    /// One for each key, or none in a stream of cells.
    payloads: &'a [&'a [u8]],
    /// One for each key in a stream that has a leading slot, and else none.
    scores: &'a [u64],
    /// In a stream of cells, the values for each cell.
    cells: Vec<(CellOp, Column<'a>)>,
}

/// Rows of a stream of cells, as plain data.
pub struct NarrowBatch<'a> {
    pub keys: &'a [&'a [u8]],
    /// A column for each cell.
    pub cells: Vec<&'a [u64]>,
}

impl<'a> NarrowBatch<'a> {
    /// The records' cells are narrow.
    pub fn of_records(records: &[Record<'a>], arena: &'a Bump) -> Self {
        let words = |record: &Record<'a>| -> &'a [u64] { bytemuck::cast_slice(record.payload) };
        let column = |cell: usize| {
            &*arena.alloc_slice_fill_iter(records.iter().map(|record| words(record)[cell]))
        };
        let cell_count = records
            .first()
            .map_or(0, |record| record.payload.len() / WORD_BYTES);
        let keys = arena.alloc_slice_fill_iter(records.iter().map(|record| record.key));
        Self {
            keys,
            cells: (0..cell_count).map(column).collect(),
        }
    }
}

/// The words that records take if none combines and no cell overflows.
pub fn likely_words(keys: &[&[u8]], payloads: &[&[u8]], cells: usize) -> usize {
    let bytes =
        |all: &[&[u8]]| vectorized!(|_isa| all.iter().map(|each| each.len()).sum::<usize>());
    (bytes(keys) + bytes(payloads)) / WORD_BYTES
        + keys.len() * (OVERHEAD_WORDS + WIDE_WORDS * cells)
}

pub fn encode_slots<'a>(slots: &[Slot], frame: &'a Frame<'a>) -> Result<&'a [&'a [u8]]> {
    let columns = slots
        .iter()
        .map(|slot| frame.eval(slot.node))
        .collect::<Result<Vec<_>>>()?;
    Ok(encode(slots, &columns, frame.rows, frame.arena))
}

fn scores<'a>(slot: &Slot, frame: &'a Frame<'a>) -> Result<&'a [u64]> {
    let column = frame.eval(slot.node)?;
    Ok(leaders::scores(&column, slot.is_descending(), frame.arena))
}

impl<'a> EncodedBatch<'a> {
    pub fn new(exchange: &Exchange, stream: &Stream, mut frame: &'a Frame<'a>) -> Result<Self> {
        if let Some(needed) = stream.needs
            && let Some(gaps) = frame.eval(needed)?.gaps
        {
            frame = frame.filter(|row| gaps[row].is_none());
        }
        let mut payloads = match &stream.keep {
            Keep::All(slots) | Keep::Joined(slots) | Keep::First(_, slots) => {
                encode_slots(slots, frame)?
            }
            Keep::Cells(_) | Keep::Summaries(_) => &[],
        };
        if let Keep::Joined(_) = stream.keep
            && let Some(joined) =
                join_payloads(encode_slots(&exchange.group, frame)?, payloads, frame.arena)
        {
            frame = frame.select(joined.first_rows);
            payloads = joined.payloads;
        }
        let mut cells = Vec::new();
        for &(op, node) in stream.cells() {
            cells.push((op, frame.eval(node)?));
        }
        let scores = match stream.leading_slot(exchange) {
            Some(slot) => scores(slot, frame)?,
            None => &[],
        };
        Ok(Self {
            keys: encode_slots(&stream.key, frame)?,
            payloads,
            scores,
            cells,
        })
    }

    /// The keys of a stream of cells, with no value in any cell.
    pub fn without_values(stream: &Stream, frame: &'a Frame<'a>) -> Result<Self> {
        let nulls = Column::nulls(&Type::Number, frame.rows, frame.arena);
        Ok(Self {
            keys: encode_slots(&stream.key, frame)?,
            payloads: &[],
            scores: &[],
            cells: stream.cells().iter().map(|&(op, _)| (op, nulls)).collect(),
        })
    }

    pub fn of_narrow(
        stream: &Stream,
        NarrowBatch { keys, cells }: NarrowBatch<'a>,
        arena: &'a Bump,
    ) -> Self {
        let cells = stream
            .cells()
            .iter()
            .zip(cells)
            .map(|(&(op, _), cells)| (op, cell::column(cells, &[], arena)));
        Self {
            keys,
            payloads: &[],
            scores: &[],
            cells: cells.collect(),
        }
    }

    /// `None` if a value does not fit a narrow cell.
    pub fn narrowed(&self, arena: &'a Bump) -> Option<NarrowBatch<'a>> {
        let cells = self
            .cells
            .iter()
            .map(|(_, column)| cell::narrow_cells(column, arena));
        Some(NarrowBatch {
            keys: self.keys,
            cells: cells.collect::<Option<_>>()?,
        })
    }

    pub fn rows(&self) -> usize {
        self.keys.len()
    }

    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let cells = self
            .cells
            .iter()
            .map(|(op, column)| (*op, column.slice_rows(rows.clone())))
            .collect();
        Self {
            keys: &self.keys[rows.clone()],
            payloads: self.payloads.get(rows.clone()).unwrap_or_default(),
            scores: self.scores.get(rows).unwrap_or_default(),
            cells,
        }
    }

    pub fn room(&self) -> Room {
        let likely_words = likely_words(self.keys, self.payloads, self.cells.len());
        Room {
            rows: self.rows(),
            likely_words,
            // Each cell that overflows takes a record of its own, and so may each group of rows.
            max_words: likely_words * (1 + self.cells.len().max(1)),
        }
    }
}

/// What some rows need of a combiner.
#[derive(Clone, Copy)]
pub struct Room {
    pub rows: usize,
    /// Of memory.
    pub likely_words: usize,
    /// Of the arena's capacity.
    pub max_words: usize,
}

/// What finds a stream's earlier records, so that a new one can be combined with them.
enum StreamIndex {
    None,
    TopK(TopKTable),
    Groups(GroupTable),
    Summaries(SummaryTable),
}

pub struct Combiner {
    pub record_arena: RecordArena,
    /// One for each stream.
    indexes: Vec<StreamIndex>,
}

impl Combiner {
    pub fn new(exchange: &Exchange, record_arena: RecordArena) -> Result<Self> {
        let index = |stream: &Stream| {
            Ok(match stream.keep {
                Keep::All(_) | Keep::Joined(_) => StreamIndex::None,
                Keep::First(limit, _) => StreamIndex::TopK(TopKTable::new(limit.max(1))?),
                Keep::Cells(_) => StreamIndex::Groups(GroupTable::new()?),
                Keep::Summaries(ref summaries) => {
                    StreamIndex::Summaries(SummaryTable::new(summaries.len())?)
                }
            })
        };
        Ok(Self {
            record_arena,
            indexes: exchange.streams.iter().map(index).collect::<Result<_>>()?,
        })
    }

    /// The most memory taken while this many rows are added and the arena is then sorted, apart
    /// from the new records.
    pub fn peak_bytes(&self, more_rows: usize) -> usize {
        let indexes = self.indexes.iter().map(|index| match index {
            StreamIndex::None => 0,
            StreamIndex::TopK(table) => table.peak_bytes(more_rows),
            StreamIndex::Groups(table) => table.index.peak_bytes(more_rows),
            StreamIndex::Summaries(table) => table.index.peak_bytes(more_rows),
        });
        let index_bytes: usize = indexes.sum();
        let sort_bytes = RecordArena::SORT_BYTES * (self.record_arena.records() + more_rows);
        // The indexes are dropped before the sort.
        WORD_BYTES * self.record_arena.words().len() + index_bytes.max(sort_bytes)
    }

    /// Whether no two records have the same key, and all cells are narrow.
    pub fn has_unique_keys(&self) -> bool {
        let is_unique = |index: &StreamIndex| matches!(index, StreamIndex::Groups(table) if table.has_unique_keys());
        self.indexes.iter().all(is_unique)
    }

    /// Whether this is a stream of cells that has `least` keys, and is on its way to more than
    /// `many` keys.
    pub fn expects_keys(&mut self, stream: usize, least: usize, many: usize) -> bool {
        match &mut self.indexes[stream] {
            StreamIndex::Groups(table) => table.expects_keys(least, many),
            StreamIndex::None | StreamIndex::TopK(_) | StreamIndex::Summaries(_) => false,
        }
    }

    /// In an exchange that keeps each group's first rows, drops those that surely come too late.
    /// That spares encoding them.
    pub fn contenders<'a>(
        &self,
        exchange: &Exchange,
        frame: &'a Frame<'a>,
    ) -> Result<&'a Frame<'a>> {
        let (StreamIndex::TopK(table), Some(slot)) =
            (&self.indexes[0], exchange.streams[0].leading_slot(exchange))
        else {
            return Ok(frame);
        };
        let groups = encode_slots(&exchange.group, frame)?;
        let words = self.record_arena.words();
        let rows = table.contenders(words, groups, scores(slot, frame)?, frame.arena);
        Ok(frame.keep_only(rows))
    }

    /// As `add`, for a stream of summaries.
    pub fn summarize(
        &mut self,
        stream: usize,
        batch: &SummaryBatch,
        leading_rows: &mut LeadingRows,
        arena: &Bump,
    ) -> Result<()> {
        let StreamIndex::Summaries(table) = &mut self.indexes[stream] else {
            unreachable!("the batch is of this stream")
        };
        table.add(
            &mut self.record_arena.appender(),
            batch,
            leading_rows,
            arena,
        )
    }

    /// The arena must have the batch's `room`.
    pub fn add(
        &mut self,
        exchange: &Exchange,
        stream: usize,
        batch: &EncodedBatch,
        arena: &Bump,
    ) -> Result<()> {
        let mut appender = self.record_arena.appender();
        let records = batch
            .keys
            .iter()
            .zip(batch.payloads)
            .map(|(&key, &payload)| Record { key, payload });
        match &mut self.indexes[stream] {
            StreamIndex::None => {
                for record in records {
                    appender.append(record);
                }
            }
            StreamIndex::TopK(table) => {
                let groups = arena
                    .alloc_slice_fill_iter(batch.keys.iter().map(|key| exchange.group_of(key)));
                let scores = batch.scores.iter().copied().chain(std::iter::repeat(0));
                table.add(&mut appender, groups, records.zip(scores), arena)?;
            }
            StreamIndex::Groups(table) => {
                table.add(&mut appender, batch.keys, &batch.cells, arena)?
            }
            StreamIndex::Summaries(_) => unreachable!("these take a `SummaryBatch`"),
        }
        Ok(())
    }
}
