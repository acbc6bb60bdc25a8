//! Walks an XML document, checks its nesting, and finds the `each` elements.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::entities::Entities;
use super::tokens::{ENCLOSURES, Token, Tokens, Unfinished};
use super::{MAX_NESTING, Markup};
use crate::parse::{Abbreviation, Framer, Frames, Malformed};
use crate::simd::{Isa, Portable, same_bytes, vectorized};
use crate::value::excerpt;

/// What the records of one block need to know of the document around them.
pub struct Surroundings {
    pub entities: Arc<Entities>,
    /// From each offset on, the start tags of the open elements that selectors name, outermost first.
    pub ancestors: Vec<(usize, Vec<u8>)>,
}

pub struct Document<'f> {
    format: &'f Markup,
    open: OpenElements,
    entities: Arc<Entities>,
    has_root: bool,
}

#[derive(Clone, Default)]
struct OpenElements {
    names: Vec<u8>,
    wanted_tags: Vec<u8>,
    /// For each element, the lengths of the two above before it opened.
    marks: Vec<(usize, usize)>,
}

impl OpenElements {
    fn innermost(&self) -> Option<&[u8]> {
        self.marks.last().map(|&(name, _)| &self.names[name..])
    }

    fn close_to(&mut self, depth: usize) {
        if let Some(&(name, tag)) = self.marks.get(depth) {
            self.names.truncate(name);
            self.wanted_tags.truncate(tag);
            self.marks.truncate(depth);
        }
    }
}

/// How far a walk came.
struct Progress {
    /// The end of the last token outside any record, and the depth and record count there.
    settled: (usize, usize, usize),
    /// The start of the token that the text ends in, or the text's end.
    stopped: usize,
}

pub fn declared_encoding(head: &[u8]) -> Result<Option<&'static Encoding>, String> {
    let Some(declaration) = head.trim_ascii_start().strip_prefix(b"<?xml") else { return Ok(None) };
    let mut label = None;
    let found = |name: &[u8], value| label = label.or((name == b"encoding").then_some(value));
    let _ = Tokens::new(Portable, declaration).attributes(found);
    let Some(label) = label else { return Ok(None) };
    // A declaration that reads as ASCII is not in UTF-16, whatever it says.
    let encoding = Encoding::for_label_no_replacement(label).map(Encoding::output_encoding);
    encoding.map(Some).ok_or_else(|| format!("it declares the unknown encoding '{}'", excerpt(label, 40)))
}

impl<'f> Document<'f> {
    pub fn new(format: &'f Markup) -> Self {
        Self { format, open: OpenElements::default(), entities: Arc::default(), has_root: false }
    }

    #[inline(always)]
    fn walk(
        &mut self,
        isa: impl Isa,
        text: &[u8],
        frames: &mut Frames,
        ancestors: &mut Vec<(usize, Vec<u8>)>,
    ) -> Result<Progress, Malformed> {
        let mut tokens = Tokens::new(isa, text);
        let mut settled = (0, self.open.marks.len(), 0);
        // The depth and frame of each `each` element that is open.
        let mut records: Vec<(usize, usize)> = Vec::new();
        loop {
            let (at, depth) = (tokens.at, self.open.marks.len());
            let malformed = |problem: String| Err(Malformed { at, problem });
            let closes = match tokens.next() {
                Ok(Some(Token::Start(name))) => {
                    let Ok(closes_itself) = tokens.attributes(|_, _| {}) else {
                        return Ok(Progress { settled, stopped: at });
                    };
                    if depth == MAX_NESTING {
                        return malformed(format!("elements are nested more than {MAX_NESTING} deep"));
                    }
                    self.has_root = true;
                    self.open.marks.push((self.open.names.len(), self.open.wanted_tags.len()));
                    self.open.names.extend_from_slice(name);
                    match self.format.wanted_index(name) {
                        Some(0) => {
                            if ancestors.last().is_none_or(|(_, tags)| !same_bytes(tags, &self.open.wanted_tags)) {
                                ancestors.push((at, self.open.wanted_tags.clone()));
                            }
                            records.push((depth, frames.records.len()));
                            frames.push(at..at);
                        }
                        Some(_) => self.open.wanted_tags.extend_from_slice(&text[at..tokens.at]),
                        None => {}
                    }
                    closes_itself.then_some(depth)
                }
                Ok(Some(Token::End(name))) if self.open.innermost().is_some_and(|open| same_bytes(open, name)) => {
                    Some(depth - 1)
                }
                Ok(Some(Token::End(name))) => {
                    let open =
                        self.open.innermost().map_or("nothing".into(), |open| format!("<{}>", excerpt(open, 60)));
                    return malformed(format!("the XML is not well nested: </{}> closes {open}", excerpt(name, 60)));
                }
                Ok(Some(Token::Text(text) | Token::CData(text))) if depth == 0 && !text.trim_ascii().is_empty() => {
                    return malformed(format!(
                        "this is not XML: '{}' is outside any element",
                        excerpt(text.trim_ascii(), 40)
                    ));
                }
                Ok(Some(Token::Declaration(doctype))) if depth == 0 => {
                    Arc::make_mut(&mut self.entities).declare(doctype);
                    None
                }
                Ok(Some(_)) => None,
                Ok(None) | Err(Unfinished) => return Ok(Progress { settled, stopped: at }),
            };
            if let Some(depth) = closes {
                self.open.close_to(depth);
                if let Some((_, frame)) = records.pop_if(|(opened_at, _)| *opened_at == depth) {
                    frames.records[frame].end = tokens.at as u32;
                }
            }
            if records.is_empty() {
                settled = (tokens.at, self.open.marks.len(), frames.records.len());
            }
        }
    }
}

impl Framer for Document<'_> {
    fn cut(&mut self, text: &[u8], at_end: bool, frames: &mut Frames) -> Result<usize, Malformed> {
        let mut ancestors = Vec::new();
        let Progress { settled: (taken, depth, records), .. } =
            vectorized!(|isa| self.walk(isa, text, frames, &mut ancestors))?;
        if at_end && (taken < text.len() || depth > 0 || !self.has_root) {
            let problem = match self.open.innermost() {
                Some(open) => format!("the XML is cut off: <{}> is never closed", excerpt(open, 60)),
                None if self.has_root => "the XML is cut off".into(),
                None => "the XML is cut off before its first element".into(),
            };
            return Err(Malformed { at: text.trim_ascii_end().len(), problem });
        }
        self.open.close_to(depth);
        frames.records.truncate(records);
        frames.context = Some(Arc::new(Surroundings { entities: self.entities.clone(), ancestors }));
        Ok(taken)
    }

    fn abbreviate(&mut self, text: &[u8]) -> Result<Abbreviation, Malformed> {
        let depth = self.open.marks.len();
        let stopped = vectorized!(|isa| self.walk(isa, text, &mut Frames::default(), &mut Vec::new()))?.stopped;
        let mut short = Vec::new();
        let is_record = self.open.marks.len() > depth;
        while self.open.marks.len() > depth {
            short.splice(..0, [b"<", self.open.innermost().unwrap_or_default(), b">"].concat());
            self.open.close_to(self.open.marks.len() - 1);
        }
        let token = &text[stopped..];
        match ENCLOSURES.iter().find(|(opener, _)| token.len() > 100 && token.starts_with(opener)) {
            // The last two bytes may be part of the closer.
            Some((opener, _)) => short.extend([opener, &b" "[..], &token[token.len() - 2..]].concat()),
            None if stopped == 0 => {
                return Err(Malformed {
                    at: 0,
                    problem: "a tag is longer than input.max_record, or is never closed".into(),
                });
            }
            None => short.extend_from_slice(token),
        }
        Ok(Abbreviation { text: short, is_record })
    }
}
