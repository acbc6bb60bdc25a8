use serde_json::json;

use super::{OVERLONG, SMALL_RECORDS, read, read_once, refuses, rejects, rows, sandbox};

const CSV: &str = "kind = \"csv\"";

#[test]
fn quotes_blanks_and_bad_rows() {
    let input = "Stock list\n\nid, Name ,note\n1,\"a, \"\"b\"\"\",\"two\r\nlines\"\n2, 5\" nail , \" kept \" \n,,\n\"\",\"\"\n\
        3,x,y,,\n4,x,y,z\n5,short\n6,\"a\"b,c\nid, Name ,note\n7,\"\",end";
    insta::assert_snapshot!(read(CSV, &["id", "name", "note"], input));
}

#[test]
fn each_file_has_its_own_header_and_delimiter() {
    let files = [
        "a,b\n1,2\n",
        "B;A\r\n4,5;3\r\n",
        "x\tb\ta\r\t\t5\r",
        "sep=|\na|b\n6|\"7|8\"",
        "",
        "\n\n",
        "a,b\n",
    ];
    let published = sandbox(CSV, &["a", "b"], &files).run();
    assert_eq!(
        rows(&published),
        json!([["1", "2"], ["3", "4,5"], ["5", ""], ["6", "7|8"]])
    );
    assert_eq!(published.records["skipped"], 8);
}

#[test]
fn the_header_is_among_the_first_twenty_rows() {
    let file = |titles| "title\n".repeat(titles) + "a,b\n1,2\n";
    assert_eq!(rows(&read(CSV, &["b"], file(19))), json!([["2"]]));
    sandbox(CSV, &["b"], &[file(20)])
        .fails(1)
        .says(&["first 20 rows"]);
}

#[test]
fn a_missing_or_repeated_column_fails_the_run() {
    let missing = sandbox(CSV, &["zone", "n"], &["Sales\nregion;n\neast;1\n"]).fails(1);
    missing.says(&["0.txt", "line 2", "missing: `zone`", "found: region, n"]);
    sandbox(CSV, &["n"], &["n,n\n1,2\n"])
        .fails(1)
        .says(&["more than one column named `n`"]);
    sandbox(CSV, &["\"größe\""], &[b"gr\xf6\xdfe,n\n1,2\n"])
        .fails(1)
        .says(&["input.encoding"]);
    assert_eq!(
        rows(&read(CSV, &["n", "N"], "N,n,x,x\n1,2,3,4\n")),
        json!([["2", "1"]])
    );
}

#[test]
fn an_optional_column_may_be_missing_from_a_file() {
    let files = ["a\n1\n", "title\nb,a\n2,3\n", "a,b\n4\n"];
    for optional in ["\"b\"", "true"] {
        let published = sandbox(
            &format!("{CSV}\noptional = {optional}"),
            &["a", "b"],
            &files,
        )
        .run();
        assert_eq!(
            rows(&published),
            json!([["1", null], ["3", "2"], ["4", null]])
        );
    }
}

#[test]
fn an_unclosed_quote_spoils_one_line_only() {
    let published = read(
        CSV,
        &["a", "b"],
        "a,b\n1,\"open\n2,x\n3,\"y\"\n4,\"open\n5,z\n",
    );
    assert_eq!(
        rows(&published),
        json!([["2", "x"], ["3", "y"], ["5", "z"]])
    );
    rejects(&published, &[(2, "never closed"), (5, "never closed")]);
}

#[test]
fn positions_and_other_dialects() {
    let parser = format!("{CSV}\nheader = false\nfields = {{ first = 1, last = -1 }}");
    let values = ["first", "last"];
    assert_eq!(
        rows(&read(&parser, &values, "a;b,\"c,d\"\ne\n")),
        json!([["a;b", "c,d"], ["e", "e"]])
    );
    let wide = read(
        &format!("{parser}\ndelimiter = \"::\"\nquote = \"'\""),
        &values,
        "'a::''b'::x:y::\"c\n::\n",
    );
    assert_eq!(rows(&wide), json!([["a::'b", "\"c"]]));
    let raw = read(
        &format!("{parser}\nquote = \"\"\ntrim = false"),
        &values,
        "\"a, b\" \n",
    );
    assert_eq!(rows(&raw), json!([["\"a", " b\" "]]));
}

#[test]
fn a_quote_in_a_comment_opens_nothing() {
    let input = "# a,b\na,b\n#,\"open\n1,\"x\n# kept\"\n#,\"\n2,y\n";
    let published = read(
        &format!("{CSV}\n[input]\ncomment = \"#\""),
        &["a", "b"],
        input,
    );
    assert_eq!(rows(&published), json!([["1", "x\n# kept"], ["2", "y"]]));
    assert_eq!(published.records["skipped"], 4);
}

#[test]
fn an_overlong_row_is_one_bad_record() {
    let parser = format!("{CSV}\n{SMALL_RECORDS}");
    let lines = OVERLONG / 8;
    for (cell, line_ends) in [
        ("x".repeat(OVERLONG), 0),
        ("x,".repeat(OVERLONG / 2), 0),
        (format!("\"{}\"", "\"\"".repeat(OVERLONG / 2)), 0),
        (
            format!("\"{}\"", "9,\"\"yz\r\n".repeat(lines)),
            lines as u64,
        ),
    ] {
        let published = read_once(&parser, &["a"], format!("a,b\n1,x\n2,{cell}\n3,y\n4,y,z\n"));
        assert_eq!(rows(&published), json!([["1"], ["3"]]));
        rejects(&published, &[(3, "max_record"), (5 + line_ends, "3 cells")]);
    }
    let unclosed = sandbox(
        &parser,
        &["a"],
        &[format!("a,b\n1,\"x\n{}", "2,yyyyy\n".repeat(lines))],
    );
    unclosed
        .mrrun(&["job.toml"])
        .exits(1)
        .says(&["0.txt", "never closed"]);
}

#[test]
fn mistakes_in_the_job() {
    refuses(
        &format!("{CSV}\nfields = {{ a = 1 }}"),
        &["a"],
        "header = false",
    );
    refuses(
        &format!("{CSV}\nheader = false"),
        &["a"],
        "`fields` must give",
    );
    refuses(
        &format!("{CSV}\ndelimiter = \"\""),
        &["a"],
        "must not be empty",
    );
    refuses(
        &format!("{CSV}\ndelimiter = '\\t'"),
        &["a"],
        "backslash and a t",
    );
    refuses(
        &format!("{CSV}\nquote = \"ab\""),
        &["a"],
        "one ASCII punctuation mark",
    );
}

#[test]
fn agrees_with_the_csv_crate() {
    let pieces = [
        "a",
        "é",
        ",",
        ";",
        "\t",
        "\"",
        "\"\"",
        "\n",
        "\r\n",
        " ",
        "abcdefghijklmnopqrstuvwxyz",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let (mut files, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..10 {
        let delimiter = random.choice([',', ';', '\t', '|']).unwrap();
        let mut file = format!("a{delimiter}b{delimiter}c\n");
        for _ in 0..100 {
            for end in [
                &delimiter.to_string(),
                &delimiter.to_string(),
                random.choice(["\n", "\r\n", "\r"]).unwrap(),
            ] {
                let cell: String = (0..random.u8(..8))
                    .map(|_| random.choice(pieces).unwrap())
                    .collect();
                // Quotes within a cell that starts with none are left as they are, half of the
                // time.
                let is_quoted =
                    cell.starts_with('"') || cell.contains([delimiter, '\n']) || random.bool();
                file += &if is_quoted {
                    format!("\"{}\"{end}", cell.replace('"', "\"\""))
                } else {
                    cell + end
                };
            }
        }
        let reader = ::csv::ReaderBuilder::new()
            .delimiter(delimiter as u8)
            .from_reader(file.as_bytes());
        let all = reader
            .into_records()
            .map(|row| Vec::from_iter(row.unwrap().iter().map(String::from)));
        expected.extend(all.filter(|row| row.iter().any(|cell| !cell.trim().is_empty())));
        files.push(file);
    }
    let published = sandbox(&format!("{CSV}\ntrim = false"), &["a", "b", "c"], &files).run();
    let mut actual: Vec<Vec<String>> = serde_json::from_value(rows(&published)).unwrap();
    actual.retain(|row| row.iter().any(|cell| !cell.trim().is_empty()));
    rejects(&published, &[]);
    assert_eq!(actual, expected);
}

/// Cells that end within 64 bytes of their row's start are found in another way than later ones.
#[test]
fn cells_are_found_at_any_distance_from_the_start_of_their_row() {
    const NAMES: [&str; 4] = ["a", "b", "c", "d"];
    let mut random = fastrand::Rng::with_seed(3);
    let (mut files, mut all_rows) = (Vec::new(), Vec::new());
    for least in (0..70).chain([126, 127, 128, 300]) {
        let end = random.choice(["\n", "\r\n"]).unwrap();
        let long_column = random.usize(..NAMES.len());
        let has_quotes = random.u8(..3) == 0;
        let mut file = NAMES.join(",");
        for _ in 0..40 {
            let mut row = NAMES.map(|_| "7".repeat(random.usize(..2)));
            row[long_column] = "x".repeat(least + random.usize(1..3));
            let mut written = row.clone();
            if has_quotes && random.bool() {
                row[0].push(',');
                written[0] = format!("\"{}\"", row[0]);
            }
            file += end;
            file += &written.join(",");
            all_rows.push(row);
        }
        if random.u8(..4) == 0 {
            file += &format!("{end}{}more", "y".repeat(least) + &",1".repeat(NAMES.len()));
        }
        files.push(file);
    }
    let too_wide = files.iter().filter(|file| file.ends_with("more")).count();
    for (column, name) in NAMES.into_iter().enumerate() {
        let published = sandbox(CSV, &[name], &files).run();
        let mut actual: Vec<[String; 1]> = serde_json::from_value(rows(&published)).unwrap();
        let mut expected: Vec<_> = all_rows.iter().map(|row| [row[column].clone()]).collect();
        actual.sort();
        expected.sort();
        assert_eq!(actual, expected, "column {name}");
        assert_eq!(published.rejected.len(), too_wide);
    }
}

/// Small blocks are framed side by side from likely starts, and the whole file in one piece.
#[test]
fn rows_do_not_depend_on_where_threads_start() {
    let mut random = fastrand::Rng::with_seed(2);
    let long_cell = format!("1,\"{}\"", "2,looks like a row\n".repeat(300));
    let lines = [
        "1,x",
        "2,\"y\n3,z\n4,\"",
        "5,\"a\"\"\r\nb\"",
        "6,7\" tall",
        "8,\"open",
        "",
        ",",
        "# it's \"",
        "9,one,too many",
        "a,b",
    ];
    let mut file = |end: &str| {
        let line = |_| {
            if random.u16(..600) == 0 {
                &long_cell
            } else {
                random.choice(lines).unwrap()
            }
        };
        ["a,b"]
            .into_iter()
            .chain((0..2000).map(line))
            .collect::<Vec<_>>()
            .join(end)
    };
    let files = ["\n", "\r\n", "\r"].map(&mut file);
    let published = sandbox(
        &format!("{CSV}\n[input]\ncomment = '#'"),
        &["a", "b"],
        &files,
    )
    .run();
    assert!(published.records["accepted"].as_u64() > Some(2000) && published.rejected.len() > 500);
}

#[test]
fn a_value_is_not_taken_for_the_header_of_an_optional_column() {
    let parser = format!("{CSV}\noptional = true");
    assert_eq!(
        rows(&read(&parser, &["error"], "host,level\na,info\nb,error\n")),
        json!([[null], [null]])
    );
    sandbox(&parser, &["error"], &["host,level\nb,error\n"])
        .fails(1)
        .says(&["line 1", "may be data"]);
    sandbox(&parser, &["error"], &["level\ninfo\nerror\n"])
        .fails(1)
        .says(&["line 1", "may be data"]);
    sandbox(&parser, &["error"], &["a,1\nb,2\n"])
        .fails(1)
        .says(&["lack its header"]);
}

#[test]
fn only_titles_are_skipped_above_the_header() {
    let titles = [
        "Sales,,\n,,\n",
        "Sales, 2016\n",
        "V\n",
        "# Day: 1,2,3\n# By: me\n",
        "Account,12\nYear,2016\n\n",
    ];
    for title in titles {
        assert_eq!(
            rows(&read(CSV, &["k", "v"], format!("{title}k,v,w\na,1,x\n"))),
            json!([["a", "1"]]),
            "{title}"
        );
    }
    for data in [
        "k,amount\na,1\n",
        "k;amount\na;1\n\n",
        "a,1,x\n",
        "a,1\nb,2\n",
        "k\na\n",
        "n\n1\n2\n",
    ] {
        sandbox(CSV, &["k", "v"], &[format!("{data}k,v,w\na,1,x\n")])
            .fails(1)
            .says(&["may be data", "skip_lines"]);
    }
}

#[test]
fn a_fields_line_names_the_columns() {
    let spaced = format!("{CSV}\ndelimiter = ' '");
    let log = "#Software: IIS 10 x\n#Fields: ip status bytes\n::1 404 283\n#Date: 2016 1\n#Fields: ip status bytes\n";
    assert_eq!(
        rows(&read(&spaced, &["status", "bytes"], log)),
        json!([["404", "283"]])
    );
    assert_eq!(
        rows(&read(&spaced, &["status"], "# ip status ms\n::1 404 7\n")),
        json!([["404"]])
    );
    let zeek = "#separator \\x09\n#set_separator\t,\n#path\tconn\n#fields\tip\tn\n#types\taddr\tcount\n::1\t4\n#close\t1\n";
    for input in [zeek, "#Fields: ip,n\n::1,4\n", "#,ip,n\n1,::1,4\n"] {
        assert_eq!(
            rows(&read(CSV, &["ip", "n"], input)),
            json!([["::1", "4"]]),
            "{input}"
        );
    }
    sandbox(
        &spaced,
        &["status"],
        &[format!("{log}#Fields: status ip\n")],
    )
    .fails(1)
    .says(&["line 6", "second header"]);
}

#[test]
fn a_further_header_is_never_data() {
    let data = "a,1\n".repeat(700);
    let file = |header: &str| format!("key,größe\n{data}{header}\n{data}");
    for same in [
        "key,größe",
        "\u{feff}key,größe",
        "KEY,GRÖßE",
        "\"key\",\"größe\"",
        " key , größe,",
    ] {
        let published = read(CSV, &["key"], file(same));
        assert_eq!(rows(&published), json!(vec![["a"]; 1400]), "{same}");
        assert_eq!(published.records["read"], 1400);
        assert_eq!(published.records["skipped"], 2);
    }
    for other in [
        "größe,key",
        "\u{feff}Größe,Key",
        "\"größe\",key",
        ",key,größe",
        "key;größe",
        "Key\tgröße",
    ] {
        sandbox(CSV, &["key"], &[file(other)])
            .fails(1)
            .says(&["line 702", "second header"]);
    }
    rejects(&read(CSV, &["key"], file("key,1\nkey,key")), &[]);
    rejects(
        &read(CSV, &["name"], "name\nName\nname\n"),
        &[(3, "repeats names of the header")],
    );
    rejects(
        &read(CSV, &["a"], "a,b,c\n1,2,3\na,c,b\n"),
        &[(3, "repeats names of the header")],
    );
}

#[test]
fn a_last_row_that_is_cut_off_is_bad() {
    for parser in [
        CSV.into(),
        format!("{CSV}\noptional = true"),
        format!("{CSV}\nheader = false\nfields.v = 2"),
    ] {
        rejects(
            &read(&parser, &["v"], "k,v,currency\na,1234,EUR\na,12"),
            &[(3, "cut off")],
        );
        rejects(
            &read(&parser, &["v"], "k,v,currency\na,12\na,1234,EUR"),
            &[],
        );
    }
}

#[test]
fn a_closing_total_is_not_data() {
    let data = "a,1,x\n".repeat(500);
    let blanks = ",,\n".repeat(900);
    let endings = [
        "",
        "\n",
        &format!("\n{blanks}"),
        "\nk,v,w\n",
        "\nGrand Total,500\n",
        "\n\nMade on Monday\n",
    ];
    for ending in endings {
        let published = read(CSV, &["v"], format!("k,v,w\n{data}Total,500,{ending}"));
        assert_eq!(published.records["accepted"], 500, "{ending}");
        assert!(
            published.rejected[0]["reason"]
                .as_str()
                .unwrap()
                .contains("total_row")
        );
    }
    for total in ["\"TOTAL:\",\"1\"", ",Total,1", "合计,1,", "Итого,1,"] {
        rejects(
            &read(CSV, &["v"], format!("k,v,w\na,1,x\n{total}\n")),
            &[(3, "total")],
        );
    }
    let input = format!("k,v\nTotal,1\n{blanks}Totally,2\nTotal,3\n");
    let with = |choice: &str| {
        rows(&read(
            &format!("{CSV}\ntotal_row = '{choice}'"),
            &["v"],
            &input,
        ))
    };
    assert_eq!(with("skip"), json!([["1"], ["2"]]));
    assert_eq!(with("keep"), json!([["1"], ["2"], ["3"]]));
}

#[test]
fn a_file_without_a_header_shows_its_delimiter() {
    let parser = format!("{CSV}\nheader = false\nfields.v = 2");
    let files = ["a;b,1\nc;d,2\n", "\"e,f\";\"3\"\n", "g\t4\n", "h|5\n"];
    assert_eq!(
        rows(&sandbox(&parser, &["v"], &files).run()),
        json!([["1"], ["2"], ["3"], ["4"], ["5"]])
    );
    let decimals = "a;1,5\nb;2,5\n";
    sandbox(&parser, &["v"], &[decimals])
        .fails(1)
        .says(&["parser.delimiter"]);
    assert_eq!(
        rows(&read(&format!("{parser}\ndecimal = ','"), &["v"], decimals)),
        json!([["1,5"], ["2,5"]])
    );
}
