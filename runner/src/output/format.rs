//! Writes rows as text, CSV, JSON Lines or the rows of a sheet.

use bumpalo::Bump;
use jiff::tz::TimeZone;

use super::xlsx;
use crate::error::{Error, Result};
use crate::simd::{Isa, WINDOW, vectorized};
use crate::value::{Column, Type, Value, Values, excerpt, text_or_list, whole_numbers_as_text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileFormat {
    Text,
    Csv,
    Jsonl,
    Xlsx,
}

impl FileFormat {
    pub const NAMES: [(&str, Self); 4] =
        [("text", Self::Text), ("csv", Self::Csv), ("jsonl", Self::Jsonl), ("xlsx", Self::Xlsx)];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Text => "",
            Self::Csv => ".csv",
            Self::Jsonl => ".jsonl",
            Self::Xlsx => ".xlsx",
        }
    }
}

pub struct Layout {
    pub format: FileFormat,
    /// Never empty.
    pub separator: String,
    pub zone: TimeZone,
    pub columns: Vec<(String, Type)>,
}

/// A batch as the format spells it, a column at a time. Putting rows together is then only copying.
pub struct Spelled<'a> {
    /// What stands before each column, and after the last.
    glue: Vec<&'a [u8]>,
    columns: Vec<&'a [&'a [u8]]>,
}

impl Spelled<'_> {
    /// The bytes that these rows take.
    pub fn length(&self, rows: impl ExactSizeIterator<Item = usize> + Clone) -> usize {
        let cells = self.columns.iter().map(|cells| rows.clone().map(|row| cells[row].len()).sum::<usize>());
        cells.sum::<usize>() + self.glue.iter().map(|glue| glue.len()).sum::<usize>() * rows.len()
    }

    /// Appends these rows, and returns their length.
    pub fn write(&self, rows: impl ExactSizeIterator<Item = usize> + Clone, out: &mut Vec<u8>) -> usize {
        let (start, length) = (out.len(), self.length(rows.clone()));
        out.resize(start + length + WINDOW, 0);
        let room = &mut out[start..];
        vectorized!(|isa| {
            let (room, mut used) = (&mut *room, 0);
            let put = |text: &[u8], room: &mut [u8]| match *text {
                [byte] => {
                    room[0] = byte;
                    1
                }
                _ => isa.copy_over(text, room),
            };
            for row in rows {
                if !self.glue[0].is_empty() {
                    used += put(self.glue[0], &mut room[used..]);
                }
                for (cells, glue) in self.columns.iter().zip(&self.glue[1..]) {
                    used += isa.copy_over(cells[row], &mut room[used..]);
                    used += put(glue, &mut room[used..]);
                }
            }
        });
        out.truncate(start + length);
        length
    }
}

impl Layout {
    /// What each part starts with.
    pub fn header(&self) -> Result<Vec<u8>> {
        let (mut out, arena) = (Vec::new(), Bump::new());
        if self.format == FileFormat::Xlsx {
            out.extend_from_slice(xlsx::SHEET_START.as_bytes());
        }
        if matches!(self.format, FileFormat::Csv | FileFormat::Xlsx) {
            let names = self.columns.iter().map(|(name, _)| Column::repeat(Value::Text(name.as_bytes()), 1, &arena));
            self.spell(&names.collect::<Vec<_>>(), 1, &arena)?.write(0..1, &mut out);
        }
        Ok(out)
    }

    pub fn spell<'a>(&self, columns: &[Column<'a>], rows: usize, arena: &'a Bump) -> Result<Spelled<'a>> {
        let mut spelled = Spelled { glue: Vec::new(), columns: Vec::new() };
        if self.format == FileFormat::Xlsx {
            let whole_rows = each_cell(rows, arena, |row, out| xlsx::write_row(columns, row, &self.zone, out))?;
            return Ok(Spelled { glue: vec![&[]; 2], columns: vec![whole_rows] });
        }
        for (index, (column, (name, kind))) in columns.iter().zip(&self.columns).enumerate() {
            let mut glue = Vec::new();
            spelled.columns.push(if self.format == FileFormat::Jsonl {
                glue.push(if index == 0 { b'{' } else { b',' });
                json_text(name.as_bytes(), &mut glue)?;
                glue.push(b':');
                self.json_cells(column, kind, arena)?
            } else {
                glue.extend(self.separator.bytes().filter(|_| index > 0));
                self.separated_cells(column, index + 1 == columns.len(), arena)?
            });
            spelled.glue.push(arena.alloc_slice_copy(&glue));
        }
        spelled.glue.push(if self.format == FileFormat::Jsonl { b"}\n" } else { b"\n" });
        Ok(spelled)
    }

    /// Each value as text, and null as nothing.
    fn plain_cells<'a>(&self, column: &Column<'a>, arena: &'a Bump) -> Result<&'a [&'a [u8]]> {
        match column.values {
            Values::Text(texts) => Ok(texts),
            Values::Fixed(units, 0) if column.gaps.is_none() => Ok(whole_numbers_as_text(units, arena)),
            _ => each_cell(column.len(), arena, |row, out| {
                column.get(row).into_iter().for_each(|value| value.write(&self.zone, out));
                Ok(())
            }),
        }
    }

    fn separated_cells<'a>(&self, column: &Column<'a>, is_last: bool, arena: &'a Bump) -> Result<&'a [&'a [u8]]> {
        let (cells, separator, is_csv) =
            (self.plain_cells(column, arena)?, self.separator.as_bytes(), self.format == FileFormat::Csv);
        if matches!(column.values, Values::Fixed(..) | Values::Decimal(_))
            && !matches!(separator[0], b'0'..=b'9' | b'-' | b'.')
        {
            return Ok(cells);
        }
        let specials = [if is_last && !is_csv { b'\n' } else { separator[0] }, if is_csv { b'"' } else { b'\n' }];
        // Quotes keep a reader from trimming, and empty text from being null.
        let has_bare_end =
            |text: &[u8]| [text.first(), text.last()].iter().any(|end| matches!(end, None | Some(b' ' | b'\t')));
        let (cells, mut marked) = (arena.alloc_slice_copy(cells), Vec::new());
        vectorized!(|isa| for (row, cell) in cells.iter_mut().enumerate() {
            let special = isa
                .position(cell, |window| window.line_breaks() | window.equal(specials[0]) | window.equal(specials[1]));
            if special.is_some() || (is_csv && has_bare_end(cell) && column.gap(row).is_none()) {
                marked.clear();
                if is_csv {
                    quote(cell, &mut marked)
                } else {
                    escape(cell, (!is_last).then_some(separator), &mut marked)
                }
                *cell = arena.alloc_slice_copy(&marked);
            }
        });
        Ok(cells)
    }

    fn json_cells<'a>(&self, column: &Column<'a>, kind: &Type, arena: &'a Bump) -> Result<&'a [&'a [u8]]> {
        if matches!(column, Column { values: Values::Fixed(..), gaps: None }) {
            return self.plain_cells(column, arena);
        }
        each_cell(column.len(), arena, |row, out| match column.get(row).ok() {
            Some(Value::Text(text)) => match text_or_list::as_list(text, arena).filter(|_| *kind == Type::TextOrList) {
                Some(list) => self.json_value(Some(Value::List(list)), out),
                None => json_text(text, out),
            },
            value => self.json_value(value, out),
        })
    }

    fn json_value(&self, value: Option<Value>, out: &mut Vec<u8>) -> Result<()> {
        match value {
            None => out.extend_from_slice(b"null"),
            Some(Value::Text(text)) => json_text(text, out)?,
            Some(Value::List(list)) => {
                out.push(b'[');
                for (index, item) in list.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    self.json_value(item.ok(), out)?;
                }
                out.push(b']');
            }
            Some(value) => {
                let quote = matches!(value, Value::Time(_) | Value::Date(_)).then_some(b'"');
                out.extend(quote);
                value.write(&self.zone, out);
                out.extend(quote);
            }
        }
        Ok(())
    }
}

/// The text that `write` appends for each row.
#[inline(always)]
fn each_cell(rows: usize, arena: &Bump, mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>) -> Result<&[&[u8]]> {
    let mut text = Vec::with_capacity(16 * rows);
    let ends = arena.alloc_slice_try_fill_with(rows, |row| write(row, &mut text).map(|()| text.len()))?;
    let (text, mut start) = (&*arena.alloc_slice_copy(&text), 0);
    Ok(arena.alloc_slice_fill_iter(ends.iter().map(|&end| &text[std::mem::replace(&mut start, end)..end])))
}

#[inline]
fn json_text(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let is_special = vectorized!(|isa| isa
        .position(text, |window| window.at_most(0x1f)
            | window.equal(b'"')
            | window.equal(b'\\')
            | (window.valid & !window.at_most(0x7f)))
        .is_some());
    if is_special {
        serde_json::to_writer(out, as_utf8(text)?).expect("a vector takes any write");
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
    Ok(())
}

pub(super) fn as_utf8(text: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(text).map_err(|_| {
        Error::Failed(format!(
            "'{}' is not UTF-8, which this output.format needs; set input.encoding",
            excerpt(text, 60)
        ))
    })
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&last| last == b'"'));
    }
    out.push(b'"');
}

fn escape(mut text: &[u8], separator: Option<&[u8]>, out: &mut Vec<u8>) {
    while let [first, rest @ ..] = text {
        let found = separator.filter(|separator| text.starts_with(separator));
        match (first, found) {
            (b'\n', _) => out.extend_from_slice(b"\\n"),
            (b'\r', _) => out.extend_from_slice(b"\\r"),
            (_, Some(b"\t")) => out.extend_from_slice(b"\\t"),
            (_, Some(separator)) => out.extend(b"\\".iter().chain(separator)),
            (_, None) => out.push(*first),
        }
        text = found.map_or(rest, |separator| &text[separator.len()..]);
    }
}
