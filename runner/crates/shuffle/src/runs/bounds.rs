//! Finds the place of a key among sorted bounds, by comparing words.

use std::borrow::Cow;

use mrrun_core::simd::{is_less_from, sixteen_from, starts_with};

/// Up to this many bounds are compared whole.
const FEW: usize = 2;
/// One less than fit, so that the sign of two heads' difference tells their order.
const HEAD_BYTES: usize = 15;
/// Bounds the recursion.
const MAX_LEVELS: usize = 64;
/// How many keys are searched for at once.
pub const SEARCHED_KEYS: usize = 16;

/// A search tree. Each level passes over the bytes that its bounds share, and compares the next
/// few.
pub struct BoundSearch<'b> {
    bounds: &'b [Cow<'b, [u8]>],
    /// How many bounds come before these.
    before: usize,
    /// All the bounds start with this.
    shared: &'b [u8],
    /// How much of `shared` the level above has checked.
    checked: usize,
    /// Empty if the bounds are to be compared whole.
    heads: Vec<i128>,
    /// For the first of each span of equal heads, the level that tells them apart.
    ties: Vec<Option<Box<Self>>>,
}

/// The bytes from `depth` on, filled up with zeros, as a number that orders as they do.
#[inline(always)]
fn head(key: &[u8], depth: usize) -> i128 {
    (sixteen_from(key, depth) >> 8) as i128
}

impl<'b> BoundSearch<'b> {
    /// The bounds ascend strictly.
    pub fn new(bounds: &'b [Cow<'b, [u8]>]) -> Self {
        Self::level(bounds, 0, 0, MAX_LEVELS)
    }

    /// The bounds, filled up with zeros, agree up to `checked`.
    fn level(bounds: &'b [Cow<'b, [u8]>], before: usize, checked: usize, levels: usize) -> Self {
        let mut level = Self {
            bounds,
            before,
            shared: &[],
            checked,
            heads: Vec::new(),
            ties: Vec::new(),
        };
        if bounds.len() <= FEW || bounds[0].len() < checked || levels == 0 {
            return level;
        }
        let first = &bounds[0];
        let last = &bounds[bounds.len() - 1];
        let depth = first
            .iter()
            .zip(&**last)
            .take_while(|(a, b)| a == b)
            .count();
        level.shared = &first[..depth];
        for tied in bounds.chunk_by(|a, b| head(a, depth) == head(b, depth)) {
            let next_level = Self::level(
                tied,
                before + level.heads.len(),
                depth + HEAD_BYTES,
                levels - 1,
            );
            level.ties.push(Some(Box::new(next_level)));
            level
                .heads
                .extend(tied.iter().map(|bound| head(bound, depth)));
            level.ties.resize_with(level.heads.len(), || None);
        }
        level
    }

    /// For each key, how many bounds are less than it or equal to it.
    #[inline(always)]
    pub fn places(&self, keys: &[&[u8]; SEARCHED_KEYS]) -> [usize; SEARCHED_KEYS] {
        let mut heads = [0; SEARCHED_KEYS];
        heads
            .iter_mut()
            .zip(keys)
            .for_each(|(word, key)| *word = head(key, self.shared.len()));
        // Hot loop: the searches go in step and without branches, so none waits for its own loads.
        let mut below = [0; SEARCHED_KEYS];
        let mut size = self.heads.len();
        while size > 1 {
            let half = size / 2;
            let upper = &self.heads[half - 1..];
            for (below, &head) in below.iter_mut().zip(&heads) {
                // A comparison of 128 bits would become a branch.
                let is_less = upper[*below].wrapping_sub(head) >> (i128::BITS - 1);
                *below += half & is_less as usize;
            }
            size -= half;
        }
        for ((below, head), key) in below.iter_mut().zip(heads).zip(keys) {
            *below = match self.heads.get(*below) {
                Some(&bound) if self.is_within(key) => {
                    self.place_near(key, head, *below + usize::from(bound < head))
                }
                _ => self.place_by_whole_keys(key),
            };
        }
        below
    }

    fn place(&self, key: &[u8]) -> usize {
        if self.heads.is_empty() || !self.is_within(key) {
            return self.place_by_whole_keys(key);
        }
        let head = head(key, self.shared.len());
        self.place_near(key, head, self.heads.partition_point(|&bound| bound < head))
    }

    /// `below` is how many heads are less than the key's.
    #[inline(always)]
    fn place_near(&self, key: &[u8], head: i128, below: usize) -> usize {
        if self.heads.get(below) != Some(&head) {
            return self.before + below;
        }
        self.ties[below]
            .as_ref()
            .expect("it is the first with this head")
            .place(key)
    }

    fn place_by_whole_keys(&self, key: &[u8]) -> usize {
        self.before
            + self
                .bounds
                .partition_point(|bound| !is_less_from(key, bound, 0))
    }

    #[inline(always)]
    fn is_within(&self, key: &[u8]) -> bool {
        self.shared.len() <= self.checked
            || (key.len() > self.checked
                && starts_with(&key[self.checked..], &self.shared[self.checked..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_is_that_of_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..300 {
            let stems: Vec<Vec<u8>> = (0..3)
                .map(|_| vec![random.u8(..2); random.usize(..30)])
                .collect();
            let count = random.usize(..80);
            let longest = random.usize(1..20);
            let mut key = || {
                let mut key = random.choice(&stems).unwrap().clone();
                key.extend(
                    (0..random.usize(..longest))
                        .map(|_| random.u8(..3) * random.u8(..2))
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
                    search.places(&[&key[..]; SEARCHED_KEYS])[3],
                    bounds.iter().filter(|bound| ***bound <= *key).count()
                );
            }
        }
    }
}
