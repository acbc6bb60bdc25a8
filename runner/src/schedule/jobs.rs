//! The jobs that a command line names.

use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::civil::Date;

use crate::error::{Error, Result};
use crate::job::did_you_mean;
use crate::plan::{Dates, Overrides, Plan, parse_range};

#[derive(Default)]
pub struct Jobs {
    /// Each once, and after the job that it reads.
    pub ready: Vec<Job>,
    /// Those that did not load.
    pub broken: Vec<(PathBuf, Error)>,
}

pub struct Job {
    pub plan: Arc<Plan>,
    /// False for one that runs only because another reads it.
    pub is_named: bool,
    /// In place of its own.
    pub dates: Option<RangeInclusive<Date>>,
}

impl Jobs {
    /// `dates` is what `--date` says. An error is one of the command line.
    pub fn load(paths: &[PathBuf], overrides: &Overrides, dates: Option<&str>) -> Result<Self> {
        let (files, mut jobs) = (job_files(paths)?, Self::default());
        if files.len() > 1 && overrides.output.is_some() {
            return Err(Error::Usage("--output names one job's folder, and there are several jobs".into()));
        }
        for path in files {
            match Plan::load(&path, overrides) {
                Ok(plan) => {
                    let own = plan.dates.as_ref().zip(dates).map(|(own, text)| parse_range(text, own.today));
                    let own = own.transpose().map_err(|message| Error::Usage(format!("--date: {message}")))?;
                    jobs.add(Job { plan: Arc::new(plan), is_named: true, dates: own }, dates);
                }
                Err(error) => jobs.broken.push((path, error)),
            }
        }
        // A job that did not load may be the one that an option is meant for.
        if jobs.broken.is_empty() {
            jobs.check_options(overrides, dates)?;
        }
        Ok(jobs)
    }

    fn add(&mut self, job: Job, chosen: Option<&str>) {
        if let Some(upstream) = &job.plan.input.upstream {
            // A week that is to run needs all its days.
            let needed = job.plan.dates.as_ref().zip(job.dates.clone()).and_then(|(own, days)| {
                let starts = own.starts(Some(days));
                Some(*starts.first()?..=*own.every.around(*starts.last()?).end())
            });
            let asked = |own: &Dates| needed.or_else(|| parse_range(chosen?, own.today).ok());
            let dates = upstream.dates.as_ref().and_then(asked);
            self.add(Job { plan: upstream.clone(), is_named: false, dates }, chosen);
        }
        let Some(known) = self.ready.iter_mut().find(|known| known.plan.path == job.plan.path) else {
            return self.ready.push(job);
        };
        if let Some((known, more)) = known.dates.as_mut().zip(job.dates) {
            *known = *known.start().min(more.start())..=*known.end().max(more.end());
        }
        if job.is_named {
            (known.plan, known.is_named) = (job.plan, true);
        }
    }

    fn check_options(&self, overrides: &Overrides, dates: Option<&str>) -> Result<()> {
        let known: Vec<&String> = self.ready.iter().flat_map(|job| job.plan.parameters.keys()).collect();
        if let Some((name, _)) = overrides.parameters.iter().find(|(name, _)| !known.contains(&name)) {
            return Err(Error::Usage(format!(
                "--set {name}: no job has such a parameter{}",
                did_you_mean(name, known)
            )));
        }
        match dates {
            Some(text) if self.ready.iter().all(|job| job.dates.is_none()) => {
                Err(Error::Usage(format!("--date {text} needs a job with [dates], and a date or a range A..B")))
            }
            _ => Ok(()),
        }
    }
}

/// A folder stands for every `*.toml` in it, in order of name.
pub fn job_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut found: Vec<PathBuf> =
            entries.map_err(|error| Error::Usage(format!("cannot list {}: {error}", path.display())))?;
        // Editors keep their locks under hidden names, and a plugin's crate has its job beside its manifest.
        let is_job = |name: &[u8]| name.ends_with(b".toml") && !name.starts_with(b".") && name != b"Cargo.toml";
        found.retain(|file| is_job(file.file_name().unwrap_or_default().as_bytes()) && !file.is_dir());
        if found.is_empty() {
            return Err(Error::Usage(format!("there is no *.toml job in {}", path.display())));
        }
        found.sort();
        files.append(&mut found);
    }
    Ok(files)
}
