//! Turns blocks, in whatever order they arrive, into runs within a share of the memory.

use crate::error::Result;
use crate::reduce::{Record, Store};
use crate::shuffle::{Run, SpillArea};
use crate::work::Crew;

pub struct Intake<'i> {
    crew: &'i Crew,
    spills: &'i SpillArea,
    budget_words: usize,
    store: Option<Store>,
    runs: Vec<Run>,
}

impl<'i> Intake<'i> {
    pub fn new(crew: &'i Crew, spills: &'i SpillArea, budget: usize) -> Self {
        Self { crew, spills, budget_words: (budget / 8).min(Store::MAX_RUN_WORDS), store: None, runs: Vec::new() }
    }

    pub fn add(&mut self, block: &[u64]) -> Result<()> {
        // Sorting takes at most half as much again as the records.
        let words_with_block = |store: &Store| store.held_bytes() / 8 + block.len() * 3 / 2;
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
            let run = Run::Memory(store);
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
