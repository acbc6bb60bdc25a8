//! Finds the objects in a store that a pattern names.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::InputFile;
use super::pattern::{Pattern, Step, reaches};
use crate::error::Result;
use crate::store::{self, Object, Store};

pub fn list(pattern: &Pattern) -> Result<Vec<InputFile>> {
    let (store, mut found) = (store::of(&pattern.base)?, Vec::new());
    // An object named `day[1].log` is that object, not a pattern.
    if pattern.shown.as_os_str().as_bytes().contains(&b'[') {
        found.extend(store.find(&super::tidy(&pattern.shown))?);
    }
    if found.is_empty() {
        visit(&*store, &pattern.base, &pattern.steps, &mut found)?;
    }
    Ok(store::without_markers(found)?.into_iter().map(InputFile::from).collect())
}

/// Lists one level at a time while the pattern can rule folders out, as a bucket may be huge.
fn visit(store: &dyn Store, path: &Path, steps: &[Step], found: &mut Vec<Object>) -> Result<()> {
    match steps {
        [Step::Name(name), later @ ..] => visit(store, &path.join(name), later, found)?,
        [step @ Step::Wildcard { start, .. }, later @ ..] => {
            let entries = store.list(path, start, false)?;
            let accepts = |path: &Path| step.accepts(path.file_name().unwrap_or_default().as_bytes());
            let is_last = matches!(later, [] | [Step::AnyFolders]);
            found.extend(entries.objects.into_iter().filter(|object| is_last && accepts(&object.path)));
            for folder in entries.folders.iter().filter(|folder| accepts(folder)) {
                visit(store, folder, later, found)?;
            }
        }
        [] | [Step::AnyFolders, ..] => {
            let own = if steps.is_empty() { store.find(path)? } else { None };
            // Hadoop's older clients mark a folder with an empty object of the same name.
            if let Some(object) = own.as_ref().filter(|object| object.size > 0) {
                found.push(object.clone());
                return Ok(());
            }
            let below = store.list(path, "", true)?.objects;
            found.extend(own.filter(|_| below.is_empty()));
            found.extend(below.into_iter().filter(|object| {
                let names = object.path.strip_prefix(path).into_iter().flatten().map(OsStrExt::as_bytes);
                reaches(steps, &Vec::from_iter(names), false)
            }));
        }
    }
    Ok(())
}
