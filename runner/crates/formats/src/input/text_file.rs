//! One input file as a series of blocks. Only one thread at a time is in here for each file.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::{Encoding, UTF_8};
use mrrun_core::error::{Error, IoContext, Result};
use mrrun_core::headroom::Reservation;
use mrrun_storage::listing::InputFile;

use super::ReadSettings;
use super::block::{Block, Framed, Overlong, PREVIEW_BYTES};
use super::decode::Decoding;
use super::file_range::FileRange;
use super::framing::{Paragraphs, WholeLines, whole_lines_length};
use super::speculative::SpeculativeSplit;
use super::stray::{SHORTEST_HOLE_IN_BYTES, StrayRules, may_be_utf16};
use super::stream::{HEAD_BYTES, TextStream, without_open_return};
use super::window::Share;
use crate::parse::{Format, Framer, Frames, Malformed, Skipping, count_lines, first_line};

/// A framer may need a few records at once, however small the limit on one is.
const LEAST_SHOWN_BYTES: usize = 1 << 20;
/// Room for what a framer must see after a record to know that it has ended.
const LOOKAHEAD_BYTES: usize = 128 << 10;

pub struct TextFile<'r> {
    file: &'r InputFile,
    settings: &'r ReadSettings,
    stream: TextStream<'r>,
    framer: Box<dyn Framer + 'r>,
    is_lines: bool,
    encoding: Option<&'static Encoding>,
    /// Set if blocks are still in `encoding`.
    undecoded: bool,
    /// The lines before the next block. Kept only where a framer may have to name one.
    line: u64,
    lines_to_skip: u64,
}

/// Line starts about `bytes` apart, where a file can be split into ranges. None unless it is plain
/// lines.
pub fn cuts(
    file: &InputFile,
    settings: &ReadSettings,
    format: &dyn Format,
    bytes: u64,
) -> Result<Vec<u64>> {
    let mut text = TextFile::open(file, settings, format, Arc::default())?;
    let mut cuts = Vec::new();
    if !text.is_plain() {
        return Ok(cuts);
    }
    text.skip_lines(HEAD_BYTES)?;
    let size = file.size.unwrap_or_default();
    let mut at = text.stream.offset + bytes;
    let mut peek = Vec::new();
    while at < size {
        let end = size.min(at + HEAD_BYTES as u64);
        peek.clear();
        text.stream
            .bytes(at..end)?
            .read_to_end(&mut peek)
            .during("read", &file.path)?;
        let shown = without_open_return(&peek, end == size);
        let Some(step) = second_line_start(shown) else {
            at += shown.len() as u64;
            continue;
        };
        let cut = at + step as u64;
        if cut < size {
            cuts.push(cut);
        }
        at = cut + bytes;
    }
    Ok(cuts)
}

fn second_line_start(text: &[u8]) -> Option<usize> {
    first_line(text).map(|(_, step)| step)
}

impl<'r> TextFile<'r> {
    pub fn open(
        file: &'r InputFile,
        settings: &'r ReadSettings,
        format: &'r dyn Format,
        progress: Arc<AtomicU64>,
    ) -> Result<Self> {
        Self::open_with(file, settings, format, progress, Share::ONE_THREAD)
    }

    /// `share` is what decompressing it may use.
    pub fn open_with(
        file: &'r InputFile,
        settings: &'r ReadSettings,
        format: &'r dyn Format,
        progress: Arc<AtomicU64>,
        share: Share,
    ) -> Result<Self> {
        let mut text = Self {
            file,
            settings,
            stream: TextStream::open(file, progress, &settings.headroom, share)?,
            framer: Box::new(WholeLines),
            is_lines: true,
            encoding: settings.encoding,
            undecoded: false,
            line: 0,
            lines_to_skip: settings.skip_lines,
        };
        text.choose_encoding(format)?;
        let text_start = text.stream.offset;
        text.filter_stray_bytes(format)?;
        text.choose_framer(format)?;
        if let Some(range) = &file.range
            && text.is_plain()
        {
            text.stream.seek(range.start.max(text_start))?;
            if range.start > 0 {
                text.lines_to_skip = 0;
            }
        }
        Ok(text)
    }

    fn choose_encoding(&mut self, format: &dyn Format) -> Result<()> {
        if let Some((marked, length)) = Encoding::for_bom(&self.stream.carry) {
            self.stream.carry.drain(..length);
            self.stream.offset = length as u64;
            let stays_bytes = self.encoding.is_none() && marked == UTF_8;
            if !stays_bytes {
                self.encoding = Some(marked);
            }
        } else {
            let declared = format.declared_encoding(&self.stream.carry);
            self.encoding = declared
                .map_err(|problem| self.stream.damaged(problem))?
                .or(self.encoding);
        }
        self.undecoded = self.encoding.is_some_and(|encoding| encoding != UTF_8);
        // In these, a line end cannot be found before decoding.
        if self
            .encoding
            .is_some_and(|encoding| !encoding.is_ascii_compatible())
        {
            self.decode_as_read()?;
        }
        Ok(())
    }

    fn filter_stray_bytes(&mut self, format: &dyn Format) -> Result<()> {
        if self.settings.is_verbatim || format.has_binary_delimiter() {
            return Ok(());
        }
        let shortest_hole = match self.encoding {
            None => Some(SHORTEST_HOLE_IN_BYTES),
            Some(_) if may_be_utf16(&self.stream.carry) => None,
            Some(_) => Some(1),
        };
        self.stream.filter_by(StrayRules {
            shortest_hole,
            drops_marks: !self.undecoded,
        })
    }

    fn choose_framer(&mut self, format: &'r dyn Format) -> Result<()> {
        let mut head = &self.stream.carry[..];
        for _ in 0..self.lines_to_skip.min(HEAD_BYTES as u64) {
            head = &head[second_line_start(head).unwrap_or(head.len())..];
        }
        self.framer = match (format.framer(head), &self.settings.record_start) {
            (Some(framer), _) => framer,
            (None, Some(start)) => Box::new(Paragraphs::new(start, self.settings)),
            (None, None) => return Ok(()),
        };
        self.is_lines = false;
        let comments = self.settings.comments.clone();
        self.framer.set_skipping(Skipping {
            comments,
            keep_blank: self.settings.keep_blank,
            folder_names: crate::folders::folder_names(self.file).collect(),
        });
        if self.undecoded {
            self.decode_as_read()?;
            self.filter_stray_bytes(format)?;
        }
        Ok(())
    }

    /// Otherwise the thread that parses a block decodes it.
    fn decode_as_read(&mut self) -> Result<()> {
        let Some(encoding) = self.encoding else {
            return Ok(());
        };
        self.undecoded = false;
        self.stream
            .wrap(|input| Ok(Box::new(Decoding::new(encoding, input))))
    }

    /// Whether any line start is a place to begin.
    pub fn is_plain(&self) -> bool {
        self.stream.is_direct && self.is_lines
    }

    /// Whether many threads can read this file at once.
    pub fn is_splittable(&self) -> bool {
        self.stream.is_local_and_direct() && (self.is_lines || self.framer.fork().is_some())
    }

    /// Gives decompressing a thread of its own.
    pub fn read_ahead(&mut self) -> Result<()> {
        self.stream.read_ahead()
    }

    /// Describes the next block, of about `size` bytes, and reads it unless any thread can.
    pub fn next(&mut self, size: usize, block: &mut Block) -> Result<()> {
        self.describe(block);
        block.framed = None;
        block.skipped_lines = self.skip_lines(size)?;
        block.unread = self.next_range(size)?;
        if block.unread.is_none() {
            self.read_block(size, block)?;
        }
        Ok(())
    }

    /// As a usual block in the middle of this file.
    fn describe(&self, block: &mut Block) {
        block.encoding = self.encoding;
        block.undecoded = self.undecoded;
        block.stray_rules = self.stream.stray_rules();
        block.skipped_lines = 0;
        block.overlong = None;
        block.is_last = false;
    }

    /// Passes over what is left of `input.skip_lines`, and returns how many lines that was.
    fn skip_lines(&mut self, size: usize) -> Result<u64> {
        let mut text = std::mem::take(&mut self.stream.carry);
        let mut skipped = 0;
        let mut at = 0;
        let mut in_line = false;
        while skipped < self.lines_to_skip {
            let at_end = self.stream.is_drained();
            let shown = without_open_return(&text, at_end).len();
            if let Some(step) = second_line_start(&text[at..shown]) {
                at += step;
                skipped += 1;
                in_line = false;
                continue;
            }
            in_line |= at < shown;
            if at_end {
                at = shown;
                skipped += u64::from(in_line);
                break;
            }
            text.drain(..shown);
            at = 0;
            self.stream.offset += shown as u64;
            self.stream.fill(&mut text, size.max(HEAD_BYTES))?;
        }
        text.drain(..at);
        self.stream.carry = text;
        self.stream.offset += at as u64;
        self.line += skipped;
        self.lines_to_skip = 0;
        Ok(skipped)
    }

    /// The next lines, as a range for the caller to read.
    fn next_range(&mut self, size: usize) -> Result<Option<FileRange>> {
        if !self.is_lines {
            return Ok(None);
        }
        let lines = self
            .stream
            .range_from(self.stream.offset, size, second_line_start)?;
        if let Some(lines) = &lines {
            self.stream.seek(lines.range.end)?;
        }
        Ok(lines)
    }

    /// A range to frame apart. It starts where the last open one ends, or else at the next record.
    pub fn speculate(&self, after: Option<u64>, size: usize) -> Result<Option<SpeculativeSplit>> {
        if !self.stream.is_at_offset() || self.lines_to_skip > 0 {
            return Ok(None);
        }
        let Some(fork) = self.framer.fork() else {
            return Ok(None);
        };
        let start = after.unwrap_or(0).max(self.stream.offset);
        let Some(text) = self
            .stream
            .range_from(start, size, |peek| fork.likely_start(peek))?
        else {
            return Ok(None);
        };
        Ok(Some(SpeculativeSplit {
            text,
            fork,
            stray_rules: self.stream.stray_rules(),
            taken: 0,
        }))
    }

    /// Makes the next block of what the earliest open split has framed. False if others took all
    /// its text.
    pub fn commit(
        &mut self,
        mut split: SpeculativeSplit,
        size: usize,
        block: &mut Block,
    ) -> Result<bool> {
        let offset = self.stream.offset;
        if offset >= split.text.range.end {
            return Ok(false);
        }
        let is_at_offset = self.stream.is_at_offset();
        if is_at_offset && split.text.range.start != offset {
            split.text.range.start = offset;
            split.frame(block).during("read", &self.file.path)?;
        }
        if !is_at_offset || split.taken == 0 {
            self.next(size, block)?;
            return Ok(true);
        }
        self.describe(block);
        self.line += block.framed.as_ref().map_or(0, |framed| framed.lines);
        self.stream.seek(offset + split.taken)?;
        Ok(true)
    }

    fn read_block(&mut self, size: usize, block: &mut Block) -> Result<()> {
        let text = &mut block.bytes;
        text.clear();
        text.append(&mut self.stream.carry);
        let mut frames = Frames::default();
        let too_long = self.settings.max_record.max(LEAST_SHOWN_BYTES) + LOOKAHEAD_BYTES;
        let mut wanted = size.max(text.len() + 1);
        let taken = loop {
            self.fill(text, wanted, size, &block.reservation)?;
            let at_end = self.stream.is_drained();
            if at_end && self.stream.finish()? {
                text.truncate(whole_lines_length(text));
            }
            let shown = without_open_return(text, at_end);
            let taken = self
                .framer
                .cut(shown, at_end, &mut frames)
                .map_err(|fault| self.malformed(text, fault))?;
            if taken > 0 || at_end {
                break taken;
            }
            if text.len() >= too_long {
                self.abbreviate(text, &mut block.overlong)?;
            }
            // What is read past a long record's end is held too, so it must be little.
            let step = text.len().min(size.max(text.len() / 4));
            wanted = (text.len() + step)
                .clamp(size.min(too_long), too_long)
                .max(text.len() + 1);
        };
        self.stream.carry.extend_from_slice(&text[taken..]);
        self.stream.offset += taken as u64;
        text.truncate(taken);
        block.is_last = self.stream.is_drained();
        block.may_have_nuls = self.stream.kept_nul();
        if !self.is_lines {
            let lines = count_lines(text);
            self.line += lines;
            block.framed = Some(Framed { frames, lines });
        }
        Ok(())
    }

    /// Adds to `text` until it has `length` bytes. Plain lines may stop at a line end before that.
    fn fill(
        &mut self,
        text: &mut Vec<u8>,
        length: usize,
        size: usize,
        reservation: &Reservation,
    ) -> Result<()> {
        let step = if self.is_lines {
            size + HEAD_BYTES
        } else {
            length
        };
        // Decoding makes room for three bytes in place of each.
        let copies = if self.undecoded { 4 } else { 1 };
        loop {
            let start = text.len();
            let end = length.min(start + step);
            // What follows the last whole record is copied, for the next block.
            let carried = step.min(end / 4);
            if let Err(shortage) = reservation.grow_to(copies * end + carried) {
                return Err(Error::Input {
                    path: self.file.path.clone(),
                    problem: format!("at byte {}, {shortage}", self.stream.offset),
                });
            }
            self.stream.fill(text, end)?;
            if end == length || self.stream.is_drained() || whole_lines_length(&text[start..]) > 0 {
                return Ok(());
            }
        }
    }

    /// Replaces text that is too long to hold by the framer's stand-in for it.
    fn abbreviate(&mut self, text: &mut Vec<u8>, overlong: &mut Option<Overlong>) -> Result<()> {
        let long = without_open_return(text, false);
        let short = self
            .framer
            .abbreviate(long)
            .map_err(|fault| self.malformed(text, fault))?;
        let dropped_lines = count_lines(long) - count_lines(&short.text);
        let overlong = overlong.get_or_insert_with(|| Overlong {
            preview: short.is_record.then(|| long[..PREVIEW_BYTES].to_vec()),
            dropped_lines: 0,
        });
        overlong.dropped_lines += dropped_lines;
        self.line += dropped_lines;
        // A fork would not know the state in which this leaves the framer.
        self.stream.is_direct = self.is_plain();
        let length = long.len();
        self.stream.offset += (length - short.text.len()) as u64;
        text.splice(..length, short.text);
        Ok(())
    }

    fn malformed(&self, text: &[u8], Malformed { at, problem }: Malformed) -> Error {
        let line = self.line + count_lines(&text[..at]) + 1;
        let help = match self.stream.kept_nul() {
            true => "\nthe file has NUL bytes; if it is UTF-16, set input.encoding",
            false => "",
        };
        self.stream.damaged(format!("line {line}: {problem}{help}"))
    }
}
