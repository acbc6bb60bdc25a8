//! Whether a published folder still is what its job would make.

use std::fs::{self, File};
use std::path::Path;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::Sources;
use crate::error::{IoContext, Result};
use crate::input::InputFile;
use crate::output::report::{Basis, Input, Report};
use crate::plan::Plan;
use crate::store;

pub enum Freshness {
    UpToDate,
    /// Inputs have gone, and none has come.
    Kept,
    /// It has to run, for this reason.
    Due(&'static str),
}

pub struct Comparison {
    pub freshness: Freshness,
    /// An input of the report that is gone, smaller or replaced, and which of those.
    pub loss: Option<String>,
}

/// All that a result depends on, but for the files that are read.
pub fn basis(plan: &Plan) -> Result<Basis> {
    let digest = |path: &Path| {
        let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
        while let count @ 1.. = std::io::Read::read(&mut file, &mut buffer)? {
            hash.update(&buffer[..count]);
        }
        std::io::Result::Ok(crate::value::hex(&hash.finalize()))
    };
    let code = plan.plugins.files().iter().map(|path| digest(path).during("read", path)).collect::<Result<_>>()?;
    Ok(Basis { job: plan.digest.clone(), parameters: plan.parameters.clone(), code })
}

pub fn compare(report: &Report, dir: &Path, basis: &Basis, sources: &Sources) -> Result<Comparison> {
    let recipe_change = [
        (report.basis.job != basis.job, "the job has changed"),
        (report.basis.parameters != basis.parameters, "a parameter has changed"),
        (report.basis.code != basis.code, "a plugin or script has changed"),
    ];
    let recipe_change = recipe_change.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
    let changes = Changes::between(&report.inputs, &sources.files, recipe_change.is_some())?;
    // What cannot be made again is kept, even for a job that has changed since.
    let cannot_run = sources.missing.is_some() || sources.files.is_empty();
    let freshness = match recipe_change {
        _ if !is_whole(report, dir)? => Freshness::Due("a file of the output is gone or changed"),
        _ if changes.has_others => Freshness::Due("the input has changed"),
        Some(reason) if !(changes.has_gone && cannot_run) => Freshness::Due(reason),
        _ if changes.has_gone => Freshness::Kept,
        _ => Freshness::UpToDate,
    };
    Ok(Comparison { freshness, loss: changes.loss })
}

pub fn has_lookup_changed(report: &Report, sources: &Sources) -> Result<bool> {
    let files: Vec<InputFile> = sources.tables.iter().flat_map(|table| table.files.clone()).collect();
    let changes = Changes::between(&report.lookups, &files, false)?;
    Ok(changes.has_gone || changes.has_others)
}

fn is_whole(report: &Report, dir: &Path) -> Result<bool> {
    let listed = store::is_remote(dir).then(|| store::of(dir)?.list(dir, "", true)).transpose()?;
    let sizes =
        listed.map(|listed| HashMap::from_iter(listed.objects.into_iter().map(|object| (object.path, object.size))));
    let size = |name: &str| match &sizes {
        Some(sizes) => sizes.get(&dir.join(name)).copied(),
        None => fs::metadata(dir.join(name)).ok().map(|found| found.len()),
    };
    Ok(report.parts.iter().all(|part| size(&part.path) == Some(part.bytes))
        && report.files().skip(report.parts.len()).all(|name| size(name).is_some()))
}

#[derive(Default)]
struct Changes {
    has_gone: bool,
    /// Whether any file is new, changed, or no longer matched.
    has_others: bool,
    loss: Option<String>,
}

impl Changes {
    fn between(before: &[Input], now: &[InputFile], has_recipe_changed: bool) -> Result<Self> {
        let by_path: HashMap<_, _> = now.iter().map(|file| (file.path.to_string_lossy(), file)).collect();
        let by_identity: HashMap<_, _> = now.iter().map(|file| (file.identity, file)).collect();
        let (mut changes, mut known) = (Self::default(), 0);
        for input in before {
            let listed = by_path.get(input.path.as_str()).copied();
            // The job may have been named through another link, which changes every path.
            let on_disk = listed.is_none().then(|| InputFile::look_up(input.path.as_ref())).transpose()?.flatten();
            let listed = listed.or_else(|| by_identity.get(&on_disk.as_ref()?.identity).copied());
            known += usize::from(listed.is_some());
            let Some(file) = listed.or(on_disk.as_ref()) else {
                changes.has_gone = true;
                changes.loss.get_or_insert_with(|| format!("{} is gone", input.path));
                continue;
            };
            let is_untouched = match file.version {
                Some(_) => file.version == input.version,
                None => input.modified.parse().ok() == Some(file.modified),
            };
            let is_same = file.size.is_some() && file.size == input.bytes && is_untouched;
            changes.has_others |= !is_same || listed.is_none();
            // A file that has only grown cannot give the same job fewer records, so if it does it was replaced.
            if !(is_same || (file.size > input.bytes && has_recipe_changed)) {
                let fate = if file.size < input.bytes { "is smaller" } else { "was replaced" };
                changes.loss.get_or_insert_with(|| format!("{} {fate}", input.path));
            }
        }
        changes.has_others |= known != now.len();
        Ok(changes)
    }
}
