//! One attempt at a task, on a worker. Its setup and packets come on standard input, and packets go
//! to standard output.

use std::fs::{self, File};
use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use bumpalo::Bump;
use mrrun_core::error::{IoContext, Result};
use mrrun_core::value::Value;
use mrrun_engine::{Execution, LedgerSection, Resources, RunRequest, Totals};
use mrrun_formats::output::TaskId;
use mrrun_job::Task;
use mrrun_shuffle::{Record, RunBuilder, Slot, SlotEncoding, take_slot};
use mrrun_storage::store;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::packet::{Packet, PacketKind, PacketWriter, damaged};
use super::protocol::{
    InputSplit, RunSetup, Split, TaskError, TaskFailure, TaskSpec, worker_metadata,
};
use crate::schedule::scratch::Scratch;

/// The reduce task that also gets every map task's ledger entries and totals.
const LEDGER_TASK: u32 = 0;

/// What a map task sends each reduce task last.
#[derive(Serialize, Deserialize)]
struct EndOfStream {
    /// How many came before this one.
    packets: u64,
    /// The task has stopped at a record for which the ledger's task will fail the run.
    has_given_up: bool,
    /// Only `LEDGER_TASK` is sent them.
    totals: Option<Totals>,
}

/// What a reduce task answers. Its files are named by `delivered`.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub attempt: u64,
    pub totals: Totals,
}

/// Where an attempt leaves the file of this number among `Totals::files`.
pub fn delivered(delivery: &Path, attempt: u64, number: usize) -> PathBuf {
    delivery.join(format!("{attempt}-{number}"))
}

/// The error is a line for standard error.
pub fn run(attempt: u64, threads: usize) -> Result<(), String> {
    try_to_run(attempt, threads)
        .map_err(|error| serde_json::json!(TaskFailure::from(error)).to_string())
}

fn try_to_run(attempt: u64, threads: usize) -> Result<()> {
    // Spark stops a task by killing the process that started this one.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    let out = take_standard_output().during("write to", "standard output".as_ref())?;
    let mut input = io::stdin().lock();
    let setup: RunSetup = read_line(&mut input)?;
    let spec: TaskSpec = read_line(&mut input)?;

    let resources = Resources {
        // One thread takes a map task's packets in input order.
        threads: if matches!(spec, TaskSpec::Map(..)) {
            1
        } else {
            threads
        },
        memory: setup.memory,
        temp_dir: setup
            .temp_dir
            .as_ref()
            .map(PathBuf::from)
            .or_else(|| spark_folder(attempt)),
        block_bytes: setup.block_bytes,
        spill_bytes: setup.spill_bytes,
        headroom: Default::default(),
    };
    // What a task has sent cannot be taken back.
    let resources = resources.for_single_attempt();
    if !store::is_remote(setup.delivery.as_ref()) {
        worker_metadata(setup.delivery.as_ref())?;
    }
    let scratch = Scratch::new(&resources)?;
    let dir = &scratch.dir().join("output");
    fs::create_dir(dir).during("create", dir)?;
    let program = std::env::current_exe().during("find", "mrrun".as_ref())?;
    let shipped = program.parent().unwrap_or(&program);
    let plan = &setup.bundle.unpack(shipped, &scratch.dir().join("job"))?;
    let date = setup.date.as_ref().and_then(|date| date.parse().ok());
    let mut task = Task {
        plan,
        date,
        inputs: vec![Vec::new(); plan.inputs.len()],
        tables: Vec::new(),
        progress: Default::default(),
    };

    let find = |(split, name): &(Split, Option<String>)| match name {
        Some(name) => split.with_copy(&shipped.join(name), &scratch.dir().join(name)),
        None => split.find(),
    };
    let is_map = matches!(spec, TaskSpec::Map(..));
    for (lookup, files) in plan.lookups.iter().zip(&setup.tables) {
        // A table that only the other kind of task probes stays empty.
        let needed = if lookup.is_before_exchange == is_map {
            &files[..]
        } else {
            &[]
        };
        task.tables
            .push(needed.iter().map(find).collect::<Result<_>>()?);
    }

    match spec {
        TaskSpec::Map(number, splits) => {
            for InputSplit { input, split } in &splits {
                task.inputs[*input].push(split.find()?);
            }
            let request = RunRequest {
                input_bytes: splits.iter().map(InputSplit::bytes).sum(),
                task: Some(TaskId {
                    index: number,
                    count: setup.maps,
                }),
                ..task.request(dir, &resources)
            };
            let packets = PacketWriter::new(out, number, setup.reduces);
            Execution::with(&request, |execution| map(execution, number, packets))
        }
        TaskSpec::Reduce(number) => {
            let request = RunRequest {
                input_bytes: setup.input_bytes / u64::from(setup.reduces),
                task: Some(TaskId {
                    index: number,
                    count: setup.reduces,
                }),
                ..task.request(dir, &resources)
            };
            let totals = Execution::with(&request, |execution| {
                reduce(execution, number, setup.maps, &mut input)
            })?;
            for (index, name) in totals.files().enumerate() {
                deliver(
                    &dir.join(name),
                    &delivered(setup.delivery.as_ref(), attempt, index),
                )?;
            }
            PacketWriter::new(out, number, 1).end(0, &Outcome { attempt, totals })
        }
    }
}

/// Attempts take turns among the folders that Spark has for temporary files.
fn spark_folder(attempt: u64) -> Option<PathBuf> {
    let folders = std::env::var("SPARK_LOCAL_DIRS").ok()?;
    let folders: Vec<_> = folders
        .split(',')
        .filter(|folder| !folder.is_empty())
        .collect();
    let turn = (attempt as usize).checked_rem(folders.len())?;
    Some(folders[turn].into())
}

/// From here on, whatever a plugin prints goes to standard error, and not between the packets.
fn take_standard_output() -> io::Result<File> {
    let out = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(out.into())
}

fn read_line<T: serde::de::DeserializeOwned>(input: &mut impl BufRead) -> Result<T, TaskError> {
    let mut line = String::new();
    input.read_line(&mut line).map_err(|_| TaskError::NoSetup)?;
    serde_json::from_str(&line).map_err(|_| TaskError::NoSetup)
}

fn deliver(file: &Path, to: &Path) -> Result<()> {
    if store::is_remote(to) {
        return store::upload(file, to);
    }
    let action = "write, from a Spark worker,";
    fs::copy(file, to).during(action, to)?;
    let copy = File::open(to).during(action, to)?;
    copy.sync_all().during(action, to)
}

/// Sends a map task's ledger entries to `LEDGER_TASK`.
struct LedgerSender {
    packets: PacketWriter<File>,
    map_task: u32,
    entries: u64,
}

impl LedgerSender {
    fn post(&mut self, section: LedgerSection, payload: &[u8]) -> Result<()> {
        self.entries += 1;
        // The keys put the entries of all tasks in the order in which one machine would make them.
        let order = [
            section.input as u64,
            section.is_parsed.into(),
            self.map_task.into(),
            self.entries,
        ];
        let key = &order.map(u64::to_be_bytes).concat();
        self.packets
            .push(PacketKind::Ledger, LEDGER_TASK, Record { key, payload })
    }
}

fn map(execution: &Execution, number: u32, packets: PacketWriter<File>) -> Result<()> {
    let ledger = Mutex::new(LedgerSender {
        packets,
        map_task: number,
        entries: 0,
    });
    let post = |section: LedgerSection, payload: &[u8]| ledger.lock().post(section, payload);
    let runs = execution.run_map_task(number, &post)?;
    let has_given_up = runs.is_none();
    let mut packets = ledger.into_inner().packets;

    let graph = execution.context.request.graph;
    let exchange = graph
        .first_exchange()
        .expect("a task's graph has an exchange");
    let first_slot = graph.exchanges[exchange.0].group.first();
    let mut router = Router {
        first_slot,
        reduces: packets.sent.len() as u32,
        last: None,
    };
    let send = |record: Record| packets.push(PacketKind::Rows, router.task(record.key), record);
    execution.for_each_record(runs.unwrap_or_default(), send)?;
    packets.flush()?;

    for destination in 0..router.reduces {
        let totals = (destination == LEDGER_TASK).then(|| execution.take_totals());
        let end = EndOfStream {
            packets: packets.sent[destination as usize],
            has_given_up,
            totals,
        };
        packets.end(destination, &end)?;
    }
    Ok(())
}

/// Finds the reduce task of each record. A key starts with the row's folder or, if the job has
/// none, its part.
struct Router<'r> {
    first_slot: Option<&'r Slot>,
    reduces: u32,
    /// The last key's start, with its task.
    last: Option<(Vec<u8>, u32)>,
}

impl Router<'_> {
    #[inline]
    fn task(&mut self, key: &[u8]) -> u32 {
        let Some(slot) = self.first_slot else {
            return 0;
        };
        if self.reduces <= 1 {
            return 0;
        }
        // No encoded value starts with another, unless it is raw and so the whole key.
        if let Some((start, task)) = &self.last
            && key.starts_with(start)
            && (slot.encoding != SlotEncoding::Raw || key.len() == start.len())
        {
            return *task;
        }
        let arena = Bump::new();
        let mut rest = key;
        let place = match take_slot(slot, &mut rest, &arena) {
            Ok(Value::Number(part)) => part.units as u32,
            Ok(Value::Text(folder)) => crc32fast::hash(folder),
            _ => 0,
        };
        let task = place % self.reduces;
        let start = &key[..key.len() - rest.len()];
        self.last = Some((start.into(), task));
        task
    }
}

/// The packets of one map task.
#[derive(Clone, Default)]
struct PacketCount {
    received: u64,
    /// What its last packet says.
    sent: Option<u64>,
}

fn reduce(
    execution: &Execution,
    number: u32,
    maps: u32,
    input: &mut impl BufRead,
) -> Result<Totals> {
    let context = execution.context;
    let shares = context.shares;
    let mut rows = RunBuilder::new(
        context.pool,
        context.spills,
        shares.allowance.bytes * shares.threads,
    );
    let mut entries = RunBuilder::new(context.pool, context.spills, shares.rejections);
    let mut counts = vec![PacketCount::default(); maps as usize];
    let mut totals = Totals::default();
    let mut has_given_up = false;
    while let Some(packet) = Packet::read(input)? {
        let count = counts.get_mut(packet.sender as usize).ok_or_else(damaged)?;
        count.received += 1;
        match packet.kind {
            PacketKind::Rows => rows.add(packet.words())?,
            PacketKind::Ledger => entries.add(packet.words())?,
            PacketKind::End => {
                let end: EndOfStream = packet.json()?;
                count.sent = Some(end.packets + 1);
                has_given_up |= end.has_given_up;
                if let Some(more) = end.totals {
                    totals.merge(more);
                }
            }
        }
    }
    if counts
        .iter()
        .any(|count| count.sent != Some(count.received))
    {
        return Err(damaged());
    }
    if number == LEDGER_TASK {
        totals.inputs = execution.replay_ledger(entries.finish()?)?;
    }
    if !has_given_up {
        execution.run_reduce_task(rows.finish()?)?;
    } else if number == LEDGER_TASK {
        // The replay should have failed at the record where a map task gave up.
        return Err(damaged());
    }
    totals.merge(execution.take_totals());
    Ok(totals)
}
