//! Percentiles, moments and picks, on numbers of any scale and size, and in groups of any size.

use std::collections::BTreeMap;

use super::{run, with_fields};
use crate::support::Sandbox;

fn by_key(columns: &str) -> String {
    with_fields(
        "k x y",
        &format!("[map]\nkey = 'k'\n[reduce]\nkind = 'aggregate'\ncolumns = {columns}"),
    )
}

/// The expected digits are those of exact fractions.
#[test]
fn moments_are_exact_and_rounded_once() {
    let input = "\
        flat|5|1\nflat|5.0|2\n\
        huge|99999999999999999999999999999999999998|3\n\
        huge|99999999999999999999999999999999999999|2\n\
        huge|99999999999999999999999999999999999997|4\n\
        mixed|1|2\nmixed|2.5|\nmixed|4.00|1.5\nmixed|-7.125|8\nmixed||3\n\
        none||1\none|3|4\n\
        wide|0.00000000000000000000000000000000000001|1\nwide|3000000000|2\n";
    let job = by_key("['variance(x)', 'stddev(x)', 'corr(x, y)']");
    assert_eq!(
        run(&job, input).text().replace('\t', " "),
        "flat 0 0 \nhuge 1 1 -1\nmixed 24.66015625 4.96589933949531 -0.981149245034457\nnone   \none   \n\
         wide 4500000000000000000 2121320343.55964 1\n"
    );
}

#[test]
fn percentiles_take_numbers_of_any_scale_and_size() {
    let input = "\
        far|0.0000000000000000001|\nfar|900|\nfar|-36028797018963968|\n\
        long|36028797018963968|\nlong|1.50|\nlong|-99999999999999999999.5|\nlong|2|\n\
        none||\nzero|0.00|\n";
    let job = by_key("['percentile(x, 0)', 'median(x)', 'percentile(x, 1)']");
    assert_eq!(
        run(&job, input).text().replace('\t', " "),
        "far -36028797018963968 0.0000000000000000001 900\n\
         long -99999999999999999999.5 1.75 36028797018963968\nnone   \nzero 0 0 0\n"
    );
}

/// x and y are equal, and no one scale suits all of them.
#[test]
fn moments_take_numbers_of_very_different_sizes_in_any_order() {
    let values = [
        "1.234567890123456e-18",
        "5e+17",
        "-2.5E3",
        "0.1",
        "12345678901234.567",
    ];
    let lines = values.iter().cycle().take(3000);
    let input: String = lines.map(|x| format!("k|{x}|{x}\n")).collect();
    let job = by_key("['stddev(x)', 'corr(x, y)']");
    assert_eq!(run(&job, &input).text(), "k\t200032106952445000\t1\n");
}

#[test]
fn the_extremes_of_times_and_dates_are_exact() {
    let input = "\
        early|1969-12-31T23:59:59.999999999Z|0001-01-01\nearly|1969-12-31T23:59:59.5Z|1969-12-31\n\
        mixed|2024-03-01T10:00:00Z|2024-02-29\nmixed|2024-03-01T10:00:00.000001Z|2023-12-31\n\
        mixed||9999-12-31\nmixed|2024-03-01T09:59:59.123456789Z|\nnone||\n";
    let job = by_key("['min(timestamp(x))', 'max(timestamp(x))', 'min(date(y))', 'max(date(y))']");
    assert_eq!(
        run(&job, input).text().replace('\t', " "),
        "early 1969-12-31T23:59:59.5Z 1969-12-31T23:59:59.999999999Z 0001-01-01 1969-12-31\n\
         mixed 2024-03-01T09:59:59.123456789Z 2024-03-01T10:00:00.000001Z 2023-12-31 9999-12-31\n\
         none    \n"
    );
}

#[test]
fn distinct_values_are_counted_for_many_small_groups() {
    let mut input = String::new();
    for row in 0..300_000 {
        input += &format!("{:06}|{}|\n", row % 100_000, row / 200_000);
    }
    let sandbox = Sandbox::with_job(&by_key("'count_distinct(x)'"), &[input]);
    // With small blocks, so few keys already go to the shared tables.
    sandbox
        .mrrun(&["job.toml", "--block-bytes", "4096"])
        .exits(0);
    let expected: String = (0..100_000).map(|key| format!("{key:06}\t2\n")).collect();
    assert!(sandbox.published("out").text() == expected);
}

/// Thousandths, with as few decimals as they need.
fn spelled(thousandths: i64) -> String {
    (thousandths as f64 / 1000.0).to_string()
}

#[test]
fn large_groups_of_mixed_scales_agree_with_a_sort() {
    let mut random = fastrand::Rng::with_seed(17);
    let mut groups = BTreeMap::<u8, Vec<(i64, usize)>>::new();
    let mut input = String::new();
    for line in 0..30_000 {
        let key = random.u8(..4) * random.u8(..3);
        let value = 10 * random.i64(-3000..3000);
        groups.entry(key).or_default().push((value, line));
        input += &format!("{key}|{}|{line}\n", spelled(value));
    }
    let mut expected = String::new();
    for (key, rows) in &mut groups {
        let last_line = rows[rows.len() - 1].1;
        rows.sort();
        let median = (rows[(rows.len() - 1) / 2].0 + rows[rows.len() / 2].0) / 2;
        let greatest = rows[rows.len() - 1].0;
        let (_, greatest_line) = rows.iter().find(|row| row.0 == greatest).unwrap();
        let sum: i64 = rows.iter().map(|row| row.0).sum();
        expected += &format!(
            "{key}\t{}\t{}\t{sum}.00\t{}\t{greatest_line}\t{last_line}\n",
            spelled(median),
            spelled(greatest),
            rows[0].1,
        );
    }
    let job = by_key(
        "['median(x)', 'max(x)', '1000 * sum(x)', 'arg_min(y, x)', 'arg_max(y, x)', 'last(y)']",
    );
    assert_eq!(run(&job, &input).text(), expected);
}

#[test]
fn a_large_group_that_64_bits_do_not_hold_has_its_median_in_any_memory() {
    let mut random = fastrand::Rng::with_seed(18);
    let mut values: Vec<i128> = (0..20_001)
        .map(|_| random.i128(..) >> random.u8(30..127))
        .collect();
    let input: String = values.iter().map(|value| format!("k|{value}|\n")).collect();
    values.sort_unstable();
    let expected = format!("k\t{}\t{}\n", values[10_000], values[18_000]);
    let job = by_key("['median(x)', 'percentile(x, 0.9)']");
    assert_eq!(run(&job, &input).text(), expected);
}

#[test]
fn picks_tell_apart_what_a_float_or_a_prefix_cannot() {
    let input = "\
        a|9007199254740993|same start, b\na|9007199254740992.50|same start, a\n\
        a|9007199254740993.1|same start, c\na|9007199254740999|\na||same start, d\n";
    let job = by_key("['arg_min(y, x)', \"arg_max(nullif(y, ''), x)\", 'max(text(y))']");
    assert_eq!(
        run(&job, input).text(),
        "a\tsame start, a\tsame start, c\tsame start, d\n"
    );
}

#[test]
fn whether_a_list_fits_does_not_depend_on_threads() {
    let job = "[map]\nkey = 'length(line)'\n\
               [reduce]\nkind = 'aggregate'\ncolumns = 'length(collect(lpad(line, 999)))'";
    let input: String = ["a\n", "bb\n", "ccc\n"]
        .map(|line| line.repeat(9000))
        .concat();
    let sandbox = Sandbox::with_job(job, &[input]);
    for threads in ["1", "16"] {
        let run = |memory| sandbox.mrrun(&["job.toml", "--threads", threads, "--memory", memory]);
        run("128MiB").exits(0);
        assert_eq!(
            sandbox.published("out").text(),
            "1\t9000\n2\t9000\n3\t9000\n"
        );
        run("64MiB").exits(1).says(&["does not fit in --memory"]);
    }
}

#[test]
fn moments_slide_in_a_window() {
    let rest = "[map]\nvalue = 'x'\n[reduce]\nkind = 'window'\norder_by = 'number(x)'\n\
                columns = ['running(variance(x))', 'moving(corr(x, y), 2)', 'median(x)']";
    assert_eq!(
        run(&with_fields("x y", rest), "1|1\n2.0|5.5\n3|2\n").text(),
        "1\t\t\t2\n2.0\t0.5\t1\t2\n3\t1\t-1\t2\n"
    );
}
