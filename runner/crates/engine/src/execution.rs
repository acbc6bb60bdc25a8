//! One run of a graph: its pipelines in order, and what their threads share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mrrun_core::error::Result;
use mrrun_core::value::Value;
use mrrun_core::work::{Ticket, WorkerPool};
use mrrun_expr::{Environment, Evaluator};
use mrrun_formats::input::{CommandEnv, Scan};
use mrrun_formats::output::{OutputPlan, Parts, TaskId};
use mrrun_shuffle::{Run, SpillArea};
use mrrun_storage::listing::{FileCount, InputFile};
use mrrun_storage::report::REJECTED_FILE;
use parking_lot::Mutex;

use crate::distributed::RenumberingSink;
use crate::exchange::ExchangeSink;
use crate::large_join::{DiskTables, LargeJoin};
use crate::resources::Shares;
use crate::shared::{Branch, empty_folder, scan_branches};
use crate::tables::Tables;
use crate::{
    Budget, Downstream, ExchangeId, FileScan, Graph, Ledger, Pipeline, ReducerInput, Resources,
    ScanRun, Sink, SinkNode, SourceNode, TimeSpan, Totals,
};

/// Everything that tells one run of a graph from another.
pub struct RunRequest<'r> {
    pub graph: &'r Graph,
    /// The value of `$date`.
    pub date: Option<Value<'static>>,
    /// If set, the run is about only those records of its files whose time lies in this.
    pub span: Option<TimeSpan<'r>>,
    /// The files of each of the job's inputs.
    pub inputs: Vec<&'r [InputFile]>,
    /// The files of each table.
    pub tables: &'r [Vec<InputFile>],
    /// About how much input there is. It decides how many threads are worth starting.
    pub input_bytes: u64,
    /// Each input file ends after this many units.
    pub max_units: u32,
    /// Counts the bytes of `inputs` that have been read.
    pub progress: Arc<AtomicU64>,
    pub budget: Budget,
    pub output: &'r OutputPlan,
    /// An empty folder, for the parts and the rejected records. Nothing in it is synced.
    pub dir: &'r Path,
    /// The sink for each view. Only a preview has any.
    pub views: &'r [&'r dyn Sink],
    pub resources: &'r Resources,
    /// On a cluster: which of the map tasks, or of the reduce tasks, this is.
    pub task: Option<TaskId>,
}

impl RunRequest<'_> {
    fn files(&self) -> impl Iterator<Item = &InputFile> {
        let inputs = self.inputs.iter().copied().flatten();
        inputs.chain(self.tables.iter().flatten())
    }

    /// The memory that keeping track of its files takes.
    pub(super) fn listing_bytes(&self) -> usize {
        FileCount::of(self.files()).bytes
    }

    /// Whether a run that has failed can start anew.
    pub(super) fn is_repeatable(&self) -> bool {
        self.views.is_empty() && self.files().all(|file| file.size.is_some())
    }

    pub(super) fn with_resources<'r>(&'r self, resources: &'r Resources) -> RunRequest<'r> {
        RunRequest {
            span: self.span.clone(),
            inputs: self.inputs.clone(),
            progress: self.progress.clone(),
            resources,
            ..*self
        }
    }
}

/// What the threads of a run share.
pub struct RunContext<'c> {
    pub request: &'c RunRequest<'c>,
    pub environment: &'c Environment,
    pub pool: &'c WorkerPool,
    pub spills: &'c SpillArea,
    pub shares: Shares,
    pub(super) disk_tables: &'c DiskTables,
    totals: Mutex<Totals>,
}

impl<'c> RunContext<'c> {
    pub(super) fn new(
        request: &'c RunRequest<'c>,
        environment: &'c Environment,
        pool: &'c WorkerPool,
        spills: &'c SpillArea,
        shares: Shares,
        disk_tables: &'c DiskTables,
    ) -> Self {
        Self {
            request,
            environment,
            pool,
            spills,
            shares,
            disk_tables,
            totals: Mutex::default(),
        }
    }

    /// For one thread.
    pub fn evaluator(&self) -> Evaluator<'c> {
        Evaluator::new(&self.request.graph.program, self.environment)
    }

    /// A scan of all of `files`, which adds nothing to the run's progress.
    pub fn scan<'s>(&'s self, files: &'s [InputFile]) -> Scan<'s> {
        Scan {
            files,
            pool: self.pool,
            block_bytes: self.request.resources.block_bytes,
            max_units: u32::MAX,
            progress: Arc::default(),
            counters: &self.environment.counts,
            headroom: &self.request.resources.headroom,
            command_env: self.command_env(),
        }
    }

    pub fn command_env(&self) -> CommandEnv<'c> {
        let request = self.request;
        CommandEnv {
            dir: request.dir,
            processes: request.resources.threads,
            task: request.task,
        }
    }

    pub(super) fn add_totals(&self, more: Totals) {
        self.totals.lock().merge(more);
    }
}

/// Runs the whole graph here.
pub fn run(request: &RunRequest) -> Result<Totals> {
    if let Some(last) = request.files().last() {
        FileCount::of(request.files()).check(request.resources.memory, &last.path)?;
    }
    if !request.is_repeatable() {
        return run_once(&request.with_resources(&request.resources.for_single_attempt()));
    }
    let mut is_first = true;
    let progress = request.progress.load(Ordering::Relaxed);
    request
        .resources
        .attempt(request.listing_bytes(), |resources| {
            if !std::mem::take(&mut is_first) {
                empty_folder(request.dir)?;
                request.progress.store(progress, Ordering::Relaxed);
            }
            run_once(&request.with_resources(resources))
        })
}

fn run_once(request: &RunRequest) -> Result<Totals> {
    Execution::with(request, |execution| {
        let mut ledger = execution.new_ledger();
        execution.scan_inputs(&mut ledger, None)?;
        execution.finish(ledger)
    })
}

/// A request whose tables are loaded.
pub(super) struct Loaded<'l> {
    request: &'l RunRequest<'l>,
    spills: SpillArea,
    environment: Environment,
    pub table_bytes: usize,
    pub disk_tables: DiskTables,
}

impl<'l> Loaded<'l> {
    pub fn new(request: &'l RunRequest<'l>) -> Result<Self> {
        let resources = request.resources;
        let spill_dir = resources.temp_dir.as_deref().unwrap_or(request.dir);
        let spills = SpillArea::new(spill_dir.into(), resources.block_bytes);
        let mut environment = Environment {
            date: request.date,
            headroom: resources.headroom.clone(),
            ..Environment::default()
        };
        let tables = Tables::load(request, &spills, &mut environment)?;
        if request.task.is_some() {
            // What reading the tables counts is counted once, where the run was started.
            environment.counts.take();
        }
        Ok(Self {
            request,
            spills,
            environment,
            table_bytes: tables.bytes(),
            disk_tables: tables.on_disk,
        })
    }
}

/// A run whose tables are loaded, and whose other pipelines are ready to start.
pub struct Execution<'e> {
    pub context: &'e RunContext<'e>,
    exchanges: &'e [ExchangeSink<'e>],
    parts: &'e Parts<'e>,
}

impl<'e> Execution<'e> {
    /// Loads the tables, shares out what is left of the resources, and calls `work`.
    pub fn with<T>(request: &RunRequest, work: impl FnOnce(&Execution) -> Result<T>) -> Result<T> {
        let done = Execution::with_all(&[Loaded::new(request)?], |all| work(&all[0]))?;
        // A large join passes over rows that fail, and so may have missed their matches.
        match request.resources.headroom.shortage() {
            Some(shortage) => Err(shortage.into()),
            None => Ok(done),
        }
    }

    /// Shares the resources among runs that go on at once, and calls `work`.
    pub(super) fn with_all<T>(
        runs: &[Loaded],
        work: impl FnOnce(&[Execution]) -> Result<T>,
    ) -> Result<T> {
        let requests: Vec<_> = runs.iter().map(|run| run.request).collect();
        let table_bytes = runs.iter().map(|run| run.table_bytes).sum();
        let shares_of = |request| Shares::new(request, &requests, table_bytes);
        // Each has a pool of its own, so that it fails alone.
        let threads = shares_of(requests[0]).threads;
        let pools: Vec<_> = runs.iter().map(|_| WorkerPool::new(threads)).collect();
        let mut contexts = Vec::new();
        for (run, pool) in runs.iter().zip(&pools) {
            contexts.push(RunContext {
                request: run.request,
                environment: &run.environment,
                pool,
                spills: &run.spills,
                shares: shares_of(run.request),
                disk_tables: &run.disk_tables,
                totals: Mutex::default(),
            });
        }
        let mut sinks = Vec::new();
        for context in &contexts {
            let request = context.request;
            let exchanges: Vec<_> = (request.graph.exchanges.iter())
                .map(|exchange| ExchangeSink::new(exchange, context))
                .collect();
            let output_bytes = context.shares.output;
            let parts = Parts::new(request.output, request.dir, context.pool, output_bytes)?;
            sinks.push((exchanges, parts.only(request.task)));
        }
        let mut executions = Vec::new();
        for (context, (exchanges, parts)) in contexts.iter().zip(&sinks) {
            executions.push(Execution {
                context,
                exchanges,
                parts,
            });
        }
        work(&executions)
    }

    /// Does all that follows the scans of the inputs.
    pub(super) fn finish(&self, ledger: Ledger) -> Result<Totals> {
        let inputs = ledger.close()?;
        self.reduce_exchanges(None)?;
        Ok(Totals {
            inputs,
            ..self.take_totals()
        })
    }

    pub(super) fn new_ledger(&self) -> Ledger<'static> {
        let request = self.context.request;
        Ledger::keeping(request.budget, request.dir.join(REJECTED_FILE))
    }

    pub(super) fn exchange(&self, id: ExchangeId) -> &'e ExchangeSink<'e> {
        &self.exchanges[id.0]
    }

    /// The sink of a pipeline that is about to start.
    pub(super) fn open_sink(&self, pipeline: &Pipeline) -> &'e dyn Sink {
        match pipeline.sink {
            SinkNode::Exchange(id) => {
                let exchange = self.exchange(id);
                exchange.start_pipeline();
                exchange
            }
            SinkNode::Output => self.parts,
            SinkNode::Table(_) => unreachable!("tables are filled before the run starts"),
        }
    }

    /// Runs the pipelines that read the job's inputs. With `renumbering`, all their units count as
    /// one source, which starts at that ticket.
    pub(super) fn scan_inputs(
        &self,
        ledger: &mut Ledger,
        renumbering: Option<&Mutex<Ticket>>,
    ) -> Result<()> {
        let request = self.context.request;
        let mut next_source = 0;
        for pipeline in &request.graph.pipelines {
            let Some((file_scan, input)) = pipeline.input_scan() else {
                continue;
            };
            let sink = self.open_sink(pipeline);
            let renumbered = renumbering.map(|next_ticket| RenumberingSink { sink, next_ticket });
            let sink = renumbered.as_ref().map_or(sink, |renumbered| renumbered);
            let downstream =
                Downstream::new(self.context, &pipeline.operators, sink).starting_at(next_source);
            if request.span.is_some() {
                let branches = [Branch::new(pipeline, downstream)];
                let scanned = scan_branches(&branches, vec![&mut *ledger]);
                branches[0].take_failure().map_or(scanned, Err)?;
                next_source = branches[0].downstream.next_source();
                continue;
            }
            let scan = Scan {
                max_units: request.max_units,
                progress: request.progress.clone(),
                ..self.context.scan(request.inputs[input])
            };
            let mut target = scan_run(file_scan, &downstream, ledger).of_input(input);
            let join = LargeJoin::new(&downstream, None);
            join.scan(&*file_scan.source, file_scan, &scan, &mut target)?;
            next_source = downstream.next_source();
        }
        Ok(())
    }

    /// Runs the pipelines that read exchanges, and ends the parts. `received` are the records of an
    /// exchange that other tasks have fed.
    pub(super) fn reduce_exchanges(
        &self,
        mut received: Option<(ExchangeId, Vec<Run>)>,
    ) -> Result<()> {
        let graph = self.context.request.graph;
        let mut totals = Totals::default();
        for pipeline in &graph.pipelines {
            let SourceNode::Exchange {
                exchange,
                reducer,
                counts_groups,
            } = &pipeline.source
            else {
                continue;
            };
            let runs = match received.take_if(|(id, _)| id == exchange) {
                Some((_, runs)) => runs,
                None => self.exchange(*exchange).drain_with_empty_group()?,
            };
            let input = ReducerInput {
                exchange: &graph.exchanges[exchange.0],
                runs,
            };
            let downstream =
                Downstream::new(self.context, &pipeline.operators, self.open_sink(pipeline));
            let groups = LargeJoin::new(&downstream, Some(*exchange)).reduce(&**reducer, input)?;
            if *counts_groups {
                totals.groups += groups;
            }
        }
        totals.parts = self.parts.finish()?;
        self.context.add_totals(totals);
        Ok(())
    }

    /// All that has been counted here, but for the records. Called once, at the end.
    pub fn take_totals(&self) -> Totals {
        let context = self.context;
        let mut totals = std::mem::take(&mut *context.totals.lock());
        totals.counters.merge(context.environment.counts.take());
        let spilled = context.spills.totals();
        totals.spills.runs = spilled.runs;
        totals.spills.bytes = spilled.bytes;
        totals
    }
}

pub(super) fn scan_run<'s, 'l>(
    scan: &'s FileScan,
    downstream: &'s Downstream,
    ledger: &'s mut Ledger<'l>,
) -> ScanRun<'s, 'l> {
    ScanRun::new(downstream, ledger, &scan.fields).with_places(&scan.places)
}
