//! `mrrun status`.

mod charts;
mod page;

use std::path::Path;

use super::arguments::Selection;
use super::{Failures, print, table};
use crate::output::replace_file;
use crate::schedule::status::{self, Entry, State};

const COLUMNS: [&str; 8] = ["job", "date", "state", "records", "rejected", "seconds", "run at", "note"];

struct JobStatus {
    name: String,
    description: String,
    /// In order of date.
    entries: Vec<Entry>,
}

pub fn run(selection: &Selection, html: Option<&Path>) -> u8 {
    let (mut failures, mut statuses) = (Failures::default(), Vec::new());
    let Some(jobs) = failures.unless_failed("status", selection.load()) else { return failures.exit_code() };
    let ready = jobs
        .ready
        .iter()
        .map(|job| (job.plan.name.clone(), job.plan.description.clone(), status::of_job(&job.plan, job.dates.clone())));
    let broken = jobs.broken.into_iter().map(|(path, error)| (crate::plan::job_name(&path), String::new(), Err(error)));
    for (name, description, entries) in broken.chain(ready) {
        let entries = entries.unwrap_or_else(|error| {
            failures.show(&name, &error);
            vec![Entry { date: None, state: State::Failed, note: error.to_string(), report: None }]
        });
        statuses.push(JobStatus { name, description, entries });
    }
    let shown = match html {
        Some(path) => replace_file(path, page::render(&statuses).as_bytes()),
        None => {
            let rows = statuses.iter().flat_map(|job| job.entries.iter().map(|entry| row(job, entry)));
            let first_lines =
                |row: Vec<String>| row.iter().map(|cell| cell.lines().next().unwrap_or("").into()).collect();
            print(&table::render(&COLUMNS, &rows.map(first_lines).collect::<Vec<_>>(), 60))
        }
    };
    failures.unless_failed("status", shown);
    failures.exit_code()
}

fn row(job: &JobStatus, entry: &Entry) -> Vec<String> {
    let figures = entry.report.as_ref().map_or(["-"; 4].map(String::from), |report| {
        let started = report.times.started.parse::<jiff::Timestamp>().unwrap_or_default();
        let (records, seconds) = (report.records, format!("{:.2}", report.times.seconds));
        [records.read.to_string(), records.rejected.to_string(), seconds, format!("{started:.0}")]
    });
    let date = entry.date.map_or("-".into(), |date| date.to_string());
    [job.name.clone(), date, entry.state.name().into()].into_iter().chain(figures).chain([entry.note.clone()]).collect()
}
