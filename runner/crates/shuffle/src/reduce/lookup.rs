//! A lookup table in memory: encoded keys to encoded rows.

use std::hint::select_unpredictable;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::first_sixteen_in_order;
use mrrun_expr::Table;

use super::index::KeyIndex;
use super::match_lists::{LIST_HEAD_BYTES, MatchLists, MatchLog};
use super::record::payload_distance;
use super::{PageSupply, Record, RecordArena, Slot, WORD_BYTES, encoded_length};

/// Of a longer row, a job may well read only a part.
const MAX_PREFETCHED_BYTES: usize = 96;

/// What a key that several rows have stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Matching {
    /// There may be no such key.
    One,
    First,
    /// All its rows, as [`Matches`](super::Matches) reads them.
    All,
}

/// How a table's keys are matched.
#[derive(Clone)]
pub struct TableLayout {
    pub key: Vec<Slot>,
    pub matching: Matching,
    /// Whether the key's last slot matches the greatest value at or below the one that is sought.
    pub is_asof: bool,
}

impl TableLayout {
    /// With `is_asof`: all of a key's slots but the last.
    #[inline]
    pub fn series_of<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        &key[..encoded_length(&self.key[..self.key.len() - 1], key)]
    }
}

/// Takes a table's rows in the order of its input.
pub struct LookupTableBuilder {
    layout: TableLayout,
    /// One record for each key. It has the row, or with `Matching::All` the head of a list.
    record_arena: RecordArena,
    index: KeyIndex,
    /// Only with `Matching::All`.
    log: Option<MatchLog>,
    max_bytes: usize,
}

impl LookupTableBuilder {
    pub fn new(layout: &TableLayout, max_bytes: usize, expected_bytes: usize) -> Result<Self> {
        let max_bytes = max_bytes.min(WORD_BYTES * RecordArena::MAX_WORDS);
        let max_words = max_bytes / WORD_BYTES;
        let expected_words = expected_bytes.min(max_bytes) / WORD_BYTES;
        let log = match layout.matching {
            Matching::All => Some(MatchLog::new(max_words, expected_words)?),
            Matching::One | Matching::First => None,
        };
        Ok(Self {
            layout: layout.clone(),
            record_arena: RecordArena::new(max_words, expected_words)?,
            index: KeyIndex::new()?,
            log,
            max_bytes,
        })
    }

    /// For the memory of its records.
    pub fn supply(&self) -> PageSupply {
        self.record_arena.supply()
    }

    /// Whether the table would stay within its memory with these rows, also while it is finished.
    pub fn has_room_for(&self, rows: &[Record]) -> bool {
        let row_words: usize = rows.iter().map(|row| row.words()).sum();
        let mut bytes = WORD_BYTES * (self.record_arena.words().len() + row_words);
        bytes += self.index.peak_bytes(rows.len());
        if let Some(log) = &self.log {
            bytes += log.peak_bytes(rows) + LIST_HEAD_BYTES * rows.len();
        }
        if self.layout.is_asof {
            bytes += size_of::<SortedKey>() * (self.index.keys() + rows.len());
        }
        bytes <= self.max_bytes
    }

    /// Adds rows that there is room for. Unless all rows are kept, `repeated` is shown each key
    /// that was there already.
    pub fn insert(&mut self, rows: &[Record], mut repeated: impl FnMut(&[u8])) -> Result<()> {
        let keys: Vec<&[u8]> = rows.iter().map(|row| row.key).collect();
        let mut payloads = vec![0; rows.len()];
        let mut newest = self.record_arena.words().len() as u32;
        let mut appender = self.record_arena.appender();

        if let Some(log) = &mut self.log {
            self.index
                .find_or_insert(&mut appender, &keys, |_| LIST_HEAD_BYTES, &mut payloads)?;
            for (row, &head) in rows.iter().zip(&payloads) {
                log.push(appender.words, head as usize, *row);
            }
            return Ok(());
        }

        let payload_bytes = |index: usize| rows[index].payload.len();
        self.index
            .find_or_insert(&mut appender, &keys, payload_bytes, &mut payloads)?;
        for (row, &payload) in rows.iter().zip(&payloads) {
            // A new key's record comes after all others.
            if payload <= newest {
                repeated(row.key);
                continue;
            }
            newest = payload;
            let target: &mut [u8] =
                bytemuck::cast_slice_mut(&mut appender.words[payload as usize..]);
            target[..row.payload.len()].copy_from_slice(row.payload);
        }
        Ok(())
    }

    /// Shows the rows that were kept, in the order in which they came.
    pub fn for_each_row(&self, visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let words = self.record_arena.words();
        match &self.log {
            Some(log) => log.rows(words).try_for_each(visit),
            None => {
                let offsets = self.record_arena.offsets();
                offsets.map(|at| Record::at(words, at)).try_for_each(visit)
            }
        }
    }

    pub fn finish(mut self) -> Result<LookupTable> {
        let lists = match self.log {
            Some(log) => Some(log.into_lists(self.record_arena.appender().words)?),
            None => None,
        };
        let finder = if self.layout.is_asof {
            Finder::AtOrBelow(sorted_keys(&self.record_arena))
        } else {
            Finder::Equal(self.index)
        };
        Ok(LookupTable {
            layout: self.layout,
            record_arena: self.record_arena,
            finder,
            lists,
        })
    }
}

pub struct LookupTable {
    layout: TableLayout,
    record_arena: RecordArena,
    finder: Finder,
    /// Only with `Matching::All`.
    lists: Option<MatchLists>,
}

enum Finder {
    Equal(KeyIndex),
    AtOrBelow(Vec<SortedKey>),
}

struct SortedKey {
    /// The key's first 16 bytes, which settle most comparisons without a look at the record.
    start: [u64; 2],
    record: u32,
}

impl SortedKey {
    #[inline(always)]
    fn start(&self) -> u128 {
        u128::from(self.start[0]) << 64 | u128::from(self.start[1])
    }

    #[inline(always)]
    fn key<'w>(&self, words: &'w [u64]) -> &'w [u8] {
        Record::key_at(words, self.record as usize)
    }
}

fn sorted_keys(record_arena: &RecordArena) -> Vec<SortedKey> {
    let words = record_arena.words();
    let mut keys = Vec::with_capacity(record_arena.records());
    for offset in record_arena.offsets() {
        let start = first_sixteen_in_order(Record::key_at(words, offset));
        keys.push(SortedKey {
            start: [(start >> 64) as u64, start as u64],
            record: offset as u32,
        });
    }
    keys.sort_unstable_by(|a, b| {
        let by_start = a.start().cmp(&b.start());
        by_start.then_with(|| a.key(words).cmp(b.key(words)))
    });
    keys
}

impl LookupTable {
    pub fn bytes(&self) -> usize {
        let finder_bytes = match &self.finder {
            Finder::Equal(index) => index.peak_bytes(0),
            Finder::AtOrBelow(sorted) => size_of_val(&sorted[..]),
        };
        let list_bytes = self.lists.as_ref().map_or(0, MatchLists::bytes);
        WORD_BYTES * self.record_arena.words().len() + finder_bytes + list_bytes
    }

    /// Notes the record for each key, or else 0.
    ///
    /// Hot loop: all keys take each step of the binary search together, so that their cache misses
    /// overlap.
    fn find_at_or_below(&self, sorted: &[SortedKey], keys: &[&[u8]], records: &mut [u32]) {
        let words = self.record_arena.words();
        let starts: Vec<u128> = keys.iter().map(|key| first_sixteen_in_order(key)).collect();
        let is_at_or_below = |candidate: &SortedKey, row: usize| {
            if candidate.start() == starts[row] {
                return candidate.key(words) <= keys[row];
            }
            candidate.start() < starts[row]
        };
        let mut lows = vec![0; keys.len()];
        let mut length = sorted.len();
        while length > 1 {
            let half = length / 2;
            for (row, low) in lows.iter_mut().enumerate() {
                let goes_up = is_at_or_below(&sorted[*low + half], row);
                *low = select_unpredictable(goes_up, *low + half, *low);
            }
            length -= half;
        }
        for (row, &low) in lows.iter().enumerate() {
            let candidate = &sorted[low];
            if is_at_or_below(candidate, row)
                && keys[row].starts_with(self.layout.series_of(candidate.key(words)))
            {
                records[row] = candidate.record;
            }
        }
    }

    /// About the mean, if keys are short. The table has a record.
    fn usual_payload_bytes(&self) -> usize {
        let record_words = self.record_arena.words().len() / self.record_arena.records();
        let payload_words = record_words.saturating_sub(payload_distance(0));
        (WORD_BYTES * payload_words).min(MAX_PREFETCHED_BYTES)
    }

    /// What the record at this offset stands for.
    #[inline(always)]
    fn value_at(&self, record: usize) -> &[u8] {
        let payload = Record::at(self.record_arena.words(), record).payload;
        match &self.lists {
            Some(lists) => lists.get(payload),
            None => payload,
        }
    }
}

impl Table for LookupTable {
    fn find<'a>(&'a self, keys: &[&[u8]], arena: &'a Bump) -> &'a [Option<&'a [u8]>] {
        if self.record_arena.records() == 0 {
            return arena.alloc_slice_fill_copy(keys.len(), None);
        }
        let offsets = arena.alloc_slice_fill_copy(keys.len(), 0);
        match &self.finder {
            Finder::Equal(index) => {
                index.find(
                    self.record_arena.words(),
                    keys,
                    self.usual_payload_bytes(),
                    offsets,
                );
                for (offset, key) in offsets.iter_mut().zip(keys) {
                    *offset = offset.saturating_sub(payload_distance(key.len()) as u32);
                }
            }
            Finder::AtOrBelow(sorted) => self.find_at_or_below(sorted, keys, offsets),
        }
        let value = |&record: &u32| (record != 0).then(|| self.value_at(record as usize));
        arena.alloc_slice_fill_iter(offsets.iter().map(value))
    }
}
