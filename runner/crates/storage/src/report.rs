//! `_report.json`. Every later release must read what this one writes: add fields with defaults,
//! and change none.

mod flagged_rows;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Component, Path};

use mrrun_core::error::{Error, IoContext, Result};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::listing::InputFile;
use crate::store;

pub use flagged_rows::FlaggedRows;

pub const REPORT_FILE: &str = "_report.json";
pub const REJECTED_FILE: &str = "_rejected.jsonl";
pub const SUCCESS_FILE: &str = "_SUCCESS";
/// What the files of `Report::exact_copy` have in their names in place of `part`.
pub const EXACT_COPY_STEM: &str = "_rows";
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
    /// The time of the oldest record of a job with `dates.by`, if that is in this date's period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records_begin: Option<String>,
    pub records: RecordCounts,
    /// The records of each input, in the job's order, if its inputs have names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub records_by_input: Vec<InputRecords>,
    pub counters: Counters,
    pub inputs: Vec<Input>,
    /// Files that were matched and not read, because an input has their content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Input>,
    /// Files that were left out whole. They are not among the inputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<DamagedFile>,
    pub parts: Vec<Part>,
    /// The rows once more, for exports, if the format of the parts loses something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exact_copy: Vec<Part>,
    /// The conditions of `output.alert` that rows meet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alerts: Vec<FlaggedRows>,
    pub times: Times,
    pub spills: Spills,
    /// The files of the lookup tables.
    #[serde(default)]
    pub lookups: Vec<Input>,
    #[serde(default)]
    pub basis: Basis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

/// Which job file published which folder, so that no other job replaces it by mistake.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub job_file: String,
    pub dir: String,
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
pub struct RecordCounts {
    pub read: u64,
    pub accepted: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub skipped: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputRecords {
    pub name: String,
    pub records: RecordCounts,
}

impl std::ops::AddAssign for RecordCounts {
    fn add_assign(&mut self, more: Self) {
        self.read += more.read;
        self.accepted += more.accepted;
        self.filtered += more.filtered;
        self.rejected += more.rejected;
        self.skipped += more.skipped;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub path: String,
    /// The name of the job's input that matched the file, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// Null for a pipe.
    pub bytes: Option<u64>,
    pub modified: String,
    /// The ETag of an object in a store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// A local file's inode and time of change. Unlike `modified`, no program can set them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// Kept for dates, whose inputs are looked for again later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    /// In a job with `dates.by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
}

/// What a file has of one date's records. Hashes are XXH64 of a record's text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// Those that have a time, and the wrapping sum of their hashes.
    pub records: u64,
    pub digest: u64,
    /// Those that have none, and count against the date of a neighbour.
    pub untimed: u64,
    /// The whole file's first and last record with a time, by which it is known once it has grown
    /// or been corrected. The time is in Unix seconds.
    pub first_record: u64,
    pub first_time: i64,
    pub last_record: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DamagedFile {
    pub path: String,
    /// The name of the job's input that matched it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    pub problem: String,
    /// An object's ETag, or a local file's stamp. It differs once the file has been mended.
    pub version: Option<String>,
}

impl DamagedFile {
    pub fn new(file: &InputFile, input: Option<String>, problem: String) -> Self {
        Self {
            path: file.path.to_string_lossy().into(),
            input,
            problem,
            version: file.version.clone().or_else(|| file.stamp()),
        }
    }

    /// Whether `file` is this one, under any path, and still as it was.
    pub fn is_unchanged(&self, file: &InputFile) -> bool {
        match &file.version {
            Some(_) => file.version == self.version && file.path == Path::new(&self.path),
            None => file.stamp() == self.version,
        }
    }
}

/// Enough to know a file's content under another name, grown or compressed. Hashes are XXH64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The hash of the first `head_bytes` of the content, after decompression.
    pub head: String,
    pub head_bytes: u64,
    /// The hash of `windows` ranges spread over the stored bytes, from the first to the last.
    pub sample: String,
    pub windows: u32,
    pub is_compressed: bool,
}

/// Why a `_report.json` cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("the report is damaged, or mrrun did not write it ({0})")]
    Damaged(#[from] serde_json::Error),
    #[error("the report is damaged: it lists `{0}`, which is outside its folder")]
    StrayPart(String),
    #[error(
        "the report has format {0}, of a later release; this mrrun reads format {FORMAT}, so \
         upgrade it"
    )]
    LaterFormat(u32),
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

impl RecordCounts {
    pub fn named(self) -> [(&'static str, u64); 5] {
        let Self {
            read,
            accepted,
            filtered,
            rejected,
            skipped,
        } = self;
        [
            ("read", read),
            ("accepted", accepted),
            ("filtered", filtered),
            ("rejected", rejected),
            ("skipped", skipped),
        ]
    }
}

impl From<&InputFile> for Input {
    fn from(file: &InputFile) -> Self {
        Self {
            path: file.path.to_string_lossy().into(),
            input: None,
            bytes: file.size,
            modified: file.modified.to_string(),
            version: file.version.clone(),
            stamp: file.stamp(),
            fingerprint: None,
            share: None,
        }
    }
}

impl Report {
    /// The report of an output folder, if it has one. One that cannot be used is an error.
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(REPORT_FILE);
        let Some(json) = store::read(&path)? else {
            return Ok(None);
        };
        match Self::parse(&json) {
            Ok(report) => Ok(Some(report)),
            Err(problem) => Err(Error::Input {
                path,
                problem: problem.to_string(),
            }),
        }
    }

    /// As `read`, for a folder that a run may replace. Only the report tells which files there are
    /// mrrun's, so one that cannot be used makes the folder unsafe.
    pub fn read_before_replacing(dir: &Path) -> Result<Option<Self>> {
        let Some(json) = store::read(&dir.join(REPORT_FILE))? else {
            return Ok(None);
        };
        let advice = "the folder is left as it is, and is made anew if you move it away";
        Self::parse(&json)
            .map(Some)
            .map_err(|problem| Error::UnsafeOutput {
                dir: dir.into(),
                problem: format!("{REPORT_FILE}: {problem}; {advice}"),
            })
    }

    /// As `read_before_replacing`, but `inputs` and `counters` may be left empty. They can take
    /// much memory, and a run that has its own needs only to know what the folder holds.
    pub fn read_outline(dir: &Path) -> Result<Option<Self>> {
        match Self::parse_outline(&dir.join(REPORT_FILE)) {
            Some(outline) => Ok(Some(outline)),
            None => Self::read_before_replacing(dir),
        }
    }

    /// `None` unless the file is local, large and sound.
    fn parse_outline(path: &Path) -> Option<Self> {
        const LARGE_BYTES: u64 = 1 << 20;

        #[derive(Deserialize)]
        struct Outline {
            #[serde(rename = "inputs")]
            _inputs: IgnoredAny,
            #[serde(rename = "counters")]
            _counters: IgnoredAny,
            #[serde(flatten)]
            rest: serde_json::Map<String, serde_json::Value>,
        }

        if store::is_remote(path) || path.metadata().ok()?.len() < LARGE_BYTES {
            return None;
        }
        let file = BufReader::new(File::open(path).ok()?);
        let Outline { mut rest, .. } = serde_json::from_reader(file).ok()?;
        rest.insert("inputs".into(), serde_json::json!([]));
        rest.insert("counters".into(), serde_json::json!({}));
        Self::parse(&serde_json::to_vec(&rest).ok()?).ok()
    }

    fn parse(json: &[u8]) -> Result<Self, ReportError> {
        /// The one field that every format has.
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let parsed = serde_json::from_slice::<Self>(json);
        let format = match &parsed {
            Ok(report) => report.format,
            Err(_) => serde_json::from_slice::<Header>(json)?.format,
        };
        if format > FORMAT {
            return Err(ReportError::LaterFormat(format));
        }
        let report = parsed?;
        match report
            .parts
            .iter()
            .chain(&report.exact_copy)
            .find(|part| !is_inside_folder(&part.path))
        {
            Some(part) => Err(ReportError::StrayPart(part.path.clone())),
            None => Ok(report),
        }
    }

    /// Writes it, and `_SUCCESS`, into a local folder.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let path = dir.join(REPORT_FILE);
        self.write_json(&path).during("write", &path)?;
        let path = dir.join(SUCCESS_FILE);
        std::fs::write(&path, "").during("write", &path)
    }

    /// The text is never held whole, as it grows with the number of files.
    fn write_json(&self, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::with_capacity(64 << 10, File::create(path)?);
        serde_json::to_writer_pretty(&mut file, self)?;
        file.write_all(b"\n")?;
        file.flush()
    }

    /// The records of the input of this name.
    pub fn records_of(&self, name: &str) -> Option<RecordCounts> {
        let mut inputs = self.records_by_input.iter();
        Some(inputs.find(|input| input.name == name)?.records)
    }

    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// Every file of the folder, relative to it. The parts come first.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let rejected = (self.records.rejected > 0).then_some(REJECTED_FILE);
        self.parts
            .iter()
            .chain(&self.exact_copy)
            .map(|part| part.path.as_str())
            .chain(rejected)
            .chain([REPORT_FILE, SUCCESS_FILE])
    }
}

fn is_inside_folder(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_)))
}
