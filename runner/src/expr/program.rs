//! A job's typed expressions as one graph, in which equal expressions are one node.

use super::Kernel;
use crate::value::{Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub(super) usize);

#[derive(Default)]
pub struct Program {
    pub(super) nodes: Vec<Node>,
}

pub struct Node {
    pub op: Op,
    pub args: Vec<NodeId>,
    pub signature: Signature,
    /// The expression as the job first spells it, for messages.
    pub label: String,
    pub(super) depth: usize,
}

pub enum Op {
    /// A column that whoever makes the frame supplies.
    Input,
    Constant(Constant),
    /// `$date`.
    RunDate,
    /// The encoded row of this lookup table for an encoded key; null if there is none.
    Lookup(usize),
    Kernel(Box<dyn Kernel>),
    /// Pairs of condition and result, then the result for the remaining rows.
    Case,
    Coalesce,
    /// `and` if a false operand decides, `or` if a true one does.
    Logic {
        decided_by: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Constant {
    Null,
    Text(Vec<u8>),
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

#[derive(Clone, Debug)]
pub struct Signature {
    pub kind: Type,
    /// For a list, whether it or an item may be null.
    pub nullable: bool,
    pub firmness: Firmness,
}

/// How surely text is meant as text, for the uses that do not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Firmness {
    /// A field as it was read: it has no order until the job gives it one.
    Bare,
    /// A piece of a field, or a key: it orders as text, but `min` and `max` read it as a number.
    Loose,
    Firm,
}

impl Signature {
    /// A result that is null only where an argument is.
    pub fn of(kind: Type) -> Self {
        Self { kind, nullable: false, firmness: Firmness::Firm }
    }

    pub fn piece_of_text() -> Self {
        Self { firmness: Firmness::Loose, ..Self::of(Type::Text) }
    }

    pub fn or_null(self) -> Self {
        Self { nullable: true, ..self }
    }
}

impl std::ops::Index<NodeId> for Program {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Program {
    /// Whether `node` can be computed from `known` and constants alone.
    pub fn derives_from(&self, node: NodeId, known: &[NodeId]) -> bool {
        // A node's arguments always come before it.
        let mut derived = Vec::with_capacity(node.0 + 1);
        for (id, each) in self.nodes[..=node.0].iter().enumerate() {
            let computed = !matches!(each.op, Op::Input) && each.args.iter().all(|arg| derived[arg.0]);
            derived.push(computed || known.contains(&NodeId(id)));
        }
        derived[node.0]
    }
}
