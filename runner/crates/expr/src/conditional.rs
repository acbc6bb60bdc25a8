//! Evaluates `and`, `or`, `case` and `coalesce`, each operand only for the rows still undecided.
//!
//! Conditions here are joined by `&`, not `&&`, because a branch on the data would mispredict.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, Gap, Layer, Type, Values};

use crate::{Connective, Frame, NodeId};

impl<'a> Frame<'a> {
    /// A row ends at the first operand that decides it or has a fault. If none does, it is null
    /// where an operand was.
    pub(super) fn logic(
        &'a self,
        connective: Connective,
        operands: &[NodeId],
    ) -> Result<Column<'a>> {
        let deciding_value = connective.deciding_value();
        let truths = self.arena.alloc_slice_fill_copy(self.rows, !deciding_value);
        // Empty until an operand has gaps.
        let mut gaps = ArenaVec::new_in(self.arena);
        let mut undecided = self.all_rows();
        for &operand in operands {
            if undecided.is_empty() {
                break;
            }
            let column = self.eval_rows(operand, undecided)?;
            let values: &[bool] = column.slice(self.arena);
            if column.gaps.is_some() {
                gaps.resize(self.rows, None);
            }
            // The usual case gets a loop of its own.
            if gaps.is_empty() {
                undecided = retain_rows(undecided, self.arena, |index, row| {
                    truths[row] = values[index];
                    values[index] != deciding_value
                });
                continue;
            }
            undecided = retain_rows(undecided, self.arena, |index, row| {
                let gap = column.gap(index);
                let decides = gap.is_none() & (values[index] == deciding_value);
                truths[row] = decides == deciding_value;
                if let Some(row_gap) = gaps.get_mut(row)
                    && (decides || gap.is_some())
                {
                    *row_gap = gap;
                }
                !decides & !matches!(gap, Some(Gap::Fault(_)))
            });
        }
        let gaps = if gaps.is_empty() {
            None
        } else {
            Some(gaps.into_bump_slice())
        };
        Ok(Column {
            values: Values::Bool(truths),
            gaps,
        })
    }

    /// `args` are pairs of condition and result, then the result for the remaining rows.
    pub(super) fn case(&'a self, kind: &Type, args: &[NodeId]) -> Result<Column<'a>> {
        let (&otherwise, branches) = args.split_last().expect("a case has a last result");
        let mut layers = Vec::new();
        let mut undecided = self.all_rows();
        for &[condition, result] in branches.as_chunks().0 {
            if undecided.is_empty() {
                break;
            }
            let condition = self.eval_rows(condition, undecided)?;
            for (index, fault) in condition.faults() {
                let gaps: &[_] = self.arena.alloc([Some(Gap::Fault(fault))]);
                let column = Column {
                    values: Values::Bool(&[false]),
                    gaps: Some(gaps),
                };
                layers.push(Layer {
                    rows: &undecided[index..=index],
                    column,
                });
            }
            let truths: &[bool] = condition.slice(self.arena);
            let is_true = |index: usize| truths[index] & condition.gap(index).is_none();
            let is_fault = |index: usize| matches!(condition.gap(index), Some(Gap::Fault(_)));
            let chosen = retain_rows(undecided, self.arena, |index, _| is_true(index));
            undecided = retain_rows(undecided, self.arena, |index, _| {
                !is_true(index) & !is_fault(index)
            });
            if !chosen.is_empty() {
                layers.push(self.layer(result, chosen)?);
            }
        }
        if !undecided.is_empty() {
            layers.push(self.layer(otherwise, undecided)?);
        }
        Ok(Column::overlay(kind, self.rows, &layers, self.arena))
    }

    pub(super) fn coalesce(&'a self, kind: &Type, args: &[NodeId]) -> Result<Column<'a>> {
        let first = self.eval(args[0])?;
        if first.gaps.is_none() {
            return Ok(first);
        }
        let mut layers = Vec::new();
        let mut undecided = self.all_rows();
        for &arg in args {
            if undecided.is_empty() {
                break;
            }
            let layer = self.layer(arg, undecided)?;
            let is_null = |index: usize| matches!(layer.column.gap(index), Some(Gap::Null));
            undecided = retain_rows(undecided, self.arena, |index, _| is_null(index));
            layers.push(layer);
        }
        Ok(Column::overlay(kind, self.rows, &layers, self.arena))
    }

    fn all_rows(&self) -> &'a [u32] {
        self.rows_where(|_| true)
    }

    fn layer(&'a self, node: NodeId, rows: &'a [u32]) -> Result<Layer<'a>> {
        Ok(Layer {
            rows,
            column: self.eval_rows(node, rows)?,
        })
    }
}

/// The rows that `keep` accepts. It is given each one's index in `rows`, and the row.
#[inline(always)]
fn retain_rows<'a>(
    rows: &[u32],
    arena: &'a Bump,
    mut keep: impl FnMut(usize, usize) -> bool,
) -> &'a [u32] {
    let kept = arena.alloc_slice_copy(rows);
    let mut count = 0;
    for (index, &row) in rows.iter().enumerate() {
        kept[count] = row;
        count += usize::from(keep(index, row as usize));
    }
    &kept[..count]
}
