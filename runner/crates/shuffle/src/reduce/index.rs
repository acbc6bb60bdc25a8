//! Finds the record that has a key.

use mrrun_core::error::Result;
use mrrun_core::simd::{Bits, Isa, WINDOW, places_of_true, prefetch, vectorized};

use super::Pages;
use super::hashing::{Hashes, KeyHasher, LoadedKeys, PASS_KEYS, has_key, with_words};
use super::record::{Appender, WORD_BYTES, payload_distance};
use super::shortcuts::Shortcuts;

/// The size of a new table.
const FIRST_BITS: u32 = 9;
/// Tables of up to this many bits are kept sparse, so that nearly every key is in its own line.
const SPARSE_BITS: u32 = 15;

/// A key's line is prefetched this many keys before it is read.
const LOOKAHEAD: usize = 32;

const LINE_SLOTS: usize = 8;
const LINE_BYTES: usize = size_of::<Line>();
const LINE_WORDS: usize = LINE_BYTES / WORD_BYTES;
/// From this many keys to a line, so many lines are full that a lookup tries two at once.
const CROWDED_LINE_KEYS: usize = 6;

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
    /// `None` once they have missed too many keys.
    shortcuts: Option<Box<Shortcuts>>,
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
            shortcuts: Some(Box::new(Shortcuts::new())),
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
        let shortcut_bytes = self.shortcuts.as_ref().map_or(0, |_| Shortcuts::BYTES);
        (LINE_BYTES << bits) + outgrown_bytes + shortcut_bytes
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
        let Some(mut shortcuts) = self.shortcuts.take() else {
            return self.insert(appender, keys, &payload_bytes, payloads);
        };
        let keys_before = self.keys;
        let missed = shortcuts.find(appender.words, keys, payloads);
        if !missed.keys.is_empty() {
            let mut found = vec![0; missed.keys.len()];
            let payload_bytes = |index: usize| payload_bytes(missed.rows[index] as usize);
            self.insert(appender, &missed.keys, &payload_bytes, &mut found)?;
            shortcuts.note(&missed.keys, &found);
            missed.settle(&found, payloads);
        }
        if shortcuts.pay_after(keys.len(), self.keys - keys_before) {
            self.shortcuts = Some(shortcuts);
        }
        Ok(())
    }

    /// As `find_or_insert`, without the shortcuts.
    #[inline(always)]
    fn insert(
        &mut self,
        appender: &mut Appender,
        keys: &[&[u8]],
        payload_bytes: &impl Fn(usize) -> usize,
        payloads: &mut [u32],
    ) -> Result<()> {
        self.reserve(keys.len())?;
        let records_before = appender.records();
        with_words!(keys, WORDS => self.insert_all::<WORDS>(appender, keys, payload_bytes, payloads));
        self.keys += appender.records() - records_before;
        Ok(())
    }

    #[inline(never)]
    fn insert_all<const WORDS: usize>(
        &mut self,
        appender: &mut Appender,
        keys: &[&[u8]],
        payload_bytes: impl Fn(usize) -> usize,
        payloads: &mut [u32],
    ) {
        let mut loaded = LoadedKeys::<WORDS>::new();
        let mut pass = Hashes::new();
        let mut rows = [0; _];
        for (start, payloads) in (0..).step_by(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            let keys = &keys[start..start + payloads.len()];
            pass.load(&self.hasher, keys, &mut loaded);
            self.find_near(
                &loaded,
                &pass,
                appender.words,
                payload_bytes(start),
                payloads,
            );
            let lines: &mut [Line] = bytemuck::cast_slice_mut(&mut self.lines);
            let shift = u32::BITS - self.bits;
            vectorized!(|isa| for row in missed(isa, payloads, &mut rows) {
                let key = keys[row];
                let hash = pass.hashes[row];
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
                payloads[row] = payload_start(offset, key.len());
            });
        }
    }

    /// As `find_or_insert`, with 0 for a key that is not there. It prefetches `payload_bytes` of
    /// each payload.
    pub fn find(&self, words: &[u64], keys: &[&[u8]], payload_bytes: usize, payloads: &mut [u32]) {
        let search = |keys: &[&[u8]], payloads: &mut [u32]| {
            with_words!(keys, WORDS => self.find_all::<WORDS>(words, keys, payload_bytes, payloads));
        };
        let Some(shortcuts) = &self.shortcuts else {
            return search(keys, payloads);
        };
        let missed = shortcuts.find(words, keys, payloads);
        let mut found = vec![0; missed.keys.len()];
        search(&missed.keys, &mut found);
        missed.settle(&found, payloads);
    }

    #[inline(never)]
    fn find_all<const WORDS: usize>(
        &self,
        words: &[u64],
        keys: &[&[u8]],
        payload_bytes: usize,
        payloads: &mut [u32],
    ) {
        let mut loaded = LoadedKeys::<WORDS>::new();
        let mut pass = Hashes::new();
        let mut rows = [0; _];
        let lines = bytemuck::cast_slice(&self.lines);
        let shift = u32::BITS - self.bits;
        for (keys, payloads) in keys.chunks(PASS_KEYS).zip(payloads.chunks_mut(PASS_KEYS)) {
            pass.load(&self.hasher, keys, &mut loaded);
            self.find_near(&loaded, &pass, words, payload_bytes, payloads);
            vectorized!(|isa| for row in missed(isa, payloads, &mut rows) {
                let found = probe(isa, lines, shift, words, pass.hashes[row], keys[row]);
                payloads[row] = found.map_or(0, |offset| payload_start(offset, keys[row].len()));
            });
        }
    }

    /// Settles the keys that are close to their own lines, and notes 0 for the others.
    fn find_near<const WORDS: usize>(
        &self,
        keys: &LoadedKeys<WORDS>,
        pass: &Hashes,
        words: &[u64],
        payload_bytes: usize,
        payloads: &mut [u32],
    ) {
        let hashes = &pass.hashes[..payloads.len()];
        if self.keys < CROWDED_LINE_KEYS << self.bits {
            self.find_uncached::<1>(hashes, WORDS * WORD_BYTES, words, payload_bytes, payloads);
        } else {
            self.find_uncached::<2>(hashes, WORDS * WORD_BYTES, words, payload_bytes, payloads);
        }
        vectorized!(|isa| keys.compare(isa, words, payloads));
    }

    /// As `find_hashes`, once the first lines are on their way into the cache.
    fn find_uncached<const NEAR: usize>(
        &self,
        hashes: &[u32],
        key_bytes: usize,
        words: &[u64],
        payload_bytes: usize,
        records: &mut [u32],
    ) {
        let lines: &[Line] = bytemuck::cast_slice(&self.lines);
        let shift = u32::BITS - self.bits;
        for &hash in hashes.iter().take(LOOKAHEAD) {
            ask_for_lines::<NEAR>(lines, shift, hash);
        }
        let last_word = payload_distance(key_bytes) + payload_bytes.div_ceil(WORD_BYTES) - 1;
        vectorized!(|isa| self.find_hashes::<NEAR>(isa, hashes, words, last_word, records));
    }

    /// Notes for each hash a record that has it in one of `NEAR` lines, or else offset 0, and
    /// prefetches that record up to its `last_word`.
    ///
    /// Hot loop: whether a key is found cannot be predicted, so it does not branch on that. The `%`
    /// is there to spare a bounds check.
    #[inline(always)]
    fn find_hashes<const NEAR: usize>(
        &self,
        isa: impl Isa,
        hashes: &[u32],
        words: &[u64],
        last_word: usize,
        records: &mut [u32],
    ) {
        let lines: &[Line] = bytemuck::cast_slice(&self.lines);
        let shift = u32::BITS - self.bits;
        let last = lines.len() - 1;
        for (row, (&hash, noted)) in hashes.iter().zip(records).enumerate() {
            if let Some(&later) = hashes.get(row + LOOKAHEAD) {
                ask_for_lines::<NEAR>(lines, shift, later);
            }
            let home = (hash >> shift) as usize;
            let mut record = 0;
            for step in 0..NEAR {
                let [hashes, offsets] = &lines[(home + step) & last];
                // With no equal hash this is 32, and the shift leaves nothing of the offset.
                let slot = isa.equal_numbers(hashes, hash).trailing_zeros();
                let offset = u64::from(offsets[slot as usize % LINE_SLOTS]) >> (slot & u32::BITS);
                record = record.max(offset as u32);
            }
            let may_go_on = lines[(home + NEAR - 1) & last][0][LINE_SLOTS - 1] != 0;
            prefetch(lines, home + NEAR * usize::from(may_go_on));
            let start = record as usize;
            prefetch(words, start);
            prefetch(words, start + last_word);
            if last_word > LINE_WORDS {
                prefetch(words, start + LINE_WORDS);
            }
            *noted = record;
        }
    }
}

#[inline(always)]
fn ask_for_lines<const NEAR: usize>(lines: &[Line], shift: u32, hash: u32) {
    for step in 0..NEAR {
        prefetch(lines, (hash >> shift) as usize + step);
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
            if has_key(words, offset, key) {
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
fn payload_start(record: usize, key_length: usize) -> u32 {
    (record + payload_distance(key_length)) as u32
}

/// The rows whose payloads are 0, which it lists in `rows`.
#[inline(always)]
fn missed<'r, I: Isa>(
    isa: I,
    payloads: &[u32],
    rows: &'r mut [u32; PASS_KEYS + WINDOW],
) -> impl Iterator<Item = usize> + use<'r, I> {
    let mut flags = [false; PASS_KEYS];
    for (flag, &payload) in flags.iter_mut().zip(payloads) {
        *flag = payload == 0;
    }
    let count = places_of_true(isa, &flags, rows);
    rows[..count].iter().map(|&row| row as usize)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::reduce::RecordArena;

    #[test]
    fn a_key_has_one_record_with_or_without_shortcuts() {
        let mut random = fastrand::Rng::with_seed(8);
        for (key_count, longest, keeps_shortcuts) in
            [(50, 9, true), (900, 40, true), (200_000, 80, false)]
        {
            let mut index = KeyIndex::new().unwrap();
            let mut arena = RecordArena::new(1 << 20, 0).unwrap();
            let mut known = HashMap::new();
            for _ in 0..40 {
                let key = |_| {
                    let number = random.usize(..key_count);
                    let text = format!("{number:\0<width$}", width = number % longest);
                    text.trim_start_matches('0').to_owned()
                };
                let texts = Vec::from_iter((0..700).map(key));
                let keys = Vec::from_iter(texts.iter().map(String::as_bytes));
                let mut found = vec![1; keys.len()];
                index.find(arena.words(), &keys, 8, &mut found);
                assert!(
                    texts
                        .iter()
                        .map(|text| known.get(text).unwrap_or(&0))
                        .eq(&found)
                );
                index
                    .find_or_insert(&mut arena.appender(), &keys, |_| 8, &mut found)
                    .unwrap();
                for (text, payload) in texts.into_iter().zip(found) {
                    assert_eq!(*known.entry(text).or_insert(payload), payload);
                }
            }
            assert_eq!(arena.records(), known.len());
            assert_eq!(index.shortcuts.is_some(), keeps_shortcuts);
        }
    }
}
