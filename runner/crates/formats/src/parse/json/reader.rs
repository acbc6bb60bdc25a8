//! Checks all of a record against RFC 8259, and picks the wanted values on the way.
//!
//! This is the hot loop of every JSON job. Places are passed and returned, not kept in `self`, so
//! that they stay in registers, and the ends of strings and numbers come from bit masks.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use mrrun_core::value::text_or_list::{END_OF_ITEM, LIST, NULL_ITEM};
use mrrun_core::value::{characters, excerpt};

use super::mismatch::{Cause, Mismatch};
use crate::parse::escapes::{UNICODE_ESCAPE_LENGTH, hexadecimal, unescaped};
use crate::parse::grid::{ABSENT, Grid, NULL};
use crate::parse::marks::Marks;
use crate::parse::paths::{NOTHING, Node};

const MAX_NESTING: usize = 1000;

/// Where a value ends, or where it stops being JSON.
type Outcome = Result<usize, usize>;

/// An item of an array, as a range of the batch's text.
#[derive(Clone, Copy)]
struct Item {
    start: u32,
    end: u32,
    has_escape: bool,
}

pub struct RecordReader<'a> {
    /// The batch's text, up to the end of the current record.
    pub text: &'a [u8],
    /// Quotes, backslashes and control characters.
    pub stops: Marks<'a>,
    pub not_digits: Marks<'a>,
    pub arena: &'a Bump,
    pub grid: Grid<'a>,
    pub mismatches: Vec<Mismatch>,
    pub row: usize,
    /// Set if there is more to say of a failure than its place.
    pub problem: Option<&'static str>,
}

/// Past the end it is 0, which no rule of JSON accepts.
#[inline(always)]
pub fn byte_at(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

#[inline(always)]
fn past_space(text: &[u8], mut at: usize) -> usize {
    while let b' ' | b'\t' | b'\n' | b'\r' = byte_at(text, at) {
        at += 1;
    }
    at
}

/// The next byte that is not white space, and its place.
#[inline(always)]
pub fn next_token(text: &[u8], at: usize) -> (u8, usize) {
    let first = byte_at(text, at);
    if first > b' ' {
        return (first, at);
    }
    // One space, as after the commas and colons of many writers.
    let second = byte_at(text, at + 1);
    if first == b' ' && second > b' ' {
        return (second, at + 1);
    }
    let at = past_space(text, at);
    (byte_at(text, at), at)
}

/// The end of the string whose text starts at `at`, and whether it has an escape.
#[inline(always)]
pub fn scan_string(text: &[u8], stops: Marks, mut at: usize) -> Result<(usize, bool), usize> {
    at = stops.next(at);
    if byte_at(text, at) == b'"' {
        return Ok((at + 1, false));
    }
    loop {
        let step = match (byte_at(text, at), byte_at(text, at + 1)) {
            (b'"', _) => return Ok((at + 1, true)),
            (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
            (b'\\', b'u') if hexadecimal::<4>(&text[at + 2..]).is_some() => UNICODE_ESCAPE_LENGTH,
            _ => return Err(at),
        };
        at = stops.next(at + step);
    }
}

#[inline(always)]
fn scan_number(text: &[u8], not_digits: Marks, start: usize) -> Outcome {
    let digits = |at| {
        let end = not_digits.next(at);
        if end > at { Ok(end) } else { Err(at) }
    };
    let mut at = digits(start)?;
    // `&`, since a branch on the first digit would often be mispredicted.
    let has_leading_zero = (byte_at(text, start) == b'0') & (at > start + 1);
    if has_leading_zero {
        return Err(start + 1);
    }
    if byte_at(text, at) == b'.' {
        at = digits(at + 1)?;
    }
    if matches!(byte_at(text, at), b'e' | b'E') {
        at = digits(at + 1 + usize::from(matches!(byte_at(text, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

impl<'a> RecordReader<'a> {
    /// Reads the record that starts at `start`.
    #[inline(always)]
    pub fn record(&mut self, start: usize, root: &Node) {
        let text = self.text;
        let outcome = match next_token(text, start) {
            (b'{', at) => self.object(at, root, 1),
            (_, at) => self.fail(at, "the record is not a JSON object"),
        };
        self.finish(start, outcome);
    }

    /// As `record`, for text that need not be an object.
    #[inline(never)]
    pub fn any_value(&mut self, start: usize, node: &Node) {
        let (first, at) = next_token(self.text, start);
        let outcome = self.pick(first, at, node, 0);
        self.finish(start, outcome);
    }

    #[inline(always)]
    fn finish(&mut self, start: usize, outcome: Outcome) {
        match outcome.map(|end| past_space(self.text, end)) {
            Ok(end) if end == self.text.len() => {}
            Ok(at) | Err(at) => self.reject(start, at),
        }
    }

    #[cold]
    fn fail(&mut self, at: usize, problem: &'static str) -> Outcome {
        self.problem = Some(problem);
        Err(at)
    }

    #[cold]
    fn reject(&mut self, start: usize, at: usize) {
        let reason = match (self.problem.take(), self.text.get(at..)) {
            (Some(problem), _) => problem,
            (None, None | Some([])) => "the JSON is cut off",
            (None, Some(rest)) => {
                let position = characters::count(&self.text[start..at]) + 1;
                let shown = excerpt(rest, 20);
                self.arena.alloc_str(&format!(
                    "the JSON is not valid at character {position}: '{shown}'"
                ))
            }
        };
        self.grid.reject(self.row, reason);
    }

    /// Reads the object at `start`, and picks the members that `node` names.
    fn object(&mut self, start: usize, node: &Node, depth: usize) -> Outcome {
        let text = self.text;
        let stops = self.stops;
        let (mut next, mut at) = next_token(text, start + 1);
        if next == b'}' {
            return Ok(at + 1);
        }
        loop {
            if next != b'"' {
                return Err(at);
            }
            let (end, has_escape) = scan_string(text, stops, at + 1)?;
            let key = &text[at + 1..end - 1];
            let wanted = node.member(if has_escape {
                unescaped(key, self.arena)
            } else {
                key
            });
            let (b':', colon) = next_token(text, end) else {
                return Err(past_space(text, end));
            };
            (next, at) = next_token(text, colon + 1);
            let end = match wanted {
                None => self.value(next, at, &NOTHING, depth)?.0,
                Some(node) => self.pick(next, at, node, depth)?,
            };
            match next_token(text, end) {
                (b',', comma) => (next, at) = next_token(text, comma + 1),
                (b'}', close) => return Ok(close + 1),
                (_, other) => return Err(other),
            }
        }
    }

    /// Calls `found` with each item of the array at `start`.
    #[inline(always)]
    fn items(&mut self, start: usize, depth: usize, mut found: impl FnMut(Item)) -> Outcome {
        let text = self.text;
        let (mut next, mut at) = next_token(text, start + 1);
        if next == b']' {
            return Ok(at + 1);
        }
        loop {
            let (end, has_escape) = self.value(next, at, &NOTHING, depth)?;
            found(Item {
                start: at as u32,
                end: end as u32,
                has_escape,
            });
            match next_token(text, end) {
                (b',', comma) => (next, at) = next_token(text, comma + 1),
                (b']', close) => return Ok(close + 1),
                (_, other) => return Err(other),
            }
        }
    }

    fn array(&mut self, start: usize, depth: usize) -> Outcome {
        self.items(start, depth, |_| {})
    }

    /// The end of the value that starts with `first`, and whether it is a string with an escape.
    #[inline(always)]
    pub fn value(
        &mut self,
        first: u8,
        at: usize,
        node: &Node,
        depth: usize,
    ) -> Result<(usize, bool), usize> {
        let text = self.text;
        if first == b'"' {
            return scan_string(text, self.stops, at + 1);
        }
        let end = if first <= b'9' {
            scan_number(text, self.not_digits, at + usize::from(first == b'-'))
        } else if !matches!(first, b'{' | b'[') {
            match text[at..] {
                [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
                [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
                _ => Err(at),
            }
        } else if depth == MAX_NESTING {
            self.fail(at, "the JSON is nested more than 1000 deep")
        } else if first == b'{' {
            self.object(at, node, depth + 1)
        } else {
            self.array(at, depth + 1)
        };
        Ok((end?, false))
    }

    /// Reads a value of which something is wanted.
    #[inline(always)]
    pub fn pick(&mut self, first: u8, at: usize, node: &Node, depth: usize) -> Outcome {
        // Of a repeated key, only the last value counts.
        for &column in &node.columns_within {
            self.grid.set(self.row, column, ABSENT);
        }
        if !node.dotted.is_empty() {
            self.note_dotted_key(node);
        }
        let fits = node.columns_within.is_empty() || (first == b'{' && node.items.is_empty());
        if !fits {
            self.note_mismatches(first, at, node);
        }
        if first == b'[' && depth < MAX_NESTING {
            return self.pick_array(at, node, depth + 1);
        }
        let (end, has_escape) = self.value(first, at, node, depth)?;
        for &column in &node.columns {
            let cell = to_cell(&self.text[at..end], has_escape, self.arena);
            if cell.first() == Some(&LIST) {
                return self.fail(at, NOT_UNICODE);
            }
            self.grid.set(self.row, column, cell);
        }
        Ok(end)
    }

    #[cold]
    fn note_dotted_key(&mut self, node: &Node) {
        for dotted in &node.dotted {
            let cause = Cause::DottedKey { keys: dotted.keys };
            self.mismatches.push(Mismatch {
                row: self.row,
                column: dotted.column,
                steps: dotted.steps,
                cause,
            });
        }
    }

    /// Notes the paths that go on from the value at `at` in a way that its type does not allow.
    #[inline(never)]
    fn note_mismatches(&mut self, first: u8, at: usize, node: &Node) {
        let text = self.text;
        let mut note = |child: &Node, cause| {
            for column in child.all_columns() {
                self.mismatches.push(Mismatch {
                    row: self.row,
                    column,
                    steps: node.steps,
                    cause,
                });
            }
        };
        let (second, second_at) = next_token(text, at + 1);
        // These hold nothing that a null could hide. PHP writes an empty object as `[]`.
        if matches!(
            (first, second),
            (b'n', _) | (b'[', b']') | (b'{', b'}') | (b'"', b'"')
        ) {
            return;
        }
        if first == b'[' {
            node.members()
                .for_each(|child| note(child, Cause::KeyIntoList));
            return;
        }
        node.items
            .iter()
            .for_each(|(_, child)| note(child, Cause::IndexIntoSingleValue));
        if first == b'"' && second == b'{' && next_token(text, second_at + 1).0 == b'\\' {
            node.members()
                .for_each(|child| note(child, Cause::KeyIntoJsonText));
        }
    }

    fn pick_array(&mut self, start: usize, node: &Node, depth: usize) -> Outcome {
        let mut items = smallvec::SmallVec::<[Item; 16]>::new();
        let end = self.items(start, depth, |item| items.push(item))?;
        for (index, child) in &node.items {
            let offset = if *index < 0 {
                items.len() as i64 + index
            } else {
                index - 1
            };
            if let Ok(offset) = usize::try_from(offset)
                && let Some(item) = items.get(offset)
            {
                let at = item.start as usize;
                self.pick(self.text[at], at, child, depth)?;
            }
        }
        for &column in &node.columns {
            let Some(list) = self.to_list(&items, end - start) else {
                return self.fail(start, NOT_UNICODE);
            };
            self.grid.set(self.row, column, list);
        }
        Ok(end)
    }

    /// The cell for a list; `None` if an item has one of the bytes that mark lists.
    #[inline(always)]
    fn to_list(&self, items: &[Item], capacity: usize) -> Option<&'a [u8]> {
        let mut list = ArenaVec::with_capacity_in(capacity, self.arena);
        list.push(LIST);
        for item in items {
            let value = &self.text[item.start as usize..item.end as usize];
            let cell = to_cell(value, item.has_escape, self.arena);
            if cell.iter().any(|&byte| byte >= NULL_ITEM) {
                return None;
            }
            if std::ptr::eq(cell, NULL) {
                list.push(NULL_ITEM);
            } else {
                list.extend_from_slice_copy(cell);
            }
            list.push(END_OF_ITEM);
        }
        Some(list.into_bump_slice())
    }
}

/// With `encoding = "bytes"`, a string could hold the bytes that mark a list.
const NOT_UNICODE: &str =
    "a JSON string is not valid UTF-8; set input.encoding to the file's encoding";

#[inline(always)]
fn to_cell<'a>(value: &'a [u8], has_escape: bool, arena: &'a Bump) -> &'a [u8] {
    match value {
        [b'"', inside @ .., _] if has_escape => unescaped(inside, arena),
        [b'"', inside @ .., _] => inside,
        [b'n', ..] => NULL,
        _ => value,
    }
}
