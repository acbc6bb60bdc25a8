//! Text in aligned columns.

use crate::value::excerpt;

/// Cells are cut to `most` characters, but for the last of a row, which disturbs no other.
pub fn render(columns: &[impl AsRef<str>], rows: &[Vec<String>], most: usize) -> String {
    let header: Vec<String> = columns.iter().map(|name| name.as_ref().into()).collect();
    let shown = |row: &Vec<String>| {
        let limit = |index| if index + 1 == columns.len() { most.max(200) } else { most };
        row.iter().enumerate().map(|(index, cell)| excerpt(cell.as_bytes(), limit(index))).collect()
    };
    let rows: Vec<Vec<String>> = [&header].into_iter().chain(rows).map(shown).collect();
    let width = |index: usize| rows.iter().filter_map(|row| row.get(index)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..columns.len()).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let padded: String = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}
