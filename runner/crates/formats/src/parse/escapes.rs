//! Backslash escapes, as JSON and logfmt write them, and doubled quotes.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use mrrun_core::simd::{Bits, COPY_SLACK, Isa, WINDOW, copy_short, vectorized};

/// The length of `\uXXXX`.
pub const UNICODE_ESCAPE_LENGTH: usize = 6;
const HIGH_SURROGATES: std::ops::Range<u16> = 0xd800..0xdc00;

/// The number that the first `DIGITS` bytes of `text` write in hexadecimal.
#[inline]
pub fn hexadecimal<const DIGITS: usize>(text: &[u8]) -> Option<u32> {
    let mut value = 0;
    for &digit in text.first_chunk::<DIGITS>()? {
        value = value << 4 | char::from(digit).to_digit(16)?;
    }
    Some(value)
}

/// The UTF-16 unit of the `\uXXXX` that starts `text`.
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?;
    Some(hexadecimal::<4>(digits)? as u16)
}

/// The character of the `\uXXXX` or the pair of them that starts `text`, and the length of that.
/// Half a pair is the replacement character.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let first = code_unit(text)?;
    if HIGH_SURROGATES.contains(&first)
        && let Some(second) = code_unit(&text[UNICODE_ESCAPE_LENGTH..])
        && let Some(Ok(character)) = char::decode_utf16([first, second]).next()
    {
        return Some((character, 2 * UNICODE_ESCAPE_LENGTH));
    }
    let character = char::from_u32(first.into()).unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((character, UNICODE_ESCAPE_LENGTH))
}

#[inline(always)]
fn next_backslash(text: &[u8]) -> Option<usize> {
    // Escapes often come in runs, and then a search costs more than it saves.
    if text.first() == Some(&b'\\') {
        Some(0)
    } else {
        memchr::memchr(b'\\', text)
    }
}

/// A backslash that starts no escape stays.
pub fn unescaped<'a>(mut text: &[u8], arena: &'a Bump) -> &'a [u8] {
    let mut plain = ArenaVec::with_capacity_in(text.len(), arena);
    while let Some(at) = next_backslash(text) {
        plain.extend_from_slice_copy(&text[..at]);
        let (character, length) = match text.get(at + 1) {
            Some(&same @ (b'"' | b'\\' | b'/')) => (char::from(same), 2),
            Some(b'b') => ('\x08', 2),
            Some(b'f') => ('\x0c', 2),
            Some(b'n') => ('\n', 2),
            Some(b'r') => ('\r', 2),
            Some(b't') => ('\t', 2),
            _ => unicode_escape(&text[at..]).unwrap_or(('\\', 1)),
        };
        for byte in character.encode_utf8(&mut [0; 4]).bytes() {
            plain.push(byte);
        }
        text = &text[at + length..];
    }
    plain.extend_from_slice_copy(text);
    plain.into_bump_slice()
}

/// Quoted text in which each quote is written twice.
pub fn undoubled<'a>(text: &'a [u8], quote: u8, arena: &'a Bump) -> &'a [u8] {
    let copy = arena.alloc_slice_fill_copy(text.len() + COPY_SLACK, 0);
    let mut length = 0;
    let mut start = 0;
    vectorized!(|isa| {
        for at in (0..text.len()).step_by(WINDOW) {
            for place in Bits(isa.window(&text[at..]).equal(quote)) {
                // The second quote of a pair stands before `start`.
                if at + place >= start {
                    length += copy_short(isa, &text[start..=at + place], &mut copy[length..]);
                    start = at + place + 2;
                }
            }
        }
        let rest = text.get(start..).unwrap_or_default();
        length += copy_short(isa, rest, &mut copy[length..]);
    });
    &copy[..length]
}
