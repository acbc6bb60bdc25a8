//! The sink that fills a lookup table.
//!
//! All threads read, filter and encode the rows. They go into the table in the order of the input.
//! Once that is out of memory, they all go to sorted runs on disk, and their order no longer
//! matters.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::error::{Error, Result};
use mrrun_core::value::excerpt;
use mrrun_core::work::{Consumer, Sequencer, Ticket};
use mrrun_expr::{Frame, NodeId};
use mrrun_shuffle::{
    LookupTable, LookupTableBuilder, Matching, PageSupply, Record, Run, TableLayout, WORD_BYTES,
    take_slot,
};
use mrrun_storage::listing::InputFile;
use parking_lot::Mutex;

use crate::large_join::{DiskTable, DiskTableWriter, Workspace};
use crate::{ExchangeId, Sink, SinkWriter, TableId};

/// For rows that wait for their turn to go into the table.
const WAITING_BYTES: usize = 2 << 20;
/// Rows go into the table this many at a time.
const BATCH_ROWS: usize = 1024;
/// How many characters of a key a message shows.
const SHOWN_CHARACTERS: usize = 100;

/// What a pipeline puts into a table, and how others probe that.
pub struct TablePlan {
    pub name: String,
    /// The encoded key. A null one matches nothing.
    pub key: NodeId,
    /// The encoded fields that the job uses.
    pub row: NodeId,
    pub layout: TableLayout,
    /// The key's slots that hold the 16 bytes of an IP address's number.
    pub address_parts: Vec<usize>,
    /// In which a message shows a time.
    pub zone: TimeZone,
    /// The node that looks rows up in it.
    pub probe: NodeId,
    /// The exchange that those rows come from. `None` for the job's input.
    pub probed_after: Option<ExchangeId>,
    /// An input with which a large join keeps track of each row's record.
    pub record_number: NodeId,
}

impl TablePlan {
    fn error(&self, path: PathBuf, problem: &str) -> Error {
        let problem = format!("the lookup `{}` {problem}", self.name);
        Error::Input { path, problem }
    }

    fn repeated_key_error(&self, RepeatedKey { key, path }: RepeatedKey) -> Error {
        const ADVICE: &str = "to allow that, set matches = \"first\" or \"all\"";
        if self.layout.key.is_empty() {
            return self.error(
                path,
                &format!("has no key, and more than one row; {ADVICE}"),
            );
        }
        let arena = Bump::new();
        let mut rest = &key[..];
        let mut parts = Vec::new();
        for slot in &self.layout.key {
            let mut text = Vec::new();
            if let Ok(value) = take_slot(slot, &mut rest, &arena) {
                value.write(&self.zone, &mut text);
            }
            if self.address_parts.contains(&parts.len()) {
                text = address_text(&text).into();
            }
            parts.push(text);
        }
        let key = excerpt(&parts.join(&b", "[..]), SHOWN_CHARACTERS);
        self.error(
            path,
            &format!("has the key '{key}' more than once; {ADVICE}"),
        )
    }
}

fn address_text(bytes: &[u8]) -> String {
    let number = u128::from_be_bytes(bytes.try_into().unwrap_or_default());
    match u32::try_from(number) {
        Ok(number) => Ipv4Addr::from(number).to_string(),
        Err(_) => Ipv6Addr::from(number).to_string(),
    }
}

/// A key that a table may have only once, and the file that has it for the second time.
struct RepeatedKey {
    key: Vec<u8>,
    path: PathBuf,
}

pub enum LoadedTable {
    Memory(Box<LookupTable>),
    Disk(DiskTable),
}

pub struct TableSink<'t> {
    plan: &'t TablePlan,
    workspace: Workspace<'t>,
    loader: Sequencer<Loader<'t>>,
    /// New memory is slow to get, and the loader is one thread, so all threads get it.
    supply: PageSupply,
    /// Set once the loader has let go of its memory.
    is_on_disk: Arc<AtomicBool>,
    /// What threads have written since.
    runs: Mutex<Vec<Run>>,
}

impl<'t> TableSink<'t> {
    /// Past `max_bytes`, the table goes to `workspace`.
    pub fn new(
        plan: &'t TablePlan,
        workspace: Workspace<'t>,
        file_bytes: u64,
        max_bytes: usize,
    ) -> Result<Self> {
        let builder = LookupTableBuilder::new(&plan.layout, max_bytes, file_bytes as usize)?;
        let supply = builder.supply();
        let is_on_disk = Arc::new(AtomicBool::new(false));
        let loader = Loader {
            is_on_disk: is_on_disk.clone(),
            plan,
            workspace,
            store: Store::Memory(builder),
            paths: BTreeMap::new(),
            repeated: None,
        };
        Ok(Self {
            plan,
            workspace,
            loader: Sequencer::new(loader, WAITING_BYTES),
            supply,
            is_on_disk,
            runs: Mutex::default(),
        })
    }

    pub fn into_table(self, id: TableId) -> Result<LoadedTable> {
        let Loader {
            store,
            paths,
            mut repeated,
            ..
        } = self.loader.into_consumer();
        let table = match store {
            Store::Memory(builder) => LoadedTable::Memory(Box::new(builder.finish()?)),
            Store::Disk(writer) => {
                let mut runs = self.runs.into_inner();
                runs.extend(writer.finish()?);
                let table = DiskTable::new(id, &self.plan.layout, runs, self.workspace)?;
                if self.plan.layout.matching == Matching::One
                    && let Some((key, source)) = table.least_repeated_key(self.workspace)?
                {
                    keep_least(&mut repeated, &key, &paths[&source]);
                }
                LoadedTable::Disk(table)
            }
        };
        match repeated {
            Some(repeated) => Err(self.plan.repeated_key_error(repeated)),
            None => Ok(table),
        }
    }
}

fn keep_least(least: &mut Option<RepeatedKey>, key: &[u8], path: &Path) {
    if least.as_ref().is_none_or(|least| key < &least.key[..]) {
        *least = Some(RepeatedKey {
            key: key.to_vec(),
            path: path.into(),
        });
    }
}

impl Sink for TableSink<'_> {
    fn writer(&self) -> Box<dyn SinkWriter + '_> {
        Box::new(TableWriter {
            sink: self,
            path: PathBuf::new(),
            words: Vec::new(),
            disk: DiskTableWriter::new(&self.plan.layout, self.workspace),
        })
    }
}

/// The rows of one unit, as packed records.
struct UnitRows {
    path: PathBuf,
    words: Vec<u64>,
}

/// Each packed record, after its number.
fn numbered(words: &[u64]) -> impl Iterator<Item = (u32, Record<'_>)> {
    (0..).zip(Record::offsets(words, 0).map(|offset| Record::at(words, offset)))
}

struct TableWriter<'w, 't> {
    sink: &'w TableSink<'t>,
    /// The file that the rows are from.
    path: PathBuf,
    /// The rows of the open unit.
    words: Vec<u64>,
    disk: DiskTableWriter<'t>,
}

impl SinkWriter for TableWriter<'_, '_> {
    fn start_file(&mut self, file: &InputFile) {
        self.path.clone_from(&file.path);
    }

    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let key_column = frame.eval(self.sink.plan.key)?;
        let keys: &[&[u8]] = key_column.slice(frame.arena);
        let rows: &[&[u8]] = frame.eval(self.sink.plan.row)?.slice(frame.arena);
        for (index, (&key, &payload)) in keys.iter().zip(rows).enumerate() {
            if key_column.gap(index).is_none() {
                Record { key, payload }.push_to(&mut self.words);
            }
        }
        Ok(())
    }

    fn end_unit(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        let sink = self.sink;
        let next_words = Vec::with_capacity(self.words.len() * 9 / 8);
        let mut words = std::mem::replace(&mut self.words, next_words);
        if sink.is_on_disk.load(Ordering::Relaxed) {
            for (number, row) in numbered(&words) {
                self.disk.add_row(ticket, number, row)?;
            }
            words = Vec::new();
        }
        let path = self.path.clone();
        let rows = UnitRows { path, words };
        let pool = sink.workspace.pool;
        sink.loader.submit(pool, ticket, ends_source, rows)?;
        sink.supply.prepare_ahead();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let runs = self.disk.finish()?;
        self.sink.runs.lock().extend(runs);
        Ok(())
    }
}

enum Store<'s> {
    Memory(LookupTableBuilder),
    Disk(DiskTableWriter<'s>),
}

struct Loader<'l> {
    plan: &'l TablePlan,
    workspace: Workspace<'l>,
    store: Store<'l>,
    /// Tells the writers, which must not wait for the loader to ask it.
    is_on_disk: Arc<AtomicBool>,
    /// The file of each source.
    paths: BTreeMap<u32, PathBuf>,
    /// The least so far. It fails the run only at the end, so that neither threads nor memory
    /// decide which key a message names, or whether it names a bad record instead.
    repeated: Option<RepeatedKey>,
}

impl Loader<'_> {
    fn make_room_for(&mut self, rows: &[Record]) -> Result<()> {
        let Store::Memory(builder) = &self.store else {
            return Ok(());
        };
        if builder.has_room_for(rows) {
            return Ok(());
        }
        // The table is still in memory while it is sorted, so the sort gets little.
        let mut workspace = self.workspace;
        workspace.side_bytes = workspace.side_bytes * workspace.pool.threads() / 4;
        let mut writer = DiskTableWriter::new(&self.plan.layout, workspace);
        let mut count = 0;
        builder.for_each_row(|row| {
            count += 1;
            writer.add_early_row(count, row)
        })?;
        self.store = Store::Disk(writer);
        self.is_on_disk.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Consumer for Loader<'_> {
    type Item = UnitRows;

    fn weight(rows: &UnitRows) -> usize {
        size_of::<UnitRows>() + WORD_BYTES * rows.words.capacity()
    }

    fn consume(&mut self, ticket: Ticket, UnitRows { path, words }: UnitRows) -> Result<()> {
        let must_be_unique = self.plan.layout.matching == Matching::One;
        let rows: Vec<Record> = numbered(&words).map(|(_, row)| row).collect();
        for (batch, first) in rows.chunks(BATCH_ROWS).zip((0..).step_by(BATCH_ROWS)) {
            self.make_room_for(batch)?;
            match &mut self.store {
                Store::Memory(builder) => builder.insert(batch, |key| {
                    if must_be_unique {
                        keep_least(&mut self.repeated, key, &path);
                    }
                })?,
                Store::Disk(writer) => {
                    for (&row, number) in batch.iter().zip(first..) {
                        writer.add_row(ticket, number, row)?;
                    }
                }
            }
        }
        self.paths.entry(ticket.source).or_insert(path);
        Ok(())
    }
}
