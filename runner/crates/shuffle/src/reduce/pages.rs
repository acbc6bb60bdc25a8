//! Large arrays that go straight back to the system when dropped, so that a memory limit holds.

use std::ops::{Deref, DerefMut};
use std::slice;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapOptions, MmapRaw};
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
/// A supply stays this far ahead of what is needed, but by no more than one part in `LEAD_SHARE`.
const MAX_LEAD_BYTES: usize = 2 * HUGE_PAGE_BYTES;
const LEAD_SHARE: usize = 8;

/// How many huge pages were wanted so far.
static WANTED: AtomicU32 = AtomicU32::new(0);
/// How many skips are left. It is a fact about the machine, so all threads share it.
static SKIPS_LEFT: AtomicU32 = AtomicU32::new(0);

/// Zeroed words. Only those that are touched or prepared take up memory.
pub struct Pages(Arc<Mapping>);

/// Lets other threads get the memory that the owner of some [`Pages`] will soon fill.
pub struct PageSupply(Weak<Mapping>);

struct Mapping {
    map: MmapRaw,
    /// Huge pages were asked for this many bytes from the start.
    huge_bytes: usize,
    /// The bytes that are prepared, or that some thread is preparing.
    prepared: AtomicUsize,
    /// The bytes that the owner last asked for.
    needed: AtomicUsize,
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
        let mut huge_bytes = 0;
        if is_large {
            // Without them, random access is bound by TLB misses; but they are only an aid.
            huge_bytes = words * WORD_BYTES / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
            let _ = map.advise_range(Advice::HugePage, 0, huge_bytes);
        }
        Ok(Self(Arc::new(Mapping {
            map: map.into(),
            huge_bytes,
            prepared: AtomicUsize::new(0),
            needed: AtomicUsize::new(0),
        })))
    }

    /// For words that will all be used. A page that is read before it is written would fault twice.
    pub fn filled(words: usize) -> Result<Self> {
        let mut pages = Self::new(words, words)?;
        pages.prepare(words);
        let done = pages.0.huge_bytes;
        let rest = words * WORD_BYTES - done;
        let _ = pages.0.map.advise_range(Advice::PopulateWrite, done, rest);
        Ok(pages)
    }

    /// In a large array, gets the memory for the first `words`, in whichever pages come faster.
    #[inline]
    pub fn prepare(&mut self, words: usize) {
        self.0.needed.store(words * WORD_BYTES, Ordering::Relaxed);
        self.0.prepare(words * WORD_BYTES);
    }

    pub fn supply(&self) -> PageSupply {
        PageSupply(Arc::downgrade(&self.0))
    }
}

impl PageSupply {
    /// Does nothing once the pages are dropped.
    pub fn prepare_ahead(&self) {
        if let Some(mapping) = self.0.upgrade() {
            let needed = mapping.needed.load(Ordering::Relaxed);
            mapping.prepare(needed + MAX_LEAD_BYTES.min(needed / LEAD_SHARE));
        }
    }
}

impl Mapping {
    #[inline]
    fn prepare(&self, bytes: usize) {
        let end = bytes.min(self.huge_bytes);
        let one_more = |prepared| (prepared < end).then_some(prepared + HUGE_PAGE_BYTES);
        let prepared = &self.prepared;
        while let Ok(offset) = prepared.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more)
        {
            self.populate(offset);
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

#[allow(unsafe_code)]
impl Deref for Pages {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        let map = &self.0.map;
        // SAFETY: the mapping is private, aligned to a page, and lives as long as `self`. Only
        // `self` reaches its words: a supply gives advice, which changes none of them.
        unsafe { slice::from_raw_parts(map.as_ptr().cast(), map.len() / WORD_BYTES) }
    }
}

#[allow(unsafe_code)]
impl DerefMut for Pages {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u64] {
        let map = &self.0.map;
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(map.as_mut_ptr().cast(), map.len() / WORD_BYTES) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORDS: usize = 16 * HUGE_PAGE_BYTES / WORD_BYTES;

    #[test]
    fn a_supply_leads_by_little_and_changes_no_word() {
        let mut pages = Pages::new(WORDS, WORDS).unwrap();
        let supply = pages.supply();
        pages[WORDS / 2] = 7;
        pages.prepare(WORDS / 2);
        supply.prepare_ahead();
        supply.prepare_ahead();
        let prepared = pages.0.prepared.load(Ordering::Relaxed);
        assert_eq!(prepared, 9 * HUGE_PAGE_BYTES);
        assert_eq!(pages.iter().sum::<u64>(), 7);
    }

    #[test]
    fn a_supply_does_not_keep_the_memory() {
        let supply = Pages::filled(WORDS).unwrap().supply();
        supply.prepare_ahead();
        assert!(supply.0.upgrade().is_none());
    }
}
