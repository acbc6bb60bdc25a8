//! Writes the parts. Threads format rows into pieces; pieces are put in order and joined into chunks;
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

pub struct Parts<'r> {
    plan: &'r OutputPlan,
    crew: &'r Crew,
    assembly: Sequencer<Assembly<'r>>,
}

/// Formatted rows for one part.
struct Piece {
    folder: Vec<u8>,
    part: u32,
    text: Vec<u8>,
    rows: u64,
}

struct Assembly<'r> {
    plan: &'r OutputPlan,
    dir: &'r Path,
    header: Vec<u8>,
    folders: BTreeMap<Vec<u8>, Vec<OpenPart<'r>>>,
    /// Text that waits for its chunk to fill up, and how much of that there may be.
    pending_bytes: usize,
    pending_limit: usize,
    ready: VecDeque<Chunk<'r>>,
}

#[derive(Default)]
struct OpenPart<'r> {
    file: Option<Arc<Sequencer<PartFile<'r>>>>,
    pending: Vec<u8>,
    chunks: u32,
    rows: u64,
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
}

impl<'r> Parts<'r> {
    /// `memory` is for text on its way to the disk.
    pub fn new(plan: &'r OutputPlan, dir: &'r Path, crew: &'r Crew, memory: usize) -> Result<Self> {
        let (folders, pending_bytes, ready) = Default::default();
        let mut assembly = Assembly {
            plan,
            dir,
            header: plan.layout.header()?,
            folders,
            pending_bytes,
            pending_limit: memory / 4,
            ready,
        };
        if plan.folder.is_none() {
            assembly.open_folder(&[])?;
        }
        Ok(Self { plan, crew, assembly: Sequencer::new(assembly, memory / 2) })
    }

    pub fn writer(&self) -> PartWriter<'_, 'r> {
        PartWriter { parts: self, pieces: Vec::new(), by_folder: Default::default(), bytes: 0, last_bytes: 0 }
    }

    fn write_chunk(&self, Chunk { file, index, text, is_last }: Chunk) -> Result<()> {
        let packed = self.plan.compression.pack(text, index == 0, is_last);
        let packed = packed.map_err(|error| Error::Failed(format!("cannot compress the output: {error}")))?;
        file.submit(self.crew, Ticket { source: 0, index }, false, (packed, is_last))
    }

    /// Ends every part. They are not yet synced.
    pub fn finish(&self) -> Result<Vec<Part>> {
        let (last_chunks, dir, counts) = self.assembly.with_consumer(|assembly| {
            assembly.cut_all(true);
            let parts = assembly.folders.iter().flat_map(|(folder, parts)| {
                parts.iter().zip(0..).map(move |(part, number)| (folder, number, part.rows))
            });
            let counts = parts
                .map(|(folder, number, rows)| (self.plan.part_path(&String::from_utf8_lossy(folder), number), rows));
            (Vec::from(std::mem::take(&mut assembly.ready)), assembly.dir, counts.collect::<Vec<_>>())
        });
        self.crew.each(last_chunks, |chunk| self.write_chunk(chunk))?;
        let describe = |(path, rows): (String, u64)| {
            let file = dir.join(&path);
            Ok(Part { bytes: fs::metadata(&file).during("read", &file)?.len(), path, rows })
        };
        counts.into_iter().map(describe).collect()
    }
}

impl<'r> Assembly<'r> {
    fn open_folder(&mut self, folder: &[u8]) -> Result<()> {
        if self.folders.len() == MAX_FOLDERS || (self.folders.len() + 1) * self.plan.part_count as usize > MAX_FILES {
            return Err(Error::Failed(format!(
                "partition.folders gives more than {MAX_FOLDERS} folders or {MAX_FILES} parts"
            )));
        }
        self.folders.insert(folder.to_vec(), (0..self.plan.part_count).map(|_| OpenPart::default()).collect());
        Ok(())
    }

    /// Makes a chunk of what a part has pending.
    fn cut(&mut self, folder: &[u8], number: u32, is_last: bool) {
        let part = &mut self.folders.get_mut(folder).expect("the folder is open")[number as usize];
        let file = part.file.get_or_insert_with(|| {
            let path = self.dir.join(self.plan.part_path(&String::from_utf8_lossy(folder), number));
            Arc::new(Sequencer::new(PartFile { plan: self.plan, path, checksum: Checksum::default() }, usize::MAX))
        });
        let mut text = std::mem::take(&mut part.pending);
        self.pending_bytes -= text.len();
        if part.chunks == 0 {
            text.splice(..0, self.header.iter().copied());
        }
        self.ready.push_back(Chunk { file: file.clone(), index: part.chunks, text, is_last });
        part.chunks += 1;
    }

    fn cut_all(&mut self, is_last: bool) {
        let parts = self
            .folders
            .iter()
            .flat_map(|(folder, parts)| parts.iter().zip(0..).map(move |(part, number)| (folder, number, part)));
        let due = parts.filter(|(.., part)| is_last || !part.pending.is_empty());
        for (folder, number) in due.map(|(folder, number, _)| (folder.clone(), number)).collect::<Vec<_>>() {
            self.cut(&folder, number, is_last);
        }
    }
}

impl Consumer for Assembly<'_> {
    type Item = Vec<Piece>;

    fn weight(pieces: &Vec<Piece>) -> usize {
        pieces.iter().map(|piece| piece.text.capacity() + piece.folder.len() + 100).sum::<usize>() + 100
    }

    fn consume(&mut self, _: Ticket, pieces: Vec<Piece>) -> Result<()> {
        for piece in pieces {
            if !self.folders.contains_key(&piece.folder) {
                self.open_folder(&piece.folder)?;
            }
            let part = &mut self.folders.get_mut(&piece.folder).expect("the folder is open")[piece.part as usize];
            part.rows += piece.rows;
            if self.plan.layout.format == FileFormat::Xlsx && part.rows > xlsx::MAX_ROWS {
                let help = "raise partition.count, or write csv";
                return Err(Error::Failed(format!(
                    "a part has more than the {} rows of an xlsx sheet; {help}",
                    xlsx::MAX_ROWS
                )));
            }
            self.pending_bytes += piece.text.len();
            let fills_chunk = piece.text.len() + part.pending.len() >= self.plan.compression.chunk_bytes();
            if fills_chunk && part.pending.is_empty() {
                part.pending = piece.text
            } else {
                part.pending.extend_from_slice(&piece.text)
            }
            if fills_chunk {
                self.cut(&piece.folder, piece.part, false);
            }
        }
        if self.pending_bytes > self.pending_limit.max(self.plan.compression.chunk_bytes()) {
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
        match self.plan.layout.format {
            FileFormat::Xlsx if is_last => xlsx::package(&self.path).during("write", &self.path)?,
            FileFormat::Xlsx => {}
            _ if chunk.bytes.len() >= 16 << 10 => super::publish::start_write_back(&file),
            _ => {}
        }
        Ok(())
    }
}

/// One thread's rows since it last handed them in.
pub struct PartWriter<'p, 'r> {
    parts: &'p Parts<'r>,
    pieces: Vec<Piece>,
    /// For each folder, the index of each part's piece.
    by_folder: foldhash::HashMap<Vec<u8>, foldhash::HashMap<u32, usize>>,
    bytes: usize,
    last_bytes: usize,
}

impl PartWriter<'_, '_> {
    pub fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let plan = self.parts.plan;
        let spelled = plan.layout.spell(frame.eval_all(&plan.columns)?, frame.rows, frame.arena)?;
        let folders =
            plan.folder.map(|node| frame.eval(node)).transpose()?.map(|column| column.slice::<&[u8]>(frame.arena));
        let parts = match plan.part.map(|node| frame.eval(node)).transpose()?.map(|column| column.values) {
            Some(Values::Fixed(parts, _)) => Some(parts),
            _ => None,
        };
        let destination =
            |row: usize| (parts.map_or(0, |parts| parts[row] as u32), folders.map_or(&[][..], |folders| folders[row]));
        let mut start = 0;
        while start < frame.rows {
            let (part, folder) = destination(start);
            let is_routed = parts.is_some() || folders.is_some();
            let end = (start + 1..frame.rows)
                .take_while(|_| is_routed)
                .find(|&row| destination(row) != (part, folder))
                .unwrap_or(frame.rows);
            let piece = self.piece(folder, part);
            let before = piece.text.len();
            spelled.write(start..end, &mut piece.text);
            piece.rows += (end - start) as u64;
            self.bytes += piece.text.len() - before;
            start = end;
        }
        Ok(())
    }

    fn piece(&mut self, folder: &[u8], part: u32) -> &mut Piece {
        let index = self.by_folder.get(folder).and_then(|parts| parts.get(&part)).copied().unwrap_or_else(|| {
            self.by_folder.entry(folder.to_vec()).or_default().insert(part, self.pieces.len());
            let text = Vec::with_capacity(std::mem::take(&mut self.last_bytes) * 9 / 8);
            self.pieces.push(Piece { folder: folder.to_vec(), part, text, rows: 0 });
            self.pieces.len() - 1
        });
        &mut self.pieces[index]
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= 512 << 10
    }

    /// Hands in the rows as the unit `ticket`, then helps with the chunks that are ready.
    pub fn hand_in(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        self.last_bytes = self.pieces.first().map_or(0, |piece| piece.text.len());
        self.bytes = 0;
        self.by_folder.clear();
        let Parts { assembly, crew, .. } = self.parts;
        assembly.submit(crew, ticket, ends_source, std::mem::take(&mut self.pieces))?;
        while let Some(chunk) = assembly.with_consumer(|assembly| assembly.ready.pop_front()) {
            crew.check()?;
            self.parts.write_chunk(chunk)?;
        }
        Ok(())
    }
}
