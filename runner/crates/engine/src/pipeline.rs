//! Takes rows through a pipeline's operators and into its sink, whatever their source.

use std::sync::atomic::{AtomicU32, Ordering};

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::headroom::Reservation;
use mrrun_core::value::{Column, Values};
use mrrun_core::work::Ticket;
use mrrun_expr::{Evaluator, Frame};
use mrrun_storage::listing::InputFile;

use crate::counting::Tallier;
use crate::explode::Explode;
use crate::flagged::flag_rows;
use crate::join::Join;
use crate::verdicts::{OnFault, Verdicts};
use crate::{Metric, Operator, RunContext, Sink, SinkWriter, Totals};

/// So much of a block's bad records is part of a thread's own share.
const USUAL_BAD_BYTES: usize = 1 << 20;

/// All of a pipeline but its source.
pub struct Downstream<'d> {
    pub context: &'d RunContext<'d>,
    pub(super) operators: &'d [Operator],
    /// One for each explode and join.
    explodes: Vec<Explode<'d>>,
    sink: &'d dyn Sink,
    /// The sink sees tickets whose sources count from here.
    first_source: u32,
    /// One more than the last source that the sink has seen.
    next_source: AtomicU32,
}

impl<'d> Downstream<'d> {
    pub fn new(context: &'d RunContext<'d>, operators: &'d [Operator], sink: &'d dyn Sink) -> Self {
        let program = &context.request.graph.program;
        Self {
            context,
            operators,
            explodes: Explode::all_in(operators, program),
            sink,
            first_source: 0,
            next_source: AtomicU32::new(0),
        }
    }

    /// Puts this pipeline's rows after those of an earlier one into the same sink, whose
    /// `next_source` this is.
    pub(super) fn starting_at(self, first_source: u32) -> Self {
        Self {
            first_source,
            next_source: AtomicU32::new(first_source),
            ..self
        }
    }

    pub(super) fn next_source(&self) -> u32 {
        self.next_source.load(Ordering::Relaxed)
    }

    /// For one thread, which must `finish` it.
    pub(super) fn worker(&self) -> PipelineWorker<'_> {
        let request = self.context.request;
        let headroom = &request.resources.headroom;
        PipelineWorker {
            downstream: self,
            sink: self.sink.writer(),
            views: request.views.iter().map(|view| view.writer()).collect(),
            tallier: Tallier::new(&request.graph.counters, headroom),
            totals: Totals::default(),
            bad_records: headroom.reservation("keeping the bad record", USUAL_BAD_BYTES),
        }
    }

    /// Runs `work` on every thread, with that thread's evaluator and worker.
    pub(super) fn on_each_thread<T: Send>(
        &self,
        work: impl Fn(&Evaluator, &mut PipelineWorker) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let context = self.context;
        context.pool.run(|| {
            let evaluator = context.evaluator();
            let mut worker = self.worker();
            let result = work(&evaluator, &mut worker)?;
            context.pool.check()?;
            worker.finish()?;
            Ok(result)
        })
    }
}

/// One thread's share of a pipeline.
pub struct PipelineWorker<'w> {
    downstream: &'w Downstream<'w>,
    sink: Box<dyn SinkWriter + 'w>,
    views: Vec<Box<dyn SinkWriter + 'w>>,
    tallier: Tallier<'w>,
    totals: Totals,
    /// For those of the open unit.
    pub(super) bad_records: Reservation,
}

impl PipelineWorker<'_> {
    pub fn start_file(&mut self, file: &InputFile) {
        self.sink.start_file(file);
    }

    pub fn start_unit(&mut self, ticket: Ticket) {
        self.sink.start_unit(self.sink_ticket(ticket));
    }

    pub fn is_full(&self) -> bool {
        self.sink.is_full()
    }

    pub fn end_unit(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        let ticket = self.sink_ticket(ticket);
        if ends_source {
            self.downstream
                .next_source
                .fetch_max(ticket.source + 1, Ordering::Relaxed);
        }
        self.sink.end_unit(ticket, ends_source)
    }

    fn sink_ticket(&self, ticket: Ticket) -> Ticket {
        Ticket {
            source: self.downstream.first_source + ticket.source,
            ..ticket
        }
    }

    /// Verdicts for a frame that has one row for each record.
    pub fn new_verdicts<'a>(&self, records: &'a Frame<'a>) -> Verdicts<'a, 'static> {
        let can_reject = self.downstream.operators.contains(&Operator::Accept);
        Verdicts::new(
            records,
            if can_reject {
                OnFault::RejectRecord
            } else {
                OnFault::Fail(None)
            },
        )
    }

    /// Takes rows through all operators. The frame derives from that of `verdicts`.
    pub fn push<'a>(
        &mut self,
        frame: &'a Frame<'a>,
        verdicts: &mut Verdicts<'a, '_>,
    ) -> Result<()> {
        self.apply_within_memory(self.downstream.operators, frame, verdicts)
    }

    /// Takes rows that are no records of a file through all operators. If the open unit, which is
    /// `ticket`, is full then, goes on to the next.
    pub fn push_rows<'a>(&mut self, rows: &'a Frame<'a>, ticket: &mut Ticket) -> Result<()> {
        let mut verdicts = self.new_verdicts(rows);
        self.push(rows, &mut verdicts)?;
        if self.is_full() {
            self.end_unit(*ticket, false)?;
            *ticket = ticket.next(false);
            self.start_unit(*ticket);
        }
        Ok(())
    }

    /// As `apply`. If the rows take much memory together, it goes a record at a time.
    fn apply_within_memory<'a>(
        &mut self,
        operators: &[Operator],
        frame: &'a Frame<'a>,
        verdicts: &mut Verdicts<'a, '_>,
    ) -> Result<()> {
        let memory = frame.memory();
        memory.forbid_division();
        if !frame.counts_calls() && !verdicts.is_split() {
            memory.allow_division();
        }
        let outcome = self.apply(operators, frame, verdicts);
        if !memory.forbid_division() {
            return outcome;
        }
        // In the copy, each row's record is at hand, and is not worked out again for each one.
        verdicts.with_piece(frame, 0..frame.rows, &Bump::new(), |frame, verdicts| {
            let mut scratch = Bump::new();
            for rows in verdicts.rows_by_record(frame) {
                scratch.reset();
                verdicts.with_piece(frame, rows, &scratch, |record, verdicts| {
                    let outcome = self.apply(operators, record, verdicts);
                    outcome.inspect_err(|error| record.blame_for(error))
                })?;
            }
            Ok(())
        })
    }

    fn apply<'a>(
        &mut self,
        operators: &[Operator],
        mut frame: &'a Frame<'a>,
        verdicts: &mut Verdicts<'a, '_>,
    ) -> Result<()> {
        for (index, &operator) in operators.iter().enumerate() {
            if frame.rows == 0 {
                return Ok(());
            }
            let rest = &operators[index + 1..];
            if self.leaves_trace(operator) {
                frame.memory().forbid_division();
            }
            match operator {
                Operator::Explode { item, .. } => {
                    let explode = Explode::of_item(&self.downstream.explodes, item);
                    return explode.run(frame, verdicts, &mut |rows, verdicts| {
                        self.apply_within_memory(rest, rows, verdicts)
                    });
                }
                Operator::Join { matches, row } => {
                    let splitter = Explode::of_item(&self.downstream.explodes, row);
                    let join = Join {
                        matches,
                        row,
                        splitter,
                    };
                    return join.run(frame, verdicts, &mut |rows, verdicts| {
                        self.apply_within_memory(rest, rows, verdicts)
                    });
                }
                Operator::Assign { input, value } => frame.set(input, frame.eval(value)?),
                Operator::Filter(condition) => {
                    frame = frame.passing(verdicts.check(frame, condition)?)
                }
                Operator::Check(node) => {
                    let column = verdicts.check(frame, node)?;
                    if self.downstream.context.environment.headroom.is_drawn_on() {
                        let copies = self.downstream.sink.text_copies();
                        frame.memory().reserve(copies * text_bytes(column))?;
                    }
                }
                Operator::Accept if verdicts.is_trial() => return Ok(()),
                Operator::Accept => {
                    let accepted = verdicts.accept(frame);
                    return self.apply(
                        rest,
                        accepted,
                        &mut Verdicts::new(accepted, OnFault::Fail(None)),
                    );
                }
                Operator::Label(id) => {
                    let label = &self.downstream.context.request.graph.row_labels[id.0];
                    return self.apply(
                        rest,
                        frame,
                        &mut Verdicts::new(frame, OnFault::Fail(Some(label))),
                    );
                }
                Operator::Count => self.tallier.count(frame)?,
                Operator::Measure(Metric::MappedRows) => {
                    self.totals.mapped_rows += frame.rows as u64
                }
                Operator::Measure(Metric::ReducedRows) => {
                    self.totals.reduced_rows += frame.rows as u64
                }
                Operator::Flag => {
                    let request = self.downstream.context.request;
                    flag_rows(frame, request, &mut self.totals.flagged)?;
                }
                Operator::Show(view) => {
                    if let Some(writer) = self.views.get_mut(view.0) {
                        writer.add(frame)?;
                    }
                }
            }
        }
        if frame.rows == 0 {
            return Ok(());
        }
        frame.memory().forbid_division();
        self.sink.add(frame)
    }

    /// Whether it would show if rows went through the operator twice.
    fn leaves_trace(&self, operator: Operator) -> bool {
        match operator {
            Operator::Accept | Operator::Count | Operator::Measure(_) | Operator::Flag => true,
            Operator::Show(_) => !self.views.is_empty(),
            _ => false,
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.totals.counters = self.tallier.finish()?;
        self.downstream.context.add_totals(self.totals);
        for view in self.views {
            view.finish()?;
        }
        self.sink.finish()
    }
}

fn text_bytes(column: Column) -> usize {
    match column.values {
        Values::Text(texts) => texts.iter().map(|text| text.len()).sum(),
        _ => 0,
    }
}
