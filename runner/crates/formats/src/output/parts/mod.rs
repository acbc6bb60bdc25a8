//! Writes the parts, in three steps:
//!
//! 1. Each thread encodes its rows into units (`writer`).
//! 2. Units are put in order, and their text is gathered into chunks by part (`assembly`).
//! 3. Any thread compresses a chunk, and each part appends its chunks in order (`file`).
//!
//! A part's file is open only while a chunk is appended, so there may be any number of parts.

mod assembly;
mod file;
mod single;
mod writer;

use std::fs;
use std::path::Path;

use mrrun_core::error::{IoContext, Result};
use mrrun_core::heap;
use mrrun_core::work::{Sequencer, WorkerPool};
use mrrun_storage::report::Part;

use super::OutputPlan;
use assembly::Assembly;

pub use single::{FileKind, SingleFile};
pub use writer::PartWriter;

/// The plain values of a row group of Parquet. Larger ones compress little better.
const MAX_ROW_GROUP_BYTES: usize = 16 << 20;
/// A few units of text, which a thread fills and frees over and over.
const REUSED_TEXT_BYTES: usize = 4 << 20;
const MIN_ROW_GROUP_BYTES: usize = 1 << 20;

/// One of several tasks.
#[derive(Clone, Copy)]
pub struct TaskId {
    pub index: u32,
    pub count: u32,
}

/// All the parts of one output, which any number of threads write to.
pub struct Parts<'r> {
    plan: &'r OutputPlan,
    dir: &'r Path,
    pool: &'r WorkerPool,
    assembly: Sequencer<Assembly<'r>>,
    /// The most that a thread holds of a unit that has not ended.
    open_unit_bytes: usize,
    /// It gets every row too.
    exact_copy: Option<Box<Self>>,
}

impl<'r> Parts<'r> {
    /// `memory` is for text on its way to the disk: half for units that are ahead of their turn,
    /// a quarter for chunks that are filling up, and a quarter for the threads' open units.
    pub fn new(
        plan: &'r OutputPlan,
        dir: &'r Path,
        pool: &'r WorkerPool,
        mut memory: usize,
    ) -> Result<Self> {
        let mut exact_copy = None;
        if let Some(copy) = &plan.exact_copy {
            memory /= 2;
            exact_copy = Some(Box::new(Self::new(copy, dir, pool, memory)?));
        }
        // Each thread may be compressing a row group while the next one fills up.
        let row_group_bytes =
            (memory / (pool.threads() + 1)).clamp(MIN_ROW_GROUP_BYTES, MAX_ROW_GROUP_BYTES);
        let chunk_bytes = match plan.parquet {
            Some(_) => row_group_bytes,
            None => plan.compression.chunk_bytes(),
        };
        let open_unit_bytes = memory / 4 / pool.threads();
        heap::expect_reuse(match plan.parquet {
            Some(_) => chunk_bytes,
            None => REUSED_TEXT_BYTES.min(open_unit_bytes / 2),
        });
        let assembly = Assembly::new(plan, dir, chunk_bytes, memory / 4)?;
        Ok(Self {
            plan,
            dir,
            pool,
            assembly: Sequencer::new(assembly, memory / 2),
            open_unit_bytes,
            exact_copy,
        })
    }

    /// Leaves the other tasks' parts to them. Where there are folders, a task has all the parts of
    /// those that it gets.
    pub fn only(mut self, task: Option<TaskId>) -> Self {
        self.exact_copy = self.exact_copy.map(|copy| Box::new(copy.only(task)));
        if let Some(task) = task {
            self.assembly
                .with_consumer(|assembly| assembly.keep_only(task));
        }
        self
    }

    /// For one thread.
    pub fn writer(&self) -> PartWriter<'_, 'r> {
        PartWriter::new(self)
    }

    /// Ends every part. They are not yet synced.
    pub fn finish(&self) -> Result<Vec<Part>> {
        let last_chunks = self.assembly.with_consumer(Assembly::finish);
        self.pool
            .map(last_chunks, |chunk| chunk.write(self.plan, self.pool))?;
        let mut parts = self.assembly.with_consumer(|assembly| assembly.own_parts());
        for part in &mut parts {
            let path = self.dir.join(&part.path);
            part.bytes = fs::metadata(&path).during("read", &path)?.len();
        }
        if let Some(copy) = &self.exact_copy {
            parts.extend(copy.finish()?);
        }
        Ok(parts)
    }
}
