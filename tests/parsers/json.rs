use serde_json::{Value, json};

use super::{OVERLONG, SMALL_RECORDS, read, read_once, rejects, rows, sandbox};

const JSON: &str = "kind = \"json\"";
const OPTIONAL: &str = "kind = \"json\"\noptional = true";

#[test]
fn values_and_bad_records() {
    let input = r#"{"v":"a\"\\\/\n\u00e9\ud83d\ude00\ud83d"}
 { "other" : [ { } , [ ] ] , "\u0076" : -1.50e+3 }
{"v":true}
{"v":null}
{"v":{"a": [1]}}
{"v":["a\n",2,null,{"b":1},[3]]}
{"v":1,"v":2}
{"w":1}
{"v":1,"w":01}
{"v":1,"w":"\x"}
{"v":1,"w":[1,]}
{"v":1} x
{"v":1,"w":"cut
[1]
"#;
    insta::assert_snapshot!(read(JSON, &["v"], input));
}

#[test]
fn paths_reach_into_objects_and_arrays() {
    let input = r#"{"u":{"c":"DE"},"t":["x","y",{"k":[5,6]}],"u.c":"flat"}
{"u":{"c":"FR"},"u":{},"t":[]}
{"u":"text","t":null}"#;
    let published = read(OPTIONAL, &["u.c", "\"u.c\" as flat", "t[1]", "t[-2]", "t[3].k[2]", "length(t)"], input);
    let nothing = json!([null, null, null, null, null, null]);
    assert_eq!(rows(&published), json!([["DE", "flat", "x", "y", "6", 3], [null, null, null, null, null, 0], nothing]));
}

#[test]
fn an_array_explodes() {
    let job = format!("[parser]\n{JSON}\n[map]\nexplode = \"tags as tag\"\nvalue = [\"id\", \"tag\"]");
    let input = "{\"id\":1,\"tags\":[\"a\",\"\",\"b\"]}\n{\"id\":2,\"tags\":[]}\n";
    assert_eq!(crate::support::Sandbox::with_job(&job, &[input]).run().text(), "1\ta\n1\t\n1\tb\n");
}

#[test]
fn a_file_may_be_an_array_or_indented_objects() {
    let files = [
        "\u{feff} [\r\n {\"v\": \"]\\\\\",\r\n  \"w\": {\"x\": \"\\\"}\"}},\r\n 7,\r\n {\"v\": tru}, {\"v\": 2}\r\n]\r\n",
        "[{\"v\":3}]\n[{\"v\":4}]",
        "[]",
        "{\n  \"v\": 5\n}\n{\n  \"v\": 6\n}\n",
    ];
    let published = sandbox(JSON, &["v"], &files).run();
    assert_eq!(rows(&published), json!([["]\\"], ["2"], ["3"], ["4"], ["5"], ["6"]]));
    rejects(&published, &[(4, "not a JSON object"), (5, "not valid")]);
}

#[test]
fn a_broken_array_fails_the_run() {
    for (input, problem) in [
        ("[{\"v\":1},", "cut off"),
        ("[{\"v\":1},{\"v\"", "cut off"),
        ("[{\"v\":1}\n{\"v\":2}]", "line 2"),
        ("[{\"v\":1},]", "out of place"),
        ("[{\"v\":1}] x", "out of place"),
        ("[{\"v\":\"a},\n{\"v\":\"b},\n{\"v\":1}]", "not closed"),
    ] {
        sandbox(JSON, &["v"], &[input]).fails(1).says(&["0.txt", problem]);
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |opening: &str, closing: &str, depth: usize| {
        format!("{{\"v\":1,\"w\":{}0{}}}\n", opening.repeat(depth - 1), closing.repeat(depth - 1))
    };
    let input =
        [nested("[", "]", 1000), nested("{\"a\":", "}", 1000), nested("[", "]", 1001), nested("[", "", 500_000)];
    let published = read_once(JSON, &["v"], input.concat());
    assert_eq!(rows(&published), json!([["1"], ["1"]]));
    rejects(&published, &[(3, "more than 1000 deep"), (4, "more than 1000 deep")]);
}

#[test]
fn an_overlong_item_is_one_bad_record() {
    let text = |piece: &str| format!("\"{}\"", piece.repeat(OVERLONG / piece.len()));
    for long in [text("]}"), text("\\\""), format!(" {}", text("\\\"")), "[".repeat(1 << 20) + &"]".repeat(1 << 20)] {
        let input = format!("[{{\"v\":1}},\n{{\"w\":{long}}},\n{{\"v\":2}}]");
        let published = read_once(&format!("{JSON}\n{SMALL_RECORDS}"), &["v"], input);
        assert_eq!(rows(&published), json!([["1"], ["2"]]));
        rejects(&published, &[(2, "max_record")]);
    }
}

#[test]
fn bytes_that_are_not_text_do_not_pass_as_a_list() {
    let published =
        read(&format!("{JSON}\n[input]\nencoding = \"bytes\""), &["v"], b"{\"v\":\"\xffa\"}\n{\"v\":[\"\xfe\"]}");
    rejects(&published, &[(1, "UTF-8"), (2, "UTF-8")]);
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> String {
    let space = random.choice(["", "", " ", " \t "]).unwrap();
    let pieces = ["a", "é", "\\n", "\\\"", "\\\\", "\\u20ac", "{", "]", ",", "abcdefghijklmnopqrstuvwxyz"];
    let value = match random.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => random.choice(["0", "-7", "12.50", "123456789012345678901234567890", "true", "null"]).unwrap().into(),
        1 => format!("\"{}\"", String::from_iter((0..random.u8(..8)).map(|_| random.choice(pieces).unwrap()))),
        2 => format!("[{}]", Vec::from_iter((0..random.u8(..3)).map(|_| random_value(random, depth - 1))).join(",")),
        _ => random_object(random, depth - 1),
    };
    format!("{space}{value}{space}")
}

fn random_object(random: &mut fastrand::Rng, depth: usize) -> String {
    let keys = ["a", "a", "b", "long_key_1", "long_key_2"];
    let members =
        (0..random.u8(..5)).map(|_| format!("\"{}\":{}", random.choice(keys).unwrap(), random_value(random, depth)));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

#[test]
fn agrees_with_serde_json() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut input, mut expected, mut bad) = (String::new(), Vec::new(), Vec::new());
    for number in 1..=2000 {
        let mut line: Vec<char> = random_object(&mut random, 3).chars().collect();
        let (at, stray) =
            (random.usize(1..line.len()), random.choice("\"\\,:{}[]0.- \tx".chars().collect::<Vec<_>>()).unwrap());
        match random.u8(..6) {
            0 => line.insert(at, stray),
            1 => line[at] = stray,
            2 if line.len() > 2 => drop(line.remove(at)),
            _ => {}
        }
        let line = String::from_iter(line);
        match serde_json::from_str::<Value>(&line) {
            Ok(value) => expected.push(value),
            Err(_) => bad.push(number),
        }
        input += &(line + "\n");
    }
    let published = read(OPTIONAL, &["a", "long_key_2", "a.b", "a[2]"], input);
    assert_eq!(published.rejected_lines(), bad);
    assert_eq!(rows(&published).as_array().unwrap().len(), expected.len());
    for (row, record) in rows(&published).as_array().unwrap().iter().zip(&expected) {
        for (cell, pointer) in row.as_array().unwrap().iter().zip(["/a", "/long_key_2", "/a/b", "/a/1"]) {
            match record.pointer(pointer).unwrap_or(&Value::Null) {
                same @ (Value::Null | Value::String(_)) => assert_eq!(cell, same, "{record}"),
                Value::Array(_) => assert!(!cell.is_null(), "{record}"),
                other => assert_eq!(&serde_json::from_str::<Value>(cell.as_str().unwrap()).unwrap(), other, "{record}"),
            }
        }
    }
}
