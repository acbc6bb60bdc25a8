//! What each set of instructions provides, and the window of 64 bytes that scanners work on.

use super::first_sixteen_as_stored;

/// The bytes that are tested at once: one for each bit of a mask.
pub const WINDOW: usize = 64;

/// A set of instructions. A value of it is proof that this CPU has them.
pub trait Isa: Copy {
    /// A window's bytes, in registers.
    type Lanes: Copy;

    /// Up to this many bits, a step for each beats `fill_many_positions`.
    const MOST_STEPS: u32 = 8;

    /// The first 64 bytes. Lanes past the end of a shorter slice hold anything.
    fn load(self, bytes: &[u8]) -> Self::Lanes;
    /// The reverse of `load`.
    fn bytes(self, lanes: Self::Lanes) -> [u8; WINDOW];
    /// A bit for each lane that holds `byte`.
    fn equal(self, lanes: Self::Lanes, byte: u8) -> u64;
    /// A bit for each lane that holds `byte` or less.
    fn at_most(self, lanes: Self::Lanes, byte: u8) -> u64;
    /// A bit for each of the numbers that equals `wanted`.
    fn equal_numbers(self, numbers: &[u32; 8], wanted: u32) -> u32;
    /// A bit for each byte in which 4 or 8 words differ from the others.
    fn differing_bytes<const WORDS: usize>(self, a: &[u64; WORDS], b: &[u64; WORDS]) -> u64;
    /// Clears the lowest `count` of the set bits. `count` is less than 64.
    fn without_lowest_bits(self, mask: u64, count: u32) -> u64;
    /// Packs the bits of `value` that `mask` selects at the low end.
    fn extract_bits(self, value: u64, mask: u64) -> u64;

    /// As `load`, with no test of the length.
    #[inline(always)]
    fn load_whole(self, bytes: &[u8; WINDOW]) -> Self::Lanes {
        self.load(bytes)
    }

    /// A bit for each lane that holds one of `bytes`.
    #[inline(always)]
    fn any_of<const N: usize>(self, lanes: Self::Lanes, bytes: [u8; N]) -> u64 {
        let mut mask = 0;
        for byte in bytes {
            mask |= self.equal(lanes, byte);
        }
        mask
    }

    /// A bit for each lane that holds a byte from `least` to `most`.
    #[inline(always)]
    fn within(self, lanes: Self::Lanes, least: u8, most: u8) -> u64 {
        self.at_most(lanes, most) & !self.at_most(lanes, least) | self.equal(lanes, least)
    }

    /// A bit for each lane that is not ASCII.
    #[inline(always)]
    fn high_bytes(self, lanes: Self::Lanes) -> u64 {
        !self.at_most(lanes, 0x7f)
    }

    /// Sets each bit that has an odd number of set bits at or below it.
    #[inline(always)]
    fn running_parity(self, mask: u64) -> u64 {
        let shifts = [1, 2, 4, 8, 16, 32];
        shifts.iter().fold(mask, |mask, shift| mask ^ mask << shift)
    }

    /// Writes `base` plus the position of each set bit to the front of `out`, and returns how many
    /// there are. `out` must have a window's room, all of which may be overwritten.
    #[inline(always)]
    fn write_positions(self, mask: u64, base: usize, out: &mut [u32]) -> usize {
        let room = out.first_chunk_mut().expect("there is a window's room");
        self.fill_positions(mask, base as u32, room);
        mask.count_ones() as usize
    }

    /// The part of `write_positions` that depends on the instructions.
    #[inline(always)]
    fn fill_positions(self, mask: u64, base: u32, out: &mut [u32; WINDOW]) {
        self.fill_many_positions(mask, base, out);
    }

    /// As `fill_positions`, where a branch on the number of bits would not pay.
    #[inline(always)]
    fn fill_many_positions(self, mask: u64, base: u32, out: &mut [u32; WINDOW]) {
        fill_one_by_one(mask, base, out);
    }

    /// A mask of the first `count` bits, or of all.
    #[inline(always)]
    fn low_bits(self, count: usize) -> u64 {
        if count >= WINDOW {
            u64::MAX
        } else {
            (1 << count) - 1
        }
    }

    /// The first 64 bytes, or all if there are fewer.
    #[inline(always)]
    fn window(self, bytes: &[u8]) -> Window<Self> {
        Window {
            isa: self,
            lanes: self.load(bytes),
            valid: self.low_bits(bytes.len()),
        }
    }

    #[inline(always)]
    fn whole_window(self, bytes: &[u8; WINDOW]) -> Window<Self> {
        Window {
            isa: self,
            lanes: self.load_whole(bytes),
            valid: u64::MAX,
        }
    }

    /// The first 16 bytes, or all if there are fewer.
    #[inline(always)]
    fn short_window(self, bytes: &[u8]) -> Window<Self> {
        Window {
            isa: self,
            lanes: self.load_short(bytes),
            valid: self.low_bits(bytes.len().min(16)),
        }
    }

    /// As `load`, where only the first 16 lanes count.
    #[inline(always)]
    fn load_short(self, bytes: &[u8]) -> Self::Lanes {
        self.load(bytes)
    }

    /// The first 16 bytes as they are stored. Those past the end of a shorter slice hold anything.
    #[inline(always)]
    fn sixteen(self, bytes: &[u8]) -> [u64; 2] {
        self.padded(bytes)
    }

    /// As `sixteen`, filled up with zeros.
    #[inline(always)]
    fn padded_sixteen(self, bytes: &[u8]) -> [u64; 2] {
        first_sixteen_as_stored(bytes)
    }

    /// The first 2, 4 or 8 words as they are stored, filled up with zeros.
    #[inline(always)]
    fn padded<const WORDS: usize>(self, bytes: &[u8]) -> [u64; WORDS] {
        const ONES_THEN_ZEROS: [[u8; WINDOW]; 2] = [[u8::MAX; WINDOW], [0; WINDOW]];
        if WORDS == 2 {
            let words = self.padded_sixteen(bytes);
            return std::array::from_fn(|word| words[word]);
        }
        let lanes: [u64; 8] = bytemuck::cast(self.bytes(self.load(bytes)));
        let keep = &ONES_THEN_ZEROS.as_flattened()[WINDOW.saturating_sub(bytes.len())..];
        let keep: [u64; 8] = bytemuck::pod_read_unaligned(&keep[..WINDOW]);
        std::array::from_fn(|word| lanes[word] & keep[word])
    }

    /// Copies `text` to the front of `target`, and returns its length.
    /// `target` must have a window's room, however short the text is.
    #[inline(always)]
    fn copy_over(self, text: &[u8], target: &mut [u8]) -> usize {
        if text.len() <= WINDOW {
            target[..WINDOW].copy_from_slice(&self.bytes(self.load(text)));
        } else {
            target[..text.len()].copy_from_slice(text);
        }
        text.len()
    }

    /// Where the first byte that `wanted` marks stands.
    #[inline(always)]
    fn position(self, bytes: &[u8], wanted: impl Fn(Window<Self>) -> u64) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            let found = wanted(self.window(&bytes[at..]));
            if found != 0 {
                return Some(at + found.trailing_zeros() as usize);
            }
            at += WINDOW;
        }
        None
    }
}

/// Writes the positions of as many bits as `out` has room for, which is a multiple of four.
#[inline(always)]
pub(super) fn fill_one_by_one(mut mask: u64, base: u32, out: &mut [u32]) {
    // Writing four at a time, needed or not, keeps this loop's count predictable.
    for four in out.as_chunks_mut::<4>().0 {
        for position in four {
            *position = base.wrapping_add(mask.trailing_zeros());
            mask &= mask.wrapping_sub(1);
        }
        if mask == 0 {
            break;
        }
    }
}

/// Up to 64 bytes. Each test gives a mask whose bit `n` stands for byte `n`.
#[derive(Clone, Copy)]
pub struct Window<I: Isa> {
    pub isa: I,
    lanes: I::Lanes,
    /// A bit for each byte that exists. No test sets any other.
    pub valid: u64,
}

impl<I: Isa> Window<I> {
    #[inline(always)]
    pub fn equal(self, byte: u8) -> u64 {
        self.isa.equal(self.lanes, byte) & self.valid
    }

    #[inline(always)]
    pub fn at_most(self, byte: u8) -> u64 {
        self.isa.at_most(self.lanes, byte) & self.valid
    }

    #[inline(always)]
    pub fn any_of<const N: usize>(self, bytes: [u8; N]) -> u64 {
        self.isa.any_of(self.lanes, bytes) & self.valid
    }

    #[inline(always)]
    pub fn within(self, least: u8, most: u8) -> u64 {
        self.isa.within(self.lanes, least, most) & self.valid
    }

    #[inline(always)]
    pub fn line_breaks(self) -> u64 {
        self.any_of(*b"\n\r")
    }

    /// Space, tab, line feed, vertical tab, form feed and carriage return.
    #[inline(always)]
    pub fn white_space(self) -> u64 {
        self.equal(b' ') | self.within(b'\t', b'\r')
    }
}

/// The positions of a mask's set bits, lowest first.
pub struct Bits(pub u64);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.0 == 0 {
            return None;
        }
        let position = self.0.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(position)
    }
}
