//! The right to replace one output, be it a local folder or one in a store.

use std::fs;
use std::path::Path;

use super::scratch::Scratch;
use crate::engine::Resources;
use crate::error::{Error, IoContext, Result};
use crate::output::report::Report;
use crate::output::{self, Swap};
use crate::store::{Commit, is_remote};

/// Dropping it discards whatever was staged.
pub enum Staging {
    Local(Swap),
    /// What this process writes waits in a local folder.
    Remote(Box<Commit>, Scratch),
}

/// Refuses an output that holds anything its own report does not list.
pub fn check_replaceable(target: &Path) -> Result<()> {
    if is_remote(target) { Commit::check_replaceable(target).map(drop) } else { output::check_replaceable(target) }
}

impl Staging {
    /// Whether a run is at work on `target`, or one has failed or was killed there.
    pub fn has_traces(target: &Path) -> Result<bool> {
        if is_remote(target) { Commit::has_traces(target) } else { Ok(Swap::has_traces(target)) }
    }

    pub fn is_in_use(target: &Path) -> Result<bool> {
        if is_remote(target) { Commit::is_in_use(target) } else { Ok(Swap::is_in_use(target)) }
    }

    /// Shuts other runs out, and puts right what a killed run left.
    pub fn lock(target: &Path, resources: &Resources) -> Result<Self> {
        Ok(match is_remote(target) {
            true => Self::Remote(Commit::lock(target)?.into(), Scratch::new(resources)?),
            false => Self::Local(Swap::lock(target)?),
        })
    }

    /// Comes before any work, so that an output that cannot be replaced costs none.
    pub fn open(&self) -> Result<()> {
        match self {
            Self::Local(swap) => swap.open(),
            Self::Remote(commit, _) => check_replaceable(commit.target()),
        }
    }

    /// The local folder that this process writes into.
    pub fn dir(&self) -> &Path {
        match self {
            Self::Local(swap) => swap.dir(),
            Self::Remote(_, scratch) => scratch.dir(),
        }
    }

    /// Where other machines write. In a store, what is not adopted goes with the stage.
    pub fn shared_dir(&self) -> &Path {
        match self {
            Self::Local(swap) => swap.dir(),
            Self::Remote(commit, _) => commit.stage(),
        }
    }

    /// Has `file`, which is under `shared_dir`, published as `name`.
    pub fn adopt(&self, name: &str, file: &Path) -> Result<()> {
        if let Self::Remote(commit, _) = self {
            commit.adopt(name, file);
            return Ok(());
        }
        let place = self.dir().join(name);
        place.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(file, &place)).during("move", file)
    }

    /// Adds the report and `_SUCCESS` to the staged files, and puts them all in place.
    pub fn publish(&self, report: &Report) -> Result<()> {
        report.write(self.dir())?;
        match self {
            Self::Local(swap) => swap.publish(report),
            Self::Remote(commit, scratch) => commit.publish(scratch.dir(), report),
        }
    }

    /// For `mrrun status`.
    pub fn note_failure(&self, error: &Error) {
        match self {
            Self::Local(swap) => swap.note_failure(error),
            Self::Remote(commit, _) => commit.note_failure(error),
        }
    }

    pub fn forget_failure(&self) {
        match self {
            Self::Local(swap) => swap.forget_failure(),
            Self::Remote(commit, _) => commit.forget_failure(),
        }
    }
}
