//! Bytes that are no data, and files that are no text.

use std::io::Write;

use super::copying;
use crate::support::Sandbox;

const ALLOW_BAD: &str = "[bad_records]\nmax = '100%'";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// For each framing: its settings, and the text before, of and after the records, in which `N` is a
/// number.
const FRAMINGS: [[&str; 4]; 6] = [
    ["", "", "N\n", ""],
    [
        "encoding = 'latin1'\nrecord_start = '^\\d'",
        "",
        "N\r\n",
        "",
    ],
    ["record_start = '^\\d'", "", "N\r\n", ""],
    ["[parser]\nkind = 'csv'", "line,other\n", "\"N\",x\n", ""],
    ["[parser]\nkind = 'json'", "", "{\n\"line\": N}\n", ""],
    [
        "[parser]\nkind = 'xml'\neach = 'a'\nfields.line = 'a'",
        "<all>\n",
        "<a>N</a>\n",
        "</all>",
    ],
];

#[test]
fn holes_and_marks_are_dropped_in_every_framing() {
    let mut random = fastrand::Rng::with_seed(1);
    let long_hole = "\0".repeat(3000);
    for [settings, before, record, after] in FRAMINGS {
        let mark = if settings.contains("latin1") {
            "\0"
        } else {
            "\u{feff}"
        };
        let strays = ["\0", "\0\0\0", "\x1a", mark, &long_hole];
        let mut input = format!("{long_hole}{before}");
        let mut expected = String::new();
        for number in 0..1200 {
            if random.u8(..60) == 0 {
                input += random.choice(strays).unwrap();
            }
            input += &record.replace('N', &number.to_string());
            expected += &format!("{number}\n");
        }
        input += &format!("{after}\x1a");
        let output = copying(settings, &[gzip(input.as_bytes()), input.into()]).run();
        assert_eq!(output.text(), expected.repeat(2), "{settings}");
    }
}

#[test]
fn a_hole_may_be_longer_than_any_record() {
    let hole = "\0".repeat(1_300_000);
    for [settings, before, record, after] in FRAMINGS {
        let [first, second] = ["1", "2"].map(|number| record.replace('N', number));
        let input = format!("{hole}{before}{first}{hole}{second}{after}");
        let sandbox = copying(&format!("max_record = 100\n{settings}"), &[&input]);
        sandbox.mrrun(&["job.toml"]).exits(0);
        assert_eq!(sandbox.published("out").text(), "1\n2\n", "{settings}");

        let arguments = ["job.toml", "--input", "-", "--output", "piped"];
        sandbox.piped(&arguments, &input).exits(0);
        assert_eq!(sandbox.published("piped").text(), "1\n2\n", "{settings}");
    }
}

#[test]
fn a_nul_within_a_record_makes_it_bad() {
    let filler = "fine\n".repeat(600);
    for settings in ["", "encoding = 'gbk'", "record_start = ''"] {
        let input = format!("\0\0a\nb\0\0c\n{filler}d\0\n{filler}");
        let output = copying(&format!("{settings}\n{ALLOW_BAD}"), &[input]).run();
        assert_eq!(output.text(), format!("a\n{filler}{filler}"));
        assert_eq!(output.rejected_lines(), [2, 603]);
    }
}

#[test]
fn utf16_without_a_mark_is_named() {
    for text in ["line\r\na\r\n", "Да\nДа\n"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let input: Vec<u8> = text.encode_utf16().flat_map(order).collect();
            copying("", &[&input])
                .fails(4)
                .says(&["input.encoding", "utf-16"]);
            copying("[parser]\nkind = 'csv'", &[&input])
                .fails(1)
                .says(&["input.encoding", "UTF-16"]);
        }
    }
}

#[test]
fn nuls_are_data_as_bytes_or_as_a_delimiter() {
    let input = format!("{}a\0b\n\0c\n", "\0".repeat(16));
    assert_eq!(
        copying("encoding = 'bytes'", &[input]).run().text(),
        "a\0b\n\0c\n"
    );
    let parser = "[parser]\nkind = 'delimited'\ndelimiter = \"\\u0000\"\nfields.line = 2";
    assert_eq!(copying(parser, &["a\0b\n\0c\n"]).run().text(), "b\nc\n");
}

#[test]
fn a_lookup_is_cleaned_too() {
    let lookup =
        "[[lookup]]\nname = 't'\nglob = 'table'\nkey = 'k'\non = 'line'\nparser.kind = 'csv'";
    let sandbox = Sandbox::with_job(&format!("[map]\nvalue = 't.v'\n{lookup}"), &["a\nb\n"]);
    sandbox.write("table", "\0\0k,v\na,1\n\u{feff}b,2\x1a");
    assert_eq!(sandbox.run().text(), "1\n2\n");
}

#[test]
fn other_formats_are_refused_by_name() {
    let mut tar = b"x.log".to_vec();
    tar.resize(257, 0);
    tar.extend(b"ustar\x0000");
    let formats: [(&str, &[u8], &str); 10] = [
        ("a", &tar, "tar archive"),
        ("a", &gzip(&tar), "tar archive"),
        ("a", &gzip(&gzip(b"a\n")), "compressed twice"),
        ("a.gz", b"PK\x03\x04\x14\0", "zip"),
        ("a.snappy.parquet", b"PAR1\x15\x04\na\nPAR1", "Parquet"),
        ("a", b"Obj\x01\x04\x16avro.schema", "Avro"),
        ("a", b"ORC\x11\0\0\n\x06", "ORC"),
        ("a", b"SEQ\x06\x19org.apache.hadoop.io.Text", "SequenceFile"),
        ("a", b"\xff\x06\0\0sNaPpY\x01", "Snappy"),
        ("a.snappy", b"\x05\x10abcd\n", "Snappy"),
    ];
    for (name, content, format) in formats {
        let sandbox = copying(&format!("encoding = 'bytes'\n{ALLOW_BAD}"), &[""; 0]);
        sandbox.write(&format!("in/{name}"), content);
        sandbox.mrrun(&["job.toml"]).exits(1).says(&[name, format]);
    }
}

#[test]
fn a_chained_job_gets_values_as_they_were_written() {
    let sandbox = Sandbox::with_job(
        "[parser]\nkind = 'json'\n[map]\nvalue = 'v'",
        &[r#"{"v": "\u0000a\u0000"}"#],
    );
    sandbox.write(
        "next.toml",
        "input.job = 'job.toml'\nmap.value = 'line'\noutput.dir = 'next'",
    );
    sandbox.mrrun(&["next.toml"]).exits(0);
    assert_eq!(sandbox.published("next").text(), "\0a\0\n");
}
