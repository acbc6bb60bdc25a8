//! Characters of text that is UTF-8 unless the job reads raw bytes.

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

pub fn count(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| starts_character(byte)).count()
}

/// The first `count` characters, and the rest.
#[inline]
pub fn split_at(text: &[u8], count: usize) -> (&[u8], &[u8]) {
    if text[..text.len().min(count)].is_ascii() {
        return text.split_at(text.len().min(count));
    }
    let mut starts = text.iter().enumerate().filter(|&(at, &byte)| at == 0 || starts_character(byte));
    text.split_at(starts.nth(count).map_or(text.len(), |(at, _)| at))
}

/// Drops the characters that `unwanted` accepts from both ends.
#[inline]
pub fn trim(mut text: &[u8], unwanted: impl Fn(char) -> bool) -> &[u8] {
    let is_unwanted = |bytes: &[u8]| match bytes {
        [byte] => byte.is_ascii() && unwanted(char::from(*byte)),
        _ => str::from_utf8(bytes).is_ok_and(|character| character.starts_with(&unwanted)),
    };
    while let (first, rest) = split_at(text, 1)
        && is_unwanted(first)
    {
        text = rest;
    }
    while let Some(last) = text.iter().rposition(|&byte| starts_character(byte))
        && is_unwanted(&text[last..])
    {
        text = &text[..last];
    }
    text
}
