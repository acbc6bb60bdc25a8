//! Time stamps as logs write them.

use bumpalo::Bump;
use jiff::Timestamp;

use crate::simd::same_bytes;
use crate::value::time::pair_of_digits;
use crate::value::{Builder, Column, Fault, Gap};

/// Reads a column of text as times. `read` is not asked again for the text of the row before.
pub fn times<'a>(column: Column<'a>, arena: &'a Bump, mut read: impl FnMut(&[u8]) -> Option<Timestamp>) -> Column<'a> {
    let (mut times, mut last) = (Builder::new(column.len(), arena), (&[][..], None));
    for (row, &text) in column.slice::<&[u8]>(arena).iter().enumerate() {
        times.push(column.gap(row).map_or(Ok(()), Err).and_then(|()| {
            if !same_bytes(text, last.0) {
                last = (text, read(text));
            }
            let fault = || Fault { subject: "time", value: Some(text), problem: "is not a time that exists" };
            last.1.ok_or_else(|| Gap::Fault(arena.alloc(fault())))
        }));
    }
    times.finish()
}

/// From 1, for `Jan` in any case.
#[inline]
pub fn month(name: [u8; 3]) -> Option<i8> {
    let names = b"janfebmaraprmayjunjulaugsepoctnovdec".as_chunks::<3>().0;
    let name = name.map(|letter| letter | 0x20);
    names.iter().position(|each| *each == name).map(|index| index as i8 + 1)
}

/// The hour, minute and second of `hh:mm:ss`. A leap second counts as the second before it.
#[inline(always)]
pub fn clock(text: &[u8]) -> Option<(i8, i8, i8)> {
    let &[h0, h1, b':', m0, m1, b':', s0, s1] = text else { return None };
    let (hour, minute, second) = (pair_of_digits(h0, h1)?, pair_of_digits(m0, m1)?, pair_of_digits(s0, s1)?);
    (hour < 24 && minute < 60 && second <= 60).then_some((hour, minute, second.min(59)))
}
