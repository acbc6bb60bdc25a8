//! `mrrun test`.

use std::path::{Path, PathBuf};

use similar::TextDiff;

use super::summary::counted;
use super::{Failures, print};
use crate::engine::Resources;
use crate::job::did_you_mean;
use crate::output::report::Counters;
use crate::plan::{Overrides, Plan, TestCase};
use crate::schedule::{job_files, scratch};

const FAILED: u8 = 1;

pub fn run(paths: &[PathBuf], quiet: bool) -> u8 {
    let (mut failures, mut passed, mut failed) = (Failures::default(), 0, 0);
    let overrides = Overrides { is_test: true, ..Overrides::default() };
    for path in failures.unless_failed("test", job_files(paths)).unwrap_or_default() {
        let Some(plan) = failures.unless_failed(&path.display().to_string(), Plan::load(&path, &overrides)) else {
            continue;
        };
        if plan.tests.is_empty() && !quiet {
            let _ = print(&format!("none  {}: it has no [[test]]\n", plan.name));
        }
        for case in plan.tests.iter().take_while(|_| crate::work::check_interrupt().is_ok()) {
            let problems = problems(&path, case, &overrides);
            if !problems.is_empty() {
                failed += 1;
                let _ = print(&format!("FAIL  {}: {}\n{problems}", plan.name, case.name));
                failures.add(FAILED);
            } else {
                passed += 1;
                if !quiet {
                    let _ = print(&format!("ok    {}: {}\n", plan.name, case.name));
                }
            }
        }
    }
    if !quiet || failed > 0 {
        let _ = print(&format!("{} passed, {failed} failed\n", counted(passed, "test")));
    }
    failures.exit_code()
}

/// Empty if the case passes.
fn problems(path: &Path, case: &TestCase, overrides: &Overrides) -> String {
    let overrides = Overrides { parameters: case.parameters.clone(), ..overrides.clone() };
    match Plan::load(path, &overrides).and_then(|plan| scratch::run_test(plan, case, &Resources::default())) {
        Ok((text, report)) => {
            let wrong = case.counters.iter().filter_map(|(name, wanted)| wrong_counter(&report.counters, name, wanted));
            difference(&case.expect, &text) + &wrong.collect::<String>()
        }
        Err(error) => format!("{error}\n"),
    }
}

fn difference(expected: &str, actual: &str) -> String {
    // Every row ends in a line break, which is easy to leave off a one-line string.
    if actual == expected || actual.strip_suffix('\n') == Some(expected) {
        return String::new();
    }
    let visible = |text: &str| text.replace('\t', "→").replace('\r', "␍");
    visible(&TextDiff::from_lines(expected, actual).unified_diff().header("expected", "actual").to_string())
}

fn wrong_counter(counters: &Counters, name: &str, wanted: &str) -> Option<String> {
    let all = || counters.iter().flat_map(|(group, each)| each.iter().map(move |(name, count)| (group, name, count)));
    let exact = all().find(|(group, each, _)| format!("{group}.{each}") == name);
    let found: Vec<_> = exact.map_or_else(|| all().filter(|(_, each, _)| *each == name).collect(), |one| vec![one]);
    let number = |text: &str| crate::value::NumberMarks::default().parse(text.as_bytes()).ok();
    match found[..] {
        [(.., count)] if number(&count.to_string()) == number(wanted) => None,
        [(.., count)] => Some(format!("counter {name}: expected {wanted}, got {count}\n")),
        [] => {
            let known = all().flat_map(|(group, each, _)| [each.clone(), format!("{group}.{each}")]);
            Some(format!("counter {name}: the run has none of that name{}\n", did_you_mean(name, known)))
        }
        _ => Some(format!("counter {name}: several groups have one; write it as group.name\n")),
    }
}
