//! A column as one piece of text for each row, which the formats build on.

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, Values, excerpt, numbers_as_text};

use crate::output::error::WriteError;

pub type Cells<'a> = &'a [&'a [u8]];

/// Each value as text, and null as nothing.
pub fn plain<'a>(column: &Column<'a>, zone: &TimeZone, arena: &'a Bump) -> Result<Cells<'a>> {
    if let Values::Text(texts) = column.values {
        return Ok(texts);
    }
    if let Some(texts) = numbers_as_text(column, arena) {
        return Ok(texts);
    }
    build(column.len(), arena, |row, out| {
        if let Ok(value) = column.get(row) {
            value.write(zone, out);
        }
        Ok(())
    })
}

/// Whether the column has numbers, which cannot hold `separator` and so need no look.
pub fn are_safe_numbers(column: &Column, separator: &[u8]) -> bool {
    let is_numeric = matches!(column.values, Values::Fixed(..) | Values::Decimal(_));
    is_numeric && !matches!(separator[0], b'0'..=b'9' | b'-' | b'.')
}

/// The text that `write` appends for each row.
#[inline(always)]
pub fn build(
    rows: usize,
    arena: &Bump,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<Cells<'_>> {
    let mut text = Vec::with_capacity(16 * rows);
    let ends =
        arena.alloc_slice_try_fill_with(rows, |row| write(row, &mut text).map(|()| text.len()))?;
    let text = &*arena.alloc_slice_copy(&text);
    let mut start = 0;
    Ok(arena.alloc_slice_fill_with(rows, |row| {
        let cell = &text[start..ends[row]];
        start = ends[row];
        cell
    }))
}

pub fn as_utf8(text: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(text).map_err(|_| WriteError::NotUtf8(excerpt(text, 60)).into())
}
