//! Input patterns: what they match, and whether they could match a job's own output.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::error::{Error, Result};
use crate::store::is_remote;

const MAX_ALTERNATIVES: usize = 10_000;

/// A pattern with no `{a,b}` left in it.
#[derive(Clone)]
pub struct Pattern {
    /// As the user would recognise it.
    pub shown: PathBuf,
    /// The part before the first wildcard.
    pub(super) base: PathBuf,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone)]
pub(super) enum Step {
    Name(String),
    Wildcard {
        matcher: Regex,
        /// Every name that it matches has this in it.
        fixed: String,
        /// And starts with this.
        start: String,
    },
    AnyFolders,
}

impl Step {
    /// `?` and `[..]` stand for characters, where glob libraries take bytes.
    fn wildcard(part: &str) -> Result<Self, String> {
        let literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
        let (mut expression, mut characters) = (String::new(), part.chars().peekable());
        while let Some(character) = characters.next() {
            match character {
                '*' => expression += ".*",
                '?' => expression += ".",
                '[' => {
                    expression +=
                        if characters.next_if(|each| matches!(each, '!' | '^')).is_some() { "[^" } else { "[" };
                    expression.extend(characters.next().map(literal));
                    while let member = characters.next().ok_or("a `[` in the pattern is never closed")?
                        && member != ']'
                    {
                        let is_range = member == '-' && characters.peek() != Some(&']') && !expression.ends_with('-');
                        expression += &if is_range { "-".into() } else { literal(member) };
                    }
                    expression += "]";
                }
                '\\' => expression += &literal(characters.next().unwrap_or('\\')),
                _ => expression += &literal(character),
            }
        }
        let matcher =
            Regex::new(&format!("(?s)^{expression}$")).map_err(|_| format!("`{part}` is not a valid pattern"))?;
        let fixed =
            part.split(['[', '\\']).next().and_then(|start| start.split(['*', '?']).max_by_key(|text| text.len()));
        Ok(Self::Wildcard {
            matcher,
            fixed: fixed.unwrap_or_default().into(),
            start: part.split(['*', '?', '[', '\\']).next().unwrap_or_default().into(),
        })
    }

    /// Hadoop and mrrun keep their own files under names that start with `_` or `.`.
    pub fn accepts(&self, name: &[u8]) -> bool {
        let is_hidden = matches!(name.first(), Some(b'_' | b'.'));
        match self {
            Self::Name(own) => own.as_bytes() == name,
            Self::Wildcard { matcher, start, .. } => {
                (!is_hidden || start.starts_with(['_', '.'])) && matcher.is_match(&String::from_utf8_lossy(name))
            }
            Self::AnyFolders => !is_hidden,
        }
    }

    pub fn fixed_text(&self) -> &[u8] {
        match self {
            Self::Name(text) | Self::Wildcard { fixed: text, .. } => text.as_bytes(),
            Self::AnyFolders => &[],
        }
    }
}

impl Pattern {
    /// The alternatives of `text`, which is relative to `folder`. The error is a message for the user.
    pub fn parse(folder: &Path, text: &str) -> Result<Vec<Self>, String> {
        alternatives(text)?.iter().map(|text| Self::parse_one(folder, text)).collect()
    }

    pub fn literal(path: PathBuf) -> Self {
        Self { shown: path.clone(), base: path, steps: Vec::new() }
    }

    /// Makes `text` match only itself.
    pub fn escape(text: &str) -> String {
        text.chars().flat_map(|each| "*?[]{},\\".contains(each).then_some('\\').into_iter().chain([each])).collect()
    }

    fn parse_one(folder: &Path, text: &str) -> Result<Self, String> {
        // A URL starts where its scheme does.
        let (folder, text) = match text.split_once("://").filter(|_| is_remote(text.as_ref())) {
            Some((scheme, rest)) => (Path::new(&text[..scheme.len() + 3]), rest),
            None => (folder, text),
        };
        let mut base = if text.starts_with('/') { PathBuf::from("/") } else { folder.to_owned() };
        let mut steps = Vec::new();
        for part in text.split('/').filter(|part| !part.is_empty()) {
            match unescaped(part) {
                Some(name) if steps.is_empty() => base.push(name),
                Some(name) => steps.push(Step::Name(name)),
                None if part == "**" && matches!(steps.last(), Some(Step::AnyFolders)) => {}
                None if part == "**" => steps.push(Step::AnyFolders),
                None => steps.push(Step::wildcard(part)?),
            }
        }
        Ok(Self { shown: folder.join(text), base, steps })
    }
}

/// An output folder, which no input may come from.
pub struct Fence {
    /// Absolute, with its links resolved.
    pub dir: PathBuf,
    /// The names of the files that it will hold, unless the data decides them.
    pub files: Option<Vec<String>>,
}

impl Fence {
    pub fn check_folder(&self, folder: &Path) -> Result<()> {
        self.check(folder, folder, &[])
    }

    /// Refuses a pattern that could match a file that is or will be in the folder.
    pub(super) fn check(&self, shown: &Path, base: &Path, steps: &[Step]) -> Result<()> {
        let base = crate::output::resolve(base);
        let is_reached = self.dir.strip_prefix(&base).map_or(base.starts_with(&self.dir), |below| {
            let names: Vec<&[u8]> = below.components().map(|part| part.as_os_str().as_bytes()).collect();
            match &self.files {
                Some(files) => {
                    files.iter().any(|file| reaches(steps, &[&names[..], &[file.as_bytes()]].concat(), false))
                }
                None => reaches(steps, &names, true),
            }
        });
        if !is_reached {
            return Ok(());
        }
        let problem = format!("the input {} could match this output; keep the two apart", shown.display());
        Err(Error::UnsafeOutput { dir: self.dir.clone(), problem })
    }
}

/// Whether `steps` match the path of `names`, or, if that is a folder, may match something in it.
pub(super) fn reaches(steps: &[Step], names: &[&[u8]], is_folder: bool) -> bool {
    let reaches = |steps, names| reaches(steps, names, is_folder);
    match (steps.split_first(), names.split_first()) {
        (Some((Step::AnyFolders, [])), None) => true,
        (Some((Step::Name(name), _)), None) => is_folder && (name.starts_with('_') || name.contains('=')),
        (Some(_), None) => is_folder,
        (None, _) => names.iter().all(|name| Step::AnyFolders.accepts(name)),
        (Some((Step::AnyFolders, later)), Some((name, deeper))) => {
            reaches(later, names) || (Step::AnyFolders.accepts(name) && reaches(steps, deeper))
        }
        (Some((step, later)), Some((name, deeper))) => step.accepts(name) && reaches(later, deeper),
    }
}

/// The name that `part` spells, unless it has a wildcard.
fn unescaped(part: &str) -> Option<String> {
    let (mut name, mut characters) = (String::new(), part.chars());
    while let Some(character) = characters.next() {
        name.push(match character {
            '*' | '?' | '[' => return None,
            '\\' => characters.next().unwrap_or('\\'),
            _ => character,
        });
    }
    Some(name)
}

fn alternatives(text: &str) -> Result<Vec<String>, String> {
    let (mut pending, mut done) = (vec![text.to_string()], Vec::new());
    while let Some(text) = pending.pop() {
        match first_braces(&text)? {
            Some(marks) => {
                let (before, after) = (&text[..marks[0]], &text[marks[marks.len() - 1] + 1..]);
                pending
                    .extend(marks.windows(2).rev().map(|pair| [before, &text[pair[0] + 1..pair[1]], after].concat()));
            }
            None => done.push(text),
        }
        if pending.len() + done.len() > MAX_ALTERNATIVES {
            return Err(format!("the pattern has more than {MAX_ALTERNATIVES} alternatives"));
        }
    }
    Ok(done)
}

/// Where the first `{`, its own commas and its `}` stand.
fn first_braces(text: &str) -> Result<Option<Vec<usize>>, String> {
    let (mut marks, mut depth, mut characters) = (Vec::new(), 0, text.char_indices());
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '[' => _ = characters.by_ref().skip(1).find(|&(_, each)| each == ']'),
            '{' => {
                marks.extend((depth == 0).then_some(at));
                depth += 1;
            }
            ',' if depth == 1 => marks.push(at),
            '}' if depth == 1 => return Ok(Some([marks, vec![at]].concat())),
            '}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 { Ok(None) } else { Err("a `{` in the pattern is never closed".into()) }
}
