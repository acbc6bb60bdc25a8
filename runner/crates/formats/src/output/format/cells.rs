//! A column as one piece of text for each row, which the formats build on.

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, WINDOW, vectorized};
use mrrun_core::value::{Column, Values, excerpt, numbers_as_text};

use crate::output::error::WriteError;

pub type Cells<'a> = &'a [&'a [u8]];

/// How many cells `may_have` takes at a time.
const PASS_CELLS: usize = 64;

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

/// False only if no cell has any of these bytes.
pub fn may_have<const N: usize>(cells: Cells, bytes: [u8; N]) -> bool {
    vectorized!(|isa| {
        // Hot loop: short cells are set side by side, so that a window tests four.
        let mut rest = cells;
        let mut packed = [[0; 2]; PASS_CELLS];
        while let Some((pass, later)) = rest.split_first_chunk::<PASS_CELLS>() {
            if pass.iter().fold(0, |all, cell| all | cell.len()) >= size_of_val(&packed[0]) {
                break;
            }
            for (words, cell) in packed.iter_mut().zip(pass) {
                *words = isa.padded(cell);
            }
            if has(isa, bytemuck::cast_slice(&packed), bytes) {
                return true;
            }
            rest = later;
        }
        let mut is_found = false;
        for cell in rest {
            is_found |= has(isa, cell, bytes);
        }
        is_found
    })
}

/// Whether the text has any of these bytes. It has no branch for a short text.
#[inline(always)]
pub fn has<const N: usize>(isa: impl Isa, mut text: &[u8], bytes: [u8; N]) -> bool {
    let mut found = 0;
    loop {
        found |= isa.window(text).any_of(bytes);
        if text.len() <= WINDOW {
            return found != 0;
        }
        text = &text[WINDOW..];
    }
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
