//! Cuts an expression into tokens.

use super::syntax::SyntaxError;
use crate::job::Span;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'s> {
    Word(&'s str),
    QuotedName(String),
    Text(String),
    Number(&'s str),
    Parameter(&'s str),
    Symbol(&'static str),
    End,
}

const SYMBOLS: [&str; 19] =
    ["||", "<>", "!=", "<=", ">=", "==", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", "[", "]", ","];

pub const CONVERSIONS: &str = "convert with number(..), float(..), text(..), date(..) or timestamp(..)";

/// The last token is always `End`.
pub fn tokens(source: &str) -> Result<Vec<(Token<'_>, Span)>, SyntaxError> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = source.len() - rest.len();
        let fail = |message: String| SyntaxError { span: start..start + first.len_utf8(), message };
        let (token, length) = match first {
            '\'' | '"' => {
                let (text, length) =
                    quoted(rest, first).ok_or_else(|| fail(format!("this {first} is never closed")))?;
                (if first == '"' { Token::QuotedName(text) } else { Token::Text(text) }, length)
            }
            '$' if word_length(&rest[1..]) > 0 => {
                let length = 1 + word_length(&rest[1..]);
                (Token::Parameter(&rest[1..length]), length)
            }
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|next: char| next.is_ascii_digit()) => {
                (Token::Number(&rest[..number_length(rest)]), number_length(rest))
            }
            '.' => (Token::Symbol("."), 1),
            _ if word_length(rest) > 0 => (Token::Word(&rest[..word_length(rest)]), word_length(rest)),
            _ => match SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
                Some(symbol) => (Token::Symbol(symbol), symbol.len()),
                None => return Err(fail(format!("unexpected {first:?}\n{}", advice_on(first)))),
            },
        };
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, source.len()..source.len()));
    Ok(tokens)
}

/// What someone who writes this character is likely to be after.
fn advice_on(character: char) -> &'static str {
    match character {
        '&' | '|' | '!' => "conditions are joined by `and`, `or` and `not`, and texts by ||",
        '$' | '{' => "in an expression a parameter is $name; ${name} is for paths",
        ':' => CONVERSIONS,
        '?' => "write case when condition then a else b end",
        '~' => "write matches(x, 'pattern')",
        _ => "write text as 'text' and an odd name as \"name\"",
    }
}

fn word_length(text: &str) -> usize {
    text.find(|character: char| !character.is_alphanumeric() && character != '_').unwrap_or(text.len())
}

/// Takes trailing letters too, so that `21st` is one wrong number and not two tokens.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let belongs = |at: usize| match bytes[at] {
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E'),
        byte => byte == b'.' || byte.is_ascii_alphanumeric(),
    };
    (1..bytes.len()).find(|&at| !belongs(at)).unwrap_or(bytes.len())
}

/// The text between quotes, in which a doubled quote stands for one, and the length with the quotes.
fn quoted(source: &str, quote: char) -> Option<(String, usize)> {
    let (mut text, mut at) = (String::new(), 1);
    loop {
        let length = source[at..].find(quote)?;
        text.push_str(&source[at..at + length]);
        at += length + 1;
        if !source[at..].starts_with(quote) {
            return Some((text, at));
        }
        text.push(quote);
        at += 1;
    }
}
