//! The grammar of a row in full, a cell at a time.

use bumpalo::Bump;
use mrrun_core::simd::Isa;

use crate::parse::escapes::undoubled;
use crate::parse::{first_line, trim_blanks};

#[derive(Clone)]
pub struct Dialect {
    pub delimiter: Vec<u8>,
    pub quote: Option<u8>,
    /// Never the quote. If it is set, the delimiter is one byte.
    pub escape: Option<u8>,
    pub trim: bool,
}

pub struct Row {
    /// Without and with its line end.
    pub length: usize,
    pub step: usize,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    /// The cell that starts here has a quote that nothing closes properly. The row ends with that
    /// line.
    Unclosed(usize),
    TextAfterQuote,
}

/// The text ends before it is known where the row does.
pub struct Unfinished {
    /// Where the last cell starts.
    pub cell: usize,
    pub within: Within,
}

pub enum Within {
    Blanks,
    Text,
    Quotes,
    /// What follows a quote that may close the cell; it starts here.
    Tail(usize),
}

impl Dialect {
    /// A cell that starts with a byte above this one starts with neither a blank nor a quote.
    #[inline(always)]
    pub fn lowest_plain(&self) -> u8 {
        self.quote.unwrap_or(0).max(b' ')
    }

    fn past_blanks(&self, text: &[u8], mut at: usize) -> usize {
        while matches!(text.get(at), Some(b' ' | b'\t')) && !self.starts_with_delimiter(&text[at..])
        {
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn starts_with_delimiter(&self, text: &[u8]) -> bool {
        text.first() == self.delimiter.first()
            && (self.delimiter.len() == 1 || text.starts_with(&self.delimiter))
    }

    /// Reads the row at the front of `text`, and calls `ends` with the end of each cell.
    #[inline(always)]
    pub fn row(
        &self,
        isa: impl Isa,
        text: &[u8],
        at_end: bool,
        mut ends: impl FnMut(usize),
    ) -> Result<Row, Unfinished> {
        let mut at = 0;
        let mut flaw = None;
        let escape = self.escape.unwrap_or(self.delimiter[0]);
        loop {
            let cell = at;
            let unfinished = |within| Err(Unfinished { cell, within });
            if self.trim {
                at = self.past_blanks(text, at);
            }
            if at == text.len() && !at_end {
                return unfinished(Within::Blanks);
            }
            if let Some(quote) = self.quote.filter(|quote| text.get(at) == Some(quote)) {
                let tail = past_closing_quote(isa, text, at + 1, quote, self.escape);
                let next = tail.map_or(text.len(), |tail| self.past_blanks(text, tail));
                let ends_line = matches!(text.get(next), Some(b'\n' | b'\r'));
                if !at_end && !ends_line && text.len() - next < self.delimiter.len() {
                    return unfinished(tail.map_or(Within::Quotes, Within::Tail));
                }
                if tail.is_none()
                    || !(ends_line
                        || next == text.len()
                        || self.starts_with_delimiter(&text[next..]))
                {
                    let rest = text.len() - at;
                    let mut line = first_line(&text[at..next]);
                    if line.is_none() && tail.is_none() {
                        line = Some((rest, rest));
                    }
                    if let Some((length, step)) = line {
                        return Ok(Row {
                            length: at + length,
                            step: at + step,
                            flaw: Some(Flaw::Unclosed(cell)),
                        });
                    }
                    flaw = Some(Flaw::TextAfterQuote);
                }
                at = next;
            }
            loop {
                let found = isa.position(
                    &text[at..],
                    #[inline(always)]
                    |window| {
                        window.equal(self.delimiter[0])
                            | window.equal(escape)
                            | window.line_breaks()
                    },
                );
                at = found.map_or(text.len(), |found| at + found);
                let step = match &text[at..] {
                    [] if !at_end => return unfinished(Within::Text),
                    [] => 0,
                    [b'\r', b'\n', ..] => 2,
                    [b'\r' | b'\n', ..] => 1,
                    rest if self.starts_with_delimiter(rest) => break,
                    [first, escaped @ ..] if Some(*first) == self.escape => {
                        let length = if escaped.starts_with(b"\r\n") { 2 } else { 1 };
                        at = text.len().min(at + 1 + length);
                        continue;
                    }
                    _ => {
                        at += 1;
                        continue;
                    }
                };
                ends(at);
                return Ok(Row {
                    length: at,
                    step: at + step,
                    flaw,
                });
            }
            ends(at);
            at += self.delimiter.len();
        }
    }

    /// The value of a cell of a row that has no flaw.
    #[inline(always)]
    pub fn value<'a>(&self, cell: &'a [u8], may_double_quotes: bool, arena: &'a Bump) -> &'a [u8] {
        let trimmed = trim_blanks(cell);
        let bare = if self.trim { trimmed } else { cell };
        match (bare.first(), trimmed) {
            (Some(&quote), [_, inside @ .., _]) if Some(quote) == self.quote => {
                if may_double_quotes {
                    undoubled(inside, quote, arena)
                } else {
                    inside
                }
            }
            _ => bare,
        }
    }

    /// As `value`, with escapes undone. One before an ordinary character stays, as in `C:\tmp`.
    pub fn unescaped_value<'a>(&self, cell: &'a [u8], arena: &'a Bump) -> &'a [u8] {
        let Some(escape) = self.escape.filter(|escape| cell.contains(escape)) else {
            return self.value(cell, true, arena);
        };
        let bare = if self.trim { trim_blanks(cell) } else { cell };
        let is_quoted = bare.first() == self.quote.as_ref();
        let text = self.value(cell, false, arena);
        let is_special = |byte: u8| {
            [escape, self.delimiter[0], b'\n', b'\r'].contains(&byte) || Some(byte) == self.quote
        };
        let mut plain = bumpalo::collections::Vec::with_capacity_in(text.len(), arena);
        let mut bytes = text.iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            let escapes = byte == escape || (is_quoted && Some(byte) == self.quote);
            plain.push(
                bytes
                    .next_if(|&next| escapes && is_special(next))
                    .unwrap_or(byte),
            );
        }
        plain.into_bump_slice()
    }

    /// The escape that `cell` ends with, if its character is still to come.
    pub fn open_escape<'t>(&self, cell: &'t [u8]) -> &'t [u8] {
        let escapes = cell
            .iter()
            .rev()
            .take_while(|&&byte| Some(byte) == self.escape);
        &cell[cell.len() - escapes.count() % 2..]
    }

    /// The values of a whole row, without white space around them. A row with a flaw is one value.
    pub fn trimmed_values(&self, row: &[u8]) -> Vec<String> {
        let mut cells = Vec::new();
        let mut start = 0;
        let read = self.row(mrrun_core::simd::Portable, row, true, |end| {
            cells.push(&row[start..end]);
            start = end + self.delimiter.len();
        });
        let trimmed = |value: &[u8]| String::from_utf8_lossy(value).trim().to_string();
        if !read.is_ok_and(|read| read.flaw.is_none()) {
            return vec![trimmed(row)];
        }
        let arena = Bump::new();
        cells
            .into_iter()
            .map(|cell| trimmed(self.unescaped_value(cell, &arena)))
            .collect()
    }

    /// Whether all cells of a whole row are empty.
    #[inline(always)]
    pub fn is_blank(&self, row: &[u8]) -> bool {
        let mut rest = row;
        loop {
            rest = &rest[self.past_blanks(rest, 0)..];
            if let [first, second, after @ ..] = rest
                && Some(*first) == self.quote
                && first == second
            {
                rest = &after[self.past_blanks(after, 0)..];
            }
            if !self.starts_with_delimiter(rest) {
                return rest.is_empty();
            }
            rest = &rest[self.delimiter.len()..];
        }
    }
}

#[inline(always)]
fn past_closing_quote(
    isa: impl Isa,
    text: &[u8],
    mut at: usize,
    quote: u8,
    escape: Option<u8>,
) -> Option<usize> {
    let escape = escape.unwrap_or(quote);
    loop {
        at += 1 + isa.position(
            text.get(at..)?,
            #[inline(always)]
            |window| window.any_of([quote, escape]),
        )?;
        if text[at - 1] == quote && text.get(at) != Some(&quote) {
            return Some(at);
        }
        at += 1;
    }
}
