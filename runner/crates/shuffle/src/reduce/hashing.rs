//! Hashes and compares keys. The seeds are such that no input can know them.
//!
//! A key of up to 64 bytes is taken as one, two or four *pieces* of 16 bytes, of which the last may
//! overlap. Code for some number of pieces has no branch for any key that they cover.

use std::hash::{BuildHasher, Hasher};

use mrrun_core::simd::{first_sixteen_as_stored, starts_with};

const PIECE_BYTES: usize = 16;
const MAX_PIECES: usize = 4;
/// How many keys `usual_pieces` looks at.
const SAMPLED_KEYS: usize = 48;
/// A mispredicted branch for this many of those costs less than more pieces for all.
const FEW_KEYS: usize = 4;
/// 2^64 over the golden ratio. Multiplying by it carries every bit into the top ones.
const FIBONACCI: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone)]
pub struct KeyHasher {
    seeds: [[u64; 2]; MAX_PIECES],
    long: foldhash::fast::RandomState,
}

impl Default for KeyHasher {
    fn default() -> Self {
        let long = foldhash::fast::RandomState::default();
        let seeds =
            std::array::from_fn(|piece| [0, 1].map(|word: u8| long.hash_one((piece, word))));
        Self { seeds, long }
    }
}

/// The number of pieces that suits these keys. Any number gives the same results.
#[inline]
pub fn usual_pieces(keys: &[&[u8]]) -> usize {
    let sample = &keys[..keys.len().min(SAMPLED_KEYS)];
    let longer_than = |pieces: usize| {
        sample
            .iter()
            .filter(|key| key.len() > pieces * PIECE_BYTES)
            .count()
    };
    if longer_than(1) <= FEW_KEYS {
        1
    } else if longer_than(2) <= FEW_KEYS {
        2
    } else {
        MAX_PIECES
    }
}

/// Evaluates the body with `$pieces` as a constant that suits `$keys`.
macro_rules! with_pieces {
    ($keys:expr, $pieces:ident => $body:expr) => {
        match $crate::reduce::hashing::usual_pieces($keys) {
            1 => {
                const $pieces: usize = 1;
                $body
            }
            2 => {
                const $pieces: usize = 2;
                $body
            }
            _ => {
                const $pieces: usize = 4;
                $body
            }
        }
    };
}
pub(super) use with_pieces;

/// Where a piece starts.
#[inline(always)]
fn piece_start(piece: usize, length: usize) -> usize {
    (piece * PIECE_BYTES).min(length.saturating_sub(PIECE_BYTES))
}

#[inline(always)]
fn piece_of(key: &[u8], piece: usize) -> [u64; 2] {
    first_sixteen_as_stored(&key[piece_start(piece, key.len())..])
}

impl KeyHasher {
    /// Never 0.
    #[inline(always)]
    pub fn hash<const PIECES: usize>(&self, key: &[u8]) -> u32 {
        let mixed = if key.len() <= PIECES * PIECE_BYTES {
            self.mix::<PIECES>(key)
        } else {
            self.mix_long(key)
        };
        (mixed.wrapping_mul(FIBONACCI) >> 32) as u32 | 1
    }

    pub fn hash_all(&self, keys: &[&[u8]], hashes: &mut [u32]) {
        with_pieces!(keys, PIECES => for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = self.hash::<PIECES>(key);
        });
    }

    #[inline(always)]
    fn mix<const PIECES: usize>(&self, key: &[u8]) -> u64 {
        let mut mixed = 0;
        for (piece, seeds) in self.seeds[..PIECES].iter().enumerate() {
            let [low, high] = piece_of(key, piece);
            let seed = seeds[1].wrapping_add(key.len() as u64);
            let product = u128::from(low ^ seeds[0]) * u128::from(high ^ seed);
            let is_needed = piece == 0 || key.len() > piece * PIECE_BYTES;
            let folded = product as u64 ^ (product >> 64) as u64;
            mixed ^= std::hint::select_unpredictable(is_needed, folded, 0);
        }
        mixed
    }

    #[inline(never)]
    fn mix_long(&self, key: &[u8]) -> u64 {
        if key.len() <= MAX_PIECES * PIECE_BYTES {
            return self.mix::<MAX_PIECES>(key);
        }
        let mut hasher = self.long.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}

/// Whether the record at `offset` has this key.
#[inline(always)]
pub fn has_key<const PIECES: usize>(words: &[u64], offset: usize, key: &[u8]) -> bool {
    let Some((&header, stored)) = words[offset..].split_first() else {
        return false;
    };
    let stored: &[u8] = bytemuck::cast_slice(stored);
    let mut differences = u64::from(header as u32 ^ key.len() as u32);
    if key.len() > PIECES * PIECE_BYTES {
        return (differences == 0) & starts_with(stored, key);
    }
    // A record fills its key up with zeros, to one piece at least.
    let Some(stored) = stored.get(..key.len().max(PIECE_BYTES)) else {
        return false;
    };
    for piece in 0..PIECES {
        let [low, high] = piece_of(key, piece);
        let start = piece_start(piece, key.len());
        let other: [u64; 2] = bytemuck::pod_read_unaligned(&stored[start..start + PIECE_BYTES]);
        differences |= (low ^ other[0]) | (high ^ other[1]);
    }
    differences == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reduce::Record;

    #[test]
    fn every_byte_counts_with_any_number_of_pieces() {
        let hasher = KeyHasher::default();
        let mut random = fastrand::Rng::with_seed(9);
        for length in 0..90 {
            let key: Vec<u8> = (0..length).map(|_| random.u8(..2)).collect();
            let mut words = Vec::new();
            Record {
                key: &key,
                payload: b"payload",
            }
            .push_to(&mut words);
            let found = |key: &[u8]| {
                [has_key::<1>, has_key::<2>, has_key::<4>].map(|test| test(&words, 0, key))
            };
            assert_eq!(found(&key), [true; 3]);
            assert_eq!(found(&[&key[..], &[0]].concat()), [false; 3]);
            assert_eq!(hasher.hash::<2>(&key), hasher.hash::<1>(&key));
            assert_eq!(hasher.hash::<4>(&key), hasher.hash::<1>(&key));
            for place in 0..length {
                let mut other = key.clone();
                other[place] ^= 1;
                assert_eq!(found(&other), [false; 3]);
                assert_ne!(hasher.mix_long(&other), hasher.mix_long(&key));
            }
        }
    }
}
