//! Cuts a file into rows, by the state of its quotes.

use std::sync::Arc;

use mrrun_core::simd::{Isa, Portable, WINDOW, vectorized};

use super::dialect::{Flaw, Unfinished, Within};
use super::header::{self, Search};
use super::sample::{Head, line_length};
use super::scanner::Scanner;
use super::verdict::{Verdict, judge};
use super::{Csv, CsvLayout, Named, headerless};
use crate::parse::{
    Abbreviation, Fork, Framer, Frames, Malformed, Skipping, count_lines, first_line,
};

/// Stands for text that was dropped.
const FILLER: &[u8] = b"\0";
/// Finding the line ends of this much text first keeps each loop's branches predictable.
const CHUNK_BYTES: usize = 2048;
const LINES_TRIED: usize = 16;

pub struct RowFramer<'f> {
    /// `None` in a fork, which needs only the layout.
    format: Option<&'f Csv>,
    /// `None` until the first rows have been read.
    layout: Option<Arc<CsvLayout>>,
    skipping: Skipping,
    /// The line ends that were dropped from the quoted cell with which an abbreviation ends.
    dropped_lines: u64,
}

impl<'f> RowFramer<'f> {
    pub fn new(format: &'f Csv) -> Self {
        Self {
            format: Some(format),
            layout: None,
            skipping: Skipping::default(),
            dropped_lines: 0,
        }
    }

    /// Notes rows from `start` on for as long as masks are enough, and returns where the next one
    /// starts.
    ///
    /// Any row that needs thought ends it, and is left to `rows`.
    fn regular_rows(
        &self,
        layout: &CsvLayout,
        text: &[u8],
        mut start: usize,
        ends: &mut [u32],
        frames: &mut Frames,
    ) -> usize {
        let Some(scanner) = Scanner::new(&layout.dialect) else {
            return start;
        };
        let mut finder = LineEndFinder {
            scanner,
            at: start,
            after_return: 0,
            is_regular: true,
        };
        while finder.is_regular && finder.at < text.len() {
            let count = vectorized!(|isa| finder.next_chunk(isa, text, ends));
            if !vectorized!(|_isa| self.note_rows(layout, text, &mut start, &ends[..count], frames))
            {
                break;
            }
        }
        start
    }

    /// Notes the rows that have these ends. False if it stopped at one that needs thought.
    ///
    /// Hot loop: every row passes here.
    #[inline(always)]
    fn note_rows(
        &self,
        layout: &CsvLayout,
        text: &[u8],
        next_start: &mut usize,
        ends: &[u32],
        frames: &mut Frames,
    ) -> bool {
        let mut sieve = layout.landmarks.sieve();
        if !self.skipping.comments.is_empty() {
            sieve.highest_odd_start = u8::MAX;
        }
        let known = frames.records.len();
        frames.records.resize(known + ends.len(), 0..0);
        let records = &mut frames.records[known..];
        let mut start = *next_start;
        let mut count = 0;
        let mut has_all = true;
        for &end in ends {
            let row = &text[start..end as usize];
            let verdict = if sieve.passes(row) {
                self.quick_verdict(layout, row)
            } else {
                Verdict::Data
            };
            match verdict {
                Verdict::Data => {
                    records[count] = start as u32..end;
                    count += 1;
                }
                Verdict::Skipped => frames.skipped += 1,
                _ => {
                    has_all = false;
                    break;
                }
            }
            start = end as usize + 1;
            if text[end as usize] == b'\r' && text.get(start) == Some(&b'\n') {
                start += 1;
            }
        }
        frames.records.truncate(known + count);
        *next_start = start;
        has_all
    }

    #[cold]
    #[inline(never)]
    fn quick_verdict(&self, layout: &CsvLayout, row: &[u8]) -> Verdict {
        if self.skipping.is_comment(row) || layout.landmarks.may_be_one(row) {
            Verdict::Undecided
        } else if !self.skipping.keep_blank && layout.dialect.is_blank(row) {
            Verdict::Skipped
        } else {
            Verdict::Data
        }
    }

    #[inline(always)]
    fn rows(
        &mut self,
        isa: impl Isa,
        layout: &CsvLayout,
        text: &[u8],
        at_end: bool,
        mut start: usize,
        frames: &mut Frames,
    ) -> Result<usize, Malformed> {
        let dialect = &layout.dialect;
        let mut ends = [0; CHUNK_BYTES + WINDOW];
        loop {
            if self.dropped_lines == 0 {
                start = self.regular_rows(layout, text, start, &mut ends, frames);
            }
            let rest = &text[start..];
            if rest.is_empty() {
                return Ok(start);
            }
            if self.skipping.is_comment(rest) {
                let Some(step) = line_length(rest, at_end) else {
                    return Ok(start);
                };
                start += step;
                frames.skipped += 1;
                continue;
            }
            let Ok(row) = dialect.row(isa, rest, at_end, |_| {}) else {
                return Ok(start);
            };
            let lines = std::mem::take(&mut self.dropped_lines);
            // The rows that the quote took in are gone, so they cannot be read one by one.
            if lines > 0 && row.flaw == Some(Flaw::Unclosed(FILLER.len() + dialect.delimiter.len()))
            {
                let problem =
                    format!("a quote that opens {lines} lines before this one is never closed");
                return Err(Malformed { at: 0, problem });
            }
            if !self.skipping.keep_blank && dialect.is_blank(&rest[..row.length]) {
                frames.skipped += 1;
            } else if row.step > row.length && !layout.landmarks.may_be_one(&rest[..row.length]) {
                frames.push(start..start + row.length);
            } else {
                match judge(layout, &self.skipping, rest, &row, at_end) {
                    Verdict::Data => frames.push(start..start + row.length),
                    Verdict::Skipped => frames.skipped += 1,
                    Verdict::Bad(reason) => frames.reject(start..start + row.length, reason),
                    Verdict::Fatal(problem) => {
                        return Err(Malformed {
                            at: start,
                            problem: problem.into(),
                        });
                    }
                    Verdict::Undecided => return Ok(start),
                }
            }
            start += row.step;
        }
    }

    fn find_table(&self, text: &[u8], at_end: bool) -> Result<Search, Malformed> {
        let format = self.format.expect("a fork has a layout");
        let head = Head::new(text, at_end, &self.skipping);
        match &format.fields {
            Some(fields) => headerless::search(format, &fields.requested, head),
            None if self.skipping.folder_names.is_empty() => header::search(format, head),
            None => header::search(&self.with_folders_optional(format), head),
        }
    }

    fn with_folders_optional(&self, format: &Csv) -> Csv {
        let column = |column: &Named| Named {
            name: column.name.clone(),
            is_optional: column.is_optional || self.skipping.folder_names.contains(&column.name),
        };
        Csv {
            dialects: format.dialects.clone(),
            fields: None,
            columns: format.columns.iter().map(column).collect(),
            optional: format.optional.clone(),
            nulls: format.nulls.clone(),
            ..*format
        }
    }
}

/// Finds where the line ends outside quotes start.
#[derive(Clone, Copy)]
struct LineEndFinder {
    scanner: Scanner,
    at: usize,
    after_return: u64,
    /// False once masks are not enough.
    is_regular: bool,
}

impl LineEndFinder {
    /// Returns how many it wrote to `ends`.
    #[inline(always)]
    fn next_chunk(&mut self, isa: impl Isa, text: &[u8], ends: &mut [u32]) -> usize {
        // A copy stays in registers.
        let mut state = *self;
        let mut count = 0;
        let rest = &text[state.at..];
        let (windows, last) = rest[..rest.len().min(CHUNK_BYTES)].as_chunks::<WINDOW>();
        for window in windows {
            count += state.next_window(isa, window, &mut ends[count..]);
            if !state.is_regular {
                break;
            }
        }
        if state.is_regular && !last.is_empty() {
            count += state.next_window(isa, last, &mut ends[count..]);
        }
        *self = state;
        count
    }

    #[inline(always)]
    fn next_window(&mut self, isa: impl Isa, bytes: &[u8], ends: &mut [u32]) -> usize {
        let window = isa.window(bytes);
        let feeds = window.equal(b'\n');
        let returns = window.equal(b'\r');
        let scanned = self.scanner.scan(window, feeds | returns);
        let mut found = (returns | feeds & !(returns << 1 | self.after_return)) & !scanned.inside;
        if scanned.irregular != 0 {
            found &= isa.low_bits(scanned.irregular.trailing_zeros() as usize);
            self.is_regular = false;
        }
        let room = ends.first_chunk_mut().expect("there is room for a chunk");
        isa.write_positions(found, self.at as u32, room);
        self.at += WINDOW;
        self.after_return = returns >> 63;
        found.count_ones() as usize
    }
}

impl Framer for RowFramer<'_> {
    fn set_skipping(&mut self, skipping: Skipping) {
        self.skipping = skipping;
    }

    fn cut(&mut self, text: &[u8], at_end: bool, frames: &mut Frames) -> Result<usize, Malformed> {
        let mut start = 0;
        let layout = match &self.layout {
            Some(layout) => layout.clone(),
            None => match self.find_table(text, at_end)? {
                Search::NeedsMore => return Ok(0),
                Search::Empty => {
                    let has_open_line = !matches!(text, [] | [.., b'\n' | b'\r']);
                    frames.skipped += count_lines(text) + u64::from(has_open_line);
                    return Ok(text.len());
                }
                Search::Found(table) => {
                    frames.skipped += table.skipped;
                    start = table.at;
                    self.layout.insert(Arc::new(table.layout)).clone()
                }
            },
        };
        frames.records.reserve(text.len().min(1 << 20) / 32);
        let taken = vectorized!(|isa| self.rows(isa, &layout, text, at_end, start, frames))?;
        frames.context = Some(layout);
        Ok(taken)
    }

    fn fork(&self) -> Option<Box<dyn Fork>> {
        let layout = self.layout.clone()?;
        Some(Box::new(RowFramer {
            format: None,
            layout: Some(layout),
            skipping: self.skipping.clone(),
            dropped_lines: 0,
        }))
    }

    fn abbreviate(&mut self, text: &[u8]) -> Result<Abbreviation, Malformed> {
        if let Some(prefix) = self
            .skipping
            .comments
            .iter()
            .find(|prefix| text.starts_with(prefix.as_bytes()))
        {
            return Ok(Abbreviation {
                text: prefix.clone().into(),
                is_record: false,
            });
        }
        let dialect = &self
            .layout
            .as_ref()
            .expect("the header is found in less text than this")
            .dialect;
        let Err(Unfinished { cell, within }) = dialect.row(Portable, text, false, |_| {}) else {
            unreachable!("`cut` would have taken a whole row")
        };
        let is_same_cell = cell == FILLER.len() + dialect.delimiter.len();
        self.dropped_lines = match within {
            Within::Blanks | Within::Text => 0,
            _ if is_same_cell => self.dropped_lines + count_lines(&text[cell..]),
            _ => count_lines(&text[cell..]),
        };
        // The last bytes may be part of a delimiter.
        let last_from =
            |start: usize| &text[start.max(text.len() - dialect.delimiter.len().min(text.len()))..];
        let quote = dialect.quote.as_slice();
        let open_escape = dialect.open_escape(&text[cell..]);
        let short = match within {
            Within::Blanks => last_from(cell).to_vec(),
            Within::Text if dialect.escape.is_some() => [FILLER, open_escape].concat(),
            Within::Text => [FILLER, last_from(cell)].concat(),
            Within::Quotes => [quote, FILLER, open_escape].concat(),
            Within::Tail(start) => [quote, FILLER, quote, last_from(start)].concat(),
        };
        Ok(Abbreviation {
            text: [FILLER, &dialect.delimiter, &short].concat(),
            is_record: true,
        })
    }
}

impl Fork for RowFramer<'_> {
    /// A line inside quotes seldom reads as a row with the header's number of cells.
    fn likely_start(&self, text: &[u8]) -> Option<usize> {
        let CsvLayout { dialect, width, .. } = &**self.layout.as_ref()?;
        let (_, first) = first_line(text)?;
        let mut start = first;
        for _ in 0..LINES_TRIED {
            let mut cells = 0;
            let row = vectorized!(|isa| dialect.row(isa, &text[start..], false, |_| cells += 1));
            if row.is_ok_and(|row| row.flaw.is_none()) && cells == *width {
                return Some(start);
            }
            let Some((_, step)) = first_line(&text[start..]) else {
                break;
            };
            start += step;
        }
        Some(first)
    }

    fn frame(&mut self, text: &[u8]) -> (Frames, usize) {
        let mut frames = Frames::default();
        // A fault is met again, and then reported, when the text is read in order.
        let taken = self.cut(text, false, &mut frames).unwrap_or(0);
        (frames, taken)
    }
}
