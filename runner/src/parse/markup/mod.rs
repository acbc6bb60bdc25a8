//! The `xml` and `markup` parsers. They share a tokenizer and selectors, and differ in strictness.

mod document;
mod entities;
mod select;
mod tokens;

use encoding_rs::Encoding;

use super::{Declared, Format, Framer, Kind, Parser, Settings, bare_text};
use crate::expr::Signature;
use crate::expr::syntax::FieldPath;
use crate::job::Section;
use crate::job::keys::{Key, Shape, required};

const MAX_NESTING: usize = 1000;

const KEYS: &[Key] = &[
    required("each", Shape::Text, "The element that gives a row."),
    required("fields", Shape::Named(&Shape::Text), "name = \"element\" for its text, or \"element@attribute\"."),
];

pub const XML: Kind = Kind {
    name: "xml",
    doc: "Whole XML documents; each `each` element is a record.",
    keys: KEYS,
    configure: |section, settings| configure(section, settings, Dialect::Xml),
};

pub const MARKUP: Kind = Kind {
    name: "markup",
    doc: "One forgiving HTML or XML fragment per line; each `each` element is a row.",
    keys: KEYS,
    configure: |section, settings| configure(section, settings, Dialect::Html),
};

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Xml,
    Html,
}

impl Dialect {
    #[inline(always)]
    fn same_name(self, a: &[u8], b: &[u8]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || (self == Self::Html && a.eq_ignore_ascii_case(b)))
    }
}

#[derive(Clone, Default)]
struct Selector {
    element: String,
    attribute: Option<String>,
}

/// An element that selectors name, with the columns that it fills.
struct Wanted {
    name: String,
    /// The attribute of each column, or `None` for the element's text.
    columns: Vec<(usize, Option<String>)>,
}

struct Markup {
    dialect: Dialect,
    trim: bool,
    fields: Declared<Selector>,
    /// The `each` element comes first.
    wanted: Vec<Wanted>,
}

fn configure(section: &Section, settings: &Settings, dialect: Dialect) -> Box<dyn Format> {
    let is_name =
        |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "<>/@=\"'".contains(c));
    let each = section.text("each");
    if let Some(each) = each.filter(|each| !is_name(each.value)) {
        each.error("`each` must be the name of one element, such as \"item\"");
    }
    let fields = Declared::new(section.section("fields").entries().map(|(name, item)| {
        let text = item.text().map_or("unknown", |text| text.value);
        let (element, attribute) = text.split_once('@').map_or((text, None), |(element, name)| (element, Some(name)));
        if !is_name(element) || !attribute.is_none_or(is_name) {
            item.error("a selector is \"element\" or \"element@attribute\"");
        }
        (name, Selector { element: element.into(), attribute: attribute.map(String::from) })
    }));
    let each = Wanted { name: each.map_or("", |each| each.value).into(), columns: Vec::new() };
    Box::new(Markup { dialect, trim: settings.trim, fields, wanted: vec![each] })
}

impl Markup {
    #[inline(always)]
    fn wanted_index(&self, name: &[u8]) -> Option<usize> {
        self.wanted.iter().position(|wanted| self.dialect.same_name(wanted.name.as_bytes(), name))
    }
}

impl Format for Markup {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        let Selector { element, attribute } = self.fields.request(path);
        let index = self.wanted_index(element.as_bytes()).unwrap_or_else(|| {
            self.wanted.push(Wanted { name: element, columns: Vec::new() });
            self.wanted.len() - 1
        });
        self.wanted[index].columns.push((self.fields.requested.len() - 1, attribute));
        bare_text()
    }

    fn absence(&self) -> String {
        "the record has no such element or attribute".into()
    }

    fn declared_encoding(&self, head: &[u8]) -> Result<Option<&'static Encoding>, String> {
        if self.dialect == Dialect::Xml { document::declared_encoding(head) } else { Ok(None) }
    }

    fn framer(&self, _: &[u8]) -> Option<Box<dyn Framer + '_>> {
        (self.dialect == Dialect::Xml).then(|| Box::new(document::Document::new(self)) as _)
    }

    fn parser(&self) -> Box<dyn Parser + '_> {
        Box::new(self)
    }
}
