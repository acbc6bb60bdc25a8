//! Gathers one thread's records for an exchange, within that thread's share of the memory.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::work::{Ticket, WorkerPool};
use mrrun_expr::Frame;

use super::ordinal::Ordinals;
use super::shard_writer::{Flush, ShardWriter};
use super::spill_rule::{must_spill, must_spill_before_merge};
use super::{Allowance, ArenaReader, Batches, Run, Shards, SpillArea};
use crate::reduce::{
    Combiner, EncodedBatch, Exchange, Keep, LeadingRows, NarrowBatch, Record, RecordArena, Room,
    SummaryBatch, WORD_BYTES,
};

/// Rows go into the tables this many at a time, so that they stay in the cache between passes.
const SLICE_ROWS: usize = 2048;

/// Threads past this many do not make the first judgement of a stream's keys come sooner.
const MAX_JUDGING_THREADS: usize = 16;

/// After a batch in which most rows were contenders, this many are not searched for them.
const UNSIFTED_BATCHES: u8 = 7;

pub struct Collector<'r> {
    exchange: &'r Exchange,
    pool: &'r WorkerPool,
    spills: &'r SpillArea,
    allowance: Allowance,
    /// This thread's own tables and records. It is made when a row needs it.
    combiner: Option<Combiner>,
    shards: &'r Shards<'r>,
    /// For each stream that goes to the shards.
    shard_writers: Vec<Option<ShardWriter<'r>>>,
    /// Arenas that filled up, and what has been spilled.
    runs: Vec<Run>,
    /// The memory that `runs` hold.
    held: usize,
    /// The memory of an arena that is being moved to the shards.
    joining: usize,
    ordinals: Ordinals,
    /// How many batches are still to pass without a search for contenders.
    unsifted_batches: u8,
}

impl<'r> Collector<'r> {
    pub fn new(shards: &'r Shards<'r>, pool: &'r WorkerPool, spills: &'r SpillArea) -> Self {
        Self {
            exchange: shards.exchange,
            pool,
            spills,
            allowance: shards.allowance,
            combiner: None,
            shards,
            shard_writers: shards.exchange.streams.iter().map(|_| None).collect(),
            runs: Vec::new(),
            held: 0,
            joining: 0,
            ordinals: Ordinals::default(),
            unsifted_batches: 0,
        }
    }

    /// Takes over what an earlier collector left, and the memory that it holds.
    pub fn adopt(&mut self, runs: Vec<Run>) {
        self.held += runs
            .iter()
            .filter_map(Run::in_memory)
            .map(RecordArena::held_bytes)
            .sum::<usize>();
        self.runs.extend(runs);
    }

    /// Says where the rows that follow stand in the input.
    pub fn start_unit(&mut self, ticket: Ticket) {
        self.ordinals = Ordinals::new(ticket);
    }

    pub fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        self.join_shards()?;
        if let Some(ordinal) = self.exchange.ordinal {
            frame.set(ordinal, self.ordinals.next(frame.rows, frame.arena));
        }
        let frame = self.contenders(frame)?;
        let streams = &self.exchange.streams;
        let mut leading_rows = vec![None; streams.len()];
        let mut has_every_group = false;
        for (number, stream) in streams.iter().enumerate().skip(1) {
            if let Keep::Summaries(summaries) = &stream.keep {
                let batch = SummaryBatch::new(summaries, &stream.key, frame)?;
                self.summarize(number, &batch, &mut leading_rows, frame.arena)?;
                has_every_group = true;
                continue;
            }
            let rows = match &leading_rows[number] {
                Some(rows) if rows.len() < frame.rows => {
                    frame.select(frame.arena.alloc_slice_copy(rows))
                }
                _ => frame,
            };
            has_every_group |= self.add_to_stream(number, rows)? == frame.rows;
        }
        // With no cells, the first of several streams would only show which groups there are.
        if !has_every_group || !streams[0].cells().is_empty() {
            self.add_to_stream(0, frame)?;
        }
        Ok(())
    }

    /// Leaves out rows that a limit will drop, for as long as that pays.
    fn contenders<'a>(&mut self, frame: &'a Frame<'a>) -> Result<&'a Frame<'a>> {
        let Some(combiner) = &self.combiner else {
            return Ok(frame);
        };
        if self.unsifted_batches > 0 {
            self.unsifted_batches -= 1;
            return Ok(frame);
        }
        let contenders = combiner.contenders(self.exchange, frame)?;
        if 4 * contenders.rows > 3 * frame.rows {
            self.unsifted_batches = UNSIFTED_BATCHES;
        }
        Ok(contenders)
    }

    /// Returns how many rows the stream took.
    fn add_to_stream<'a>(&mut self, stream: usize, frame: &'a Frame<'a>) -> Result<usize> {
        let batch = EncodedBatch::new(self.exchange, &self.exchange.streams[stream], frame)?;
        for start in (0..batch.rows()).step_by(SLICE_ROWS) {
            let slice = batch.slice(start..batch.rows().min(start + SLICE_ROWS));
            self.add_slice(stream, &slice, frame.arena)?;
        }
        Ok(batch.rows())
    }

    fn summarize(
        &mut self,
        stream: usize,
        batch: &SummaryBatch,
        leading_rows: &mut LeadingRows,
        arena: &Bump,
    ) -> Result<()> {
        for slice in batch.slices(SLICE_ROWS) {
            let combiner = self.make_room(slice.room())?;
            combiner.summarize(stream, &slice, leading_rows, arena)?;
        }
        Ok(())
    }

    /// Adds rows to the shards if their stream has many keys, or else to this thread's own tables.
    fn add_slice<'a>(
        &mut self,
        stream: usize,
        rows: &EncodedBatch<'a>,
        arena: &'a Bump,
    ) -> Result<()> {
        if self.shards.is_shared(stream)
            && let Some(rows) = rows.narrowed(arena)
        {
            return self.share(stream, &rows);
        }
        let exchange = self.exchange;
        let many_keys = 2 * self.allowance.block_bytes;
        let enough_to_judge = many_keys / self.pool.threads().min(MAX_JUDGING_THREADS);
        let combiner = self.make_room(rows.room())?;
        combiner.add(exchange, stream, rows, arena)?;
        if combiner.expects_keys(stream, enough_to_judge, many_keys) {
            self.shards.share(stream);
        }
        Ok(())
    }

    /// Makes the group of a job that has no key exist, though no row is in it.
    pub fn add_empty_group<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let batch = EncodedBatch::without_values(&self.exchange.streams[0], frame)?;
        let exchange = self.exchange;
        self.make_room(batch.room())?
            .add(exchange, 0, &batch, frame.arena)
    }

    /// Moves this thread's own groups to the shards, so that those have the only record of each.
    /// For a while they are held twice, so there must be room for that.
    fn join_shards(&mut self) -> Result<()> {
        if !self.shards.is_shared(0) {
            return Ok(());
        }
        let max_words = self.allowance.bytes / 2 / WORD_BYTES;
        let can_join = |own: &mut Combiner| {
            own.has_unique_keys() && own.record_arena.words().len() <= max_words
        };
        let Some(record_arena) = self.take_arena_if(can_join) else {
            return Ok(());
        };
        self.joining = WORD_BYTES * record_arena.words().len();
        let mut reader = ArenaReader::new(record_arena);
        let mut arena = Bump::new();
        while let Some(records) = reader.next(&arena)? {
            let exchange = self.exchange;
            for stream in 0..exchange.streams.len() {
                let is_own = |record: &Record| exchange.stream_of(record.key) == stream;
                let own: Vec<Record> = records.iter().copied().filter(is_own).collect();
                if !own.is_empty() {
                    self.share(stream, &NarrowBatch::of_records(&own, &arena))?;
                }
            }
            arena.reset();
        }
        self.joining = 0;
        Ok(())
    }

    /// Ends the combiner, which frees its indexes, and returns its records.
    fn take_arena_if(
        &mut self,
        condition: impl FnOnce(&mut Combiner) -> bool,
    ) -> Option<RecordArena> {
        self.combiner
            .take_if(condition)
            .map(|combiner| combiner.record_arena)
    }

    fn share(&mut self, stream: usize, rows: &NarrowBatch) -> Result<()> {
        let shard_writer =
            self.shard_writers[stream].get_or_insert_with(|| ShardWriter::new(self.shards, stream));
        shard_writer.push(rows);
        let full = shard_writer.flush(Flush::Ready)?;
        self.hold(full);
        if must_spill(self.peak_bytes(0), self.allowance.bytes) {
            self.spill()?;
        }
        Ok(())
    }

    fn own_bytes(&self, more_rows: usize) -> usize {
        let own = self
            .combiner
            .as_ref()
            .map_or(0, |combiner| combiner.peak_bytes(more_rows));
        let waiting: usize = self
            .shard_writers
            .iter()
            .flatten()
            .map(ShardWriter::bytes)
            .sum();
        self.held + self.joining + own + waiting.min(self.allowance.bytes / 8)
    }

    fn peak_bytes(&self, more_rows: usize) -> usize {
        self.own_bytes(more_rows) + self.shards.bytes_per_thread()
    }

    /// A combiner that has this room within the allowance.
    fn make_room(&mut self, room: Room) -> Result<&mut Combiner> {
        let Room {
            rows,
            likely_words,
            max_words,
        } = room;
        if self.combiner.is_some() {
            let peak_bytes = self.peak_bytes(rows) + WORD_BYTES * likely_words;
            if must_spill(peak_bytes, self.allowance.bytes) {
                self.spill()?;
            }
        }
        let full = self.take_arena_if(|combiner| combiner.record_arena.free_words() < max_words);
        self.hold(full);
        let combiner = match self.combiner.take() {
            Some(combiner) => combiner,
            None => {
                let likely_bytes = self.allowance.bytes.min(self.allowance.input_bytes) / 8;
                Combiner::new(
                    self.exchange,
                    self.allowance.new_arena(max_words, likely_bytes)?,
                )?
            }
        };
        Ok(self.combiner.insert(combiner))
    }

    fn hold(&mut self, record_arenas: impl IntoIterator<Item = RecordArena>) {
        for record_arena in record_arenas {
            self.held += record_arena.held_bytes();
            self.runs.push(Run::Memory(record_arena));
        }
    }

    /// Writes what this thread holds, and its share of the shards, as one run.
    fn spill(&mut self) -> Result<()> {
        let own_bytes = self.own_bytes(0);
        let own = self
            .combiner
            .take()
            .map(|combiner| Run::Memory(combiner.record_arena));
        let own_runs: Vec<Run> = self
            .runs
            .extract_if(.., |run| run.in_memory().is_some())
            .chain(own)
            .collect();
        let run = self.shards.take_share(own_bytes, |mut in_memory| {
            in_memory.extend(own_runs);
            if in_memory.is_empty() {
                return Ok(None);
            }
            self.spills.write(self.pool, &in_memory).map(Some)
        })?;
        self.runs.extend(run);
        let indexes: usize = self
            .runs
            .iter()
            .filter_map(Run::on_disk)
            .map(|run| run.index_bytes())
            .sum();
        self.held = indexes.min(self.allowance.bytes / 2);
        Ok(())
    }

    /// What has gone to the shards is not among these runs.
    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.join_shards()?;
        for mut shard_writer in std::mem::take(&mut self.shard_writers)
            .into_iter()
            .flatten()
        {
            self.hold(shard_writer.flush(Flush::All)?);
        }
        if must_spill_before_merge(&self.runs) {
            self.spill()?;
        }
        self.runs.extend(
            self.combiner
                .map(|combiner| Run::Memory(combiner.record_arena)),
        );
        Ok(self.runs)
    }
}
