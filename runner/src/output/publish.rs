//! Stages an output folder beside its place, and swaps it in whole.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::report::{REPORT_FILE, Report, SUCCESS_FILE};
use crate::error::{Error, IoContext, Result};

/// The absolute path with its links resolved, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    path.canonicalize().unwrap_or_else(|_| {
        let mut resolved = path.parent().map(resolve).unwrap_or_default();
        match path.components().next_back() {
            Some(Component::ParentDir) => _ = resolved.pop(),
            last => resolved.extend(last),
        }
        // A link to a folder that is yet to be made.
        let is_dangling = resolved.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        match resolved.read_link().ok().filter(|_| is_dangling) {
            Some(target) => resolve(&resolved.with_file_name(target)),
            None => resolved.canonicalize().unwrap_or(resolved),
        }
    })
}

/// A hidden file beside `target`, which wildcards pass over.
pub fn companion(target: &Path, role: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default();
    let short = name.to_str().filter(|name| name.len() <= 200).map(String::from);
    target.with_file_name(format!(
        ".{}.mrrun-{role}",
        short.unwrap_or_else(|| crate::value::hex(&Sha256::digest(name.as_bytes())))
    ))
}

/// The right to replace one output folder. Dropping it discards whatever was staged.
pub struct Staging {
    target: PathBuf,
    stage: PathBuf,
    _lock: Lock,
}

impl Staging {
    /// `target` is resolved.
    pub fn begin(target: &Path) -> Result<Self> {
        let unsafe_output = |problem: &str| Error::UnsafeOutput { dir: target.into(), problem: problem.into() };
        let parent = target.parent().ok_or_else(|| unsafe_output("the root folder cannot be replaced"))?;
        fs::create_dir_all(parent).during("create", parent)?;
        let staging = Self { _lock: Lock::take(target)?, target: target.into(), stage: companion(target, "stage") };
        staging.recover()?;
        check_replaceable(target)?;
        fs::create_dir(&staging.stage).during("create", &staging.stage)?;
        // Whoever could not read the old output cannot read the new one.
        if let Ok(old) = fs::metadata(target) {
            let _ = std::os::unix::fs::chown(&staging.stage, None, Some(old.gid()));
            fs::set_permissions(&staging.stage, old.permissions()).during("set the permissions of", &staging.stage)?;
        }
        Ok(staging)
    }

    pub fn dir(&self) -> &Path {
        &self.stage
    }

    /// Completes a swap that was cut short, and clears what a killed run left.
    fn recover(&self) -> Result<()> {
        let old = companion(&self.target, "old");
        if old.exists() && !self.target.exists() {
            let whole = if self.stage.join(SUCCESS_FILE).exists() { &self.stage } else { &old };
            fs::rename(whole, &self.target).during("restore", &self.target)?;
        }
        [&old, &self.stage].into_iter().try_for_each(|leftover| match fs::remove_dir_all(leftover) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.during("remove", leftover),
        })
    }

    /// Adds the report and `_SUCCESS` to the staged files, syncs them, and swaps the folder in.
    pub fn publish(self, report: &Report) -> Result<()> {
        let json = serde_json::to_string_pretty(report).expect("a report is JSON") + "\n";
        for (name, content) in [(REPORT_FILE, json.as_str()), (SUCCESS_FILE, "")] {
            fs::write(self.stage.join(name), content).during("write", &self.stage.join(name))?;
        }
        sync_tree(&self.stage, &owned_paths(report))?;
        check_replaceable(&self.target)?;
        self.swap().during("publish", &self.target)?;
        sync(self.target.parent().unwrap_or(&self.target))
    }

    fn swap(&self) -> io::Result<()> {
        if !self.target.exists() {
            return fs::rename(&self.stage, &self.target);
        }
        match renameat_with(CWD, &self.stage, CWD, &self.target, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                fs::rename(&self.target, companion(&self.target, "old"))?;
                fs::rename(&self.stage, &self.target)
            }
            exchanged => Ok(exchanged?),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be cleared now is cleared, or reported, by the next run.
        let _ = self.recover();
    }
}

/// A kernel lock, which dies with the process.
struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    fn take(target: &Path) -> Result<Self> {
        let path = companion(target, "lock");
        loop {
            let file = File::options().create(true).append(true).open(&path).during("create", &path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(Error::Locked(target.into())),
                locked => locked.during("lock", &path)?,
            }
            // The holder before may have removed the file after it was opened here.
            let locked_inode = file.metadata().during("read", &path)?.ino();
            if path.metadata().is_ok_and(|named| named.ino() == locked_inode) {
                return Ok(Self { path, _file: file });
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The report's files and the folders that hold them, relative to the output folder.
fn owned_paths(report: &Report) -> HashSet<&Path> {
    report.files().flat_map(|file| Path::new(file).ancestors()).collect()
}

/// Refuses a folder that holds anything its own report does not list.
fn check_replaceable(target: &Path) -> Result<()> {
    let refuse = |problem: String| Err(Error::UnsafeOutput { dir: target.into(), problem });
    if target.exists() && !target.is_dir() {
        return refuse("the output must be a folder, and this is a file".into());
    }
    let report = Report::read(target);
    let owned = report.as_ref().map(owned_paths).unwrap_or_default();
    let mut folders = Vec::from_iter(target.exists().then(PathBuf::new));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(target.join(&folder)).during("list", target)? {
            let entry = entry.during("list", target)?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type().during("list", target)?);
            if !owned.contains(path.as_path()) || kind.is_symlink() {
                return refuse(format!(
                    "it holds {}, which mrrun did not write; move that, or choose another output folder",
                    path.display()
                ));
            }
            folders.extend(kind.is_dir().then_some(path));
        }
    }
    Ok(())
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).during("sync", path)
}

fn sync_tree(dir: &Path, paths: &HashSet<&Path>) -> Result<()> {
    // Each sync waits for the disk, so for many files one sync of the file system is quicker.
    #[cfg(target_os = "linux")]
    if paths.len() > 100 {
        return File::open(dir).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)).during("sync", dir);
    }
    let paths: Vec<PathBuf> = paths.iter().map(|path| dir.join(path)).collect();
    paths.iter().filter_map(|path| File::open(path).ok()).for_each(|file| start_write_back(&file));
    paths.iter().try_for_each(|path| sync(path))
}

/// Has the kernel start writing a file to disk, so that the final sync is short.
#[allow(unsafe_code)]
pub fn start_write_back(file: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the call touches no memory. The final sync reports any failure.
    unsafe {
        libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
}
