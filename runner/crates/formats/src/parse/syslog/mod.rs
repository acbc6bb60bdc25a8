//! RFC 3164 and RFC 5424 messages, and the files that rsyslog writes of them.

mod line;
mod stamp;

use jiff::tz::TimeZone;
use mrrun_core::config::{Key, Section, Shape, key};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_core::value::Type;
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::grid::Grid;
use super::stamps::times;
use super::{Batch, Declared, Format, Kind, Parsed, Parser, Settings, bare_text};
use line::FIELD_NAMES;
use stamp::StampReader;

pub const KIND: Kind = Kind {
    name: "syslog",
    doc: "RFC 3164 and 5424, and the files that rsyslog writes.",
    keys: KEYS,
    configure,
};

const KEYS: &[Key] = &[key(
    "year",
    Shape::Count,
    "The year of times that have none. Default: found from when the file was last changed.",
)];

/// The place of `time` in [`FIELD_NAMES`].
const TIME: usize = 0;

struct Syslog {
    /// Places in `FIELD_NAMES`.
    fields: Declared<usize>,
    zone: TimeZone,
    year: Option<i16>,
}

fn configure(section: &Section, settings: &Settings) -> Box<dyn Format> {
    let year = match section.count("year") {
        None => None,
        Some(year @ 1970..=9998) => Some(year as i16),
        Some(_) => {
            section.error("year", "`year` must have four digits, and be 1970 or later");
            None
        }
    };
    let fields = Declared::new(FIELD_NAMES.into_iter().zip(0..));
    Box::new(Syslog {
        fields,
        year,
        zone: settings.zone.clone(),
    })
}

impl Format for Syslog {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        match self.fields.request(path) {
            TIME => Signature::of(Type::Time).or_null(),
            _ => bare_text().or_null(),
        }
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}

impl Parser for &Syslog {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let mut grid = Grid::new(batch);
        let wanted = &self.fields.requested;
        vectorized!(
            |isa| for (row, record) in batch.records.iter().enumerate() {
                match line::fields(isa, record) {
                    Ok(fields) => {
                        for (column, &field) in wanted.iter().enumerate() {
                            grid.set(row, column, fields[field]);
                        }
                    }
                    Err(reason) => grid.reject(row, reason),
                }
            }
        );
        let mut parsed = grid.finish(batch);
        if let Some(column) = wanted.iter().position(|&field| field == TIME) {
            let stamps = StampReader::new(&self.zone, self.year, batch.modified);
            parsed.columns[column] = times(parsed.columns[column], batch.arena, |text| {
                stamps.read(text)
            });
        }
        Ok(parsed)
    }
}
