//! Finds the record that has a key.

use std::hint::select_unpredictable;

use mrrun_core::error::Result;
use mrrun_core::simd::{Bits, Isa, prefetch, vectorized};

use super::Pages;
use super::hashing::{KeyHasher, has_key, with_pieces};
use super::record::{Appender, WORD_BYTES, payload_distance};

/// The size of a new table.
const FIRST_BITS: u32 = 9;
/// With fewer keys, the table and its records are in the cache, and prefetching only costs time.
const CACHED_KEYS: usize = 4096;
/// Tables of up to this many bits are kept sparse, so that nearly every key is in its own line.
const SPARSE_BITS: u32 = 15;
/// Keys are looked up this many at a time, in short passes. Each pass asks for the memory that the
/// next one reads, so that cache misses overlap.
const PASS_KEYS: usize = 256;

/// How much of a payload is prefetched when its size is not known.
const ASSUMED_PAYLOAD_BYTES: usize = 16;
const LINE_SLOTS: usize = 8;
const LINE_BYTES: usize = size_of::<Line>();
const LINE_WORDS: usize = LINE_BYTES / WORD_BYTES;
/// From this many keys to a line, so many lines are full that a lookup tries two at once.
const CROWDED_LINE_KEYS: usize = 5;

/// A cache line: hashes, then their records' offsets. It fills from the front. A free slot has 0.
type Line = [[u32; LINE_SLOTS]; 2];

/// A key goes in the line that its hash's top bits name, or else the next that has room. So growing
/// reads no record.
pub struct KeyIndex {
    lines: Pages,
    /// There are 2^`bits` lines.
    bits: u32,
    /// Never more than `holds` allows, so some line always has room.
    keys: usize,
    hasher: KeyHasher,
}

/// A sparse table may have 4 keys to a line, and a larger one 6.5.
fn holds(bits: u32, keys: usize) -> bool {
    let keys_in_two_lines = if bits <= SPARSE_BITS { 8 } else { 13 };
    2 * keys <= keys_in_two_lines << bits
}

impl KeyIndex {
    pub fn new() -> Result<Self> {
        Ok(Self {
            lines: Pages::filled(LINE_WORDS << FIRST_BITS)?,
            bits: FIRST_BITS,
            keys: 0,
            hasher: KeyHasher::default(),
        })
    }

    pub fn keys(&self) -> usize {
        self.keys
    }

    fn bits_for(&self, more_keys: usize) -> u32 {
        (self.bits..)
            .find(|&bits| holds(bits, self.keys + more_keys))
            .expect("some size is enough")
    }

    /// The most memory that the table takes while this many keys are added.
    pub fn peak_bytes(&self, more_keys: usize) -> usize {
        let bits = self.bits_for(more_keys);
        let outgrown_bytes = if bits > self.bits {
            LINE_BYTES << self.bits
        } else {
            0
        };
        (LINE_BYTES << bits) + outgrown_bytes
    }

    fn reserve(&mut self, more_keys: usize) -> Result<()> {
        let bits = self.bits_for(more_keys);
        if bits == self.bits {
            return Ok(());
        }
        let mut grown = Pages::filled(LINE_WORDS << bits)?;
        let lines: &mut [Line] = bytemuck::cast_slice_mut(&mut grown);
        let mut counts = vec![0u8; 1 << bits];
        for [hashes, offsets] in bytemuck::cast_slice::<_, Line>(&self.lines) {
            for (&hash, &offset) in hashes
                .iter()
                .zip(offsets)
                .take_while(|(hash, _)| **hash != 0)
            {
                let mut line = (hash >> (u32::BITS - bits)) as usize;
                while usize::from(counts[line]) == LINE_SLOTS {
                    line = (line + 1) & (counts.len() - 1);
                }
                let slot = usize::from(counts[line]) % LINE_SLOTS;
                counts[line] += 1;
                let [new_hashes, new_offsets] = &mut lines[line];
                new_hashes[slot] = hash;
                new_offsets[slot] = offset;
            }
        }
        self.lines = grown;
        self.bits = bits;
        Ok(())
    }

    /// Notes in `payloads` where the payload of each key's record starts. A new key gets a record,
    /// with a payload of zeros.
    #[inline(always)]
    pub fn find_or_insert(
        &mut self,
        appender: &mut Appender,
        keys: &[&[u8]],
        payload_bytes: impl Fn(usize) -> usize,
        payloads: &mut [u32],
    ) -> Result<()> {
        self.reserve(keys.len())?;
        let mut pass = Pass::default();
        let records_before = appender.records();
        for (start, payloads) in (0..).step_by(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            let keys = &keys[start..start + payloads.len()];
            let misses = self.find_near(
                &mut pass,
                appender.words,
                keys,
                payload_bytes(start),
                payloads,
            );
            let lines: &mut [Line] = bytemuck::cast_slice_mut(&mut self.lines);
            let shift = u32::BITS - self.bits;
            vectorized!(|isa| for (row, hash) in pass.missed(misses) {
                let key = keys[row];
                let offset = match probe(isa, lines, shift, appender.words, hash, key) {
                    Ok(offset) => offset,
                    Err((line, slot)) => {
                        let offset = appender.append_key(key, payload_bytes(start + row));
                        let [hashes, offsets] = &mut lines[line];
                        hashes[slot % LINE_SLOTS] = hash;
                        offsets[slot % LINE_SLOTS] = offset as u32;
                        offset
                    }
                };
                payloads[row] = payload_start(offset, key);
            });
        }
        self.keys += appender.records() - records_before;
        Ok(())
    }

    /// As `find_or_insert`, with 0 for a key that is not there.
    pub fn find(&self, words: &[u64], keys: &[&[u8]], payloads: &mut [u32]) {
        let mut pass = Pass::default();
        let lines = bytemuck::cast_slice(&self.lines);
        for (keys, payloads) in keys.chunks(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            let misses = self.find_near(&mut pass, words, keys, ASSUMED_PAYLOAD_BYTES, payloads);
            vectorized!(|isa| for (row, hash) in pass.missed(misses) {
                let found = probe(isa, lines, u32::BITS - self.bits, words, hash, keys[row]);
                payloads[row] = found.map_or(0, |offset| payload_start(offset, keys[row]));
            });
        }
    }

    /// Settles the keys that are close to their own lines, and returns how many others there are.
    fn find_near(
        &self,
        pass: &mut Pass,
        words: &[u64],
        keys: &[&[u8]],
        payload: usize,
        payloads: &mut [u32],
    ) -> usize {
        with_pieces!(keys, PIECES => if self.keys < CACHED_KEYS {
            vectorized!(|isa| self.run_one_pass::<PIECES>(isa, pass, words, keys, payloads))
        } else {
            vectorized!(|isa| self.run_passes::<PIECES>(isa, pass, words, keys, payload, payloads))
        })
    }

    /// Hot loop: whether a key is found cannot be predicted, so it does not branch on that. Each
    /// `%` is there to spare a bounds check.
    #[inline(always)]
    fn run_one_pass<const PIECES: usize>(
        &self,
        isa: impl Isa,
        Pass { hashes, missed }: &mut Pass,
        words: &[u64],
        keys: &[&[u8]],
        payloads: &mut [u32],
    ) -> usize {
        let lines: &[Line] = bytemuck::cast_slice(&self.lines);
        let shift = u32::BITS - self.bits;
        let hasher = self.hasher.clone();
        let mut misses = 0;
        for (row, ((&key, payload), noted)) in keys.iter().zip(payloads).zip(hashes).enumerate() {
            let hash = hasher.hash::<PIECES>(key);
            let [hashes, offsets] = &lines[(hash >> shift) as usize];
            let slot = isa.equal_numbers(hashes, hash).trailing_zeros() as usize;
            let record = offsets[slot % LINE_SLOTS] as usize;
            let is_found = has_key::<PIECES>(words, record, key);
            *payload = payload_start(record, key);
            *noted = hash;
            missed[misses % PASS_KEYS] = row as u8;
            misses += usize::from(!is_found);
        }
        misses
    }

    /// As `run_one_pass`, for a table that is not in the cache.
    #[inline(always)]
    fn run_passes<const PIECES: usize>(
        &self,
        isa: impl Isa,
        Pass { hashes, missed }: &mut Pass,
        words: &[u64],
        keys: &[&[u8]],
        payload_bytes: usize,
        payloads: &mut [u32],
    ) -> usize {
        let lines: &[Line] = bytemuck::cast_slice(&self.lines);
        let shift = u32::BITS - self.bits;
        let last = lines.len() - 1;
        let hasher = self.hasher.clone();
        let is_crowded = self.keys >= CROWDED_LINE_KEYS << self.bits;
        // Hashes each key, and prefetches its lines.
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = hasher.hash::<PIECES>(key);
            prefetch(lines, (*hash >> shift) as usize);
            if is_crowded {
                prefetch(lines, (*hash >> shift) as usize + 1);
            }
        }

        // Finds a record with the same hash, or else offset 0, and prefetches both of its ends.
        let payload_words = payload_bytes.div_ceil(WORD_BYTES);
        for ((&hash, offset), key) in hashes.iter().zip(&mut *payloads).zip(keys) {
            let offset_in = |[hashes, offsets]: &Line, otherwise: u32| {
                let equal = isa.equal_numbers(hashes, hash);
                let slot = equal.trailing_zeros() as usize % LINE_SLOTS;
                select_unpredictable(equal != 0, offsets[slot], otherwise)
            };
            let mut line = (hash >> shift) as usize & last;
            let mut record = offset_in(&lines[line], 0);
            if is_crowded {
                line = (line + 1) & last;
                record = offset_in(&lines[line], record);
            }
            *offset = record;
            prefetch(words, record as usize);
            prefetch(
                words,
                payload_start(record as usize, key) as usize + payload_words - 1,
            );
            let may_go_on = lines[line][0][LINE_SLOTS - 1] != 0;
            prefetch(lines, line + usize::from(may_go_on));
        }

        // Compares the keys, and moves each offset past the header and the key, to the payload.
        let mut misses = 0;
        for (row, (&key, offset)) in keys.iter().zip(payloads).enumerate() {
            let record = *offset as usize;
            let is_found = has_key::<PIECES>(words, record, key);
            *offset = payload_start(record, key);
            missed[misses % PASS_KEYS] = row as u8;
            misses += usize::from(!is_found);
        }
        misses
    }
}

/// The offset of the key's record, or else the line and slot for it.
#[inline(always)]
fn probe(
    isa: impl Isa,
    lines: &[Line],
    shift: u32,
    words: &[u64],
    hash: u32,
    key: &[u8],
) -> Result<usize, (usize, usize)> {
    let mut line = (hash >> shift) as usize;
    loop {
        let [hashes, offsets] = &lines[line];
        for slot in Bits(isa.equal_numbers(hashes, hash).into()) {
            let offset = offsets[slot % LINE_SLOTS] as usize;
            if has_key::<1>(words, offset, key) {
                return Ok(offset);
            }
        }
        if let Some(slot) = Bits(isa.equal_numbers(hashes, 0).into()).next() {
            return Err((line, slot));
        }
        line = (line + 1) & (lines.len() - 1);
    }
}

#[inline(always)]
fn payload_start(record: usize, key: &[u8]) -> u32 {
    (record + payload_distance(key.len())) as u32
}

/// What one pass leaves for the next.
struct Pass {
    hashes: [u32; PASS_KEYS],
    /// The rows whose keys were not found, at the front.
    missed: [u8; PASS_KEYS],
}

impl Default for Pass {
    fn default() -> Self {
        Self {
            hashes: [0; PASS_KEYS],
            missed: [0; PASS_KEYS],
        }
    }
}

impl Pass {
    #[inline(always)]
    fn missed(&self, count: usize) -> impl Iterator<Item = (usize, u32)> {
        self.missed[..count]
            .iter()
            .map(|&row| (usize::from(row), self.hashes[usize::from(row)]))
    }
}
