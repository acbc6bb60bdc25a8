//! Stages an output folder beside its place, and swaps it in whole.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use sha2::{Digest, Sha256};

use super::report::{Report, SUCCESS_FILE};
use crate::error::{Error, IoContext, Result};
use crate::store;
use crate::work::check_interrupt;

const MOST_FAILURE_CHARACTERS: usize = 2000;

/// The absolute path with its links resolved, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    if let Some(url) = store::tidy(path) {
        return url;
    }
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

/// Writes a file so that a reader sees all of the old one or all of the new.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    if store::is_remote(path) {
        return Err(Error::Usage("a page or a metrics file must have a local path, not a URL".into()));
    }
    // Such as /dev/stdout, which must stay what it is.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return fs::write(path, content).during("write", path);
    }
    let target = resolve(path);
    let folder = target.parent().unwrap_or(&target);
    let write = || {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        target.metadata().map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
        file.write_all(content)?;
        io::Result::Ok(file.persist(&target)?)
    };
    write().map(drop).during("write", path)
}

/// Why the last run for a folder published nothing. It is kept beside the folder.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Failure {
    pub time: String,
    pub message: String,
}

impl Failure {
    pub fn last(target: &Path) -> Option<Self> {
        serde_json::from_slice(&store::read(&companion(target, "failed")).ok()??).ok()
    }

    pub fn json(error: &Error) -> Vec<u8> {
        let message = error.to_string().chars().take(MOST_FAILURE_CHARACTERS).collect();
        serde_json::to_vec(&Self { time: format!("{:.0}", Timestamp::now()), message }).expect("a failure is JSON")
    }
}

/// The right to replace one local folder. Dropping it discards whatever was staged.
pub struct Swap {
    target: PathBuf,
    stage: PathBuf,
    /// How many folders above the target name something new, and so must be synced.
    new_levels: usize,
    _lock: Lock,
}

impl Swap {
    /// Whether a run is at work on `target`, or one has failed or was killed there.
    pub fn has_traces(target: &Path) -> bool {
        ["lock", "stage", "old", "failed"].iter().any(|role| companion(target, role).exists())
    }

    /// Asks the lock's holder and not the lock, which would turn away a run that started just then.
    pub fn is_in_use(target: &Path) -> bool {
        let holder =
            fs::read_to_string(companion(target, "lock")).ok().and_then(|text| text.trim().parse::<u32>().ok());
        let holder = holder.and_then(|id| Pid::from_raw(id.try_into().ok()?));
        holder.is_some_and(|holder| test_kill_process(holder) != Err(Errno::SRCH))
    }

    /// Takes the lock, and puts right what a killed run left. `target` is resolved.
    pub fn lock(target: &Path) -> Result<Self> {
        let unsafe_output = |problem: &str| Error::UnsafeOutput { dir: target.into(), problem: problem.into() };
        let parent = target.parent().ok_or_else(|| unsafe_output("the root folder cannot be replaced"))?;
        let new_levels = 1 + parent.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(parent).during("create", parent)?;
        let device = |folder: &Path| folder.metadata().ok().filter(Metadata::is_dir).map(|found| found.dev());
        if device(target).is_some_and(|own| Some(own) != device(parent)) {
            return Err(unsafe_output("a mount point cannot be replaced; publish to a folder inside it"));
        }
        let (_lock, stage) = (Lock::take(target)?, companion(target, "stage"));
        let swap = Self { _lock, target: target.into(), stage, new_levels };
        swap.recover()?;
        Ok(swap)
    }

    /// Makes the folder that the run writes into.
    pub fn open(&self) -> Result<()> {
        check_replaceable(&self.target)?;
        fs::create_dir(&self.stage).during("create", &self.stage)?;
        // Whoever could not read the old output cannot read the new one.
        if let Ok(old) = fs::metadata(&self.target) {
            let _ = std::os::unix::fs::chown(&self.stage, None, Some(old.gid()));
            let permissions = Permissions::from_mode(old.mode() | 0o700);
            fs::set_permissions(&self.stage, permissions).during("set the permissions of", &self.stage)?;
        }
        Ok(())
    }

    pub fn dir(&self) -> &Path {
        &self.stage
    }

    /// For `mrrun status`. The run has failed already, so a failure here adds nothing.
    pub fn note_failure(&self, error: &Error) {
        // On a full disk, this makes the room.
        let _ = self.recover();
        self.forget_failure();
        // The message may quote a record, so it is as private as the output.
        let mode = self.target.metadata().map_or(0o666, |output| output.mode() & 0o666);
        let file = File::options().write(true).create_new(true).mode(mode).open(companion(&self.target, "failed"));
        let _ = file.and_then(|mut file| file.write_all(&Failure::json(error)));
    }

    pub fn forget_failure(&self) {
        let _ = fs::remove_file(companion(&self.target, "failed"));
    }

    /// Completes a swap that was cut short, and clears what a killed run left.
    fn recover(&self) -> Result<()> {
        let old = companion(&self.target, "old");
        if old.exists() && !self.target.exists() {
            let whole = if self.stage.join(SUCCESS_FILE).exists() { &self.stage } else { &old };
            fs::rename(whole, &self.target).during("restore", &self.target)?;
        }
        self.remove_stage()?;
        if old.exists() {
            // Under its own name it must stay whole, as it may be restored.
            fs::rename(&old, &self.stage).during("remove", &old)?;
            self.remove_stage()?;
        }
        Ok(())
    }

    fn remove_stage(&self) -> Result<()> {
        // An old output that was made read-only.
        if self.stage.symlink_metadata().is_ok_and(|found| found.is_dir() && found.permissions().readonly()) {
            let _ = fs::set_permissions(&self.stage, Permissions::from_mode(0o700));
        }
        match fs::remove_dir_all(&self.stage) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.during("remove", &self.stage),
        }
    }

    /// Syncs the staged files, and swaps the folder in.
    pub fn publish(&self, report: &Report) -> Result<()> {
        sync_tree(&self.stage, &owned_paths(report))?;
        check_replaceable(&self.target)?;
        check_interrupt()?;
        self.swap().during("publish", &self.target)?;
        self.target.ancestors().skip(1).take(self.new_levels).try_for_each(sync)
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

impl Drop for Swap {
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
            let mut file = File::options()
                .create(true)
                .append(true)
                .custom_flags(libc::O_NOFOLLOW)
                .open(&path)
                .during("create", &path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(Error::Locked(target.into())),
                locked => locked.during("lock", &path)?,
            }
            // The holder before may have removed the file after it was opened here.
            let locked_inode = file.metadata().during("read", &path)?.ino();
            if path.metadata().is_ok_and(|named| named.ino() == locked_inode) {
                let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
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
pub fn check_replaceable(target: &Path) -> Result<()> {
    if target.exists() && !target.is_dir() {
        let problem = "the output must be a folder, and this is a file".into();
        return Err(Error::UnsafeOutput { dir: target.into(), problem });
    }
    let report = Report::read(target)?;
    let owned = report.as_ref().map(owned_paths).unwrap_or_default();
    let mut folders = Vec::from_iter(target.exists().then(PathBuf::new));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(target.join(&folder)).during("list", target)? {
            let entry = entry.during("list", target)?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type().during("list", target)?);
            if !owned.contains(path.as_path()) || kind.is_symlink() {
                return Err(foreign_file(target, &path));
            }
            folders.extend(kind.is_dir().then_some(path));
        }
    }
    Ok(())
}

pub fn foreign_file(target: &Path, name: &Path) -> Error {
    let advice = "move that, or choose another output folder";
    let problem = format!("it holds {}, which mrrun did not write; {advice}", name.display());
    Error::UnsafeOutput { dir: target.into(), problem }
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
