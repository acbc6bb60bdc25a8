//! Finds texts, separators and words, a window at a time.

use super::{Bits, Isa, WINDOW, Window, starts_with};

/// Where `needle` first occurs in `text`.
#[inline(always)]
pub fn find(isa: impl Isa, text: &[u8], needle: &[u8]) -> Option<usize> {
    // Past this, comparing at each candidate could take quadratic time.
    if needle.len() > WINDOW || needle.is_empty() {
        return memchr::memmem::find(text, needle);
    }
    let last = needle.len() - 1;
    let mut at = 0;
    while at + last < text.len() {
        let first_matches = isa.window(&text[at..]).equal(needle[0]);
        let last_matches = isa.window(&text[at + last..]).equal(needle[last]);
        for start in Bits(first_matches & last_matches) {
            // A needle of one or two bytes has nothing between its ends.
            if last < 2 || starts_with(&text[at + start..], needle) {
                return Some(at + start);
            }
        }
        at += WINDOW;
    }
    None
}

/// Fills the front of `masks` with what `mark` gives for each window of `text`, and returns that.
#[inline(always)]
pub fn fill_masks<'m, I: Isa>(
    isa: I,
    text: &[u8],
    masks: &'m mut [u64],
    mut mark: impl FnMut(Window<I>) -> u64,
) -> &'m mut [u64] {
    let masks = &mut masks[..text.len().div_ceil(WINDOW)];
    let (windows, rest) = text.as_chunks();
    for (mask, bytes) in masks.iter_mut().zip(windows) {
        *mask = mark(isa.whole_window(bytes));
    }
    if let Some(mask) = masks.get_mut(windows.len()) {
        *mask = mark(isa.window(rest));
    }
    masks
}

/// Writes the place of each true flag to the front of `places`, and returns how many there are.
/// `places` must have a window's room beyond that.
#[inline(always)]
pub fn places_of_true(isa: impl Isa, flags: &[bool], places: &mut [u32]) -> usize {
    places_of_byte(isa, bytemuck::cast_slice(flags), 1, places)
}

/// As `places_of_true`, for the bytes that equal `wanted`.
#[inline(always)]
pub fn places_of_byte(isa: impl Isa, bytes: &[u8], wanted: u8, places: &mut [u32]) -> usize {
    let mut count = 0;
    for (first, bytes) in (0..).step_by(WINDOW).zip(bytes.chunks(WINDOW)) {
        let room = places[count..].first_chunk_mut().expect("there is room");
        let found = isa.window(bytes).equal(wanted);
        if found != 0 {
            isa.fill_many_positions(found, first, room);
            count += found.count_ones() as usize;
        }
    }
    count
}

/// Calls `found` with each piece of `text` between separators. An empty separator never occurs.
#[inline(always)]
pub fn for_each_piece<'t>(
    isa: impl Isa,
    text: &'t [u8],
    separator: &[u8],
    mut found: impl FnMut(&'t [u8]),
) {
    let mut start = 0;
    if let [byte] = separator {
        for at in (0..text.len()).step_by(WINDOW) {
            for end in Bits(isa.window(&text[at..]).equal(*byte)) {
                found(&text[start..at + end]);
                start = at + end + 1;
            }
        }
    } else if !separator.is_empty() {
        while let Some(length) = find(isa, &text[start..], separator) {
            found(&text[start..start + length]);
            start += length + separator.len();
        }
    }
    found(&text[start..]);
}

/// Calls `found` with the start and end of each run of bytes that `separators` does not mark.
#[inline(always)]
pub fn for_each_word<I: Isa>(
    isa: I,
    text: &[u8],
    separators: impl Fn(Window<I>) -> u64,
    mut found: impl FnMut(usize, usize),
) {
    // The start of a word that began in an earlier window, and has not ended.
    let mut open: Option<usize> = None;
    let mut at = 0;
    // One window past a full last one closes a word that reaches the end.
    while at <= text.len() {
        let window = isa.window(&text[at..]);
        let letters = !separators(window) & window.valid;
        let after_letter = letters << 1 | u64::from(open.is_some());
        let mut starts = Bits(letters & !after_letter);
        let mut ends = Bits(!letters & after_letter);
        if let Some(start) = open
            && let Some(end) = ends.next()
        {
            found(start, at + end);
            open = None;
        }
        for end in ends {
            found(at + starts.next().unwrap_or(0), at + end);
        }
        open = open.or(starts.next().map(|start| at + start));
        at += WINDOW;
    }
}
