//! A canonical Huffman code, as RFC 1951 defines it by the length of each symbol's code.

use super::InflateError;

const LONGEST_CODE: usize = 15;
const MOST_SYMBOLS: usize = 288;
/// What bits that are no code decode to.
const NO_SYMBOL: usize = MOST_SYMBOLS;

/// `ENTRIES` is a power of two. Codes that fit in its bits are found in one step.
pub struct Code<const ENTRIES: usize> {
    /// By the next bits: a symbol times 16, plus its length. Zero if the code is longer.
    short: [u16; ENTRIES],
    /// How many codes have each length.
    counts: [u16; LONGEST_CODE + 1],
    /// The symbols in the order of their codes.
    symbols: [u16; MOST_SYMBOLS],
}

/// A symbol whose code is in the table.
#[derive(Clone, Copy)]
pub struct ShortCode {
    pub symbol: usize,
    /// In the order of the stream: the first bit is the lowest.
    pub code: usize,
    pub length: u32,
}

impl<const ENTRIES: usize> Code<ENTRIES> {
    const BITS: u32 = ENTRIES.ilog2();

    pub fn new() -> Self {
        Self {
            short: [0; ENTRIES],
            counts: [0; LONGEST_CODE + 1],
            symbols: [0; MOST_SYMBOLS],
        }
    }

    /// `lengths` has one for each symbol, and zero for those that are not used.
    pub fn set(&mut self, lengths: &[u8]) -> Result<(), InflateError> {
        self.counts.fill(0);
        for &length in lengths {
            self.counts[usize::from(length)] += 1;
        }
        let mut starts = [0; LONGEST_CODE + 2];
        let mut space = 0;
        for length in 1..=LONGEST_CODE {
            let count = usize::from(self.counts[length]);
            starts[length + 1] = starts[length] + count;
            space += count << (LONGEST_CODE - length);
        }
        // Codes must fill their space exactly, except for none at all or one of one bit.
        let total = starts[LONGEST_CODE + 1];
        let is_trivial = total <= 1 && total == usize::from(self.counts[1]);
        if space != 1 << LONGEST_CODE && !is_trivial {
            return Err(InflateError::BadCodes);
        }
        for (symbol, &length) in lengths.iter().enumerate() {
            if length > 0 {
                let start = &mut starts[usize::from(length)];
                self.symbols[*start] = symbol as u16;
                *start += 1;
            }
        }

        let mut short = [0; ENTRIES];
        self.fill(&mut short, |table, short| {
            table[short.code] = (short.symbol as u16) << 4 | short.length as u16;
        });
        self.short = short;
        Ok(())
    }

    /// Fills a table that the next bits index. `enter` sets a code's entry, which is then repeated
    /// for all bits that may follow the code. Longer codes get what the first entry held.
    #[inline]
    pub fn fill<T: Copy>(
        &self,
        table: &mut [T; ENTRIES],
        mut enter: impl FnMut(&mut [T; ENTRIES], ShortCode),
    ) {
        let mut symbols = self.symbols.iter();
        let mut code = 0u16;
        for length in 1..=Self::BITS {
            let filled = 1 << (length - 1);
            table.copy_within(..filled, filled);
            code <<= 1;
            for &symbol in symbols.by_ref().take(self.counts[length as usize].into()) {
                let short = ShortCode {
                    symbol: symbol.into(),
                    code: usize::from(code.reverse_bits() >> (u16::BITS - length)),
                    length,
                };
                enter(table, short);
                code += 1;
            }
        }
    }

    /// The symbol that `bits` start with, and its length.
    #[inline(always)]
    pub fn decode(&self, bits: u64) -> (usize, u32) {
        match self.short[bits as usize % ENTRIES] {
            0 => self.decode_long(bits),
            entry => (usize::from(entry >> 4), u32::from(entry & 15)),
        }
    }

    /// The codes of one length are consecutive numbers, and follow those of the length before.
    fn decode_long(&self, bits: u64) -> (usize, u32) {
        let next_bits = usize::from((bits as u16).reverse_bits());
        let mut first_code = 0;
        let mut first_symbol = 0;
        for length in 1..=LONGEST_CODE {
            let count = usize::from(self.counts[length]);
            let index = (next_bits >> (16 - length)) - first_code;
            if index < count {
                return (self.symbols[first_symbol + index].into(), length as u32);
            }
            first_symbol += count;
            first_code = (first_code + count) << 1;
        }
        (NO_SYMBOL, LONGEST_CODE as u32)
    }
}
