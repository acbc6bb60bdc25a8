//! RFC 3164 and RFC 5424 messages, and the files that rsyslog writes of them.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::grid::{Grid, NULL};
use super::stamps::{clock, month, times};
use super::{Batch, Declared, Format, Kind, Parsed, Parser, bare_text};
use crate::error::Result;
use crate::expr::Signature;
use crate::expr::syntax::FieldPath;
use crate::simd::{Isa, vectorized};
use crate::value::Type;
use crate::value::time::{Reading, pair_of_digits};

pub const KIND: Kind = Kind {
    name: "syslog",
    doc: "RFC 3164 and 5424, and the files that rsyslog writes.",
    keys: &[],
    configure: |_, settings| {
        Box::new(Syslog { fields: Declared::new(NAMES.into_iter().zip(0..)), zone: settings.zone.clone() })
    },
};

const NAMES: [&str; 7] = ["time", "host", "app", "pid", "message", "facility", "severity"];
const TIME: usize = 0;
const MAX_PRIORITY: usize = 191;

static NUMERALS: LazyLock<[String; MAX_PRIORITY / 8 + 1]> = LazyLock::new(|| std::array::from_fn(|n| n.to_string()));

struct Syslog {
    /// Places in `NAMES`.
    fields: Declared<usize>,
    zone: TimeZone,
}

impl Format for Syslog {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        if self.fields.request(path) == TIME { Signature::of(Type::Time) } else { bare_text() }.or_null()
    }

    fn parser(&self) -> Box<dyn Parser + '_> {
        Box::new(self)
    }
}

/// The text before the first space, and the text after that.
#[inline(always)]
fn word(isa: impl Isa, text: &[u8]) -> (&[u8], &[u8]) {
    let space = isa.position(
        text,
        #[inline(always)]
        |window| window.equal(b' '),
    );
    space.map_or((text, &[]), |at| (&text[..at], &text[at + 1..]))
}

#[inline(always)]
fn priority(line: &[u8]) -> Option<(usize, &[u8])> {
    let length = line.iter().take(5).position(|&byte| byte == b'>').filter(|&length| length > 1)?;
    let priority =
        line[1..length].iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?))?;
    Some((priority as usize, &line[length + 1..])).filter(|(priority, _)| *priority <= MAX_PRIORITY)
}

#[inline(always)]
fn is_dated(stamp: &[u8]) -> bool {
    matches!(stamp, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T' | b't', _, _, b':', ..])
}

/// The month, day and clock of the `Oct  1 22:14:15` that starts `text`, and its length.
#[inline(always)]
fn yearless(text: &[u8]) -> Option<([i8; 5], usize)> {
    let (day, at) = match *text.get(3..7)? {
        [b' ', tens, ones, b' '] => (pair_of_digits(if tens == b' ' { b'0' } else { tens }, ones)?, 7),
        [b' ', ones, b' ', _] => (pair_of_digits(b'0', ones)?, 6),
        _ => return None,
    };
    let (hour, minute, second) = clock(text.get(at..at + 8)?)?;
    Some(([month(*text.first_chunk()?)?, day, hour, minute, second], at + 8))
}

/// What follows RFC 5424's structured data.
fn past_elements(text: &[u8]) -> Option<&[u8]> {
    if let [b'-', rest @ ..] = text {
        return Some(rest);
    }
    let (mut at, mut in_quotes) = (0, false);
    text.first().filter(|&&first| first == b'[')?;
    loop {
        at += memchr::memchr3(b'"', b'\\', b']', text.get(at..)?)? + 1;
        match text[at - 1] {
            b'"' => in_quotes = !in_quotes,
            b'\\' => at += 1,
            _ if in_quotes || text.get(at) == Some(&b'[') => {}
            _ => return Some(&text[at..]),
        }
    }
}

/// The first five fields of an RFC 5424 message, from its time on.
#[inline(always)]
fn structured(isa: impl Isa, mut rest: &[u8]) -> Option<[&[u8]; 5]> {
    let mut fields = [NULL; 5];
    for field in &mut fields {
        (*field, rest) = Some(word(isa, rest)).filter(|(word, _)| !word.is_empty())?;
    }
    let [time, host, app, pid, _] = fields.map(|field| if field == b"-" { NULL } else { field });
    let message = match past_elements(rest)? {
        [b' ', 0xef, 0xbb, 0xbf, message @ ..] | [b' ', message @ ..] | message @ [] => message,
        _ => return None,
    };
    (time.is_empty() || is_dated(time)).then_some([time, host, app, pid, message])
}

/// The first five fields of `time host app[pid]: message`.
#[inline(always)]
fn traditional(isa: impl Isa, line: &[u8]) -> Option<[&[u8]; 5]> {
    let start = if is_dated(line) { 0 } else { yearless(line)?.1 };
    let (stamp_end, after_time) = word(isa, &line[start..]);
    let time = &line[..start + stamp_end.len()];
    let (host, after_host) = match word(isa, after_time) {
        ([], _) => return None,
        // A message from the local socket has no host.
        ([.., before, b':'], _) if *before != b':' => (NULL, after_time),
        found => found,
    };
    let (tag, message) = word(isa, after_host);
    let name = tag.strip_suffix(b":").unwrap_or(tag);
    let bracket = isa.position(
        name,
        #[inline(always)]
        |window| window.equal(b'['),
    );
    Some(match bracket {
        Some(at @ 1..) if name.ends_with(b"]") => [time, host, &name[..at], &name[at + 1..name.len() - 1], message],
        _ if name.len() < tag.len() => [time, host, if name.is_empty() { NULL } else { name }, NULL, message],
        _ => [time, host, NULL, NULL, after_host],
    })
}

#[inline(always)]
fn fields(isa: impl Isa, line: &[u8]) -> Result<[&[u8]; 7], &'static str> {
    let (facility, severity, rest) = if line.starts_with(b"<") {
        let (priority, rest) = priority(line).ok_or("the priority is not a number from <0> to <191>")?;
        (NUMERALS[priority / 8].as_bytes(), NUMERALS[priority % 8].as_bytes(), rest)
    } else {
        (NULL, NULL, line)
    };
    let [time, host, app, pid, message] = match rest.strip_prefix(b"1 ") {
        Some(rest) => structured(isa, rest).ok_or("the line is cut off, or does not keep to RFC 5424")?,
        None => traditional(isa, rest).ok_or("the line does not start with a syslog time and a host")?,
    };
    Ok([time, host, app, pid, message, facility, severity])
}

impl Syslog {
    /// Reads stamps of a file that was last changed at `modified`.
    fn clock_of(&self, modified: Timestamp) -> impl Fn(&[u8]) -> Option<Timestamp> {
        let latest = modified.checked_add(SignedDuration::from_hours(24)).unwrap_or(modified);
        let last = self.zone.to_datetime(latest);
        move |stamp| {
            let Some(([month, day, hour, minute, second], length)) = yearless(stamp) else {
                return Reading::parse(stamp).ok()?.instant(&self.zone).ok();
            };
            let nanosecond = match &stamp[length..] {
                [] => 0,
                [b'.', digits @ ..] if digits.len() <= 9 && digits.iter().all(u8::is_ascii_digit) => {
                    (0..9).fold(0, |sum, at| sum * 10 + digits.get(at).map_or(0, |digit| i32::from(digit - b'0')))
                }
                _ => return None,
            };
            // Leap years are at most eight years apart.
            (last.year() - 8..=last.year() - i16::from(month > last.month())).rev().find_map(|year| {
                let clock = DateTime::new(year, month, day, hour, minute, second, nanosecond).ok()?;
                self.zone.to_timestamp(clock).ok().filter(|time| *time <= latest)
            })
        }
    }
}

impl Parser for &Syslog {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let (mut grid, wanted) = (Grid::new(batch), &self.fields.requested);
        vectorized!(|isa| for (row, record) in batch.records.iter().enumerate() {
            match fields(isa, record) {
                Ok(fields) => {
                    wanted.iter().enumerate().for_each(|(column, &field)| grid.set(row, column, fields[field]))
                }
                Err(reason) => grid.reject(row, reason),
            }
        });
        let mut parsed = grid.finish(batch);
        if let Some(column) = wanted.iter().position(|&field| field == TIME) {
            parsed.columns[column] = times(parsed.columns[column], batch.arena, self.clock_of(batch.modified));
        }
        Ok(parsed)
    }
}
