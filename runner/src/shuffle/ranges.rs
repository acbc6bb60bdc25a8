//! Cuts the keys of all runs into ranges of about equal size, which threads merge independently.

use super::Run;
use crate::reduce::Stage;

/// From `start`, up to but not including `end`.
#[derive(Default)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

/// The ranges are in order, and cover every key.
pub fn key_ranges(runs: &[Run], stage: &Stage, range_bytes: u64) -> Vec<KeyRange> {
    // Each sample stands for the bytes up to the run's next one.
    let mut samples: Vec<(&[u8], u64)> = Vec::new();
    for run in runs {
        match run {
            Run::Memory(memory) => {
                let count = (run.bytes() * runs.len().min(8) as u64 / range_bytes + 1).min(memory.records() as u64);
                let places = (0..count).map(|sample| (sample * memory.records() as u64 / count) as usize);
                samples.extend(places.map(|place| (memory.key(place), run.bytes() / count)));
            }
            Run::Disk(disk) => {
                let ends = disk.index.iter().skip(1).map(|entry| entry.1).chain([disk.end()]);
                samples.extend(disk.index.iter().zip(ends).map(|((key, start), end)| (&**key, end - start)));
            }
        }
    }
    samples.sort();
    let (mut ranges, mut open, mut open_bytes) = (Vec::new(), KeyRange::default(), 0);
    for (key, bytes) in samples {
        let boundary = if stage.needs_whole_groups() { stage.group_of(key) } else { key };
        if open_bytes >= range_bytes && *boundary > *open.start {
            let start = std::mem::replace(&mut open.start, boundary.to_vec());
            ranges.push(KeyRange { start, end: Some(boundary.to_vec()) });
            open_bytes = 0;
        }
        open_bytes += bytes;
    }
    ranges.push(open);
    ranges
}
