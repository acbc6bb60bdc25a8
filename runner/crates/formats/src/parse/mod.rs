//! Parsers turn a batch of records into columns of the fields that a job uses. They do no I/O.

mod access_log;
mod csv;
mod delimited;
mod escapes;
mod fixed;
mod framer;
mod grid;
mod json;
mod lines;
mod logfmt;
mod marks;
mod markup;
mod near_fields;
mod nulls;
mod paths;
mod regex;
mod row_heads;
mod rows;
mod stamps;
mod syslog;
mod table;
mod w3c;

use std::any::Any;
use std::sync::Arc;

use bumpalo::Bump;
use encoding_rs::Encoding;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use mrrun_core::config::{Key, Section, Shape, TEXTS, did_you_mean, key};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, Gap, Type};
use mrrun_expr::syntax::FieldPath;
use mrrun_expr::{Signature, TextCoercion};

use crate::binary::BinaryFormat;

pub use framer::{
    Abbreviation, Context, Fork, Framer, Frames, Malformed, Separators, Skipping, count_lines,
    first_line,
};
pub(crate) use json::json_by_path;
pub use json::{JsonFunction, item_field, job_output};
pub use nulls::with_nulls;
pub use rows::{Parsed, Rows};

pub const KINDS: &[Kind] = &[
    lines::KIND,
    delimited::KIND,
    csv::KIND,
    fixed::KIND,
    json::KIND,
    regex::KIND,
    access_log::KIND,
    w3c::KIND,
    logfmt::KIND,
    syslog::KIND,
    markup::XML,
    markup::MARKUP,
    crate::parquet::KIND,
    crate::hadoop::sequence::KIND,
    crate::hadoop::avro::KIND,
];

/// The keys of every parser.
pub const COMMON_KEYS: &[Key] = &[
    key("kind", Shape::Text, "The parser's name. Default: lines."),
    key(
        "trim",
        Shape::Bool,
        "Drop white space around fields. Default: true.",
    ),
    key(
        "optional",
        Shape::Either(&Shape::Bool, &TEXTS),
        "Fields that are null when a record lacks them; true for all.",
    ),
    key(
        "null",
        TEXTS,
        "Texts that stand for null, such as \"NULL\". Default: none.",
    ),
    key(
        "decimal",
        Shape::OneOf(&[".", ","]),
        "The decimal mark. Default: \".\".",
    ),
    key(
        "thousands",
        Shape::Text,
        "The mark between groups of digits. Default: none.",
    ),
];

pub struct Kind {
    pub name: &'static str,
    pub doc: &'static str,
    /// Besides those of every parser.
    pub keys: &'static [Key],
    /// Reports mistakes through the section, and returns a format all the same.
    pub configure: fn(&Section, &Settings) -> Box<dyn Format>,
}

/// What every parser is told.
pub struct Settings {
    pub trim: bool,
    pub zone: TimeZone,
}

/// A parser as one job has set it up.
pub trait Format: Send + Sync {
    /// Its fields, unless only the input knows them.
    fn names(&self) -> Option<Vec<String>>;

    /// Asks for a field, once. It becomes the next column of what parsers return.
    /// If the format lists its names, `path` is one of them.
    fn request(&mut self, path: &FieldPath) -> Signature;

    /// Has the field that was last asked for be null in a file whose header lacks it. False if the
    /// format has no headers, so that only each record can tell.
    fn let_files_lack_last_field(&mut self) -> bool {
        false
    }

    /// Whether `a.b` and `a[1]` reach into a field.
    fn has_nested_fields(&self) -> bool {
        false
    }

    /// Why a record may lack a field.
    fn absence(&self) -> String {
        "the record has no such field".into()
    }

    /// How many copies of a record its parser may make, as for a field with escapes.
    fn text_copies(&self) -> usize {
        1
    }

    /// Whether it sees to `parser.null` itself.
    fn finds_nulls(&self) -> bool {
        false
    }

    /// Whether fields are split at a NUL or a Ctrl-Z, which are then never stray bytes.
    fn has_binary_delimiter(&self) -> bool {
        false
    }

    /// The encoding that a file's first bytes declare.
    fn declared_encoding(&self, _head: &[u8]) -> Result<Option<&'static Encoding>, String> {
        Ok(None)
    }

    /// How to find the records of a file that starts with `head`; `None` if they are its lines.
    fn framer(&self, _head: &[u8]) -> Option<Box<dyn Framer + '_>> {
        None
    }

    /// The delimiter that a framer has chosen, if `context` is from one that chooses.
    fn delimiter_in(&self, _context: &Context) -> Option<Vec<u8>> {
        None
    }

    /// The names of the columns in lower case, if `context` is from a framer that read a header.
    fn header_in<'c>(&self, _context: &'c (dyn Any + Send + Sync)) -> &'c [String] {
        &[]
    }

    /// Set if its files are not text, and so are read by this and by no parser.
    fn binary(&self) -> Option<Arc<dyn BinaryFormat>> {
        None
    }

    /// A parser for one thread. A plugin's adds to `counters`.
    fn parser<'p>(&'p self, counters: &'p PluginCounters) -> Box<dyn Parser + 'p>;
}

pub trait Parser {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>>;
}

/// Records of one file, each valid in the job's encoding and none of them blank.
pub struct Batch<'a> {
    pub records: &'a [&'a [u8]],
    pub arena: &'a Bump,
    /// For each column, what it holds where a record lacks the field.
    pub absent: &'a [Gap<'a>],
    /// The block of text that the records are slices of.
    pub block: &'a [u8],
    /// What the file's framer has to say about this block.
    pub context: Option<&'a (dyn Any + Send + Sync)>,
    pub separators: Option<&'a Separators>,
    pub modified: Timestamp,
}

impl<'a> Batch<'a> {
    /// A column of text that has this gap for every record.
    fn gap_column(&self, gap: Gap<'a>) -> Column<'a> {
        let rows = self.records.len();
        Column {
            gaps: Some(self.arena.alloc_slice_fill_copy(rows, Some(gap))),
            ..Column::nulls(&Type::Text, rows, self.arena)
        }
    }

    /// The text from the start of the first record to the end of the last.
    #[inline]
    pub fn span(&self) -> &'a [u8] {
        let (Some(first), Some(last)) = (self.records.first(), self.records.last()) else {
            return &[];
        };
        &self.block[offset_in(self.block, first)..offset_in(self.block, last) + last.len()]
    }
}

/// Where `part`, a slice of `whole`, starts in it.
#[inline]
pub fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr() as usize - whole.as_ptr() as usize
}

pub fn find_kind(name: &str) -> Result<&'static Kind, String> {
    KINDS.iter().find(|kind| kind.name == name).ok_or_else(|| {
        format!(
            "unknown parser `{name}`{}",
            did_you_mean(name, KINDS.iter().map(|kind| kind.name))
        )
    })
}

/// Text as it was read.
pub fn bare_text() -> Signature {
    Signature {
        coercion: TextCoercion::Ambiguous,
        ..Signature::of(Type::Text)
    }
}

/// Fields that a job or a format names, each with how to find it, and the ones that are asked for.
#[derive(Default)]
struct Declared<T> {
    all: Vec<(String, T)>,
    requested: Vec<T>,
}

impl<T: Clone> Declared<T> {
    fn new<N: Into<String>>(all: impl IntoIterator<Item = (N, T)>) -> Self {
        Self {
            all: all
                .into_iter()
                .map(|(name, how)| (name.into(), how))
                .collect(),
            requested: Vec::new(),
        }
    }

    fn names(&self) -> Option<Vec<String>> {
        Some(self.all.iter().map(|(name, _)| name.clone()).collect())
    }

    fn request(&mut self, path: &FieldPath) -> T {
        let name = path.to_string();
        let (_, how) = self
            .all
            .iter()
            .find(|(each, _)| *each == name)
            .expect("the plan asks for listed names only");
        self.requested.push(how.clone());
        how.clone()
    }
}

#[inline(always)]
fn trim_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    while let [rest @ .., b' ' | b'\t'] = text {
        text = rest;
    }
    text
}
