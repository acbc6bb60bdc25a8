//! What a run may use, and how its parts share that.

use std::fs;
use std::path::{Path, PathBuf};

use mrrun_core::headroom::Headroom;
use mrrun_shuffle::Allowance;
use rustix::process::{Resource, getrlimit};

use crate::RunRequest;

pub(super) const MIB: usize = 1 << 20;
/// The program itself, and the allocator's slack.
const BASE_BYTES: usize = 8 * MIB;
/// A thread's block, batch, merge buffers and formatted rows.
const WORKING_BYTES: usize = 5 * MIB;
/// For keeping track of as many folders as a job may have.
const FOLDER_BYTES: usize = 36 * MIB;
const MAX_OUTPUT_BYTES_PER_THREAD: usize = 64 * MIB;
/// With less for each thread, a run would spill more than a shared scan saves.
const LEAST_SHARED_EXCHANGE_BYTES: usize = 2 * MIB;
/// Tables, stacks and the allocator reserve up to this many times the memory that they use.
const ADDRESS_SPACE_FACTOR: usize = 4;
/// For a system that does not tell how much it has.
const ASSUMED_MEMORY: usize = 8 << 30;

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
    /// Part of `memory`. The engine sets it for each attempt at a run.
    pub headroom: Headroom,
}

impl Default for Resources {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            memory: usable_memory() / 2,
            temp_dir: None,
            block_bytes: 256 << 10,
            spill_bytes: None,
            headroom: Headroom::default(),
        }
    }
}

/// The machine's memory, or the least limit of this process or its control groups.
fn usable_memory() -> usize {
    let mut least = machine_memory().unwrap_or(ASSUMED_MEMORY);
    if let Some(address_space) = getrlimit(Resource::As).current {
        least = least.min(address_space as usize / ADDRESS_SPACE_FACTOR);
    }
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    least.min(control_group_limit(
        &memberships,
        Path::new("/sys/fs/cgroup"),
    ))
}

/// The least limit of the groups that `memberships` lists, and of those above them.
fn control_group_limit(memberships: &str, mount: &Path) -> usize {
    let mut least = usize::MAX;
    for line in memberships.lines() {
        let fields: Vec<&str> = line.splitn(3, ':').collect();
        let (root, limit_files, group) = match fields[..] {
            [_, "", group] => (mount.to_owned(), &["memory.max", "memory.high"][..], group),
            [_, "memory", group] => (mount.join("memory"), &["memory.limit_in_bytes"][..], group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            for limit_file in limit_files {
                let limit = fs::read_to_string(root.join(group).join(limit_file));
                if let Ok(limit) = limit.unwrap_or_default().trim().parse() {
                    least = least.min(limit);
                }
            }
        }
    }
    least
}

fn machine_memory() -> Option<usize> {
    // The file starts with `MemTotal: <number> kB`.
    let info = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes: usize = info.split_whitespace().nth(1)?.parse().ok()?;
    Some(kibibytes << 10)
}

/// How a run divides its threads and memory.
#[derive(Clone, Copy)]
pub struct Shares {
    pub threads: usize,
    /// For one thread's records in one exchange.
    pub allowance: Allowance,
    /// For formatted rows that wait for their turn to be written.
    pub output: usize,
    /// For rejected records that wait likewise.
    pub rejections: usize,
    /// For one group's collected list.
    pub list: usize,
}

impl Shares {
    /// The share of `request` among `all` that run at once. `table_bytes` are taken already.
    pub(super) fn new(request: &RunRequest, all: &[&RunRequest], table_bytes: usize) -> Self {
        let input_bytes = all.iter().map(|each| each.input_bytes).max().unwrap_or(0);
        Self::among(request, all, input_bytes, table_bytes)
    }

    /// For reading about `input_bytes` alone.
    pub(super) fn for_input(request: &RunRequest, input_bytes: u64, table_bytes: usize) -> Self {
        Self::among(request, &[request], input_bytes, table_bytes)
    }

    fn among(
        request: &RunRequest,
        all: &[&RunRequest],
        input_bytes: u64,
        table_bytes: usize,
    ) -> Self {
        let input_bytes = input_bytes as usize;
        let resources = request.resources;
        let folder_bytes: usize = all.iter().map(|each| folder_bytes(each)).sum();
        let listing_bytes: usize = all.iter().map(|each| each.listing_bytes()).sum();
        let taken = BASE_BYTES + resources.headroom.capacity() + listing_bytes;
        let available = resources
            .memory
            .saturating_sub(taken + table_bytes + folder_bytes);

        // A thread is worth starting for an eighth of a block, if it leaves half of its memory for
        // records.
        let compressors = all.iter().map(|it| it.output.compression.working_bytes());
        let working_bytes = WORKING_BYTES + compressors.max().unwrap_or(0);
        let worthwhile_threads =
            (input_bytes / (resources.block_bytes / 8).max(1)).saturating_add(1);
        let affordable_threads = available / (2 * working_bytes);
        let threads = resources
            .threads
            .min(worthwhile_threads)
            .min(affordable_threads)
            .max(1);

        let output_bytes = (available / 8).min(all.len() * threads * MAX_OUTPUT_BYTES_PER_THREAD);
        let thread_bytes = (available - output_bytes) / threads;
        let exchanges = all.iter().map(|it| it.graph.max_live_exchanges().max(1));
        let exchanges: usize = exchanges.sum();
        let exchange_bytes = (thread_bytes.saturating_sub(working_bytes) / exchanges).max(MIB);
        // The periods of a job divide its records among them.
        let periods = all
            .iter()
            .filter(|it| std::ptr::eq(it.graph, request.graph));
        Self {
            threads,
            allowance: Allowance {
                bytes: resources.spill_bytes.unwrap_or(exchange_bytes),
                input_bytes: input_bytes / periods.count(),
                block_bytes: resources.block_bytes,
            },
            output: output_bytes / all.len(),
            rejections: output_bytes / all.len() / 2,
            list: (thread_bytes / 8).max(MIB),
        }
    }
}

fn folder_bytes(request: &RunRequest) -> usize {
    if request.output.folder.is_some() {
        FOLDER_BYTES
    } else {
        0
    }
}

/// The memory that a request should have, if it is to run beside others.
pub(super) fn least_bytes(request: &RunRequest) -> usize {
    let exchanges = request.graph.max_live_exchanges();
    let filling_chunks = 2 * request.output.compression.chunk_bytes();
    let records = request.resources.threads * exchanges * LEAST_SHARED_EXCHANGE_BYTES;
    folder_bytes(request) + filling_chunks + records
}

/// What requests that run together have among them. The rest is for threads and tables.
pub(super) fn shareable_bytes(resources: &Resources) -> usize {
    resources.memory.saturating_sub(BASE_BYTES) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_of_a_group_and_those_above_it_counts() {
        let mount = std::env::temp_dir().join(format!("mrrun-groups-{}", std::process::id()));
        fs::create_dir_all(mount.join("slice/unit")).unwrap();
        let limit_after = |file: &str, text: &str| {
            fs::write(mount.join(file), text).unwrap();
            control_group_limit("0::/slice/unit\n", &mount)
        };
        assert_eq!(limit_after("slice/unit/memory.high", "max\n"), usize::MAX);
        assert_eq!(limit_after("slice/unit/memory.max", "900\n"), 900);
        assert_eq!(limit_after("slice/memory.high", "700\n"), 700);
        fs::remove_dir_all(&mount).unwrap();
    }
}
