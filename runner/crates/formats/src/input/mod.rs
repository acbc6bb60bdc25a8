//! From files to blocks of whole records: decompressing, decoding and framing.

mod blank;
mod block;
mod blocks;
pub mod codec;
pub mod content;
mod copies;
mod decode;
mod feed;
mod file_range;
mod foreign;
mod framing;
mod line_ends;
mod local_file;
mod scan;
mod sharing;
mod speculative;
mod stray;
mod stream;
mod text_file;
mod text_source;
mod utf8;
mod walk;
mod window;

use encoding_rs::Encoding;
use mrrun_core::headroom::Headroom;

use text_file::cuts;

pub use block::{Block, BlockBuffers, Records, Unreadable};
pub use blocks::Blocks;
pub use copies::{is_start_of, take_copies, uncompressed_name};
pub use feed::{Feed, widen_pipe};
pub(crate) use local_file::LocalFile;
pub use scan::{
    BadRecord, BatchConsumer, CommandEnv, MergedSource, Position, ReadUnits, RecordBatch,
    RecordOrigins, Scan, ScanTarget, Sharing, Source, Unit, UnitSummary,
};
pub use sharing::{Recipe, ShareableSource};
pub use text_source::{RequestedField, TextSource};
pub use walk::RecordWalker;

/// How a job's files are read, whatever their format.
#[derive(Clone, Debug)]
pub struct ReadSettings {
    /// `None` passes any bytes through.
    pub encoding: Option<&'static Encoding>,
    pub skip_lines: u64,
    pub comments: Vec<String>,
    pub record_start: Option<regex::bytes::Regex>,
    pub keep_blank: bool,
    pub max_record: usize,
    /// For the output of a command or a job: NULs, byte-order marks and Ctrl-Z are data.
    pub is_verbatim: bool,
    /// For a preview: each file ends after this many blocks.
    pub most_blocks: u32,
    /// That of the run.
    pub headroom: Headroom,
}

impl Default for ReadSettings {
    fn default() -> Self {
        Self {
            encoding: Some(encoding_rs::UTF_8),
            skip_lines: 0,
            comments: Vec::new(),
            record_start: None,
            keep_blank: false,
            max_record: 16 << 20,
            is_verbatim: false,
            most_blocks: u32::MAX,
            headroom: Headroom::default(),
        }
    }
}

impl ReadSettings {
    /// Whether `skips` may hold for any of these.
    fn may_skip(&self, records: &[&[u8]], may_start_blank: bool) -> bool {
        // Most indented lines are told by their last byte.
        let may_end_blank = || records.iter().any(|record| blank::may_end_blank(record));
        !self.comments.is_empty() || (!self.keep_blank && may_start_blank && may_end_blank())
    }

    /// Whether a record is blank or a comment.
    #[inline]
    fn skips(&self, record: &[u8]) -> bool {
        (!self.keep_blank && blank::is_blank(record))
            || self
                .comments
                .iter()
                .any(|prefix| record.starts_with(prefix.as_bytes()))
    }
}
