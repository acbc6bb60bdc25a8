//! Finds the place of a key among sorted bounds, by comparing single words.

use std::borrow::Cow;

use mrrun_core::simd::{Isa, Portable, is_less_from, starts_with};

use super::packing::Packing;

/// Up to this many bounds are compared whole.
const FEW: usize = 2;
/// A longer shared start is compared by itself, so that the packing sees what comes after it.
const SHORT_START_BYTES: usize = 8;
/// Bounds the recursion.
const MAX_LEVELS: usize = 64;
/// How many keys are searched for at once.
pub const SEARCHED_KEYS: usize = 32;

/// A search tree. Each level passes over the bytes that its bounds share, and packs the next bits
/// in which they differ into a word: their head.
pub struct BoundSearch<'b> {
    bounds: &'b [Cow<'b, [u8]>],
    /// How many bounds come before these.
    before: usize,
    /// The levels above have compared this many bytes.
    checked: usize,
    /// All the bounds go on with this.
    shared: &'b [u8],
    packing: Packing,
    /// One for each bound, then `reach` of a number above all heads.
    heads: Vec<u64>,
    /// For each value of a head's top bits, how many heads have a lower one.
    jumps: Vec<u32>,
    /// Leaves those top bits of a head.
    jump_shift: u32,
    /// More than the most heads that share their top bits.
    reach: usize,
    /// For the first of each span of more than `FEW` equal heads, the level that tells them apart.
    ties: Vec<Option<Box<Self>>>,
}

impl<'b> BoundSearch<'b> {
    /// The bounds ascend strictly.
    pub fn new(bounds: &'b [Cow<'b, [u8]>]) -> Self {
        Self::level(bounds, 0, 0, MAX_LEVELS)
    }

    /// The bounds agree up to `checked`.
    fn level(bounds: &'b [Cow<'b, [u8]>], before: usize, checked: usize, levels: usize) -> Self {
        let shared = long_shared_start(bounds, checked);
        let rests = bounds.iter().map(|bound| &bound[checked + shared.len()..]);
        let packing = Packing::new(rests.clone());
        let mut heads: Vec<u64> = rests.map(|rest| packing.pack(Portable, rest).0).collect();

        let mut ties = Vec::with_capacity(heads.len());
        for tied in heads.chunk_by(u64::eq) {
            let start = ties.len();
            let end = start + tied.len();
            // Bounds that differ only in zeros at their ends cannot be told apart.
            if (FEW + 1..heads.len()).contains(&tied.len()) && levels > 0 {
                let checked = checked + shared.len();
                let level = Self::level(&bounds[start..end], before + start, checked, levels - 1);
                ties.push(Some(Box::new(level)));
            }
            ties.resize_with(end, || None);
        }

        let jump_bits = packing
            .bits()
            .min(usize::BITS - heads.len().leading_zeros());
        let jump_shift = packing.bits() - jump_bits;
        let heads_below = |top: u64| heads.partition_point(|head| head >> jump_shift < top) as u32;
        let jumps: Vec<u32> = (0..=1 << jump_bits).map(heads_below).collect();
        let crowds = jumps.windows(2).map(|pair| pair[1] - pair[0]);
        let reach = crowds.max().unwrap_or(0) as usize + 1;
        heads.resize(heads.len() + reach, Packing::ABOVE_ALL);
        Self {
            bounds,
            before,
            checked,
            shared,
            packing,
            heads,
            jumps,
            jump_shift,
            reach,
            ties,
        }
    }

    /// For each key, how many bounds are less than it or equal to it.
    #[inline(always)]
    pub fn places(&self, isa: impl Isa, keys: &[&[u8]; SEARCHED_KEYS]) -> [usize; SEARCHED_KEYS] {
        let mut heads = [0; SEARCHED_KEYS];
        let mut are_usual = [false; SEARCHED_KEYS];
        let mut places = [0; SEARCHED_KEYS];
        for (row, key) in keys.iter().enumerate() {
            (heads[row], are_usual[row]) = self.head(isa, key);
            places[row] = self.jumps[(heads[row] >> self.jump_shift) as usize] as usize;
        }
        // Hot loop: the searches go in step and without branches, so none waits for its own loads.
        let mut size = self.reach;
        while size > 1 {
            let half = size / 2;
            let upper = &self.heads[half - 1..];
            for (below, &head) in places.iter_mut().zip(&heads) {
                // The sign of the difference, as a comparison may become a branch.
                let is_less = (upper[*below] as i64).wrapping_sub(head as i64) >> (i64::BITS - 1);
                *below += half & is_less as usize;
            }
            size -= half;
        }
        for (row, place) in places.iter_mut().enumerate() {
            if !are_usual[row] {
                *place = self.place_by_whole_keys(keys[row]);
            } else if self.heads[*place] == heads[row] {
                *place = self.place_among_ties(isa, keys[row], *place);
            }
        }
        places
    }

    /// The key's head, and whether that may be compared with those of the bounds.
    #[inline(always)]
    fn head(&self, isa: impl Isa, key: &[u8]) -> (u64, bool) {
        let after = |length: usize| &key[length.min(key.len())..];
        let is_within = self.shared.is_empty() || starts_with(after(self.checked), self.shared);
        let rest = after(self.checked + self.shared.len());
        let (head, is_usual) = self.packing.pack(isa, rest);
        (head, is_within & is_usual)
    }

    /// `first` is the first bound that has the key's head.
    #[inline(always)]
    fn place_among_ties(&self, isa: impl Isa, key: &[u8], mut first: usize) -> usize {
        let mut level = self;
        while let Some(next) = &level.ties[first] {
            level = next;
            let (head, is_usual) = level.head(isa, key);
            if !is_usual {
                return level.place_by_whole_keys(key);
            }
            first = level.heads.partition_point(|&bound| bound < head);
            if level.heads[first] != head {
                return level.before + first;
            }
        }
        if level.heads.get(first + FEW) == Some(&level.heads[first]) {
            return level.place_by_whole_keys(key);
        }
        let tied = level.bounds[first..].iter().take(FEW);
        let passed = tied.take_while(|bound| !is_less_from(key, bound, level.checked));
        level.before + first + passed.count()
    }

    fn place_by_whole_keys(&self, key: &[u8]) -> usize {
        let is_passed = |bound: &Cow<[u8]>| !is_less_from(key, bound, self.checked);
        self.before + self.bounds.partition_point(is_passed)
    }
}

/// What all the bounds have from `depth` on, unless that is short.
fn long_shared_start<'b>(bounds: &'b [Cow<'b, [u8]>], depth: usize) -> &'b [u8] {
    let [first, .., last] = bounds else {
        return &[];
    };
    let pairs = first[depth..].iter().zip(&last[depth..]);
    let length = pairs.take_while(|(a, b)| a == b).count();
    if length <= SHORT_START_BYTES {
        return &[];
    }
    &first[depth..depth + length]
}

#[cfg(test)]
mod tests {
    use mrrun_core::simd::vectorized;

    use super::*;

    #[test]
    fn the_place_is_that_of_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..300 {
            let stems: Vec<Vec<u8>> = (0..3)
                .map(|_| vec![random.u8(..2); random.usize(..90)])
                .collect();
            let count = random.usize(..200);
            let longest = random.usize(1..60);
            let spread = random.u8(1..128);
            let mut key = || {
                let mut key = random.choice(&stems).unwrap().clone();
                key.extend(
                    (0..random.usize(..longest))
                        .map(|_| random.u8(..3) * random.u8(..2) * spread)
                        .collect::<Vec<_>>(),
                );
                key
            };
            let bounds = Vec::from_iter(
                (0..count)
                    .map(|_| Cow::from(key()))
                    .collect::<std::collections::BTreeSet<_>>(),
            );
            let search = BoundSearch::new(&bounds);
            for key in (0..200)
                .map(|_| key())
                .chain(bounds.iter().map(|bound| bound.to_vec()))
            {
                assert_eq!(
                    vectorized!(|isa| search.places(isa, &[&key[..]; SEARCHED_KEYS])[3]),
                    bounds.iter().filter(|bound| ***bound <= *key).count()
                );
            }
        }
    }
}
