//! Every parser, through the binary.

mod access_log;
mod csv;
mod even_rows;
mod hadoop_files;
mod json;
mod markup;
mod nested_json;
mod parquet;
mod positions;
mod recognition;
mod regex;
mod server_logs;
mod text_logs;

use serde_json::Value;

use crate::support::{Published, Sandbox};

/// A job that writes `values` as JSON Lines, whatever is bad. `parser` may go on with other
/// sections.
fn sandbox(parser: &str, values: &[&str], inputs: &[impl AsRef<[u8]>]) -> Sandbox {
    let rest = "[output]\nformat = \"jsonl\"\n[bad_records]\nmax = \"100%\"";
    Sandbox::with_job(
        &format!("[parser]\n{parser}\n[map]\nvalue = {values:?}\n{rest}"),
        inputs,
    )
}

#[track_caller]
fn read(parser: &str, values: &[&str], input: impl AsRef<[u8]>) -> Published {
    sandbox(parser, values, &[input]).run()
}

/// For inputs too large for tiny blocks.
#[track_caller]
fn read_once(parser: &str, values: &[&str], input: impl AsRef<[u8]>) -> Published {
    let sandbox = sandbox(parser, values, &[input]);
    sandbox.mrrun(&["job.toml"]).exits(0);
    sandbox.published("out")
}

/// A list of rows, each a list of values.
fn rows(published: &Published) -> Value {
    let row = |line| {
        Value::from_iter(
            serde_json::from_str::<serde_json::Map<_, _>>(line)
                .unwrap()
                .into_values(),
        )
    };
    published.text().lines().map(row).collect()
}

/// Checks the line of each bad record, and a piece of its reason.
#[track_caller]
fn rejects(published: &Published, expected: &[(u64, &str)]) {
    assert_eq!(
        published.rejected_lines(),
        Vec::from_iter(expected.iter().map(|(line, _)| *line)),
        "{published}"
    );
    for (bad, (_, reason)) in published.rejected.iter().zip(expected) {
        assert!(
            bad["reason"].as_str().unwrap().contains(reason),
            "no {reason:?} in {bad}"
        );
    }
}

/// Checks that the job is refused, with a message that has `text`.
#[track_caller]
fn refuses(parser: &str, values: &[&str], text: &str) {
    sandbox(parser, values, &[""])
        .mrrun(&["job.toml"])
        .exits(2)
        .says(&[text]);
}

/// Longer than a framer is ever shown at once when `max_record` is small.
const OVERLONG: usize = 3 << 20;
const SMALL_RECORDS: &str = "[input]\nmax_record = \"1KiB\"";
