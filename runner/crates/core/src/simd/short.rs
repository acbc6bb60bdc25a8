//! Copies and compares short texts in whole words.
//!
//! Fields and keys are mostly a few bytes long, and for those a call of `memcpy` or `memcmp` costs
//! more than the work. Conditions are joined by `&`, as a branch on the data would mispredict.

use super::{Isa, first_sixteen};

/// How far past its text `copy_short` may write.
pub const COPY_SLACK: usize = 16;

/// As [`Isa::copy_over`], for a target with less room to spare.
#[inline(always)]
pub fn copy_short(isa: impl Isa, text: &[u8], target: &mut [u8]) -> usize {
    if text.len() <= COPY_SLACK {
        target[..COPY_SLACK].copy_from_slice(bytemuck::bytes_of(&isa.sixteen(text)));
    } else {
        target[..text.len()].copy_from_slice(text);
    }
    text.len()
}

/// The first 16 bytes, filled up with zeros, as words that hold them in that order in memory.
#[inline(always)]
pub fn first_sixteen_as_stored(bytes: &[u8]) -> [u64; 2] {
    let [low, high] = first_sixteen(bytes);
    [low.to_le(), high.to_le()]
}

/// The first 16 bytes, filled up with zeros, as a number that orders as they do.
#[inline(always)]
pub fn first_sixteen_in_order(bytes: &[u8]) -> u128 {
    let [first, second] = first_sixteen(bytes);
    u128::from(first.swap_bytes()) << 64 | u128::from(second.swap_bytes())
}

/// `a == b`, with no call for up to 64 bytes.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    let common = a.len().min(b.len());
    let differences = match common {
        0..=16 => {
            let [a_low, a_high] = first_sixteen(a);
            let [b_low, b_high] = first_sixteen(b);
            u128::from((a_low ^ b_low) | (a_high ^ b_high))
        }
        17..=64 => {
            // A piece that would reach past the end moves back, and overlaps the one before.
            let piece = |text: &[u8], at: usize| {
                let start = at.min(common - 16);
                u128::from_ne_bytes(*text[start..].first_chunk().expect("it is long enough"))
            };
            let differs = |at| piece(a, at) ^ piece(b, at);
            differs(0) | differs(16) | differs(32) | differs(48)
        }
        _ => return a == b,
    };
    (differences == 0) & (a.len() == b.len())
}

#[inline(always)]
pub fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    same_bytes(&text[..prefix.len().min(text.len())], prefix)
}

/// `a < b` for keys that agree up to `depth`, with no call if they differ soon after or not at all.
#[inline(always)]
pub fn is_less_from(a: &[u8], b: &[u8], depth: usize) -> bool {
    let a_next = sixteen_from(a, depth);
    let b_next = sixteen_from(b, depth);
    if a_next != b_next {
        return a_next < b_next;
    }
    !same_bytes(a, b) && a < b
}

/// The 16 bytes from `depth` on, filled up with zeros, as a number that orders as they do.
#[inline(always)]
pub fn sixteen_from(key: &[u8], depth: usize) -> u128 {
    key.get(depth..).map_or(0, first_sixteen_in_order)
}
