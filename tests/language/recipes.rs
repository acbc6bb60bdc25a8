//! The jobs in `examples`, on their example data.

use std::path::Path;

use crate::support::{Sandbox, project};

fn copy_into(sandbox: &Sandbox, path: &Path) {
    if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| copy_into(sandbox, &entry.unwrap().path()));
    } else {
        sandbox.write(path.strip_prefix(project()).unwrap().to_str().unwrap(), std::fs::read(path).unwrap());
    }
}

/// Runs a copy, so that nothing is published in the project.
fn check(name: &str, source: &str, job: &str) {
    let sandbox = Sandbox::new();
    ["data", source].iter().for_each(|path| copy_into(&sandbox, &project().join("examples").join(path)));
    insta::assert_snapshot!(name, sandbox.replay(&[&format!("examples/{job}")], &[&format!("out/{name}")])[0]);
}

#[test]
fn recipes_of_one_job() {
    for name in [
        "word_count",
        "inverted_index",
        "top_urls",
        "unique_visitors",
        "max_temperature",
        "order_revenue",
        "secondary_sort",
        "stack_traces",
    ] {
        let job = format!("{name}.toml");
        check(name, &job, &job);
    }
}

#[test]
fn viewing_time() {
    check("viewing_time", "viewing_time", "viewing_time/channels.toml");
}
