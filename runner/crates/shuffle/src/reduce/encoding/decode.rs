//! Encoded rows back to values.

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::civil::Date;
use mrrun_core::simd::{Isa, Window, first_sixteen, vectorized};
use mrrun_core::value::{Column, ColumnBuilder, Gap, List, Scalar, Type, Value};

use super::{Slot, SlotEncoding, number};

/// If this many rows have short texts, the others are expected to.
const SAMPLED_ROWS: usize = 16;
const SHORT_TEXT_BYTES: usize = 16;

/// Takes one slot off the front of each row.
pub fn decode<'a>(slot: &Slot, rows: &mut [&'a [u8]], arena: &'a Bump) -> Column<'a> {
    #[inline(always)]
    fn each<'a, T: Scalar<'a>>(
        slot: &Slot,
        rows: &mut [&'a [u8]],
        arena: &'a Bump,
        take: impl Fn(&mut &'a [u8]) -> T,
    ) -> Column<'a> {
        let mut column = ColumnBuilder::new(rows.len(), arena);
        rows.iter_mut()
            .for_each(|row| column.push(take_presence(slot, row).map(|()| take(row))));
        column.finish()
    }
    match (&slot.signature.kind, slot.encoding) {
        (Type::Text, SlotEncoding::Ascending | SlotEncoding::Exact) if !slot.signature.nullable => {
            let texts = arena.alloc_slice_fill_copy(rows.len(), &[][..]);
            let is_short = |row: &&[u8]| first_at_most(row, 0, 0) < SHORT_TEXT_BYTES;
            if rows.iter().take(SAMPLED_ROWS).all(is_short) {
                vectorized!(|isa| take_texts(
                    rows,
                    texts,
                    arena,
                    #[inline(always)]
                    |row| isa.short_window(row)
                ));
            } else {
                vectorized!(|isa| take_texts(
                    rows,
                    texts,
                    arena,
                    #[inline(always)]
                    |row| isa.window(row)
                ));
            }
            Column::of(texts, arena)
        }
        (_, SlotEncoding::Raw) => each(slot, rows, arena, std::mem::take),
        (Type::Text, _) => each(slot, rows, arena, |row| take_text(row, arena)),
        (Type::Number, SlotEncoding::Exact) => number::take_usual_exact(rows, arena)
            .unwrap_or_else(|| each(slot, rows, arena, number::take_exact)),
        (Type::Number, _) => number::take_usual_ordered(rows, arena)
            .unwrap_or_else(|| each(slot, rows, arena, number::take_ordered)),
        (kind, _) => Column::collect(
            kind,
            rows.iter_mut().map(|row| take_slot(slot, row, arena)),
            arena,
        ),
    }
}

/// Takes one slot off the front of one row.
pub fn take_slot<'a>(
    slot: &Slot,
    row: &mut &'a [u8],
    arena: &'a Bump,
) -> Result<Value<'a>, Gap<'a>> {
    take_presence(slot, row)?;
    Ok(match slot.encoding {
        SlotEncoding::Raw => Value::Text(std::mem::take(row)),
        encoding => take(
            &slot.signature.kind,
            encoding == SlotEncoding::Exact,
            row,
            arena,
        ),
    })
}

/// How many bytes of `row` these slots take. Each is ascending or descending.
#[inline(always)]
pub fn encoded_length(slots: &[Slot], row: &[u8]) -> usize {
    slots.iter().fold(0, |length, slot| {
        let flip = if slot.encoding == SlotEncoding::Descending {
            u8::MAX
        } else {
            0
        };
        let start = length + slot.marker_bytes();
        let is_null = slot.signature.nullable && row[length] == flip;
        if is_null {
            length + 1
        } else {
            start + value_length(&slot.signature.kind, &row[start..], flip)
        }
    })
}

/// Each byte of `row` was xor-ed with `flip`.
#[inline(always)]
fn value_length(kind: &Type, row: &[u8], flip: u8) -> usize {
    match kind {
        Type::Null | Type::Text | Type::TextOrList => first_at_most(row, 0, flip) + 1,
        Type::Number => {
            let (whole_bytes, _) = number::ordered_size(row[0] ^ flip);
            let fraction = &row[1 + whole_bytes..];
            let fraction_bytes = if fraction[0] == flip {
                0
            } else {
                first_at_most(fraction, 0, flip)
            };
            1 + whole_bytes + fraction_bytes + 1
        }
        Type::Float => 8,
        Type::Bool => 1,
        Type::Time => 12,
        Type::Date => 4,
        Type::List(item) => list_length(item, row, flip),
    }
}

fn list_length(item: &Type, row: &[u8], flip: u8) -> usize {
    let mut length = 0;
    loop {
        length += match row[length] ^ flip {
            0 => return length + 1,
            1 => 1,
            _ => 1 + value_length(item, &row[length + 1..], flip),
        };
    }
}

#[inline(always)]
fn take_presence(slot: &Slot, row: &mut &[u8]) -> Result<(), Gap<'static>> {
    let is_null = slot.signature.nullable && row[0] == 0;
    let is_marked_raw = slot.is_nullable_raw() && row[0] == 1;
    let skipped = if is_null || is_marked_raw {
        1
    } else {
        slot.marker_bytes()
    };
    *row = &row[skipped..];
    if is_null { Err(Gap::Null) } else { Ok(()) }
}

#[inline(always)]
pub fn take_array<const N: usize>(row: &mut &[u8]) -> [u8; N] {
    let (taken, rest) = row.split_first_chunk().expect("an encoded row is whole");
    *row = rest;
    *taken
}

/// Where the first byte up to `limit` stands, once xor-ed with `flip`. Encoded text always has one.
#[inline(always)]
fn first_at_most(text: &[u8], limit: u8, flip: u8) -> usize {
    const ONES: u128 = u128::from_le_bytes([1; 16]);
    let mut at = 0;
    loop {
        let [low, high] = first_sixteen(&text[at..]);
        let bytes = (u128::from(low) | u128::from(high) << 64) ^ u128::from_le_bytes([flip; 16]);
        // Hot: tests 16 bytes at once. The subtraction borrows first at the byte that is sought.
        let found = bytes.wrapping_sub(ONES * (u128::from(limit) + 1)) & !bytes & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 16;
    }
}

/// Hot loop: most texts end within a window, and have no escape.
#[inline(always)]
fn take_texts<'a, I: Isa>(
    rows: &mut [&'a [u8]],
    texts: &mut [&'a [u8]],
    arena: &'a Bump,
    window: impl Fn(&[u8]) -> Window<I>,
) {
    for (row, text) in rows.iter_mut().zip(texts) {
        let window = window(row);
        let end = (window.at_most(1) | !window.valid).trailing_zeros() as usize;
        match row.split_at_checked(end) {
            Some((plain, [0, rest @ ..])) => {
                *text = plain;
                *row = rest;
            }
            _ => *text = take_text(row, arena),
        }
    }
}

#[inline(always)]
fn take_text<'a>(row: &mut &'a [u8], arena: &'a Bump) -> &'a [u8] {
    let plain = first_at_most(row, 1, 0);
    let length = if row[plain] == 0 {
        plain
    } else {
        first_at_most(row, 0, 0)
    };
    let text = &row[..length];
    *row = &row[length + 1..];
    if length == plain {
        text
    } else {
        unescape(text, arena)
    }
}

#[cold]
fn unescape<'a>(text: &[u8], arena: &'a Bump) -> &'a [u8] {
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            1 => plain.extend(bytes.next().map(|escaped| escaped - 1)),
            _ => plain.push(byte),
        }
    }
    arena.alloc_slice_copy(&plain)
}

fn take<'a>(kind: &Type, is_exact: bool, row: &mut &'a [u8], arena: &'a Bump) -> Value<'a> {
    match kind {
        Type::Null | Type::Text | Type::TextOrList => Value::Text(take_text(row, arena)),
        Type::Number if is_exact => Value::Number(number::take_exact(row)),
        Type::Number => Value::Number(number::take_ordered(row)),
        Type::Float => {
            let bits = u64::from_be_bytes(take_array(row));
            Value::Float(f64::from_bits(if bits >> 63 == 0 {
                !bits
            } else {
                bits & !(1 << 63)
            }))
        }
        Type::Bool => Value::Bool(take_array(row) == [1]),
        Type::Time => {
            let second = i64::from_be_bytes(take_array(row)) ^ i64::MIN;
            let nanosecond = i32::from_be_bytes(take_array(row)) ^ i32::MIN;
            Value::Time(Timestamp::new(second, nanosecond).expect("it was a time"))
        }
        Type::Date => {
            let [high, low, month, day] = take_array(row);
            let year = i16::from_be_bytes([high, low]) ^ i16::MIN;
            Value::Date(Date::new(year, month as i8, day as i8).expect("it was a date"))
        }
        Type::List(item) => {
            let items = std::iter::from_fn(|| match take_array(row) {
                [0] => None,
                [1] => Some(Err(Gap::Null)),
                _ => Some(Ok(take(item, is_exact, row, arena))),
            });
            Value::List(List::whole(Column::collect(item, items, arena), arena))
        }
    }
}

#[cfg(test)]
mod tests {
    use mrrun_core::simd::Portable;

    use super::*;

    #[test]
    fn a_text_ends_at_its_own_zero_whatever_the_window() {
        let arena = Bump::new();
        for length in 0..100 {
            let row = [vec![b'x'; length], vec![0; 100]].concat();
            for window in [Portable::window, Portable::short_window] {
                let mut rows = [&row[..]];
                let mut texts = [&[][..]];
                take_texts(&mut rows, &mut texts, &arena, |row| window(Portable, row));
                assert_eq!((texts[0].len(), rows[0].len()), (length, 99));
            }
        }
    }
}
