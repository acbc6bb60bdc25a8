//! Running sums and extremes, held in a record's payload.
//!
//! A narrow cell is one word: 56 bits of units over a byte of scale plus one. A wide cell is three
//! words. In both, all zeros means that no value was seen.

use std::hint::select_unpredictable;

use bumpalo::Bump;

use crate::value::{Builder, Column, Decimal, Gap, Total, Value, Values};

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
    /// Narrow cells of one scale add and compare as plain words. `None` if that will not do.
    #[inline(always)]
    pub fn combine_narrow(self, old: i64, new: i64) -> Option<i64> {
        // An empty cell's scale byte is 0.
        if (old as u8).min((old ^ new) as u8) != 0 {
            return None;
        }
        match self {
            Self::Count | Self::Sum => (old & !0xff).checked_add(new),
            Self::Min => Some(select_unpredictable((old == 0) | (new < old), new, old)),
            Self::Max => Some(select_unpredictable((old == 0) | (new > old), new, old)),
        }
    }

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

pub fn are_narrow(units: &[i64]) -> bool {
    units.iter().fold(0, |all, units| all | (units ^ (units >> 63))) < 1 << 55
}

/// `None` if a value does not fit.
pub fn narrow_cells<'a>(column: &Column, arena: &'a Bump) -> Option<&'a [u64]> {
    if let (Values::Fixed(units, scale), None) = (column.values, column.gaps) {
        let cells = units.iter().map(|&units| narrow(units, scale) as u64);
        return are_narrow(units).then(|| &*arena.alloc_slice_fill_iter(cells));
    }
    let cells = arena.alloc_slice_fill_copy(column.len(), 0);
    for (row, cell) in cells.chunks_exact_mut(1).enumerate() {
        if let Ok(Value::Number(number)) = column.get(row) {
            write(cell, number)?;
        }
    }
    Some(cells)
}

/// The values of narrow cells, but for some rows, in order, that have others.
pub fn column<'a>(cells: &[u64], others: &[(usize, Decimal)], arena: &'a Bump) -> Column<'a> {
    let scale_byte = cells.first().map_or(1, |&cell| cell as u8);
    if scale_byte > 0 && others.is_empty() && cells.iter().fold(0, |all, &cell| all | (cell ^ cells[0])) as u8 == 0 {
        let units = arena.alloc_slice_fill_iter(cells.iter().map(|&cell| cell as i64 >> 8));
        return Column { values: Values::Fixed(units, scale_byte - 1), gaps: None };
    }
    let (mut column, mut others) = (Builder::new(cells.len(), arena), others.iter().peekable());
    for (row, &cell) in cells.iter().enumerate() {
        let other = others.next_if(|&&(at, _)| at == row).map(|&(_, number)| number);
        column.push(other.or(read(&[cell])).ok_or(Gap::Null));
    }
    column.finish()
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

/// The `count` cells of a payload.
#[inline(always)]
pub fn split(payload: &[u8], count: usize) -> impl Iterator<Item = &[u64]> {
    let words: &[u64] = if count == 0 { &[] } else { bytemuck::cast_slice(payload) };
    let width = if words.len() == count { 1 } else { WIDE_WORDS };
    (0..count).map(move |index| &words[index * width..][..width])
}

/// Combines one cell of all the records of each group, into a column.
pub struct Accumulator {
    op: CellOp,
    /// The group's result as a narrow cell, for as long as it fits one.
    narrow: u64,
    /// After that: the result, and what a sum had no room for.
    wide: Option<Box<(Option<Decimal>, Total)>>,
    /// The results of finished groups, and those among them that are not narrow.
    finished: Vec<u64>,
    finished_wide: Vec<(usize, Decimal)>,
}

impl Accumulator {
    pub fn new(op: CellOp) -> Self {
        Self { op, narrow: 0, wide: None, finished: Vec::new(), finished_wide: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, cell: &[u64]) {
        if let ([new], None) = (cell, &self.wide)
            && let Some(combined) = self.op.combine_narrow(self.narrow as i64, *new as i64)
        {
            self.narrow = combined as u64;
        } else {
            self.add_in_general(cell);
        }
    }

    fn add_in_general(&mut self, cell: &[u64]) {
        let Some(number) = read(cell) else { return };
        let (current, excess) =
            &mut **self.wide.get_or_insert_with(|| Box::new((read(&[self.narrow]), Total::default())));
        match self.op.combine(*current, number) {
            None => excess.add(number),
            combined => *current = combined,
        }
    }

    /// The result so far, if it is small, as a count is.
    pub fn peek(&self) -> Decimal {
        self.wide.as_ref().map_or(read(&[self.narrow]), |wide| wide.0).unwrap_or_default()
    }

    /// The error is an overflow.
    #[inline(always)]
    pub fn finish_group(&mut self) -> Result<(), &'static str> {
        let result = std::mem::take(&mut self.narrow);
        self.finished.push(if result == 0 { self.result_of_nothing() } else { result });
        if let Some((current, mut total)) = self.wide.take().map(|wide| *wide) {
            total.add(current.unwrap_or_default());
            self.finished_wide
                .push((self.finished.len() - 1, total.to_decimal().ok_or("the sum has more than 38 digits")?));
        }
        Ok(())
    }

    /// Adds groups that each have one narrow cell, between groups.
    pub fn add_whole_groups(&mut self, cells: impl Iterator<Item = u64>) {
        let empty = self.result_of_nothing();
        self.finished.extend(cells.map(|cell| if cell == 0 { empty } else { cell }));
    }

    #[inline(always)]
    fn result_of_nothing(&self) -> u64 {
        if self.op == CellOp::Count { narrow(0, 0) as u64 } else { 0 }
    }

    /// The results of the groups finished since the last call.
    pub fn take_column<'a>(&mut self, arena: &'a Bump) -> Column<'a> {
        let column = column(&self.finished, &self.finished_wide, arena);
        self.finished_wide.clear();
        self.finished.clear();
        column
    }
}
