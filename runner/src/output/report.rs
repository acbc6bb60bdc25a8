//! `_report.json`. Every later release must read what this one writes: add fields with defaults, and change none.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{IoContext, Result};
use crate::store;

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
    /// The ETag of an object in a store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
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
        let (path, modified) = (file.path.to_string_lossy().into(), file.modified.to_string());
        Self { path, bytes: file.size, modified, version: file.version.clone() }
    }
}

impl Report {
    /// The report of an output folder, if it has one that mrrun wrote.
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        Ok(store::read(&dir.join(REPORT_FILE))?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Writes it, and `_SUCCESS`, into a local folder.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self).expect("a report is JSON") + "\n";
        let files = [(dir.join(REPORT_FILE), json.as_str()), (dir.join(SUCCESS_FILE), "")];
        files.iter().try_for_each(|(path, content)| std::fs::write(path, content).during("write", path))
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
