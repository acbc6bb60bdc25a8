//! Fields by position, between a delimiter or runs of blanks.

use mrrun_core::config::{Key, Section, Shape, key, required};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, WINDOW, Window, for_each_piece, for_each_word, vectorized};
use mrrun_core::value::{Column, Values};
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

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

/// Leaves a mask one bit for the end of the record.
const REACH: usize = WINDOW - 1;

/// Up to this many steps from a record's ends, in all, masks beat splitting the whole record.
const MOST_NEAR_STEPS: usize = 24;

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

/// Where fields start and end within reach of one end of a record.
#[derive(Clone, Copy)]
struct Edges {
    starts: u64,
    ends: u64,
    /// Those that may belong to a field.
    blanks: u64,
}

impl Edges {
    #[inline(always)]
    fn around_byte(window: Window<impl Isa>, delimiter: u8) -> Self {
        let delimiters = window.equal(delimiter);
        Self {
            starts: delimiters << 1 | 1,
            ends: delimiters | (window.valid + 1),
            blanks: window.at_most(b' ') & !delimiters,
        }
    }

    #[inline(always)]
    fn of_words(window: Window<impl Isa>) -> Self {
        let letters = !blanks(window) & window.valid;
        Self {
            starts: letters & !(letters << 1),
            ends: !letters & letters << 1,
            blanks: 0,
        }
    }
}

#[inline(always)]
fn blanks(window: Window<impl Isa>) -> u64 {
    window.any_of(*b" \t")
}

/// Fills columns from one end of their records, and marks the rows in which a field is not wholly
/// within reach. Returns whether any field may have blanks to trim.
///
/// This is the hot loop of most jobs. Its shape keeps the masks in registers and bounds checks out.
#[inline(always)]
fn fill_from_end<'a, I: Isa, const COLUMNS: usize>(
    isa: I,
    (is_from_start, steps): (bool, [u32; COLUMNS]),
    edges: impl Fn(Window<I>) -> Edges,
    records: &[&'a [u8]],
    (columns, unsettled): ([&mut [&'a [u8]]; COLUMNS], &mut [bool]),
) -> bool {
    let (mut columns, unsettled) = (
        columns.map(|column| &mut column[..records.len()]),
        &mut unsettled[..records.len()],
    );
    let mut blank_edges = 0;
    let mut settle = |(row, column): (usize, usize),
                      part: &'a [u8],
                      blanks: u64,
                      start: usize,
                      end: usize,
                      is_whole: bool| {
        blank_edges |= blanks >> (start % WINDOW) | blanks >> (end.wrapping_sub(1) % WINDOW);
        match part.get(start..end).filter(|_| is_whole) {
            Some(field) => columns[column][row] = field,
            None => unsettled[row] = true,
        }
    };
    if is_from_start {
        for (row, record) in records.iter().enumerate() {
            let head = &record[..record.len().min(REACH)];
            let Edges {
                starts,
                ends,
                blanks,
            } = edges(isa.window(head));
            for (column, steps) in steps.into_iter().enumerate() {
                let (start, end) = (isa.nth_bit(starts, steps), isa.nth_bit(ends, steps));
                settle((row, column), head, blanks, start, end, end < REACH);
            }
        }
    } else {
        for (row, record) in records.iter().enumerate() {
            let tail = &record[record.len().saturating_sub(REACH)..];
            let Edges {
                starts,
                ends,
                blanks,
            } = edges(isa.window(tail));
            for (column, steps) in steps.into_iter().enumerate() {
                let n = starts.count_ones().wrapping_sub(steps + 1);
                let (start, end) = (isa.nth_bit(starts, n), isa.nth_bit(ends, n));
                settle(
                    (row, column),
                    tail,
                    blanks,
                    start,
                    end,
                    (start > 0) | (tail.len() == record.len()),
                );
            }
        }
    }
    blank_edges & 1 != 0
}

impl Delimited {
    fn is_near(&self) -> bool {
        let wanted = self.fields.requested.iter();
        let steps = wanted.map(|position| position.steps().saturating_add(2));
        steps.fold(0, usize::saturating_add) <= MOST_NEAR_STEPS
    }

    /// Fills all columns as far as the ends of their records allow. Two at one end share their
    /// masks.
    fn fill_near<'a>(
        &self,
        records: &[&'a [u8]],
        columns: &mut [&mut [&'a [u8]]],
        unsettled: &mut [bool],
    ) {
        let mut from_start = Vec::new();
        let mut from_end = Vec::new();
        for (column, position) in columns.iter_mut().zip(&self.fields.requested) {
            match *position {
                FieldPosition::FromStart(steps) => from_start.push((steps as u32, &mut **column)),
                FieldPosition::FromEnd(steps) => from_end.push((steps as u32, &mut **column)),
            }
        }
        for (is_from_start, mut side) in [(true, from_start), (false, from_end)] {
            while let Some((steps, column)) = side.pop() {
                match side.pop() {
                    Some((more, other)) => self.fill_columns(
                        (is_from_start, [steps, more]),
                        records,
                        [column, other],
                        unsettled,
                    ),
                    None => {
                        self.fill_columns((is_from_start, [steps]), records, [column], unsettled)
                    }
                }
            }
        }
    }

    #[inline(never)]
    fn fill_columns<'a, const COLUMNS: usize>(
        &self,
        places: (bool, [u32; COLUMNS]),
        records: &[&'a [u8]],
        mut columns: [&mut [&'a [u8]]; COLUMNS],
        unsettled: &mut [bool],
    ) {
        let targets = (columns.each_mut().map(|column| &mut **column), unsettled);
        let has_blanks = match self
            .delimiter
            .as_ref()
            .map(|delimiter| delimiter.as_bytes()[0])
        {
            Some(byte) => vectorized!(|isa| fill_from_end(
                isa,
                places,
                #[inline(always)]
                |window| Edges::around_byte(window, byte),
                records,
                targets
            )),
            None => vectorized!(|isa| fill_from_end(
                isa,
                places,
                #[inline(always)]
                #[expect(
                    clippy::redundant_closure,
                    reason = "the function's shim is not inlined"
                )]
                |window| Edges::of_words(window),
                records,
                targets
            )),
        };
        if has_blanks && self.trim {
            columns
                .into_iter()
                .flatten()
                .for_each(|field| *field = trim_blanks(field));
        }
    }

    #[inline(always)]
    fn split<'a>(&self, isa: impl Isa, batch: &Batch<'a>) -> Vec<Column<'a>> {
        let Batch { records, arena, .. } = *batch;
        let wanted = &self.fields.requested;
        let mut columns: Vec<_> = wanted
            .iter()
            .map(|_| arena.alloc_slice_fill_copy(records.len(), &[][..]))
            .collect();
        let unsettled = arena.alloc_slice_fill_copy(records.len(), false);
        if self.is_near()
            && self
                .delimiter
                .as_ref()
                .is_none_or(|delimiter| delimiter.len() == 1)
        {
            self.fill_near(records, &mut columns, unsettled);
        } else {
            unsettled.fill(true);
        }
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
        if (format.is_near() && !are_short) || !self.tables.is_due() {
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
///
/// If one loop did both, the compiler would merge their masks a byte at a time.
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
