//! Writes rows as text, CSV, JSON Lines or the rows of a sheet.

use std::ops::Range;

use bumpalo::Bump;
use jiff::tz::TimeZone;

use super::xlsx;
use crate::error::{Error, Result};
use crate::simd::{Isa, vectorized};
use crate::value::{Column, Type, Value, Values, excerpt, text_or_list};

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

impl Layout {
    /// What each part starts with.
    pub fn header(&self) -> Result<Vec<u8>> {
        let (mut out, arena) = (Vec::new(), Bump::new());
        if self.format == FileFormat::Xlsx {
            out.extend_from_slice(xlsx::SHEET_START.as_bytes());
        }
        if matches!(self.format, FileFormat::Csv | FileFormat::Xlsx) {
            let names = self.columns.iter().map(|(name, _)| Column::repeat(Value::Text(name.as_bytes()), 1, &arena));
            self.write(&names.collect::<Vec<_>>(), 0..1, &mut out, &arena)?;
        }
        Ok(out)
    }

    pub fn write<'a>(
        &self,
        columns: &[Column<'a>],
        rows: Range<usize>,
        out: &mut Vec<u8>,
        arena: &'a Bump,
    ) -> Result<()> {
        vectorized!(|isa| match self.format {
            FileFormat::Text => self.write_separated::<false>(isa, columns, rows, out),
            FileFormat::Csv => self.write_separated::<true>(isa, columns, rows, out),
            FileFormat::Jsonl => self.write_json(isa, columns, rows, out, arena),
            FileFormat::Xlsx => rows.into_iter().try_for_each(|row| xlsx::write_row(columns, row, &self.zone, out)),
        })
    }

    #[inline(always)]
    fn write_separated<const CSV: bool>(
        &self,
        isa: impl Isa,
        columns: &[Column],
        rows: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let separator = self.separator.as_bytes();
        let numbers_are_plain = !matches!(separator[0], b'0'..=b'9' | b'-' | b'.');
        let mut rendered = Vec::new();
        for row in rows {
            for (index, column) in columns.iter().enumerate() {
                let is_last = index + 1 == columns.len();
                let text = match column.values {
                    _ if column.gap(row).is_some() => None,
                    Values::Text(texts) => Some(texts[row]),
                    Values::Fixed(units, 0) if numbers_are_plain => {
                        out.extend_from_slice(itoa::Buffer::new().format(units[row]).as_bytes());
                        None
                    }
                    _ => {
                        rendered.clear();
                        column.get(row).into_iter().for_each(|value| value.write(&self.zone, &mut rendered));
                        Some(&rendered[..])
                    }
                };
                if let Some(text) = text {
                    let special = isa.position(text, |window| {
                        let separators = if is_last && !CSV { 0 } else { window.equal(separator[0]) };
                        window.line_breaks() | separators | if CSV { window.equal(b'"') } else { 0 }
                    });
                    // Quotes keep a reader from trimming, and empty text from being null.
                    let has_bare_end =
                        || [text.first(), text.last()].iter().any(|end| matches!(end, None | Some(b' ' | b'\t')));
                    match special {
                        _ if CSV && (special.is_some() || has_bare_end()) => quote(text, out),
                        Some(_) => escape(text, (!is_last).then_some(separator), out),
                        None => out.extend_from_slice(text),
                    }
                }
                match separator {
                    _ if is_last => out.push(b'\n'),
                    [byte] => out.push(*byte),
                    _ => out.extend_from_slice(separator),
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write_json<'a>(
        &self,
        isa: impl Isa,
        columns: &[Column<'a>],
        rows: Range<usize>,
        out: &mut Vec<u8>,
        arena: &'a Bump,
    ) -> Result<()> {
        for row in rows {
            for (index, (column, (name, kind))) in columns.iter().zip(&self.columns).enumerate() {
                out.push(if index == 0 { b'{' } else { b',' });
                json_text(isa, name.as_bytes(), out)?;
                out.push(b':');
                match column.get(row).ok() {
                    Some(Value::Text(text)) => {
                        match text_or_list::as_list(text, arena).filter(|_| *kind == Type::TextOrList) {
                            Some(list) => self.json_value(isa, Some(Value::List(list)), out)?,
                            None => json_text(isa, text, out)?,
                        }
                    }
                    value => self.json_value(isa, value, out)?,
                }
            }
            out.extend_from_slice(b"}\n");
        }
        Ok(())
    }

    fn json_value(&self, isa: impl Isa, value: Option<Value>, out: &mut Vec<u8>) -> Result<()> {
        match value {
            None => out.extend_from_slice(b"null"),
            Some(Value::Text(text)) => json_text(isa, text, out)?,
            Some(Value::List(list)) => {
                out.push(b'[');
                for (index, item) in list.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    self.json_value(isa, item.ok(), out)?;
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

#[inline(always)]
fn json_text(isa: impl Isa, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let special = isa.position(text, |window| {
        window.at_most(0x1f) | window.equal(b'"') | window.equal(b'\\') | (window.valid & !window.at_most(0x7f))
    });
    if special.is_some() {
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
