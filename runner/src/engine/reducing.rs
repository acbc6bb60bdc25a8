//! The second half of a stage: threads take key ranges in turn, merge and reduce them, and pass the rows on.

use std::sync::atomic::{AtomicUsize, Ordering};

use bumpalo::Bump;

use super::Execution;
use crate::error::{Error, Result};
use crate::expr::{Frame, NodeId};
use crate::reduce::{Groups, Reduction, Stage};
use crate::shuffle::{Merge, Run, key_ranges, limit_fan_in};
use crate::value::Column;
use crate::work::Ticket;

#[derive(Default)]
pub struct Outcome {
    pub groups: u64,
    pub rows: u64,
    /// For the next stage.
    pub runs: Vec<Run>,
}

pub fn run(execution: &Execution, number: usize, runs: Vec<Run>) -> Result<Outcome> {
    let Execution { plan, crew, shares, .. } = execution;
    let (stage, runs) = (&plan.stages[number], limit_fan_in(runs, shares.fan_in, execution.spills, crew)?);
    let passed_on = plan.stages.get(number + 1).map_or_else(|| plan.output.inputs(), Stage::inputs);
    // Each range starts by reading a block of each run on disk, which must be a small part of it.
    let on_disk = runs.iter().filter(|run| matches!(run, Run::Disk(_))).count() as u64;
    let ranges = key_ranges(&runs, stage, shares.range_bytes * (1 + on_disk / 4));
    let taken = AtomicUsize::new(0);
    let outcomes = crew.run(|| {
        let (mut sink, evaluator, mut arena) = (execution.sink(number + 1), execution.evaluator(), Bump::new());
        let (mut groups, mut rows) = (Vec::new(), 0);
        while let index = taken.fetch_add(1, Ordering::Relaxed)
            && let Some(range) = ranges.get(index)
        {
            let (mut merge, mut reduction) =
                (Merge::new(&runs, range), Reduction::new(stage, &plan.program, shares.list));
            let (mut ticket, mut is_last) = (Ticket { source: index as u32, index: 0 }, false);
            sink.start_unit(ticket);
            while !is_last {
                crew.check()?;
                let records = merge.next(&arena)?;
                is_last = records.is_none();
                let mut frame = reduction.reduce(records.unwrap_or_default(), is_last, &evaluator, &arena)?;
                for &condition in &stage.having {
                    frame = frame.passing(checked(frame, condition)?);
                }
                passed_on.iter().try_for_each(|&node| checked(frame, node).map(drop))?;
                rows += frame.rows as u64;
                sink.add(frame)?;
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
