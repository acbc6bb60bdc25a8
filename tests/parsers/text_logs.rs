//! `logfmt` and `syslog`.

use serde_json::json;

use super::{read, rejects, rows, sandbox};

#[test]
fn logfmt_pairs() {
    let input = r#"a=1 msg="say \"hi\"\n a=2" http.url=/x?y=z
  msg=	a=C:\new flag a=last
"a=quoted" a msg="\d"
plain text
a=1 other="cut
a="x"y
"#;
    let published = read("kind = \"logfmt\"\noptional = true", &["a", "msg", "http.url"], input);
    assert_eq!(rows(&published), json!([["1", "say \"hi\"\n a=2", "/x?y=z"], ["last", "", null], ["", "\\d", null]]));
    rejects(&published, &[(4, "no key=value"), (5, "cut off"), (6, "follows a closing quote")]);
    rejects(&read("kind = \"logfmt\"", &["a"], "A=1"), &[(1, "no such key")]);
}

fn syslog(zone: &str, values: &[&str], modified: &str, input: &str) -> crate::support::Published {
    let sandbox = sandbox("kind = \"syslog\"", values, &[input]);
    let job = std::fs::read_to_string(sandbox.path("job.toml")).unwrap();
    sandbox.write("job.toml", format!("timezone = {zone:?}\n{job}"));
    let file = std::fs::File::options().write(true).open(sandbox.path("in/0.txt")).unwrap();
    let seconds = modified.parse::<jiff::Timestamp>().unwrap().as_second() as u64;
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
    sandbox.run()
}

#[test]
fn syslog_forms() {
    let input = "<34>Oct 11 22:14:15 web1 su: failed on /dev/pts/8\n\
        Oct  1 02:04:05 web1 postfix/smtpd[12]: connect: from x\n\
        Oct 1 02:04:05.250 web1 last message repeated 2 times\n\
        <13>Oct 01 02:04:05 cron[7]: no host\n\
        2016-01-02T03:04:05.123456+01:00 ::1 kernel: [ 0.1] up\n\
        <165>1 2016-01-02T03:04:05Z web1 app 99 ID47 [a@1 k=\"x\\\"] y\"][b@1] \u{feff}hello\n\
        <0>1 - - - - - -\n\
        <165>1 2016-01-02T03:04:05Z web1 app 99 ID47 [a@1 k=\"cut\n\
        <192>Oct 11 22:14:15 web1 su: x\n\
        Oct 11 22:14:15\n\
        Apr 31 22:14:15 web1 su: x\n\
        not syslog\n";
    let values = ["time", "host", "app", "pid", "message", "facility", "severity"];
    insta::assert_snapshot!(syslog("UTC", &values, "2016-11-01T00:00:00Z", input));
}

#[test]
fn a_missing_year_is_the_latest_within_a_day_of_the_last_change() {
    let stamps = ["Dec 31 23:00:00", "Jan  1 09:00:00", "Jan  2 09:00:00", "Jan  2 09:00:01", "Feb 29 12:00:00"];
    let input = stamps.map(|stamp| format!("{stamp} h a: m\n")).concat();
    let expected = [
        "2018-12-31T23:00:00+09:00",
        "2019-01-01T09:00:00+09:00",
        "2019-01-02T09:00:00+09:00",
        "2018-01-02T09:00:01+09:00",
        "2016-02-29T12:00:00+09:00",
    ];
    assert_eq!(
        rows(&syslog("Asia/Tokyo", &["time"], "2019-01-01T00:00:00Z", &input)),
        json!(expected.map(|time| [time]))
    );
}
