//! Runs a pipeline that reads an exchange: threads take ranges of its keys in turn, merge their
//! records, and have a reducer make rows of them.

use std::sync::atomic::{AtomicUsize, Ordering};

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::work::Ticket;
use mrrun_expr::{Evaluator, Frame};
use mrrun_shuffle::{ArenaReader, Batches, Exchange, Groups, Merger, Record, Run, limit_fan_in};
use parking_lot::Mutex;

use crate::pipeline::{Downstream, PipelineWorker};
use crate::turns::{Turn, Turns};

/// Turns the records of an exchange into rows.
pub trait Reducer: Send + Sync {
    /// Sends the rows downstream, and returns how many groups the records had. Most reducers do
    /// that with [`ReducerInput::reduce_ranges`].
    fn reduce(&self, input: ReducerInput, downstream: &Downstream) -> Result<u64>;
}

/// One thread's reducer. It is shown one range of keys after another.
pub trait RangeReducer {
    /// Takes the range's next records, in key order. They and `arena` last for this call only.
    fn add(&mut self, records: &[Record], arena: &Bump, output: &mut RangeOutput) -> Result<()>;

    /// Gives the rows that are left, and makes ready for the next range.
    fn finish_range(&mut self, arena: &Bump, output: &mut RangeOutput) -> Result<Groups>;
}

/// Takes the rows of one range, in order.
pub struct RangeOutput<'o, 'w> {
    evaluator: &'o Evaluator<'o>,
    worker: &'o mut PipelineWorker<'w>,
    ticket: Ticket,
    turns: &'o Turns,
}

impl<'o> RangeOutput<'o, '_> {
    /// Makes the frames for `push`.
    pub fn evaluator(&self) -> &'o Evaluator<'o> {
        self.evaluator
    }

    pub(super) fn turn(&self) -> Turn<'o> {
        self.turns.of(self.ticket.source as usize)
    }

    pub fn push<'a>(&mut self, rows: &'a Frame<'a>) -> Result<()> {
        self.worker.push_rows(rows, &mut self.ticket)
    }
}

/// All the records of an exchange.
pub struct ReducerInput<'i> {
    pub exchange: &'i Exchange,
    pub(super) runs: Vec<Run>,
}

/// The records of one range of keys.
pub struct KeyRange<'r> {
    /// Ranges are numbered in the order of their rows.
    pub number: usize,
    pub batches: &'r mut dyn Batches,
}

/// One thread's reader of one range after another. It is lent an arena.
pub trait ReadRange: FnMut(KeyRange, &mut Bump, &mut RangeOutput) -> Result<Groups> {}

impl<F: FnMut(KeyRange, &mut Bump, &mut RangeOutput) -> Result<Groups>> ReadRange for F {}

/// An exchange's records in key order. They may be read more than once.
pub struct SortedRanges<'r>(pub Merger<'r>);

impl SortedRanges<'_> {
    /// Reads on all threads, and returns the number of groups.
    pub fn read<R: ReadRange>(
        &self,
        downstream: &Downstream,
        new_reader: impl Fn() -> R + Sync,
    ) -> Result<u64> {
        let next_range = AtomicUsize::new(0);
        read_on_threads(downstream, new_reader, || {
            let number = next_range.fetch_add(1, Ordering::Relaxed);
            let range = self.0.range(number)?;
            Some((number, range))
        })
    }
}

impl ReducerInput<'_> {
    /// Reduces on all threads, each with a reducer of its own, and returns the number of groups.
    /// Without `whole_groups`, a large group is shared among threads.
    pub fn reduce_ranges<R: RangeReducer>(
        self,
        downstream: &Downstream,
        whole_groups: bool,
        new_reducer: impl Fn() -> R + Sync,
    ) -> Result<u64> {
        let new_reader = || {
            let mut reducer = new_reducer();
            move |range: KeyRange, arena: &mut Bump, output: &mut RangeOutput| {
                while let Some(records) = range.batches.next(arena)? {
                    downstream.context.pool.check()?;
                    reducer.add(records, arena, output)?;
                    arena.reset();
                }
                reducer.finish_range(arena, output)
            }
        };
        let is_unique = |run: &Run| matches!(run, Run::Unique(_));
        let has_whole_groups = self.exchange.streams.len() == 1;
        if self.exchange.is_ordered || !has_whole_groups || !self.runs.iter().all(is_unique) {
            return self.with_sorted_ranges(downstream, whole_groups, |ranges| {
                ranges.read(downstream, new_reader)
            });
        }
        // Each run is let go as soon as it is read, which makes room for the next exchange.
        let scans = self.runs.into_iter().filter_map(Run::into_memory);
        let queue = Mutex::new(scans.map(ArenaReader::new).enumerate());
        read_on_threads(downstream, new_reader, || queue.lock().next())
    }

    /// With `whole_groups`, no group is in two ranges.
    pub(super) fn with_sorted_ranges(
        self,
        downstream: &Downstream,
        whole_groups: bool,
        read: impl FnOnce(&SortedRanges) -> Result<u64>,
    ) -> Result<u64> {
        let Self { exchange, runs } = self;
        let context = downstream.context;
        let allowance = context.shares.allowance;
        let runs = limit_fan_in(runs, allowance.bytes, context.spills, context.pool)?;
        let merger = Merger::new(&runs, allowance.block_bytes, context.pool, |key| {
            if whole_groups {
                exchange.group_of(key)
            } else {
                key
            }
        })?;
        read(&SortedRanges(merger))
    }
}

/// `take_range` gives a thread the next range, after its number.
fn read_on_threads<R: ReadRange, B: Batches>(
    downstream: &Downstream,
    new_reader: impl Fn() -> R + Sync,
    take_range: impl Fn() -> Option<(usize, B)> + Sync,
) -> Result<u64> {
    let turns = Turns::default();
    let per_thread = downstream.on_each_thread(|evaluator, worker| {
        let mut read_range = new_reader();
        let mut arena = Bump::new();
        let mut ranges = Vec::new();
        while let Some((number, mut batches)) = take_range() {
            let ticket = Ticket {
                source: number as u32,
                index: 0,
            };
            worker.start_unit(ticket);
            let mut output = RangeOutput {
                evaluator,
                worker,
                ticket,
                turns: &turns,
            };
            let range = KeyRange {
                number,
                batches: &mut batches,
            };
            let groups = read_range(range, &mut arena, &mut output)?;
            output.worker.end_unit(output.ticket, true)?;
            arena.reset();
            turns.finish(number);
            ranges.push((number, groups));
        }
        Ok(ranges)
    })?;
    Ok(count_groups(per_thread.into_iter().flatten().collect()))
}

/// A group that goes on from one range into the next counts once.
fn count_groups(mut ranges: Vec<(usize, Groups)>) -> u64 {
    ranges.retain(|(_, groups)| groups.count > 0);
    ranges.sort_by_key(|(number, _)| *number);
    let all: u64 = ranges.iter().map(|(_, groups)| groups.count).sum();
    let continued = ranges
        .windows(2)
        .filter(|pair| pair[0].1.last == pair[1].1.first);
    all - continued.count() as u64
}
