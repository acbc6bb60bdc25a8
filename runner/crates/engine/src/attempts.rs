//! Gives a run the headroom that its input turns out to need.
//!
//! The first attempt keeps little free, so that usual input has all threads and spills least. One
//! that runs out starts anew with more headroom and fewer threads. The last has one thread and all
//! the memory, so whether a job fits does not depend on `--threads`.

use mrrun_core::error::Result;
use mrrun_core::headroom::Headroom;
use mrrun_storage::listing::LEAST_RUN_BYTES;

use crate::Resources;
use crate::resources::MIB;

/// Bad records are held a block at a time, and short ones take 200 times their text.
const BLOCK_DIVISOR: usize = 4;
/// What a thread needs in all, as a multiple of the request that failed.
const EXPECTED_GROWTH: usize = 3;
/// A run that cannot start anew keeps up to half of its memory free, or this if it is less.
const AMPLE_BYTES: usize = 256 * MIB;
/// What each of its threads may take then: twice a record of the default `max_record`.
const SINGLE_ATTEMPT_THREAD_BYTES: usize = 32 * MIB;

impl Resources {
    /// `fixed_bytes` are held throughout, as the list of files is.
    pub(crate) fn for_first_attempt(&self, fixed_bytes: usize) -> Self {
        let capacity = (self.memory / 8).min(self.most_headroom(fixed_bytes));
        self.with_headroom(capacity, fixed_bytes)
    }

    /// For a run that cannot start anew, as one that reads a pipe.
    pub fn for_single_attempt(&self) -> Self {
        let capacity = (self.memory / 2).min(AMPLE_BYTES).max(self.memory / 8);
        let memory_for = |bytes: usize| {
            if bytes <= AMPLE_BYTES {
                2 * bytes
            } else {
                8 * bytes
            }
        };
        let divisor = if capacity < AMPLE_BYTES {
            BLOCK_DIVISOR
        } else {
            1
        };
        Self {
            threads: (capacity / SINGLE_ATTEMPT_THREAD_BYTES).clamp(1, self.threads),
            block_bytes: self.block_bytes.div_ceil(divisor),
            headroom: Headroom::new(capacity, self.spare_per_thread(), memory_for),
            ..self.clone()
        }
    }

    /// Calls `attempt` until it has had enough headroom, or has had all that there is.
    pub(crate) fn attempt<T>(
        &self,
        fixed_bytes: usize,
        mut attempt: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        let most = self.most_headroom(fixed_bytes);
        let mut resources = self.for_first_attempt(fixed_bytes);
        loop {
            let outcome = attempt(&resources);
            let Some(shortage) = resources.headroom.shortage() else {
                return outcome;
            };
            let capacity = resources.headroom.capacity();
            if shortage.bytes > most || (capacity == most && resources.threads == 1) {
                // The run's own error has the file and the line.
                return Err(outcome.err().unwrap_or(shortage.into()));
            }
            let half = (self.memory / 2).min(most);
            let threads = (half / (EXPECTED_GROWTH * shortage.bytes)).min(self.threads);
            let is_half_promising = capacity < half && shortage.bytes <= half;
            resources = if is_half_promising {
                self.with_headroom(half, fixed_bytes)
            } else {
                self.with_headroom(most, fixed_bytes)
            };
            resources.threads = if is_half_promising { threads.max(1) } else { 1 };
            resources.block_bytes = self.block_bytes.div_ceil(BLOCK_DIVISOR);
        }
    }

    /// All threads together take a quarter of the first attempt's headroom.
    fn spare_per_thread(&self) -> usize {
        self.memory / 32 / self.threads
    }

    fn most_headroom(&self, fixed_bytes: usize) -> usize {
        self.memory.saturating_sub(LEAST_RUN_BYTES + fixed_bytes)
    }

    fn with_headroom(&self, capacity: usize, fixed_bytes: usize) -> Self {
        let memory_for = move |bytes| bytes + LEAST_RUN_BYTES + fixed_bytes;
        Self {
            headroom: Headroom::new(capacity, self.spare_per_thread(), memory_for),
            ..self.clone()
        }
    }
}
