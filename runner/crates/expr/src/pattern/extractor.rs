//! Finds the first group of a match, or the whole match if the pattern has no group.

use std::convert::Infallible;

use mrrun_core::simd::Isa;
use regex_syntax::hir::{Hir, HirKind};

use super::enclosed::{Enclosed, FirstTry};
use super::{Finder, GroupFinder, Submatches, syntax_tree};

#[derive(Clone)]
pub struct Extractor {
    pub finder: Finder,
    /// Set if they never vary. Finding a match is several times faster than finding its groups.
    margins: Option<Margins>,
    /// Set where this is the quicker way to the first match's group, as it is without margins.
    group_finder: Option<GroupFinder>,
    enclosed: Option<Enclosed>,
}

/// The bytes of a match on either side of the group.
#[derive(Clone, Copy, Default)]
struct Margins {
    before: usize,
    after: usize,
}

impl Extractor {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let finder = Finder::new(pattern)?;
        let has_group = finder.regex.captures_len() > 1;
        if !has_group {
            return Ok(Self {
                finder,
                margins: Some(Margins::default()),
                group_finder: None,
                enclosed: None,
            });
        }
        let margins = Margins::of(pattern);
        let group_finder = GroupFinder::new(finder.regex.clone(), vec![1]);
        let is_quicker = margins.is_none() || group_finder.has_prefix();
        Ok(Self {
            finder,
            margins,
            group_finder: is_quicker.then_some(group_finder),
            enclosed: syntax_tree(pattern).as_ref().and_then(Enclosed::of),
        })
    }

    #[inline(always)]
    pub fn first<'t>(&mut self, isa: impl Isa, text: &'t [u8]) -> Option<&'t [u8]> {
        if let Some(enclosed) = &self.enclosed {
            match enclosed.first_try(isa, text) {
                FirstTry::Group(group) => return Some(group),
                FirstTry::NoMatch => return None,
                FirstTry::Unknown => {}
            }
        }
        if let Some(group_finder) = &mut self.group_finder {
            let is_match = group_finder.search(isa, text);
            return if is_match {
                group_finder.group(text, 1)
            } else {
                None
            };
        }
        let found = self.finder.find(text, 0)?;
        Some(self.margins?.cut(&text[found]))
    }

    /// Calls `found` with the group of each match in which it takes part.
    #[inline(always)]
    pub fn for_each<'t>(
        &self,
        submatches: &mut Submatches,
        text: &'t [u8],
        mut found: impl FnMut(&'t [u8]),
    ) {
        let Ok(()) = match self.margins {
            Some(margins) => self.finder.try_each::<Infallible>(text, |range| {
                found(margins.cut(&text[range]));
                Ok(())
            }),
            None => submatches.try_each(&self.finder, text, |groups| {
                groups.get(text, 1).into_iter().for_each(&mut found);
                Ok(())
            }),
        };
    }
}

impl Margins {
    fn of(pattern: &str) -> Option<Self> {
        let tree = syntax_tree(pattern)?;
        let pieces = match tree.kind() {
            HirKind::Concat(pieces) => pieces,
            _ => std::slice::from_ref(&tree),
        };
        let is_first_group =
            |piece: &Hir| matches!(piece.kind(), HirKind::Capture(group) if group.index == 1);
        let group = pieces.iter().position(is_first_group)?;
        Some(Self {
            before: fixed_length(&pieces[..group])?,
            after: fixed_length(&pieces[group + 1..])?,
        })
    }

    #[inline(always)]
    fn cut(self, found: &[u8]) -> &[u8] {
        &found[self.before..found.len() - self.after]
    }
}

/// The bytes that `pieces` match, if that is always the same number.
fn fixed_length(pieces: &[Hir]) -> Option<usize> {
    let mut total = 0;
    for piece in pieces {
        let length = piece.properties().minimum_len()?;
        if piece.properties().maximum_len() != Some(length) {
            return None;
        }
        total += length;
    }
    Some(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_group_is_that_of_the_regex() {
        let mut random = fastrand::Rng::with_seed(3);
        for pattern in [
            "ab(.*)b",
            "(ab+)c",
            "ab(c|a)?b",
            "a+(b+)",
            "ab(é*?)c$",
            "(?:ab|c)(.)",
            "aa(a)",
            "(ab)*c",
            "ab|(c)",
            "a(.+)b",
            "a(.*?)bc",
            "a(.+?)b",
            "b([^c]*)c",
            "a([bé]+)",
            "a([ab]*)ab",
            "é(.*)é",
            "a((?-u:.)*)é",
        ] {
            let mut extractor = Extractor::new(pattern).unwrap();
            let regex = extractor.finder.regex.clone();
            for _ in 0..2000 {
                let pieces = [
                    &b"a"[..],
                    b"b",
                    b"ab",
                    b"c",
                    b"\xff",
                    "é".as_bytes(),
                    &[b'a'; 61],
                ];
                let text = (0..random.usize(..9))
                    .map(|_| *random.choice(&pieces).unwrap())
                    .collect::<Vec<_>>()
                    .concat();
                let expected = regex
                    .captures(&text)
                    .and_then(|groups| groups.get(1))
                    .map(|group| group.as_bytes());
                let found = extractor.first(mrrun_core::simd::Portable, &text);
                assert_eq!(found, expected, "{pattern} on {}", text.escape_ascii());
            }
        }
    }
}
