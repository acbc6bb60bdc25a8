//! What a finished run prints.

use std::fmt::Write;
use std::path::Path;

use crate::output::report::{REJECTED_FILE, Records, Report};
use crate::value::excerpt;

pub fn of_run(subject: &str, dir: &Path, report: &Report) -> String {
    let dir = std::env::current_dir().ok().and_then(|here| dir.strip_prefix(here).ok()).unwrap_or(dir);
    let Records { read, accepted, filtered, rejected, skipped } = report.records;
    let (rows, parts) = (counted(report.rows(), "row"), counted(report.parts.len() as u64, "part"));
    let mut text = format!("{subject}: published {} ({rows} in {parts}, {:.2} s)", dir.display(), report.times.seconds);
    let _ = write!(text, "\n  records: {read} read, {accepted} accepted, {filtered} filtered, {rejected} rejected");
    if rejected > 0 {
        let _ = write!(text, " (see {REJECTED_FILE})");
    }
    if skipped > 0 {
        let _ = write!(text, "; {skipped} skipped");
    }
    for (group, counters) in &report.counters {
        let _ = write!(text, "\n  {}", excerpt(group.as_bytes(), 200));
        for (name, count) in counters {
            let _ = write!(text, "\n    {}={count}", excerpt(name.as_bytes(), 200));
        }
    }
    text
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
