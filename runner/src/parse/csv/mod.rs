//! RFC 4180, with columns by header name or by position.

mod dialect;
mod framing;
mod header;

use dialect::{Dialect, Flaw};

use super::delimited::Position;
use super::grid::Grid;
use super::{Batch, Declared, Format, Framer, Kind, Parsed, Parser, Settings, bare_text};
use crate::error::Result;
use crate::expr::Signature;
use crate::expr::syntax::FieldPath;
use crate::job::Section;
use crate::job::keys::{Key, Shape, key};
use crate::simd::{Isa, WINDOW, same_bytes, vectorized};

pub const KIND: Kind =
    Kind { name: "csv", doc: "RFC 4180; columns by header name, or by position.", keys: KEYS, configure };

const KEYS: &[Key] = &[
    key("delimiter", Shape::Text, "Default: whichever of , ; tab and | gives the header; a comma if there is none."),
    key("quote", Shape::Text, "One character, or \"\" for none. Default: '\"'."),
    key("header", Shape::Bool, "Whether each file names its columns. Default: true."),
    key(
        "fields",
        Shape::Named(&Shape::Whole),
        "Without a header: name = position, from 1, or from the end if negative.",
    ),
];

struct Csv {
    /// The ways in which a file may be written, the likeliest first.
    dialects: Vec<Dialect>,
    /// Set if files have no header.
    fields: Option<Declared<Position>>,
    columns: Vec<Named>,
    all_optional: bool,
    optional: Vec<String>,
}

struct Named {
    name: String,
    is_optional: bool,
}

/// How one file is written.
struct Layout {
    dialect: Dialect,
    positions: Vec<Position>,
    /// The most cells that a row may fill.
    width: usize,
    /// A line end if no row is to be taken for the header.
    header: Vec<u8>,
}

fn configure(section: &Section, settings: &Settings) -> Box<dyn Format> {
    let has_header = section.flag("header").unwrap_or(true);
    match (has_header, section.get("fields")) {
        (true, Some(_)) => {
            section.error("fields", "columns go by their header's names\nfor positions, set header = false")
        }
        (false, None) => section.error("header", "without a header, `fields` must give each name a position"),
        _ => {}
    }
    let quote = match section.text("quote").map_or("\"", |quote| quote.value).as_bytes() {
        [] => None,
        &[quote] if quote.is_ascii_punctuation() => Some(quote),
        _ => {
            section.error("quote", "`quote` must be one ASCII punctuation mark, or \"\" for none");
            None
        }
    };
    let has_decimal_comma = section.text("decimal").is_some_and(|mark| mark.value == ",");
    let delimiters = match section.text("delimiter").map(|text| text.value) {
        Some("\\t") => {
            section.error("delimiter", "this is a backslash and a t\nfor a tab, use double quotes: \"\\t\"");
            vec!["\t"]
        }
        Some(text) if text.is_empty() || text.bytes().any(|byte| Some(byte) == quote || b"\r\n\0".contains(&byte)) => {
            section.error("delimiter", "the delimiter must not be empty, nor hold a line end or the quote");
            vec![","]
        }
        Some(text) => vec![text],
        // The order decides for a file of one column.
        None if has_header && has_decimal_comma => vec![";", ",", "\t", "|"],
        None => vec![",", ";", "\t", "|"],
    };
    Box::new(Csv {
        dialects: delimiters
            .iter()
            .map(|&text| Dialect { delimiter: text.into(), quote, trim: settings.trim })
            .collect(),
        fields: (!has_header).then(|| Position::declared_in(section)),
        columns: Vec::new(),
        all_optional: section.flag("optional") == Some(true),
        optional: section.texts("optional").iter().map(|name| name.value.into()).collect(),
    })
}

impl Csv {
    fn fixed_layout(&self) -> Option<Layout> {
        let positions = self.fields.as_ref()?.requested.clone();
        Some(Layout { dialect: self.dialects[0].clone(), positions, width: usize::MAX, header: b"\n".to_vec() })
    }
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
        self.columns.push(Named { is_optional: self.all_optional || self.optional.contains(&name), name });
        bare_text()
    }

    fn absence(&self) -> String {
        match self.fields {
            Some(_) => {
                let delimiter = String::from_utf8_lossy(&self.dialects[0].delimiter);
                format!("the row has too few cells when split at {delimiter:?} (parser.delimiter)")
            }
            None => "the row has fewer cells than the header".into(),
        }
    }

    fn framer(&self, _: &[u8]) -> Option<Box<dyn Framer + '_>> {
        Some(Box::new(framing::RowFramer::new(self)))
    }

    fn parser(&self) -> Box<dyn Parser + '_> {
        Box::new(Cells { ends: vec![0; 2 * WINDOW] })
    }
}

struct Cells {
    /// Where each cell of the current row ends. Always longer than that needs.
    ends: Vec<u32>,
}

impl Parser for Cells {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let mut grid = Grid::new(batch);
        if let Some(layout) = batch.context.and_then(|context| context.downcast_ref()) {
            vectorized!(|isa| self.fill(isa, layout, batch, &mut grid));
        }
        Ok(grid.finish(batch))
    }
}

impl Cells {
    /// The number of cells, and whether a quote is doubled; `None` if masks are not enough.
    #[inline(always)]
    fn split_regular(&mut self, isa: impl Isa, mut scanner: dialect::Scanner, row: &[u8]) -> Option<(usize, bool)> {
        let (mut at, mut count, mut irregular) = (0, 0, 0);
        loop {
            if self.ends.len() <= count + WINDOW {
                self.ends.resize(2 * (count + WINDOW), 0);
            }
            let scanned = scanner.scan(isa.window(&row[at..]), 0);
            let mut found = scanned.delimiters;
            // Writing eight at a time, needed or not, keeps this loop's count predictable.
            for eight in self.ends[count..count + WINDOW].as_chunks_mut::<8>().0 {
                for end in eight {
                    *end = at as u32 + found.trailing_zeros();
                    found &= found.wrapping_sub(1);
                }
                if found == 0 {
                    break;
                }
            }
            count += scanned.delimiters.count_ones() as usize;
            (at, irregular) = (at + WINDOW, irregular | scanned.irregular);
            if at >= row.len() {
                self.ends[count] = row.len() as u32;
                return (irregular | scanner.open == 0).then_some((count + 1, scanner.doubled != 0));
            }
        }
    }

    fn split_fully(&mut self, dialect: &Dialect, row: &[u8]) -> Result<(usize, bool), &'static str> {
        self.ends.clear();
        let read = vectorized!(|isa| dialect.row(isa, row, true, |end| self.ends.push(end as u32)));
        match read.ok().and_then(|row| row.flaw) {
            None => Ok((self.ends.len(), true)),
            Some(Flaw::Unclosed(_)) => Err("a quote opens a cell and is never closed (parser.quote)"),
            Some(Flaw::TextAfterQuote) => Err("text follows a closing quote; within quotes, a quote is written twice"),
        }
    }

    #[inline(always)]
    fn fill<'a>(&mut self, isa: impl Isa, layout: &Layout, batch: &Batch<'a>, grid: &mut Grid<'a>) {
        let Layout { dialect, positions, width, header } = layout;
        let (scanner, gap) = (dialect.scanner(), dialect.delimiter.len());
        for (row, &record) in batch.records.iter().enumerate() {
            let regular = match scanner {
                Some(scanner) => self.split_regular(isa, scanner, record),
                None => None,
            };
            let (count, is_doubled) = match regular.ok_or(()).or_else(|()| self.split_fully(dialect, record)) {
                Ok(split) => split,
                Err(reason) => {
                    grid.reject(row, reason);
                    continue;
                }
            };
            let ends = &self.ends[..count];
            if count > *width && !dialect.is_blank(&record[ends[width - 1] as usize..]) {
                let reason = format!("the row has {count} cells, and the header has {width}");
                grid.reject(row, batch.arena.alloc_str(&reason));
                continue;
            }
            if same_bytes(record, header) {
                grid.reject(row, "the row repeats the header");
                continue;
            }
            for (column, position) in positions.iter().enumerate() {
                let index = position.index(count);
                if let Some(&end) = ends.get(index) {
                    let start = ends.get(index.wrapping_sub(1)).map_or(0, |&before| before as usize + gap);
                    grid.set(row, column, dialect.value(&record[start..end as usize], is_doubled, batch.arena));
                }
            }
        }
    }
}
