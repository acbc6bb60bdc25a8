//! CSV with a header, quoted only where a reader needs it.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_core::value::Column;

use super::cells::{self, Cells};
use super::{Encoder, FileFormat, FormattedBatch, Layout};

pub const FORMAT: FileFormat = FileFormat {
    name: "csv",
    extension: ".csv",
    usual_separator: Some(","),
    reserved: &['\n', '\r', '"'],
    needs_unique_names: true,
    keeps_types: false,
    has_blank_rows: true,
    is_container: false,
    encoder: &Csv,
};

struct Csv;

impl Encoder for Csv {
    fn header(&self, layout: &Layout) -> Result<Vec<u8>> {
        layout.row_of_names()
    }

    fn encode<'a>(
        &self,
        layout: &Layout,
        columns: &[Column<'a>],
        _: usize,
        arena: &'a Bump,
    ) -> Result<FormattedBatch<'a>> {
        let encoded = columns
            .iter()
            .map(|column| encode_column(layout, column, arena));
        Ok(FormattedBatch::lines(
            encoded.collect::<Result<_>>()?,
            &layout.separator,
            arena,
        ))
    }
}

fn encode_column<'a>(layout: &Layout, column: &Column<'a>, arena: &'a Bump) -> Result<Cells<'a>> {
    let separator = layout.separator.as_bytes();
    let plain = cells::plain(column, &layout.zone, arena)?;
    if cells::are_safe_numbers(column, separator) {
        return Ok(plain);
    }
    let special = [b'\n', b'\r', separator[0], b'"'];
    let cells = arena.alloc_slice_copy(plain);
    let mut quoted = Vec::new();
    vectorized!(|isa| for (row, cell) in cells.iter_mut().enumerate() {
        if cells::has(isa, cell, special) || (has_bare_end(cell) && column.gap(row).is_none()) {
            quoted.clear();
            quote(cell, &mut quoted);
            *cell = arena.alloc_slice_copy(&quoted);
        }
    });
    Ok(cells)
}

/// Quotes keep a reader from trimming, and empty text from being null.
#[inline(always)]
fn has_bare_end(text: &[u8]) -> bool {
    matches!(text, [] | [b' ' | b'\t', ..] | [.., b' ' | b'\t'])
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        if piece.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    out.push(b'"');
}
