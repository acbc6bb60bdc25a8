//! What one phase leaves for the next.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use mrrun_core::error::Result;

use super::disk_run::DiskRun;
use crate::reduce::{Record, RecordArena, WORD_BYTES};

/// A batch takes at most this many from each run.
pub const BATCH_RECORDS: usize = 1024;

pub enum Run {
    /// In no order: records in memory are sorted only as they are merged.
    Memory(RecordArena),
    /// As `Memory`, where no key comes twice, here or in another run of this kind.
    Unique(RecordArena),
    /// In key order.
    Disk(DiskRun),
}

impl Run {
    pub fn in_memory(&self) -> Option<&RecordArena> {
        match self {
            Self::Memory(record_arena) | Self::Unique(record_arena) => Some(record_arena),
            Self::Disk(_) => None,
        }
    }

    pub fn into_memory(self) -> Option<RecordArena> {
        if let Self::Memory(record_arena) | Self::Unique(record_arena) = self {
            Some(record_arena)
        } else {
            None
        }
    }

    pub fn on_disk(&self) -> Option<&DiskRun> {
        if let Self::Disk(run) = self {
            Some(run)
        } else {
            None
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Memory(record_arena) | Self::Unique(record_arena) => {
                (WORD_BYTES * record_arena.words().len()) as u64
            }
            Self::Disk(run) => run.bytes(),
        }
    }
}

/// Records in which those of a group come together.
pub trait Batches {
    /// `None` at the end.
    fn next<'a>(&'a mut self, arena: &'a Bump) -> Result<Option<&'a [Record<'a>]>>;
}

/// Reads an arena of unique keys as it lies.
pub struct ArenaReader {
    record_arena: RecordArena,
    /// Of the next record, or the end of the words.
    offset: usize,
}

impl ArenaReader {
    pub fn new(record_arena: RecordArena) -> Self {
        Self {
            record_arena,
            offset: RecordArena::FIRST_OFFSET,
        }
    }

    pub fn into_arena(self) -> RecordArena {
        self.record_arena
    }
}

impl Batches for ArenaReader {
    fn next<'a>(&'a mut self, arena: &'a Bump) -> Result<Option<&'a [Record<'a>]>> {
        let words = self.record_arena.words();
        let mut records = ArenaVec::with_capacity_in(BATCH_RECORDS, arena);
        let mut offsets = Record::offsets(words, self.offset);
        records.extend(
            offsets
                .by_ref()
                .take(BATCH_RECORDS)
                .map(|offset| Record::at(words, offset)),
        );
        self.offset = offsets.next().unwrap_or(words.len());
        if records.is_empty() {
            return Ok(None);
        }
        Ok(Some(records.into_bump_slice()))
    }
}
