use serde_json::json;

use super::{read, read_once, refuses, rejects, rows};

fn regex(pattern: &str) -> String {
    format!("kind = \"regex\"\npattern = {pattern:?}")
}

#[test]
fn groups_are_fields_and_a_match_may_start_anywhere() {
    let (parser, input) = (regex(r"(?<key>\w+)=(?:(?<number>\d+)|(?P<word>\w*))"), "a=1\n!! größe=groß\nnothing\nb=\n");
    let expected = json!([["a", "1", null], ["größe", null, "groß"], ["b", null, ""]]);
    let published = read(&parser, &["key", "number", "word"], input);
    assert_eq!(rows(&published), expected);
    rejects(&published, &[(3, "does not match")]);
    let filtered = read(&(parser + "\nunmatched = \"filter\""), &["key", "number", "word"], input);
    assert_eq!((rows(&filtered), &filtered.records["filtered"]), (expected, &json!(1)));
}

#[test]
fn grok_names_may_repeat_and_definitions_may_be_added() {
    let parser = regex(r"^(?:%{IP:peer.name}|<%{CODE:peer.name}>) %{INT:n:int}%{2}\%\{$")
        + "\npatterns = { CODE = '%{WORD}-\\d' }";
    let published = read(&parser, &["peer.name", "n"], "192.0.2.1 -4%%%{\n<ab-1> 5%%%{\n");
    assert_eq!(rows(&published), json!([["192.0.2.1", "-4"], ["ab-1", "5"]]));
}

#[test]
fn common_patterns_take_their_whole_text() {
    let cases = [
        ("IP", "255.249.26.0"),
        ("IP", "2001:db8::8a2e:370:7334"),
        ("IP", "2001:db8:0:0:0:0:2:1"),
        ("IP", "::ffff:192.0.2.128"),
        ("IP", "fe80::1%eth0"),
        ("HOSTPORT", "db-1.example.org:5432"),
        ("MAC", "00:00:5e:00:53:AF"),
        ("UUID", "123e4567-e89b-12d3-a456-426614174000"),
        ("NUMBER", "-0.25"),
        ("QS", r#""a \"b\"""#),
        ("EMAILADDRESS", "ops+logs@example.org"),
        ("URI", "https://ops:x@example.org:8080/a/b.html?c=1&d=%20"),
        ("PATH", "/var/log/app-1.log"),
        ("TIMESTAMP_ISO8601", "2016-12-31T23:59:60.123+08:00"),
        ("DATESTAMP", "12/31/2016 23:59:59"),
        ("DATESTAMP_RFC2822", "Sat, 02 Jan 2016 03:04:05 +0000"),
        ("HTTPDATE", "17/May/2015:12:35:30 +0000"),
        ("SYSLOGBASE", "Oct  1 22:14:15 web1 postfix/smtpd[12]:"),
        ("LOGLEVEL", "WARNING"),
        ("JAVACLASS", "org.example.Outer$Inner"),
    ];
    let choices = cases.iter().enumerate().map(|(number, (name, _))| format!("^{number} %{{{name}:text}}"));
    let input: String = cases.iter().enumerate().map(|(number, (_, text))| format!("{number} {text}\n")).collect();
    let published = read_once(&regex(&Vec::from_iter(choices).join("|")), &["text"], input + "0 256.1.1.1\n");
    assert_eq!(rows(&published), json!(cases.map(|(_, text)| [text])));
    assert_eq!(published.rejected_lines(), [21]);
}

#[test]
fn apache_lines_have_their_usual_names() {
    let line = r#"192.0.2.1 - - [17/May/2015:12:35:30 +0000] "GET /a HTTP/1.1" 304 - "-" "Tool""#;
    let published =
        read_once(&regex("%{COMBINEDAPACHELOG}"), &["clientip", "verb", "response", "bytes", "agent"], line);
    assert_eq!(rows(&published), json!([["192.0.2.1", "GET", "304", null, "\"Tool\""]]));
}

#[test]
fn no_line_hangs_a_pattern() {
    let long = "a".repeat(20_000);
    let published = read_once(&regex(r"^(?:(?:a+\s?)+$|.*a.*a.*a.*b|a*(?<last>.))"), &["last"], format!("{long}!\n"));
    assert_eq!(rows(&published), json!([["!"]]));
}

#[test]
fn mistakes_in_the_job() {
    refuses(&regex("(?<a>x"), &["a"], "not valid");
    refuses(&regex("(?<name>x)"), &["nmae"], "`name`");
    refuses(&regex("%{NUMBR:n}"), &["n"], "`NUMBER`");
    refuses(&regex("%{WORD:n"), &["n"], "never closed");
    refuses(&(regex("%{A:n}") + "\npatterns = { A = 'x%{B}', B = '%{A}' }"), &["n"], "by way of itself");
    let doubling: String = (0..40).map(|n| format!("P{n} = '%{{P{0}}}%{{P{0}}}'\n", n + 1)).collect();
    refuses(&format!("{}\n[parser.patterns]\n{doubling}P40 = ''", regex("%{P0:n}")), &["n"], "expands to more than");
}
