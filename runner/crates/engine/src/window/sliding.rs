//! Running and moving aggregates. Each row enters an accumulator once and leaves it once, so the
//! width of the frame makes no difference to the time.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, ColumnBuilder, Gap, Scalar};
use mrrun_expr::NodeId;

use super::accumulators::{
    Collect, CollectDistinct, CountDistinct, FloatTotal, Percentile, Spread, Sum,
};
use super::best::Best;
use super::error::{Problem, WindowError};
use super::pass::Compute;
use super::{Memory, Rows, SlidingAggregate, SlidingKind};

/// A table is held twice while it grows, and the rows themselves need room beside it.
const MEMORY_PER_KEPT_BYTE: usize = 9;

/// The state of an aggregate over the rows of a frame.
pub trait Accumulator {
    type Output<'a>: Scalar<'a>;

    /// Empties the frame.
    fn clear(&mut self);

    /// No argument is null in this row.
    fn add(&mut self, arguments: &[Column], row: usize);

    /// Takes back the earliest row that is still in the frame.
    fn remove(&mut self, arguments: &[Column], row: usize);

    fn result<'a>(&mut self, arena: &'a Bump) -> Result<Option<Self::Output<'a>>, Problem>;

    /// The memory that it takes, if that grows with the frame.
    fn bytes(&self) -> usize {
        0
    }
}

pub fn start<'p>(plan: &'p SlidingAggregate, output: NodeId, memory: Memory<'p>) -> Compute<'p> {
    let slider = Slider {
        plan,
        label: &memory.context.request.graph.program[output].label,
        memory,
        max_bytes: memory.context.request.resources.memory / MEMORY_PER_KEPT_BYTE,
    };
    match &plan.kind {
        SlidingKind::Sum => slider.with(Sum::default()),
        SlidingKind::FloatSum => slider.with(FloatTotal::default()),
        SlidingKind::Statistic(statistic) => slider.with(Spread::new(*statistic)),
        SlidingKind::Percentile(fraction) => slider.with(Percentile::new(*fraction)),
        SlidingKind::CountDistinct => slider.with(CountDistinct::default()),
        SlidingKind::Collect(item) => slider.with(Collect::new(item)),
        SlidingKind::CollectDistinct(item) => slider.with(CollectDistinct::new(item)),
        SlidingKind::Best { value, rows } => {
            let mut best = Best::new(value, *rows, memory);
            Box::new(move |rows| best.slide(&evaluate(&plan.arguments, rows)?, rows))
        }
    }
}

fn evaluate<'a>(nodes: &[NodeId], rows: Rows<'a>) -> Result<Vec<Column<'a>>> {
    nodes.iter().map(|&node| rows.checked(node)).collect()
}

#[inline(always)]
pub fn is_present(arguments: &[Column], row: usize) -> bool {
    arguments.iter().all(|column| column.gap(row).is_none())
}

#[derive(Clone, Copy)]
struct Slider<'p> {
    plan: &'p SlidingAggregate,
    label: &'p str,
    memory: Memory<'p>,
    /// The same on any threads.
    max_bytes: usize,
}

impl<'p> Slider<'p> {
    fn with(self, mut accumulator: impl Accumulator + 'p) -> Compute<'p> {
        Box::new(move |rows| self.slide(&mut accumulator, rows))
    }

    fn slide<'a>(self, accumulator: &mut impl Accumulator, rows: Rows<'a>) -> Result<Column<'a>> {
        let arena = rows.frame.arena;
        let entering = evaluate(&self.plan.arguments, rows)?;
        let leaving = evaluate(&self.plan.leaving, rows)?;
        let mut results = ColumnBuilder::new(rows.frame.rows, arena);
        for (row, &row_number) in rows.numbers.iter().enumerate() {
            if row_number == 1 {
                accumulator.clear();
            }
            if !leaving.is_empty() && is_present(&leaving, row) {
                accumulator.remove(&leaving, row);
            }
            if is_present(&entering, row) {
                accumulator.add(&entering, row);
            }
            if accumulator.bytes() > self.max_bytes {
                return Err(self.error(Problem::OutOfMemory).into());
            }
            match accumulator.result(arena) {
                Ok(result) => results.push(result.ok_or(Gap::Null)),
                Err(problem) => return Err(self.error(problem).into()),
            }
        }
        self.memory.wait_for_room(accumulator.bytes())?;
        Ok(results.finish())
    }

    #[cold]
    fn error(self, problem: Problem) -> WindowError {
        WindowError {
            call: self.label.into(),
            problem,
        }
    }
}
