//! Keeps only the first few records of each group, for `top`, `limit`, `first` and their kin.

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::record::Appender;
use super::{KeyHasher, Record};
use crate::simd::{is_less_from, starts_with};

/// Records larger than this many words are too rare to reuse.
const MAX_REUSED_WORDS: usize = 4096;

#[derive(Default)]
pub struct BestTable {
    groups: HashTable<Group>,
    hasher: KeyHasher,
    /// The offsets of discarded records, by size.
    holes: Vec<Vec<u32>>,
    kept: usize,
}

struct Group {
    hash: u64,
    /// Offsets, as a heap with the last record in key order on top.
    heap: SmallVec<[u32; 4]>,
}

impl BestTable {
    pub fn peak_bytes(&self, more_records: usize) -> usize {
        let grows = self.groups.len() + more_records > self.groups.capacity();
        self.groups.allocation_size() * if grows { 3 } else { 1 } + 8 * self.kept
    }

    /// `group` is the start of the record's key.
    #[inline(always)]
    pub fn add(&mut self, store: &mut Appender, group: &[u8], record: Record, limit: usize) {
        // The table takes bits from both ends.
        let hash = u64::from(self.hasher.digest(group).hash >> 1) * 0x2_0000_0001;
        let is_group = |known: &Group| {
            known.hash == hash && starts_with(Record::key_at(store.words, known.heap[0] as usize), group)
        };
        let known = match self.groups.find_entry(hash, is_group) {
            Ok(known) => known,
            Err(absent) => {
                absent.into_table().insert_unique(hash, Group { hash, heap: SmallVec::new() }, |known| known.hash)
            }
        };
        let heap = &mut known.into_mut().heap;
        let is_full = heap.len() == limit;
        if is_full {
            let last = Record::at(store.words, heap[0] as usize);
            if !is_less_from(record.key, last.key, group.len()) {
                return;
            }
            if last.words() <= MAX_REUSED_WORDS {
                self.holes.resize_with(self.holes.len().max(last.words() + 1), Vec::new);
                self.holes[last.words()].push(heap[0]);
            }
            store.discard(heap[0] as usize);
        }
        let offset = match self.holes.get_mut(record.words()).and_then(Vec::pop) {
            Some(hole) => {
                store.write_at(hole as usize, record);
                hole
            }
            None => store.append(record) as u32,
        };
        let key = |offset: u32| Record::key_at(store.words, offset as usize);
        let mut at = 0;
        if is_full {
            while let Some(child) = (2 * at + 1..heap.len().min(2 * at + 3)).max_by_key(|&child| key(heap[child]))
                && key(heap[child]) > record.key
            {
                (heap[at], at) = (heap[child], child);
            }
        } else {
            (at, self.kept) = (heap.len(), self.kept + 1);
            heap.push(offset);
            while at > 0 && key(heap[(at - 1) / 2]) < record.key {
                (heap[at], at) = (heap[(at - 1) / 2], (at - 1) / 2);
            }
        }
        heap[at] = offset;
    }
}
