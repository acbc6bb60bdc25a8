//! Cuts a bzip2 file where a block or the end of a stream seems to start.
//!
//! Both are marked by 48 bits at any bit offset. A block may hold such bits by chance.

use std::io::{self, BufRead};

pub const BLOCK_MARK: u64 = 0x3141_5926_5359;
pub const END_MARK: u64 = 0x1772_4538_5090;
pub const MARK_BITS: usize = 48;
/// A block has up to 900,000 symbols of up to 20 bits, and its tables.
const MAX_PIECE_BYTES: usize = 3 << 20;
/// How much input is searched at a time.
const SEARCH_BYTES: usize = 16 << 10;

/// Whether a byte can be the last but one that a mark touches.
const IS_IN_MARK: [bool; 256] = {
    let mut table = [false; 256];
    let mut shift = 0;
    while shift < 8 {
        table[(BLOCK_MARK << shift >> 8) as u8 as usize] = true;
        table[(END_MARK << shift >> 8) as u8 as usize] = true;
        shift += 1;
    }
    table
};

/// A string of bits, highest first. Those that pad the last byte are zero.
#[derive(Clone, Default)]
pub struct Bits {
    bytes: Vec<u8>,
    length: usize,
}

impl Bits {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The number in `count` bits from `start` on, if there are so many.
    pub fn number(&self, start: usize, count: usize) -> Option<u64> {
        if start + count > self.length {
            return None;
        }
        let bit = |at: usize| u64::from(self.bytes[at / 8] >> (7 - at % 8) & 1);
        Some((start..start + count).fold(0, |number, at| number << 1 | bit(at)))
    }

    /// Adds the first `count` bits of `bytes`.
    pub fn push(&mut self, bytes: &[u8], count: usize) {
        let used = self.length % 8;
        if used == 0 {
            self.bytes.extend_from_slice(bytes);
        } else {
            for &byte in bytes {
                *self.bytes.last_mut().expect("some bits are used") |= byte >> used;
                self.bytes.push(byte << (8 - used));
            }
        }
        self.truncate(self.length + count);
    }

    pub fn append(&mut self, other: &Self) {
        self.push(&other.bytes, other.length);
    }

    fn truncate(&mut self, length: usize) {
        self.length = length;
        self.bytes.truncate(length.div_ceil(8));
        if let Some(last) = self.bytes.last_mut() {
            *last &= u8::MAX << (length.next_multiple_of(8) - length);
        }
    }

    fn of(bytes: &[u8], start: usize, end: usize) -> Self {
        let bytes = &bytes[start / 8..end.div_ceil(8)];
        let shift = start % 8;
        let pairs = bytes.windows(2).map(|pair| [pair[0], pair[1]]);
        let pairs = pairs.chain(bytes.last().map(|&last| [last, 0]));
        let shifted = pairs.map(|pair| (u16::from_be_bytes(pair) << shift >> 8) as u8);
        let mut bits = Self {
            bytes: shifted.collect(),
            length: 0,
        };
        bits.truncate(end - start);
        bits
    }
}

pub struct Pieces<R> {
    input: R,
    /// From the byte in which the next piece starts.
    bytes: Vec<u8>,
    first_bit: usize,
    /// How many of `bytes` have been searched, and the last eight of those.
    searched: usize,
    latest: u64,
}

impl<R: BufRead> Pieces<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            bytes: Vec::new(),
            first_bit: 0,
            searched: 0,
            latest: 0,
        }
    }

    /// The bits up to the next mark. All pieces but the first start with one.
    pub fn next(&mut self) -> io::Result<Option<Bits>> {
        let end = loop {
            if let Some(mark) = self.find_mark() {
                break mark;
            }
            if self.bytes.len() > MAX_PIECE_BYTES {
                return Err(io::Error::other("a block has no end"));
            }
            let buffered = self.input.fill_buf()?;
            let count = buffered.len().min(SEARCH_BYTES);
            if count == 0 {
                break 8 * self.bytes.len();
            }
            self.bytes.extend_from_slice(&buffered[..count]);
            self.input.consume(count);
        };
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let piece = Bits::of(&self.bytes, self.first_bit, end);
        self.bytes.drain(..end / 8);
        self.searched -= end / 8;
        self.first_bit = end % 8;
        Ok(Some(piece))
    }

    /// Where the next mark starts in `bytes`, in bits.
    fn find_mark(&mut self) -> Option<usize> {
        for &byte in &self.bytes[self.searched..] {
            let may_end_mark = IS_IN_MARK[usize::from(self.latest as u8)];
            self.latest = self.latest << 8 | u64::from(byte);
            self.searched += 1;
            if !may_end_mark {
                continue;
            }
            for shift in 0..8 {
                let bits = self.latest >> shift & ((1 << MARK_BITS) - 1);
                if bits == BLOCK_MARK || bits == END_MARK {
                    return Some((8 * self.searched).saturating_sub(shift + MARK_BITS));
                }
            }
        }
        None
    }
}
