//! Logs that name their fields in a `#Fields` line: the W3C extended format, and Zeek's.

mod framing;
mod line;

use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::{same_bytes, vectorized};
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::grid::{Grid, NULL};
use super::{Batch, Format, Framer, Kind, Parsed, Parser, bare_text, offset_in};
use framing::{DirectiveFramer, Layouts};

pub const KIND: Kind = Kind {
    name: "w3c",
    doc: "Logs with a #Fields line, as IIS, CloudFront and Zeek write them; fields by name.",
    keys: &[],
    configure: |_, _| Box::new(W3c::default()),
};

const NO_FIELDS: &str = "no #Fields line comes before this one";

#[derive(Default)]
struct W3c {
    /// The name of each column.
    columns: Vec<String>,
}

impl Format for W3c {
    fn names(&self) -> Option<Vec<String>> {
        None
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        self.columns.push(path.to_string());
        bare_text().or_null()
    }

    fn absence(&self) -> String {
        "the #Fields line has no such field; list it in parser.optional to read it as null".into()
    }

    fn framer(&self, _: &[u8]) -> Option<Box<dyn Framer + '_>> {
        Some(Box::new(DirectiveFramer::new(&self.columns)))
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}

impl Parser for &W3c {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let mut grid = Grid::new(batch);
        let layouts = batch
            .context
            .and_then(|context| context.downcast_ref::<Layouts>());
        let mut values = Vec::new();
        vectorized!(
            |isa| for (row, record) in batch.records.iter().enumerate() {
                let start = offset_in(batch.block, record);
                let Some(layout) = layouts.and_then(|layouts| layouts.at(start)) else {
                    grid.reject(row, NO_FIELDS);
                    continue;
                };
                let has_quotes = line::split(isa, record, layout, &mut values);
                if values.len() != layout.width {
                    let reason = format!(
                        "the line has {} fields, and the #Fields line names {}",
                        values.len(),
                        layout.width
                    );
                    grid.reject(row, batch.arena.alloc_str(&reason));
                    continue;
                }
                for &(column, position) in &layout.positions {
                    let value = values[position];
                    let cell = if same_bytes(value, &layout.marks.unset) {
                        NULL
                    } else if same_bytes(value, &layout.marks.empty) {
                        &value[..0]
                    } else if has_quotes {
                        line::unquoted(value, batch.arena)
                    } else {
                        value
                    };
                    grid.set(row, column, cell);
                }
            }
        );
        Ok(grid.finish(batch))
    }
}
