//! Finds rows by masks alone, for as long as none needs thought.
//!
//! Every byte and every row of a file passes here. So the work is cut into short loops, each of
//! which keeps its state in registers or compiles to vector instructions.

use std::ops::Range;

use mrrun_core::simd::{
    CHUNK_BYTES, CHUNK_WINDOWS, Isa, Positions, WINDOW, Window, first_eight, vectorized,
};

use super::CsvLayout;
use super::landmarks::Sieve;
use super::scanner::{Scanner, Syntax};
use crate::parse::{Frames, Separators, Skipping};

/// Room for the masks of more text than this is made as it is needed.
const MOST_RESERVED_BYTES: usize = 1 << 20;
/// Rows go through the sieve this many at a time.
const PASS_ROWS: usize = 128;

pub struct RegularRows<'r> {
    layout: &'r CsvLayout,
    skipping: &'r Skipping,
    ends: Positions,
    pass: RowPass,
    separators: Separators,
}

impl<'r> RegularRows<'r> {
    pub fn new(layout: &'r CsvLayout, skipping: &'r Skipping) -> Self {
        Self {
            layout,
            skipping,
            ends: Positions::default(),
            separators: Separators::default(),
            pass: RowPass {
                rows: [const { 0..0 }; _],
                first_words: [0; _],
                sieve_bits: [0; _],
                has_returns: false,
            },
        }
    }

    /// Notes rows from `start` on, and returns where the first one that it leaves starts.
    pub fn note(&mut self, text: &[u8], start: usize, frames: &mut Frames) -> usize {
        let Some(scanner) = Scanner::new(&self.layout.dialect) else {
            return start;
        };
        let mut finder = LineEndFinder {
            scanner,
            at: start,
            after_return: 0,
            is_regular: true,
            blanks: 0,
            lines: 0,
        };
        self.separators.masks.clear();
        self.separators
            .masks
            .reserve(text.len().min(MOST_RESERVED_BYTES) / WINDOW + 1);
        self.separators.are_cells_plain = true;
        let end = self.note_found(&mut finder, text, frames);

        if start == 0 && end == text.len() {
            frames.lines = Some(finder.lines);
        }
        // The parser gets the separators of the longest run of regular rows.
        if end - start > frames.separators.covered.len() {
            self.separators.covered = start..end;
            self.separators.are_cells_plain &= finder.blanks == 0;
            self.separators.has_escapes = finder.scanner.escapes != 0;
            std::mem::swap(&mut self.separators, &mut frames.separators);
        }
        end
    }

    fn note_found(
        &mut self,
        finder: &mut LineEndFinder,
        text: &[u8],
        frames: &mut Frames,
    ) -> usize {
        let mut start = finder.at;
        let mut sieve = self.layout.landmarks.sieve();
        let comment_starts = self
            .skipping
            .comments
            .iter()
            .map(|prefix| prefix.bytes().next());
        for first in comment_starts {
            sieve.highest_odd_start = sieve.highest_odd_start.max(first.unwrap_or(u8::MAX));
        }
        // Chunks start short, since in some files nearly every row needs thought.
        let mut chunk_bytes = WINDOW;
        let mut end_masks = [0; CHUNK_WINDOWS];
        while finder.is_regular && finder.at < text.len() {
            chunk_bytes = CHUNK_BYTES.min(2 * chunk_bytes);
            let chunk = &text[finder.at..text.len().min(finder.at + chunk_bytes)];
            let (syntax, has_returns) = finder.scanner.syntax_of(chunk);
            self.pass.has_returns = has_returns;
            self.separators.are_cells_plain &= syntax == Syntax::Plain;
            let masks = &mut self.separators.masks;
            let known = masks.len();
            masks.resize(known + chunk.len().div_ceil(WINDOW), 0);
            let masks = &mut masks[known..];
            let ends = &mut end_masks[..masks.len()];
            // Half a line end may have come with the last chunk.
            let windows = if has_returns || finder.after_return != 0 {
                finder.find_by_syntax::<true>(syntax, chunk, ends, masks)
            } else {
                finder.find_by_syntax::<false>(syntax, chunk, ends, masks)
            };
            self.ends.clear();
            self.ends.add(&ends[..windows], finder.at as u32);
            finder.at += windows * WINDOW;
            for ends in self.ends.chunks(PASS_ROWS) {
                start = vectorized!(|_isa| self.pass.load(sieve, text, start, ends));
                if let Some(left) = self.sift(sieve, text, ends.len(), frames) {
                    return left;
                }
            }
        }
        start
    }

    /// Notes the rows of the pass. Returns the start of the first that needs thought, if one does.
    #[inline(never)]
    fn sift(&self, sieve: Sieve, text: &[u8], count: usize, frames: &mut Frames) -> Option<usize> {
        let mut rows = &self.pass.rows[..count];
        let mut bits = &self.pass.sieve_bits[..count];
        while let Some(odd) = bits.iter().position(|&bit| sieve.has(bit)) {
            frames.records.extend_from_slice(&rows[..odd]);
            let place = rows[odd].start as usize..rows[odd].end as usize;
            let row = &text[place.clone()];
            if self.skipping.is_comment(row) || self.layout.landmarks.may_be_one(row) {
                return Some(place.start);
            } else if !self.skipping.keep_blank && self.layout.dialect.is_blank(row) {
                frames.skipped += 1;
            } else {
                frames.push(place);
            }
            rows = &rows[odd + 1..];
            bits = &bits[odd + 1..];
        }
        frames.records.extend_from_slice(rows);
        None
    }
}

struct RowPass {
    rows: [Range<u32>; PASS_ROWS],
    /// The eight bytes from each row's start.
    first_words: [u64; PASS_ROWS],
    sieve_bits: [u32; PASS_ROWS],
    /// If not, each line end is one byte.
    has_returns: bool,
}

impl RowPass {
    /// Takes the rows that have these ends, and returns where the next starts.
    #[inline(always)]
    fn load(&mut self, sieve: Sieve, text: &[u8], start: usize, ends: &[u32]) -> usize {
        let rows = &mut self.rows[..ends.len()];
        let first_words = &mut self.first_words[..ends.len()];
        let sieve_bits = &mut self.sieve_bits[..ends.len()];
        let after = |end: u32| end + 1 + u32::from(text[end as usize..].starts_with(b"\r\n"));
        rows[0] = start as u32..ends[0];
        let later_rows = rows[1..].iter_mut().zip(ends).zip(&ends[1..]);
        if self.has_returns {
            later_rows.for_each(|((row, &before), &end)| *row = after(before)..end);
        } else {
            later_rows.for_each(|((row, &before), &end)| *row = before + 1..end);
        }
        for (word, row) in first_words.iter_mut().zip(&*rows) {
            let start = row.start as usize;
            *word = match text.get(start..start + 8) {
                Some(first) => u64::from_le_bytes(first.try_into().expect("these are eight bytes")),
                None => last_word(&text[start..]),
            };
        }
        for row in 0..ends.len() {
            let length = rows[row].end - rows[row].start;
            sieve_bits[row] = sieve.bit_of_row(first_words[row], length.into());
        }
        after(ends[ends.len() - 1]) as usize
    }
}

#[cold]
fn last_word(rest: &[u8]) -> u64 {
    first_eight(rest)
}

/// Finds where the line ends outside quotes start.
#[derive(Clone, Copy)]
struct LineEndFinder {
    scanner: Scanner,
    at: usize,
    after_return: u64,
    /// False once masks are not enough.
    is_regular: bool,
    /// Not zero once a cell has had a blank.
    blanks: u64,
    /// The line ends so far, within quotes too.
    lines: u64,
}

impl LineEndFinder {
    /// As `find`, with a loop of its own for each syntax.
    fn find_by_syntax<const HAS_RETURNS: bool>(
        &mut self,
        syntax: Syntax,
        chunk: &[u8],
        ends: &mut [u64],
        masks: &mut [u64],
    ) -> usize {
        use Syntax::{Escaped, Plain, Quoted};
        match syntax {
            Plain => vectorized!(|isa| self.find::<HAS_RETURNS>(isa, Plain, chunk, ends, masks)),
            Quoted => vectorized!(|isa| self.find::<HAS_RETURNS>(isa, Quoted, chunk, ends, masks)),
            Escaped => vectorized!(|isa| self.find::<true>(isa, Escaped, chunk, ends, masks)),
        }
    }

    /// `ends` takes the line ends of each window, and `masks` its separators. Returns how many
    /// windows it got to.
    #[inline(always)]
    fn find<const HAS_RETURNS: bool>(
        &mut self,
        isa: impl Isa,
        syntax: Syntax,
        chunk: &[u8],
        ends: &mut [u64],
        masks: &mut [u64],
    ) -> usize {
        // A copy stays in registers.
        let mut state = Self {
            is_regular: true,
            ..*self
        };
        let mut count = 0;
        let (windows, last) = chunk.as_chunks::<WINDOW>();
        for ((bytes, ends), mask) in windows.iter().zip(&mut *ends).zip(&mut *masks) {
            *ends = state.find_in_window::<HAS_RETURNS>(syntax, isa.whole_window(bytes), mask);
            count += 1;
            if !state.is_regular {
                break;
            }
        }
        if state.is_regular && !last.is_empty() {
            let mask = &mut masks[count];
            ends[count] = state.find_in_window::<HAS_RETURNS>(syntax, isa.window(last), mask);
            count += 1;
        }
        *self = state;
        count
    }

    #[inline(always)]
    fn find_in_window<const HAS_RETURNS: bool>(
        &mut self,
        syntax: Syntax,
        window: Window<impl Isa>,
        separators: &mut u64,
    ) -> u64 {
        let feeds = window.equal(b'\n');
        let returns = if HAS_RETURNS { window.equal(b'\r') } else { 0 };
        let scanned = self.scanner.scan(syntax, window, feeds | returns);
        *separators = scanned.delimiters | (feeds | returns) & !scanned.inside;
        // With quotes, cells are not plain in any case.
        if syntax == Syntax::Plain {
            self.blanks |= window.at_most(b' ') & !*separators;
        }
        let after_return = if HAS_RETURNS { self.after_return } else { 0 };
        let line_ends = returns | feeds & !(returns << 1 | after_return);
        self.lines += u64::from(line_ends.count_ones());
        let mut found = line_ends & !scanned.inside;
        if scanned.irregular != 0 {
            found &= (1 << scanned.irregular.trailing_zeros()) - 1;
            self.is_regular = false;
        }
        self.after_return = returns >> 63;
        found
    }
}
