//! The patterns of SQL's `like`. A backslash makes the next character ordinary.

use mrrun_core::simd::{Isa, find, same_bytes, starts_with};
use regex::bytes::Regex;

use super::compile;

#[derive(Clone)]
pub enum Like {
    Equal(Vec<u8>),
    /// The texts between its `%`, of which the first and the last may be empty.
    Pieces {
        first: Vec<u8>,
        inner: Vec<Vec<u8>>,
        last: Vec<u8>,
    },
    /// For a pattern that has a `_`.
    General(Regex),
}

/// A character, or `None` for a `_`.
type Symbol = Option<char>;

/// What stands before, between and after the pattern's `%`.
fn split(pattern: &str) -> Vec<Vec<Symbol>> {
    let mut pieces = Vec::new();
    let mut piece = Vec::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '%' => pieces.push(std::mem::take(&mut piece)),
            '_' => piece.push(None),
            '\\' => piece.push(Some(characters.next().unwrap_or('\\'))),
            _ => piece.push(Some(character)),
        }
    }
    pieces.push(piece);
    pieces
}

fn as_regex(pieces: &[Vec<Symbol>]) -> Result<Regex, String> {
    const ANYTHING: &str = "(?s-u:.)*";
    let spell = |symbol: &Symbol| match symbol {
        Some(character) => regex::escape(&character.to_string()),
        None => "(?s:.)".into(),
    };
    let spell_all = |piece: &Vec<Symbol>| piece.iter().map(spell).collect::<String>();
    let body = Vec::from_iter(pieces.iter().map(spell_all)).join(ANYTHING);
    // Open ends are left unanchored, which lets the engine search for the text between them.
    let body = match body.strip_prefix(ANYTHING) {
        Some(rest) => rest.to_string(),
        None => format!("^{body}"),
    };
    match body.strip_suffix(ANYTHING) {
        Some(rest) => compile(rest),
        None => compile(&format!("{body}$")),
    }
}

impl Like {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let pieces = split(pattern);
        let as_text = |piece: &Vec<Symbol>| {
            let text: Option<String> = piece.iter().copied().collect();
            text.map(String::into_bytes)
        };
        let Some(mut texts) = pieces.iter().map(as_text).collect::<Option<Vec<_>>>() else {
            return as_regex(&pieces).map(Self::General);
        };
        let first = texts.remove(0);
        let Some(last) = texts.pop() else {
            return Ok(Self::Equal(first));
        };
        texts.retain(|text| !text.is_empty());
        Ok(Self::Pieces {
            first,
            inner: texts,
            last,
        })
    }

    #[inline(always)]
    pub fn is_match(&self, isa: impl Isa, text: &[u8]) -> bool {
        let (first, inner, last) = match self {
            Self::Equal(whole) => return same_bytes(text, whole),
            Self::General(regex) => return regex.is_match(text),
            Self::Pieces { first, inner, last } => (first, inner, last),
        };
        let end = text.len().saturating_sub(last.len());
        let Some(mut rest) = text.get(first.len()..end) else {
            return false;
        };
        let has_first = first.is_empty() || starts_with(text, first);
        let has_last = last.is_empty() || same_bytes(&text[end..], last);
        // The earliest place for each piece leaves the most room for the others.
        for piece in inner {
            let Some(start) = find(isa, rest, piece) else {
                return false;
            };
            rest = &rest[start + piece.len()..];
        }
        has_first & has_last
    }
}

#[cfg(test)]
mod tests {
    use mrrun_core::simd::vectorized;

    use super::*;

    #[test]
    fn pieces_match_what_the_regex_does() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut matches = 0;
        for _ in 0..500 {
            let mut pick = |symbols: &[&str], most: usize| -> String {
                let count = random.usize(..most);
                let symbol = |_| *random.choice(symbols).unwrap();
                (0..count).map(symbol).collect()
            };
            let pattern = pick(&["%", "%", "a", "ab", "é", r"\%", r"\_"], 6);
            let like = Like::new(&pattern).unwrap();
            assert!(!matches!(like, Like::General(_)));
            let regex = as_regex(&split(&pattern)).unwrap();
            for _ in 0..60 {
                let text = pick(&["a", "a", "b", "é", "%", "_"], 7);
                let is_match = vectorized!(|isa| like.is_match(isa, text.as_bytes()));
                let expected = regex.is_match(text.as_bytes());
                assert_eq!(is_match, expected, "{text} like {pattern}");
                matches += usize::from(is_match);
            }
        }
        assert!(matches > 2000);
    }
}
