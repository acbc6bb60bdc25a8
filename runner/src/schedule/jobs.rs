//! The jobs that a command line names.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::error::{Error, Result};

/// A folder stands for every `*.toml` in it, in order of name.
pub fn job_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut found: Vec<PathBuf> =
            entries.map_err(|error| Error::Usage(format!("cannot list {}: {error}", path.display())))?;
        // Editors keep their locks under hidden names, and a plugin's crate has its job beside its manifest.
        let is_job = |name: &[u8]| name.ends_with(b".toml") && !name.starts_with(b".") && name != b"Cargo.toml";
        found.retain(|file| is_job(file.file_name().unwrap_or_default().as_bytes()) && !file.is_dir());
        if found.is_empty() {
            return Err(Error::Usage(format!("there is no *.toml job in {}", path.display())));
        }
        found.sort();
        files.append(&mut found);
    }
    Ok(files)
}
