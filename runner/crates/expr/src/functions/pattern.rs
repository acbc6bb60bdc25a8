//! Functions that take a regular expression.

use std::convert::Infallible;

use mrrun_core::simd::vectorized;
use mrrun_core::value::Type;
use regex::bytes::Regex;

use super::list::lists;
use super::{ArgumentType, CallSite, Function};
use crate::items::with_text;
use crate::pattern::{Extractor, Finder, Submatches, compile};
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
                for_each_match(&extractor, &mut groups, texts[row], |item| items.push(item))
            })
        },
        move |first, _, take| {
            let mut groups = own_groups.clone();
            with_text(first, |text| {
                for_each_match(&own_extractor, &mut groups, text, |item| take(Some(item)))
            })
        },
    )
}

#[inline(always)]
fn for_each_match<'t>(
    extractor: &Extractor,
    groups: &mut Submatches,
    text: &'t [u8],
    mut found: impl FnMut(&'t [u8]),
) {
    let Ok(()) = extractor.finder.try_each::<Infallible>(text, |range| {
        if let Some(group) = extractor.group(text, range, groups) {
            found(group);
        }
        Ok(())
    });
}

/// The replacement in the syntax of the regex crate, with each group in braces, so that `$1st`
/// does not name a group `1st`. A group that the pattern lacks would silently be empty text.
fn expansion_template(regex: &Regex, replacement: &str) -> Result<Vec<u8>, String> {
    let reference =
        compile(r"\$\$|[$\\]([0-9]+)|\$\{([^}]*)\}|\$([A-Za-z_][0-9A-Za-z_]*)|(\$[{&<]|\\g<)")?;
    let replacement = replacement.as_bytes();
    let mut template = Vec::new();
    let mut copied = 0;
    for found in reference.captures_iter(replacement) {
        if let Some(foreign) = found.get(4) {
            let foreign = String::from_utf8_lossy(foreign.as_bytes());
            return Err(format!(
                "`{foreign}` does not name a group\n{REPLACEMENT_HELP}"
            ));
        }
        let Some(name) = found.iter().skip(1).flatten().next() else {
            continue;
        };
        let name = String::from_utf8_lossy(name.as_bytes());
        let is_numbered = name
            .parse()
            .is_ok_and(|number: usize| number < regex.captures_len());
        if !is_numbered && !regex.capture_names().any(|known| known == Some(&name)) {
            return Err(format!(
                "the pattern has no group {name}\n{REPLACEMENT_HELP}"
            ));
        }
        let whole = found.get_match();
        template.extend_from_slice(&replacement[copied..whole.start()]);
        template.extend_from_slice(format!("${{{name}}}").as_bytes());
        copied = whole.end();
    }
    template.extend_from_slice(&replacement[copied..]);
    Ok(template)
}

fn regex_replace(site: CallSite) -> BindResult {
    let finder = Finder::new(&site.literal(1, "pattern")?)?;
    let template = expansion_template(&finder.regex, &site.literal(2, "replacement")?)?;
    // Finding a match is several times faster than finding its groups.
    let mut groups = None;
    if template.contains(&b'$') {
        groups = Some(Submatches::new(finder.regex.as_str())?);
    }
    site.kernel(Signature::piece_of_text(), move |call| {
        let texts = call.texts(0);
        call.write(|row, out| {
            let text = texts[row];
            let mut copied = 0;
            finder.try_each(text, |range| {
                out.extend_from_slice(&text[copied..range.start]);
                copied = range.end;
                match &mut groups {
                    Some(groups) => groups
                        .of(text, range)
                        .interpolate_bytes_into(text, &template, out),
                    None => out.extend_from_slice(&template),
                }
                call.allow_text(out.len())
            })?;
            out.extend_from_slice(&text[copied..]);
            Ok(())
        })
    })
}
