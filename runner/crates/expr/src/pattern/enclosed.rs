//! The usual pattern for `extract`: a text, a group that repeats one class, and perhaps a text, as
//! in `id=(\d+)` or `<b>(.*?)</b>`. Its first try at a match needs no interpreter.

use mrrun_core::simd::{Isa, WINDOW, find, starts_with};
use regex_syntax::hir::{Hir, HirKind, Repetition};

use super::bytecode::CharClass;

#[derive(Clone)]
pub struct Enclosed {
    opening: Box<[u8]>,
    class: CharClass,
    /// 0 or 1.
    min: usize,
    is_greedy: bool,
    /// It may be empty, and else starts where a character does.
    closing: Box<[u8]>,
}

pub enum FirstTry<'t> {
    Group(&'t [u8]),
    NoMatch,
    /// Only a full search can tell.
    Unknown,
}

fn literal(piece: &Hir) -> Option<Box<[u8]>> {
    match piece.kind() {
        HirKind::Literal(literal) if str::from_utf8(&literal.0).is_ok() => Some(literal.0.clone()),
        _ => None,
    }
}

impl Enclosed {
    /// `None` for a pattern of another form.
    pub fn of(pattern: &Hir) -> Option<Self> {
        let HirKind::Concat(pieces) = pattern.kind() else {
            return None;
        };
        let (opening, group, closing) = match &pieces[..] {
            [opening, group] => (literal(opening)?, group, Box::default()),
            [opening, group, closing] => (literal(opening)?, group, literal(closing)?),
            _ => return None,
        };
        let HirKind::Capture(group) = group.kind() else {
            return None;
        };
        let &HirKind::Repetition(Repetition {
            min: min @ (0 | 1),
            max: None,
            greedy: is_greedy,
            ref sub,
        }) = group.sub.kind()
        else {
            return None;
        };
        let HirKind::Class(class) = sub.kind() else {
            return None;
        };
        (is_greedy || !closing.is_empty()).then(|| Self {
            opening,
            class: CharClass::new(class),
            min: min as usize,
            is_greedy,
            closing,
        })
    }

    /// Tries for a match at the first opening text.
    #[inline(always)]
    pub fn first_try<'t>(&self, isa: impl Isa, text: &'t [u8]) -> FirstTry<'t> {
        let Some(start) = find(isa, text, &self.opening) else {
            return FirstTry::NoMatch;
        };
        let rest = &text[start + self.opening.len()..];
        let (longest, _) = self.class.span(isa, rest, 0, usize::MAX);
        let length = if self.closing.is_empty() {
            Some(longest)
        } else if self.is_greedy {
            self.last_closing(isa, rest, longest)
        } else {
            find(isa, rest, &self.closing)
        };
        match length {
            Some(length) if (self.min..=longest).contains(&length) => {
                FirstTry::Group(&rest[..length])
            }
            _ => FirstTry::Unknown,
        }
    }

    /// The last place up to `limit` where the closing text starts, if that is within a window.
    #[inline(always)]
    fn last_closing(&self, isa: impl Isa, text: &[u8], limit: usize) -> Option<usize> {
        let from = limit.saturating_sub(WINDOW - 1);
        let near = &text[from..text.len().min(limit + 1)];
        let mut candidates = isa.window(near).equal(self.closing[0]);
        while let Some(bit) = candidates.checked_ilog2() {
            let place = from + bit as usize;
            if starts_with(&text[place..], &self.closing) {
                return Some(place);
            }
            candidates ^= 1 << bit;
        }
        None
    }
}
