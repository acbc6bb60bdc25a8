//! `kind = "command"`: a Hadoop Streaming program as a job names it, and the lines that it writes.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use mrrun_core::config::{Key, Section, Shape, TEXTS, key, required};
use mrrun_core::counters::PluginCounters;
use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, vectorized};
use mrrun_core::value::{Column, ColumnBuilder, Gap};
use mrrun_expr::Signature;
use mrrun_expr::syntax::FieldPath;
use mrrun_formats::parse::{Batch, COMMON_KEYS, Format, Parsed, Parser, Rows, bare_text};

use crate::Plugins;

/// Hadoop's two fields, with their positions. The value is all that follows the first tab.
const KEY_AND_VALUE: [(&str, i64); 2] = [("key", 1), ("value", VALUE_POSITION)];
const VALUE_POSITION: i64 = 2;
/// Where programs are looked for if there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";

#[derive(Clone)]
pub struct Command {
    /// The file that `argv[0]` names.
    pub(super) program: PathBuf,
    /// As the job has it.
    pub(super) argv: Vec<String>,
    /// That of the file that names it, in which the command runs.
    pub(super) folder: PathBuf,
}

impl Command {
    pub const KEY: Key = required(
        "command",
        TEXTS,
        "The program and its arguments. No shell reads them.",
    );

    pub fn read(section: &Section, plugins: &Plugins) -> Self {
        let argv: Vec<String> = section
            .texts("command")
            .iter()
            .map(|text| text.value.into())
            .collect();
        let name = argv.first().map_or("", String::as_str);
        let folder = section.folder_of("command");
        if name.is_empty() && section.get("command").is_some() {
            section.error("command", "`command` names no program");
        }
        let program = find_program(name, &folder);
        let mut files = Vec::new();
        // An interpreter's upgrade is no reason to run every date again.
        let comes_with_job = !name.starts_with('/') && program.starts_with(&folder);
        if comes_with_job || is_script(&program) {
            files.push(program.clone());
        }
        files.extend(argv.iter().skip(1).map(|argument| folder.join(argument)));
        files.retain(|path| path.is_file());
        plugins.used.lock().files.extend(files);
        Self {
            program,
            argv,
            folder,
        }
    }
}

fn find_program(name: &str, job_folder: &Path) -> PathBuf {
    let beside_job = job_folder.join(name);
    // As in Hadoop, a script that comes with the job needs no `./`.
    if name.contains('/') || is_script(&beside_job) {
        return beside_job;
    }
    find_on_path(name, job_folder).unwrap_or(beside_job)
}

fn is_script(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let Ok(mut file) = std::fs::File::open(path) else {
        return false;
    };
    let mut start = [0; 2];
    file.read_exact(&mut start).is_ok() && start == *b"#!"
}

fn find_on_path(name: &str, job_folder: &Path) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH");
    let folders = std::env::split_paths(folders.as_deref().unwrap_or(OsStr::new(DEFAULT_PATH)));
    let can_run = |path: &PathBuf| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    folders
        .map(|folder| job_folder.join(folder).join(name))
        .find(can_run)
}

/// Parses what a command wrote.
pub struct CommandFormat {
    /// Positions among the line's tab-separated fields; `None` for Hadoop's key and value.
    fields: Option<Vec<(String, i64)>>,
    /// The position of each column that the plan has asked for.
    requested: Vec<i64>,
}

impl CommandFormat {
    /// Besides those of every parser.
    pub const KEYS: &[Key] = &[
        Command::KEY,
        key(
            "fields",
            Shape::Named(&Shape::Whole),
            "name = position, between tabs. Default: { key = 1, value = 2 }.",
        ),
        key(
            "split",
            Shape::Either(&Shape::Text, &Shape::Count),
            "Input for one process. Default: \"128MiB\".",
        ),
    ];

    pub fn of_reducer() -> Self {
        Self {
            fields: None,
            requested: KEY_AND_VALUE.map(|(_, position)| position).into(),
        }
    }

    pub fn of_mapper(section: &Section) -> Self {
        section.check(&[COMMON_KEYS, Self::KEYS]);
        let mut fields = Vec::new();
        for (name, item) in section.section("fields").entries() {
            if item.whole() == Some(0) {
                item.error("positions start at 1; negative ones count from the end");
            }
            fields.push((name.to_string(), item.whole().unwrap_or(1)));
        }
        let is_usual = fields
            .iter()
            .all(|(name, position)| KEY_AND_VALUE.contains(&(name, *position)));
        let fields = if is_usual { None } else { Some(fields) };
        Self {
            fields,
            requested: Vec::new(),
        }
    }

    pub fn has_key_and_value(&self) -> bool {
        self.fields.is_none()
    }

    fn fields(&self) -> Vec<(String, i64)> {
        self.fields.clone().unwrap_or_else(|| {
            KEY_AND_VALUE
                .map(|(name, position)| (name.into(), position))
                .into()
        })
    }
}

impl Format for CommandFormat {
    fn names(&self) -> Option<Vec<String>> {
        Some(self.fields().into_iter().map(|(name, _)| name).collect())
    }

    fn request(&mut self, path: &FieldPath) -> Signature {
        let field = self
            .fields()
            .into_iter()
            .find(|(name, _)| *name == path.to_string());
        let (_, position) = field.expect("the plan asks for listed names only");
        self.requested.push(position);
        Signature {
            nullable: self.has_key_and_value() && position == VALUE_POSITION,
            ..bare_text()
        }
    }

    fn absence(&self) -> String {
        "the line has too few fields when split at tabs".into()
    }

    fn parser<'p>(&'p self, _: &'p PluginCounters) -> Box<dyn Parser + 'p> {
        Box::new(self)
    }
}

impl Parser for &CommandFormat {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        if self.has_key_and_value() {
            let columns = self.requested.iter().map(|&position| match position {
                VALUE_POSITION => vectorized!(|isa| values(isa, batch)),
                _ => vectorized!(|isa| keys(isa, batch)),
            });
            return Ok(Parsed::one_row_each(columns.collect()));
        }
        let mut pieces = Vec::new();
        Ok(Rows::collect(batch, |line, rows| {
            pieces.clear();
            pieces.extend(line.split(|&byte| byte == b'\t'));
            for (column, &position) in self.requested.iter().enumerate() {
                let index = if position < 0 {
                    pieces.len() as i64 + position
                } else {
                    position - 1
                };
                if let Ok(index) = usize::try_from(index)
                    && let Some(piece) = pieces.get(index)
                {
                    rows.set(column, piece);
                }
            }
            rows.end_row();
            Ok(())
        }))
    }
}

#[inline(always)]
fn first_tab(isa: impl Isa, line: &[u8]) -> Option<usize> {
    isa.position(line, |window| window.equal(b'\t'))
}

/// A line with no tab is all key.
#[inline(always)]
fn keys<'a>(isa: impl Isa, batch: &Batch<'a>) -> Column<'a> {
    let keys = batch.arena.alloc_slice_copy(batch.records);
    for key in &mut *keys {
        *key = &key[..first_tab(isa, key).unwrap_or(key.len())];
    }
    Column::of(keys, batch.arena)
}

#[inline(always)]
fn values<'a>(isa: impl Isa, batch: &Batch<'a>) -> Column<'a> {
    let mut column = ColumnBuilder::new(batch.records.len(), batch.arena);
    for &line in batch.records {
        let value = first_tab(isa, line).map(|tab| &line[tab + 1..]);
        column.push(value.ok_or(Gap::Null));
    }
    column.finish()
}
