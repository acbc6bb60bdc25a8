//! Replaces an output folder as a whole: lock it, check whose it is, stage the files, commit.
//!
//! A kind of place implements [`Publisher`] and [`Transaction`], and is picked in [`publisher`].
//! The rules on what may be replaced are in `guards`, and are the same for every kind.

mod access;
mod bucket;
mod disk;
mod early_sync;
mod guards;
mod hdfs;
mod lock;
mod tree;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use access::Access;
use jiff::Timestamp;
use mrrun_core::error::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::paths::companion;
use crate::report::Report;
use crate::store;

pub use early_sync::EarlySync;
pub use guards::{JobIdentity, check_not_emptied, check_owner};
pub(crate) use hdfs::is_between_renames;
pub use lock::Lock;
pub use tree::start_write_back;

const MAX_FAILURE_CHARACTERS: usize = 2000;

/// One output folder, wherever it is. Only `lock` changes anything.
pub trait Publisher {
    /// The folder, with its links resolved.
    fn target(&self) -> &Path;

    /// Whether a run is at work on the folder, or one has failed or was killed there.
    fn has_traces(&self) -> Result<bool>;

    /// Whether a run is at work on the folder.
    fn is_in_use(&self) -> Result<bool>;

    /// Whether a file stands where the folder should be.
    fn is_file(&self) -> Result<bool>;

    /// Anything in the folder that is not in `owned`. Both are relative to the folder.
    fn find_foreign(&self, owned: &HashSet<&Path>) -> Result<Option<PathBuf>>;

    /// Shuts other runs out, and puts right what a killed run left.
    fn lock(&self) -> Result<Box<dyn Transaction>>;

    /// Refuses a folder that holds anything its own report does not list, and returns the outline
    /// of that report.
    fn check_ownership(&self) -> Result<Option<Report>> {
        if self.is_file()? {
            return Err(unsafe_output(
                self.target(),
                "the output must be a folder, and this is a file",
            ));
        }
        let report = Report::read_outline(self.target())?;
        self.check_holds_only(&mut report.iter().flat_map(Report::files))?;
        Ok(report)
    }

    /// Refuses a folder that holds anything but these files.
    fn check_holds_only(&self, files: &mut dyn Iterator<Item = &str>) -> Result<()> {
        let Some(foreign) = self.find_foreign(&with_folders(files))? else {
            return Ok(());
        };
        let problem = format!(
            "it holds {}, which mrrun did not write; move that, or choose another output folder",
            foreign.display()
        );
        Err(unsafe_output(self.target(), &problem))
    }
}

/// The right to replace one output folder. Dropping it discards what was staged and not committed.
pub trait Transaction: Send + Sync {
    /// Makes the stage ready for files. `neighbours` are folders of the same job, nearest first:
    /// a new folder is kept as private as the first of them that is there.
    fn stage(&self, neighbours: &mut dyn Iterator<Item = PathBuf>) -> Result<()>;

    /// Where the run's files wait. Other machines may write in it.
    fn stage_dir(&self) -> &Path;

    /// Has `file`, which is in the stage, published as `name`.
    fn adopt(&self, name: &str, file: &Path) -> Result<()>;

    /// Puts the report's files in place. Those that were not adopted are in the local `dir`.
    /// The folder's ownership is checked once more, as late as can be.
    fn commit(&self, dir: &Path, report: &Report) -> Result<()>;

    /// For `mrrun status`. The run has failed already, so a failure here adds nothing.
    fn note_failure(&self, error: &Error);

    fn forget_failure(&self);
}

/// `target` is resolved.
pub fn publisher(target: &Path) -> Box<dyn Publisher> {
    if store::is_hdfs(target) {
        Box::new(hdfs::HdfsFolder::new(target))
    } else if store::is_remote(target) {
        Box::new(bucket::Bucket::new(target))
    } else {
        Box::new(disk::Disk::new(target))
    }
}

/// Why the last run for a folder published nothing. It is kept beside the folder.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub time: String,
    pub message: String,
}

impl Failure {
    pub fn last(target: &Path) -> Option<Self> {
        let json = store::read(&companion(target, "failed")).ok()??;
        serde_json::from_slice(&json).ok()
    }

    pub fn json(error: &Error) -> Vec<u8> {
        let failure = Self {
            time: format!("{:.0}", Timestamp::now()),
            message: error
                .to_string()
                .chars()
                .take(MAX_FAILURE_CHARACTERS)
                .collect(),
        };
        serde_json::to_vec(&failure).expect("a failure is JSON")
    }
}

/// These files and the folders that hold them. The empty path is the output folder itself.
fn with_folders<'f>(files: impl Iterator<Item = &'f str>) -> HashSet<&'f Path> {
    files.flat_map(|file| Path::new(file).ancestors()).collect()
}

fn unsafe_output(target: &Path, problem: &str) -> Error {
    Error::UnsafeOutput {
        dir: target.into(),
        problem: problem.into(),
    }
}
