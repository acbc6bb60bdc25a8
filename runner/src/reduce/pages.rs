//! Large arrays that go straight back to the system when dropped, so that a memory limit holds.

use std::ops::{Deref, DerefMut};

use memmap2::{MmapMut, MmapOptions};

use crate::error::{Error, Result};

/// Zeroed words. Only those that are touched take up memory.
pub struct Pages(MmapMut);

impl Pages {
    /// `expected` is about how many of the words may come to be used.
    pub fn new(words: usize, expected: usize) -> Result<Self> {
        const HUGE_PAGE: usize = 2 << 20;
        let is_large = expected * 8 >= HUGE_PAGE;
        // The kernel aligns a mapping for huge pages only if its length is a multiple of one.
        let bytes = (words.max(1) * 8).next_multiple_of(if is_large { HUGE_PAGE } else { 8 });
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().map_err(|error| {
            Error::Failed(format!("cannot get {bytes} bytes of memory: {error}; try a lower --memory"))
        })?;
        #[cfg(target_os = "linux")]
        if is_large {
            // Without them, random access is bound by TLB misses; but they are only an aid.
            let _ = map.advise_range(memmap2::Advice::HugePage, 0, words * 8 / HUGE_PAGE * HUGE_PAGE);
        }
        Ok(Self(map))
    }

    /// For words that will all be used. A page that is read before it is written would fault twice.
    pub fn filled(words: usize) -> Result<Self> {
        let pages = Self::new(words, words)?;
        #[cfg(target_os = "linux")]
        let _ = pages.0.advise_range(memmap2::Advice::PopulateWrite, 0, words * 8);
        Ok(pages)
    }
}

impl Deref for Pages {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Pages {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u64] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
