//! Rows as bytes that compare as the rows do. The same encoding serves hashing, sorting and
//! spilling.

mod decode;
mod encode;
mod number;

use mrrun_core::value::Type;
use mrrun_expr::{NodeId, Signature};

pub use decode::{decode, encoded_length, take_slot};
pub use encode::encode;
pub use number::{ordered_number, take_ordered};

/// One column of an encoded row.
#[derive(Clone, Debug)]
pub struct Slot {
    pub node: NodeId,
    pub signature: Signature,
    pub encoding: SlotEncoding,
}

impl Slot {
    /// Null is a 0. Any other value of a slot that may be null follows a 1, unless it never starts
    /// with a 0. For raw text that depends on the value: see `needs_marker`.
    #[inline(always)]
    fn marker_bytes(&self) -> usize {
        let is_number = matches!(self.signature.kind, Type::Number);
        usize::from(self.signature.nullable && !is_number && self.encoding != SlotEncoding::Raw)
    }

    #[inline(always)]
    pub fn is_descending(&self) -> bool {
        matches!(
            self.encoding,
            SlotEncoding::Descending | SlotEncoding::RawDescending
        )
    }

    #[inline(always)]
    fn is_nullable_raw(&self) -> bool {
        self.signature.nullable && self.encoding == SlotEncoding::Raw
    }
}

/// Raw text that may be null follows a 1 only if it could be taken for null or for that marker.
/// So the usual key is its own encoding, and is not copied.
#[inline(always)]
fn needs_marker(text: &[u8]) -> bool {
    matches!(text, [] | [0 | 1, ..])
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlotEncoding {
    /// Equal values have equal bytes, so a number loses its trailing zeros.
    Ascending,
    /// Cannot be decoded.
    Descending,
    /// For payloads: keeps a number's scale, but not its order.
    Exact,
    /// Text as it is. It must come last, or never be the start of another.
    Raw,
    /// Text that is never the start of another, in reverse order. Cannot be decoded.
    RawDescending,
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;
    use jiff::Timestamp;
    use jiff::civil::Date;
    use mrrun_core::value::{Column, Decimal, Gap, List, Value};
    use mrrun_expr::Binder;

    use super::*;

    fn random_value<'a>(kind: &Type, random: &mut fastrand::Rng, arena: &'a Bump) -> Value<'a> {
        match kind {
            Type::Text => Value::Text(
                arena.alloc_slice_fill_with(random.usize(..3) * random.usize(..12), |_| {
                    [0, 1, 2, 255][random.usize(..4)]
                }),
            ),
            Type::Number => {
                let limit = Decimal::power_of_ten(random.u8(..=38));
                Value::Number(Decimal {
                    units: random.i128(1 - limit..limit),
                    scale: random.u8(..=38) * random.u8(..2),
                })
            }
            Type::Float => {
                Value::Float(f64::from(random.i32(-9..9)) * 10f64.powi(random.i32(-300..300)) + 0.0)
            }
            Type::Time => {
                Value::Time(Timestamp::from_millisecond(random.i64(-3000..3000)).unwrap())
            }
            _ => Value::Date(
                Date::new(
                    random.i16(-2..3) * 1000,
                    random.i8(1..=12),
                    random.i8(1..=28),
                )
                .unwrap(),
            ),
        }
    }

    #[test]
    fn bytes_compare_as_values_do_and_decode_to_them() {
        let mut random = fastrand::Rng::with_seed(4);
        let arena = Bump::new();
        let node = Binder::new(jiff::tz::TimeZone::UTC).whole(0);
        let kinds = [
            Type::Text,
            Type::Number,
            Type::Float,
            Type::Time,
            Type::Date,
        ];
        for kind in kinds.iter().cycle().take(5000) {
            let cells = [(); 2].map(|()| {
                if random.u8(..9) == 0 {
                    Err(Gap::Null)
                } else {
                    Ok(random_value(kind, &mut random, &arena))
                }
            });
            let column = Column::collect(kind, cells.into_iter(), &arena);
            let slot = |encoding| Slot {
                node,
                signature: Signature::of(kind.clone()).or_null(),
                encoding,
            };
            let encoded = |encoding| encode(&[slot(encoding)], &[column], 2, &arena).to_vec();
            let order = match cells {
                [Ok(a), Ok(b)] => a.compare(b).unwrap(),
                [a, b] => a.is_ok().cmp(&b.is_ok()),
            };
            let up = encoded(SlotEncoding::Ascending);
            let down = encoded(SlotEncoding::Descending);
            let mut exact = encoded(SlotEncoding::Exact);
            assert_eq!(
                (up[0].cmp(up[1]), down[1].cmp(down[0])),
                (order, order),
                "{cells:?}"
            );
            let slots = [
                slot(SlotEncoding::Descending),
                slot(SlotEncoding::Ascending),
            ];
            let row = [down[0], up[1], up[0]].concat();
            assert_eq!(encoded_length(&slots, &row), down[0].len() + up[1].len());
            let from_key = decode(&slot(SlotEncoding::Ascending), &mut up.clone(), &arena);
            assert_eq!(
                encode(&[slot(SlotEncoding::Ascending)], &[from_key], 2, &arena),
                up
            );
            let decoded = decode(&slot(SlotEncoding::Exact), &mut exact, &arena);
            assert_eq!(
                format!("{:?}", [decoded.get(0), decoded.get(1)]),
                format!("{cells:?}")
            );
        }
    }

    #[test]
    fn raw_text_that_may_be_null_keeps_its_order_and_decodes() {
        let arena = Bump::new();
        let slots = [Slot {
            node: Binder::new(jiff::tz::TimeZone::UTC).whole(0),
            signature: Signature::of(Type::Text).or_null(),
            encoding: SlotEncoding::Raw,
        }];
        let texts: [&[u8]; 7] = [b"", b"\0", b"\0a", b"\x01", b"\x01\x01", b"\x02", b"a"];
        let mut cells = vec![Err(Gap::Null)];
        cells.extend(texts.map(|text| Ok(Value::Text(text))));
        let column = Column::collect(&Type::Text, cells.iter().copied(), &arena);
        let mut rows = encode(&slots, &[column], cells.len(), &arena).to_vec();
        assert!(rows.is_sorted_by(|a, b| a < b));
        for (index, &cell) in cells.iter().enumerate() {
            let alone = Column::collect(&Type::Text, [cell].into_iter(), &arena);
            assert_eq!(encode(&slots, &[alone], 1, &arena), [rows[index]]);
        }
        let decoded = decode(&slots[0], &mut rows, &arena);
        let decoded: Vec<_> = (0..cells.len()).map(|row| decoded.get(row)).collect();
        assert_eq!(format!("{decoded:?}"), format!("{cells:?}"));
    }

    #[test]
    fn the_end_of_a_list_is_found_in_either_order() {
        let mut random = fastrand::Rng::with_seed(7);
        let arena = Bump::new();
        let node = Binder::new(jiff::tz::TimeZone::UTC).whole(0);
        for item in [Type::Text, Type::Number, Type::Date]
            .iter()
            .cycle()
            .take(300)
        {
            let cell = |_| {
                if random.bool() {
                    Err(Gap::Null)
                } else {
                    Ok(random_value(item, &mut random, &arena))
                }
            };
            let list = List::whole(Column::collect(item, (0..4).map(cell), &arena), &arena);
            for encoding in [SlotEncoding::Ascending, SlotEncoding::Descending] {
                let slots = [Slot {
                    node,
                    signature: Signature::of(Type::list_of(item.clone())),
                    encoding,
                }];
                let row = encode(
                    &slots,
                    &[Column::repeat(Value::List(list), 1, &arena)],
                    1,
                    &arena,
                )[0];
                assert_eq!(encoded_length(&slots, &row.repeat(2)), row.len());
            }
        }
    }
}
