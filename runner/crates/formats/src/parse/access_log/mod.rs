//! Web server logs: the common and combined formats, or any that nginx or Apache is set to.

mod apache;
mod directive;
mod line;
mod log_format;
mod times;

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::config::{Key, Section, Shape, key};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_core::value::Type;
use mrrun_core::value::time::Reading;
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::escapes::unescaped;
use super::grid::{Grid, NULL};
use super::marks::Marks;
use super::stamps::{NO_SUCH_TIME, times};
use super::{Batch, Declared, Format, Kind, Parsed, Parser, Settings, bare_text, offset_in};
use apache::FORMATTED_TIME;
use line::{COMBINED, Line};
use log_format::LogFormat;
use times::{LocalTimeReader, counted_time, formatted_time, unix_time};

pub const KIND: Kind = Kind {
    name: "access_log",
    doc: "Apache and nginx access logs.",
    keys: KEYS,
    configure,
};

const KEYS: &[Key] = &[key(
    "log_format",
    Shape::Text,
    "nginx's log_format or Apache's LogFormat. Default: common, combined and vhost_combined.",
)];

/// Each usual field, with the variables that can give it, the best first.
const USUAL: [(&str, &[&str]); 13] = [
    ("ip", &["remote_addr", "remote_host"]),
    ("user", &["remote_user"]),
    (
        "time",
        &[
            "time_local",
            "time_iso8601",
            "msec",
            "time_us",
            "time_ms",
            FORMATTED_TIME,
        ],
    ),
    ("request", &["request"]),
    ("method", &["request_method", "request"]),
    ("path", &["request_uri", "request", "uri"]),
    ("protocol", &["server_protocol", "request"]),
    ("status", &["status"]),
    ("bytes", &["body_bytes_sent", "bytes_sent"]),
    ("referer", &["http_referer"]),
    ("agent", &["http_user_agent"]),
    ("vhost", &["server_name", "host"]),
    ("port", &["server_port"]),
];

const OTHER_FORMAT: &str = "the line is cut off, or is not in the common or combined format; \
    for another layout set parser.log_format";

/// Where a field comes from.
#[derive(Clone, Copy)]
struct Origin {
    /// A place among the format's variables.
    variable: usize,
    extraction: Extraction,
}

/// What a field makes of its variable.
#[derive(Clone, Copy, PartialEq)]
enum Extraction {
    Whole,
    /// One of a request's three.
    Word(usize),
    LocalTime,
    IsoTime,
    UnixTime,
    /// A count since 1970, of units of this many microseconds.
    CountedTime(i64),
    FormattedTime,
}

struct AccessLog {
    /// `None` for the common and combined formats.
    log_format: Option<LogFormat>,
    fields: Declared<Origin>,
    zone: TimeZone,
}

fn configure(section: &Section, settings: &Settings) -> Box<dyn Format> {
    let mut log_format = None;
    if let Some(text) = section.text("log_format") {
        match LogFormat::new(text.value) {
            Ok(parsed) => log_format = Some(parsed),
            Err(error) => text.error(error.to_string()),
        }
    }
    let fields = match &log_format {
        Some(log_format) => all_fields(&log_format.variables()),
        None => usual_fields(&COMBINED),
    };
    Box::new(AccessLog {
        fields: Declared::new(fields),
        log_format,
        zone: settings.zone.clone(),
    })
}

/// Those of [`USUAL`] that these variables can give.
fn usual_fields(variables: &[&str]) -> Vec<(&'static str, Origin)> {
    let mut fields = Vec::new();
    for (name, givers) in USUAL {
        let found = givers
            .iter()
            .find_map(|giver| variables.iter().position(|variable| variable == giver));
        let Some(variable) = found else { continue };
        let extraction = match (name, variables[variable]) {
            ("method", "request") => Extraction::Word(0),
            ("path", "request") => Extraction::Word(1),
            ("protocol", "request") => Extraction::Word(2),
            (_, "time_local") => Extraction::LocalTime,
            (_, "time_iso8601") => Extraction::IsoTime,
            (_, "msec") => Extraction::UnixTime,
            (_, "time_ms") => Extraction::CountedTime(1000),
            (_, "time_us") => Extraction::CountedTime(1),
            (_, FORMATTED_TIME) => Extraction::FormattedTime,
            _ => Extraction::Whole,
        };
        fields.push((
            name,
            Origin {
                variable,
                extraction,
            },
        ));
    }
    fields
}

/// The usual fields, and each variable under its own name.
fn all_fields<'v>(variables: &[&'v str]) -> Vec<(&'v str, Origin)> {
    let mut fields: Vec<(&str, Origin)> = usual_fields(variables);
    // These two may also be variables that the server's configuration sets.
    fields.retain(|(name, _)| !(matches!(*name, "vhost" | "port") && variables.contains(name)));
    for (variable, &name) in variables.iter().enumerate() {
        if !name.is_empty() && fields.iter().all(|(known, _)| *known != name) {
            fields.push((
                name,
                Origin {
                    variable,
                    extraction: Extraction::Whole,
                },
            ));
        }
    }
    fields
}

impl Format for AccessLog {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        match self.fields.request(path).extraction {
            Extraction::Whole | Extraction::Word(_) => bare_text().or_null(),
            _ => Signature::of(Type::Time).or_null(),
        }
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}

impl Parser for &AccessLog {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let (text, [spaces, stops]) = vectorized!(|isa| Marks::of(
            isa,
            batch,
            #[inline(always)]
            |window| [window.equal(b' '), window.any_of(*b"\"\\")]
        ));
        let mut grid = Grid::new(batch);
        let values = &mut vec![
            NULL;
            self.log_format
                .as_ref()
                .map_or(COMBINED.len(), LogFormat::len)
        ][..];
        for (row, record) in batch.records.iter().enumerate() {
            let start = offset_in(text, record);
            let line = Line {
                text: &text[..start + record.len()],
                spaces,
                stops,
            };
            let read = match &self.log_format {
                Some(log_format) => log_format.read(line, start, values),
                None => values
                    .first_chunk_mut()
                    .and_then(|values| line.combined(start, values))
                    .ok_or(OTHER_FORMAT),
            };
            if let Err(reason) = read {
                grid.reject(row, batch.arena.alloc_str(reason));
                continue;
            }
            for (column, origin) in self.fields.requested.iter().enumerate() {
                let cell = match (origin.extraction, values[origin.variable]) {
                    (Extraction::Word(word), request) => line.word_of(request, word),
                    (_, b"-") => NULL,
                    (_, value) => value,
                };
                grid.set(row, column, cell);
            }
        }
        if self
            .log_format
            .as_ref()
            .is_some_and(|format| format.has_json_escapes)
        {
            for column in 0..self.fields.requested.len() {
                undo_json_escapes(grid.column(column), batch.arena);
            }
        }
        let time_format = self
            .log_format
            .as_ref()
            .map_or("", |format| &format.time_format);
        let mut parsed = grid.finish(batch);
        for (column, origin) in parsed.columns.iter_mut().zip(&self.fields.requested) {
            *column = match origin.extraction {
                Extraction::Whole | Extraction::Word(_) => *column,
                Extraction::LocalTime => {
                    let mut reader = LocalTimeReader::default();
                    times(*column, batch.arena, |text| {
                        reader.read(text).ok_or(NO_SUCH_TIME)
                    })
                }
                Extraction::IsoTime => times(*column, batch.arena, |text| {
                    Reading::parse_in(text, &self.zone)?.instant(&self.zone)
                }),
                Extraction::UnixTime => times(*column, batch.arena, |text| {
                    unix_time(text).ok_or(NO_SUCH_TIME)
                }),
                Extraction::CountedTime(unit) => times(*column, batch.arena, |text| {
                    counted_time(text, unit).ok_or(NO_SUCH_TIME)
                }),
                Extraction::FormattedTime => times(*column, batch.arena, |text| {
                    formatted_time(text, time_format, &self.zone)
                }),
            };
        }
        Ok(parsed)
    }
}

/// With `escape=json`, nginx writes nothing where it would write `-`.
fn undo_json_escapes<'a>(cells: &mut [&'a [u8]], arena: &'a Bump) {
    for cell in cells {
        if cell.is_empty() {
            *cell = NULL;
        } else if cell.contains(&b'\\') {
            *cell = unescaped(cell, arena);
        }
    }
}
