//! Reads records that have the keys of an earlier one, in the same order and spelling.
//!
//! A program writes most lines of a log alike. All that stands between two values is then one
//! comparison, and only the values are read.

use foldhash::HashSet;
use mrrun_core::simd::{first_sixteen, same_bytes};

use super::reader::{RecordReader, byte_at, next_token, scan_string};
use crate::parse::escapes::unescaped;
use crate::parse::paths::{NOTHING, Node};

/// An object that lies deeper counts as one value.
const MAX_DEPTH: usize = 8;

/// A shape is learned from this record of a batch, so that a short batch is spared the work.
const FIRST_LESSON: usize = 4;
/// A shape is given up when it has missed this many more records than it has fitted.
const MOST_MISSES: isize = 4;

/// The shape that the records of one batch are tried with.
#[derive(Default)]
pub struct Shapes<'a, 'n> {
    shape: Option<Shape<'a, 'n>>,
    /// The records that it has fitted, less those that it has missed.
    score: isize,
    /// The row before which no shape is learned. Lessons get rarer, as each takes time.
    next_lesson: usize,
}

impl<'a, 'n> Shapes<'a, 'n> {
    /// Does what `RecordReader::record` does.
    #[inline(always)]
    pub fn read(&mut self, reader: &mut RecordReader<'a>, start: usize, root: &'n Node) {
        if self.shape.is_none() && reader.row >= self.next_lesson.max(FIRST_LESSON) {
            self.shape = Shape::of(reader, start, root);
            self.score = 0;
            self.next_lesson = 4 * reader.row;
        }
        if let Some(shape) = &self.shape {
            if shape.read(reader, start) {
                self.score += 1;
                return;
            }
            self.score -= 1;
            if self.score <= -MOST_MISSES {
                self.shape = None;
            }
        }
        reader.record(start, root);
    }
}

struct Shape<'a, 'n> {
    values: Vec<Value<'a, 'n>>,
    closing: Literal<'a>,
}

struct Value<'a, 'n> {
    before: Literal<'a>,
    wanted: Option<&'n Node>,
    depth: usize,
}

/// Keys, punctuation and white space.
struct Literal<'a> {
    text: &'a [u8],
    first_words: [u64; 2],
}

impl<'a> Literal<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            first_words: first_sixteen(text),
        }
    }

    /// Where it ends, if it stands at `at`.
    #[inline(always)]
    fn past(&self, text: &[u8], at: usize) -> Option<usize> {
        let found = text.get(at..)?.get(..self.text.len())?;
        let is_same = if found.len() <= size_of_val(&self.first_words) {
            let [low, high] = first_sixteen(found);
            low == self.first_words[0] && high == self.first_words[1]
        } else {
            same_bytes(found, self.text)
        };
        is_same.then_some(at + found.len())
    }
}

impl<'a, 'n> Shape<'a, 'n> {
    /// That of the reader's record, which starts at `start`. `None` if it is no valid object.
    fn of(reader: &mut RecordReader<'a>, start: usize, root: &'n Node) -> Option<Self> {
        let mut learner = Learner {
            reader,
            values: Vec::new(),
            literal_start: start,
        };
        let text = learner.reader.text;
        let end = match next_token(text, start) {
            (b'{', at) => learner.object(at, root, 1),
            _ => None,
        };
        learner.reader.problem = None;
        (next_token(text, end?).1 == text.len()).then(|| Self {
            closing: Literal::new(&text[learner.literal_start..]),
            values: learner.values,
        })
    }

    /// Does what `RecordReader::record` would. If it returns false, that must still follow.
    #[inline(always)]
    fn read(&self, reader: &mut RecordReader, start: usize) -> bool {
        let known_mismatches = reader.mismatches.len();
        let fits = self.end_of_record(reader, start) == Some(reader.text.len());
        if !fits {
            reader.mismatches.truncate(known_mismatches);
            reader.problem = None;
        }
        fits
    }

    #[inline(always)]
    fn end_of_record(&self, reader: &mut RecordReader, mut at: usize) -> Option<usize> {
        let text = reader.text;
        for value in &self.values {
            at = value.before.past(text, at)?;
            let first = byte_at(text, at);
            at = match value.wanted {
                None => reader.value(first, at, &NOTHING, value.depth).ok()?.0,
                Some(node) => reader.pick(first, at, node, value.depth).ok()?,
            };
        }
        self.closing.past(text, at)
    }
}

struct Learner<'r, 'a, 'n> {
    reader: &'r mut RecordReader<'a>,
    values: Vec<Value<'a, 'n>>,
    /// Where the last value ends.
    literal_start: usize,
}

impl<'n> Learner<'_, '_, 'n> {
    /// Notes the values of the object at `start`, and returns where it ends.
    fn object(&mut self, start: usize, node: &'n Node, depth: usize) -> Option<usize> {
        let text = self.reader.text;
        // Of a repeated key, only the last value counts. `pick` sees to that.
        let mut seen = HashSet::default();
        let mut separator = start;
        loop {
            let (b'"', key_start) = next_token(text, separator + 1) else {
                return None;
            };
            let (key_end, _) = scan_string(text, self.reader.stops, key_start + 1).ok()?;
            let key = unescaped(&text[key_start + 1..key_end - 1], self.reader.arena);
            let (b':', colon) = next_token(text, key_end) else {
                return None;
            };
            let wanted = node.member(key);
            let (first, at) = next_token(text, colon + 1);
            let has_members = first == b'{' && next_token(text, at + 1).0 == b'"';
            let child = wanted.unwrap_or(&NOTHING);
            let is_repeated = wanted.is_some_and(|node| !seen.insert(std::ptr::from_ref(node)));
            let can_enter = depth < MAX_DEPTH && child.has_only_members() && !is_repeated;
            let end = if has_members && can_enter {
                self.object(at, child, depth + 1)?
            } else {
                self.value(first, at, wanted, depth)?
            };
            separator = match next_token(text, end) {
                (b',', comma) => comma,
                (b'}', close) => return Some(close + 1),
                _ => return None,
            };
        }
    }

    fn value(
        &mut self,
        first: u8,
        at: usize,
        wanted: Option<&'n Node>,
        depth: usize,
    ) -> Option<usize> {
        self.values.push(Value {
            before: Literal::new(&self.reader.text[self.literal_start..at]),
            wanted,
            depth,
        });
        (self.literal_start, _) = self.reader.value(first, at, &NOTHING, depth).ok()?;
        Some(self.literal_start)
    }
}
