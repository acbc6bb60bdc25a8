//! An nginx `log_format`: variables, and the text between them.

use super::{CUT_OFF, LOCAL_TIME, Line, is_count};
use crate::simd::starts_with;

pub struct Layout {
    opening: Vec<u8>,
    variables: Vec<Variable>,
}

struct Variable {
    /// Empty for variables that touch, as nothing tells where one of those ends.
    name: String,
    shape: Shape,
    /// The text up to the next variable.
    closing: Vec<u8>,
    mismatch: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Any,
    Count,
    LocalTime,
    /// Three words, even where a space follows.
    Request,
    /// Items set off by `, ` or ` : `.
    List,
}

/// The format itself, from a directive, from its quoted pieces, or as it is.
fn unquoted(text: &str) -> Result<String, String> {
    let mut rest = text.trim();
    let is_directive = rest.split_whitespace().next() == Some("log_format");
    if !(is_directive || rest.starts_with('\'') || rest.starts_with('"') && rest.ends_with("\";")) {
        return Ok(text.trim_matches(['\n', '\r']).into());
    }
    if is_directive {
        rest = &rest[rest.find(['\'', '"', '$']).unwrap_or(rest.len())..];
    }
    let mut format = String::new();
    let mut characters = rest.chars();
    while let Some(first) = characters.next() {
        match first {
            ';' if characters.as_str().trim().lines().all(|line| line.trim_start().starts_with('#')) => break,
            ';' => return Err("text follows the `;` that ends the directive\ngive one log_format".into()),
            '#' => drop(characters.find(|&character| character == '\n')),
            '\'' | '"' => loop {
                match characters.next().ok_or("a quote is never closed")? {
                    '\\' => match characters.next() {
                        Some('t') => format.push('\t'),
                        Some(same @ ('\'' | '"' | '\\')) => format.push(same),
                        other => format.extend(['\\'].into_iter().chain(other)),
                    },
                    closing if closing == first => break,
                    other => format.push(other),
                }
            },
            _ if first.is_whitespace() => {}
            _ => format.push(first),
        }
    }
    Ok(format)
}

impl Layout {
    /// The error is a message for the job's author.
    pub fn new(text: &str) -> Result<Self, String> {
        let format = unquoted(text)?;
        let mut pieces = format.split('$');
        let mut layout = Self { opening: pieces.next().unwrap_or_default().into(), variables: Vec::new() };
        for piece in pieces {
            let length = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
            let braced = piece.strip_prefix('{').and_then(|piece| piece.split_once('}'));
            let (name, closing) = braced.unwrap_or(piece.split_at(length));
            if name.is_empty() {
                return Err("a `$` is not followed by a variable's name".into());
            }
            let mismatch = format!("the line is cut off, or does not fit parser.log_format, at ${name}");
            let name = if layout.variables.pop_if(|last| last.closing.is_empty()).is_some() { "" } else { name };
            let shape = match name {
                "status" | "body_bytes_sent" | "bytes_sent" | "request_length" => Shape::Count,
                "time_local" => Shape::LocalTime,
                "request" if closing.starts_with(' ') => Shape::Request,
                _ if name.starts_with("upstream_") || name.ends_with("x_forwarded_for") => Shape::List,
                _ => Shape::Any,
            };
            layout.variables.push(Variable { name: name.into(), shape, closing: closing.into(), mismatch });
        }
        if layout.variables.is_empty() {
            return Err(
                "the format has no variables\nwrite it as nginx does: '$remote_addr [$time_local] \"$request\"'".into(),
            );
        }
        Ok(layout)
    }

    pub fn len(&self) -> usize {
        self.variables.len()
    }

    pub fn variables(&self) -> Vec<&str> {
        self.variables.iter().map(|variable| variable.name.as_str()).collect()
    }

    #[inline]
    pub(super) fn read<'a>(&self, line: Line<'a>, start: usize, values: &mut [&'a [u8]]) -> Result<(), &str> {
        if !starts_with(&line.text[start..], &self.opening) {
            return Err(&self.variables[0].mismatch);
        }
        let mut at = start + self.opening.len();
        for (variable, value) in self.variables.iter().zip(values) {
            let end = variable.end(line, at).ok_or(variable.mismatch.as_str())?;
            *value = &line.text[at..end];
            if variable.shape == Shape::Count && !is_count(value) {
                return Err(&variable.mismatch);
            }
            at = end + variable.closing.len();
        }
        line.further_fields(at).ok_or(CUT_OFF)
    }
}

impl Variable {
    #[inline(always)]
    fn end(&self, line: Line, start: usize) -> Option<usize> {
        let text = line.text;
        let mut at = match self.shape {
            Shape::LocalTime => {
                return Some(start + LOCAL_TIME)
                    .filter(|&end| text.get(end..).is_some_and(|rest| starts_with(rest, &self.closing)));
            }
            Shape::Request if text.get(start).is_some_and(u8::is_ascii_uppercase) => {
                line.word_end(line.word_end(line.word_end(start) + 1) + 1)
            }
            _ => start,
        };
        loop {
            at = match self.closing.first() {
                None if self.shape == Shape::Count => return Some(line.word_end(at)),
                None => return (start < text.len()).then_some(text.len()),
                Some(b' ') => line.word_end(at),
                Some(b'"') => line.closing_quote(at)?,
                Some(&other) => at + memchr::memchr(other, &text[at..])?,
            };
            let rest = text.get(at..).filter(|rest| !rest.is_empty())?;
            let list_goes_on = self.shape == Shape::List
                && rest[0] == b' '
                && (rest.starts_with(b" : ") || text[start..at].ends_with(b",") || text[start..at].ends_with(b" :"));
            if !list_goes_on && starts_with(rest, &self.closing) {
                return Some(at);
            }
            at += 1;
        }
    }
}
