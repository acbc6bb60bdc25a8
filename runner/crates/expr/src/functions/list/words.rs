//! Splits a batch of short texts into words, with no loop over one text's words, whose end would
//! mispredict. The texts are copied one after another, and split as one.

use mrrun_core::simd::{Isa, Positions, WINDOW, fill_masks, vectorized};
use mrrun_core::value::Column;

use super::{ITEM_BYTES, between_offsets};
use crate::Call;

/// So that the scratch space is small beside a thread's other buffers.
const MAX_BYTES: usize = 256 << 10;

/// `None` if the texts are too long for this.
pub fn of_short_texts<'a>(call: &Call<'a>) -> Option<Column<'a>> {
    let arena = call.arena;
    let texts = call.texts(0);
    let bytes: usize = texts.iter().map(|text| text.len() + 1).sum();
    if bytes > MAX_BYTES {
        return None;
    }
    let joined = arena.alloc_slice_fill_copy(bytes + WINDOW, 0);
    let offsets = arena.alloc_slice_fill_copy(texts.len() + 1, 0);
    let masks = arena.alloc_slice_fill_copy(bytes / WINDOW + 1, 0);
    let ranks = arena.alloc_slice_fill_copy(masks.len(), 0);
    let count = vectorized!(|isa| {
        join(isa, texts, joined, &mut offsets[1..]);
        mark_edges(isa, &joined[..bytes], masks);
        count_words(masks, ranks, offsets)
    });
    if call.reserve(count * ITEM_BYTES).is_err() {
        return Some(call.abandon());
    }
    let mut edges = Positions::with_capacity(2 * count);
    edges.add(masks, 0);
    let joined = &*joined;
    let word = |&[start, end]: &[u32; 2]| &joined[start as usize..end as usize];
    let words = arena.alloc_slice_fill_iter(edges.as_chunks().0.iter().map(word));
    Some(between_offsets(call, words, offsets))
}

/// Puts a space after each text, and notes in `ends` the place after that.
#[inline(always)]
fn join(isa: impl Isa, texts: &[&[u8]], joined: &mut [u8], ends: &mut [u32]) {
    let mut used = 0;
    for (text, end) in texts.iter().zip(ends) {
        let target = &mut joined[used..];
        if text.len() <= 2 * WINDOW {
            // The two parts overlap, so that most lengths take the same branch.
            let tail = text.len().saturating_sub(WINDOW);
            isa.copy_over(&text[..text.len().min(WINDOW)], target);
            isa.copy_over(&text[tail..], &mut target[tail..]);
        } else {
            target[..text.len()].copy_from_slice(text);
        }
        target[text.len()] = b' ';
        used += text.len() + 1;
        *end = used as u32;
    }
}

/// Marks each word's first byte, and the byte after its last.
#[inline(always)]
fn mark_edges(isa: impl Isa, text: &[u8], masks: &mut [u64]) {
    let mut after_letter = 0;
    fill_masks(
        isa,
        text,
        masks,
        #[inline(always)]
        |window| {
            let letters = !window.white_space() & window.valid;
            let edges = letters ^ (letters << 1 | after_letter);
            after_letter = letters >> 63;
            edges
        },
    );
}

/// Turns each of `places`, which are outside words, into the number of words before it.
/// Returns how many there are in all.
#[inline(always)]
fn count_words(edges: &[u64], ranks: &mut [u32], places: &mut [u32]) -> usize {
    let mut count = 0;
    for (rank, mask) in ranks.iter_mut().zip(edges) {
        *rank = count;
        count += mask.count_ones();
    }
    for place in places {
        let window = *place as usize / WINDOW;
        let before = edges[window] & ((1 << (*place as usize % WINDOW)) - 1);
        *place = (ranks[window] + before.count_ones()) / 2;
    }
    count as usize / 2
}
