//! The built-in reducers.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::work::WorkerPool;
use mrrun_shuffle::{
    Aggregation, FoldMemory, GroupFolder, Groups, Record, RowDecoder, count_distinct_early,
};

use crate::execution::RunContext;
use crate::{Downstream, RangeOutput, RangeReducer, Reducer, ReducerInput};

/// A list is held several times over while it is decoded and written, beside its records.
const MEMORY_PER_LIST_BYTE: usize = 9;

/// Gives the rows back in key order: all of them, or the first few of each group.
pub struct SortReducer;

impl Reducer for SortReducer {
    fn reduce(&self, input: ReducerInput, downstream: &Downstream) -> Result<u64> {
        let exchange = input.exchange;
        let has_limit = exchange.row_limit().is_some();
        input.reduce_ranges(downstream, has_limit, || RowDecoder::new(exchange))
    }
}

impl RangeReducer for RowDecoder<'_> {
    fn add(&mut self, records: &[Record], arena: &Bump, output: &mut RangeOutput) -> Result<()> {
        output.push(self.decode(records, output.evaluator(), arena))
    }

    fn finish_range(&mut self, _: &Bump, _: &mut RangeOutput) -> Result<Groups> {
        Ok(self.take_groups())
    }
}

/// Gives one row for each group.
pub struct AggregateReducer(pub Aggregation);

impl Reducer for AggregateReducer {
    fn reduce(&self, mut input: ReducerInput, downstream: &Downstream) -> Result<u64> {
        let exchange = input.exchange;
        let context = downstream.context;
        input.runs = count_distinct_early(exchange, &self.0, input.runs, context.pool)?;
        let program = &context.request.graph.program;
        let memory = fold_memory(context);
        input.reduce_ranges(downstream, true, || AggregatingThread {
            folder: GroupFolder::new(exchange, &self.0, program, memory),
            own_list_bytes: context.shares.list,
            pool: context.pool,
        })
    }
}

/// One thread's share. Only in its turn may it make a list that is larger than `Shares::list`.
pub(super) fn fold_memory<'c>(context: &'c RunContext) -> FoldMemory<'c> {
    let shares = context.shares;
    FoldMemory {
        list_bytes: context.request.resources.memory / MEMORY_PER_LIST_BYTE,
        number_bytes: shares.list.min(shares.allowance.bytes),
        block_bytes: shares.allowance.block_bytes,
        pool: context.pool,
        spills: context.spills,
    }
}

struct AggregatingThread<'p> {
    folder: GroupFolder<'p>,
    /// Larger lists are made by one thread at a time, so their limit is the same on any threads.
    own_list_bytes: usize,
    pool: &'p WorkerPool,
}

impl AggregatingThread<'_> {
    fn fold(
        &mut self,
        records: &[Record],
        is_last: bool,
        arena: &Bump,
        output: &mut RangeOutput,
    ) -> Result<()> {
        // A thread's arena never shrinks, so a large list gets one of its own.
        let own_arena = Bump::new();
        let mut arena = arena;
        if self.folder.list_bytes() > self.own_list_bytes {
            output.turn().wait(self.pool)?;
            arena = &own_arena;
        }
        output.push(
            self.folder
                .fold(records, is_last, output.evaluator(), arena)?,
        )
    }
}

impl RangeReducer for AggregatingThread<'_> {
    fn add(&mut self, records: &[Record], arena: &Bump, output: &mut RangeOutput) -> Result<()> {
        self.fold(records, false, arena, output)
    }

    fn finish_range(&mut self, arena: &Bump, output: &mut RangeOutput) -> Result<Groups> {
        self.fold(&[], true, arena, output)?;
        Ok(self.folder.take_groups())
    }
}
