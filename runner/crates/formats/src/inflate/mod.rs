//! Unpacks gzip and zlib files as they are read.
//!
//! libdeflate is as fast, but needs a whole file in memory. docs/performance.md has the figures for
//! the libraries that do not.

mod bits;
mod codes;
mod huffman;
mod reader;
mod stream;
#[cfg(test)]
pub mod tests;
mod window;

use std::io;

pub use reader::{Container, Inflater};
pub use stream::find_last_block;

#[derive(Debug, thiserror::Error)]
enum InflateError {
    #[error("unexpected end of file")]
    CutOff,
    #[error("a member's header is invalid")]
    BadHeader,
    #[error("a block's header is invalid")]
    BadBlock,
    #[error("a block's codes are invalid")]
    BadCodes,
    #[error("a block has an invalid code or distance")]
    BadToken,
    #[error("the text does not match its checksum")]
    WrongChecksum,
    #[error("the text does not have its stated length")]
    WrongLength,
    #[error("reading it has failed before")]
    HasFailed,
}

impl From<InflateError> for io::Error {
    fn from(error: InflateError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}
