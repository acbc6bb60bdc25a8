//! Sorts the records in memory. One pass scatters their offsets into buckets by key. Later, the
//! thread that wants a bucket copies its records together, and sorts them in its cache.

use std::ops::Range;

use mrrun_core::error::Result;
use mrrun_core::simd::{prefetch, vectorized};

use super::bounds::{BoundSearch, SEARCHED_KEYS};
use super::ranges::KeyPartitions;
use super::sort::{Keys, sort_ids};
use crate::reduce::{Pages, Record, RecordArena};

/// A record is prefetched this many records before it is copied.
const LOOKAHEAD: usize = 96;
const CACHE_LINE_WORDS: usize = 8;
/// A bucket of one key needs no sorting and may be of any size, so it is read in pieces.
const PIECE_WORDS: usize = 32 << 10;

/// An arena's records by bucket.
pub struct Partitioned<'r> {
    record_arena: &'r RecordArena,
    /// The 32-bit offsets of all records, bucket after bucket.
    offsets: Pages,
    /// Where each bucket starts in `offsets`, and where the last ends.
    starts: Vec<u32>,
}

impl<'r> Partitioned<'r> {
    pub fn new(
        record_arena: &'r RecordArena,
        search: &BoundSearch,
        buckets: usize,
    ) -> Result<Self> {
        let words = record_arena.words();
        let records = record_arena.records();
        let mut offsets = record_arena.offsets();
        // For each record, its bucket and its offset. Hot loop: keys are searched for in groups.
        let mut found = Pages::filled(records)?;
        let places: &mut [[u32; 2]] = &mut bytemuck::cast_slice_mut(&mut found)[..records];
        for places in places.chunks_mut(SEARCHED_KEYS) {
            let mut keys = [&[][..]; SEARCHED_KEYS];
            for ((place, key), offset) in places.iter_mut().zip(&mut keys).zip(&mut offsets) {
                *key = Record::key_at(words, offset);
                place[1] = offset as u32;
            }
            let buckets = vectorized!(|isa| search.places(isa, &keys));
            for (place, bucket) in places.iter_mut().zip(buckets) {
                place[0] = bucket as u32;
            }
        }
        let mut offsets = Pages::filled(records.div_ceil(2))?;
        let starts = scatter(
            places.iter().map(|&[bucket, offset]| (bucket, offset)),
            buckets,
            bytemuck::cast_slice_mut(&mut offsets),
        );
        Ok(Self {
            record_arena,
            offsets,
            starts,
        })
    }

    fn bucket(&self, bucket: usize) -> &[u32] {
        let start = self.starts[bucket] as usize;
        let end = self.starts[bucket + 1] as usize;
        &bytemuck::cast_slice(&self.offsets)[start..end]
    }
}

/// A counting sort: puts items, each given after its partition's number, into `partitioned`.
/// Returns where each partition starts, and where the last ends.
#[inline(always)]
pub fn scatter(
    items: impl Iterator<Item = (u32, u32)> + Clone,
    partitions: usize,
    partitioned: &mut [u32],
) -> Vec<u32> {
    // Counts stand two places on, so that after the sums `starts[partition + 1]` is the next free
    // place. Filling the partition moves that to its end, which is where the next one starts.
    let mut starts = vec![0; partitions + 2];
    items
        .clone()
        .for_each(|(partition, _)| starts[partition as usize + 2] += 1);
    for partition in 1..starts.len() {
        starts[partition] += starts[partition - 1];
    }
    for (partition, item) in items {
        let next = &mut starts[partition as usize + 1];
        partitioned[*next as usize] = item;
        *next += 1;
    }
    starts.pop();
    starts
}

/// Reads some buckets of all arenas, in key order.
pub struct BucketReader<'r> {
    record_arenas: &'r [Partitioned<'r>],
    partitions: &'r KeyPartitions<'r>,
    buckets: Range<usize>,
    /// What is left of the open bucket.
    rest: Vec<Unread<'r>>,
    /// Whether all records of the open bucket have the same key.
    has_one_key: bool,
    /// Each record to copy, with the words after it.
    wanted: Vec<&'r [u64]>,
    /// For each copy, its offset in the low bits. The sort uses the others.
    entries: Vec<u64>,
}

/// Some records of one arena.
struct Unread<'r> {
    words: &'r [u64],
    offsets: &'r [u32],
}

/// The keys of the copied records, by offset.
struct BufferKeys<'b>(&'b [u64]);

impl Keys for BufferKeys<'_> {
    #[inline(always)]
    fn key(&self, offset: usize) -> &[u8] {
        Record::key_at(self.0, offset)
    }
}

impl<'r> BucketReader<'r> {
    pub fn new(
        record_arenas: &'r [Partitioned<'r>],
        partitions: &'r KeyPartitions<'r>,
        buckets: Range<usize>,
    ) -> Self {
        Self {
            record_arenas,
            partitions,
            buckets,
            rest: Vec::new(),
            has_one_key: false,
            wanted: Vec::new(),
            entries: Vec::new(),
        }
    }

    pub fn has_more(&self) -> bool {
        !(self.rest.is_empty() && self.buckets.is_empty())
    }

    /// Copies the next records, which may be none, over `buffer`, and adds their offsets in key
    /// order to `sorted`.
    pub fn read(&mut self, buffer: &mut Vec<u64>, sorted: &mut Vec<u32>) {
        if self.rest.is_empty() {
            self.open_next_bucket();
        }
        self.choose_records();
        self.entries.resize(self.wanted.len(), 0);
        let used = copy_records(&self.wanted, buffer, &mut self.entries);
        let offset_bits = usize::BITS - used.leading_zeros();
        if !self.has_one_key {
            sort_ids(&mut self.entries, offset_bits, &BufferKeys(buffer));
        }
        let offset_mask = (1 << offset_bits) - 1;
        sorted.extend(
            self.entries
                .iter()
                .map(|entry| (entry & offset_mask) as u32),
        );
    }

    fn open_next_bucket(&mut self) {
        let Some(bucket) = self.buckets.next() else {
            return;
        };
        for partitioned in self.record_arenas {
            self.rest.push(Unread {
                words: partitioned.record_arena.words(),
                offsets: partitioned.bucket(bucket),
            });
        }
        self.has_one_key = self.partitions.has_one_key(bucket);
    }

    /// Moves the open bucket to `wanted`: all of it, or one piece if it has one key.
    fn choose_records(&mut self) {
        self.wanted.clear();
        while let Some(Unread { words, offsets }) = self.rest.pop() {
            let mut count = offsets.len();
            if self.has_one_key
                && let Some(&first) = offsets.first()
            {
                let record_words = Record::first_in(&words[first as usize..]).len();
                count = count.min(PIECE_WORDS.div_ceil(record_words));
            }
            let (now, later) = offsets.split_at(count);
            self.wanted
                .extend(now.iter().map(|&offset| &words[offset as usize..]));
            if !later.is_empty() {
                self.rest.push(Unread {
                    words,
                    offsets: later,
                });
            }
            if self.has_one_key {
                break;
            }
        }
    }
}

/// Notes each copy's offset, and returns the words that they take.
///
/// Hot loop: the records lie all over memory, so each is prefetched long before it is copied.
fn copy_records(wanted: &[&[u64]], buffer: &mut Vec<u64>, copies: &mut [u64]) -> usize {
    let usual_words = wanted.first().map_or(0, |words| {
        Record::first_in(words).len().min(8 * CACHE_LINE_WORDS)
    });
    let ask_for = |words: &&[u64]| {
        prefetch(words, 0);
        prefetch(words, CACHE_LINE_WORDS - 1);
        (CACHE_LINE_WORDS..usual_words)
            .rev()
            .step_by(CACHE_LINE_WORDS)
            .for_each(|word| prefetch(words, word));
    };
    wanted.iter().take(LOOKAHEAD).for_each(ask_for);
    let mut used = 0;
    for (index, (words, copy)) in wanted.iter().zip(copies).enumerate() {
        wanted.get(index + LOOKAHEAD).into_iter().for_each(ask_for);
        let record = Record::first_in(words);
        if buffer.len() < used + record.len() + CACHE_LINE_WORDS {
            buffer.resize(used + used / 2 + record.len() + CACHE_LINE_WORDS, 0);
        }
        // A fixed size needs no call.
        match words.first_chunk::<CACHE_LINE_WORDS>() {
            Some(line) if record.len() <= CACHE_LINE_WORDS => {
                buffer[used..used + CACHE_LINE_WORDS].copy_from_slice(line);
            }
            _ => buffer[used..used + record.len()].copy_from_slice(record),
        }
        *copy = used as u64;
        used += record.len();
    }
    used
}
