//! JSON Lines, or a file that is one array of objects, with fields by path.

mod document;
mod item;
mod mismatch;
mod path;
mod reader;
mod scanner;
mod series;
mod shape;

use mrrun_core::config::{Key, Section, Shape, key};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_core::value::Type;
use mrrun_expr::Signature;
use mrrun_expr::syntax::{FieldPath, PathSegment};

use super::grid::Grid;
use super::marks::Marks;
use super::paths::Node;
use super::{Batch, Format, Framer, Kind, Parsed, Parser, Settings, bare_text, offset_in};
use document::DocumentFramer;
use reader::RecordReader;
use series::SeriesFramer;
use shape::Shapes;

pub use item::{JsonFunction, item_field};

pub const KIND: Kind = Kind {
    name: "json",
    doc: "JSON Lines, or one array of objects; fields by path.",
    keys: KEYS,
    configure,
};

const KEYS: &[Key] = &[key(
    "each",
    Shape::Text,
    "The path of the array whose items are the records, such as \"Records\".",
)];

const ABSENCE: &str = "the record has no such field; list it in parser.optional to read it as null";

#[derive(Default)]
struct Json {
    /// Set if the keys are known, and so are names and not paths.
    keys: Option<Vec<String>>,
    /// The keys that lead to each document's array of records, if there is one.
    each: Vec<String>,
    subject: Subject,
    root: Node,
    /// The path of each column.
    paths: Vec<FieldPath>,
}

pub fn json_by_path() -> Box<dyn Format> {
    Box::new(Json::default())
}

/// What is read. Unless it is a record, a path's first step is a name for all of it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Subject {
    #[default]
    Record,
    Item,
    /// Of `json(..)`.
    Argument,
}

fn configure(section: &Section, _: &Settings) -> Box<dyn Format> {
    let mut json = Json::default();
    if let Some(text) = section.text("each") {
        let steps = path::parse(text.value).unwrap_or_else(|error| {
            text.error(error.to_string());
            Vec::new()
        });
        for step in steps {
            match step {
                PathSegment::Key(key) => json.each.push(key),
                PathSegment::Index(_) => {
                    text.error("`each` takes keys only\nit goes into every item of an array");
                }
            }
        }
    }
    Box::new(json)
}

/// Reads the `jsonl` parts of a job that has these columns.
pub fn job_output(columns: Vec<String>) -> Box<dyn Format> {
    Box::new(Json {
        keys: Some(columns),
        ..Json::default()
    })
}

impl Format for Json {
    fn names(&self) -> Option<Vec<String>> {
        self.keys.clone()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        let path = if self.has_nested_fields() {
            path.clone()
        } else {
            FieldPath(vec![PathSegment::Key(path.to_string())])
        };
        let column = self.paths.len();
        self.root.insert(&path.0, column);
        self.root.insert_dotted(&path.0, column);
        self.paths.push(path);
        Signature {
            kind: Type::TextOrList,
            ..bare_text().or_null()
        }
    }

    fn has_nested_fields(&self) -> bool {
        self.keys.is_none()
    }

    fn absence(&self) -> String {
        ABSENCE.into()
    }

    fn framer(&self, head: &[u8]) -> Option<Box<dyn Framer + '_>> {
        if !self.each.is_empty() || document::is_document(head) {
            Some(Box::new(DocumentFramer::new(&self.each)))
        } else if series::is_series(head) {
            Some(Box::new(SeriesFramer::default()))
        } else {
            None
        }
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}

impl Parser for &Json {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let parsed = self.read(batch);
        if parsed.rejected.is_empty() {
            return Ok(parsed);
        }
        Ok(self.read_joined_lines(batch, &parsed).unwrap_or(parsed))
    }
}

impl Json {
    /// Reads the batch again if a bad line has several objects, as where files with no last line
    /// end were joined. Each is then a row.
    #[cold]
    fn read_joined_lines<'a>(&self, batch: &Batch<'a>, first: &Parsed) -> Option<Parsed<'a>> {
        let mut rejected = first.rejected.iter().map(|(record, _)| *record).peekable();
        let mut objects = Vec::new();
        let mut records = Vec::new();
        for (record, &line) in (0..).zip(batch.records) {
            match rejected.next_if_eq(&record) {
                Some(_) => objects.extend(series::objects_in(line)),
                None => objects.push(line),
            }
            records.resize(objects.len(), record);
        }
        if objects.len() == batch.records.len() {
            return None;
        }
        let mut parsed = self.read(&Batch {
            records: batch.arena.alloc_slice_copy(&objects),
            ..*batch
        });
        for (row, _) in &mut parsed.rejected {
            *row = records[*row as usize];
        }
        parsed.rejected.dedup_by_key(|(record, _)| *record);
        parsed.records = Some(batch.arena.alloc_slice_copy(&records));
        Some(parsed)
    }

    fn read<'a>(&self, batch: &Batch<'a>) -> Parsed<'a> {
        let (text, [stops, not_digits]) = vectorized!(|isa| Marks::of(
            isa,
            batch,
            #[inline(always)]
            |window| [
                window.any_of(*b"\"\\") | window.at_most(0x1f),
                !window.within(b'0', b'9'),
            ]
        ));
        let mut reader = RecordReader {
            text,
            stops,
            not_digits,
            arena: batch.arena,
            grid: Grid::new(batch),
            mismatches: Vec::new(),
            row: 0,
            problem: None,
        };
        let named = match self.subject {
            Subject::Record => None,
            Subject::Item | Subject::Argument => self.root.members().next(),
        };
        let mut shapes = Shapes::default();
        for (row, record) in batch.records.iter().enumerate() {
            let start = offset_in(text, record);
            reader.text = &text[..start + record.len()];
            reader.row = row;
            match named {
                None => shapes.read(&mut reader, start, &self.root),
                Some(node) => reader.any_value(start, node),
            }
        }
        mismatch::finish_with_faults(reader.grid, reader.mismatches, self, batch)
    }
}
