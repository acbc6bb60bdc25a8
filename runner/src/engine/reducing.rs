//! The second half of a stage: threads take key ranges in turn, merge and reduce them, and pass the rows on.

use std::sync::atomic::{AtomicUsize, Ordering};

use bumpalo::Bump;
use parking_lot::Mutex;

use super::sink::{NewSink, Sink};
use super::{Execution, streaming};
use crate::error::{Error, Result};
use crate::expr::{Frame, NodeId};
use crate::reduce::{Groups, Reducer, Reduction, Stage};
use crate::shuffle::{Batches, Merger, Run, Scan, limit_fan_in};
use crate::value::Column;
use crate::work::Ticket;

#[derive(Default)]
pub struct Outcome {
    pub groups: u64,
    pub rows: u64,
    /// For the next stage.
    pub runs: Vec<Run>,
}

/// Where reduced rows go, if they meet the conditions.
#[derive(Clone, Copy)]
pub struct Passage<'p> {
    pub having: &'p [NodeId],
    /// Every node that the sink reads.
    pub checks: &'p [NodeId],
    pub sink: &'p NewSink<'p>,
}

impl Passage<'_> {
    /// Returns how many rows went on.
    pub fn pass<'a>(&self, mut frame: &'a Frame<'a>, sink: &mut dyn Sink) -> Result<u64> {
        for &condition in self.having {
            frame = frame.passing(checked(frame, condition)?);
        }
        self.checks.iter().try_for_each(|&node| checked(frame, node).map(drop))?;
        sink.add(frame).map(|()| frame.rows as u64)
    }
}

pub fn run(execution: &Execution, number: usize, runs: Vec<Run>) -> Result<Outcome> {
    let (plan, stage) = (execution.plan, &execution.plan.stages[number]);
    let checks = &plan.stages.get(number + 1).map_or_else(|| plan.output.inputs(), Stage::inputs);
    let next = Passage { having: &stage.having, checks, sink: &|| execution.sink(number + 1) };
    match &stage.reducer {
        Reducer::Command(reducer) => streaming::reduce(execution, reducer, runs, next),
        _ => merge(execution, stage, runs, next),
    }
}

pub fn merge(execution: &Execution, stage: &Stage, runs: Vec<Run>, next: Passage) -> Result<Outcome> {
    let Execution { crew, shares, .. } = execution;
    if !stage.is_ordered && runs.iter().all(|run| matches!(run, Run::Unique(_))) {
        // Each run is let go as soon as it is read, which makes room for the next stage.
        let scans = Mutex::new(runs.into_iter().filter_map(Run::into_store).map(Scan::new).enumerate());
        return reduce(execution, stage, next, || scans.lock().next());
    }
    let runs = limit_fan_in(runs, shares.allowance.bytes, execution.spills, crew)?;
    let whole_groups = stage.needs_whole_groups();
    let merger =
        Merger::new(
            &runs,
            shares.allowance.block_bytes,
            crew,
            |key| if whole_groups { stage.group_of(key) } else { key },
        )?;
    let taken = AtomicUsize::new(0);
    reduce(execution, stage, next, || {
        let number = taken.fetch_add(1, Ordering::Relaxed);
        Some((number, merger.range(number)?))
    })
}

/// `take` gives a thread the next share of the records, and its number.
fn reduce<B: Batches>(
    execution: &Execution,
    stage: &Stage,
    next: Passage,
    take: impl Fn() -> Option<(usize, B)> + Sync,
) -> Result<Outcome> {
    let Execution { plan, environment, crew, shares, .. } = execution;
    let outcomes = crew.run(|| {
        let (mut sink, evaluator, mut arena) = ((next.sink)(), execution.evaluator(), Bump::new());
        let mut plugin = if let Reducer::Plugin(reducer) = &stage.reducer { Some(reducer.start()) } else { None };
        let (mut groups, mut rows) = (Vec::new(), 0);
        while let Some((index, mut batches)) = take() {
            let mut reduction = Reduction::new(stage, &plan.program, shares.list);
            let (mut ticket, mut is_last) = (Ticket { source: index as u32, index: 0 }, false);
            sink.start_unit(ticket);
            while !is_last {
                crew.check()?;
                let records = batches.next(&arena)?;
                is_last = records.is_none();
                let records = records.unwrap_or_default();
                let frame = match &mut plugin {
                    Some(plugin) => {
                        let (records, marks) = plugin.mark(stage, records, &arena);
                        plugin.reduce(
                            reduction.reduce(records, is_last, &evaluator, &arena)?,
                            marks,
                            &environment.counts,
                        )?
                    }
                    None => reduction.reduce(records, is_last, &evaluator, &arena)?,
                };
                rows += next.pass(frame, &mut *sink)?;
                if is_last || sink.is_full() {
                    sink.end_unit(ticket, is_last)?;
                    ticket = ticket.next(false);
                    sink.start_unit(ticket);
                }
                arena.reset();
            }
            groups.push((index, reduction.groups));
        }
        Ok((groups, rows, sink.finish()?))
    })?;

    let (mut outcome, mut groups) = (Outcome::default(), Vec::new());
    for (ranges, rows, runs) in outcomes {
        groups.extend(ranges.into_iter().filter(|(_, groups): &(usize, Groups)| groups.count > 0));
        outcome.rows += rows;
        outcome.runs.extend(runs);
    }
    groups.sort_by_key(|(index, _)| *index);
    let continued = groups.windows(2).filter(|pair| pair[0].1.last == pair[1].1.first).count();
    outcome.groups = groups.iter().map(|(_, groups)| groups.count).sum::<u64>() - continued as u64;
    Ok(outcome)
}

/// After the shuffle there is no record to reject, so a fault fails the run.
fn checked<'a>(frame: &'a Frame<'a>, node: NodeId) -> Result<Column<'a>> {
    let column = frame.eval(node)?;
    column.faults().next().map_or(Ok(column), |(_, fault)| Err(Error::Failed(format!("in a reduced row, {fault}"))))
}
