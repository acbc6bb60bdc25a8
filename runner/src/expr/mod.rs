//! Expressions: read by `syntax`, typed once by `bind` into a `Program`, and run a batch at a time by a `Frame`.

mod bind;
mod convert;
mod frame;
pub mod functions;
mod kernel;
mod lexer;
mod operators;
pub mod pattern;
mod program;
pub mod syntax;

pub use bind::{BindError, Binder, Bound, Place, Scope};
pub use frame::{Environment, Evaluator, Frame, LookupTable};
pub use kernel::{Call, Kernel, Miss, kernel};
pub use operators::Arithmetic;
pub use program::{Constant, Firmness, NodeId, Op, Program, Signature};
