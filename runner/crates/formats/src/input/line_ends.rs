//! Finds the lines of a block.
//!
//! Every byte of input passes here, so it works on masks and has no branch for a line.

use mrrun_core::simd::{CHUNK_BYTES, CHUNK_WINDOWS, Isa, Positions, fill_masks, vectorized};

/// What a text has.
#[derive(Clone, Copy, Default)]
pub struct Survey {
    pub has_returns: bool,
    /// Those that are not ASCII.
    pub has_high_bytes: bool,
}

/// Notes where each line's end has its last byte, or the text's length for a last line with no end.
pub fn find_line_ends(text: &[u8], ends: &mut Positions) -> Survey {
    ends.clear();
    let found = vectorized!(|isa| find_with(isa, text, ends));
    if !matches!(text.last(), None | Some(b'\n' | b'\r')) {
        ends.push(text.len() as u32);
    }
    found
}

#[inline(always)]
fn find_with(isa: impl Isa, text: &[u8], ends: &mut Positions) -> Survey {
    let mut all = Survey::default();
    let mut masks = [0; CHUNK_WINDOWS];
    for (start, chunk) in (0..).step_by(CHUNK_BYTES).zip(text.chunks(CHUNK_BYTES)) {
        let feeds = fill_masks(
            isa,
            chunk,
            &mut masks,
            #[inline(always)]
            |window| window.equal(b'\n'),
        );
        let found = survey(chunk);
        if found.has_returns {
            let next_is_feed = text.get(start + CHUNK_BYTES) == Some(&b'\n');
            add_lone_returns(isa, chunk, next_is_feed, feeds);
        }
        ends.add(feeds, start as u32);
        all.has_returns |= found.has_returns;
        all.has_high_bytes |= found.has_high_bytes;
    }
    all
}

/// It compiles to vector instructions.
#[inline(always)]
fn survey(chunk: &[u8]) -> Survey {
    let mut least = u8::MAX;
    let mut bits = 0;
    for &byte in chunk {
        least = least.min(byte ^ b'\r');
        bits |= byte;
    }
    Survey {
        has_returns: least == 0,
        has_high_bytes: !bits.is_ascii(),
    }
}

/// Marks the carriage returns that no line feed follows.
#[inline(always)]
fn add_lone_returns(isa: impl Isa, chunk: &[u8], next_is_feed: bool, feeds: &mut [u64]) {
    let mut masks = [0; CHUNK_WINDOWS];
    let returns = fill_masks(
        isa,
        chunk,
        &mut masks,
        #[inline(always)]
        |window| window.equal(b'\r'),
    );
    let mut next = u64::from(next_is_feed);
    for (mask, &returns) in feeds.iter_mut().zip(&*returns).rev() {
        let before_feeds = *mask >> 1 | next << 63;
        next = *mask;
        *mask |= returns & !before_feeds;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_are_found_across_windows_and_chunks() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut ends = Positions::default();
        for round in 0..200 {
            let alphabet = [&b"\r\nx"[..], b"\nxxxxxxxx", b"\r\n\xc3xxxxxxxxxxxxxxx"][round % 3];
            let length = random.usize(..3) * CHUNK_BYTES + random.usize(..130);
            let byte = |_| *random.choice(alphabet).unwrap();
            let text: Vec<u8> = (0..length).map(byte).collect();
            let is_end = |&at: &usize| match &text[at..] {
                [] => !matches!(text.last(), None | Some(b'\n' | b'\r')),
                [b'\r', b'\n', ..] => false,
                [byte, ..] => b"\r\n".contains(byte),
            };
            let found = find_line_ends(&text, &mut ends);
            let expected = (0..=length).filter(is_end);
            assert!(expected.eq(ends.iter().map(|&end| end as usize)));
            assert_eq!(found.has_returns, text.contains(&b'\r'));
            assert_eq!(found.has_high_bytes, !text.is_ascii());
        }
    }
}
