//! The scanner's routines in plain Rust, for any CPU.

use super::{Isa, WINDOW};

const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);
/// Multiplying by this moves the high bit of each byte into the top byte, in order.
const GATHER_HIGH_BITS: u64 = 0x0002_0408_1020_4081;

#[derive(Clone, Copy)]
pub struct Portable;

impl Portable {
    /// A bit for each lane that passes `test`. It has no branch, so the compiler can vectorize it.
    #[inline(always)]
    fn mask(lanes: [u8; WINDOW], test: impl Fn(u8) -> bool) -> u64 {
        let marks = lanes.map(|byte| if test(byte) { 0xff } else { 0 });
        let mut mask = 0;
        for (index, word) in marks.as_chunks::<8>().0.iter().enumerate() {
            let high_bits = u64::from_le_bytes(*word) & HIGH_BITS;
            let gathered = high_bits.wrapping_mul(GATHER_HIGH_BITS) >> 56;
            mask |= gathered << (8 * index);
        }
        mask
    }
}

impl Isa for Portable {
    type Lanes = [u8; WINDOW];

    #[inline(always)]
    fn load(self, bytes: &[u8]) -> Self::Lanes {
        padded(bytes)
    }

    #[inline(always)]
    fn equal(self, lanes: Self::Lanes, byte: u8) -> u64 {
        Self::mask(lanes, |lane| lane == byte)
    }

    #[inline(always)]
    fn at_most(self, lanes: Self::Lanes, byte: u8) -> u64 {
        Self::mask(lanes, |lane| lane <= byte)
    }

    #[inline(always)]
    fn equal_numbers(self, numbers: &[u32; 8], wanted: u32) -> u32 {
        numbers.iter().enumerate().fold(0, |mask, (at, &number)| {
            mask | u32::from(number == wanted) << at
        })
    }

    #[inline(always)]
    fn differing_bytes<const WORDS: usize>(self, a: &[u64; WORDS], b: &[u64; WORDS]) -> u64 {
        let differences: [u64; WORDS] = std::array::from_fn(|word| a[word] ^ b[word]);
        Self::mask(padded(bytemuck::cast_slice(&differences)), |lane| lane != 0)
    }

    #[inline(always)]
    fn bytes(self, lanes: Self::Lanes) -> [u8; WINDOW] {
        lanes
    }

    #[inline(always)]
    fn without_lowest_bits(self, mask: u64, count: u32) -> u64 {
        (0..count).fold(mask, |rest, _| rest & rest.wrapping_sub(1))
    }

    #[inline]
    fn extract_bits(self, value: u64, mut mask: u64) -> u64 {
        let mut packed = 0;
        let mut filled = 0;
        // One run of set bits at a time.
        while mask != 0 {
            let start = mask.trailing_zeros();
            let length = (mask >> start).trailing_ones();
            let run = u64::MAX >> (64 - length) << start;
            packed |= (value & run) >> start << filled;
            filled += length;
            mask &= !run;
        }
        packed
    }
}

/// The first `N` bytes, filled up with zeros.
#[inline(always)]
pub fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut copy = [0; N];
        copy[..bytes.len()].copy_from_slice(bytes);
        copy
    })
}

/// The first 8 bytes as a little-endian word, filled up with zeros.
#[inline]
pub fn first_eight(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(padded(bytes))
}

/// The first 16 bytes as little-endian words, filled up with zeros.
#[inline]
pub fn first_sixteen(bytes: &[u8]) -> [u64; 2] {
    [
        first_eight(bytes),
        first_eight(bytes.get(8..).unwrap_or_default()),
    ]
}

#[cfg(not(target_arch = "x86_64"))]
pub fn prefetch<T>(_: &[T], _: usize) {}
