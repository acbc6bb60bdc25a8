//! The window reducer, which gives every row with values that follow from other rows of its key.
//!
//! Rows arrive sorted, and go through one or more *passes*, a batch at a time. A function that
//! looks only back is computed as the rows go by. One that looks ahead (`lead`, or an aggregate of
//! the whole key) writes its results to a tape, and the next pass reads them beside the rows. Tapes
//! spill, so no key has to fit in memory.

mod accumulators;
mod best;
mod candidates;
mod error;
mod key_totals;
mod numbering;
mod pass;
mod plan;
mod shift;
mod sliding;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::Column;
use mrrun_expr::{Frame, NodeId};
use mrrun_shuffle::{Batches, Exchange, Groups, RowDecoder, Slot, Tape, decode, encode};

use crate::reducer::KeyRange;
use crate::turns::Turn;
use crate::verdicts::{OnFault, Verdicts};
use crate::{Downstream, RangeOutput, Reducer, ReducerInput, RowLabel, RunContext};
use numbering::Numbering;
use pass::{Handover, Pass};

pub(crate) use numbering::Boundaries;
pub use plan::{
    KeyTotals, Shift, SlidingAggregate, SlidingKind, WindowCall, WindowFunction, WindowPass,
    WindowReducer,
};

impl Reducer for WindowReducer {
    fn reduce(&self, input: ReducerInput, downstream: &Downstream) -> Result<u64> {
        let exchange = input.exchange;
        let context = downstream.context;
        let read = |range: KeyRange, arena: &mut Bump, output: &mut RangeOutput| {
            self.reduce_range(exchange, context, range.batches, arena, output)
        };
        input.with_sorted_ranges(downstream, true, |ranges| ranges.read(downstream, || read))
    }
}

impl WindowReducer {
    fn reduce_range(
        &self,
        exchange: &Exchange,
        context: &RunContext,
        batches: &mut dyn Batches,
        arena: &mut Bump,
        output: &mut RangeOutput,
    ) -> Result<Groups> {
        let memory = Memory::new(self, context, output.turn());
        let mut decoder = RowDecoder::new(exchange);
        let mut numbering = Numbering::new(self, exchange);
        let mut handover: Option<Handover> = None;
        for plan in &self.passes {
            let shards = key_totals::shards(plan, memory);
            let mut pass = Pass::new(plan, shards.as_ref(), memory);
            loop {
                context.pool.check()?;
                arena.reset();
                let frame = match &mut handover {
                    Some(handover) => handover.next(self, output.evaluator(), arena)?,
                    None => batches.next(arena)?.map(|records| {
                        let frame = decoder.decode(records, output.evaluator(), arena);
                        numbering.number(records, frame);
                        frame
                    }),
                };
                let Some(frame) = frame else { break };
                pass.add(Rows::new(frame, self)?, output)?;
            }
            handover = Some(pass.finish(output.evaluator(), arena)?);
        }
        Ok(decoder.take_groups())
    }
}

/// Sorted rows, which may start and end within a key.
#[derive(Clone, Copy)]
struct Rows<'a> {
    frame: &'a Frame<'a>,
    /// Each row's place in its key, from 1.
    numbers: &'a [i64],
    label: &'a RowLabel,
}

impl<'a> Rows<'a> {
    fn new(frame: &'a Frame<'a>, plan: &'a WindowReducer) -> Result<Self> {
        Ok(Self {
            frame,
            numbers: numbering::wholes(frame.eval(plan.row_number)?),
            label: &plan.label,
        })
    }

    /// Evaluates a node, in which a fault fails the run: the row's record was accepted long ago.
    fn checked(self, node: NodeId) -> Result<Column<'a>> {
        Verdicts::new(self.frame, OnFault::Fail(Some(self.label))).check(self.frame, node)
    }

    fn encode(self, slots: &[Slot]) -> Result<&'a [&'a [u8]]> {
        encode_slots(slots, self.frame, Some(self.label))
    }
}

/// How one thread's window functions share their memory.
#[derive(Clone, Copy)]
struct Memory<'c> {
    context: &'c RunContext<'c>,
    /// For each thing that can spill.
    spilling_bytes: usize,
    /// What cannot spill waits for this, if it outgrows a thread's share.
    turn: Turn<'c>,
}

impl<'c> Memory<'c> {
    fn new(plan: &WindowReducer, context: &'c RunContext<'c>, turn: Turn<'c>) -> Self {
        let holders: usize = plan.passes.iter().map(WindowPass::holders_of_rows).sum();
        let bytes = context.shares.list.min(context.shares.allowance.bytes);
        Self {
            context,
            spilling_bytes: bytes / holders,
            turn,
        }
    }

    /// Comes before `bytes` are held that cannot spill.
    fn wait_for_room(self, bytes: usize) -> Result<()> {
        if bytes > self.context.shares.list {
            self.turn.wait(self.context.pool)?;
        }
        Ok(())
    }

    fn tape(self) -> Tape<'c> {
        Tape::new(self.context.spills, self.spilling_bytes)
    }
}

/// A fault in one of them fails the run.
fn encode_slots<'a>(
    slots: &[Slot],
    frame: &'a Frame<'a>,
    label: Option<&RowLabel>,
) -> Result<&'a [&'a [u8]]> {
    let mut verdicts = Verdicts::new(frame, OnFault::Fail(label));
    let columns = slots.iter().map(|slot| verdicts.check(frame, slot.node));
    let columns: Result<Vec<_>> = columns.collect();
    Ok(encode(slots, &columns?, frame.rows, frame.arena))
}

fn decode_slots<'a>(slots: &[Slot], rows: &mut [&'a [u8]], frame: &Frame<'a>) {
    for slot in slots {
        frame.set(slot.node, decode(slot, rows, frame.arena));
    }
}
