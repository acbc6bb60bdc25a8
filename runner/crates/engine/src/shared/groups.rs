//! Decides which requests share a scan, and in which order that reads their files.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::ops::Range;

use jiff::Timestamp;
use mrrun_storage::listing::InputFile;

use crate::resources::{least_bytes, shareable_bytes};
use crate::{FileScan, Pipeline, RunRequest};

/// The most files that a request holds open: its locks, rejected records, and spills.
const FILES_PER_REQUEST: u64 = 6;
/// For the inputs, and for the one request at a time that merges its spills.
const RESERVED_FILES: u64 = 48;
/// Past this, one more scan costs little beside the work of so many requests.
const MAX_GROUP_SIZE: usize = 512;

/// One of a request's scans of an input.
pub(crate) struct Reading<'r> {
    pub pipeline: &'r Pipeline,
    scan: &'r FileScan,
    files: &'r [InputFile],
}

impl<'r> RunRequest<'r> {
    /// The scan of this number, in the order of the graph.
    pub(crate) fn reading(&self, number: usize) -> Option<Reading<'r>> {
        let pipelines = self.graph.pipelines.iter();
        let pipeline = pipelines
            .filter(|pipeline| pipeline.input_scan().is_some())
            .nth(number)?;
        let (scan, input) = pipeline.input_scan()?;
        Some(Reading {
            pipeline,
            scan,
            files: self.inputs[input],
        })
    }
}

/// Equal for files that give the same records, by whichever path they were found.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct FileKey<'f> {
    identity: (u64, u64),
    /// Its extension may decide how it is unpacked.
    name: Option<&'f OsStr>,
    size: Option<u64>,
    modified: Timestamp,
    version: Option<&'f str>,
    range: Option<Range<u64>>,
}

impl<'f> FileKey<'f> {
    pub fn of(file: &'f InputFile) -> Self {
        Self {
            identity: file.identity,
            name: file.path.file_name(),
            size: file.size,
            modified: file.modified,
            version: file.version.as_deref(),
            range: file.range.clone(),
        }
    }
}

/// One list that has the files of both, each in its order. `None` if the two orders conflict.
pub(super) fn merge_lists<'f>(
    known: &[&'f InputFile],
    more: &'f [InputFile],
) -> Option<Vec<&'f InputFile>> {
    let in_known: HashSet<_> = known.iter().map(|file| FileKey::of(file)).collect();
    let in_more: HashSet<_> = more.iter().map(FileKey::of).collect();
    let mut left = known.iter().copied().peekable();
    let mut right = more.iter().peekable();
    let mut merged = Vec::new();
    while let (Some(&first), Some(&second)) = (left.peek(), right.peek()) {
        let first_is_common = in_more.contains(&FileKey::of(first));
        let second_is_common = in_known.contains(&FileKey::of(second));
        match (first_is_common, second_is_common) {
            (true, true) if FileKey::of(first) != FileKey::of(second) => return None,
            (true, true) => {
                merged.extend(left.next());
                right.next();
            }
            (false, true) => merged.extend(left.next()),
            (false, false) if first.path <= second.path => merged.extend(left.next()),
            (_, false) => merged.extend(right.next()),
        }
    }
    merged.extend(left);
    merged.extend(right);
    Some(merged)
}

#[derive(Default)]
struct Group<'g> {
    members: Vec<usize>,
    files: Vec<&'g InputFile>,
    /// The least memory that its members need.
    bytes: usize,
}

/// The indexes of the requests that `run_all` runs together, in the order of their first members.
///
/// Those of a group read files in common in the same way, and fit in the memory and the open files
/// at once.
pub fn scan_groups(requests: &[RunRequest]) -> Vec<Vec<usize>> {
    if requests.len() == 1 {
        return vec![vec![0]];
    }
    by_reading(requests.iter(), 0)
}

/// Groups requests by their scans of this number.
pub(super) fn by_reading<'g, 'r: 'g>(
    requests: impl Iterator<Item = &'g RunRequest<'r>>,
    number: usize,
) -> Vec<Vec<usize>> {
    let max_members = max_members();
    let mut groups: Vec<Group> = Vec::new();
    // For each way of reading and each file, the last group that has them. A file goes by its hash,
    // which takes less memory, as two that are mistaken for one only share a scan for nothing.
    let mut readers: HashMap<(&str, u64), usize> = HashMap::new();
    let hasher = readers.hasher().clone();
    for (index, request) in requests.enumerate() {
        let reading = request.reading(number);
        let files = reading.as_ref().map_or(&[][..], |reading| reading.files);
        let sharing = reading.and_then(|reading| reading.scan.source.sharing());
        let keys: Vec<_> = match sharing {
            Some(sharing) if can_be_read_again(request) => {
                let key = |file| (sharing.key(), hasher.hash_one(FileKey::of(file)));
                files.iter().map(key).collect()
            }
            _ => Vec::new(),
        };
        let bytes = least_bytes(request);
        let mut candidates: Vec<_> = keys.iter().filter_map(|key| readers.get(key)).collect();
        candidates.sort_unstable();
        candidates.dedup();
        let joined = candidates.into_iter().rev().find_map(|&place| {
            let group = &groups[place];
            let is_full = group.members.len() >= max_members
                || group.bytes + bytes > shareable_bytes(request.resources);
            if is_full {
                return None;
            }
            Some((place, merge_lists(&group.files, files)?))
        });
        let (place, files) = joined.unwrap_or_else(|| {
            groups.push(Group::default());
            (groups.len() - 1, files.iter().collect())
        });
        let group = &mut groups[place];
        group.members.push(index);
        group.files = files;
        group.bytes += bytes;
        readers.extend(keys.into_iter().map(|key| (key, place)));
    }
    groups.into_iter().map(|group| group.members).collect()
}

/// After a failure that is another's, a request starts anew. A pipe would have nothing left.
fn can_be_read_again(request: &RunRequest) -> bool {
    let inputs = request.inputs.iter().copied().flatten();
    let mut files = inputs.chain(request.tables.iter().flatten());
    files.all(|file| file.size.is_some())
}

fn max_members() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let spare = limit.current.unwrap_or(u64::MAX);
    let members = spare.saturating_sub(RESERVED_FILES) / FILES_PER_REQUEST;
    members.min(MAX_GROUP_SIZE as u64) as usize
}
