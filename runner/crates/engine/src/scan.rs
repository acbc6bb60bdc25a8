//! Runs a pipeline that reads files. Every record ends as one of accepted, filtered and rejected.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use mrrun_core::error::{Error, Result};
use mrrun_core::headroom::Shortage;
use mrrun_core::value::{Column, Value};
use mrrun_core::work::Sequencer;
use mrrun_expr::{Evaluator, Frame, NodeId, Place};
use mrrun_formats::input::{BatchConsumer, ReadUnits, RecordBatch, ScanTarget, Unit, UnitSummary};

use crate::FileScan;
use crate::ledger::{Entry, Ledger, LedgerSection, Rejection};
use crate::pipeline::{Downstream, PipelineWorker};

/// Stands before the reason against a bad line that a command wrote.
pub(crate) const COMMAND_PREFIX: &str = "in the command's output: ";

/// Supplies further input nodes to a frame of a unit's records.
pub type SetInputs<'s> = dyn for<'a> Fn(Unit, &'a Frame<'a>) + Sync + 's;

/// The target of one scan: it sends rows downstream, and tells the ledger of their records.
pub struct ScanRun<'s, 'l> {
    downstream: &'s Downstream<'s>,
    ledger: &'s mut Ledger<'l>,
    input: usize,
    nodes: InputNodes<'s>,
    /// Whether the input's records went to a command, so that the batches are its output.
    has_forwarded: bool,
}

/// The nodes that a scan supplies.
#[derive(Clone, Copy)]
pub(crate) struct InputNodes<'s> {
    fields: &'s [NodeId],
    places: &'s [(Place, NodeId)],
    others: Option<&'s SetInputs<'s>>,
}

impl<'s> InputNodes<'s> {
    pub fn of(scan: &'s FileScan) -> Self {
        Self {
            fields: &scan.fields,
            places: &scan.places,
            others: None,
        }
    }

    /// The frame that has a row for each record, and the one of the rows that the parser gave.
    pub fn frames<'a>(
        &self,
        evaluator: &'a Evaluator<'a>,
        unit: Unit,
        batch: &RecordBatch<'a>,
    ) -> (&'a Frame<'a>, &'a Frame<'a>) {
        let arena = batch.arena;
        let records = evaluator.frame(batch.record_count, arena);
        for &(place, node) in self.places {
            records.set(node, place_column(place, unit, batch));
        }
        if let Some(set_inputs) = self.others {
            set_inputs(unit, records);
        }
        let rows = match batch.parsed.records {
            Some(row_records) => records.select(row_records),
            None => records,
        };
        for (&node, &column) in self.fields.iter().zip(&batch.parsed.columns) {
            rows.set(node, column);
        }
        (records, rows)
    }
}

/// What `place` is for each record of a batch.
pub(super) fn place_column<'a>(place: Place, unit: Unit, batch: &RecordBatch<'a>) -> Column<'a> {
    let repeated = |text: &OsStr| {
        let text = batch.arena.alloc_slice_copy(text.as_bytes());
        Column::repeat(Value::Text(text), batch.record_count, batch.arena)
    };
    let file = unit.file;
    match place {
        Place::Record => Column::of(batch.origins.texts(), batch.arena),
        Place::InputName => unreachable!("an input's name is a constant of its pipeline"),
        Place::FileName => repeated(file.path.file_name().unwrap_or_default()),
        Place::FilePath => repeated(file.alias.as_ref().unwrap_or(&file.path).as_os_str()),
    }
}

impl<'s, 'l> ScanRun<'s, 'l> {
    /// `fields` take the source's columns.
    pub fn new(
        downstream: &'s Downstream<'s>,
        ledger: &'s mut Ledger<'l>,
        fields: &'s [NodeId],
    ) -> Self {
        let nodes = InputNodes {
            fields,
            places: &[],
            others: None,
        };
        Self {
            downstream,
            ledger,
            input: 0,
            nodes,
            has_forwarded: false,
        }
    }

    /// Has the ledger count the records under the job's input of this number.
    pub fn of_input(mut self, input: usize) -> Self {
        self.input = input;
        self
    }

    pub fn with_places(mut self, places: &'s [(Place, NodeId)]) -> Self {
        self.nodes.places = places;
        self
    }

    pub fn with_inputs(mut self, set_inputs: &'s SetInputs<'s>) -> Self {
        self.nodes.others = Some(set_inputs);
        self
    }
}

impl ScanTarget for ScanRun<'_, '_> {
    fn forward(&mut self, unit: Unit, records: u64, summary: UnitSummary) -> Result<()> {
        self.has_forwarded = true;
        let section = LedgerSection {
            input: self.input,
            is_parsed: false,
        };
        self.ledger
            .add(Entry::forwarded(section, unit.file, records, summary))
    }

    fn read(&mut self, read: &ReadUnits) -> Result<()> {
        let Self {
            downstream, nodes, ..
        } = *self;
        let section = LedgerSection {
            input: self.input,
            is_parsed: true,
        };
        let reason_prefix = if self.has_forwarded {
            COMMAND_PREFIX
        } else {
            ""
        };
        let ledger = Sequencer::new(&mut *self.ledger, downstream.context.shares.rejections);
        downstream.on_each_thread(|evaluator, worker| {
            read(&mut RecordConsumer {
                downstream,
                ledger: &ledger,
                feeder: Feeder {
                    evaluator,
                    worker,
                    nodes,
                    reason_prefix,
                },
                section,
                entry: None,
            })
        })?;
        ledger.into_consumer();
        Ok(())
    }
}

/// Takes batches into one thread's share of a pipeline.
pub(crate) struct Feeder<'f, 'w> {
    pub evaluator: &'f Evaluator<'f>,
    pub worker: &'f mut PipelineWorker<'w>,
    pub nodes: InputNodes<'f>,
    /// Stands before the reason against each bad record.
    pub reason_prefix: &'static str,
}

impl Feeder<'_, '_> {
    /// Notes in `entry` what becomes of each record.
    pub fn add(&mut self, unit: Unit, batch: &RecordBatch, entry: &mut Entry) -> Result<()> {
        let (records, rows) = self.nodes.frames(self.evaluator, unit, batch);
        let mut verdicts = self.worker.new_verdicts(records);
        for &(record, reason) in &batch.parsed.rejected {
            verdicts.reject(record as usize, || reason.into());
        }
        if let Err(error) = self.worker.push(rows, &mut verdicts) {
            return Err(self.locate(error, batch));
        }

        let accepted = verdicts.accepted();
        let mut rejected = 0;
        for (record, reason) in verdicts.into_rejections() {
            let position = batch.origins.position(record);
            let text = batch.origins.texts()[record];
            let bytes = entry.size() + Rejection::peak_bytes(&reason, text);
            if let Err(shortage) = self.worker.bad_records.grow_to(bytes) {
                return Err(Error::from(shortage).in_record(record));
            }
            entry.reject(Rejection::new(position, self.reason_prefix, reason, text));
            rejected += 1;
        }
        entry.counts.accepted += accepted;
        entry.counts.filtered += batch.record_count as u64 - accepted - rejected;
        Ok(())
    }

    /// Names the record that the error is about, if one is.
    fn locate(&self, error: Error, batch: &RecordBatch) -> Error {
        let mut record = self.evaluator.failed_row.take();
        if record.is_none() && Shortage::is_behind(&error) {
            let texts = batch.origins.texts();
            record = (0..texts.len()).max_by_key(|&record| texts[record].len());
        }
        match record {
            Some(record) => error.in_record(record),
            None => error,
        }
    }
}

/// One thread's share of a scan.
struct RecordConsumer<'c, 's, 'l, 'w> {
    downstream: &'c Downstream<'c>,
    ledger: &'c Sequencer<&'s mut Ledger<'l>>,
    feeder: Feeder<'c, 'w>,
    section: LedgerSection,
    /// That of the open unit.
    entry: Option<Entry>,
}

impl BatchConsumer for RecordConsumer<'_, '_, '_, '_> {
    fn start_unit(&mut self, unit: Unit) -> Result<()> {
        self.downstream.context.pool.check()?;
        self.entry = Some(Entry::new(self.section, unit.file));
        self.feeder.worker.start_file(unit.file);
        self.feeder.worker.start_unit(unit.ticket);
        Ok(())
    }

    fn add(&mut self, unit: Unit, batch: RecordBatch) -> Result<()> {
        let entry = self.entry.as_mut().expect("a unit is open");
        self.feeder.add(unit, &batch, entry)
    }

    fn end_unit(&mut self, unit: Unit, summary: UnitSummary) -> Result<()> {
        let has_failed = summary.failure.is_some();
        let mut entry = self.entry.take().expect("a unit is open");
        entry.close(summary, self.feeder.reason_prefix);
        self.ledger.submit(
            self.downstream.context.pool,
            unit.ticket,
            unit.ends_file,
            entry,
        )?;
        if has_failed {
            // Only the ledger knows the line. It fails the run when it gets to this unit.
            return Ok(());
        }
        self.feeder.worker.end_unit(unit.ticket, unit.ends_file)
    }
}
