//! A library's function, as a node of the job's expressions.

use mrrun_sdk::host::{Failure, Request};
use serde_json::Value as Json;

use super::Offer;
use super::session::{Rows, Session, typed};
use crate::error::Result;
use crate::expr::functions::check_arity;
use crate::expr::{BindError, Binder, Bound, Call, Constant, Kernel, NodeId, Op, Signature};
use crate::value::{Column, Fault, Gap, Type, Value, Values, excerpt};

impl Offer {
    /// The arguments after those that vary from row to row are the function's options.
    pub fn bind_call(&self, args: &[NodeId], binder: &mut Binder) -> Bound {
        check_arity(&self.usage(), args.len())?;
        let (args, literals) = args.split_at(self.arguments.len());
        let mut options = Vec::new();
        for (&name, &literal) in self.options.iter().flatten().zip(literals) {
            options.push((name.to_string(), self.option(name, literal, binder)?));
        }
        let name = format!("plugin {} {options:?}", self.name);
        let binding = binder.plugins.bind(self, Request { options, ..Request::default() });
        let binding = binding.map_err(|refusal| refusal.message)?;
        let [(_, declared)] = *binding.columns() else {
            return Err(format!("{self} must declare exactly one column").into());
        };
        let args = binder.convert_all(args, &Type::Text)?;
        // Never computed ahead for constant arguments, because it may count.
        let kernel = Op::Kernel(Box::new(PluginKernel(binding.session())));
        let text = binder.node(&name, kernel, &args, Signature::piece_of_text().or_null());
        typed(text, declared, binder)
    }

    fn option(&self, name: &str, literal: NodeId, binder: &mut Binder) -> Result<Json, BindError> {
        Ok(match binder.constant_of(literal) {
            Some(Constant::Null) => Json::Null,
            Some(Constant::Other(Value::Bool(truth))) => (*truth).into(),
            Some(Constant::Other(Value::Number(number))) => number.to_string().parse().unwrap_or_default(),
            _ => {
                let text = binder.convert(literal, &Type::Text)?;
                binder.literal(text, &format!("the {name} of {}(..)", self.name))?.into()
            }
        })
    }
}

struct PluginKernel(Session);

impl PluginKernel {
    /// Calls the plugin for `rows`, and spreads its results over all rows of the call.
    fn call<'a>(&mut self, call: &Call<'a>, rows: &[u32]) -> Result<Column<'a>, Failure> {
        let (arena, width) = (call.arena, call.args.len());
        let args: Vec<_> = (0..width).map(|index| call.texts(index)).collect();
        let cells = arena.alloc_slice_fill_copy(rows.len() * width, None);
        for (cells, &row) in cells.chunks_exact_mut(width).zip(rows) {
            cells.iter_mut().zip(&args).for_each(|(cell, arg)| *cell = Some(arg[row as usize]));
        }
        let sources = arena.alloc_slice_fill_iter(rows.iter().map(|&row| args[0][row as usize]));
        let input = Rows { cells: cells.iter().copied(), width, marks: &[], is_utf8: false };
        let reply = self.0.call(input, &call.environment.counts, arena)?;
        let (results, origins) = (reply.column(0, sources, Gap::Null)?, reply.returned.origins);
        if let Some(pair) = origins.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Failure { row: pair[0] as usize, message: "it gave two results for one row".into() });
        }
        if origins.len() == call.rows && reply.returned.rejected.is_empty() {
            return Ok(results);
        }

        let (texts, given) = (arena.alloc_slice_fill_copy(call.rows, &[][..]), call.gaps());
        let gaps = arena.alloc_slice_fill_with(call.rows, |row| given.and_then(|gaps| gaps[row]).or(Some(Gap::Null)));
        for (result, (&origin, &text)) in origins.iter().zip(results.slice::<&[u8]>(arena)).enumerate() {
            let row = rows[origin as usize] as usize;
            (texts[row], gaps[row]) = (text, results.gap(result));
        }
        for (origin, reason) in reply.returned.rejected.iter().rev() {
            let fault = arena.alloc(Fault { subject: call.label, value: None, problem: arena.alloc_str(reason) });
            (texts[rows[*origin] as usize], gaps[rows[*origin] as usize]) = (&[], Some(Gap::Fault(fault)));
        }
        Ok(Column { values: Values::Text(texts), gaps: Some(gaps) })
    }
}

impl Kernel for PluginKernel {
    fn run<'a>(&mut self, call: &Call<'a>) -> Result<Column<'a>> {
        let gaps = call.gaps();
        let rows: Vec<u32> =
            (0..call.rows as u32).filter(|&row| gaps.is_none_or(|gaps| gaps[row as usize].is_none())).collect();
        self.call(call, &rows).map_err(|Failure { row, message }| {
            let row = rows.get(row).map(|&row| row as usize);
            call.culprit.set(row);
            let shown = row.map_or(String::new(), |row| format!(" (given '{}')", excerpt(call.texts(0)[row], 100)));
            self.0.binding.failed(&(message + &shown))
        })
    }

    fn fork(&self) -> Box<dyn Kernel> {
        Box::new(Self(self.0.binding.session()))
    }

    fn counts_calls(&self) -> bool {
        true
    }
}
