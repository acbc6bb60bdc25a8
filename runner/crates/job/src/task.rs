//! One run of a plan over listed files, and its report.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use mrrun_core::counters::CounterName;
use mrrun_core::error::{Error, Result};
use mrrun_core::value::Total;
use mrrun_engine::{Resources, RunRequest, TimeSpan, Totals};
use mrrun_storage::listing::InputFile;
use mrrun_storage::report::{
    self, Counters, EXACT_COPY_STEM, FRAMEWORK, InputRecords, Part, Report, Times,
};

use crate::conditions;
use crate::records::FIELDS_MET;
use crate::{Plan, RunDate};

/// Stands for the size of a pipe, which may hold any amount.
const PIPE_BYTES: u64 = 1 << 40;

#[derive(Clone)]
pub struct Task<'t> {
    pub plan: &'t Plan,
    pub date: Option<RunDate>,
    /// The files of each of the plan's inputs. One file may be in several.
    pub inputs: Vec<Vec<InputFile>>,
    /// The files of each lookup table.
    pub tables: Vec<Vec<InputFile>>,
    /// Counts the bytes of `inputs` that have been read.
    pub progress: Arc<AtomicU64>,
}

impl Task<'_> {
    /// The files of all inputs, in the order in which they are read.
    pub fn files(&self) -> impl Iterator<Item = &InputFile> {
        self.inputs.iter().flatten()
    }

    /// Writes the parts and the rejected records into `dir`, which is empty. Nothing is synced.
    pub fn run(&self, dir: &Path, resources: &Resources) -> Result<Report> {
        let started = Timestamp::now();
        let totals = mrrun_engine::run(&self.request(dir, resources))?;
        self.report(totals, started)
    }

    /// What the engine is asked for, to do all of the task in this process.
    pub fn request<'r>(&'r self, dir: &'r Path, resources: &'r Resources) -> RunRequest<'r> {
        RunRequest {
            graph: &self.plan.graph,
            date: self.date.map(|date| date.value(&self.plan.zone)),
            span: self.span(),
            inputs: self.inputs.iter().map(Vec::as_slice).collect(),
            tables: &self.tables,
            input_bytes: self
                .files()
                .map(|file| file.size.unwrap_or(PIPE_BYTES))
                .sum(),
            max_units: u32::MAX,
            progress: self.progress.clone(),
            budget: self.plan.budget,
            output: &self.plan.output,
            dir,
            views: &[],
            resources,
            task: None,
        }
    }

    /// Which records are this date's, in a job with `dates.by`.
    fn span(&self) -> Option<TimeSpan<'_>> {
        let dates = self
            .plan
            .dates
            .as_ref()
            .filter(|dates| dates.is_by_record)?;
        Some(TimeSpan {
            times: &self.plan.times.nodes,
            range: dates.span(self.date?),
        })
    }

    /// `totals` are those of the whole task, wherever it ran. Whoever publishes the report adds
    /// its files.
    pub fn report(&self, mut totals: Totals, started: Timestamp) -> Result<Report> {
        let records = totals.records();
        let mut counters = self.counters(&mut totals)?;
        let fields_met = counters.remove(FIELDS_MET).unwrap_or_default();
        let records_by_input = self.records_by_input(&totals);
        // An input with no record may be the one that has the field.
        if records_by_input.iter().all(|input| input.records.read > 0) {
            let mut names = self.plan.unconfirmed_fields.iter();
            if let Some(name) = names.find(|&name| !fields_met.contains_key(name)) {
                return Err(Error::BadRecords(format!(
                    "no record of any input has a field `{name}`; nothing was published\nif that \
                     is as it should be, list the field in a parser's `optional`"
                )));
            }
        }
        let mut parts = std::mem::take(&mut totals.parts);
        parts.sort_by(|a, b| folder_and_name(&a.path).cmp(&folder_and_name(&b.path)));
        let is_copy = |part: &Part| folder_and_name(&part.path).1.starts_with(EXACT_COPY_STEM);
        let (exact_copy, parts) = parts.into_iter().partition(is_copy);
        let milliseconds = (Timestamp::now().as_millisecond() - started.as_millisecond()).max(0);
        let mut report = Report {
            format: report::FORMAT,
            job: self.plan.name.clone(),
            date: self.date.map(|date| date.to_string()),
            records,
            records_by_input,
            counters,
            parts,
            exact_copy,
            times: Times {
                started: format!("{started:.3}"),
                seconds: milliseconds as f64 / 1000.0,
            },
            spills: totals.spills,
            ..Default::default()
        };
        if report.rows() < self.plan.output.min_rows {
            return Err(Error::TooFewRows {
                rows: report.rows(),
                least: self.plan.output.min_rows,
            });
        }
        conditions::judge(self.plan, &totals, &mut report)?;
        Ok(report)
    }

    fn records_by_input(&self, totals: &Totals) -> Vec<InputRecords> {
        let mut named = Vec::new();
        for (index, input) in self.plan.inputs.iter().enumerate() {
            if let Some(name) = input.name.clone() {
                // The ledger ends with the last input that had a file.
                let records = totals.inputs.get(index).copied().unwrap_or_default();
                named.push(InputRecords { name, records });
            }
        }
        named
    }

    fn counters(&self, totals: &mut Totals) -> Result<Counters> {
        let records = totals.records();
        let mut counted = std::mem::take(&mut totals.counters);
        for counter in &self.plan.graph.counters {
            counter.complete(&mut counted, records)?;
        }
        for name in self.plan.plugins.declared_counters() {
            counted.add(name, Total::default());
        }

        let mut counters = Counters::new();
        for (CounterName { group, name }, value) in counted.values()? {
            let number = value
                .to_string()
                .parse()
                .expect("a decimal is a JSON number");
            counters
                .entry(group.clone())
                .or_default()
                .insert(name.clone(), number);
        }
        let framework = [
            ("MAP_INPUT_RECORDS", records.read),
            ("MAP_OUTPUT_RECORDS", totals.mapped_rows),
            // The one group of totals with no key does not count if it had no row.
            ("REDUCE_INPUT_GROUPS", totals.groups.min(totals.mapped_rows)),
            ("REDUCE_OUTPUT_RECORDS", totals.reduced_rows),
        ];
        let framework = framework.map(|(name, count)| (name.into(), count.into()));
        counters
            .entry(FRAMEWORK.into())
            .or_default()
            .extend(framework);
        Ok(counters)
    }
}

fn folder_and_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
