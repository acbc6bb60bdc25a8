//! `_report.json`. Every later release must read what this one writes: add fields with defaults, and change none.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub const REPORT_FILE: &str = "_report.json";
pub const REJECTED_FILE: &str = "_rejected.jsonl";
pub const SUCCESS_FILE: &str = "_SUCCESS";
pub const FORMAT: u32 = 1;
/// The group of the counters that Hadoop has too.
pub const FRAMEWORK: &str = "Map-Reduce Framework";

/// By group, then name. The numbers keep all their digits.
pub type Counters = BTreeMap<String, BTreeMap<String, serde_json::Number>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub job: String,
    /// The date that a dated job ran for.
    pub date: Option<String>,
    pub records: Records,
    pub counters: Counters,
    pub inputs: Vec<Input>,
    pub parts: Vec<Part>,
    pub times: Times,
    pub spills: Spills,
    /// The files of the lookup tables.
    #[serde(default)]
    pub lookups: Vec<Input>,
    #[serde(default)]
    pub basis: Basis,
}

/// What a result depends on, besides the files that were read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Basis {
    /// The SHA-256 of the job's keys and values.
    pub job: String,
    pub parameters: BTreeMap<String, String>,
    /// The SHA-256 of each plugin and command script.
    pub code: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Records {
    pub read: u64,
    pub accepted: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub skipped: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub path: String,
    /// Null for a pipe.
    pub bytes: Option<u64>,
    pub modified: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// Relative to the output folder.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Times {
    pub started: String,
    /// Until the parts were written; the final sync is not included.
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spills {
    pub runs: u64,
    pub bytes: u64,
}

impl Records {
    pub fn named(self) -> [(&'static str, u64); 5] {
        let Self { read, accepted, filtered, rejected, skipped } = self;
        [("read", read), ("accepted", accepted), ("filtered", filtered), ("rejected", rejected), ("skipped", skipped)]
    }
}

impl From<&crate::input::InputFile> for Input {
    fn from(file: &crate::input::InputFile) -> Self {
        Self { path: file.path.to_string_lossy().into(), bytes: file.size, modified: file.modified.to_string() }
    }
}

impl Report {
    /// The report of an output folder, if it has one that mrrun wrote.
    pub fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(dir.join(REPORT_FILE)).ok()?).ok()
    }

    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// Every file of the folder, relative to it. The parts come first.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let rejected = (self.records.rejected > 0).then_some(REJECTED_FILE);
        self.parts.iter().map(|part| part.path.as_str()).chain(rejected).chain([REPORT_FILE, SUCCESS_FILE])
    }
}
