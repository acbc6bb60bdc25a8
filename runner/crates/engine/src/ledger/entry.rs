//! What became of the records of one unit. Any thread makes an entry; only the ledger, which gets
//! them in order, knows their lines in the file.

use std::borrow::Cow;
use std::ffi::OsString;

use mrrun_core::value::hex;
use mrrun_formats::input::{BadRecord, Position, UnitSummary};
use mrrun_storage::listing::InputFile;
use mrrun_storage::report::RecordCounts;
use serde::{Deserialize, Serialize};

/// What the allocator adds to each allocation, on average.
const ALLOCATION_BYTES: usize = 16;

/// A stretch of a run's entries. Sections come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LedgerSection {
    pub input: usize,
    /// If not, the records went to a command, whose output is the next section.
    pub is_parsed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub section: LedgerSection,
    pub(super) path: OsString,
    /// The ledger fills in `read` and `rejected`.
    pub counts: RecordCounts,
    pub(super) lines: u64,
    /// In input order, once the entry is closed.
    pub(super) rejections: Vec<Rejection>,
    /// What they hold.
    #[serde(skip)]
    rejection_bytes: usize,
    /// The line of the unit, from 0, at which a plugin failed the run, and its message.
    pub(super) failure: Option<(u64, String)>,
}

impl Entry {
    pub fn new(section: LedgerSection, file: &InputFile) -> Self {
        Self {
            section,
            path: file.path.clone().into(),
            counts: RecordCounts::default(),
            lines: 0,
            rejections: Vec::new(),
            rejection_bytes: 0,
            failure: None,
        }
    }

    pub fn reject(&mut self, rejection: Rejection) {
        self.rejection_bytes += rejection.size();
        self.rejections.push(rejection);
    }

    /// For a unit whose records went to a command.
    pub fn forwarded(
        section: LedgerSection,
        file: &InputFile,
        records: u64,
        summary: UnitSummary,
    ) -> Self {
        let mut entry = Self::new(section, file);
        entry.counts.accepted = records;
        entry.close(summary, "");
        entry
    }

    pub fn reject_all(&mut self, rejections: &[Rejection]) {
        for rejection in rejections {
            self.reject(rejection.clone());
        }
    }

    pub fn fail_at(&mut self, line: u64, message: String) {
        self.failure = Some((line, message));
    }

    pub fn close(&mut self, summary: UnitSummary, reason_prefix: &str) {
        for record in summary.unreadable {
            self.reject(Rejection::of_unreadable(record, reason_prefix));
        }
        self.sort();
        self.lines = summary.lines;
        self.counts.skipped = summary.skipped;
        self.failure = summary.failure;
    }

    /// Puts the bad records in input order.
    pub fn sort(&mut self) {
        self.rejections.sort_by_key(|rejection| rejection.offset);
    }

    /// Has its lines count from so many before the start of its unit.
    pub fn move_down(&mut self, lines: u64) {
        for rejection in &mut self.rejections {
            rejection.move_down(lines);
        }
        if let Some((line, _)) = &mut self.failure {
            *line += lines;
        }
    }

    /// Says how far below this entry the next one of the file starts.
    pub fn set_lines(&mut self, lines: u64) {
        self.lines = lines;
    }

    /// About how much memory the entry holds.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.path.len() + self.rejection_bytes
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rejection {
    /// Within the unit.
    pub offset: usize,
    /// From 0, within the unit.
    pub(super) line: u64,
    /// The record's `Details`. They are formatted here so that all threads share that work.
    pub(super) json: String,
}

/// A line of `_rejected.jsonl`, less the file and the line number.
#[derive(Serialize, Deserialize)]
pub(super) struct Details<'d> {
    pub reason: Cow<'d, str>,
    pub record: Cow<'d, str>,
    /// The exact bytes of a record that JSON cannot hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_hex: Option<String>,
}

impl Rejection {
    pub fn new(position: Position, reason_prefix: &str, mut reason: String, record: &[u8]) -> Self {
        reason.insert_str(0, reason_prefix);
        // Quotes and escapes make JSON a little longer than its text.
        let mut json = Vec::with_capacity(record.len() * 5 / 4 + reason.len() + 32);
        let details = match simdutf8::basic::from_utf8(record) {
            Ok(text) => Details {
                reason: reason.into(),
                record: text.into(),
                record_hex: None,
            },
            Err(_) => Details {
                reason: reason.into(),
                record: String::from_utf8_lossy(record),
                record_hex: Some(hex(record)),
            },
        };
        serde_json::to_writer(&mut json, &details).expect("a vector takes any write");
        let json = String::from_utf8(json).expect("JSON is UTF-8");
        Self {
            offset: position.offset,
            line: position.line,
            json,
        }
    }

    pub fn of_unreadable(record: BadRecord, reason_prefix: &str) -> Self {
        Self::new(record.position, reason_prefix, record.reason, record.text)
    }

    pub fn move_down(&mut self, lines: u64) {
        self.line += lines;
    }

    pub fn size(&self) -> usize {
        // The list that it is in doubles as it grows, and is sorted.
        2 * size_of::<Self>() + ALLOCATION_BYTES + self.json.capacity()
    }

    /// The most that making and reporting it takes.
    pub fn peak_bytes(reason: &str, record: &[u8]) -> usize {
        reason.len() + BadRecord::peak_bytes(record)
    }

    pub(super) fn details(&self) -> Details<'_> {
        serde_json::from_str(&self.json).expect("it was written as JSON")
    }
}
