//! Publishes a folder in a store, which cannot swap one. `docs/s3.md` states the promise.
//!
//! A run uploads its files to a stage of its own beside the folder, then writes a manifest there. Up to that write
//! the folder is untouched. From then on the new output is safe, and whoever holds the lease installs it:
//! `_SUCCESS` goes first and comes back last, and every step can be repeated.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::lease::Lease;
use super::{LANES, Object, PART_BYTES, Store, in_parallel, lanes_for, without_markers};
use crate::error::{Error, IoContext, Result};
use crate::output::report::{REPORT_FILE, Report, SUCCESS_FILE};
use crate::output::{Failure, companion, foreign_file};
use crate::work::check_interrupt;

const MANIFEST_FILE: &str = "_manifest.json";
/// Few enough for one quick request.
const REMOVED_AT_ONCE: usize = 500;

/// Every later release must be able to install what this one committed.
#[derive(Serialize, Deserialize)]
struct Manifest {
    /// By name in the folder, where each file is in the run's stage.
    files: BTreeMap<String, PathBuf>,
    /// The files of the output that this one replaces.
    replaced: Vec<String>,
}

/// The right to replace one output folder. Dropping it discards what was staged and not committed.
pub struct Commit {
    store: Arc<dyn Store>,
    target: PathBuf,
    stage: PathBuf,
    /// By name, the files that others have put in the stage.
    adopted: Mutex<HashMap<String, PathBuf>>,
    /// Set while the stage may hold the only whole output.
    is_installing: Mutex<bool>,
    lease: Lease,
}

type Staged = HashMap<PathBuf, Object>;

impl Commit {
    /// Whether a run is at work on `target`, or one has failed or was killed there.
    pub fn has_traces(target: &Path) -> Result<bool> {
        let (store, start) = (super::of(target)?, companion(target, ""));
        let (folder, name) = (target.parent().unwrap_or(target), start.file_name().unwrap_or_default());
        Ok(!store.list(folder, &name.to_string_lossy(), true)?.objects.is_empty())
    }

    pub fn is_in_use(target: &Path) -> Result<bool> {
        Lease::is_held(&*super::of(target)?, target)
    }

    /// Takes the lease, and puts right what a killed run left.
    pub fn lock(target: &Path) -> Result<Self> {
        let store = super::of(target)?;
        let lease = Lease::take(store.clone(), target)?;
        let (stage, (adopted, is_installing)) = (companion(target, "stage").join(&lease.run), Default::default());
        let commit = Self { store, target: target.into(), stage, adopted, is_installing, lease };
        commit.recover()?;
        Ok(commit)
    }

    fn recover(&self) -> Result<()> {
        let stages = companion(&self.target, "stage");
        let left = self.staged(&stages)?;
        // Or those could be the files of a living run.
        self.lease.confirm()?;
        for path in left.keys().filter(|path| path.ends_with(MANIFEST_FILE)) {
            let (stage, json) = (path.parent().unwrap_or(path), super::read(path)?.unwrap_or_default());
            let manifest: Manifest = serde_json::from_slice(&json).during("read", path)?;
            // A run that had lost the lease may have written its manifest after its files were cleared.
            if manifest.files.values().all(|file| left.contains_key(&stage.join(file))) {
                Self::check_owned(&self.target, manifest.files.keys().chain(&manifest.replaced).map(String::as_str))?;
                self.install(&manifest, stage, &left)?;
            }
        }
        self.clear(left)
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Where the run's files wait. Other processes may upload into it.
    pub fn stage(&self) -> &Path {
        &self.stage
    }

    /// Has `file`, which is in the stage, published as `name`.
    pub fn adopt(&self, name: &str, file: &Path) {
        self.adopted.lock().insert(name.into(), file.strip_prefix(&self.stage).unwrap_or(file).into());
    }

    /// Refuses a folder that holds anything its own report does not list. Returns the names that it does list.
    pub fn check_replaceable(target: &Path) -> Result<Vec<String>> {
        if super::of(target)?.find(target)?.is_some_and(|found| found.size > 0) {
            let problem = "the output must be a folder, and this is a file".into();
            return Err(Error::UnsafeOutput { dir: target.into(), problem });
        }
        let report = Report::read(target)?;
        Self::check_owned(target, report.iter().flat_map(Report::files))
    }

    /// Returns those of `names` that the folder holds.
    fn check_owned<'n>(target: &Path, names: impl Iterator<Item = &'n str>) -> Result<Vec<String>> {
        let name = |object: &Object| object.path.strip_prefix(target).unwrap_or(&object.path).display().to_string();
        let (names, objects) = (HashSet::<&str>::from_iter(names), super::of(target)?.list(target, "", true)?.objects);
        let (own, others): (Vec<_>, _) = objects.into_iter().partition(|object| names.contains(&*name(object)));
        match without_markers(others)?.first() {
            Some(other) => Err(foreign_file(target, name(other).as_ref())),
            None => Ok(own.iter().map(name).collect()),
        }
    }

    /// Publishes the report's files. Those that were not adopted are in the local folder `dir`.
    pub fn publish(&self, dir: &Path, report: &Report) -> Result<()> {
        let adopted = std::mem::take(&mut *self.adopted.lock());
        let local: Vec<&str> = report.files().filter(|name| !adopted.contains_key(*name)).collect();
        let upload = |name: &&str| super::upload(&dir.join(name), &self.stage.join(name));
        // A large file fills the lanes with its own pieces.
        let is_large = |name: &&str| fs::metadata(dir.join(name)).is_ok_and(|found| found.len() > PART_BYTES);
        let (large, small): (Vec<&str>, Vec<_>) = local.into_iter().partition(is_large);
        in_parallel(lanes_for(PART_BYTES), &small, upload)?;
        large.iter().try_for_each(upload)?;

        let place = |name: &str| adopted.get(name).cloned().unwrap_or(name.into());
        let (files, staged) = (report.files().map(|name| (name.into(), place(name))), self.staged(&self.stage)?);
        let sizes = report.parts.iter().map(|part| Some(part.bytes)).chain(std::iter::repeat(None));
        for (name, size) in report.files().zip(sizes) {
            let found = staged.get(&self.stage.join(place(name)));
            if found.is_none_or(|found| size.is_some_and(|size| size != found.size)) {
                self.lease.confirm()?;
                return Err(Error::Failed(format!("{name} did not arrive whole in {}", self.stage.display())));
            }
        }
        let manifest = Manifest { files: files.collect(), replaced: Self::check_replaceable(&self.target)? };
        self.lease.confirm()?;
        check_interrupt()?;

        *self.is_installing.lock() = true;
        let json = serde_json::to_vec(&manifest).expect("a manifest is JSON");
        self.write(&self.stage.join(MANIFEST_FILE), &json)?;
        self.install(&manifest, &self.stage, &staged).map_err(|error| {
            Error::Store(format!("{error}; the new output is safe in the store, and the next run puts it in place"))
        })?;
        *self.is_installing.lock() = false;
        Ok(())
    }

    /// Every write is a copy from `stage`. A run that takes over clears that, so a stalled one can write no more.
    fn install(&self, manifest: &Manifest, stage: &Path, staged: &Staged) -> Result<()> {
        let copy = |name: &&str| match manifest.files.get(*name).and_then(|file| staged.get(&stage.join(file))) {
            Some(file) => self.store.copy(file, &self.target.join(name)),
            None => Err(Error::Failed(format!("{} has no {name}", stage.display()))),
        };
        let remove = |names: &[&str]| {
            self.lease.confirm()?;
            self.store.remove(&Vec::from_iter(names.iter().map(|name| self.target.join(name))))
        };
        remove(&[SUCCESS_FILE])?;
        let data = manifest.files.keys().map(String::as_str).filter(|name| ![REPORT_FILE, SUCCESS_FILE].contains(name));
        in_parallel(LANES, &Vec::from_iter(data), copy)?;
        let stale = manifest.replaced.iter().filter(|name| !manifest.files.contains_key(*name));
        Vec::from_iter(stale.map(String::as_str)).chunks(REMOVED_AT_ONCE).try_for_each(remove)?;
        copy(&REPORT_FILE)?;
        self.lease.confirm()?;
        copy(&SUCCESS_FILE)
    }

    fn staged(&self, folder: &Path) -> Result<Staged> {
        Ok(self.store.list(folder, "", true)?.objects.into_iter().map(|object| (object.path.clone(), object)).collect())
    }

    fn clear(&self, staged: Staged) -> Result<()> {
        let (manifests, files): (Vec<_>, Vec<_>) = staged.into_keys().partition(|path| path.ends_with(MANIFEST_FILE));
        self.store.remove(&manifests)?;
        self.store.remove(&files)
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        let piece = |range: std::ops::Range<u64>| Ok(content[range.start as usize..range.end as usize].to_vec());
        self.store.upload(path, content.len() as u64, &piece)
    }

    /// For `mrrun status`. The run has failed already, so a failure here adds nothing.
    pub fn note_failure(&self, error: &Error) {
        // Nor is a store that has just failed waited for again.
        if !matches!(error, Error::Store(_)) && self.lease.confirm().is_ok() {
            let _ = self.write(&companion(&self.target, "failed"), &Failure::json(error));
        }
    }

    pub fn forget_failure(&self) {
        let _ = self.store.remove(&[companion(&self.target, "failed")]);
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        // What cannot be cleared now is cleared by the next run.
        if !*self.is_installing.get_mut() {
            let _ = self.staged(&self.stage).and_then(|staged| self.clear(staged));
        }
    }
}
