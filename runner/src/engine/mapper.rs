//! The map phase: every record ends as exactly one of accepted, filtered and rejected.

use std::any::Any;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bumpalo::Bump;

use super::counting::{Tallier, Tallies};
use super::ledger::{Entry, Ledger};
use super::sink::{NewSink, Sink};
use super::streaming::{self, Workshop};
use crate::error::Result;
use crate::expr::{Environment, Evaluator, Frame, NodeId, Place, Program};
use crate::input::{Block, Blocks, InputFile, ReadSettings, Records, Scratch, Unreadable};
use crate::output::report;
use crate::parse::{Batch, Parser, offset_in};
use crate::plan::{Counter, MapPlan};
use crate::plugin::PluginFormat;
use crate::shuffle::Run;
use crate::value::{Column, Fault, Gap, List, Value};
use crate::work::{Crew, Sequencer};

const BATCH_RECORDS: usize = 1024;
/// Where records grow into many rows, batches get shorter, so that each takes about this much memory.
const BATCH_BYTES: usize = 1 << 20;
/// A batch that explodes into more rows than this is taken in halves.
const MANY_ROWS: usize = 1 << 16;
const MAX_ROWS_PER_RECORD: usize = 10_000_000;

pub struct Mapping<'m> {
    pub program: &'m Program,
    pub environment: &'m Environment,
    pub map: &'m MapPlan,
    pub counters: &'m [Counter],
    pub settings: &'m ReadSettings,
    pub files: &'m [InputFile],
    /// What each file goes by: itself, unless it is a command's output.
    pub sources: &'m [InputFile],
    pub workshop: Workshop<'m>,
    pub block_bytes: usize,
    pub progress: Arc<AtomicU64>,
}

pub struct Mapped {
    pub records: report::Records,
    pub rows: u64,
    pub runs: Vec<Run>,
    pub tallies: Tallies,
}

/// One thread's part in the phase.
struct Mapper<'m> {
    mapping: &'m Mapping<'m>,
    parser: Box<dyn Parser + 'm>,
    sink: Box<dyn Sink + 'm>,
    tallier: Tallier<'m>,
    rows: u64,
    batch_records: usize,
}

/// What has become of a batch's records so far.
struct Verdicts<'a> {
    records: &'a Frame<'a>,
    /// The first reason against each record; empty until one is bad.
    reasons: Vec<Option<String>>,
    accepted: u64,
}

impl<'m> Mapping<'m> {
    /// `waiting_bytes` is for rejected records that wait for their turn to be written.
    pub fn run<'s>(&self, crew: &Crew, mut ledger: Ledger, waiting_bytes: usize, sink: &NewSink<'s>) -> Result<Mapped> {
        let Some((command, split_bytes)) = self.map.command() else {
            return self.parse(crew, ledger, waiting_bytes, sink);
        };
        let output = streaming::map(self, command, *split_bytes, &mut ledger)?;
        let (files, sources, settings) = (&output.files, &output.sources, &streaming::output_settings(self.settings));
        let reading = Mapping { files, sources, settings, progress: Default::default(), ..*self };
        reading.parse(crew, ledger.for_output(sources), waiting_bytes, sink)
    }

    fn parser<'p>(&'p self, evaluator: &'p Evaluator) -> Box<dyn Parser + 'p> {
        match (&*self.map.format as &dyn Any).downcast_ref::<PluginFormat>() {
            Some(plugin) => {
                plugin.parser_in_run(&self.environment.counts, &evaluator.culprit, self.settings.encoding.is_some())
            }
            None => self.map.format.parser(),
        }
    }

    fn parse(&self, crew: &Crew, ledger: Ledger, waiting_bytes: usize, sink: &NewSink) -> Result<Mapped> {
        let blocks = Blocks::new(self.files, self.settings, &*self.map.format, self.block_bytes, self.progress.clone());
        let blocks = blocks.for_threads(crew.threads());
        let ledger = Sequencer::new(ledger, waiting_bytes);
        let outcomes = crew.run(|| {
            let evaluator = Evaluator::new(self.program, self.environment);
            let mut mapper = Mapper {
                mapping: self,
                parser: self.parser(&evaluator),
                sink: sink(),
                tallier: Tallier::new(self.counters),
                rows: 0,
                batch_records: 16,
            };
            let (mut reader, mut block, mut scratch, mut arena) =
                (blocks.reader(), Block::default(), Scratch::default(), Bump::new());
            while reader.next(&mut block)? {
                crew.check()?;
                let file = &self.sources[block.ticket.source as usize];
                mapper.sink.start_file(file);
                mapper.sink.start_unit(block.ticket);
                let entry = mapper.map_block(
                    Records::new(&block, self.settings, &mut scratch),
                    file,
                    &evaluator,
                    &mut arena,
                )?;
                let has_failed = entry.failure.is_some();
                ledger.submit(crew, block.ticket, block.is_last, entry)?;
                // The ledger knows the line, and fails the run when it gets to this block.
                if has_failed {
                    break;
                }
                mapper.sink.end_unit(block.ticket, block.is_last)?;
            }
            crew.check()?;
            Ok((mapper.rows, mapper.tallier.finish()?, mapper.sink.finish()?))
        })?;
        let mut mapped =
            Mapped { records: ledger.into_consumer().close()?, rows: 0, runs: Vec::new(), tallies: Tallies::default() };
        for (rows, tallies, runs) in outcomes {
            mapped.rows += rows;
            mapped.tallies.absorb(tallies);
            mapped.runs.extend(runs);
        }
        Ok(mapped)
    }
}

impl Mapper<'_> {
    fn map_block(
        &mut self,
        mut records: Records,
        file: &InputFile,
        evaluator: &Evaluator,
        arena: &mut Bump,
    ) -> Result<Entry> {
        let (mut rejections, mut counts) = (Vec::new(), report::Records::default());
        let absence = self.mapping.map.format.absence();
        while let Some(texts) = records.next_batch(self.batch_records, arena, &mut rejections) {
            let absent = self.mapping.map.fields.iter().map(|field| match field.is_optional {
                true => Gap::Null,
                false => Gap::Fault(arena.alloc(Fault {
                    subject: &self.mapping.program[field.node].label,
                    value: None,
                    problem: &absence,
                })),
            });
            let absent = &absent.collect::<Vec<_>>();
            let batch = Batch {
                records: texts,
                arena,
                absent,
                block: records.text,
                context: records.context(),
                modified: file.modified,
            };
            let Verdicts { reasons, accepted, .. } = match self.map_batch(&batch, file, evaluator) {
                Ok(verdicts) => verdicts,
                Err(error) => {
                    let Some(record) = evaluator.culprit.take() else { return Err(error) };
                    let mut entry = Entry::new(&records, 0, 0, Vec::new());
                    entry.failure =
                        Some((records.line_numbers()(offset_in(records.text, texts[record])), error.to_string()));
                    return Ok(entry);
                }
            };
            let before = rejections.len();
            rejections.extend(texts.iter().zip(reasons).filter_map(|(&text, reason)| {
                Some(Unreadable { offset: offset_in(records.text, text), text, reason: reason? })
            }));
            counts.accepted += accepted;
            counts.filtered += (texts.len() - (rejections.len() - before)) as u64 - accepted;
            self.batch_records = match arena.iter_allocated_chunks().map(<[_]>::len).sum::<usize>() {
                ..BATCH_BYTES => (2 * self.batch_records).min(BATCH_RECORDS),
                bytes if bytes > 2 * BATCH_BYTES => self.batch_records.div_ceil(2),
                _ => self.batch_records,
            };
            arena.reset();
        }
        if self.mapping.map.command().is_some() {
            rejections.iter_mut().for_each(|bad| bad.reason.insert_str(0, "in the command's output: "));
        }
        Ok(Entry::new(&records, counts.accepted, counts.filtered, rejections))
    }

    fn map_batch<'a>(
        &mut self,
        batch: &Batch<'a>,
        file: &'a InputFile,
        evaluator: &'a Evaluator<'a>,
    ) -> Result<Verdicts<'a>> {
        let (map, arena) = (self.mapping.map, batch.arena);
        let records = evaluator.frame(batch.records.len(), arena);
        for &(place, node) in &map.places {
            let repeat = |text: &'a std::ffi::OsStr| Column::repeat(Value::Text(text.as_bytes()), records.rows, arena);
            let column = match place {
                Place::Record => Column::of(batch.records, arena),
                Place::FileName => repeat(file.path.file_name().unwrap_or_default()),
                Place::FilePath => repeat(file.path.as_os_str()),
            };
            records.set(node, column);
        }
        let parsed = self.parser.parse(batch)?;
        let mut verdicts = Verdicts { records, reasons: Vec::new(), accepted: 0 };
        parsed.rejected.iter().for_each(|&(record, reason)| verdicts.reject(record as usize, || reason.into()));
        let rows = parsed.records.map_or(records, |origins| records.select(origins));
        map.fields.iter().zip(parsed.columns).for_each(|(field, column)| rows.set(field.node, column));
        self.map_rows(rows, &map.explodes, &mut verdicts)?;
        Ok(verdicts)
    }

    /// `frame` has all the rows of the records that it has any of.
    fn map_rows<'a>(
        &mut self,
        frame: &'a Frame<'a>,
        explodes: &[(NodeId, NodeId)],
        verdicts: &mut Verdicts<'a>,
    ) -> Result<()> {
        let Some((&(list, item), later)) = explodes.split_first() else { return self.deliver(frame, verdicts) };
        let column = verdicts.checked(frame, list)?;
        let lists = &mut *frame.arena.alloc_slice_copy(column.slice::<List>(frame.arena));
        lists
            .iter_mut()
            .enumerate()
            .filter(|(row, _)| column.gap(*row).is_some())
            .for_each(|(_, list)| list.end = list.start);
        let total: usize = lists.iter().map(|list| list.iter().len()).sum();
        if total > MANY_ROWS {
            let origins = frame.rows_in(verdicts.records);
            let record = |row: usize| origins.map_or(row, |origins| origins[row] as usize);
            let middle = record(0).midpoint(record(frame.rows - 1));
            if record(0) != record(frame.rows - 1) {
                self.map_rows(frame.filter(|row| record(row) <= middle), explodes, verdicts)?;
                return self.map_rows(frame.filter(|row| record(row) > middle), explodes, verdicts);
            } else if total > MAX_ROWS_PER_RECORD {
                verdicts.reject(middle, || format!("the record explodes into more than {MAX_ROWS_PER_RECORD} rows"));
                return Ok(());
            }
        }
        let exploded = frame.select(parent_rows(lists, total, frame.arena));
        let kind = &self.mapping.program[item].signature.kind;
        let follows = |pair: &[List]| std::ptr::eq(pair[0].items, pair[1].items) && pair[0].end == pair[1].start;
        let items = match &*lists {
            [first, ..] if total > 0 && lists.windows(2).all(follows) => {
                first.items.slice_rows(first.start as usize..first.start as usize + total)
            }
            _ => Column::collect(kind, lists.iter().flat_map(|list| list.iter()), frame.arena),
        };
        exploded.set(item, items);
        self.map_rows(exploded, later, verdicts)
    }

    fn deliver<'a>(&mut self, mut frame: &'a Frame<'a>, verdicts: &mut Verdicts<'a>) -> Result<()> {
        for &filter in &self.mapping.map.filters {
            frame = frame.passing(verdicts.checked(frame, filter)?);
        }
        for &check in &self.mapping.map.checks {
            verdicts.checked(frame, check)?;
        }
        if !verdicts.reasons.is_empty() {
            let origins = frame.rows_in(verdicts.records);
            frame =
                frame.filter(|row| verdicts.reasons[origins.map_or(row, |origins| origins[row] as usize)].is_none());
        }
        if frame.rows == 0 {
            return Ok(());
        }
        let distinct = |origins: &[u32]| {
            1 + origins.iter().zip(&origins[1..]).map(|(a, b)| u32::from(a != b)).sum::<u32>() as usize
        };
        verdicts.accepted += frame.rows_in(verdicts.records).map_or(frame.rows, distinct) as u64;
        self.rows += frame.rows as u64;
        self.tallier.count(frame)?;
        self.sink.add(frame)
    }
}

/// For each item of each list, the list's row.
fn parent_rows<'a>(lists: &[List], total: usize, arena: &'a Bump) -> &'a [u32] {
    // Most lists are short, and filling a fixed stretch for those saves a mispredicted loop.
    const STRETCH: usize = 16;
    let (rows, mut filled) = (arena.alloc_slice_fill_copy(total + STRETCH, 0), 0);
    for (list, row) in lists.iter().zip(0..) {
        let length = list.iter().len();
        if length <= STRETCH {
            rows[filled..filled + STRETCH].fill(row)
        } else {
            rows[filled..filled + length].fill(row)
        }
        filled += length;
    }
    &rows[..total]
}

impl<'a> Verdicts<'a> {
    fn reject(&mut self, record: usize, reason: impl FnOnce() -> String) {
        self.reasons.resize(self.records.rows, None);
        self.reasons[record].get_or_insert_with(reason);
    }

    /// Evaluates a node, and rejects the records in whose rows it has a fault.
    fn checked(&mut self, frame: &'a Frame<'a>, node: NodeId) -> Result<Column<'a>> {
        let column = frame.eval(node)?;
        let origins = column.gaps.and_then(|_| frame.rows_in(self.records));
        for (row, fault) in column.faults() {
            self.reject(origins.map_or(row, |origins| origins[row] as usize), || fault.to_string());
        }
        Ok(column)
    }
}
