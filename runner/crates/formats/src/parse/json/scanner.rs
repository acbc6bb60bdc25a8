//! Finds where a JSON value ends, without reading it.

use mrrun_core::simd::{Bits, Isa, WINDOW};

use crate::parse::marks::{between_quotes, escaped_bytes};

/// Finds the end of a value by its brackets and quotes. The parser checks the rest.
#[derive(Clone, Copy, Default)]
pub struct ValueScanner {
    depth: u64,
    /// All ones or none, as `between_quotes` carries it.
    in_string: u64,
    /// Whether the text so far ends with the backslash of an escape.
    is_escaped: bool,
}

impl ValueScanner {
    /// Whether the text so far has opened an object or array, and not closed it.
    #[inline(always)]
    pub fn is_within_brackets(&self) -> bool {
        self.depth > 0
    }

    /// A few bytes to scan in place of the text so far.
    pub fn stand_in(&mut self) -> Vec<u8> {
        // It takes over a last backslash, which the scanner will then meet again.
        let is_escaped = std::mem::take(&mut self.is_escaped);
        if is_escaped { "x\\" } else { "x" }.into()
    }

    /// Where the value that `text` starts with ends; `None` if that is past the text. The error is
    /// the place of a line break inside a string.
    ///
    /// One thread does this for a whole file, so it works on bit masks, 64 bytes at a time.
    #[inline(always)]
    pub fn end_of_value(&mut self, isa: impl Isa, text: &[u8]) -> Result<Option<usize>, usize> {
        for at in (0..text.len()).step_by(WINDOW) {
            let window = isa.window(&text[at..]);
            let escaped = escaped_bytes(window, b'\\', &mut self.is_escaped);
            let inside = between_quotes(isa, window.equal(b'"') & !escaped, &mut self.in_string);
            let opening = window.any_of(*b"{[");
            let closing = window.any_of(*b"}]");
            // Only a value that is no object or array ends at a comma.
            let is_bare = self.depth == 0 && !(at == 0 && opening & !inside & 1 == 1);
            let commas = if is_bare { window.equal(b',') } else { 0 };
            let broken = window.line_breaks() & inside;
            for place in Bits((opening | closing | commas) & !inside | broken) {
                if broken >> place & 1 == 1 {
                    return Err(at + place);
                } else if opening >> place & 1 == 1 {
                    self.depth += 1;
                } else if self.depth == 0 {
                    return Ok(Some(at + place));
                } else if closing >> place & 1 == 1 {
                    self.depth -= 1;
                    if self.depth == 0 {
                        return Ok(Some(at + place + 1));
                    }
                }
            }
        }
        Ok(None)
    }
}
