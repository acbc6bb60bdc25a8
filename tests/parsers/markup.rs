//! `xml` and `markup`.

use serde_json::{Value, json};

use super::{OVERLONG, SMALL_RECORDS, read, read_once, rejects, rows, sandbox};

const ITEMS: &str = "kind = \"xml\"\neach = \"i\"\nfields = { v = \"i\" }";

#[test]
fn xml_selectors() {
    let parser = "kind = \"xml\"\neach = \"item\"\noptional = [\"kind\", \"id\"]\n\
        fields = { title = \"title\", kind = \"=category\", id = \"item@id\", feed = \"channel@name\" }";
    let input = "\n <?xml version='1.0'?>\n<!DOCTYPE rss [<!ENTITY co \"Acme &amp; Co\">]>\n<rss><channel name='a&lt;b'>\n\
        <title>not an item's</title><!-- <item> -->\n\
        <item id=\"1\"><title> &co; <![CDATA[<b>&amp;</b>]]>&#233; </title><media:category>x</media:category></item>\n\
        <item><group><category>first</category></group><category>second</category><title/></item>\n\
        <item/>\n</channel></rss>\n";
    insta::assert_snapshot!(read(parser, &["title", "kind", "id", "feed"], input));
}

fn xml(each: &str, selector: &str) -> String {
    format!("kind = 'xml'\noptional = true\neach = '{each}'\nfields.v = '{selector}'")
}

fn markup(each: &str, selector: &str) -> String {
    xml(each, selector).replace("'xml'", "'markup'")
}

/// The field `v` of each row of an input that has no bad record.
#[track_caller]
fn values(parser: &str, input: &str) -> Value {
    let published = read(parser, &["v"], input);
    rejects(&published, &[]);
    rows(&published)
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[0].clone())
        .collect()
}

#[test]
fn each_does_not_miss_elements_for_their_prefix_or_case() {
    for (each, input, found) in [
        (
            "item",
            "<ns:r xmlns:ns='u'><ns:item>1</ns:item></ns:r>",
            "ns:item",
        ),
        ("item", "<r><Item>1</Item></r>", "Item"),
        ("a:item", "<r xmlns='u'><item>1</item></r>", "item"),
        (
            "a:item",
            "<r><a:item xmlns:a='u'>1</a:item><b:item xmlns:b='u'>2</b:item></r>",
            "b:item",
        ),
        (
            "item",
            "<r xmlns='u' xmlns:b='u'><b:item>1</b:item><item>2</item></r>",
            "b:item",
        ),
    ] {
        sandbox(&xml(each, each), &["v"], &[input])
            .fails(1)
            .says(&["0.txt", &format!("write `{found}`")]);
    }
    let feed = "<r xmlns:m='u'><item>1</item><m:item>2</m:item></r>";
    assert_eq!(values(&xml("item", "item"), feed), json!(["1"]));
    assert_eq!(values(&xml("m:item", "*:item"), feed), json!(["2"]));
    assert_eq!(values(&xml("*:item", "*:item"), feed), json!(["1", "2"]));
    rejects(
        &read(&markup("i", "i"), &["v"], "<m:i>1</m:i>"),
        &[(1, "write `m:i`")],
    );
}

#[test]
fn a_document_without_the_element_is_a_bad_record() {
    for input in [
        "<r>\n<a/></r>\n<!-- end -->\n",
        "<html>\nBad gateway</html>",
        "<row/>\n<row/>",
        "<r>\n<m:i/></r>",
    ] {
        rejects(
            &read(&xml("=i", "i"), &["v"], input),
            &[(2, "the document has no <i> element")],
        );
    }
    let padded = format!("<r><a/></r>{}<r><i>1</i></r>", " ".repeat(5000));
    let published = sandbox(
        ITEMS,
        &["v"],
        &["<?xml version='1.0'?><r n='0'/>", "<r>\n</r>", &padded],
    )
    .run();
    rejects(&published, &[]);
    assert_eq!(rows(&published), json!([["1"]]));
}

#[test]
fn a_field_under_a_similar_name_is_not_null() {
    let input = "<d:r xmlns:d='u' xmlns:e='u' xmlns:m='w' id='7'><i xml:lang='de'><d:by>A</d:by><Name>B</Name>\
        <link>C</link><d:link href='D'/></i></d:r>";
    for (selector, found, mended, value) in [
        ("by", "d:by", "*:by", "A"),
        ("e:by", "d:by", "d:by", "A"),
        ("undeclared:by", "d:by", "d:by", "A"),
        ("name", "Name", "Name", "B"),
        ("i@lang", "xml:lang", "i@*:lang", "de"),
        ("link@href", "d:link", "d:link@href", "D"),
        ("r@id", "d:r", "*:r@id", "7"),
    ] {
        rejects(
            &read(&xml("i", selector), &["v"], input),
            &[(1, &format!("write `{found}`"))],
        );
        assert_eq!(values(&xml("i", mended), input), json!([value]));
    }
    for absent in ["=by", "m:by", "m:Name", "i@=lang", "link@rel", "d:r@e"] {
        assert_eq!(values(&xml("i", absent), input), json!([null]), "{absent}");
    }
}

#[test]
fn a_record_keeps_to_its_own_elements() {
    let input =
        "<r><i><author><name>A</name></author><name>B</name></i><i><i><name>C</name></i></i></r>";
    assert_eq!(values(&xml("i", "name"), input), json!(["B", null, "C"]));
}

#[test]
fn raw_text_holds_no_tags() {
    let code = "if (a<b && c>d) s = '<p>&amp;</p></scripts>'";
    for name in [
        "script", "STYLE", "xmp", "iframe", "noembed", "noframes", "title", "textarea",
    ] {
        let input = format!(
            "<p>1<{name} id=x>{code}</{} >2</p><p>3<{name}/></p>",
            name.to_lowercase()
        );
        let text = if name.starts_with('t') {
            code.replace("&amp;", "&")
        } else {
            code.into()
        };
        assert_eq!(values(&markup(name, name), &input), json!([text, ""]));
        assert_eq!(
            values(&markup("p", "p"), &input),
            json!([format!("1{text}2"), "3"])
        );
        rejects(
            &read(&markup("p", "p"), &["v"], format!("<p>1<{name}>'<p>")),
            &[(1, "cut off inside a <script>")],
        );
    }
    assert_eq!(
        values(
            &markup("i", "title"),
            "<i><title>A <![CDATA[</title>]]></title></i>"
        ),
        json!(["A </title>"])
    );
    assert_eq!(
        values(&markup("p", "p"), "<p><plaintext></plaintext><p>"),
        json!(["</plaintext><p>"])
    );
}

#[test]
fn markup_ends_elements_and_values_where_html_does() {
    for (each, selector, input, expected) in [
        (
            "dt",
            "dt",
            "<dl><dt>a<dd>b<dt>c<dd>d</dl>",
            json!(["a", "c"]),
        ),
        (
            "tr",
            "th",
            "<table><tr><th>a<td>b<tr><th>c<td>d</table>",
            json!(["a", "c"]),
        ),
        (
            "li",
            "li",
            "<ul><li>a<ul><li>b</ul>c<li>d</ul>",
            json!(["abc", "b", "d"]),
        ),
        ("b", "b", "<b>a</b x>c", json!(["a"])),
        (
            "a",
            "a@href",
            "<a href=/docs/>a</a><a href=/>b</a><a href=1/>",
            json!(["/docs/", "/", "1"]),
        ),
        (
            "source",
            "source",
            "<source>a<source><name>b</name></source>",
            json!(["", "b"]),
        ),
    ] {
        assert_eq!(values(&markup(each, selector), input), expected, "{input}");
    }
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
        sandbox(ITEMS, &["v"], &[input])
            .fails(1)
            .says(&["0.txt", problem]);
    }
}

#[test]
fn entities_neither_run_away_nor_read_files() {
    let tenfold: String = (1..12)
        .map(|n| format!("<!ENTITY e{n} \"{}\">", format!("&e{};", n - 1).repeat(10)))
        .collect();
    let input = format!(
        "<!DOCTYPE r [<!ENTITY e0 \"x\">{tenfold}<!ENTITY own \"&own;\"><!ENTITY file SYSTEM \"job.toml\">]>\n\
        <r><i>&e1;</i>\n<i>&e11;</i>\n<i>&own;</i>\n<i>&file;</i></r>"
    );
    let published = read(ITEMS, &["v"], input);
    assert_eq!(rows(&published), json!([["xxxxxxxxxx"]]));
    rejects(
        &published,
        &[
            (3, "too much text"),
            (4, "refer to themselves"),
            (5, "external entity"),
        ],
    );
}

#[test]
fn an_overlong_element_is_one_bad_record() {
    let long = "x".repeat(OVERLONG);
    for content in [
        long.clone(),
        format!("<b><![CDATA[{long}]]></b>"),
        format!("<b>{}</b>", &long[..100]).repeat(30_000),
    ] {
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
    rejects(
        &read(parser, &["text"], "<b>".repeat(1001)),
        &[(1, "more than 1000 deep")],
    );
    insta::assert_snapshot!(read(parser, &["text", "link", "list"], input));
}

/// The elements `i` of a document as a library reads them: each one's attribute `k` and its text.
#[derive(Default)]
struct Reference {
    rows: Vec<(Option<String>, String)>,
    /// For each open element, its row if it has one.
    open: Vec<Option<usize>>,
}

impl Reference {
    fn start(&mut self, is_selected: bool, attribute: Option<String>) {
        self.open.push(is_selected.then_some(self.rows.len()));
        if is_selected {
            self.rows.push((attribute, String::new()));
        }
    }

    fn text(&mut self, text: &str) {
        for &row in self.open.iter().flatten() {
            self.rows[row].1 += text;
        }
    }

    #[track_caller]
    fn check(&self, kind: &str, input: &str) {
        let parser = format!(
            "kind = '{kind}'\neach = 'i'\ntrim = false\noptional = true\nfields = {{ k = 'i@k', v = 'i' }}"
        );
        let published = read(&parser, &["k", "v"], input);
        rejects(&published, &[]);
        let found = rows(&published);
        assert!(self.rows.len() > 300);
        assert_eq!(found.as_array().unwrap().len(), self.rows.len());
        for (found, expected) in found.as_array().unwrap().iter().zip(&self.rows) {
            assert_eq!(*found, json!(expected));
        }
    }
}

/// What random documents are made of.
struct Grammar {
    names: &'static [&'static str],
    attributes: &'static [&'static str],
    leaves: &'static [&'static str],
}

impl Grammar {
    fn element(&self, random: &mut fastrand::Rng, name: &str, depth: usize) -> String {
        let mut text = format!("<{name}");
        for _ in 0..random.u8(..4) {
            text += random.choice(self.attributes).unwrap();
        }
        text += ">";
        for _ in 0..random.u8(..5) {
            if depth > 0 && random.u8(..3) == 0 {
                let child = random.choice(self.names).unwrap();
                text += &self.element(random, child, depth - 1);
            } else {
                text += random.choice(self.leaves).unwrap();
            }
        }
        format!("{text}</{name}{}>", random.choice(["", " "]).unwrap())
    }

    fn lines(&self) -> String {
        let mut random = fastrand::Rng::with_seed(1);
        (0..300)
            .map(|_| self.element(&mut random, "i", 3) + "\n")
            .collect()
    }
}

#[test]
fn xml_agrees_with_quick_xml() {
    use quick_xml::escape::unescape;
    use quick_xml::events::Event;

    let grammar = Grammar {
        names: &["i", "item", "n:b", "é", "script"],
        attributes: &[
            " k=\"1\"",
            " k = 'a>\"b'",
            "\nk=\"&lt;&#233;\"",
            " kk=\"a value that fills much of one window/>\"",
            " ",
        ],
        leaves: &[
            "text",
            " é ",
            "\n",
            "\r\n",
            "&amp;lt;",
            "&#x20ac;",
            "a>b",
            "<i/>",
            "<b k='x' />",
            "<![CDATA[<i>&amp;]]]>",
            "<![CDATA[a\r\nb]]>",
            "<!-- </i> -->",
            "<?pi <i> ?>",
        ],
    };
    let input = format!("<?xml version='1.0'?><r>{}</r>", grammar.lines());
    let mut reader = quick_xml::Reader::from_str(&input);
    reader.config_mut().expand_empty_elements = true;
    let mut reference = Reference::default();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) => {
                let attribute = tag.try_get_attribute("k").unwrap();
                let value = attribute.map(|found| {
                    found
                        .normalized_value(quick_xml::XmlVersion::Explicit1_0)
                        .unwrap()
                        .into_owned()
                });
                reference.start(tag.name().0 == "i", value);
            }
            Event::End(_) => drop(reference.open.pop()),
            Event::Text(text) => reference.text(&text.xml10_content()),
            Event::CData(text) => reference.text(&text.xml10_content()),
            Event::GeneralRef(name) => reference.text(&unescape(&format!("&{};", &*name)).unwrap()),
            Event::Eof => break,
            _ => {}
        }
    }
    reference.check("xml", &input);
}

#[test]
fn markup_agrees_with_html5gum() {
    use html5gum::{DefaultEmitter, Token, Tokenizer};

    let grammar = Grammar {
        names: &["i", "I", "b", "my-box"],
        attributes: &[
            " k=\"1\"",
            " K = 'a>\"b'",
            " k=a&amp;b",
            " k=/x/",
            " k",
            " k='?a&copy=1'",
            " kk=\"a value that fills much of one window/>\"",
        ],
        leaves: &[
            "text",
            " é ",
            "&nbsp;",
            "&amp ",
            "&#x20ac;",
            "& ",
            "1 < 2",
            "a>b",
            "<!-- </i> -->",
            "<!DOCTYPE html>",
            "<script>if (a<b) s = '<i>&amp;</i>'</script>",
            "<SCRIPT k=x><!-- </scripts> </Script >",
            "<script><!-- w('<script></script>') --></script>",
            "<script><!--><script></script>",
            "<style>i>b { content: '<i' }</style>",
            "<title>&lt;<i></title>",
            "<textarea></i><!--</textarea>",
            "<xmp><i>&lt;</xmp>",
            "<iframe><i></iframe>",
        ],
    };
    let input = grammar.lines();
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut reference = Reference::default();
    for token in Tokenizer::new_with_emitter(&input, emitter) {
        match token.unwrap() {
            Token::StartTag(tag) => {
                let value = tag
                    .attributes
                    .get(&b"k"[..])
                    .map(|value| str::from_utf8(value).unwrap().into());
                reference.start(tag.name.as_slice() == b"i", value);
            }
            Token::EndTag(_) => drop(reference.open.pop()),
            Token::String(text) => reference.text(str::from_utf8(&text).unwrap()),
            _ => {}
        }
    }
    reference.check("markup", &input);
}

#[test]
fn each_row_gets_the_attributes_of_its_own_nearest_ancestors() {
    const ATTRIBUTES: usize = 20;
    let mut random = fastrand::Rng::with_seed(5);
    let mut document = "<root>".to_string();
    let mut expected = String::new();
    // For each open element, its name and the number that its attributes start from.
    let mut open: Vec<(&str, usize)> = Vec::new();
    for step in 0..300 {
        match random.usize(..5) {
            0 | 1 => {
                let name = ["g", "h"][random.usize(..2)];
                let attribute = |at| format!(" a{at}='{}'", step + at);
                document += &format!(
                    "<{name}{}>",
                    String::from_iter((0..ATTRIBUTES).map(attribute))
                );
                open.push((name, step));
            }
            2 | 3 if !open.is_empty() => document += &format!("</{}>", open.pop().unwrap().0),
            _ => {
                document += "<i/>";
                let mut cells = Vec::new();
                for wanted in ["g", "h"] {
                    let nearest = open.iter().rfind(|(name, _)| *name == wanted);
                    let cell = |at: usize| {
                        nearest.map_or(String::new(), |(_, first)| (first + at).to_string())
                    };
                    cells.extend((0..ATTRIBUTES).map(cell));
                }
                expected += &(cells.join("\t") + "\n");
            }
        }
    }
    document.extend(open.iter().rev().map(|(name, _)| format!("</{name}>")));
    document += "</root>\n";

    let mut names = Vec::new();
    let mut fields = String::new();
    for element in ["g", "h"] {
        for at in 0..ATTRIBUTES {
            names.push(format!("{element}{at}"));
            fields += &format!("fields.{element}{at} = '{element}@a{at}'\n");
        }
    }
    for kind in ["xml", "markup"] {
        let parser = format!("[parser]\nkind = '{kind}'\neach = 'i'\noptional = true\n{fields}");
        let job = format!("{parser}[map]\nvalue = {names:?}");
        let published = crate::support::Sandbox::with_job(&job, &[&document]).run();
        assert_eq!(published.text(), expected, "{kind}");
    }
}
