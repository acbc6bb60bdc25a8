//! Workbooks of one sheet. Rows are written as any other format's are, on all threads, and zipped
//! at the end.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use bumpalo::Bump;
use jiff::civil::{self, DateTime};
use jiff::tz::TimeZone;
use memchr::memmem;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, Decimal, Value, excerpt};
use zip::write::SimpleFileOptions;

use super::{Encoder, FileFormat, FormattedBatch, Layout, cells};
use crate::output::error::WriteError;

pub const FORMAT: FileFormat = FileFormat {
    name: "xlsx",
    extension: ".xlsx",
    usual_separator: None,
    reserved: &[],
    needs_unique_names: false,
    keeps_types: false,
    has_blank_rows: false,
    is_container: true,
    encoder: &Workbook,
};

/// A sheet's rows, less the header.
const MAX_ROWS: u64 = 1_048_575;
/// A cell's length, in UTF-16 code units.
const MAX_CELL_UNITS: usize = 32_767;
/// A little below 4 GiB, from where a zip entry needs the 64-bit format.
const LARGE_SHEET_BYTES: u64 = 4_000_000_000;
/// Quick, as one thread zips the whole sheet.
const ZIP_LEVEL: i64 = 2;

/// The day 0 of a sheet's dates.
const EPOCH: DateTime = civil::datetime(1899, 12, 30, 0, 0, 0, 0);
/// Excel takes 1900 for a leap year, so programs disagree on the dates before this.
const FIRST_DATE: DateTime = civil::datetime(1900, 3, 1, 0, 0, 0, 0);
const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;
/// How such cells start. The numbers count in the `cellXfs` of the styles.
const DATE_CELL: &str = r#"<c s="1">"#;
const TIME_CELL: &str = r#"<c s="2">"#;

/// How much of a sheet's start decides the widths of its columns.
const MEASURED_BYTES: u64 = 1 << 20;
/// In characters.
const MIN_WIDTH: usize = 6;
const MAX_WIDTH: usize = 60;
const MARGIN: usize = 2;

const SHEET_START: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">
<sheetViews><sheetView workbookViewId="0">
<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>
</sheetView></sheetViews>"#;
const SHEET_END: &str = "</sheetData></worksheet>";

const PACKAGE: [(&str, &str); 5] = [
    (
        "[Content_Types].xml",
        r#"<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Override PartName="/xl/workbook.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"/>
<Override PartName="/xl/worksheets/sheet1.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"/>
<Override PartName="/xl/styles.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.styles+xml"/>
</Types>"#,
    ),
    (
        "_rels/.rels",
        r#"<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
<Relationship Id="rId1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument" Target="xl/workbook.xml"/>
</Relationships>"#,
    ),
    (
        "xl/workbook.xml",
        r#"<workbook xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main" xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships">
<bookViews><workbookView/></bookViews>
<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets>
</workbook>"#,
    ),
    (
        "xl/_rels/workbook.xml.rels",
        r#"<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
<Relationship Id="rId1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet" Target="worksheets/sheet1.xml"/>
<Relationship Id="rId2" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/styles" Target="styles.xml"/>
</Relationships>"#,
    ),
    (
        "xl/styles.xml",
        r#"<styleSheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">
<numFmts count="2"><numFmt numFmtId="164" formatCode="yyyy\-mm\-dd"/><numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/></numFmts>
<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>
<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>
<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>
<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
<cellXfs count="3">
<xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>
<xf numFmtId="164" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
<xf numFmtId="165" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
</cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
</styleSheet>"#,
    ),
];

struct Workbook;

impl Encoder for Workbook {
    fn header(&self, layout: &Layout) -> Result<Vec<u8>> {
        layout.row_of_names()
    }

    fn encode<'a>(
        &self,
        layout: &Layout,
        columns: &[Column<'a>],
        rows: usize,
        arena: &'a Bump,
    ) -> Result<FormattedBatch<'a>> {
        let whole_rows = cells::build(rows, arena, |row, out| {
            write_row(columns, row, &layout.zone, out)
        })?;
        Ok(FormattedBatch {
            separators: Vec::new(),
            columns: vec![whole_rows],
        })
    }

    fn check_row_count(&self, rows: u64) -> Result<()> {
        if rows > MAX_ROWS {
            return Err(WriteError::TooManyRows {
                limit: MAX_ROWS,
                place: "an xlsx sheet",
            }
            .into());
        }
        Ok(())
    }

    fn finish(&self, path: &Path) -> io::Result<()> {
        package(path)
    }
}

fn write_row(columns: &[Column], row: usize, zone: &TimeZone, out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(b"<row>");
    for column in columns {
        match column.get(row) {
            Err(_) => out.extend_from_slice(b"<c/>"),
            Ok(Value::Text(text)) => write_text(text, out)?,
            Ok(Value::Bool(truth)) => out.extend_from_slice(if truth {
                b"<c t=\"b\"><v>1</v></c>"
            } else {
                b"<c t=\"b\"><v>0</v></c>"
            }),
            Ok(value) if is_sheet_number(value) => {
                out.extend_from_slice(b"<c><v>");
                value.write(zone, out);
                out.extend_from_slice(b"</v></c>");
            }
            Ok(value) => match as_sheet_date(value, zone) {
                Some((start, days)) => out.extend(format!("{start}<v>{days}</v></c>").bytes()),
                None => {
                    let mut text = Vec::new();
                    value.write(zone, &mut text);
                    write_text(&text, out)?;
                }
            },
        }
    }
    out.extend_from_slice(b"</row>");
    Ok(())
}

/// The start of the cell and its count of days, unless a sheet would change the value. A sheet has
/// no zones, so a time is the job's clock time.
fn as_sheet_date(value: Value, zone: &TimeZone) -> Option<(&'static str, f64)> {
    let (start, clock) = match value {
        Value::Date(date) => (DATE_CELL, date.into()),
        Value::Time(instant) => (TIME_CELL, zone.to_datetime(instant)),
        _ => return None,
    };
    if clock < FIRST_DATE || clock.microsecond() != 0 || clock.nanosecond() != 0 {
        return None;
    }
    let milliseconds = clock.duration_since(EPOCH).as_millis();
    Some((start, milliseconds as f64 / MILLISECONDS_PER_DAY))
}

/// A spreadsheet keeps 15 digits, so a longer number is written as text.
fn is_sheet_number(value: Value) -> bool {
    match value {
        Value::Number(number) => number.normalized().units.abs() < Decimal::power_of_ten(15),
        other => matches!(other, Value::Float(_)),
    }
}

fn write_text(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let text = cells::as_utf8(text)?;
    if text.len() > MAX_CELL_UNITS && text.encode_utf16().count() > MAX_CELL_UNITS {
        let start = excerpt(text.as_bytes(), 40);
        return Err(WriteError::TextTooLong {
            start,
            limit: MAX_CELL_UNITS,
            place: "an xlsx cell",
        }
        .into());
    }
    out.extend_from_slice(br#"<c t="inlineStr"><is><t xml:space="preserve">"#);
    for (at, character) in text.char_indices() {
        // `_xHHHH_` is the format's own escape, for what XML cannot hold.
        let looks_escaped = || matches!(&text.as_bytes()[at..], [_, b'x', _, _, _, _, b'_', ..]);
        match character {
            '&' => out.extend_from_slice(b"&amp;"),
            '<' => out.extend_from_slice(b"&lt;"),
            '>' => out.extend_from_slice(b"&gt;"),
            '\r' => out.extend_from_slice(b"&#13;"),
            '_' if looks_escaped() => out.extend_from_slice(b"_x005F_"),
            '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}' => {
                out.extend(format!("_x{:04X}_", character as u32).bytes())
            }
            _ => out.extend_from_slice(&text.as_bytes()[at..at + character.len_utf8()]),
        }
    }
    out.extend_from_slice(b"</t></is></c>");
    Ok(())
}

/// The `cols` element that suits these rows, of which the last may be cut off.
fn column_widths(rows: &[u8]) -> String {
    let end = memmem::rfind(rows, b"</row>").unwrap_or(rows.len());
    let mut widths: Vec<usize> = Vec::new();
    // Text has its `<` escaped, so these are tags.
    for row in String::from_utf8_lossy(&rows[..end]).split("<row>") {
        for (index, cell) in row.split("<c").skip(1).enumerate() {
            if index == widths.len() {
                widths.push(MIN_WIDTH);
            }
            widths[index] = widths[index].max(shown_width(cell));
        }
    }
    let mut element = String::from("<cols>");
    for (number, width) in (1..).zip(widths) {
        let width = width.min(MAX_WIDTH) + MARGIN;
        element +=
            &format!(r#"<col min="{number}" max="{number}" width="{width}" customWidth="1"/>"#);
    }
    element + "</cols>"
}

/// `cell` is what follows its `<c`.
fn shown_width(cell: &str) -> usize {
    /// From here on, most characters take two places.
    const FIRST_WIDE: char = '\u{2e80}';
    if cell.starts_with(&DATE_CELL["<c".len()..]) {
        return "2024-03-01".len();
    }
    if cell.starts_with(&TIME_CELL["<c".len()..]) {
        return "2024-03-01 12:00:00".len();
    }
    let texts = cell
        .split('<')
        .filter_map(|tag| Some(tag.split_once('>')?.1));
    let width = |character| 1 + usize::from(character >= FIRST_WIDE);
    texts.flat_map(str::chars).map(width).sum()
}

/// Replaces the unfinished sheet at `path` by a workbook that holds it.
fn package(path: &Path) -> io::Result<()> {
    let mut sheet = File::open(path)?;
    std::fs::remove_file(path)?;
    let mut book = zip::ZipWriter::new(BufWriter::new(File::create(path)?));
    let options = SimpleFileOptions::default().compression_level(Some(ZIP_LEVEL));
    for (name, content) in PACKAGE {
        book.start_file(name, options)?;
        book.write_all(content.as_bytes())?;
    }
    let is_large = sheet.metadata()?.len() > LARGE_SHEET_BYTES;
    book.start_file("xl/worksheets/sheet1.xml", options.large_file(is_large))?;
    let mut start = Vec::new();
    Read::take(&mut sheet, MEASURED_BYTES).read_to_end(&mut start)?;
    write!(book, "{SHEET_START}{}<sheetData>", column_widths(&start))?;
    book.write_all(&start)?;
    io::copy(
        &mut BufReader::with_capacity(1 << 18, &mut sheet),
        &mut book,
    )?;
    book.write_all(SHEET_END.as_bytes())?;
    book.finish()?.flush()
}
