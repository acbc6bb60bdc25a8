//! Lets one range of keys at a time use more than a thread's share of the memory.

use std::collections::BTreeSet;
use std::time::Duration;

use mrrun_core::error::Result;
use mrrun_core::work::WorkerPool;
use parking_lot::{Condvar, Mutex};

/// A thread that waits looks this often whether the run has failed.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// It is the turn of the earliest unfinished range. Its rows are the next to be written, so it
/// never waits for another.
#[derive(Default)]
pub struct Turns {
    progress: Mutex<Progress>,
    moved_on: Condvar,
}

#[derive(Default)]
struct Progress {
    earliest_unfinished: usize,
    /// Those after it.
    finished: BTreeSet<usize>,
}

/// That of one range.
#[derive(Clone, Copy)]
pub struct Turn<'t> {
    turns: &'t Turns,
    range: usize,
}

impl Turn<'_> {
    /// Waits until the range may take more than a thread's share of the memory.
    pub fn wait(self, pool: &WorkerPool) -> Result<()> {
        let mut progress = self.turns.progress.lock();
        while progress.earliest_unfinished < self.range {
            pool.check()?;
            self.turns.moved_on.wait_for(&mut progress, CHECK_INTERVAL);
        }
        Ok(())
    }
}

impl Turns {
    pub fn of(&self, range: usize) -> Turn<'_> {
        Turn { turns: self, range }
    }

    pub fn finish(&self, range: usize) {
        let progress = &mut *self.progress.lock();
        progress.finished.insert(range);
        while progress.finished.remove(&progress.earliest_unfinished) {
            progress.earliest_unfinished += 1;
        }
        self.moved_on.notify_all();
    }
}
