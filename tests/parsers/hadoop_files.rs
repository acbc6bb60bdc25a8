//! SequenceFile, Avro and Hadoop's block codecs. The files are mrrun's own, or are made here.

use std::io::Write;
use std::sync::Arc;

use mrrun_formats::binary::{BinaryFormat, RangedFile, Request};
use mrrun_formats::hadoop::{avro::Avro, sequence::Sequence};
use mrrun_storage::listing::InputFile;
use serde_json::json;

use crate::support::{Sandbox, project};

const SEQUENCE: &str = "parser.kind = 'sequence'\n";
const AVRO: &str = "parser.kind = 'avro'\n";
const SYNC: &[u8] = b"0123456789abcdef";

/// Avro's `long`.
fn long(number: i64) -> Vec<u8> {
    let mut bits = (number << 1 ^ number >> 63) as u64;
    let mut bytes = Vec::new();
    while bits >= 0x80 {
        bytes.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    bytes.push(bits as u8);
    bytes
}

/// Avro's `bytes` and `string`.
fn bytes(content: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(content.as_ref().len() as i64), content.as_ref()].concat()
}

/// Each block is its count of rows and its bytes.
fn avro(schema: &serde_json::Value, codec: &str, blocks: &[(i64, Vec<u8>)]) -> Vec<u8> {
    let metadata = ["avro.schema", &schema.to_string(), "avro.codec", codec].map(bytes);
    let mut file = [b"Obj\x01\x04", &metadata.concat()[..], b"\0", SYNC].concat();
    for (rows, plain) in blocks {
        let packed = match codec {
            "deflate" => {
                let mut encoder =
                    flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            "zstandard" => zstd::encode_all(&plain[..], 1).unwrap(),
            "xz" => liblzma::encode_all(&plain[..], 0).unwrap(),
            _ => plain.clone(),
        };
        file.extend([&long(*rows), &bytes(packed), SYNC].concat());
    }
    file
}

fn record(fields: &[(&str, serde_json::Value)]) -> serde_json::Value {
    let fields = fields
        .iter()
        .map(|(name, kind)| json!({"name": name, "type": kind}));
    json!({"type": "record", "name": "Row", "namespace": "test", "fields": fields.collect::<Vec<_>>()})
}

fn sequence(classes: [&str; 2], records: &[[&[u8]; 2]]) -> Vec<u8> {
    let mut file = b"SEQ\x06".to_vec();
    for class in classes {
        let class = format!("org.apache.hadoop.io.{class}");
        file.push(class.len() as u8);
        file.extend(class.bytes());
    }
    file.extend([&[0; 6], SYNC].concat());
    for [key, value] in records {
        file.extend(((key.len() + value.len()) as u32).to_be_bytes());
        file.extend((key.len() as u32).to_be_bytes());
        file.extend([key, value, &[0xff; 4][..], SYNC].concat());
    }
    file
}

#[test]
fn parts_come_back_under_every_codec() {
    let mut random = fastrand::Rng::with_seed(15);
    let mut lines = String::new();
    for row in 0..200 {
        let length = if row == 7 {
            300_000
        } else {
            random.usize(..200)
        };
        lines += &format!("{row}\té{}\n", "x".repeat(length));
    }
    let sandbox = Sandbox::new();
    sandbox.write("lines.txt", &lines);
    let store = |output: &str| {
        let job = "input.glob = 'lines.txt'\nparser = { kind = 'delimited', delimiter = \"\\t\", \
                   fields = { a = 1, b = 2 } }\nmap.value = ['a', 'b']\n[output]\ndir = 'in'";
        sandbox.write("store.toml", format!("{job}\n{output}"));
        sandbox.mrrun(&["store.toml"]).exits(0);
    };
    sandbox.job("map.value = 'line'");
    for codec in ["snappy", "hadoop-lz4"] {
        store(&format!("compression = '{codec}'"));
        assert!(sandbox.run().text() == lines, "{codec}");
    }
    sandbox.job(&format!("{SEQUENCE}map.value = ['key', 'value']"));
    for codec in [
        "none",
        "deflate",
        "gzip",
        "bzip2",
        "zstd",
        "snappy",
        "hadoop-lz4",
    ] {
        store(&format!("format = 'sequence'\ncompression = '{codec}'"));
        assert!(sandbox.run().text() == lines, "{codec}");
    }
}

#[test]
fn a_chained_job_gets_the_key_columns_as_its_key_and_one_column_as_it_is() {
    let sandbox = Sandbox::with_job(
        "parser.kind = 'json'\nmap.key = ['a', 'b']\n\
         reduce = { kind = 'aggregate', columns = 'max(text(c))' }\n\
         partition.count = 3\n[output]\nformat = 'sequence'",
        &[r#"{"a": "x", "b": "y", "c": "1\n\t2"}"#],
    );
    let next = "input.job = 'job.toml'\nmap.value = ['key', 'value']\n\
                output = { dir = 'next', format = 'jsonl' }";
    sandbox.write("next.toml", next);
    sandbox.mrrun(&["job.toml"]).exits(0);
    sandbox.mrrun(&["next.toml"]).exits(0);
    assert_eq!(
        sandbox.published("next").text(),
        "{\"key\":\"x\\ty\",\"value\":\"1\\n\\t2\"}\n"
    );
    assert!(
        sandbox
            .mrrun(&["preview", "job.toml"])
            .exits(0)
            .stdout
            .contains('y')
    );
}

#[test]
fn the_standard_writables_are_read_and_another_is_named() {
    let cases: [(&str, &[u8], &str); 13] = [
        ("Text", b"\x02hi", "hi"),
        ("BytesWritable", b"\0\0\0\x02hi", "hi"),
        ("NullWritable", b"", ""),
        ("BooleanWritable", b"\x01", "true"),
        ("ByteWritable", b"\xfe", "-2"),
        ("ShortWritable", b"\x01\x00", "256"),
        ("IntWritable", b"\xff\xff\xff\xfd", "-3"),
        (
            "LongWritable",
            &i64::MIN.to_be_bytes(),
            "-9223372036854775808",
        ),
        ("VIntWritable", b"\x8e\x01\x2c", "300"),
        ("VLongWritable", b"\x86\x01\x2b", "-300"),
        ("FloatWritable", &(-1.1f32).to_be_bytes(), "-1.1"),
        ("DoubleWritable", &0.25f64.to_be_bytes(), "0.25"),
        (
            "MapWritable",
            b"\0\0\0\0\x01\x8c\x01k\x85\0\0\0\x07",
            "{\"k\":7}",
        ),
    ];
    let files = cases.map(|(class, value, _)| sequence(["Text", class], &[[b"\x01k", value]]));
    let sandbox = Sandbox::new();
    for (number, file) in files.iter().enumerate() {
        sandbox.write(&format!("in/{number:02}"), file);
    }
    sandbox.job(&format!("{SEQUENCE}map.value = ['key', 'value']"));
    let expected = cases.map(|(.., text)| format!("k\t{text}\n"));
    assert_eq!(sandbox.run().text(), expected.concat());

    sandbox.write("in/other", sequence(["Text", "FlowBean"], &[]));
    sandbox
        .fails(1)
        .says(&["in/other", "FlowBean", "not known"]);
}

#[test]
fn avro_values_behave_as_their_text() {
    let logical = |kind, name| json!({"type": kind, "logicalType": name, "scale": 2});
    let user = json!({"type": "record", "name": "User", "fields": [
        {"name": "id", "type": "string"}, {"name": "boss", "type": ["User", "null"]}]});
    let schema = record(&[
        ("user", json!(["null", user])),
        ("tags", json!({"type": "array", "items": "string"})),
        ("sizes", json!({"type": "map", "values": "double"})),
        ("either", json!(["null", "long", "string"])),
        (
            "suit",
            json!({"type": "enum", "name": "Suit", "symbols": ["A", "B"]}),
        ),
        ("price", logical("bytes", "decimal")),
        ("day", logical("int", "date")),
        ("at", json!(["null", logical("long", "timestamp-millis")])),
    ]);
    let full = [
        [long(1), bytes("007"), long(0), bytes("b"), long(1)].concat(),
        [long(-1), long(2), bytes("x"), long(1), bytes("y"), long(0)].concat(),
        [long(1), bytes("k"), 1.5f64.to_le_bytes().into(), long(0)].concat(),
        [
            long(1),
            long(-4),
            long(1),
            bytes([0xff, 0x38]),
            long(1),
            long(1),
            long(1500),
        ]
        .concat(),
    ];
    let bare = [
        long(0),
        long(0),
        long(0),
        long(2),
        bytes("é"),
        long(0),
        bytes([10]),
        long(0),
        long(0),
    ];
    let blocks = [
        (2, [full.concat(), bare.concat()].concat()),
        (0, Vec::new()),
        (1, bare.concat()),
    ];
    let files = ["null", "deflate", "zstandard", "xz"].map(|codec| avro(&schema, codec, &blocks));
    let fields = "'user.id', 'user.boss.id as boss', 'length(tags)', 'sizes', 'either', 'suit', 'price', 'day', 'at'";
    let expected = "007\tb\t2\t{\"k\":1.5}\t-4\tB\t-2.00\t1970-01-02\t1970-01-01T00:00:01.5Z\n"
        .to_string()
        + &"\t\t0\t{}\té\tA\t0.10\t1970-01-01\t\n".repeat(2);
    let sandbox = Sandbox::with_job(&format!("{AVRO}map.value = [{fields}]"), &files);
    assert_eq!(sandbox.run().text(), expected.repeat(4));

    // The whole record is read in another way, and most of it is skipped in a third.
    sandbox.job(&format!(
        "{AVRO}map.where = 'length(record()) > 0'\nmap.value = [{fields}]"
    ));
    assert_eq!(sandbox.run().text(), expected.repeat(4));
    sandbox.job(&format!(
        "{AVRO}map.key = 'suit'\nmap.value = 'price'\nreduce.kind = 'sum'"
    ));
    assert_eq!(sandbox.run().text(), "A\t0.80\nB\t-8.00\n");
}

#[test]
fn avro_files_may_differ_and_a_bad_record_is_located_by_its_row() {
    let old = record(&[("n", json!("string"))]);
    let new = record(&[("note", json!("string")), ("N", json!("int"))]);
    let files = [
        avro(
            &old,
            "null",
            &[(1500, bytes("1").repeat(1500)), (1, bytes("x"))],
        ),
        avro(&new, "null", &[(1, [bytes("y"), long(5)].concat())]),
    ];
    let job = "map.key = 'note'\nmap.value = 'n'\nreduce.kind = 'sum'\nbad_records.max = 1";
    let sandbox = Sandbox::with_job(&format!("{AVRO}{job}"), &files);
    sandbox
        .fails(4)
        .says(&["0.txt:1: note: the file has no such field"]);
    sandbox.job(&format!("{AVRO}parser.optional = 'note'\n{job}"));
    let published = sandbox.run();
    assert!(published.text().contains("\t1500\n") && published.text().contains("y\t5\n"));
    assert_eq!(published.rejected_lines(), [1501]);
}

#[test]
fn a_damaged_file_is_named_with_its_cause() {
    let numbers = record(&[("key", json!("long"))]);
    let nulls = record(&[("key", json!({"type": "array", "items": "null"}))]);
    let endless = record(&[("key", json!("Row"))]);
    let whole = avro(&numbers, "null", &[(1, long(1))]);
    let pairs = sequence(["Text", "Text"], &[[b"\x01k", b"\x01v"]]);
    let no_pairs = sequence(["Text", "Text"], &[]);
    let huge = 1 << 40;
    let cases: [(&str, &str, &[u8], &str); 17] = [
        (AVRO, "a", b"", "empty"),
        (AVRO, "a", b"key\n1\n", "not an Avro file"),
        (AVRO, "a", &whole[..30], "cut off"),
        (AVRO, "a", &whole[..whole.len() - 1], "cut off"),
        (
            AVRO,
            "a",
            &[&whole[..whole.len() - 1], b"?"].concat(),
            "sync marker",
        ),
        (
            AVRO,
            "a",
            &[whole.clone(), long(1), long(huge)].concat(),
            "cut off",
        ),
        (
            AVRO,
            "a",
            &avro(&numbers, "null", &[(huge, long(1))]),
            "more rows",
        ),
        (
            AVRO,
            "a",
            &avro(&numbers, "null", &[(1, vec![2, 2])]),
            "more rows",
        ),
        (AVRO, "a", &avro(&numbers, "lzo", &[]), "`lzo`"),
        (
            AVRO,
            "a",
            &avro(&numbers, "snappy", &[(1, b"\x01\0\x02\0\0\0\0".into())]),
            "checksum",
        ),
        (
            AVRO,
            "a",
            &avro(&nulls, "null", &[(1, long(huge))]),
            "more values",
        ),
        (
            AVRO,
            "a",
            &avro(&endless, "null", &[(1, Vec::new())]),
            "nested",
        ),
        (SEQUENCE, "a", &pairs[..no_pairs.len() + 10], "cut off"),
        (
            SEQUENCE,
            "a",
            &[&pairs[..], b"\x7f\xff\xff\xff\0\0\0\0"].concat(),
            "cut off",
        ),
        (
            SEQUENCE,
            "a",
            &sequence(["IntWritable", "Text"], &[[b"12345", b"\0"]]),
            "corrupt",
        ),
        (
            "parser.kind = 'logfmt'\n",
            "a.snappy",
            b"\0\0\0\x09\0\0\0\x04\x02\x04a\n",
            "cut off",
        ),
        (
            "parser.kind = 'logfmt'\n",
            "a.lz4",
            b"\0\0\0\x02\x7f\0\0\x03\x20a\n",
            "64 MiB",
        ),
    ];
    for (parser, name, content, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.job(&format!("{parser}map.value = 'key'"));
        sandbox.write(&format!("in/{name}"), content);
        sandbox
            .mrrun(&["job.toml"])
            .exits(1)
            .says(&[&format!("in/{name}"), cause]);
    }
}

#[test]
fn a_block_may_have_several_chunks_and_an_empty_one_ends_nothing() {
    let sandbox = Sandbox::new();
    sandbox.job("map.value = 'line'");
    let block = b"\0\0\0\x03\0\0\0\x03\x20ab\0\0\0\x02\x10\n\0\0\0\0";
    sandbox.write("in/a.lz4", block.repeat(2));
    sandbox.write("in/b.snappy", [0; 4]);
    assert_eq!(sandbox.run().text(), "ab\nab\n");
}

#[test]
fn new_preview_and_test_know_both_formats() {
    let words = avro(
        &record(&[("key", json!("string"))]),
        "deflate",
        &[(2, bytes("word").repeat(2))],
    );
    let pair: [&[u8]; 2] = [b"\x04word", b"\x01v"];
    for (kind, file) in [
        ("avro", words),
        ("sequence", sequence(["Text", "Text"], &[pair; 2])),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in/part-00000", file);
        sandbox
            .mrrun(&["new", "first", "--from", "in/part-00000"])
            .exits(0);
        let job = std::fs::read_to_string(sandbox.path("first.toml")).unwrap();
        assert!(job.contains(&format!("kind = \"{kind}\"")), "{job}");
        assert!(
            sandbox
                .mrrun(&["preview", "first.toml"])
                .exits(0)
                .stdout
                .contains("word")
        );

        sandbox.job(&format!(
            "parser.kind = '{kind}'\nmap.value = 'key'\n\
             test = [{{ name = 'one', input = '{{\"key\": \"a\"}}', expect = \"a\\n\" }}]"
        ));
        sandbox.mrrun(&["test", "job.toml"]).exits(0);
    }
}

#[test]
fn recipe_of_word_lengths() {
    let sandbox = Sandbox::new();
    let examples = project().join("examples");
    let books = examples
        .join("data/books")
        .read_dir()
        .unwrap()
        .map(|book| book.unwrap().path());
    let jobs = ["words_to_sequence.toml", "word_lengths.toml"].map(|job| examples.join(job));
    for path in books.chain(jobs) {
        let name = path.strip_prefix(project()).unwrap().to_str().unwrap();
        sandbox.write(name, std::fs::read(&path).unwrap());
    }
    sandbox.mrrun(&["examples/words_to_sequence.toml"]).exits(0);
    let published = sandbox.replay(&["examples/word_lengths.toml"], &["out/word_lengths"]);
    insta::assert_snapshot!("word_lengths", published[0]);
}

/// Spark's tasks read these ranges.
#[test]
fn the_ranges_between_split_points_have_each_row_once() {
    let pair: [&[u8]; 2] = [b"\x01k", b"\x01v"];
    let blocks = vec![(2, long(1).repeat(2)); 20];
    let files: [(&dyn BinaryFormat, _); 2] = [
        (&Sequence, sequence(["Text", "Text"], &[pair; 40])),
        (&Avro, avro(&json!("long"), "null", &blocks)),
    ];
    let request = Request {
        headroom: &Default::default(),
        fields: &[],
        settings: &Default::default(),
        zone: &jiff::tz::TimeZone::UTC,
        block_bytes: 1000,
    };
    let sandbox = Sandbox::new();
    let path = sandbox.path("file");
    for (format, content) in files {
        sandbox.write("file", &content);
        let open = |range| {
            let mut listed = InputFile::new(path.clone(), &path.metadata().unwrap());
            listed.range = range;
            format
                .open(Arc::new(RangedFile::open(&listed).unwrap()), request)
                .unwrap()
        };
        for distance in 1..100 {
            let points = open(None).split_points(distance).unwrap();
            assert!(points.len() > 1);
            let bounds = [vec![0], points, vec![content.len() as u64]].concat();
            let arena = bumpalo::Bump::new();
            let mut rows = 0;
            for range in bounds.windows(2) {
                let mut file = open(Some(range[0]..range[1]));
                while let Some(mut piece) = file.next_piece().unwrap() {
                    while let Some(batch) = piece.next_batch(&[], &arena).unwrap() {
                        rows += batch.rows;
                    }
                }
            }
            assert_eq!(rows, 40, "{distance}");
        }
    }
}
