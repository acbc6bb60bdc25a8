//! The table of functions. It drives type checks, `mrrun functions` and the manual.

mod address;
mod extremes;
mod letter_case;
mod list;
mod null;
mod number;
mod pattern;
mod place;
mod text;
mod time;
mod url;

use mrrun_core::config::did_you_mean;
use mrrun_core::value::{Type, Value};

use crate::items::{GiveItems, TakeItem};
use crate::{BindError, BindResult, Binder, KernelFn, NodeId, Scope, Signature};

/// Every built-in function, under its heading in the manual.
pub const GROUPS: [(&str, &[Function]); 9] = [
    ("Text", text::FUNCTIONS),
    ("Lists", list::FUNCTIONS),
    ("Patterns", pattern::FUNCTIONS),
    ("URLs", url::FUNCTIONS),
    ("IP addresses", address::FUNCTIONS),
    ("Numbers", number::FUNCTIONS),
    ("Time", time::FUNCTIONS),
    ("Null", null::FUNCTIONS),
    ("Place", place::FUNCTIONS),
];

/// What SQL dialects call things, and what to write instead.
const OTHER_DIALECTS: &[(&[&str], &str)] = &[
    (&["if", "iif"], "case when .. then .. else .. end"),
    (
        &[
            "row_number",
            "rank",
            "dense_rank",
            "lag",
            "lead",
            "running",
            "moving",
            "session",
        ],
        "it in reduce.columns, with kind = \"window\"",
    ),
    (&["concat"], "a || b"),
    (&["substring"], "substr(..)"),
    (&["ifnull", "nvl"], "coalesce(..)"),
    (&["regexp_extract"], "extract(..)"),
    (&["regexp_replace"], "regex_replace(..)"),
    (&["regexp_like", "regexp_matches"], "matches(..)"),
    (&["date_trunc"], "trunc(..)"),
    (&["strftime", "date_format"], "format_time(..)"),
    (&["strptime", "to_timestamp"], "timestamp(..)"),
    (&["to_date"], "date(..)"),
    (&["date_add", "dateadd"], "add_days(..) or add_months(..)"),
    (&["date_diff", "datediff"], "date(b) - date(a)"),
    (&["power"], "pow(..)"),
    (&["log"], "ln(..)"),
    (&["has", "list_contains", "array_contains"], "x in list"),
    (&["len"], "length(..)"),
    (&["int", "to_number"], "number(..)"),
];

pub struct Function {
    /// As in `substr(x, start[, length])`. It gives the name and how many arguments are required.
    pub usage: &'static str,
    pub doc: &'static str,
    /// What each argument is converted to. Further arguments are left as they are.
    takes: &'static [ArgumentType],
    /// Adds the nodes for one call.
    bind: fn(CallSite) -> BindResult,
}

/// What an argument is converted to.
#[derive(Clone, Copy)]
enum ArgumentType {
    Text,
    Number,
    /// A number or a float.
    Numeric,
    Float,
    Time,
    List,
    /// Left as it is.
    Any,
}

/// One call of a function, with its arguments converted.
struct CallSite<'b> {
    binder: &'b mut Binder,
    scope: &'b mut dyn Scope,
    name: &'static str,
    args: Vec<NodeId>,
}

impl CallSite<'_> {
    /// Ends the binding with a kernel over `args`.
    fn kernel(self, result: Signature, kernel: impl KernelFn) -> BindResult {
        Ok(self.binder.apply(self.name, &self.args, result, kernel))
    }

    /// As `kernel`, for a list of texts whose items `finder` can give one by one.
    fn list_kernel(
        self,
        kernel: impl KernelFn,
        finder: impl Fn(&GiveItems, &[Value], &mut TakeItem) + Send + Sync + 'static,
    ) -> BindResult {
        let result = list::list_of_pieces();
        let list = self.binder.apply(self.name, &self.args, result, kernel);
        Ok(self.binder.set_item_finder(list, finder))
    }

    /// The text of an argument that has to be a constant. `role` names it if it is not.
    fn literal(&self, index: usize, role: &str) -> Result<String, BindError> {
        self.binder.literal(
            self.args[index],
            &format!("the {role} of {}(..)", self.name),
        )
    }

    fn kind(&self, index: usize) -> &Type {
        self.binder.kind(self.args[index])
    }
}

/// The function's name in a usage line.
pub fn function_name(usage: &'static str) -> &'static str {
    usage.split_once('(').map_or(usage, |(name, _)| name)
}

/// Checks a call's number of arguments against a usage line.
pub fn check_arity(usage: &str, given: usize) -> Result<(), BindError> {
    let (required, most) = match usage.strip_suffix(", ..)") {
        Some(required) => (required, usize::MAX),
        None => {
            let optional_start = usage.find('[').unwrap_or(usage.len());
            (&usage[..optional_start], count_parameters(usage))
        }
    };
    if given < count_parameters(required) || given > most {
        return Err(format!("wrong number of arguments\nwrite {usage}").into());
    }
    Ok(())
}

/// In a usage line, or in the start of one.
fn count_parameters(usage: &str) -> usize {
    let after_name = usage.split(['(', ',', '[', ']', ')']).skip(1);
    after_name
        .filter(|parameter| !parameter.trim().is_empty())
        .count()
}

fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().flat_map(|(_, functions)| *functions)
}

pub fn names<'n>() -> impl Iterator<Item = &'n str> {
    all().map(|function| function_name(function.usage))
}

pub(super) fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function_name(function.usage) == name)
}

/// The error for a name that is no function. `others` are further names to offer.
pub(super) fn unknown<'n>(name: &str, others: impl Iterator<Item = &'n str>) -> BindError {
    let help = match OTHER_DIALECTS
        .iter()
        .find(|(names, _)| names.contains(&name))
    {
        Some((_, ours)) => format!("\nwrite {ours}"),
        None => did_you_mean(name, names().chain(others)),
    };
    format!("unknown function `{name}`{help}").into()
}

impl Function {
    pub(super) fn bind(
        &self,
        binder: &mut Binder,
        scope: &mut dyn Scope,
        mut args: Vec<NodeId>,
    ) -> BindResult {
        check_arity(self.usage, args.len())?;
        for (arg, takes) in args.iter_mut().zip(self.takes) {
            *arg = match takes {
                ArgumentType::Text => binder.convert(*arg, &Type::Text)?,
                ArgumentType::Number => binder.convert(*arg, &Type::Number)?,
                ArgumentType::Numeric => binder.convert_to_numeric(*arg)?,
                ArgumentType::Float => binder.convert(*arg, &Type::Float)?,
                ArgumentType::Time => binder.convert(*arg, &Type::Time)?,
                ArgumentType::List => binder.convert_to_list(*arg)?,
                ArgumentType::Any => *arg,
            };
        }
        (self.bind)(CallSite {
            binder,
            scope,
            name: function_name(self.usage),
            args,
        })
    }
}
