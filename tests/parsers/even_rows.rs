//! Files whose rows are all alike, or all but a few. Such batches are split at once.

use serde_json::json;

use super::{read, read_once, rejects, rows};

const LINE_ENDS: [&str; 3] = ["\n", "\r\n", "\r"];
const POSITIONS: &str = "optional = true\nfields = { a = 1, b = 3, c = -1, d = 5 }";

/// Three cells in each row. About one row in 700 has more, and the next has as many fewer.
fn table(random: &mut fastrand::Rng, cells: &[&'static str]) -> Vec<Vec<&'static str>> {
    let mut table = Vec::new();
    while table.len() < 5000 {
        let widths = if random.u16(..700) == 0 {
            [4, 2]
        } else {
            [3, 3]
        };
        for width in widths {
            let mut row = vec!["x"];
            row.extend((1..width).map(|_| *random.choice(cells).unwrap()));
            table.push(row);
        }
    }
    table
}

fn picked(row: &[&str]) -> serde_json::Value {
    json!([row.first(), row.get(2), row.last(), row.get(4)])
}

#[test]
fn delimited_fields_are_those_of_splitting() {
    let mut random = fastrand::Rng::with_seed(1);
    let long = "0123456789012345678901234567890123456789012345678901234567890123456789";
    for line_end in LINE_ENDS {
        for (key, delimiter) in [("delimiter = '|'", "|"), ("", " "), ("", "\t")] {
            for cells in [&["a", "bc", "é"][..], &["a", "", " b", "c ", long]] {
                let lines: Vec<String> = table(&mut random, cells)
                    .iter()
                    .map(|row| row.join(delimiter))
                    .collect();
                let expected = lines.iter().map(|line| match delimiter {
                    "|" => picked(&Vec::from_iter(line.split('|').map(str::trim))),
                    _ => picked(&Vec::from_iter(line.split_whitespace())),
                });
                let parser = format!("kind = 'delimited'\n{key}\n{POSITIONS}");
                let published = read_once(&parser, &["a", "b", "c", "d"], lines.join(line_end));
                assert_eq!(
                    rows(&published),
                    json!(Vec::from_iter(expected)),
                    "{delimiter:?} {line_end:?}"
                );
            }
        }
    }
}

#[test]
fn a_line_break_within_a_record_separates_no_fields() {
    let parser =
        "kind = 'delimited'\ndelimiter = '|'\nfields = { a = 2 }\n[input]\nrecord_start = '^x'";
    let published = read(parser, &["a"], "x|1\n2|3\n".repeat(100));
    assert_eq!(rows(&published), json!(vec![["1\n2"]; 100]));
}

#[test]
fn csv_cells_are_those_that_were_written() {
    let mut random = fastrand::Rng::with_seed(2);
    let plain = [("a", "a"), ("bc", "bc"), ("", "")];
    let blanks = [("a b", "a b"), (" c\t", "c")];
    let quoted = [
        ("a", "a"),
        ("\"b,\n\"", "b,\n"),
        ("\"\"\"\"", "\""),
        ("\"\"", ""),
    ];
    let escaped = [
        ("a", "a"),
        (r"b\,c", "b,c"),
        (r#""\"""#, "\""),
        (r"\\", r"\"),
        (r"\\N", r"\N"),
    ];
    let styles = [
        ("", &plain[..]),
        ("", &blanks),
        ("", &quoted),
        ("escape = '\\'\nnull = '\\N'", &escaped),
    ];
    for line_end in LINE_ENDS {
        for (key, style) in styles {
            let cells = Vec::from_iter(style.iter().map(|(written, _)| *written));
            let value = |cell: &&str| {
                style
                    .iter()
                    .find(|(written, _)| written == cell)
                    .map_or("x", |pair| pair.1)
            };
            let table = table(&mut random, &cells);
            let expected = table
                .iter()
                .map(|row| picked(&Vec::from_iter(row.iter().map(value))));
            let text: String = table.iter().map(|row| row.join(",") + line_end).collect();
            let parser =
                format!("kind = 'csv'\nheader = false\ndelimiter = ','\n{key}\n{POSITIONS}");
            let published = read_once(&parser, &["a", "b", "c", "d"], text);
            rejects(&published, &[]);
            assert_eq!(
                rows(&published),
                json!(Vec::from_iter(expected)),
                "{style:?} {line_end:?}"
            );
        }
    }
}

#[test]
fn rows_that_all_have_too_many_cells_are_all_bad() {
    let text = "a,b\n".to_string() + &"1,2\n".repeat(3000) + &"1,2,3\n".repeat(3000);
    let published = read_once("kind = 'csv'", &["a"], text);
    assert_eq!(published.rejected_lines(), Vec::from_iter(3002..6002));
}
