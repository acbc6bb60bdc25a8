//! What keeping track of files takes. A listing is refused before it takes more than a run has.

use std::path::{Path, PathBuf};

use mrrun_core::error::Error;

use super::InputFile;

const MIB: usize = 1 << 20;
/// What a run holds for each file, in its listing and its report, besides the path in each.
const FILE_BYTES: usize = 560;
/// What a run on one thread takes besides its files and its headroom, if it spills all the time.
pub const LEAST_RUN_BYTES: usize = 18 * MIB;

#[derive(Debug, thiserror::Error)]
#[error(
    "{}: keeping track of {files} files needs at least {} MiB of memory; raise --memory",
    place.display(),
    (bytes + LEAST_RUN_BYTES).div_ceil(MIB)
)]
struct TooManyFiles {
    place: PathBuf,
    files: usize,
    bytes: usize,
}

/// Some files, and the memory that they take.
#[derive(Clone, Copy, Default)]
pub struct FileCount {
    files: usize,
    pub bytes: usize,
}

impl FileCount {
    pub fn of<'f>(files: impl IntoIterator<Item = &'f InputFile>) -> Self {
        let mut count = Self::default();
        for file in files {
            count.add(file.path.as_os_str().len());
        }
        count
    }

    pub(super) fn add(&mut self, path_bytes: usize) {
        self.files += 1;
        self.bytes += FILE_BYTES + 2 * path_bytes;
    }

    /// `place` is where they are, or the last of them.
    pub fn check(self, memory: usize, place: &Path) -> Result<(), Error> {
        // A few files are no reason to refuse, however little is left.
        if self.bytes <= memory.saturating_sub(LEAST_RUN_BYTES).max(MIB) {
            return Ok(());
        }
        Err(Error::run(TooManyFiles {
            place: place.into(),
            files: self.files,
            bytes: self.bytes,
        }))
    }
}
