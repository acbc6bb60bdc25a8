//! Fields by character position.

use mrrun_core::config::{Key, Section, Shape, required};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::delimited::FieldPosition;
use super::grid::Grid;
use super::{
    Batch, Declared, Format, Kind, Parsed, Parser, Settings, bare_text, offset_in, trim_blanks,
};

pub const KIND: Kind = Kind {
    name: "fixed",
    doc: "Fields by character position.",
    keys: KEYS,
    configure,
};

const KEYS: &[Key] = &[required(
    "fields",
    Shape::Named(&Shape::List(&Shape::Whole)),
    "name = [first, last]: character positions from 1, or from the end if negative.",
)];

const CUT_OFF: &str = "the file seems cut off: it ends within a number, with no line end; \
    if the record is whole, end it with one";

struct Fixed {
    fields: Declared<[FieldPosition; 2]>,
    trim: bool,
}

fn configure(section: &Section, settings: &Settings) -> Box<dyn Format> {
    let fields = Declared::new(section.section("fields").entries().map(|(name, item)| {
        let (first, last) = match item.list().iter().map(|each| each.whole().unwrap_or(1)).collect::<Vec<_>>()[..] {
            [only] => (only, only),
            [first, last] => (first, last),
            _ => (0, 0),
        };
        if first == 0 || last == 0 || (first > last && (first < 0) == (last < 0)) {
            item.error(
                "a field is [first, last], in that order\npositions start at 1; negative ones count from the end",
            );
        }
        (name, [first, last].map(FieldPosition::new))
    }));
    Box::new(Fixed {
        fields,
        trim: settings.trim,
    })
}

impl Format for Fixed {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        self.fields.request(path);
        bare_text()
    }

    fn absence(&self) -> String {
        "the record is too short to have this field".into()
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}

impl Fixed {
    /// `offset` gives the place of each of the record's `length` characters, and of its end.
    #[inline(always)]
    fn cut<'a>(
        &self,
        record: &'a [u8],
        length: usize,
        offset: impl Fn(usize) -> usize,
        mut set: impl FnMut(usize, &'a [u8]),
    ) {
        for (column, [first, last]) in self.fields.requested.iter().enumerate() {
            // A field that the record ends in is taken, as editors drop the blanks that fill up a
            // line.
            let end = match *last {
                FieldPosition::FromStart(steps) => steps.saturating_add(1).min(length),
                FieldPosition::FromEnd(steps) => length.saturating_sub(steps),
            };
            let start = first.index(length);
            if start < end {
                let field = &record[offset(start)..offset(end)];
                set(column, if self.trim { trim_blanks(field) } else { field });
            }
        }
    }

    /// Whether the record ends within a field, in what may be the first digits of a number.
    fn ends_within_number(&self, record: &[u8]) -> bool {
        let characters: Vec<char> = String::from_utf8_lossy(record).chars().collect();
        self.fields.requested.iter().any(|field| {
            let &[
                FieldPosition::FromStart(first),
                FieldPosition::FromStart(last),
            ] = field
            else {
                return false;
            };
            let present = characters.get(first..).unwrap_or_default();
            let is_numeric = present
                .iter()
                .all(|&each| each.is_ascii_digit() || " +-.,".contains(each));
            last >= characters.len()
                && is_numeric
                && present.last().is_some_and(|&each| each != ' ')
        })
    }
}

impl Parser for &Fixed {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let mut grid = Grid::new(batch);
        let mut offsets = Vec::new();
        for (row, &record) in batch.records.iter().enumerate() {
            let set = |column, field| grid.set(row, column, field);
            // With `encoding = "bytes"`, each byte of what is not UTF-8 is a character.
            if record.is_ascii() || simdutf8::basic::from_utf8(record).is_err() {
                self.cut(record, record.len(), |index| index, set);
                continue;
            }
            offsets.resize(record.len() + 1, 0);
            let mut length = 0;
            for (at, &byte) in record.iter().enumerate() {
                offsets[length] = at as u32;
                length += usize::from(byte & 0xc0 != 0x80);
            }
            offsets[length] = record.len() as u32;
            self.cut(record, length, |index| offsets[index] as usize, set);
        }
        // Only the last record of a file can end with its block, and not with a line end.
        if let Some(last) = batch.records.last()
            && offset_in(batch.block, last) + last.len() == batch.block.len()
            && self.ends_within_number(last)
        {
            grid.reject(batch.records.len() - 1, CUT_OFF);
        }
        Ok(grid.finish(batch))
    }
}
