//! Seeded benchmark inputs: `generate KIND MEGABYTES SEED > file`.

mod public;

use std::io::{self, BufWriter, Write};

/// SplitMix64.
struct Random(u64);

fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d049bb133111eb);
    z ^ (z >> 31)
}

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e3779b97f4a7c15);
        mix(self.0)
    }

    fn below(&mut self, n: u64) -> u64 {
        self.next() % n
    }

    /// Roughly Zipf: log-uniform over 0..n.
    fn skewed(&mut self, n: u64) -> u64 {
        ((n as f64).powf((self.next() >> 11) as f64 / (1u64 << 53) as f64) as u64 - 1).min(n - 1)
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len() as u64) as usize]
    }

    fn word(&mut self, vocabulary: u64) -> String {
        word(self.skewed(vocabulary))
    }

    fn words(&mut self, count: u64, vocabulary: u64, separator: &str) -> String {
        (0..count)
            .map(|_| self.word(vocabulary))
            .collect::<Vec<_>>()
            .join(separator)
    }

    fn day(&mut self) -> String {
        day(self.below(366))
    }

    fn clock(&mut self) -> String {
        format!(
            "{:02}:{:02}:{:02}",
            self.below(24),
            self.below(60),
            self.below(60)
        )
    }

    fn price(&mut self) -> String {
        format!("{}.{:02}", self.skewed(2000), self.below(100))
    }
}

/// Common words (low ids) are short.
fn word(id: u64) -> String {
    let mut hash = mix(id + 7);
    let length = 2 + (64 - (id + 1).leading_zeros() as u64) / 3 + hash % 4;
    let letter = |_| {
        hash = mix(hash);
        (b'a' + (hash % 26) as u8) as char
    };
    (0..length).map(letter).collect()
}

fn day(mut of_year: u64) -> String {
    for (month, length) in [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
        .into_iter()
        .enumerate()
    {
        if of_year < length {
            return format!("2016-{:02}-{:02}", month + 1, of_year + 1);
        }
        of_year -= length;
    }
    unreachable!("a year has 366 days")
}

fn flow(r: &mut Random, phones: u64) -> String {
    let hash = mix(r.below(phones));
    let prefix = [134, 135, 136, 137, 138, 139, 150, 159, 182, 183][(hash % 10) as usize];
    let phone = format!("{prefix}{:08}", (hash >> 8) % 100_000_000);
    let site = r.pick(&[
        "\t\t",
        "img.example.com\t图片\t",
        "v.example.net\t视频网站\t",
        "s.example.org\t搜索引擎\t",
        "\t",
        "api.example.com\t\t",
    ]);
    let time = 1363157900000 + r.below(99999);
    let station = format!(
        "{:02X}-{:02X}-07-A4-72-{:02X}:CMCC",
        r.below(256),
        r.below(256),
        r.below(256)
    );
    let address = format!("120.196.{}.{}", r.below(256), r.below(256));
    let traffic = format!(
        "{}\t{}\t{}\t{}",
        r.below(70),
        r.below(70),
        r.skewed(20000),
        r.skewed(200000)
    );
    format!("{time}\t{phone}\t{station}\t{address}\t{site}{traffic}\t200")
}

fn stb(r: &mut Random) -> String {
    let fault = r.below(25);
    let number = if fault == 0 {
        String::new()
    } else {
        format!("0105{:013}", mix(r.below(400_000)) % 10u64.pow(13))
    };
    let card = 100_000_000 + r.below(899_999_999);
    let mut line = format!(r#"<GHApp><WIC cardNum="{card}" stbNum="{number}" date="2012-09-17" "#);
    line += r#"pageWidgetVersion="1.0">"#;
    for _ in 0..if fault == 1 { 0 } else { 1 + r.skewed(6) } {
        line += &format!(
            r#"<A e="{}" s="{}" n="{}" t="{}" "#,
            r.clock(),
            r.clock(),
            r.below(200),
            r.below(9)
        );
        line += &format!(
            r#"pi="{}" p="%E5%B0%8F%E6%97%B6({})" "#,
            r.below(999),
            r.below(40)
        );
        let channels = [
            "CCTV-1 综合",
            "CCTV-13 新闻",
            "BTV影视",
            "浙江卫视",
            "湖南卫视",
            "CCTV-5 体育",
            "东方卫视",
        ];
        line += &format!(r#"sn="{}" />"#, r.pick(&channels));
    }
    line + "</WIC></GHApp>"
}

fn rss(r: &mut Random) -> String {
    let mut item = format!("\t<item>\n\t\t<title>{}</title>\n", r.words(2, 9999, " "));
    item += &format!(
        "\t\t<link>https://example.com/{}</link>\n",
        r.below(1 << 30)
    );
    for _ in 0..1 + r.below(5) {
        item += &format!("\t\t<category><![CDATA[{}]]></category>\n", r.word(3000));
    }
    item + &format!(
        "\t\t<description><![CDATA[{}]]></description>\n\t</item>",
        r.words(40, 9999, " ")
    )
}

fn access(r: &mut Random) -> String {
    let client = format!(
        "10.{}.{}.{} - - [17/May/2015:{} +0000]",
        r.below(4),
        r.below(256),
        r.below(256),
        r.clock()
    );
    let request = format!(
        "{} /{}/{} HTTP/1.1",
        r.pick(&["GET", "GET", "GET", "POST"]),
        r.word(50),
        r.word(2000)
    );
    let (status, bytes) = (
        r.pick(&["200", "200", "200", "200", "304", "404", "500"]),
        r.skewed(500_000),
    );
    let agent = format!(
        "Mozilla/5.0 (X11; Linux x86_64) {}/{}.0",
        r.pick(&["Firefox", "Chrome"]),
        r.below(130)
    );
    format!(r#"{client} "{request}" {status} {bytes} "-" "{agent}""#)
}

fn json(r: &mut Random, is_shuffled: bool) -> String {
    let mut members = [
        format!(r#""ts":"{}T{}Z""#, r.day(), r.clock()),
        format!(
            r#""level":"{}""#,
            r.pick(&["info", "info", "warn", "error"])
        ),
        format!(
            r#""user":{{"id":{},"country":"{}"}}"#,
            r.below(1_000_000),
            r.pick(&["CN", "DE", "US", "IN", "BR"])
        ),
        format!(r#""service":"{}""#, r.word(300)),
        format!(r#""ms":{}"#, r.skewed(30_000)),
        format!(r#""msg":"{} \"{}\"""#, r.words(2, 9999, " "), r.word(9999)),
    ];
    if is_shuffled {
        members.sort_by_cached_key(|_| r.next());
    }
    format!("{{{}}}", members.join(","))
}

fn order(r: &mut Random, in_note: &str) -> String {
    let (id, day, product, note) = (
        r.below(1 << 40),
        r.day(),
        r.word(20_000),
        r.words(2, 999, in_note),
    );
    format!(
        "{id},{day},{product},\"{note}\",{},{}",
        1 + r.below(20),
        r.price()
    )
}

/// A column for each family of functions. `serial` is unique and in no order.
fn event(r: &mut Random, row: u64) -> String {
    let (day, clock, tags) = (r.day(), r.clock(), 1 + r.below(4));
    let columns = [
        (row * 2_654_435_761 % (1 << 32)).to_string(),
        format!("{day} {clock}"),
        format!("{}/{}/2016 {clock}", &day[8..], &day[5..7]),
        (1_451_606_400 + r.below(366 * 86_400)).to_string(),
        format!("{:07}", r.below(1_000_000)),
        format!("{:07}", r.skewed(1000)),
        format!("{} {}", r.word(200).to_uppercase(), r.word(50)),
        format!(
            "https://{}.example.com/{}?q={}&page={}",
            r.word(20),
            r.word(30),
            r.words(2, 8, "%20"),
            r.below(9)
        ),
        r.words(tags, 500, ","),
        r.pick(&["", "", "none", "spring", "5", "10"]).to_string(),
        (1 + r.below(20)).to_string(),
        r.price(),
    ];
    columns.join("\t")
}

/// Keys of 70 and of 100,000 values, a decimal of up to 11 digits, and a double as programs print
/// it.
fn reading(r: &mut Random, row: u64) -> String {
    let serial = row * 2_654_435_761 % (1 << 32);
    let day = r.day();
    let site = word(1000 + r.below(70));
    let meter = r.below(100_000);
    let [_, _, _, _, _, a, b, c] = mix(r.below(500_000)).to_be_bytes();
    let amount = format!("{}.{:06}", r.below(100_000), r.below(1_000_000));
    let ratio = 1.0 + (r.next() >> 11) as f64 / (1u64 << 46) as f64;
    format!("{serial},{day},{site},m{meter:06},10.{a}.{b}.{c},{amount},{ratio}")
}

fn logged(r: &mut Random, kind: &str) -> String {
    let (day, clock, service, ms, message) = (
        r.day(),
        r.clock(),
        r.word(300),
        r.skewed(30_000),
        r.words(6, 9999, " "),
    );
    let level = r.pick(&["info", "info", "warn", "error"]);
    match kind {
        "logfmt" => {
            format!(r#"ts={day}T{clock}Z level={level} service={service} ms={ms} msg="{message}""#)
        }
        "syslog" => format!(
            "Mar 14 {clock} host{} {service}[{ms}]: {message}",
            r.below(20)
        ),
        "fixed" => format!("{day}{clock}{level:<6}{service:<12}{ms:>6}{message:<60.60}"),
        _ => {
            let frames = if level == "error" { 12 } else { 0 };
            let trace: String = (0..frames)
                .map(|_| format!("\n\tat com.example.{}", r.words(3, 999, ".")))
                .collect();
            format!("{day} {clock} {level} {service} {message}{trace}")
        }
    }
}

/// A key and a number, for the shapes that keys take.
fn pair(r: &mut Random, kind: &str) -> Option<String> {
    let id = r.below(200_000);
    let key = match kind {
        "few_keys" => word(id % 4),
        "million_keys" => format!("{:x}", mix(r.below(20_000_000)) >> 24),
        "long_keys" => (0..12)
            .map(|piece| format!("{:016x}", mix(id * 12 + piece)))
            .collect(),
        "prefix_keys" => format!(
            "https://static.example.com/assets/2016/catalogue/products/thumbnails/large/{id}.png"
        ),
        "skewed_keys" if r.below(10) > 0 => "anonymous".into(),
        "skewed_keys" => word(r.below(5_000_000)),
        "unicode_keys" => {
            let first = ['А', 'ぁ', '一', 'À'][id as usize % 4] as u32;
            word(id)
                .bytes()
                .filter_map(|letter| char::from_u32(first + (letter - b'a') as u32))
                .collect()
        }
        _ => return None,
    };
    Some(format!("{key}\t{}", r.skewed(100_000)))
}

fn record(kind: &str, r: &mut Random, row: u64) -> String {
    match kind {
        "flow" => flow(r, 50_000),
        "flow_wide" => flow(r, 5_000_000),
        "flow_bad" if r.below(10) == 0 => flow(r, 50_000) + "\tn/a\t200",
        "flow_bad" => flow(r, 50_000),
        "daily" => format!("{},{}", word(r.below(200_000)), r.day()),
        "score" => format!(
            "{} {}",
            r.pick(&["语文", "数学", "英语", "物理", "化学", "生物"]),
            r.below(151)
        ),
        "dedup" => {
            let hash = mix(r.below(6_000_000));
            format!(
                "{} {} {} {}",
                day(hash % 366),
                word(hash >> 44),
                hash >> 30,
                word((hash >> 8) % 5000)
            )
        }
        "words" => {
            let count = 4 + r.below(12);
            r.words(count, 500_000, " ")
        }
        "stb" => stb(r),
        "rss" => rss(r),
        "access" => access(r),
        "jsonl" => json(r, false),
        "jsonl_shuffled" => json(r, true),
        "csv" => order(r, ", "),
        "csv_multiline" => order(r, " \"\"and\"\"\n"),
        "wide_rows" => (0..200)
            .map(|_| r.skewed(10_000).to_string())
            .collect::<Vec<_>>()
            .join(","),
        "events" => event(r, row),
        "readings" => reading(r, row),
        "logfmt" | "syslog" | "fixed" | "traces" => logged(r, kind),
        // 50,000 rows to the megabyte.
        "regions" => format!("{row:07}\tregion-{:04}", r.below(500)),
        "three_regions" => format!("{:07}\tregion-{:04}", row / 3, r.below(500)),
        // For each of 1,000 shops, a rate that changes every week.
        "rates" => format!(
            "{:07}\t{}\t{}",
            row % 1000,
            1_451_606_400 + row / 1000 * 7 * 86_400,
            r.below(100)
        ),
        "networks" => format!(
            "{}.{}.{}.0/24 net-{}",
            10 + row / 65_536,
            row / 256 % 256,
            row % 256,
            r.below(100)
        ),
        _ => pair(r, kind).unwrap_or_else(|| panic!("unknown kind {kind}")),
    }
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [kind, megabytes, seed] = &arguments[..] else {
        panic!("usage: generate KIND MEGABYTES SEED")
    };
    let megabytes: u64 = megabytes.parse().expect("MEGABYTES is a number");
    let size = megabytes as usize * 1_000_000;
    let rows = public::rows(kind, megabytes);
    let mut random = Random(mix(seed.parse().expect("SEED is a number")));
    let (head, tail) = match kind.as_str() {
        "csv" | "csv_multiline" => ("id,day,product,note,qty,price\n", ""),
        "events" => (
            "serial\tts\tstamp\tunix\tbuyer\tshop\ttitle\turl\ttags\tcoupon\tqty\tprice\n",
            "",
        ),
        "rss" => (
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<rss version=\"2.0\">\n<channel>\n",
            "</channel>\n</rss>\n",
        ),
        "readings" => ("serial,day,site,meter,address,amount,ratio\n", ""),
        _ => (public::header(kind), ""),
    };
    let mut out = BufWriter::with_capacity(1 << 20, io::stdout().lock());
    out.write_all(head.as_bytes())?;
    let (mut written, mut row) = (0, 0);
    while rows.map_or(written < size, |rows| row < rows) {
        let text = public::record(kind, &mut random, row, megabytes)
            .unwrap_or_else(|| record(kind, &mut random, row));
        writeln!(out, "{text}")?;
        written += text.len() + 1;
        row += 1;
    }
    out.write_all(tail.as_bytes())?;
    out.flush()
}
