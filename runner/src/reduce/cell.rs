//! Running sums and extremes, held in a record's payload.
//!
//! A narrow cell is one word: 56 bits of units over a byte of scale plus one. A wide cell is three
//! words. In both, all zeros means that no value was seen.

use crate::value::{Decimal, Total};

pub const WIDE_WORDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellOp {
    /// A sum that is 0, not null, when there is nothing to add.
    Count,
    Sum,
    Min,
    Max,
}

impl CellOp {
    /// `None` if a sum overflows.
    #[inline]
    pub fn combine(self, old: Option<Decimal>, new: Decimal) -> Option<Decimal> {
        let Some(old) = old else { return Some(new) };
        let winning_order = match self {
            Self::Count | Self::Sum => return old.checked_add(new),
            Self::Min => new.cmp(&old).reverse(),
            Self::Max => new.cmp(&old),
        };
        Some(if winning_order.then(new.scale.cmp(&old.scale)).is_gt() { new } else { old })
    }
}

/// `units` fits 56 bits.
#[inline(always)]
pub fn narrow(units: i64, scale: u8) -> i64 {
    units << 8 | i64::from(scale + 1)
}

#[inline(always)]
pub fn read(cell: &[u64]) -> Option<Decimal> {
    let (units, scale) = match *cell {
        [word] => (i128::from(word as i64 >> 8), word as u8),
        [low, high, scale] => (i128::from(high as i64) << 64 | i128::from(low), scale as u8),
        _ => unreachable!("a cell is narrow or wide"),
    };
    Some(Decimal { units, scale: scale.checked_sub(1)? })
}

/// `None`, with the cell unchanged, if the number does not fit.
#[inline]
pub fn write(cell: &mut [u64], number: Decimal) -> Option<()> {
    match cell {
        [word] => {
            *word = (number.units.unsigned_abs() < 1 << 55).then(|| narrow(number.units as i64, number.scale))? as u64
        }
        _ => cell.copy_from_slice(&[number.units as u64, (number.units >> 64) as u64, u64::from(number.scale) + 1]),
    }
    Some(())
}

/// The cells of a payload that has `count` of them.
#[inline(always)]
pub fn read_all(payload: &[u8], count: usize) -> impl Iterator<Item = Option<Decimal>> {
    let words: &[u64] = if count == 0 { &[] } else { bytemuck::cast_slice(payload) };
    let width = if words.len() == count { 1 } else { WIDE_WORDS };
    (0..count).map(move |index| read(&words[index * width..][..width]))
}

/// Combines one cell of all the records of a group.
pub struct Accumulator {
    op: CellOp,
    current: Option<Decimal>,
    /// What `current` had no room for.
    excess: Option<Box<Total>>,
}

impl Accumulator {
    pub fn new(op: CellOp) -> Self {
        Self { op, current: None, excess: None }
    }

    #[inline(always)]
    pub fn add(&mut self, number: Decimal) {
        match self.op.combine(self.current, number) {
            None => self.excess.get_or_insert_default().add(number),
            combined => self.current = combined,
        }
    }

    /// The result so far, if it is small, as a count is.
    pub fn peek(&self) -> Decimal {
        self.current.unwrap_or_default()
    }

    /// The result, leaving the accumulator ready for the next group. The error is an overflow.
    #[inline(always)]
    pub fn take(&mut self) -> Result<Option<Decimal>, &'static str> {
        let current = self.current.take().or((self.op == CellOp::Count).then_some(Decimal::ZERO));
        let Some(mut total) = self.excess.take() else { return Ok(current) };
        total.add(current.unwrap_or_default());
        total.to_decimal().map(Some).ok_or("the sum has more than 38 digits")
    }
}
