//! From files to columns and back: sources, parsers, encoders and codecs.
//!
//! It knows nothing of pipelines, or of how an output is published.

pub mod binary;
mod bzip;
pub mod folders;
pub mod hadoop;
mod inflate;
pub mod input;
pub mod output;
pub mod parquet;
pub mod parse;
mod snappy;
