//! Large arrays that go straight back to the system when dropped, so that a memory limit holds.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapMut, MmapOptions};
use mrrun_core::error::Result;

use super::WORD_BYTES;
use super::error::ReduceError;

/// On x86-64, and on AArch64 with pages of 4 KiB.
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// A huge page that is at hand takes a tenth of this, and as many small ones half. One takes longer
/// if the kernel must compact memory for it, or a virtual machine must get it back from its host.
const SLOW_HUGE_PAGE: Duration = Duration::from_millis(1);
/// After a slow huge page, this many give way to small pages.
const HUGE_PAGES_SKIPPED: u32 = 15;
/// This many are waited for in any case. The first hold tables that every row visits.
const FIRST_HUGE_PAGES: u32 = 40;

/// How many huge pages were wanted so far.
static WANTED: AtomicU32 = AtomicU32::new(0);
/// How many skips are left. It is a fact about the machine, so all threads share it.
static SKIPS_LEFT: AtomicU32 = AtomicU32::new(0);

/// Zeroed words. Only those that are touched or prepared take up memory.
pub struct Pages {
    map: MmapMut,
    /// The bytes for which huge pages were asked, less those that are prepared.
    unprepared: Range<usize>,
}

impl Pages {
    /// `expected` is about how many of the words may come to be used.
    pub fn new(words: usize, expected: usize) -> Result<Self> {
        let is_large = expected * WORD_BYTES >= HUGE_PAGE_BYTES;
        // The kernel aligns a mapping for huge pages only if its length is a multiple of one.
        let alignment = if is_large {
            HUGE_PAGE_BYTES
        } else {
            WORD_BYTES
        };
        let bytes = (words.max(1) * WORD_BYTES).next_multiple_of(alignment);
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon();
        let map = map.map_err(|source| ReduceError::OutOfMemory { bytes, source })?;
        let mut unprepared = 0..0;
        if is_large {
            // Without them, random access is bound by TLB misses; but they are only an aid.
            unprepared.end = words * WORD_BYTES / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
            let _ = map.advise_range(Advice::HugePage, 0, unprepared.end);
        }
        Ok(Self { map, unprepared })
    }

    /// For words that will all be used. A page that is read before it is written would fault twice.
    pub fn filled(words: usize) -> Result<Self> {
        let mut pages = Self::new(words, words)?;
        pages.prepare(words);
        let done = pages.unprepared.start;
        let _ = pages
            .map
            .advise_range(Advice::PopulateWrite, done, words * WORD_BYTES - done);
        Ok(pages)
    }

    /// In a large array, gets the memory for the first `words`, in whichever pages come faster.
    #[inline]
    pub fn prepare(&mut self, words: usize) {
        while self.unprepared.start < self.unprepared.end.min(words * WORD_BYTES) {
            self.populate(self.unprepared.start);
            self.unprepared.start += HUGE_PAGE_BYTES;
        }
    }

    /// Advice that fails does no harm: the pages then come when they are touched.
    fn populate(&self, offset: usize) {
        let advise = |advice| self.map.advise_range(advice, offset, HUGE_PAGE_BYTES);
        if WANTED.fetch_add(1, Ordering::Relaxed) < FIRST_HUGE_PAGES {
            let _ = advise(Advice::PopulateWrite);
            return;
        }
        let one_less = |left: u32| left.checked_sub(1);
        let is_skipped = SKIPS_LEFT
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_less)
            .is_ok();
        if is_skipped {
            let _ = advise(Advice::NoHugePage);
        }
        let start = Instant::now();
        let _ = advise(Advice::PopulateWrite);
        if !is_skipped && start.elapsed() > SLOW_HUGE_PAGE {
            SKIPS_LEFT.store(HUGE_PAGES_SKIPPED, Ordering::Relaxed);
        }
    }
}

impl Deref for Pages {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        bytemuck::cast_slice(&self.map)
    }
}

impl DerefMut for Pages {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u64] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}
