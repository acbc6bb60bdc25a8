//! Aggregates of whole keys, computed by the code that the `aggregate` reducer uses.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::work::WorkerPool;
use mrrun_expr::Evaluator;
use mrrun_shuffle::{
    Allowance, Batches, Collector, GroupFolder, Merger, Shards, Tape, decode, limit_fan_in,
};

use super::numbering::whole_column;
use super::{KeyTotals, Memory, Rows, WindowPass, encode_slots};
use crate::reducers::fold_memory;

fn allowance(memory: Memory) -> Allowance {
    let shares = memory.context.shares;
    Allowance {
        bytes: shares.list.min(shares.allowance.bytes),
        // Most ranges are small, and huge pages would be wasted on them.
        input_bytes: 0,
        ..shares.allowance
    }
}

/// What a pass's `TotalsWriter` borrows, if it has one.
pub fn shards<'p>(pass: &'p WindowPass, memory: Memory) -> Option<Shards<'p>> {
    let totals = pass.totals.as_ref()?;
    Some(Shards::new(&totals.exchange, 1, allowance(memory)))
}

pub struct TotalsWriter<'s> {
    plan: &'s KeyTotals,
    shards: &'s Shards<'s>,
    collector: Collector<'s>,
    keys: i64,
}

impl<'s> TotalsWriter<'s> {
    pub fn new(plan: &'s KeyTotals, shards: &'s Shards<'s>, memory: Memory<'s>) -> Self {
        Self {
            plan,
            shards,
            collector: Collector::new(shards, memory.context.pool, memory.context.spills),
            keys: 0,
        }
    }

    pub fn add(&mut self, rows: Rows) -> Result<()> {
        let frame = rows.frame;
        let key_numbers = frame.arena.alloc_slice_fill_copy(frame.rows, 0);
        for (key_number, &row_number) in key_numbers.iter_mut().zip(rows.numbers) {
            self.keys += i64::from(row_number == 1);
            *key_number = self.keys;
        }
        frame.set(self.plan.key_number, whole_column(key_numbers));
        for node in self.plan.exchange.inputs() {
            rows.checked(node)?;
        }
        self.collector.add(frame)
    }

    /// A tape with the results of each key in turn.
    pub fn finish<'c>(
        self,
        memory: Memory<'c>,
        evaluator: &Evaluator,
        arena: &mut Bump,
    ) -> Result<Tape<'c>> {
        let context = memory.context;
        let allowance = allowance(memory);
        // The other threads have ranges of their own.
        let this_thread = WorkerPool::new(1);
        let mut runs = self.collector.finish()?;
        self.shards
            .add_to(&mut runs, &this_thread, context.spills)?;
        let runs = limit_fan_in(runs, allowance.bytes, context.spills, &this_thread)?;
        let merger = Merger::new(&runs, allowance.block_bytes, &this_thread, |_| &[])?;
        let mut merge = merger.range(0).expect("there is always a range");

        let mut folder = GroupFolder::new(
            &self.plan.exchange,
            &self.plan.aggregation,
            &context.request.graph.program,
            fold_memory(context),
        );
        let mut tape = memory.tape();
        loop {
            context.pool.check()?;
            arena.reset();
            let records = merge.next(arena)?;
            let is_last = records.is_none();
            memory.wait_for_room(folder.list_bytes())?;
            let keys = folder.fold(records.unwrap_or_default(), is_last, evaluator, arena)?;
            if keys.rows > 0 {
                tape.push(encode_slots(&self.plan.results, keys, None)?)?;
            }
            if is_last {
                return Ok(tape);
            }
        }
    }
}

/// Gives each row the results of its key.
pub struct TotalsReader<'p> {
    plan: &'p KeyTotals,
    tape: Tape<'p>,
    /// The results of the key that the last batch ended in.
    open: Vec<u8>,
}

impl<'p> TotalsReader<'p> {
    pub fn new(plan: &'p KeyTotals, tape: Tape<'p>) -> Self {
        Self {
            plan,
            tape,
            open: Vec::new(),
        }
    }

    /// There is at least one row.
    pub fn spread(&mut self, rows: Rows) -> Result<()> {
        let arena = rows.frame.arena;
        let key_of_row = arena.alloc_slice_fill_copy(rows.frame.rows, 0);
        let mut last_key = 0;
        for (key, &row_number) in key_of_row.iter_mut().zip(rows.numbers).skip(1) {
            last_key += u32::from(row_number == 1);
            *key = last_key;
        }

        let keys = arena.alloc_slice_fill_copy(last_key as usize + 1, &[][..]);
        let continued = usize::from(rows.numbers[0] > 1);
        keys[..continued].fill(arena.alloc_slice_copy(&self.open));
        let new_keys = self.tape.pop(keys.len() - continued, arena)?;
        keys[continued..].copy_from_slice(new_keys);
        keys[last_key as usize].clone_into(&mut self.open);

        for (slot, &output) in self.plan.results.iter().zip(&self.plan.outputs) {
            let results = decode(slot, keys, arena);
            rows.frame.set(output, results.gather(key_of_row, arena));
        }
        Ok(())
    }
}
