//! Code that a job brings: shared libraries and commands.

use std::path::{Path, PathBuf};

use crate::expr::Binder;
use crate::job::Section;

/// The libraries that one job has loaded.
#[derive(Default)]
pub struct Plugins {}

impl Plugins {
    /// Loads the job's `plugins`, and offers their functions to `binder`. `folder` is the job's.
    pub fn load(_root: &Section, _folder: &Path, _binder: &mut Binder) -> Self {
        Self::default()
    }

    /// The libraries and command scripts that the job's result depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}
