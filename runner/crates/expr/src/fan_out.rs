//! Frames whose rows repeat those of another, as after `explode`.
//!
//! What follows from the repeated rows alone is computed once for each of them. Otherwise a long
//! record with many items would take time and memory by the square of its length.

use std::cell::OnceCell;

use bumpalo::collections::Vec as ArenaVec;
use mrrun_core::error::Result;
use mrrun_core::value::Column;

use crate::{Frame, NodeId, Op, Program};

pub(super) struct FanOut<'a> {
    /// The frame whose rows are repeated.
    parent: &'a Frame<'a>,
    /// For each node, whether `parent` has all that it needs.
    is_inherited: OnceCell<&'a [bool]>,
}

impl<'a> FanOut<'a> {
    pub fn new(parent: &'a Frame<'a>) -> Self {
        Self {
            parent,
            is_inherited: OnceCell::new(),
        }
    }

    pub fn is_inherited(&self, id: NodeId, program: &Program) -> bool {
        self.is_inherited
            .get_or_init(|| self.inherited_nodes(program))[id.0]
    }

    fn inherited_nodes(&self, program: &Program) -> &'a [bool] {
        let inherited = self
            .parent
            .arena
            .alloc_slice_fill_copy(program.nodes.len(), false);
        for (index, node) in program.nodes.iter().enumerate() {
            let can_be_derived = match node.op {
                Op::Input => node
                    .stored
                    .as_ref()
                    .is_some_and(|stored| self.parent.has(stored.slot)),
                _ => !node.counts_calls() && node.args.iter().all(|arg| inherited[arg.0]),
            };
            inherited[index] = can_be_derived || self.parent.has(NodeId(index));
        }
        inherited
    }

    /// Evaluates an inherited node for `frame`, which has some of the repeated rows, in order.
    pub fn eval(&self, frame: &'a Frame<'a>, id: NodeId) -> Result<Column<'a>> {
        let arena = frame.arena;
        let parent_rows = frame.rows_in(self.parent).expect("it is another frame");
        let mut distinct = ArenaVec::new_in(arena);
        let positions = arena.alloc_slice_fill_copy(frame.rows, 0);
        for (position, &parent_row) in positions.iter_mut().zip(parent_rows) {
            if distinct.last() != Some(&parent_row) {
                distinct.push(parent_row);
            }
            *position = distinct.len() as u32 - 1;
        }
        let column = self.parent.eval_rows(id, distinct.into_bump_slice())?;
        Ok(column.gather(positions, arena))
    }
}
