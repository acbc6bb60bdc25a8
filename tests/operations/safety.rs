//! What a run refuses to touch.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{SUM, job, names, read, text};
use crate::support::Sandbox;

#[test]
fn input_that_could_be_the_output_is_refused_before_anything_is_written() {
    let links = [("in/up", ".."), ("in/later", "../out"), ("in/part", "../out/part-r-00000")];
    for (link, target) in links {
        let sandbox = Sandbox::with_job(SUM, &["k,1\n"]);
        symlink(target, sandbox.path(link)).unwrap();
        sandbox.mrrun(&["job.toml"]).exits(2).says(&["could match this output"]);
        assert_eq!(names(&sandbox, "."), ["in", "job.toml"]);
    }
    for glob in [".", "**", "*", "o?t/*", "**/part-*", "out/_rejected.jsonl", "{in,out}", "*/../out", "in/../out"] {
        let sandbox = Sandbox::with_job(SUM, &["k,1\n"]);
        sandbox.write("job.toml", job("", glob, "out"));
        sandbox.mrrun(&["job.toml", "--force"]).exits(2).says(&["could match this output"]);
    }
}

#[test]
fn a_pattern_that_no_part_can_match_may_span_the_output() {
    let sandbox = Sandbox::with_job(SUM, &["k,1\n"]);
    sandbox.write("job.toml", job("", "**/*.txt", "out"));
    (0..2).for_each(|_| _ = sandbox.mrrun(&["job.toml"]).exits(0));
    assert_eq!(text(&sandbox, "out"), "k\t1\n");
}

#[test]
fn foreign_files_are_never_replaced() {
    for name in ["out/notes", "out/.hidden", "out/deep/part-r-00000", "out/_rejected.jsonl", "out/_report.json"] {
        let sandbox = Sandbox::with_job(SUM, &["k,1\n"]);
        sandbox.mrrun(&["job.toml"]).exits(0);
        sandbox.write(name, "{}");
        for command in [&["job.toml", "--force"], &["check", "job.toml"]] {
            sandbox.mrrun(command).exits(2).says(&["did not write"]);
        }
        assert_eq!(read(&sandbox, name), "{}");
    }
}

#[test]
fn a_link_to_the_output_and_its_privacy_both_last() {
    let sandbox = Sandbox::with_job(SUM, &["k,1\n"]);
    fs::create_dir(sandbox.path("real")).unwrap();
    fs::set_permissions(sandbox.path("real"), Permissions::from_mode(0o700)).unwrap();
    symlink("real", sandbox.path("out")).unwrap();
    sandbox.mrrun(&["job.toml"]).exits(0);
    sandbox.write("in/bad", "k,secret\n");
    sandbox.mrrun(&["job.toml"]).exits(4);
    let mode = |name| fs::metadata(sandbox.path(name)).unwrap().permissions().mode() & 0o777;
    assert!(sandbox.path("out").is_symlink());
    assert_eq!((mode("real"), mode(".real.mrrun-failed")), (0o700, 0o600));
}

#[test]
fn wildcards_match_characters_and_pass_over_hidden_names() {
    let sandbox = Sandbox::new();
    for (name, value) in
        [("aé.log", 1), ("ab.log", 2), ("abc.log", 4), ("_b.log", 8), ("x/y/ab.log", 16), ("a*.log", 32)]
    {
        sandbox.write(&format!("in/{name}"), format!("k,{value}\n"));
    }
    let cases = [
        ("??.log", 35),
        ("a[é-ê].log", 1),
        ("a[!b].log", 33),
        ("**/ab.*", 18),
        ("*b*", 6),
        ("_*", 8),
        ("?\\\\*.log", 32),
    ];
    for (glob, sum) in cases {
        sandbox.write("job.toml", job("", &format!("in/{glob}"), "out"));
        sandbox.mrrun(&["job.toml"]).exits(0);
        assert_eq!(text(&sandbox, "out"), format!("k\t{sum}\n"), "{glob}");
    }
}
