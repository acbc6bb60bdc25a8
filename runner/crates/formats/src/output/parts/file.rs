//! Compresses chunks, and appends them to their part's file in order.

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use mrrun_core::error::{IoContext, Result};
use mrrun_core::work::{Consumer, Sequencer, Ticket, WorkerPool};
use mrrun_storage::publish::{EarlySync, start_write_back};

use crate::output::OutputPlan;
use crate::output::compress::{Checksum, Packed};
use crate::output::error::WriteError;
use crate::parquet::MAGIC;
use crate::parquet::write::RowGroup;

/// How much of a part's end stays in the page cache.
const CACHED_BYTES: u64 = 256 << 20;
/// How often the rest is let go.
const UNCACHE_STEP: u64 = 32 << 20;
/// A part goes to the disk in whole steps of this size, as smaller writes slow a disk down.
const WRITE_BACK_STEP: u64 = 2 << 20;
/// A part that is larger than this is synced while it grows.
const EARLY_SYNC_BYTES: u64 = 8 << 20;
/// A smaller part is left to the final sync.
const WRITE_BACK_BYTES: u64 = 16 << 10;

/// Text of one part, which any thread may compress.
pub struct Chunk<'r> {
    pub file: Arc<Sequencer<PartFile<'r>>>,
    /// Its place in the part, from 0.
    pub index: u32,
    /// For Parquet, the blocks that come before those of `text`.
    pub filled: Vec<Vec<u8>>,
    pub text: Vec<u8>,
    pub is_last: bool,
}

impl Chunk<'_> {
    pub fn write(mut self, plan: &OutputPlan, pool: &WorkerPool) -> Result<()> {
        let mut row_group = None;
        if let Some(parquet) = &plan.parquet {
            let mut blocks = self.filled;
            blocks.push(std::mem::take(&mut self.text));
            if self.index == 0 {
                self.text.extend_from_slice(MAGIC);
            }
            row_group = parquet.write_row_group(&blocks, &mut self.text)?;
        }
        let encoder = plan.layout.format.encoder;
        let text = encoder.wrap_chunk(&plan.layout, self.text, self.index == 0);
        let text = text.map_err(WriteError::Compression)?;
        let packed = plan.compression.pack(text, self.index == 0, self.is_last);
        let packed = packed.map_err(WriteError::Compression)?;
        self.file.submit(
            pool,
            Ticket {
                source: 0,
                index: self.index,
            },
            false,
            (packed, row_group),
        )
    }
}

pub struct PartFile<'r> {
    plan: &'r OutputPlan,
    path: PathBuf,
    /// Of the text so far.
    checksum: Checksum,
    bytes: u64,
    /// For Parquet's footer.
    row_groups: Vec<RowGroup>,
    early_sync: EarlySync,
}

impl<'r> PartFile<'r> {
    pub fn new(plan: &'r OutputPlan, path: PathBuf) -> Self {
        Self {
            plan,
            path,
            checksum: Checksum::default(),
            bytes: 0,
            row_groups: Vec::new(),
            early_sync: EarlySync::default(),
        }
    }

    fn open(&self, is_new: bool) -> Result<File> {
        if is_new
            && self.plan.folder.is_some()
            && let Some(folder) = self.path.parent()
        {
            fs::create_dir_all(folder).during("create", folder)?;
        }
        // Where the file system ignores case, two folders could otherwise share a file.
        File::options()
            .append(true)
            .create_new(is_new)
            .open(&self.path)
            .during("write", &self.path)
    }
}

impl Consumer for PartFile<'_> {
    type Item = (Packed, Option<RowGroup>);

    /// A thread holds one chunk at a time, so there is nothing to limit.
    fn weight(_: &Self::Item) -> usize {
        0
    }

    fn consume(&mut self, ticket: Ticket, (mut chunk, row_group): Self::Item) -> Result<()> {
        if let Some(mut row_group) = row_group {
            row_group.offset = self.bytes.max(MAGIC.len() as u64);
            self.row_groups.push(row_group);
        }
        if let Some(parquet) = &self.plan.parquet
            && chunk.is_last
        {
            chunk.bytes.extend(parquet.footer(&self.row_groups));
        }
        self.plan.compression.seal(&mut self.checksum, &mut chunk);
        let mut file = self.open(ticket.index == 0)?;
        file.write_all(&chunk.bytes).during("write", &self.path)?;

        let before = self.bytes;
        self.bytes += chunk.bytes.len() as u64;
        if self.bytes / UNCACHE_STEP > before / UNCACHE_STEP {
            uncache_start(&file, self.bytes.saturating_sub(CACHED_BYTES));
        }
        let format = self.plan.layout.format;
        // What `finish` packs up is not what will stay on the disk.
        let is_final = !format.is_container || self.plan.parquet.is_some() || format.is_sequence();
        let whole_steps = self.bytes / WRITE_BACK_STEP * WRITE_BACK_STEP;
        if is_final && chunk.is_last && self.bytes >= WRITE_BACK_BYTES {
            start_write_back(&file, None);
        } else if is_final && whole_steps > before {
            start_write_back(&file, NonZeroU64::new(whole_steps));
            if self.bytes > EARLY_SYNC_BYTES && !chunk.is_last {
                self.early_sync.start(file).during("write", &self.path)?;
            }
        }
        if chunk.is_last {
            self.early_sync.finish().during("write", &self.path)?;
            format
                .encoder
                .finish(&self.path)
                .during("write", &self.path)?;
        }
        Ok(())
    }
}

/// Lets a large part reuse its own cache pages, which is quicker than getting new ones and evicts
/// no input.
fn uncache_start(file: &File, bytes: u64) {
    if let Some(length) = NonZeroU64::new(bytes) {
        // Only advice: pages that are not yet on the disk stay.
        let _ = rustix::fs::fadvise(file, 0, Some(length), rustix::fs::Advice::DontNeed);
    }
}
