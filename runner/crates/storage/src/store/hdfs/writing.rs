//! Writes the content of a new file.
//!
//! The NameNode gives a file its next block only when a DataNode has reported the last but one.
//! A writer of `hdfs-native` that is too early forgets its last block and cannot go on. So the file
//! is written again, with a pause before each block.

use std::path::Path;
use std::time::Duration;

use hdfs_native::WriteOptions;
use mrrun_core::error::Result;

use super::errors::{explain, explain_transfer, is_put_off};
use super::patience::pauses;
use super::{Hdfs, name_of};
use crate::store::{Content, PART_BYTES};

#[derive(Clone, Copy)]
struct Pace {
    block_bytes: u64,
    pause: Duration,
}

impl Hdfs {
    /// Makes a new file in a folder that is there. The umask narrows `mode`.
    pub fn create(&self, path: &Path, mode: u32, size: u64, content: Content) -> Result<()> {
        let mut written = self.write(path, mode, size, content, None)?;
        for pause in pauses() {
            if !written.as_ref().is_err_and(is_put_off) {
                break;
            }
            let block_bytes = self.block_bytes(path)?;
            self.remove(path)?;
            let pace = Pace { block_bytes, pause };
            written = self.write(path, mode, size, content, Some(pace))?;
        }
        written.map_err(|error| explain_transfer("write", path, error))
    }

    /// The inner error leaves an unfinished file at `path`.
    fn write(
        &self,
        path: &Path,
        mode: u32,
        size: u64,
        content: Content,
        pace: Option<Pace>,
    ) -> Result<hdfs_native::Result<()>> {
        let name = name_of(path);
        let options = WriteOptions::default()
            .permission(mode)
            .create_parent(false);
        let created = self.tell_name_node(|| self.client.create(&name, &options));
        let mut file = created.map_err(|error| explain("write", path, error))?;
        let mut start = 0;
        while start < size {
            let mut end = size.min(start + PART_BYTES);
            if let Some(Pace { block_bytes, pause }) = pace {
                if start % block_bytes == 0 {
                    self.ask(async { tokio::time::sleep(pause).await })?;
                }
                end = end.min((start + 1).next_multiple_of(block_bytes));
            }
            let piece = content(start..end)?;
            if let Err(error) = self.runtime.block_on(file.write_bytes(piece.into())) {
                return Ok(Err(error));
            }
            start = end;
        }
        Ok(self.runtime.block_on(file.close()))
    }

    fn block_bytes(&self, path: &Path) -> Result<u64> {
        let name = name_of(path);
        let answer = self.ask_name_node(|| self.client.get_file_info(&name))?;
        let found = answer.map_err(|error| explain("write", path, error))?;
        let stated = found.blocksize.filter(|&bytes| bytes > 0);
        Ok(stated.unwrap_or(PART_BYTES))
    }
}
