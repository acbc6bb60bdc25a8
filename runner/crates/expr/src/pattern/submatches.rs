//! Finds one match after another, each with its groups.

use std::ops::Range;

use mrrun_core::simd::vectorized;
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, meta};
use regex_syntax::hir::Look;

use super::backtrack::{Backtracker, Outcome, UNSET};
use super::bytecode::Bytecode;
use super::{Finder, MAX_COMPILED_BYTES, syntax_tree};

/// No assertion looks further past its place: one character.
const LOOKAHEAD_BYTES: usize = 4;

#[derive(Clone)]
pub struct Submatches {
    regex: meta::Regex,
    captures: Captures,
    backtracker: Option<Backtracker>,
    /// Whether a match can only be at the start of the text.
    is_anchored: bool,
    /// Where each group starts and ends.
    slots: Vec<usize>,
}

/// Where each group of one match starts and ends. Group 0 is all of it.
#[derive(Clone, Copy)]
pub struct Groups<'g>(pub &'g [usize]);

impl Groups<'_> {
    #[inline]
    pub fn whole(self) -> Range<usize> {
        self.0[0]..self.0[1]
    }

    /// `None` if the group took no part.
    #[inline]
    pub fn get(self, text: &[u8], group: usize) -> Option<&[u8]> {
        text.get(self.0[2 * group]..self.0[2 * group + 1])
    }
}

impl Submatches {
    /// `pattern` is known to be valid.
    pub fn new(pattern: &str) -> Result<Self, String> {
        let tree = syntax_tree(pattern).ok_or("the pattern is not valid")?;
        let config = meta::Config::new()
            .utf8_empty(false)
            .nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let regex = meta::Builder::new().configure(config).build_from_hir(&tree);
        let regex = regex.map_err(|error| format!("the pattern is not valid: {error}"))?;
        let groups: Vec<usize> = (1..regex.captures_len()).collect();
        Ok(Self {
            captures: regex.create_captures(),
            backtracker: Bytecode::new(&tree, &groups).map(Backtracker::new),
            is_anchored: tree.properties().look_set_prefix().contains(Look::Start),
            slots: vec![UNSET; 2 * regex.captures_len()],
            regex,
        })
    }

    /// Calls `each` with every match, from left to right. `finder` has the same pattern.
    #[inline(always)]
    pub fn try_each<E>(
        &mut self,
        finder: &Finder,
        text: &[u8],
        mut each: impl FnMut(Groups) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.is_anchored {
            match self.backtrack(text, 0) {
                Outcome::Match(_) => return each(Groups(&self.slots)),
                Outcome::NoMatch => return Ok(()),
                Outcome::GaveUp => {}
            }
        }
        finder.try_each(text, |found| each(self.of(text, found)))
    }

    /// Reads little further than the match, so that all of a text's matches take linear time.
    fn of(&mut self, text: &[u8], found: Range<usize>) -> Groups<'_> {
        // The cut can bring a false match about, but not one that ends where the true one does.
        let near = &text[..text.len().min(found.end + LOOKAHEAD_BYTES)];
        if !matches!(self.backtrack(near, found.start), Outcome::Match(end) if end == found.end) {
            let input = Input::new(text).range(found).anchored(Anchored::Yes);
            self.regex.search_captures(&input, &mut self.captures);
            let ends = self.slots.as_chunks_mut().0;
            for (ends, group) in ends.iter_mut().zip(self.captures.iter()) {
                *ends = group.map_or([UNSET; 2], |span| [span.start, span.end]);
            }
        }
        Groups(&self.slots)
    }

    fn backtrack(&mut self, text: &[u8], start: usize) -> Outcome {
        let Some(backtracker) = &mut self.backtracker else {
            return Outcome::GaveUp;
        };
        self.slots.fill(UNSET);
        let outcome = vectorized!(|isa| backtracker.match_at(isa, text, start, &mut self.slots));
        if let Outcome::Match(end) = outcome {
            self.slots[0] = start;
            self.slots[1] = end;
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::super::backtrack::tests::random_pattern;
    use super::*;

    #[test]
    fn all_groups_of_all_matches_are_those_of_the_regex() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut compared = 0;
        for _ in 0..600 {
            let pattern = format!("({})", random_pattern(&mut random, 2));
            let finder = Finder::new(&pattern).unwrap();
            let mut submatches = Submatches::new(&pattern).unwrap();
            let count = submatches.regex.captures_len();
            for _ in 0..20 {
                let length = random.usize(..16);
                let piece = |_| random.choice(["a", "b", "é", " ", "aaaaa"]).unwrap();
                let text: String = (0..length).map(piece).collect();
                let text = text.as_bytes();
                let mut found = Vec::new();
                let note = |groups: Groups| {
                    found.extend((0..count).map(|group| groups.get(text, group)));
                    Ok::<(), ()>(())
                };
                submatches.try_each(&finder, text, note).unwrap();
                let mut expected = Vec::new();
                let note = |range| {
                    let input = Input::new(text).range(range).anchored(Anchored::Yes);
                    let mut captures = submatches.regex.create_captures();
                    submatches.regex.search_captures(&input, &mut captures);
                    expected.extend(captures.iter().map(|span| Some(&text[span?])));
                    Ok::<(), ()>(())
                };
                finder.try_each(text, note).unwrap();
                assert_eq!(found, expected, "{pattern} on {}", text.escape_ascii());
                compared += found.len();
            }
        }
        assert!(compared > 10_000);
    }
}
