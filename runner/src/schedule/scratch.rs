//! Runs that publish nothing: a job's tests, and its preview.

use std::fs;
use std::path::Path;

use jiff::civil::Date;
use tempfile::TempDir;

use crate::engine::{self, Resources, Task};
use crate::error::{IoContext, Result};
use crate::input::InputFile;
use crate::output::report::Report;
use crate::output::{Compression, FileFormat};
use crate::plan::{Budget, Files, Plan, TestCase};

/// A folder that only this user can read, and that goes when it is dropped.
pub fn folder(resources: &Resources) -> Result<TempDir> {
    let parent = resources.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("mrrun-").permissions(private).tempdir_in(&parent).during("use", &parent)
}

/// Has the job write text that can be read back as it is, however few its rows.
pub fn make_readable(plan: &mut Plan) {
    plan.output.compression = Compression::default();
    plan.output.min_rows = 0;
    if plan.output.layout.format == FileFormat::Xlsx {
        plan.output.layout.format = FileFormat::Text;
    }
}

/// The text of all parts in `dir`, in order.
pub fn text_of(dir: &Path, report: &Report) -> Result<String> {
    let read = |path: &Path| Ok(String::from_utf8_lossy(&fs::read(path).during("read", path)?).into_owned());
    report.parts.iter().map(|part| read(&dir.join(&part.path))).collect()
}

/// The text of the parts, and the report. `plan` was loaded with the case's parameters.
pub fn run_test(mut plan: Plan, case: &TestCase, resources: &Resources) -> Result<(String, Report)> {
    make_readable(&mut plan);
    // A share is set for a day's input, and says nothing about a handful of records.
    if !matches!(plan.budget, Budget::Count(_)) {
        plan.budget = Budget::Count(u64::MAX);
    }
    let (scratch, date) = (folder(resources)?, case.date.or(plan.dates.as_ref().map(|dates| dates.to)));
    let (input, output) = (scratch.path().join("input"), scratch.path().join("output"));
    [&input, &output].into_iter().try_for_each(|dir| fs::create_dir(dir).during("create", dir))?;
    let tables = tables(&plan, case, date, scratch.path())?;

    // From there, `file_path()` and messages give the names that the test gave.
    let here = std::env::current_dir().ok();
    std::env::set_current_dir(&input).during("enter", &input)?;
    let report = write(Path::new(""), &case.input).and_then(|files| {
        engine::run(&Task { plan: &plan, date, files, tables, progress: Default::default() }, &output, resources)
    });
    here.map_or(Ok(()), |here| std::env::set_current_dir(&here).during("enter", &here))?;
    report.and_then(|report| Ok((text_of(&output, &report)?, report)))
}

/// A table that the case does not stand in for is the job's own.
fn tables(plan: &Plan, case: &TestCase, date: Option<Date>, scratch: &Path) -> Result<Vec<Vec<InputFile>>> {
    let each = plan.lookups.iter().enumerate().map(|(number, lookup)| {
        match case.lookups.iter().find(|(name, _)| *name == lookup.name) {
            Some((_, files)) => write(&scratch.join(format!("lookup-{number}")), files),
            None => {
                let listing = crate::input::list(&lookup.input.patterns(date.unwrap_or_default())?)?;
                listing.missing().map_or(Ok(listing.files), Err)
            }
        }
    });
    each.collect()
}

fn write(dir: &Path, files: &Files) -> Result<Vec<InputFile>> {
    let mut files: Vec<_> = files.iter().collect();
    files.sort();
    let write = |(name, text): &(String, String)| {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(dir)).during("write", &path)?;
        // The text is UTF-8 whatever the job's encoding, and a byte-order mark wins over that.
        fs::write(&path, format!("\u{feff}{}", text.trim_start_matches('\u{feff}'))).during("write", &path)?;
        Ok(InputFile::new(path.clone(), &fs::metadata(&path).during("read", &path)?))
    };
    files.into_iter().map(write).collect()
}
