//! The aggregates that a cell cannot hold. Each sees a group's records of one tag, in order.

use bumpalo::Bump;
use mrrun_core::error::{Error, Result};
use mrrun_core::value::{Column, Decimal, List, Value};
use mrrun_core::work::WorkerPool;
use mrrun_expr::{NodeId, Program};

use super::cell;
use super::error::{AggregateProblem, failed};
use super::float_sum::FloatSum;
use super::percentile::Percentile;
use super::statistics::{Moments, Statistic};
use super::summary::moments::Payload;
use super::{Slot, take_slot};
use crate::runs::SpillArea;

/// With less, a sort would write more runs than it can keep track of.
const MIN_SORT_BYTES: usize = 1 << 20;

pub struct Fold {
    /// The byte after the group in the keys of the records that it reads. It is never 0.
    pub tag: u8,
    pub kind: FoldKind,
    /// The input that takes the result.
    pub output: NodeId,
}

/// A slot tells how to read the value: from the payload, or from what the key has after the tag.
pub enum FoldKind {
    /// The payload of the first record.
    First(Slot),
    /// The values of every payload, which starts with a byte that counts them.
    Collect(Slot),
    CollectDistinct(Slot),
    /// Each record is a value, or else has a cell that counts some.
    CountDistinct,
    /// This fraction, over [`Summary::Numbers`](super::Summary::Numbers).
    Percentile(Decimal),
    /// Over [`Summary::Moments`](super::Summary::Moments).
    Statistic(Statistic),
    /// Over `float_exponent` with the sum of `float_mantissa`, which is exact in any order.
    FloatSum(Slot),
}

/// What one thread's folds may hold.
#[derive(Clone, Copy)]
pub struct FoldMemory<'m> {
    /// For one collected list. A larger one fails the run.
    pub list_bytes: usize,
    /// For the numbers of one group's percentiles. More than that are sorted, on disk if need be.
    pub number_bytes: usize,
    /// What fits a core's cache.
    pub block_bytes: usize,
    pub pool: &'m WorkerPool,
    pub spills: &'m SpillArea,
}

impl FoldMemory<'_> {
    pub(super) fn sort_bytes(&self) -> usize {
        self.number_bytes.max(MIN_SORT_BYTES)
    }
}

/// One record, as a fold sees it.
pub struct TaggedRecord<'a> {
    /// What the key has after the tag.
    pub value: &'a [u8],
    pub payload: &'a [u8],
    /// Whether the record before had the same key.
    pub is_repeat: bool,
}

/// A fold within one group.
pub struct FoldState<'p> {
    pub fold: &'p Fold,
    program: &'p Program,
    list_bytes: usize,
    /// How many values it has counted or kept.
    seen: u64,
    /// Encoded values, one after another.
    kept: Vec<u8>,
    // Each of these is for one kind of fold.
    percentile: Option<Percentile<'p>>,
    moments: Moments,
    float_sum: Option<FloatSum>,
}

impl<'p> FoldState<'p> {
    pub fn new(fold: &'p Fold, program: &'p Program, memory: FoldMemory<'p>) -> Self {
        let percentile = match fold.kind {
            FoldKind::Percentile(fraction) => Some(Percentile::new(fraction, memory)),
            _ => None,
        };
        Self {
            fold,
            program,
            list_bytes: memory.list_bytes,
            seen: 0,
            kept: Vec::new(),
            percentile,
            moments: Moments::default(),
            float_sum: None,
        }
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.len()
    }

    #[inline]
    pub fn add(&mut self, record: &TaggedRecord, arena: &Bump) -> Result<()> {
        match &self.fold.kind {
            FoldKind::First(_) if self.seen > 0 => {}
            FoldKind::CountDistinct if !record.payload.is_empty() => {
                let count = cell::split(record.payload, 1).find_map(cell::read);
                self.seen += count.unwrap_or_default().units as u64;
            }
            FoldKind::CollectDistinct(_) | FoldKind::CountDistinct if record.is_repeat => {}
            FoldKind::First(_) => self.keep(1, record.payload)?,
            FoldKind::Collect(_) => self.keep(record.payload[0], &record.payload[1..])?,
            FoldKind::CollectDistinct(_) => self.keep(1, record.value)?,
            FoldKind::CountDistinct => self.seen += 1,
            FoldKind::Percentile(_) => self
                .percentile()
                .add(bytemuck::cast_slice(record.payload))?,
            FoldKind::Statistic(_) => self
                .moments
                .add_record(Payload(bytemuck::cast_slice(record.payload))),
            FoldKind::FloatSum(slot) => {
                let Ok(Value::Number(exponent)) = take_slot(slot, &mut &*record.value, arena)
                else {
                    unreachable!("the stream is sorted by a number")
                };
                let mantissas = cell::split(record.payload, 1).find_map(cell::read);
                let sum = self.float_sum.get_or_insert_with(FloatSum::new);
                sum.add(mantissas.unwrap_or_default().units, exponent.units as i32);
            }
        }
        Ok(())
    }

    fn percentile(&mut self) -> &mut Percentile<'p> {
        self.percentile.as_mut().expect("this kind of fold has one")
    }

    fn keep(&mut self, count: u8, encoded: &[u8]) -> Result<()> {
        if self.kept.len() + encoded.len() > self.list_bytes {
            return Err(self.failed(AggregateProblem::ListTooLarge));
        }
        self.kept.extend_from_slice(encoded);
        self.seen += u64::from(count);
        Ok(())
    }

    /// The group's result, leaving the state ready for the next group.
    pub fn take<'a>(&mut self, arena: &'a Bump) -> Result<Option<Value<'a>>> {
        let seen = std::mem::take(&mut self.seen);
        match &self.fold.kind {
            FoldKind::First(_) if seen == 0 => Ok(None),
            FoldKind::First(slot) => Ok(take_slot(slot, &mut self.take_kept(arena), arena).ok()),
            FoldKind::Collect(slot) | FoldKind::CollectDistinct(slot) => {
                let mut kept = self.take_kept(arena);
                let items = (0..seen).map(|_| take_slot(slot, &mut kept, arena));
                let items = Column::collect(&slot.signature.kind, items, arena);
                Ok(Some(Value::List(List::whole(items, arena))))
            }
            FoldKind::CountDistinct => Ok(Some(Value::Number(seen.into()))),
            FoldKind::Percentile(_) => {
                if self.percentile().is_empty() {
                    return Ok(None);
                }
                match self.percentile().take()? {
                    Some(number) => Ok(Some(Value::Number(number))),
                    None => Err(self.failed(AggregateProblem::ResultOverflow)),
                }
            }
            FoldKind::Statistic(statistic) => {
                let result = std::mem::take(&mut self.moments).result(*statistic);
                let number = result.map_err(|problem| self.failed(problem))?;
                Ok(number.map(Value::Number))
            }
            FoldKind::FloatSum(_) => {
                let result = self
                    .float_sum
                    .take()
                    .map(|mut sum| sum.finish())
                    .transpose();
                let sum = result.map_err(|problem| self.failed(problem))?;
                Ok(sum.map(Value::Float))
            }
        }
    }

    fn take_kept<'a>(&mut self, arena: &'a Bump) -> &'a [u8] {
        /// A thread that had a large list does not hold on to its memory.
        const REUSED_BYTES: usize = 256 << 10;
        let kept = arena.alloc_slice_copy(&self.kept);
        self.kept.clear();
        self.kept.shrink_to(REUSED_BYTES);
        kept
    }

    fn failed(&self, problem: AggregateProblem) -> Error {
        failed(self.program, self.fold.output, problem)
    }
}
