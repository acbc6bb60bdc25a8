//! Lets jobs that read text in the same way have it parsed once, for all their fields together.
//!
//! What a parser makes of a file may depend on the fields that it is asked for. Where it can, the
//! merged source checks that it does not, and otherwise fails, so that each job runs alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::Encoding;
use mrrun_core::config::{Diagnostics, Item, Section};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::{Error, Result};
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;
use mrrun_storage::listing::InputFile;
use toml::de::{DeTable, DeValue};

use super::{MergedSource, RequestedField, Scan, ScanTarget, Sharing, Source, TextSource};
use crate::parse::{
    self, Abbreviation, Batch, Fork, Format, Framer, Frames, Kind, Malformed, Parsed, Parser,
    Settings, Skipping,
};

const DIVERGED: &str = "the jobs that share this scan would each read it differently";

/// What the fields that a parser is asked for decide, besides its columns.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    Nothing,
    /// Whether a record is bad, as when one of them is no valid string.
    Rejections,
    /// Where a file's table starts, and how its rows are split.
    Layout,
    /// Only jobs that ask for the same fields can share.
    Anything,
}

/// How to set a built-in parser up again.
#[derive(Clone)]
pub struct Recipe {
    /// Equal for recipes that give the same format.
    key: String,
    dependence: Dependence,
    make: Arc<dyn Fn() -> Box<dyn Format> + Send + Sync>,
}

impl Recipe {
    pub fn new(kind: &'static Kind, section: &Section, settings: Settings) -> Self {
        let mut keys: Vec<_> = section.entries().map(assignment).collect();
        keys.sort();
        let text = keys.join("\n");
        Self {
            key: format!("{:?}\n{text}", settings.zone),
            dependence: match kind.name {
                "lines" | "delimited" | "regex" | "access_log" | "logfmt" | "syslog" => {
                    Dependence::Nothing
                }
                "json" => Dependence::Rejections,
                "csv" => Dependence::Layout,
                _ => Dependence::Anything,
            },
            make: Arc::new(move || {
                let table = DeTable::parse(&text).expect("it was written as TOML");
                let diagnostics = Diagnostics::new(String::new(), &text);
                let section = Section::root(table.get_ref(), &diagnostics);
                parse::with_nulls((kind.configure)(&section, &settings), &section)
            }),
        }
    }

    /// For the `jsonl` parts of a job that has these columns.
    pub fn of_job_output(columns: Vec<String>) -> Self {
        Self {
            key: format!("{columns:?}"),
            dependence: Dependence::Rejections,
            make: Arc::new(move || parse::job_output(columns.clone())),
        }
    }

    /// For a format that was set up further than this tells. Only one job's periods then share.
    pub fn make_unique(&mut self) {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        self.key = COUNT.fetch_add(1, Ordering::Relaxed).to_string();
    }

    fn format_for(&self, fields: &[FieldPath]) -> Box<dyn Format> {
        let mut format = (self.make)();
        for field in fields {
            format.request(field);
        }
        format
    }
}

fn assignment((name, item): (&str, Item)) -> String {
    format!("{} = {}", toml::Value::from(name), inline_value(item))
}

fn inline_value(item: Item) -> String {
    match item.toml() {
        DeValue::String(text) => toml::Value::from(&**text).to_string(),
        DeValue::Integer(whole) => whole.to_string(),
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(_) => {
            let items: Vec<_> = item.list().into_iter().map(inline_value).collect();
            format!("[{}]", items.join(", "))
        }
        DeValue::Table(_) => {
            let table = item.section().expect("it is a table");
            let entries: Vec<_> = table.entries().map(assignment).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}

/// A text source whose scan others may share.
pub struct ShareableSource {
    text: TextSource,
    /// One for each of `text.fields`.
    paths: Vec<FieldPath>,
    recipe: Recipe,
    key: String,
}

impl ShareableSource {
    pub fn new(text: TextSource, paths: Vec<FieldPath>, recipe: Recipe) -> Self {
        let mut key = format!("{:?}\n{}", text.settings, recipe.key);
        if recipe.dependence == Dependence::Anything {
            key += &sorted_names(&paths);
        }
        Self {
            text,
            paths,
            recipe,
            key,
        }
    }
}

fn sorted_names(paths: &[FieldPath]) -> String {
    let mut names: Vec<_> = paths.iter().map(|path| format!("{path:?}")).collect();
    names.sort();
    names.concat()
}

impl Source for ShareableSource {
    fn scan(&self, scan: &Scan, target: &mut dyn ScanTarget) -> Result<()> {
        self.text.scan(scan, target)
    }

    fn split_points(&self, file: &InputFile, bytes: u64) -> Result<Vec<u64>> {
        self.text.split_points(file, bytes)
    }

    fn first_records(&self, files: &[InputFile], count: usize) -> Result<Vec<Vec<u8>>> {
        self.text.first_records(files, count)
    }

    fn verify(&self, scan: &Scan) -> Result<()> {
        self.text.verify(scan)
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }
}

impl Sharing for ShareableSource {
    fn key(&self) -> &str {
        &self.key
    }

    fn verdict_key(&self) -> String {
        match self.recipe.dependence {
            Dependence::Nothing => self.key.clone(),
            _ => format!("{}{}", self.key, sorted_names(&self.paths)),
        }
    }

    fn damage_key(&self) -> String {
        match self.recipe.dependence {
            Dependence::Layout => format!("{}{:?}", self.key, self.paths),
            _ => self.key.clone(),
        }
    }

    fn fields(&self) -> Vec<(&FieldPath, &RequestedField)> {
        self.paths.iter().zip(&self.text.fields).collect()
    }

    fn merge(&self, all: &[&dyn Sharing]) -> MergedSource {
        let is_nested = self.text.format.has_nested_fields();
        let mut paths: Vec<FieldPath> = Vec::new();
        let mut fields: Vec<RequestedField> = Vec::new();
        let mut columns = Vec::new();
        let mut choices: Vec<Vec<FieldPath>> = Vec::new();
        for member in all {
            let mut places = Vec::new();
            for (path, field) in member.fields() {
                let known = if is_nested {
                    paths.iter().position(|known| known == path)
                } else {
                    fields.iter().position(|known| known.name == field.name)
                };
                places.push(known.unwrap_or(paths.len()));
                if known.is_none() {
                    paths.push(path.clone());
                    fields.push(field.clone());
                }
            }
            let choice = places.iter().map(|&place| paths[place].clone()).collect();
            if !choices.contains(&choice) {
                choices.push(choice);
            }
            columns.push(places);
        }

        let mut format = self.recipe.format_for(&paths);
        let dependence = self.recipe.dependence;
        if matches!(dependence, Dependence::Rejections | Dependence::Layout) {
            let member = |choice: &Vec<_>| (self.recipe.format_for(choice), choice.len());
            format = Box::new(CheckedFormat {
                merged: format,
                members: choices.iter().map(member).collect(),
                dependence,
            });
        }
        let settings = self.text.settings.clone();
        MergedSource {
            source: Box::new(TextSource {
                format,
                settings,
                fields,
            }),
            columns,
        }
    }
}

/// A format for the fields of several others, which it keeps comparing itself with.
struct CheckedFormat {
    merged: Box<dyn Format>,
    /// Each with its number of columns.
    members: Vec<(Box<dyn Format>, usize)>,
    dependence: Dependence,
}

impl Format for CheckedFormat {
    fn names(&self) -> Option<Vec<String>> {
        self.merged.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        self.merged.request(path)
    }

    fn absence(&self) -> String {
        self.merged.absence()
    }

    fn has_binary_delimiter(&self) -> bool {
        self.merged.has_binary_delimiter()
    }

    fn declared_encoding(&self, head: &[u8]) -> Result<Option<&'static Encoding>, String> {
        self.merged.declared_encoding(head)
    }

    fn framer(&self, head: &[u8]) -> Option<Box<dyn Framer + '_>> {
        let merged = self.merged.framer(head)?;
        if self.dependence != Dependence::Layout {
            return Some(merged);
        }
        let members = self.members.iter();
        Some(Box::new(CheckedFramer {
            format: &*self.merged,
            merged,
            undecided: members.filter_map(|(it, _)| it.framer(head)).collect(),
        }))
    }

    fn parser<'p>(&'p self, counters: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        let merged = self.merged.parser(counters);
        if self.dependence != Dependence::Rejections {
            return merged;
        }
        let members = self.members.iter();
        Box::new(CheckedParser {
            merged,
            members: members
                .map(|(it, width)| (it.parser(counters), *width))
                .collect(),
        })
    }
}

/// Checks that every member finds the same table in a file.
struct CheckedFramer<'f> {
    format: &'f dyn Format,
    merged: Box<dyn Framer + 'f>,
    /// The members' framers, until the table has been found.
    undecided: Vec<Box<dyn Framer + 'f>>,
}

impl Framer for CheckedFramer<'_> {
    fn set_skipping(&mut self, skipping: Skipping) {
        for member in &mut self.undecided {
            member.set_skipping(skipping.clone());
        }
        self.merged.set_skipping(skipping);
    }

    fn cut(&mut self, text: &[u8], at_end: bool, frames: &mut Frames) -> Result<usize, Malformed> {
        let taken = self.merged.cut(text, at_end, frames)?;
        if taken == 0 && frames.context.is_none() {
            return Ok(0);
        }
        for mut member in self.undecided.drain(..) {
            let mut own = Frames::default();
            let own_taken = member.cut(text, at_end, &mut own)?;
            let delimiter = |frames: &Frames| self.format.delimiter_in(frames.context.as_ref()?);
            let is_same = own_taken == taken
                && own.records == frames.records
                && own.skipped == frames.skipped
                && delimiter(&own) == delimiter(frames);
            if !is_same {
                let problem = DIVERGED.into();
                return Err(Malformed { at: 0, problem });
            }
        }
        Ok(taken)
    }

    fn abbreviate(&mut self, text: &[u8]) -> Result<Abbreviation, Malformed> {
        self.merged.abbreviate(text)
    }

    fn fork(&self) -> Option<Box<dyn Fork>> {
        self.merged.fork()
    }
}

/// Checks that every member has the same to say against each bad record. One that is good for all
/// the fields is good for some of them.
struct CheckedParser<'p> {
    merged: Box<dyn Parser + 'p>,
    /// Each with its number of columns.
    members: Vec<(Box<dyn Parser + 'p>, usize)>,
}

impl Parser for CheckedParser<'_> {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let parsed = self.merged.parse(batch)?;
        for &(record, reason) in &parsed.rejected {
            for (member, width) in &mut self.members {
                let own = member.parse(&Batch {
                    records: &batch.records[record as usize..][..1],
                    absent: &batch.absent[..*width],
                    ..*batch
                })?;
                if own.rejected != [(0, reason)] {
                    return Err(Error::run(std::io::Error::other(DIVERGED)));
                }
            }
        }
        Ok(parsed)
    }
}
