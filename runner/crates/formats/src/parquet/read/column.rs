//! Reads one leaf of one row group, a page at a time.

use bumpalo::Bump;
use mrrun_core::heap;

use super::decompress::decompress;
use super::error::{OrCorrupt, ReadError, Result};
use super::footer::Chunk;
use super::packed::Runs;
use super::schema::Leaf;
use super::values::{Decoder, Dictionary, PageValues, Raw};
use crate::binary::RangedReader;
use crate::parquet::spec::{bit_width, codec, encoding, page};
use crate::parquet::thrift::Struct;

/// A header is looked for in this many bytes, and then in more, as it may hold long statistics.
const HEADER_BYTES: [usize; 3] = [256, 64 << 10, 16 << 20];
/// The pages of a few columns, which each row group takes anew.
const REUSED_BYTES: usize = 4 << 20;
/// What each takes besides its bytes, while the dictionary is read.
const DICTIONARY_ENTRY_BYTES: usize = 24;
/// The most entries that are decoded at once.
pub const MAX_ENTRIES: usize = 1024;

const BAD_HEADER: &str = "a page's header is malformed";
const BAD_LEVELS: &str = "a page's levels are malformed";
pub const TOO_FEW_ROWS: &str = "a column has fewer rows than its row group";

pub struct ColumnReader {
    pub leaf: Leaf,
    input: RangedReader,
    codec: i64,
    max_page_bytes: usize,
    /// Entries of the pages after the current one.
    later_entries: u64,
    dictionary: Option<Dictionary>,
    page: Page,
    held: Held,
}

/// The memory that a reader's buffers have grown to.
#[derive(Default)]
struct Held {
    packed_page: usize,
    page: usize,
    dictionary: usize,
}

struct Page {
    /// Decompressed.
    bytes: Vec<u8>,
    /// Version 2 keeps the levels apart from `bytes`, and so do we.
    levels: Vec<u8>,
    repetitions: Runs,
    definitions: Runs,
    values_start: usize,
    values: Decoder,
    /// Entries that have not been read.
    left: usize,
}

/// Consecutive entries of one page.
pub struct Entries<'a> {
    /// Empty unless the leaf is in a list.
    pub repetitions: &'a [u32],
    /// `None` if every entry has a value.
    pub definitions: Option<&'a [u32]>,
    pub values: Raw<'a>,
}

struct Header {
    kind: i64,
    size: usize,
    packed_size: usize,
    checksum: Option<u32>,
    entries: usize,
    encoding: i64,
    /// For repetition and definition levels: in version 1 their encoding, and in 2 their length.
    levels: [i64; 2],
    is_compressed: bool,
}

impl Header {
    fn parse(header: &Struct) -> Option<Self> {
        let size = |fields: &Struct, id| Some(u32::try_from(fields.int(id)?).ok()? as usize);
        let mut parsed = Self {
            kind: header.int(1)?,
            size: size(header, 2)?,
            packed_size: size(header, 3)?,
            checksum: header.int(4).map(|checksum| checksum as u32),
            entries: 0,
            encoding: encoding::PLAIN,
            levels: [0; 2],
            is_compressed: true,
        };
        match parsed.kind {
            page::DATA => {
                let details = header.child(5)?;
                parsed.entries = size(&details, 1)?;
                parsed.encoding = details.int(2)?;
                parsed.levels = [details.int(4)?, details.int(3)?];
            }
            page::DICTIONARY => parsed.entries = size(&header.child(7)?, 1)?,
            page::DATA_V2 => {
                let details = header.child(8)?;
                parsed.entries = size(&details, 1)?;
                parsed.encoding = details.int(4)?;
                parsed.levels = [size(&details, 6)? as i64, size(&details, 5)? as i64];
                parsed.is_compressed = details.int(7) != Some(0);
            }
            _ => {}
        }
        Some(parsed)
    }
}

impl ColumnReader {
    /// `input` is at the start of the chunk.
    pub fn new(input: RangedReader, leaf: Leaf, chunk: &Chunk, max_page_bytes: usize) -> Self {
        heap::expect_reuse(REUSED_BYTES);
        Self {
            leaf,
            input,
            codec: chunk.codec,
            max_page_bytes,
            later_entries: chunk.entries,
            dictionary: None,
            held: Held::default(),
            page: Page {
                bytes: Vec::new(),
                levels: Vec::new(),
                repetitions: Runs::default(),
                definitions: Runs::default(),
                values_start: 0,
                values: Decoder::Plain(0),
                left: 0,
            },
        }
    }

    /// The entries that the current page has left, or else the next one. 0 after the last.
    pub fn available(&mut self) -> Result<usize> {
        if self.page.left == 0
            && let Some(header) = self.next_data_header()?
        {
            self.load(&header)?;
        }
        Ok(self.page.left)
    }

    /// Moves past entries. Pages that have no others are not read.
    pub fn skip(&mut self, mut count: u64) -> Result<()> {
        let mut arena = Bump::new();
        while count > 0 {
            if self.page.left == 0 {
                let header = self.next_data_header()?.or_corrupt(TOO_FEW_ROWS)?;
                if header.entries as u64 <= count {
                    count -= header.entries as u64;
                    self.pass_over(&header);
                    continue;
                }
                self.load(&header)?;
            }
            if self.page.left as u64 <= count {
                count -= std::mem::take(&mut self.page.left) as u64;
                continue;
            }
            let step = MAX_ENTRIES.min(count as usize);
            arena.reset();
            self.read(step, &arena)?;
            count -= step as u64;
        }
        Ok(())
    }

    /// Fills `levels`, which are no more than `available`, and stays in its place.
    pub fn peek_repetitions(&self, levels: &mut [u32]) -> Result<()> {
        let mut ahead = self.page.repetitions.clone();
        ahead.read(&self.page.levels, levels).or_corrupt(BAD_LEVELS)
    }

    /// `count` is no more than `available`.
    pub fn read<'a>(&'a mut self, count: usize, arena: &'a Bump) -> Result<Entries<'a>> {
        let page = &mut self.page;
        page.left -= count;
        let read_levels = |runs: &mut Runs, max: u8| {
            let levels = arena.alloc_slice_fill_copy(count, 0);
            runs.read(&page.levels, levels).or_corrupt(BAD_LEVELS)?;
            if levels.iter().fold(0, |most, &level| level.max(most)) > max.into() {
                return Err(ReadError::Corrupt(BAD_LEVELS));
            }
            Ok(&*levels)
        };
        let max = self.leaf.max;
        let repetitions = match max.repetition {
            0 => &[],
            _ => read_levels(&mut page.repetitions, max.repetition)?,
        };
        let full = u32::from(max.definition);
        let mut definitions = None;
        let mut value_count = count;
        if full > 0 && !page.definitions.skip_run_of(&page.levels, full, count) {
            let levels = read_levels(&mut page.definitions, max.definition)?;
            value_count = levels.iter().filter(|&&level| level == full).count();
            definitions = (value_count < count).then_some(levels);
        }
        let values = PageValues {
            bytes: &page.bytes[page.values_start..],
            physical: self.leaf.physical,
            dictionary: self.dictionary.as_ref(),
            max_bytes: self.max_page_bytes,
        };
        Ok(Entries {
            repetitions,
            definitions,
            values: page.values.read(values, value_count, arena)?,
        })
    }

    /// That of the next page that has entries. A dictionary on the way there is loaded.
    fn next_data_header(&mut self) -> Result<Option<Header>> {
        while self.later_entries > 0 {
            let header = self.read_header()?;
            if header.kind == page::DICTIONARY {
                if self.dictionary.is_some() {
                    return Err(ReadError::Corrupt("a column has two dictionaries"));
                }
                self.read_body(&header)?;
                let bytes = std::mem::take(&mut self.page.bytes);
                let dictionary = Dictionary::read(bytes, header.entries, self.leaf.physical)?;
                self.dictionary = Some(dictionary);
            } else if header.entries == 0 {
                self.pass_over(&header);
            } else {
                let later = self.later_entries.checked_sub(header.entries as u64);
                self.later_entries = later.or_corrupt("a page has more values than its column")?;
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    fn read_header(&mut self) -> Result<Header> {
        for length in HEADER_BYTES {
            let position = self.input.position();
            let bytes = self.input.peek(length)?;
            let mut rest = bytes;
            let Some(fields) = Struct::read(&mut rest) else {
                continue;
            };
            let header = Header::parse(&fields).or_corrupt(BAD_HEADER)?;
            let end = position + (bytes.len() - rest.len()) as u64;
            drop(fields);
            self.input.seek(end);
            if header.packed_size as u64 > self.input.remaining() {
                return Err(ReadError::Corrupt("a page is longer than the file"));
            }
            return Ok(header);
        }
        Err(ReadError::Corrupt(BAD_HEADER))
    }

    fn pass_over(&mut self, header: &Header) {
        let end = self.input.position() + header.packed_size as u64;
        self.input.seek(end);
    }

    fn reserve_for(&mut self, header: &Header) -> Result<()> {
        let held = &mut self.held;
        held.packed_page = held.packed_page.max(header.packed_size);
        if header.kind == page::DICTIONARY {
            // A count that the page cannot hold is found out as it is read.
            let entries = header.entries.min(header.size);
            held.dictionary = header.size + DICTIONARY_ENTRY_BYTES * entries;
        } else {
            held.page = held.page.max(header.size);
        }
        let total = held.packed_page + held.page + held.dictionary;
        Ok(self.input.reserve(total)?)
    }

    /// Fills the page's `bytes`, and its `levels` if the file keeps those apart.
    fn read_body(&mut self, header: &Header) -> Result<()> {
        if header.size.max(header.packed_size) > self.max_page_bytes {
            return Err(ReadError::TooLarge("the size that a page declares"));
        }
        self.reserve_for(header)?;
        let mut packed = self.input.next_bytes(header.packed_size)?;
        if header
            .checksum
            .is_some_and(|sum| sum != crc32fast::hash(packed))
        {
            return Err(ReadError::Corrupt("a page does not match its checksum"));
        }
        let mut size = header.size;
        self.page.levels.clear();
        if header.kind == page::DATA_V2 {
            let length = (header.levels[0] + header.levels[1]) as usize;
            let levels = packed.split_off(..length).or_corrupt(BAD_LEVELS)?;
            self.page.levels.extend_from_slice(levels);
            size = size.checked_sub(length).or_corrupt(BAD_LEVELS)?;
        }
        let codec = if header.is_compressed {
            self.codec
        } else {
            codec::UNCOMPRESSED
        };
        decompress(codec, packed, size, &mut self.page.bytes)
    }

    fn load(&mut self, header: &Header) -> Result<()> {
        self.read_body(header)?;
        let page = &mut self.page;
        let widths = [self.leaf.max.repetition, self.leaf.max.definition];
        let widths = widths.map(|max| bit_width(max.into()));
        let mut end = 0;
        let runs = [&mut page.repetitions, &mut page.definitions];
        for ((runs, width), declared) in runs.into_iter().zip(widths).zip(header.levels) {
            let start = end;
            if header.kind == page::DATA_V2 {
                end += declared as usize;
                *runs = Runs::new(start..end, width);
            } else if width > 0 && declared == encoding::RLE {
                let length = page.bytes.get(start..).and_then(<[u8]>::first_chunk);
                end += 4 + u32::from_le_bytes(*length.or_corrupt(BAD_LEVELS)?) as usize;
                *runs = Runs::new(start + 4..end, width);
            } else if width > 0 && declared == encoding::BIT_PACKED {
                end += (header.entries * usize::from(width)).div_ceil(8);
                *runs = Runs::reversed(start..end, width, header.entries);
            } else if width > 0 {
                return Err(ReadError::Corrupt(BAD_LEVELS));
            }
        }
        page.values_start = 0;
        if header.kind == page::DATA {
            let levels = page.bytes.get(..end).or_corrupt(BAD_LEVELS)?;
            page.levels.extend_from_slice(levels);
            page.values_start = end;
        }
        let values = &page.bytes[page.values_start..];
        page.values = Decoder::new(header.encoding, values, self.leaf.physical)?;
        page.left = header.entries;
        Ok(())
    }
}
