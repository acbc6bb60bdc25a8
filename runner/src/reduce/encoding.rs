//! Rows as bytes that compare as the rows do. The same encoding serves hashing, sorting and spilling.

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::expr::{NodeId, Signature};
use crate::simd::{COPY_SLACK, Isa, copy_over, first_sixteen, first_sixteen_in_order, vectorized};
use crate::value::{Builder, Column, Decimal, Gap, List, Scalar, Type, Value, Values};

/// No number takes more: a size, 16 bytes of whole part, 19 pairs of decimals, an end and a scale.
const MAX_NUMBER_BYTES: usize = 38;
const ZERO: u8 = 0x80;

/// One column of an encoded row.
#[derive(Clone, Debug)]
pub struct Slot {
    pub node: NodeId,
    pub signature: Signature,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Equal values have equal bytes, so a number loses its trailing zeros.
    Ascending,
    /// Cannot be decoded.
    Descending,
    /// Keeps a number's scale.
    Exact,
    /// Text as it is. It must come last, or always have the same length.
    Raw,
    /// Text that always has the same length, in reverse order. Cannot be decoded.
    RawDescending,
}

/// Encodes each row of `columns`, which has one column per slot.
pub fn encode<'a>(slots: &[Slot], columns: &[Column<'a>], rows: usize, arena: &'a Bump) -> &'a [&'a [u8]] {
    if let [Slot { form: Form::Raw, signature: Signature { nullable: false, .. }, .. }] = slots {
        return columns[0].slice(arena);
    }
    let fixed = columns.iter().map(|column| 1 + fixed_bound(column)).sum::<usize>() + COPY_SLACK;
    let ends = arena.alloc_slice_fill_copy(rows, fixed);
    for (slot, column) in slots.iter().zip(columns) {
        match column.values {
            Values::Text(texts) if matches!(slot.form, Form::Raw | Form::RawDescending) => {
                ends.iter_mut().zip(texts).for_each(|(end, text)| *end += text.len())
            }
            Values::Text(texts) => ends.iter_mut().zip(texts).for_each(|(end, text)| *end += 2 * text.len()),
            Values::List(lists) => ends.iter_mut().zip(lists).for_each(|(end, list)| *end += bound(Value::List(*list))),
            _ => {}
        }
    }
    let mut total = 0;
    let starts = arena.alloc_slice_fill_iter(ends.iter_mut().map(|end| {
        (*end, total) = (total, total + *end);
        *end
    }));
    let bytes = arena.alloc_slice_fill_copy(total, 0);
    vectorized!(|isa| for (slot, column) in slots.iter().zip(columns) {
        let target = Target { slot, column, bytes: &mut *bytes, ends: &mut *ends };
        let is_exact = slot.form == Form::Exact;
        match column.values {
            Values::Text(texts) if matches!(slot.form, Form::Raw | Form::RawDescending) => target.fill(
                #[inline(always)]
                |row, out| copy_over(texts[row], out),
            ),
            Values::Text(texts) => target.fill(
                #[inline(always)]
                |row, out| put_text(isa, texts[row], out),
            ),
            Values::Fixed(units, 0) => target.fill(
                #[inline(always)]
                |row, out| put_whole(units[row], is_exact, out),
            ),
            _ => target.fill(
                #[inline(always)]
                |row, out| column.get(row).map_or(0, |value| put(isa, value, is_exact, out)),
            ),
        }
    });
    let bytes = &*bytes;
    arena.alloc_slice_fill_iter(starts.iter().zip(&*ends).map(|(&start, &end)| &bytes[start..end]))
}

fn fixed_bound(column: &Column) -> usize {
    match column.values {
        Values::Text(_) | Values::List(_) | Values::Bool(_) => 1,
        Values::Date(_) => 4,
        Values::Fixed(_, 0) | Values::Float(_) | Values::Time(_) => 12,
        Values::Fixed(..) | Values::Decimal(_) => MAX_NUMBER_BYTES,
    }
}

fn bound(value: Value) -> usize {
    match value {
        Value::Text(text) => 2 * text.len() + 1,
        Value::List(list) => list.iter().map(|item| 1 + item.map_or(0, bound)).sum::<usize>() + 1,
        _ => MAX_NUMBER_BYTES,
    }
}

struct Target<'t> {
    slot: &'t Slot,
    column: &'t Column<'t>,
    bytes: &'t mut [u8],
    ends: &'t mut [usize],
}

impl Target<'_> {
    #[inline(always)]
    fn fill(self, mut put: impl FnMut(usize, &mut [u8]) -> usize) {
        let (nullable, descending) =
            (self.slot.signature.nullable, matches!(self.slot.form, Form::Descending | Form::RawDescending));
        for (row, end) in self.ends.iter_mut().enumerate() {
            let out = &mut self.bytes[*end..];
            let is_present = !nullable || self.column.gap(row).is_none();
            out[0] = u8::from(is_present);
            let length =
                usize::from(nullable) + if is_present { put(row, &mut out[usize::from(nullable)..]) } else { 0 };
            if descending {
                out[..length].iter_mut().for_each(|byte| *byte = !*byte);
            }
            *end += length;
        }
    }
}

/// Text ends in a 0. Its own 0 and 1 become 1 1 and 1 2.
#[inline(always)]
fn put_text(isa: impl Isa, text: &[u8], out: &mut [u8]) -> usize {
    let mut length = 0;
    if isa.position(text, |window| window.at_most(1)).is_none() {
        length = copy_over(text, out);
    } else {
        for &byte in text {
            let escape = usize::from(byte <= 1);
            (out[length], out[length + escape]) = (1, byte + escape as u8);
            length += 1 + escape;
        }
    }
    out[length] = 0;
    length + 1
}

/// A byte for sign and size, the significant bytes, and the 0 that ends a fraction.
#[inline(always)]
fn put_whole(whole: i64, is_exact: bool, out: &mut [u8]) -> usize {
    let size = (71 - (whole ^ (whole >> 63)).leading_zeros() as usize) / 8;
    let out = &mut out[..11];
    out[0] = if whole < 0 { ZERO - 1 - size as u8 } else { ZERO + size as u8 };
    out[1..9].copy_from_slice(&(whole as u64).unbounded_shl(64 - 8 * size as u32).to_be_bytes());
    out[1 + size..3 + size].fill(0);
    size + 2 + usize::from(is_exact)
}

/// The floor as a whole number, then the fraction above it in pairs of digits, each plus one.
fn put_number(number: Decimal, is_exact: bool, out: &mut [u8]) -> usize {
    let (whole, fraction) = number.floor_and_fraction();
    let size = (135 - (whole ^ (whole >> 127)).leading_zeros() as usize) / 8;
    out[0] = if whole < 0 { ZERO - 1 - size as u8 } else { ZERO + size as u8 };
    out[1..17].copy_from_slice(&(whole as u128).unbounded_shl(128 - 8 * size as u32).to_be_bytes());
    let pairs = &mut out[1 + size..][..usize::from(number.scale.div_ceil(2))];
    let mut rest = fraction as u128 * if number.scale % 2 == 1 { 10 } else { 1 };
    for pair in pairs.iter_mut().rev() {
        let above = u64::try_from(rest).map_or_else(|_| rest / 100, |small| u128::from(small / 100));
        (*pair, rest) = (1 + (rest - 100 * above) as u8, above);
    }
    let end = 1 + size + pairs.iter().rposition(|&pair| pair > 1).map_or(0, |last| last + 1);
    (out[end], out[end + 1]) = (0, number.scale);
    end + 1 + usize::from(is_exact)
}

#[inline]
fn put(isa: impl Isa, value: Value, is_exact: bool, out: &mut [u8]) -> usize {
    match value {
        Value::Text(text) => put_text(isa, text, out),
        Value::Number(number) => put_number(number, is_exact, out),
        Value::Float(float) => {
            let bits = float.to_bits();
            put_array((if float < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes(), out)
        }
        Value::Bool(truth) => put_array([u8::from(truth)], out),
        // Both parts have the instant's sign, so each orders as it is once made unsigned.
        Value::Time(time) => {
            put_array((time.as_second() ^ i64::MIN).to_be_bytes(), out)
                + put_array((time.subsec_nanosecond() ^ i32::MIN).to_be_bytes(), &mut out[8..])
        }
        Value::Date(date) => {
            let [high, low] = (date.year() ^ i16::MIN).to_be_bytes();
            put_array([high, low, date.month() as u8, date.day() as u8], out)
        }
        Value::List(list) => {
            let mut length = 0;
            for item in list.iter() {
                out[length] = 1 + u8::from(item.is_ok());
                length += 1 + item.map_or(0, |item| put(isa, item, is_exact, &mut out[length + 1..]));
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

/// Takes one slot off the front of each row.
pub fn decode<'a>(slot: &Slot, rows: &mut [&'a [u8]], arena: &'a Bump) -> Column<'a> {
    #[inline(always)]
    fn each<'a, T: Scalar<'a>>(
        slot: &Slot,
        rows: &mut [&'a [u8]],
        arena: &'a Bump,
        take: impl Fn(&mut &'a [u8]) -> T,
    ) -> Column<'a> {
        let mut column = Builder::new(rows.len(), arena);
        rows.iter_mut().for_each(|row| column.push(take_presence(slot, row).map(|()| take(row))));
        column.finish()
    }
    match (&slot.signature.kind, slot.form) {
        (_, Form::Raw) => each(slot, rows, arena, std::mem::take),
        (Type::Text, _) => each(slot, rows, arena, |row| take_text(row, arena)),
        (Type::Number, form) => decode_small_wholes(slot, rows, arena)
            .unwrap_or_else(|| each(slot, rows, arena, |row| take_number(row, form == Form::Exact))),
        (kind, _) => Column::collect(kind, rows.iter_mut().map(|row| take_slot(slot, row, arena)), arena),
    }
}

/// The usual column of numbers: whole, not negative, below 2^48 and never null. Otherwise takes nothing.
fn decode_small_wholes<'a>(slot: &Slot, rows: &mut [&'a [u8]], arena: &'a Bump) -> Option<Column<'a>> {
    let (marker, ending) = (usize::from(slot.signature.nullable), if slot.form == Form::Exact { 2 } else { 1 });
    let mut is_usual = true;
    let sizes = arena.alloc_slice_fill_copy(rows.len(), 0);
    let units = arena.alloc_slice_fill_copy(rows.len(), 0);
    for ((row, size), units) in rows.iter().zip(&mut *sizes).zip(&mut *units) {
        let [low, high] = first_sixteen(row);
        let head = low >> (8 * marker);
        let digits = (low >> (8 + 8 * marker) | high << (56 - 8 * marker)).swap_bytes();
        *size = (head as u8).wrapping_sub(ZERO);
        let bits = 8 * u32::from(*size % 8);
        is_usual &= ((marker == 0) | (low as u8 == 1)) & (*size <= 6) & ((digits << bits) >> (64 - 8 * ending) == 0);
        *units = (digits >> 1 >> (63 - bits)) as i64;
    }
    is_usual.then(|| {
        rows.iter_mut().zip(&*sizes).for_each(|(row, &size)| *row = &row[marker + 1 + usize::from(size) + ending..]);
        Column { values: Values::Fixed(units, 0), gaps: None }
    })
}

/// Takes one slot off the front of one row.
pub fn take_slot<'a>(slot: &Slot, row: &mut &'a [u8], arena: &'a Bump) -> Result<Value<'a>, Gap<'a>> {
    take_presence(slot, row)?;
    Ok(match slot.form {
        Form::Raw => Value::Text(std::mem::take(row)),
        form => take(&slot.signature.kind, form == Form::Exact, row, arena),
    })
}

/// How many bytes of `row` these ascending slots take.
#[inline]
pub fn encoded_length(slots: &[Slot], row: &[u8]) -> usize {
    let (arena, mut rest) = (Bump::new(), row);
    for slot in slots {
        match &slot.signature.kind {
            _ if take_presence(slot, &mut rest).is_err() => {}
            Type::Text => rest = &rest[first_at_most(rest, 0) + 1..],
            Type::Number => _ = take_number(&mut rest, false),
            kind => _ = take(kind, false, &mut rest, &arena),
        }
    }
    row.len() - rest.len()
}

#[inline(always)]
fn take_presence(slot: &Slot, row: &mut &[u8]) -> Result<(), Gap<'static>> {
    if slot.signature.nullable && take_array(row) == [0] { Err(Gap::Null) } else { Ok(()) }
}

#[inline(always)]
fn take_array<const N: usize>(row: &mut &[u8]) -> [u8; N] {
    let (taken, rest) = row.split_first_chunk().expect("an encoded row is whole");
    *row = rest;
    *taken
}

/// Where the first byte up to `limit` stands. Encoded text always has one.
#[inline(always)]
fn first_at_most(text: &[u8], limit: u8) -> usize {
    const ONES: u128 = u128::from_le_bytes([1; 16]);
    let mut at = 0;
    loop {
        let [low, high] = first_sixteen(&text[at..]);
        let bytes = u128::from(low) | u128::from(high) << 64;
        let found = bytes.wrapping_sub(ONES * (u128::from(limit) + 1)) & !bytes & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 16;
    }
}

#[inline(always)]
fn take_text<'a>(row: &mut &'a [u8], arena: &'a Bump) -> &'a [u8] {
    let plain = first_at_most(row, 1);
    let length = if row[plain] == 0 { plain } else { first_at_most(row, 0) };
    let text = &row[..length];
    *row = &row[length + 1..];
    if length == plain { text } else { unescape(text, arena) }
}

#[cold]
fn unescape<'a>(text: &[u8], arena: &'a Bump) -> &'a [u8] {
    let mut bytes = text.iter().copied();
    let plain = std::iter::from_fn(|| {
        bytes.next().and_then(|byte| if byte == 1 { Some(bytes.next()? - 1) } else { Some(byte) })
    });
    arena.alloc_slice_copy(&plain.collect::<Vec<u8>>())
}

#[inline(always)]
fn take_number(row: &mut &[u8], is_exact: bool) -> Decimal {
    let [sign_and_size] = take_array(row);
    let negative = sign_and_size < ZERO;
    let size = usize::from(if negative { ZERO - 1 - sign_and_size } else { sign_and_size - ZERO });
    let bytes = first_sixteen_in_order(row);
    let whole = match size {
        0..8 if !negative => i128::from(((bytes >> 64) as u64).unbounded_shr(64 - 8 * size as u32)),
        _ => {
            let bytes = bytes.unbounded_shr(128 - 8 * size as u32);
            (bytes | if negative { u128::MAX.unbounded_shl(8 * size as u32) } else { 0 }) as i128
        }
    };
    *row = &row[size..];
    let mut fraction = Decimal::ZERO;
    while let [pair @ 1..=u8::MAX] = take_array(row) {
        fraction = Decimal { units: fraction.units * 100 + i128::from(pair - 1), scale: fraction.scale + 2 };
    }
    let fraction = if fraction.scale == 0 { fraction } else { fraction.normalized() };
    let scale = if is_exact { take_array::<1>(row)[0] } else { fraction.scale };
    if scale == 0 {
        return whole.into();
    }
    Decimal {
        units: whole * Decimal::power_of_ten(scale) + fraction.units * Decimal::power_of_ten(scale - fraction.scale),
        scale,
    }
}

fn take<'a>(kind: &Type, is_exact: bool, row: &mut &'a [u8], arena: &'a Bump) -> Value<'a> {
    match kind {
        Type::Null | Type::Text | Type::TextOrList => Value::Text(take_text(row, arena)),
        Type::Number => Value::Number(take_number(row, is_exact)),
        Type::Float => {
            let bits = u64::from_be_bytes(take_array(row));
            Value::Float(f64::from_bits(if bits >> 63 == 0 { !bits } else { bits & !(1 << 63) }))
        }
        Type::Bool => Value::Bool(take_array(row) == [1]),
        Type::Time => {
            let second = i64::from_be_bytes(take_array(row)) ^ i64::MIN;
            Value::Time(Timestamp::new(second, i32::from_be_bytes(take_array(row)) ^ i32::MIN).expect("it was a time"))
        }
        Type::Date => {
            let [high, low, month, day] = take_array(row);
            Value::Date(
                Date::new(i16::from_be_bytes([high, low]) ^ i16::MIN, month as i8, day as i8).expect("it was a date"),
            )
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
    use super::*;
    use crate::expr::Binder;

    fn random_value<'a>(kind: &Type, random: &mut fastrand::Rng, arena: &'a Bump) -> Value<'a> {
        match kind {
            Type::Text => {
                Value::Text(arena.alloc_slice_fill_with(random.usize(..3) * random.usize(..12), |_| {
                    [0, 1, 2, 255][random.usize(..4)]
                }))
            }
            Type::Number => {
                let limit = Decimal::power_of_ten(random.u8(..=38));
                Value::Number(Decimal {
                    units: random.i128(1 - limit..limit),
                    scale: random.u8(..=38) * random.u8(..2),
                })
            }
            Type::Float => Value::Float(f64::from(random.i32(-9..9)) * 10f64.powi(random.i32(-300..300)) + 0.0),
            Type::Time => Value::Time(Timestamp::from_millisecond(random.i64(-3000..3000)).unwrap()),
            _ => Value::Date(Date::new(random.i16(-2..3) * 1000, random.i8(1..=12), random.i8(1..=28)).unwrap()),
        }
    }

    #[test]
    fn bytes_compare_as_values_do_and_decode_to_them() {
        let (mut random, arena) = (fastrand::Rng::with_seed(4), Bump::new());
        let node = Binder::new(jiff::tz::TimeZone::UTC).whole(0);
        for kind in [Type::Text, Type::Number, Type::Float, Type::Time, Type::Date].iter().cycle().take(5000) {
            let cells = [(); 2].map(|()| {
                if random.u8(..9) == 0 { Err(Gap::Null) } else { Ok(random_value(kind, &mut random, &arena)) }
            });
            let column = Column::collect(kind, cells.into_iter(), &arena);
            let slot = |form| Slot { node, signature: Signature::of(kind.clone()).or_null(), form };
            let encoded = |form| encode(&[slot(form)], &[column], 2, &arena).to_vec();
            let order = match cells {
                [Ok(a), Ok(b)] => a.compare(b).unwrap(),
                [a, b] => a.is_ok().cmp(&b.is_ok()),
            };
            let (up, down, mut exact) = (encoded(Form::Ascending), encoded(Form::Descending), encoded(Form::Exact));
            assert_eq!((up[0].cmp(up[1]), down[1].cmp(down[0])), (order, order), "{cells:?}");
            assert_eq!(encoded_length(&[slot(Form::Ascending)], &[up[0], up[1]].concat()), up[0].len());
            let decoded = decode(&slot(Form::Exact), &mut exact, &arena);
            assert_eq!(format!("{:?}", [decoded.get(0), decoded.get(1)]), format!("{cells:?}"));
        }
    }
}
