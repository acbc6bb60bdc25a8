//! Group tables that all threads share, for when there are so many keys that a table for each
//! thread would hold most of them again. A key's hash picks its shard.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::work::WorkerPool;
use parking_lot::{Mutex, MutexGuard};

use super::spill_rule::must_spill_before_merge;
use super::{Allowance, Run, SpillArea};
use crate::reduce::{Combiner, EncodedBatch, Exchange, KeyHasher, RecordArena};

const SHARDS_PER_THREAD: usize = 4;
const MIN_SHARDS: usize = 8;
const MAX_SHARDS: usize = 256;

pub struct Shards<'r> {
    pub(super) exchange: &'r Exchange,
    /// That of each thread.
    pub(super) allowance: Allowance,
    threads: usize,
    pub(super) hasher: KeyHasher,
    shards: Vec<Mutex<Shard>>,
    /// The memory of all shards, and of taken ones as far as their thread has no room for them.
    bytes: AtomicUsize,
    /// How many threads are busy with shards that they took.
    spilling: AtomicUsize,
    /// For each stream, whether a thread has found that it has many keys.
    is_shared: Vec<AtomicBool>,
}

#[derive(Default)]
struct Shard {
    combiner: Option<Combiner>,
    /// Its part of `Shards::bytes`.
    bytes: usize,
}

impl<'r> Shards<'r> {
    /// `allowance` is that of each thread.
    pub fn new(exchange: &'r Exchange, threads: usize, allowance: Allowance) -> Self {
        let count = (SHARDS_PER_THREAD * threads)
            .next_power_of_two()
            .clamp(MIN_SHARDS, MAX_SHARDS);
        Self {
            exchange,
            allowance,
            threads,
            hasher: KeyHasher::default(),
            shards: (0..count).map(|_| Mutex::default()).collect(),
            bytes: AtomicUsize::new(0),
            spilling: AtomicUsize::new(0),
            is_shared: exchange
                .streams
                .iter()
                .map(|_| AtomicBool::new(false))
                .collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.shards.len()
    }

    pub fn is_shared(&self, stream: usize) -> bool {
        self.is_shared[stream].load(Ordering::Relaxed)
    }

    /// Where there are only cells, all streams go along, so that no key is left with two records.
    pub fn share(&self, stream: usize) {
        let has_only_cells = self.exchange.has_only_cells();
        for (number, is_shared) in self.is_shared.iter().enumerate() {
            if has_only_cells || number == stream {
                is_shared.store(true, Ordering::Relaxed);
            }
        }
    }

    /// What the shards take of the memory of each thread that is not spilling.
    pub fn bytes_per_thread(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
            / (self.threads - self.spilling.load(Ordering::Relaxed)).max(1)
    }

    fn shards_per_thread(&self) -> usize {
        self.shards.len().div_ceil(self.threads)
    }

    /// Empties one thread's share of the shards, the largest, into `spill`. That thread holds
    /// `own_bytes` as well.
    pub fn take_share<T>(&self, own_bytes: usize, spill: impl FnOnce(Vec<Run>) -> T) -> T {
        let mut largest: Vec<_> = self.shards.iter().collect();
        largest.sort_by_cached_key(|shard| std::cmp::Reverse(shard.lock().bytes));
        largest.truncate(self.shards_per_thread());
        let taken: Vec<Shard> = largest
            .into_iter()
            .map(|shard| std::mem::take(&mut *shard.lock()))
            .collect();
        // What is beyond this thread's allowance counts against the others until it is written.
        let bytes: usize = taken.iter().map(|shard| shard.bytes).sum();
        let within_allowance = bytes.min(self.allowance.bytes.saturating_sub(own_bytes));
        self.bytes.fetch_sub(within_allowance, Ordering::Relaxed);
        self.spilling.fetch_add(1, Ordering::Relaxed);
        let combiners = taken.into_iter().filter_map(|shard| shard.combiner);
        let outcome = spill(
            combiners
                .map(|combiner| Run::Memory(combiner.record_arena))
                .collect(),
        );
        self.bytes
            .fetch_sub(bytes - within_allowance, Ordering::Relaxed);
        self.spilling.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    /// Empties all the shards into `runs`, once no thread adds to them.
    pub fn add_to(&self, runs: &mut Vec<Run>, pool: &WorkerPool, spills: &SpillArea) -> Result<()> {
        let mut in_memory = Vec::new();
        for shard in &self.shards {
            let Some(combiner) = std::mem::take(&mut *shard.lock()).combiner else {
                continue;
            };
            if combiner.has_unique_keys() {
                in_memory.push(Run::Unique(combiner.record_arena));
            } else {
                in_memory.push(Run::Memory(combiner.record_arena));
            }
        }
        if must_spill_before_merge(runs) {
            let shares = in_memory.chunks(self.shards_per_thread()).collect();
            runs.extend(pool.map(shares, |share| spills.write(pool, share))?);
        } else {
            runs.extend(in_memory);
        }
        Ok(())
    }

    /// `None` if another thread has the shard, unless this one `waits`.
    pub fn open(&self, shard: usize, waits: bool) -> Option<OpenShard<'_>> {
        let shard = if waits {
            self.shards[shard].lock()
        } else {
            self.shards[shard].try_lock()?
        };
        Some(OpenShard {
            shards: self,
            shard,
        })
    }
}

pub struct OpenShard<'s> {
    shards: &'s Shards<'s>,
    shard: MutexGuard<'s, Shard>,
}

impl OpenShard<'_> {
    /// Returns the shard's old arena, if that was full.
    pub fn add(
        self,
        stream: usize,
        batch: &EncodedBatch,
        arena: &Bump,
    ) -> Result<Option<RecordArena>> {
        let Self { shards, mut shard } = self;
        let words = batch.room().max_words;
        let full = shard
            .combiner
            .take_if(|combiner| combiner.record_arena.free_words() < words);
        let combiner = match &mut shard.combiner {
            Some(combiner) => combiner,
            empty => {
                // Huge pages must not round many shards up to a large part of the memory.
                let likely_bytes = (shards.allowance.bytes / 8 * shards.threads)
                    .min(shards.allowance.input_bytes / 2);
                // Hashing spreads keys evenly, so twice an even share is room enough.
                let bytes = 2 * shards.allowance.bytes * shards.threads / shards.count();
                let allowance = Allowance {
                    bytes,
                    ..shards.allowance
                };
                let record_arena = allowance.new_arena(words, likely_bytes / shards.count())?;
                empty.insert(Combiner::new(shards.exchange, record_arena)?)
            }
        };
        combiner.add(shards.exchange, stream, batch, arena)?;
        let bytes = combiner.peak_bytes(batch.rows());
        // The shard may have shrunk, and then the addition wraps round to a subtraction.
        let growth = bytes.wrapping_sub(shard.bytes);
        shard.bytes = bytes;
        shards.bytes.fetch_add(growth, Ordering::Relaxed);
        Ok(full.map(|combiner| combiner.record_arena))
    }
}
