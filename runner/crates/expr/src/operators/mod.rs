//! The typing and kernels of everything that has syntax of its own.

mod arithmetic;
mod case;
mod comparison;
mod index;
mod logic;
mod membership;
mod text;

pub use arithmetic::Arithmetic;
pub(super) use arithmetic::{BY_ZERO, FixedOperands, OVERFLOW, finite};
pub use comparison::Comparison;
pub(super) use index::{index_of, whole};
pub use logic::Connective;
