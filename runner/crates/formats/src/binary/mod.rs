//! Formats that are not text. Their files give typed columns, with no parser in between.
//!
//! A new one implements [`BinaryFormat`], and has a row in `parse::KINDS` whose `configure` calls
//! [`fields`]. Threads, the order of rows, `optional`, folders as fields, bad records, previews
//! and tests are then seen to here.

mod datum;
mod logical;
mod ranged;
mod source;

use std::sync::Arc;

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::headroom::Headroom;
use mrrun_core::value::{Column, Gap};
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use crate::input::ReadSettings;
use crate::parse::{self, Format, Parser};

pub(crate) use datum::{Datum, find_member};
pub(crate) use logical::{Converter, Logical, Physical};
pub use ranged::{RangedFile, RangedReader};
pub use source::BinarySource;

pub trait BinaryFormat: Send + Sync {
    /// Reads what the file says of itself, and finds the fields in it.
    fn open<'r>(
        &self,
        file: Arc<RangedFile>,
        request: Request<'r>,
    ) -> Result<Box<dyn BinaryFile<'r> + 'r>>;
}

/// What a scan wants of each file.
#[derive(Clone, Copy)]
pub struct Request<'r> {
    pub fields: &'r [BinaryField],
    pub settings: &'r ReadSettings,
    /// For the times inside lists and records.
    pub zone: &'r TimeZone,
    /// For large pages and blocks.
    pub headroom: &'r Headroom,
    /// The size of a unit that stays in a core's cache.
    pub block_bytes: usize,
}

pub struct BinaryField {
    /// An empty path stands for the whole record, as JSON text.
    pub path: FieldPath,
    /// As the job spells it.
    pub name: String,
    pub is_optional: bool,
}

pub trait BinaryFile<'r>: Send {
    /// The next piece of those that start in `RangedFile::range`. Other threads wait meanwhile,
    /// so decompressing and decoding are left to the piece.
    fn next_piece(&mut self) -> Result<Option<Box<dyn Piece + 'r>>>;

    /// Ascending offsets inside the file, about `bytes` apart, for tasks to read the ranges
    /// between them.
    fn split_points(&mut self, bytes: u64) -> Result<Vec<u64>>;

    /// Why a record may lack the field of this number.
    fn absence(&self, _field: usize) -> String {
        "the file has no such field; list it in parser.optional to read it as null".into()
    }
}

/// Consecutive records of a file, which one thread reads.
pub trait Piece {
    /// The offset in the file up to which this piece and those before it reach.
    fn end(&self) -> u64;

    /// How many units the records come in. What a job makes of one unit is held in memory.
    fn units(&self) -> u32 {
        1
    }

    /// About a thousand records. `None` ends a unit, and the next call starts the next.
    /// `absent` has, for each field, what a record that lacks it holds.
    fn next_batch<'a>(
        &'a mut self,
        absent: &'a [Gap<'a>],
        arena: &'a Bump,
    ) -> Result<Option<ColumnBatch<'a>>>;
}

pub struct ColumnBatch<'a> {
    pub rows: usize,
    /// One for each field, or `None` if the file does not have it. Each is of any type but a
    /// list, as `value::stored` describes. Lists are text, as in `value::text_or_list`.
    pub columns: Vec<Option<Column<'a>>>,
}

/// A field that a file has.
pub struct Described {
    pub path: FieldPath,
    /// Whether it is one piece of text, and not a number, a time, a list or the like.
    pub is_text: bool,
}

/// The parser for a binary format. `names` are its fields, unless only its files know them.
pub fn fields(format: impl BinaryFormat + 'static, names: Option<Vec<String>>) -> Box<dyn Format> {
    let json = match names {
        Some(names) => parse::job_output(names),
        None => parse::json_by_path(),
    };
    Box::new(BinaryFields {
        format: Arc::new(format),
        json,
    })
}

/// The fields behave as those of JSON Lines, which is also how a job's tests spell the records.
struct BinaryFields {
    format: Arc<dyn BinaryFormat>,
    json: Box<dyn Format>,
}

impl Format for BinaryFields {
    fn names(&self) -> Option<Vec<String>> {
        self.json.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        self.json.request(path)
    }

    fn has_nested_fields(&self) -> bool {
        self.json.has_nested_fields()
    }

    fn absence(&self) -> String {
        self.json.absence()
    }

    fn parser<'p>(&'p self, counters: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        self.json.parser(counters)
    }

    fn binary(&self) -> Option<Arc<dyn BinaryFormat>> {
        Some(self.format.clone())
    }
}
