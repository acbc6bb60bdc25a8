//! Drops the bytes that file systems and editors leave at the start of a line, and that are no
//! data.
//!
//! These are the hole of NULs that logrotate's `copytruncate` leaves, the byte-order mark of a file
//! that was joined to another, and the Ctrl-Z with which DOS programs end a file.

use mrrun_core::simd::{Isa, vectorized};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const CTRL_Z: u8 = 0x1a;
/// CP/M fills a file's last record, of this size, with Ctrl-Z.
const MOST_CLOSING_BYTES: usize = 128;
/// Where NULs may be data, a shorter run of them is. A real hole is as long as the log was.
pub const SHORTEST_HOLE_IN_BYTES: usize = 16;

/// What counts as stray in one file.
#[derive(Clone, Copy)]
pub struct StrayRules {
    /// The least number of NULs that are a hole. `None` if no number is.
    pub shortest_hole: Option<usize>,
    /// False for text that is not UTF-8 yet, where a byte-order mark's bytes spell something else.
    pub drops_marks: bool,
}

/// Filters a text piece by piece, from the start of a line on.
pub struct StrayFilter {
    rules: StrayRules,
    at_line_start: bool,
    /// Whether the text so far ends with a hole, which may go on.
    pub in_hole: bool,
    /// Whether a NUL was let through.
    pub kept_nul: bool,
}

/// What became of a piece.
pub struct Filtered {
    pub dropped: usize,
    /// The piece's last bytes, if only what follows can tell whether they are stray. They must
    /// start the next piece.
    pub undecided: Vec<u8>,
}

/// What a line starts with.
enum Front {
    Data,
    Hole(usize),
    Mark(usize),
    Undecided,
}

impl StrayFilter {
    pub fn new(rules: StrayRules) -> Self {
        Self {
            rules,
            at_line_start: true,
            in_hole: false,
            kept_nul: false,
        }
    }

    pub fn rules(&self) -> StrayRules {
        self.rules
    }

    /// Filters the piece `text[start..]` in place.
    pub fn apply(&mut self, text: &mut Vec<u8>, start: usize, at_end: bool) -> Filtered {
        let mut read = start;
        let mut written = start;
        while read < text.len() {
            let front = if self.at_line_start {
                self.front(&text[read..], at_end)
            } else {
                Front::Data
            };
            self.in_hole = matches!(front, Front::Hole(_));
            match front {
                Front::Undecided => break,
                Front::Hole(length) | Front::Mark(length) => read += length,
                Front::Data => {
                    self.kept_nul |= text[read] == 0;
                    let length = 1 + self.plain_length(&text[read + 1..]);
                    if written < read {
                        text.copy_within(read..read + length, written);
                    }
                    read += length;
                    written += length;
                    self.at_line_start = matches!(text[written - 1], b'\n' | b'\r');
                }
            }
        }
        let mut dropped = read - written;
        text.drain(written..read);

        let last_bytes = text[start..written].iter().rev().take(MOST_CLOSING_BYTES);
        let closing = last_bytes.take_while(|&&byte| byte == CTRL_Z).count();
        let mut undecided = text.split_off(written - closing);
        if at_end {
            dropped += undecided.len();
            undecided.clear();
        }
        Filtered { dropped, undecided }
    }

    fn front(&self, text: &[u8], at_end: bool) -> Front {
        match text[0] {
            CTRL_Z => Front::Mark(1),
            0 => self.front_of_nuls(text, at_end),
            _ if !self.rules.drops_marks => Front::Data,
            _ if text.starts_with(BYTE_ORDER_MARK) => Front::Mark(BYTE_ORDER_MARK.len()),
            _ if !at_end && BYTE_ORDER_MARK.starts_with(text) => Front::Undecided,
            _ => Front::Data,
        }
    }

    fn front_of_nuls(&self, text: &[u8], at_end: bool) -> Front {
        let Some(shortest) = self.rules.shortest_hole else {
            return Front::Data;
        };
        let length = text
            .iter()
            .position(|&byte| byte != 0)
            .unwrap_or(text.len());
        if self.in_hole || length >= shortest {
            Front::Hole(length)
        } else if length == text.len() && !at_end {
            Front::Undecided
        } else {
            Front::Data
        }
    }

    /// How many bytes need no closer look. All input passes here, hence the vector code.
    fn plain_length(&self, text: &[u8]) -> usize {
        let first_nul = if self.kept_nul { 0 } else { u64::MAX };
        let clean = vectorized!(|_isa| clean_length(text));
        let suspect = vectorized!(|isa| isa.position(
            &text[clean..],
            #[inline(always)]
            |window| {
                let nuls = window.equal(0);
                let rare = nuls | window.any_of([CTRL_Z, BYTE_ORDER_MARK[0]]);
                if rare == 0 {
                    return 0;
                }
                // A window's first byte may follow a line end in the window before.
                let line_starts = window.line_breaks() << 1 | 1;
                rare & line_starts | nuls & first_nul
            }
        ));
        suspect.map_or(text.len(), |position| clean + position)
    }
}

/// The length of the first chunks, as far as they have no byte that could be stray anywhere.
///
/// Hot loop: it has one branch for a chunk, and compiles to vector instructions.
#[inline(always)]
fn clean_length(text: &[u8]) -> usize {
    const CHUNK_BYTES: usize = 1024;
    let mut length = 0;
    for chunk in text.as_chunks::<CHUNK_BYTES>().0 {
        // This comes to 0 if a byte is one of the three.
        let mut least = u8::MAX;
        for &byte in chunk {
            least = least.min(byte.min(byte ^ CTRL_Z).min(byte ^ BYTE_ORDER_MARK[0]));
        }
        if least == 0 {
            break;
        }
        length += CHUNK_BYTES;
    }
    length
}

/// Whether each line feed is followed by a NUL, as in UTF-16LE. Those NULs are no holes, and
/// many scripts have no other NUL to show that the text is misread.
pub fn may_be_utf16(head: &[u8]) -> bool {
    let is_wide = |at: usize| at.is_multiple_of(2) && head.get(at + 1) == Some(&0);
    let mut line_feeds = memchr::memchr_iter(b'\n', head).peekable();
    line_feeds.peek().is_some()
        && line_feeds.all(is_wide)
        && memchr::memmem::find(head, b"\n\0\0\0").is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(text: &[u8], shortest_hole: usize) -> Vec<u8> {
        let mut clean = Vec::new();
        for mut line in text.split_inclusive(|byte| b"\r\n".contains(byte)) {
            loop {
                let nuls = line.iter().take_while(|&&byte| byte == 0).count();
                line = match line {
                    _ if nuls >= shortest_hole => &line[nuls..],
                    [CTRL_Z, rest @ ..] | [0xef, 0xbb, 0xbf, rest @ ..] => rest,
                    _ => break,
                };
            }
            clean.extend_from_slice(line);
        }
        while clean.pop_if(|byte| *byte == CTRL_Z).is_some() {}
        clean
    }

    #[test]
    fn any_division_into_pieces_gives_the_same_text() {
        let parts: [&[u8]; 10] = [
            b"a",
            b"\n",
            b"\r",
            b"\0",
            b"\0\0",
            b"\x1a",
            b"\xef",
            BYTE_ORDER_MARK,
            &[b'x'; 61],
            &[b'x'; 1023],
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1500 {
            let input: Vec<u8> = (0..random.u8(..20))
                .flat_map(|_| random.choice(parts).unwrap())
                .copied()
                .collect();
            let shortest_hole = random.usize(1..4);
            let mut filter = StrayFilter::new(StrayRules {
                shortest_hole: Some(shortest_hole),
                drops_marks: true,
            });
            let mut text = Vec::new();
            let mut undecided = Vec::new();
            let mut dropped = 0;
            for piece in input
                .chunks(random.choice([1, 2, 5, 70, 1000, 9000]).unwrap())
                .chain([&[][..]])
            {
                let start = text.len();
                text.append(&mut undecided);
                text.extend_from_slice(piece);
                let filtered = filter.apply(&mut text, start, piece.is_empty());
                dropped += filtered.dropped;
                undecided = filtered.undecided;
            }
            assert_eq!(
                text,
                reference(&input, shortest_hole),
                "{}",
                input.escape_ascii()
            );
            assert_eq!(dropped, input.len() - text.len());
            assert_eq!(filter.kept_nul, text.contains(&0));
        }
    }
}
