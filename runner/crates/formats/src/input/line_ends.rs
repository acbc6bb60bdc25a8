//! Finds the lines of a block.
//!
//! Every byte of input passes here, so it works on masks and has no branch for a line.

use mrrun_core::simd::{Isa, WINDOW, are_few, vectorized};

/// The buffer is made large enough for this many windows at a time.
const CHUNK_WINDOWS: usize = 64;

pub struct LineEnds {
    pub count: usize,
    pub has_returns: bool,
    pub may_have_blanks: bool,
    pub is_ascii: bool,
}

/// Notes where each line's end has its last byte, or the text's length for a last line with no end.
pub fn find_line_ends(text: &[u8], ends: &mut Vec<u32>) -> LineEnds {
    vectorized!(|isa| find_with(isa, text, ends))
}

#[inline(always)]
fn find_with(isa: impl Isa, text: &[u8], ends: &mut Vec<u32>) -> LineEnds {
    let mut finder = Finder {
        at_start: 1,
        ..Finder::default()
    };
    let (windows, rest) = text.as_chunks::<WINDOW>();
    for chunk in windows.chunks(CHUNK_WINDOWS) {
        let ends = finder.make_room(ends);
        let before = finder.count;
        for window in chunk {
            finder.take(isa, text, window, ends);
        }
        finder.are_lines_long = are_few(finder.count - before, size_of_val(chunk));
    }
    let ends = finder.make_room(ends);
    finder.take(isa, text, rest, ends);
    if !matches!(text.last(), None | Some(b'\n' | b'\r')) {
        ends[finder.count] = text.len() as u32;
        finder.count += 1;
    }
    LineEnds {
        count: finder.count,
        has_returns: finder.returns != 0,
        may_have_blanks: finder.blank_starts != 0,
        is_ascii: finder.high_bytes == 0,
    }
}

#[derive(Default)]
struct Finder {
    /// Where the next window starts.
    at: usize,
    count: usize,
    /// 1 if a line starts with the next window.
    at_start: u64,
    /// In the last chunk.
    are_lines_long: bool,
    // Each of these is the union of the masks of all windows so far.
    returns: u64,
    blank_starts: u64,
    high_bytes: u64,
}

impl Finder {
    #[inline(always)]
    fn make_room<'e>(&self, ends: &'e mut Vec<u32>) -> &'e mut [u32] {
        let needed = self.count + (CHUNK_WINDOWS + 1) * WINDOW;
        if ends.len() < needed {
            ends.resize(needed, 0);
        }
        ends
    }

    #[inline(always)]
    fn take(&mut self, isa: impl Isa, text: &[u8], bytes: &[u8], ends: &mut [u32]) {
        let window = isa.window(bytes);
        let mut found = window.equal(b'\n');
        let returns = window.equal(b'\r');
        self.returns |= returns;
        if self.returns != 0 {
            let next_is_feed = text.get(self.at + WINDOW) == Some(&b'\n');
            found |= returns & !(found >> 1 | u64::from(next_is_feed) << 63);
        }
        let starts = found << 1 | self.at_start;
        self.at_start = found >> 63;

        // The first bytes of all kinds of white space, ASCII and not.
        self.blank_starts |= starts & window.at_most(b' ');
        let high_bytes = window.valid & !window.at_most(0x7f);
        self.high_bytes |= high_bytes;
        if starts & high_bytes != 0 {
            let wide = window.equal(0xc2) | (window.at_most(0xe3) & !window.at_most(0xe0));
            self.blank_starts |= starts & wide;
        }

        let room = &mut ends[self.count..];
        self.count += if self.are_lines_long {
            isa.write_few_positions(found, self.at, room)
        } else {
            isa.write_positions(found, self.at, room)
        };
        self.at += WINDOW;
    }
}
