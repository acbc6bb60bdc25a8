//! Turns what was selected into a field's text.

use std::borrow::Cow;

use bumpalo::Bump;
use htmlize::{Context, unescape_bytes_in};
use mrrun_core::simd::Isa;

use super::CUT_OFF;
use super::entities::Entities;
use super::html::{self, Category};
use super::tokens::{Token, Tokens};

/// What a document's own entities may add to a record: this much, and so many times its length.
const ENTITY_BYTES: usize = 16 << 10;
const ENTITY_FACTOR: usize = 10;

/// A piece of a record, as it is written there.
#[derive(Clone, Copy)]
pub enum Written<'a> {
    Attribute(&'a [u8]),
    /// All that stands between an element's tags.
    Content(&'a [u8]),
    /// The content of an element that holds no tags.
    RawText(&'a [u8], Category),
}

#[inline(always)]
fn has_special(isa: impl Isa, text: &[u8]) -> bool {
    let special = isa.position(
        text,
        #[inline(always)]
        |window| window.any_of(*b"&\n\r"),
    );
    special.is_some()
}

/// Decodes the fields of one record.
pub struct Decoder<'e, 'a> {
    /// Present for XML.
    entities: Option<&'e Entities>,
    /// Whether no field has anything to unescape.
    is_plain: bool,
    /// How many more bytes the entities may supply.
    allowance: usize,
    arena: &'a Bump,
}

impl<'e, 'a> Decoder<'e, 'a> {
    #[inline(always)]
    pub fn new(
        isa: impl Isa,
        record: &[u8],
        entities: Option<&'e Entities>,
        arena: &'a Bump,
    ) -> Self {
        Self {
            entities,
            // In XML, an ancestor's attributes lie outside the record.
            is_plain: entities.is_none() && !has_special(isa, record),
            allowance: ENTITY_BYTES + ENTITY_FACTOR * record.len(),
            arena,
        }
    }

    #[inline(always)]
    pub fn decode(
        &mut self,
        isa: impl Isa,
        written: Written<'a>,
    ) -> Result<&'a [u8], &'static str> {
        match written {
            Written::Attribute(value) => self.unescape(isa, value, Context::Attribute),
            Written::Content(content) => self.content(isa, content),
            Written::RawText(text, category) => Ok(self.raw_text(text, category)),
        }
    }

    #[inline(always)]
    fn unescape(
        &mut self,
        isa: impl Isa,
        text: &'a [u8],
        context: Context,
    ) -> Result<&'a [u8], &'static str> {
        if self.is_plain || !has_special(isa, text) {
            return Ok(text);
        }
        let Some(entities) = self.entities else {
            return Ok(self.keep(unescape_bytes_in(text, context)));
        };
        let line_end = if context == Context::Attribute {
            b' '
        } else {
            b'\n'
        };
        let resolved = entities.resolve(text, line_end, &mut self.allowance)?;
        Ok(self.keep(resolved.into()))
    }

    fn raw_text(&self, text: &'a [u8], category: Category) -> &'a [u8] {
        if category == Category::EscapableRawText {
            self.keep(unescape_bytes_in(text, Context::General))
        } else {
            text
        }
    }

    /// The text of an element and of all the elements in it.
    #[inline(always)]
    fn content(&mut self, isa: impl Isa, content: &'a [u8]) -> Result<&'a [u8], &'static str> {
        let mut tokens = Tokens::new(isa, content);
        // Most elements have one piece of text, which needs no copy.
        let mut joined = Cow::Borrowed(&[][..]);
        while let Ok(Some(token)) = tokens.next() {
            let piece = match token {
                Token::Text(text) => self.unescape(isa, text, Context::General)?,
                Token::CData(text) => self.keep(with_line_feeds(text)),
                Token::Start(name) => {
                    let closes_itself = tokens.attributes(|_, _| {}).or(Err(CUT_OFF))?;
                    if closes_itself || self.entities.is_some() {
                        continue;
                    }
                    let category = Category::of(name);
                    let Some(text) = html::take_raw_text(&mut tokens, name, category)? else {
                        continue;
                    };
                    self.raw_text(text, category)
                }
                _ => continue,
            };
            if joined.is_empty() {
                joined = Cow::Borrowed(piece);
            } else {
                joined.to_mut().extend_from_slice(piece);
            }
        }
        Ok(self.keep(joined))
    }

    #[inline(always)]
    fn keep(&self, text: Cow<'a, [u8]>) -> &'a [u8] {
        match text {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => self.arena.alloc_slice_copy(&text),
        }
    }
}

/// `text` with each CRLF and lone CR as LF.
#[inline(always)]
fn with_line_feeds(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\r') {
        return text.into();
    }
    let mut unified = Vec::with_capacity(text.len());
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'\r' if text.get(at + 1) == Some(&b'\n') => {}
            b'\r' => unified.push(b'\n'),
            other => unified.push(other),
        }
    }
    unified.into()
}
