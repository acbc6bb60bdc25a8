//! Character references, and the entities that a document declares for itself.

use std::collections::HashMap;

use htmlize::{Context, unescape_bytes_in};
use memchr::memchr3;

use super::tokens::{Token, Tokens};
use crate::simd::Portable;

const MAX_DEPTH: usize = 16;
const MAX_NAME: usize = 100;
const RUNAWAY: &str = "its entities expand to too much text, or refer to themselves";

/// Each entity's text; `None` for an external one.
#[derive(Clone, Default)]
pub struct Entities(HashMap<Vec<u8>, Option<Vec<u8>>>);

impl Entities {
    /// Takes in the entities of a `DOCTYPE` declaration.
    pub fn declare(&mut self, doctype: &[u8]) {
        let subset = memchr::memchr(b'[', doctype).map_or(&[][..], |at| &doctype[at + 1..]);
        let mut tokens = Tokens::new(Portable, subset);
        while let Ok(Some(token)) = tokens.next() {
            let Token::Declaration(declaration) = token else { continue };
            let Some(rest) = declaration.strip_prefix(b"ENTITY").map(<[u8]>::trim_ascii) else { continue };
            let (name, definition) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(0));
            let text = match definition.trim_ascii() {
                [b'"', text @ .., b'"'] | [b'\'', text @ .., b'\''] => Some(text.to_vec()),
                _ => None,
            };
            self.0.entry(name.to_vec()).or_insert(text);
        }
    }

    /// Appends XML text with its references resolved and its line ends as `line_end`.
    /// `allowance` is how many more bytes declared entities may supply.
    pub fn resolve(
        &self,
        text: &[u8],
        line_end: u8,
        allowance: &mut usize,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        self.resolve_at(0, text, line_end, allowance, out)
    }

    fn resolve_at(
        &self,
        depth: usize,
        mut text: &[u8],
        line_end: u8,
        allowance: &mut usize,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        while let Some(at) = memchr3(b'&', b'\r', b'\n', text) {
            out.extend_from_slice(&text[..at]);
            text = &text[at..];
            let name_end = text[1..].iter().take(MAX_NAME).position(|byte| b"; &<\r\n".contains(byte));
            let length = match (text[0], name_end.filter(|&end| text[1 + end] == b';')) {
                (b'&', Some(end)) => {
                    match self.0.get(&text[1..=end]) {
                        Some(Some(replacement)) => {
                            let left = allowance.checked_sub(replacement.len() + 1).filter(|_| depth < MAX_DEPTH);
                            *allowance = left.ok_or(RUNAWAY)?;
                            self.resolve_at(depth + 1, replacement, line_end, allowance, out)?;
                        }
                        Some(None) => return Err("it refers to an external entity, and those are never read"),
                        // Feeds use HTML's entities without declaring them.
                        None => out.extend_from_slice(&unescape_bytes_in(&text[..end + 2], Context::Attribute)),
                    }
                    end + 2
                }
                (b'&', None) => {
                    out.push(b'&');
                    1
                }
                _ => {
                    out.push(line_end);
                    1 + usize::from(text.starts_with(b"\r\n"))
                }
            };
            text = &text[length..];
        }
        out.extend_from_slice(text);
        Ok(())
    }
}
