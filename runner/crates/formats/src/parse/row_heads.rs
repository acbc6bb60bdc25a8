//! Finds cells near the start of each row, from a framer's masks.
//!
//! The other cells of a row are only counted, which is much less work than noting where each is.

use bumpalo::Bump;
use mrrun_core::simd::{Isa, WINDOW, vectorized};

use super::{Batch, Separators, offset_in};

/// This many heads stay in vector registers.
const GROUP_ROWS: usize = 16;

/// Rows that all have the same number of cells.
#[derive(Clone, Copy)]
pub struct RowHeads<'a> {
    records: &'a [&'a [u8]],
    /// For each row, a bit for each cell's end within a window of its start. In whole groups.
    heads: &'a [u64],
    /// In each row.
    pub cells: usize,
}

/// A framer's masks, from the window in which a batch starts. They end in two spare words.
#[derive(Clone, Copy)]
struct Masks<'a> {
    words: &'a [u64],
    /// How many bits are set before each word. Empty if each row is shorter than a window.
    ranks: &'a [u32],
    /// The text from the first word's start on.
    text: &'a [u8],
}

struct Head {
    cell_ends: u64,
    /// In the whole row.
    delimiters: u32,
}

impl<'a> RowHeads<'a> {
    /// `reach` is told how many cells a row has, and gives how many of them must be in its head.
    /// The masks must cover the batch.
    pub fn find(
        separators: &Separators,
        batch: &Batch<'a>,
        reach: impl Fn(usize) -> usize,
    ) -> Option<Self> {
        vectorized!(|isa| {
            let masks = Masks::of(separators, batch)?;
            if masks.ranks.is_empty() {
                Self::read::<true>(isa, masks, batch, &reach)
            } else {
                Self::read::<false>(isa, masks, batch, &reach)
            }
        })
    }

    /// Hot loop: it has no branch that depends on a row.
    #[inline(always)]
    fn read<const ARE_SHORT: bool>(
        isa: impl Isa,
        masks: Masks,
        batch: &Batch<'a>,
        reach: impl Fn(usize) -> usize,
    ) -> Option<Self> {
        let records = batch.records;
        let first = masks.head::<ARE_SHORT>(isa, records.first()?);
        let cells = first.delimiters as usize + 1;
        let needed = reach(cells) as u32;
        let mut fewest_ends = first.cell_ends.count_ones();
        if fewest_ends < needed {
            return None;
        }
        let room = records.len().next_multiple_of(GROUP_ROWS);
        let heads = batch.arena.alloc_slice_fill_copy(room, 0);
        let mut differences = 0;
        for (cell_ends, record) in heads.iter_mut().zip(records) {
            let head = masks.head::<ARE_SHORT>(isa, record);
            *cell_ends = head.cell_ends;
            differences |= head.delimiters ^ first.delimiters;
            if !ARE_SHORT {
                fewest_ends = fewest_ends.min(head.cell_ends.count_ones());
            }
        }
        (differences == 0 && fewest_ends >= needed).then_some(Self {
            records,
            heads,
            cells,
        })
    }

    /// The cells at `index`, which is within the reach, each as `clean` gives it.
    #[inline(always)]
    pub fn cells_at(
        self,
        index: usize,
        arena: &'a Bump,
        clean: impl Fn(&'a [u8]) -> &'a [u8],
    ) -> &'a [&'a [u8]] {
        let records = self.records;
        let heads = &self.without_ends(index.saturating_sub(1), arena)[..records.len()];
        vectorized!(|_isa| if index == 0 {
            arena.alloc_slice_fill_with(
                records.len(),
                #[inline(always)]
                move |row| clean(&records[row][..heads[row].trailing_zeros() as usize]),
            )
        } else {
            arena.alloc_slice_fill_with(
                records.len(),
                #[inline(always)]
                move |row| {
                    let start = heads[row].trailing_zeros() as usize + 1;
                    let end = without_lowest_bit(heads[row]).trailing_zeros() as usize;
                    clean(&records[row][start..end])
                },
            )
        })
    }

    /// The heads, less the ends of their first `count` cells.
    fn without_ends(self, count: usize, arena: &'a Bump) -> &'a [u64] {
        if count == 0 {
            return self.heads;
        }
        let heads = arena.alloc_slice_copy(self.heads);
        vectorized!(|_isa| for group in heads.as_chunks_mut::<GROUP_ROWS>().0 {
            let mut rest = *group;
            for _ in 0..count {
                for head in &mut rest {
                    *head = without_lowest_bit(*head);
                }
            }
            *group = rest;
        });
        heads
    }
}

#[inline(always)]
fn without_lowest_bit(mask: u64) -> u64 {
    mask & mask.wrapping_sub(1)
}

impl<'a> Masks<'a> {
    #[inline(always)]
    fn of(separators: &Separators, batch: &Batch<'a>) -> Option<Self> {
        let start = offset_in(batch.block, batch.records.first()?) - separators.covered.start;
        let end = start + batch.span().len();
        let first_word = start / WINDOW;
        let used = &separators.masks[first_word..end.div_ceil(WINDOW)];
        let words = batch.arena.alloc_slice_fill_copy(used.len() + 2, 0);
        words[..used.len()].copy_from_slice(used);

        let mut all_lengths = 0;
        for record in batch.records {
            all_lengths |= record.len();
        }
        let ranked_words = if all_lengths < WINDOW { 0 } else { words.len() };
        let ranks = batch.arena.alloc_slice_fill_copy(ranked_words, 0);
        let mut count = 0;
        for (rank, word) in ranks.iter_mut().zip(&*words) {
            *rank = count;
            count += word.count_ones();
        }
        let text = &batch.block[separators.covered.start + first_word * WINDOW..];
        Some(Self { words, ranks, text })
    }

    #[inline(always)]
    fn head<const IS_SHORT: bool>(self, isa: impl Isa, record: &[u8]) -> Head {
        let start = offset_in(self.text, record);
        let high = self.words[start / WINDOW + 1];
        let low = self.words[start / WINDOW];
        let ahead = ((u128::from(high) << 64 | u128::from(low)) >> (start % WINDOW)) as u64;
        if IS_SHORT {
            let row_end = 1 << (record.len() % WINDOW);
            let delimiters = ahead & (row_end - 1);
            return Head {
                cell_ends: delimiters | row_end,
                delimiters: delimiters.count_ones(),
            };
        }
        let within_row = isa.low_bits(record.len());
        Head {
            cell_ends: ahead & within_row | within_row.wrapping_add(1),
            delimiters: self.rank(start + record.len()) - self.rank(start),
        }
    }

    /// How many bits are set before `place`.
    #[inline(always)]
    fn rank(self, place: usize) -> u32 {
        let before = self.words[place / WINDOW] & ((1 << (place % WINDOW)) - 1);
        self.ranks[place / WINDOW] + before.count_ones()
    }
}
