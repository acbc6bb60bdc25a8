//! Builds a job's program node by node. `bind`, `convert` and `operators` add to this.

use std::collections::{BTreeMap, HashMap};

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::config::Span;
use mrrun_core::value::{Gap, NumberMarks, Type, Value, excerpt};

use crate::identity::NodeKey;
use crate::program::Node;
use crate::{
    Constant, Decimals, Environment, Evaluator, ExternalFunctions, KernelFn, NodeId, Op, Program,
    Signature, TextCoercion,
};

/// A longer expression is cut short in messages.
const MAX_LABEL_CHARACTERS: usize = 200;

/// A mistake in an expression. Lines of a message after the first are shown as help.
#[derive(Debug)]
pub enum BindError {
    /// About the expression being bound, which gives it its span.
    Here(String),
    /// About this part of the expression's source.
    At(Span, String),
    /// Follows from a mistake that was reported elsewhere.
    Reported,
}

impl<S: Into<String>> From<S> for BindError {
    fn from(message: S) -> Self {
        Self::Here(message.into())
    }
}

/// The node for an expression, or its mistake.
pub type BindResult = Result<NodeId, BindError>;

pub struct Binder {
    pub program: Program,
    /// The job's time zone.
    pub zone: TimeZone,
    /// How the fields of each input spell numbers.
    pub marks: HashMap<NodeId, NumberMarks>,
    pub decimals: HashMap<NodeId, Decimals>,
    /// The node for each `$name`.
    pub parameters: BTreeMap<String, NodeId>,
    pub external: ExternalFunctions,
    /// For each `ip_number`, the text that it reads.
    pub(super) addresses: HashMap<NodeId, NodeId>,
    /// For each number that is read from text, that text.
    pub(super) parsed_texts: HashMap<NodeId, NodeId>,
    /// Every node but the inputs, so that each is made once.
    pub(super) nodes_by_key: HashMap<NodeKey, NodeId>,
    /// The source of the expression being bound. New nodes get it as their label.
    label: String,
    /// How many calls of `bind` are under way.
    pub(super) nesting: usize,
}

impl Binder {
    pub fn new(zone: TimeZone) -> Self {
        Self {
            program: Program::default(),
            zone,
            marks: HashMap::new(),
            decimals: HashMap::new(),
            parameters: BTreeMap::new(),
            external: ExternalFunctions::default(),
            addresses: HashMap::new(),
            parsed_texts: HashMap::new(),
            nodes_by_key: HashMap::new(),
            label: String::new(),
            nesting: 0,
        }
    }

    pub fn signature(&self, node: NodeId) -> &Signature {
        &self.program[node].signature
    }

    pub fn kind(&self, node: NodeId) -> &Type {
        &self.signature(node).kind
    }

    pub fn constant_of(&self, node: NodeId) -> Option<&Constant> {
        match &self.program[node].op {
            Op::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    pub(super) fn is_constant(&self, node: NodeId) -> bool {
        self.constant_of(node).is_some()
    }

    pub(super) fn is_any_nullable(&self, nodes: &[NodeId]) -> bool {
        nodes.iter().any(|&node| self.signature(node).nullable)
    }

    /// The text of a constant. `role` names the argument if it is not one.
    pub fn literal(&self, node: NodeId, role: &str) -> Result<String, BindError> {
        match self.constant_of(node) {
            Some(Constant::Text(text)) => Ok(String::from_utf8_lossy(text).into()),
            _ => Err(
                format!("{role} must be 'text' or a parameter, the same for every record").into(),
            ),
        }
    }

    /// Refuses a bare field where an order is needed, because 106 comes before 73 as text.
    pub fn require_order(&self, node: NodeId) -> Result<(), BindError> {
        let Node {
            signature, label, ..
        } = &self.program[node];
        let is_text = matches!(signature.kind, Type::Text | Type::TextOrList);
        if is_text && signature.coercion == TextCoercion::Ambiguous {
            let message = format!(
                "nothing tells whether `{label}` orders as a number or as text\n\
                 write number({label}) or text({label}); \
                 for times, timestamp({label}) or date({label})"
            );
            return Err(message.into());
        }
        Ok(())
    }

    /// Runs `bind` with `label` as the subject of the faults of the nodes that it makes.
    pub fn labelled<T>(&mut self, label: &str, bind: impl FnOnce(&mut Self) -> T) -> T {
        let label = excerpt(label.as_bytes(), MAX_LABEL_CHARACTERS);
        let outer_label = std::mem::replace(&mut self.label, label);
        let bound = bind(self);
        self.label = outer_label;
        bound
    }

    /// Adds a node, unless an equal one is there.
    ///
    /// Kernels are equal if they have the same code, arguments and `variant`. So `variant` has to
    /// spell out whatever the kernel holds that does not follow from its arguments.
    pub fn node(&mut self, variant: &str, op: Op, args: &[NodeId], signature: Signature) -> NodeId {
        let new_id = NodeId(self.program.nodes.len());
        if let Some(key) = NodeKey::of(&op, variant, args, &signature.kind) {
            if let Some(&known_id) = self.nodes_by_key.get(&key) {
                return known_id;
            }
            self.nodes_by_key.insert(key, new_id);
        }
        let deepest_arg = args.iter().map(|&arg| self.program[arg].depth).max();
        let depth = 1 + deepest_arg.unwrap_or(0);
        self.program.nodes.push(Node {
            op,
            args: args.to_vec(),
            signature,
            label: self.label.clone(),
            depth,
            stored: None,
            item_finder: None,
        });
        new_id
    }

    /// As [`Self::node`], for an operation that is no kernel and so has no variants.
    pub(super) fn operation(&mut self, op: Op, args: &[NodeId], signature: Signature) -> NodeId {
        self.node("", op, args, signature)
    }

    /// Adds a kernel through which null spreads. With constant arguments it is computed now.
    pub fn apply<K: KernelFn>(
        &mut self,
        variant: &str,
        args: &[NodeId],
        mut result: Signature,
        kernel: K,
    ) -> NodeId {
        result.nullable |= self.is_any_nullable(args);
        let node = self.node(variant, Op::Kernel(Box::new(kernel)), args, result);
        if args.iter().all(|&arg| self.is_constant(arg)) {
            // A fault is no mistake yet: the node may be in a branch that no row takes.
            let _ = self.fold_constant(node);
        }
        node
    }

    /// Turns a node whose arguments are constants into one. The error is the fault that it has.
    pub(super) fn fold_constant(&mut self, id: NodeId) -> Result<(), BindError> {
        let environment = Environment::default();
        let arena = Bump::new();
        let evaluator = Evaluator::of_nodes(&self.program, &environment, id.0..id.0 + 1);
        let column = evaluator
            .frame(1, &arena)
            .eval(id)
            .map_err(|error| error.to_string())?;
        let constant = match column.get(0) {
            Ok(value) => match Constant::of(value) {
                Some((constant, _)) => constant,
                // A list is computed for each batch.
                None => return Ok(()),
            },
            Err(Gap::Null) => Constant::Null,
            Err(Gap::Fault(fault)) => return Err(fault.to_string().into()),
        };
        let node = &mut self.program.nodes[id.0];
        node.signature.nullable = matches!(constant, Constant::Null);
        node.op = Op::Constant(constant);
        node.args.clear();
        Ok(())
    }

    /// A new column that whoever makes a frame has to supply.
    pub fn input(&mut self, label: &str, signature: Signature) -> NodeId {
        self.labelled(label, |binder| binder.result(signature))
    }

    /// An input that takes the result of the expression being bound, as an aggregate's does.
    pub fn result(&mut self, signature: Signature) -> NodeId {
        self.operation(Op::Input, &[], signature)
    }

    pub fn constant(&mut self, value: Value) -> NodeId {
        let (constant, kind) = Constant::of(value).expect("there are no list literals");
        self.operation(Op::Constant(constant), &[], Signature::of(kind))
    }

    pub fn whole(&mut self, whole: i64) -> NodeId {
        self.constant(Value::Number(whole.into()))
    }

    pub fn text(&mut self, text: &str) -> NodeId {
        self.constant(Value::Text(text.as_bytes()))
    }

    pub fn null(&mut self, kind: Type) -> NodeId {
        self.operation(
            Op::Constant(Constant::Null),
            &[],
            Signature::of(kind).or_null(),
        )
    }
}
