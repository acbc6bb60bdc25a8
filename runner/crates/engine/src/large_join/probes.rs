//! Finds the keys that a pipeline may look up in one table, before it runs.
//!
//! A key too many costs only time. So this leaves out each operator that the keys do not need, or
//! that needs a table whose matches are not yet known.

use std::collections::HashSet;

use mrrun_core::error::Result;
use mrrun_core::value::{Column, Values};
use mrrun_expr::{Evaluator, Frame, NodeId, Program};
use mrrun_shuffle::Run;

use super::spool::{Piece, Player, Spool, SpoolKey};
use super::{DiskTable, DiskTableWriter, LargeJoin};
use crate::explode::Explode;
use crate::join::Join;
use crate::verdicts::{OnFault, Verdicts};
use crate::{Operator, TablePlan};

/// The probes of the first of the tables whose matches the spool still lacks.
pub fn collect(join: &LargeJoin, spool: &mut Spool, lacking: &[&DiskTable]) -> Result<Vec<Run>> {
    let context = join.downstream.context;
    let graph = context.request.graph;
    let plans: Vec<_> = lacking.iter().map(|it| &graph.tables[it.id.0]).collect();
    let operators = operators_before_probe(join.downstream.operators, &plans, &graph.program);
    let key = graph.program[plans[0].probe].args[0];
    let up_to_key = [&operators[..], &[Operator::Check(key)]].concat();
    let explodes = Explode::all_in(&up_to_key, &graph.program);
    let replay = spool.replay()?;
    let by_thread = context.pool.run(|| {
        let evaluator = context.evaluator();
        let mut prober = Prober {
            evaluator: &evaluator,
            program: &graph.program,
            plan: plans[0],
            operators: &operators,
            explodes: &explodes,
            writer: DiskTableWriter::new(&plans[0].layout, join.workspace),
        };
        replay.play(&mut prober)?;
        prober.writer.finish()
    })?;
    Ok(by_thread.into_iter().flatten().collect())
}

/// The node that an operator computes to decide on rows, and the input that it supplies.
fn source_and_result(operator: Operator) -> Option<(NodeId, Option<NodeId>)> {
    Some((operator.computed()?, operator.supplied()))
}

/// Those that give the rows which probe the first of `lacking`, and that drop others.
fn operators_before_probe(
    operators: &[Operator],
    lacking: &[&TablePlan],
    program: &Program,
) -> Vec<Operator> {
    let probe = lacking[0].probe;
    let mut needed = program.nodes_behind(probe);
    for &operator in operators.iter().rev() {
        if let Some((source, Some(result))) = source_and_result(operator)
            && needed.contains(&result)
        {
            needed.extend(program.nodes_behind(source));
        }
    }

    let mut unknown: HashSet<NodeId> = lacking.iter().map(|plan| plan.probe).collect();
    let mut kept = Vec::new();
    for &operator in operators {
        let Some((source, result)) = source_and_result(operator) else {
            continue;
        };
        let used = program.nodes_behind(source);
        // From here on, a row that is dropped may have probed already.
        if used.contains(&probe) {
            break;
        }
        match (operator, result) {
            (Operator::Filter(_), _) if used.is_disjoint(&unknown) => kept.push(operator),
            (_, Some(result)) if needed.contains(&result) => kept.push(operator),
            _ => unknown.extend(result),
        }
    }
    kept
}

struct Prober<'p> {
    evaluator: &'p Evaluator<'p>,
    program: &'p Program,
    plan: &'p TablePlan,
    operators: &'p [Operator],
    explodes: &'p [Explode<'p>],
    writer: DiskTableWriter<'p>,
}

impl Player for Prober<'_> {
    fn add(&mut self, piece: Piece) -> Result<()> {
        let frame = piece.frame(self.evaluator);
        let records = piece.arena.alloc_slice_fill_with(frame.rows, |row| {
            let record = piece.batch.row_records.map(|records| records[row]);
            record.map_or(row as i64, i64::from)
        });
        let records = Column {
            values: Values::Fixed(records, 0),
            gaps: None,
        };
        frame.set(self.plan.record_number, records);
        self.apply(self.operators, frame, piece.start)
    }
}

impl Prober<'_> {
    fn apply<'a>(
        &mut self,
        operators: &[Operator],
        frame: &'a Frame<'a>,
        start: SpoolKey,
    ) -> Result<()> {
        let Some((&operator, rest)) = operators.split_first() else {
            return self.send_keys(frame, start);
        };
        let (source, _) = source_and_result(operator).expect("no other was kept");
        let frame = computable_rows(frame, source);
        if frame.rows == 0 {
            return Ok(());
        }
        // Each row counts as a record, so the limit on rows drops none that the pipeline keeps.
        let verdicts = &mut Verdicts::new(frame, OnFault::RejectRecord);
        match operator {
            Operator::Explode { item, .. } => {
                let explode = Explode::of_item(self.explodes, item);
                explode.run(frame, verdicts, &mut |rows, _| {
                    self.apply(rest, rows, start)
                })
            }
            Operator::Join { matches, row } => {
                let splitter = Explode::of_item(self.explodes, row);
                let join = Join {
                    matches,
                    row,
                    splitter,
                };
                join.run(frame, verdicts, &mut |rows, _| {
                    self.apply(rest, rows, start)
                })
            }
            Operator::Assign { input, value } => {
                frame.set(input, frame.eval(value)?);
                self.apply(rest, frame, start)
            }
            _ => self.apply(rest, frame.passing(frame.eval(source)?), start),
        }
    }

    fn send_keys<'a>(&mut self, frame: &'a Frame<'a>, start: SpoolKey) -> Result<()> {
        let key = self.program[self.plan.probe].args[0];
        let frame = computable_rows(frame, key);
        if frame.rows == 0 {
            return Ok(());
        }
        let key_column = frame.eval(key)?;
        let keys: &[&[u8]] = key_column.slice(frame.arena);
        let Values::Fixed(records, _) = frame.eval(self.plan.record_number)?.values else {
            unreachable!("it was set so");
        };
        let mut sent = HashSet::new();
        for (row, (&key, &record)) in keys.iter().zip(records).enumerate() {
            // Most records have one row, and need no look at what they have sent.
            let has_others = records.get(row + 1) == Some(&record)
                || row.checked_sub(1).is_some_and(|it| records[it] == record);
            if key_column.gap(row).is_none() && (!has_others || sent.insert((record, key))) {
                self.writer.add_probe(key, start.after(record as usize))?;
            }
        }
        Ok(())
    }
}

/// The rows for which no plugin fails to compute `node`. If the pipeline gets as far with one of
/// the others, it will fail the run there, and name the line.
fn computable_rows<'a>(frame: &'a Frame<'a>, node: NodeId) -> &'a Frame<'a> {
    if frame.rows == 0 || !frame.counts_calls() || frame.eval(node).is_ok() {
        return frame;
    }
    frame.filter(|row| {
        let alone = frame.select(frame.arena.alloc([row as u32]));
        alone.eval(node).is_ok()
    })
}
