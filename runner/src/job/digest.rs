//! A hash of what a job file says about its result.

use sha2::{Digest, Sha256};
use toml::de::DeValue;

use super::{Item, Section};

/// Editing these, or comments and layout, does not rewrite history.
const INCIDENTAL: [&[&str]; 5] =
    [&["description"], &["test"], &["dates", "from"], &["dates", "to"], &["dates", "skip"]];

pub fn digest(root: &Section) -> String {
    let mut hash = Sha256::new();
    add_table(root, &[], &mut hash);
    crate::value::hex(&hash.finalize())
}

fn add_table(table: &Section, path: &[&str], hash: &mut Sha256) {
    for (name, item) in table.entries() {
        let path = [path, &[name]].concat();
        if !INCIDENTAL.contains(&&path[..]) {
            add_text('k', name, hash);
            add(item, &path, hash);
        }
    }
}

fn add(item: Item, path: &[&str], hash: &mut Sha256) {
    match item.toml() {
        DeValue::String(text) => add_text('s', text, hash),
        DeValue::Integer(whole) => add_text('i', &whole.to_string(), hash),
        DeValue::Float(number) => add_text('f', number.as_str(), hash),
        DeValue::Boolean(truth) => add_text('b', &truth.to_string(), hash),
        DeValue::Datetime(time) => add_text('t', &time.to_string(), hash),
        DeValue::Array(_) => item.list().into_iter().for_each(|each| add(each, path, hash)),
        DeValue::Table(_) => item.section().iter().for_each(|table| add_table(table, path, hash)),
    }
    hash.update(";");
}

fn add_text(kind: char, text: &str, hash: &mut Sha256) {
    hash.update(format!("{kind}{}:{text}", text.len()));
}
