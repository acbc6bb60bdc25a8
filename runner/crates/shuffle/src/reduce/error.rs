//! The ways in which reducing fails a run.

use std::io;

use mrrun_core::error::Error;
use mrrun_expr::{NodeId, Program};

#[derive(Debug, thiserror::Error)]
pub enum ReduceError {
    #[error("{aggregate}: {problem}")]
    Aggregate {
        aggregate: String,
        problem: AggregateProblem,
    },
    #[error("cannot get {bytes} bytes of memory: {source}; try a lower --memory")]
    OutOfMemory { bytes: usize, source: io::Error },
}

/// Why an aggregate has no result for some group.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum AggregateProblem {
    #[error("the sum has more than 38 digits; round its terms, or add them up as float(..)")]
    SumOverflow,
    #[error("the result has more than 38 digits")]
    ResultOverflow,
    #[error("the sum is too large for a float")]
    FloatOverflow,
    #[error("one key's list does not fit in --memory")]
    ListTooLarge,
}

impl From<ReduceError> for Error {
    fn from(error: ReduceError) -> Self {
        Self::run(error)
    }
}

/// The error for the aggregate whose result `output` takes.
#[cold]
pub fn failed(program: &Program, output: NodeId, problem: AggregateProblem) -> Error {
    let aggregate = program[output].label.clone();
    ReduceError::Aggregate { aggregate, problem }.into()
}
