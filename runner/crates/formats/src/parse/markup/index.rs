//! Finds the selectors that a name may match, so that thousands of them cost no more than a few.

use super::names::Name;

/// Among so many selectors, a name's last letter leaves few enough to compare.
const MAX_COMPARED: usize = 32;
/// Both cases of a letter leave the same remainder by this.
const ENDINGS: usize = 32;

#[derive(Default)]
pub struct NameIndex {
    count: usize,
    by_ending: [Vec<usize>; ENDINGS],
    by_key: foldhash::HashMap<Vec<u8>, Vec<usize>>,
}

impl NameIndex {
    /// Numbers are added in ascending order.
    pub fn add(&mut self, name: &Name, number: usize) {
        self.count += 1;
        self.by_ending[ending_of(name.local().as_bytes())].push(number);
        let key = key_of(name.local().as_bytes());
        self.by_key.entry(key).or_default().push(number);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// In ascending order. Every selector that is the same as `found`, or similar, is among them.
    #[inline(always)]
    pub fn candidates(&self, found: &[u8]) -> &[usize] {
        if self.count <= MAX_COMPARED {
            return &self.by_ending[ending_of(found)];
        }
        self.look_up(found)
    }

    #[inline(never)]
    fn look_up(&self, found: &[u8]) -> &[usize] {
        self.by_key.get(&key_of(found)).map_or(&[], Vec::as_slice)
    }
}

#[inline(always)]
fn ending_of(name: &[u8]) -> usize {
    name.last().map_or(0, |&last| usize::from(last) % ENDINGS)
}

/// The name without what similar names differ in.
fn key_of(name: &[u8]) -> Vec<u8> {
    let local = name.rsplit(|&byte| byte == b':').next().unwrap_or(name);
    local.to_ascii_lowercase()
}
