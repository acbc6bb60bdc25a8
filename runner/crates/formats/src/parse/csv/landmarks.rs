//! Spots the rows among the data that are no data: a further header, and a row of totals.

use foldhash::HashSet;
use mrrun_core::simd::first_eight;

use super::dialect::Dialect;
use super::header::{folded, strip_directive};
use super::sample::is_numeric;
use super::{CsvLayout, TotalRow, USUAL_DELIMITERS};

/// What spreadsheets and reports call a row of totals, in lower case.
const TOTAL_LABELS: [&str; 15] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "totale",
    "totaal",
    "total général",
    "итого",
    "合计",
    "总计",
    "合計",
];

const SIEVE_BITS: u32 = 14;
/// 2^64 divided by the golden ratio.
const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

pub enum Landmark {
    /// The whole header again, as where files were joined.
    SameHeader,
    /// It has the job's columns in their places, but may be data or the header of another table.
    LikeHeader,
    /// A header that has them elsewhere.
    OtherHeader,
    /// The header of a file that has another delimiter.
    OtherDelimiter,
    /// A `#` line of a log whose header is one too.
    Directive,
    /// It has this label, but is a row of totals only if it closes its table.
    Total(&'static str),
}

pub struct Landmarks {
    /// The header's cells, as written and folded.
    written_names: Vec<String>,
    names: Vec<String>,
    distinct_names: HashSet<String>,
    /// The header as each other usual delimiter would have it, which makes one cell here.
    foreign_headers: Vec<String>,
    has_directives: bool,
    pub total_row: TotalRow,
    /// What a landmark's first filled cell may say, in order of key.
    labels: Vec<(u64, String)>,
    /// A bit for the hash of each label's key.
    sieve: Box<SieveBits>,
    delimiter: u8,
    quote: u8,
    /// A row that starts with a byte up to this one must be looked at whatever its key.
    highest_odd_start: u8,
}

type SieveBits = [bool; 1 << SIEVE_BITS];

/// Tells most data from landmarks and blank rows by a row's first bytes.
#[derive(Clone, Copy)]
pub struct Sieve<'l> {
    bits: &'l SieveBits,
    /// The delimiter and the quote, in each byte.
    delimiters: u64,
    quotes: u64,
    /// A row that starts with a byte up to this one always passes.
    pub highest_odd_start: u8,
}

impl Sieve<'_> {
    /// Up to seven bytes of the cell that `word` starts with, without their case, and with spaces
    /// as padding. With a quote before them, they still fit a word.
    #[inline(always)]
    fn key(self, word: u64) -> u64 {
        let zero_bytes = |word: u64| word.wrapping_sub(EACH_BYTE) & !word & (EACH_BYTE << 7);
        let ends = zero_bytes(word ^ self.delimiters) | zero_bytes(word ^ self.quotes);
        let before_end = ((ends & ends.wrapping_neg()) >> 7).wrapping_sub(1);
        word & before_end & !(EACH_BYTE * 0x20) & u64::MAX >> 8
    }

    /// The bit for a row of `length` bytes that starts with `word`. It has no branch.
    #[inline(always)]
    pub fn bit_of_row(self, word: u64, length: u64) -> u32 {
        let past_row = if length < 8 {
            u64::MAX << (8 * length)
        } else {
            0
        };
        let row = word & !past_row;
        let first = row & 0xff;
        let cell = if first == self.quotes & 0xff {
            row >> 8
        } else {
            row
        };
        let is_odd = first <= u64::from(self.highest_odd_start);
        sieve_bit(if is_odd { 0 } else { self.key(cell) }) as u32
    }

    /// False only for the bit of a row that is data.
    #[inline(always)]
    pub fn has(self, bit: u32) -> bool {
        self.bits[bit as usize % self.bits.len()]
    }
}

impl Landmarks {
    /// `header` is empty if the file has none.
    pub fn new(
        dialect: &Dialect,
        header: &[String],
        has_directives: bool,
        total_row: TotalRow,
    ) -> Self {
        let names: Vec<String> = header.iter().map(|name| folded(name)).collect();
        let mut landmarks = Self {
            written_names: header.to_vec(),
            distinct_names: names
                .iter()
                .filter(|name| !name.is_empty())
                .cloned()
                .collect(),
            names,
            foreign_headers: foreign_headers(dialect, header),
            has_directives,
            total_row,
            labels: Vec::new(),
            sieve: Box::new([false; _]),
            delimiter: dialect.delimiter[0],
            quote: dialect.quote.unwrap_or(dialect.delimiter[0]),
            highest_odd_start: if has_directives { b'#' } else { b' ' },
        };
        // A row whose first cell is empty may have its label in a later one.
        landmarks.admit(0);
        for name in header.iter().filter(|name| !name.is_empty()) {
            landmarks.add_label(name);
        }
        for foreign in landmarks.foreign_headers.clone() {
            landmarks.add_label(&foreign);
        }
        if total_row != TotalRow::Keep {
            for label in TOTAL_LABELS {
                landmarks.add_label(label);
                landmarks.add_label(&format!("{label}:"));
            }
        }
        landmarks.labels.sort_unstable();
        landmarks
    }

    /// The folded names, up to the last that is not empty.
    pub fn header(&self) -> &[String] {
        without_empty_end(&self.names)
    }

    fn add_label(&mut self, label: &str) {
        let mut spellings = vec![label.to_string()];
        // Keys ignore the case of ASCII letters only.
        if !label.is_ascii() {
            let (initial, rest) = label.split_at(label.chars().next().map_or(0, char::len_utf8));
            spellings.extend([
                label.to_lowercase(),
                label.to_uppercase(),
                initial.to_uppercase() + rest,
            ]);
        }
        for spelling in spellings {
            let key = self.key(spelling.as_bytes());
            self.admit(key);
            self.labels.push((key, spelling));
        }
    }

    fn admit(&mut self, key: u64) {
        self.sieve[sieve_bit(key)] = true;
    }

    #[inline(always)]
    pub fn sieve(&self) -> Sieve<'_> {
        Sieve {
            bits: &self.sieve,
            delimiters: EACH_BYTE * u64::from(self.delimiter),
            quotes: EACH_BYTE * u64::from(self.quote),
            highest_odd_start: self.highest_odd_start,
        }
    }

    fn key(&self, cell: &[u8]) -> u64 {
        self.sieve().key(first_eight(cell))
    }

    /// False for nearly all data.
    #[inline(always)]
    pub fn may_be_one(&self, row: &[u8]) -> bool {
        let sieve = self.sieve();
        let bit = sieve.bit_of_row(first_eight(row), row.len() as u64);
        sieve.has(bit) && self.starts_with_label(row)
    }

    #[inline(never)]
    fn starts_with_label(&self, row: &[u8]) -> bool {
        if self.has_directives && row.starts_with(b"#") {
            return true;
        }
        let is_filler = |byte: u8| byte == self.delimiter || byte == self.quote || byte <= b' ';
        let Some(start) = row.iter().position(|&byte| !is_filler(byte)) else {
            return false;
        };
        let cell = &row[start..];
        let key = self.key(cell);
        let first = self.labels.partition_point(|(each, _)| *each < key);
        self.labels[first..]
            .iter()
            .take_while(|(each, _)| *each == key)
            .any(|(_, label)| {
                let Some((front, rest)) = cell.split_at_checked(label.len()) else {
                    return false;
                };
                front.eq_ignore_ascii_case(label.as_bytes())
                    && rest.first().is_none_or(|&byte| is_filler(byte))
            })
    }

    /// What a whole row is, if it may be no data.
    pub fn identify(&self, layout: &CsvLayout, row: &[u8]) -> Option<Landmark> {
        if !self.may_be_one(row) {
            return None;
        }
        let mut cells = layout.dialect.trimmed_values(row);
        if self.has_directives && row.starts_with(b"#") {
            // A bare `#` starts any remark, so only `#Fields` surely names columns.
            let is_fields =
                !row.starts_with(b"# ") && strip_directive(&mut cells, &layout.dialect.delimiter);
            let has_moved = is_fields && !self.has_columns_in_place(layout, &cells);
            return Some(if has_moved {
                Landmark::OtherHeader
            } else {
                Landmark::Directive
            });
        }
        if self.is_header(&cells) {
            return Some(if !self.has_columns_in_place(layout, &cells) {
                Landmark::OtherHeader
            } else if self.is_whole_header(&cells) {
                Landmark::SameHeader
            } else {
                Landmark::LikeHeader
            });
        }
        if let [cell] = &cells[..] {
            let mut foreign = self.foreign_headers.iter();
            if foreign.any(|header| header.eq_ignore_ascii_case(cell)) {
                return Some(Landmark::OtherDelimiter);
            }
        }
        if self.total_row == TotalRow::Keep {
            return None;
        }
        total_label(&cells).map(Landmark::Total)
    }

    fn is_header(&self, cells: &[String]) -> bool {
        // The name of a lone column may well be one of its values, so it must match exactly.
        if self.distinct_names.len() < 2 {
            return cells == self.written_names;
        }
        let filled: Vec<String> = cells
            .iter()
            .filter(|cell| !cell.is_empty())
            .map(|cell| folded(cell))
            .collect();
        let known: HashSet<&String> = filled
            .iter()
            .filter(|cell| self.distinct_names.contains(*cell))
            .collect();
        let has_all = known.len() == self.distinct_names.len();
        let has_no_others = known.len() >= 2 && known.len() == filled.len();
        let has_one_other = known.len() >= 3 && known.len() + 1 == filled.len();
        has_all || has_no_others || (has_one_other && !filled.iter().any(|cell| is_numeric(cell)))
    }

    /// Never true of a lone column, whose name may be a value that must not be lost.
    fn is_whole_header(&self, cells: &[String]) -> bool {
        let names: Vec<String> = cells.iter().map(|cell| folded(cell)).collect();
        self.distinct_names.len() >= 2 && without_empty_end(&names) == self.header()
    }

    fn has_columns_in_place(&self, layout: &CsvLayout, cells: &[String]) -> bool {
        let names: Vec<String> = cells.iter().map(|cell| folded(cell)).collect();
        // An optional column that the first header lacks may be any new name.
        let has_new_name = names
            .iter()
            .any(|name| !name.is_empty() && !self.distinct_names.contains(name));
        layout
            .positions
            .iter()
            .all(|position| match self.names.get(position.steps()) {
                Some(name) => names.get(position.steps()) == Some(name),
                None => !has_new_name,
            })
    }
}

fn without_empty_end(names: &[String]) -> &[String] {
    let last = names.iter().rposition(|name| !name.is_empty());
    &names[..last.map_or(0, |last| last + 1)]
}

fn foreign_headers(dialect: &Dialect, header: &[String]) -> Vec<String> {
    if header.len() < 2 {
        return Vec::new();
    }
    let delimiters = USUAL_DELIMITERS.into_iter();
    let others = delimiters.filter(|other| other.as_bytes() != &dialect.delimiter[..]);
    others.map(|other| header.join(other)).collect()
}

#[inline(always)]
fn sieve_bit(key: u64) -> usize {
    (key.wrapping_mul(HASH_FACTOR) >> (64 - SIEVE_BITS)) as usize
}

/// The label with which a row starts, if a figure follows it.
fn total_label(cells: &[String]) -> Option<&'static str> {
    let mut filled = cells.iter().filter(|cell| !cell.is_empty());
    let first = folded(filled.next()?.trim_end_matches(':'));
    let label = TOTAL_LABELS.into_iter().find(|label| *label == first)?;
    filled
        .any(|cell| cell.contains(|each: char| each.is_ascii_digit()))
        .then_some(label)
}
