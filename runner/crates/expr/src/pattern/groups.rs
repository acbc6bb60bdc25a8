//! Finds the groups of a pattern's first match, by backtracking where that works.

use mrrun_core::simd::{Isa, find};
use regex::bytes::{CaptureLocations, Regex};

use super::backtrack::{Backtracker, Outcome, UNSET};
use super::bytecode::Bytecode;
use super::guard::Guard;
use super::pike::PikeVm;

/// How many starts are tried by backtracking. Finding each may take a pass over the text, and only
/// a guard can make one fail.
const MAX_STARTS: usize = 16;

#[derive(Clone)]
pub struct GroupFinder {
    regex: Regex,
    locations: CaptureLocations,
    backtracker: Option<Backtracker>,
    has_guards: bool,
    /// Stands in for the general engine if the pattern has guards. Made when first needed.
    pike_vm: Option<PikeVm>,
    /// What every match starts with. It may be empty.
    prefix: Vec<u8>,
    /// The groups that are wanted.
    groups: Vec<usize>,
    /// Where each group starts and ends.
    slots: Vec<usize>,
}

impl GroupFinder {
    /// `groups` are numbers from 1.
    pub fn new(regex: Regex, groups: Vec<usize>) -> Self {
        let bytecode =
            super::syntax_tree(regex.as_str()).and_then(|tree| Bytecode::new(&tree, &groups));
        Self {
            prefix: bytecode.as_ref().map(Bytecode::prefix).unwrap_or_default(),
            backtracker: bytecode.map(Backtracker::new),
            has_guards: regex
                .capture_names()
                .flatten()
                .any(|name| Guard::of_group(name).is_some()),
            pike_vm: None,
            slots: vec![UNSET; 2 * regex.captures_len()],
            locations: regex.capture_locations(),
            groups,
            regex,
        }
    }

    /// Whether it can tell where a match may start without the general engine.
    pub fn has_prefix(&self) -> bool {
        !self.prefix.is_empty()
    }

    /// Whether the text has a match.
    #[inline(always)]
    pub fn search(&mut self, isa: impl Isa, text: &[u8]) -> bool {
        let earliest = if self.has_prefix() {
            find(isa, text, &self.prefix)
        } else {
            Some(0)
        };
        let Some(mut start) = earliest else {
            return false;
        };
        for _ in 0..MAX_STARTS {
            let Some(backtracker) = &mut self.backtracker else {
                break;
            };
            for group in &self.groups {
                self.slots[2 * group] = UNSET;
            }
            match backtracker.match_at(isa, text, start, &mut self.slots) {
                Outcome::Match(_) => return true,
                Outcome::NoMatch if start == text.len() => return false,
                Outcome::NoMatch => {}
                Outcome::GaveUp => break,
            }
            // The general engine is quick to find where a match starts, though not its groups.
            match self.regex.find_at(text, start + 1) {
                Some(found) => start = found.start(),
                None => return false,
            }
        }
        if self.has_guards {
            return self.search_with_guards(text, start);
        }
        let is_match = self
            .regex
            .captures_read_at(&mut self.locations, text, start)
            .is_some();
        for &group in &self.groups {
            let (start, end) = self.locations.get(group).unwrap_or((UNSET, UNSET));
            self.slots[2 * group] = start;
            self.slots[2 * group + 1] = end;
        }
        is_match
    }

    #[cold]
    fn search_with_guards(&mut self, text: &[u8], start: usize) -> bool {
        let Some(candidate) = self.regex.find_at(text, start) else {
            return false;
        };
        let pike_vm = self
            .pike_vm
            .get_or_insert_with(|| PikeVm::new(self.regex.as_str()));
        let Some(slots) = pike_vm.search(text, candidate.start()) else {
            return false;
        };
        self.slots = slots;
        true
    }

    /// A group of the match that was last found in this text, if it took part.
    #[inline(always)]
    pub fn group<'t>(&self, text: &'t [u8], group: usize) -> Option<&'t [u8]> {
        text.get(self.slots[2 * group]..self.slots[2 * group + 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backtracking_and_the_pike_vm_agree_on_guards() {
        let mut random = fastrand::Rng::with_seed(4);
        let atoms = [
            ".*",
            ".*?",
            "([0-9]+)",
            r"(\.[0-9]+)?",
            "(-|a)",
            "a*",
            "(1|12)",
            r"\b",
            "$",
        ];
        let guards = [
            "NO_DIGIT_BEFORE",
            "NO_NUMBER_BEFORE",
            "NO_DIGIT_AFTER",
            "NO_FRACTION_AFTER",
        ];
        let mut matches = 0;
        for _ in 0..200 {
            let mut pattern = String::new();
            for number in 0..3 {
                pattern += random.choice(atoms).unwrap();
                pattern += &Guard::group(random.choice(guards).unwrap(), number);
            }
            let regex = Regex::new(&pattern).unwrap();
            let groups: Vec<_> = (1..regex.captures_len())
                .filter(|&group| regex.capture_names().nth(group) == Some(None))
                .collect();
            let mut quick = GroupFinder::new(regex, groups.clone());
            let mut plain = GroupFinder {
                backtracker: None,
                ..quick.clone()
            };
            for _ in 0..30 {
                let text: Vec<u8> = (0..random.usize(..40))
                    .map(|_| b"112.-a "[random.usize(..7)])
                    .collect();
                let found = [&mut quick, &mut plain].map(|finder| {
                    let is_match = finder.search(mrrun_core::simd::Portable, &text);
                    is_match.then(|| {
                        Vec::from_iter(groups.iter().map(|&group| finder.group(&text, group)))
                    })
                });
                assert_eq!(found[0], found[1], "{pattern} on {}", text.escape_ascii());
                matches += usize::from(found[0].is_some());
            }
        }
        assert!(matches > 500);
    }
}
