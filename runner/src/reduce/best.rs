//! Keeps only the first few records of each group, for `top`, `limit`, `first` and their kin.

use bumpalo::Bump;
use smallvec::SmallVec;

use super::Record;
use super::index::KeyIndex;
use super::record::{Appender, key_words};
use crate::error::Result;
use crate::simd::is_less_from;

/// Records larger than this many words are too rare to reuse.
const MAX_REUSED_WORDS: usize = 4096;

/// Each group has a discarded record in the store, so that the index can find it. Its payload is one word: the
/// number of its heap, from 1, over the offset of the record to beat, which is 0 until the group is full.
pub struct BestTable {
    limit: usize,
    index: KeyIndex,
    /// Offsets, with the last record in key order on top. With a limit of 1 there is no need for them.
    heaps: Vec<SmallVec<[u32; 4]>>,
    /// The offsets of discarded records, by size.
    holes: Vec<Vec<u32>>,
    in_heaps: usize,
}

impl BestTable {
    pub fn new(limit: usize) -> Result<Self> {
        Ok(Self { limit, index: KeyIndex::new()?, heaps: Vec::new(), holes: Vec::new(), in_heaps: 0 })
    }

    pub fn peak_bytes(&self, more_records: usize) -> usize {
        let grows = self.limit > 1 && self.heaps.len() + more_records > self.heaps.capacity();
        let heaps = self.heaps.capacity() * size_of::<SmallVec<[u32; 4]>>() * if grows { 3 } else { 1 };
        self.index.peak_bytes(more_records) + heaps + 8 * self.in_heaps
    }

    /// Each of `groups` is the start of that record's key.
    pub fn add<'a>(
        &mut self,
        store: &mut Appender,
        groups: &[&[u8]],
        records: impl Iterator<Item = Record<'a>>,
        arena: &Bump,
    ) -> Result<()> {
        let states = arena.alloc_slice_fill_copy(groups.len(), 0);
        self.index.find_or_insert(store, groups, |_| 8, states)?;
        for ((record, group), &mut state) in records.zip(groups).zip(states) {
            let to_beat = store.words[state as usize] as u32 as usize;
            if to_beat == 0 || is_less_from(record.key, Record::key_at(store.words, to_beat), group.len()) {
                self.keep(store, state as usize, group, record);
            }
        }
        Ok(())
    }

    fn keep(&mut self, store: &mut Appender, state: usize, group: &[u8], record: Record) {
        let (mut number, beaten) = ((store.words[state] >> 32) as usize, store.words[state] as u32);
        if store.words[state] == 0 {
            store.discard(state - 1 - key_words(group.len()));
        }
        if beaten != 0 {
            let words = Record::at(store.words, beaten as usize).words();
            if words <= MAX_REUSED_WORDS {
                self.holes.resize_with(self.holes.len().max(words + 1), Vec::new);
                self.holes[words].push(beaten);
            }
            store.discard(beaten as usize);
        }
        let offset = match self.holes.get_mut(record.words()).and_then(Vec::pop) {
            Some(hole) => {
                store.write_at(hole as usize, record);
                hole
            }
            None => store.append(record) as u32,
        };
        if self.limit == 1 {
            store.words[state] = offset.into();
            return;
        }
        if number == 0 {
            self.heaps.push(SmallVec::new());
            number = self.heaps.len();
        }
        let (heap, key) = (&mut self.heaps[number - 1], |offset: u32| Record::key_at(store.words, offset as usize));
        let mut at = 0;
        if beaten != 0 {
            while let Some(child) = (2 * at + 1..heap.len().min(2 * at + 3)).max_by_key(|&child| key(heap[child]))
                && key(heap[child]) > record.key
            {
                (heap[at], at) = (heap[child], child);
            }
        } else {
            (at, self.in_heaps) = (heap.len(), self.in_heaps + 1);
            heap.push(offset);
            while at > 0 && key(heap[(at - 1) / 2]) < record.key {
                (heap[at], at) = (heap[(at - 1) / 2], (at - 1) / 2);
            }
        }
        heap[at] = offset;
        store.words[state] = (number as u64) << 32 | if heap.len() == self.limit { heap[0].into() } else { 0 };
    }
}
