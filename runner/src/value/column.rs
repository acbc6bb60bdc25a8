//! A batch's values for one expression. Columns live in an arena that is reset after each batch.

use std::fmt;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{Decimal, Type, Value, excerpt};

#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    /// One per row. A row that has a gap holds a placeholder, which for text is empty.
    pub values: Values<'a>,
    /// `None` when every row has a value.
    pub gaps: Option<&'a [Option<Gap<'a>>]>,
}

#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    Text(&'a [&'a [u8]]),
    /// Numbers that fit 64 bits and share a scale.
    Fixed(&'a [i64], u8),
    Decimal(&'a [Decimal]),
    Float(&'a [f64]),
    Bool(&'a [bool]),
    Time(&'a [Timestamp]),
    Date(&'a [Date]),
    List(&'a [List<'a>]),
}

/// Why a row has no value. A fault spreads as null does, and counts only if it reaches a result.
#[derive(Clone, Copy, Debug)]
pub enum Gap<'a> {
    Null,
    Fault(&'a Fault<'a>),
}

/// What makes a record bad. It is put into words only if it is reported.
#[derive(Debug)]
pub struct Fault<'a> {
    /// The field or expression, as the job spells it.
    pub subject: &'a str,
    pub value: Option<&'a [u8]>,
    pub problem: &'a str,
}

impl fmt::Display for Fault<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.value {
            Some(value) => write!(formatter, "{}: '{}' {}", self.subject, excerpt(value, 60), self.problem),
            None => write!(formatter, "{}: {}", self.subject, self.problem),
        }
    }
}

/// Some rows, with a column that has a cell for each.
pub type Layer<'a> = (&'a [u32], Column<'a>);

/// A stretch of rows of another column.
#[derive(Clone, Copy, Debug)]
pub struct List<'a> {
    pub items: &'a Column<'a>,
    pub start: u32,
    pub end: u32,
}

impl<'a> List<'a> {
    pub fn whole(items: Column<'a>, arena: &'a Bump) -> Self {
        Self { items: arena.alloc(items), start: 0, end: items.len() as u32 }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Result<Value<'a>, Gap<'a>>> {
        (self.start as usize..self.end as usize).map(move |row| self.items.get(row))
    }

    /// Appends the items as text. A null item is empty.
    pub fn join(self, separator: &[u8], zone: &TimeZone, out: &mut Vec<u8>) {
        for (index, item) in self.iter().enumerate() {
            if index > 0 {
                out.extend_from_slice(separator);
            }
            if let Ok(value) = item {
                value.write(zone, out);
            }
        }
    }
}

/// Evaluates the body with `$scalar` as the Rust type behind `$kind`.
macro_rules! with_scalar {
    ($kind:expr, $scalar:ident => $body:expr) => {
        match $kind {
            Type::Null | Type::Text | Type::TextOrList => with_scalar!(@ &'t [u8], $scalar => $body),
            Type::Number => with_scalar!(@ Decimal, $scalar => $body),
            Type::Float => with_scalar!(@ f64, $scalar => $body),
            Type::Bool => with_scalar!(@ bool, $scalar => $body),
            Type::Time => with_scalar!(@ Timestamp, $scalar => $body),
            Type::Date => with_scalar!(@ Date, $scalar => $body),
            Type::List(_) => with_scalar!(@ List<'t>, $scalar => $body),
        }
    };
    (@ $rust:ty, $scalar:ident => $body:expr) => {{
        type $scalar<'t> = $rust;
        $body
    }};
}

impl<'a> Column<'a> {
    pub fn of<T: Scalar<'a>>(values: &'a [T], arena: &'a Bump) -> Self {
        Self { values: T::wrap(values, arena), gaps: None }
    }

    pub fn repeat(value: Value<'a>, rows: usize, arena: &'a Bump) -> Self {
        fn fill<'a, T: Scalar<'a>>(value: T, rows: usize, arena: &'a Bump) -> Column<'a> {
            Column::of(arena.alloc_slice_fill_copy(rows, value), arena)
        }
        match value {
            Value::Number(number) => match i64::try_from(number.units) {
                Ok(units) => {
                    Self { values: Values::Fixed(arena.alloc_slice_fill_copy(rows, units), number.scale), gaps: None }
                }
                Err(_) => fill(number, rows, arena),
            },
            Value::Text(text) => fill(text, rows, arena),
            Value::Float(float) => fill(float, rows, arena),
            Value::Bool(truth) => fill(truth, rows, arena),
            Value::Time(time) => fill(time, rows, arena),
            Value::Date(date) => fill(date, rows, arena),
            Value::List(list) => fill(list, rows, arena),
        }
    }

    pub fn nulls(kind: &Type, rows: usize, arena: &'a Bump) -> Self {
        let values = match kind {
            Type::Number => Values::Fixed(arena.alloc_slice_fill_copy(rows, 0), 0),
            _ => with_scalar!(kind, T => T::wrap(arena.alloc_slice_fill_copy(rows, T::PLACEHOLDER), arena)),
        };
        Self { values, gaps: (rows > 0).then(|| &*arena.alloc_slice_fill_copy(rows, Some(Gap::Null))) }
    }

    /// Collects cells that are all of type `kind`.
    pub fn collect(kind: &Type, cells: impl Iterator<Item = Result<Value<'a>, Gap<'a>>>, arena: &'a Bump) -> Self {
        with_scalar!(kind, T => {
            let mut column = Builder::new(cells.size_hint().0, arena);
            cells.for_each(|cell| column.push(cell.map(T::unwrap)));
            column.finish()
        })
    }

    /// Puts a column together from layers that cover every row; a later one hides an earlier.
    /// A layer that has only gaps may be of any type.
    pub fn overlay(kind: &Type, rows: usize, layers: &[Layer<'a>], arena: &'a Bump) -> Self {
        fn lay<'a, 'l, T: Copy + 'l>(
            rows: usize,
            under: T,
            layers: impl Iterator<Item = (&'l [u32], &'l [T])>,
            arena: &'a Bump,
        ) -> &'a mut [T] {
            let cells = arena.alloc_slice_fill_copy(rows, under);
            layers.for_each(|(rows, values)| {
                rows.iter().zip(values).for_each(|(&row, &value)| cells[row as usize] = value)
            });
            cells
        }
        let gaps = layers.iter().any(|(_, column)| column.gaps.is_some()).then(|| {
            let none = &*arena.alloc_slice_fill_copy(rows, None);
            &*lay(rows, None, layers.iter().map(|(rows, column)| (*rows, column.gaps.unwrap_or(none))), arena)
        });
        let filled =
            layers.iter().filter(|(_, column)| column.gaps.is_none_or(|gaps| gaps.iter().any(Option::is_none)));
        let fixed = |(rows, column): &Layer<'a>| {
            if let Values::Fixed(units, scale) = column.values { Some((*rows, units, scale)) } else { None }
        };
        let scale = filled.clone().next().and_then(fixed).map(|(.., scale)| scale);
        let values = match scale {
            Some(scale) if filled.clone().all(|layer| fixed(layer).is_some_and(|(.., each)| each == scale)) => {
                Values::Fixed(
                    lay(rows, 0, filled.filter_map(fixed).map(|(rows, units, _)| (rows, units)), arena),
                    scale,
                )
            }
            _ => with_scalar!(kind, T => {
                T::wrap(lay(rows, T::PLACEHOLDER, filled.map(|(rows, column)| (*rows, column.slice::<T>(arena))), arena), arena)
            }),
        };
        Self { values, gaps: gaps.filter(|gaps| gaps.iter().any(Option::is_some)) }
    }

    pub fn len(&self) -> usize {
        match self.values {
            Values::Text(values) => values.len(),
            Values::Fixed(values, _) => values.len(),
            Values::Decimal(values) => values.len(),
            Values::Float(values) => values.len(),
            Values::Bool(values) => values.len(),
            Values::Time(values) => values.len(),
            Values::Date(values) => values.len(),
            Values::List(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn gap(&self, row: usize) -> Option<Gap<'a>> {
        self.gaps.and_then(|gaps| gaps[row])
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Result<Value<'a>, Gap<'a>> {
        if let Some(gap) = self.gap(row) {
            return Err(gap);
        }
        Ok(match self.values {
            Values::Text(values) => Value::Text(values[row]),
            Values::Fixed(units, scale) => Value::Number(Decimal { units: units[row].into(), scale }),
            Values::Decimal(values) => Value::Number(values[row]),
            Values::Float(values) => Value::Float(values[row]),
            Values::Bool(values) => Value::Bool(values[row]),
            Values::Time(values) => Value::Time(values[row]),
            Values::Date(values) => Value::Date(values[row]),
            Values::List(values) => Value::List(values[row]),
        })
    }

    /// The values of a column whose type the plan has checked.
    pub fn slice<T: Scalar<'a>>(&self, arena: &'a Bump) -> &'a [T] {
        T::slice(self.values, arena)
    }

    /// Empties the text of rows that were given a gap after their value was computed.
    pub fn with_placeholders(self, arena: &'a Bump) -> Self {
        let Values::Text(texts) = self.values else { return self };
        let texts =
            arena.alloc_slice_fill_with(texts.len(), |row| if self.gap(row).is_some() { &[] } else { texts[row] });
        Self { values: Values::Text(texts), ..self }
    }

    /// Each row that has a fault, with the fault.
    pub fn faults(&self) -> impl Iterator<Item = (usize, &'a Fault<'a>)> + use<'a> {
        self.gaps.unwrap_or_default().iter().enumerate().filter_map(|(row, gap)| match gap {
            Some(Gap::Fault(fault)) => Some((row, *fault)),
            _ => None,
        })
    }

    pub fn slice_rows(&self, rows: std::ops::Range<usize>) -> Self {
        let gaps = self.gaps.map(|gaps| &gaps[rows.clone()]);
        let values = match self.values {
            Values::Text(values) => Values::Text(&values[rows]),
            Values::Fixed(units, scale) => Values::Fixed(&units[rows], scale),
            Values::Decimal(values) => Values::Decimal(&values[rows]),
            Values::Float(values) => Values::Float(&values[rows]),
            Values::Bool(values) => Values::Bool(&values[rows]),
            Values::Time(values) => Values::Time(&values[rows]),
            Values::Date(values) => Values::Date(&values[rows]),
            Values::List(values) => Values::List(&values[rows]),
        };
        Self { values, gaps }
    }

    /// The given rows, in the given order.
    pub fn gather(&self, rows: &[u32], arena: &'a Bump) -> Self {
        fn pick<'a, T: Copy>(values: &[T], rows: &[u32], arena: &'a Bump) -> &'a [T] {
            arena.alloc_slice_fill_iter(rows.iter().map(|&row| values[row as usize]))
        }
        let values = match self.values {
            Values::Text(values) => Values::Text(pick(values, rows, arena)),
            Values::Fixed(units, scale) => Values::Fixed(pick(units, rows, arena), scale),
            Values::Decimal(values) => Values::Decimal(pick(values, rows, arena)),
            Values::Float(values) => Values::Float(pick(values, rows, arena)),
            Values::Bool(values) => Values::Bool(pick(values, rows, arena)),
            Values::Time(values) => Values::Time(pick(values, rows, arena)),
            Values::Date(values) => Values::Date(pick(values, rows, arena)),
            Values::List(values) => Values::List(pick(values, rows, arena)),
        };
        let gaps = self.gaps.filter(|gaps| rows.iter().any(|&row| gaps[row as usize].is_some()));
        Self { values, gaps: gaps.map(|gaps| pick(gaps, rows, arena)) }
    }
}

/// The Rust type behind a [`Type`].
pub trait Scalar<'a>: Copy + 'a {
    const PLACEHOLDER: Self;
    fn wrap(values: &'a [Self], arena: &'a Bump) -> Values<'a>;
    fn slice(values: Values<'a>, arena: &'a Bump) -> &'a [Self];
    fn unwrap(value: Value<'a>) -> Self;
}

macro_rules! scalar {
    ($rust:ty, $variant:ident, $placeholder:expr) => {
        impl<'a> Scalar<'a> for $rust {
            const PLACEHOLDER: Self = $placeholder;

            fn wrap(values: &'a [Self], _: &'a Bump) -> Values<'a> {
                Values::$variant(values)
            }

            fn slice(values: Values<'a>, _: &'a Bump) -> &'a [Self] {
                let Values::$variant(values) = values else { unreachable!("the plan checked this column's type") };
                values
            }

            #[inline(always)]
            fn unwrap(value: Value<'a>) -> Self {
                let Value::$variant(value) = value else { unreachable!("the plan checked this value's type") };
                value
            }
        }
    };
}

// `&[]` points nowhere, and `memcmp` is slow on that.
scalar!(&'a [u8], Text, b" ".split_at(0).0);
scalar!(f64, Float, 0.0);
scalar!(bool, Bool, false);
scalar!(Timestamp, Time, Timestamp::UNIX_EPOCH);
scalar!(Date, Date, Date::constant(1970, 1, 1));
scalar!(List<'a>, List, List { items: &Column { values: Values::Text(&[]), gaps: None }, start: 0, end: 0 });

impl<'a> Scalar<'a> for Decimal {
    const PLACEHOLDER: Self = Decimal::ZERO;

    fn wrap(values: &'a [Self], arena: &'a Bump) -> Values<'a> {
        let scale = values.first().map_or(0, |number| number.scale);
        if values.iter().all(|number| number.scale == scale && i64::try_from(number.units).is_ok()) {
            Values::Fixed(arena.alloc_slice_fill_iter(values.iter().map(|number| number.units as i64)), scale)
        } else {
            Values::Decimal(values)
        }
    }

    fn slice(values: Values<'a>, arena: &'a Bump) -> &'a [Self] {
        match values {
            Values::Decimal(values) => values,
            Values::Fixed(units, scale) => {
                arena.alloc_slice_fill_iter(units.iter().map(|&units| Decimal { units: units.into(), scale }))
            }
            _ => unreachable!("the plan checked this column's type"),
        }
    }

    #[inline(always)]
    fn unwrap(value: Value<'a>) -> Self {
        let Value::Number(number) = value else { unreachable!("the plan checked this value's type") };
        number
    }
}

/// Builds a column row by row.
pub struct Builder<'a, T> {
    values: ArenaVec<'a, T>,
    /// Reaches as far as the last gap.
    gaps: ArenaVec<'a, Option<Gap<'a>>>,
}

impl<'a, T: Scalar<'a>> Builder<'a, T> {
    pub fn new(rows: usize, arena: &'a Bump) -> Self {
        Self { values: ArenaVec::with_capacity_in(rows, arena), gaps: ArenaVec::new_in(arena) }
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Result<T, Gap<'a>>) {
        match cell {
            Ok(value) => self.values.push(value),
            Err(gap) => self.push_gap(gap),
        }
    }

    #[inline]
    fn push_gap(&mut self, gap: Gap<'a>) {
        if self.gaps.len() < self.values.len() || self.gaps.capacity() == 0 {
            self.gaps.reserve(self.values.capacity() - self.gaps.len());
            self.gaps.resize(self.values.len(), None);
        }
        self.gaps.push(Some(gap));
        self.values.push(T::PLACEHOLDER);
    }

    pub fn rows(&self) -> usize {
        self.values.len()
    }

    pub fn truncate(&mut self, rows: usize) {
        self.values.truncate(rows);
        self.gaps.truncate(rows);
    }

    pub fn finish(mut self) -> Column<'a> {
        let (arena, rows) = (self.values.bump(), self.values.len());
        let gaps = (!self.gaps.is_empty()).then(|| {
            self.gaps.resize(rows, None);
            self.gaps.into_bump_slice()
        });
        Column { values: T::wrap(self.values.into_bump_slice(), arena), gaps }
    }
}
