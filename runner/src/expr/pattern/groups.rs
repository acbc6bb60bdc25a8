//! Finds the groups of a pattern's first match: by backtracking where that works, or else by the general engine.

use regex::bytes::{CaptureLocations, Regex};

use super::matcher::{Matcher, Outcome, UNSET};
use super::program::Program;
use crate::simd::{Isa, find};

#[derive(Clone)]
pub struct GroupFinder {
    regex: Regex,
    locations: CaptureLocations,
    matcher: Option<Matcher>,
    /// What every match starts with. It may be empty.
    prefix: Vec<u8>,
    /// The groups that are wanted, and where each group starts and ends.
    groups: Vec<usize>,
    slots: Vec<usize>,
}

impl GroupFinder {
    /// `groups` are numbers from 1.
    pub fn new(regex: Regex, groups: Vec<usize>) -> Self {
        let program = super::tree(regex.as_str()).and_then(|tree| Program::new(&tree, &groups));
        Self {
            prefix: program.as_ref().map(Program::prefix).unwrap_or_default(),
            matcher: program.map(Matcher::new),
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
        let Some(earliest) = (if self.has_prefix() { find(isa, text, &self.prefix) } else { Some(0) }) else {
            return false;
        };
        let mut start = earliest;
        while let Some(matcher) = &mut self.matcher {
            self.groups.iter().for_each(|group| self.slots[2 * group] = UNSET);
            match matcher.match_at(isa, text, start, &mut self.slots) {
                Outcome::Match => return true,
                // The general engine is quick to find where a match starts, though not its groups.
                Outcome::NoMatch if start == earliest => match self.regex.find_at(text, start) {
                    Some(found) if found.start() > start => start = found.start(),
                    Some(_) => break,
                    None => return false,
                },
                Outcome::NoMatch | Outcome::GaveUp => break,
            }
        }
        let is_match = self.regex.captures_read_at(&mut self.locations, text, start).is_some();
        for &group in &self.groups {
            (self.slots[2 * group], self.slots[2 * group + 1]) = self.locations.get(group).unwrap_or((UNSET, UNSET));
        }
        is_match
    }

    /// A group of the match that was last found in this text, if it took part.
    #[inline(always)]
    pub fn group<'t>(&self, text: &'t [u8], group: usize) -> Option<&'t [u8]> {
        text.get(self.slots[2 * group]..self.slots[2 * group + 1])
    }
}
