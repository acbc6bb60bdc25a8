//! What a job makes of the start of its input, stage by stage. Each stage is the engine on a plan that ends there.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use bumpalo::Bump;
use serde_json::Value;

use super::scratch::{self, Scratch};
use super::sources::Sources;
use crate::engine::{self, Resources, Task};
use crate::error::{Error, IoContext, Result};
use crate::expr::NodeId;
use crate::input::{self, Block, Blocks, Feed, InputFile, Lister, Records};
use crate::output::FileFormat;
use crate::output::report::{REJECTED_FILE, Report};
use crate::plan::{Budget, Plan};

const MOST_FILES: usize = 4;
const MOST_PIPE_BYTES: u64 = 64 << 20;

pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// The first files of one run, of which only the start is read.
pub struct Sample {
    pub date: Option<jiff::civil::Date>,
    pub files: Vec<InputFile>,
    pub tables: Vec<Vec<InputFile>>,
}

impl Sample {
    /// From the first of `targets` that has its input. A pipe is copied to `scratch`, to be read more than once.
    pub fn choose(plan: &Plan, targets: &[super::Target], scratch: &Scratch) -> Result<Self> {
        let mut lister = Lister::default();
        let mut tasks = targets.iter().map(|target| Sources::find(plan, target, &mut lister)?.into_task(plan, target));
        let first = tasks.next().ok_or_else(|| Error::MissingInput("the job has no date to run".into()))?;
        let or_later =
            |error| if matches!(error, Error::Store(_)) { Err(error) } else { tasks.find_map(Result::ok).ok_or(error) };
        let Task { date, mut files, tables, .. } = first.or_else(or_later)?;
        files.retain(|file| file.size != Some(0));
        files.truncate(MOST_FILES);
        for (number, file) in files.iter_mut().enumerate().filter(|(_, file)| file.size.is_none()) {
            let path = scratch.dir().join(format!("pipe-{number}"));
            let copy = || {
                io::copy(&mut Feed::of_pipe(file.path.clone())?.take(MOST_PIPE_BYTES), &mut File::create(&path)?)?;
                fs::metadata(&path)
            };
            *file = InputFile::new(path.clone(), &copy().during("read", &file.path)?);
        }
        Ok(Self { date, files, tables })
    }

    /// The first records, as the parser gets them.
    pub fn records(&self, plan: &Plan, most: usize) -> Result<Vec<Vec<u8>>> {
        let (settings, block_bytes) = (&plan.input.settings, 64 << 10);
        let blocks = Blocks::new(&self.files, settings, &*plan.map.format, block_bytes, Default::default());
        let (mut reader, mut block, mut scratch) = (blocks.reader(), Block::default(), input::Scratch::default());
        let (mut found, arena) = (Vec::new(), Bump::new());
        while found.len() < most && reader.next(&mut block)? {
            let mut records = Records::new(&block, settings, &mut scratch);
            while let Some(batch) = records.next_batch(most, &arena, &mut Vec::new()) {
                found.extend(batch.iter().take(most - found.len()).map(|record| record.to_vec()));
            }
        }
        Ok(found)
    }

    /// Runs the plan on `blocks` blocks of each file, whatever is bad in them, into a new folder of `scratch`.
    pub fn run(&self, plan: &mut Plan, blocks: u32, scratch: &Scratch) -> Result<(tempfile::TempDir, Report)> {
        scratch::make_readable(plan);
        (plan.budget, plan.input.settings.most_blocks) = (Budget::Count(u64::MAX), blocks);
        let dir = tempfile::tempdir_in(scratch.dir()).during("write in", scratch.dir())?;
        let (files, tables) = (self.files.clone(), self.tables.clone());
        let task = Task { plan, date: self.date, files, tables, progress: Default::default() };
        let report = engine::run(&task, dir.path(), &Resources::default())?;
        Ok((dir, report))
    }
}

/// Shows each table as it is made, so that the stages before a failure are seen.
pub fn run(
    plan: &mut Plan,
    sample: &Sample,
    scratch: &Scratch,
    most: usize,
    show: &mut dyn FnMut(Table),
) -> Result<()> {
    let records = sample.records(plan, most)?;
    let rows = records.iter().map(|record| vec![String::from_utf8_lossy(record).into()]).collect();
    show(Table { title: "Records".into(), columns: vec!["record".into()], rows });

    let stage = |plan: &mut Plan, title: &str, columns: &[(String, NodeId)]| {
        // JSON tells null from empty text, but cannot hold any bytes.
        let is_json = plan.input.settings.encoding.is_some();
        plan.output.layout.format = if is_json { FileFormat::Jsonl } else { FileFormat::Text };
        plan.output.layout.separator = "\t".into();
        plan.output.columns = columns.iter().map(|(_, node)| *node).collect();
        let kinds = plan.output.columns.iter().map(|&node| plan.program[node].signature.kind.clone());
        plan.output.layout.columns = (0..).map(|number: usize| number.to_string()).zip(kinds).collect();
        let (dir, report) = sample.run(plan, 1, scratch)?;
        let cells = |line: &str| match is_json {
            true => json_cells(line),
            false => line.splitn(columns.len(), '\t').map(String::from).collect(),
        };
        let rows = scratch::text_of(dir.path(), &report)?.lines().take(most).map(cells).collect();
        let columns = columns.iter().map(|(name, _)| name.clone()).collect();
        Result::<_>::Ok((Table { title: title.into(), columns, rows }, rejected(dir.path(), most), report))
    };
    let names = plan.output.layout.columns.iter().map(|(name, _)| name.clone());
    let output: Vec<_> = names.zip(plan.output.columns.clone()).collect();
    let later = (std::mem::take(&mut plan.stages), plan.output.folder.take(), plan.output.part.take());
    let totals_everything = std::mem::take(&mut plan.totals_everything);

    let fields: Vec<_> =
        plan.map.fields.iter().map(|field| (plan.program[field.node].label.to_string(), field.node)).collect();
    if !fields.is_empty() {
        let map = &mut plan.map;
        let steps =
            (std::mem::take(&mut map.explodes), std::mem::take(&mut map.filters), std::mem::take(&mut map.checks));
        let counters = std::mem::take(&mut plan.counters);
        show(stage(plan, "Fields that the job uses", &fields)?.0);
        ((plan.map.explodes, plan.map.filters, plan.map.checks), plan.counters) = (steps, counters);
    }
    if let row @ [_, ..] = &plan.row.clone()[..] {
        show(stage(plan, "Rows of [map]", row)?.0);
    }
    ((plan.stages, plan.output.folder, plan.output.part), plan.totals_everything) = (later, totals_everything);
    let (mut table, rejected, report) = stage(plan, "Output", &output)?;
    let counts = report.records;
    table.title += &format!(
        ", from the first {} records: {} accepted, {} filtered, {} rejected",
        counts.read, counts.accepted, counts.filtered, counts.rejected
    );
    show(table);
    if !rejected.is_empty() {
        let columns = ["file", "line", "reason", "record"].map(String::from).into();
        show(Table { title: "Rejected".into(), columns, rows: rejected });
    }
    Ok(())
}

fn rejected(dir: &Path, most: usize) -> Vec<Vec<String>> {
    let text = fs::read_to_string(dir.join(REJECTED_FILE)).unwrap_or_default();
    let row = |line| {
        let mut cells = json_cells(line);
        cells[0] = Path::new(&cells[0]).file_name().unwrap_or_default().display().to_string();
        cells.truncate(4);
        cells
    };
    text.lines().take(most).map(row).collect()
}

fn json_cells(line: &str) -> Vec<String> {
    let object: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap_or_default();
    object.values().map(|value| value.as_str().map_or_else(|| value.to_string(), String::from)).collect()
}
