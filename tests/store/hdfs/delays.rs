//! A NameNode that asks for a call to be made again later.

use std::collections::HashSet;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::folder::{BLOCK_BYTES, Folder};
use super::relay::{self, Verdict};
use crate::store::bucket::ran;

const RETRIABLE: &str = "org.apache.hadoop.ipc.RetriableException";
const BUSY: Verdict = Verdict::Refuse(RETRIABLE, "Server too busy");
const NOT_REPLICATED: Verdict = Verdict::Refuse(
    "org.apache.hadoop.hdfs.server.namenode.NotReplicatedYetException",
    "Not replicated yet",
);
const COPY: &str = "[map]\nkey = 'line'";
const PART: &str = "part-m-00000";

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_write_slows_down_for_blocks_that_are_reported_late() {
    // Longer than the first pause, so that only a longer one helps.
    const LAG: Duration = Duration::from_millis(600);
    let folder = Folder::with_output(COPY, "old\n");
    let (note, refusals) = channel();
    let mut has_refused = false;
    let mut blocks: Vec<Instant> = Vec::new();
    let relay = relay::serve(move |call, text| {
        match call {
            "create" if text.contains(PART) => blocks.clear(),
            "addBlock" if text.contains(PART) => {
                // The last block was asked for when the one before it had just been written.
                if let [.., _, last] = blocks[..]
                    && (last.elapsed() < LAG || !has_refused)
                {
                    has_refused = true;
                    note.send(()).unwrap();
                    return NOT_REPLICATED;
                }
                blocks.push(Instant::now());
            }
            _ => {}
        }
        Verdict::Pass
    });
    let lines = 0..BLOCK_BYTES * 7 / 2 / 10;
    let text = String::from_iter(lines.map(|number| format!("{number:09}\n")));
    ran(folder.publish_command(&relay, &text).output()).exits(0);
    assert!((1..=2).contains(&refusals.try_iter().count()));
    assert!(folder.files("out")[PART] == text.as_bytes());
    assert_eq!(folder.names(), ["out"]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn each_kind_of_call_that_is_put_off_is_made_again() {
    let folder = Folder::with_output(COPY, "old\n");
    let (note, refusals) = channel();
    let mut seen = HashSet::new();
    let relay = relay::serve(move |call, _| {
        // The library takes a refusal of this one for a DataNode's failure.
        if call == "getServerDefaults" || !seen.insert(call.to_string()) {
            return Verdict::Pass;
        }
        note.send(call.to_string()).unwrap();
        BUSY
    });
    ran(folder.publish_command(&relay, "new\n").output()).exits(0);
    let refused = Vec::from_iter(refusals.try_iter());
    for call in ["getListing", "create", "addBlock", "complete", "rename2"] {
        assert!(refused.contains(&call.into()), "{call} in {refused:?}");
    }
    assert_eq!(folder.lines("out"), ["new"]);
    assert_eq!(folder.names(), ["out"]);
}

/// The old output stands after `refused_call` has been refused each time.
fn assert_gives_up(refused_call: &'static str, verdict: Verdict, tries: usize, message: &str) {
    let folder = Folder::with_output(COPY, "old\n");
    let (note, refusals) = channel();
    let relay = relay::serve(move |call, text| {
        if call != refused_call || !text.contains(PART) {
            return Verdict::Pass;
        }
        note.send(()).unwrap();
        verdict
    });
    ran(folder.publish_command(&relay, "new\n").output())
        .exits(1)
        .says(&[PART, message]);
    assert_eq!(refusals.try_iter().count(), tries);
    assert_eq!(folder.lines("out"), ["old"]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn blocks_that_are_never_reported_are_given_up() {
    assert_gives_up("addBlock", NOT_REPLICATED, 6, "too slow to report");
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_name_node_that_stays_busy_is_given_up() {
    assert_gives_up("create", BUSY, 6, "the NameNode is busy (Server too busy)");
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_wrapped_refusal_to_write_is_not_waited_out() {
    let cause = "org.apache.hadoop.hdfs.server.namenode.SafeModeException: Cannot create file";
    let verdict = Verdict::Refuse(RETRIABLE, cause);
    assert_gives_up("create", verdict, 1, "the NameNode is in safe mode");
}
