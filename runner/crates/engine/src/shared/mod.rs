//! Runs several requests over one reading of their files.
//!
//! They may be different jobs that read in the same way, periods of one job, or both. Each keeps
//! its own graph, ledger, counters and output, and gets the outcome that it would have alone.

mod branch;
mod consumer;
mod damage;
mod dispatch;
mod groups;
mod route;

use std::collections::VecDeque;
use std::fs;
use std::path::Path;

use mrrun_core::error::{Error, IoContext, Result};
use mrrun_core::work::check_interrupt;

use crate::execution::Loaded;
use crate::{Downstream, Execution, Ledger, RunRequest, Totals};

pub(crate) use branch::{Branch, scan_branches};
pub use damage::{Damage, DamageFinder};
pub use groups::scan_groups;
pub use route::TimeSpan;

/// How a request has fared in a group.
enum Outcome {
    Done(Box<Result<Totals>>),
    /// It was cut short through no fault of its own, and may share a scan again.
    Again,
    /// The scan failed, and only a run of its own tells whether that concerns this request.
    Alone,
}

impl Outcome {
    fn failed(error: Error) -> Self {
        Self::Done(Box::new(Err(error)))
    }
}

/// Runs all requests, and returns their outcomes in the same order. They have the same resources.
pub fn run_all(requests: &[RunRequest]) -> Vec<Result<Totals>> {
    let mut results: Vec<_> = requests.iter().map(|_| Err(Error::Interrupted)).collect();
    let mut groups = VecDeque::from(scan_groups(requests));
    while let Some(group) = groups.pop_front()
        && check_interrupt().is_ok()
    {
        let members: Vec<_> = group.iter().map(|&index| &requests[index]).collect();
        let outcomes = match members[..] {
            [only] => vec![Outcome::Done(Box::new(crate::run(only)))],
            _ => attempt_group(&members),
        };
        let mut again = Vec::new();
        for (index, outcome) in group.into_iter().zip(outcomes) {
            if let Outcome::Done(result) = outcome {
                results[index] = *result;
            } else if let Err(error) = empty_folder(requests[index].dir) {
                results[index] = Err(error);
            } else if let Outcome::Again = outcome {
                again.push(index);
            } else {
                groups.push_back(vec![index]);
            }
        }
        if !again.is_empty() {
            groups.push_back(again);
        }
    }
    results
}

/// Removes what a run that was cut short has written.
pub fn empty_folder(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir).during("list", dir)? {
        let path = entry.during("list", dir)?.path();
        if path.is_dir() {
            fs::remove_dir_all(&path).during("remove", &path)?;
        } else {
            fs::remove_file(&path).during("remove", &path)?;
        }
    }
    Ok(())
}

/// If the headroom runs out, each runs alone, and gets as much as it needs.
fn attempt_group(requests: &[&RunRequest]) -> Vec<Outcome> {
    let listing_bytes = requests.iter().map(|request| request.listing_bytes()).sum();
    let is_repeatable = requests.iter().all(|request| request.is_repeatable());
    let resources = if is_repeatable {
        requests[0].resources.for_first_attempt(listing_bytes)
    } else {
        requests[0].resources.for_single_attempt()
    };
    let requests = requests.iter().map(|it| it.with_resources(&resources));
    let requests: Vec<_> = requests.collect();
    let outcomes = run_group(&Vec::from_iter(&requests));
    let Some(shortage) = resources.headroom.shortage() else {
        return outcomes;
    };
    let after_shortage = |_| {
        if is_repeatable {
            Outcome::Alone
        } else {
            Outcome::failed(shortage.into())
        }
    };
    outcomes.into_iter().map(after_shortage).collect()
}

/// At least one of the outcomes is not `Again`.
fn run_group(requests: &[&RunRequest]) -> Vec<Outcome> {
    let mut outcomes: Vec<_> = requests.iter().map(|_| Outcome::Again).collect();
    let mut runs = Vec::new();
    let mut places = Vec::new();
    let mut table_bytes = 0;
    for (place, request) in requests.iter().enumerate() {
        // The next one's tables may take half of the memory.
        if table_bytes > request.resources.memory / 8 {
            break;
        }
        match Loaded::new(request) {
            Ok(mut run) if !run.disk_tables.tables.is_empty() => {
                // A large join reads all its input before it takes any, so it cannot keep in step.
                run.table_bytes += table_bytes;
                outcomes[place] = Execution::with_all(&[run], |only| Ok(execute(only).remove(0)))
                    .unwrap_or_else(Outcome::failed);
            }
            Ok(run) => {
                table_bytes += run.table_bytes;
                runs.push(run);
                places.push(place);
            }
            Err(error) => outcomes[place] = Outcome::failed(error),
        }
    }
    if runs.is_empty() {
        return outcomes;
    }
    let finished = Execution::with_all(&runs, |executions| Ok(execute(executions)))
        .unwrap_or_else(|_| runs.iter().map(|_| Outcome::Alone).collect());
    for (place, outcome) in places.into_iter().zip(finished) {
        outcomes[place] = outcome;
    }
    outcomes
}

/// One request on its way through the scans.
struct Member<'m, 'e> {
    execution: &'m Execution<'e>,
    ledger: Ledger<'static>,
    /// The first source of its next scan.
    next_source: u32,
    /// Set if it has dropped out.
    outcome: Option<Outcome>,
}

fn execute(executions: &[Execution]) -> Vec<Outcome> {
    let mut members = Vec::new();
    for execution in executions {
        members.push(Member {
            execution,
            ledger: execution.new_ledger(),
            next_source: 0,
            outcome: None,
        });
    }
    // The first scans of all members, then the second ones, and so on.
    for round in 0.. {
        let mut readers: Vec<_> = members.iter_mut().collect();
        readers.retain(|member| {
            member.outcome.is_none() && member.execution.context.request.reading(round).is_some()
        });
        if readers.is_empty() {
            break;
        }
        let requests = readers.iter().map(|it| it.execution.context.request);
        let groups = groups::by_reading(requests, round);
        let mut readers: Vec<_> = readers.into_iter().map(Some).collect();
        for group in groups {
            let sharers = group.into_iter().filter_map(|index| readers[index].take());
            scan_together(sharers.collect(), round);
        }
    }
    let finish = |member: Member| match member.outcome {
        Some(outcome) => outcome,
        None => Outcome::Done(Box::new(member.execution.finish(member.ledger))),
    };
    members.into_iter().map(finish).collect()
}

fn scan_together(mut members: Vec<&mut Member>, round: usize) {
    let mut branches = Vec::new();
    for member in &members {
        let execution = member.execution;
        let reading = execution.context.request.reading(round);
        let pipeline = reading.expect("it has such a scan").pipeline;
        let sink = execution.open_sink(pipeline);
        let downstream = Downstream::new(execution.context, &pipeline.operators, sink);
        let downstream = downstream.starting_at(member.next_source);
        branches.push(Branch::new(pipeline, downstream));
    }
    let ledgers = members.iter_mut().map(|member| &mut member.ledger);
    let scan_error = scan_branches(&branches, ledgers.collect()).err();

    // A file that cannot be read is the concern of those who list it.
    let bad_file = match &scan_error {
        Some(Error::Damaged { path, problem }) => {
            let mut files = branches.iter().flat_map(|branch| branch.files);
            let file = files.find(|file| file.path == *path);
            file.map(|file| (file, problem))
        }
        _ => None,
    };
    let damage_key = |branch: &Branch| Some(branch.scan.source.sharing()?.damage_key());
    let is_bad_for_all = (branches.iter()).all(|it| damage_key(it) == damage_key(&branches[0]));
    for (member, branch) in members.iter_mut().zip(&branches) {
        member.next_source = branch.downstream.next_source();
        if let Some(error) = branch.take_failure() {
            member.outcome = Some(Outcome::failed(error));
        } else if let Some((bad, problem)) = bad_file {
            let own = branch.files.iter().find(|it| it.identity == bad.identity);
            member.outcome = Some(match own {
                Some(own) if is_bad_for_all => Outcome::failed(Error::Damaged {
                    path: own.path.clone(),
                    problem: problem.clone(),
                }),
                // The trouble may lie in a field that only another one asks for.
                Some(_) => Outcome::Alone,
                None => Outcome::Again,
            });
        } else if scan_error.is_some() {
            member.outcome = Some(Outcome::Alone);
        }
    }
}
