//! Regular expressions. Time is linear in the text, so no input makes a pattern hang.
//!
//! The "general engine" is the `regex` crate. It runs whatever the quicker ways here cannot.

mod backtrack;
mod bytecode;
mod enclosed;
mod extractor;
mod finder;
mod groups;
mod guard;
mod like;
mod pike;
mod submatches;
mod successive;
mod transitions;

pub(super) use extractor::Extractor;
pub(super) use finder::Finder;
pub(super) use like::Like;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::Hir;
pub(super) use submatches::{Groups, Submatches};

pub use groups::GroupFinder;
pub use guard::Guard;

const MAX_PATTERN_BYTES: usize = 100_000;
const MAX_COMPILED_BYTES: usize = 32 << 20;

/// The error is a message for the job's author.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!(
            "the pattern is longer than {MAX_PATTERN_BYTES} bytes"
        ));
    }
    RegexBuilder::new(pattern)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
        .map_err(|error| {
            let error = error.to_string();
            let cause = error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            format!("the pattern is not valid: {cause}")
        })
}

fn syntax_tree(pattern: &str) -> Option<Hir> {
    regex_syntax::ParserBuilder::new()
        .utf8(false)
        .build()
        .parse(pattern)
        .ok()
}
