//! How the names in selectors match those in a document.
//!
//! `title` and `dc:title` are different names, and feeds use both side by side. But a job that
//! asks for one where the record has only the other is told so, and does not get a null.

use std::sync::Arc;

use mrrun_core::simd::same_bytes;

use super::Dialect;

/// Bounds what is remembered of a document's namespaces and names. Real ones have a few dozen.
pub const MAX_REMEMBERED: usize = 256;

const LOWER_CASE_BIT: u8 = 0x20;

/// An element's or attribute's name, as a selector gives it.
#[derive(Clone, PartialEq)]
pub struct Name {
    dialect: Dialect,
    rule: Rule,
    /// With its colon, or empty.
    prefix: String,
    local: String,
    /// The last byte of `local`, with [`LOWER_CASE_BIT`].
    last_byte: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// `title`
    Plain,
    /// `*:title`
    AnyPrefix,
    /// `=title`: nothing is similar to it.
    Exact,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Same,
    /// Only the prefix or the letter case differs.
    Similar,
    Different,
}

impl Name {
    /// `None` if `text` is no name.
    pub fn parse(text: &str, dialect: Dialect) -> Option<Self> {
        let (rule, name) = if let Some(name) = text.strip_prefix("*:") {
            (Rule::AnyPrefix, name)
        } else if let Some(name) = text.strip_prefix('=') {
            (Rule::Exact, name)
        } else {
            (Rule::Plain, text)
        };
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "<>/@=\"'".contains(c)) {
            return None;
        }
        let (prefix, local) = name.split_at(prefix_of(name.as_bytes()).len());
        if local.is_empty() || (rule == Rule::AnyPrefix && !prefix.is_empty()) {
            return None;
        }
        Some(Self {
            dialect,
            rule,
            prefix: prefix.into(),
            local: local.into(),
            last_byte: local.as_bytes().last()? | LOWER_CASE_BIT,
        })
    }

    pub fn local(&self) -> &str {
        &self.local
    }

    /// Runs for every tag and attribute, so the cheapest tests come first.
    #[inline(always)]
    pub fn compare(&self, found: &[u8]) -> Likeness {
        if found
            .last()
            .is_none_or(|last| last | LOWER_CASE_BIT != self.last_byte)
        {
            return Likeness::Different;
        }
        let Some(prefix_length) = found.len().checked_sub(self.local.len()) else {
            return Likeness::Different;
        };
        let (prefix, local) = found.split_at(prefix_length);
        if !matches!(prefix, [] | [_, .., b':']) {
            return Likeness::Different;
        }
        if self.prefix.is_empty() && same_bytes(found, self.local.as_bytes()) {
            return Likeness::Same;
        }
        self.compare_parts(prefix, local)
    }

    /// Kept out of the loops over tags, which it would crowd.
    #[inline(never)]
    fn compare_parts(&self, prefix: &[u8], local: &[u8]) -> Likeness {
        if !Dialect::Html.same_name(local, self.local.as_bytes()) {
            return Likeness::Different;
        }
        let has_same_prefix = self.dialect.same_name(prefix, self.prefix.as_bytes());
        let has_same_local =
            self.dialect == Dialect::Html || self.dialect.same_name(local, self.local.as_bytes());
        if has_same_prefix && has_same_local {
            Likeness::Same
        } else if self.rule == Rule::Exact || prefix == b"xmlns:" {
            Likeness::Different
        } else if self.rule == Rule::AnyPrefix && has_same_local {
            Likeness::Same
        } else {
            Likeness::Similar
        }
    }

    /// Whether the job may have meant `similar`. One that names a prefix has chosen a namespace.
    pub fn may_mean(&self, similar: &[u8], namespaces: &Namespaces) -> bool {
        let own = self.prefix.as_bytes();
        let other = prefix_of(similar);
        let is_renamed = !other.is_empty() && !namespaces.declares(own);
        own.is_empty() || own == other || is_renamed || namespaces.are_synonyms(own, other)
    }

    /// Whether `similar` is this very name under another prefix of its namespace.
    pub fn has_synonym(&self, similar: &[u8], namespaces: &Namespaces) -> bool {
        let prefix = prefix_of(similar);
        let has_same_local = similar[prefix.len()..] == *self.local.as_bytes();
        has_same_local && namespaces.are_synonyms(self.prefix.as_bytes(), prefix)
    }

    /// Says that `similar` was found instead, and what the job can write.
    #[cold]
    pub fn advice(&self, similar: &[u8]) -> String {
        let found = mrrun_core::value::excerpt(similar, 100);
        let local = String::from_utf8_lossy(&similar[prefix_of(similar).len()..]);
        let own = format!("{}{}", self.prefix, self.local);
        format!(
            "`{found}` does not match `{self}`; write `{found}`, or `*:{local}` for any prefix, \
             or `={own}` to pass over it"
        )
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let prefix = if self.rule == Rule::AnyPrefix {
            "*:"
        } else {
            &self.prefix
        };
        write!(formatter, "{prefix}{}", self.local)
    }
}

/// With its colon, or empty. A colon that starts a name, as in Vue's `:href`, ends no prefix.
fn prefix_of(name: &[u8]) -> &[u8] {
    match memchr::memrchr(b':', name) {
        Some(colon) if colon > 0 => &name[..=colon],
        _ => &[],
    }
}

/// The `xmlns` attributes of a document so far, wherever they stood.
#[derive(Clone, Default)]
pub struct Namespaces(Vec<Binding>);

#[derive(Clone)]
struct Binding {
    /// With its colon, or empty.
    prefix: Vec<u8>,
    uri: Arc<[u8]>,
}

impl Namespaces {
    /// These and the one that the attribute declares; `None` if it declares nothing new.
    pub fn with_attribute(&self, name: &[u8], uri: &[u8]) -> Option<Self> {
        let prefix = match name.strip_prefix(b"xmlns")? {
            [] => &[],
            [b':', prefix @ ..] => prefix,
            _ => return None,
        };
        let is_known = self.0.iter().any(|known| {
            *known.uri == *uri && known.prefix.strip_suffix(b":").unwrap_or_default() == prefix
        });
        if is_known || self.0.len() == MAX_REMEMBERED {
            return None;
        }
        let prefix = if prefix.is_empty() {
            Vec::new()
        } else {
            [prefix, b":"].concat()
        };
        let mut extended = self.clone();
        extended.0.push(Binding {
            prefix,
            uri: uri.into(),
        });
        Some(extended)
    }

    fn declares(&self, prefix: &[u8]) -> bool {
        self.uris(prefix).next().is_some()
    }

    fn are_synonyms(&self, a: &[u8], b: &[u8]) -> bool {
        self.uris(a)
            .any(|uri| self.uris(b).any(|other| other == uri))
    }

    fn uris(&self, prefix: &[u8]) -> impl Iterator<Item = &[u8]> {
        self.0
            .iter()
            .filter(move |binding| binding.prefix == prefix)
            .map(|binding| &binding.uri[..])
    }
}
