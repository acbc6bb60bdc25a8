//! The parsers that might read a sample, the likeliest first.

use std::collections::HashMap;

use regex::Regex;

pub struct Guess {
    /// The lines of `[parser]`.
    pub parser: String,
    /// The first is the job's key.
    pub fields: Vec<String>,
}

fn guess(parser: impl Into<String>, fields: impl IntoIterator<Item = impl Into<String>>) -> Guess {
    Guess { parser: parser.into(), fields: fields.into_iter().map(Into::into).collect() }
}

/// A TOML string.
pub fn quoted(text: &str) -> String {
    // JSON's escapes are TOML's too, and keep a tab visible.
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

/// The last reads any text.
pub fn candidates(lines: &[String]) -> Vec<Guess> {
    let text = lines.join("\n");
    let logs = [
        guess(
            "kind = \"access_log\"",
            "status ip user time request method path protocol bytes referer agent".split(' '),
        ),
        guess("kind = \"syslog\"", "app time host pid message".split(' ')),
    ];
    let (structured, tables) = ([json(&text), xml(&text, lines)], [logfmt(lines), separated(lines), spaced(lines)]);
    let all = structured.into_iter().flatten().chain(logs).chain(tables.into_iter().flatten());
    all.filter(|guess| !guess.fields.is_empty()).chain([guess("kind = \"lines\"", ["line"])]).collect()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn json(text: &str) -> Option<Guess> {
    let first = text.trim_start().trim_start_matches('[');
    let mut objects =
        serde_json::Deserializer::from_str(first).into_iter::<serde_json::Map<String, serde_json::Value>>();
    let mut members: Vec<_> = objects.next()?.ok()?.into_iter().collect();
    members.sort_by_key(|(_, value)| !value.is_string());
    Some(guess(
        "kind = \"json\"\noptional = true # a key that a record lacks is null",
        members.into_iter().map(|(name, _)| name),
    ))
}

/// Records are the elements with a well-known name, or else the outermost that repeat.
fn xml(text: &str, lines: &[String]) -> Option<Guess> {
    let tags = pattern(r#"<([A-Za-z_][\w:.-]*)(?:\s+([A-Za-z_][\w:.-]*)\s*=)?"#);
    let tags: Vec<_> = tags.captures_iter(text).take_while(|_| text.trim_start().starts_with('<')).take(2000).collect();
    let count = |name: &str| tags.iter().filter(|tag| &tag[1] == name).count();
    let is_record = |&index: &usize| count(&tags[index][1]) > 1;
    let well_known = tags.iter().position(|tag| ["item", "entry", "row", "record"].contains(&&tag[1]));
    let at = well_known.or_else(|| (0..tags.len()).find(is_record)).unwrap_or(tags.len().checked_sub(1)?);
    let each = &tags[at][1];
    let mut fields = Vec::from_iter(tags[at].get(2).map(|name| (name.as_str(), format!("{each}@{}", name.as_str()))));
    for child in tags[at + 1..].iter().take_while(|tag| &tag[1] != each).take(20) {
        let element = child.get(1).map_or("", |name| name.as_str());
        let field = child
            .get(2)
            .map_or((element, element.into()), |name| (name.as_str(), format!("{element}@{}", name.as_str())));
        if !fields.iter().any(|(name, _)| *name == field.0) {
            fields.push(field);
        }
    }
    if fields.is_empty() {
        fields.push((each, each.into()));
    }
    let listed: Vec<_> =
        fields.iter().map(|(name, selector)| format!("{} = {}", quoted(name), quoted(selector))).collect();
    let root = &tags[0][1];
    let kind = if count(root) > 1 && is_usual(lines, |line| line.contains(root)) { "markup" } else { "xml" };
    let parser =
        format!("kind = \"{kind}\"\neach = {}\nfields = {{ {} }}\noptional = true", quoted(each), listed.join(", "));
    Some(guess(parser, fields.into_iter().map(|(name, _)| name)))
}

fn logfmt(lines: &[String]) -> Option<Guess> {
    let (line, pair) =
        (pattern(r#"^(?:[\w.-]+=(?:"(?:[^"\\]|\\.)*"|\S*)\s*)+$"#), pattern(r#"([\w.-]+)=(?:"(?:[^"\\]|\\.)*"|\S*)"#));
    let keys = pair.captures_iter(lines.first()?).map(|found| found[1].to_string());
    is_usual(lines, |each| line.is_match(each))
        .then(|| guess("kind = \"logfmt\"\noptional = true # a key that a line lacks is null", keys))
}

fn is_usual(lines: &[String], holds: impl Fn(&str) -> bool) -> bool {
    3 * lines.iter().filter(|line| holds(line)).count() >= 2 * lines.len()
}

/// The number of cells that most lines have, if that is several.
fn usual_width(lines: &[String], width: impl Fn(&str) -> usize) -> Option<usize> {
    let mut counts = HashMap::new();
    lines.iter().for_each(|line| *counts.entry(width(line)).or_insert(0) += 1);
    let (count, usual) = counts.into_iter().map(|(width, count)| (count, width)).max()?;
    (usual > 1 && 2 * count > lines.len()).then_some(usual)
}

fn cells(line: &str, delimiter: char) -> Vec<String> {
    let mut is_quoted = false;
    let cells = line.split(|each| {
        is_quoted ^= each == '"';
        each == delimiter && !is_quoted
    });
    let unquoted = |cell: &str| cell.strip_prefix('"')?.strip_suffix('"').map(|inside| inside.replace("\"\"", "\""));
    cells.map(|cell| unquoted(cell.trim()).unwrap_or(cell.trim().into())).collect()
}

fn separated(lines: &[String]) -> Option<Guess> {
    // Of equals, the last wins, and a comma is the likeliest to be part of a cell.
    let widths = [',', '|', ';', '\t'].map(|each| Some((usual_width(lines, |line| cells(line, each).len())?, each)));
    let (width, delimiter) = widths.into_iter().flatten().max_by_key(|(width, _)| *width)?;
    let parser = format!("kind = \"csv\"\ndelimiter = {}", quoted(&delimiter.to_string()));
    let is_full =
        |row: &Vec<String>| row.len() == width && 2 * row.iter().filter(|cell| !cell.is_empty()).count() > width;
    let mut first = lines.iter().map(|line| cells(line, delimiter)).find(is_full)?;
    first.retain(|name| !name.is_empty());
    let is_name = |name: &String| !name.starts_with(|each: char| each.is_ascii_digit() || each == '-');
    Some(match first.iter().all(is_name) {
        true => guess(parser + " # the first row that fits is taken as the header", first),
        false => by_position(parser + "\nheader = false", width),
    })
}

fn spaced(lines: &[String]) -> Option<Guess> {
    let width = usual_width(lines, |line| line.split_ascii_whitespace().count())?;
    Some(by_position("kind = \"delimited\" # at runs of spaces and tabs".into(), width))
}

fn by_position(parser: String, width: usize) -> Guess {
    let positions = 1..=width.min(100);
    let listed: Vec<String> = positions.clone().map(|position| format!("c{position} = {position}")).collect();
    guess(
        format!("{parser}\nfields = {{ {} }} # name = position", listed.join(", ")),
        positions.map(|each| format!("c{each}")),
    )
}
