//! Bit masks over text, for parsers that hop from one telling byte to the next.

use mrrun_core::simd::{Bits, Isa, WINDOW, Window};

use super::Batch;

/// One bit for each byte of a batch's text. Everything past the end is marked.
#[derive(Clone, Copy)]
pub struct Marks<'a>(&'a [u8]);

impl<'a> Marks<'a> {
    /// The text from the batch's first record to its last, and each kind of mark in it.
    #[inline(always)]
    pub fn of<I: Isa, const KINDS: usize>(
        isa: I,
        batch: &Batch<'a>,
        mark: impl Fn(Window<I>) -> [u64; KINDS],
    ) -> (&'a [u8], [Self; KINDS]) {
        let text = batch.span();
        let length = text.len() / WINDOW + 3;
        let mut kinds = [(); KINDS].map(|()| batch.arena.alloc_slice_fill_copy(length, u64::MAX));
        let (windows, rest) = text.as_chunks();
        for (index, bytes) in windows.iter().enumerate() {
            for (words, mask) in kinds.iter_mut().zip(mark(isa.whole_window(bytes))) {
                words[index] = mask.to_le();
            }
        }
        let last = isa.window(rest);
        for (words, mask) in kinds.iter_mut().zip(mark(last)) {
            words[windows.len()] = (mask | !last.valid).to_le();
        }
        (text, kinds.map(|words| Self(bytemuck::cast_slice(words))))
    }

    /// The first marked place from `at` on.
    #[inline(always)]
    pub fn next(self, mut at: usize) -> usize {
        while let Some(bytes) = self.0.get(at / 8..at / 8 + 8) {
            let ahead =
                u64::from_le_bytes(bytes.try_into().expect("these are eight bytes")) >> (at % 8);
            if ahead != 0 {
                return at + ahead.trailing_zeros() as usize;
            }
            at += 56;
        }
        at
    }
}

/// The next quote in `text` that no backslash escapes. `stops` marks quotes and backslashes.
#[inline(always)]
pub fn closing_quote(text: &[u8], stops: Marks, mut at: usize) -> Option<usize> {
    loop {
        at = stops.next(at);
        if *text.get(at)? == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// The bytes from each opening quote to just before its closing one. `open` is all ones or none,
/// and carries the state from window to window.
#[inline(always)]
pub fn between_quotes(isa: impl Isa, quotes: u64, open: &mut u64) -> u64 {
    let inside = isa.running_parity(quotes) ^ *open;
    *open = (inside as i64 >> 63) as u64;
    inside
}

/// The bytes that follow an escape which is not itself escaped. `is_open` carries from window to
/// window whether the text so far ends with such an escape.
#[inline(always)]
pub fn escaped_bytes(window: Window<impl Isa>, escape: u8, is_open: &mut bool) -> u64 {
    let mut escaped = u128::from(*is_open);
    for place in Bits(window.equal(escape)) {
        escaped |= (!escaped & 1 << place) << 1;
    }
    *is_open = escaped >> window.valid.count_ones() & 1 == 1;
    escaped as u64
}
