//! Input that outgrows a thread's usual buffers gives the right values, or a refusal that names it.

use std::collections::BTreeMap;
use std::io::Write;

use crate::support::{Published, Ran, Sandbox};

const COUNT: &str = "[reduce]\nkind = 'count'";
const ANY_BAD: &str = "[bad_records]\nmax = '100%'";

fn within(sandbox: &Sandbox, memory: &str, threads: &str) -> Ran {
    sandbox.mrrun(&["job.toml", "--memory", memory, "--threads", threads])
}

/// Runs in the least memory, on many threads.
#[track_caller]
fn tightly(job: &str, input: &str) -> Published {
    let sandbox = Sandbox::with_job(job, &[input]);
    within(&sandbox, "64MiB", "8").exits(0);
    sandbox.published("out")
}

/// A line that is long enough for its items to be taken one by one.
fn long_line() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = [
        "a",
        "bb",
        "é",
        "cccccccccccccccccccccccc",
        " ",
        " ",
        ",",
        ",,",
    ];
    (0..70_000)
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}

#[track_caller]
fn assert_explodes_into(list: &str, reference: impl Fn(&str) -> Vec<String>) {
    let lines = ["a bb,é, a", &long_line(), "bb,, a a"];
    assert!(lines[1].len() > 256 << 10);
    let job = format!("[map]\nexplode = \"{list} as item\"\nvalue = ['item', 'length(line)']");
    let mut expected = String::new();
    for line in lines {
        let length = line.chars().count();
        for item in reference(line) {
            expected += &format!("{item}\t{length}\n");
        }
    }
    let published = tightly(&job, &lines.join("\n"));
    assert!(published.text() == expected, "{list}");
    assert_eq!(published.records["accepted"], 3);
}

fn owned<'t>(items: impl Iterator<Item = &'t str>) -> Vec<String> {
    items.map(String::from).collect()
}

#[test]
fn the_pieces_of_a_long_line() {
    assert_explodes_into("split(line)", |line| owned(line.split_whitespace()));
    assert_explodes_into("split(line, ',')", |line| owned(line.split(',')));
    assert_explodes_into("extract_all(line, 'bb')", |line| owned(line.matches("bb")));
    assert_explodes_into("sort(split(line, ','))", |line| {
        let mut pieces = owned(line.split(','));
        pieces.sort();
        pieces
    });
}

#[test]
fn the_ngrams_of_a_long_line() {
    assert_explodes_into("ngrams(split(line, ','), 3, '+')", |line| {
        let pieces: Vec<_> = line.split(',').collect();
        pieces.windows(3).map(|gram| gram.join("+")).collect()
    });
    assert_explodes_into("ngrams(line, 2)", |line| {
        let characters: Vec<_> = line.chars().collect();
        characters.windows(2).map(String::from_iter).collect()
    });
}

#[test]
fn the_items_of_a_long_array() {
    let job = format!(
        "[parser]\nkind = 'json'\n[map]\nexplode = 'a as item'\nkey = \"coalesce(item, '-')\"\n{COUNT}"
    );
    let input = format!("{{\"a\":[{}7]}}\n", "\"abc\",null,".repeat(60_000));
    assert_eq!(tightly(&job, &input).text(), "-\t60000\n7\t1\nabc\t60000\n");
}

#[test]
fn a_long_record_whose_last_row_is_bad_leaves_no_row() {
    let job = format!(
        "[map]\nexplode = 'split(line) as item'\nvalue = 'number(item)'\n[reduce]\nkind = 'sum'
        [[counter]]\nname = 'rows'\n{ANY_BAD}"
    );
    let ones = "1 ".repeat(140_000);
    let published = tightly(&job, &format!("2 3\n{ones}x\n{ones}\n"));
    assert_eq!(published.text(), "140005\n");
    assert_eq!(published.rejected_lines(), [2]);
    assert_eq!(published.records["accepted"], 2);
    assert_eq!(published.counters["Job"]["rows"], 140_002);
}

#[test]
fn a_long_record_whose_last_list_is_bad_leaves_no_row() {
    let job = format!(
        "[map]\nexplode = ['range(2) as n', 'ngrams(line, 1 - n) as item']\nkey = 'item'\n{COUNT}\n{ANY_BAD}"
    );
    let sandbox = Sandbox::with_job(
        &format!("{job}\n[output]\nmin_rows = 0"),
        &["x".repeat(270_000)],
    );
    within(&sandbox, "64MiB", "8").exits(0);
    let published = sandbox.published("out");
    assert_eq!(published.text(), "");
    assert_eq!(published.rejected_lines(), [1]);
}

#[test]
fn two_explodes_give_every_pair_on_any_threads() {
    let job = format!(
        "[map]\nexplode = ['split(line) as a', 'split(line) as b']\nwhere = \"a <> '0'\"\nkey = 'a || b'\n{COUNT}"
    );
    let mut input = String::new();
    let mut counts = BTreeMap::<String, usize>::new();
    for length in [2, 230, 1, 90, 90, 90, 90, 3] {
        let words: Vec<_> = (0..length).map(|at| (at % 3).to_string()).collect();
        input += &(words.join(" ") + "\n");
        for a in words.iter().filter(|a| *a != "0") {
            for b in &words {
                *counts.entry(format!("{a}{b}")).or_default() += 1;
            }
        }
    }
    let rows = counts
        .iter()
        .map(|(pair, count)| format!("{pair}\t{count}\n"));
    let published = Sandbox::with_job(&job, &[input]).run();
    assert_eq!(published.text(), rows.collect::<String>());
    assert_eq!(published.records["filtered"], 1);
}

#[test]
fn the_limit_on_rows_holds_across_the_pieces_of_a_record() {
    let job = format!(
        "[map]\nexplode = ['split(line) as a', 'range(100000) as b']\nwhere = 'false'\nvalue = 'b'\n{ANY_BAD}"
    );
    let published = tightly(&job, &format!("a\n{}\n", "a ".repeat(140_000)));
    assert_eq!(published.rejected_lines(), [2]);
    assert!(published.rejected[0].to_string().contains("10000000 rows"));
}

#[test]
fn a_record_with_very_many_matches_is_kept_or_dropped_whole() {
    let job = format!(
        "[[lookup]]\nname = 't'\nglob = 'table'\nmatches = 'all'
        [map]\nvalue = 'case when number(t.line) = number(line) then number(file_name()) else 1 end'
        [reduce]\nkind = 'sum'\n{ANY_BAD}"
    );
    let sandbox = Sandbox::with_job(&job, &["-1\n39999\n-2\n"]);
    sandbox.write(
        "table",
        String::from_iter((0..40_000).map(|at| format!("{at}\n"))),
    );
    let published = sandbox.run();
    assert_eq!(published.text(), "80000\n");
    assert_eq!(published.rejected_lines(), [2]);
}

/// Makes a text 1,024 times as long as the line.
const GROWING: &str = "[map]\nlet = ['line || line || line || line as a', 'a || a || a || a as b',
    'b || b || b || b as c', 'c || c || c || c as d']\nvalue = 'length(d || d || d || d)'";

#[test]
fn records_that_fit_only_one_at_a_time() {
    let line = "x".repeat(4000) + "\n";
    assert_eq!(
        tightly(GROWING, &line.repeat(16)).text(),
        "4096000\n".repeat(16)
    );
}

#[test]
fn a_record_that_does_not_fit_is_named_with_what_it_needs() {
    let sandbox = Sandbox::with_job(GROWING, &[format!("a\nb\n{}\nc\n", "x".repeat(50_000))]);
    for threads in ["1", "8"] {
        within(&sandbox, "64MiB", threads)
            .exits(1)
            .says(&["0.txt:3: the record needs at least 81 MiB of memory"]);
    }
    within(&sandbox, "81MiB", "8").exits(0);
    assert_eq!(
        sandbox.published("out").text(),
        "1024\n1024\n51200000\n1024\n"
    );
}

#[test]
fn no_joined_text_is_longer_than_that_of_a_function() {
    let job = format!("{GROWING}\n{ANY_BAD}");
    let published = tightly(&job, &format!("a\n{}\n", "x".repeat(66_000)));
    assert_eq!(published.text(), "1024\n");
    assert!(
        published.rejected[0]
            .to_string()
            .contains("more than 64 MiB")
    );
}

#[test]
fn a_run_that_starts_anew_counts_each_record_once() {
    let job = format!("[map]\nvalue = 'number(line)'\n[[counter]]\nname = 'rows'\n{ANY_BAD}");
    let input = format!("1\nx\n{}\n2\n", "y".repeat(9 << 20));
    let published = tightly(&job, &input);
    assert_eq!(published.text(), "1\n2\n");
    assert_eq!(published.rejected_lines(), [2, 3]);
    assert_eq!(published.counters["Job"]["rows"], 2);
}

#[test]
fn a_pipe_has_room_for_a_long_line_from_the_start() {
    let sandbox = Sandbox::with_job("[map]\nvalue = 'length(line)'", &[""; 0]);
    let input = format!("a\n{}\n", "x".repeat(12 << 20));
    let arguments = ["job.toml", "--input", "-", "--memory", "64MiB"];
    sandbox.piped(&arguments, input).exits(0);
    assert_eq!(sandbox.published("out").text(), "1\n12582912\n");
}

#[test]
fn a_large_window_counts_only_as_far_as_text_fills_it() {
    let packed = |lines: usize| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(27).unwrap();
        let line = "x".repeat(99_999) + "\n";
        (0..lines).for_each(|_| encoder.write_all(line.as_bytes()).unwrap());
        encoder.finish().unwrap()
    };
    let job = format!("[map]\n{COUNT}\n[bad_records]\nmax_files = 1");
    let sandbox = Sandbox::with_job(&job, &[packed(100), packed(100)]);
    within(&sandbox, "64MiB", "8").exits(0);
    assert_eq!(sandbox.published("out").text(), "200\n");

    sandbox.write("in/1.txt", packed(500));
    within(&sandbox, "64MiB", "8")
        .exits(1)
        .says(&["1.txt: its compression window needs at least 146 MiB"]);
}

#[test]
fn pages_and_blocks_count_as_they_unpack() {
    for (format, field, problem) in [
        ("parquet", "wide", "0.bin: holding its pages needs at least"),
        (
            "sequence",
            "key",
            "0.bin: holding its blocks needs at least",
        ),
    ] {
        let store = format!(
            "[input]\nmax_record = '64MiB'\n[map]\nvalue = 'line as wide'\n\
             [output]\nformat = '{format}'\ncompression = 'zstd'"
        );
        let sandbox = Sandbox::with_job(&store, &["x".repeat(60_000_000)]);
        sandbox.mrrun(&["job.toml"]).exits(0);
        let (_, stored) = sandbox.stored_parts("out").pop_first().unwrap();

        let reader = Sandbox::new();
        reader.write("in/0.bin", stored);
        reader.job(&format!(
            "[input]\nmax_record = '64MiB'\n[parser]\nkind = '{format}'\n\
             [map]\nvalue = 'length({field})'\n[bad_records]\nmax_files = 1"
        ));
        within(&reader, "64MiB", "8").exits(1).says(&[problem]);
        within(&reader, "256MiB", "8").exits(0);
        assert_eq!(reader.published("out").text(), "60000000\n");
    }
}

#[test]
fn counters_whose_values_do_not_fit() {
    let job = "[map]\nvalue = '1'\n[[counter]]\nname = 'each'\nby = \"lpad(line, 10000)\"";
    let input: String = (0..3000).map(|at| format!("{at}\n")).collect();
    let sandbox = Sandbox::with_job(job, &[input]);
    within(&sandbox, "64MiB", "1")
        .exits(1)
        .says(&["`each`", "MiB of memory"]);
}

#[test]
fn each_of_many_counters_has_its_own_values() {
    let mut job = "[map]\nvalue = '1'".to_string();
    for at in 0..40 {
        job += &format!(
            "\n[[counter]]\nname = 'c{at}'\nby = 'line'\nadd = {at}\nwhen = 'line >= {at}'"
        );
    }
    let input: String = (0..400).map(|at| format!("{}\n", at % 40)).collect();
    let counters = &Sandbox::with_job(&job, &[input]).run().counters["Job"];
    assert_eq!(counters.as_object().unwrap().len(), 40 * 41 / 2);
    assert_eq!(counters["c2.39"], 20);
    assert_eq!(counters["c39.39"], 390);
}

#[test]
fn more_files_than_can_be_tracked() {
    let sandbox = Sandbox::with_job(&format!("[map]\n{COUNT}"), &[""; 0]);
    // Long paths, so that few are enough.
    let folder = format!("in/{}", format!("{}/", "d".repeat(250)).repeat(15));
    sandbox.write(&format!("{folder}first"), "a\n");
    for at in 0..6500 {
        std::fs::File::create(sandbox.path(&format!("{folder}{at}"))).unwrap();
    }
    within(&sandbox, "64MiB", "2")
        .exits(1)
        .says(&["keeping track of 6501 files needs at least"]);
    // The second run replaces an output whose report is large.
    for _ in 0..2 {
        within(&sandbox, "96MiB", "2").exits(0);
    }
    assert_eq!(sandbox.published("out").text(), "1\n");
}

#[test]
fn what_a_window_may_keep_does_not_depend_on_threads() {
    let job = "[map]\nvalue = 'line'\n[reduce]\nkind = 'window'
        columns = ['running(count_distinct(line)) as seen']\nhaving = 'seen > 29999'";
    let input: String = (0..30_000).map(|at| format!("{at:060}\n")).collect();
    assert_eq!(
        tightly(job, &input).text(),
        format!("{:060}\t30000\n", 29_999)
    );

    let job = "[map]\nvalue = 'line'\n[reduce]\nkind = 'window'
        columns = ['length(collect(line)) as n', 'row_number() as at']\nhaving = 'at = 1'";
    assert_eq!(
        tightly(job, &input).text(),
        format!("{:060}\t30000\t1\n", 0)
    );
}
