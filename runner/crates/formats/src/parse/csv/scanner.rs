//! The grammar of a row as bit masks, for rows that keep to RFC 4180.

use mrrun_core::simd::{Isa, Window};

use super::dialect::Dialect;
use crate::parse::marks::{between_quotes, escaped_bytes};

/// Follows quotes from the start of a row, by their parity.
#[derive(Clone, Copy)]
pub struct Scanner {
    delimiter: u8,
    quote: u8,
    /// No bits if nothing is a quote.
    quoting: u64,
    escape: Option<u8>,
    after_escape: bool,
    pub open: u64,
    after_text: u64,
    after_closing: u64,
    /// Not zero once a doubled quote or an escape is passed.
    pub escapes: u64,
}

/// What a text may have besides delimiters and line ends. Each includes those before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Plain,
    Quoted,
    Escaped,
}

pub struct Scanned {
    pub inside: u64,
    pub delimiters: u64,
    /// Where a quote touches unquoted text, or a line break is escaped. From the first such place
    /// on, masks say nothing.
    pub irregular: u64,
}

impl Scanner {
    /// `None` if masks cannot find the delimiter.
    pub fn new(dialect: &Dialect) -> Option<Self> {
        let &[delimiter] = &dialect.delimiter[..] else {
            return None;
        };
        let (quote, quoting) = dialect.quote.map_or((0, 0), |quote| (quote, u64::MAX));
        Some(Self {
            delimiter,
            quote,
            quoting,
            escape: dialect.escape,
            after_escape: false,
            open: 0,
            after_text: 0,
            after_closing: 0,
            escapes: 0,
        })
    }

    /// The simplest syntax that will do for `text`, which comes next, and whether that has a
    /// carriage return.
    pub fn syntax_of(&self, text: &[u8]) -> (Syntax, bool) {
        // Many files have neither byte, which one search shows.
        let first_odd = memchr::memchr2(self.quote, b'\r', text).unwrap_or(text.len());
        let has = |byte, from: usize| memchr::memchr(byte, &text[from..]).is_some();
        let is_in_quotes = self.open | self.after_closing != 0;
        let syntax = if self.after_escape || self.escape.is_some_and(|escape| has(escape, 0)) {
            Syntax::Escaped
        } else if is_in_quotes || (self.quoting != 0 && has(self.quote, first_odd)) {
            Syntax::Quoted
        } else {
            Syntax::Plain
        };
        (syntax, has(b'\r', first_odd))
    }

    /// Every byte of a file passes here, so it is all masks, and `syntax` should be constant.
    #[inline(always)]
    pub fn scan(&mut self, syntax: Syntax, window: Window<impl Isa>, line_breaks: u64) -> Scanned {
        let mut delimiters = window.equal(self.delimiter);
        if syntax == Syntax::Plain {
            self.after_text = !(delimiters | line_breaks) >> 63;
            return Scanned {
                inside: 0,
                delimiters,
                irregular: 0,
            };
        }
        let mut quotes = window.equal(self.quote) & self.quoting;
        let mut irregular = 0;
        if let (Syntax::Escaped, Some(escape)) = (syntax, self.escape) {
            let escaped = escaped_bytes(window, escape, &mut self.after_escape);
            quotes &= !escaped;
            delimiters &= !escaped;
            irregular = escaped & line_breaks;
            self.escapes |= escaped;
        }
        let inside = between_quotes(window.isa, quotes, &mut self.open);
        let opening = quotes & inside;
        let closing = quotes & !inside;
        let text = window.valid & !(inside | quotes | delimiters | line_breaks);
        let after_closing = closing << 1 | self.after_closing;
        irregular |= opening & (text << 1 | self.after_text) | text & after_closing;
        self.escapes |= opening & after_closing;
        self.after_text = text >> 63;
        self.after_closing = closing >> 63;
        Scanned {
            inside,
            delimiters: delimiters & !inside,
            irregular,
        }
    }
}
