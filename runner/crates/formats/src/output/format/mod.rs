//! The formats that parts are written in. A new one is a file here and a row in `FORMATS`.

mod cells;
mod csv;
mod jsonl;
mod parquet;
mod sequence;
mod text;
mod xlsx;

use std::io;
use std::path::Path;

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::error::Result;
use mrrun_core::simd::RowJoiner;
use mrrun_core::value::{Column, Type, Value};

use crate::hadoop::sequence::SequenceLayout;

static FORMATS: &[&FileFormat] = &[
    &text::FORMAT,
    &csv::FORMAT,
    &jsonl::FORMAT,
    &xlsx::FORMAT,
    &parquet::FORMAT,
    &sequence::FORMAT,
];

/// Turns rows into a file: a header, then batches of rows, then an end.
///
/// Batches are encoded on all threads and in any order, and are put in order afterwards. So an
/// encoder keeps no state, and what needs the whole file is left to `finish`.
pub trait Encoder: Sync {
    /// What each part starts with.
    fn header(&self, _layout: &Layout) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// `columns` are those of `layout`, each with `rows` values.
    fn encode<'a>(
        &self,
        layout: &Layout,
        columns: &[Column<'a>],
        rows: usize,
        arena: &'a Bump,
    ) -> Result<FormattedBatch<'a>>;

    /// What a part holds for a chunk of whole rows.
    fn wrap_chunk(&self, _layout: &Layout, rows: Vec<u8>, _is_first: bool) -> io::Result<Vec<u8>> {
        Ok(rows)
    }

    /// Refuses a part that has grown to more rows than the format holds.
    fn check_row_count(&self, _rows: u64) -> Result<()> {
        Ok(())
    }

    /// Completes the file at `path`, which holds the header and all rows.
    fn finish(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
}

/// A value of `output.format`.
pub struct FileFormat {
    pub name: &'static str,
    /// With its dot, if there is one.
    pub extension: &'static str,
    /// `None` if the format has no use for `output.separator`.
    pub usual_separator: Option<&'static str>,
    /// What a separator may not hold.
    pub reserved: &'static [char],
    /// Whether readers find a column by its name, so that no two may share one.
    pub needs_unique_names: bool,
    /// Whether a list stays apart from text, and another job can read the columns with no parser.
    pub keeps_types: bool,
    /// Whether a row of nulls or empty texts is what a reader takes for a blank line.
    pub has_blank_rows: bool,
    /// Whether the rows are packed up. Such a file is not text, and is compressed already.
    pub is_container: bool,
    pub encoder: &'static dyn Encoder,
}

impl FileFormat {
    pub const TEXT: &'static Self = &text::FORMAT;
    pub const JSONL: &'static Self = &jsonl::FORMAT;
    pub const PARQUET: &'static Self = &parquet::FORMAT;

    /// The values of `output.format`.
    pub fn names() -> Vec<&'static str> {
        FORMATS.iter().map(|format| format.name).collect()
    }

    /// Whether another job knows the fields of such parts.
    pub fn needs_no_parser(&self) -> bool {
        self.keeps_types || self.is_sequence()
    }

    pub fn is_sequence(&self) -> bool {
        self.name == sequence::FORMAT.name
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().copied().find(|format| format.name == name)
    }
}

/// How one output's rows are written.
pub struct Layout {
    pub format: &'static FileFormat,
    /// Never empty.
    pub separator: String,
    pub zone: TimeZone,
    pub columns: Vec<(String, Type)>,
    /// Only for the format `sequence`.
    pub sequence: SequenceLayout,
}

impl Layout {
    /// What each part starts with.
    pub fn header(&self) -> Result<Vec<u8>> {
        self.format.encoder.header(self)
    }

    pub fn encode<'a>(
        &self,
        columns: &[Column<'a>],
        rows: usize,
        arena: &'a Bump,
    ) -> Result<FormattedBatch<'a>> {
        self.format.encoder.encode(self, columns, rows, arena)
    }

    fn row_of_names(&self) -> Result<Vec<u8>> {
        let arena = Bump::new();
        let names = self
            .columns
            .iter()
            .map(|(name, _)| Column::repeat(Value::Text(name.as_bytes()), 1, &arena));
        let names: Vec<Column> = names.collect();
        let mut row = Vec::new();
        self.encode(&names, 1, &arena)?.write(0..1, &mut row);
        Ok(row)
    }
}

/// A batch as the format spells it, a column at a time. Putting rows together is then only copying.
pub struct FormattedBatch<'a> {
    /// What stands before each column, and after the last.
    separators: Vec<&'a [u8]>,
    columns: Vec<&'a [&'a [u8]]>,
}

impl<'a> FormattedBatch<'a> {
    /// Lines with `separator` between their cells.
    fn lines(columns: Vec<&'a [&'a [u8]]>, separator: &str, arena: &'a Bump) -> Self {
        let mut separators: Vec<&[u8]> =
            vec![arena.alloc_slice_copy(separator.as_bytes()); columns.len()];
        if let Some(first) = separators.first_mut() {
            *first = b"";
        }
        separators.push(b"\n");
        Self {
            separators,
            columns,
        }
    }

    fn joiner(&self) -> RowJoiner<'_> {
        RowJoiner {
            separators: &self.separators,
            columns: &self.columns,
        }
    }

    /// The bytes that these rows take.
    pub fn length(&self, rows: impl ExactSizeIterator<Item = usize> + Clone) -> usize {
        self.joiner().length(rows)
    }

    /// Appends these rows, and returns their length.
    pub fn write(
        &self,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        out: &mut Vec<u8>,
    ) -> usize {
        let start = out.len();
        let length = self.length(rows.clone());
        out.resize(start + length + RowJoiner::SLACK, 0);
        self.joiner().write(rows, &mut out[start..], |_, _| {});
        out.truncate(start + length);
        length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A part of one row, with the columns `a` and `b`.
    fn part(format: &str, separator: &str, cells: [&[u8]; 2]) -> Result<String> {
        let layout = Layout {
            format: FileFormat::named(format).unwrap(),
            separator: separator.into(),
            zone: TimeZone::UTC,
            sequence: SequenceLayout::default(),
            columns: vec![("a".into(), Type::Text), ("b".into(), Type::Text)],
        };
        let arena = Bump::new();
        let columns = cells.map(|cell| Column::repeat(Value::Text(cell), 1, &arena));
        let mut out = layout.header()?;
        layout.encode(&columns, 1, &arena)?.write(0..1, &mut out);
        Ok(String::from_utf8_lossy(&out).into())
    }

    #[test]
    fn text_escapes_a_separator_in_all_columns_but_the_last() {
        assert_eq!(
            part("text", "\t", [b"x\ty\n", b"x\ty\r"]).unwrap(),
            "x\\ty\\n\tx\ty\\r\n"
        );
        assert_eq!(part("text", "::", [b"x::y:", b""]).unwrap(), "x\\::y:::\n");
    }

    #[test]
    fn csv_quotes_what_a_reader_would_change() {
        assert_eq!(
            part("csv", ";", [b"x;\"y\"", b""]).unwrap(),
            "a;b\n\"x;\"\"y\"\"\";\"\"\n"
        );
        assert_eq!(
            part("csv", ";", [b"x,y", b" z"]).unwrap(),
            "a;b\nx,y;\" z\"\n"
        );
    }

    #[test]
    fn formats_that_need_utf8_refuse_other_bytes() {
        assert_eq!(
            part("jsonl", "\t", [b"\"", b"y"]).unwrap(),
            "{\"a\":\"\\\"\",\"b\":\"y\"}\n"
        );
        for format in ["jsonl", "xlsx"] {
            let error = part(format, "\t", [b"\xff", b""]).unwrap_err();
            assert!(error.to_string().contains("not UTF-8"), "{error}");
        }
    }
}
