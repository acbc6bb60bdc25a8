//! JSON Lines: one object for each row.

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, vectorized};
use mrrun_core::value::{Column, Type, Value, Values, text_or_list};

use super::cells::{self, Cells};
use super::{Encoder, FileFormat, FormattedBatch, Layout};

pub const FORMAT: FileFormat = FileFormat {
    name: "jsonl",
    extension: ".jsonl",
    usual_separator: None,
    reserved: &[],
    needs_unique_names: true,
    keeps_types: true,
    has_blank_rows: false,
    is_container: false,
    encoder: &JsonLines,
};

struct JsonLines;

impl Encoder for JsonLines {
    fn encode<'a>(
        &self,
        layout: &Layout,
        columns: &[Column<'a>],
        _: usize,
        arena: &'a Bump,
    ) -> Result<FormattedBatch<'a>> {
        let mut batch = FormattedBatch {
            separators: Vec::new(),
            columns: Vec::new(),
        };
        for (column, (name, kind)) in columns.iter().zip(&layout.columns) {
            let mut key = vec![if batch.columns.is_empty() { b'{' } else { b',' }];
            write_text(name.as_bytes(), &mut key)?;
            key.push(b':');
            batch.separators.push(arena.alloc_slice_copy(&key));
            batch
                .columns
                .push(encode_column(column, kind, &layout.zone, arena)?);
        }
        batch.separators.push(b"}\n");
        Ok(batch)
    }
}

fn encode_column<'a>(
    column: &Column<'a>,
    kind: &Type,
    zone: &TimeZone,
    arena: &'a Bump,
) -> Result<Cells<'a>> {
    if matches!(
        column,
        Column {
            values: Values::Fixed(..),
            gaps: None
        }
    ) {
        return cells::plain(column, zone, arena);
    }
    let may_hold_lists = *kind == Type::TextOrList;
    cells::build(column.len(), arena, |row, out| match column.get(row).ok() {
        Some(Value::Text(text)) => {
            if may_hold_lists && let Some(list) = text_or_list::as_list(text, arena) {
                return write_value(Some(Value::List(list)), zone, out);
            }
            write_text(text, out)
        }
        value => write_value(value, zone, out),
    })
}

fn write_value(value: Option<Value>, zone: &TimeZone, out: &mut Vec<u8>) -> Result<()> {
    match value {
        None => out.extend_from_slice(b"null"),
        Some(Value::Text(text)) => write_text(text, out)?,
        Some(Value::List(list)) => {
            out.push(b'[');
            for (index, item) in list.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_value(item.ok(), zone, out)?;
            }
            out.push(b']');
        }
        Some(value @ (Value::Time(_) | Value::Date(_))) => {
            out.push(b'"');
            value.write(zone, out);
            out.push(b'"');
        }
        Some(value) => value.write(zone, out),
    }
    Ok(())
}

/// Most text is plain ASCII, and is copied without a call to the library.
#[inline]
fn write_text(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let special = vectorized!(|isa| isa.position(text, |window| {
        let is_not_ascii = window.valid & !window.at_most(0x7f);
        window.at_most(0x1f) | window.any_of(*b"\"\\") | is_not_ascii
    }));
    if special.is_some() {
        serde_json::to_writer(out, cells::as_utf8(text)?).expect("a vector takes any write");
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
    Ok(())
}
