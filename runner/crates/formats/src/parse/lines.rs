//! The record as it is.

use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::value::Column;
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::{Batch, Format, Kind, Parsed, Parser, bare_text};

pub const KIND: Kind = Kind {
    name: "lines",
    doc: "One field, `line`: the whole record.",
    keys: &[],
    configure: |_, _| Box::new(Lines),
};

struct Lines;

impl Format for Lines {
    fn names(&self) -> Option<Vec<String>> {
        Some(vec!["line".into()])
    }

    fn text_copies(&self) -> usize {
        0
    }

    fn request(&mut self, _: &FieldPath) -> Signature {
        bare_text()
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(Lines)
    }
}

impl Parser for Lines {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        Ok(Parsed::one_row_each(vec![
            Column::of(
                batch.records,
                batch.arena
            );
            batch.absent.len()
        ]))
    }
}
