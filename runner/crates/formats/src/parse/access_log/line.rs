//! One line of an access log, and how the common and combined formats divide it.

use mrrun_core::simd::first_eight;

use super::times::LOCAL_TIME_LENGTH;
use crate::parse::grid::NULL;
use crate::parse::marks::{Marks, closing_quote};
use crate::parse::offset_in;

/// The values that [`Line::combined`] finds.
pub const COMBINED: [&str; 10] = [
    "remote_addr",
    "remote_user",
    "time_local",
    "request",
    "status",
    "body_bytes_sent",
    "http_referer",
    "http_user_agent",
    "server_name",
    "server_port",
];

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The batch's text, up to the end of this line.
    pub text: &'a [u8],
    pub spaces: Marks<'a>,
    /// Quotes and backslashes.
    pub stops: Marks<'a>,
}

/// Whether `text` is digits, or the `-` that stands for none.
#[inline(always)]
pub fn is_count(text: &[u8]) -> bool {
    match text.len() {
        0 => false,
        1..=8 => are_few_digits(text) || text == b"-",
        _ => text.iter().all(u8::is_ascii_digit),
    }
}

/// Tests one to eight bytes at once. The zeros that fill up a shorter text are made digits first.
#[inline(always)]
fn are_few_digits(text: &[u8]) -> bool {
    let digits = first_eight(text) ^ 0x3030_3030_3030_3030 >> (64 - 8 * text.len());
    (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 == 0
}

impl<'a> Line<'a> {
    #[inline(always)]
    pub fn word_end(self, at: usize) -> usize {
        self.spaces.next(at).min(self.text.len())
    }

    #[inline(always)]
    pub fn closing_quote(self, at: usize) -> Option<usize> {
        closing_quote(self.text, self.stops, at)
    }

    /// Where `literal` ends, if it stands at `at`.
    #[inline(always)]
    fn past<const LENGTH: usize>(self, at: usize, literal: &[u8; LENGTH]) -> Option<usize> {
        (self.text.get(at..)?.first_chunk()? == literal).then_some(at + LENGTH)
    }

    /// Where the user's name starts and ends.
    fn user(self, identity: usize) -> Option<(usize, usize)> {
        let start = self.word_end(identity) + 1;
        let end = start + memchr::memmem::find(self.text.get(start..)?, b" [")?;
        // A name may have spaces; but if a dash comes second, the line has a field too many in
        // front.
        let user = &self.text[start..end];
        let is_shifted = start != identity + 2 || user.starts_with(b"- ") || user.ends_with(b" -");
        if is_shifted && user.contains(&b' ') {
            return None;
        }
        Some((start, end))
    }

    /// Fills `values` in the order of [`COMBINED`].
    #[inline(always)]
    pub fn combined(self, start: usize, values: &mut [&'a [u8]; 10]) -> Option<()> {
        values[8] = NULL;
        values[9] = NULL;
        match self.request_fields(start, values) {
            Some(()) => Some(()),
            None => self.with_virtual_host(start, values),
        }
    }

    /// Apache's `vhost_combined` has `name:port` in front.
    #[inline(never)]
    fn with_virtual_host(self, start: usize, values: &mut [&'a [u8]; 10]) -> Option<()> {
        let end = self.word_end(start);
        let word = self.text.get(start..end)?;
        let colon = word.iter().rposition(|&byte| byte == b':')?;
        values[8] = &word[..colon];
        values[9] = &word[colon + 1..];
        // An IPv6 address ends so too, but has no brackets.
        let is_name = !values[8].contains(&b':') || word[0] == b'[';
        if !is_name || !is_count(values[9]) {
            return None;
        }
        self.request_fields(end + 1, values)
    }

    /// This runs for every line, so it is one straight run from mark to mark, and not a walk over a
    /// `LogFormat`.
    #[inline(always)]
    fn request_fields(self, start: usize, values: &mut [&'a [u8]; 10]) -> Option<()> {
        let text = self.text;
        let ip_end = self.word_end(start);
        let (user, user_end) = match self.past(ip_end, b" - - [") {
            Some(_) => (ip_end + 3, ip_end + 4),
            None => self.user(ip_end + 1)?,
        };
        let time = user_end + 2;
        let request = self.past(time + LOCAL_TIME_LENGTH, b"] \"")?;
        let request_end = self.closing_quote(request)?;
        let status = self.past(request_end, b"\" ")?;
        let status_end = self.word_end(status);
        let bytes_end = self.word_end(status_end + 1);
        values[0] = text.get(start..ip_end)?;
        values[1] = &text[user..user_end];
        values[2] = &text[time..time + LOCAL_TIME_LENGTH];
        values[3] = &text[request..request_end];
        values[4] = &text[status..status_end];
        values[5] = text.get(status_end + 1..bytes_end)?;
        if values[0].is_empty() || !is_count(values[4]) || !is_count(values[5]) {
            return None;
        }
        let Some(referer) = self.past(bytes_end, b" \"") else {
            // The common format ends here.
            values[6] = NULL;
            values[7] = NULL;
            return text[bytes_end..].trim_ascii().is_empty().then_some(());
        };
        let referer_end = self.closing_quote(referer)?;
        let agent = self.past(referer_end, b"\" \"")?;
        let agent_end = self.closing_quote(agent)?;
        values[6] = &text[referer..referer_end];
        values[7] = &text[agent..agent_end];
        self.further_fields(agent_end + 1)
    }

    /// Whether what follows the known fields is set off by a blank, and leaves no quote open.
    #[inline(always)]
    pub fn further_fields(self, mut at: usize) -> Option<()> {
        if !matches!(self.text.get(at), Some(b' ' | b'\t')) {
            return (at == self.text.len()).then_some(());
        }
        while let Some(opening) = self.closing_quote(at) {
            at = self.closing_quote(opening + 1)? + 1;
        }
        Some(())
    }

    /// One of the three words of `request`, from 0; null if it has another number of them.
    #[inline(always)]
    pub fn word_of(self, request: &'a [u8], word: usize) -> &'a [u8] {
        let start = offset_in(self.text, request);
        let end = start + request.len();
        let first = self.spaces.next(start);
        let second = self.spaces.next(first + 1);
        if first == start
            || second == first + 1
            || second + 1 >= end
            || self.spaces.next(second + 1) < end
        {
            return NULL;
        }
        let edges = [start, first + 1, second + 1, end + 1];
        &self.text[edges[word]..edges[word + 1] - 1]
    }
}
