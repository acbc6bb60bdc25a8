//! Reads one key range of several runs in key order, a batch at a time.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use super::run::MemoryRun;
use super::sort::{Keys, sort_ids};
use super::spill::DiskRun;
use super::{KeyRange, Run};
use crate::error::Result;
use crate::reduce::Record;
use crate::simd::{prefetch, same_bytes, sixteen_from};

const BATCH_RECORDS: usize = 1024;

pub struct Merge<'r> {
    cursors: Vec<Cursor<'r>>,
    range: &'r KeyRange,
}

struct Cursor<'r> {
    source: Source<'r>,
    /// The offsets of the next records, of which `taken` are gone.
    window: Vec<u32>,
    taken: usize,
}

enum Source<'r> {
    Memory { run: &'r MemoryRun, places: std::ops::Range<usize> },
    Disk { run: &'r DiskRun, position: u64, block: Vec<u64> },
}

impl Source<'_> {
    fn words(&self) -> &[u64] {
        match self {
            Self::Memory { run, .. } => run.words(),
            Self::Disk { block, .. } => block,
        }
    }

    fn has_more(&self) -> bool {
        match self {
            Self::Memory { places, .. } => !places.is_empty(),
            Self::Disk { run, position, .. } => *position < run.end(),
        }
    }
}

impl Cursor<'_> {
    /// Leaves the window empty only at the end of the range.
    fn refill(&mut self, range: &KeyRange, records: usize) -> Result<()> {
        self.window.drain(..std::mem::take(&mut self.taken));
        match &mut self.source {
            Source::Memory { run, places } => {
                let (words, end) =
                    (run.words(), places.end.min(places.start + records.saturating_sub(self.window.len())));
                // Decoding loads a little past the end of a record.
                let usual_words = (words.len() / run.records().max(1) + 3).min(32);
                self.window.extend(run.offsets(places.start..end).map(|offset| {
                    prefetch(words, offset);
                    (1..usual_words).rev().step_by(8).for_each(|word| prefetch(words, offset + word));
                    offset as u32
                }));
                places.start = end;
            }
            Source::Disk { run, position, block } => {
                while self.window.is_empty() && *position < run.end() {
                    *position = run.read_block(*position, block)?;
                    self.window.extend(Record::offsets(block, 0).map(|offset| offset as u32));
                    let below = |window: &[u32], key: &[u8]| {
                        window.partition_point(|&offset| Record::key_at(block, offset as usize) < key)
                    };
                    let count = range.end.as_ref().map_or(self.window.len(), |end| below(&self.window, end));
                    if count < self.window.len() {
                        self.window.truncate(count);
                        *position = run.end();
                    }
                    self.window.drain(..below(&self.window, &range.start));
                }
            }
        }
        Ok(())
    }
}

impl<'r> Merge<'r> {
    pub fn new(runs: &'r [Run], range: &'r KeyRange) -> Self {
        let source = |run: &'r Run| match run {
            Run::Memory(run) => {
                let end = range.end.as_ref().map_or(run.records(), |end| run.count_below(end));
                Source::Memory { run, places: run.count_below(&range.start)..end }
            }
            Run::Disk(run) => Source::Disk { run, position: run.position_for(&range.start), block: Vec::new() },
        };
        Self {
            cursors: runs.iter().map(|run| Cursor { source: source(run), window: Vec::new(), taken: 0 }).collect(),
            range,
        }
    }

    /// `None` at the end of the range.
    pub fn next<'a>(&'a mut self, arena: &'a Bump) -> Result<Option<&'a [Record<'a>]>> {
        let share = (BATCH_RECORDS / self.cursors.len().max(1)).max(64);
        self.cursors.iter_mut().try_for_each(|cursor| cursor.refill(self.range, share))?;
        self.cursors.retain(|cursor| !cursor.window.is_empty());

        // Records up to the least of the windows' last keys cannot be preceded by any still unread.
        let windows: Vec<_> =
            self.cursors.iter_mut().map(|each| (&each.source, &each.window[..], &mut each.taken)).collect();
        let unfinished = windows.iter().filter(|(source, ..)| source.has_more());
        let bound = unfinished
            .map(|(source, window, _)| Record::key_at(source.words(), window[window.len() - 1] as usize))
            .min();
        let mut pieces = Vec::with_capacity(windows.len());
        for (source, window, taken) in windows {
            let words = source.words();
            *taken = window
                .partition_point(|&offset| bound.is_none_or(|bound| Record::key_at(words, offset as usize) <= bound));
            if *taken > 0 {
                pieces.push(
                    &*arena.alloc_slice_fill_iter(
                        window[..*taken].iter().map(|&offset| Record::at(words, offset as usize)),
                    ),
                );
            }
        }
        Ok(match pieces[..] {
            [] => None,
            [only] => Some(only),
            [a, b] => Some(merge_two(a, b, arena)),
            _ => Some(sort_together(&pieces, arena)),
        })
    }
}

fn merge_two<'a>(a: &[Record<'a>], b: &[Record<'a>], arena: &'a Bump) -> &'a [Record<'a>] {
    let (first, last) = (a[0].key.min(b[0].key), a[a.len() - 1].key.max(b[b.len() - 1].key));
    let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
    let starts = |records: &[Record]| {
        &*arena.alloc_slice_fill_iter(records.iter().map(|record| sixteen_from(record.key, shared)))
    };
    let (starts_a, starts_b) = (starts(a), starts(b));
    let mut merged = ArenaVec::with_capacity_in(a.len() + b.len(), arena);
    let (mut next_a, mut next_b) = (0, 0);
    while let (Some(start_a), Some(start_b)) = (starts_a.get(next_a), starts_b.get(next_b)) {
        let (from_a, from_b) = (&a[next_a], &b[next_b]);
        let b_is_first = if start_a == start_b {
            !same_bytes(from_b.key, from_a.key) && from_b.key < from_a.key
        } else {
            start_b < start_a
        };
        merged.push(*std::hint::select_unpredictable(b_is_first, from_b, from_a));
        (next_a, next_b) = (next_a + usize::from(!b_is_first), next_b + usize::from(b_is_first));
    }
    merged.extend_from_slice_copy(&a[next_a..]);
    merged.extend_from_slice_copy(&b[next_b..]);
    merged.into_bump_slice()
}

impl Keys for Vec<&Record<'_>> {
    #[inline(always)]
    fn key(&self, id: usize) -> &[u8] {
        self[id].key
    }

    fn prefetch(&self, _: usize, _: usize) {}
}

/// In the cache, sorting afresh beats a heap or a tree of comparisons.
fn sort_together<'a>(pieces: &[&[Record<'a>]], arena: &'a Bump) -> &'a [Record<'a>] {
    let records: Vec<&Record> = pieces.iter().copied().flatten().collect();
    let (entries, id_bits) = (arena.alloc_slice_fill_with(records.len(), |id| id as u64), records.len().ilog2() + 1);
    sort_ids(entries, id_bits, &records);
    arena.alloc_slice_fill_iter(entries.iter().map(|entry| *records[(entry & ((1 << id_bits) - 1)) as usize]))
}
