//! Finds frequent keys in three short loops, before a [`KeyIndex`](super::index::KeyIndex) is asked.
//!
//! A cheap hash names one record to compare the key with. If that has another key, only time is
//! lost, so this hash need not withstand an attack.

use std::hash::BuildHasher;

use mrrun_core::simd::{Isa, WINDOW, places_of_true, prefetch, vectorized};

use super::hashing::{LoadedKeys, MAX_WORDS, PASS_KEYS, with_words};
use super::record::payload_distance;

const SLOT_BITS: u32 = 15;
const SLOTS: usize = 1 << SLOT_BITS;
/// Whether they pay is judged after each this many rows.
const JUDGED_ROWS: usize = 8192;
/// Once judged, one in this many missed keys takes a slot, so that frequent keys keep theirs.
const MISSES_PER_NOTE: usize = 16;

pub struct Shortcuts {
    /// The offsets of records, or 0.
    records: Box<[u32; SLOTS]>,
    multipliers: [u64; MAX_WORDS],
    was_judged: bool,
    /// Since the last judgement.
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    rows: usize,
    misses: usize,
    new_keys: usize,
}

/// The keys that must be searched for in the index.
#[derive(Default)]
pub struct Missed<'k> {
    pub keys: Vec<&'k [u8]>,
    pub rows: Vec<u32>,
}

impl<'k> Missed<'k> {
    fn among(keys: &[&'k [u8]], payloads: &[u32]) -> Self {
        vectorized!(|isa| {
            let count = payloads
                .iter()
                .map(|&payload| u32::from(payload == 0))
                .sum::<u32>();
            if count == 0 {
                return Self::default();
            }
            let mut flags = vec![false; payloads.len()];
            for (flag, &payload) in flags.iter_mut().zip(payloads) {
                *flag = payload == 0;
            }
            let mut rows = vec![0; count as usize + WINDOW];
            places_of_true(isa, &flags, &mut rows);
            rows.truncate(count as usize);
            let keys = rows.iter().map(|&row| keys[row as usize]).collect();
            Self { keys, rows }
        })
    }

    /// Puts what was `found` for each key in its row.
    pub fn settle(&self, found: &[u32], payloads: &mut [u32]) {
        for (&row, &payload) in self.rows.iter().zip(found) {
            payloads[row as usize] = payload;
        }
    }
}

impl Shortcuts {
    pub const BYTES: usize = SLOTS * size_of::<u32>();

    pub fn new() -> Self {
        let random = foldhash::quality::RandomState::default();
        Self {
            records: vec![0; SLOTS].try_into().expect("it has this length"),
            multipliers: std::array::from_fn(|word| random.hash_one(word) | 1),
            was_judged: false,
            tally: Tally::default(),
        }
    }

    /// Notes in `payloads` where the payload of each key's record starts, or else 0.
    pub fn find<'k>(&self, words: &[u64], keys: &[&'k [u8]], payloads: &mut [u32]) -> Missed<'k> {
        with_words!(keys, WORDS => {
            vectorized!(|isa| self.find_with::<WORDS>(isa, words, keys, payloads));
        });
        Missed::among(keys, payloads)
    }

    /// Hot loops: most rows of most jobs are settled here.
    #[inline(always)]
    fn find_with<const WORDS: usize>(
        &self,
        isa: impl Isa,
        words: &[u64],
        keys: &[&[u8]],
        payloads: &mut [u32],
    ) {
        let records = &*self.records;
        let multipliers = self.multipliers;
        let mut loaded = LoadedKeys::<WORDS>::new();
        for (keys, offsets) in keys.chunks(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            loaded.load(isa, keys);
            for (offset, start) in offsets.iter_mut().zip(&loaded.starts) {
                *offset = records[slot(&multipliers, *start)];
                prefetch(words, *offset as usize + 1);
            }
            loaded.compare(isa, words, offsets);
        }
    }

    /// Gives slots to some keys that were missed, whose records' payloads start at `payloads`.
    pub fn note(&mut self, keys: &[&[u8]], payloads: &[u32]) {
        let step = if self.was_judged { MISSES_PER_NOTE } else { 1 };
        let first = self.tally.misses.next_multiple_of(step) - self.tally.misses;
        self.tally.misses += keys.len();
        vectorized!(|isa| for row in (first..keys.len()).step_by(step) {
            let key = keys[row];
            let slot = slot::<MAX_WORDS>(&self.multipliers, isa.padded(key));
            self.records[slot] = payloads[row] - payload_distance(key.len()) as u32;
        });
    }

    /// Whether they are still worth asking, after more rows of which `new_keys` brought one.
    pub fn pay_after(&mut self, rows: usize, new_keys: usize) -> bool {
        self.tally.rows += rows;
        self.tally.new_keys += new_keys;
        if self.tally.rows < JUDGED_ROWS {
            return true;
        }
        self.was_judged = true;
        let tally = std::mem::take(&mut self.tally);
        let hits = tally.rows - tally.misses;
        let missed_known_keys = tally.misses - tally.new_keys;
        // New keys weigh less, as they may be found when they come again.
        6 * hits >= 9 * missed_known_keys + 2 * tally.new_keys
    }
}

/// Words of zeros add nothing, so any width gives the same.
#[inline(always)]
fn slot<const WORDS: usize>(multipliers: &[u64; MAX_WORDS], words: [u64; WORDS]) -> usize {
    let mut sum = 0u64;
    for (word, multiplier) in words.into_iter().zip(multipliers) {
        sum = sum.wrapping_add(word.wrapping_mul(*multiplier));
    }
    (sum >> (u64::BITS - SLOT_BITS)) as usize
}
