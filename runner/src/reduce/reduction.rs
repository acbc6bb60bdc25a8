//! Turns the sorted records of one key range back into rows.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use super::cell::{self, Accumulator};
use super::fold::{Entry, Folding};
use super::{Form, Keep, Record, Reducer, Slot, Stage, decode, encoded_length};
use crate::error::{Error, Result};
use crate::expr::{Evaluator, Frame, NodeId, Program};
use crate::simd::{same_bytes, starts_with};
use crate::value::{Column, Gap, Value};

/// The groups that a range had. A group of plain rows may go on in the next range.
#[derive(Default)]
pub struct Groups {
    pub count: u64,
    pub first: Vec<u8>,
    pub last: Vec<u8>,
}

pub struct Reduction<'p> {
    stage: &'p Stage,
    keys_are_groups: bool,
    program: &'p Program,
    /// The most that one collected list may take.
    list_bytes: usize,
    pub groups: Groups,
    rows_in_group: usize,
    last_key: Vec<u8>,
    totals: Vec<Accumulator>,
    folds: Vec<Folding<'p>>,
}

/// The rows of finished groups.
struct Finished<'a> {
    keys: ArenaVec<'a, &'a [u8]>,
    folds: Vec<Vec<Result<Value<'a>, Gap<'a>>>>,
}

impl<'p> Reduction<'p> {
    pub fn new(stage: &'p Stage, program: &'p Program, list_bytes: usize) -> Self {
        let (totals, folds) = match (&stage.streams[0].keep, &stage.reducer) {
            (Keep::Cells(cells), Reducer::Groups { folds, .. }) => {
                (cells.iter().map(|&(op, _)| Accumulator::new(op)).collect(), folds.iter().map(Folding::new).collect())
            }
            _ => Default::default(),
        };
        Self {
            stage,
            keys_are_groups: stage.keys_are_groups(),
            program,
            list_bytes,
            groups: Groups::default(),
            rows_in_group: 0,
            last_key: Vec::new(),
            totals,
            folds,
        }
    }

    /// The rows that the next records give. The range's last call has `is_last` set.
    pub fn reduce<'a>(
        &mut self,
        records: &[Record<'a>],
        is_last: bool,
        evaluator: &'a Evaluator<'a>,
        arena: &'a Bump,
    ) -> Result<&'a Frame<'a>> {
        match (&self.stage.reducer, &self.stage.streams[0].keep) {
            (Reducer::Groups { totals, .. }, _) => self.fold_groups(records, totals, is_last, evaluator, arena),
            (_, Keep::First(limit, payload)) => Ok(self.pass_rows(records, *limit, payload, evaluator, arena)),
            (_, Keep::All(payload)) => Ok(self.pass_rows(records, usize::MAX, payload, evaluator, arena)),
            (_, Keep::Cells(_)) => unreachable!("cells are for groups"),
        }
    }

    /// The group that the last batch ended in.
    fn open_group<'a>(&self, arena: &'a Bump) -> Option<&'a [u8]> {
        (self.groups.count > 0).then(|| &*arena.alloc_slice_copy(&self.groups.last))
    }

    /// The record's group, if that is not the open one.
    #[inline(always)]
    fn new_group<'a>(&mut self, open: Option<&[u8]>, key: &'a [u8]) -> Option<&'a [u8]> {
        if let Some(open) = open
            && if self.keys_are_groups { same_bytes(key, open) } else { open.is_empty() || starts_with(key, open) }
        {
            return None;
        }
        let group = if self.keys_are_groups { key } else { self.stage.group_of(key) };
        if self.groups.count == 0 {
            self.groups.first = group.to_vec();
        }
        self.groups.count += 1;
        Some(group)
    }

    fn pass_rows<'a>(
        &mut self,
        records: &[Record<'a>],
        limit: usize,
        payload: &[Slot],
        evaluator: &'a Evaluator<'a>,
        arena: &'a Bump,
    ) -> &'a Frame<'a> {
        let mut open = self.open_group(arena);
        let mut keys = ArenaVec::with_capacity_in(records.len(), arena);
        let mut payloads = ArenaVec::with_capacity_in(records.len(), arena);
        for record in records {
            if let Some(group) = self.new_group(open, record.key) {
                (open, self.rows_in_group) = (Some(group), 0);
            }
            if self.rows_in_group < limit {
                self.rows_in_group += 1;
                keys.push(record.key);
                payloads.push(record.payload);
            }
        }
        open.unwrap_or_default().clone_into(&mut self.groups.last);
        let frame = evaluator.frame(keys.len(), arena);
        // The payload comes second because it has a number's scale, which a key does not.
        decode_into(frame, &self.stage.streams[0].key[..self.stage.decoded_slots], &mut keys);
        decode_into(frame, payload, &mut payloads);
        frame
    }

    fn fold_groups<'a>(
        &mut self,
        records: &[Record<'a>],
        outputs: &[NodeId],
        is_last: bool,
        evaluator: &'a Evaluator<'a>,
        arena: &'a Bump,
    ) -> Result<&'a Frame<'a>> {
        let mut finished = Finished {
            keys: ArenaVec::with_capacity_in(records.len() + 1, arena),
            folds: vec![Vec::new(); self.folds.len()],
        };
        let (mut open, mut last_key) = (self.open_group(arena), &*arena.alloc_slice_copy(&self.last_key));
        // Where there are many keys, each has one record. The batch's first and last may have more elsewhere.
        let inner = match records {
            [_, inner @ .., _] if self.are_whole_groups(records) => inner,
            _ => &[],
        };
        for (index, record) in records.iter().take(1).chain(records.iter().skip(1 + inner.len())).enumerate() {
            if index == 1 && !inner.is_empty() {
                self.finish_group(open.take().expect("the first record opened it"), outputs, &mut finished)?;
                self.add_whole_groups(inner, &mut finished);
            }
            if let Some(group) = self.new_group(open, record.key)
                && let Some(ended) = open.replace(group)
            {
                self.finish_group(ended, outputs, &mut finished)?;
            }
            match record.key[open.map_or(0, <[u8]>::len)..] {
                [] | [0] => {
                    self.totals
                        .iter_mut()
                        .zip(cell::split(record.payload, outputs.len()))
                        .for_each(|(total, cell)| total.add(cell));
                }
                [stream, ref value @ ..] => {
                    let entry = Entry { value, payload: record.payload, is_repeat: same_bytes(record.key, last_key) };
                    for folding in self.folds.iter_mut().filter(|folding| folding.fold.stream == usize::from(stream)) {
                        folding.add(&entry, &self.totals, arena);
                        if folding.kept_bytes() > self.list_bytes {
                            let label = &self.program[folding.fold.output].label;
                            return Err(Error::Failed(format!("{label}: one key's list does not fit in --memory")));
                        }
                    }
                    last_key = record.key;
                }
            }
        }
        if let Some(group) = open.filter(|_| is_last) {
            self.finish_group(group, outputs, &mut finished)?;
        }
        open.unwrap_or_default().clone_into(&mut self.groups.last);
        last_key.clone_into(&mut self.last_key);

        let frame = evaluator.frame(finished.keys.len(), arena);
        decode_into(frame, &self.stage.group, &mut finished.keys);
        outputs.iter().zip(&mut self.totals).for_each(|(&output, total)| frame.set(output, total.take_column(arena)));
        for (Folding { fold, .. }, cells) in self.folds.iter().zip(finished.folds) {
            frame
                .set(fold.output, Column::collect(&self.program[fold.output].signature.kind, cells.into_iter(), arena));
        }
        Ok(frame)
    }

    /// Whether each record differs from the next in its group, and has only narrow cells.
    fn are_whole_groups(&self, records: &[Record]) -> bool {
        let is_whole =
            |pair: &[Record]| pair[0].payload.len() == 8 * self.totals.len() && !same_bytes(pair[0].key, pair[1].key);
        self.keys_are_groups && records.windows(2).all(is_whole)
    }

    fn add_whole_groups<'a>(&mut self, records: &[Record<'a>], finished: &mut Finished<'a>) {
        self.groups.count += records.len() as u64;
        finished.keys.extend(records.iter().map(|record| record.key));
        for (index, total) in self.totals.iter_mut().enumerate() {
            let cell = |record: &Record| bytemuck::pod_read_unaligned(&record.payload[8 * index..][..8]);
            total.add_whole_groups(records.iter().map(cell));
        }
    }

    #[inline(always)]
    fn finish_group<'a>(&mut self, group: &'a [u8], outputs: &[NodeId], finished: &mut Finished<'a>) -> Result<()> {
        let failed = |output: NodeId, problem| Error::Failed(format!("{}: {problem}", self.program[output].label));
        for (folding, cells) in self.folds.iter_mut().zip(&mut finished.folds) {
            let result = folding
                .take(&self.totals, finished.keys.bump())
                .map_err(|problem| failed(folding.fold.output, problem))?;
            cells.push(result.ok_or(Gap::Null));
        }
        for (total, &output) in self.totals.iter_mut().zip(outputs) {
            total.finish_group().map_err(|problem| failed(output, problem))?;
        }
        finished.keys.push(group);
        Ok(())
    }
}

fn decode_into<'a>(frame: &Frame<'a>, slots: &[Slot], rows: &mut [&'a [u8]]) {
    for slot in slots {
        if slot.form == Form::Descending {
            rows.iter_mut().for_each(|row| *row = &row[encoded_length(std::slice::from_ref(slot), row)..]);
        } else {
            frame.set(slot.node, decode(slot, rows, frame.arena));
        }
    }
}
