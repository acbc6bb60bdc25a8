//! Checks that a block is UTF-8.
//!
//! The library branches on whether each window is ASCII. In a log with a few other letters on each
//! line that mispredicts, so the windows that need no check are left out before it sees them.

use mrrun_core::simd::{Isa, WINDOW, vectorized};

const PIECE_WINDOWS: usize = 128;
/// A character has up to this many bytes after its first.
const MOST_CONTINUATIONS: usize = 3;

pub fn is_utf8(mut text: &[u8]) -> bool {
    let is_valid = |text: &[u8]| simdutf8::basic::from_utf8(text).is_ok();
    let mut kept = [[0; WINDOW]; PIECE_WINDOWS + 1];
    while let Some(length) = piece_length(text) {
        let (piece, rest) = text.split_at(length);
        let (windows, last) = piece.as_chunks();
        let count = vectorized!(|isa| keep_telling(isa, windows, &mut kept));
        kept[count] = [0; WINDOW];
        kept[count][..last.len()].copy_from_slice(last);
        if !is_valid(kept[..=count].as_flattened()) {
            return false;
        }
        text = rest;
        // With next to none or all kept, the library's branch is foreseeable.
        if !(PIECE_WINDOWS / 16..PIECE_WINDOWS * 7 / 8).contains(&count) {
            break;
        }
    }
    is_valid(text)
}

/// A piece ends where a character would start. `None` if there is no such place near.
fn piece_length(text: &[u8]) -> Option<usize> {
    let longest = PIECE_WINDOWS * WINDOW;
    let starts_character = |&at: &usize| text.get(at).is_some_and(|byte| byte >> 6 != 0b10);
    (longest - MOST_CONTINUATIONS..=longest).rfind(starts_character)
}

/// Copies the windows that are not ASCII, and those that follow a byte that is not. Returns how
/// many there are.
#[inline(always)]
fn keep_telling(isa: impl Isa, windows: &[[u8; WINDOW]], kept: &mut [[u8; WINDOW]]) -> usize {
    let mut count = 0;
    let mut after_high_byte = 0;
    for window in windows {
        kept[count] = *window;
        let high_bytes = isa.high_bytes(isa.load_whole(window));
        count += usize::from(high_bytes | after_high_byte != 0);
        after_high_byte = high_bytes >> 63;
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_that_of_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut verdicts = [0; 2];
        for _ in 0..600 {
            let mut text = Vec::new();
            let longest_gap = [2, 300, 5000][random.usize(..3)];
            while text.len() < 3 * PIECE_WINDOWS * WINDOW {
                text.resize(text.len() + random.usize(..longest_gap), b'x');
                text.extend(random.choice(["é", "语", "🦀"]).unwrap().bytes());
            }
            // Around the edges of windows and pieces, also a character that ASCII windows part.
            let edge = [WINDOW, PIECE_WINDOWS * WINDOW][random.usize(..2)] * random.usize(1..3);
            let at = edge - random.usize(..4);
            let parted = [&b"\xc3"[..], &[b'x'; WINDOW], b"\xa9"].concat();
            let faults = [&b""[..], b"\xc3", b"\xa9", b"\xf0\x9f\xa6\x80", &parted];
            let fault = random.choice(faults).unwrap();
            text[at..at + fault.len()].copy_from_slice(fault);
            let is_valid = std::str::from_utf8(&text).is_ok();
            assert_eq!(is_utf8(&text), is_valid);
            verdicts[usize::from(is_valid)] += 1;
        }
        assert!(verdicts.iter().all(|&count| count > 100));
    }
}
