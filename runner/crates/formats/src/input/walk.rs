//! The loop from blocks to batches of records, for everything that reads text.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::headroom::Reservation;
use mrrun_storage::listing::InputFile;

use super::blocks::BlockReader;
use super::scan::{BadRecord, Position, Unit, UnitSummary};
use super::{Block, BlockBuffers, Blocks, ReadSettings, Records};

/// The first batch is short, because nothing is known yet of how much a record grows.
const FIRST_BATCH_RECORDS: usize = 16;
const MAX_BATCH_RECORDS: usize = 2048;
/// Where records grow into many rows, batches get shorter, so that each takes about this much.
const BATCH_BYTES: usize = 1 << 20;
/// Batches stay this long while there is memory to spare. In a job with thousands of expressions
/// each record takes much, and shorter batches would spend all their time on getting started.
const SHORT_BATCH_RECORDS: usize = 64;
/// So much of a block, and of its bad records, is part of a thread's own share of the memory.
pub(super) const USUAL_BYTES: usize = 1 << 20;

/// One thread's walk through the blocks. It reuses its buffers from one block to the next.
pub struct RecordWalker<'w, 'f> {
    reader: BlockReader<'w, 'f>,
    settings: &'w ReadSettings,
    block: Block,
    bad_records: Reservation,
    scratch: BlockBuffers,
    arena: Bump,
    batch_records: usize,
}

/// The records of one block.
pub struct BlockRecords<'b> {
    block: &'b Block,
    bad_records: &'b Reservation,
    records: Records<'b>,
    arena: &'b mut Bump,
    batch_records: &'b mut usize,
    spare_bytes: usize,
}

impl<'w, 'f> RecordWalker<'w, 'f> {
    pub fn new(blocks: &'w Blocks<'f>, settings: &'w ReadSettings) -> Self {
        Self {
            reader: blocks.reader(),
            settings,
            block: Block {
                reservation: settings.headroom.reservation("the record", USUAL_BYTES),
                ..Block::default()
            },
            bad_records: settings
                .headroom
                .reservation("keeping a bad record", USUAL_BYTES),
            scratch: BlockBuffers::default(),
            arena: Bump::new(),
            batch_records: FIRST_BATCH_RECORDS,
        }
    }

    /// `None` when all files are read.
    pub fn next_block(&mut self) -> Result<Option<BlockRecords<'_>>> {
        if !self.reader.next(&mut self.block)? {
            return Ok(None);
        }
        Ok(Some(BlockRecords {
            block: &self.block,
            bad_records: &self.bad_records,
            records: Records::new(&self.block, self.settings, &mut self.scratch),
            arena: &mut self.arena,
            batch_records: &mut self.batch_records,
            spare_bytes: self.settings.headroom.spare_per_thread(),
        }))
    }
}

impl<'b> BlockRecords<'b> {
    pub fn records(&self) -> &Records<'b> {
        &self.records
    }

    /// `files` has one item for each file that is being read.
    pub fn unit<'u>(&self, files: &'u [InputFile]) -> Unit<'u> {
        let ticket = self.block.ticket;
        Unit {
            ticket,
            file: &files[ticket.source as usize],
            ends_file: self.block.is_last,
        }
    }

    /// Shows each batch of readable records, with an arena that is reset after it.
    pub fn for_each_batch(
        mut self,
        mut visit: impl FnMut(&Records<'b>, &[&'b [u8]], &Bump) -> Result<()>,
    ) -> Result<UnitSummary<'b>> {
        let mut unreadable = Vec::new();
        let mut known = 0;
        let mut bad_bytes = 0;
        while let Some(texts) =
            self.records
                .next_batch(*self.batch_records, self.arena, &mut unreadable)
        {
            for record in &unreadable[known..] {
                bad_bytes += BadRecord::peak_bytes(record.text);
            }
            known = unreadable.len();
            self.bad_records.grow_to(bad_bytes)?;
            visit(&self.records, texts, self.arena)?;
            let used_bytes = self.arena.iter_allocated_chunks().map(<[_]>::len).sum();
            *self.batch_records =
                next_batch_size(*self.batch_records, used_bytes, self.spare_bytes);
            self.arena.reset();
        }

        unreadable.sort_by_key(|record| record.offset);
        let mut line_at = self.records.line_numbers();
        let located = unreadable.into_iter().map(|record| BadRecord {
            position: Position {
                offset: record.offset,
                line: line_at(record.offset),
            },
            text: record.text,
            reason: record.reason,
        });
        Ok(UnitSummary {
            lines: self.records.lines,
            skipped: self.records.skipped,
            unreadable: located.collect(),
            failure: None,
        })
    }
}

fn next_batch_size(records: usize, used_bytes: usize, spare_bytes: usize) -> usize {
    let bytes_for = |records| match records {
        ..=SHORT_BATCH_RECORDS => BATCH_BYTES.max(spare_bytes / 2),
        _ => BATCH_BYTES,
    };
    if used_bytes < bytes_for(2 * records) {
        (2 * records).min(MAX_BATCH_RECORDS)
    } else if used_bytes > 2 * bytes_for(records) {
        records.div_ceil(2)
    } else {
        records
    }
}
