//! The values that jobs compute, one at a time and in columns.

pub mod characters;
mod column;
mod decimal;
mod numeral;
pub mod text_or_list;
pub mod time;

use std::cmp::Ordering;
use std::fmt;
use std::io::Write;

pub use column::{Builder, Column, Fault, Gap, Layer, List, Scalar, Values};
pub use decimal::{Decimal, Total};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
pub use numeral::{NumberMarks, whole_number, whole_numbers_as_text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// The literal `null`, until its use gives it a type. Held as text.
    Null,
    Text,
    Number,
    Float,
    Bool,
    Time,
    Date,
    List(Box<Type>),
    /// A JSON field, which is text in one record and a list in the next. Held as text: see [`text_or_list`].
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
            Self::Float(float) => write!(out, "{float}").expect("a vector takes any write"),
            Self::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
            Self::Time(instant) => time::write_time(instant, zone, out),
            Self::Date(date) => time::write_date(date, out),
            Self::List(list) => list.join(b",", zone, out),
        }
    }

    /// Orders two values of one type. Lists have no order.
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

/// Data as a message may show it: at most `most` characters, with nothing that a terminal would obey.
pub fn excerpt(text: &[u8], most: usize) -> String {
    let head = String::from_utf8_lossy(&text[..text.len().min(4 * most + 4)]);
    let mut shown = String::new();
    for (count, character) in head.chars().enumerate() {
        if count == most {
            return shown + "...";
        }
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
