//! Damaged files are all named, or left out whole.

use std::io::Write;

use super::{dated, remove, text, version};
use crate::support::Sandbox;

const COUNT: &str = "[map]\nkey = \"line + 0\"\n[reduce]\nkind = \"count\"\n\
                     [[counter]]\nname = \"rows\"\n[bad_records]\n";

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// All of the text comes out before the checksum gives the file away.
fn with_wrong_checksum(text: &str) -> Vec<u8> {
    let mut bytes = gzip(text);
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    bytes
}

/// Files 1 and 3 are damaged. The first has more than is read at once, and bad records too.
fn two_damaged(allowance: &str) -> Sandbox {
    let long = with_wrong_checksum(&format!("7\nx\nx\n{}\n7\n", " ".repeat(70_000)));
    let cut_off = gzip("8\n9\n")[..14].to_vec();
    let inputs = [gzip("1\n"), long, "1\nbad\n".into(), cut_off];
    Sandbox::with_job(&format!("{COUNT}{allowance}"), &inputs)
}

#[test]
fn one_run_names_every_damaged_file() {
    let ran = two_damaged("max = 9").fails(1);
    ran.says(&["in/1.txt: the gzip", "in/3.txt: the gzip", "max_files = 2"]);
    let ran = two_damaged("max_files = 1").fails(1);
    ran.says(&[
        "in/1.txt",
        "in/3.txt",
        "2 files are damaged, and the job allows 1",
    ]);
}

#[test]
fn nothing_remains_of_a_file_that_is_left_out() {
    let sandbox = two_damaged("max = 1\nmax_files = 2");
    let published = sandbox.run();
    assert_eq!(published.text(), "1\t2\n");
    let report = sandbox.report("out");
    assert_eq!(report["damaged"].as_array().unwrap().len(), 2);
    assert_eq!(report["inputs"].as_array().unwrap().len(), 2);
    sandbox
        .mrrun(&["job.toml"])
        .says(&["left out", "in/1.txt", "in/3.txt"]);
    sandbox
        .mrrun(&["status", "job.toml"])
        .says(&["2 damaged files", "1.txt"]);
    sandbox.mrrun(&["preview", "job.toml"]).exits(0);
    let piped = sandbox.mrrun(&["job.toml", "--output", "-"]).exits(0);
    assert_eq!(piped.stdout, "1\t2\n");

    remove(&sandbox, "in/1.txt");
    remove(&sandbox, "in/3.txt");
    assert_eq!(sandbox.run(), published);
}

#[test]
fn files_beside_a_pipe_are_left_out_too() {
    let sandbox = two_damaged("max = 1\nmax_files = 2");
    let arguments = ["job.toml", "--input", "-", "--input", "in/*"];
    sandbox.piped(&arguments, "5\n").exits(0);
    assert_eq!(text(&sandbox, "out"), "1\t2\n5\t1\n");
}

#[test]
fn an_input_is_never_left_out_altogether() {
    let sandbox = Sandbox::with_job(
        &format!("{COUNT}max_files = 5"),
        &[with_wrong_checksum("1\n")],
    );
    sandbox.fails(1).says(&["in/0.txt", "every file"]);
}

#[test]
fn a_date_is_due_again_when_its_file_is_mended() {
    let head = "dates = { from = 2024-03-01, to = 2024-03-01 }\nbad_records.max_files = 1";
    let sandbox = dated(head, &[("2024-03-01.a", "k,1\n")]);
    let dir = "out/2024-03-01";
    sandbox.write("in/2024-03-01.b.gz", with_wrong_checksum("k,2\n"));
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(text(&sandbox, dir), "k\t1\n");
    let first = version(&sandbox, dir);
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(version(&sandbox, dir), first);

    sandbox.write("in/2024-03-01.b.gz", gzip("k,2\n"));
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(text(&sandbox, dir), "k\t3\n");
    assert!(sandbox.report(dir).get("damaged").is_none());

    // What was published from a sound file is not given up when that goes bad.
    sandbox.write("in/2024-03-01.b.gz", with_wrong_checksum("k,2\n"));
    sandbox.mrrun(&["job.toml"]).exits(3);
    assert_eq!(text(&sandbox, dir), "k\t3\n");
}
