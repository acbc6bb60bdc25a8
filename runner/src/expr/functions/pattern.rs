//! Functions that take a regular expression.

use super::list::{list_of_pieces, lists};
use super::text::{MAX_TEXT_BYTES, TOO_LONG};
use super::{Function, Site, Takes};
use crate::expr::pattern::{Extractor, Finder, compile};
use crate::expr::{Bound, Miss, Signature};
use crate::simd::vectorized;
use crate::value::Type;

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "matches(x, pattern)",
        doc: "Whether the pattern matches anywhere in x.",
        takes: &[Takes::Text; 2],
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
        doc: "The first group of the first match, or the match if there is no group; null if there is none.",
        takes: &[Takes::Text; 2],
        bind: |site| {
            let mut extractor = Extractor::new(&site.literal(1, "pattern")?)?;
            site.kernel(Signature::piece_of_text().or_null(), move |call| {
                vectorized!(|isa| call.map_first(
                    #[inline(always)]
                    |text| extractor.first(isa, text).ok_or(Miss::Null)
                ))
            })
        },
    },
    Function {
        usage: "extract_all(x, pattern)",
        doc: "A list of what extract gives, for every match.",
        takes: &[Takes::Text; 2],
        bind: extract_all,
    },
    Function {
        usage: "regex_replace(x, pattern, to)",
        doc: "x with every match replaced by to, in which $1, \\1 or ${name} is a group and $$ is a dollar sign.",
        takes: &[Takes::Text; 3],
        bind: regex_replace,
    },
];

fn extract_all(site: Site) -> Bound {
    let extractor = Extractor::new(&site.literal(1, "pattern")?)?;
    let mut groups = extractor.finder.regex.capture_locations();
    site.kernel(list_of_pieces(), move |call| {
        let texts = call.texts(0);
        lists(call, |row, items| {
            let Ok(()) = extractor.finder.try_each::<std::convert::Infallible>(texts[row], |found| {
                items.extend(extractor.group(texts[row], found, &mut groups));
                Ok(())
            });
        })
    })
}

/// A group that the pattern lacks would silently be empty text.
fn check_groups(regex: &regex::bytes::Regex, template: &[u8]) -> Result<(), String> {
    for found in compile(r"\$\$|\$\{([^}]*)\}|\$([0-9A-Za-z_]+)")?.captures_iter(template) {
        let Some(name) = found.get(1).or(found.get(2)) else { continue };
        let name = String::from_utf8_lossy(name.as_bytes());
        let is_numbered = name.parse().is_ok_and(|number: usize| number < regex.captures_len());
        if !is_numbered && !regex.capture_names().any(|known| known == Some(&name)) {
            return Err(format!("the pattern has no group {name}\nwrite a dollar sign as $$"));
        }
    }
    Ok(())
}

fn regex_replace(site: Site) -> Bound {
    let finder = Finder::new(&site.literal(1, "pattern")?)?;
    // Braces keep `$1st` from naming a group `1st`.
    let group = compile(r"\$\$|[$\\]([0-9])")?;
    let template = site.literal(2, "replacement")?;
    let braced = |found: &regex::bytes::Captures| match found.get(1) {
        Some(digit) => [b"${", digit.as_bytes(), b"}"].concat(),
        None => found[0].to_vec(),
    };
    let template = group.replace_all(template.as_bytes(), braced).into_owned();
    check_groups(&finder.regex, &template)?;
    site.kernel(Signature::piece_of_text(), move |call| {
        let uses_groups = template.contains(&b'$');
        call.write(|row, out| {
            let (text, mut copied) = (call.texts(0)[row], 0);
            let mut replace = |range: std::ops::Range<usize>, groups: Option<&regex::bytes::Captures>| {
                out.extend_from_slice(&text[copied..range.start]);
                copied = range.end;
                match groups {
                    Some(groups) => groups.expand(&template, out),
                    None => out.extend_from_slice(&template),
                }
                if out.len() > MAX_TEXT_BYTES { Err(TOO_LONG) } else { Ok(()) }
            };
            if uses_groups {
                finder
                    .regex
                    .captures_iter(text)
                    .try_for_each(|groups| replace(groups.get_match().range(), Some(&groups)))?;
            } else {
                finder.try_each(text, |found| replace(found, None))?;
            }
            out.extend_from_slice(&text[copied..]);
            Ok(())
        })
    })
}
