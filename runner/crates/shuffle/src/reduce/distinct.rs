//! Counts each group's different values without sorting them, where every value has one record.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, Value};
use mrrun_core::work::WorkerPool;

use super::table::GroupTable;
use super::{Aggregation, CellOp, Exchange, FoldKind, RecordArena};
use crate::runs::{ArenaReader, Batches, Run};

/// Fewer groups than this tell too little about how many there are.
const FIRST_JUDGED_GROUPS: usize = 8192;

/// Replaces the records that only `count_distinct` reads by records of counts, if the runs allow.
/// The key of such a record ends with the tag.
pub fn count_distinct_early(
    exchange: &Exchange,
    aggregation: &Aggregation,
    runs: Vec<Run>,
    pool: &WorkerPool,
) -> Result<Vec<Run>> {
    let is_only_counted = |tag: usize| {
        let mut readers = aggregation
            .folds
            .iter()
            .filter(|fold| usize::from(fold.tag) == tag);
        tag > 0 && readers.all(|fold| matches!(fold.kind, FoldKind::CountDistinct))
    };
    let counted: Vec<bool> = (0..exchange.streams.len()).map(is_only_counted).collect();
    if !counted.contains(&true) || !runs.iter().all(|run| matches!(run, Run::Unique(_))) {
        return Ok(runs);
    }
    let record_arenas = runs.into_iter().filter_map(Run::into_memory).collect();
    pool.map(record_arenas, |record_arena| {
        count(exchange, &counted, record_arena, pool).map(Run::Memory)
    })
}

/// `counted` has an item for each stream. Gives the source back if counting would hardly shrink it.
fn count(
    exchange: &Exchange,
    counted: &[bool],
    source: RecordArena,
    pool: &WorkerPool,
) -> Result<RecordArena> {
    // At worst each record gains a cell.
    let mut target = RecordArena::new(source.words().len() + source.records() + 1, 0)?;
    let mut table = GroupTable::new()?;
    let too_many_groups = source.records() / 2;
    let mut reader = ArenaReader::new(source);
    let mut arena = Bump::new();
    while let Some(records) = reader.next(&arena)? {
        pool.check()?;
        let mut appender = target.appender();
        let mut keys = Vec::with_capacity(records.len());
        for &record in records {
            let tag_place = exchange.group_of(record.key).len();
            if counted[usize::from(record.key[tag_place])] {
                keys.push(&record.key[..=tag_place]);
            } else {
                appender.append(record);
            }
        }
        let ones = Column::repeat(Value::Number(1.into()), keys.len(), &arena);
        table.add(&mut appender, &keys, &[(CellOp::Count, ones)], &arena)?;
        drop(keys);
        arena.reset();
        if table.expects_keys(FIRST_JUDGED_GROUPS, too_many_groups) {
            return Ok(reader.into_arena());
        }
    }
    Ok(target)
}
