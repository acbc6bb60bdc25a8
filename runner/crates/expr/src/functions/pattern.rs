//! Functions that take a regular expression.

use mrrun_core::simd::vectorized;
use mrrun_core::value::Type;
use regex::bytes::Regex;

use super::list::lists;
use super::{ArgumentType, CallSite, Function};
use crate::items::with_text;
use crate::pattern::{Extractor, Finder, Groups, Submatches, compile};
use crate::{BindResult, NoValue, Signature};

const REPLACEMENT_HELP: &str =
    "write $0 for the match, ${1}0 for group 1 and a zero, and $$ for a dollar sign";

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "matches(x, pattern)",
        doc: "Whether the pattern matches anywhere in x.",
        takes: &[ArgumentType::Text; 2],
        bind: |site| {
            let regex = compile(&site.literal(1, "pattern")?)?;
            site.kernel(Signature::of(Type::Bool), move |call| {
                let texts = call.texts(0);
                call.test(|row| regex.is_match(texts[row]))
            })
        },
    },
    Function {
        usage: "extract(x, pattern)",
        doc: "The first group of the first match, or the match if there is no group; \
              null if there is none.",
        takes: &[ArgumentType::Text; 2],
        bind: |site| {
            let mut extractor = Extractor::new(&site.literal(1, "pattern")?)?;
            site.kernel(Signature::piece_of_text().or_null(), move |call| {
                vectorized!(|isa| call.map_first(
                    #[inline(always)]
                    |text| extractor.first(isa, text).ok_or(NoValue::Null)
                ))
            })
        },
    },
    Function {
        usage: "extract_all(x, pattern)",
        doc: "A list of what extract gives, for every match.",
        takes: &[ArgumentType::Text; 2],
        bind: extract_all,
    },
    Function {
        usage: "regex_replace(x, pattern, to)",
        doc: "x with every match replaced by to, in which $1, \\1 or ${name} is a group \
              and $$ is a dollar sign.",
        takes: &[ArgumentType::Text; 3],
        bind: regex_replace,
    },
];

fn extract_all(site: CallSite) -> BindResult {
    let extractor = Extractor::new(&site.literal(1, "pattern")?)?;
    let mut groups = Submatches::new(extractor.finder.regex.as_str())?;
    let own_extractor = extractor.clone();
    let own_groups = groups.clone();
    site.list_kernel(
        move |call| {
            let texts = call.texts(0);
            lists(call, |row, items| {
                extractor.for_each(&mut groups, texts[row], |item| items.push(item))
            })
        },
        move |first, _, take| {
            let mut groups = own_groups.clone();
            with_text(first, |text| {
                own_extractor.for_each(&mut groups, text, |item| take(Some(item)))
            })
        },
    )
}

/// A piece of what a match is replaced by.
#[derive(Clone)]
enum Piece {
    Text(Vec<u8>),
    Group(usize),
}

/// `$1st` is group 1 and some text. A group that the pattern lacks is a mistake.
fn replacement_pieces(regex: &Regex, replacement: &str) -> Result<Vec<Piece>, String> {
    let reference =
        compile(r"\$\$|[$\\]([0-9]+)|\$\{([^}]*)\}|\$([A-Za-z_][0-9A-Za-z_]*)|(\$[{&<]|\\g<)")?;
    let replacement = replacement.as_bytes();
    let mut pieces = Vec::new();
    let mut copied = 0;
    for found in reference.captures_iter(replacement) {
        if let Some(foreign) = found.get(4) {
            let foreign = String::from_utf8_lossy(foreign.as_bytes());
            return Err(format!(
                "`{foreign}` does not name a group\n{REPLACEMENT_HELP}"
            ));
        }
        let whole = found.get_match();
        pieces.push(Piece::Text(replacement[copied..whole.start()].to_vec()));
        copied = whole.end();
        pieces.push(match found.iter().skip(1).flatten().next() {
            Some(name) => {
                let name = String::from_utf8_lossy(name.as_bytes());
                Piece::Group(group_number(regex, &name)?)
            }
            None => Piece::Text(b"$".to_vec()),
        });
    }
    pieces.push(Piece::Text(replacement[copied..].to_vec()));
    pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
    Ok(pieces)
}

fn group_number(regex: &Regex, name: &str) -> Result<usize, String> {
    if let Ok(number) = name.parse()
        && number < regex.captures_len()
    {
        return Ok(number);
    }
    let number = regex.capture_names().position(|known| known == Some(name));
    number.ok_or_else(|| format!("the pattern has no group {name}\n{REPLACEMENT_HELP}"))
}

fn regex_replace(site: CallSite) -> BindResult {
    let finder = Finder::new(&site.literal(1, "pattern")?)?;
    let pieces = replacement_pieces(&finder.regex, &site.literal(2, "replacement")?)?;
    // Finding a match is several times faster than finding its groups.
    let needs_groups = |piece: &Piece| matches!(piece, Piece::Group(1..));
    let mut submatches = None;
    if pieces.iter().any(needs_groups) {
        submatches = Some(Submatches::new(finder.regex.as_str())?);
    }
    site.kernel(Signature::piece_of_text(), move |call| {
        let texts = call.texts(0);
        call.write(|row, out| {
            let text = texts[row];
            let mut copied = 0;
            let mut replace = |groups: Groups| -> Result<(), NoValue> {
                out.extend_from_slice(&text[copied..groups.whole().start]);
                copied = groups.whole().end;
                for piece in &pieces {
                    out.extend_from_slice(match piece {
                        Piece::Text(piece) => piece,
                        &Piece::Group(group) => groups.get(text, group).unwrap_or_default(),
                    });
                    call.allow_text(out.len())?;
                }
                Ok(())
            };
            match &mut submatches {
                Some(submatches) => submatches.try_each(&finder, text, replace)?,
                None => {
                    finder.try_each(text, |found| replace(Groups(&[found.start, found.end])))?
                }
            }
            out.extend_from_slice(&text[copied..]);
            Ok(())
        })
    })
}
