//! `xml` and `markup`.

use serde_json::json;

use super::{OVERLONG, SMALL_RECORDS, read, read_once, rejects, rows, sandbox};

const ITEMS: &str = "kind = \"xml\"\neach = \"i\"\nfields = { v = \"i\" }";

#[test]
fn xml_selectors() {
    let parser = "kind = \"xml\"\neach = \"item\"\noptional = [\"kind\", \"id\"]\n\
        fields = { title = \"title\", kind = \"category\", id = \"item@id\", feed = \"channel@name\" }";
    let input = "\n <?xml version='1.0'?>\n<!DOCTYPE rss [<!ENTITY co \"Acme &amp; Co\">]>\n<rss><channel name='a&lt;b'>\n\
        <title>not an item's</title><!-- <item> -->\n\
        <item id=\"1\"><title> &co; <![CDATA[<b>&amp;</b>]]>&#233; </title><media:category>x</media:category></item>\n\
        <item><group><category>first</category></group><category>second</category><title/></item>\n\
        <item/>\n</channel></rss>\n";
    insta::assert_snapshot!(read(parser, &["title", "kind", "id", "feed"], input));
}

#[test]
fn xml_is_read_in_its_declared_encoding() {
    let input = b"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><r><i>caf\xe9</i></r>";
    assert_eq!(rows(&read(ITEMS, &["v"], input)), json!([["café"]]));
}

#[test]
fn a_broken_document_fails_the_run() {
    let deep = "<a>".repeat(1001);
    for (input, problem) in [
        ("<r><i>1</i>", "cut off"),
        ("<r><i>1</i><i", "cut off"),
        ("<r>\n<i>1</b></r>", "line 2"),
        ("a,b\n", "not XML"),
        (&deep, "more than 1000 deep"),
    ] {
        sandbox(ITEMS, &["v"], &[input]).fails(1).says(&["0.txt", problem]);
    }
}

#[test]
fn entities_neither_run_away_nor_read_files() {
    let tenfold: String =
        (1..12).map(|n| format!("<!ENTITY e{n} \"{}\">", format!("&e{};", n - 1).repeat(10))).collect();
    let input = format!(
        "<!DOCTYPE r [<!ENTITY e0 \"x\">{tenfold}<!ENTITY own \"&own;\"><!ENTITY file SYSTEM \"job.toml\">]>\n\
        <r><i>&e1;</i>\n<i>&e11;</i>\n<i>&own;</i>\n<i>&file;</i></r>"
    );
    let published = read(ITEMS, &["v"], input);
    assert_eq!(rows(&published), json!([["xxxxxxxxxx"]]));
    rejects(&published, &[(3, "too much text"), (4, "refer to themselves"), (5, "external entity")]);
}

#[test]
fn an_overlong_element_is_one_bad_record() {
    let long = "x".repeat(OVERLONG);
    for content in
        [long.clone(), format!("<b><![CDATA[{long}]]></b>"), format!("<b>{}</b>", &long[..100]).repeat(30_000)]
    {
        let input = format!("<r><i>1</i>\n<i>{content}</i><!--{long}--><i>2</i></r>");
        let published = read_once(&format!("{ITEMS}\n{SMALL_RECORDS}"), &["v"], input);
        assert_eq!(rows(&published), json!([["1"], ["2"]]));
        rejects(&published, &[(2, "max_record")]);
    }
}

#[test]
fn markup_forgives() {
    let parser = "kind = \"markup\"\neach = \"li\"\noptional = \"link\"\n\
        fields = { text = \"li\", link = \"a@href\", list = \"ul@id\" }";
    let input = "<UL ID=one><LI>a&nbsp;&eacute;<br><li><A HREF='/x?a=1&amp;b=2'>b</a></ul>\n\
        <ul id=\"two\"><li>c &lt; d</li></ul>\n<p>none</p>\n<ul id=three><li>cut <a href=\"\n";
    rejects(&read(parser, &["text"], "<b>".repeat(1001)), &[(1, "more than 1000 deep")]);
    insta::assert_snapshot!(read(parser, &["text", "link", "list"], input));
}
