//! Backslash escapes, as JSON and logfmt write them.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

/// The value of the first digits.
#[inline]
pub fn hexadecimal<const DIGITS: usize>(text: &[u8]) -> Option<u32> {
    text.first_chunk::<DIGITS>()?.iter().try_fold(0, |value, &digit| Some(value << 4 | char::from(digit).to_digit(16)?))
}

/// The character of the `\uXXXX` or the pair of them that starts `text`, and the length of that.
/// Half a pair is the replacement character.
fn unicode(text: &[u8]) -> Option<(char, usize)> {
    let unit = |text: &[u8]| hexadecimal::<4>(text.strip_prefix(b"\\u")?);
    let first = unit(text)?;
    let (code, length) = match (first, (0xd800..0xdc00).contains(&first).then(|| unit(&text[6..]))) {
        (high, Some(Some(low @ 0xdc00..0xe000))) => (0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00), 12),
        _ => (first, 6),
    };
    Some((char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), length))
}

/// A backslash that starts no escape stays.
pub fn unescaped<'a>(mut text: &[u8], arena: &'a Bump) -> &'a [u8] {
    let mut plain = ArenaVec::with_capacity_in(text.len(), arena);
    while let Some(at) = if text.first() == Some(&b'\\') { Some(0) } else { memchr::memchr(b'\\', text) } {
        plain.extend_from_slice_copy(&text[..at]);
        let (character, length) = match text.get(at + 1) {
            Some(&same @ (b'"' | b'\\' | b'/')) => (char::from(same), 2),
            Some(b'b') => ('\x08', 2),
            Some(b'f') => ('\x0c', 2),
            Some(b'n') => ('\n', 2),
            Some(b'r') => ('\r', 2),
            Some(b't') => ('\t', 2),
            _ => unicode(&text[at..]).unwrap_or(('\\', 1)),
        };
        character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| plain.push(byte));
        text = &text[at + length..];
    }
    plain.extend_from_slice_copy(text);
    plain.into_bump_slice()
}
