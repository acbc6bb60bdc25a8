//! Characters of text that is UTF-8 unless the job reads raw bytes.

use crate::simd::first_sixteen;

/// Text is looked at 16 bytes at a time, as a loop over its bytes would mispredict its end.
const CHUNK_BYTES: usize = 16;

#[inline]
fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

/// For each of the first 16 bytes: its top bit, if it is of the form `10xxxxxx`.
#[inline(always)]
fn continuations(text: &[u8]) -> [u64; 2] {
    first_sixteen(text).map(|word| word & !(word << 1) & u64::from_le_bytes([0x80; 8]))
}

#[inline]
pub fn count(text: &[u8]) -> usize {
    let mut characters = text.len();
    for chunk in text.chunks(CHUNK_BYTES) {
        let [low, high] = continuations(chunk);
        let count_by_byte = (low >> 7) + (high >> 7);
        // The multiplication adds up all bytes in the top one.
        let count = count_by_byte.wrapping_mul(u64::from_le_bytes([1; 8])) >> 56;
        characters -= count as usize;
    }
    characters
}

/// The first `count` characters, and the rest.
#[inline]
pub fn split_at(text: &[u8], count: usize) -> (&[u8], &[u8]) {
    // If the first `count` bytes and the next each start a character, bytes are characters.
    let head = &text[..text.len().min(count.saturating_add(1))];
    if head
        .chunks(CHUNK_BYTES)
        .all(|chunk| continuations(chunk) == [0, 0])
    {
        return text.split_at(text.len().min(count));
    }
    let mut left = count;
    for (index, chunk) in text.chunks(CHUNK_BYTES).enumerate() {
        let [low, high] = continuations(chunk);
        let mut starts =
            !(u128::from(high) << 64 | u128::from(low)) & u128::from_le_bytes([0x80; 16]);
        if index == 0 {
            starts |= 0x80;
        }
        while starts != 0 && left > 0 {
            starts &= starts - 1;
            left -= 1;
        }
        if starts != 0 {
            // Each byte past the end passes for a start.
            let end = index * CHUNK_BYTES + starts.trailing_zeros() as usize / 8;
            return text.split_at(end.min(text.len()));
        }
    }
    text.split_at(text.len())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_are_those_of_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..3000 {
            let kinds = random.usize(1..5);
            let text: String = (0..random.usize(..40))
                .map(|_| ['a', 'é', '丑', '😀'][random.usize(..kinds)])
                .collect();
            let wanted = random.usize(..45);
            assert_eq!(count(text.as_bytes()), text.chars().count());
            assert_eq!(
                split_at(text.as_bytes(), wanted).0,
                text.chars().take(wanted).collect::<String>().as_bytes()
            );
        }
    }
}
