//! The values that jobs compute, one at a time and in columns.

mod builder;
pub mod characters;
mod column;
mod decimal;
mod digits;
mod display;
mod division;
pub mod float;
mod gap;
mod list;
mod numeral;
mod overlay;
mod printing;
mod scalar;
mod short_numbers;
pub mod stored;
pub mod text_or_list;
pub mod time;
mod total;

use std::cmp::Ordering;
use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub use builder::ColumnBuilder;
pub use column::{Column, Values};
pub use decimal::Decimal;
pub use digits::whole_number;
pub use display::{excerpt, hex, hex_digits};
pub use gap::{Fault, Gap};
pub use list::List;
pub use numeral::NumberMarks;
pub use overlay::Layer;
pub use printing::numbers_as_text;
pub use scalar::Scalar;
pub use short_numbers::ShortNumbers;
pub use total::Total;

/// A type of the job language.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// The literal `null`, until its use gives it a type. Held as text.
    Null,
    Text,
    /// An exact [`Decimal`].
    Number,
    /// A double that is finite, and never -0.
    Float,
    Bool,
    /// An instant, which is shown in the job's time zone.
    Time,
    Date,
    List(Box<Type>),
    /// A JSON field, which is text in one record and a list in the next.
    /// Held as text: see [`text_or_list`].
    TextOrList,
}

impl Type {
    pub fn list_of(item: Type) -> Self {
        Self::List(Box::new(item))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Null => "null",
            Self::Text | Self::TextOrList => "text",
            Self::Number => "a number",
            Self::Float => "a float",
            Self::Bool => "a condition",
            Self::Time => "a time",
            Self::Date => "a date",
            Self::List(_) => "a list",
        })
    }
}

/// One cell of a column, for code that is not on a hot path.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Text(&'a [u8]),
    Number(Decimal),
    Float(f64),
    Bool(bool),
    Time(Timestamp),
    Date(Date),
    List(List<'a>),
}

impl Value<'_> {
    /// Appends the value as text output shows it.
    pub fn write(self, zone: &TimeZone, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => out.extend_from_slice(text),
            Self::Number(number) => number.write(out),
            Self::Float(value) => float::write(value, out),
            Self::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
            Self::Time(instant) => time::write_time(instant, zone, out),
            Self::Date(date) => time::write_date(date, out),
            Self::List(list) => list.join(b",", zone, out),
        }
    }

    /// Orders two values of one type. Lists have no order.
    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Number(a), Self::Number(b)) => Some(a.cmp(&b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(&b)),
            (Self::Time(a), Self::Time(b)) => Some(a.cmp(&b)),
            (Self::Date(a), Self::Date(b)) => Some(a.cmp(&b)),
            _ => None,
        }
    }
}
