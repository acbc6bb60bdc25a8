//! Columns to encoded rows.

use bumpalo::Bump;
use mrrun_core::simd::{COPY_SLACK, Isa, copy_short, vectorized};
use mrrun_core::value::{Column, Decimal, Gap, Value, Values};

use super::{Slot, SlotEncoding, needs_marker, number};

/// Encodes each row of `columns`, which has one column per slot.
pub fn encode<'a>(
    slots: &[Slot],
    columns: &[Column<'a>],
    rows: usize,
    arena: &'a Bump,
) -> &'a [&'a [u8]] {
    if let [slot] = slots
        && is_own_encoding(slot, &columns[0], arena)
    {
        return columns[0].slice(arena);
    }
    let fixed = columns
        .iter()
        .map(|column| 1 + fixed_bound(column))
        .sum::<usize>()
        + COPY_SLACK;
    let ends = arena.alloc_slice_fill_copy(rows, fixed);
    for (slot, column) in slots.iter().zip(columns) {
        match column.values {
            Values::Text(texts)
                if matches!(
                    slot.encoding,
                    SlotEncoding::Raw | SlotEncoding::RawDescending
                ) =>
            {
                ends.iter_mut()
                    .zip(texts)
                    .for_each(|(end, text)| *end += text.len())
            }
            Values::Text(texts) => ends
                .iter_mut()
                .zip(texts)
                .for_each(|(end, text)| *end += 2 * text.len()),
            Values::List(lists) => ends
                .iter_mut()
                .zip(lists)
                .for_each(|(end, list)| *end += bound(Value::List(*list))),
            _ => {}
        }
    }
    // So far `ends` has the most that each row can take. Now each becomes its row's start.
    let mut total = 0;
    let starts = arena.alloc_slice_fill_iter(ends.iter_mut().map(|end| {
        let start = total;
        total += *end;
        *end = start;
        start
    }));
    let bytes = arena.alloc_slice_fill_copy(total, 0);
    // Hot loops: each usual kind of column gets a copy of the loop with its writer inlined.
    vectorized!(|isa| for (slot, column) in slots.iter().zip(columns) {
        let writer = SlotWriter {
            slot,
            column,
            bytes: &mut *bytes,
            ends: &mut *ends,
        };
        let is_exact = slot.encoding == SlotEncoding::Exact;
        match column.values {
            Values::Text(texts) if slot.is_nullable_raw() => writer.fill(
                #[inline(always)]
                |row, out| {
                    // Text that needs no marker overwrites it.
                    out[0] = 1;
                    let marker = usize::from(needs_marker(texts[row]));
                    marker + copy_short(isa, texts[row], &mut out[marker..])
                },
            ),
            Values::Text(texts)
                if matches!(
                    slot.encoding,
                    SlotEncoding::Raw | SlotEncoding::RawDescending
                ) =>
            {
                writer.fill(
                    #[inline(always)]
                    |row, out| copy_short(isa, texts[row], out),
                )
            }
            Values::Text(texts) => writer.fill(
                #[inline(always)]
                |row, out| put_text(isa, texts[row], out),
            ),
            Values::Fixed(units, scale) if is_exact => writer.fill(
                #[inline(always)]
                |row, out| {
                    number::put_exact(
                        Decimal {
                            units: units[row].into(),
                            scale,
                        },
                        out,
                    )
                },
            ),
            Values::Fixed(units, 0) => writer.fill(
                #[inline(always)]
                |row, out| number::put_ordered_whole(units[row], out),
            ),
            _ => writer.fill(
                #[inline(always)]
                |row, out| column.get(row).map_or(0, |value| put(value, is_exact, out)),
            ),
        }
    });
    let bytes = &*bytes;
    arena.alloc_slice_fill_iter(
        starts
            .iter()
            .zip(&*ends)
            .map(|(&start, &end)| &bytes[start..end]),
    )
}

fn is_own_encoding<'a>(slot: &Slot, column: &Column<'a>, arena: &'a Bump) -> bool {
    if !slot.is_nullable_raw() {
        return slot.encoding == SlotEncoding::Raw;
    }
    let texts: &[&[u8]] = column.slice(arena);
    column.gaps.is_none() && !texts.iter().any(|text| needs_marker(text))
}

/// The most bytes that a value takes, apart from its text or its items.
fn fixed_bound(column: &Column) -> usize {
    match column.values {
        Values::Text(_) | Values::List(_) | Values::Bool(_) => 1,
        Values::Date(_) => 4,
        Values::Fixed(_, 0) | Values::Float(_) | Values::Time(_) => 12,
        Values::Fixed(..) | Values::Decimal(_) => number::MAX_BYTES,
    }
}

/// The most bytes that a value takes.
fn bound(value: Value) -> usize {
    match value {
        Value::Text(text) => 2 * text.len() + 1,
        Value::List(list) => {
            list.iter()
                .map(|item| 1 + item.map_or(0, bound))
                .sum::<usize>()
                + 1
        }
        _ => number::MAX_BYTES,
    }
}

/// Appends one slot to every row.
struct SlotWriter<'t> {
    slot: &'t Slot,
    column: &'t Column<'t>,
    bytes: &'t mut [u8],
    /// For each row, where in `bytes` its next slot goes.
    ends: &'t mut [usize],
}

impl SlotWriter<'_> {
    #[inline(always)]
    fn fill(self, put: impl FnMut(usize, &mut [u8]) -> usize) {
        let gaps = if self.slot.signature.nullable {
            self.column.gaps
        } else {
            None
        };
        let marker = self.slot.marker_bytes();
        let descending = self.slot.is_descending();
        // The usual case gets a loop of its own.
        match (gaps, marker, descending) {
            (None, 0, false) => self.fill_rows(None, 0, false, put),
            _ => self.fill_rows(gaps, marker, descending, put),
        }
    }

    #[inline(always)]
    fn fill_rows(
        self,
        gaps: Option<&[Option<Gap>]>,
        marker: usize,
        descending: bool,
        mut put: impl FnMut(usize, &mut [u8]) -> usize,
    ) {
        for (row, end) in self.ends.iter_mut().enumerate() {
            let out = &mut self.bytes[*end..];
            let is_present = gaps.is_none_or(|gaps| gaps[row].is_none());
            if marker > 0 || !is_present {
                out[0] = u8::from(is_present);
            }
            let length = if is_present {
                marker + put(row, &mut out[marker..])
            } else {
                1
            };
            if descending {
                let (start, rest) = out[..length.max(COPY_SLACK)].split_at_mut(COPY_SLACK);
                // A fixed span needs no loop, and what lies past the end is not used.
                start.iter_mut().for_each(|byte| *byte = !*byte);
                rest.iter_mut().for_each(|byte| *byte = !*byte);
            }
            *end += length;
        }
    }
}

/// Text ends in a 0. Its own 0 and 1 become 1 1 and 1 2.
#[inline(always)]
fn put_text(isa: impl Isa, text: &[u8], out: &mut [u8]) -> usize {
    if text.len() <= COPY_SLACK && isa.short_window(text).at_most(1) == 0 {
        let out = &mut out[..COPY_SLACK + 1];
        let length = copy_short(isa, text, out);
        out[length] = 0;
        return length + 1;
    }
    let mut length = 0;
    let escape = isa.position(
        text,
        #[inline(always)]
        |window| window.at_most(1),
    );
    if escape.is_none() {
        length = copy_short(isa, text, out);
    } else {
        for &byte in text {
            let escape = usize::from(byte <= 1);
            // Without an escape, the second write replaces the first.
            out[length] = 1;
            out[length + escape] = byte + escape as u8;
            length += 1 + escape;
        }
    }
    out[length] = 0;
    length + 1
}

#[inline]
fn put(value: Value, is_exact: bool, out: &mut [u8]) -> usize {
    match value {
        Value::Text(text) => vectorized!(|isa| put_text(isa, text, out)),
        Value::Number(number) if is_exact => number::put_exact(number, out),
        Value::Number(number) => number::put_ordered(number, out),
        Value::Float(float) => {
            let bits = float.to_bits();
            put_array(
                (if float < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes(),
                out,
            )
        }
        Value::Bool(truth) => put_array([u8::from(truth)], out),
        // Both parts have the instant's sign, so each orders as it is once made unsigned.
        Value::Time(time) => {
            put_array((time.as_second() ^ i64::MIN).to_be_bytes(), out)
                + put_array(
                    (time.subsec_nanosecond() ^ i32::MIN).to_be_bytes(),
                    &mut out[8..],
                )
        }
        Value::Date(date) => {
            let [high, low] = (date.year() ^ i16::MIN).to_be_bytes();
            put_array([high, low, date.month() as u8, date.day() as u8], out)
        }
        Value::List(list) => {
            let mut length = 0;
            for item in list.iter() {
                out[length] = 1 + u8::from(item.is_ok());
                length += 1 + item.map_or(0, |item| put(item, is_exact, &mut out[length + 1..]));
            }
            length + put_array([0], &mut out[length..])
        }
    }
}

#[inline(always)]
fn put_array<const N: usize>(bytes: [u8; N], out: &mut [u8]) -> usize {
    out[..N].copy_from_slice(&bytes);
    N
}
