use jiter::Jiter;
use serde_json::{Value, json};

use super::{OVERLONG, SMALL_RECORDS, read, read_once, rejects, rows, sandbox};
use crate::support::Sandbox;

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
    let published = read(
        OPTIONAL,
        &[
            "u.c",
            "\"u.c\" as flat",
            "t[1]",
            "t[-2]",
            "t[3].k[2]",
            "length(t)",
        ],
        input,
    );
    let nothing = json!([null, null, null, null, null, null]);
    assert_eq!(
        rows(&published),
        json!([
            ["DE", "flat", "x", "y", "6", 3],
            [null, null, null, null, null, 0],
            nothing
        ])
    );
}

#[test]
fn an_array_explodes() {
    let job =
        format!("[parser]\n{JSON}\n[map]\nexplode = \"tags as tag\"\nvalue = [\"id\", \"tag\"]");
    let input = "{\"id\":1,\"tags\":[\"a\",\"\",\"b\"]}\n{\"id\":2,\"tags\":[]}\n";
    assert_eq!(
        Sandbox::with_job(&job, &[input]).run().text(),
        "1\ta\n1\t\n1\tb\n"
    );
}

#[test]
fn a_path_that_misses_what_the_record_has_is_not_null() {
    for parser in [JSON, OPTIONAL] {
        for (path, record, hint) in [
            (
                "items.name",
                r#"{"items": [{"name": "a"}]}"#,
                "explode = 'items as item' to [map] and use item.name",
            ),
            (
                "a.\"b c\".d[1]",
                r#"{"a": {"b c": [{"d": [1]}]}}"#,
                r#"'a."b c" as item' to [map] and use item.d[1]"#,
            ),
            (
                "a[1].b.c",
                r#"{"a": [{"b": [{"c": 1}]}]}"#,
                "explode = 'a[1].b as item'",
            ),
            (
                "items[1].name",
                r#"{"items": {"name": "a"}}"#,
                "not a list; here the field is items.name",
            ),
            ("tags[-1]", r#"{"tags": "a"}"#, "not a list"),
            (
                "log.status",
                r#"{"log": "{\"status\": 200}"}"#,
                "a string that holds JSON",
            ),
            (
                "log.level",
                r#"{"log.level": "warn", "log": {}}"#,
                r#"write "log.level""#,
            ),
            (
                "a.b.c.d",
                r#"{"a": {"b.c": {"d": 1}}}"#,
                r#"write a."b.c".d"#,
            ),
        ] {
            rejects(&read_once(parser, &[path], record), &[(1, hint)]);
        }
    }
}

#[test]
fn a_path_through_a_list_counts_only_where_it_is_used() {
    let job = format!(
        "[parser]\n{OPTIONAL}\n[map]\nwhere = \"kind = 'one'\"\nvalue = [\"kind\", \"of.name\"]"
    );
    let input = r#"{"kind": "many", "of": [{"name": "a"}]}
{"kind": "one", "of": {"name": "b"}}
{"kind": "one", "of": [ ]}"#;
    assert_eq!(
        Sandbox::with_job(&job, &[input]).run().text(),
        "one\tb\none\t\n"
    );
}

#[test]
fn exploded_items_have_fields() {
    let input = r#"{"items": [{"n": 1, "who": {"id": "a\u00e9"}, "tags": [{"k": "x"}, {"k": "y"}]}]}
{"items": [{"n": 2, "tags": [{"k": "z"}, null, "{text"]}, {"n": 3, "tags": []}]}
{"items": [{"n": 4, "tags": [{"k": "w"}], "who": [{"id": "b"}]}]}"#;
    let run = |parser: &str| {
        let job = format!(
            "[parser]\n{parser}\n[map]\nexplode = ['items as item', 'item.tags as tag']\n\
             value = ['item.n + 1', 'item.who.id', 'tag.k', 'item.tags[1].k as first']\n\
             [bad_records]\nmax = 2"
        );
        Sandbox::with_job(&job, &[input]).run()
    };
    let through_list = (3, "explode = 'item.who as inner' to [map] and use inner.id");
    let strict = run(JSON);
    assert_eq!(strict.text(), "2\taé\tx\tx\n2\taé\ty\tx\n");
    rejects(
        &strict,
        &[
            (2, "item.who.id: the record has no such field"),
            through_list,
        ],
    );
    let lenient = run(&format!("{JSON}\noptional = ['item.who', 'tag']"));
    assert_eq!(
        lenient.text(),
        strict.text() + "3\t\tz\tz\n3\t\t\tz\n3\t\t\tz\n"
    );
    rejects(&lenient, &[through_list]);
}

#[test]
fn a_list_in_a_list_is_reached_by_position() {
    let sandbox = |value: &str| {
        let job =
            format!("[parser]\n{OPTIONAL}\n[map]\nexplode = 'grid as row'\nvalue = '{value}'");
        Sandbox::with_job(&job, &[r#"{"grid": [[{"k": "a"}], [{"k": "b"}]]}"#])
    };
    sandbox("row.k").fails(4).says(&["row[1].k"]);
    assert_eq!(sandbox("row[1].k").run().text(), "a\nb\n");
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
    assert_eq!(
        rows(&published),
        json!([["]\\"], ["2"], ["3"], ["4"], ["5"], ["6"]])
    );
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
        sandbox(JSON, &["v"], &[input])
            .fails(1)
            .says(&["0.txt", problem]);
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |opening: &str, closing: &str, depth: usize| {
        format!(
            "{{\"v\":1,\"w\":{}0{}}}\n",
            opening.repeat(depth - 1),
            closing.repeat(depth - 1)
        )
    };
    let input = [
        nested("[", "]", 1000),
        nested("{\"a\":", "}", 1000),
        nested("[", "]", 1001),
        nested("[", "", 500_000),
    ];
    let published = read_once(JSON, &["v"], input.concat());
    assert_eq!(rows(&published), json!([["1"], ["1"]]));
    rejects(
        &published,
        &[(3, "more than 1000 deep"), (4, "more than 1000 deep")],
    );
}

#[test]
fn an_overlong_item_is_one_bad_record() {
    let text = |piece: &str| format!("\"{}\"", piece.repeat(OVERLONG / piece.len()));
    for long in [
        text("]}"),
        text("\\\""),
        format!(" {}", text("\\\"")),
        "[".repeat(1 << 20) + &"]".repeat(1 << 20),
    ] {
        let input = format!("[{{\"v\":1}},\n{{\"w\":{long}}},\n{{\"v\":2}}]");
        let published = read_once(&format!("{JSON}\n{SMALL_RECORDS}"), &["v"], input);
        assert_eq!(rows(&published), json!([["1"], ["2"]]));
        rejects(&published, &[(2, "max_record")]);
    }
}

#[test]
fn bytes_that_are_not_text_do_not_pass_as_a_list() {
    let published = read(
        &format!("{JSON}\n[input]\nencoding = \"bytes\""),
        &["v"],
        b"{\"v\":\"\xffa\"}\n{\"v\":[\"\xfe\"]}",
    );
    rejects(&published, &[(1, "UTF-8"), (2, "UTF-8")]);
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> String {
    let space = random.choice(["", "", " ", " \t "]).unwrap();
    let pieces = [
        "a",
        "é",
        "\\n",
        "\\\"",
        "\\\\",
        "\\u20ac",
        "{",
        "]",
        ",",
        "abcdefghijklmnopqrstuvwxyz",
    ];
    let value = match random.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => random
            .choice([
                "0",
                "-7",
                "12.50",
                "123456789012345678901234567890",
                "true",
                "null",
            ])
            .unwrap()
            .into(),
        1 => format!(
            "\"{}\"",
            String::from_iter((0..random.u8(..8)).map(|_| random.choice(pieces).unwrap()))
        ),
        2 => format!(
            "[{}]",
            Vec::from_iter((0..random.u8(..3)).map(|_| random_value(random, depth - 1))).join(",")
        ),
        _ => random_object(random, depth - 1),
    };
    format!("{space}{value}{space}")
}

fn random_object(random: &mut fastrand::Rng, depth: usize) -> String {
    let keys = ["a", "a", "b", "long_key_1", "long_key_2"];
    let members = (0..random.u8(..5)).map(|_| {
        format!(
            "\"{}\":{}",
            random.choice(keys).unwrap(),
            random_value(random, depth)
        )
    });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

/// The text of the value that `step` leads to: a key, or the position of an item.
fn step_by_jiter<'t>(text: &'t [u8], step: &str) -> Option<&'t [u8]> {
    let mut jiter = Jiter::new(text);
    let take_value = |jiter: &mut Jiter<'t>| {
        jiter.peek().unwrap();
        let start = jiter.current_index();
        jiter.next_skip().unwrap();
        jiter.slice_to_current(start)
    };
    if let Ok(position) = step.parse::<usize>() {
        jiter.next_array().ok()??;
        for _ in 1..position {
            take_value(&mut jiter);
            jiter.array_step().unwrap()?;
        }
        return Some(take_value(&mut jiter));
    }
    let mut found = None;
    let mut key = jiter.next_object().ok()?.map(String::from);
    while let Some(name) = key {
        let value = take_value(&mut jiter);
        if name == step {
            found = Some(value);
        }
        key = jiter.next_key().unwrap().map(String::from);
    }
    found
}

/// The field that a value gives. Only the outermost array is a list.
fn field_by_jiter(text: &[u8], may_be_list: bool) -> Value {
    match text[0] {
        b'n' => Value::Null,
        b'"' => Jiter::new(text).next_str().unwrap().into(),
        b'[' if may_be_list => {
            let items =
                (1..).map_while(|position: usize| step_by_jiter(text, &position.to_string()));
            items.map(|item| field_by_jiter(item, false)).collect()
        }
        _ => str::from_utf8(text).unwrap().into(),
    }
}

/// Half of the time, one character is added, changed or dropped.
fn damaged(random: &mut fastrand::Rng, line: &str) -> String {
    let strays: Vec<char> = "\"\\,:{}[]0.- \tx".chars().collect();
    let mut line: Vec<char> = line.chars().collect();
    let at = random.usize(1..line.len());
    let stray = *random.choice(&strays).unwrap();
    match random.u8(..6) {
        0 => line.insert(at, stray),
        1 => line[at] = stray,
        2 if line.len() > 2 => drop(line.remove(at)),
        _ => {}
    }
    String::from_iter(line)
}

/// Each path is a field, and its steps.
fn assert_agrees_with_jiter(files: &[Vec<String>], paths: &[(&str, &[&str])]) {
    let mut expected = Vec::new();
    let mut bad = Vec::new();
    // Files are named by their numbers, and read in the order of their names.
    let mut in_order = Vec::from_iter(files.iter().enumerate());
    in_order.sort_by_key(|(number, _)| format!("{number}."));
    for (number, line) in in_order.into_iter().flat_map(|(_, lines)| (1..).zip(lines)) {
        let mut jiter = Jiter::new(line.as_bytes());
        if jiter.next_skip().is_err() || jiter.finish().is_err() {
            bad.push(number);
            continue;
        }
        expected.push(Value::from_iter(paths.iter().map(|(_, path)| {
            let value = path
                .iter()
                .try_fold(line.as_bytes(), |text, step| step_by_jiter(text, step));
            value.map_or(Value::Null, |text| field_by_jiter(text, true))
        })));
    }
    let fields = Vec::from_iter(paths.iter().map(|(field, _)| *field));
    let inputs = Vec::from_iter(files.iter().map(|lines| lines.join("\n") + "\n"));
    let published = sandbox(OPTIONAL, &fields, &inputs).run();
    assert_eq!(published.rejected_lines(), bad);
    assert!(bad.len() > 300 && expected.len() > 1000);
    let found = rows(&published);
    assert_eq!(found.as_array().unwrap().len(), expected.len());
    for (found, expected) in found.as_array().unwrap().iter().zip(&expected) {
        assert_eq!(found, expected);
    }
}

const RANDOM_PATHS: [(&str, &[&str]); 4] = [
    ("long_key_2", &["long_key_2"]),
    ("try(a.b) as b", &["a", "b"]),
    ("try(a[2]) as second", &["a", "2"]),
    ("a", &["a"]),
];

#[test]
fn agrees_with_jiter() {
    let mut random = fastrand::Rng::with_seed(1);
    let line = |_| {
        let object = random_object(&mut random, 3);
        damaged(&mut random, &object)
    };
    assert_agrees_with_jiter(&[Vec::from_iter((0..2000).map(line))], &RANDOM_PATHS);
}

#[test]
fn lines_of_one_shape_agree_with_jiter() {
    let mut random = fastrand::Rng::with_seed(2);
    let file = |_| {
        let shape = random_object(&mut random, 3);
        let line = |number| {
            let mut line = shape.clone();
            for value in ["true", "12.50", "-7"] {
                line = line.replacen(value, &random_value(&mut random, 1), random.usize(..3));
            }
            if number < 2 {
                line
            } else {
                damaged(&mut random, &line)
            }
        };
        Vec::from_iter((0..40).map(line))
    };
    let files = Vec::from_iter((0..100).map(file));
    assert_agrees_with_jiter(&files, &RANDOM_PATHS);
    // With no more than keys wanted of it, an inner object is part of the shape.
    assert_agrees_with_jiter(&files, &RANDOM_PATHS[..2]);
}
