//! Lists, syncs and removes a local folder with all that is in it.

use std::collections::HashSet;
use std::fs::{self, File, FileType, Permissions};
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use mrrun_core::error::{IoContext, Result};

/// Each sync waits for the disk, so for more files one sync of the file system is quicker.
#[cfg(target_os = "linux")]
const MAX_SINGLE_SYNCS: usize = 100;

pub struct Entry {
    /// Relative to the folder that is walked.
    pub path: PathBuf,
    pub kind: FileType,
}

/// Shows `visit` each entry below `root`, a folder before what it holds, until it returns a value.
/// No link is followed.
pub fn walk<T>(
    root: &Path,
    mut visit: impl FnMut(&Entry) -> io::Result<Option<T>>,
) -> io::Result<Option<T>> {
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for found in fs::read_dir(root.join(&folder))? {
            let found = found?;
            let entry = Entry {
                path: folder.join(found.file_name()),
                kind: found.file_type()?,
            };
            if let Some(value) = visit(&entry)? {
                return Ok(Some(value));
            }
            if entry.kind.is_dir() {
                folders.push(entry.path);
            }
        }
    }
    Ok(None)
}

/// Removes `root` if it is there, even if it was made read-only.
pub fn remove(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            make_writable(root)?;
            fs::remove_dir_all(root)
        }
        removed => removed,
    }
}

/// Gets the right to empty `root` and each folder in it, or fails.
pub fn make_writable(root: &Path) -> io::Result<()> {
    make_folder_writable(root)?;
    walk(root, |entry| {
        if entry.kind.is_dir() {
            make_folder_writable(&root.join(&entry.path))?;
        }
        Ok(None::<()>)
    })?;
    Ok(())
}

fn make_folder_writable(path: &Path) -> io::Result<()> {
    if rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok() {
        return Ok(());
    }
    let folder = open_folder(path)?;
    let mode = folder.metadata()?.permissions().mode();
    folder.set_permissions(Permissions::from_mode(mode | 0o700))
}

/// Fails on a link.
pub fn open_folder(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW)
        .open(path)
}

pub fn sync(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| file.sync_all())
        .during("sync", path)
}

/// `paths` are relative to `root`.
pub fn sync_all(root: &Path, paths: &HashSet<&Path>) -> Result<()> {
    #[cfg(target_os = "linux")]
    if paths.len() > MAX_SINGLE_SYNCS {
        let folder = File::open(root).during("sync", root)?;
        return rustix::fs::syncfs(folder).during("sync", root);
    }
    for path in paths {
        if let Ok(file) = File::open(root.join(path)) {
            start_write_back(&file, None);
        }
    }
    paths.iter().try_for_each(|path| sync(&root.join(path)))
}

/// Has the kernel start writing a file to disk, so that the final sync is short.
/// `length` limits that to the file's start.
#[allow(unsafe_code)]
pub fn start_write_back(file: &File, length: Option<NonZeroU64>) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the call touches no memory.
    // The final sync reports any failure.
    unsafe {
        libc::sync_file_range(
            std::os::fd::AsRawFd::as_raw_fd(file),
            0,
            length.map_or(0, |length| length.get() as _),
            libc::SYNC_FILE_RANGE_WRITE,
        );
    }
}
