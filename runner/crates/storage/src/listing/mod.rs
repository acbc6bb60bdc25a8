//! Finds the files that a job's patterns name.

mod budget;
mod disk;
mod glob_walk;
mod hdfs;
mod objects;
mod overlap;
mod pattern;

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use jiff::Timestamp;
use mrrun_core::error::{Error, Result};
use sha2::{Digest, Sha256};

use crate::store::{self, Object};
use disk::{Disk, FolderCache};
use glob_walk::walk;

pub use budget::{FileCount, LEAST_RUN_BYTES};
pub use overlap::{OutputOverlapGuard, ResolvedPattern};
pub use pattern::Pattern;

/// The name of standard input, and of standard output.
pub const STANDARD: &str = "-";

/// How many patterns an error names.
const MOST_SHOWN: usize = 40;

#[derive(Clone, Debug)]
pub struct InputFile {
    pub path: PathBuf,
    /// `None` for a pipe, which is read until it ends.
    pub size: Option<u64>,
    pub modified: Timestamp,
    /// When a local file's content or attributes last changed, by the kernel's clock.
    pub changed: Option<Timestamp>,
    /// Device and inode, or for an object a hash of its path.
    pub identity: (u64, u64),
    /// Set for an object in a store.
    pub version: Option<String>,
    /// Set if only these bytes are to be read. Each end is one of the file's, or one of its `cuts`.
    pub range: Option<Range<u64>>,
    /// What `file_path()` gives in place of `path`, for the files that a test makes up.
    pub alias: Option<PathBuf>,
}

impl From<Object> for InputFile {
    fn from(object: Object) -> Self {
        let hash = Sha256::digest(object.path.as_os_str().as_bytes());
        let identity: [u64; 2] = bytemuck::pod_read_unaligned(&hash[..16]);
        Self {
            path: object.path,
            size: Some(object.size),
            modified: object.modified,
            changed: None,
            identity: identity.into(),
            version: Some(object.version),
            range: None,
            alias: None,
        }
    }
}

impl InputFile {
    pub fn new(path: PathBuf, metadata: &Metadata) -> Self {
        let modified = Timestamp::new(metadata.mtime(), metadata.mtime_nsec() as i32);
        Self {
            path,
            size: metadata.is_file().then_some(metadata.len()),
            modified: modified.unwrap_or_default(),
            changed: Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).ok(),
            identity: (metadata.dev(), metadata.ino()),
            version: None,
            range: None,
            alias: None,
        }
    }

    /// Differs once a local file was written to or swapped, whatever its size and time say.
    pub fn stamp(&self) -> Option<String> {
        let (_device, inode) = self.identity;
        self.changed
            .map(|changed| format!("{inode}:{}", changed.as_nanosecond()))
    }

    /// The file or object as it is now, if it is there.
    pub fn look_up(path: &Path) -> Result<Option<Self>> {
        if store::is_remote(path) {
            return Ok(store::of(path)?.find(path)?.map(Self::from));
        }
        Ok(fs::metadata(path)
            .ok()
            .map(|metadata| Self::new(path.into(), &metadata)))
    }

    fn standard_input() -> Self {
        Self {
            path: STANDARD.into(),
            size: None,
            modified: Timestamp::now(),
            changed: None,
            identity: (0, 0),
            version: None,
            range: None,
            alias: None,
        }
    }
}

#[derive(Default)]
pub struct Listing {
    /// In byte order of path, each file once.
    pub files: Vec<InputFile>,
    /// The patterns that matched nothing.
    pub unmatched: Vec<PathBuf>,
}

impl Listing {
    pub fn missing(&self) -> Option<Error> {
        if self.unmatched.is_empty() {
            return None;
        }
        let first = self.unmatched.iter().take(MOST_SHOWN);
        let mut shown: Vec<String> = first.map(|pattern| pattern.display().to_string()).collect();
        if self.unmatched.len() > MOST_SHOWN {
            shown.push(format!("{} more", self.unmatched.len() - MOST_SHOWN));
        }
        Some(Error::MissingInput(format!(
            "no file matches {}",
            shown.join(", ")
        )))
    }
}

/// All that the walk of one pattern came upon.
#[derive(Default)]
pub struct Matches {
    pub files: Vec<InputFile>,
    /// What was left of the pattern at each link and `..`, which may lead anywhere.
    pub detours: Vec<Pattern>,
    /// Links that lead nowhere, so that it is unknown what the pattern matches behind them.
    pub broken_links: Vec<PathBuf>,
}

pub fn broken_link(path: &Path) -> Error {
    let source = io::Error::new(ErrorKind::NotFound, "what it points to is not there");
    Error::Io {
        action: "follow the link",
        path: path.into(),
        source,
    }
}

pub fn list(patterns: &[Pattern]) -> Result<Listing> {
    Lister::default().list(patterns, None)
}

/// Lists patterns, and remembers the local folders that it has read.
#[derive(Default)]
pub struct Lister {
    cache: FolderCache,
    /// That of the run which will read the files, if one will.
    memory: Option<usize>,
}

impl Lister {
    /// Refuses a pattern that matches more local files than a run can keep track of in `memory`.
    pub fn within(memory: usize) -> Self {
        Self {
            cache: FolderCache::default(),
            memory: Some(memory),
        }
    }

    /// Has the next listing see the folders as they are by then.
    pub fn forget(&mut self) {
        self.cache = FolderCache::default();
    }

    /// Refuses patterns that could match the output of `guard`.
    pub fn list(
        &mut self,
        patterns: &[Pattern],
        guard: Option<&OutputOverlapGuard>,
    ) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut seen_patterns = HashSet::new();
        for pattern in patterns {
            if !seen_patterns.insert(&pattern.shown) {
                continue;
            }
            let files = self.files_of(pattern, guard)?;
            if files.is_empty() {
                listing.unmatched.push(tidy(&pattern.shown));
            }
            if listing.files.is_empty() {
                listing.files = files;
            } else {
                listing.files.extend(files);
            }
        }
        listing
            .files
            .sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        let mut seen_files = foldhash::HashSet::default();
        listing
            .files
            .retain(|file| seen_files.insert(file.identity));
        Ok(listing)
    }

    fn files_of(
        &mut self,
        pattern: &Pattern,
        guard: Option<&OutputOverlapGuard>,
    ) -> Result<Vec<InputFile>> {
        if pattern.base == Path::new(STANDARD) {
            return Ok(vec![InputFile::standard_input()]);
        }
        let check = |pattern: &Pattern| guard.map_or(Ok(()), |guard| guard.check(pattern));
        check(pattern)?;
        let Matches {
            files,
            detours,
            broken_links,
        } = self.matches(pattern)?;
        for detour in &detours {
            check(detour)?;
        }
        match broken_links.first() {
            Some(link) => Err(broken_link(link)),
            None => Ok(files),
        }
    }

    pub fn matches(&mut self, pattern: &Pattern) -> Result<Matches> {
        if store::is_remote(&pattern.base) {
            return Ok(Matches {
                files: objects::list(pattern)?,
                ..Matches::default()
            });
        }
        let base = tidy(&pattern.base);
        let mut disk = Disk {
            cache: &mut self.cache,
            base: &base,
            memory: self.memory,
            found: FileCount::default(),
            detours: Vec::new(),
            broken_links: Vec::new(),
        };
        let files = walk(&mut disk, base.clone(), &pattern.steps)?;
        Ok(Matches {
            files,
            detours: disk.detours,
            broken_links: disk.broken_links,
        })
    }
}

/// Drops `.`, and `folder/..` where the folder is no link.
pub fn tidy(path: &Path) -> PathBuf {
    if let Some(url) = store::tidy(path) {
        return url;
    }
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && is_named_folder(&tidy) {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

fn is_named_folder(path: &Path) -> bool {
    path.file_name().is_some() && path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
