//! What one phase leaves for the next.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use super::spill::DiskRun;
use crate::error::Result;
use crate::reduce::{Record, Store};

/// A batch takes at most this many from each run.
pub const BATCH_RECORDS: usize = 1024;

pub enum Run {
    /// In no order: records in memory are sorted only as they are merged.
    Memory(Store),
    /// As `Memory`, where no key comes twice, here or in another run of this kind.
    Unique(Store),
    /// In key order.
    Disk(DiskRun),
}

impl Run {
    pub fn store(&self) -> Option<&Store> {
        match self {
            Self::Memory(store) | Self::Unique(store) => Some(store),
            Self::Disk(_) => None,
        }
    }

    pub fn into_store(self) -> Option<Store> {
        if let Self::Memory(store) | Self::Unique(store) = self { Some(store) } else { None }
    }

    pub fn on_disk(&self) -> Option<&DiskRun> {
        if let Self::Disk(run) = self { Some(run) } else { None }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Memory(store) | Self::Unique(store) => 8 * store.words().len() as u64,
            Self::Disk(run) => run.bytes(),
        }
    }
}

/// Records in which those of a group come together.
pub trait Batches {
    /// `None` at the end.
    fn next<'a>(&'a mut self, arena: &'a Bump) -> Result<Option<&'a [Record<'a>]>>;
}

/// Reads a store of unique keys as it lies.
pub struct Scan {
    store: Store,
    offset: usize,
}

impl Scan {
    pub fn new(store: Store) -> Self {
        Self { store, offset: 1 }
    }
}

impl Batches for Scan {
    fn next<'a>(&'a mut self, arena: &'a Bump) -> Result<Option<&'a [Record<'a>]>> {
        let (words, mut records) = (self.store.words(), ArenaVec::with_capacity_in(BATCH_RECORDS, arena));
        let mut offsets = Record::offsets(words, self.offset);
        records.extend(offsets.by_ref().take(BATCH_RECORDS).map(|offset| Record::at(words, offset)));
        self.offset = offsets.next().unwrap_or(words.len());
        Ok(Some(records.into_bump_slice()).filter(|records| !records.is_empty()))
    }
}
