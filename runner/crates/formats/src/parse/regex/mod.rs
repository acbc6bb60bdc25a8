//! Fields from the named groups of a regular expression, which may use grok's patterns.

mod grok;

use mrrun_core::config::{Key, Section, Shape, key, required};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_expr::Signature;
use mrrun_expr::pattern::GroupFinder;
use mrrun_expr::syntax::FieldPath;
use regex::bytes::Regex;

use super::grid::{Grid, NULL};
use super::{Batch, Declared, Format, Kind, Parsed, Parser, Settings, bare_text};
use grok::Grok;

pub const KIND: Kind = Kind {
    name: "regex",
    doc: "Named groups of a pattern, and grok.",
    keys: KEYS,
    configure,
};

const KEYS: &[Key] = &[
    required(
        "pattern",
        Shape::Text,
        "A regular expression with (?<name>..) groups, or grok's %{PATTERN:name}.",
    ),
    key(
        "patterns",
        Shape::Named(&Shape::Text),
        "NAME = pattern: further definitions for %{NAME}.",
    ),
    key(
        "unmatched",
        Shape::OneOf(&["reject", "filter"]),
        "What becomes of a record with no match. Default: reject.",
    ),
];

const NO_MATCH: &str =
    "the record does not match parser.pattern; unmatched = \"filter\" would drop it";

struct RegexFormat {
    /// `None` if the job is wrong.
    regex: Option<Regex>,
    /// The groups of each name. The first that takes part gives the field.
    fields: Declared<Vec<usize>>,
    filters_unmatched: bool,
}

fn configure(section: &Section, _: &Settings) -> Box<dyn Format> {
    let mut grok = Grok::new();
    for (name, item) in section.section("patterns").entries() {
        if let Some(definition) = item.text() {
            grok.define(name, definition.value);
        }
    }
    let mut format = RegexFormat {
        regex: None,
        fields: Declared::default(),
        filters_unmatched: section
            .text("unmatched")
            .is_some_and(|choice| choice.value == "filter"),
    };
    if let Some(text) = section.text("pattern") {
        match grok.compile(text.value) {
            Ok(regex) => {
                format.fields = Declared::new(groups_by_field(&regex, &grok));
                format.regex = Some(regex);
            }
            Err(error) => text.error(error.to_string()),
        }
    }
    Box::new(format)
}

fn groups_by_field<'a>(regex: &'a Regex, grok: &Grok<'a>) -> Vec<(&'a str, Vec<usize>)> {
    let mut fields: Vec<(&str, Vec<usize>)> = Vec::new();
    for (group, group_name) in regex.capture_names().enumerate() {
        let Some(name) = group_name.and_then(|name| grok.field_of(name)) else {
            continue;
        };
        match fields.iter_mut().find(|(known, _)| *known == name) {
            Some((_, groups)) => groups.push(group),
            None => fields.push((name, vec![group])),
        }
    }
    fields
}

impl Format for RegexFormat {
    fn names(&self) -> Option<Vec<String>> {
        match self.regex {
            Some(_) => self.fields.names(),
            None => None,
        }
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        if self.regex.is_some() {
            self.fields.request(path);
        }
        bare_text().or_null()
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        let regex = self
            .regex
            .clone()
            .expect("a job with a wrong pattern does not run");
        Box::new(RegexParser {
            format: self,
            finder: GroupFinder::new(regex, self.fields.requested.concat()),
        })
    }
}

struct RegexParser<'f> {
    format: &'f RegexFormat,
    finder: GroupFinder,
}

impl Parser for RegexParser<'_> {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let mut grid = Grid::new(batch);
        let arena = batch.arena;
        let mut matched = bumpalo::collections::Vec::with_capacity_in(batch.records.len(), arena);
        vectorized!(
            |isa| for (row, &record) in batch.records.iter().enumerate() {
                if self.finder.search(isa, record) {
                    matched.push(row as u32);
                    for (column, groups) in self.format.fields.requested.iter().enumerate() {
                        let text = |&group: &usize| self.finder.group(record, group);
                        grid.set(row, column, groups.iter().find_map(text).unwrap_or(NULL));
                    }
                } else if !self.format.filters_unmatched {
                    grid.reject(row, NO_MATCH);
                }
            }
        );
        let mut parsed = grid.finish(batch);
        if matched.len() < batch.records.len() {
            for column in &mut parsed.columns {
                *column = column.gather(&matched, arena);
            }
            parsed.records = Some(matched.into_bump_slice());
        }
        Ok(parsed)
    }
}
