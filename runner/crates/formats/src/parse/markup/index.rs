//! Finds the selectors that a name may match, so that thousands of them cost no more than a few.

use super::names::Name;

/// So many selectors are compared faster than a name is hashed.
const MAX_COMPARED: usize = 16;

#[derive(Default)]
pub struct NameIndex {
    all: Vec<usize>,
    by_key: foldhash::HashMap<Vec<u8>, Vec<usize>>,
}

impl NameIndex {
    /// Numbers are added in ascending order.
    pub fn add(&mut self, name: &Name, number: usize) {
        self.all.push(number);
        let key = key_of(name.local().as_bytes());
        self.by_key.entry(key).or_default().push(number);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// In ascending order. Every selector that is the same as `found`, or similar, is among them.
    #[inline(always)]
    pub fn candidates(&self, found: &[u8]) -> &[usize] {
        if self.all.len() <= MAX_COMPARED {
            return &self.all;
        }
        self.look_up(found)
    }

    #[inline(never)]
    fn look_up(&self, found: &[u8]) -> &[usize] {
        self.by_key.get(&key_of(found)).map_or(&[], Vec::as_slice)
    }
}

/// The name without what similar names differ in.
fn key_of(name: &[u8]) -> Vec<u8> {
    let local = name.rsplit(|&byte| byte == b':').next().unwrap_or(name);
    local.to_ascii_lowercase()
}
