//! Writes the parts. Threads format rows into units; units are put in order and dealt into chunks;
//! any thread compresses a chunk; and each part appends its chunks in order.
//!
//! A part's file is open only while a chunk is appended, so there may be any number of parts.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::compress::{Checksum, Packed};
use super::report::Part;
use super::{FileFormat, OutputPlan, xlsx};
use crate::error::{Error, IoContext, Result};
use crate::expr::Frame;
use crate::value::Values;
use crate::work::{Consumer, Crew, Sequencer, Ticket};

const MAX_FOLDERS: usize = 100_000;
const MAX_FILES: usize = 1_000_000;
/// Halves of a smaller chunk would compress noticeably worse.
const SHARED_CHUNK_BYTES: usize = 2 << 20;
/// How much of a part's end stays in the page cache, and how often the rest is let go.
const CACHED_BYTES: u64 = 256 << 20;
const UNCACHE_STEP: u64 = 32 << 20;

/// One of several tasks.
#[derive(Clone, Copy)]
pub struct Portion {
    pub index: u32,
    pub count: u32,
}

pub struct Parts<'r> {
    plan: &'r OutputPlan,
    crew: &'r Crew,
    assembly: Sequencer<Assembly<'r>>,
}

/// A unit's formatted rows.
#[derive(Default)]
struct Unit {
    text: Vec<u8>,
    /// The stretches of `text`, in order.
    pieces: Vec<Piece>,
}

struct Piece {
    /// An index into `Assembly::parts`.
    part: u32,
    rows: u32,
    bytes: usize,
}

struct Assembly<'r> {
    plan: &'r OutputPlan,
    dir: &'r Path,
    header: Vec<u8>,
    /// Where each folder's parts start in `parts`.
    folders: BTreeMap<Vec<u8>, u32>,
    parts: Vec<OpenPart<'r>>,
    /// Text that waits for its chunk to fill up, and how much of that there may be.
    pending_bytes: usize,
    pending_limit: usize,
    ready: VecDeque<Chunk<'r>>,
}

struct OpenPart<'r> {
    /// Relative to the output folder.
    name: String,
    file: Option<Arc<Sequencer<PartFile<'r>>>>,
    pending: Vec<u8>,
    chunks: u32,
    rows: u64,
    /// Another task writes it.
    is_elsewhere: bool,
}

struct Chunk<'r> {
    file: Arc<Sequencer<PartFile<'r>>>,
    index: u32,
    text: Vec<u8>,
    is_last: bool,
}

struct PartFile<'r> {
    plan: &'r OutputPlan,
    path: PathBuf,
    checksum: Checksum,
    bytes: u64,
}

impl<'r> Parts<'r> {
    /// `memory` is for text on its way to the disk.
    pub fn new(plan: &'r OutputPlan, dir: &'r Path, crew: &'r Crew, memory: usize) -> Result<Self> {
        let (folders, parts, pending_bytes, ready) = Default::default();
        let (header, pending_limit) = (plan.layout.header()?, memory / 4);
        let mut assembly = Assembly { plan, dir, header, folders, parts, pending_bytes, pending_limit, ready };
        if plan.folder.is_none() {
            assembly.first_part_of(&[])?;
        }
        Ok(Self { plan, crew, assembly: Sequencer::new(assembly, memory / 2) })
    }

    /// Leaves the other tasks' parts to them. Where there are folders, a task has all the parts of those that it gets.
    pub fn only(self, portion: Option<Portion>) -> Self {
        if let Some(Portion { index, count }) = portion {
            self.assembly.with_consumer(|assembly| {
                assembly
                    .parts
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(part, number)| part.is_elsewhere = number % count != index)
            });
        }
        self
    }

    pub fn writer(&self) -> PartWriter<'_, 'r> {
        PartWriter { parts: self, unit: Unit::default(), folders: Default::default() }
    }

    fn write_chunk(&self, Chunk { file, index, text, is_last }: Chunk) -> Result<()> {
        let packed = self.plan.compression.pack(text, index == 0, is_last);
        let packed = packed.map_err(|error| Error::Failed(format!("cannot compress the output: {error}")))?;
        file.submit(self.crew, Ticket { source: 0, index }, false, (packed, is_last))
    }

    /// Ends every part. They are not yet synced.
    pub fn finish(&self) -> Result<Vec<Part>> {
        let (last_chunks, dir, counts) = self.assembly.with_consumer(|assembly| {
            assembly.halve_last_chunk();
            assembly.cut_all(true);
            let in_order = assembly
                .folders
                .values()
                .flat_map(|&first| &assembly.parts[first as usize..][..self.plan.part_count as usize]);
            let counts: Vec<_> =
                in_order.filter(|part| !part.is_elsewhere).map(|part| (part.name.clone(), part.rows)).collect();
            (Vec::from(std::mem::take(&mut assembly.ready)), assembly.dir, counts)
        });
        self.crew.each(last_chunks, |chunk| self.write_chunk(chunk))?;
        let describe = |(path, rows): (String, u64)| {
            let file = dir.join(&path);
            Ok(Part { bytes: fs::metadata(&file).during("read", &file)?.len(), path, rows })
        };
        counts.into_iter().map(describe).collect()
    }
}

impl Assembly<'_> {
    /// Opens the folder if it is new.
    fn first_part_of(&mut self, folder: &[u8]) -> Result<u32> {
        if let Some(&first) = self.folders.get(folder) {
            return Ok(first);
        }
        if self.folders.len() == MAX_FOLDERS || self.parts.len() + self.plan.part_count as usize > MAX_FILES {
            return Err(Error::Failed(format!(
                "partition.folders gives more than {MAX_FOLDERS} folders or {MAX_FILES} parts"
            )));
        }
        let first = self.parts.len() as u32;
        self.folders.insert(folder.to_vec(), first);
        self.parts.extend((0..self.plan.part_count).map(|number| {
            let name = self.plan.part_path(&String::from_utf8_lossy(folder), number);
            OpenPart { name, file: None, pending: Vec::new(), is_elsewhere: false, chunks: 0, rows: 0 }
        }));
        Ok(first)
    }

    /// Makes a chunk of what a part has pending.
    fn cut(&mut self, index: usize, is_last: bool) {
        let part = &mut self.parts[index];
        let file = part.file.get_or_insert_with(|| {
            let file =
                PartFile { plan: self.plan, path: self.dir.join(&part.name), checksum: Checksum::default(), bytes: 0 };
            Arc::new(Sequencer::new(file, usize::MAX))
        });
        let mut text = std::mem::take(&mut part.pending);
        self.pending_bytes -= text.capacity();
        if part.chunks == 0 {
            text.splice(..0, self.header.iter().copied());
        }
        let file = if is_last { part.file.take().expect("it was just made") } else { file.clone() };
        self.ready.push_back(Chunk { file, index: part.chunks, text, is_last });
        part.chunks += 1;
    }

    /// With a slow codec, one thread would be left alone with a large last chunk.
    fn halve_last_chunk(&mut self) {
        if let [OpenPart { pending, .. }] = &mut self.parts[..]
            && pending.len() > SHARED_CHUNK_BYTES
        {
            let second_half = pending.split_off(pending.len() / 2);
            self.cut(0, false);
            self.pending_bytes += second_half.capacity();
            self.parts[0].pending = second_half;
        }
    }

    fn cut_all(&mut self, is_last: bool) {
        for index in 0..self.parts.len() {
            if (is_last && !self.parts[index].is_elsewhere) || !self.parts[index].pending.is_empty() {
                self.cut(index, is_last);
            }
        }
    }
}

impl Consumer for Assembly<'_> {
    type Item = Unit;

    fn weight(unit: &Unit) -> usize {
        unit.text.capacity() + size_of_val(&unit.pieces[..]) + 100
    }

    fn consume(&mut self, _: Ticket, Unit { mut text, pieces }: Unit) -> Result<()> {
        let (chunk_bytes, mut start) = (self.plan.compression.chunk_bytes(), 0);
        for piece in &pieces {
            let part = &mut self.parts[piece.part as usize];
            part.rows += u64::from(piece.rows);
            if self.plan.layout.format == FileFormat::Xlsx && part.rows > xlsx::MAX_ROWS {
                let help = "raise partition.count, or write csv";
                return Err(Error::Failed(format!(
                    "a part has more than the {} rows of an xlsx sheet; {help}",
                    xlsx::MAX_ROWS
                )));
            }
            self.pending_bytes -= part.pending.capacity();
            if pieces.len() == 1 && part.pending.is_empty() {
                part.pending = std::mem::take(&mut text);
            } else {
                part.pending.extend_from_slice(&text[start..start + piece.bytes]);
            }
            (self.pending_bytes, start) = (self.pending_bytes + part.pending.capacity(), start + piece.bytes);
            if part.pending.len() >= chunk_bytes {
                self.cut(piece.part as usize, false);
            }
        }
        if self.pending_bytes > self.pending_limit.max(2 * chunk_bytes) {
            self.cut_all(false);
        }
        Ok(())
    }
}

impl Consumer for PartFile<'_> {
    type Item = (Packed, bool);

    fn weight(_: &Self::Item) -> usize {
        0
    }

    fn consume(&mut self, ticket: Ticket, (mut chunk, is_last): Self::Item) -> Result<()> {
        self.plan.compression.seal(&mut self.checksum, &mut chunk, is_last);
        if let Some(folder) = self.path.parent().filter(|_| ticket.index == 0 && self.plan.folder.is_some()) {
            fs::create_dir_all(folder).during("create", folder)?;
        }
        // Where the file system ignores case, two folders could otherwise share a file.
        let mut file =
            File::options().append(true).create_new(ticket.index == 0).open(&self.path).during("write", &self.path)?;
        file.write_all(&chunk.bytes).during("write", &self.path)?;
        let before = self.bytes;
        self.bytes += chunk.bytes.len() as u64;
        if self.bytes / UNCACHE_STEP > before / UNCACHE_STEP {
            uncache_start(&file, self.bytes.saturating_sub(CACHED_BYTES));
        }
        match self.plan.layout.format {
            FileFormat::Xlsx if is_last => xlsx::package(&self.path).during("write", &self.path)?,
            FileFormat::Xlsx => {}
            _ if chunk.bytes.len() >= 16 << 10 => super::publish::start_write_back(&file),
            _ => {}
        }
        Ok(())
    }
}

/// Lets a large part reuse its own cache pages, which is quicker than getting new ones and evicts no input.
fn uncache_start(file: &File, bytes: u64) {
    if let Some(length) = std::num::NonZeroU64::new(bytes) {
        // Only advice: pages that are not yet on the disk stay.
        let _ = rustix::fs::fadvise(file, 0, Some(length), rustix::fs::Advice::DontNeed);
    }
}

/// One thread's rows since it last handed them in.
pub struct PartWriter<'p, 'r> {
    parts: &'p Parts<'r>,
    unit: Unit,
    /// The folders that this thread has met, as `Assembly::folders` has them.
    folders: foldhash::HashMap<Vec<u8>, u32>,
}

impl PartWriter<'_, '_> {
    pub fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let plan = self.parts.plan;
        let spelled = plan.layout.spell(frame.eval_all(&plan.columns)?, frame.rows, frame.arena)?;
        if plan.folder.is_none() && plan.part.is_none() {
            let bytes = spelled.write(0..frame.rows, &mut self.unit.text);
            self.unit.note(0, frame.rows, bytes);
            return Ok(());
        }
        // Each row under its part, so that sorting keeps a part's rows in order.
        let routes = self.parts_of(frame)?;
        routes.iter_mut().zip(0..).for_each(|(route, row)| *route = *route << 32 | row);
        routes.sort_unstable();
        let row = |route: &u64| *route as u32 as usize;
        spelled.write(routes.iter().map(row), &mut self.unit.text);
        for stretch in routes.chunk_by(|a, b| a >> 32 == b >> 32) {
            self.unit.note((stretch[0] >> 32) as u32, stretch.len(), spelled.length(stretch.iter().map(row)));
        }
        Ok(())
    }

    /// For each row, an index into `Assembly::parts`.
    fn parts_of<'a>(&mut self, frame: &'a Frame<'a>) -> Result<&'a mut [u64]> {
        let (plan, parts) = (self.parts.plan, frame.arena.alloc_slice_fill_copy(frame.rows, 0));
        if let Some(Values::Fixed(numbers, _)) =
            plan.part.map(|node| frame.eval(node)).transpose()?.map(|column| column.values)
        {
            parts.copy_from_slice(bytemuck::cast_slice(numbers));
        }
        let Some(folder) = plan.folder else { return Ok(parts) };
        for (part, &folder) in parts.iter_mut().zip(frame.eval(folder)?.slice::<&[u8]>(frame.arena)) {
            *part += u64::from(match self.folders.get(folder) {
                Some(&first) => first,
                None => {
                    let first = self.parts.assembly.with_consumer(|assembly| assembly.first_part_of(folder))?;
                    *self.folders.entry(folder.to_vec()).or_insert(first)
                }
            });
        }
        Ok(parts)
    }

    pub fn is_full(&self) -> bool {
        self.unit.text.len() >= 512 << 10
    }

    /// Hands in the rows as the unit `ticket`, then helps with the chunks that are ready.
    pub fn hand_in(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        let Parts { assembly, crew, .. } = self.parts;
        let likely_bytes = self.unit.text.len().min(1 << 20) * 9 / 8;
        assembly.submit(crew, ticket, ends_source, std::mem::take(&mut self.unit))?;
        while let Some(chunk) = assembly.with_consumer(|assembly| assembly.ready.pop_front()) {
            crew.check()?;
            self.parts.write_chunk(chunk)?;
        }
        self.unit.text.reserve(likely_bytes);
        Ok(())
    }
}

impl Unit {
    fn note(&mut self, part: u32, rows: usize, bytes: usize) {
        match self.pieces.last_mut() {
            Some(last) if last.part == part => (last.rows, last.bytes) = (last.rows + rows as u32, last.bytes + bytes),
            _ => self.pieces.push(Piece { part, rows: rows as u32, bytes }),
        }
    }
}
