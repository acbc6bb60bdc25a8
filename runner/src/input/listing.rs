//! Finds the files that a job's patterns name.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use jiff::Timestamp;

use crate::error::{Error, IoContext, Result};

const MAX_ALTERNATIVES: usize = 10_000;

#[derive(Clone, Debug)]
pub struct InputFile {
    pub path: PathBuf,
    /// `None` for a pipe, which is read until it ends.
    pub size: Option<u64>,
    pub modified: Timestamp,
    /// Device and inode.
    pub identity: (u64, u64),
}

impl InputFile {
    pub fn new(path: PathBuf, metadata: &Metadata) -> Self {
        let modified = Timestamp::new(metadata.mtime(), metadata.mtime_nsec() as i32).unwrap_or_default();
        let size = metadata.is_file().then_some(metadata.len());
        Self { path, size, modified, identity: (metadata.dev(), metadata.ino()) }
    }
}

/// A pattern with no `{a,b}` left in it.
#[derive(Clone)]
pub struct Pattern {
    /// As the user would recognise it.
    pub shown: PathBuf,
    /// The part before the first wildcard.
    base: PathBuf,
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Name(String),
    Wildcard(GlobMatcher),
    AnyFolders,
}

impl Step {
    /// Hadoop and mrrun keep their own files under names that start with `_` or `.`.
    fn accepts(&self, name: &[u8]) -> bool {
        let is_hidden = matches!(name.first(), Some(b'_' | b'.'));
        match self {
            Self::Name(own) => own.as_bytes() == name,
            Self::Wildcard(glob) => {
                let asks_for_hidden = glob.glob().glob().starts_with(['_', '.']);
                (!is_hidden || asks_for_hidden) && glob.is_match(std::ffi::OsStr::from_bytes(name))
            }
            Self::AnyFolders => !is_hidden,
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
        let mut base = if text.starts_with('/') { PathBuf::from("/") } else { folder.to_owned() };
        let mut steps = Vec::new();
        for part in text.split('/').filter(|part| !part.is_empty()) {
            match unescaped(part) {
                Some(name) if steps.is_empty() => base.push(name),
                Some(name) => steps.push(Step::Name(name)),
                None if part == "**" && matches!(steps.last(), Some(Step::AnyFolders)) => {}
                None if part == "**" => steps.push(Step::AnyFolders),
                None => {
                    let glob = GlobBuilder::new(part).backslash_escape(true).build();
                    steps.push(Step::Wildcard(glob.map_err(|error| error.to_string())?.compile_matcher()));
                }
            }
        }
        Ok(Self { shown: folder.join(text), base, steps })
    }

    /// Whether the pattern could match `target`, or a file that is or will be inside it.
    /// `target` is absolute and has its links resolved.
    pub fn could_reach(&self, target: &Path) -> bool {
        let base = crate::output::resolve(&self.base);
        let Ok(below) = target.strip_prefix(&base) else { return base.starts_with(target) };
        let names: Vec<&[u8]> = below.components().map(|part| part.as_os_str().as_bytes()).collect();
        reaches(&self.steps, &names)
    }
}

fn reaches(steps: &[Step], names: &[&[u8]]) -> bool {
    match (steps.split_first(), names.split_first()) {
        // Inside the folder, only these names are ever written.
        (Some((step, _)), None) => match step {
            Step::Name(name) => name.starts_with(['_', '.']) || name.starts_with("part-") || name.contains('='),
            _ => true,
        },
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

pub struct Listing {
    /// In byte order of path, each file once.
    pub files: Vec<InputFile>,
    /// The patterns that matched nothing.
    pub unmatched: Vec<PathBuf>,
    /// The symbolic links that wildcards and folders led through.
    pub links: Vec<PathBuf>,
}

impl Listing {
    pub fn missing(&self) -> Option<Error> {
        let shown: Vec<_> = self.unmatched.iter().map(|pattern| pattern.display().to_string()).collect();
        (!shown.is_empty()).then(|| Error::MissingInput(format!("no file matches {}", shown.join(", "))))
    }
}

pub fn list(patterns: &[Pattern]) -> Result<Listing> {
    let mut listing = Listing { files: Vec::new(), unmatched: Vec::new(), links: Vec::new() };
    for pattern in patterns {
        let mut walk = Walk { files: &mut listing.files, links: &mut listing.links, entered: HashSet::new() };
        let before = walk.files.len();
        walk.visit(tidy(&pattern.base), &pattern.steps, pattern.steps.is_empty())?;
        if listing.files.len() == before {
            listing.unmatched.push(tidy(&pattern.shown));
        }
    }
    listing.files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    let mut seen = HashSet::new();
    listing.files.retain(|file| seen.insert(file.identity));
    Ok(listing)
}

/// Drops `.`, and `folder/..` where the folder is no link.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        let is_folder = || tidy.file_name().is_some() && tidy.symlink_metadata().is_ok_and(|found| found.is_dir());
        if !(part == Component::ParentDir && is_folder() && tidy.pop()) {
            tidy.push(part);
        }
    }
    tidy
}

struct Walk<'l> {
    files: &'l mut Vec<InputFile>,
    links: &'l mut Vec<PathBuf>,
    /// Each folder with the number of steps left there, so that a cycle of links ends.
    entered: HashSet<(u64, u64, usize)>,
}

impl Walk<'_> {
    fn visit(&mut self, path: PathBuf, steps: &[Step], is_named: bool) -> Result<()> {
        let mut found = fs::symlink_metadata(&path);
        let is_link = found.as_ref().is_ok_and(Metadata::is_symlink);
        if is_link {
            self.links.push(path.clone());
            found = fs::metadata(&path);
        }
        let metadata = match found {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                // A link to nowhere that a pattern matches is input that cannot be read.
                return if is_link && steps.is_empty() { Err(error).during("follow the link", &path) } else { Ok(()) };
            }
            other => other.during("read", &path)?,
        };
        if !metadata.is_dir() {
            let is_matched = matches!(steps, [] | [Step::AnyFolders]);
            if is_matched && (metadata.is_file() || is_named) {
                self.files.push(InputFile::new(path, &metadata));
            }
            return Ok(());
        }
        if !self.entered.insert((metadata.dev(), metadata.ino(), steps.len())) {
            return Ok(());
        }
        let (step, for_children) = match steps {
            [Step::Name(name), later @ ..] => return self.visit(path.join(name), later, false),
            [] | [Step::AnyFolders] => (&Step::AnyFolders, &[][..]),
            [step @ Step::AnyFolders, later @ ..] => {
                self.visit(path.clone(), later, false)?;
                (step, steps)
            }
            [step, later @ ..] => (step, later),
        };
        let entries = fs::read_dir(&path).during("list", &path)?;
        let mut names =
            entries.map(|entry| Ok(entry.during("list", &path)?.file_name())).collect::<Result<Vec<_>>>()?;
        names.retain(|name| step.accepts(name.as_bytes()));
        names.sort();
        names.into_iter().try_for_each(|name| self.visit(path.join(name), for_children, false))
    }
}
