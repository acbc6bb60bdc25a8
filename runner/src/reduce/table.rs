//! The group table: finds the record that has a key, and combines cells into it.

use std::hash::{BuildHasher, Hasher as _};
use std::hint::select_unpredictable;

use bumpalo::Bump;

use super::cell::{self, CellOp, WIDE_WORDS};
use super::record::{Appender, key_words};
use super::{Pages, Record};
use crate::error::Result;
use crate::simd::{first_sixteen_as_stored, prefetch, starts_with, vectorized};
use crate::value::{Column, Value, Values};

const FIRST_BITS: u32 = 13;
const CACHED_KEYS: usize = 4096;
const MOST_NEAR: usize = 4;
/// Keys are looked up this many at a time, in short passes. Each pass asks for the memory that the
/// next one reads, so that cache misses overlap.
const PASS_KEYS: usize = 256;

/// Open addressing with linear probing. A slot holds 32 bits of hash over a record's offset, and its
/// place follows from the hash's top bits, so that growing reads no record.
pub struct GroupTable {
    slots: Pages,
    bits: u32,
    keys: usize,
    hasher: Hasher,
    /// The words of each cell in the records that the table points to.
    cell_words: usize,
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

impl GroupTable {
    pub fn new() -> Result<Self> {
        let long = foldhash::fast::RandomState::default();
        let hasher = Hasher { seeds: [0, 1].map(|seed: u8| long.hash_one(seed)), long };
        Ok(Self { slots: new_slots(FIRST_BITS)?, bits: FIRST_BITS, keys: 0, hasher, cell_words: 1 })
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

    /// Combines each row's values into its key's record, which is made if it is new.
    pub fn add(
        &mut self,
        store: &mut Appender,
        keys: &[&[u8]],
        cells: &[(CellOp, Column)],
        arena: &Bump,
    ) -> Result<()> {
        self.reserve(keys.len())?;
        let empty_cells = arena.alloc_slice_fill_copy(8 * WIDE_WORDS * cells.len(), 0);
        let payloads = arena.alloc_slice_fill_copy(keys.len(), 0u32);
        let new_payload = &empty_cells[..8 * self.cell_words * cells.len()];
        for (keys, payloads) in keys.chunks(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            if self.keys < CACHED_KEYS {
                vectorized!(|_isa| self.find_or_insert::<2>(store, keys, new_payload, payloads));
            } else {
                vectorized!(|_isa| self.find_or_insert::<MOST_NEAR>(store, keys, new_payload, payloads));
            }
        }
        let mut overflowed = false;
        for (index, (op, column)) in cells.iter().enumerate() {
            for row in combine(*op, column, payloads, &mut store.words[index * self.cell_words..], self.cell_words) {
                // The merge combines records with equal keys, so a value that does not fit gets one of its own.
                let offset = store.append(Record { key: keys[row], payload: empty_cells });
                let cell = offset + 1 + key_words(keys[row].len()) + index * WIDE_WORDS;
                if let Ok(Value::Number(number)) = column.get(row) {
                    cell::write(&mut store.words[cell..cell + WIDE_WORDS], number);
                }
                overflowed = true;
            }
        }
        if overflowed && self.cell_words == 1 {
            *self = Self { cell_words: WIDE_WORDS, ..Self::new()? };
        }
        Ok(())
    }

    /// Notes in `payloads` where each key's cells start. `NEAR` slots are tried at once; a table that
    /// needs no more than 2 is small enough to be in the cache.
    #[inline(always)]
    fn find_or_insert<const NEAR: usize>(
        &mut self,
        store: &mut Appender,
        keys: &[&[u8]],
        payload: &[u8],
        payloads: &mut [u32],
    ) {
        let (slots, shift, hasher) = (&mut self.slots[..], 32 - self.bits, self.hasher.clone());
        let (mut digests, mut missed) = ([Digest::default(); PASS_KEYS], [0u8; PASS_KEYS]);
        let (digests, last_slot) = (&mut digests[..keys.len()], (1 << self.bits) - 1);
        for (digest, key) in digests.iter_mut().zip(keys) {
            *digest = hasher.digest(key);
            if NEAR > 2 {
                prefetch(slots, (digest.hash >> shift) as usize);
                prefetch(slots, (digest.hash >> shift) as usize + NEAR);
            }
        }

        // Most known keys are in their own slot or one of the next. Looking at all of those takes no branch.
        let (words, other_bytes) = (&*store.words, 8 + 7 + payload.len());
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

        for row in missed[..misses].iter().map(|&row| usize::from(row)) {
            let (digest, key) = (digests[row], keys[row]);
            let mut index = (digest.hash >> shift) as usize;
            let offset = loop {
                let (hash, offset) = ((slots[index] >> 32) as u32, slots[index] as u32 as usize);
                if offset == 0 {
                    let offset = store.append(Record { key, payload });
                    slots[index] = u64::from(digest.hash) << 32 | offset as u64;
                    self.keys += 1;
                    break offset;
                }
                if hash == digest.hash
                    && digest.matches(store.words, offset)
                    && (key.len() <= 16 || Record::key_at(store.words, offset) == key)
                {
                    break offset;
                }
                index = (index + 1) & last_slot;
            };
            payloads[row] = (offset + 1 + key_words(key.len())) as u32;
        }
    }
}

/// Combines a column into one cell of each row's record. Returns the rows that do not fit.
fn combine(op: CellOp, column: &Column, payloads: &[u32], words: &mut [u64], cell_words: usize) -> Vec<usize> {
    let fits = |units: &[i64]| units.iter().fold(0, |all, units| all | (units ^ (units >> 63))) < 1 << 55;
    let narrow = match column.values {
        Values::Fixed(units, scale) if cell_words == 1 && fits(units) => Some((units, scale)),
        _ => None,
    };
    let (mut left_over, mut row) = (Vec::new(), 0);
    while row < payloads.len() {
        if let Some((units, scale)) = narrow {
            let end = column
                .gaps
                .and_then(|gaps| gaps[row..].iter().position(Option::is_some))
                .map_or(units.len(), |at| row + at);
            let (units, payloads) = (&units[row..end], &payloads[row..end]);
            row += match op {
                CellOp::Count | CellOp::Sum => {
                    combine_narrow(units, scale, payloads, words, |old, new| (old & !0xff).checked_add(new))
                }
                CellOp::Min => combine_narrow(units, scale, payloads, words, |old, new| {
                    Some(select_unpredictable((old == 0) | (new < old), new, old))
                }),
                CellOp::Max => combine_narrow(units, scale, payloads, words, |old, new| {
                    Some(select_unpredictable((old == 0) | (new > old), new, old))
                }),
            };
        }
        if row < payloads.len()
            && let Ok(Value::Number(number)) = column.get(row)
        {
            let cell = &mut words[payloads[row] as usize..][..cell_words];
            if op.combine(cell::read(cell), number).and_then(|combined| cell::write(cell, combined)).is_none() {
                left_over.push(row);
            }
        }
        row += 1;
    }
    left_over
}

/// Narrow cells of one scale add and compare as plain words. Returns how many rows it got through.
#[inline(never)]
fn combine_narrow(
    units: &[i64],
    scale: u8,
    payloads: &[u32],
    words: &mut [u64],
    quick: impl Fn(i64, i64) -> Option<i64>,
) -> usize {
    for (row, (&units, &payload)) in units.iter().zip(payloads).enumerate() {
        let cell = &mut words[payload as usize];
        // An empty cell's scale byte is 0.
        let agrees = (*cell as u8).min(*cell as u8 ^ (scale + 1)) == 0;
        match quick(*cell as i64, cell::narrow(units, scale)).filter(|_| agrees) {
            Some(combined) => *cell = combined as u64,
            None => return row,
        }
    }
    units.len()
}
