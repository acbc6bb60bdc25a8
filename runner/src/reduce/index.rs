//! Finds the record that has a key.

use std::hash::{BuildHasher, Hasher as _};
use std::hint::select_unpredictable;

use super::record::{Appender, key_words};
use super::{Pages, Record};
use crate::error::Result;
use crate::simd::{first_sixteen_as_stored, prefetch, starts_with, vectorized};

const FIRST_BITS: u32 = 13;
const CACHED_KEYS: usize = 4096;
const MOST_NEAR: usize = 4;
/// Keys are looked up this many at a time, in short passes. Each pass asks for the memory that the
/// next one reads, so that cache misses overlap.
const PASS_KEYS: usize = 256;

/// Open addressing with linear probing. A slot holds 32 bits of hash over a record's offset, and its
/// place follows from the hash's top bits, so that growing reads no record.
pub struct KeyIndex {
    slots: Pages,
    bits: u32,
    keys: usize,
    hasher: Hasher,
}

#[derive(Clone)]
struct Hasher {
    seeds: [u64; 2],
    long: foldhash::fast::RandomState,
}

/// What the passes need of a key.
#[derive(Clone, Copy, Default)]
struct Digest {
    start: [u64; 2],
    length: u32,
    hash: u32,
}

impl Hasher {
    #[inline(always)]
    fn digest(&self, key: &[u8]) -> Digest {
        let start = first_sixteen_as_stored(key);
        let mixed = if key.len() <= 16 {
            let product = u128::from(start[0] ^ self.seeds[0])
                * u128::from(start[1] ^ self.seeds[1].wrapping_add(key.len() as u64));
            product as u64 ^ (product >> 64) as u64
        } else {
            self.hash_long(key)
        };
        Digest { start, length: key.len() as u32, hash: (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 }
    }

    #[inline(never)]
    fn hash_long(&self, key: &[u8]) -> u64 {
        let mut hasher = self.long.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}

impl Digest {
    /// Whether the record's key has this length and start. For a short key that settles it.
    #[inline(always)]
    fn matches(&self, words: &[u64], offset: usize) -> bool {
        let stored = &words[offset..offset + 3];
        u64::from(stored[0] as u32 ^ self.length) | (stored[1] ^ self.start[0]) | (stored[2] ^ self.start[1]) == 0
    }
}

/// Small tables are kept sparse, because a collision costs a mispredicted branch.
fn holds(bits: u32, keys: usize) -> bool {
    keys << if bits < 17 { 2 } else { 0 } <= (5 << bits) / 8
}

/// A few slots past the end stay empty, so that the near slots of any home can be read.
fn new_slots(bits: u32) -> Result<Pages> {
    Pages::new((1 << bits) + MOST_NEAR, 1 << bits)
}

impl KeyIndex {
    pub fn new() -> Result<Self> {
        let long = foldhash::fast::RandomState::default();
        let hasher = Hasher { seeds: [0, 1].map(|seed: u8| long.hash_one(seed)), long };
        Ok(Self { slots: new_slots(FIRST_BITS)?, bits: FIRST_BITS, keys: 0, hasher })
    }

    fn bits_for(&self, more_keys: usize) -> u32 {
        (self.bits..).find(|&bits| holds(bits, self.keys + more_keys)).expect("some size is enough")
    }

    /// The most memory that the table takes while this many keys are added.
    pub fn peak_bytes(&self, more_keys: usize) -> usize {
        let bits = self.bits_for(more_keys);
        (8 << bits) + if bits > self.bits { 8 << self.bits } else { 0 }
    }

    fn reserve(&mut self, more_keys: usize) -> Result<()> {
        let bits = self.bits_for(more_keys);
        if bits > self.bits {
            let mut grown = new_slots(bits)?;
            let slots = &mut grown[..1 << bits];
            for &slot in self.slots[..1 << self.bits].iter().filter(|&&slot| slot != 0) {
                let mut index = (slot >> (64 - bits)) as usize;
                while slots[index] != 0 {
                    index = (index + 1) & (slots.len() - 1);
                }
                slots[index] = slot;
            }
            (self.slots, self.bits) = (grown, bits);
        }
        Ok(())
    }

    /// Notes in `payloads` where the payload of each key's record starts. A new key gets a record.
    #[inline(always)]
    pub fn find_or_insert<'p>(
        &mut self,
        store: &mut Appender,
        keys: &[&[u8]],
        new_payload: impl Fn(usize) -> &'p [u8],
        payloads: &mut [u32],
    ) -> Result<()> {
        self.reserve(keys.len())?;
        let mut pass = Pass::default();
        for (start, payloads) in (0..).step_by(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            let keys = &keys[start..start + payloads.len()];
            for (row, digest) in self.find_near(&mut pass, store.words, keys, new_payload(start).len(), payloads) {
                let offset = self.probe(store.words, digest, keys[row]).unwrap_or_else(|free_slot| {
                    let offset = store.append(Record { key: keys[row], payload: new_payload(start + row) });
                    self.slots[free_slot] = u64::from(digest.hash) << 32 | offset as u64;
                    self.keys += 1;
                    offset
                });
                payloads[row] = payload_start(offset, keys[row]);
            }
        }
        Ok(())
    }

    /// As `find_or_insert`, with 0 for a key that is not there.
    pub fn find(&self, words: &[u64], keys: &[&[u8]], payloads: &mut [u32]) {
        let mut pass = Pass::default();
        for (keys, payloads) in keys.chunks(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            for (row, digest) in self.find_near(&mut pass, words, keys, 16, payloads) {
                payloads[row] =
                    self.probe(words, digest, keys[row]).map_or(0, |offset| payload_start(offset, keys[row]));
            }
        }
    }

    /// The offset of the key's record, or else the slot for it.
    #[inline(always)]
    fn probe(&self, words: &[u64], digest: &Digest, key: &[u8]) -> Result<usize, usize> {
        let (slots, mut index) = (&self.slots[..1 << self.bits], (digest.hash >> (32 - self.bits)) as usize);
        loop {
            let (hash, offset) = ((slots[index] >> 32) as u32, slots[index] as u32 as usize);
            if offset == 0 {
                return Err(index);
            }
            if hash == digest.hash
                && digest.matches(words, offset)
                && (key.len() <= 16 || Record::key_at(words, offset) == key)
            {
                return Ok(offset);
            }
            index = (index + 1) & (slots.len() - 1);
        }
    }

    /// Settles the keys that are close to their own slots, and returns the other rows.
    fn find_near<'d>(
        &self,
        pass: &'d mut Pass,
        words: &[u64],
        keys: &[&[u8]],
        payload_bytes: usize,
        payloads: &mut [u32],
    ) -> impl Iterator<Item = (usize, &'d Digest)> + use<'d> {
        let misses = if self.keys < CACHED_KEYS {
            vectorized!(|_isa| self.run_passes::<2>(pass, words, keys, payload_bytes, payloads))
        } else {
            vectorized!(|_isa| self.run_passes::<MOST_NEAR>(pass, words, keys, payload_bytes, payloads))
        };
        pass.missed[..misses].iter().map(|&row| (usize::from(row), &pass.digests[usize::from(row)]))
    }

    /// Tries `NEAR` slots for each key. A table that needs no more than 2 is small enough to be in the cache.
    #[inline(always)]
    fn run_passes<const NEAR: usize>(
        &self,
        Pass { digests, missed }: &mut Pass,
        words: &[u64],
        keys: &[&[u8]],
        payload_bytes: usize,
        payloads: &mut [u32],
    ) -> usize {
        let (slots, shift, hasher) = (&self.slots[..], 32 - self.bits, self.hasher.clone());
        let digests = &mut digests[..keys.len()];
        for (digest, key) in digests.iter_mut().zip(keys) {
            *digest = hasher.digest(key);
            if NEAR > 2 {
                prefetch(slots, (digest.hash >> shift) as usize);
                prefetch(slots, (digest.hash >> shift) as usize + NEAR);
            }
        }

        // Most known keys are in their own slot or one of the next. Looking at all of those takes no branch.
        let other_bytes = 8 + 7 + payload_bytes;
        for (digest, offset) in digests.iter().zip(&mut *payloads) {
            let home = (digest.hash >> shift) as usize;
            let near = slots[home..home + NEAR].iter().rev();
            *offset = near
                .fold(0, |found, &slot| select_unpredictable((slot >> 32) as u32 == digest.hash, slot as u32, found));
            if NEAR > 2 {
                prefetch(words, *offset as usize);
                prefetch(words, *offset as usize + (digest.length.max(16) as usize + other_bytes) / 8 - 1);
            }
        }

        let mut misses = 0;
        for (row, (digest, offset)) in digests.iter().zip(&mut *payloads).enumerate() {
            let record = *offset as usize;
            let mut is_found = digest.matches(words, record);
            *offset += 3;
            if digest.length > 16 {
                is_found &= starts_with(bytemuck::cast_slice(&words[record + 1..]), keys[row]);
                *offset += digest.length.div_ceil(8) - 2;
            }
            missed[misses % PASS_KEYS] = row as u8;
            misses += usize::from(!is_found);
        }
        misses
    }
}

#[inline(always)]
fn payload_start(record: usize, key: &[u8]) -> u32 {
    (record + 1 + key_words(key.len())) as u32
}

/// What one pass leaves for the next.
struct Pass {
    digests: [Digest; PASS_KEYS],
    missed: [u8; PASS_KEYS],
}

impl Default for Pass {
    fn default() -> Self {
        Self { digests: [Digest::default(); PASS_KEYS], missed: [0; PASS_KEYS] }
    }
}
