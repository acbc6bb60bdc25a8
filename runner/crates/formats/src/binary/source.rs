//! The source for binary formats: threads take the pieces of files in order.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::error::{Error, Result};
use mrrun_core::value::{Column, Fault, Gap, Value, Values, stored, text_or_list};
use mrrun_core::work::Ticket;
use mrrun_expr::syntax::FieldPath;
use mrrun_storage::listing::InputFile;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{BinaryField, BinaryFile, BinaryFormat, Piece, RangedFile, Request};
use crate::folders::folder_value;
use crate::input::{
    BatchConsumer, Position, RecordBatch, RecordOrigins, Scan, ScanTarget, Source, TextSource,
    Unit, UnitSummary,
};
use crate::parse::Parsed;

/// A preview reads little, so its units are small.
const SAMPLE_BLOCK_BYTES: usize = 4 << 10;
/// How often a waiting thread looks whether the run has stopped.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct BinarySource {
    format: Arc<dyn BinaryFormat>,
    fields: Vec<BinaryField>,
    /// Reads the JSON Lines that a job's tests give in place of files.
    stand_in: TextSource,
    zone: TimeZone,
}

impl BinarySource {
    /// `paths` are those of the fields of `text`.
    pub fn new(
        format: Arc<dyn BinaryFormat>,
        text: TextSource,
        paths: Vec<FieldPath>,
        zone: TimeZone,
    ) -> Self {
        let fields = text
            .fields
            .iter()
            .zip(paths)
            .map(|(field, path)| BinaryField {
                path,
                name: field.name.clone(),
                is_optional: field.is_optional,
            });
        Self {
            format,
            fields: fields.collect(),
            stand_in: text,
            zone,
        }
    }

    /// Makes a record's text that of all its fields, and not only of those that the job uses.
    pub fn read_whole_records(&mut self) {
        self.fields.push(whole_record());
    }

    fn request<'r>(&'r self, fields: &'r [BinaryField], block_bytes: usize) -> Request<'r> {
        Request {
            fields,
            settings: &self.stand_in.settings,
            zone: &self.zone,
            headroom: &self.stand_in.settings.headroom,
            block_bytes,
        }
    }

    /// Returns whether the thread may go on.
    fn read_piece(
        &self,
        mut work: Work,
        scan: &Scan,
        arena: &mut Bump,
        consumer: &mut dyn BatchConsumer,
    ) -> Result<bool> {
        let absent_arena = Bump::new();
        let absent = self.absent_cells(&work.fallbacks, &absent_arena);
        for index in 0..work.units {
            let unit = Unit {
                ticket: Ticket {
                    index: work.ticket.index + index,
                    ..work.ticket
                },
                file: &scan.files[work.ticket.source as usize],
                ends_file: work.piece.is_none(),
            };
            consumer.start_unit(unit)?;
            let mut summary = UnitSummary::default();
            while let Some(piece) = &mut work.piece {
                arena.reset();
                let Some(batch) = piece.next_batch(absent, arena)? else {
                    break;
                };
                let columns = (0..self.fields.len()).map(|field| {
                    batch.columns[field].unwrap_or_else(|| {
                        work.fallbacks[field].column(absent[field], batch.rows, arena)
                    })
                });
                let origins = RowOrigins {
                    source: self,
                    columns: columns.collect(),
                    first_row: summary.lines,
                    rows: batch.rows,
                    texts: OnceCell::new(),
                    arena,
                };
                let records = RecordBatch {
                    record_count: batch.rows,
                    parsed: Parsed::one_row_each(origins.columns.clone()),
                    origins: &origins,
                    arena,
                };
                match consumer.add(unit, records) {
                    Err(Error::InRecord { record, cause }) => {
                        summary.failure = Some((summary.lines + record as u64, cause.to_string()));
                        consumer.end_unit(unit, summary)?;
                        return Ok(false);
                    }
                    outcome => outcome?,
                }
                summary.lines += batch.rows as u64;
            }
            consumer.end_unit(unit, summary)?;
        }
        Ok(true)
    }

    fn absent_cells<'a>(&'a self, fallbacks: &'a [Fallback], arena: &'a Bump) -> &'a [Gap<'a>] {
        arena.alloc_slice_fill_with(self.fields.len(), |index| {
            let field = &self.fields[index];
            if field.is_optional {
                return Gap::Null;
            }
            Gap::Fault(arena.alloc(Fault {
                subject: &field.name,
                value: None,
                problem: &fallbacks[index].absence,
            }))
        })
    }
}

impl Source for BinarySource {
    fn scan(&self, scan: &Scan, target: &mut dyn ScanTarget) -> Result<()> {
        if scan.files.iter().any(|file| file.alias.is_some()) {
            return self.stand_in.scan(scan, target);
        }
        let queue = Queue {
            source: self,
            scan,
            state: Mutex::default(),
            opened: Condvar::new(),
        };
        target.read(&|consumer| {
            let mut arena = Bump::new();
            while let Some(work) = queue.take()? {
                if !self.read_piece(work, scan, &mut arena, consumer)? {
                    break;
                }
            }
            Ok(())
        })
    }

    fn split_points(&self, file: &InputFile, bytes: u64) -> Result<Vec<u64>> {
        let file = Arc::new(RangedFile::open(file)?);
        let request = self.request(&self.fields, SAMPLE_BLOCK_BYTES);
        self.format.open(file, request)?.split_points(bytes)
    }

    fn first_records(&self, files: &[InputFile], count: usize) -> Result<Vec<Vec<u8>>> {
        let record = [whole_record()];
        let mut found = Vec::new();
        for file in files {
            let request = self.request(&record, SAMPLE_BLOCK_BYTES);
            let mut file = self
                .format
                .open(Arc::new(RangedFile::open(file)?), request)?;
            while let Some(mut piece) = file.next_piece()? {
                for _ in 0..piece.units() {
                    let arena = Bump::new();
                    while let Some(batch) = piece.next_batch(&[Gap::Null], &arena)? {
                        let texts = batch.columns[0].map(|column| column.slice::<&[u8]>(&arena));
                        found.extend(texts.unwrap_or_default().iter().map(|text| text.to_vec()));
                        if found.len() >= count {
                            found.truncate(count);
                            return Ok(found);
                        }
                    }
                }
            }
        }
        Ok(found)
    }
}

fn whole_record() -> BinaryField {
    BinaryField {
        path: FieldPath(Vec::new()),
        name: "record()".into(),
        is_optional: true,
    }
}

/// What stands in for a field that a file does not have.
struct Fallback {
    /// That of a `name=value` folder, which may be null.
    folder_value: Option<Option<Vec<u8>>>,
    absence: String,
}

impl Fallback {
    fn column<'a>(&'a self, absent: Gap<'a>, rows: usize, arena: &'a Bump) -> Column<'a> {
        let gap = match &self.folder_value {
            Some(Some(value)) => return Column::repeat(Value::Text(value), rows, arena),
            Some(None) => Gap::Null,
            None => absent,
        };
        Column {
            gaps: Some(arena.alloc_slice_fill_copy(rows, Some(gap))),
            ..Column::repeat(Value::Text(b""), rows, arena)
        }
    }
}

/// Hands out pieces, always from the earliest open file. So the unit that is due has a thread.
struct Queue<'q> {
    source: &'q BinarySource,
    scan: &'q Scan<'q>,
    state: Mutex<QueueState<'q>>,
    /// Signalled when `QueueState::opening` has fallen.
    opened: Condvar,
}

#[derive(Default)]
struct QueueState<'q> {
    next_file: usize,
    /// How many files threads are opening, outside the lock.
    opening: usize,
    /// By their number in the scan.
    open: BTreeMap<usize, OpenFile<'q>>,
}

struct OpenFile<'q> {
    file: Arc<RangedFile>,
    pieces: Box<dyn BinaryFile<'q> + 'q>,
    fallbacks: Arc<[Fallback]>,
    next_unit: u32,
    /// The offset up to which the file counts as read.
    progress: u64,
}

struct Work<'q> {
    /// That of the first unit.
    ticket: Ticket,
    units: u32,
    /// `None` for the empty unit that ends a file.
    piece: Option<Box<dyn Piece + 'q>>,
    fallbacks: Arc<[Fallback]>,
}

impl<'q> Queue<'q> {
    fn take(&self) -> Result<Option<Work<'q>>> {
        let mut state = self.state.lock();
        loop {
            self.scan.pool.check()?;
            if let Some(mut earliest) = state.open.first_entry() {
                let work = self.next_work(*earliest.key(), earliest.get_mut())?;
                if work.piece.is_none() {
                    earliest.remove().file.finish()?;
                }
                return Ok(Some(work));
            }
            let number = state.next_file;
            if let Some(listed) = self.scan.files.get(number) {
                state.next_file += 1;
                state.opening += 1;
                let opened = MutexGuard::unlocked(&mut state, || self.open(listed));
                state.opening -= 1;
                self.opened.notify_all();
                state.open.insert(number, opened?);
            } else if state.opening > 0 {
                self.opened.wait_for(&mut state, PATIENCE);
            } else {
                return Ok(None);
            }
        }
    }

    fn open(&self, listed: &InputFile) -> Result<OpenFile<'q>> {
        let source = self.source;
        let file = Arc::new(RangedFile::open(listed)?);
        let request = Request {
            headroom: self.scan.headroom,
            ..source.request(&source.fields, self.scan.block_bytes)
        };
        let pieces = source.format.open(file.clone(), request)?;
        let fallbacks = source
            .fields
            .iter()
            .enumerate()
            .map(|(index, field)| Fallback {
                folder_value: folder_value(listed, &field.name),
                absence: pieces.absence(index),
            });
        Ok(OpenFile {
            fallbacks: fallbacks.collect(),
            progress: file.range.start,
            file,
            pieces,
            next_unit: 0,
        })
    }

    fn next_work(&self, number: usize, open: &mut OpenFile<'q>) -> Result<Work<'q>> {
        let allowed_units = self.scan.max_units.saturating_sub(open.next_unit);
        let piece = match allowed_units {
            0 => None,
            _ => open.pieces.next_piece()?,
        };
        let range_end = open.file.range.end;
        let end = piece.as_ref().map_or(range_end, |piece| piece.end());
        let end = end.clamp(open.progress, range_end);
        self.scan
            .progress
            .fetch_add(end - open.progress, Ordering::Relaxed);
        open.progress = end;

        let work = Work {
            ticket: Ticket {
                source: number as u32,
                index: open.next_unit,
            },
            units: piece
                .as_ref()
                .map_or(1, |piece| piece.units().min(allowed_units)),
            piece,
            fallbacks: open.fallbacks.clone(),
        };
        open.next_unit = open.next_unit.saturating_add(work.units);
        Ok(work)
    }
}

/// A row is located by its number, and shown as the JSON of the fields that the job uses.
struct RowOrigins<'a> {
    source: &'a BinarySource,
    columns: Vec<Column<'a>>,
    /// In the unit.
    first_row: u64,
    rows: usize,
    texts: OnceCell<Vec<&'a [u8]>>,
    arena: &'a Bump,
}

impl<'a> RowOrigins<'a> {
    fn spell_rows(&self) -> Vec<&'a [u8]> {
        let spell = |&column| stored::as_text(column, &self.source.zone, self.arena);
        let columns: Vec<Column> = self.columns.iter().map(spell).collect();
        let spell_row = |row| {
            let mut object = serde_json::Map::new();
            for (field, column) in self.source.fields.iter().zip(&columns) {
                let value = match column.get(row) {
                    Err(Gap::Fault(_)) => continue,
                    cell => self.json_value(cell),
                };
                object.insert(field.name.clone(), value);
            }
            let text = serde_json::Value::Object(object).to_string();
            &*self.arena.alloc_slice_copy(text.as_bytes())
        };
        (0..self.rows).map(spell_row).collect()
    }

    fn json_value(&self, cell: Result<Value<'a>, Gap<'a>>) -> serde_json::Value {
        let Ok(Value::Text(text)) = cell else {
            return serde_json::Value::Null;
        };
        match text_or_list::as_list(text, self.arena) {
            Some(list) => list.iter().map(|item| self.json_value(item)).collect(),
            None => String::from_utf8_lossy(text).into(),
        }
    }
}

impl RecordOrigins for RowOrigins<'_> {
    fn texts(&self) -> &[&[u8]] {
        for (field, column) in self.source.fields.iter().zip(&self.columns) {
            if let Values::Text(records) = column.values
                && field.path.0.is_empty()
            {
                return records;
            }
        }
        self.texts.get_or_init(|| self.spell_rows())
    }

    fn position(&self, record: usize) -> Position {
        let line = self.first_row + record as u64;
        Position {
            offset: line as usize,
            line,
        }
    }
}
