//! Each fault gives one message, with the file and the cause.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use super::folder::{BLOCK_BYTES, Folder, command, variable};
use super::{DISTINCT, site};
use crate::store::bucket::ran;
use crate::support::{Ran, Sandbox};

#[track_caller]
fn fails_once(ran: Ran, texts: &[&str]) {
    let ran = ran.exits(1).says(texts);
    let cause = texts.last().unwrap();
    assert_eq!(ran.stderr.matches(cause).count(), 1, "{}", ran.stderr);
    assert!(!ran.stderr.contains("org.apache"), "{}", ran.stderr);
}

#[test]
fn a_bad_url_is_refused_before_any_connection() {
    let sandbox = Sandbox::with_job(DISTINCT, &["a\n"]);
    for (output, problem) in [
        ("hdfs:///out", "HADOOP_CONF_DIR"),
        (
            "hdfs://me:hush@127.0.0.1:1/out",
            "no wildcard, user or password",
        ),
        ("hdfs://127.0.0.1:port/out", "a host and port"),
        ("hdfs://127.0.0.1:1/a/../out", "`..`"),
        ("hdfs://127.0.0.1:1/", "cannot be replaced"),
    ] {
        let ran = ran(command(&sandbox, &["job.toml", "--output", output]).output());
        assert!(!ran.exits(2).says(&[problem]).stderr.contains("hush"));
    }
}

#[test]
fn a_name_node_that_is_down_or_silent_is_given_up() {
    let sandbox = Sandbox::with_job(DISTINCT, &["a\n"]);
    let settings = [
        ("dfs.client.failover.sleep.max.millis", "1"),
        ("ipc.client.rpc-timeout.ms", "100"),
    ];
    sandbox.write("conf/core-site.xml", site(&settings));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let down = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    for address in [silent.local_addr(), down] {
        let url = format!("hdfs://{}/data", address.unwrap());
        for option in ["--input", "--output"] {
            let mut command = command(&sandbox, &["job.toml", option, &url]);
            let ran = ran(command.env("HADOOP_CONF_DIR", "conf").output());
            fails_once(ran, &[&url, "the NameNode cannot be reached"]);
        }
    }
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn refused_rights_name_the_user() {
    let folder = Folder::with_output(DISTINCT, "a\n");
    folder.put("theirs/secret", "a\n");
    let client = &folder.client;
    client
        .set_permission(&folder.path("theirs/secret"), 0o600)
        .unwrap();
    let denied = "Permission denied: user=etl";
    for (option, name) in [("--input", "theirs/secret"), ("--output", "theirs/out")] {
        let url = folder.url(name);
        fails_once(folder.mrrun(&["job.toml", option, &url]), &[&url, denied]);
    }

    client.set_permission(&folder.path("out"), 0o555).unwrap();
    fails_once(folder.publish("b\n"), &[&folder.url("out"), denied]);
    assert_eq!(folder.lines("out"), ["a"]);
}

/// Calls `harm` for each of the DataNode's files that starts with `mark`.
fn harm_blocks(folder: &Path, mark: &str, harm: fn(&Path)) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            harm_blocks(&path, mark, harm);
        } else if fs::read(&path).is_ok_and(|content| content.starts_with(mark.as_bytes())) {
            harm(&path);
        }
    }
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_missing_or_damaged_block_fails_the_run() {
    let harms: [fn(&Path); 2] = [
        |block| fs::remove_file(block).unwrap(),
        |block| fs::write(block, fs::read(block).unwrap().to_ascii_uppercase()).unwrap(),
    ];
    for harm in harms {
        let folder = Folder::new();
        folder.sandbox.job(DISTINCT);
        let url = folder.url("in");
        // The mark starts the second block.
        folder.put("in", "1234567\n".repeat(BLOCK_BYTES / 8) + &url);
        let blocks = variable("MRRUN_TEST_HDFS") + "/data/dfs/data";
        harm_blocks(blocks.as_ref(), &url, harm);
        let ran = folder.mrrun(&["job.toml", "--input", &url]);
        fails_once(ran, &[&url, "a block is missing or damaged"]);
        assert!(!folder.sandbox.path("out").exists());
    }
}

/// Runs alone, as it stops every write to the cluster.
#[test]
#[ignore = "needs scripts/test-cluster"]
fn safe_mode_keeps_the_old_output() {
    let folder = Folder::with_output(DISTINCT, "a\n");
    let safe_mode = |action: &str| {
        let mut admin = Command::new(variable("MRRUN_TEST_HDFS") + "/dfsadmin");
        ran(admin.args(["-safemode", action]).output()).exits(0);
    };
    safe_mode("enter");
    let refused = folder.publish("b\n");
    safe_mode("leave");
    fails_once(
        refused,
        &[&folder.url("out"), "the NameNode is in safe mode"],
    );
    assert_eq!(folder.lines("out"), ["a"]);
}
