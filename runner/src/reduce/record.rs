//! The shuffle's record, which has one layout in memory and on disk.
//!
//! In words: a header with the two lengths; the key, filled up with zeros to at least two words, so
//! that a short key compares without a loop; then the payload.

use super::Pages;
use crate::error::Result;
use crate::simd::first_sixteen_as_stored;

const DISCARDED: u64 = 1 << 63;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub payload: &'a [u8],
}

#[inline(always)]
pub fn key_words(key_length: usize) -> usize {
    key_length.div_ceil(8).max(2)
}

#[inline(always)]
fn lengths(header: u64) -> (usize, usize) {
    (header as u32 as usize, ((header & !DISCARDED) >> 32) as usize)
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn at(words: &'a [u64], offset: usize) -> Self {
        let (key, payload) = lengths(words[offset]);
        let bytes: &[u8] = bytemuck::cast_slice(&words[offset + 1..]);
        Self { key: &bytes[..key], payload: &bytes[8 * key_words(key)..][..payload] }
    }

    #[inline(always)]
    pub fn key_at(words: &'a [u64], offset: usize) -> &'a [u8] {
        &bytemuck::cast_slice(&words[offset + 1..])[..words[offset] as u32 as usize]
    }

    #[inline(always)]
    pub fn words_for(key_length: usize, payload_length: usize) -> usize {
        1 + key_words(key_length) + payload_length.div_ceil(8)
    }

    #[inline(always)]
    pub fn words(self) -> usize {
        Self::words_for(self.key.len(), self.payload.len())
    }

    /// `target` is exactly `words()` long.
    #[inline(always)]
    pub fn write(self, target: &mut [u64]) {
        let (header, rest) = target.split_first_mut().expect("a record has a header");
        *header = self.key.len() as u64 | (self.payload.len() as u64) << 32;
        let (key, payload) = rest.split_at_mut(key_words(self.key.len()));
        write_padded(self.key, key);
        if !payload.is_empty() {
            write_padded(self.payload, payload);
        }
    }

    /// The offsets of the records in `words`, from `first` on.
    pub fn offsets(words: &[u64], first: usize) -> impl Iterator<Item = usize> {
        let mut next = first;
        std::iter::from_fn(move || {
            loop {
                let (offset, header) = (next, *words.get(next)?);
                let (key, payload) = lengths(header);
                next += Self::words_for(key, payload);
                if header & DISCARDED == 0 {
                    return Some(offset);
                }
            }
        })
    }
}

#[inline(always)]
fn write_padded(bytes: &[u8], words: &mut [u64]) {
    match words {
        [low] => *low = first_sixteen_as_stored(bytes)[0],
        [low, high] => [*low, *high] = first_sixteen_as_stored(bytes),
        _ => {
            words[words.len() - 1] = 0;
            bytemuck::cast_slice_mut(words)[..bytes.len()].copy_from_slice(bytes);
        }
    }
}

/// Records one after another. A record is known by its offset in words, which is never 0.
pub struct Store {
    pages: Pages,
    used: usize,
    records: usize,
}

/// A store borrowed for a hot loop.
pub struct Appender<'s> {
    pub words: &'s mut [u64],
    used: &'s mut usize,
    records: &'s mut usize,
}

impl Store {
    pub fn new(capacity_words: usize, expected_words: usize) -> Result<Self> {
        let mut pages = Pages::new(capacity_words + 1, expected_words)?;
        // No key has this length, so a look at offset 0 finds nothing.
        pages[0] = u64::MAX;
        Ok(Self { pages, used: 1, records: 0 })
    }

    pub fn words(&self) -> &[u64] {
        &self.pages[..self.used]
    }

    pub fn free_words(&self) -> usize {
        self.pages.len() - self.used
    }

    pub fn records(&self) -> usize {
        self.records
    }

    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        Record::offsets(self.words(), 1)
    }

    pub fn appender(&mut self) -> Appender<'_> {
        Appender { words: &mut self.pages, used: &mut self.used, records: &mut self.records }
    }
}

impl Appender<'_> {
    #[inline(always)]
    pub fn append(&mut self, record: Record) -> usize {
        let offset = *self.used;
        *self.used += record.words();
        self.write_at(offset, record);
        offset
    }

    /// Takes the place of a discarded record of the same size.
    #[inline(always)]
    pub fn write_at(&mut self, offset: usize, record: Record) {
        record.write(&mut self.words[offset..offset + record.words()]);
        *self.records += 1;
    }

    pub fn discard(&mut self, offset: usize) {
        self.words[offset] |= DISCARDED;
        *self.records -= 1;
    }
}
