//! Lines with a separator between their columns, as Hadoop's `TextOutputFormat` writes them.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_core::value::Column;

use super::cells::{self, Cells};
use super::{Encoder, FileFormat, FormattedBatch, Layout};

pub const FORMAT: FileFormat = FileFormat {
    name: "text",
    extension: "",
    usual_separator: Some("\t"),
    reserved: &['\n', '\r'],
    needs_unique_names: false,
    keeps_types: false,
    has_blank_rows: true,
    is_container: false,
    encoder: &Text,
};

struct Text;

impl Encoder for Text {
    fn encode<'a>(
        &self,
        layout: &Layout,
        columns: &[Column<'a>],
        _: usize,
        arena: &'a Bump,
    ) -> Result<FormattedBatch<'a>> {
        let separator = layout.separator.as_bytes();
        let mut encoded = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            let plain = cells::plain(column, &layout.zone, arena)?;
            encoded.push(if cells::are_safe_numbers(column, separator) {
                plain
            } else if index + 1 == columns.len() {
                // The last column is the rest of the line, so it may hold the separator.
                escape_all(plain, None, arena)
            } else {
                escape_all(plain, Some(separator), arena)
            });
        }
        Ok(FormattedBatch::lines(encoded, &layout.separator, arena))
    }
}

fn escape_all<'a>(plain: Cells<'a>, separator: Option<&[u8]>, arena: &'a Bump) -> Cells<'a> {
    let special = separator.map_or(b'\n', |separator| separator[0]);
    if !cells::may_have(plain, [b'\n', b'\r', special]) {
        return plain;
    }
    let cells = arena.alloc_slice_copy(plain);
    let mut escaped = Vec::new();
    vectorized!(|isa| for cell in cells.iter_mut() {
        if cells::has(isa, cell, [b'\n', b'\r', special]) {
            escaped.clear();
            escape(cell, separator, &mut escaped);
            *cell = arena.alloc_slice_copy(&escaped);
        }
    });
    cells
}

fn escape(mut text: &[u8], separator: Option<&[u8]>, out: &mut Vec<u8>) {
    while let [first, rest @ ..] = text {
        let found = separator.filter(|separator| text.starts_with(separator));
        match (first, found) {
            (b'\n', _) => out.extend_from_slice(b"\\n"),
            (b'\r', _) => out.extend_from_slice(b"\\r"),
            (_, Some(b"\t")) => out.extend_from_slice(b"\\t"),
            (_, Some(separator)) => {
                out.push(b'\\');
                out.extend_from_slice(separator);
            }
            (_, None) => out.push(*first),
        }
        text = found.map_or(rest, |separator| &text[separator.len()..]);
    }
}
