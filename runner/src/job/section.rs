//! Typed access to a job's tables.
//!
//! `Section::check` reports unknown keys and wrong shapes. The getters then treat a value of the
//! wrong shape as absent, so reading goes on and finds the job's other mistakes.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{Key, Shape};
use super::{Diagnostics, Span, did_you_mean};

/// A table of the job file. One that the file lacks reads as empty.
#[derive(Clone)]
pub struct Section<'j> {
    table: Option<&'j DeTable<'j>>,
    span: Span,
    diagnostics: &'j Diagnostics<'j>,
}

/// Any value of the job file.
#[derive(Clone, Copy)]
pub struct Item<'j> {
    value: &'j Spanned<DeValue<'j>>,
    diagnostics: &'j Diagnostics<'j>,
}

/// A string of the job file.
#[derive(Clone, Copy)]
pub struct Text<'j> {
    pub value: &'j str,
    item: Item<'j>,
}

impl<'j> Section<'j> {
    pub fn root(table: &'j DeTable<'j>, diagnostics: &'j Diagnostics<'j>) -> Self {
        Self { table: Some(table), span: 0..0, diagnostics }
    }

    pub fn exists(&self) -> bool {
        self.table.is_some()
    }

    /// Reports a mistake at `key`'s value, or at the table if it has no such key.
    pub fn error(&self, key: &str, message: impl Into<String>) {
        self.diagnostics.error(self.get(key).map_or(self.span.clone(), Item::span), message);
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'j str, Item<'j>)> + use<'j> {
        let diagnostics = self.diagnostics;
        self.table.into_iter().flatten().map(move |(name, value)| (&**name.get_ref(), Item { value, diagnostics }))
    }

    pub fn get(&self, key: &str) -> Option<Item<'j>> {
        self.entries().find(|(name, _)| *name == key).map(|(_, item)| item)
    }

    pub fn text(&self, key: &str) -> Option<Text<'j>> {
        self.get(key)?.text()
    }

    pub fn texts(&self, key: &str) -> Vec<Text<'j>> {
        self.items(key).into_iter().filter_map(Item::text).collect()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.toml().as_bool()
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.get(key)?.whole()?.try_into().ok()
    }

    pub fn items(&self, key: &str) -> Vec<Item<'j>> {
        self.get(key).map(Item::list).unwrap_or_default()
    }

    pub fn section(&self, key: &str) -> Self {
        self.get(key).and_then(Item::section).unwrap_or(Self { table: None, ..self.clone() })
    }

    pub fn sections(&self, key: &str) -> Vec<Self> {
        self.items(key).into_iter().filter_map(Item::section).collect()
    }

    /// Reports keys that are in none of `tables`, values of the wrong shape, and missing keys.
    pub fn check(&self, tables: &[&[Key]]) {
        let keys = || tables.iter().copied().flatten();
        for (name, value) in self.table.into_iter().flatten() {
            match keys().find(|key| key.name == name.get_ref()) {
                Some(key) => Item { value, diagnostics: self.diagnostics }.check(key.name, key.shape),
                None => {
                    let help = did_you_mean(name.get_ref(), keys().map(|key| key.name));
                    self.diagnostics.error(name.span(), format!("unknown key `{}`{help}", name.get_ref()));
                }
            }
        }
        for key in keys().filter(|key| key.required && self.get(key.name).is_none()) {
            let name = if matches!(key.shape, Shape::Table(_)) { format!("[{}]", key.name) } else { key.name.into() };
            self.error(key.name, format!("`{name}` is missing\n{}", key.doc));
        }
    }
}

impl<'j> Item<'j> {
    pub fn toml(self) -> &'j DeValue<'j> {
        self.value.get_ref()
    }

    fn span(self) -> Span {
        self.value.span()
    }

    pub fn error(self, message: impl Into<String>) {
        self.diagnostics.error(self.span(), message);
    }

    pub fn text(self) -> Option<Text<'j>> {
        self.toml().as_str().map(|value| Text { value, item: self })
    }

    pub fn whole(self) -> Option<i64> {
        let integer = self.toml().as_integer()?;
        i64::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    pub fn section(self) -> Option<Section<'j>> {
        let table = self.toml().as_table()?;
        Some(Section { table: Some(table), span: self.span(), diagnostics: self.diagnostics })
    }

    /// The items of a list, or this item alone.
    pub fn list(self) -> Vec<Self> {
        match self.toml().as_array() {
            Some(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    /// Whether the value is of the shape's sort, whatever is inside it.
    fn resembles(self, shape: Shape) -> bool {
        match shape {
            Shape::Text | Shape::OneOf(_) => self.toml().is_str(),
            Shape::Bool => self.toml().is_bool(),
            Shape::Whole => self.whole().is_some(),
            Shape::Count => self.whole().is_some_and(|whole| whole >= 0),
            Shape::Date => self.toml().is_datetime(),
            Shape::Any => true,
            Shape::Either(a, b) => self.resembles(*a) || self.resembles(*b),
            Shape::List(item) => self.toml().is_array() || self.resembles(*item),
            Shape::Table(_) | Shape::Kinded | Shape::Named(_) => self.toml().is_table(),
        }
    }

    fn check(self, name: &str, shape: Shape) {
        if !self.resembles(shape) {
            return self.error(format!("`{name}` must be {}", describe(shape)));
        }
        match (shape, self.section(), self.text()) {
            (Shape::Either(a, b), ..) => self.check(name, if self.resembles(*a) { *a } else { *b }),
            (Shape::List(item), ..) => self.list().into_iter().for_each(|each| each.check(name, *item)),
            (Shape::Table(keys), Some(section), _) => section.check(&[keys]),
            (Shape::Named(each), Some(section), _) => {
                section.entries().for_each(|(name, item)| item.check(name, *each))
            }
            (Shape::OneOf(choices), _, Some(text)) if !choices.contains(&text.value) => {
                let help = did_you_mean(text.value, choices);
                let all =
                    if help.ends_with('?') { format!(" (valid here: {})", choices.join(", ")) } else { String::new() };
                self.error(format!("unknown {name} `{}`{help}{all}", text.value));
            }
            _ => {}
        }
    }
}

fn describe(shape: Shape) -> String {
    match shape {
        Shape::Text | Shape::Any => "text in quotes".into(),
        Shape::Bool => "true or false".into(),
        Shape::Whole => "a whole number".into(),
        Shape::Count => "a whole number, 0 or more".into(),
        Shape::Date => "a date such as 2016-01-02".into(),
        Shape::OneOf(choices) => format!("one of \"{}\"", choices.join("\", \"")),
        Shape::Either(a, b) => format!("{} or {}", describe(*a), describe(*b)),
        Shape::List(item) => format!("{}, or a list of such", describe(*item)),
        Shape::Table(_) | Shape::Kinded | Shape::Named(_) => "a table".into(),
    }
}

impl Text<'_> {
    pub fn error(self, message: impl Into<String>) {
        self.item.error(message);
    }

    /// Reports a mistake at a range of the string, or at all of it if escapes hide where that is.
    pub fn error_within(self, range: Span, message: impl Into<String>) {
        let span = self.item.span();
        let quoted = &self.item.diagnostics.source()[span.clone()];
        let start = quoted.get(1..).and_then(|inside| inside.find(self.value)).map(|at| span.start + 1 + at);
        self.item.diagnostics.error(start.map_or(span, |start| start + range.start..start + range.end), message);
    }
}
