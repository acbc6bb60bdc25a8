//! Accounts for every record, in input order: the counts, `_rejected.jsonl` and the bad-record budget.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, IoContext, Result};
use crate::input::{self, InputFile, Unreadable};
use crate::output::report::Records;
use crate::plan::Budget;
use crate::value::{excerpt, hex};
use crate::work::{Consumer, Ticket};

const MOST_SHOWN: usize = 3;

/// What became of one block's records.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// `read` is left for the ledger to add up.
    counts: Records,
    lines: u64,
    rejections: Vec<Rejection>,
    /// A line of the block, from 0, at which a plugin failed the run.
    pub failure: Option<(u64, String)>,
}

impl Entry {
    /// For a block whose `records` have all been handed out.
    pub fn new(records: &input::Records, accepted: u64, filtered: u64, mut bad: Vec<Unreadable>) -> Self {
        bad.sort_by_key(|bad| bad.offset);
        let mut line_of = records.line_numbers();
        let rejections = bad.iter().map(|bad| Rejection::new(line_of(bad.offset), &bad.reason, bad.text)).collect();
        let counts = Records { accepted, filtered, skipped: records.skipped, ..Records::default() };
        Self { counts, lines: records.lines, rejections, failure: None }
    }
}

/// Takes an entry for another ledger to `replay`, after its phase: 1 for a command's output, and otherwise 0.
pub type Post<'p> = &'p (dyn Fn(u8, &[u8]) -> Result<()> + Sync);

/// What becomes of bad records.
pub enum Bad<'b> {
    KeptIn(PathBuf),
    /// There may be none, as in a lookup table. This begins the message.
    Fatal(&'static str),
    /// Another ledger keeps them. Whatever fails the run here is a `BadRecords`, and is for that one to describe.
    Posted(Post<'b>),
}

#[derive(Serialize, Deserialize)]
struct Rejection {
    /// From 0, within the block.
    line: u64,
    /// A JSON object with all but the place, which only the ledger knows.
    json: String,
}

#[derive(Serialize, Deserialize)]
struct Details<'d> {
    reason: std::borrow::Cow<'d, str>,
    record: std::borrow::Cow<'d, str>,
    /// The exact bytes of a record that JSON cannot hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_hex: Option<String>,
}

impl Rejection {
    fn new(line: u64, reason: &str, record: &[u8]) -> Self {
        let text = simdutf8::basic::from_utf8(record);
        let shown = text.map_or_else(|_| String::from_utf8_lossy(record), Into::into);
        let details = Details { reason: reason.into(), record: shown, record_hex: text.is_err().then(|| hex(record)) };
        let mut json = Vec::with_capacity(record.len() * 5 / 4 + reason.len() + 32);
        serde_json::to_writer(&mut json, &details).expect("a vector takes any write");
        Self { line, json: String::from_utf8(json).expect("JSON is UTF-8") }
    }
}

pub struct Ledger<'l> {
    files: &'l [InputFile],
    budget: Budget,
    bad: Bad<'l>,
    writer: Option<BufWriter<File>>,
    counts: Records,
    /// The counts of a command's input, while the lines that it wrote are counted.
    given: Option<Records>,
    /// The current file, and its lines before the next block.
    path: OsString,
    lines: u64,
    /// The first bad records, as a message shows them.
    shown: String,
}

impl<'l> Ledger<'l> {
    pub fn new(files: &'l [InputFile], budget: Budget, bad: Bad<'l>) -> Self {
        Self {
            files,
            budget,
            bad,
            writer: None,
            counts: Records::default(),
            given: None,
            path: OsString::new(),
            lines: 0,
            shown: String::new(),
        }
    }

    /// Goes on with the lines that a command wrote for the records so far. Each output has one of `sources`.
    pub fn for_output(mut self, sources: &'l [InputFile]) -> Self {
        self.start_output();
        Self { files: sources, ..self }
    }

    fn start_output(&mut self) {
        (self.given, self.counts.accepted, self.path) = (Some(self.counts), 0, OsString::new());
    }

    /// Takes what another ledger posted.
    pub fn replay(&mut self, posted: &[u8]) -> Result<()> {
        let (is_output, path, entry): (bool, OsString, Entry) =
            serde_json::from_slice(posted).expect("it was written as JSON");
        if is_output && self.given.is_none() {
            self.start_output();
        }
        self.enter(path.as_ref(), entry)
    }

    fn over_budget(&self, summary: String) -> Error {
        if let Bad::Fatal(problem) = self.bad {
            return Error::Failed(format!("{problem}{}", self.shown));
        }
        let advice = "To go on, and keep bad records in _rejected.jsonl, allow some in the job:\n  [bad_records]\n  max = 100    # or a share, such as \"5%\"";
        Error::BadRecords(format!("{summary}; nothing was published{}\n{advice}", self.shown))
    }

    pub fn close(mut self) -> Result<Records> {
        // Nothing ties a command's lines to its records, so each line stands for one while any is left.
        if let Some(given) = self.given {
            let left = given.accepted.saturating_sub(self.counts.rejected - given.rejected);
            self.counts.accepted = self.counts.accepted.min(left);
            self.counts.filtered = left - self.counts.accepted;
        }
        let Records { accepted, filtered, rejected, .. } = self.counts;
        let read = accepted + filtered + rejected;
        if self.budget.is_exceeded(rejected, Some(read)) {
            return Err(
                self.over_budget(format!("{rejected} of {read} records are bad, and the job allows {}", self.budget))
            );
        }
        if let (Some(writer), Bad::KeptIn(path)) = (&mut self.writer, &self.bad) {
            writer.flush().during("write", path)?;
        }
        Ok(Records { read, ..self.counts })
    }

    fn keep(&mut self, start: &str, line: u64, rejection: &Rejection) -> Result<()> {
        let Bad::KeptIn(path) = &self.bad else { return Ok(()) };
        let writer = match &mut self.writer {
            Some(writer) => writer,
            empty => empty.insert(BufWriter::with_capacity(256 << 10, File::create(path).during("write", path)?)),
        };
        let mut digits = itoa::Buffer::new();
        let pieces = [start.as_bytes(), digits.format(line).as_bytes(), b",", &rejection.json.as_bytes()[1..], b"\n"];
        pieces.iter().try_for_each(|piece| writer.write_all(piece)).during("write", path)
    }
}

impl Consumer for Ledger<'_> {
    type Item = Entry;

    fn weight(entry: &Entry) -> usize {
        entry.rejections.iter().map(|rejection| rejection.json.capacity() + 48).sum::<usize>() + 100
    }

    fn consume(&mut self, ticket: Ticket, entry: Entry) -> Result<()> {
        let path = &self.files[ticket.source as usize].path;
        if let Bad::Posted(post) = self.bad {
            let json = serde_json::to_vec(&(self.given.is_some(), path.as_os_str(), &entry)).expect("it is plain data");
            post(self.given.is_some().into(), &json)?;
            return self.enter(path, entry).map_err(|error| Error::BadRecords(error.to_string()));
        }
        self.enter(path, entry)?;
        if let Some(writer) = self.writer.as_ref().filter(|_| ticket.index % 64 == 63) {
            crate::output::start_write_back(writer.get_ref());
        }
        Ok(())
    }
}

impl Ledger<'_> {
    fn enter(&mut self, path: &Path, entry: Entry) -> Result<()> {
        if self.path != path.as_os_str() {
            (self.path, self.lines) = (path.into(), 0);
        }
        let file = path.to_string_lossy();
        if let Some((line, error)) = entry.failure {
            return Err(Error::Failed(format!("{file}:{}: {error}", self.lines + line + 1)));
        }
        let start = entry
            .rejections
            .first()
            .map(|_| format!("{{\"file\":{},\"line\":", serde_json::Value::from(&*file)))
            .unwrap_or_default();
        for rejection in &entry.rejections {
            let line = self.lines + rejection.line + 1;
            if self.counts.rejected < MOST_SHOWN as u64 {
                let Details { reason, record, .. } =
                    serde_json::from_str(&rejection.json).expect("it was written as JSON");
                let (reason, record) = (excerpt(reason.as_bytes(), 500), excerpt(record.as_bytes(), 200));
                let _ = write!(self.shown, "\n  {file}:{line}: {reason}\n    | {record}");
            }
            self.counts.rejected += 1;
            if self.budget.is_exceeded(self.counts.rejected, None) {
                return Err(self.over_budget(match self.budget {
                    Budget::Count(0) => "a record is bad, and the job allows none".into(),
                    budget => format!("more than the {budget} records that the job allows are bad"),
                }));
            }
            self.keep(&start, line, rejection)?;
        }
        self.lines += entry.lines;
        self.counts.accepted += entry.counts.accepted;
        self.counts.filtered += entry.counts.filtered;
        self.counts.skipped += entry.counts.skipped;
        Ok(())
    }
}
