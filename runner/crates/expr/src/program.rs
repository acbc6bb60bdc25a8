//! A job's typed expressions as one graph, in which equal expressions are one node.

use std::collections::HashSet;

use mrrun_core::value::{Type, Value};

use crate::items::ItemFinder;
use crate::stored::Stored;
use crate::{Connective, Kernel, Signature};

/// A node's index in its [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) usize);

#[derive(Default)]
pub struct Program {
    /// A node's arguments always come before it.
    pub(super) nodes: Vec<Node>,
}

pub struct Node {
    pub op: Op,
    /// Already converted to the types that `op` takes.
    pub args: Vec<NodeId>,
    pub signature: Signature,
    /// The expression as the job first spells it, for messages.
    pub label: String,
    /// One more than that of its deepest argument. Evaluation recurses this far.
    pub(super) depth: usize,
    /// Set for a field that may be stored with a type, and for its conversions.
    pub(super) stored: Option<Stored>,
    /// Set for a list of texts whose items can be given one by one.
    pub(super) item_finder: Option<Box<ItemFinder>>,
}

impl Node {
    /// Whether computing it twice for a row shows.
    pub fn counts_calls(&self) -> bool {
        matches!(&self.op, Op::Kernel(kernel) if kernel.counts_calls())
    }
}

pub enum Op {
    /// A column that whoever makes the frame supplies.
    Input,
    Constant(Constant),
    /// `$date`.
    RunDate,
    /// The encoded row of this lookup table for an encoded key; null if there is none.
    Lookup(usize),
    /// Computed from all its arguments. The operations below compute only those that a row needs.
    Kernel(Box<dyn Kernel>),
    /// Pairs of condition and result, then the result for the remaining rows.
    Case,
    Coalesce,
    Logic(Connective),
}

#[derive(Clone, Debug)]
pub enum Constant {
    Null,
    Text(Vec<u8>),
    /// Neither text nor a list, as those borrow.
    Other(Value<'static>),
}

impl Constant {
    /// Any value but a list, with its type.
    pub fn of(value: Value) -> Option<(Self, Type)> {
        Some(match value {
            Value::Text(text) => (Self::Text(text.to_vec()), Type::Text),
            Value::Number(number) => (Self::Other(Value::Number(number)), Type::Number),
            Value::Float(float) => (Self::Other(Value::Float(float)), Type::Float),
            Value::Bool(truth) => (Self::Other(Value::Bool(truth)), Type::Bool),
            Value::Time(time) => (Self::Other(Value::Time(time)), Type::Time),
            Value::Date(date) => (Self::Other(Value::Date(date)), Type::Date),
            Value::List(_) => return None,
        })
    }
}

impl std::ops::Index<NodeId> for Program {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Program {
    /// Whether `$date` is an operand of any expression.
    pub fn computes_with_run_date(&self) -> bool {
        let mut operands = self.nodes.iter().flat_map(|node| &node.args);
        operands.any(|&operand| matches!(self[operand].op, Op::RunDate))
    }

    /// The node, and all that it is computed from.
    pub fn nodes_behind(&self, node: NodeId) -> HashSet<NodeId> {
        let mut seen = HashSet::new();
        let mut unvisited = vec![node];
        while let Some(node) = unvisited.pop() {
            if seen.insert(node) {
                unvisited.extend(&self[node].args);
            }
        }
        seen
    }

    /// The nodes that are computed from one of `inputs` or by a kernel that counts its calls, and
    /// those themselves.
    pub fn nodes_varying_with(&self, inputs: &[NodeId]) -> HashSet<NodeId> {
        let mut varying: HashSet<NodeId> = inputs.iter().copied().collect();
        for (index, node) in self.nodes.iter().enumerate() {
            if node.counts_calls() || node.args.iter().any(|arg| varying.contains(arg)) {
                varying.insert(NodeId(index));
            }
        }
        varying
    }

    /// Whether `target` can be computed from `known` and constants alone.
    pub fn derives_from(&self, target: NodeId, known: &[NodeId]) -> bool {
        let mut is_derived = Vec::with_capacity(target.0 + 1);
        for (index, node) in self.nodes[..=target.0].iter().enumerate() {
            let is_input = matches!(node.op, Op::Input);
            let is_computable = !is_input && node.args.iter().all(|arg| is_derived[arg.0]);
            is_derived.push(is_computable || known.contains(&NodeId(index)));
        }
        is_derived[target.0]
    }
}
