//! The promise of `docs/hdfs.md`.

use std::io::Write;
use std::process::{Child, Stdio};

use hdfs_native::acl::AclEntry;

use super::DISTINCT;
use super::folder::Folder;
use super::relay::{self, Relay};
use crate::store::bucket::ran;

const OLD: &str = "a\nb\nc\n";
const NEW: &str = "x\ny\nz\n";
/// Each waits a second for the lock of a killed run.
const KILLED_AT_ONCE: usize = 6;

fn start_through(relay: &Relay, folder: &Folder) -> Child {
    let mut command = folder.publish_command(&relay.address, NEW);
    command.spawn().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Left {
    Old,
    Nothing,
    New,
}

/// `None` if the run has fewer steps.
fn kill_before(step: usize) -> Option<Left> {
    let folder = Folder::with_output(DISTINCT, OLD);
    let mut steps = 0..;
    let relay = relay::start(move |_, _| steps.next() == Some(step));
    let mut child = start_through(&relay, &folder);
    if relay.held.recv().is_err() {
        ran(child.wait_with_output()).exits(0);
        return None;
    }
    child.kill().unwrap();
    child.wait().unwrap();
    drop(relay);

    let left = if !folder.names().contains(&"out".into()) {
        let pattern = folder.url("o*/part-*");
        folder
            .mrrun(&["job.toml", "--input", &pattern])
            .exits(3)
            .says(&["is being replaced"]);
        Left::Nothing
    } else if folder.lines("out") == ["a", "b", "c"] {
        Left::Old
    } else {
        assert_eq!(folder.lines("out"), ["x", "y", "z"], "step {step}");
        Left::New
    };

    // A run that publishes nothing itself shows what it has recovered.
    folder.publish("").says(&["no good record"]);
    let expected = if left == Left::Old { OLD } else { NEW };
    assert_eq!(folder.lines("out"), Vec::from_iter(expected.lines()));
    folder.publish("last\n").exits(0);
    assert_eq!(folder.lines("out"), ["last"]);
    assert_eq!(folder.names(), ["out"], "step {step}");
    Some(left)
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_run_killed_at_any_step_loses_nothing() {
    let mut outcomes = Vec::new();
    while !outcomes.contains(&None) {
        let steps = outcomes.len()..outcomes.len() + KILLED_AT_ONCE;
        std::thread::scope(|scope| {
            let runs = Vec::from_iter(steps.map(|step| scope.spawn(move || kill_before(step))));
            outcomes.extend(runs.into_iter().map(|run| run.join().unwrap()));
        });
    }
    let mut states = Vec::from_iter(outcomes.into_iter().flatten());
    states.dedup();
    assert_eq!(states, [Left::Old, Left::Nothing, Left::New]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_stalled_run_cannot_touch_the_output_of_the_one_that_took_over() {
    for source in ["/old", "/stage/new"] {
        let folder = Folder::with_output(DISTINCT, OLD);
        let relay = relay::start(move |call, text| call == "rename2" && text.contains(source));
        let stalled = start_through(&relay, &folder);
        relay.held.recv().unwrap();
        folder.publish("later\n").exits(0);
        relay.resume.send(()).unwrap();
        ran(stalled.wait_with_output())
            .exits(1)
            .says(&["another one took its output over"]);
        assert_eq!(folder.lines("out"), ["later"]);
        assert_eq!(folder.names(), ["out"]);
    }
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_living_run_keeps_others_out() {
    let folder = Folder::with_output(DISTINCT, OLD);
    let relay = relay::start(|call, text| call == "mkdirs" && text.contains("/stage"));
    let output = folder.url_at(&relay.address, "out");
    let mut command = folder.command(&["job.toml", "--input", "-", "--output", &output]);
    command.env("MRRUN_LEASE_SECONDS", "20");
    let mut first = command.stdin(Stdio::piped()).spawn().unwrap();
    relay.held.recv().unwrap();
    relay.resume.send(()).unwrap();
    folder.publish(NEW).exits(5).says(&["another run holds"]);
    first.stdin.take().unwrap().write_all(b"first\n").unwrap();
    ran(first.wait_with_output()).exits(0);
    assert_eq!(folder.lines("out"), ["first"]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn nothing_foreign_is_replaced() {
    let folder = Folder::with_output(DISTINCT, OLD);
    folder.put("out/notes.txt", "keep");
    folder.publish(NEW).exits(2).says(&["notes.txt"]);
    assert_eq!(folder.files("out")["notes.txt"], b"keep");

    folder.put("file", "");
    folder
        .mrrun(&["job.toml", "--output", &folder.url("file")])
        .exits(2)
        .says(&["this is a file"]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_private_output_stays_private() {
    let folder = Folder::with_output(DISTINCT, OLD);
    let client = &folder.client;
    let guest = AclEntry::new("user", "access", "r-x", Some("guest".into()));
    client.set_permission(&folder.path("out"), 0o700).unwrap();
    client
        .modify_acl_entries(&folder.path("out"), vec![guest])
        .unwrap();
    let part = folder.path("out/part-r-00001");
    client.set_permission(&part, 0o640).unwrap();
    // The job's user is no member, so cannot keep this group.
    client.set_owner(&part, None, Some("finance")).unwrap();
    let before = client.get_acl_status(&folder.path("out")).unwrap();

    folder.sandbox.job(&DISTINCT.replace("= 2", "= 3"));
    folder.publish(NEW).exits(0);
    let after = client.get_acl_status(&folder.path("out")).unwrap();
    assert_eq!(after.entries, before.entries);
    let mode = |name: &str| client.get_file_info(&folder.path(name)).unwrap().permission & 0o777;
    assert_eq!(mode("out"), 0o750);
    assert_eq!(mode("out/part-r-00000"), 0o644);
    assert_eq!(mode("out/part-r-00001"), 0o600);
    assert_eq!(mode("out/part-r-00002"), 0o600);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_new_date_is_as_private_as_the_last() {
    let folder = Folder::new();
    folder.sandbox.write("in/0.txt", OLD);
    let run = |to: &str| {
        let dates = format!("[dates]\nfrom = 2024-03-01\nto = {to}\n");
        folder.sandbox.job(&(dates + DISTINCT));
        let output = folder.url("out/${date}");
        folder.mrrun(&["job.toml", "--output", &output]).exits(0);
    };
    run("2024-03-01");
    let first = folder.path("out/2024-03-01");
    folder.client.set_permission(&first, 0o700).unwrap();
    run("2024-03-02");
    let second = folder.client.get_file_info(&folder.path("out/2024-03-02"));
    assert_eq!(second.unwrap().permission & 0o777, 0o700);
}
