//! Aggregates whose state for a group is more than a cell, but needs no order before the shuffle.
//!
//! All of them share one lookup of each row's group. That finds a record whose key is the bare
//! group, with one word of state for each summary. After the shuffle, that record only shows that
//! the group exists.

pub mod leaders;
pub mod moments;
pub mod numbers;

use std::ops::Range;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::Column;
use mrrun_expr::{Frame, NodeId};

use super::combiner::{Room, encode_slots};
use super::index::KeyIndex;
use super::record::{Appender, payload_distance};
use super::{Record, Slot, WORD_BYTES};

/// A `tag` follows the group in the keys of the summary's records, and tells a fold which are its.
#[derive(Clone, Debug, PartialEq)]
pub enum Summary {
    /// Every number, packed many to a record.
    Numbers { tag: u8, value: NodeId },
    /// Exact sums of the powers of one number, or of two and of their product.
    Moments { tag: u8, values: Vec<NodeId> },
    /// Makes no records. It finds the rows that may be their group's first in a later `stream`,
    /// so that the others need not be encoded.
    Leaders {
        stream: usize,
        /// As that stream has it.
        needs: NodeId,
        /// What that stream is sorted by first.
        by: NodeId,
        descending: bool,
    },
}

impl Summary {
    pub fn inputs(&self) -> Vec<NodeId> {
        match self {
            Self::Numbers { value, .. } => vec![*value],
            Self::Moments { values, .. } => values.clone(),
            Self::Leaders { needs, by, .. } => vec![*needs, *by],
        }
    }

    /// The most payload words that one row adds.
    fn max_payload_words(&self) -> usize {
        match self {
            Self::Numbers { .. } => numbers::MAX_CHUNK_WORDS,
            Self::Moments { values, .. } => moments::payload_words(values.len()),
            Self::Leaders { .. } => 0,
        }
    }
}

/// Some rows, as the summaries read them.
pub struct SummaryBatch<'s, 'a> {
    summaries: &'s [Summary],
    groups: &'a [&'a [u8]],
    /// For each summary, a column for each of its inputs.
    columns: Vec<Vec<Column<'a>>>,
    /// Where the first row stands in its frame.
    first_row: usize,
}

impl<'s, 'a> SummaryBatch<'s, 'a> {
    pub fn new(summaries: &'s [Summary], group: &[Slot], frame: &'a Frame<'a>) -> Result<Self> {
        let mut columns = Vec::new();
        for summary in summaries {
            columns.push(frame.eval_all(&summary.inputs())?.to_vec());
        }
        Ok(Self {
            summaries,
            groups: encode_slots(group, frame)?,
            columns,
            first_row: 0,
        })
    }

    /// In each slice, the rows times the summaries are about `size`.
    pub fn slices(&self, size: usize) -> impl Iterator<Item = Self> {
        let rows = self.groups.len();
        let step = size.div_ceil(self.summaries.len());
        (0..rows)
            .step_by(step)
            .map(move |start| self.slice(start..rows.min(start + step)))
    }

    fn slice(&self, rows: Range<usize>) -> Self {
        let slice = |column: &Column<'a>| column.slice_rows(rows.clone());
        let columns = self.columns.iter();
        Self {
            summaries: self.summaries,
            groups: &self.groups[rows.clone()],
            columns: columns.map(|own| own.iter().map(slice).collect()).collect(),
            first_row: self.first_row + rows.start,
        }
    }

    pub fn room(&self) -> Room {
        let rows = self.groups.len();
        let key_bytes: usize = self.groups.iter().map(|group| group.len()).sum();
        let key_words = key_bytes / WORD_BYTES + rows * Record::words_for(0, 0);
        let mut room = Room {
            rows,
            likely_words: key_words + rows * self.summaries.len(),
            max_words: key_words + rows * self.summaries.len(),
        };
        for summary in self.summaries {
            let payload_words = summary.max_payload_words();
            // A large chunk follows many small ones, so it adds little to what is held.
            room.likely_words += key_words + rows * payload_words.min(moments::payload_words(2));
            room.max_words += key_words + rows * payload_words;
        }
        room
    }
}

/// For each stream, the only rows that it needs, or `None` for all.
pub type LeadingRows = [Option<Vec<u32>>];

pub struct SummaryTable {
    pub index: KeyIndex,
    /// For each summary, the scales at which it takes moments.
    scales: Vec<[u8; 2]>,
}

impl SummaryTable {
    pub fn new(summaries: usize) -> Result<Self> {
        Ok(Self {
            index: KeyIndex::new()?,
            scales: vec![[0; 2]; summaries],
        })
    }

    pub fn add(
        &mut self,
        appender: &mut Appender,
        batch: &SummaryBatch,
        leading_rows: &mut LeadingRows,
        arena: &Bump,
    ) -> Result<()> {
        let states = arena.alloc_slice_fill_copy(batch.groups.len(), 0u32);
        let state_bytes = WORD_BYTES * batch.summaries.len();
        self.index
            .find_or_insert(appender, batch.groups, |_| state_bytes, states)?;
        for (number, summary) in batch.summaries.iter().enumerate() {
            let columns = &batch.columns[number];
            let writer = |tag| SummaryWriter {
                groups: batch.groups,
                states,
                tag,
                key: Vec::new(),
            };
            match *summary {
                Summary::Numbers { tag, .. } => numbers::add(appender, writer(tag), &columns[0]),
                Summary::Moments { tag, .. } => {
                    let scales = &mut self.scales[number];
                    moments::add(appender, writer(tag), columns, scales, arena);
                }
                Summary::Leaders {
                    stream, descending, ..
                } => {
                    let scores = leaders::scores(&columns[1], descending, arena);
                    let rows = leading_rows[stream].get_or_insert_default();
                    let leaders = leaders::find(appender.words, states, scores, &columns[0]);
                    rows.extend(leaders.map(|row| (batch.first_row + row) as u32));
                }
            }
            // The next summary's state is in the next word.
            for state in states.iter_mut() {
                *state += 1;
            }
        }
        Ok(())
    }
}

/// Where one summary keeps what it has of each row's group.
struct SummaryWriter<'w> {
    groups: &'w [&'w [u8]],
    /// For each row, the offset of the summary's word of state, which is 0 in a new group.
    states: &'w [u32],
    tag: u8,
    /// Scratch space.
    key: Vec<u8>,
}

impl SummaryWriter<'_> {
    /// Appends a record for the row's group, and returns where its payload of zeros starts.
    #[inline(never)]
    fn new_record(&mut self, appender: &mut Appender, row: usize, payload_words: usize) -> usize {
        self.key.clear();
        self.key.extend_from_slice(self.groups[row]);
        self.key.push(self.tag);
        let record = appender.append_key(&self.key, WORD_BYTES * payload_words);
        record + payload_distance(self.key.len())
    }
}
