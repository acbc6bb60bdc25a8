//! The shuffle's record, which has one layout in memory and on disk.
//!
//! In words: a header with the two lengths; the key, filled up with zeros to at least two words, so
//! that a short key compares without a loop; then the payload.

use mrrun_core::error::Result;
use mrrun_core::simd::{first_sixteen_as_stored, prefetch};

use super::{PageSupply, Pages};

/// Records are laid out, and addressed, in words of this size.
pub const WORD_BYTES: usize = size_of::<u64>();
/// The header's bit for a record that readers pass over.
const DISCARDED: u64 = 1 << 63;
const MIN_KEY_WORDS: usize = 2;
/// A pass over records prefetches this far ahead: one page.
const PREFETCH_WORDS: usize = 512;
/// More than most batches append.
const BATCH_WORDS: usize = 16 << 10;
/// About how far apart a large arena's samples are.
const SAMPLE_WORDS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub payload: &'a [u8],
}

#[inline(always)]
fn key_words(key_length: usize) -> usize {
    key_length.div_ceil(WORD_BYTES).max(MIN_KEY_WORDS)
}

/// How many words after a record's start its payload starts.
#[inline(always)]
pub fn payload_distance(key_length: usize) -> usize {
    1 + key_words(key_length)
}

/// The lengths of the key and the payload, in bytes.
#[inline(always)]
fn lengths(header: u64) -> (usize, usize) {
    (
        header as u32 as usize,
        ((header & !DISCARDED) >> 32) as usize,
    )
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn at(words: &'a [u64], offset: usize) -> Self {
        let (key, payload) = lengths(words[offset]);
        let bytes: &[u8] = bytemuck::cast_slice(&words[offset + 1..]);
        Self {
            key: &bytes[..key],
            payload: &bytes[WORD_BYTES * key_words(key)..][..payload],
        }
    }

    #[inline(always)]
    pub fn key_at(words: &'a [u64], offset: usize) -> &'a [u8] {
        &bytemuck::cast_slice(&words[offset + 1..])[..words[offset] as u32 as usize]
    }

    #[inline(always)]
    pub fn words_for(key_length: usize, payload_length: usize) -> usize {
        payload_distance(key_length) + payload_length.div_ceil(WORD_BYTES)
    }

    #[inline(always)]
    pub fn words(self) -> usize {
        Self::words_for(self.key.len(), self.payload.len())
    }

    /// The words of the record that `words` starts with.
    #[inline(always)]
    pub fn first_in(words: &[u64]) -> &[u64] {
        let (key, payload) = lengths(words[0]);
        &words[..Self::words_for(key, payload)]
    }

    #[inline(always)]
    pub fn push_to(self, words: &mut Vec<u64>) {
        let start = words.len();
        words.resize(start + self.words(), 0);
        self.write(&mut words[start..]);
    }

    /// `target` is exactly `words()` long.
    #[inline(always)]
    fn write(self, target: &mut [u64]) {
        let payload = write_start(self.key, self.payload.len(), target);
        if !payload.is_empty() {
            write_padded(self.payload, payload);
        }
    }

    /// The offsets of the records in `words`, from `first` on.
    #[inline]
    pub fn offsets(words: &[u64], first: usize) -> impl Iterator<Item = usize> {
        let mut next = first;
        std::iter::from_fn(move || {
            loop {
                let offset = next;
                prefetch(words, offset + PREFETCH_WORDS);
                let header = *words.get(offset)?;
                let (key, payload) = lengths(header);
                next += Self::words_for(key, payload);
                if header & DISCARDED == 0 {
                    return Some(offset);
                }
            }
        })
    }
}

/// Writes a header and a key, and returns the words after them.
#[inline(always)]
fn write_start<'t>(key: &[u8], payload_length: usize, target: &'t mut [u64]) -> &'t mut [u64] {
    let (start, rest) = target.split_at_mut(payload_distance(key.len()));
    start[0] = key.len() as u64 | (payload_length as u64) << 32;
    write_padded(key, &mut start[1..]);
    rest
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
pub struct RecordArena {
    pages: Pages,
    usage: Usage,
}

struct Usage {
    /// The words before this are taken. Those after it are zeros.
    used: usize,
    /// Not counting discarded ones.
    records: usize,
    /// The offsets of some records, which are spread evenly over the words.
    samples: Vec<u32>,
    /// The record that reaches past this word is the next sample.
    next_sample: usize,
}

/// An arena borrowed for a hot loop.
pub struct Appender<'s> {
    pub words: &'s mut [u64],
    usage: &'s mut Usage,
}

impl RecordArena {
    /// The word before it is a header that no key matches.
    pub const FIRST_OFFSET: usize = 1;
    /// Offsets must fit 32 bits.
    pub const MAX_WORDS: usize = 1 << 31;
    /// For the shuffle, whose arenas reserve their address space at once.
    pub const MAX_RUN_WORDS: usize = 1 << 27;
    /// What sorting an arena takes for each of its records.
    pub const SORT_BYTES: usize = 12;

    pub fn new(capacity_words: usize, expected_words: usize) -> Result<Self> {
        let mut pages = Pages::new(capacity_words + 1, expected_words)?;
        pages.prepare(1);
        // No key has this length, so a look at offset 0 finds nothing.
        pages[0] = u64::MAX;
        Ok(Self {
            pages,
            usage: Usage {
                used: Self::FIRST_OFFSET,
                records: 0,
                samples: Vec::new(),
                next_sample: 0,
            },
        })
    }

    pub fn words(&self) -> &[u64] {
        &self.pages[..self.usage.used]
    }

    #[inline]
    pub fn free_words(&self) -> usize {
        self.pages.len() - self.usage.used
    }

    pub fn records(&self) -> usize {
        self.usage.records
    }

    /// The memory that it takes while it is sorted.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        WORD_BYTES * self.usage.used + Self::SORT_BYTES * self.usage.records
    }

    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        Record::offsets(self.words(), Self::FIRST_OFFSET)
    }

    /// Some keys, each with the number of bytes that it stands for.
    pub fn samples(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let starts = self.usage.samples.iter().map(|&offset| offset as usize);
        let ends = starts.clone().skip(1).chain([self.usage.used]);
        starts.zip(ends).map(|(start, end)| {
            (
                Record::key_at(self.words(), start),
                (WORD_BYTES * (end - start)) as u64,
            )
        })
    }

    pub fn supply(&self) -> PageSupply {
        self.pages.supply()
    }

    #[inline]
    pub fn appender(&mut self) -> Appender<'_> {
        self.pages.prepare(self.usage.used + BATCH_WORDS);
        Appender {
            words: &mut self.pages,
            usage: &mut self.usage,
        }
    }
}

impl Usage {
    #[cold]
    fn sample(&mut self, offset: usize) {
        self.samples.push(offset as u32);
        let step = (offset / 64).min(SAMPLE_WORDS);
        // A fixed step could keep time with a pattern in the input.
        let jitter = (offset.wrapping_mul(0x9e37_79b9) >> 8) % (step + 1);
        self.next_sample = self.used + step / 2 + jitter;
    }
}

impl Appender<'_> {
    pub fn records(&self) -> usize {
        self.usage.records
    }

    #[inline(always)]
    fn allocate(&mut self, words: usize) -> usize {
        let offset = self.usage.used;
        self.usage.used += words;
        if self.usage.used > self.usage.next_sample {
            self.usage.sample(offset);
        }
        offset
    }

    #[inline(always)]
    pub fn append(&mut self, record: Record) -> usize {
        let offset = self.allocate(record.words());
        self.write_at(offset, record);
        offset
    }

    /// Appends a record whose payload is zeros, as all unused words are.
    #[inline(always)]
    pub fn append_key(&mut self, key: &[u8], payload_length: usize) -> usize {
        let offset = self.allocate(Record::words_for(key.len(), payload_length));
        write_start(key, payload_length, &mut self.words[offset..]);
        self.usage.records += 1;
        offset
    }

    /// Takes the place of a discarded record of the same size.
    #[inline(always)]
    pub fn write_at(&mut self, offset: usize, record: Record) {
        record.write(&mut self.words[offset..offset + record.words()]);
        self.usage.records += 1;
    }

    #[inline]
    pub fn discard(&mut self, offset: usize) {
        self.words[offset] |= DISCARDED;
        self.usage.records -= 1;
    }
}
