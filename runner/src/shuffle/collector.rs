//! Gathers one thread's records for a stage, within that thread's share of the memory.

use super::run::MemoryRun;
use super::{Run, SpillArea};
use crate::error::Result;
use crate::expr::Frame;
use crate::reduce::{Combiner, Encoded, Keep, Stage, Store, Stream};
use crate::value::Column;
use crate::work::{Crew, Ticket};

/// Offsets into a store must fit 32 bits, and leave the sort enough bits for keys.
const MAX_STORE_WORDS: usize = 1 << 27;
/// A ticket, and 48 bits for the row within its unit.
const ORDINAL_BYTES: usize = 14;
/// Rows go into the tables this many at a time, so that they stay in the cache between passes.
const SLICE_ROWS: usize = 4096;

pub struct Collector<'r> {
    stage: &'r Stage,
    crew: &'r Crew,
    spills: &'r SpillArea,
    budget: usize,
    /// About how many words are coming; a guess that only decides the size of memory pages.
    expected_words: usize,
    combiner: Option<Combiner<'r>>,
    runs: Vec<Run>,
    /// The memory that `runs` hold.
    held: usize,
    ticket: Ticket,
    rows_in_unit: u64,
    /// Whether every key ends in its ordinal, and the records lie in that order.
    is_in_order: bool,
}

impl<'r> Collector<'r> {
    pub fn new(stage: &'r Stage, crew: &'r Crew, spills: &'r SpillArea, budget: usize, expected_bytes: u64) -> Self {
        let expected_words = budget.min(expected_bytes as usize) / 8 / 8;
        let (combiner, runs, held, ticket, rows_in_unit) = Default::default();
        let is_in_order = stage.ordinal.is_some() && matches!(stage.streams[..], [Stream { keep: Keep::All(_), .. }]);
        Self { stage, crew, spills, budget, expected_words, combiner, runs, held, ticket, rows_in_unit, is_in_order }
    }

    /// Says where the rows that follow stand in the input.
    pub fn start_unit(&mut self, ticket: Ticket) {
        self.is_in_order &= ticket >= self.ticket;
        (self.ticket, self.rows_in_unit) = (ticket, 0);
    }

    pub fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        if let Some(ordinal) = self.stage.ordinal {
            let unit = u128::from(self.ticket.source) << 80 | u128::from(self.ticket.index) << 48;
            let places = frame.arena.alloc_slice_fill_with(frame.rows, |row| {
                (unit | u128::from(self.rows_in_unit + row as u64)).to_be_bytes()
            });
            let texts = frame.arena.alloc_slice_fill_iter(places.iter().map(|place| &place[16 - ORDINAL_BYTES..]));
            frame.set(ordinal, Column::of(texts, frame.arena));
            self.rows_in_unit += frame.rows as u64;
        }
        for (number, stream) in self.stage.streams.iter().enumerate() {
            let batch = Encoded::new(stream, frame)?;
            for start in (0..batch.rows()).step_by(SLICE_ROWS) {
                let slice = batch.slice(start..batch.rows().min(start + SLICE_ROWS));
                self.make_room(&slice)?.add(number, &slice, frame.arena)?;
            }
        }
        Ok(())
    }

    /// Makes the group of a job that has no key exist, though no row is in it.
    pub fn add_empty_group<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let batch = Encoded::without_values(&self.stage.streams[0], frame)?;
        self.make_room(&batch)?.add(0, &batch, frame.arena)
    }

    fn make_room(&mut self, batch: &Encoded) -> Result<&mut Combiner<'r>> {
        let words = batch.likely_words();
        if let Some(combiner) = &self.combiner {
            if self.held + combiner.peak_bytes(batch.rows()) + 8 * words > self.budget {
                self.seal()?;
                self.spill()?;
            } else if combiner.store.free_words() < batch.most_words(words) {
                self.seal()?;
            }
        }
        let combiner = match self.combiner.take() {
            Some(combiner) => combiner,
            None => {
                let capacity = (self.budget / 8).min(MAX_STORE_WORDS) + 2 * batch.most_words(words);
                Combiner::new(self.stage, Store::new(capacity, self.expected_words)?)?
            }
        };
        Ok(self.combiner.insert(combiner))
    }

    fn seal(&mut self) -> Result<()> {
        if let Some(store) = self.combiner.take().map(|combiner| combiner.store) {
            let run = MemoryRun::sort(store, if self.is_in_order { ORDINAL_BYTES } else { 0 })?;
            self.held += run.held_bytes();
            self.runs.push(Run::Memory(run));
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let in_memory: Vec<Run> = self.runs.extract_if(.., |run| matches!(run, Run::Memory(_))).collect();
        let run = self.spills.write(self.crew, &in_memory)?;
        self.runs.push(run);
        self.held = self.runs.iter().map(|run| if let Run::Disk(run) = run { run.index_bytes() } else { 0 }).sum();
        self.held = self.held.min(self.budget / 2);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.seal()?;
        // Merging from disk needs buffers, so the last run must make way for them.
        if matches!(self.runs[..], [Run::Disk(_), .., Run::Memory(_)]) {
            self.spill()?;
        }
        Ok(self.runs)
    }
}
