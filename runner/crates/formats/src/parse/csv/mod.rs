//! RFC 4180, with columns by header name or by position.

mod cells;
mod dialect;
mod framing;
mod header;
mod headerless;
mod landmarks;
mod regular_rows;
mod sample;
mod scanner;
mod verdict;

use std::any::Any;

use mrrun_core::config::{Key, Section, Shape, key};
use mrrun_core::counters::PluginCounters;
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::delimited::FieldPosition;
use super::nulls::NullTexts;
use super::{Declared, Format, Framer, Kind, Parser, Settings, bare_text};
use dialect::Dialect;
use landmarks::Landmarks;

pub const KIND: Kind = Kind {
    name: "csv",
    doc: "RFC 4180; columns by header name, or by position.",
    keys: KEYS,
    configure,
};

const KEYS: &[Key] = &[
    key(
        "delimiter",
        Shape::Text,
        "Default: whichever of , ; tab and | gives the header, or without one the fields.",
    ),
    key(
        "quote",
        Shape::Text,
        "One character, or \"\" for none. Default: '\"'.",
    ),
    key(
        "escape",
        Shape::Text,
        "A character that makes the next quote, delimiter or line end ordinary. Default: none.",
    ),
    key(
        "header",
        Shape::Bool,
        "Whether each file names its columns. Default: true.",
    ),
    key(
        "fields",
        Shape::Named(&Shape::Whole),
        "Without a header: name = position, from 1, or from the end if negative.",
    ),
    key(
        "total_row",
        Shape::OneOf(&["reject", "skip", "keep"]),
        "What becomes of a closing row with a label such as Total. Default: reject.",
    ),
];

/// The likeliest first.
const USUAL_DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];

struct Csv {
    /// The ways in which a file may be written, the likeliest first.
    dialects: Vec<Dialect>,
    /// Set if files have no header.
    fields: Option<Declared<FieldPosition>>,
    columns: Vec<Named>,
    all_optional: bool,
    optional: Vec<String>,
    has_decimal_comma: bool,
    total_row: TotalRow,
    nulls: NullTexts,
}

/// What becomes of a closing row of totals.
#[derive(Clone, Copy, PartialEq)]
enum TotalRow {
    Reject,
    Skip,
    Keep,
}

struct Named {
    name: String,
    is_optional: bool,
}

/// How one file is written.
struct CsvLayout {
    dialect: Dialect,
    positions: Vec<FieldPosition>,
    /// The most cells that a row may fill.
    width: usize,
    /// A last row with fewer cells than this, and no line end, was cut off.
    usual_cells: usize,
    landmarks: Landmarks,
}

fn configure(section: &Section, settings: &Settings) -> Box<dyn Format> {
    let has_header = section.flag("header").unwrap_or(true);
    match (has_header, section.get("fields")) {
        (true, Some(_)) => section.error(
            "fields",
            "columns go by their header's names\nfor positions, set header = false",
        ),
        (false, None) => section.error(
            "header",
            "without a header, `fields` must give each name a position",
        ),
        _ => {}
    }
    let quote = quote(section);
    let has_decimal_comma = section
        .text("decimal")
        .is_some_and(|mark| mark.value == ",");
    let delimiters = delimiters(section, quote, has_header && has_decimal_comma);
    let escape = escape(section, quote);
    Box::new(Csv {
        nulls: NullTexts::of(section),
        dialects: delimiters
            .into_iter()
            .map(|text| Dialect {
                delimiter: text.into(),
                quote,
                escape,
                trim: settings.trim,
            })
            .collect(),
        fields: (!has_header).then(|| FieldPosition::declared_in(section)),
        columns: Vec::new(),
        all_optional: section.flag("optional") == Some(true),
        optional: section
            .texts("optional")
            .iter()
            .map(|name| name.value.into())
            .collect(),
        has_decimal_comma,
        total_row: match section.text("total_row").map(|choice| choice.value) {
            Some("skip") => TotalRow::Skip,
            Some("keep") => TotalRow::Keep,
            _ => TotalRow::Reject,
        },
    })
}

fn quote(section: &Section) -> Option<u8> {
    match section
        .text("quote")
        .map_or("\"", |quote| quote.value)
        .as_bytes()
    {
        [] => None,
        &[quote] if quote.is_ascii_punctuation() => Some(quote),
        _ => {
            section.error(
                "quote",
                "`quote` must be one ASCII punctuation mark, or \"\" for none",
            );
            None
        }
    }
}

/// `None` also for the quote itself, which is always escaped by writing it twice.
fn escape(section: &Section, quote: Option<u8>) -> Option<u8> {
    let text = section.text("escape")?;
    let delimiter = section.text("delimiter").map(|delimiter| delimiter.value);
    let problem = match *text.value.as_bytes() {
        [] => return None,
        [escape] if Some(escape) == quote => return None,
        [escape] if !escape.is_ascii_punctuation() => "`escape` must be an ASCII punctuation mark",
        [_] if delimiter.unwrap_or(",;|").contains(text.value) => {
            "`escape` must not be a delimiter"
        }
        [_] if delimiter.is_some_and(|delimiter| delimiter.len() > 1) => {
            "`escape` needs a delimiter of one ASCII character"
        }
        [escape] => return Some(escape),
        _ => "`escape` must be one character\nfor a backslash, write '\\' in single quotes",
    };
    text.error(problem);
    None
}

/// Those that a file may have, the likeliest first.
fn delimiters(section: &Section, quote: Option<u8>, prefers_semicolon: bool) -> Vec<String> {
    let texts = match section.text("delimiter").map(|text| text.value) {
        Some("\\t") => {
            section.error(
                "delimiter",
                "this is a backslash and a t\nfor a tab, use double quotes: \"\\t\"",
            );
            vec!["\t"]
        }
        Some(text)
            if text.is_empty()
                || text
                    .bytes()
                    .any(|byte| Some(byte) == quote || b"\r\n\0".contains(&byte)) =>
        {
            section.error(
                "delimiter",
                "the delimiter must not be empty, nor hold a line end or the quote",
            );
            vec![","]
        }
        Some(text) => vec![text],
        // The order decides for a file of one column.
        None if prefers_semicolon => vec![";", ",", "\t", "|"],
        None => USUAL_DELIMITERS.to_vec(),
    };
    texts.into_iter().map(String::from).collect()
}

impl Format for Csv {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.as_ref()?.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        if let Some(fields) = &mut self.fields {
            fields.request(path);
        }
        let name = path.to_string();
        self.columns.push(Named {
            is_optional: self.all_optional || self.optional.contains(&name),
            name,
        });
        if self.finds_nulls() {
            bare_text().or_null()
        } else {
            bare_text()
        }
    }

    /// Once escapes are undone, `\N` and `\\N` look alike.
    fn finds_nulls(&self) -> bool {
        self.dialects[0].escape.is_some()
    }

    fn let_files_lack_last_field(&mut self) -> bool {
        if let Some(column) = self.columns.last_mut() {
            column.is_optional = true;
        }
        self.fields.is_none()
    }

    fn absence(&self) -> String {
        match self.fields {
            Some(_) if self.dialects.len() > 1 => {
                "the row has too few cells (parser.delimiter)".into()
            }
            Some(_) => {
                let delimiter = String::from_utf8_lossy(&self.dialects[0].delimiter);
                format!("the row has too few cells when split at {delimiter:?} (parser.delimiter)")
            }
            None => "the row has fewer cells than the header".into(),
        }
    }

    fn has_binary_delimiter(&self) -> bool {
        self.dialects[0].delimiter.contains(&0x1a)
    }

    fn framer(&self, _: &[u8]) -> Option<Box<dyn Framer + '_>> {
        Some(Box::new(framing::RowFramer::new(self)))
    }

    fn delimiter_in(&self, context: &super::Context) -> Option<Vec<u8>> {
        let layout = context.downcast_ref::<CsvLayout>()?;
        Some(layout.dialect.delimiter.to_vec())
    }

    fn header_in<'c>(&self, context: &'c (dyn Any + Send + Sync)) -> &'c [String] {
        let layout = context.downcast_ref::<CsvLayout>();
        layout.map_or(&[], |layout| layout.landmarks.header())
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(cells::Cells::new(self.nulls.clone()))
    }
}
