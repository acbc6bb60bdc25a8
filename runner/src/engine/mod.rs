//! Runs a plan over listed files, into a folder.

mod counting;
mod halves;
mod ledger;
mod lookups;
mod mapper;
mod reducing;
mod resources;
mod sink;
mod streaming;
mod totals;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::civil::Date;
pub use resources::Resources;
pub use totals::Totals;

use crate::error::Result;
use crate::expr::{Environment, Evaluator};
use crate::input::InputFile;
use crate::output::report::{REJECTED_FILE, Report};
use crate::output::{Parts, Portion};
use crate::plan::Plan;
use crate::shuffle::{Collector, Run, Shards, SpillArea};
use crate::work::Crew;
use ledger::{Bad, Ledger};
use mapper::Mapping;
use resources::Shares;
use sink::{NewSink, Sink};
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

/// How much of a run is done here.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    pub input_bytes: u64,
    /// On a cluster: which of the map tasks, or of the reduce tasks, this is.
    pub task: Option<Portion>,
}

/// What the threads of one run share.
pub struct Execution<'e> {
    pub plan: &'e Plan,
    environment: &'e Environment,
    pub crew: &'e Crew,
    shares: Shares,
    scope: Scope,
    pub spills: &'e SpillArea,
    /// For each stage.
    shards: &'e [Shards<'e>],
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
        Collector::new(&self.shards[stage], self.crew, self.spills)
    }

    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(&self.plan.program, self.environment)
    }

    fn empty_group(&self) -> Result<Vec<Run>> {
        let (mut collector, evaluator, arena) = (self.collector(0), self.evaluator(), Bump::new());
        collector.add_empty_group(evaluator.frame(1, &arena))?;
        collector.finish()
    }

    fn ledger(&self) -> Ledger<'_> {
        Ledger::new(self.mapping.files, self.plan.budget, Bad::KeptIn(self.mapping.workshop.dir.join(REJECTED_FILE)))
    }

    /// Of several tasks, only the first sees to it that a job with no key has its row.
    fn map(&self, ledger: Ledger, sink: &NewSink, is_first: bool) -> Result<(Vec<Run>, Totals)> {
        let mapper::Mapped { records, rows, mut runs, tallies } =
            self.mapping.run(self.crew, ledger, self.shares.output / 2, sink)?;
        if self.plan.totals_everything && rows == 0 && is_first {
            runs = self.empty_group()?;
        }
        if let Some(shards) = self.shards.first() {
            shards.add_to(&mut runs, self.crew, self.spills)?;
        }
        Ok((runs, Totals { records, mapped_rows: rows, tallies, ..Totals::default() }))
    }

    /// Takes the first stage's runs through all stages, and ends the parts.
    pub fn reduce(&self, mut runs: Vec<Run>, totals: &mut Totals) -> Result<()> {
        for stage in 0..self.plan.stages.len() {
            let outcome = reducing::run(self, stage, runs)?;
            if stage == 0 && self.plan.output.is_reduced {
                (totals.groups, totals.reduced_rows) = (outcome.groups, outcome.rows);
            }
            runs = outcome.runs;
        }
        totals.parts = self.parts.finish()?;
        self.add_own(totals);
        Ok(())
    }

    /// Adds the spills, and what plugins and commands have counted. Called once, at the end.
    pub fn add_own(&self, totals: &mut Totals) {
        let mut own = Totals { counts: self.environment.counts.totals().into_iter().collect(), ..Totals::default() };
        (own.spills.runs, own.spills.bytes) = self.spills.totals();
        totals.absorb(own);
    }
}

/// Writes the parts and the rejected records into `dir`, which is empty. Nothing is synced.
pub fn run(task: &Task, dir: &Path, resources: &Resources) -> Result<Report> {
    let started = Timestamp::now();
    let scope = Scope { input_bytes: task.files.iter().map(|file| file.size.unwrap_or(1 << 40)).sum(), task: None };
    let totals = execute(task, dir, resources, scope, |execution| {
        let (runs, mut totals) = execution.map(execution.ledger(), &|| execution.sink(0), true)?;
        execution.reduce(runs, &mut totals).map(|()| totals)
    })?;
    totals.into_report(task, started)
}

/// Reads the lookup tables and shares out the resources, for `work`.
pub fn execute<T>(
    task: &Task,
    dir: &Path,
    resources: &Resources,
    scope: Scope,
    work: impl FnOnce(&Execution) -> Result<T>,
) -> Result<T> {
    let plan = task.plan;
    let mut environment =
        Environment { date: task.date.unwrap_or_default(), tables: Vec::new(), counts: plan.plugins.new_counts() };
    let workshop = Workshop { dir, processes: resources.threads, task: scope.task };
    let table_bytes = lookups::load(task, resources, workshop, &mut environment)?;
    if scope.task.is_some() {
        // What reading the tables counts is counted once, where the run was started.
        environment.counts = plan.plugins.new_counts();
    }
    let shares = resources.share(plan, scope.input_bytes, table_bytes);
    let crew = Crew::new(shares.threads);
    let spills = SpillArea::new(resources.temp_dir.as_deref().unwrap_or(dir).into(), resources.block_bytes);
    let shards: Vec<_> = plan.stages.iter().map(|stage| Shards::new(stage, shares.threads, shares.allowance)).collect();
    let parts = Parts::new(&plan.output, dir, &crew, shares.output)?.only(scope.task);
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
        scope,
        spills: &spills,
        shards: &shards,
        parts: &parts,
        mapping: &mapping,
    };

    work(&execution)
}
