//! Reads and writes dates and times.

pub mod format;
mod year_first;
pub mod zones;

use std::io::Write;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

use super::digits::are_digits;
use year_first::Cursor;

const NEEDS_FORMAT: &str = "is not a year-first date or time; say how to read it with a \
    format, as in date(x, '%d/%m/%Y') or date(x, '%m/%d/%Y')";
pub const NO_SUCH_TIME: &str = "is not a day or time that exists";

/// What a text says: a wall-clock time, and its offset if it gives one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub clock: DateTime,
    pub offset: Option<Offset>,
}

impl Reading {
    fn at(instant: Timestamp) -> Self {
        Self {
            clock: Offset::UTC.to_datetime(instant),
            offset: Some(Offset::UTC),
        }
    }

    /// A clock time that daylight saving skips moves forward; one that it repeats is the earlier.
    #[inline(always)]
    pub fn instant(self, zone: &TimeZone) -> Result<Timestamp, &'static str> {
        match self.offset {
            Some(offset) => offset.to_timestamp(self.clock),
            None => zone.to_timestamp(self.clock),
        }
        .map_err(|_| NO_SUCH_TIME)
    }

    #[inline(always)]
    pub fn date(self, zone: &TimeZone) -> Result<Date, &'static str> {
        match self.offset {
            Some(_) => Ok(zone.to_datetime(self.instant(zone)?).date()),
            None => Ok(self.clock.date()),
        }
    }

    /// As `parse_in`, for text that belongs to no job.
    pub fn parse(text: &[u8]) -> Result<Self, &'static str> {
        Self::parse_in(text, &TimeZone::UTC)
    }

    /// Reads year-first spellings and RFC 2822. `zone` helps to tell what a name such as `CST`
    /// means. The error completes a sentence about the text.
    #[inline(always)]
    pub fn parse_in(text: &[u8], zone: &TimeZone) -> Result<Self, &'static str> {
        match usual_spelling(text) {
            Some(reading) => Ok(reading),
            None => Self::parse_any(text.trim_ascii(), zone),
        }
    }

    fn parse_any(text: &[u8], zone: &TimeZone) -> Result<Self, &'static str> {
        let mut cursor = Cursor { rest: text };
        let Some(clock) = cursor.year_first() else {
            return Self::parse_rfc2822(text, zone);
        };
        let suffix = cursor.rest.trim_ascii_start();
        let clock = clock.map_err(|_| NO_SUCH_TIME);
        let offset = match suffix {
            [] => None,
            b"Z" | b"z" => Some(Offset::UTC),
            [b'+' | b'-', ..] => Some(parse_offset(suffix).ok_or(NEEDS_FORMAT)?),
            _ if zones::is_abbreviation(suffix) => Some(zones::offset_named(suffix, clock?, zone)?),
            _ => return Err(NEEDS_FORMAT),
        };
        Ok(Self {
            clock: clock?,
            offset,
        })
    }

    fn parse_rfc2822(text: &[u8], zone: &TimeZone) -> Result<Self, &'static str> {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let instant = parser.parse_timestamp(text).map_err(|_| NEEDS_FORMAT)?;
        let comment = memchr::memchr(b'(', text).unwrap_or(text.len());
        let stamp = text[..comment].trim_ascii_end();
        let letters = stamp
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count();
        if letters == 0 {
            return Ok(Self::at(instant));
        }
        // The RFC, and so the parser, takes every name that it does not know for UTC.
        let (head, name) = stamp.split_at(stamp.len() - letters);
        let as_utc = parser
            .parse_timestamp([head, b"+0000"].concat())
            .map_err(|_| NEEDS_FORMAT)?;
        let clock = Offset::UTC.to_datetime(as_utc);
        match zones::offset_named(name, clock, zone) {
            Ok(offset) => Ok(Self {
                clock,
                offset: Some(offset),
            }),
            // The RFC says which of several zones this is.
            Err(_) if name.eq_ignore_ascii_case(b"CST") => Ok(Self::at(instant)),
            Err(problem) => Err(problem),
        }
    }
}

/// Reads `+01`, `+0100` or `+01:00`.
pub fn parse_offset(text: &[u8]) -> Option<Offset> {
    let (sign, hours, minutes) = match *text {
        [sign, h0, h1] => (sign, pair_of_digits(h0, h1)?, 0),
        [sign, h0, h1, m0, m1] | [sign, h0, h1, b':', m0, m1] => {
            (sign, pair_of_digits(h0, h1)?, pair_of_digits(m0, m1)?)
        }
        _ => return None,
    };
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    match sign {
        b'+' if minutes < 60 => Offset::from_seconds(seconds).ok(),
        b'-' if minutes < 60 => Offset::from_seconds(-seconds).ok(),
        _ => None,
    }
}

#[inline(always)]
pub fn pair_of_digits(tens: u8, ones: u8) -> Option<i8> {
    (tens.is_ascii_digit() & ones.is_ascii_digit())
        .then(|| ((tens - b'0') * 10 + (ones - b'0')) as i8)
}

const PLAIN_DATE_BYTES: usize = 10;

/// Reads `2016-01-02`, and no other spelling.
#[inline(always)]
pub fn plain_date(text: &[u8]) -> Option<Date> {
    const DASHES: u64 = u64::from_le_bytes(*b"\0\0\0\0\xff\0\0\xff");
    let &[head @ .., d0, d1]: &[u8; PLAIN_DATE_BYTES] = text.try_into().ok()?;
    let head = u64::from_le_bytes(head) ^ u64::from_le_bytes(*b"0000-00-");
    let day = u64::from(u16::from_le_bytes([d0, d1]) ^ u16::from_le_bytes(*b"00"));
    let digits = head & 0xffff_ffff | (head >> 40) << 32 | day << 48;
    if head & DASHES != 0 || !are_digits(digits) {
        return None;
    }
    // Each byte in an even place becomes the number of two digits that starts there.
    let [century, _, year, _, month, _, day, _] = (10 * digits + (digits >> 8)).to_le_bytes();
    let year = 100 * i16::from(century) + i16::from(year);
    Date::new(year, month as i8, day as i8).ok()
}

/// `2016-01-02`, alone or with a time to the second and perhaps a `Z`.
/// Nearly every row has this spelling, so it is matched in one pattern, with no loop.
#[inline(always)]
fn usual_spelling(text: &[u8]) -> Option<Reading> {
    let (date, rest) = text.split_at_checked(PLAIN_DATE_BYTES)?;
    let date = plain_date(date)?;
    let (time, offset) = match *rest {
        [] => (Time::midnight(), None),
        [
            b' ' | b'T',
            h0,
            h1,
            b':',
            m0,
            m1,
            b':',
            s0,
            s1,
            ref zone @ ..,
        ] if matches!(zone, [] | [b'Z']) => {
            let time = Time::new(
                pair_of_digits(h0, h1)?,
                pair_of_digits(m0, m1)?,
                pair_of_digits(s0, s1)?,
                0,
            );
            (time.ok()?, zone.first().map(|_| Offset::UTC))
        }
        _ => return None,
    };
    Some(Reading {
        clock: date.to_datetime(time),
        offset,
    })
}

#[inline(always)]
pub fn two_digits(number: i8) -> [u8; 2] {
    [b'0' + number as u8 / 10, b'0' + number as u8 % 10]
}

pub fn write_date(date: Date, out: &mut Vec<u8>) {
    if date.year() < 0 {
        return write!(out, "{date}").expect("a vector takes any write");
    }
    let [c0, c1] = two_digits((date.year() / 100) as i8);
    let [y0, y1] = two_digits((date.year() % 100) as i8);
    let [m0, m1] = two_digits(date.month());
    let [d0, d1] = two_digits(date.day());
    out.extend_from_slice(&[c0, c1, y0, y1, b'-', m0, m1, b'-', d0, d1]);
}

/// RFC 3339, with the zone's offset at that instant.
pub fn write_time(instant: Timestamp, zone: &TimeZone, out: &mut Vec<u8>) {
    let printer = jiff::fmt::temporal::DateTimePrinter::new();
    match zone.to_offset(instant) {
        offset
            if offset.is_zero() && instant.subsec_nanosecond() == 0 && instant.as_second() >= 0 =>
        {
            return write_utc_second(offset.to_datetime(instant), out);
        }
        // RFC 3339 cannot spell the odd offsets of local mean time.
        offset if offset.is_zero() || offset.seconds() % 60 != 0 => {
            printer.print_timestamp(&instant, out)
        }
        offset => printer.print_timestamp_with_offset(&instant, offset, out),
    }
    .expect("a vector takes any write");
}

/// The usual case, which the printer takes several times as long over.
fn write_utc_second(clock: DateTime, out: &mut Vec<u8>) {
    write_date(clock.date(), out);
    let [h0, h1] = two_digits(clock.hour());
    let [m0, m1] = two_digits(clock.minute());
    let [s0, s1] = two_digits(clock.second());
    out.extend_from_slice(&[b'T', h0, h1, b':', m0, m1, b':', s0, s1, b'Z']);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn year_first_spellings_are_read_and_others_are_not_guessed() {
        let read = |text: &str| {
            Reading::parse(text.as_bytes()).and_then(|reading| reading.instant(&TimeZone::UTC))
        };
        for (text, instant) in [
            ("2016/1/2", "2016-01-02T00:00:00Z"),
            ("20160102", "2016-01-02T00:00:00Z"),
            ("2016.01.02 3:04", "2016-01-02T03:04:00Z"),
            ("20160102030405", "2016-01-02T03:04:05Z"),
            ("2016-01-02 03:04:05,250", "2016-01-02T03:04:05.25Z"),
            ("2016-01-02T03:04:05+08:00", "2016-01-01T19:04:05Z"),
            ("2016-01-02 03:04:05 -0130", "2016-01-02T04:34:05Z"),
            ("Sat, 02 Jan 2016 03:04:05 GMT", "2016-01-02T03:04:05Z"),
        ] {
            assert_eq!(read(text).unwrap().to_string(), instant, "{text}");
        }
        for text in [
            "01/02/2016",
            "16-01-02",
            "1451703845",
            "2016-01",
            "2016-01-02 03:04 PM",
            "2016-01/02",
        ] {
            assert_eq!(read(text), Err(NEEDS_FORMAT), "{text}");
        }
        assert_eq!(read("2015-02-29"), Err(NO_SUCH_TIME));
    }
}
