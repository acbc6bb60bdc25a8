//! The `xml` and `markup` parsers. They share a tokenizer and selectors, and differ in strictness.

mod ancestors;
mod document;
mod entities;
mod html;
mod index;
mod names;
mod open;
mod select;
mod text;
mod tokens;

use encoding_rs::Encoding;
use mrrun_core::config::{Key, Section, Shape, required};
use mrrun_core::counters::PluginCounters;
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;

use super::{Declared, Format, Framer, Kind, Parser, Settings, bare_text};
use index::NameIndex;
use names::Name;

const MAX_NESTING: usize = 1000;
const CUT_OFF: &str = "the record is cut off inside a tag";

const KEYS: &[Key] = &[
    required("each", Shape::Text, "The element that gives a row."),
    required(
        "fields",
        Shape::Named(&Shape::Text),
        "name = \"element\" for its text, or \"element@attribute\".",
    ),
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
        // Names are short, so a loop beats a call to compare memory.
        let same_byte =
            |(a, b): (&u8, &u8)| a == b || (self == Self::Html && a.eq_ignore_ascii_case(b));
        a.len() == b.len() && a.iter().zip(b).all(same_byte)
    }
}

/// `element` or `element@attribute`, and the field that it gives.
#[derive(Clone)]
struct Selector {
    field: String,
    element: Name,
    attribute: Option<Name>,
}

impl Selector {
    fn parse(field: &str, text: &str, dialect: Dialect) -> Option<Self> {
        let (element, attribute) = match text.split_once('@') {
            Some((element, attribute)) => (element, Some(Name::parse(attribute, dialect)?)),
            None => (text, None),
        };
        Some(Self {
            field: field.into(),
            element: Name::parse(element, dialect)?,
            attribute,
        })
    }
}

/// An element that selectors name, with the columns that it fills.
struct Wanted {
    element: Name,
    targets: Vec<Target>,
    /// The places among `targets` of those that are attributes.
    attributes: NameIndex,
}

impl Wanted {
    fn gives_attribute(&self) -> bool {
        !self.attributes.is_empty()
    }
}

struct Target {
    column: usize,
    /// `None` for the element's text.
    attribute: Option<Name>,
}

/// The index of the `each` element among the wanted ones.
const EACH: usize = 0;

struct Markup {
    dialect: Dialect,
    trim: bool,
    /// `None` stands for a selector that the job has wrong.
    fields: Declared<Option<Selector>>,
    columns: Vec<Selector>,
    wanted: Vec<Wanted>,
    /// The places in `wanted`.
    elements: NameIndex,
}

fn configure(section: &Section, settings: &Settings, dialect: Dialect) -> Box<dyn Format> {
    let mut each_element = None;
    if let Some(each) = section.text("each") {
        each_element = Name::parse(each.value, dialect);
        if each_element.is_none() {
            each.error("`each` must be the name of one element, such as \"item\"");
        }
    }
    let mut fields = Vec::new();
    for (field, item) in section.section("fields").entries() {
        let text = item.text();
        let selector = text.and_then(|text| Selector::parse(field, text.value, dialect));
        if text.is_some() && selector.is_none() {
            item.error("a selector is \"element\" or \"element@attribute\"");
        }
        fields.push((field, selector));
    }
    let mut markup = Markup {
        dialect,
        trim: settings.trim,
        fields: Declared::new(fields),
        columns: Vec::new(),
        wanted: Vec::new(),
        elements: NameIndex::default(),
    };
    if let Some(element) = each_element {
        markup.want(&element);
    }
    Box::new(markup)
}

impl Markup {
    /// The element's entry, which is added if it is new.
    fn want(&mut self, element: &Name) -> &mut Wanted {
        let mut known = self.elements.candidates(element.local().as_bytes()).iter();
        let known = known.find(|&&place| self.wanted[place].element == *element);
        let place = known.copied().unwrap_or(self.wanted.len());
        if place == self.wanted.len() {
            self.elements.add(element, place);
            self.wanted.push(Wanted {
                element: element.clone(),
                targets: Vec::new(),
                attributes: NameIndex::default(),
            });
        }
        &mut self.wanted[place]
    }

    fn add_column(&mut self, selector: Selector) {
        let column = self.columns.len();
        let wanted = self.want(&selector.element);
        if let Some(attribute) = &selector.attribute {
            wanted.attributes.add(attribute, wanted.targets.len());
        }
        wanted.targets.push(Target {
            column,
            attribute: selector.attribute.clone(),
        });
        self.columns.push(selector);
    }
}

impl Format for Markup {
    fn names(&self) -> Option<Vec<String>> {
        self.fields.names()
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        if let Some(selector) = self.fields.request(path) {
            self.add_column(selector);
        }
        bare_text()
    }

    fn absence(&self) -> String {
        "the record has no such element or attribute".into()
    }

    fn declared_encoding(&self, head: &[u8]) -> Result<Option<&'static Encoding>, String> {
        if self.dialect == Dialect::Xml {
            document::declared_encoding(head)
        } else {
            Ok(None)
        }
    }

    fn framer(&self, _: &[u8]) -> Option<Box<dyn Framer + '_>> {
        match self.dialect {
            Dialect::Xml => Some(Box::new(document::DocumentFramer::new(self))),
            Dialect::Html => None,
        }
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}
