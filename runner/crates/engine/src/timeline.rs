//! Finds out which days or hours the records of files belong to, without running a job on them.
//!
//! A record with no readable time goes with its neighbour, as it does in a run.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use jiff::Timestamp;
use mrrun_core::error::Result;
use mrrun_core::work::{Consumer, Sequencer, Ticket, WorkerPool};
use mrrun_expr::{Environment, Evaluator, NodeId, Program};
use mrrun_formats::input::content::record_hash;
use mrrun_formats::input::{
    BatchConsumer, CommandEnv, ReadUnits, RecordBatch, Scan, ScanTarget, Unit, UnitSummary,
};
use mrrun_storage::listing::{FileCount, InputFile};
use serde::{Deserialize, Serialize};

use crate::error::EngineError;
use crate::scan::InputNodes;
use crate::{FileScan, Resources};

/// About what a thread needs to unpack and parse its blocks.
const THREAD_BYTES: usize = 16 << 20;
/// How much the timelines of units that are ahead of their turn may take.
const WAITING_BYTES: usize = 4 << 20;

/// When the records of a file, or of a stretch of one, are from. Times are Unix seconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// By the start of the day or hour.
    pub slots: BTreeMap<i64, Tally>,
    /// Records before the first that has a time. A whole file has some only if it has no other.
    pub adrift: u64,
    /// The first and the last record that have a time.
    pub ends: Option<[Mark; 2]>,
}

/// Some records.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tally {
    pub timed: u64,
    /// The wrapping sum of their hashes, which no order or division into files changes.
    pub digest: u64,
    pub earliest: i64,
    pub untimed: u64,
}

/// One record.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mark {
    pub time: i64,
    pub slot: i64,
    pub hash: u64,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            timed: 0,
            digest: 0,
            earliest: i64::MAX,
            untimed: 0,
        }
    }
}

impl std::ops::AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.timed += more.timed;
        self.digest = self.digest.wrapping_add(more.digest);
        self.earliest = self.earliest.min(more.earliest);
        self.untimed += more.untimed;
    }
}

impl Timeline {
    /// The records of the slots that start in `span`.
    pub fn tally(&self, span: Range<i64>) -> Tally {
        let mut sum = Tally::default();
        for (_, &tally) in self.slots.range(span) {
            sum += tally;
        }
        sum
    }

    /// Adds the stretch that follows this one.
    fn append(&mut self, next: Self) {
        for (slot, tally) in next.slots {
            *self.slots.entry(slot).or_default() += tally;
        }
        self.adrift += next.adrift;
        let before = self.ends.map(|[_, last]| last);
        let after = next.ends.map(|[first, _]| first);
        if let Some(neighbour) = before.or(after) {
            let tally = self.slots.entry(neighbour.slot).or_default();
            tally.untimed += std::mem::take(&mut self.adrift);
        }
        if let Some([first, last]) = next.ends {
            self.ends.get_or_insert([first, last])[1] = last;
        }
    }
}

/// How to tell the time of an input's records.
pub struct TimelineRequest<'r> {
    pub program: &'r Program,
    pub scan: &'r FileScan,
    pub time: NodeId,
    /// The day or hour that a time is in.
    pub slot_around: &'r (dyn Fn(Timestamp) -> Range<Timestamp> + Sync),
    /// An empty folder, for a parser that is a command.
    pub dir: &'r Path,
    pub resources: &'r Resources,
}

impl TimelineRequest<'_> {
    /// One timeline for each of `files`, from one pass over them.
    pub fn read(&self, files: &[InputFile]) -> Result<Vec<Timeline>> {
        let listing_bytes = FileCount::of(files).bytes;
        (self.resources).attempt(listing_bytes, |resources| self.read_with(resources, files))
    }

    fn read_with(&self, resources: &Resources, files: &[InputFile]) -> Result<Vec<Timeline>> {
        let headroom = &resources.headroom;
        let affordable_threads = ((resources.memory - headroom.capacity()) / THREAD_BYTES).max(1);
        let pool = WorkerPool::new(resources.threads.min(affordable_threads));
        let environment = Environment {
            headroom: headroom.clone(),
            ..Environment::default()
        };
        let scan = Scan {
            files,
            pool: &pool,
            block_bytes: resources.block_bytes,
            max_units: u32::MAX,
            progress: Default::default(),
            counters: &environment.counts,
            headroom,
            command_env: CommandEnv {
                dir: self.dir,
                processes: self.resources.threads,
                task: None,
            },
        };
        let collector = Collector {
            files,
            timelines: vec![Timeline::default(); files.len()],
            lines: vec![0; files.len()],
        };
        let mut target = TimelineScan {
            request: self,
            pool: &pool,
            environment: &environment,
            numbers: files.iter().map(|file| &*file.path).zip(0..).collect(),
            collector: Sequencer::new(collector, WAITING_BYTES),
        };
        self.scan.source.scan(&scan, &mut target)?;
        Ok(target.collector.into_consumer().timelines)
    }
}

struct TimelineScan<'s> {
    request: &'s TimelineRequest<'s>,
    pool: &'s WorkerPool,
    environment: &'s Environment,
    /// A command's source numbers its units by split, and not by file.
    numbers: HashMap<&'s Path, usize>,
    collector: Sequencer<Collector<'s>>,
}

impl ScanTarget for TimelineScan<'_> {
    /// Only what the command makes of these records has a time.
    fn forward(&mut self, _: Unit, _: u64, _: UnitSummary) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, read: &ReadUnits) -> Result<()> {
        let scan = &*self;
        scan.pool.run(|| {
            read(&mut UnitReader {
                scan,
                evaluator: &Evaluator::new(scan.request.program, scan.environment),
                known_slots: BTreeMap::new(),
                stretches: Vec::new(),
                timeline: Timeline::default(),
            })
        })?;
        Ok(())
    }
}

/// Records that follow each other in one slot.
struct Stretch {
    /// Of the first, in its unit.
    offset: usize,
    slot: Range<Timestamp>,
    tally: Tally,
}

/// One thread's share of the scan.
struct UnitReader<'u, 's> {
    scan: &'u TimelineScan<'s>,
    evaluator: &'u Evaluator<'u>,
    /// The end of each by its start, as asking the time zone is slow for records in no order.
    known_slots: BTreeMap<Timestamp, Timestamp>,
    /// Those of the open unit.
    stretches: Vec<Stretch>,
    /// That of the open unit, which gets its slots at the end.
    timeline: Timeline,
}

impl UnitReader<'_, '_> {
    fn slot_around(&mut self, time: Timestamp) -> Range<Timestamp> {
        if let Some((&start, &end)) = self.known_slots.range(..=time).next_back()
            && time < end
        {
            return start..end;
        }
        let slot = (self.scan.request.slot_around)(time);
        self.known_slots.insert(slot.start, slot.end);
        slot
    }

    /// Counts a record that comes after this many of the unit's stretches have begun.
    fn add_untimed(&mut self, stretches_before: usize) {
        match self.stretches[..stretches_before].last_mut() {
            Some(stretch) => stretch.tally.untimed += 1,
            None => self.timeline.adrift += 1,
        }
    }

    /// The time of each record's first row.
    fn times<'a>(
        evaluator: &'a Evaluator<'a>,
        request: &TimelineRequest,
        unit: Unit,
        batch: &RecordBatch<'a>,
    ) -> Result<&'a [Option<Timestamp>]> {
        let (_, rows) = InputNodes::of(request.scan).frames(evaluator, unit, batch);
        let column = rows.eval(request.time)?;
        let row_times: &[Timestamp] = column.slice(batch.arena);
        let times = batch.arena.alloc_slice_fill_copy(batch.record_count, None);
        for (row, &time) in row_times.iter().enumerate().rev() {
            let record = batch.parsed.records.map_or(row, |each| each[row] as usize);
            times[record] = column.gap(row).is_none().then_some(time);
        }
        for &(record, _) in &batch.parsed.rejected {
            times[record as usize] = None;
        }
        Ok(times)
    }
}

impl BatchConsumer for UnitReader<'_, '_> {
    fn start_unit(&mut self, _: Unit) -> Result<()> {
        self.scan.pool.check()
    }

    fn add(&mut self, unit: Unit, batch: RecordBatch) -> Result<()> {
        let times = Self::times(self.evaluator, self.scan.request, unit, &batch)?;
        let texts = batch.origins.texts();
        // The same text under another header is another record.
        let header_hash = record_hash(batch.origins.header().join("\n").as_bytes());
        for (record, (&time, text)) in times.iter().zip(texts).enumerate() {
            let Some(time) = time else {
                self.add_untimed(self.stretches.len());
                continue;
            };
            let last = self.stretches.last();
            if last.is_none_or(|stretch| !stretch.slot.contains(&time)) {
                let stretch = Stretch {
                    offset: batch.origins.position(record).offset,
                    slot: self.slot_around(time),
                    tally: Tally::default(),
                };
                self.stretches.push(stretch);
            }
            let stretch = self.stretches.last_mut().expect("one has the time");
            let mark = Mark {
                time: time.as_second(),
                slot: stretch.slot.start.as_second(),
                hash: record_hash(text) ^ header_hash,
            };
            stretch.tally += Tally {
                timed: 1,
                digest: mark.hash,
                earliest: mark.time,
                untimed: 0,
            };
            self.timeline.ends.get_or_insert([mark; 2])[1] = mark;
        }
        Ok(())
    }

    fn end_unit(&mut self, unit: Unit, summary: UnitSummary) -> Result<()> {
        for record in &summary.unreadable {
            let is_before = |stretch: &Stretch| stretch.offset < record.position.offset;
            self.add_untimed(self.stretches.partition_point(is_before));
        }
        let mut timeline = std::mem::take(&mut self.timeline);
        for stretch in self.stretches.drain(..) {
            let slot = stretch.slot.start.as_second();
            *timeline.slots.entry(slot).or_default() += stretch.tally;
        }
        let scan = self.scan;
        let read = ReadUnit {
            file: scan.numbers[&*unit.file.path],
            timeline,
            lines: summary.lines,
            failure: summary.failure,
        };
        scan.collector
            .submit(scan.pool, unit.ticket, unit.ends_file, read)
    }
}

struct ReadUnit {
    file: usize,
    timeline: Timeline,
    lines: u64,
    /// The line of the unit at which a plugin failed, and its message.
    failure: Option<(u64, String)>,
}

/// Joins the timelines of units, in order.
struct Collector<'c> {
    files: &'c [InputFile],
    timelines: Vec<Timeline>,
    /// Those of each file so far.
    lines: Vec<u64>,
}

impl Consumer for Collector<'_> {
    type Item = ReadUnit;

    fn weight(unit: &ReadUnit) -> usize {
        size_of::<ReadUnit>() + unit.timeline.slots.len() * size_of::<(i64, Tally)>()
    }

    fn consume(&mut self, _: Ticket, unit: ReadUnit) -> Result<()> {
        if let Some((line, message)) = unit.failure {
            return Err(EngineError::FailedAtLine {
                file: self.files[unit.file].path.to_string_lossy().into(),
                line: self.lines[unit.file] + line + 1,
                message,
            }
            .into());
        }
        self.lines[unit.file] += unit.lines;
        self.timelines[unit.file].append(unit.timeline);
        Ok(())
    }
}
