//! Runs a plan over listed files, into a folder.

mod counting;
mod ledger;
mod lookups;
mod mapper;
mod reducing;
mod resources;
mod sink;
mod streaming;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::civil::Date;
pub use resources::Resources;

use crate::error::{Error, Result};
use crate::expr::{Environment, Evaluator};
use crate::input::InputFile;
use crate::output::Parts;
use crate::output::report::{self, FRAMEWORK, REJECTED_FILE, Report, Spills, Times};
use crate::plan::Plan;
use crate::shuffle::{Collector, Run, SpillArea};
use crate::work::Crew;
use ledger::{Bad, Ledger};
use mapper::Mapping;
use resources::Shares;
use sink::Sink;
use streaming::Workshop;

/// One run of a plan.
pub struct Task<'t> {
    pub plan: &'t Plan,
    pub date: Option<Date>,
    pub files: Vec<InputFile>,
    /// The files of each lookup table.
    pub tables: Vec<Vec<InputFile>>,
    /// Counts the bytes of `files` that have been read.
    pub progress: Arc<AtomicU64>,
}

/// What the threads of one run share.
struct Execution<'e> {
    plan: &'e Plan,
    environment: &'e Environment,
    crew: &'e Crew,
    shares: Shares,
    input_bytes: u64,
    spills: &'e SpillArea,
    parts: &'e Parts<'e>,
    mapping: &'e Mapping<'e>,
}

impl Execution<'_> {
    /// Where a thread's rows go on their way into the stage of this number, or into the parts after the last.
    fn sink(&self, stage: usize) -> Box<dyn Sink + '_> {
        match self.plan.stages.get(stage) {
            Some(_) => Box::new(self.collector(stage)),
            None => Box::new(self.parts.writer()),
        }
    }

    fn collector(&self, stage: usize) -> Collector<'_> {
        Collector::new(&self.plan.stages[stage], self.crew, self.spills, self.shares.collector, self.input_bytes)
    }

    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(&self.plan.program, self.environment)
    }

    fn empty_group(&self) -> Result<Vec<Run>> {
        let (mut collector, evaluator, arena) = (self.collector(0), self.evaluator(), Bump::new());
        collector.add_empty_group(evaluator.frame(1, &arena))?;
        collector.finish()
    }
}

/// Writes the parts and the rejected records into `dir`, which is empty. Nothing is synced.
pub fn run(task: &Task, dir: &Path, resources: &Resources) -> Result<Report> {
    let (plan, started, clock) = (task.plan, Timestamp::now(), Instant::now());
    let input_bytes = task.files.iter().map(|file| file.size.unwrap_or(1 << 40)).sum();
    let mut environment =
        Environment { date: task.date.unwrap_or_default(), tables: Vec::new(), counts: plan.plugins.new_counts() };
    let workshop = Workshop { dir, processes: resources.threads };
    let table_bytes = lookups::load(task, resources, workshop, &mut environment)?;
    let shares = resources.share(plan, input_bytes, table_bytes);
    let (crew, spills) =
        (Crew::new(shares.threads), SpillArea::new(resources.temp_dir.as_deref().unwrap_or(dir).into()));
    let parts = Parts::new(&plan.output, dir, &crew, shares.output)?;
    let mapping = Mapping {
        program: &plan.program,
        environment: &environment,
        map: &plan.map,
        counters: &plan.counters,
        settings: &plan.input.settings,
        files: &task.files,
        sources: &task.files,
        workshop,
        block_bytes: resources.block_bytes,
        progress: task.progress.clone(),
    };
    let execution = Execution {
        plan,
        environment: &environment,
        crew: &crew,
        shares,
        input_bytes,
        spills: &spills,
        parts: &parts,
        mapping: &mapping,
    };

    let ledger = Ledger::new(&task.files, plan.budget, Bad::KeptIn(dir.join(REJECTED_FILE)));
    let mapper::Mapped { records, rows, mut runs, tallies } =
        mapping.run(&crew, ledger, shares.output / 2, &|| execution.sink(0))?;
    if plan.totals_everything && rows == 0 {
        runs = execution.empty_group()?;
    }
    let mut reduced = None;
    for stage in 0..plan.stages.len() {
        let outcome = reducing::run(&execution, stage, runs)?;
        reduced.get_or_insert((outcome.groups.min(rows), outcome.rows));
        runs = outcome.runs;
    }

    let mut counters = tallies.into_counters(&plan.counters, records, &environment.counts)?;
    let (groups, reduced_rows) = reduced.filter(|_| plan.output.is_reduced).unwrap_or_default();
    let framework = [
        ("MAP_INPUT_RECORDS", records.read),
        ("MAP_OUTPUT_RECORDS", rows),
        ("REDUCE_INPUT_GROUPS", groups),
        ("REDUCE_OUTPUT_RECORDS", reduced_rows),
    ];
    counters.entry(FRAMEWORK.into()).or_default().extend(framework.map(|(name, count)| (name.into(), count.into())));
    let (spilled_runs, spilled_bytes) = spills.totals();
    let report = Report {
        format: report::FORMAT,
        job: plan.name.clone(),
        date: task.date.map(|date| date.to_string()),
        records,
        counters,
        inputs: task.files.iter().map(Into::into).collect(),
        parts: parts.finish()?,
        times: Times { started: format!("{started:.3}"), seconds: clock.elapsed().as_millis() as f64 / 1000.0 },
        spills: Spills { runs: spilled_runs, bytes: spilled_bytes },
        ..Default::default()
    };
    if report.rows() < plan.output.min_rows {
        return Err(Error::TooFewRows { rows: report.rows(), least: plan.output.min_rows });
    }
    Ok(report)
}
