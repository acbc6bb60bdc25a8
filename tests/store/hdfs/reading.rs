//! Patterns, ranges, dates and chains.

use std::fs;

use super::DISTINCT;
use super::folder::{Folder, name_node};
use crate::store::bucket::ran;
use crate::support::project;

#[test]
#[ignore = "needs scripts/test-cluster"]
fn patterns_pass_over_what_is_hidden_unfinished_or_not_asked_for() {
    let folder = Folder::new();
    folder.sandbox.job(DISTINCT);
    for name in ["a.log", "b c%20.txt", "deep/er/d.log", "_temporary/e.log"] {
        folder.put(&format!("in/{name}"), name);
    }
    folder.put("in/f.log._COPYING_", "half");
    folder.put("in/empty.log", "");
    let private = folder.path("in/_temporary");
    folder.client.set_permission(&private, 0o700).unwrap();

    for (pattern, expected) in [
        ("in", &["a.log", "b c%20.txt", "deep/er/d.log"][..]),
        ("in/*.log*", &["a.log"]),
        ("in/**/*.log", &["a.log", "deep/er/d.log"]),
        ("i*/{a.log,deep/er}", &["a.log", "deep/er/d.log"]),
    ] {
        let path = folder.path(pattern);
        for start in [&format!("hdfs://{}", name_node()), "hdfs://", "hdfs:"] {
            let input = format!("{start}{path}");
            let ran = folder.mrrun(&["job.toml", "--input", &input, "--output", "-"]);
            let ran = ran.exits(0);
            let mut lines = Vec::from_iter(ran.stdout.lines());
            lines.sort();
            assert_eq!(lines, expected, "{input}");
        }
    }
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn files_of_many_blocks_are_read_and_written_whole() {
    let folder = Folder::new();
    folder.sandbox.job("[map]\nkey = 'line'");
    let text = String::from_iter((0..500_000).map(|number| format!("line number {number}\n")));
    folder.publish(&text).exits(0);
    assert!(folder.files("out")["part-m-00000"] == text.as_bytes());
    let input = folder.url("out/part-m-00000");
    let paths = ["--input", &input, "--output", &folder.url("copy")];
    folder
        .mrrun(&[&["job.toml", "--threads", "3"], &paths[..]].concat())
        .exits(0);
    assert!(folder.files("copy")["part-m-00000"] == text.as_bytes());
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_chain_of_dates_follows_late_input_through_a_name_service() {
    let folder = Folder::new();
    let url = |name: &str| format!("hdfs://main{}", folder.path(name));
    let dates = "[dates]\nfrom = 2024-03-01\nto = 2024-03-02\n";
    let job = |input: String, output: &str| {
        let dir = url(output);
        format!("{dates}[input]\n{input}\n{DISTINCT}[output]\ndir = '{dir}/${{date}}'\n")
    };
    let glob = format!("glob = '{}'", url("in/${date}.*"));
    folder.sandbox.write("first.toml", job(glob, "first"));
    let chained = job("job = 'first.toml'".into(), "second");
    folder.sandbox.write("second.toml", chained);
    // The first NameNode is down: nothing listens on a port that was just given back.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let down = listener.local_addr().unwrap().to_string();
    drop(listener);
    let site = super::site(&[
        ("dfs.ha.namenodes.main", "a,b"),
        ("dfs.namenode.rpc-address.main.a", &down),
        ("dfs.namenode.rpc-address.main.b", &name_node()),
    ]);
    folder.sandbox.write("conf/hdfs-site.xml", site);
    let mrrun = |arguments: &[&str]| {
        let mut command = folder.command(arguments);
        ran(command.env("HADOOP_CONF_DIR", "conf").output())
    };

    folder.put("in/2024-03-01.a", "a\n");
    folder.put("in/2024-03-02.a", "b\n");
    mrrun(&["first.toml", "second.toml"]).exits(0);
    mrrun(&["status", "second.toml"]).says(&["up to date"]);
    folder.put("in/2024-03-01.late", "late\n");
    mrrun(&["first.toml", "second.toml"]).exits(0);
    assert_eq!(folder.lines("second/2024-03-01"), ["a", "late"]);
    assert_eq!(folder.lines("second/2024-03-02"), ["b"]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn two_spellings_of_one_folder_are_seen_to_overlap() {
    let folder = Folder::new();
    folder.sandbox.job(DISTINCT);
    let input = format!("hdfs://{}", folder.path("out/*"));
    folder
        .mrrun(&[
            "job.toml",
            "--input",
            &input,
            "--output",
            &folder.url("out"),
        ])
        .exits(2)
        .says(&["could match this output"]);
}

/// As `docs/hadoop.md` shows it.
#[test]
#[ignore = "needs scripts/test-cluster"]
fn the_set_top_box_job_runs_from_hdfs_to_hdfs() {
    let folder = Folder::new();
    let job = project().join("jobs.d/stb.toml").display().to_string();
    let days = Vec::from_iter((17..=23).map(|day| format!("201209{day}")));
    for day in &days {
        let sample = project().join(format!("examples/data/stb/{day}.txt"));
        folder.put(&format!("tvdata/{day}.txt"), fs::read(sample).unwrap());
    }
    let input = format!("hdfs://{}", folder.path("tvdata/${date:%Y%m%d}.txt"));
    let output = format!("hdfs://{}", folder.path("out/${date:%Y%m%d}"));
    let on_hdfs = [&job, "--input", &input, "--output", &output];
    folder.mrrun(&on_hdfs).exits(0);
    let on_disk = [&job, "--output", "disk/${date:%Y%m%d}"];
    folder.mrrun(&on_disk).exits(0);
    folder.fetch("out");
    for day in &days {
        let parts = |dir: &str| folder.sandbox.stored_parts(&format!("{dir}/{day}"));
        assert_eq!(parts("out"), parts("disk"));
    }
}
