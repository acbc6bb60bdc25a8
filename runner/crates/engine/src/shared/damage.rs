//! Finds all the files of a request that cannot be read as a whole.
//!
//! This is done only after a run has failed, so that sound input pays nothing for it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use mrrun_core::counters::PluginCounters;
use mrrun_core::error::{Error, Result};
use mrrun_core::work::WorkerPool;
use mrrun_formats::input::{CommandEnv, Scan, Source};
use mrrun_storage::listing::InputFile;

use crate::RunRequest;

/// What a thread needs to unpack and frame one file.
const VERIFYING_BYTES: usize = 32 << 20;

pub struct Damage {
    /// An index into [`RunRequest::inputs`].
    pub input: usize,
    pub path: PathBuf,
    pub problem: String,
}

/// Remembers what it has found, for requests that read the same files in the same way.
#[derive(Default)]
pub struct DamageFinder {
    /// By way of reading, and file.
    problems: HashMap<(String, FileVersion), Option<String>>,
}

type FileVersion = ((u64, u64), Option<u64>);

impl DamageFinder {
    /// In input order. Pipes are passed over, as they can be read only once.
    pub fn find(&mut self, request: &RunRequest) -> Result<Vec<Damage>> {
        let resources = request.resources;
        let affordable_threads = (resources.memory / VERIFYING_BYTES).max(1);
        let mut found = Vec::new();
        for (input, files) in request.inputs.iter().enumerate() {
            let source = request.graph.input_source(input);
            let reading = match source.sharing() {
                Some(sharing) => sharing.damage_key(),
                None => format!("{source:p}"),
            };
            let key = |file: &InputFile| (reading.clone(), (file.identity, file.size));
            let mut unknown: Vec<_> = files.iter().collect();
            unknown.retain(|file| file.size.is_some() && !self.problems.contains_key(&key(file)));
            let problems = resources.attempt(request.listing_bytes(), |resources| {
                let request = request.with_resources(resources);
                let pool = WorkerPool::new(resources.threads.min(affordable_threads));
                pool.map(unknown.clone(), |file| {
                    Ok((key(file), problem_of(file, source, &request)?))
                })
            })?;
            self.problems.extend(problems);
            for file in *files {
                if let Some(Some(problem)) = self.problems.get(&key(file)) {
                    found.push(Damage {
                        input,
                        path: file.path.clone(),
                        problem: problem.clone(),
                    });
                }
            }
        }
        Ok(found)
    }
}

fn problem_of(
    file: &InputFile,
    source: &dyn Source,
    request: &RunRequest,
) -> Result<Option<String>> {
    let scan = Scan {
        files: std::slice::from_ref(file),
        pool: &WorkerPool::new(1),
        block_bytes: request.resources.block_bytes,
        max_units: u32::MAX,
        progress: Arc::default(),
        counters: &PluginCounters::default(),
        headroom: &request.resources.headroom,
        command_env: CommandEnv {
            dir: request.dir,
            processes: 1,
            task: None,
        },
    };
    match source.verify(&scan) {
        Ok(()) => Ok(None),
        Err(Error::Damaged { problem, .. }) => Ok(Some(problem)),
        Err(error) => Err(error),
    }
}
