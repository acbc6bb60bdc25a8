//! How the engine gets rows from files, whatever is in them.
//!
//! A source cuts its files into *units*, such as blocks of text, which threads read side by side.
//! It hands out each unit as batches of columns, and can say where each record came from.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bumpalo::Bump;
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::headroom::Headroom;
use mrrun_core::work::{Ticket, WorkerPool};
use mrrun_expr::syntax::FieldPath;
use mrrun_storage::listing::InputFile;

use super::RequestedField;
use crate::output::TaskId;
use crate::parse::Parsed;

/// Reads files as batches of the columns that a job asked for.
pub trait Source: Send + Sync {
    /// Reads all of `scan.files` into `target`.
    fn scan(&self, scan: &Scan, target: &mut dyn ScanTarget) -> Result<()>;

    /// Offsets about `bytes` apart at which `file` can be cut, for tasks to read the ranges
    /// between them. Empty if it must be read whole.
    fn split_points(&self, file: &InputFile, bytes: u64) -> Result<Vec<u64>>;

    /// The text of the first records, for a preview.
    fn first_records(&self, files: &[InputFile], count: usize) -> Result<Vec<Vec<u8>>>;

    /// Reads `scan.files` only to learn whether they can be read. `Error::Damaged` says why not.
    fn verify(&self, scan: &Scan) -> Result<()> {
        self.scan(scan, &mut Discard)
    }

    /// `None` if each run must read its files for itself, as when that runs a job's own code.
    fn sharing(&self) -> Option<&dyn Sharing> {
        None
    }
}

/// Lets one scan stand for those of several sources.
pub trait Sharing {
    /// Equal for sources that read in the same way, whichever fields they are asked for.
    fn key(&self) -> &str;

    /// Equal for sources that also find the same records bad.
    fn verdict_key(&self) -> String;

    /// Equal for sources that find fault with the same files, in the same words.
    fn damage_key(&self) -> String;

    /// One for each of its columns.
    fn fields(&self) -> Vec<(&FieldPath, &RequestedField)>;

    /// A source for the fields of `all`, which have this one's key. It fails where one of them
    /// would make something else of a file alone.
    fn merge(&self, all: &[&dyn Sharing]) -> MergedSource;
}

pub struct MergedSource {
    pub source: Box<dyn Source>,
    /// For each source that was merged, where its columns are among this one's.
    pub columns: Vec<Vec<usize>>,
}

/// One reading of some files.
#[derive(Clone)]
pub struct Scan<'s> {
    pub files: &'s [InputFile],
    pub pool: &'s WorkerPool,
    /// The size of a unit that stays in a core's cache.
    pub block_bytes: usize,
    /// Each file ends after this many units. Only a preview sets it.
    pub max_units: u32,
    /// Counts the bytes that have been read.
    pub progress: Arc<AtomicU64>,
    /// Where the job's own code counts.
    pub counters: &'s PluginCounters,
    /// For what outgrows a thread's usual buffers.
    pub headroom: &'s Headroom,
    pub command_env: CommandEnv<'s>,
}

/// Where a job's commands run, and with how many processes.
#[derive(Clone, Copy)]
pub struct CommandEnv<'e> {
    /// The staged output folder, so that whatever a killed run leaves is cleared with it.
    pub dir: &'e Path,
    pub processes: usize,
    /// Set on a cluster, so that the splits of all tasks have numbers of their own.
    pub task: Option<TaskId>,
}

/// What one thread does to read its share of the units.
pub type ReadUnits<'r> = dyn Fn(&mut dyn BatchConsumer) -> Result<()> + Sync + 'r;

/// The engine's side of a scan.
pub trait ScanTarget: Send {
    /// Accounts for a unit whose `records` went to a command and not to a parser. Units come in
    /// order, and all before `read`, whose batches then stand for these records.
    fn forward(&mut self, unit: Unit, records: u64, summary: UnitSummary) -> Result<()>;

    /// Calls `read` on every thread, with that thread's consumer. A source does this once.
    fn read(&mut self, read: &ReadUnits) -> Result<()>;
}

/// Takes the units of one thread.
pub trait BatchConsumer {
    fn start_unit(&mut self, unit: Unit) -> Result<()>;

    fn add(&mut self, unit: Unit, batch: RecordBatch) -> Result<()>;

    /// After a summary that has a `failure`, the thread reads no more.
    fn end_unit(&mut self, unit: Unit, summary: UnitSummary) -> Result<()>;
}

/// Takes records, and does nothing with them.
struct Discard;

impl ScanTarget for Discard {
    fn forward(&mut self, _: Unit, _: u64, _: UnitSummary) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, read: &ReadUnits) -> Result<()> {
        read(self)
    }
}

impl BatchConsumer for Discard {
    fn start_unit(&mut self, _: Unit) -> Result<()> {
        mrrun_core::work::check_interrupt()
    }

    fn add(&mut self, _: Unit, _: RecordBatch) -> Result<()> {
        Ok(())
    }

    fn end_unit(&mut self, _: Unit, _: UnitSummary) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Unit<'u> {
    /// The file's number in the scan, and the unit's in the file.
    pub ticket: Ticket,
    /// The file that messages and `file_name()` name.
    pub file: &'u InputFile,
    pub ends_file: bool,
}

/// What is known of a unit only at its end.
#[derive(Default)]
pub struct UnitSummary<'u> {
    pub lines: u64,
    /// Blank lines, comments and headers.
    pub skipped: u64,
    /// Bad records that were in no batch.
    pub unreadable: Vec<BadRecord<'u>>,
    /// The line at which a plugin failed the run, and its message.
    pub failure: Option<(u64, String)>,
}

pub struct BadRecord<'r> {
    pub position: Position,
    pub text: &'r [u8],
    pub reason: String,
}

impl BadRecord<'_> {
    /// The most that keeping a bad record with this text takes, as JSON and in a message.
    pub fn peak_bytes(text: &[u8]) -> usize {
        /// Its places in several lists, and a usual reason.
        const FIXED_BYTES: usize = 500;
        let is_escaped = |byte: &&u8| matches!(byte, ..0x20 | b'"' | b'\\');
        let json_bytes = text.len() + 5 * text.iter().filter(is_escaped).count();
        if simdutf8::basic::from_utf8(text).is_ok() {
            return FIXED_BYTES + json_bytes + text.len();
        }
        // A byte may become a replacement character and two hex digits, each held twice.
        FIXED_BYTES + json_bytes + 9 * text.len()
    }
}

/// Where a record starts in its unit. Both numbers count from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub offset: usize,
    pub line: u64,
}

/// Some records of one unit, as columns.
pub struct RecordBatch<'a> {
    pub record_count: usize,
    pub parsed: Parsed<'a>,
    pub origins: &'a dyn RecordOrigins,
    /// Holds the columns, and is reset after the batch.
    pub arena: &'a Bump,
}

/// Tells where the records of a batch came from. Only bad records and `record()` need that, so a
/// source may work it out on demand.
pub trait RecordOrigins {
    /// Each record as the file has it.
    fn texts(&self) -> &[&[u8]];

    fn position(&self, record: usize) -> Position;

    /// The names that their file gives its columns, if it has a header.
    fn header(&self) -> &[String] {
        &[]
    }
}
