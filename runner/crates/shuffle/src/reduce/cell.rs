//! Running sums and extremes, held in a record's payload.
//!
//! A narrow cell is one word: 56 bits of units over a byte of scale plus one. A wide cell is three
//! words. In both, all zeros means that no value was seen.

use std::hint::select_unpredictable;

use bumpalo::Bump;
use mrrun_core::simd::vectorized;
use mrrun_core::value::{Column, ColumnBuilder, Decimal, Gap, Total, Value, Values};

use super::error::AggregateProblem;

/// A narrow cell's units lie strictly within this of zero.
const NARROW_LIMIT: i64 = 1 << 55;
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

    /// As `combine_narrow`, but `None` for an empty cell too. That takes fewer instructions.
    #[inline(always)]
    pub fn combine_filled(self, old: i64, units: i64, scale: u8) -> Option<i64> {
        if old as u8 != scale + 1 {
            return None;
        }
        match self {
            Self::Count | Self::Sum => old.checked_add(units << 8),
            Self::Min => Some(old.min(narrow(units, scale))),
            Self::Max => Some(old.max(narrow(units, scale))),
        }
    }

    /// As `combine`, for narrow cells of any scales. `None` if 64 bits will not do.
    ///
    /// Hot loop: which cell has more decimals cannot be predicted, so both are multiplied.
    #[inline(always)]
    pub fn combine_mixed(self, old: i64, new: i64) -> Option<i64> {
        if old == 0 || new == 0 {
            return Some(old | new);
        }
        let scale_byte = (old as u8).max(new as u8);
        let aligned =
            |cell: i64| (cell & !0xff).checked_mul(power_of_ten(scale_byte - cell as u8)?);
        let old_units = aligned(old)?;
        let new_units = aligned(new)?;
        let new_wins = match self {
            Self::Count | Self::Sum => {
                return Some(old_units.checked_add(new_units)? | i64::from(scale_byte));
            }
            Self::Min => new_units < old_units,
            Self::Max => new_units > old_units,
        };
        let has_more_decimals = (new_units == old_units) & (new as u8 > old as u8);
        Some(select_unpredictable(new_wins | has_more_decimals, new, old))
    }

    /// As `combine`, for a wide cell that has at least the number's decimals. `None` otherwise, and
    /// if a sum overflows.
    #[inline(always)]
    pub fn combine_wide(self, cell: &mut [u64; WIDE_WORDS], units: i64, scale: u8) -> Option<()> {
        let old = read(cell)?;
        let factor = power_of_ten(old.scale.checked_sub(scale)?)?;
        let aligned = i128::from(units) * i128::from(factor);
        let new_wins = match self {
            // With at most 38 and 37 digits, the two add up within 128 bits.
            Self::Count | Self::Sum => {
                return write(cell, Decimal::new(old.units + aligned, old.scale.into())?);
            }
            Self::Min => aligned < old.units,
            Self::Max => aligned > old.units,
        };
        if new_wins {
            let units = units.into();
            write(cell, Decimal { units, scale })?;
        }
        Some(())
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
        Some(if winning_order.then(new.scale.cmp(&old.scale)).is_gt() {
            new
        } else {
            old
        })
    }
}

/// `units` fits 56 bits.
#[inline(always)]
pub fn narrow(units: i64, scale: u8) -> i64 {
    units << 8 | i64::from(scale + 1)
}

#[inline(always)]
pub fn try_narrow(number: Decimal) -> Option<i64> {
    let fits = (-i128::from(NARROW_LIMIT)..NARROW_LIMIT.into()).contains(&number.units);
    fits.then(|| narrow(number.units as i64, number.scale))
}

/// `None` if it does not fit 64 bits.
#[inline(always)]
pub fn power_of_ten(exponent: u8) -> Option<i64> {
    static POWERS: [i64; 1 + i64::MAX.ilog10() as usize] = {
        let mut powers = [1; _];
        let mut exponent = 1;
        while exponent < powers.len() {
            powers[exponent] = 10 * powers[exponent - 1];
            exponent += 1;
        }
        powers
    };
    POWERS.get(usize::from(exponent)).copied()
}

pub fn are_narrow(units: &[i64]) -> bool {
    let mut all = 0;
    vectorized!(|_isa| for units in units {
        all |= units.wrapping_add(NARROW_LIMIT) as u64;
    });
    all < 2 * NARROW_LIMIT as u64
}

/// `None` if a value does not fit.
pub fn narrow_cells<'a>(column: &Column, arena: &'a Bump) -> Option<&'a [u64]> {
    if let (Values::Fixed(units, scale), None) = (column.values, column.gaps) {
        let cells = units.iter().map(|&units| narrow(units, scale) as u64);
        return are_narrow(units).then(|| &*arena.alloc_slice_fill_iter(cells));
    }
    if let (Values::Decimal(numbers), None) = (column.values, column.gaps) {
        let cell = |&number: &Decimal| try_narrow(number).map(i64::cast_unsigned).ok_or(());
        return Some(
            arena
                .alloc_slice_try_fill_iter(numbers.iter().map(cell))
                .ok()?,
        );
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
    let first = cells.first().copied().unwrap_or(narrow(0, 0) as u64);
    let scale_byte = first as u8;
    // A fold has no early exit, so it becomes vector instructions.
    let have_one_scale = || {
        cells
            .iter()
            .fold(0, |differing, &cell| differing | (cell ^ first)) as u8
            == 0
    };
    if scale_byte > 0 && others.is_empty() && have_one_scale() {
        let units = arena.alloc_slice_fill_iter(cells.iter().map(|&cell| cell as i64 >> 8));
        return Column {
            values: Values::Fixed(units, scale_byte - 1),
            gaps: None,
        };
    }
    let mut column = ColumnBuilder::new(cells.len(), arena);
    let mut others = others.iter().peekable();
    for (row, &cell) in cells.iter().enumerate() {
        match others.next_if(|&&(other_row, _)| other_row == row) {
            Some(&(_, number)) => column.push(Ok(number)),
            None => column.push(read(&[cell]).ok_or(Gap::Null)),
        }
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
    Some(Decimal {
        units,
        scale: scale.checked_sub(1)?,
    })
}

/// `None`, with the cell unchanged, if the number does not fit.
#[inline(always)]
pub fn write(cell: &mut [u64], number: Decimal) -> Option<()> {
    let Decimal { units, scale } = number;
    match cell {
        [_] if units.unsigned_abs() >= NARROW_LIMIT as u128 => return None,
        [word] => *word = narrow(units as i64, scale) as u64,
        _ => cell.copy_from_slice(&[units as u64, (units >> 64) as u64, u64::from(scale) + 1]),
    }
    Some(())
}

/// The `count` cells of a payload.
#[inline(always)]
pub fn split(payload: &[u8], count: usize) -> impl Iterator<Item = &[u64]> {
    let words: &[u64] = if count == 0 {
        &[]
    } else {
        bytemuck::cast_slice(payload)
    };
    let width = if words.len() == count { 1 } else { WIDE_WORDS };
    (0..count).map(move |index| &words[index * width..][..width])
}

/// Combines one cell of all the records of each group, into a column.
pub struct Accumulator {
    op: CellOp,
    /// The group's result as a narrow cell, for as long as it fits one.
    narrow: u64,
    /// The group's result after that.
    wide: Option<Box<WideResult>>,
    /// The results of finished groups, and those among them that are not narrow.
    finished: Vec<u64>,
    finished_wide: Vec<(usize, Decimal)>,
}

struct WideResult {
    current: Option<Decimal>,
    /// The values that would have made a sum overflow. Later ones may yet cancel them.
    excess: Total,
}

impl Accumulator {
    pub fn new(op: CellOp) -> Self {
        Self {
            op,
            narrow: 0,
            wide: None,
            finished: Vec::new(),
            finished_wide: Vec::new(),
        }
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
        if let ([new], None) = (cell, &self.wide)
            && let Some(combined) = self.op.combine_mixed(self.narrow as i64, *new as i64)
        {
            self.narrow = combined as u64;
            return;
        }
        let Some(number) = read(cell) else { return };
        let widen = || {
            Box::new(WideResult {
                current: read(&[self.narrow]),
                excess: Total::default(),
            })
        };
        let wide = self.wide.get_or_insert_with(widen);
        match self.op.combine(wide.current, number) {
            Some(combined) => wide.current = Some(combined),
            None => wide.excess.add(number),
        }
    }

    #[inline(always)]
    pub fn finish_group(&mut self) -> Result<(), AggregateProblem> {
        let result = std::mem::take(&mut self.narrow);
        let row = self.finished.len();
        self.finished.push(if result == 0 {
            self.result_of_nothing()
        } else {
            result
        });
        if let Some(wide) = self.wide.take() {
            let WideResult {
                current,
                excess: mut total,
            } = *wide;
            total.add(current.unwrap_or_default());
            let total = total.to_decimal().ok_or(AggregateProblem::SumOverflow)?;
            self.finished_wide.push((row, total));
        }
        Ok(())
    }

    /// Adds groups that each have one narrow cell, between groups.
    pub fn add_whole_groups(&mut self, cells: impl Iterator<Item = u64>) {
        let empty = self.result_of_nothing();
        self.finished
            .extend(cells.map(|cell| if cell == 0 { empty } else { cell }));
    }

    #[inline(always)]
    fn result_of_nothing(&self) -> u64 {
        if self.op == CellOp::Count {
            narrow(0, 0) as u64
        } else {
            0
        }
    }

    /// The results of the groups finished since the last call.
    pub fn take_column<'a>(&mut self, arena: &'a Bump) -> Column<'a> {
        let column = column(&self.finished, &self.finished_wide, arena);
        self.finished_wide.clear();
        self.finished.clear();
        column
    }
}
