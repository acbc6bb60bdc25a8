//! Finding where records begin and end, for formats in which a line is not always a record.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use mrrun_core::simd::{Isa, WINDOW, starts_with, vectorized};

pub type Context = Arc<dyn Any + Send + Sync>;

/// Reads one file from start to end. The text that it is shown never ends between a CR and its LF.
pub trait Framer: Send {
    /// Called before anything is cut, for a framer that must know which lines are not records.
    fn set_skipping(&mut self, _skipping: Skipping) {}

    /// Notes the whole records at the front of `text`, and returns how many bytes it is done with.
    /// The rest comes again, with more behind it. At the end of the file it must take everything.
    fn cut(&mut self, text: &[u8], at_end: bool, frames: &mut Frames) -> Result<usize, Malformed>;

    /// Stands in for `text`, of which `cut` took nothing and which is too long to hold.
    fn abbreviate(&mut self, text: &[u8]) -> Result<Abbreviation, Malformed>;

    /// `None` for as long as cutting needs to know more of what came before than where a record
    /// starts.
    fn fork(&self) -> Option<Box<dyn Fork>> {
        None
    }
}

/// Frames one range of a file, apart from the rest.
pub trait Fork {
    /// Where a record is likely to start in `text`, which itself starts anywhere.
    fn likely_start(&self, text: &[u8]) -> Option<usize>;

    /// As `Framer::cut`, for text that starts with a record and ends at a likely start.
    fn frame(&mut self, text: &[u8]) -> (Frames, usize);
}

#[derive(Clone, Default)]
pub struct Skipping {
    /// Prefixes that mark a line to skip.
    pub comments: Vec<String>,
    pub keep_blank: bool,
    /// The fields that the file's folders give, and so a header need not have.
    pub folder_names: Vec<String>,
}

impl Skipping {
    #[inline]
    pub fn is_comment(&self, line: &[u8]) -> bool {
        self.comments
            .iter()
            .any(|prefix| starts_with(line, prefix.as_bytes()))
    }
}

#[derive(Default)]
pub struct Frames {
    /// In order of their starts.
    pub records: Vec<Range<u32>>,
    /// Titles, headers and blank rows.
    pub skipped: u64,
    /// The starts of those records that are bad for where they stand, ascending, with the reason.
    pub rejected: Vec<(usize, &'static str)>,
    pub context: Option<Context>,
    /// Empty unless the framer had to find the cells too.
    pub separators: Separators,
    /// The line ends in all the text that was taken, if the framer has counted them.
    pub lines: Option<u64>,
}

/// Where the cells of some consecutive records end, so that the parser need not seek that again.
#[derive(Default)]
pub struct Separators {
    /// The text of those records.
    pub covered: Range<usize>,
    /// For each window from the start of that text on: its delimiters and line breaks.
    pub masks: Vec<u64>,
    /// Whether no cell has quotes, escapes or blanks.
    pub are_cells_plain: bool,
    /// Whether a cell may have an escape or a doubled quote.
    pub has_escapes: bool,
}

impl Frames {
    #[inline]
    pub fn push(&mut self, record: Range<usize>) {
        self.records.push(record.start as u32..record.end as u32);
    }

    /// Notes a record that is bad.
    pub fn reject(&mut self, record: Range<usize>, reason: &'static str) {
        self.rejected.push((record.start, reason));
        self.push(record);
    }

    /// Why the record that starts there is bad.
    #[inline]
    pub fn reason_against(&self, start: usize) -> Option<&'static str> {
        let index = self
            .rejected
            .binary_search_by_key(&start, |(start, _)| *start)
            .ok()?;
        Some(self.rejected[index].1)
    }
}

/// A few bytes after which `cut` goes on as it would have after the long text.
pub struct Abbreviation {
    pub text: Vec<u8>,
    /// Whether they begin a record, which is then too long.
    pub is_record: bool,
}

/// A fault of the whole file.
pub struct Malformed {
    pub at: usize,
    pub problem: String,
}

/// The number of line ends: LF, CRLF and lone CR.
pub fn count_lines(text: &[u8]) -> u64 {
    vectorized!(|isa| {
        let mut count = 0;
        let mut after_return = 0;
        for at in (0..text.len()).step_by(WINDOW) {
            let window = isa.window(&text[at..]);
            let returns = window.equal(b'\r');
            count += u64::from(
                (returns | window.equal(b'\n') & !(returns << 1 | after_return)).count_ones(),
            );
            after_return = returns >> 63;
        }
        count
    })
}

/// The length of the first line, without and with its line end; `None` if it has no end.
#[inline]
pub fn first_line(text: &[u8]) -> Option<(usize, usize)> {
    let end = memchr::memchr2(b'\n', b'\r', text)?;
    Some((
        end,
        end + if text[end..].starts_with(b"\r\n") {
            2
        } else {
            1
        },
    ))
}
