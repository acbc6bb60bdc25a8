//! The local file system, as a tree that patterns walk.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mrrun_core::error::{IoContext, Result};
use mrrun_core::work::check_interrupt;

use super::glob_walk::{Entry, Tree};
use super::pattern::{Pattern, Step};
use super::{FileCount, InputFile};

/// The folders that have been read, because all of a job's dates often share one.
#[derive(Default)]
pub(super) struct FolderCache(HashMap<PathBuf, CachedFolder>);

struct CachedFolder {
    /// The inode and its time of change, which tell whether `names` still holds.
    version: (u64, i64, i64),
    /// In order, each between two slashes, so that one search for a text covers them all.
    names: Rc<[u8]>,
}

impl FolderCache {
    fn names(&mut self, folder: &Path) -> Result<Rc<[u8]>> {
        let metadata = fs::metadata(folder).during("list", folder)?;
        let version = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        if let Some(cached) = self.0.get(folder)
            && cached.version == version
        {
            return Ok(cached.names.clone());
        }
        // The empty names give the first slash and the last.
        let mut names = vec![Vec::new()];
        for entry in fs::read_dir(folder).during("list", folder)? {
            names.push(entry.during("list", folder)?.file_name().into_vec());
        }
        names.sort_unstable();
        names.push(Vec::new());
        let names: Rc<[u8]> = names.join(&b'/').into();
        self.0.insert(
            folder.into(),
            CachedFolder {
                version,
                names: names.clone(),
            },
        );
        Ok(names)
    }
}

/// Those of a cached folder's names that have `text` in them.
fn names_with<'n>(names: &'n [u8], text: &'n [u8]) -> impl Iterator<Item = &'n [u8]> {
    let finder = memchr::memmem::Finder::new(text);
    let mut position = 1;
    std::iter::from_fn(move || {
        let found = position + finder.find(names.get(position..)?)?;
        let start = memchr::memrchr(b'/', &names[..found])? + 1;
        let end = found + memchr::memchr(b'/', &names[found..])?;
        position = end + 1;
        Some(&names[start..end])
    })
}

/// The disk, for one walk.
pub(super) struct Disk<'d> {
    pub cache: &'d mut FolderCache,
    /// Where the pattern starts. Only there may a pipe or a device be the input.
    pub base: &'d Path,
    /// What the files may take.
    pub memory: Option<usize>,
    /// Those that end the pattern.
    pub found: FileCount,
    /// What was left of the pattern at each link and `..`, which may lead anywhere.
    pub detours: Vec<Pattern>,
    /// Links that lead nowhere, perhaps to a disk that is not mounted.
    pub broken_links: Vec<PathBuf>,
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The link on the way to `path`, which is absent, that leads nowhere.
fn broken_link_in(path: &Path) -> Option<&Path> {
    let last_present = path
        .ancestors()
        .find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let is_broken = last_present
        .metadata()
        .is_err_and(|error| is_absent(&error));
    is_broken.then_some(last_present)
}

impl Disk<'_> {
    fn entry(&mut self, path: PathBuf, later: &[Step]) -> Result<Option<Entry<InputFile>>> {
        check_interrupt()?;
        let mut found = fs::symlink_metadata(&path);
        let is_link = found.as_ref().is_ok_and(Metadata::is_symlink);
        if is_link || path.as_os_str().as_bytes().ends_with(b"/..") {
            self.detours.push(Pattern::starting_at(path.clone(), later));
            found = fs::metadata(&path);
        }
        let metadata = match found {
            Err(error) if is_absent(&error) => {
                self.broken_links
                    .extend(broken_link_in(&path).map(PathBuf::from));
                return Ok(None);
            }
            other => other.during("read", &path)?,
        };
        if metadata.is_dir() {
            let identity = Some((metadata.dev(), metadata.ino()));
            return Ok(Some(Entry::Folder { path, identity }));
        }
        let is_input = metadata.is_file() || (later.is_empty() && path == self.base);
        if is_input && later.is_empty() {
            self.found.add(path.as_os_str().len());
        }
        Ok(is_input.then(|| Entry::File(InputFile::new(path, &metadata))))
    }
}

impl Tree for Disk<'_> {
    type File = InputFile;

    fn find(&mut self, path: PathBuf, later: &[Step]) -> Result<Vec<Entry<InputFile>>> {
        Ok(Vec::from_iter(self.entry(path, later)?))
    }

    fn children(
        &mut self,
        folder: &Path,
        step: &Step,
        later: &[Step],
    ) -> Result<Vec<Entry<InputFile>>> {
        let names = self.cache.names(folder)?;
        let accepted = names_with(&names, step.fixed_text()).filter(|name| step.accepts(name));
        let accepted: Vec<_> = accepted.collect();
        if let Some(memory) = self.memory
            && later.is_empty()
        {
            let mut with_these = self.found;
            for name in &accepted {
                with_these.add(folder.as_os_str().len() + 1 + name.len());
            }
            with_these.check(memory, folder)?;
        }
        let mut children = Vec::with_capacity(accepted.len());
        for name in accepted {
            children.extend(self.entry(folder.join(OsStr::from_bytes(name)), later)?);
        }
        Ok(children)
    }
}
