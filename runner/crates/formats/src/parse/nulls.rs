//! `parser.null`: texts that stand for no value, whatever the format.

use std::any::Any;
use std::sync::Arc;

use bumpalo::Bump;
use encoding_rs::Encoding;
use mrrun_core::config::Section;
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::same_bytes;
use mrrun_core::value::{Column, Gap, Values};
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::{Batch, Context, Format, Framer, Parsed, Parser};
use crate::binary::BinaryFormat;

#[derive(Clone, Default)]
pub struct NullTexts(Vec<Vec<u8>>);

impl NullTexts {
    pub fn of(section: &Section) -> Self {
        Self(
            section
                .texts("null")
                .iter()
                .map(|text| text.value.into())
                .collect(),
        )
    }

    #[inline(always)]
    pub fn contains(&self, text: &[u8]) -> bool {
        self.0.iter().any(|null| same_bytes(null, text))
    }

    pub fn apply<'a>(&self, column: &mut Column<'a>, arena: &'a Bump) {
        let texts = match column.values {
            Values::Text(texts) => Some(texts),
            _ => None,
        };
        let is_null = |row: usize| match column.gap(row) {
            None => texts.is_some_and(|texts| self.contains(texts[row])),
            // A field that is not text, such as a time, has failed to read the text.
            Some(Gap::Fault(fault)) => fault.value.is_some_and(|text| self.contains(text)),
            Some(Gap::Null) => false,
        };
        let Some(first) = (0..column.len()).find(|&row| is_null(row)) else {
            return;
        };
        let gaps = arena.alloc_slice_fill_with(column.len(), |row| column.gap(row));
        let mut copy = texts.map(|texts| arena.alloc_slice_copy(texts));
        for row in (first..column.len()).filter(|&row| is_null(row)) {
            gaps[row] = Some(Gap::Null);
            if let Some(copy) = &mut copy {
                copy[row] = &[];
            }
        }
        column.gaps = Some(gaps);
        if let Some(copy) = copy {
            column.values = Values::Text(copy);
        }
    }
}

/// `format`, giving null for the texts that its section lists.
pub fn with_nulls(format: Box<dyn Format>, section: &Section) -> Box<dyn Format> {
    let nulls = NullTexts::of(section);
    if nulls.0.is_empty() || format.finds_nulls() {
        return format;
    }
    if format.binary().is_some() {
        section.error(
            "null",
            "`null` is for text files\nhere use nullif(field, 'text')",
        );
    }
    Box::new(WithNulls { format, nulls })
}

struct WithNulls {
    format: Box<dyn Format>,
    nulls: NullTexts,
}

#[deny(
    clippy::missing_trait_methods,
    reason = "a default would hide the format's own"
)]
impl Format for WithNulls {
    fn names(&self) -> Option<Vec<String>> {
        self.format.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        self.format.request(path).or_null()
    }

    fn let_files_lack_last_field(&mut self) -> bool {
        self.format.let_files_lack_last_field()
    }

    fn has_nested_fields(&self) -> bool {
        self.format.has_nested_fields()
    }

    fn absence(&self) -> String {
        self.format.absence()
    }

    fn text_copies(&self) -> usize {
        self.format.text_copies()
    }

    fn finds_nulls(&self) -> bool {
        true
    }

    fn has_binary_delimiter(&self) -> bool {
        self.format.has_binary_delimiter()
    }

    fn declared_encoding(&self, head: &[u8]) -> Result<Option<&'static Encoding>, String> {
        self.format.declared_encoding(head)
    }

    fn framer(&self, head: &[u8]) -> Option<Box<dyn Framer + '_>> {
        self.format.framer(head)
    }

    fn delimiter_in(&self, context: &Context) -> Option<Vec<u8>> {
        self.format.delimiter_in(context)
    }

    fn header_in<'c>(&self, context: &'c (dyn Any + Send + Sync)) -> &'c [String] {
        self.format.header_in(context)
    }

    fn binary(&self) -> Option<Arc<dyn BinaryFormat>> {
        self.format.binary()
    }

    fn parser<'p>(&'p self, counts: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(NullParser {
            parser: self.format.parser(counts),
            nulls: &self.nulls,
        })
    }
}

struct NullParser<'f> {
    parser: Box<dyn Parser + 'f>,
    nulls: &'f NullTexts,
}

impl Parser for NullParser<'_> {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let mut parsed = self.parser.parse(batch)?;
        for column in &mut parsed.columns {
            self.nulls.apply(column, batch.arena);
        }
        Ok(parsed)
    }
}
