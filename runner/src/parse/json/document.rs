//! Finds the records of a file that is an array, or a series of objects spread over lines.

use crate::parse::marks::between_quotes;
use crate::parse::{Abbreviation, Framer, Frames, Malformed, first_line};
use crate::simd::{Bits, Isa, WINDOW, vectorized};
use crate::value::excerpt;

/// What may come next, outside the records.
#[derive(Clone, Copy, PartialEq, Default)]
enum Expected {
    #[default]
    Document,
    FirstItem,
    Item,
    Comma,
}

#[derive(Default)]
pub struct Document {
    expected: Expected,
    /// How far the record had come where it was abbreviated.
    resumed: Scan,
}

#[derive(Clone, Copy, Default)]
struct Scan {
    depth: u64,
    in_string: u64,
    is_escaped: bool,
}

impl Document {
    /// `None` if a file that starts so is JSON Lines.
    pub fn detect(head: &[u8]) -> Option<Self> {
        let is_document = match head.trim_ascii_start() {
            [b'[', rest @ ..] => {
                let is_alone = first_line(rest).is_some_and(|(length, _)| rest[..length].trim_ascii().is_empty());
                is_alone || matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..])
            }
            [b'{', rest @ ..] => matches!(rest, [b'\n' | b'\r', ..]) && rest.trim_ascii_start().starts_with(b"\""),
            _ => false,
        };
        is_document.then(Self::default)
    }
}

impl Scan {
    /// Where the value that `text` starts with ends; `None` if that is past the text.
    #[inline(always)]
    fn end_of_value(&mut self, isa: impl Isa, text: &[u8]) -> Result<Option<usize>, usize> {
        for at in (0..text.len()).step_by(WINDOW) {
            let window = isa.window(&text[at..]);
            let mut escaped = u128::from(self.is_escaped);
            for backslash in Bits(window.equal(b'\\')) {
                escaped |= (!escaped & 1 << backslash) << 1;
            }
            self.is_escaped = escaped >> window.valid.count_ones() & 1 == 1;
            let inside = between_quotes(window.equal(b'"') & !(escaped as u64), &mut self.in_string);
            let (opening, closing) = (window.equal(b'{') | window.equal(b'['), window.equal(b'}') | window.equal(b']'));
            // Only a value that is no object or array ends at a comma.
            let is_bare = self.depth == 0 && !(at == 0 && opening & 1 == 1);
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

fn unclosed_string(at: usize) -> Malformed {
    Malformed { at, problem: "the JSON is not valid: a string is not closed on its line".into() }
}

impl Document {
    #[inline(always)]
    fn records(&mut self, isa: impl Isa, text: &[u8], frames: &mut Frames) -> Result<usize, Malformed> {
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            self.expected = match (self.expected, byte) {
                (same, b' ' | b'\t' | b'\n' | b'\r') => same,
                (Expected::Document, b'[') => Expected::FirstItem,
                (Expected::FirstItem | Expected::Comma, b']') => Expected::Document,
                (Expected::Comma, b',') => Expected::Item,
                (Expected::Comma, _) | (_, b',' | b']' | b'}') => return Err(unexpected(text, at)),
                (Expected::Document, _) if byte != b'{' && self.resumed.depth == 0 => return Err(unexpected(text, at)),
                (expected, _) => {
                    let mut scan = self.resumed;
                    let end = scan.end_of_value(isa, &text[at..]).map_err(|place| unclosed_string(at + place))?;
                    let Some(length) = end else { break };
                    frames.push(at..at + length);
                    (at, self.resumed) = (at + length - 1, Scan::default());
                    if expected == Expected::Document { expected } else { Expected::Comma }
                }
            };
            at += 1;
        }
        Ok(at)
    }
}

#[cold]
fn unexpected(text: &[u8], at: usize) -> Malformed {
    let shown = excerpt(&text[at..=at], 1);
    Malformed { at, problem: format!("the JSON is not valid: '{shown}' is out of place between records") }
}

impl Framer for Document {
    fn cut(&mut self, text: &[u8], at_end: bool, frames: &mut Frames) -> Result<usize, Malformed> {
        let taken = vectorized!(|isa| self.records(isa, text, frames))?;
        if at_end && (taken < text.len() || self.expected != Expected::Document) {
            let problem = "the JSON is cut off: an array or object is never closed".into();
            return Err(Malformed { at: taken, problem });
        }
        Ok(taken)
    }

    fn abbreviate(&mut self, text: &[u8]) -> Result<Abbreviation, Malformed> {
        vectorized!(|isa| self.resumed.end_of_value(isa, text)).map_err(unclosed_string)?;
        let short = if std::mem::take(&mut self.resumed.is_escaped) { "x\\" } else { "x" };
        Ok(Abbreviation { text: short.into(), is_record: true })
    }
}
