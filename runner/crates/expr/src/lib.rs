//! Expressions: read by [`syntax`], typed once by a [`Binder`] into a [`Program`], and run a batch
//! at a time in a [`Frame`].
//!
//! It does no I/O. Plugins' functions and lookup tables reach it through traits.

mod batch_memory;
mod bind;
mod binder;
mod coercion;
mod columns;
mod conditional;
mod convert;
mod decimals;
mod external;
mod fan_out;
mod frame;
pub mod functions;
mod identity;
mod items;
mod kernel;
mod operators;
pub mod pattern;
mod program;
mod scope;
mod signature;
mod stored;
pub mod syntax;

pub use batch_memory::BatchMemory;
pub use binder::{BindError, BindResult, Binder};
pub use decimals::Decimals;
pub use external::{Environment, ExternalFunction, ExternalFunctions, Table};
pub use frame::{Evaluator, Frame};
pub use kernel::{Call, FailedRow, Kernel, KernelFn, NoValue, kernel};
pub use operators::{Arithmetic, Comparison, Connective};
pub use program::{Constant, NodeId, Op, Program};
pub use scope::{Place, Scope};
pub use signature::{Signature, TextCoercion};
