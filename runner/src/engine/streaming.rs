//! Runs Hadoop Streaming commands. Each process reads one spooled file and writes another, which the
//! map phase then parses as it does any input. So no process ever waits for another's turn.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use bumpalo::Bump;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::Execution;
use super::ledger::{Bad, Entry, Ledger};
use super::mapper::Mapping;
use super::reducing::{self, Outcome, Passage};
use super::sink::Sink;
use crate::error::{IoContext, Result};
use crate::expr::{Frame, NodeId};
use crate::input::{Block, Blocks, InputFile, ReadSettings, Records, Scratch};
use crate::output::{Parts, Portion};
use crate::parse::offset_in;
use crate::plan::Budget;
use crate::plugin::{Command, Counts, most_processes};
use crate::reduce::CommandReducer;
use crate::shuffle::Run;
use crate::value::{Column, Value};
use crate::work::{Consumer, Crew, Ticket};

/// Where commands run, and with how many processes.
#[derive(Clone, Copy)]
pub struct Workshop<'w> {
    /// The staged output folder, so that whatever a killed run leaves is cleared with it.
    pub dir: &'w Path,
    pub processes: usize,
    /// On a cluster, so that the splits of all tasks have numbers of their own.
    pub task: Option<Portion>,
}

impl Workshop<'_> {
    fn spool(self) -> Result<TempDir> {
        tempfile::Builder::new().prefix("_spool").tempdir_in(self.dir).during("create a folder in", self.dir)
    }

    fn crew(self) -> Crew {
        Crew::new(self.processes.min(most_processes()))
    }
}

/// One process's work.
struct Assignment {
    input: PathBuf,
    /// The input file of a mapper, or the folder of a reducer.
    origin: Origin,
    number: usize,
}

enum Origin {
    File(InputFile),
    Folder(String),
}

impl Assignment {
    /// Returns the output, and removes the input.
    fn run(&self, command: &Command, counts: &Counts, crew: &Crew) -> Result<InputFile> {
        let number = OsString::from(self.number.to_string());
        let is_map = OsString::from(matches!(self.origin, Origin::File(_)).to_string());
        // Each has an older name, which scripts still use.
        let mut variables = vec![
            ("mapreduce_task_partition", number.clone()),
            ("mapred_task_partition", number),
            ("mapreduce_task_ismap", is_map.clone()),
            ("mapred_task_is_map", is_map),
        ];
        let task = match &self.origin {
            Origin::File(InputFile { path, .. }) => {
                let whole = OsString::from(std::path::absolute(path).during("resolve", path)?);
                variables.extend([("mapreduce_map_input_file", whole.clone()), ("map_input_file", whole)]);
                format!("the mapper of {}", path.display())
            }
            Origin::Folder(folder) => format!("the reducer of part {} {folder}", self.number).trim_end().into(),
        };
        let output = self.input.with_extension("out");
        command.run((&self.input, &output), (&task, &variables), counts, crew)?;
        fs::remove_file(&self.input).during("remove", &self.input)?;
        Ok(InputFile::new(output.clone(), &fs::metadata(&output).during("read", &output)?))
    }
}

/// How a command's output is read: every line of it.
pub fn output_settings(input: &ReadSettings) -> ReadSettings {
    let usual = ReadSettings::default();
    ReadSettings {
        encoding: input.encoding.and(usual.encoding),
        keep_blank: true,
        max_record: input.max_record.max(usual.max_record),
        ..usual
    }
}

/// What a mapper's processes wrote, in input order.
pub struct MapperOutput {
    _spool: TempDir,
    pub files: Vec<InputFile>,
    /// The input file that each came from.
    pub sources: Vec<InputFile>,
}

/// Cuts each file's records into splits, at places that depend on nothing but the records.
struct Splitter<'s> {
    spool: &'s Path,
    split_bytes: u64,
    open: Option<(Assignment, BufWriter<File>, u64)>,
    ready: VecDeque<Assignment>,
    started: usize,
    task: Portion,
}

impl Splitter<'_> {
    /// `lines` lacks its last line feed.
    fn add(&mut self, lines: &[u8], file: &InputFile) -> Result<()> {
        let (split, writer, bytes) = match &mut self.open {
            Some(open) => open,
            closed => {
                let input = self.spool.join(self.started.to_string());
                let writer = BufWriter::with_capacity(256 << 10, File::create(&input).during("write", &input)?);
                self.started += 1;
                closed.insert((
                    Assignment {
                        input,
                        origin: Origin::File(file.clone()),
                        number: (self.started - 1) * self.task.count as usize + self.task.index as usize,
                    },
                    writer,
                    0,
                ))
            }
        };
        writer.write_all(lines).and_then(|()| writer.write_all(b"\n")).during("write", &split.input)?;
        *bytes += lines.len() as u64 + 1;
        if *bytes >= self.split_bytes { self.close() } else { Ok(()) }
    }

    fn close(&mut self) -> Result<()> {
        if let Some((split, mut writer, _)) = self.open.take() {
            writer.flush().during("write", &split.input)?;
            self.ready.push_back(split);
        }
        Ok(())
    }

    /// Records that stand one line feed apart in `text` are written as they lie, up to the end of a split.
    fn add_batch(&mut self, text: &[u8], records: &[&[u8]], file: &InputFile) -> Result<()> {
        let end = |record: &[u8]| offset_in(text, record) + record.len();
        for mut lines in records.chunk_by(|a, b| end(a) + 1 == offset_in(text, b) && text[end(a)] == b'\n') {
            while let Some(start) = lines.first().map(|first| offset_in(text, first)) {
                let room = self.split_bytes - self.open.as_ref().map_or(0, |(.., bytes)| *bytes);
                let last = lines.partition_point(|line| ((end(line) + 1 - start) as u64) < room).min(lines.len() - 1);
                self.add(&text[start..end(lines[last])], file)?;
                lines = &lines[last + 1..];
            }
        }
        Ok(())
    }

    fn add_block(&mut self, mut records: Records, file: &InputFile) -> Result<Entry> {
        let (mut unreadable, mut given, mut arena) = (Vec::new(), 0, Bump::new());
        while let Some(batch) = records.next_batch(1024, &arena, &mut unreadable) {
            self.add_batch(records.text, batch, file)?;
            given += batch.len() as u64;
            arena.reset();
        }
        Ok(Entry::new(&records, given, 0, unreadable))
    }
}

/// Runs the command on every split. The ledger is told of the input's records.
pub fn map(mapping: &Mapping, command: &Command, split_bytes: u64, ledger: &mut Ledger) -> Result<MapperOutput> {
    let Mapping { files, settings, workshop, .. } = *mapping;
    let (spool, crew) = (workshop.spool()?, workshop.crew());
    let blocks = Blocks::new(files, settings, &*mapping.map.format, mapping.block_bytes, mapping.progress.clone());
    let task = workshop.task.unwrap_or(Portion { index: 0, count: 1 });
    let splitter = Splitter { task, spool: spool.path(), split_bytes, open: None, ready: VecDeque::new(), started: 0 };
    let shared = Mutex::new((splitter, blocks.reader(), Block::default(), Scratch::default(), ledger));
    let next_split = || -> Result<Option<Assignment>> {
        let (splitter, reader, block, scratch, ledger) = &mut *shared.lock();
        while splitter.ready.is_empty() && reader.next(block)? {
            crew.check()?;
            let entry =
                splitter.add_block(Records::new(block, settings, scratch), &files[block.ticket.source as usize])?;
            ledger.consume(block.ticket, entry)?;
            if block.is_last {
                splitter.close()?;
            }
        }
        Ok(splitter.ready.pop_front())
    };
    let finished = crew.run(|| {
        let mut finished = Vec::new();
        while let Some(split) = next_split()? {
            finished.push((split.run(command, &mapping.environment.counts, &crew)?, split));
        }
        Ok(finished)
    })?;
    drop(shared);
    let mut finished: Vec<_> = finished.into_iter().flatten().collect();
    finished.sort_by_key(|(_, split)| split.number);
    let with_source = |(output, split): (_, Assignment)| match split.origin {
        Origin::File(source) => (output, source),
        Origin::Folder(_) => unreachable!("a split comes from a file"),
    };
    let (files, sources) = finished.into_iter().map(with_source).unzip();
    Ok(MapperOutput { _spool: spool, files, sources })
}

/// Writes each part's sorted rows as lines, runs the command on each part, and passes on what it wrote.
pub fn reduce(execution: &Execution, reducer: &CommandReducer, runs: Vec<Run>, next: Passage) -> Result<Outcome> {
    let Execution { plan, environment, crew, shares, mapping, .. } = *execution;
    let spool = mapping.workshop.spool()?;
    let lines = Parts::new(&reducer.lines, spool.path(), crew, shares.output)?.only(execution.scope.task);
    let to_lines = Passage { having: &[], checks: &reducer.lines.inputs(), sink: &|| Box::new(lines.writer()) };
    let groups = reducing::merge(execution, &plan.stages[0], runs, to_lines)?.groups;

    let assignment = |path: &str| {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let number = name.rsplit('-').next().and_then(|digits| digits.parse().ok()).expect("a part has a number");
        Assignment { input: spool.path().join(path), origin: Origin::Folder(folder.into()), number }
    };
    let parts: Vec<_> = lines.finish()?.iter().map(|part| assignment(&part.path)).collect();
    let processes = mapping.workshop.crew();
    let mut outputs = processes.each(parts.iter().enumerate().collect(), |(index, part)| {
        Ok((index, part.run(&reducer.command, &environment.counts, &processes)?))
    })?;
    outputs.sort_by_key(|(index, _)| *index);

    let (files, rows): (Vec<_>, _) = (outputs.into_iter().map(|(_, file)| file).collect(), AtomicU64::new(0));
    let (map, settings, progress) = (&reducer.output, &output_settings(mapping.settings), Default::default());
    let reading = Mapping { map, counters: &[], settings, files: &files, sources: &files, progress, ..*mapping };
    let ledger = Ledger::new(&files, Budget::Count(0), Bad::Fatal("the reducer's command wrote a bad line"));
    let sink = || {
        let (folder, part) = (reducer.folder, reducer.part);
        Box::new(Routed { sink: (next.sink)(), next, folder, part, parts: &parts, current: 0, rows: &rows }) as _
    };
    let runs = reading.run(crew, ledger, shares.output / 2, &sink)?.runs;
    Ok(Outcome { groups, rows: rows.into_inner(), runs })
}

/// Sends a reducer's lines to the folder and part that its input came from.
struct Routed<'r, 'p> {
    sink: Box<dyn Sink + 'r>,
    next: Passage<'p>,
    folder: Option<NodeId>,
    part: Option<NodeId>,
    parts: &'r [Assignment],
    current: usize,
    rows: &'r AtomicU64,
}

impl Sink for Routed<'_, '_> {
    fn start_unit(&mut self, ticket: Ticket) {
        self.current = ticket.source as usize;
        self.sink.start_unit(ticket);
    }

    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let Assignment { origin, number, .. } = &self.parts[self.current];
        let set = |node: Option<NodeId>, value| {
            node.map(|node| frame.set(node, Column::repeat(value, frame.rows, frame.arena)))
        };
        set(self.part, Value::Number((*number as i64).into()));
        if let Origin::Folder(folder) = origin {
            set(self.folder, Value::Text(frame.arena.alloc_slice_copy(folder.as_bytes())));
        }
        self.rows.fetch_add(self.next.pass(frame, &mut *self.sink)?, Ordering::Relaxed);
        Ok(())
    }

    fn end_unit(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        self.sink.end_unit(ticket, ends_source)
    }

    fn finish(self: Box<Self>) -> Result<Vec<Run>> {
        self.sink.finish()
    }
}
