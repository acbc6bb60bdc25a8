//! Cuts XML or HTML into tags and text.
//!
//! All of it is inlined into its callers' loops, which are compiled for each processor's vectors.

use mrrun_core::simd::{Bits, Isa, find};

pub enum Token<'t> {
    /// The caller reads the rest of the tag with `attributes`.
    Start(&'t [u8]),
    End(&'t [u8]),
    Text(&'t [u8]),
    CData(&'t [u8]),
    /// `<!DOCTYPE ..>`, or one declaration inside it, without `<!` and `>`.
    Declaration(&'t [u8]),
    /// A comment or a processing instruction.
    Ignored,
}

/// The text ends inside a tag, a comment or the like.
pub struct Unfinished;

/// A construct whose inside is not markup.
pub struct Enclosure {
    pub opener: &'static [u8],
    closer: &'static [u8],
    is_text: bool,
}

pub const CDATA: &[u8] = b"<![CDATA[";

const ENCLOSURES: [Enclosure; 3] = [
    Enclosure {
        opener: CDATA,
        closer: b"]]>",
        is_text: true,
    },
    Enclosure {
        opener: b"<!--",
        closer: b"-->",
        is_text: false,
    },
    Enclosure {
        opener: b"<?",
        closer: b"?>",
        is_text: false,
    },
];

impl Enclosure {
    /// The one that `text` starts with.
    #[inline(always)]
    pub fn starting(text: &[u8]) -> Option<&'static Self> {
        ENCLOSURES
            .iter()
            .find(|enclosure| text.starts_with(enclosure.opener))
    }
}

pub struct Tokens<'t, I> {
    isa: I,
    text: &'t [u8],
    pub at: usize,
}

#[inline(always)]
fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b':' | 0x80..)
}

/// White space, control characters, `/`, `=` and `>`: one test of a bit, for every byte of a name.
#[inline(always)]
fn ends_name(byte: u8) -> bool {
    const UP_TO_SPACE: u64 = (1 << (b' ' + 1)) - 1;
    const ENDS: u64 = UP_TO_SPACE | 1 << b'/' | 1 << b'=' | 1 << b'>';
    byte <= b'>' && ENDS & (1 << byte) != 0
}

impl<'t, I: Isa> Tokens<'t, I> {
    pub fn new(isa: I, text: &'t [u8]) -> Self {
        Self { isa, text, at: 0 }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'t [u8] {
        &self.text[self.at..]
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> &'t [u8] {
        self.take_and_skip(length, 0)
    }

    #[inline(always)]
    fn take_and_skip(&mut self, length: usize, then_skip: usize) -> &'t [u8] {
        let taken = &self.text[self.at..self.at + length];
        self.at += length + then_skip;
        taken
    }

    #[inline(always)]
    fn take_until(&mut self, byte: u8) -> Result<&'t [u8], Unfinished> {
        let length = self
            .isa
            .position(&self.text[self.at..], |window| window.equal(byte))
            .ok_or(Unfinished)?;
        Ok(self.take_and_skip(length, 1))
    }

    #[inline(always)]
    fn name(&mut self) -> Result<&'t [u8], Unfinished> {
        let length = self.text[self.at..]
            .iter()
            .position(|&byte| ends_name(byte))
            .ok_or(Unfinished)?;
        Ok(self.take(length))
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, Unfinished> {
        loop {
            match *self.text.get(self.at).ok_or(Unfinished)? {
                ..=b' ' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// `None` at the end of the text.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Token<'t>>, Unfinished> {
        let rest = &self.text[self.at..];
        Ok(Some(match *rest {
            [] => return Ok(None),
            [b'<'] => return Err(Unfinished),
            [b'<', first, ..] if starts_name(first) => {
                self.at += 1;
                Token::Start(self.name()?)
            }
            [b'<', b'/', ..] => {
                self.at += 2;
                Token::End(self.take_until(b'>')?.trim_ascii())
            }
            [b'<', b'!' | b'?', ..] => self.enclosure_or_declaration()?,
            _ => {
                let length = self.isa.position(&rest[1..], |window| window.equal(b'<'));
                Token::Text(self.take(length.map_or(rest.len(), |length| length + 1)))
            }
        }))
    }

    #[inline(always)]
    fn enclosure_or_declaration(&mut self) -> Result<Token<'t>, Unfinished> {
        let Some(enclosure) = Enclosure::starting(self.rest()) else {
            self.at += "<!".len();
            let length = declaration_length(self.rest())?;
            return Ok(Token::Declaration(self.take_and_skip(length, 1)));
        };
        self.at += enclosure.opener.len();
        let length = find(self.isa, self.rest(), enclosure.closer).ok_or(Unfinished)?;
        let inside = self.take_and_skip(length, enclosure.closer.len());
        Ok(if enclosure.is_text {
            Token::CData(inside)
        } else {
            Token::Ignored
        })
    }

    /// Takes the attributes in the next window that are written the usual way: ` name="value"`.
    /// Returns whether there were any.
    ///
    /// Most of a job on attributes is spent here. One load gives the masks for several of them.
    #[inline(always)]
    fn take_usual_attributes(&mut self, found: &mut impl FnMut(&'t [u8], &'t [u8])) -> bool {
        let rest = self.rest();
        let window = self.isa.window(rest);
        let quotes = window.equal(b'"');
        let equals = window.equal(b'=');
        let stops = window.at_most(b' ') | window.any_of(*b"/>") | equals;
        // A space before a name, and an equals sign before a quote.
        let starts = window.equal(b' ') & !stops >> 1;
        let assigns = equals & quotes >> 1;
        let mut quotes = Bits(quotes);
        let mut start = 0;
        // Only the quotes lead from one attribute to the next, so the tests wait on little.
        while let (Some(opening), Some(closing)) = (quotes.next(), quotes.next()) {
            let name_end = start + 1 + (stops >> start >> 1).trailing_zeros() as usize;
            if name_end + 1 != opening || (starts >> start) & (assigns >> name_end) & 1 == 0 {
                break;
            }
            found(&rest[start + 1..name_end], &rest[opening + 1..closing]);
            start = closing + 1;
        }
        self.at += start;
        start > 0
    }

    /// Passes each attribute's name and raw value to `found`. Returns whether the tag ends in `/>`.
    #[inline(always)]
    pub fn attributes(
        &mut self,
        mut found: impl FnMut(&'t [u8], &'t [u8]),
    ) -> Result<bool, Unfinished> {
        loop {
            while matches!(self.rest(), [b' ', b'A'..=u8::MAX, ..]) {
                if !self.take_usual_attributes(&mut found) {
                    break;
                }
            }
            let first = self.peek()?;
            if matches!(first, b'>' | b'/' | b'=') {
                let closes_itself = self.text[self.at..].starts_with(b"/>");
                self.at += 1 + usize::from(closes_itself);
                if first == b'>' || closes_itself {
                    return Ok(closes_itself);
                }
                continue;
            }
            let name = self.name()?;
            if self.peek()? != b'=' {
                found(name, &[]);
                continue;
            }
            self.at += 1;
            found(name, self.attribute_value()?);
        }
    }

    #[inline(always)]
    fn attribute_value(&mut self) -> Result<&'t [u8], Unfinished> {
        if let quote @ (b'"' | b'\'') = self.peek()? {
            self.at += 1;
            return self.take_until(quote);
        }
        let rest = self.rest();
        let length = rest
            .iter()
            .position(|&byte| byte <= b' ' || byte == b'>')
            .ok_or(Unfinished)?;
        // The last slash closes the tag in `<a n=1/>`, but not in `<a href=/docs/>`.
        let closes_itself = match rest[..=length].strip_suffix(b"/>") {
            Some(value) => !value.is_empty() && !value.contains(&b'/'),
            None => false,
        };
        Ok(self.take(length - usize::from(closes_itself)))
    }
}

/// Up to the `>` that is outside quotes, comments and the brackets of an internal subset.
fn declaration_length(text: &[u8]) -> Result<usize, Unfinished> {
    let mut at = 0;
    let mut in_subset = false;
    loop {
        let rest = &text[at..];
        let past = |closer: &[u8]| {
            memchr::memmem::find(&rest[1..], closer)
                .map(|at| 1 + at + closer.len())
                .ok_or(Unfinished)
        };
        at += match *rest.first().ok_or(Unfinished)? {
            b'>' if !in_subset => return Ok(at),
            quote @ (b'"' | b'\'') => past(&[quote])?,
            b'<' if rest.starts_with(b"<!--") => past(b"-->")?,
            bracket @ (b'[' | b']') => {
                in_subset = bracket == b'[';
                1
            }
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use mrrun_core::simd::Portable;

    use super::*;

    /// Only a space starts a usual attribute, so a tag with tabs takes the general way.
    #[test]
    fn usual_attributes_are_read_as_any_are() {
        let read = |text: &str| {
            let mut tokens = Tokens::new(Portable, text.as_bytes());
            let mut found = Vec::new();
            let spaced = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace('\t', " ");
            let closes_itself =
                tokens.attributes(|name, value| found.push((spaced(name), spaced(value))));
            closes_itself
                .ok()
                .map(|closes_itself| (closes_itself, tokens.at, found))
        };
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            " a=\"1\"",
            " long_name=\"a long = value/>\"",
            " b=\"\"",
            " ",
            "c",
            "=",
            "\"",
            "'",
            "/",
            " d='",
        ];
        for _ in 0..20_000 {
            let text = (0..random.usize(..14))
                .map(|_| random.choice(pieces).unwrap())
                .collect::<String>()
                + ">";
            assert_eq!(read(&text), read(&text.replace(' ', "\t")), "{text}");
        }
    }
}
