//! `key=value` pairs, with quotes around values that need them.

use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::vectorized;
use mrrun_expr::Signature;
use mrrun_expr::syntax::{FieldPath, PathSegment};

use super::escapes::unescaped;
use super::grid::{ABSENT, Grid};
use super::marks::{Marks, closing_quote};
use super::paths::Node;
use super::{Batch, Format, Kind, Parsed, Parser, bare_text, offset_in};

pub const KIND: Kind = Kind {
    name: "logfmt",
    doc: "key=value pairs, by key.",
    keys: &[],
    configure: |_, _| Box::new(Logfmt::default()),
};

#[derive(Default)]
struct Logfmt {
    keys: Node,
}

impl Format for Logfmt {
    fn names(&self) -> Option<Vec<String>> {
        None
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        self.keys.insert(
            &[PathSegment::Key(path.to_string())],
            self.keys.columns_within.len(),
        );
        bare_text()
    }

    fn absence(&self) -> String {
        "the record has no such key; list it in parser.optional to read it as null".into()
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}

/// What follows a key, as written.
#[derive(Clone, Copy)]
enum RawValue<'a> {
    /// The key has no `=`.
    Missing,
    Plain(&'a [u8]),
    Escaped(&'a [u8]),
}

/// Calls `pair` with each key and its value. This is the hot loop: it jumps between marks that were
/// found for the whole batch (blanks; blanks and `=`; quotes and backslashes).
#[inline(always)]
fn pairs<'a>(
    text: &'a [u8],
    mut at: usize,
    [blanks, key_ends, stops]: [Marks; 3],
    mut pair: impl FnMut(&'a [u8], RawValue<'a>),
) -> Result<(), &'static str> {
    let mut has_pair = false;
    while let Some(&first) = text.get(at) {
        if first <= b' ' {
            at += 1;
            continue;
        }
        // Quoted text with no key is passed over whole, so that no pair is found inside it.
        let key_end = if first == b'"' {
            at
        } else {
            key_ends.next(at).min(text.len())
        };
        let is_pair = text.get(key_end) == Some(&b'=');
        let key = &text[at..key_end];
        let start = key_end + usize::from(is_pair);
        has_pair |= is_pair;
        if text.get(start) == Some(&b'"') {
            let end = closing_quote(text, stops, start + 1)
                .ok_or("the line is cut off: a quote is never closed")?;
            if is_pair && text.get(end + 1).is_some_and(|&next| next > b' ') {
                return Err("text follows a closing quote; within quotes, a quote is written \\\"");
            }
            let value = &text[start + 1..end];
            let has_escape = stops.next(start + 1) < end;
            pair(
                key,
                if has_escape {
                    RawValue::Escaped(value)
                } else {
                    RawValue::Plain(value)
                },
            );
            at = end + 1;
        } else {
            let end = blanks.next(start).min(text.len());
            pair(
                key,
                if is_pair {
                    RawValue::Plain(&text[start..end])
                } else {
                    RawValue::Missing
                },
            );
            at = end + 1;
        }
    }
    if has_pair {
        Ok(())
    } else {
        Err("the line has no key=value pair")
    }
}

impl Parser for &Logfmt {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let (text, marks) = vectorized!(|isa| Marks::of(
            isa,
            batch,
            #[inline(always)]
            |window| {
                let blanks = window.at_most(b' ');
                [blanks, blanks | window.equal(b'='), window.any_of(*b"\"\\")]
            }
        ));
        let mut grid = Grid::new(batch);
        for (row, record) in batch.records.iter().enumerate() {
            let start = offset_in(text, record);
            let read = pairs(
                &text[..start + record.len()],
                start,
                marks,
                #[inline(always)]
                |key, value| {
                    let Some(node) = self.keys.member(key) else {
                        return;
                    };
                    for &column in &node.columns {
                        let cell = match value {
                            RawValue::Plain(text) => text,
                            RawValue::Escaped(text) => unescaped(text, batch.arena),
                            RawValue::Missing if std::ptr::eq(grid.column(column)[row], ABSENT) => {
                                &key[..0]
                            }
                            // In `error=timeout msg=an error` the last word is no new value.
                            RawValue::Missing => continue,
                        };
                        grid.set(row, column, cell);
                    }
                },
            );
            if let Err(reason) = read {
                grid.reject(row, reason);
            }
        }
        Ok(grid.finish(batch))
    }
}
