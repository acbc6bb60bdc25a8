//! Squeezes the start of a key into one word, by keeping only the bits in which some keys differ.
//!
//! A digit so takes four bits, and a byte that all those keys share takes none.

use mrrun_core::simd::{Isa, Portable};

/// How much of a key is looked at.
const WORDS: usize = 4;
/// So that the sign of two packed words' difference tells their order.
const MAX_BITS: u32 = 62;

pub struct Packing {
    words: [WordPacking; WORDS],
}

#[derive(Clone, Copy, Default)]
struct WordPacking {
    kept: u64,
    kept_count: u32,
    /// The bits in which the keys agree, as far as the kept bits go.
    fixed: u64,
    /// The word of one of the keys.
    example: u64,
}

/// The key's start, filled up with zeros, as numbers that order as it does.
#[inline(always)]
fn words_of(isa: impl Isa, key: &[u8]) -> [u64; WORDS] {
    let mut words = isa.padded(key);
    for word in &mut words {
        *word = u64::from_be(*word);
    }
    words
}

impl Packing {
    /// More than any packed word.
    pub const ABOVE_ALL: u64 = 1 << MAX_BITS;

    pub fn new<'k>(mut keys: impl Iterator<Item = &'k [u8]>) -> Self {
        let first = words_of(Portable, keys.next().unwrap_or_default());
        let mut differing = [0; WORDS];
        for key in keys {
            for (index, word) in words_of(Portable, key).into_iter().enumerate() {
                differing[index] |= word ^ first[index];
            }
        }
        let mut words = [WordPacking::default(); WORDS];
        let mut free_bits = MAX_BITS;
        for (index, differing) in differing.into_iter().enumerate() {
            let mut kept = differing;
            while kept.count_ones() > free_bits {
                kept &= kept - 1;
            }
            let dropped = differing ^ kept;
            let before_dropped = !u64::MAX.unbounded_shr(dropped.leading_zeros());
            words[index] = WordPacking {
                kept,
                kept_count: kept.count_ones(),
                fixed: !differing & before_dropped,
                example: first[index],
            };
            free_bits -= kept.count_ones();
            if dropped != 0 {
                break;
            }
        }
        Self { words }
    }

    /// How many bits a packed word has.
    pub fn bits(&self) -> u32 {
        self.words.iter().map(|word| word.kept_count).sum()
    }

    /// The packed word, and whether the key has the bits that are left out as all those keys do.
    /// Among keys that have, a lesser word means a lesser key.
    #[inline(always)]
    pub fn pack(&self, isa: impl Isa, key: &[u8]) -> (u64, bool) {
        let mut packed = 0;
        let mut unusual = 0;
        for (packing, word) in self.words.iter().zip(words_of(isa, key)) {
            packed = packed << packing.kept_count | isa.extract_bits(word, packing.kept);
            unusual |= (word ^ packing.example) & packing.fixed;
        }
        (packed, unusual == 0)
    }
}
