//! What every other crate stands on: values and columns, vector routines, threads, errors, and
//! TOML with spans.
//!
//! It knows nothing of expressions, files or what a job's keys mean.

pub mod config;
pub mod counters;
pub mod error;
pub mod headroom;
pub mod heap;
pub mod simd;
pub mod value;
pub mod work;
