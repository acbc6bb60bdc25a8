//! Runs a program over one batch.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use bumpalo::Bump;
use mrrun_core::error::{Error, Result};
use mrrun_core::headroom::Shortage;
use mrrun_core::simd::{WINDOW, places_of_true, vectorized};
use mrrun_core::value::{Column, Gap, Scalar, Value, Values, stored};
use mrrun_core::work::check_interrupt;

use crate::columns::Columns;
use crate::fan_out::FanOut;
use crate::program::Node;
use crate::{BatchMemory, Call, Constant, Environment, FailedRow, Kernel, NodeId, Op, Program};

/// One thread's copy of a program's kernels.
pub struct Evaluator<'p> {
    program: &'p Program,
    environment: &'p Environment,
    /// No kernel before this node is ever run.
    first_node: usize,
    /// One slot for each node from that one on. A kernel is forked into its slot when it first
    /// runs.
    kernels: Vec<RefCell<Option<Box<dyn Kernel>>>>,
    /// If so, how often a row is computed must not depend on the other rows of its batch.
    counts_calls: bool,
    memory: BatchMemory,
    /// After a failure, the row of the batch's first frame that caused it.
    pub failed_row: FailedRow,
}

impl<'p> Evaluator<'p> {
    pub fn new(program: &'p Program, environment: &'p Environment) -> Self {
        Self::of_nodes(program, environment, 0..program.nodes.len())
    }

    /// For computing only these nodes, from constants. Its cost does not grow with the program.
    pub(super) fn of_nodes(
        program: &'p Program,
        environment: &'p Environment,
        nodes: Range<usize>,
    ) -> Self {
        let first_node = nodes.start;
        let nodes = &program.nodes[nodes];
        let kernels = nodes.iter().map(|_| RefCell::default()).collect();
        let counts_calls = nodes.iter().any(Node::counts_calls);
        Self {
            program,
            environment,
            first_node,
            kernels,
            counts_calls,
            memory: BatchMemory::new(&environment.headroom),
            failed_row: FailedRow::default(),
        }
    }

    /// A batch's first frame, with no columns yet. The caller sets those of the inputs.
    pub fn frame<'a>(&'a self, rows: usize, arena: &'a Bump) -> &'a Frame<'a> {
        self.memory.return_to(0);
        self.empty_frame(rows, arena)
    }

    fn empty_frame<'a>(&'a self, rows: usize, arena: &'a Bump) -> &'a Frame<'a> {
        let columns = arena.alloc(Columns::new(arena));
        arena.alloc(Frame {
            evaluator: self,
            arena,
            rows,
            columns,
            selection: None,
            fan_out: None,
        })
    }
}

/// Some rows, and the columns computed for them so far. Each node is computed at most once.
pub struct Frame<'a> {
    evaluator: &'a Evaluator<'a>,
    pub arena: &'a Bump,
    pub rows: usize,
    /// Every column has `rows` rows.
    columns: &'a Columns<'a>,
    /// `None` for a batch's first frame.
    selection: Option<Selection<'a>>,
    /// The last place on the way to this frame where rows were repeated.
    fan_out: Option<&'a FanOut<'a>>,
}

/// Where a frame's rows were taken from.
#[derive(Clone, Copy)]
struct Selection<'a> {
    parent: &'a Frame<'a>,
    /// For each row, where it stands in `parent`.
    rows: &'a [u32],
}

impl<'a> Frame<'a> {
    pub(super) fn program(&self) -> &'a Program {
        self.evaluator.program
    }

    #[inline]
    pub fn memory(&self) -> &'a BatchMemory {
        &self.evaluator.memory
    }

    /// Whether computing a row twice may show, as it does in a plugin's counters.
    #[inline]
    pub fn counts_calls(&self) -> bool {
        self.evaluator.counts_calls
    }

    /// For the frame of one record: names it as the cause, if the error is a lack of memory.
    pub fn blame_for(&self, error: &Error) {
        if Shortage::is_behind(error) {
            let failed_row = &self.evaluator.failed_row;
            failed_row.set(Some(self.row_in_first_frame(0)));
        }
    }

    #[inline]
    pub fn set(&self, input: NodeId, column: Column<'a>) {
        let node = &self.evaluator.program[input];
        let is_typed = !matches!(column.values, Values::Text(_));
        let slot = match (&node.op, &node.stored) {
            (Op::Input, Some(stored)) if is_typed => stored.slot,
            _ => input,
        };
        self.remember(slot, column);
    }

    #[inline]
    fn remember(&self, id: NodeId, column: Column<'a>) {
        self.columns.set(id, column, self.arena);
    }

    /// A frame of the given rows, which may repeat. It inherits every column.
    pub fn select(&'a self, rows: &'a [u32]) -> &'a Self {
        let empty = self.evaluator.empty_frame(rows.len(), self.arena);
        let selection = Some(Selection { parent: self, rows });
        self.arena.alloc(Frame {
            selection,
            fan_out: self.fan_out,
            ..*empty
        })
    }

    /// As `select`, for rows that ascend and may each repeat many times.
    pub fn fan_out(&'a self, rows: &'a [u32]) -> &'a Self {
        let fan_out = Some(&*self.arena.alloc(FanOut::new(self)));
        self.arena.alloc(Frame {
            fan_out,
            ..*self.select(rows)
        })
    }

    /// Whether the node's column is at hand, here or in a frame that this was selected from.
    pub(super) fn has(&self, id: NodeId) -> bool {
        self.columns.get(id).is_some()
            || self
                .selection
                .is_some_and(|selection| selection.parent.has(id))
    }

    /// Each column that the frame has or inherits, with its node.
    pub fn known_columns(&self) -> impl Iterator<Item = (NodeId, Column<'a>)> {
        let ids = (0..self.program().nodes.len()).map(NodeId);
        ids.filter_map(|id| Some((id, self.cached(id)?)))
    }

    /// Calls `work` with some of the rows, as a first frame that computes in another arena.
    pub fn with_rows_in<'p>(
        &self,
        rows: Range<usize>,
        arena: &'p Bump,
        work: impl FnOnce(&'p Frame<'p>) -> Result<()>,
    ) -> Result<()>
    where
        'a: 'p,
    {
        let copy = self.evaluator.empty_frame(rows.len(), arena);
        for (id, column) in self.known_columns() {
            copy.remember(id, column.slice_rows(rows.clone()));
        }
        let outer_bytes = self.memory().bytes();
        let outcome = work(copy);
        self.memory().return_to(outer_bytes);
        outcome.inspect_err(|_| {
            let failed_row = &self.evaluator.failed_row;
            if let Some(row) = failed_row.get() {
                failed_row.set(Some(self.row_in_first_frame(rows.start + row)));
            }
        })
    }

    /// The rows that `keep` accepts.
    pub fn filter(&'a self, keep: impl FnMut(usize) -> bool) -> &'a Self {
        self.keep_only(self.rows_where(keep))
    }

    /// As `select`, for rows that ascend and do not repeat.
    pub fn keep_only(&'a self, rows: &'a [u32]) -> &'a Self {
        if rows.len() == self.rows {
            self
        } else {
            self.select(rows)
        }
    }

    /// The rows for which a condition is true.
    pub fn passing(&'a self, condition: Column<'a>) -> &'a Self {
        let truths: &[bool] = condition.slice(self.arena);
        if let Some(gaps) = condition.gaps {
            return self.filter(|row| truths[row] & gaps[row].is_none());
        }
        let rows = self.arena.alloc_slice_fill_copy(self.rows + WINDOW, 0);
        let count = vectorized!(|isa| places_of_true(isa, truths, rows));
        self.keep_only(&rows[..count])
    }

    pub(super) fn rows_where(&self, mut keep: impl FnMut(usize) -> bool) -> &'a [u32] {
        let rows = self.arena.alloc_slice_fill_copy(self.rows, 0);
        let mut kept = 0;
        // Every row is written, kept or not, because a branch on the data would mispredict.
        for row in 0..self.rows {
            rows[kept] = row as u32;
            kept += usize::from(keep(row));
        }
        &rows[..kept]
    }

    /// Where each row stands in `ancestor`; `None` if that is this frame.
    pub fn rows_in(&self, ancestor: &Self) -> Option<&'a [u32]> {
        if std::ptr::eq(self, ancestor) {
            return None;
        }
        let Selection { parent, rows } = self.selection?;
        let Some(parent_rows) = parent.rows_in(ancestor) else {
            return Some(rows);
        };
        let ancestor_rows = rows.iter().map(|&row| parent_rows[row as usize]);
        Some(self.arena.alloc_slice_fill_iter(ancestor_rows))
    }

    fn row_in_first_frame(&self, row: usize) -> usize {
        match self.selection {
            Some(Selection { parent, rows }) => parent.row_in_first_frame(rows[row] as usize),
            None => row,
        }
    }

    pub fn eval(&'a self, id: NodeId) -> Result<Column<'a>> {
        if let Some(column) = self.cached(id) {
            return Ok(column);
        }
        let column = self.compute(id)?;
        self.remember(id, column);
        Ok(column)
    }

    pub fn eval_all(&'a self, ids: &[NodeId]) -> Result<&'a [Column<'a>]> {
        Ok(self
            .arena
            .alloc_slice_try_fill_with(ids.len(), |index| self.eval(ids[index]))?)
    }

    /// Evaluates a node for some rows only, which are in order and do not repeat.
    pub(super) fn eval_rows(&'a self, id: NodeId, rows: &'a [u32]) -> Result<Column<'a>> {
        if rows.len() == self.rows && !self.evaluator.counts_calls {
            return self.eval(id);
        }
        self.select(rows).eval(id)
    }

    /// The node's column, if this frame or one that it was selected from has it.
    fn cached(&self, id: NodeId) -> Option<Column<'a>> {
        if let Some(column) = self.columns.get(id) {
            return Some(column);
        }
        let Selection { parent, rows } = self.selection?;
        let column = parent.cached(id)?.gather(rows, self.arena);
        self.remember(id, column);
        Some(column)
    }

    fn compute(&'a self, id: NodeId) -> Result<Column<'a>> {
        // One long record can take seconds, and has no other place at which to stop.
        check_interrupt()?;
        let node = &self.evaluator.program[id];
        let environment = self.evaluator.environment;
        let kind = &node.signature.kind;
        if let Some(column) = self.convert_stored(node) {
            return Ok(column);
        }
        if let Some(fan_out) = self.fan_out
            && !node.args.is_empty()
            && fan_out.is_inherited(id, self.evaluator.program)
        {
            return fan_out.eval(self, id);
        }
        let repeat = |value| Column::repeat(value, self.rows, self.arena);
        match &node.op {
            Op::Input => unreachable!("the input `{}` was not supplied", node.label),
            Op::Constant(Constant::Null) => Ok(Column::nulls(kind, self.rows, self.arena)),
            Op::Constant(Constant::Text(text)) => Ok(repeat(Value::Text(text))),
            Op::Constant(Constant::Other(value)) => Ok(repeat(*value)),
            Op::RunDate => Ok(match environment.date {
                Some(date) => repeat(date),
                None => Column::nulls(kind, self.rows, self.arena),
            }),
            Op::Lookup(table) => {
                let call = self.call(node)?;
                let found = environment.tables[*table].find(call.texts(0), self.arena);
                Ok(found_rows(found, &call))
            }
            Op::Kernel(kernel) => self.run_kernel(id, kernel.as_ref(), self.call(node)?),
            Op::Logic(connective) => self.logic(*connective, &node.args),
            Op::Case => self.case(kind, &node.args),
            Op::Coalesce => self.coalesce(kind, &node.args),
        }
    }

    #[inline]
    fn convert_stored(&self, node: &Node) -> Option<Column<'a>> {
        let source = node.stored.as_ref()?;
        let column = self.cached(source.slot)?;
        stored::convert(column, &node.signature.kind, &source.zone, self.arena)
    }

    /// Evaluates all the node's arguments.
    fn call(&'a self, node: &'a Node) -> Result<Call<'a>> {
        Ok(Call {
            args: self.eval_all(&node.args)?,
            rows: self.rows,
            arena: self.arena,
            label: &node.label,
            environment: self.evaluator.environment,
            failed_row: &self.evaluator.failed_row,
            memory: self.memory(),
            refusal: OnceCell::new(),
        })
    }

    fn run_kernel(&self, id: NodeId, prototype: &dyn Kernel, call: Call<'a>) -> Result<Column<'a>> {
        let evaluator = self.evaluator;
        let mut slot = evaluator.kernels[id.0 - evaluator.first_node].borrow_mut();
        let kernel = slot.get_or_insert_with(|| prototype.fork());
        let outcome = kernel.run(&call);
        if let Some(refusal) = call.refusal.into_inner() {
            return Err(refusal);
        }
        if outcome.is_err()
            && let Some(failed_row) = call.failed_row.get()
        {
            call.failed_row
                .set(Some(self.row_in_first_frame(failed_row)));
        }
        outcome
    }
}

/// Null where nothing was found, and the key's gap where that has one.
///
/// Hot loops: whether a key is found cannot be predicted, so they choose without a branch.
fn found_rows<'a>(found: &[Option<&'a [u8]>], call: &Call<'a>) -> Column<'a> {
    let arena = call.arena;
    let rows = found.iter().map(|row| row.unwrap_or(Scalar::PLACEHOLDER));
    let mut column = Column::of(arena.alloc_slice_fill_iter(rows), arena);
    let key_gaps = call.args[0].gaps;
    if key_gaps.is_none() && found.iter().all(Option::is_some) {
        return column;
    }
    let gaps =
        arena.alloc_slice_fill_iter(found.iter().map(|row| row.is_none().then_some(Gap::Null)));
    for (gap, key_gap) in gaps.iter_mut().zip(key_gaps.unwrap_or_default()) {
        *gap = key_gap.or(*gap);
    }
    column.gaps = Some(gaps);
    match key_gaps {
        Some(_) => column.with_placeholders(arena),
        None => column,
    }
}
