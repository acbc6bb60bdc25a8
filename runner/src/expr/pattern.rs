//! Regular expressions. The engine runs in time linear in the text, so no input makes a pattern hang.

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

const MAX_PATTERN_BYTES: usize = 100_000;
const MAX_COMPILED_BYTES: usize = 32 << 20;

/// The error is a message for the job's author.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("the pattern is longer than {MAX_PATTERN_BYTES} bytes"));
    }
    RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("the pattern is not valid: {cause}")
    })
}

/// The regular expression for an SQL `like` pattern. A backslash makes the next character ordinary.
pub(super) fn from_like(like: &str) -> String {
    const ANYTHING: &str = "(?s-u:.)*";
    let mut pieces = Vec::new();
    let mut characters = like.chars();
    while let Some(character) = characters.next() {
        pieces.push(match character {
            '%' => ANYTHING.into(),
            '_' => "(?s:.)".into(),
            '\\' => regex::escape(&characters.next().unwrap_or('\\').to_string()),
            _ => regex::escape(&character.to_string()),
        });
    }
    // Open ends are left unanchored, which lets the engine search for the text between them.
    let body = pieces.concat();
    let body = body.strip_prefix(ANYTHING).map_or(format!("^{body}"), String::from);
    body.strip_suffix(ANYTHING).map_or(format!("{body}$"), String::from)
}

/// Finds the first group of each match, or the whole match if the pattern has no group.
#[derive(Clone)]
pub(super) struct Extractor {
    regex: Regex,
    locations: regex::bytes::CaptureLocations,
    /// The bytes of a match before and after the group, if those never vary. Finding a match is
    /// several times faster than finding its groups.
    margins: Option<(usize, usize)>,
}

impl Extractor {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let regex = compile(pattern)?;
        let margins = if regex.captures_len() == 1 { Some((0, 0)) } else { margins(pattern) };
        Ok(Self { locations: regex.capture_locations(), regex, margins })
    }

    /// The next match from `start`: its group, if that took part, and its range.
    #[inline]
    pub fn find<'t>(&mut self, text: &'t [u8], start: usize) -> Option<(Option<&'t [u8]>, std::ops::Range<usize>)> {
        if let Some((before, after)) = self.margins {
            let found = self.regex.find_at(text, start)?;
            return Some((Some(&text[found.start() + before..found.end() - after]), found.range()));
        }
        let found = self.regex.captures_read_at(&mut self.locations, text, start)?;
        Some((self.locations.get(1).map(|(start, end)| &text[start..end]), found.range()))
    }
}

fn margins(pattern: &str) -> Option<(usize, usize)> {
    let tree = regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern).ok()?;
    let pieces = if let HirKind::Concat(pieces) = tree.kind() { pieces } else { std::slice::from_ref(&tree) };
    let group = pieces.iter().position(|piece| matches!(piece.kind(), HirKind::Capture(group) if group.index == 1))?;
    let fixed_length = |pieces: &[Hir]| -> Option<usize> {
        let each = pieces.iter().map(Hir::properties);
        each.map(|piece| piece.minimum_len().filter(|&least| Some(least) == piece.maximum_len())).sum()
    };
    Some((fixed_length(&pieces[..group])?, fixed_length(&pieces[group + 1..])?))
}
