//! What others supply to expressions: functions when a job is bound, and tables when it runs.

use std::sync::Arc;

use bumpalo::Bump;
use mrrun_core::counters::PluginCounters;
use mrrun_core::headroom::Headroom;
use mrrun_core::value::Value;

use crate::{BindResult, Binder, NodeId};

/// A function that is not built in, such as a plugin's.
pub trait ExternalFunction: Send + Sync {
    fn name(&self) -> &'static str;

    /// Checks one call, and adds its nodes. The arguments are neither counted nor converted yet.
    fn bind(&self, binder: &mut Binder, args: &[NodeId]) -> BindResult;
}

/// The names that a job may call besides the built-in functions.
#[derive(Default)]
pub struct ExternalFunctions {
    pub scalars: Vec<Arc<dyn ExternalFunction>>,
    /// A [`Scope`](crate::Scope) binds these where they are allowed. Elsewhere they get advice.
    pub aggregate_names: Vec<&'static str>,
    /// A library failed to load. An unknown name may be one of its own, and is no further mistake.
    pub is_incomplete: bool,
}

impl ExternalFunctions {
    /// Such a function is called in place of a built-in one of its name, so that a new built-in
    /// function breaks no job.
    pub fn defines(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<dyn ExternalFunction>> {
        self.scalars
            .iter()
            .find(|function| function.name() == name)
            .cloned()
    }
}

/// A table that [`Op::Lookup`](crate::Op::Lookup) probes, a batch at a time.
pub trait Table: Send + Sync {
    /// For each encoded key, the encoded row that has it.
    fn find<'a>(&'a self, keys: &[&[u8]], arena: &'a Bump) -> &'a [Option<&'a [u8]>];
}

/// What a program sees of one run.
#[derive(Default)]
pub struct Environment {
    /// The value of `$date`.
    pub date: Option<Value<'static>>,
    /// In the order in which `Op::Lookup` numbers them.
    pub tables: Vec<Box<dyn Table>>,
    pub counts: PluginCounters,
    pub headroom: Headroom,
}
