//! Enough keys for threads to share their tables, and for the sort to need many buckets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::with_fields;
use crate::support::Sandbox;

/// With blocks of 2000 bytes, 4000 keys are many.
const WAYS: [&str; 5] = [
    "--threads 1 --block-bytes 2000",
    "--threads 4 --block-bytes 2000",
    "--threads 3 --block-bytes 2000 --spill-bytes 250000",
    "--threads 9 --block-bytes 300 --spill-bytes 80000",
    "--threads 2",
];

/// Each with a key, short or long, and a number that may be missing.
fn rows(large_numbers: bool) -> Vec<(String, Option<i128>)> {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |_| {
        let key = random.u32(..15_000);
        let stem = ["", "k", "https://example.com/a/long/shared/path/"][key as usize % 3];
        let number = match random.u16(..3000) {
            0 if large_numbers => Some(1 << 70),
            1..300 if large_numbers => Some((1 << 55) - 1),
            ..400 => None,
            _ => Some(random.i128(-9..300)),
        };
        (format!("{stem}{key}"), number)
    };
    (0..30_000).map(row).collect()
}

fn spelled(number: Option<i128>) -> String {
    number.map_or(String::new(), |number| number.to_string())
}

fn input(rows: &[(String, Option<i128>)]) -> String {
    rows.iter()
        .map(|(key, number)| format!("{key}|{}\n", spelled(*number)))
        .collect()
}

fn by_key(rows: &[(String, Option<i128>)]) -> BTreeMap<&str, Vec<i128>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter()
        .for_each(|(key, number)| groups.entry(&**key).or_default().extend(number));
    groups
}

#[track_caller]
fn gives(
    job: &str,
    rows: &[(String, Option<i128>)],
    groups: usize,
    expected: impl Iterator<Item = String>,
) {
    let (sandbox, expected): (_, String) = (
        Sandbox::with_job(&with_fields("k n", job), &[input(rows)]),
        expected.collect(),
    );
    for way in WAYS {
        sandbox
            .mrrun(
                &["job.toml"]
                    .into_iter()
                    .chain(way.split(' '))
                    .collect::<Vec<_>>(),
            )
            .exits(0);
        let published = sandbox.published("out");
        assert!(published.text() == expected, "with {way}");
        assert_eq!(
            published.counters["Map-Reduce Framework"]["REDUCE_INPUT_GROUPS"], groups,
            "with {way}"
        );
        assert_eq!(
            sandbox.report("out")["spills"]["runs"] != 0,
            way.contains("spill"),
            "with {way}"
        );
    }
}

#[test]
fn sums_by_key_and_by_total() {
    let job = "[map]\nkey = 'k'\nvalue = 'n'\n[reduce]\nkind = 'sum'";
    for rows in [rows(false), rows(true)] {
        let total =
            |(key, numbers): (_, Vec<i128>)| (key, numbers.into_iter().reduce(|a, b| a + b));
        let mut totals: Vec<_> = by_key(&rows).into_iter().map(total).collect();
        let line = |(key, total): &(&str, _)| format!("{key}\t{}\n", spelled(*total));
        gives(job, &rows, totals.len(), totals.iter().map(line));
        totals.sort_by_key(|(_, total)| Reverse(*total));
        gives(
            &format!("{job}\n[output]\norder_by = 'n desc'"),
            &rows,
            totals.len(),
            totals.iter().map(line),
        );
    }
}

#[test]
fn several_streams() {
    let rows = rows(false);
    let job = "[map]\nkey = 'k'\n[reduce]\nkind = 'aggregate'\ncolumns = ['count_distinct(number(n))', 'first(number(n))']";
    let line = |(key, numbers): (&str, Vec<i128>)| {
        format!(
            "{key}\t{}\t{}\n",
            BTreeSet::from_iter(&numbers).len(),
            spelled(numbers.first().copied())
        )
    };
    gives(
        job,
        &rows,
        by_key(&rows).len(),
        by_key(&rows).into_iter().map(line),
    );
}

/// With nothing but cells beside them, values that the threads share are counted without a sort.
#[test]
fn many_distinct_values_in_few_groups() {
    for rows in [rows(false), rows(true)] {
        let mut groups = BTreeMap::<usize, Vec<&(String, Option<i128>)>>::new();
        for row in &rows {
            groups.entry(row.0.len()).or_default().push(row);
        }
        let job = "[map]\nkey = 'length(k)'\n[reduce]\nkind = 'aggregate'\ncolumns = \
            ['count_distinct(k)', 'sum(n)', 'count_distinct(number(n))', 'length(collect_distinct(number(n)))']";
        let line = |(length, rows): (&usize, &Vec<&(String, Option<i128>)>)| {
            let keys = BTreeSet::from_iter(rows.iter().map(|row| &row.0)).len();
            let numbers = rows.iter().filter_map(|row| row.1);
            let sum = spelled(numbers.clone().reduce(|a, b| a + b));
            let distinct = BTreeSet::from_iter(numbers).len();
            format!("{length}\t{keys}\t{sum}\t{distinct}\t{distinct}\n")
        };
        gives(job, &rows, groups.len(), groups.iter().map(line));
    }
}

#[test]
fn long_lists_keep_the_order_of_the_input() {
    let rows = rows(false);
    let mut groups = BTreeMap::<Option<i128>, Vec<&str>>::new();
    for (key, number) in &rows {
        groups
            .entry(number.map(|number| number % 40))
            .or_default()
            .push(key);
    }
    let job = "[map]\nkey = 'n % 40'\n[reduce]\nkind = 'aggregate'\ncolumns = 'collect(k)'";
    let line = |(rest, keys): (&Option<i128>, &Vec<&str>)| {
        format!("{}\t{}\n", spelled(*rest), keys.join(","))
    };
    gives(job, &rows, groups.len(), groups.iter().map(line));
}

/// Floats cannot tell these numbers apart, and many are equal.
#[test]
fn the_first_rows_of_each_key_are_those_of_a_sort() {
    const BASE: i128 = 1 << 62;
    let mut rows = rows(false);
    for (_, number) in &mut rows {
        *number = number.map(|number| {
            if number % 3 == 0 {
                BASE + number
            } else {
                number
            }
        });
    }
    for limit in [1, 2, 40] {
        let mut groups = BTreeMap::<String, Vec<&(String, Option<i128>)>>::new();
        for row in &rows {
            groups
                .entry(row.0[row.0.len().saturating_sub(3)..].into())
                .or_default()
                .push(row);
        }
        let mut lines = Vec::new();
        for (end, rows) in &mut groups {
            rows.sort_by_key(|row| Reverse(row.1));
            lines.extend(
                rows.iter()
                    .take(limit)
                    .map(|row| format!("{end}\t{}\n", row.0)),
            );
        }
        let job = format!(
            "[map]\nkey = \"extract(k, '(.{{1,3}})$')\"\nvalue = 'k'\n\
            [reduce]\nkind = 'top'\nlimit = {limit}\norder_by = 'number(n) desc'"
        );
        let published = Sandbox::with_job(&with_fields("k n", &job), &[input(&rows)]).run();
        assert!(published.text() == lines.concat(), "with {limit}");
    }
}

#[test]
fn one_key_that_fills_many_buckets() {
    let mut rows = rows(false);
    rows.iter_mut()
        .filter(|(_, number)| *number > Some(100))
        .for_each(|(key, _)| *key = "k5".into());
    let mut lines: Vec<_> = rows.iter().map(|(key, _)| format!("{key}\n")).collect();
    lines.sort();
    gives(
        "[map]\nkey = 'k'\n[reduce]\nkind = 'sort'",
        &rows,
        by_key(&rows).len(),
        lines.into_iter(),
    );
}

#[test]
fn counters_with_many_values_and_large_amounts() {
    let (rows, job) = (
        rows(true),
        "[map]\nkey = 'k'\n[[counter]]\nname = 'n'\nby = 'substr(k, -3)'\nadd = 'n'",
    );
    let mut expected = BTreeMap::<String, i128>::new();
    for (key, number) in rows
        .iter()
        .filter_map(|(key, number)| Some((key, (*number)?)))
    {
        *expected
            .entry(format!("n.{}", &key[key.len().saturating_sub(3)..]))
            .or_default() += number;
    }
    let sandbox = Sandbox::with_job(&with_fields("k n", job), &[input(&rows)]);
    sandbox
        .mrrun(&["job.toml", "--threads", "2", "--block-bytes", "9000"])
        .exits(0);
    assert_eq!(
        sandbox.published("out").counters["Job"],
        serde_json::json!(expected)
    );
}
