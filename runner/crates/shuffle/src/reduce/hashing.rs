//! Hashes and compares keys. The seeds are such that no input can know them.
//!
//! Keys are loaded as 2, 4 or 8 words that are filled up with zeros, so that their lengths cause no
//! branch. Any width gives the same results, and only keys that exceed it take a slow way.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

use mrrun_core::simd::{Isa, starts_with, vectorized};

use super::record::{WORD_BYTES, payload_distance};

pub const MAX_WORDS: usize = 8;
/// Keys are taken this many at a time, in short passes. Each pass may ask for the memory that the
/// next one reads, so that cache misses overlap.
pub const PASS_KEYS: usize = 256;
/// How many keys `usual_words` looks at.
const SAMPLED_KEYS: usize = 48;
/// The slow way for this many of those costs less than more words for all.
const FEW_KEYS: usize = 2;
/// No record has this length, and nor has the header before the first.
const TOO_LONG: u32 = u32::MAX - 1;
/// 2^64 over the golden ratio. Multiplying by it carries every bit into the top ones.
const FIBONACCI: u64 = 0x9e37_79b9_7f4a_7c15;

/// The width that suits these keys.
pub fn usual_words(keys: &[&[u8]]) -> usize {
    let sample = &keys[..keys.len().min(SAMPLED_KEYS)];
    let suits = |words: &usize| {
        let longer = sample.iter().filter(|key| key.len() > words * WORD_BYTES);
        longer.count() <= FEW_KEYS
    };
    [2, 4].into_iter().find(suits).unwrap_or(MAX_WORDS)
}

/// Evaluates the body with `$words` as a constant that suits `$keys`.
macro_rules! with_words {
    ($keys:expr, $words:ident => $body:expr) => {
        match $crate::reduce::hashing::usual_words($keys) {
            2 => {
                const $words: usize = 2;
                $body
            }
            4 => {
                const $words: usize = 4;
                $body
            }
            _ => {
                const $words: usize = 8;
                $body
            }
        }
    };
}
pub(super) use with_words;

/// The keys of one pass.
pub struct LoadedKeys<const WORDS: usize> {
    pub starts: [[u64; WORDS]; PASS_KEYS],
    /// `TOO_LONG` for a key that exceeds the width.
    lengths: [u32; PASS_KEYS],
}

/// The hashes of one pass.
pub struct Hashes {
    sums: [u64; PASS_KEYS],
    /// Never 0.
    pub hashes: [u32; PASS_KEYS],
}

impl Hashes {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            sums: [0; PASS_KEYS],
            hashes: [0; PASS_KEYS],
        }
    }

    /// Loads up to `PASS_KEYS` keys, and hashes them.
    pub fn load<const WORDS: usize>(
        &mut self,
        hasher: &KeyHasher,
        keys: &[&[u8]],
        loaded: &mut LoadedKeys<WORDS>,
    ) {
        vectorized!(|isa| {
            loaded.load(isa, keys);
            self.hash(isa, hasher, keys, loaded);
        });
    }

    /// Hot loops, which compile to vector instructions.
    #[inline(always)]
    fn hash<const WORDS: usize>(
        &mut self,
        isa: impl Isa,
        hasher: &KeyHasher,
        keys: &[&[u8]],
        loaded: &LoadedKeys<WORDS>,
    ) {
        let hasher = hasher.clone();
        let starts = &loaded.starts[..keys.len()];
        let lengths = &loaded.lengths[..keys.len()];
        let hashes = &mut self.hashes[..keys.len()];
        let sums = &mut self.sums[..keys.len()];
        // A vector takes several narrow keys at once, but only if it is a word at a time.
        if WORDS == 2 {
            sums.fill(0);
            for word in 0..WORDS {
                for (sum, start) in sums.iter_mut().zip(starts) {
                    *sum = sum.wrapping_add(hasher.term(word, start[word]));
                }
            }
        } else {
            for (sum, start) in sums.iter_mut().zip(starts) {
                *sum = hasher.sum(*start);
            }
        }
        let mut longest = 0;
        for row in 0..keys.len() {
            hashes[row] = hasher.finish(sums[row], lengths[row]);
            longest = lengths[row].max(longest);
        }
        if longest == TOO_LONG {
            for (row, key) in keys.iter().enumerate() {
                if lengths[row] == TOO_LONG {
                    hashes[row] = hasher.hash(isa, key);
                }
            }
        }
    }
}

impl<const WORDS: usize> LoadedKeys<WORDS> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            starts: [[0; WORDS]; PASS_KEYS],
            lengths: [0; PASS_KEYS],
        }
    }

    /// Takes up to `PASS_KEYS` keys.
    #[inline(always)]
    pub fn load(&mut self, isa: impl Isa, keys: &[&[u8]]) {
        let rows = self.starts.iter_mut().zip(&mut self.lengths);
        for ((start, length), &key) in rows.zip(keys) {
            if (1..=WORDS * WORD_BYTES).contains(&key.len()) {
                *start = isa.padded(key);
                *length = key.len() as u32;
            } else {
                (*start, *length) = Self::load_odd(key);
            }
        }
    }

    /// For a key that is empty, or exceeds the width.
    #[cold]
    #[inline]
    fn load_odd(key: &[u8]) -> ([u64; WORDS], u32) {
        ([0; WORDS], if key.is_empty() { 0 } else { TOO_LONG })
    }

    /// Moves each offset on from a record to its payload, or makes it 0 if that has another key.
    #[inline(always)]
    pub fn compare(&self, isa: impl Isa, words: &[u64], offsets: &mut [u32]) {
        for (row, offset) in (0..PASS_KEYS).zip(offsets) {
            let record = *offset as usize;
            // All keys of up to two words take the same room.
            let length = if WORDS == 2 { 0 } else { self.lengths[row] };
            let payload = (record + payload_distance(length as usize)) as u32;
            *offset = select_unpredictable(self.is_at(isa, row, words, record), payload, 0);
        }
    }

    /// Whether the record at `offset` has the key of this row. False if that exceeds the width.
    #[inline(always)]
    fn is_at(&self, isa: impl Isa, row: usize, words: &[u64], offset: usize) -> bool {
        let length = self.lengths[row];
        // A record fills its key up with zeros, to two words at least.
        let Some(&[header, low, high]) = words.get(offset..offset + 3) else {
            return false;
        };
        let start = &self.starts[row];
        if WORDS == 2 {
            // The rotation keeps the compiler from using vector code, which is slower here.
            let lengths = u64::from(header as u32 ^ length);
            return lengths | (low ^ start[0]) | (high ^ start[1]).rotate_left(1) == 0;
        }
        let Some(stored) = words[offset + 1..].first_chunk() else {
            return self.is_at_end(row, words, offset);
        };
        let differing = isa.differing_bytes(stored, start);
        (differing & isa.low_bits(length as usize) == 0) & (header as u32 == length)
    }

    /// As `is_at`, for a record at the very end of its arena.
    #[cold]
    fn is_at_end(&self, row: usize, words: &[u64], offset: usize) -> bool {
        let key = bytemuck::cast_slice(&self.starts[row]).get(..self.lengths[row] as usize);
        key.is_some_and(|key| has_key(words, offset, key))
    }
}

/// Whether the record at `offset` has this key.
#[inline(always)]
pub fn has_key(words: &[u64], offset: usize, key: &[u8]) -> bool {
    let stored = bytemuck::cast_slice(&words[offset + 1..]);
    words[offset] as u32 as usize == key.len() && starts_with(stored, key)
}

#[derive(Clone)]
pub struct KeyHasher {
    seeds: [[u32; 2]; MAX_WORDS],
    length_seed: u32,
    long: foldhash::fast::RandomState,
}

impl Default for KeyHasher {
    fn default() -> Self {
        let long = foldhash::fast::RandomState::default();
        let seed = |number: usize| long.hash_one(number) as u32;
        Self {
            seeds: std::array::from_fn(|word| [seed(2 * word), seed(2 * word + 1)]),
            length_seed: seed(2 * MAX_WORDS),
            long,
        }
    }
}

impl KeyHasher {
    pub fn hash_all(&self, keys: &[&[u8]], hashes: &mut [u32]) {
        with_words!(keys, WORDS => {
            let mut loaded = LoadedKeys::<WORDS>::new();
            let mut pass = Hashes::new();
            for (keys, hashes) in keys.chunks(PASS_KEYS).zip(hashes.chunks_mut(PASS_KEYS)) {
                pass.load(self, keys, &mut loaded);
                hashes.copy_from_slice(&pass.hashes[..keys.len()]);
            }
        });
    }

    #[inline(always)]
    fn hash(&self, isa: impl Isa, key: &[u8]) -> u32 {
        if key.len() <= MAX_WORDS * WORD_BYTES {
            return self.finish(self.sum::<MAX_WORDS>(isa.padded(key)), key.len() as u32);
        }
        let mut hasher = self.long.build_hasher();
        hasher.write(key);
        self.finish(hasher.finish(), 0)
    }

    /// A hash is from a sum of these, as in UMAC's NH: the product of a word's halves, once a seed
    /// is added to each. What a word of zeros would give is taken off.
    #[inline(always)]
    fn term(&self, place: usize, word: u64) -> u64 {
        let [low_seed, high_seed] = self.seeds[place].map(u64::from);
        let low = word.wrapping_add(low_seed) & 0xffff_ffff;
        let high = ((word >> 32) + high_seed) & 0xffff_ffff;
        (low * high).wrapping_sub(low_seed * high_seed)
    }

    #[inline(always)]
    fn sum<const WORDS: usize>(&self, words: [u64; WORDS]) -> u64 {
        let mut sum = 0u64;
        for (place, word) in words.into_iter().enumerate() {
            sum = sum.wrapping_add(self.term(place, word));
        }
        sum
    }

    #[inline(always)]
    fn finish(&self, sum: u64, length: u32) -> u32 {
        let sum = sum.wrapping_add(u64::from(length) * u64::from(self.length_seed));
        ((sum ^ sum >> 32).wrapping_mul(FIBONACCI) >> 32) as u32 | 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reduce::Record;

    /// The key's hash, and whether it is taken for that of the record.
    fn look<const WORDS: usize>(hasher: &KeyHasher, key: &[u8], record: &[u64]) -> (u32, bool) {
        let mut loaded = LoadedKeys::<WORDS>::new();
        let mut pass = Hashes::new();
        pass.load(hasher, &[key], &mut loaded);
        let is_at = vectorized!(|isa| loaded.is_at(isa, 0, record, 0));
        assert_eq!(
            is_at,
            has_key(record, 0, key) && key.len() <= WORDS * WORD_BYTES
        );
        (pass.hashes[0], has_key(record, 0, key))
    }

    #[test]
    fn every_byte_counts_and_the_width_does_not() {
        let hasher = KeyHasher::default();
        let mut random = fastrand::Rng::with_seed(9);
        let mut collisions = 0;
        for length in 0..90 {
            let key: Vec<u8> = (0..length).map(|_| random.u8(..2)).collect();
            let mut record = Vec::new();
            Record {
                key: &key,
                payload: b"payload",
            }
            .push_to(&mut record);
            let at_any_width = |key: &[u8]| {
                let all = [look::<2>, look::<4>, look::<8>].map(|look| look(&hasher, key, &record));
                assert_eq!(all, [all[0]; 3]);
                all[0]
            };
            let (hash, is_found) = at_any_width(&key);
            assert!(is_found);
            for place in 0..=length {
                let mut other = key.clone();
                match other.get_mut(place) {
                    Some(byte) => *byte ^= 1,
                    None => other.push(0),
                }
                let (other_hash, is_found) = at_any_width(&other);
                assert!(!is_found);
                collisions += usize::from(other_hash == hash);
            }
        }
        assert!(collisions < 20);
    }
}
