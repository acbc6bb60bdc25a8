//! Cuts a file into rows, by the state of its quotes.

use std::sync::Arc;

use mrrun_core::simd::{Isa, Portable, vectorized};

use super::dialect::{Flaw, Unfinished, Within};
use super::header::{self, Search};
use super::regular_rows::RegularRows;
use super::sample::{Head, line_length};
use super::verdict::{Verdict, judge};
use super::{Csv, CsvLayout, Named, headerless};
use crate::parse::{
    Abbreviation, Fork, Framer, Frames, Malformed, Skipping, count_lines, first_line,
};

/// Stands for text that was dropped.
const FILLER: &[u8] = b"\0";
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
        let mut regular = RegularRows::new(layout, &self.skipping);
        loop {
            if self.dropped_lines == 0 {
                start = regular.note(text, start, frames);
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
