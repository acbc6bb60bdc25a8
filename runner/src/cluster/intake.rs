//! Turns blocks, in whatever order they arrive, into sorted runs within a share of the memory.

use crate::error::Result;
use crate::reduce::{Record, Store};
use crate::shuffle::{MemoryRun, Run, SpillArea};
use crate::work::Crew;

/// Offsets into a store must fit 32 bits, and leave the sort enough bits for keys.
const MOST_WORDS: usize = 1 << 27;

pub struct Intake<'i> {
    crew: &'i Crew,
    spills: &'i SpillArea,
    budget_words: usize,
    store: Option<Store>,
    runs: Vec<Run>,
}

impl<'i> Intake<'i> {
    pub fn new(crew: &'i Crew, spills: &'i SpillArea, budget: usize) -> Self {
        Self { crew, spills, budget_words: (budget / 8).min(MOST_WORDS), store: None, runs: Vec::new() }
    }

    pub fn add(&mut self, block: &[u64]) -> Result<()> {
        // The sort takes one more word for each record.
        let words_with_block = |store: &Store| store.words().len() + store.records() + block.len() * 4 / 3;
        if self.store.as_ref().is_some_and(|store| words_with_block(store) > self.budget_words) {
            self.seal(true)?;
        }
        let store = match &mut self.store {
            Some(store) => store,
            empty => empty.insert(Store::new(self.budget_words.max(block.len()), 16 * block.len())?),
        };
        let mut appender = store.appender();
        Record::offsets(block, 0).for_each(|offset| _ = appender.append(Record::at(block, offset)));
        Ok(())
    }

    fn seal(&mut self, spills: bool) -> Result<()> {
        if let Some(store) = self.store.take() {
            let run = Run::Memory(MemoryRun::sort(store, 0)?);
            self.runs.push(if spills { self.spills.write(self.crew, &[run])? } else { run });
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        // Merging from disk needs buffers, so the last run must make way for them.
        self.seal(!self.runs.is_empty())?;
        Ok(self.runs)
    }
}
