//! Walks a syntax tree: resolves its names, and adds a node for each of its parts.

use mrrun_core::config::did_you_mean;
use mrrun_core::value::{Type, Value};

use crate::functions::{self, Function};
use crate::syntax::{Ast, AstKind, FieldPath, MAX_DEPTH, PathSegment};
use crate::{Arithmetic, BindError, BindResult, Binder, Comparison, Connective, NodeId, Scope};

/// Every frame has a slot for each node, so their number is bounded.
const MAX_NODES: usize = 20_000;
/// Conversions add a level between those that the job spells out.
const MAX_NODE_DEPTH: usize = 2 * MAX_DEPTH;

impl Binder {
    /// Binds `ast`, which was parsed from `source`.
    pub fn bind(&mut self, scope: &mut dyn Scope, source: &str, ast: &Ast) -> BindResult {
        let label = &source[ast.span.clone()];
        self.nesting += 1;
        let bound = self.labelled(label, |binder| {
            binder.bind_within_limits(scope, source, ast)
        });
        self.nesting -= 1;
        match bound {
            Err(BindError::Here(message)) => Err(BindError::At(ast.span.clone(), message)),
            other => other,
        }
    }

    /// Refuses a name that is no function. `others` are further names to offer.
    pub fn check_function<'n>(
        &self,
        name: &str,
        others: impl Iterator<Item = &'n str>,
    ) -> Result<(), BindError> {
        if self.external.find(name).is_none() {
            self.built_in(name, others)?;
        }
        Ok(())
    }

    fn bind_within_limits(&mut self, scope: &mut dyn Scope, source: &str, ast: &Ast) -> BindResult {
        if self.nesting > MAX_DEPTH {
            return Err(too_deep());
        }
        if self.program.nodes.len() > MAX_NODES {
            return Err(format!("the job's expressions have more than {MAX_NODES} parts").into());
        }
        let node = match scope.intercept(self, source, ast) {
            Some(bound) => bound?,
            None => self.bind_form(scope, source, ast)?,
        };
        if self.program[node].depth > MAX_NODE_DEPTH {
            return Err(too_deep());
        }
        Ok(node)
    }

    fn bind_form(&mut self, scope: &mut dyn Scope, source: &str, ast: &Ast) -> BindResult {
        // These two look at something else before they bind their operands.
        match &ast.form {
            AstKind::Call(name) => return self.bind_call(scope, source, name, &ast.operands),
            AstKind::In => return self.bind_in(scope, source, &ast.operands),
            _ => {}
        }
        let args = self.bind_all(scope, source, &ast.operands)?;
        match &ast.form {
            AstKind::Call(_) | AstKind::In => unreachable!("these are bound above"),
            AstKind::Text(text) => Ok(self.text(text)),
            AstKind::Number(number) => Ok(self.constant(Value::Number(*number))),
            AstKind::Bool(truth) => Ok(self.constant(Value::Bool(*truth))),
            AstKind::Null => Ok(self.null(Type::Null)),
            AstKind::Parameter(name) => self.parameter(name),
            AstKind::Name(path) => self.bind_name(scope, path),
            AstKind::Index => self.index(args[0], args[1]),
            AstKind::Negate => {
                let zero = self.whole(0);
                self.arithmetic(Arithmetic::Subtract, zero, args[0])
            }
            AstKind::Not => self.not(args[0]),
            AstKind::Arithmetic(operator) => self.arithmetic(*operator, args[0], args[1]),
            AstKind::Comparison(operator) => self.compare(*operator, args[0], args[1]),
            AstKind::Concat => self.concat(&args),
            AstKind::And => self.logic(Connective::And, &args),
            AstKind::Or => self.logic(Connective::Or, &args),
            AstKind::Between => {
                let from_low = self.compare(Comparison::GreaterOrEqual, args[0], args[1])?;
                let to_high = self.compare(Comparison::LessOrEqual, args[0], args[2])?;
                self.logic(Connective::And, &[from_low, to_high])
            }
            AstKind::InList => self.in_list(args[0], args[1]),
            AstKind::Like => self.like(args[0], args[1]),
            AstKind::IsNull => Ok(self.is_null(args[0])),
            AstKind::Case { has_subject: false } => self.case(args),
            AstKind::Case { has_subject: true } => {
                let subject = args[0];
                let mut branches = args[1..].to_vec();
                for branch in branches.chunks_exact_mut(2) {
                    branch[0] = self.compare(Comparison::Equal, subject, branch[0])?;
                }
                self.case(branches)
            }
        }
    }

    fn bind_all(
        &mut self,
        scope: &mut dyn Scope,
        source: &str,
        operands: &[Ast],
    ) -> Result<Vec<NodeId>, BindError> {
        operands
            .iter()
            .map(|operand| self.bind(scope, source, operand))
            .collect()
    }

    /// An unknown name is reported before any mistake in the arguments.
    fn bind_call(
        &mut self,
        scope: &mut dyn Scope,
        source: &str,
        name: &str,
        operands: &[Ast],
    ) -> BindResult {
        if let Some(function) = self.external.find(name) {
            let args = self.bind_all(scope, source, operands)?;
            return function.bind(self, &args);
        }
        let function = self.built_in(name, std::iter::empty())?;
        let args = self.bind_all(scope, source, operands)?;
        function.bind(self, scope, args)
    }

    fn built_in<'n>(
        &self,
        name: &str,
        others: impl Iterator<Item = &'n str>,
    ) -> Result<&'static Function, BindError> {
        if let Some(function) = functions::find(name) {
            return Ok(function);
        }
        if self.external.is_incomplete {
            return Err(BindError::Reported);
        }
        if self.external.aggregate_names.contains(&name) {
            let help = "use it in reduce.columns, with kind = \"aggregate\"";
            return Err(format!("`{name}` is an aggregate\n{help}").into());
        }
        let external = self
            .external
            .scalars
            .iter()
            .map(|function| function.name() as &str);
        Err(functions::unknown(name, others.chain(external)))
    }

    /// `subject in (item, ..)`.
    fn bind_in(&mut self, scope: &mut dyn Scope, source: &str, operands: &[Ast]) -> BindResult {
        let subject = self.bind(scope, source, &operands[0])?;
        let items = &operands[1..];
        if matches!(self.kind(subject), Type::Text | Type::TextOrList)
            && let Some(texts) = text_literals(items)
        {
            return self.in_text_set(subject, &texts);
        }
        let items = self.bind_all(scope, source, items)?;
        if let Some(bound) = self.in_number_set(subject, &items) {
            return bound;
        }
        let mut tests = Vec::new();
        for item in items {
            tests.push(match self.kind(item) {
                Type::List(_) => self.in_list(subject, item)?,
                _ => self.compare(Comparison::Equal, subject, item)?,
            });
        }
        self.logic(Connective::Or, &tests)
    }

    fn bind_name(&mut self, scope: &mut dyn Scope, path: &FieldPath) -> BindResult {
        match path.0.split_last() {
            Some((PathSegment::Index(position), list_path)) if !scope.takes_index(path) => {
                let list = self.bind_name(scope, &FieldPath(list_path.to_vec()))?;
                let position = self.whole(*position);
                self.index(list, position)
            }
            _ => scope.name(self, path),
        }
    }

    fn parameter(&self, name: &str) -> BindResult {
        if let Some(&node) = self.parameters.get(name) {
            return Ok(node);
        }
        let help = did_you_mean(name, self.parameters.keys());
        Err(format!("`${name}` is not among the job's [params]{help}").into())
    }
}

/// `None` unless every item is text in quotes.
fn text_literals(items: &[Ast]) -> Option<Vec<&str>> {
    let mut texts = Vec::new();
    for item in items {
        let AstKind::Text(text) = &item.form else {
            return None;
        };
        texts.push(text.as_str());
    }
    Some(texts)
}

fn too_deep() -> BindError {
    let problem = format!("the expression is more than {MAX_DEPTH} levels deep");
    format!("with the names that it uses, {problem}").into()
}
