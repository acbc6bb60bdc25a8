//! Reads a stream bit by bit, lowest bit first.

use std::io::{self, BufRead};

use super::InflateError;

/// Takes a byte from the input only when it needs it, so the next member starts where this ends.
pub struct BitReader<R> {
    pub input: R,
    /// The bits that are taken and not yet used: fewer than 8 between calls. The rest are zero.
    pub bits: u64,
    pub count: u32,
}

/// The lowest `count` bits, which are fewer than 64.
#[inline(always)]
pub fn low_bits(bits: u64, count: u32) -> u64 {
    bits & !(u64::MAX << count)
}

impl<R: BufRead> BitReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            bits: 0,
            count: 0,
        }
    }

    /// Some bytes after those that are taken, and never none.
    pub fn buffered(&mut self) -> io::Result<&[u8]> {
        match self.input.fill_buf()? {
            [] => Err(InflateError::CutOff.into()),
            bytes => Ok(bytes),
        }
    }

    /// `decode` gives a value, and how many bits it has looked at: at most 48.
    #[inline]
    pub fn decode<T>(&mut self, decode: impl Fn(u64) -> (T, u32)) -> io::Result<T> {
        loop {
            let (value, used) = decode(self.bits);
            if used <= self.count {
                self.bits >>= used;
                self.count -= used;
                return Ok(value);
            }
            let byte = self.buffered()?[0];
            self.input.consume(1);
            self.bits |= u64::from(byte) << self.count;
            self.count += 8;
        }
    }

    /// A number of at most 32 bits.
    pub fn take(&mut self, count: u32) -> io::Result<u32> {
        self.decode(|bits| (low_bits(bits, count) as u32, count))
    }

    pub fn skip_to_byte(&mut self) {
        self.bits = 0;
        self.count = 0;
    }
}
