//! A block of whole records, and the checks that each record passes before a parser sees it.

use std::ops::Range;

use bumpalo::Bump;
use encoding_rs::Encoding;
use mrrun_core::headroom::Reservation;
use mrrun_core::simd::Positions;
use mrrun_core::work::Ticket;

use super::decode::decode_lines;
use super::file_range::FileRange;
use super::framing::{MixedLineEnds, unify_line_ends};
use super::line_ends::find_line_ends;
use super::stray::{StrayFilter, StrayRules};
use super::utf8::is_utf8;
use super::{ReadSettings, blank};
use crate::parse::{Frames, Separators, count_lines, offset_in};

/// How much of a record that is too long is kept to show.
pub const PREVIEW_BYTES: usize = 1024;

const HAS_NUL: &str = "the record has a NUL byte; set input.encoding to \"utf-16le\" or \"utf-16be\" \
    if the file is that, or to \"bytes\" if NULs are data";

/// Each thread refills one of these.
#[derive(Default)]
pub struct Block {
    pub ticket: Ticket,
    /// Whether it ends its file.
    pub is_last: bool,
    pub(super) bytes: Vec<u8>,
    /// For when a long record makes it grow.
    pub(super) reservation: Reservation,
    /// Set while `bytes` has yet to be read from here.
    pub(super) unread: Option<FileRange>,
    /// `None` if the records are the lines.
    pub(super) framed: Option<Framed>,
    pub(super) stray_rules: Option<StrayRules>,
    pub(super) may_have_nuls: bool,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) undecoded: bool,
    /// `skip_lines` dropped these just before the block.
    pub(super) skipped_lines: u64,
    pub(super) overlong: Option<Overlong>,
}

impl Block {
    /// Reads whole lines from a file, and returns how many stray bytes it dropped from them.
    pub(super) fn load(&mut self, lines: FileRange) -> std::io::Result<usize> {
        lines.load(&mut self.bytes)?;
        self.may_have_nuls = false;
        let Some(rules) = self.stray_rules else {
            return Ok(0);
        };
        let mut filter = StrayFilter::new(rules);
        let filtered = filter.apply(&mut self.bytes, 0, true);
        self.may_have_nuls = filter.kept_nul;
        Ok(filtered.dropped)
    }
}

/// What a framer found in a block.
pub(super) struct Framed {
    pub frames: Frames,
    pub lines: u64,
}

/// The block starts with a stand-in for text that was too long to hold.
pub(super) struct Overlong {
    /// The start of the first record, if the text was part of one.
    pub preview: Option<Vec<u8>>,
    pub dropped_lines: u64,
}

/// Memory that one thread reuses from block to block.
#[derive(Default)]
pub struct BlockBuffers {
    /// A block's text and records, where they differ from what was read.
    text: Vec<u8>,
    records: Vec<Range<u32>>,
    line_ends: Positions,
}

/// A record that no parser gets to see.
pub struct Unreadable<'b> {
    pub offset: usize,
    pub text: &'b [u8],
    pub reason: String,
}

/// Hands out a block's records, a batch at a time.
pub struct Records<'b> {
    pub text: &'b [u8],
    block: &'b Block,
    settings: &'b ReadSettings,
    bounds: Bounds<'b>,
    is_valid: bool,
    has_bad_nuls: bool,
    /// Whether all records are readable.
    is_plain: bool,
    is_at_start: bool,
    pub lines: u64,
    pub skipped: u64,
}

enum Bounds<'b> {
    /// The last byte of each line's end, and the start of the next line.
    Lines {
        ends: &'b [u32],
        start: usize,
        has_returns: bool,
    },
    Framed(&'b [Range<u32>]),
}

impl<'b> Records<'b> {
    pub fn new(
        block: &'b Block,
        settings: &'b ReadSettings,
        scratch: &'b mut BlockBuffers,
    ) -> Self {
        let mut text = &block.bytes;
        let mut lines = block.skipped_lines
            + block
                .overlong
                .as_ref()
                .map_or(0, |overlong| overlong.dropped_lines);
        let mut skipped = block.skipped_lines;
        let mut has_rejected = false;
        let mut is_ascii = false;
        let bounds = if let Some(Framed {
            frames,
            lines: framed_lines,
        }) = &block.framed
        {
            let mut records = &frames.records;
            if frames
                .context
                .as_ref()
                .is_some_and(|context| context.is::<MixedLineEnds>())
            {
                unify_line_ends(text, records, &mut scratch.text, &mut scratch.records);
                text = &scratch.text;
                records = &scratch.records;
            }
            lines += framed_lines;
            skipped += frames.skipped;
            has_rejected = !frames.rejected.is_empty();
            Bounds::Framed(records)
        } else {
            if let Some(encoding) = block.encoding
                && block.undecoded
            {
                decode_lines(encoding, text, &mut scratch.text);
                text = &scratch.text;
            }
            let found = find_line_ends(text, &mut scratch.line_ends);
            is_ascii = !found.has_high_bytes;
            lines += scratch.line_ends.len() as u64;
            Bounds::Lines {
                ends: &scratch.line_ends,
                start: 0,
                has_returns: found.has_returns,
            }
        };
        let is_text = block.encoding.is_some();
        let is_valid = !is_text || is_ascii || is_utf8(text);
        let has_bad_nuls = is_text && block.may_have_nuls && memchr::memchr(0, text).is_some();
        let is_plain =
            is_valid && !has_bad_nuls && !has_rejected && text.len() <= settings.max_record;
        Self {
            text,
            block,
            settings,
            bounds,
            is_valid,
            has_bad_nuls,
            is_plain,
            is_at_start: true,
            lines,
            skipped,
        }
    }

    pub fn separators(&self) -> Option<&'b Separators> {
        Some(&self.block.framed.as_ref()?.frames.separators)
    }

    pub fn context(&self) -> Option<&'b (dyn std::any::Any + Send + Sync)> {
        self.block.framed.as_ref()?.frames.context.as_deref()
    }

    /// Up to `most` more records, less those that are skipped or go to `unreadable`. `None` at the
    /// end.
    pub fn next_batch<'a>(
        &mut self,
        most: usize,
        arena: &'a Bump,
        unreadable: &mut Vec<Unreadable<'b>>,
    ) -> Option<&'a [&'b [u8]]> {
        let (mut records, may_start_blank) = self.cut(most, arena);
        if records.is_empty() {
            return None;
        }
        if std::mem::take(&mut self.is_at_start)
            && let Some(Overlong {
                preview: Some(preview),
                ..
            }) = &self.block.overlong
        {
            unreadable.push(self.too_long(0, preview));
            records = &mut records[1..];
        }
        if self.is_plain && !self.settings.may_skip(records, may_start_blank) {
            return Some(records);
        }
        let mut kept = 0;
        for index in 0..records.len() {
            let record = records[index];
            let offset = offset_in(self.text, record);
            if record.len() > self.settings.max_record {
                unreadable.push(self.too_long(offset, record));
            } else if self.settings.skips(record) {
                self.skipped += 1;
            } else if let Some(reason) = self.fault_of(record, offset) {
                unreadable.push(Unreadable {
                    offset,
                    text: record,
                    reason,
                });
            } else {
                records[kept] = record;
                kept += 1;
            }
        }
        Some(&records[..kept])
    }

    /// Why no parser should see the record.
    #[inline]
    fn fault_of(&self, record: &[u8], offset: usize) -> Option<String> {
        if self.has_bad_nuls && record.contains(&0) {
            return Some(HAS_NUL.into());
        }
        if !self.is_valid && simdutf8::basic::from_utf8(record).is_err() {
            let name = self.block.encoding?.name();
            return Some(format!(
                "the record is not valid {name}; set input.encoding to the file's encoding"
            ));
        }
        self.block
            .framed
            .as_ref()?
            .frames
            .reason_against(offset)
            .map(String::from)
    }

    fn too_long(&self, offset: usize, record: &'b [u8]) -> Unreadable<'b> {
        let reason = format!(
            "the record is longer than input.max_record ({} bytes)",
            self.settings.max_record
        );
        Unreadable {
            offset,
            text: &record[..self.settings.max_record.min(PREVIEW_BYTES)],
            reason,
        }
    }

    /// Up to `most` more records, and whether one may start with white space.
    ///
    /// Runs once for each record, so it fills the slice from an iterator of known length.
    fn cut<'a>(&mut self, most: usize, arena: &'a Bump) -> (&'a mut [&'b [u8]], bool) {
        let text = self.text;
        let mut may_start_blank = false;
        let mut record = |start: usize, end: usize| {
            let record = &text[start..end];
            may_start_blank |= blank::may_start_blank(record);
            record
        };
        let records = match &mut self.bounds {
            Bounds::Framed(frames) => {
                let frames = frames
                    .split_off(..most.min(frames.len()))
                    .unwrap_or_default();
                arena.alloc_slice_fill_iter(
                    frames
                        .iter()
                        .map(|frame| record(frame.start as usize, frame.end as usize)),
                )
            }
            Bounds::Lines {
                ends,
                start,
                has_returns,
            } => {
                let ends = ends.split_off(..most.min(ends.len())).unwrap_or_default();
                let mut next = *start;
                let lines = arena.alloc_slice_fill_iter(ends.iter().map(|&end| {
                    record(std::mem::replace(&mut next, end as usize + 1), end as usize)
                }));
                *start = next;
                if *has_returns {
                    lines
                        .iter_mut()
                        .for_each(|line| *line = line.strip_suffix(b"\r").unwrap_or(line));
                }
                lines
            }
        };
        (records, may_start_blank)
    }

    /// Turns ascending offsets into line numbers, counted from 0 at the start of the block.
    pub fn line_numbers(&self) -> impl FnMut(usize) -> u64 + use<'b> {
        let text = self.text;
        let dropped_lines = self
            .block
            .overlong
            .as_ref()
            .map_or(0, |overlong| overlong.dropped_lines);
        let mut counted_to = 0;
        let mut line = self.block.skipped_lines;
        move |offset| {
            line += count_lines(&text[counted_to..offset]);
            counted_to = offset;
            // The dropped lines were within the first record.
            if offset > 0 {
                line + dropped_lines
            } else {
                line
            }
        }
    }
}
