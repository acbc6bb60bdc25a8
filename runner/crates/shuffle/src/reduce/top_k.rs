//! Keeps only the first few records of each group, for `top`, `limit`, `first` and their kin.

use std::cmp::Ordering;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::{is_less_from, prefetch, sixteen_from};
use smallvec::SmallVec;

use super::Record;
use super::index::KeyIndex;
use super::record::{Appender, WORD_BYTES, payload_distance};
use super::summary::leaders::TOLERANCE;

/// Records larger than this many words are too rare to reuse.
const MAX_REUSED_WORDS: usize = 4096;

/// How much of a record is prefetched.
const USUAL_RECORD_WORDS: usize = 8;
/// Up to this limit, the records of a list that is about to be pruned are prefetched.
const SHORT_LIMIT: usize = 16;

/// A group gathers up to twice its limit of records, and then drops the later half.
///
/// Each group has a discarded record in the arena, so that the index can find it. Its payload is
/// a `GroupState`, and the score of the record to beat.
pub struct TopKTable {
    /// At least 1.
    limit: usize,
    index: KeyIndex,
    /// The offsets of each group's records. With a limit of 1 there is no need for them.
    lists: Vec<List>,
    /// How many records were listed before their group's first pruning.
    listed: usize,
    free_list: FreeList,
}

type List = SmallVec<[Listed; 4]>;

const STATE_BYTES: usize = 2 * WORD_BYTES;
/// What a listed record takes: its entry, the one that may join it, and the list's slack.
const LISTED_BYTES: usize = 3 * size_of::<Listed>();

#[derive(Clone, Copy)]
struct Listed {
    score: u64,
    offset: u32,
    /// The record's size. Reading it from there would miss the cache.
    words: u32,
}

/// The order of two records, if their scores settle it.
#[inline(always)]
fn by_score(a: u64, b: u64) -> Option<Ordering> {
    (a.abs_diff(b) > TOLERANCE).then(|| b.cmp(&a))
}

/// One word, which is 0 for a new group.
#[derive(Clone, Copy)]
struct GroupState {
    /// The group's place in `lists`, from 1. It is 0 while the group has no list.
    list_number: u32,
    /// The offset of the record that a new one must precede to be kept, or 0 until there is one.
    to_beat: u32,
}

impl GroupState {
    #[inline(always)]
    fn from_word(word: u64) -> Self {
        Self {
            list_number: (word >> 32) as u32,
            to_beat: word as u32,
        }
    }

    #[inline(always)]
    fn to_word(self) -> u64 {
        u64::from(self.list_number) << 32 | u64::from(self.to_beat)
    }
}

/// The offsets of discarded records, by size in words.
#[derive(Default)]
struct FreeList(Vec<Vec<u32>>);

impl FreeList {
    fn discard(&mut self, appender: &mut Appender, offset: u32, words: usize) {
        if words <= MAX_REUSED_WORDS {
            self.0.resize_with(self.0.len().max(words + 1), Vec::new);
            self.0[words].push(offset);
        }
        appender.discard(offset as usize);
    }

    fn fill_or_append(&mut self, appender: &mut Appender, record: Record) -> u32 {
        match self.0.get_mut(record.words()).and_then(Vec::pop) {
            Some(offset) => {
                appender.write_at(offset as usize, record);
                offset
            }
            None => appender.append(record) as u32,
        }
    }
}

impl TopKTable {
    pub fn new(limit: usize) -> Result<Self> {
        Ok(Self {
            limit,
            index: KeyIndex::new()?,
            lists: Vec::new(),
            listed: 0,
            free_list: FreeList::default(),
        })
    }

    pub fn peak_bytes(&self, more_records: usize) -> usize {
        let grows = self.limit > 1 && self.lists.len() + more_records > self.lists.capacity();
        // While a vector grows, it has its old buffer and one of twice the size.
        let lists = self.lists.capacity() * size_of::<List>() * if grows { 3 } else { 1 };
        self.index.peak_bytes(more_records) + lists + LISTED_BYTES * self.listed
    }

    /// The rows that may be kept, for all that their scores tell.
    pub fn contenders<'a>(
        &self,
        words: &[u64],
        groups: &[&[u8]],
        scores: &[u64],
        arena: &'a Bump,
    ) -> &'a [u32] {
        let rows = arena.alloc_slice_fill_copy(groups.len(), 0);
        self.index.find(words, groups, STATE_BYTES, rows);
        let mut count = 0;
        for (row, &score) in scores.iter().enumerate() {
            let state = rows[row] as usize;
            let to_beat = if state == 0 { 0 } else { words[state + 1] };
            rows[count] = row as u32;
            count += usize::from(score >= to_beat.saturating_sub(TOLERANCE));
        }
        &rows[..count]
    }

    /// Each of `groups` is the start of that record's key. The earlier a record comes in its group,
    /// the higher is its score, as for leaders.
    pub fn add<'a>(
        &mut self,
        appender: &mut Appender,
        groups: &[&[u8]],
        records: impl Iterator<Item = (Record<'a>, u64)>,
        arena: &Bump,
    ) -> Result<()> {
        let states = arena.alloc_slice_fill_copy(groups.len(), 0);
        self.index
            .find_or_insert(appender, groups, |_| STATE_BYTES, states)?;
        self.prefetch_kept(appender.words, states);
        for (((record, score), group), &mut state) in records.zip(groups).zip(states) {
            let state = state as usize;
            let to_beat = GroupState::from_word(appender.words[state]).to_beat as usize;
            let is_kept = to_beat == 0
                || match by_score(score, appender.words[state + 1]) {
                    Some(order) => order.is_lt(),
                    None => is_less_from(
                        record.key,
                        Record::key_at(appender.words, to_beat),
                        group.len(),
                    ),
                };
            if is_kept {
                self.keep(appender, state, group, record, score);
            }
        }
        Ok(())
    }

    /// Asks for what `keep` would read and write, a level at a time.
    fn prefetch_kept(&self, words: &[u64], states: &[u32]) {
        let states = states
            .iter()
            .map(|&state| GroupState::from_word(words[state as usize]));
        let list_place = |state: GroupState| (state.list_number as usize).wrapping_sub(1);
        if self.limit == 1 {
            for state in states {
                prefetch(words, state.to_beat as usize);
                prefetch(words, state.to_beat as usize + USUAL_RECORD_WORDS - 1);
            }
            return;
        }
        for state in states.clone() {
            prefetch(&self.lists, list_place(state));
            prefetch(&self.lists, list_place(state).wrapping_add(1));
        }
        let lists = states.filter_map(|state| self.lists.get(list_place(state)));
        for list in lists.clone() {
            prefetch(list, 0);
            prefetch(list, list.len());
        }
        for list in lists {
            if self.limit <= SHORT_LIMIT && list.len() + 1 == 2 * self.limit {
                for listed in list {
                    prefetch(words, listed.offset as usize);
                }
            }
        }
    }

    fn keep(
        &mut self,
        appender: &mut Appender,
        state_offset: usize,
        group: &[u8],
        record: Record,
        score: u64,
    ) {
        if appender.words[state_offset] == 0 {
            appender.discard(state_offset - payload_distance(group.len()));
        }
        let mut state = GroupState::from_word(appender.words[state_offset]);
        if self.limit == 1 {
            if state.to_beat != 0 {
                let words = Record::at(appender.words, state.to_beat as usize).words();
                self.free_list.discard(appender, state.to_beat, words);
            }
            state.to_beat = self.free_list.fill_or_append(appender, record);
            appender.words[state_offset] = state.to_word();
            appender.words[state_offset + 1] = score;
            return;
        }
        if state.list_number == 0 {
            self.lists.push(List::new());
            state.list_number = self.lists.len() as u32;
        }
        let list = &mut self.lists[state.list_number as usize - 1];
        let offset = self.free_list.fill_or_append(appender, record);
        list.push(Listed {
            score,
            offset,
            words: record.words() as u32,
        });
        self.listed += usize::from(state.to_beat == 0);
        if list.len() / 2 == self.limit {
            let key = |listed: &Listed| Record::key_at(appender.words, listed.offset as usize);
            let start = |listed: &Listed| sixteen_from(key(listed), group.len());
            let by_key =
                |a: &Listed, b: &Listed| start(a).cmp(&start(b)).then_with(|| key(a).cmp(key(b)));
            let order =
                |a: &Listed, b: &Listed| by_score(a.score, b.score).unwrap_or_else(|| by_key(a, b));
            let (_, &mut last_kept, _) = list.select_nth_unstable_by(self.limit - 1, order);
            state.to_beat = last_kept.offset;
            appender.words[state_offset + 1] = last_kept.score;
            for listed in list.drain(self.limit..) {
                self.free_list
                    .discard(appender, listed.offset, listed.words as usize);
            }
        }
        appender.words[state_offset] = state.to_word();
    }
}
