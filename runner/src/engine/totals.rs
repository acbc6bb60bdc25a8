//! What a run, or one task of it, has counted and written.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Task;
use super::counting::Tallies;
use crate::error::{Error, Result};
use crate::output::report::{self, FRAMEWORK, Part, REJECTED_FILE, Records, Report, Spills, Times};
use crate::plugin::Counts;
use crate::value::{Decimal, Total};

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    /// Only one task has these.
    pub records: Records,
    pub(super) mapped_rows: u64,
    pub(super) groups: u64,
    pub(super) reduced_rows: u64,
    pub(super) tallies: Tallies,
    /// The counters of plugins and commands.
    pub(super) counts: Vec<((String, String), i128)>,
    pub(super) parts: Vec<Part>,
    pub(super) spills: Spills,
}

impl Totals {
    pub fn absorb(&mut self, other: Self) {
        self.records = std::cmp::max_by_key(self.records, other.records, |records| (records.read, records.skipped));
        self.mapped_rows += other.mapped_rows;
        self.groups += other.groups;
        self.reduced_rows += other.reduced_rows;
        self.tallies.absorb(other.tallies);
        self.add_counts(other.counts);
        self.parts.extend(other.parts);
        self.spills.runs += other.spills.runs;
        self.spills.bytes += other.spills.bytes;
    }

    fn add_counts(&mut self, more: Vec<((String, String), i128)>) {
        let mut counts = std::collections::BTreeMap::new();
        self.counts.drain(..).chain(more).for_each(|(name, amount)| *counts.entry(name).or_default() += amount);
        self.counts.extend(counts);
    }

    /// The files that were written, relative to the output folder.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| &*part.path).chain((self.records.rejected > 0).then_some(REJECTED_FILE))
    }

    pub fn into_report(mut self, task: &Task, started: Timestamp) -> Result<Report> {
        let (plan, counts) = (task.plan, Counts::default());
        self.counts.into_iter().try_for_each(|(name, amount)| counts.add(name, amount))?;
        let mut counters = self.tallies.into_counters(&plan.counters, self.records, &counts)?;
        let framework = [
            ("MAP_INPUT_RECORDS", self.records.read),
            ("MAP_OUTPUT_RECORDS", self.mapped_rows),
            ("REDUCE_INPUT_GROUPS", self.groups.min(self.mapped_rows)),
            ("REDUCE_OUTPUT_RECORDS", self.reduced_rows),
        ];
        let framework = framework.map(|(name, count)| (name.into(), count.into()));
        counters.entry(FRAMEWORK.into()).or_default().extend(framework);
        self.parts.sort_by(|a, b| a.path.rsplit_once('/').cmp(&b.path.rsplit_once('/')).then(a.path.cmp(&b.path)));
        let milliseconds = (Timestamp::now().as_millisecond() - started.as_millisecond()).max(0);
        let report = Report {
            format: report::FORMAT,
            job: plan.name.clone(),
            date: task.date.map(|date| date.to_string()),
            records: self.records,
            counters,
            inputs: task.files.iter().map(Into::into).collect(),
            parts: self.parts,
            times: Times { started: format!("{started:.3}"), seconds: milliseconds as f64 / 1000.0 },
            spills: self.spills,
            ..Default::default()
        };
        if report.rows() < plan.output.min_rows {
            return Err(Error::TooFewRows { rows: report.rows(), least: plan.output.min_rows });
        }
        Ok(report)
    }
}

/// For each counter: each value of `by`, with the units and the scale of its total.
type PlainTallies<Value> = Vec<Vec<(Value, i128, u8)>>;

impl Serialize for Tallies {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let plain = |(value, total): (_, &Total)| total.to_decimal().map(|sum| (value, sum.units, sum.scale));
        let plain: Option<PlainTallies<_>> = self.0.iter().map(|totals| totals.iter().map(plain).collect()).collect();
        plain.ok_or_else(|| serde::ser::Error::custom("a counter has more than 38 digits"))?.serialize(serializer)
    }
}

impl<'d> Deserialize<'d> for Tallies {
    fn deserialize<D: serde::Deserializer<'d>>(deserializer: D) -> Result<Self, D::Error> {
        let total = |(value, units, scale)| (value, Total::of(Decimal { units, scale }));
        let plain = PlainTallies::deserialize(deserializer)?;
        Ok(Self(plain.into_iter().map(|totals| totals.into_iter().map(total).collect()).collect()))
    }
}
