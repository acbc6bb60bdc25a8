//! Compressed input: all of it is read, or the run fails.

use std::io::{Read, Write};

use super::copying;
use crate::support::Sandbox;

const EXTENSIONS: [&str; 6] = ["gz", "zst", "bz2", "xz", "lz4", "deflate"];

/// With checksums, as each codec's own tool writes by default.
fn packed(extension: &str, text: &[u8]) -> Vec<u8> {
    let mut reader: Box<dyn Read> = match extension {
        "gz" => Box::new(flate2::read::GzEncoder::new(text, Default::default())),
        "deflate" => Box::new(flate2::read::ZlibEncoder::new(text, Default::default())),
        "bz2" => Box::new(bzip2::read::BzEncoder::new(
            text,
            bzip2::Compression::fast(),
        )),
        "xz" => {
            let mut blocks = liblzma::stream::MtStreamBuilder::new();
            blocks
                .block_size(200_000)
                .check(liblzma::stream::Check::Crc64);
            let stream = blocks.encoder().unwrap();
            Box::new(liblzma::read::XzEncoder::new_stream(text, stream))
        }
        "zst" => {
            let mut encoder = zstd::stream::read::Encoder::new(text, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            Box::new(encoder)
        }
        _ => {
            let info = lz4_flex::frame::FrameInfo::new().content_checksum(true);
            let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(info, Vec::new());
            encoder.write_all(text).unwrap();
            return encoder.finish().unwrap();
        }
    };
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn holding(name: &str, bytes: &[u8]) -> Sandbox {
    let sandbox = copying("", &[""; 0]);
    sandbox.write(&format!("in/{name}"), bytes);
    sandbox
}

#[test]
fn all_members_are_read_and_a_line_may_span_them() {
    for extension in EXTENSIONS {
        let members = ["\u{feff}one\r", "\ntw", "", "o\nthree"]
            .map(|text| packed(extension, text.as_bytes()));
        let name = if extension == "deflate" {
            "log.deflate"
        } else {
            "log"
        };
        assert_eq!(
            holding(name, &members.concat()).run().text(),
            "one\ntwo\nthree\n",
            "{extension}"
        );
    }
}

#[test]
fn plain_text_is_read_whatever_its_name_or_first_letters() {
    assert_eq!(
        holding("log.gz", b"unpacked by a browser").run().text(),
        "unpacked by a browser\n"
    );
    assert_eq!(
        holding("log", b"BZh9 is a user name").run().text(),
        "BZh9 is a user name\n"
    );
}

#[test]
fn every_truncation_fails_the_run() {
    for extension in EXTENSIONS {
        let (name, [first, second]) = (
            format!("log.{extension}"),
            [b"a\n", b"b\n"].map(|text| packed(extension, text)),
        );
        let (sandbox, whole) = (holding(&name, b""), [&first[..], &second].concat());
        // A cut between two members leaves a whole archive.
        for length in (0..whole.len()).filter(|&length| length != first.len()) {
            sandbox.write(&format!("in/{name}"), &whole[..length]);
            let ran = sandbox.mrrun(&["job.toml"]);
            assert!(
                ran.code == Some(1) && ran.stderr.contains(&name),
                "{name}, {length} bytes: {}",
                ran.stderr
            );
        }
    }
}

#[test]
fn damage_never_changes_a_result() {
    let text = "one\ntwo\none\ntwo\nthree\n";
    for extension in EXTENSIONS {
        let (name, whole) = (
            format!("log.{extension}"),
            packed(extension, text.as_bytes()),
        );
        let sandbox = holding(&name, b"");
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 1 << (at % 7);
            sandbox.write(&format!("in/{name}"), damaged);
            let ran = sandbox.mrrun(&["job.toml"]);
            match ran.code {
                // Some header bytes mean nothing.
                Some(0) => assert_eq!(sandbox.published("out").text(), text, "{name}, byte {at}"),
                code => assert!(
                    code == Some(1) && ran.stderr.contains(&name),
                    "{name}, byte {at}: {}",
                    ran.stderr
                ),
            }
        }
        holding(&name, &[&whole[..], b"appended text\n"].concat())
            .mrrun(&["job.toml"])
            .exits(1)
            .says(&[&name]);
    }
}

/// One long file is decompressed on a thread of its own, or its blocks on several.
#[test]
fn damage_that_is_read_ahead_still_fails_the_run() {
    let text: String = (0..100_000).map(|line| format!("line {line}\n")).collect();
    for extension in ["gz", "zst", "bz2", "xz"] {
        let (name, whole) = (
            format!("day.{extension}"),
            packed(extension, text.as_bytes()),
        );
        let sandbox = holding(&name, &whole);
        sandbox
            .mrrun(&["job.toml", "--threads", "3", "--block-bytes", "9000"])
            .exits(0);
        assert!(sandbox.published("out").text() == text);
        let cut_off = holding(&name, &whole[..whole.len() - 5]);
        cut_off
            .mrrun(&["job.toml", "--threads", "3", "--block-bytes", "9000"])
            .exits(1)
            .says(&[&name, "cut off"]);
    }
}
