//! The values of a record that the rows which it explodes into go on to use.

use std::collections::{BTreeSet, HashSet};

use mrrun_core::error::Result;
use mrrun_core::value::{Type, Values};
use mrrun_expr::{Frame, NodeId, Op, Program};

use super::{Size, counted_size};
use crate::Operator;

/// What a row takes for its parent's number, and in the sink.
const ROW_BYTES: usize = 32;
/// What a row takes in one column.
const CELL_BYTES: usize = 16;
/// A later explode's list of no more items is made once, and not found anew for each row.
const MAX_HELD_ITEMS: usize = 1 << 16;

/// All these nodes follow from the record alone.
#[derive(Default)]
pub struct Carried {
    /// Texts and lists that a function or the sink may copy for each row.
    copied: Vec<NodeId>,
    /// The lists of later explodes.
    lists: Vec<NodeId>,
    others: Vec<NodeId>,
    /// A join takes its pieces apart from the record, and would compute these for each row.
    precedes_join: bool,
    /// Without what `copied` take.
    row_bytes: usize,
}

impl Carried {
    pub fn new(item: NodeId, later: &[Operator], program: &Program) -> Self {
        let mut supplied = vec![item];
        supplied.extend(later.iter().filter_map(|operator| operator.supplied()));
        let varying = program.nodes_varying_with(&supplied);
        let mut carried = Self::default();
        let mut unvisited = Vec::new();
        for &operator in later {
            match operator {
                Operator::Explode { list, .. } if !varying.contains(&list) => {
                    carried.lists.push(list)
                }
                Operator::Join { matches, .. } if !varying.contains(&matches) => {
                    carried.others.push(matches)
                }
                _ => unvisited.extend(operator.computed()),
            }
            carried.precedes_join |= matches!(operator, Operator::Join { .. });
        }

        let mut seen = HashSet::new();
        let mut inherited = BTreeSet::new();
        while let Some(node) = unvisited.pop() {
            if !seen.insert(node) {
                continue;
            }
            if varying.contains(&node) {
                unvisited.extend(&program[node].args);
            } else if !matches!(program[node].op, Op::Constant(_)) {
                inherited.insert(node);
            }
        }
        for node in inherited {
            match program[node].signature.kind {
                Type::Text | Type::TextOrList | Type::List(_) => carried.copied.push(node),
                _ => carried.others.push(node),
            }
        }
        carried.row_bytes = ROW_BYTES + CELL_BYTES * seen.len();
        carried
    }

    /// Computes what later operators would compute for each of their rows.
    pub fn prepare<'a>(&self, frame: &'a Frame<'a>) -> Result<()> {
        for &list in &self.lists {
            if frame.has_long_list(list)? && has_few_items(frame, list)? {
                frame.eval(list)?;
            }
        }
        if self.precedes_join {
            self.compute(frame)?;
        }
        Ok(())
    }

    /// Comes before the frame is cut into pieces, each of which would compute these again.
    pub fn compute<'a>(&self, frame: &'a Frame<'a>) -> Result<()> {
        for &list in &self.lists {
            if !frame.has_long_list(list)? {
                frame.eval(list)?;
            }
        }
        frame.eval_all(&self.copied)?;
        frame.eval_all(&self.others)?;
        Ok(())
    }

    /// Adds what each new row takes besides its item. `sizes` has one for each row of `frame`.
    pub fn add_bytes<'a>(&self, frame: &'a Frame<'a>, sizes: &mut [Size]) -> Result<()> {
        for size in sizes.iter_mut() {
            size.row_bytes += self.row_bytes;
        }
        for &node in &self.copied {
            match frame.eval(node)?.values {
                Values::Text(texts) => {
                    for (size, text) in sizes.iter_mut().zip(texts) {
                        size.row_bytes += text.len();
                    }
                }
                Values::List(lists) => {
                    for (size, list) in sizes.iter_mut().zip(lists) {
                        size.row_bytes += CELL_BYTES * list.iter().len();
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn has_few_items<'a>(frame: &'a Frame<'a>, list: NodeId) -> Result<bool> {
    let mut items = 0;
    for row in 0..frame.rows {
        items += counted_size(frame, list, row)?.rows;
        if items > MAX_HELD_ITEMS {
            return Ok(false);
        }
    }
    Ok(true)
}
