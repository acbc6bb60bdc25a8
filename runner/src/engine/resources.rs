//! What a run may use, and how its parts share that.

use std::path::PathBuf;

use crate::plan::Plan;
use crate::shuffle::Allowance;

const MIB: usize = 1 << 20;
/// The program itself, and the allocator's slack.
const BASE_BYTES: usize = 8 * MIB;
/// A thread's block, batch, merge buffers and formatted rows.
const WORKING_BYTES: usize = 5 * MIB;
/// For keeping track of as many folders as a job may have.
const FOLDER_BYTES: usize = 36 * MIB;

#[derive(Clone)]
pub struct Resources {
    pub threads: usize,
    pub memory: usize,
    /// For spills. Default: beside the output.
    pub temp_dir: Option<PathBuf>,
    /// Input is read in blocks of about this size, which stay in a core's cache.
    pub block_bytes: usize,
    /// Replaces a thread's share of the memory, so that tests can force spills.
    pub spill_bytes: Option<usize>,
}

impl Default for Resources {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            memory: usable_memory() / 2,
            temp_dir: None,
            block_bytes: 256 << 10,
            spill_bytes: None,
        }
    }
}

/// The machine's memory, or the least limit of this process's control groups.
fn usable_memory() -> usize {
    let read = |path: PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let machine = read("/proc/meminfo".into()).split_whitespace().nth(1).and_then(|kib| kib.parse::<usize>().ok());
    let mut least = machine.map_or(8 << 30, |kib| kib << 10);
    for line in read("/proc/self/cgroup".into()).lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = std::path::Path::new(group.trim_start_matches('/')).ancestors();
        least = groups
            .filter_map(|group| read([root.as_ref(), group, file.as_ref()].iter().collect()).trim().parse().ok())
            .fold(least, usize::min);
    }
    least
}

#[derive(Clone, Copy)]
pub struct Shares {
    pub threads: usize,
    /// For one thread's records in one stage.
    pub allowance: Allowance,
    /// For rows and rejected records that wait for their turn to be written.
    pub output: usize,
    /// For one group's collected list.
    pub list: usize,
}

impl Resources {
    pub(super) fn share(&self, plan: &Plan, input_bytes: u64, taken: usize) -> Shares {
        let available = self
            .memory
            .saturating_sub(BASE_BYTES + taken + if plan.output.folder.is_some() { FOLDER_BYTES } else { 0 });
        let working = WORKING_BYTES + plan.output.compression.working_bytes();
        let worthwhile = (input_bytes as usize / (self.block_bytes / 8).max(1)).saturating_add(1);
        let threads = self.threads.min(worthwhile).min(available / (2 * working)).max(1);
        let output = (available / 8).min(threads * 64 * MIB);
        let per_thread = (available - output) / threads;
        let collector = (per_thread.saturating_sub(working) / plan.stages.len().max(1)).max(MIB);
        Shares {
            threads,
            allowance: Allowance {
                bytes: self.spill_bytes.unwrap_or(collector),
                input_bytes: input_bytes as usize,
                block_bytes: self.block_bytes,
            },
            output,
            list: (per_thread / 8).max(MIB),
        }
    }
}
