//! Walks an XML document, checks its nesting, and finds the `each` elements.

use std::collections::HashSet;
use std::sync::Arc;

use encoding_rs::Encoding;
use mrrun_core::simd::{Isa, Portable, same_bytes, vectorized};
use mrrun_core::value::excerpt;

use super::ancestors::Ancestors;
use super::entities::Entities;
use super::names::{Likeness, MAX_REMEMBERED, Name, Namespaces};
use super::open::OpenElements;
use super::tokens::{Enclosure, Token, Tokens};
use super::{EACH, MAX_NESTING, Markup, Wanted};
use crate::parse::{Abbreviation, Framer, Frames, Malformed};

/// A token that is longer than this has surely come past its opener.
const SHORT_TOKEN_BYTES: usize = 100;

/// Each batch reads its ancestors' tags, so a longer one is cut down to what is selected.
const MAX_KEPT_TAG_BYTES: usize = 256;

/// What the records of one block need to know of the document around them.
#[derive(Default)]
pub struct Surroundings {
    pub entities: Arc<Entities>,
    pub ancestors: Ancestors,
    /// From each offset on, the namespaces that have been declared.
    namespaces: Vec<(usize, Arc<Namespaces>)>,
    /// Set if the document has no `each` element. Its end then stands for it, as one bad record.
    pub lacks_records: bool,
}

impl Surroundings {
    #[inline(always)]
    pub fn namespaces_before(&self, offset: usize) -> &Namespaces {
        let after = self.namespaces.partition_point(|(from, _)| *from < offset);
        &self.namespaces[after - 1].1
    }
}

pub struct DocumentFramer<'f> {
    each: &'f Name,
    format: &'f Markup,
    open: OpenElements,
    entities: Arc<Entities>,
    namespaces: Arc<Namespaces>,
    has_root: bool,
    /// Whether there is more than an empty root, as an export of nothing has.
    has_content: bool,
    has_record: bool,
    /// The names met that are similar to `each`.
    similar_names: Vec<Vec<u8>>,
}

/// A place outside any record, from which the next block can go on.
#[derive(Clone, Copy)]
struct Checkpoint {
    at: usize,
    depth: usize,
    records: usize,
}

/// How far a walk came.
struct Progress {
    checkpoint: Checkpoint,
    /// The start of the token that the text ends in, or the text's end.
    stopped: usize,
}

/// An `each` element that is open.
struct OpenRecord {
    depth: usize,
    /// Its index in `Frames::records`.
    frame: usize,
}

pub fn declared_encoding(head: &[u8]) -> Result<Option<&'static Encoding>, String> {
    let Some(declaration) = head.trim_ascii_start().strip_prefix(b"<?xml") else {
        return Ok(None);
    };
    let mut label = None;
    // A declaration that is cut off is reported when the document is read.
    let _ = Tokens::new(Portable, declaration).attributes(|name, value| {
        if name == b"encoding" {
            label.get_or_insert(value);
        }
    });
    let Some(label) = label else { return Ok(None) };
    match Encoding::for_label_no_replacement(label) {
        // A declaration that reads as ASCII is not in UTF-16, whatever it says.
        Some(encoding) => Ok(Some(encoding.output_encoding())),
        None => Err(format!(
            "it declares the unknown encoding '{}'",
            excerpt(label, 40)
        )),
    }
}

impl<'f> DocumentFramer<'f> {
    pub fn new(format: &'f Markup) -> Self {
        Self {
            each: &format.wanted[EACH].element,
            format,
            open: OpenElements::default(),
            entities: Arc::default(),
            namespaces: Arc::default(),
            has_root: false,
            has_content: false,
            has_record: false,
            similar_names: Vec::new(),
        }
    }

    /// One thread does this for a whole file, so it is one loop with its steps inlined.
    #[inline(always)]
    fn walk(
        &mut self,
        isa: impl Isa,
        text: &[u8],
        frames: &mut Frames,
        around: &mut Surroundings,
    ) -> Result<Progress, Malformed> {
        let mut tokens = Tokens::new(isa, text);
        let mut checkpoint = Checkpoint {
            at: 0,
            depth: self.open.depth(),
            records: 0,
        };
        let mut records: Vec<OpenRecord> = Vec::new();
        self.open.start_block();
        around.namespaces.push((0, self.namespaces.clone()));
        loop {
            let at = tokens.at;
            let depth = self.open.depth();
            let Ok(Some(token)) = tokens.next() else {
                return Ok(Progress {
                    checkpoint,
                    stopped: at,
                });
            };
            let closes_element = match token {
                Token::Start(name) => {
                    let closes_itself = tokens.attributes(
                        #[inline(always)]
                        |name, value| {
                            if name.starts_with(b"xmlns") {
                                self.declare_namespace(name, value, at, around);
                            }
                        },
                    );
                    let Ok(closes_itself) = closes_itself else {
                        return Ok(Progress {
                            checkpoint,
                            stopped: at,
                        });
                    };
                    if depth == MAX_NESTING {
                        let problem = format!("elements are nested more than {MAX_NESTING} deep");
                        return Err(Malformed { at, problem });
                    }
                    if depth == 0 {
                        checkpoint = Checkpoint {
                            at,
                            depth,
                            records: frames.records.len(),
                        };
                    }
                    if self.open_element(name, &text[at..tokens.at]) {
                        let nearest = self.open.add_to(&mut around.ancestors);
                        around.ancestors.set_nearest(at, nearest);
                        records.push(OpenRecord {
                            depth,
                            frame: frames.records.len(),
                        });
                        frames.push(at..at);
                    }
                    closes_itself
                }
                Token::End(name)
                    if self
                        .open
                        .innermost()
                        .is_some_and(|open| same_bytes(open, name)) =>
                {
                    true
                }
                Token::End(name) => return Err(self.ill_nested(name, at)),
                Token::Text(text) | Token::CData(text) if depth == 0 || !self.has_content => {
                    self.note_text(text.trim_ascii(), at)?;
                    false
                }
                Token::Declaration(doctype) if depth == 0 => {
                    Arc::make_mut(&mut self.entities).declare(doctype);
                    false
                }
                _ => false,
            };
            if closes_element {
                let depth = self.open.depth() - 1;
                self.open.close_to(depth);
                if let Some(record) = records.pop_if(|record| record.depth == depth) {
                    frames.records[record.frame].end = tokens.at as u32;
                }
            }
            // The root's last tag waits for the end of the file if it may have to be a bad record.
            let waits = self.lacks_records() && self.open.depth() == 0;
            if records.is_empty() && !waits {
                checkpoint = Checkpoint {
                    at: tokens.at,
                    depth: self.open.depth(),
                    records: frames.records.len(),
                };
            }
        }
    }

    /// Returns whether the element is a record.
    #[inline(always)]
    fn open_element(&mut self, name: &[u8], start_tag: &[u8]) -> bool {
        self.has_content |= self.has_root;
        self.has_root = true;
        self.open.push(name);
        match self.each.compare(name) {
            Likeness::Same => {
                self.has_record = true;
                return true;
            }
            Likeness::Similar => self.note_similar(name),
            Likeness::Different => {}
        }
        if self.givers_of_attributes(name).next().is_some() {
            if start_tag.len() <= MAX_KEPT_TAG_BYTES {
                self.open.keep_tag(start_tag);
            } else {
                let short = self.with_selected_attributes(name, start_tag);
                self.open.keep_tag(&short);
            }
        }
        false
    }

    /// The selectors by which an element may give an attribute to the records inside it.
    #[inline(always)]
    fn givers_of_attributes(&self, name: &[u8]) -> impl Iterator<Item = &'f Wanted> {
        let format = self.format;
        let candidates = format.elements.candidates(name).iter();
        candidates
            .map(|&place| &format.wanted[place])
            .filter(move |wanted| {
                wanted.gives_attribute() && wanted.element.compare(name) != Likeness::Different
            })
    }

    /// The tag with only the first attribute that matches each selector, and the first similar
    /// ones.
    #[cold]
    fn with_selected_attributes(&self, name: &[u8], start_tag: &[u8]) -> Vec<u8> {
        let givers: Vec<&Wanted> = self.givers_of_attributes(name).collect();
        let mut found_columns = HashSet::new();
        let mut similar = 0;
        let mut short = [b"<", name].concat();
        let mut tokens = Tokens::new(Portable, &start_tag[short.len()..]);
        // The tag has been read to its end once already.
        let _ = tokens.attributes(|attribute, value| {
            let mut is_kept = false;
            for wanted in &givers {
                for &place in wanted.attributes.candidates(attribute) {
                    let target = &wanted.targets[place];
                    match target
                        .attribute
                        .as_ref()
                        .map(|name| name.compare(attribute))
                    {
                        Some(Likeness::Same) => is_kept |= found_columns.insert(target.column),
                        Some(Likeness::Similar) => {
                            similar += 1;
                            is_kept |= similar <= MAX_REMEMBERED;
                        }
                        Some(Likeness::Different) | None => {}
                    }
                }
            }
            if is_kept {
                // Only a value that had no quotes around it can hold both kinds.
                let quotes = [b"\"", b"'"]
                    .into_iter()
                    .find(|quote| !value.contains(&quote[0]));
                let quote = quotes.map_or(&[][..], |quote| &quote[..]);
                short.extend([&b" "[..], attribute, b"=", quote, value, quote].concat());
            }
        });
        short.extend_from_slice(b" >");
        short
    }

    fn note_similar(&mut self, name: &[u8]) {
        if self.similar_names.len() < MAX_REMEMBERED
            && !self.similar_names.iter().any(|known| known == name)
        {
            self.similar_names.push(name.to_vec());
        }
    }

    fn note_text(&mut self, trimmed: &[u8], at: usize) -> Result<(), Malformed> {
        if trimmed.is_empty() {
            return Ok(());
        }
        if self.open.depth() == 0 {
            let problem = format!(
                "this is not XML: '{}' is outside any element",
                excerpt(trimmed, 40)
            );
            return Err(Malformed { at, problem });
        }
        self.has_content = true;
        Ok(())
    }

    #[inline(never)]
    fn declare_namespace(
        &mut self,
        attribute: &[u8],
        uri: &[u8],
        at: usize,
        around: &mut Surroundings,
    ) {
        if let Some(extended) = self.namespaces.with_attribute(attribute, uri) {
            self.namespaces = Arc::new(extended);
            around.namespaces.push((at, self.namespaces.clone()));
        }
    }

    /// Undoes what the walk did to the open elements after `checkpoint`, as that text comes again.
    fn return_to(&mut self, checkpoint: Checkpoint, text: &[u8]) {
        self.open.close_to(checkpoint.depth);
        if self.open.depth() < checkpoint.depth
            && let Ok(Some(Token::End(root))) = Tokens::new(Portable, &text[checkpoint.at..]).next()
        {
            self.open.push(root);
        }
    }

    fn lacks_records(&self) -> bool {
        self.has_content && !self.has_record
    }

    #[cold]
    fn ill_nested(&self, end_tag: &[u8], at: usize) -> Malformed {
        let open = match self.open.innermost() {
            Some(open) => format!("<{}>", excerpt(open, 60)),
            None => "nothing".into(),
        };
        let problem = format!(
            "the XML is not well nested: </{}> closes {open}",
            excerpt(end_tag, 60)
        );
        Malformed { at, problem }
    }

    /// What is wrong with the document as a whole, now that it has ended.
    fn problem_at_end(&self, ends_in_token: bool) -> Option<String> {
        if let Some(open) = self.open.innermost() {
            return Some(format!(
                "the XML is cut off: <{}> is never closed",
                excerpt(open, 60)
            ));
        }
        if !self.has_root {
            return Some("the XML is cut off before its first element".into());
        }
        if ends_in_token {
            return Some("the XML is cut off".into());
        }
        let is_missed =
            |name: &&Vec<u8>| !self.has_record || self.each.has_synonym(name, &self.namespaces);
        let missed = self.similar_names.iter().find(is_missed)?;
        Some(format!(
            "parser.each misses elements: {}",
            self.each.advice(missed)
        ))
    }
}

impl Framer for DocumentFramer<'_> {
    fn cut(&mut self, text: &[u8], at_end: bool, frames: &mut Frames) -> Result<usize, Malformed> {
        let mut around = Surroundings::default();
        let Progress {
            checkpoint,
            stopped,
        } = vectorized!(|isa| self.walk(isa, text, frames, &mut around))?;
        let end = text.trim_ascii_end().len();
        if at_end && let Some(problem) = self.problem_at_end(stopped < text.len()) {
            return Err(Malformed { at: end, problem });
        }
        self.return_to(checkpoint, text);
        frames.records.truncate(checkpoint.records);
        if at_end && self.lacks_records() {
            if checkpoint.at >= end {
                let problem = format!("the document has no <{}> element", self.each);
                return Err(Malformed { at: end, problem });
            }
            frames.push(checkpoint.at..end);
            around.lacks_records = true;
        }
        around.entities = self.entities.clone();
        frames.context = Some(Arc::new(around));
        Ok(if at_end { text.len() } else { checkpoint.at })
    }

    /// Keeps the names of the elements that `text` leaves open, and the token that it ends in.
    fn abbreviate(&mut self, text: &[u8]) -> Result<Abbreviation, Malformed> {
        let depth = self.open.depth();
        let progress = vectorized!(|isa| self.walk(
            isa,
            text,
            &mut Frames::default(),
            &mut Surroundings::default()
        ))?;
        let mut start_tags = Vec::new();
        while self.open.depth() > depth {
            start_tags.push([b"<", self.open.innermost().unwrap_or_default(), b">"].concat());
            self.open.close_to(self.open.depth() - 1);
        }
        start_tags.reverse();
        let mut short = start_tags.concat();

        let token = &text[progress.stopped..];
        match Enclosure::starting(token) {
            Some(enclosure) if token.len() > SHORT_TOKEN_BYTES => {
                short.extend_from_slice(enclosure.opener);
                short.push(b' ');
                // The last two bytes may be part of the closer.
                short.extend_from_slice(&token[token.len() - 2..]);
            }
            _ if progress.stopped == 0 => {
                let problem = "a tag is longer than input.max_record, or is never closed".into();
                return Err(Malformed { at: 0, problem });
            }
            _ => short.extend_from_slice(token),
        }
        Ok(Abbreviation {
            text: short,
            is_record: !start_tags.is_empty(),
        })
    }
}
