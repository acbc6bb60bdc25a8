//! One thread's rows of one stream, on their way to the shards. They wait here, so that a shard is
//! locked for many rows at once, and a busy shard holds nobody up.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, WINDOW, places_of_byte, vectorized};

use super::Shards;
use crate::reduce::{EncodedBatch, NarrowBatch, RecordArena};

/// A thread waits for a busy shard only when it has this many times the usual rows for it.
const PATIENCE: usize = 32;

/// With more shards than this, each is still locked for as many rows.
const MAX_BUFFER_DIVISOR: usize = 16;

/// With so few shards, a pass for each beats a counting sort, whose counts wait on each other.
const MAX_SCANNED_SHARDS: usize = 16;

/// Which rows go to the shards now.
#[derive(Clone, Copy)]
pub enum Flush {
    /// Those for each shard that has enough of them and is free.
    Ready,
    All,
}

pub struct ShardWriter<'r> {
    shards: &'r Shards<'r>,
    stream: usize,
    /// For each shard.
    waiting: Vec<PendingRows>,
    arena: Bump,
}

#[derive(Clone, Default)]
struct PendingRows {
    /// The keys, then room for more.
    text: Vec<u8>,
    /// For each row, where its key ends in `text`.
    key_ends: Vec<usize>,
    /// A column of narrow cells for each of the stream's cells.
    cells: Vec<Vec<u64>>,
}

impl PendingRows {
    fn text_bytes(&self) -> usize {
        self.key_ends.last().copied().unwrap_or(0)
    }

    fn bytes(&self) -> usize {
        self.text_bytes() + 8 * self.key_ends.len() * (1 + self.cells.len())
    }

    fn push(&mut self, NarrowBatch { keys, cells }: &NarrowBatch, rows: &[u32]) {
        let mut end = self.text_bytes();
        let keys = rows.iter().map(|&row| keys[row as usize]);
        let needed = end + keys.clone().map(<[u8]>::len).sum::<usize>() + WINDOW;
        self.text.resize(self.text.len().max(needed), 0);
        let text = &mut self.text[..];
        let known = self.key_ends.len();
        self.key_ends.resize(known + rows.len(), 0);
        vectorized!(
            |isa| for (key, key_end) in keys.zip(&mut self.key_ends[known..]) {
                end += isa.copy_over(key, &mut text[end..]);
                *key_end = end;
            }
        );
        self.cells.resize(cells.len(), Vec::new());
        for (waiting, cells) in self.cells.iter_mut().zip(cells) {
            waiting.extend(rows.iter().map(|&row| cells[row as usize]));
        }
    }

    fn rows<'a>(&'a self, arena: &'a Bump) -> NarrowBatch<'a> {
        let text = &self.text[..];
        let mut start = 0;
        let keys = self
            .key_ends
            .iter()
            .map(|&end| &text[std::mem::replace(&mut start, end)..end]);
        NarrowBatch {
            keys: arena.alloc_slice_fill_iter(keys),
            cells: self.cells.iter().map(Vec::as_slice).collect(),
        }
    }
}

impl<'r> ShardWriter<'r> {
    pub fn new(shards: &'r Shards<'r>, stream: usize) -> Self {
        Self {
            shards,
            stream,
            waiting: vec![PendingRows::default(); shards.count()],
            arena: Bump::new(),
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.waiting
            .iter()
            .map(|each| {
                each.text.capacity() + 8 * each.key_ends.capacity() * (1 + each.cells.len())
            })
            .sum()
    }

    pub fn push(&mut self, batch: &NarrowBatch) {
        let count = self.waiting.len();
        let hashes = self.arena.alloc_slice_fill_copy(batch.keys.len(), 0);
        self.shards.hasher.hash_all(batch.keys, hashes);
        // There are at most 256 shards.
        let shard_of = |&hash: &u32| (((hash >> 16) * count as u32) >> 16) as u8;
        let shards = &*self
            .arena
            .alloc_slice_fill_iter(hashes.iter().map(shard_of));
        let rows = self.arena.alloc_slice_fill_copy(shards.len() + WINDOW, 0);
        if count <= MAX_SCANNED_SHARDS {
            for (shard, waiting) in (0..).zip(&mut self.waiting) {
                let own = vectorized!(|isa| places_of_byte(isa, shards, shard, rows));
                waiting.push(batch, &rows[..own]);
            }
        } else {
            let items = shards.iter().map(|&shard| shard.into()).zip(0..);
            let starts = super::buckets::scatter(items, count, rows);
            for (waiting, own) in self.waiting.iter_mut().zip(starts.windows(2)) {
                waiting.push(batch, &rows[own[0] as usize..own[1] as usize]);
            }
        }
        self.arena.reset();
    }

    /// Hands rows over to the shards. Returns the arenas that filled up.
    pub fn flush(&mut self, flush: Flush) -> Result<Vec<RecordArena>> {
        let enough = match flush {
            Flush::Ready => {
                self.shards.allowance.block_bytes / 2 / self.waiting.len().min(MAX_BUFFER_DIVISOR)
            }
            Flush::All => 0,
        };
        let mut full = Vec::new();
        for (shard, waiting) in self.waiting.iter_mut().enumerate() {
            if waiting.bytes() <= enough {
                continue;
            }
            let must_wait = waiting.bytes() > PATIENCE * enough;
            let Some(shard) = self.shards.open(shard, must_wait) else {
                continue;
            };
            let stream = &self.shards.exchange.streams[self.stream];
            let batch = EncodedBatch::of_narrow(stream, waiting.rows(&self.arena), &self.arena);
            full.extend(shard.add(self.stream, &batch, &self.arena)?);
            waiting.key_ends.clear();
            waiting.cells.iter_mut().for_each(Vec::clear);
            self.arena.reset();
        }
        Ok(full)
    }
}
