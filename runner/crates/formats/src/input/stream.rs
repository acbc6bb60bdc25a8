//! The text of one file, in order: decompressed, decoded if need be, and without stray bytes.

use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use mrrun_core::error::{Error, IoContext, Result};
use mrrun_core::headroom::{Headroom, Shortage};
use mrrun_storage::listing::InputFile;
use mrrun_storage::store;

use super::codec::{Codec, Reader};
use super::feed::Feed;
use super::file_range::{FileRange, ObjectRange};
use super::foreign::refuse_foreign;
use super::local_file::{Changed, LocalFile};
use super::stray::{StrayFilter, StrayRules};
use super::window::Share;

/// Enough to tell a file's codec, encoding and layout.
pub const HEAD_BYTES: usize = 64 << 10;
/// How far past a block's nominal end its last line end is sought.
const PEEK_BYTES: usize = 2048;

pub struct TextStream<'r> {
    file: &'r InputFile,
    local: Option<Arc<LocalFile>>,
    progress: Arc<AtomicU64>,
    reader: Reader,
    reader_has_ended: bool,
    codec: Option<&'static str>,
    filter: Option<StrayFilter>,
    /// Read, and yet to pass the filter. It follows `carry`.
    unfiltered: Vec<u8>,
    /// Text that is not part of a block yet. At first, it is the file's head.
    pub carry: Vec<u8>,
    /// Where `carry` starts in the file. Stray bytes that were dropped from it count as before it.
    pub offset: u64,
    /// Stray bytes were dropped somewhere before this place, so `offset` is exact only past it.
    last_gap: Option<u64>,
    /// Set while the text is the file's own bytes.
    pub is_direct: bool,
}

impl<'r> TextStream<'r> {
    /// Opens the file, and reads the head of what it holds.
    pub fn open(
        file: &'r InputFile,
        progress: Arc<AtomicU64>,
        headroom: &Headroom,
        share: Share,
    ) -> Result<Self> {
        let mut local = None;
        if file.size.is_some() && file.version.is_none() {
            local = Some(Arc::new(LocalFile::open(file).during("open", &file.path)?));
        }
        let mut stream = Self {
            file,
            local,
            progress,
            reader: Box::new(io::empty()),
            reader_has_ended: false,
            codec: None,
            filter: None,
            unfiltered: Vec::new(),
            carry: Vec::new(),
            offset: 0,
            last_gap: None,
            is_direct: file.size.is_some(),
        };
        stream.reader = stream.bytes(0..file.size.unwrap_or_default())?;
        stream.read_head()?;
        stream.unpack(headroom, share)?;
        Ok(stream)
    }

    /// The file's own bytes. A pipe gives all that it has.
    pub fn bytes(&self, range: Range<u64>) -> Result<Reader> {
        let path = &self.file.path;
        let progress = self.progress.clone();
        if let Some(file) = self.local.clone() {
            return Ok(Box::new(FileRange {
                file,
                range,
                progress,
            }));
        }
        match &self.file.version {
            Some(version) => Ok(Box::new(ObjectRange {
                reader: store::Reader::new(path, version, range)?,
                progress,
            })),
            None => Ok(Box::new(Feed::of_pipe(path.clone()).during("open", path)?)),
        }
    }

    /// Undoes compression, and refuses what is then no text.
    fn unpack(&mut self, headroom: &Headroom, share: Share) -> Result<()> {
        let path = &self.file.path;
        let detected = Codec::detect(path, &self.carry);
        let Ok(Some(codec)) = detected else {
            refuse_foreign(path, &self.carry).map_err(|problem| self.damaged(problem))?;
            detected.map_err(|problem| self.damaged(problem))?;
            return Ok(());
        };
        self.codec = Some(codec.name);
        self.wrap(|input| codec.open_within(input, headroom, share))?;
        // The file's name says nothing of what is inside.
        let unnamed = Path::new("");
        if let Ok(Some(inner)) = Codec::detect(unnamed, &self.carry) {
            let (first, second) = (inner.name, codec.name);
            return Err(self.damaged(format!(
                "it is compressed twice, with {first} and then {second}; unpack it once"
            )));
        }
        refuse_foreign(unnamed, &self.carry).map_err(|problem| self.damaged(problem))
    }

    /// Puts a reader in front of all that has not been used yet, and reads the new head.
    pub fn wrap(&mut self, outer: impl FnOnce(Reader) -> io::Result<Reader>) -> Result<()> {
        let mut unused = std::mem::take(&mut self.carry);
        unused.append(&mut self.unfiltered);
        let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        self.reader =
            outer(Box::new(Cursor::new(unused).chain(rest))).during("read", &self.file.path)?;
        self.reader_has_ended = false;
        self.is_direct = false;
        self.filter = None;
        self.read_head()
    }

    /// Drops stray bytes from the head, and from all that follows.
    pub fn filter_by(&mut self, rules: StrayRules) -> Result<()> {
        self.filter = Some(StrayFilter::new(rules));
        self.unfiltered = std::mem::take(&mut self.carry);
        self.read_head()
    }

    pub fn stray_rules(&self) -> Option<StrayRules> {
        self.filter.as_ref().map(StrayFilter::rules)
    }

    /// Whether the filter has let a NUL into the text.
    pub fn kept_nul(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.kept_nul)
    }

    /// Gives decompressing a thread of its own.
    pub fn read_ahead(&mut self) -> Result<()> {
        if self.codec.is_some() && !self.reader_has_ended {
            let reader = std::mem::replace(&mut self.reader, Box::new(io::empty()));
            self.reader = Box::new(Feed::new(|| Ok(reader)).during("read", &self.file.path)?);
        }
        Ok(())
    }

    fn read_head(&mut self) -> Result<()> {
        let length = match self.file.size {
            // One byte more than a small file has, so that its end is seen.
            Some(size) if self.is_direct => HEAD_BYTES.min(size as usize + 1),
            _ => HEAD_BYTES,
        };
        let mut head = Vec::new();
        self.fill(&mut head, length)?;
        self.carry = head;
        Ok(())
    }

    /// Whether `fill` has nothing more to give.
    pub fn is_drained(&self) -> bool {
        self.reader_has_ended && self.unfiltered.is_empty()
    }

    /// Adds to `text`, which starts at `offset`, until it has `length` bytes or the input ends.
    pub fn fill(&mut self, text: &mut Vec<u8>, length: usize) -> Result<()> {
        while text.len() < length && !self.is_drained() {
            mrrun_core::work::check_interrupt()?;
            let start = text.len();
            text.append(&mut self.unfiltered);
            let in_hole = self.filter.as_ref().is_some_and(|filter| filter.in_hole);
            let least_step = if in_hole { HEAD_BYTES } else { 1 };
            self.read_unfiltered(text, length.max(text.len() + least_step))?;

            let Some(filter) = &mut self.filter else {
                continue;
            };
            let read_to = self.offset + text.len() as u64;
            let filtered = filter.apply(text, start, self.reader_has_ended);
            self.unfiltered = filtered.undecided;
            if filtered.dropped > 0 {
                self.offset += filtered.dropped as u64;
                self.last_gap = Some(read_to);
            }
        }
        Ok(())
    }

    fn read_unfiltered(&mut self, text: &mut Vec<u8>, length: usize) -> Result<()> {
        if self.reader_has_ended {
            return Ok(());
        }
        let mut filled = text.len();
        text.resize(length, 0);
        while filled < length && !self.reader_has_ended {
            match self.reader.read(&mut text[filled..]) {
                Ok(0) => self.reader_has_ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return self.fail_to_read(error),
            }
        }
        text.truncate(filled);
        Ok(())
    }

    /// Blames the codec, unless the error came from the file or the store below it.
    fn fail_to_read(&self, error: io::Error) -> Result<()> {
        if error.get_ref().is_some_and(|inner| inner.is::<Shortage>()) {
            return Err(Error::Input {
                path: self.file.path.clone(),
                problem: error.to_string(),
            });
        }
        let is_ours = error
            .get_ref()
            .is_some_and(|inner| inner.is::<Error>() || inner.is::<Changed>());
        if let Some(codec) = self.codec
            && !is_ours
            && error.raw_os_error().is_none()
        {
            return Err(self.damaged(format!("the {codec} data is damaged or cut off: {error}")));
        }
        Err(error).during("read", &self.file.path)
    }

    pub fn damaged(&self, problem: String) -> Error {
        Error::Damaged {
            path: self.file.path.clone(),
            problem,
        }
    }

    /// Whether any thread can read a range of the text.
    pub fn is_local_and_direct(&self) -> bool {
        self.is_direct && self.local.is_some()
    }

    /// Whether reading the file from `offset` on would give `carry` and all that follows it.
    pub fn is_at_offset(&self) -> bool {
        self.is_direct && self.last_gap.is_none_or(|gap| self.offset > gap)
    }

    fn end(&self) -> u64 {
        match &self.file.range {
            Some(range) => range.end,
            None => self.file.size.unwrap_or_default(),
        }
    }

    /// Goes on at `offset`, where a line starts.
    pub fn seek(&mut self, offset: u64) -> Result<()> {
        self.reader = self.bytes(offset..self.end())?;
        self.reader_has_ended = false;
        self.filter = self.stray_rules().map(StrayFilter::new);
        self.unfiltered.clear();
        self.carry.clear();
        self.offset = offset;
        self.last_gap = None;
        Ok(())
    }

    /// About `size` bytes of the file, if `find_end` finds their end in a small read of what
    /// follows.
    pub fn range_from(
        &self,
        start: u64,
        size: usize,
        find_end: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<FileRange>> {
        let Some(file) = &self.local else {
            return Ok(None);
        };
        let nominal_end = start + size as u64;
        if !self.is_at_offset() || nominal_end + PEEK_BYTES as u64 >= self.end() {
            return Ok(None);
        }
        let mut peek = [0; PEEK_BYTES];
        let count = file
            .read_at(&mut peek, nominal_end)
            .during("read", &self.file.path)?;
        let Some(step) = find_end(without_open_return(&peek[..count], false)) else {
            return Ok(None);
        };
        let range = start..nominal_end + step as u64;
        Ok(Some(FileRange {
            file: file.clone(),
            range,
            progress: self.progress.clone(),
        }))
    }

    /// At the end: checks that the file has not changed, and says whether its last line may yet go
    /// on.
    pub fn finish(&self) -> Result<bool> {
        // Each read of an object has checked its version.
        let Some(file) = &self.local else {
            return Ok(false);
        };
        let has_grown = file.finish().during("read", &self.file.path)?;
        Ok(has_grown && self.codec.is_none())
    }
}

/// Holds back a final CR, whose LF may be yet to come.
pub fn without_open_return(text: &[u8], at_end: bool) -> &[u8] {
    match text {
        [before @ .., b'\r'] if !at_end => before,
        _ => text,
    }
}
