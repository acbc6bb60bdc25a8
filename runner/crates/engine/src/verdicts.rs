//! What has become of the records of one batch, on their way through a pipeline's operators.

use std::ops::Range;
use std::rc::Rc;

use bumpalo::Bump;
use jiff::tz::TimeZone;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, Gap, excerpt};
use mrrun_expr::{Frame, NodeId};

use crate::error::EngineError;
use crate::explode::SplitRecord;

/// How many characters of each of a row's values a message shows.
const SHOWN_CHARACTERS: usize = 60;

/// How a message shows the rows of a step or a reducer.
pub struct RowLabel {
    /// The number of the `[[step]]`, from 1, or else 0.
    pub step: usize,
    pub columns: Vec<(String, NodeId)>,
    pub zone: TimeZone,
}

impl RowLabel {
    fn place(&self) -> String {
        match self.step {
            0 => "a reduced row".into(),
            step => format!("step {step}"),
        }
    }

    fn show<'a>(&self, frame: &'a Frame<'a>, row: usize) -> Result<String> {
        let mut cells = Vec::new();
        for (name, node) in &self.columns {
            let mut text = Vec::new();
            match frame.eval(*node)?.get(row) {
                Ok(value) => value.write(&self.zone, &mut text),
                Err(Gap::Null) => text.extend(b"null"),
                Err(Gap::Fault(_)) => text.extend(b"?"),
            }
            cells.push(format!("{name} = {}", excerpt(&text, SHOWN_CHARACTERS)));
        }
        Ok(cells.join(", "))
    }
}

/// What a fault leads to.
#[derive(Clone, Copy)]
pub enum OnFault<'l> {
    RejectRecord,
    /// The records here are rows that were accepted earlier.
    Fail(Option<&'l RowLabel>),
}

pub struct Verdicts<'a, 'l> {
    /// The frame that has one row for each record. All other frames derive from it.
    records: &'a Frame<'a>,
    on_fault: OnFault<'l>,
    /// The first reason against each record. Empty until one is bad.
    reasons: Vec<Option<String>>,
    accepted: u64,
    /// Set if there is one record, and frames have only some of its rows.
    split: Option<Rc<SplitRecord>>,
}

/// Maps the rows of a frame to the records that they came from, which ascend.
#[derive(Clone, Copy)]
pub struct RowRecords<'a>(Option<&'a [u32]>);

impl RowRecords<'_> {
    #[inline]
    pub fn of_row(self, row: usize) -> usize {
        match self.0 {
            Some(records) => records[row] as usize,
            None => row,
        }
    }
}

impl<'a, 'l> Verdicts<'a, 'l> {
    pub fn new(records: &'a Frame<'a>, on_fault: OnFault<'l>) -> Self {
        Self {
            records,
            on_fault,
            reasons: Vec::new(),
            accepted: 0,
            split: None,
        }
    }

    pub fn row_records(&self, frame: &'a Frame<'a>) -> RowRecords<'a> {
        RowRecords(frame.rows_in(self.records))
    }

    /// The rows of each record that the frame has any of.
    pub fn rows_by_record(
        &self,
        frame: &'a Frame<'a>,
    ) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let records = self.row_records(frame);
        let mut start = 0;
        (1..=frame.rows).filter_map(move |end| {
            let goes_on = end < frame.rows && records.of_row(end) == records.of_row(start);
            (!goes_on).then(|| std::mem::replace(&mut start, end)..end)
        })
    }

    /// Calls `work`, which takes the rows of the only record through the operators in pieces.
    pub fn with_split(
        &mut self,
        split: SplitRecord,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.split = Some(Rc::new(split));
        let outcome = work(self);
        self.split = None;
        // Each piece has counted it.
        self.accepted = self.accepted.min(1);
        outcome
    }

    pub fn is_split(&self) -> bool {
        self.split.is_some()
    }

    /// If so, the rows go no further than the last check.
    pub fn is_trial(&self) -> bool {
        self.split.as_ref().is_some_and(|split| split.is_trial)
    }

    /// How many rows of a record have come with `node`, if `more` do now.
    pub fn count_rows(&self, node: NodeId, more: usize) -> usize {
        match &self.split {
            Some(split) => split.count_rows(node, more),
            None => more,
        }
    }

    pub fn has_rejections(&self) -> bool {
        self.reasons.iter().any(Option::is_some)
    }

    /// For a record that the source could not parse.
    pub fn reject(&mut self, record: usize, reason: impl FnOnce() -> String) {
        self.reasons.resize(self.records.rows, None);
        self.reasons[record].get_or_insert_with(reason);
    }

    /// Rejects the record if that is still possible, and otherwise fails the run.
    pub fn report_fault(&mut self, record: usize, reason: impl FnOnce() -> String) -> Result<()> {
        match self.on_fault {
            OnFault::RejectRecord => {
                self.reject(record, reason);
                Ok(())
            }
            OnFault::Fail(None) => Err(EngineError::BadRow(reason()).into()),
            OnFault::Fail(Some(label)) => {
                let row = label.show(self.records, record)?;
                Err(EngineError::BadLabelledRow {
                    place: label.place(),
                    reason: reason(),
                    row,
                }
                .into())
            }
        }
    }

    /// Evaluates a node, and reports each fault in it against its row's record.
    pub fn check(&mut self, frame: &'a Frame<'a>, node: NodeId) -> Result<Column<'a>> {
        let column = frame.eval(node)?;
        if column.gaps.is_some() {
            let records = self.row_records(frame);
            for (row, fault) in column.faults() {
                self.report_fault(records.of_row(row), || fault.to_string())?;
            }
        }
        Ok(column)
    }

    /// The rows whose records are not bad. Those records count as accepted.
    pub fn accept(&mut self, mut frame: &'a Frame<'a>) -> &'a Frame<'a> {
        if !self.reasons.is_empty() {
            let records = self.row_records(frame);
            frame = frame.filter(|row| self.reasons[records.of_row(row)].is_none());
        }
        self.accepted += match self.row_records(frame).0 {
            Some(records) => count_distinct(records),
            None => frame.rows as u64,
        };
        frame
    }

    /// Calls `work` with some rows of `frame`, and with the verdicts on their records.
    /// Whatever it computes is in `arena`.
    pub fn with_piece<'p>(
        &mut self,
        frame: &'a Frame<'a>,
        rows: Range<usize>,
        arena: &'p Bump,
        work: impl FnOnce(&'p Frame<'p>, &mut Verdicts<'p, 'l>) -> Result<()>,
    ) -> Result<()>
    where
        'a: 'p,
    {
        let row_records = self.row_records(frame);
        let first = row_records.of_row(rows.start);
        let records = first..row_records.of_row(rows.end - 1) + 1;
        let all_records = self.records;
        all_records.with_rows_in(records.clone(), arena, |piece_records| {
            let record_in_piece = |row| (row_records.of_row(row) - first) as u32;
            let piece = piece_records
                .select(arena.alloc_slice_fill_iter(rows.clone().map(record_in_piece)));
            for (node, column) in frame.known_columns() {
                piece.set(node, column.slice_rows(rows.clone()));
            }
            let mut verdicts = Verdicts::new(piece_records, self.on_fault);
            verdicts.reasons = self.reasons.get(records).unwrap_or_default().to_vec();
            verdicts.split = self.split.clone();
            work(piece, &mut verdicts)?;

            self.accepted += verdicts.accepted;
            for (record, reason) in verdicts.into_rejections() {
                self.reject(first + record, || reason);
            }
            Ok(())
        })
    }

    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    /// Each bad record with its reason, in order.
    pub fn into_rejections(self) -> impl Iterator<Item = (usize, String)> + use<> {
        self.reasons
            .into_iter()
            .enumerate()
            .filter_map(|(record, reason)| Some((record, reason?)))
    }
}

/// `sorted` ascends. The sum has no branch, so that it compiles to vector instructions.
fn count_distinct(sorted: &[u32]) -> u64 {
    let Some(later) = sorted.get(1..) else {
        return 0;
    };
    let changes: u32 = sorted
        .iter()
        .zip(later)
        .map(|(a, b)| u32::from(a != b))
        .sum();
    1 + u64::from(changes)
}
