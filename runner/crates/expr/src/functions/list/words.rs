//! Splits a batch of short texts into words, with no loop over one text's words, whose end would
//! mispredict.

use mrrun_core::simd::{Isa, WINDOW, vectorized};
use mrrun_core::value::Column;

use super::{ITEM_BYTES, between_offsets};
use crate::Call;

/// So that the scratch space is small beside a thread's other buffers.
const MAX_BYTES: usize = 256 << 10;
/// As many words as can start in a window.
const WINDOW_WORDS: usize = WINDOW / 2;

struct Words {
    /// Where each word starts and ends in its text. Longer than that needs.
    edges: Vec<u32>,
    /// For each word, its text's row. Likewise.
    rows: Vec<u32>,
}

/// `None` if the texts are too long for this.
pub fn of_short_texts<'a>(call: &Call<'a>) -> Option<Column<'a>> {
    let texts = call.texts(0);
    let bytes: usize = texts.iter().map(|text| text.len() + 1).sum();
    if bytes > MAX_BYTES {
        return None;
    }
    let offsets = call.arena.alloc_slice_fill_copy(texts.len() + 1, 0);
    let words = vectorized!(|isa| find(isa, texts, bytes, offsets));
    let count = offsets[texts.len()] as usize;
    if call.reserve(count * ITEM_BYTES).is_err() {
        return Some(call.abandon());
    }
    let places = words.edges.as_chunks().0.iter().zip(&words.rows[..count]);
    let items =
        places.map(|(&[start, end], &row)| &texts[row as usize][start as usize..end as usize]);
    Some(between_offsets(
        call,
        call.arena.alloc_slice_fill_iter(items),
        offsets,
    ))
}

/// Notes in `offsets` how many words come before each row, and before the end.
#[inline(always)]
fn find(isa: impl Isa, texts: &[&[u8]], bytes: usize, offsets: &mut [u32]) -> Words {
    // A guess at the words, which is doubled if it is too low.
    let mut edges = vec![0; bytes / 3 + WINDOW];
    let mut rows = vec![0; edges.len() / 2 + 1];
    let mut count = 0;
    for (row, (text, offset)) in texts.iter().zip(&mut offsets[1..]).enumerate() {
        let mut after_letter = 0;
        let mut at = 0;
        // One window past a full last one closes a word that reaches the end.
        while at <= text.len() {
            if edges.len() < count + WINDOW {
                edges.resize(2 * edges.len(), 0);
                rows.resize(2 * rows.len(), 0);
            }
            let window = isa.window(&text[at..]);
            let letters = !window.white_space() & window.valid;
            let changes = letters ^ (letters << 1 | after_letter);
            rows[count.div_ceil(2)..][..WINDOW_WORDS].fill(row as u32);
            count += isa.write_positions(changes, at, &mut edges[count..]);
            after_letter = letters >> 63;
            at += WINDOW;
        }
        *offset = (count / 2) as u32;
    }
    Words { edges, rows }
}
