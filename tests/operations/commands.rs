//! The commands and options around a run.

use serde_json::{Value, json};

use super::{SUM, dated, job, names, read, remove, text};
use crate::support::Sandbox;

const FOUR_DAYS: &str = "[dates]\nfrom = 2024-03-04\nto = 2024-03-07";

#[test]
fn test_takes_files_parameters_dates_lookups_and_counters() {
    let sandbox = Sandbox::new();
    let job = r#"
        params = { least = 0 }
        dates = { from = 2024-01-01 }
        input = { glob = "${env.NEVER_SET}/*", encoding = "gbk" }
        lookup = { name = "t", glob = "absent", parser = { kind = "csv" }, key = "id", on = "line" }
        map = { key = ["$date", "file_path()", "t.city"], where = "line > $least" }
        output = { dir = "out", compression = "gzip", min_rows = 100 }
        counter = { name = "dropped", records = "filtered" }
        [[test]]
        name = "everything"
        input = { "b" = "2\n1\n", "a" = "2\n" }
        params = { least = 1 }
        date = 2020-02-29
        lookups = { t = "id,city\n2,北京\n" }
        expect = "2020-02-29\ta\t北京\n2020-02-29\tb\t北京\n"
        counters = { Job.dropped = 1, MAP_INPUT_RECORDS = 3 }
    "#;
    sandbox.write("job.toml", job);
    sandbox
        .mrrun(&["test", "job.toml"])
        .exits(0)
        .says(&["1 test passed"]);
    sandbox.write(
        "job.toml",
        job.replace("\\tb\\t", "\\tc\\t")
            .replace("dropped = 1", "dropped = 2, droped = 0"),
    );
    insta::assert_snapshot!(sandbox.mrrun(&["test", "."]).exits(1).stdout);
    sandbox.write(
        "job.toml",
        job.replace("\"b\" =", "\"../b\" =")
            .replace("least = 1", "most = 1"),
    );
    sandbox
        .mrrun(&["test", "."])
        .exits(2)
        .says(&["../b", "no parameter `most`"]);
    assert_eq!(names(&sandbox, "."), ["job.toml"]);
}

#[test]
fn check_and_preview_write_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        job("", "{in,absent}/*", "out").replace("[map]", "[map]\nwhere = \"k <> 'c'\""),
    );
    sandbox.write("in/a.txt", "b,1\na,2\nb,3\nc,4\nd,\x1b[31m\n");
    let checked = sandbox.mrrun(&["check", "job.toml"]).exits(0).stdout;
    let previewed = sandbox
        .mrrun(&["preview", "job.toml", "--input", "in"])
        .exits(0)
        .stdout;
    insta::assert_snapshot!(format!("{checked}\n{previewed}"));
    assert_eq!(names(&sandbox, "."), ["in", "job.toml"]);
}

#[test]
fn preview_reads_only_the_start() {
    let sandbox = Sandbox::with_job(SUM, &["k,1\n".repeat(200_000) + "late,1\n"]);
    assert!(
        !sandbox
            .mrrun(&["preview", "job.toml"])
            .exits(0)
            .stdout
            .contains("late")
    );
}

#[test]
fn new_writes_a_job_that_runs_on_the_sample() {
    let samples = [
        (
            "Sales\n\nSales \"zone\";n\neast;1,5\neast;2,5\n",
            "east\t2\n",
        ),
        ("1,a\n1,b\n2,c\n", "1\t2\n2\t1\n"),
        (
            "[\n{\"n\": 1, \"a.b\": \"x\"},\n{\"n\": 2, \"a.b\": \"x\"}]",
            "x\t2\n",
        ),
        (
            "{\"not\": \"x\"}\n{\"not\": \"x\"}\n{\"not\": \"y\"}\n{\"cut\n",
            "x\t2\ny\t1\n",
        ),
        (
            "<rss><title>t</title><item><title>a</title></item></rss>",
            "a\t1\n",
        ),
        (
            "192.0.2.1 - - [04/Mar/2024:10:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n",
            "200\t1\n",
        ),
        ("Mar  4 10:00:00 host cron[1]: started\n", "cron\t1\n"),
        (
            "level=info msg=\"a, b\"\nlevel=warn\n",
            "info\t1\nwarn\t1\n",
        ),
        ("art 9\nart  7\n", "art\t2\n"),
        ("one\ntwo words\n", "one\t1\ntwo words\t1\n"),
    ];
    for (sample, rows) in samples {
        let sandbox = Sandbox::new();
        sandbox.write("${odd} [1].txt", sample);
        sandbox
            .mrrun(&["new", "jobs/first", "--from", "${odd} [1].txt"])
            .exits(0);
        sandbox.mrrun(&["jobs/first.toml"]).exits(0);
        assert_eq!(
            text(&sandbox, "jobs/out/first"),
            rows,
            "{}",
            read(&sandbox, "jobs/first.toml")
        );
        sandbox
            .mrrun(&["new", "jobs/first", "--from", "jobs/first.toml"])
            .exits(2)
            .says(&["exists"]);
    }
}

#[test]
fn status_shows_each_date() {
    let sandbox = dated(
        FOUR_DAYS,
        &[
            ("2024-03-04", "k,1\n"),
            ("2024-03-05", "k,1\n"),
            ("2024-03-06", "k,<b>\n"),
        ],
    );
    sandbox.mrrun(&["job.toml"]).exits(4);
    remove(&sandbox, "in/2024-03-05");
    let shown = sandbox.mrrun(&["status", "."]).exits(0).stdout;
    let times = regex::Regex::new(r"\d+\.\d\d +|\d{4}-\S+Z").unwrap();
    let words = |line: &str| {
        times
            .replace_all(line, "T ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            + "\n"
    };
    insta::assert_snapshot!(shown.lines().map(words).collect::<String>());
}

#[test]
fn the_status_page_marks_a_bad_day_and_escapes_data() {
    let head = format!("description = '<i>'\ncounter = {{ name = 'n', by = 'k' }}\n{FOUR_DAYS}")
        .replace("03-07", "03-08");
    let usual = "<script>,1\n".repeat(100);
    let days = [
        ("2024-03-04", &*usual),
        ("2024-03-05", &usual),
        ("2024-03-06", &usual),
        ("2024-03-07", "k,1\n"),
    ];
    let sandbox = dated(&head, &days);
    sandbox.write("in/2024-03-08", "k,\"><img src=x>\n");
    sandbox.mrrun(&["job.toml"]).exits(4);
    sandbox.write("<u>.toml", "<broken>");
    sandbox
        .mrrun(&["status", ".", "--html", "page.html", "--rows", "1"])
        .exits(2);
    let page = read(&sandbox, "page.html");
    for shown in [
        "Records 1, usually 100",
        "n.&lt;script&gt;",
        "&quot;&gt;&lt;img src=x&gt;",
        "&lt;broken&gt;",
    ] {
        assert!(page.contains(shown), "no {shown} in {page}");
    }
    assert!(
        ![
            "<script", "<img", "<i>", "<u>", "<broken", "http:", "https:"
        ]
        .iter()
        .any(|text| page.contains(text))
    );
}

#[test]
fn json_and_metrics_tell_of_every_date() {
    let head = format!("counter = {{ name = 'a\"b' }}\n{FOUR_DAYS}");
    let sandbox = dated(
        &head,
        &[("2024-03-04", "k,1\n"), ("2024-03-05", "k,1\nk,2\n")],
    );
    sandbox
        .mrrun(&["job.toml", "--date", "2024-03-04"])
        .exits(0);
    sandbox.write("broken.toml", "?");
    let ran = sandbox
        .mrrun(&[".", "--json", "--quiet", "--metrics", "m.prom"])
        .exits(2);
    let printed = ran
        .stdout
        .replace("$ROOT/", sandbox.path("").to_str().unwrap());
    let reports: Vec<Value> = printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        reports,
        [
            sandbox.report("out/2024-03-04"),
            sandbox.report("out/2024-03-05")
        ]
    );
    let metrics = read(&sandbox, "m.prom");
    let steady = metrics
        .lines()
        .filter(|line| !line.contains("_seconds") && !line.contains("Map-Reduce"));
    insta::assert_snapshot!(steady.collect::<Vec<_>>().join("\n"));
}

#[test]
fn pipes_join_parts_and_pass_on_rejected_records() {
    let job =
        format!("{SUM}[partition]\ncount = 2\n[bad_records]\nmax = 1\n[output]\nformat = 'csv'\n");
    let sandbox = Sandbox::with_job(&job, &[""; 0]);
    let piped = |input: &str| {
        let ran = sandbox.piped(&["job.toml", "--input", "-", "--output", "-"], input);
        (ran.code, ran.stdout, ran.stderr)
    };
    let (code, rows, messages) = piped("b,1\na,2\nb,x\nb,3\n");
    assert_eq!((code, &*rows), (Some(0), "k,v\na,2\nb,4\n"));
    assert!(
        messages.starts_with(r#"{"file":"-","line":3,"#),
        "{messages}"
    );
    let (code, rows, _) = piped("a,1\na,x\na,y\n");
    assert_eq!((code, &*rows), (Some(4), ""));
    assert_eq!(names(&sandbox, "."), ["job.toml"]);
}

#[test]
fn the_schema_knows_each_parsers_keys() {
    let schema: Value =
        serde_json::from_str(&Sandbox::new().mrrun(&["schema"]).exits(0).stdout).unwrap();
    assert_eq!(
        schema["else"]["required"],
        json!(["input", "map", "output"])
    );
    assert_eq!(
        schema["properties"]["dates"]["properties"]["every"]["enum"],
        json!(["hour", "day", "week", "month"])
    );
    assert_eq!(schema["properties"]["output"]["required"], json!([]));
    let rules = schema["definitions"]["parser"]["allOf"].as_array().unwrap();
    let csv = rules
        .iter()
        .find(|rule| rule["if"]["properties"]["kind"]["const"] == "csv")
        .unwrap();
    assert_eq!(csv["then"]["properties"]["header"]["type"], "boolean");
    assert_eq!(csv["then"]["additionalProperties"], false);
}

#[test]
fn completions_and_man_pages_cover_the_options() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        sandbox
            .mrrun(&["completions", shell])
            .exits(0)
            .says(&["allow-shrink", "preview"]);
    }
    sandbox
        .mrrun(&["man"])
        .exits(0)
        .says(&[".TH mrrun 1", "allow\\-shrink", "Another run holds"]);
    sandbox.mrrun(&["man", "--into", "man1"]).exits(0);
    assert!(read(&sandbox, "man1/mrrun-status.1").contains("html"));
}

#[test]
fn no_command_minds_a_reader_that_has_gone() {
    let sandbox = Sandbox::with_job(SUM, &["k,1\n"]);
    let commands = [
        "job.toml --quiet --output -",
        "job.toml --quiet --json",
        "job.toml --quiet --metrics /dev/stdout",
        "check job.toml",
        "preview job.toml",
        "test job.toml",
        "status job.toml",
        "status job.toml --html /dev/stdout",
        "plugin list",
        "functions",
        "schema",
        "completions",
        "man",
        "--help",
    ];
    for line in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox
            .command(&Vec::from_iter(line.split(' ')))
            .stdout(writer)
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{line}");
        assert_eq!(output.status.code(), Some(0), "{line}");
    }
}

#[test]
fn no_escape_code_reaches_the_terminal() {
    let sandbox = Sandbox::new();
    let odd = "\x1b[2J\u{9b}\r\u{202e}";
    let test = "[[test]]\nname = \"\\u001b\"\ninput = \"\\u001b,1\"\nexpect = ''";
    sandbox.write(&format!("{odd}.toml"), job("", "in/*", "out") + test);
    sandbox.write(&format!("in/{odd}"), format!("{odd},1\n"));
    let option = format!("--{odd}");
    let commands: [&[&str]; 7] = [
        &["."],
        &[".", "--json"],
        &["check", "."],
        &["preview", "."],
        &["status", "."],
        &["test", "."],
        &[&option],
    ];
    for fault in [
        None,
        Some("in/bad"),
        Some("out/foreign"),
        Some("broken.toml"),
    ] {
        if let Some(name) = fault {
            sandbox.write(
                &name
                    .replacen("b", &format!("b{odd}"), 1)
                    .replace("foreign", odd),
                odd,
            );
        }
        for command in commands {
            let ran = sandbox.mrrun(command);
            let shown = ran.stdout + &ran.stderr;
            assert!(
                !shown.is_empty() && !shown.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']),
                "{shown:?}"
            );
        }
    }
}

#[test]
fn two_metrics_files_share_no_series() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "k,1\n");
    let mut series = std::collections::HashSet::new();
    for name in ["a", "b"] {
        sandbox.write(&format!("{name}.toml"), job("", "in", name));
        sandbox
            .mrrun(&[
                &format!("{name}.toml"),
                "--metrics",
                &format!("{name}.prom"),
            ])
            .exits(0);
        for line in read(&sandbox, &format!("{name}.prom"))
            .lines()
            .filter(|line| !line.starts_with('#'))
        {
            assert!(
                series.insert(line.rsplit_once(' ').unwrap().0.to_string()),
                "{line}"
            );
        }
    }
    assert!(series.contains("mrrun_exit_code{file=\"a.prom\"}"));
}
