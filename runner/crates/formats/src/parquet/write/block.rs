//! A batch on its way to its row group: a count of rows, then for each column its repetition
//! levels, its definition levels and its plain values. Each of those follows its length.

use bumpalo::Bump;
use jiff::civil::Date;
use mrrun_core::error::Result;
use mrrun_core::simd::{COPY_SLACK, Portable, copy_short};
use mrrun_core::value::{Column, Value, Values, excerpt};

use super::Storage;
use crate::output::{ColumnType, WriteError};

/// A page's size has to fit 31 bits, and a page has at least one block's values.
const MAX_SECTION_BYTES: usize = 1 << 30;
/// Dates count days from here.
const FIRST_DAY: Date = Date::constant(1970, 1, 1);
const LENGTH_BYTES: usize = size_of::<u32>();

/// One column of one block. A level is one byte.
#[derive(Clone, Copy)]
pub struct Section<'b> {
    pub rows: usize,
    /// Empty unless the column is a list.
    pub repetitions: &'b [u8],
    /// Empty if the column is not a list, and has no null here.
    pub definitions: &'b [u8],
    pub values: &'b [u8],
}

impl Section<'_> {
    /// Values, nulls and empty lists.
    pub fn entries(&self) -> usize {
        self.rows.max(self.definitions.len())
    }
}

pub fn write_column<'a>(
    column: &Column<'a>,
    name: &str,
    kind: &ColumnType,
    arena: &'a Bump,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut flat = Flattened::default();
    let mut items = *column;
    let (item_type, depth) = kind.innermost();
    if depth > 0 {
        for row in 0..column.len() {
            flat.add(column.get(row).ok(), 0, 0, depth);
        }
        let values = flat.items.iter().copied().map(Ok);
        items = Column::collect(&item_type.value_type(), values, arena);
    } else if let Some(gaps) = column.gaps {
        flat.definitions
            .extend(gaps.iter().map(|gap| u8::from(gap.is_none())));
        let rows = (0..gaps.len() as u32).filter(|&row| gaps[row as usize].is_none());
        items = column.gather(&rows.collect::<Vec<_>>(), arena);
    }
    for levels in [flat.repetitions, flat.definitions] {
        out.extend_from_slice(&(levels.len() as u32).to_le_bytes());
        out.extend_from_slice(&levels);
    }
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    let start = out.len();
    write_values(&items, name, item_type, arena, out)?;
    let length = out.len() - start;
    if length > MAX_SECTION_BYTES {
        return Err(WriteError::PageTooLarge(name.into()).into());
    }
    out[start - LENGTH_BYTES..start].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(())
}

/// The levels and the innermost items of lists.
#[derive(Default)]
struct Flattened<'a> {
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
    items: Vec<Value<'a>>,
}

impl<'a> Flattened<'a> {
    /// Adds a value that is inside `level` of the column's `depth` lists.
    fn add(&mut self, value: Option<Value<'a>>, repetition: u8, level: u8, depth: u8) {
        let mut definition = 2 * level;
        if let Some(value) = value {
            definition += 1;
            match value {
                Value::List(list) if level < depth && list.iter().len() > 0 => {
                    for (index, item) in list.iter().enumerate() {
                        let repetition = if index == 0 { repetition } else { level + 1 };
                        self.add(item.ok(), repetition, level + 1, depth);
                    }
                    return;
                }
                Value::List(_) => {}
                item => self.items.push(item),
            }
        }
        self.repetitions.push(repetition);
        self.definitions.push(definition);
    }
}

/// `column` has no gaps.
fn write_values<'a>(
    column: &Column<'a>,
    name: &str,
    kind: &ColumnType,
    arena: &'a Bump,
    out: &mut Vec<u8>,
) -> Result<(), WriteError> {
    let misfit = |value: String| WriteError::Misfit {
        column: name.into(),
        value,
        problem: kind.misfit(),
    };
    let storage = Storage::of(kind);
    match column.values {
        Values::Text(texts) => write_texts(texts, out)?,
        Values::Fixed(units, scale) if storage == Storage::Int64 && kind.holds(units, scale) => {
            out.extend(units.iter().flat_map(|units| units.to_le_bytes()));
        }
        Values::Fixed(..) | Values::Decimal(_) => {
            for &number in column.slice(arena) {
                let fitted = kind.fit(number).ok_or_else(|| misfit(number.to_string()))?;
                storage.write_number(fitted, out);
            }
        }
        Values::Float(floats) => out.extend(floats.iter().flat_map(|float| float.to_le_bytes())),
        Values::Bool(truths) => out.extend(truths.iter().map(|&truth| u8::from(truth))),
        Values::Time(times) => {
            if let Some(time) = times.iter().find(|&&time| !ColumnType::holds_time(time)) {
                return Err(misfit(time.to_string()));
            }
            out.extend(
                times
                    .iter()
                    .flat_map(|time| time.as_microsecond().to_le_bytes()),
            );
        }
        Values::Date(dates) => {
            let days = |date: &Date| (date.duration_since(FIRST_DAY).as_hours() / 24) as i32;
            out.extend(dates.iter().flat_map(|date| days(date).to_le_bytes()));
        }
        Values::List(_) => unreachable!("lists were flattened"),
    }
    Ok(())
}

fn write_texts(texts: &[&[u8]], out: &mut Vec<u8>) -> Result<(), WriteError> {
    let start = out.len();
    let length: usize = texts.iter().map(|text| LENGTH_BYTES + text.len()).sum();
    out.resize(start + length + COPY_SLACK, 0);
    let mut rest = &mut out[start..];
    for text in texts {
        rest[..LENGTH_BYTES].copy_from_slice(&(text.len() as u32).to_le_bytes());
        copy_short(Portable, text, &mut rest[LENGTH_BYTES..]);
        rest = &mut rest[LENGTH_BYTES + text.len()..];
    }
    out.truncate(start + length);
    if out[start..].is_ascii() {
        return Ok(());
    }
    let is_invalid = |text: &&&[u8]| !text.is_ascii() && simdutf8::basic::from_utf8(text).is_err();
    match texts.iter().find(is_invalid) {
        Some(text) => Err(WriteError::NotUtf8(excerpt(text, 60))),
        None => Ok(()),
    }
}

/// The next value that follows its length.
#[inline(always)]
pub fn next_sized<'b>(bytes: &mut &'b [u8]) -> Option<&'b [u8]> {
    let (&length, rest) = bytes.split_first_chunk()?;
    let (value, rest) = rest.split_at(u32::from_le_bytes(length) as usize);
    *bytes = rest;
    Some(value)
}

/// Each column's sections, in order. Each of `buffers` holds whole blocks.
pub fn read_columns(buffers: &[Vec<u8>], count: usize) -> Vec<Vec<Section<'_>>> {
    let mut columns = vec![Vec::new(); count];
    for buffer in buffers {
        let mut bytes = &buffer[..];
        while let Some((&rows, rest)) = bytes.split_first_chunk() {
            bytes = rest;
            let mut next = || next_sized(&mut bytes).expect("a block is whole");
            for sections in &mut columns {
                sections.push(Section {
                    rows: u32::from_le_bytes(rows) as usize,
                    repetitions: next(),
                    definitions: next(),
                    values: next(),
                });
            }
        }
    }
    columns
}
