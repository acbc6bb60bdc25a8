//! Inputs in the shapes that the One Billion Row Challenge (1BRC) and h2o's db-benchmark describe.

use super::{mix, word, Random};

/// h2o's tables have a number of rows, not a size. Ten million rows are about 500 MB.
const ROWS_PER_MB: u64 = 20_000;
/// A prime above any table's keys, so that multiplying by it shuffles them.
const SHUFFLE: u64 = 2_654_435_761;

pub fn header(kind: &str) -> &'static str {
    match kind {
        "h2o_groups" => "id1,id2,id3,id4,id5,id6,v1,v2,v3\n",
        "h2o_left" => "id1,id2,id3,id4,id5,id6,v1\n",
        "h2o_medium" => "id1,id2,id4,id5,v2\n",
        "h2o_big" => "id1,id2,id3,id4,id5,id6,v2\n",
        _ => "",
    }
}

/// The number of rows, for the kinds that do not end at a size.
pub fn rows(kind: &str, megabytes: u64) -> Option<u64> {
    match kind {
        "h2o_groups" | "h2o_left" | "h2o_big" => Some(megabytes * ROWS_PER_MB),
        "h2o_medium" => Some(megabytes * ROWS_PER_MB / 1000),
        _ => None,
    }
}

pub fn record(kind: &str, r: &mut Random, row: u64, megabytes: u64) -> Option<String> {
    let rows = megabytes * ROWS_PER_MB;
    Some(match kind {
        "stations" => measurement(r, 413),
        "stations_10k" => measurement(r, 10_000),
        "h2o_groups" => grouped(r, rows),
        "h2o_left" => joined(r, rows, row * SHUFFLE % rows + 1),
        "h2o_big" => joined(r, rows, right_key(rows - 1 - row, rows)),
        "h2o_medium" => {
            let small = 1 + r.below(10);
            let medium = right_key(row, rows / 1000);
            format!("{small},{medium},id{small},id{medium},{}", value(r))
        }
        _ => return None,
    })
}

/// A station and a temperature with one decimal, spread about that station's own mean.
fn measurement(r: &mut Random, stations: u64) -> String {
    let station = r.below(stations);
    // Names have about 9 bytes, and one in eight has a second word.
    let mut name = word(station + 2000);
    name[..1].make_ascii_uppercase();
    if station % 8 == 0 {
        name = name + " " + &word(station);
    }
    let mean = (mix(station) % 350) as i64 - 50;
    // Three dice give a bell with a deviation of 10 degrees.
    let spread = (r.below(201) + r.below(201) + r.below(201)) as i64 - 300;
    let tenths = mean + spread;
    let sign = if tenths < 0 { "-" } else { "" };
    format!("{name};{sign}{}.{}", tenths.abs() / 10, tenths.abs() % 10)
}

/// Below 100, with up to six decimals.
fn value(r: &mut Random) -> f64 {
    r.below(100_000_000) as f64 / 1e6
}

/// Two keys of 100 values and one of a hundredth of the rows, as text and again as numbers.
fn grouped(r: &mut Random, rows: u64) -> String {
    let [id1, id2, id3, id4, id5, id6, v1, v2] =
        [100, 100, rows / 100, 100, 100, rows / 100, 5, 15].map(|values| 1 + r.below(values));
    let v3 = value(r);
    format!("id{id1:03},id{id2:03},id{id3:010},{id4},{id5},{id6},{v1},{v2},{v3}")
}

/// Keys of 10 values, of a thousandth of the rows and of every row, as numbers and again as text.
fn joined(r: &mut Random, rows: u64, big: u64) -> String {
    let small = 1 + r.below(10);
    let medium = 1 + r.below(rows / 1000);
    let value = value(r);
    format!("{small},{medium},{big},id{small},id{medium},id{big},{value}")
}

/// The right side's keys are unique, and nine in ten of them are on the left side too.
fn right_key(row: u64, keys: u64) -> u64 {
    row * SHUFFLE % keys + 1 + keys / 10
}
