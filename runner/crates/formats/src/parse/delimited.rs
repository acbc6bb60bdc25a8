//! Fields by position, between a delimiter or runs of blanks.

use mrrun_core::config::{Key, Section, Shape, key, required};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, for_each_piece, for_each_word, vectorized};
use mrrun_core::value::{Column, Values};
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::near_fields::{RecordEnds, are_near, blanks};
use super::table::TableFinder;
use super::{Batch, Declared, Format, Kind, Parsed, Parser, Settings, bare_text, trim_blanks};

pub const KIND: Kind = Kind {
    name: "delimited",
    doc: "Fields by position, with no quoting.",
    keys: KEYS,
    configure,
};

const KEYS: &[Key] = &[
    key(
        "delimiter",
        Shape::Text,
        "Any text. Default: runs of spaces and tabs.",
    ),
    required(
        "fields",
        Shape::Named(&Shape::Whole),
        "name = position, from 1, or from the end if negative.",
    ),
];

/// With up to this many bytes of a record for each wanted field, splitting all of it beats masks.
const SHORT_RECORD_BYTES: usize = 48;

/// Counted from 0.
#[derive(Clone, Copy)]
pub(super) enum FieldPosition {
    FromStart(usize),
    FromEnd(usize),
}

impl FieldPosition {
    /// From a job's spelling: from 1, or from the end if negative.
    pub(super) fn new(position: i64) -> Self {
        let steps = position.unsigned_abs().saturating_sub(1) as usize;
        if position < 0 {
            Self::FromEnd(steps)
        } else {
            Self::FromStart(steps)
        }
    }

    /// How many things stand between it and its end.
    pub(super) fn steps(self) -> usize {
        let (Self::FromStart(steps) | Self::FromEnd(steps)) = self;
        steps
    }

    /// The place among `count` things; at least `count` if there is none.
    #[inline(always)]
    pub(super) fn index(self, count: usize) -> usize {
        match self {
            Self::FromStart(steps) => steps,
            Self::FromEnd(steps) => count.wrapping_sub(steps).wrapping_sub(1),
        }
    }

    pub(super) fn declared_in(section: &Section) -> Declared<Self> {
        Declared::new(section.section("fields").entries().map(|(name, item)| {
            let position = item.whole().unwrap_or(1);
            if position == 0 {
                item.error("positions start at 1; negative ones count from the end");
            }
            (name, Self::new(position))
        }))
    }

    #[inline(always)]
    pub(super) fn pick<T: Copy>(self, fields: &[T]) -> Option<T> {
        match self {
            Self::FromStart(steps) => fields.get(steps).copied(),
            Self::FromEnd(steps) => fields.iter().nth_back(steps).copied(),
        }
    }
}

struct Delimited {
    delimiter: Option<String>,
    fields: Declared<FieldPosition>,
    trim: bool,
}

fn configure(section: &Section, settings: &Settings) -> Box<dyn Format> {
    let delimiter = section.text("delimiter").map(|text| text.value.to_string());
    match delimiter.as_deref() {
        Some("") => section.error(
            "delimiter",
            "the delimiter is empty\nleave it out to split at runs of spaces and tabs",
        ),
        Some("\\t") => section.error(
            "delimiter",
            "this is a backslash and a t\nfor a tab, use double quotes: \"\\t\"",
        ),
        _ => {}
    }
    Box::new(Delimited {
        delimiter,
        fields: FieldPosition::declared_in(section),
        trim: settings.trim,
    })
}

impl Format for Delimited {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        self.fields.request(path);
        bare_text()
    }

    fn absence(&self) -> String {
        let delimiter = self
            .delimiter
            .as_ref()
            .map_or("spaces and tabs".into(), |text| format!("{text:?}"));
        format!("the record has too few fields when split at {delimiter} (parser.delimiter)")
    }

    fn has_binary_delimiter(&self) -> bool {
        self.delimiter
            .as_ref()
            .is_some_and(|delimiter| delimiter.contains(['\0', '\x1a']))
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(Splitter {
            format: self,
            tables: TableFinder::default(),
        })
    }
}

impl Delimited {
    /// The columns as far as the ends of their records allow. Marks the other rows.
    fn near_columns<'a>(
        &self,
        batch: &Batch<'a>,
        unsettled: &mut [bool],
    ) -> Vec<&'a mut [&'a [u8]]> {
        let Batch { records, arena, .. } = *batch;
        let wanted = &self.fields.requested;
        let delimiter = self.delimiter.as_ref().map(String::as_bytes);
        if !are_near(wanted) || delimiter.is_some_and(|delimiter| delimiter.len() > 1) {
            unsettled.fill(true);
            let empty = |_| arena.alloc_slice_fill_copy(records.len(), &[][..]);
            return wanted.iter().map(empty).collect();
        }
        let delimiter = delimiter.map(|delimiter| delimiter[0]);
        let mut heads = None;
        let mut tails = None;
        let column = |&position: &FieldPosition| {
            let ends = match position {
                FieldPosition::FromStart(_) => &mut heads,
                FieldPosition::FromEnd(_) => &mut tails,
            };
            let ends =
                ends.get_or_insert_with(|| RecordEnds::new(position, delimiter, records, arena));
            let fields = ends.column(position, unsettled, arena);
            if self.trim && ends.has_blanks {
                fields
                    .iter_mut()
                    .for_each(|field| *field = trim_blanks(field));
            }
            fields
        };
        wanted.iter().map(column).collect()
    }

    #[inline(always)]
    fn split<'a>(&self, isa: impl Isa, batch: &Batch<'a>) -> Vec<Column<'a>> {
        let Batch { records, arena, .. } = *batch;
        let wanted = &self.fields.requested;
        let unsettled = arena.alloc_slice_fill_copy(records.len(), false);
        let mut columns = self.near_columns(batch, unsettled);
        let mut gaps: Vec<Option<&mut [_]>> = wanted.iter().map(|_| None).collect();
        let mut fields = Vec::new();
        let unsettled = if bytemuck::cast_slice::<_, u8>(unsettled).contains(&1) {
            &*unsettled
        } else {
            &[]
        };
        for (row, (record, &is_unsettled)) in records.iter().zip(unsettled).enumerate() {
            if !is_unsettled {
                continue;
            }
            fields.clear();
            match &self.delimiter {
                Some(delimiter) => for_each_piece(isa, record, delimiter.as_bytes(), |field| {
                    fields.push(field)
                }),
                None => for_each_word(isa, record, blanks, |start, end| {
                    fields.push(&record[start..end])
                }),
            }
            for (index, position) in wanted.iter().enumerate() {
                match position.pick(&fields) {
                    Some(field) => {
                        columns[index][row] = if self.trim { trim_blanks(field) } else { field }
                    }
                    None => {
                        let gaps = gaps[index].get_or_insert_with(|| {
                            arena.alloc_slice_fill_copy(records.len(), None)
                        });
                        gaps[row] = Some(batch.absent[index]);
                    }
                }
            }
        }
        let column = |(texts, gaps): (&'a mut [_], Option<&'a mut [_]>)| Column {
            values: Values::Text(texts),
            gaps: gaps.map(|gaps| &*gaps),
        };
        columns.into_iter().zip(gaps).map(column).collect()
    }
}

struct Splitter<'f> {
    format: &'f Delimited,
    tables: TableFinder,
}

impl Parser for Splitter<'_> {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let columns = match self.split_as_table(batch) {
            Some(columns) => columns,
            None => vectorized!(|isa| self.format.split(isa, batch)),
        };
        Ok(Parsed::one_row_each(columns))
    }
}

impl Splitter<'_> {
    /// `None` unless all records have the same number of fields, and this way is the faster.
    fn split_as_table<'a>(&mut self, batch: &Batch<'a>) -> Option<Vec<Column<'a>>> {
        let format = self.format;
        let wanted = &format.fields.requested;
        let delimiter = match format.delimiter.as_ref().map(String::as_bytes) {
            None => None,
            Some(&[byte]) if !matches!(byte, b'\n' | b'\r') => Some(byte),
            Some(_) => return None,
        };
        let text = batch.span();
        let are_short = text.len() <= SHORT_RECORD_BYTES * wanted.len() * batch.records.len();
        if (are_near(wanted) && !are_short) || !self.tables.is_due() {
            return None;
        }
        let line_breaks = match delimiter {
            Some(byte) => vectorized!(|isa| scan_fields(isa, byte, text, &mut self.tables)),
            None => vectorized!(|isa| scan_words(isa, text, &mut self.tables))?,
        };
        let table = self.tables.table(batch)?;
        // A record of several lines has line breaks that separate nothing.
        if !table.has_line_breaks(line_breaks) {
            return None;
        }
        // An empty record would pass for one word.
        if delimiter.is_none() && table.cells == 1 {
            return None;
        }
        let column = |(position, &absent): (&FieldPosition, _)| {
            let index = position.index(table.cells);
            if index >= table.cells {
                return batch.gap_column(absent);
            }
            if format.trim && table.needs_cleaning {
                table.column_with(index, batch.arena, trim_blanks)
            } else {
                table.column(index, batch.arena)
            }
        };
        Some(wanted.iter().zip(batch.absent).map(column).collect())
    }
}

/// Returns how many line breaks there are.
#[inline(always)]
fn scan_fields(isa: impl Isa, delimiter: u8, text: &[u8], tables: &mut TableFinder) -> usize {
    let mut line_breaks = 0;
    tables.scan(
        isa,
        text,
        #[inline(always)]
        |window| {
            let breaks = window.line_breaks();
            line_breaks += breaks.count_ones() as usize;
            breaks | window.equal(delimiter)
        },
    );
    line_breaks
}

/// As `scan_fields`, but `None` unless each blank stands alone between two words.
#[inline(always)]
fn scan_words(isa: impl Isa, text: &[u8], tables: &mut TableFinder) -> Option<usize> {
    let mut line_breaks = 0;
    let mut loose_blanks = 0;
    let mut after_separator = 1;
    let mut after_blank = 0;
    tables.scan(
        isa,
        text,
        #[inline(always)]
        |window| {
            let breaks = window.line_breaks();
            line_breaks += breaks.count_ones() as usize;
            let blanks = blanks(window);
            let separators = breaks | blanks;
            loose_blanks |= blanks & (separators << 1 | after_separator);
            loose_blanks |= breaks & (blanks << 1 | after_blank);
            after_separator = separators >> 63;
            after_blank = blanks >> 63;
            separators
        },
    );
    let ends_in_blank = matches!(text.last(), Some(b' ' | b'\t'));
    (loose_blanks == 0 && !ends_in_blank).then_some(line_breaks)
}
