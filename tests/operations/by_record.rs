//! `dates.by`: each record belongs to the period of its own time, whatever becomes of its file.

use std::fs;
use std::io::Write;

use super::{names, remove, text, version};
use crate::support::Sandbox;

/// Sums lines of `time,k,v`.
pub(super) const BODY: &str = "[parser]\nkind = 'delimited'\ndelimiter = ','\n\
    fields = { time = 1, k = 2, v = 3 }\n[map]\nkey = 'k'\nvalue = 'v'\n[reduce]\nkind = 'sum'\n";
const THREE_DAYS: &str = "from = 2024-03-04\nto = 2024-03-06";
const DAYS: [&str; 3] = ["out/2024-03-04", "out/2024-03-05", "out/2024-03-06"];

fn write_job(sandbox: &Sandbox, dates: &str, more: &str) {
    let paths = "input.glob = 'in/*'\noutput.dir = 'out/${date}'";
    let job = format!("{paths}\n{more}\n[dates]\nby = 'time'\n{dates}\n{BODY}");
    sandbox.write("job.toml", job);
}

/// Each is a day of March 2024, an hour and a value.
fn lines(records: &[(u8, u8, u32)]) -> String {
    let line = |(day, hour, value): &_| format!("2024-03-{day:02}T{hour:02}:00:00Z,k,{value}\n");
    records.iter().map(line).collect()
}

pub(super) fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn sums(sandbox: &Sandbox, dirs: &[&str]) -> String {
    let each: Vec<String> = dirs.iter().map(|dir| text(sandbox, dir)).collect();
    each.concat().replace("k\t", "").replace('\n', " ")
}

/// The 5th has records in both files.
fn published() -> Sandbox {
    let sandbox = Sandbox::new();
    write_job(&sandbox, THREE_DAYS, "");
    sandbox.write("in/log.1", lines(&[(4, 9, 1), (5, 3, 2)]));
    sandbox.write("in/log", lines(&[(5, 9, 4), (6, 3, 8)]));
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "1 6 8 ");
    sandbox
}

#[test]
fn renaming_compressing_copying_and_losing_the_index_make_no_day_due() {
    let sandbox = published();
    let stays = || {
        sandbox
            .mrrun(&["job.toml"])
            .exits(0)
            .says(&["3 days up to date"])
    };
    sandbox.write("in/log.2.gz", gzip(super::read(&sandbox, "in/log.1")));
    stays();
    fs::rename(sandbox.path("in/log"), sandbox.path("in/log.1")).unwrap();
    sandbox.write("in/log", lines(&[(7, 1, 16)]));
    stays();
    sandbox.write("in/half-copied", lines(&[(5, 9, 4)]));
    stays();
    remove(&sandbox, "out/.job.mrrun-index");
    stays();
    let index = super::read(&sandbox, "out/.job.mrrun-index");
    sandbox.write(
        "out/.job.mrrun-index",
        index.replace("\"timed\":1", "\"timed\":2"),
    );
    stays();
    sandbox.mrrun(&["job.toml", "--force"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "1 6 8 ");
}

#[test]
fn a_day_that_has_lost_records_is_kept_until_it_may_shrink() {
    let sandbox = published();
    remove(&sandbox, "in/log.1");
    let late = [(5, 9, 4), (6, 3, 8), (5, 1, 100), (5, 2, 100), (6, 4, 100)];
    sandbox.write("in/log", lines(&late));
    for arguments in [&["job.toml"][..], &["job.toml", "--force"]] {
        sandbox.mrrun(arguments).exits(0).says(&["2 days kept"]);
        assert_eq!(sums(&sandbox, &DAYS), "1 6 108 ");
    }
    let status = sandbox.mrrun(&["status", "job.toml"]).exits(0);
    status.says(&["2 records were left out"]);
    sandbox.mrrun(&["job.toml", "--allow-shrink"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "1 204 108 ");
}

#[test]
fn new_records_under_an_old_name_do_not_hide_a_loss() {
    let sandbox = published();
    sandbox.write("in/log", lines(&[(6, 5, 100), (6, 6, 100)]));
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "1 6 8 ");
}

#[test]
fn a_corrected_record_reruns_its_day_alone() {
    let sandbox = published();
    let before = version(&sandbox, DAYS[1]);
    sandbox.write("in/log.1", lines(&[(4, 9, 7), (5, 3, 2)]));
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "7 6 8 ");
    assert_eq!(version(&sandbox, DAYS[1]), before);
}

#[test]
fn a_changed_job_remakes_the_days_whose_files_are_all_there() {
    let sandbox = published();
    write_job(&sandbox, THREE_DAYS, "timezone = 'America/New_York'");
    sandbox.write("in/new", lines(&[(6, 12, 16)]));
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "3 12 16 ");
    remove(&sandbox, "in/log");
    write_job(&sandbox, THREE_DAYS, "");
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "1 12 16 ");
}

#[test]
fn days_before_the_oldest_record_pass_and_later_silent_ones_are_missing() {
    let sandbox = Sandbox::new();
    write_job(&sandbox, "from = 2024-03-01\nto = 2024-03-06", "");
    sandbox.write("in/log", lines(&[(4, 9, 1), (6, 3, 8)]));
    let ran = sandbox.mrrun(&["job.toml"]).exits(3);
    assert_eq!(ran.stderr.matches("error").count(), 1, "{}", ran.stderr);
    ran.says(&[
        "no record is from 2024-03-05",
        "begin at 2024-03-04T09:00:00",
    ]);
    assert_eq!(
        sandbox.report(DAYS[0])["records_begin"],
        "2024-03-04T09:00:00+00:00"
    );
    assert!(sandbox.report(DAYS[2])["records_begin"].is_null());
    let status = sandbox.mrrun(&["status", "job.toml"]).exits(0);
    assert_eq!(
        status.stdout.matches("\njob ").count(),
        3,
        "{}",
        status.stdout
    );

    write_job(
        &sandbox,
        "from = 2024-03-01\nto = 2024-03-06\nskip = [2024-03-05]",
        "",
    );
    assert_eq!(sandbox.mrrun(&["job.toml", "--quiet"]).exits(0).stderr, "");
}

#[test]
fn a_record_with_no_time_counts_against_its_neighbour() {
    let sandbox = Sandbox::new();
    write_job(&sandbox, THREE_DAYS, "bad_records.max = 9");
    let [first, second, third] = [4, 5, 6].map(|day| lines(&[(day, 9, 1)]));
    sandbox.write(
        "in/log",
        format!("?\n{first}{second},k,1\nnever,k,1\n{third}"),
    );
    sandbox.write("in/stray", "?\n");
    let days = sandbox.replay(&["job.toml"], &DAYS);
    let rejected: Vec<_> = days.iter().map(|day| day.rejected_lines()).collect();
    assert_eq!(rejected, [vec![1], vec![4, 5], vec![1]]);

    write_job(&sandbox, THREE_DAYS, "");
    sandbox.write("in/log", format!("{first}{second}?\n{third}"));
    remove(&sandbox, "in/stray");
    fs::remove_dir_all(sandbox.path("out")).unwrap();
    sandbox
        .mrrun(&["job.toml"])
        .exits(4)
        .says(&["job 2024-03-05", "in/log:3"]);
    assert_eq!(sums(&sandbox, &[DAYS[0], DAYS[2]]), "1 1 ");
}

#[test]
fn a_damaged_file_is_never_passed_over() {
    let sandbox = published();
    let packed = gzip(lines(&[(5, 1, 100)]));
    sandbox.write("in/log.3.gz", &packed[..packed.len() - 6]);
    sandbox
        .mrrun(&["job.toml"])
        .exits(1)
        .says(&["log.3.gz", "max_files"]);
    sandbox.write("in/log.3.gz", packed);
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS), "1 106 8 ");
}

#[test]
fn weeks_months_hours_and_windows_take_their_records() {
    let records: Vec<_> = (6..=31).map(|day| (day, 9, 1)).collect();
    let run = |dates: &str, more: &str, dirs: &[&str]| {
        let sandbox = Sandbox::new();
        write_job(&sandbox, dates, more);
        sandbox.write("in/log", lines(&records));
        sandbox.replay(&["job.toml"], dirs);
        (sums(&sandbox, dirs), names(&sandbox, "out").len() - 1)
    };
    let march = "from = 2024-02-01\nto = 2024-03-31";
    let weeks = run(
        &format!("{march}\nevery = 'week'"),
        "",
        &[DAYS[0], "out/2024-03-11"],
    );
    assert_eq!(weeks, ("5 7 ".into(), 4));
    let months = run(
        &format!("{march}\nevery = 'month'"),
        "",
        &["out/2024-03-01"],
    );
    assert_eq!(months, ("26 ".into(), 1));
    let dirs = ["out/2024-03-07", "out/2024-03-08"];
    let windows = run("from = 2024-03-01\nto = 2024-03-09\nwindow = 3", "", &dirs);
    assert_eq!(windows, ("2 3 ".into(), 4));
    let hourly = "from = 2024-03-06\nto = 2024-03-06\nevery = 'hour'";
    let hours = run(hourly, "input.allow_missing = true", &["out/2024-03-06T09"]);
    assert_eq!(hours, ("1 ".into(), 15));
}

#[test]
fn a_roll_up_begins_where_its_records_do() {
    let sandbox = Sandbox::new();
    write_job(&sandbox, "from = 2024-02-26\nto = 2024-03-10", "");
    sandbox.write("in/log", lines(&[(8, 9, 1), (9, 9, 2), (10, 9, 4)]));
    sandbox.write(
        "weekly.toml",
        "dates = { from = 2024-02-26, to = 2024-03-10, every = 'week' }\ninput.job = 'job.toml'\n\
         parser = { kind = 'delimited', fields = { k = 1, v = 2 } }\n\
         map = { key = 'k', value = 'v' }\nreduce.kind = 'sum'\noutput.dir = 'weeks/${date}'",
    );
    assert_eq!(
        sandbox.mrrun(&["weekly.toml", "--quiet"]).exits(0).stderr,
        ""
    );
    assert_eq!(names(&sandbox, "weeks"), ["2024-03-04"]);
    assert_eq!(text(&sandbox, "weeks/2024-03-04"), "k\t7\n");
    let report = sandbox.report("weeks/2024-03-04");
    assert_eq!(report["records_begin"], "2024-03-08T09:00:00+00:00");
}

#[test]
fn records_are_found_in_the_files_and_outputs_of_other_days() {
    let sandbox = Sandbox::new();
    sandbox.write("in/2024-03-04", lines(&[(4, 9, 1), (5, 3, 2)]));
    sandbox.write("in/2024-03-05", lines(&[(4, 23, 4), (5, 9, 8)]));
    let dates = "[dates]\nfrom = 2024-03-04\nto = 2024-03-05";
    let paths = "input.glob = 'in/${date}'\noutput.dir = 'copy/${date}'";
    sandbox.write("copy.toml", format!("{paths}\nmap.value = 'line'\n{dates}"));
    for input in ["glob = 'in/${date}'", "job = 'copy.toml'"] {
        let job =
            format!("input.{input}\noutput.dir = 'out/${{date}}'\n{dates}\nby = 'time'\n{BODY}");
        sandbox.write("job.toml", job);
        sandbox.mrrun(&["job.toml"]).exits(0);
        assert_eq!(sums(&sandbox, &DAYS[..2]), "5 10 ");
        fs::remove_dir_all(sandbox.path("out")).unwrap();
    }
}

#[test]
fn check_preview_and_test_know_the_records_dates() {
    let sandbox = Sandbox::new();
    let input = lines(&[(4, 9, 1), (5, 3, 2)]);
    let tests = format!(
        "test = [{{ name = 'all', input = {input:?}, expect = \"k\\t3\" }},\n\
         {{ name = 'one', date = 2024-03-05, input = {input:?}, expect = \"k\\t2\" }}]"
    );
    write_job(&sandbox, THREE_DAYS, &tests);
    sandbox.write("in/log", lines(&[(4, 9, 1)]).repeat(30_000) + &input);
    sandbox
        .mrrun(&["test", "job.toml"])
        .exits(0)
        .says(&["2 tests passed"]);
    sandbox
        .mrrun(&["check", "job.toml"])
        .exits(0)
        .says(&["1 file"]);
    let preview = sandbox.mrrun(&["preview", "job.toml", "--date", "2024-03-05"]);
    preview.exits(0).says(&["1 accepted, 0 filtered"]);
    assert_eq!(names(&sandbox, "."), ["in", "job.toml"]);

    let job = super::read(&sandbox, "job.toml").replace("by = 'time'", "by = '$date'");
    sandbox.write("job.toml", job);
    sandbox
        .mrrun(&["check", "job.toml"])
        .exits(2)
        .says(&["from the record alone"]);
}

#[test]
fn a_window_that_is_longer_than_the_logs_are_kept_is_missing_input() {
    let sandbox = Sandbox::new();
    write_job(
        &sandbox,
        "from = 2024-03-04\nto = 2024-03-05\nwindow = 3",
        "",
    );
    sandbox.write("in/log.2", lines(&[(4, 9, 1)]));
    sandbox.write("in/log.1", lines(&[(5, 9, 2)]));
    sandbox.mrrun(&["job.toml"]).exits(0);
    remove(&sandbox, "in/log.2");
    sandbox.write("in/log", lines(&[(6, 9, 4)]));
    write_job(&sandbox, &format!("{THREE_DAYS}\nwindow = 3"), "");
    let ran = sandbox.mrrun(&["job.toml"]).exits(3);
    ran.says(&["job 2024-03-06: no record is from 2024-03-04"]);
    assert_eq!(sums(&sandbox, &DAYS[..2]), "1 3 ");
}

#[test]
fn each_input_has_its_own_time_and_needs_its_own_records() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        "dates = { from = 2024-03-04, to = 2024-03-06, by = 'time' }\n\
         map = { key = 'k', value = 'v' }\nreduce.kind = 'sum'\noutput.dir = 'out/${date}'\n\
         [[input]]\nname = 'a'\nglob = 'a'\n\
         parser = { kind = 'delimited', delimiter = ',', fields = { time = 1, k = 2, v = 3 } }\n\
         [[input]]\nname = 'b'\nglob = 'b'\nlet = 'day as time'\n\
         parser = { kind = 'delimited', delimiter = ',', fields = { v = 1, k = 2, day = 3 } }",
    );
    sandbox.write("a", lines(&[(4, 9, 1), (5, 9, 2), (6, 9, 4)]));
    sandbox.write("b", "10,k,2024-03-05\n20,k,2024-03-04\n");
    let ran = sandbox.mrrun(&["job.toml"]).exits(3);
    ran.says(&["no record of b is from 2024-03-06"]);
    assert_eq!(sums(&sandbox, &DAYS[..2]), "21 12 ");
}

#[test]
fn an_allowed_damaged_file_is_left_out_until_it_is_mended() {
    let sandbox = Sandbox::new();
    write_job(
        &sandbox,
        "from = 2024-03-04\nto = 2024-03-04",
        "bad_records.max_files = 1",
    );
    let packed = gzip(lines(&[(4, 1, 100)]));
    sandbox.write("in/log", lines(&[(4, 9, 1)]));
    sandbox.write("in/log.1.gz", &packed[..packed.len() - 6]);
    sandbox.mrrun(&["job.toml"]).exits(0).says(&["log.1.gz"]);
    sandbox
        .mrrun(&["job.toml"])
        .exits(0)
        .says(&["1 day up to date"]);
    sandbox.write("in/log.1.gz", packed);
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS[..1]), "101 ");
}

#[test]
fn equal_files_in_folders_that_give_fields_are_no_copies() {
    let sandbox = Sandbox::new();
    write_job(&sandbox, "from = 2024-03-04\nto = 2024-03-04", "");
    let job = super::read(&sandbox, "job.toml").replace("in/*", "in/*/*");
    sandbox.write("job.toml", job);
    for name in ["host=a/log", "host=a/log.bak", "host=b/log"] {
        sandbox.write(&format!("in/{name}"), lines(&[(4, 9, 1)]));
    }
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(sums(&sandbox, &DAYS[..1]), "2 ");
}

#[test]
fn a_pipe_with_no_record_of_the_date_prints_no_zero() {
    let sandbox = Sandbox::new();
    write_job(&sandbox, THREE_DAYS, "");
    let piped = |date: &str| {
        let arguments = ["job.toml", "--input", "-", "--output", "-", "--date", date];
        let ran = sandbox.piped(&arguments, lines(&[(4, 9, 1)]));
        (ran.code, ran.stdout)
    };
    assert_eq!(piped("2024-03-04"), (Some(0), "k\t1\n".into()));
    assert_eq!(piped("2024-03-05"), (Some(3), String::new()));
}

#[test]
fn equal_logs_of_other_names_are_no_copies_to_a_job_that_uses_names() {
    let sandbox = Sandbox::new();
    write_job(&sandbox, "from = 2024-03-04\nto = 2024-03-04", "");
    let job = super::read(&sandbox, "job.toml").replace("key = 'k'", "key = 'file_name()'");
    sandbox.write("job.toml", job);
    for name in ["web1.log", "web1.log.1", "web1.log-20240305", "web2.log"] {
        sandbox.write(&format!("in/{name}"), lines(&[(4, 9, 1)]));
    }
    sandbox.mrrun(&["job.toml"]).exits(0);
    assert_eq!(text(&sandbox, DAYS[0]), "web1.log\t1\nweb2.log\t1\n");
}

#[test]
fn a_window_needs_no_table_from_before_the_records_begin() {
    let sandbox = published();
    sandbox.write(
        "joined.toml",
        format!(
            "input.glob = 'in/*'\noutput.dir = 'joined/${{date}}'\n\
             [dates]\nby = 'time'\nwindow = 3\n{THREE_DAYS}\n{BODY}\
             [[lookup]]\nname = 'day'\njob = 'job.toml'\nmatches = 'all'\nkey = 'k'\non = 'k'\n\
             parser = {{ kind = 'delimited', fields = {{ k = 1 }} }}"
        ),
    );
    sandbox.mrrun(&["joined.toml"]).exits(0);
    let days = [
        "joined/2024-03-04",
        "joined/2024-03-05",
        "joined/2024-03-06",
    ];
    assert_eq!(sums(&sandbox, &days), "1 14 45 ");
}

#[test]
fn equal_rows_under_other_headers_are_other_records() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        "dates = { from = 2024-03-04, to = 2024-03-04, by = 'time' }\ninput.glob = 'in/*'\n\
         parser.kind = 'csv'\nmap.value = 'a'\nreduce.kind = 'sum'\noutput.dir = 'out/${date}'",
    );
    let sum_after = |name: &str, header: &str| {
        sandbox.write(name, format!("{header}\n2024-03-04,1,20\n"));
        sandbox.mrrun(&["job.toml"]).exits(0);
        text(&sandbox, DAYS[0])
    };
    assert_eq!(sum_after("in/one", "time,a,b"), "1\n");
    assert_eq!(sum_after("in/one", "time,b,a"), "20\n");
    assert_eq!(sum_after("in/copy", "Time,B,A"), "20\n");
    assert_eq!(sum_after("in/other", "time,a,b"), "21\n");
}
