//! A run is records in key order.

use super::sort::{Keys, sort_ids};
use super::spill::DiskRun;
use crate::error::Result;
use crate::reduce::{Pages, Record, Store};
use crate::simd::prefetch;

pub enum Run {
    Memory(MemoryRun),
    Disk(DiskRun),
}

impl Run {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Memory(run) => 8 * run.words().len() as u64,
            Self::Disk(run) => run.bytes(),
        }
    }
}

/// Records where they were written, and the order to read them in.
pub struct MemoryRun {
    store: Store,
    entries: Pages,
    offset_mask: u64,
}

struct StoredKeys<'s> {
    words: &'s [u64],
    ordered_tail: usize,
}

impl Keys for StoredKeys<'_> {
    #[inline(always)]
    fn key(&self, offset: usize) -> &[u8] {
        let key = Record::key_at(self.words, offset);
        &key[..key.len() - self.ordered_tail]
    }

    #[inline(always)]
    fn prefetch(&self, offset: usize, depth: usize) {
        prefetch(self.words, offset);
        prefetch(self.words, offset + 3 + depth / 8);
    }

    fn end_themselves(&self) -> bool {
        self.ordered_tail > 0
    }
}

impl MemoryRun {
    /// Each key ends in `ordered_tail` bytes that ascend through the store, and so need no sorting.
    pub fn sort(store: Store, ordered_tail: usize) -> Result<Self> {
        let mut entries = Pages::new(store.records(), store.records())?;
        entries.iter_mut().zip(store.offsets()).for_each(|(entry, offset)| *entry = offset as u64);
        let offset_bits = store.words().len().ilog2() + 1;
        sort_ids(&mut entries[..store.records()], offset_bits, &StoredKeys { words: store.words(), ordered_tail });
        Ok(Self { store, entries, offset_mask: (1 << offset_bits) - 1 })
    }

    pub fn words(&self) -> &[u64] {
        self.store.words()
    }

    pub fn records(&self) -> usize {
        self.store.records()
    }

    pub fn held_bytes(&self) -> usize {
        8 * (self.words().len() + self.records())
    }

    /// The offsets of these records, by their places in key order.
    pub fn offsets(&self, places: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
        self.entries[places].iter().map(|entry| (entry & self.offset_mask) as usize)
    }

    pub fn key(&self, place: usize) -> &[u8] {
        Record::key_at(self.words(), (self.entries[place] & self.offset_mask) as usize)
    }

    /// How many keys are less than `key`.
    pub fn count_below(&self, key: &[u8]) -> usize {
        let words = self.words();
        self.entries[..self.records()]
            .partition_point(|entry| Record::key_at(words, (entry & self.offset_mask) as usize) < key)
    }
}
