//! A library's parser, as the engine sees any other.

use mrrun_core::config::Section;
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::value::Gap;
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;
use mrrun_formats::parse::{Batch, COMMON_KEYS, Format, Parsed, Parser, bare_text};
use mrrun_sdk::abi;
use mrrun_sdk::host::{Failure, Request};

use crate::session::{Rows, Session};
use crate::{Binding, Offer, Plugins};

pub struct PluginFormat {
    binding: Binding,
    /// Indexes of declared columns.
    requested: Vec<usize>,
}

impl PluginFormat {
    pub fn configure(offer: &Offer, section: &Section, plugins: &Plugins) -> Option<Self> {
        Some(Self {
            binding: plugins.bind_section(offer, section, COMMON_KEYS, Request::default())?,
            requested: vec![],
        })
    }

    fn is_optional(&self, column: usize) -> bool {
        self.binding.columns()[column].1 == abi::OPTIONAL_TEXT
    }
}

impl Format for PluginFormat {
    fn names(&self) -> Option<Vec<String>> {
        Some(
            self.binding
                .columns()
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
        )
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        let column = self
            .binding
            .columns()
            .iter()
            .position(|(name, _)| *name == path.to_string());
        let column = column.expect("the plan asks for listed names only");
        self.requested.push(column);
        Signature {
            nullable: self.is_optional(column),
            ..bare_text()
        }
    }

    fn parser<'p>(&'p self, counts: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(PluginParser {
            format: self,
            session: self.binding.session(),
            counts,
        })
    }
}

struct PluginParser<'p> {
    format: &'p PluginFormat,
    session: Session,
    counts: &'p PluginCounters,
}

impl PluginParser<'_> {
    fn call<'a>(
        &mut self,
        batch: &Batch<'a>,
        counts: &PluginCounters,
    ) -> Result<Parsed<'a>, Failure> {
        let format = self.format;
        let Batch { records, arena, .. } = *batch;
        let cells = records.iter().map(|&record| Some(record));
        let utf8_text = simdutf8::basic::from_utf8(batch.span()).ok();
        let reply = self.session.call(
            Rows {
                cells,
                width: 1,
                marks: &[],
                utf8_text,
            },
            counts,
            arena,
        )?;
        let columns = format
            .requested
            .iter()
            .zip(batch.absent)
            .map(|(&column, &absent)| {
                reply.column(
                    column,
                    records,
                    if format.is_optional(column) {
                        Gap::Null
                    } else {
                        absent
                    },
                )
            });
        let origins = reply.returned.origins;
        // A fold has no early exit, so it becomes vector instructions.
        let one_each = origins.len() == records.len()
            && origins
                .iter()
                .zip(0..)
                .fold(true, |is_same, (&origin, row)| is_same & (origin == row));
        let rejected = reply
            .returned
            .rejected
            .iter()
            .map(|(row, reason)| (*row as u32, &*arena.alloc_str(reason)));
        Ok(Parsed {
            columns: columns.collect::<Result<_, _>>()?,
            records: if one_each {
                None
            } else {
                Some(&*arena.alloc_slice_copy(origins))
            },
            rejected: rejected.collect(),
        })
    }
}

impl Parser for PluginParser<'_> {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let parsed = self.call(batch, self.counts);
        parsed.map_err(|failure| {
            self.format
                .binding
                .failed(&failure.message)
                .in_record(failure.row)
        })
    }
}
