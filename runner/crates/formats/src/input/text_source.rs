//! The source for text: blocks of whole records, which a parser turns into columns.

use std::cell::RefCell;

use bumpalo::Bump;
use mrrun_core::error::{Error, Result};
use mrrun_core::headroom::Shortage;
use mrrun_core::value::{Fault, Gap};
use mrrun_storage::listing::InputFile;

use super::scan::{
    BatchConsumer, Position, RecordBatch, RecordOrigins, Scan, ScanTarget, Source, Unit,
    UnitSummary,
};
use super::text_file::TextFile;
use super::walk::{BlockRecords, RecordWalker, USUAL_BYTES};
use super::{Block, Blocks, ReadSettings, Records};
use crate::folders::FolderValues;
use crate::parse::{Batch, Format, Parser, offset_in};

/// A preview reads little, so its blocks are small.
const SAMPLE_BLOCK_BYTES: usize = 64 << 10;

pub struct TextSource {
    pub format: Box<dyn Format>,
    pub settings: ReadSettings,
    /// One for each column that the format was asked for.
    pub fields: Vec<RequestedField>,
}

#[derive(Clone)]
pub struct RequestedField {
    /// As the job spells it.
    pub name: String,
    /// If not, a record that lacks the field is bad.
    pub is_optional: bool,
}

impl TextSource {
    pub fn settings_for(&self, scan: &Scan) -> ReadSettings {
        ReadSettings {
            most_blocks: scan.max_units,
            headroom: scan.headroom.clone(),
            ..self.settings.clone()
        }
    }

    /// Reads `scan.files`, each under the name of its counterpart in `shown_files`.
    pub fn scan_as(
        &self,
        scan: &Scan,
        shown_files: &[InputFile],
        target: &mut dyn ScanTarget,
    ) -> Result<()> {
        let settings = self.settings_for(scan);
        let blocks = Blocks::new(
            scan.files,
            &settings,
            &*self.format,
            scan.block_bytes,
            scan.progress.clone(),
        );
        let blocks = blocks.for_threads(scan.pool.threads());
        let absence = self.format.absence();
        target.read(&|consumer| {
            let mut parser = self.format.parser(scan.counters);
            let mut walker = RecordWalker::new(&blocks, &settings);
            let copies = scan.headroom.reservation("parsing the record", USUAL_BYTES);
            while let Some(block) = walker.next_block()? {
                let unit = block.unit(shown_files);
                consumer.start_unit(unit)?;
                let copied_bytes = self.format.text_copies() * block.records().text.len();
                let parsed = match copies.grow_to(copied_bytes) {
                    Ok(()) => self.parse_block(block, unit, &absence, &mut *parser, consumer),
                    Err(shortage) => Err(shortage.into()),
                };
                let summary = match parsed {
                    // A block grows only for the record that it starts with.
                    Err(error) if Shortage::is_behind(&error) => UnitSummary {
                        failure: Some((0, error.to_string())),
                        ..UnitSummary::default()
                    },
                    other => other?,
                };
                let has_failed = summary.failure.is_some();
                consumer.end_unit(unit, summary)?;
                if has_failed {
                    break;
                }
            }
            Ok(())
        })
    }

    fn parse_block<'b>(
        &self,
        block: BlockRecords<'b>,
        unit: Unit,
        absence: &str,
        parser: &mut dyn Parser,
        consumer: &mut dyn BatchConsumer,
    ) -> Result<UnitSummary<'b>> {
        let lines = LineFinder::new(block.records());
        // A format that lists its fields has none that a folder stands in for.
        let open_fields = if self.format.names().is_some() {
            &[]
        } else {
            &self.fields[..]
        };
        let folders = FolderValues::of(unit.file, open_fields);
        let mut failure = None;
        let summary = block.for_each_batch(|block, texts, arena| {
            let batch = Batch {
                records: texts,
                arena,
                absent: folders.mark(self.absent_cells(absence, arena), arena),
                block: block.text,
                context: block.context(),
                separators: block.separators(),
                modified: unit.file.modified,
            };
            let origins = TextOrigins {
                block,
                texts,
                lines: &lines,
                format: &*self.format,
            };
            let outcome = parser.parse(&batch).and_then(|mut parsed| {
                folders.fill(&mut parsed.columns, arena);
                consumer.add(
                    unit,
                    RecordBatch {
                        record_count: texts.len(),
                        parsed,
                        origins: &origins,
                        arena,
                    },
                )
            });
            if let Err(Error::InRecord { record, cause }) = &outcome {
                failure = Some((origins.position(*record).line, cause.to_string()));
            }
            outcome
        });
        if failure.is_some() {
            return Ok(UnitSummary {
                failure,
                ..UnitSummary::default()
            });
        }
        summary
    }

    /// For each column, what it holds where a record lacks the field.
    fn absent_cells<'a>(&'a self, absence: &'a str, arena: &'a Bump) -> &'a [Gap<'a>] {
        let cell = |field: &'a RequestedField| {
            if field.is_optional {
                return Gap::Null;
            }
            Gap::Fault(arena.alloc(Fault {
                subject: &field.name,
                value: None,
                problem: absence,
            }))
        };
        arena.alloc_slice_fill_iter(self.fields.iter().map(cell))
    }
}

impl Source for TextSource {
    fn scan(&self, scan: &Scan, target: &mut dyn ScanTarget) -> Result<()> {
        self.scan_as(scan, scan.files, target)
    }

    fn split_points(&self, file: &InputFile, bytes: u64) -> Result<Vec<u64>> {
        super::cuts(file, &self.settings, &*self.format, bytes)
    }

    fn verify(&self, scan: &Scan) -> Result<()> {
        let settings = self.settings_for(scan);
        for file in scan.files {
            let mut text = TextFile::open(file, &settings, &*self.format, Default::default())?;
            // Plain lines may be bad one by one, but not as a whole.
            let mut block = Block::default();
            while !text.is_plain() && !block.is_last {
                text.next(scan.block_bytes, &mut block)?;
            }
        }
        Ok(())
    }

    fn first_records(&self, files: &[InputFile], count: usize) -> Result<Vec<Vec<u8>>> {
        let blocks = Blocks::new(
            files,
            &self.settings,
            &*self.format,
            SAMPLE_BLOCK_BYTES,
            Default::default(),
        );
        let mut walker = RecordWalker::new(&blocks, &self.settings);
        let mut found = Vec::new();
        while found.len() < count
            && let Some(block) = walker.next_block()?
        {
            block.for_each_batch(|_, texts, _| {
                found.extend(texts.iter().map(|text| text.to_vec()));
                Ok(())
            })?;
        }
        found.truncate(count);
        Ok(found)
    }
}

struct TextOrigins<'a, 'b> {
    block: &'a Records<'b>,
    texts: &'a [&'b [u8]],
    lines: &'a LineFinder<'b>,
    format: &'a dyn Format,
}

impl RecordOrigins for TextOrigins<'_, '_> {
    fn texts(&self) -> &[&[u8]] {
        self.texts
    }

    fn header(&self) -> &[String] {
        let context = self.block.context();
        context.map_or(&[], |context| self.format.header_in(context))
    }

    fn position(&self, record: usize) -> Position {
        let offset = offset_in(self.block.text, self.texts[record]);
        Position {
            offset,
            line: self.lines.line_at(self.block, offset),
        }
    }
}

/// Finds the lines of offsets in one block. While they ascend, no text is counted twice.
struct LineFinder<'b> {
    cursor: RefCell<LineCursor<'b>>,
}

struct LineCursor<'b> {
    offset: usize,
    advance: Box<dyn FnMut(usize) -> u64 + 'b>,
}

impl<'b> LineCursor<'b> {
    fn at_start(block: &Records<'b>) -> Self {
        Self {
            offset: 0,
            advance: Box::new(block.line_numbers()),
        }
    }
}

impl<'b> LineFinder<'b> {
    fn new(block: &Records<'b>) -> Self {
        Self {
            cursor: RefCell::new(LineCursor::at_start(block)),
        }
    }

    fn line_at(&self, block: &Records<'b>, offset: usize) -> u64 {
        let mut cursor = self.cursor.borrow_mut();
        if offset < cursor.offset {
            *cursor = LineCursor::at_start(block);
        }
        cursor.offset = offset;
        (cursor.advance)(offset)
    }
}
