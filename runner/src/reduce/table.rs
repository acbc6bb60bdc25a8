//! The group table: finds the record that has a key, and combines cells into it.

use std::hash::BuildHasher;

use bumpalo::Bump;

use super::cell::{self, CellOp, WIDE_WORDS};
use super::record::{Appender, key_words};
use super::{Pages, Record};
use crate::error::Result;
use crate::simd::{first_sixteen, first_sixteen_as_stored, prefetch};
use crate::value::{Column, Value, Values};

const FIRST_BITS: u32 = 13;
/// With more keys than this, the table and its records no longer stay in the nearest caches.
const CACHED_KEYS: usize = 8 << 10;
/// How many keys ahead of the probe their memory is asked for.
const LOOKAHEAD: usize = 12;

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

impl Hasher {
    #[inline(always)]
    fn hash(&self, key: &[u8]) -> u32 {
        let mixed = if key.len() <= 16 {
            let [low, high] = first_sixteen(key);
            let product =
                u128::from(low ^ self.seeds[0]) * u128::from(high ^ self.seeds[1].wrapping_add(key.len() as u64));
            product as u64 ^ (product >> 64) as u64
        } else {
            self.long.hash_one(key)
        };
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }
}

/// Small tables are kept sparse, because a collision costs a mispredicted branch.
fn holds(bits: u32, keys: usize) -> bool {
    keys << if bits < 17 { 2 } else { 0 } <= (5 << bits) / 8
}

#[inline(always)]
fn has_key(words: &[u64], offset: usize, key: &[u8]) -> bool {
    if key.len() > 16 {
        return Record::key_at(words, offset) == key;
    }
    let (stored, [low, high]) = (&words[offset..offset + 3], first_sixteen_as_stored(key));
    (u64::from(stored[0] as u32) ^ key.len() as u64) | (stored[1] ^ low) | (stored[2] ^ high) == 0
}

impl GroupTable {
    pub fn new() -> Result<Self> {
        let long = foldhash::fast::RandomState::default();
        let hasher = Hasher { seeds: [0, 1].map(|seed: u8| long.hash_one(seed)), long };
        Ok(Self { slots: Pages::new(1 << FIRST_BITS, 0)?, bits: FIRST_BITS, keys: 0, hasher, cell_words: 1 })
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
            let mut grown = Pages::new(1 << bits, 1 << bits)?;
            let slots = &mut grown[..1 << bits];
            for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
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
    #[inline(always)]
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
        self.find_or_insert(store, keys, &empty_cells[..8 * self.cell_words * cells.len()], payloads, arena);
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

    /// Notes in `payloads` where each key's cells start.
    #[inline(always)]
    fn find_or_insert(
        &mut self,
        store: &mut Appender,
        keys: &[&[u8]],
        payload: &[u8],
        payloads: &mut [u32],
        arena: &Bump,
    ) {
        let (slots, shift, hasher) = (&mut self.slots[..1 << self.bits], 32 - self.bits, self.hasher.clone());
        let mut inserted = 0;
        if self.keys <= CACHED_KEYS {
            for (&key, cells) in keys.iter().zip(payloads) {
                *cells = probe(slots, shift, hasher.hash(key), store, Record { key, payload }, &mut inserted);
            }
        } else {
            let hashes = arena.alloc_slice_fill_copy(keys.len() + 2 * LOOKAHEAD, 0);
            hashes.iter_mut().zip(keys).for_each(|(hash, key)| *hash = hasher.hash(key));
            hashes[..2 * LOOKAHEAD].iter().for_each(|hash| prefetch(slots, (hash >> shift) as usize));
            for ((&key, cells), ahead) in keys.iter().zip(payloads).zip(hashes.windows(2 * LOOKAHEAD + 1)) {
                prefetch(slots, (ahead[2 * LOOKAHEAD] >> shift) as usize);
                let (hash, home) = (ahead[LOOKAHEAD], (ahead[LOOKAHEAD] >> shift) as usize);
                let offset_if_same =
                    |slot: u64| std::hint::select_unpredictable((slot >> 32) as u32 == hash, slot as u32, 0);
                let likely =
                    offset_if_same(slots[home]).max(offset_if_same(slots[(home + 1) & (slots.len() - 1)])) as usize;
                prefetch(store.words, likely);
                prefetch(store.words, likely + Record::words_for(key.len(), payload.len()) - 1);
                *cells = probe(slots, shift, ahead[0], store, Record { key, payload }, &mut inserted);
            }
        }
        self.keys += inserted;
    }
}

#[inline(always)]
fn probe(slots: &mut [u64], shift: u32, hash: u32, store: &mut Appender, record: Record, inserted: &mut usize) -> u32 {
    let mut index = (hash >> shift) as usize;
    let offset = loop {
        let slot = slots[index];
        if slot == 0 {
            let offset = store.append(record);
            slots[index] = u64::from(hash) << 32 | offset as u64;
            *inserted += 1;
            break offset;
        }
        if (slot >> 32) as u32 == hash && has_key(store.words, slot as u32 as usize, record.key) {
            break slot as u32 as usize;
        }
        index = (index + 1) & (slots.len() - 1);
    };
    (offset + 1 + key_words(record.key.len())) as u32
}

/// Combines a column into one cell of each row's record. Returns the rows that do not fit.
#[inline(always)]
fn combine(op: CellOp, column: &Column, payloads: &[u32], words: &mut [u64], cell_words: usize) -> Vec<usize> {
    let mut left_over = Vec::new();
    let mut in_general = |row: usize, words: &mut [u64]| {
        let Ok(Value::Number(number)) = column.get(row) else { return };
        let cell = &mut words[payloads[row] as usize..][..cell_words];
        if op.combine(cell::read(cell), number).and_then(|combined| cell::write(cell, combined)).is_none() {
            left_over.push(row);
        }
    };
    match (column.values, cell_words) {
        (Values::Fixed(units, scale), 1) => {
            let rows = Narrow { units, scale, column, payloads };
            match op {
                CellOp::Count | CellOp::Sum => {
                    rows.combine(words, in_general, |old, new| (old & !0xff).checked_add(new))
                }
                CellOp::Min => {
                    rows.combine(words, in_general, |old, new| Some(if old == 0 { new } else { old.min(new) }))
                }
                CellOp::Max => {
                    rows.combine(words, in_general, |old, new| Some(if old == 0 { new } else { old.max(new) }))
                }
            }
        }
        _ => (0..payloads.len()).for_each(|row| in_general(row, words)),
    }
    left_over
}

struct Narrow<'r> {
    units: &'r [i64],
    scale: u8,
    column: &'r Column<'r>,
    payloads: &'r [u32],
}

impl Narrow<'_> {
    /// Narrow cells of one scale add and compare as plain words.
    #[inline(always)]
    fn combine(
        self,
        words: &mut [u64],
        mut otherwise: impl FnMut(usize, &mut [u64]),
        quick: impl Fn(i64, i64) -> Option<i64>,
    ) {
        let gaps = self.column.gaps;
        for (row, (&units, &payload)) in self.units.iter().zip(self.payloads).enumerate() {
            if gaps.is_some_and(|gaps| gaps[row].is_some()) {
                continue;
            }
            let old = words[payload as usize] as i64;
            // An empty cell's scale byte is 0.
            let agrees = (old as u8).min(old as u8 ^ (self.scale + 1)) == 0;
            match cell::narrow(units, self.scale).filter(|_| agrees).and_then(|new| quick(old, new)) {
                Some(combined) => words[payload as usize] = combined as u64,
                None => otherwise(row, words),
            }
        }
    }
}
