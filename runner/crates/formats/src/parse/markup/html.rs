//! What HTML knows of its elements: which hold text and no tags, and where unclosed ones end.

use mrrun_core::simd::{Isa, vectorized};

use super::tokens::{CDATA, Token, Tokens};

const UNCLOSED: &str = "the record is cut off inside a <script>, <style>, <title> or the like, \
    so its text cannot be told from tags";
const LONGEST_NAME: usize = "plaintext".len();

/// The kinds of element that are read in a way of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Category {
    Ordinary,
    /// It has no content, and needs no end tag. `link` is not one, since it has both in feeds.
    Void,
    Script,
    RawText,
    /// Raw text in which character references count.
    EscapableRawText,
    /// Raw text that nothing ends.
    Plaintext,
    List,
    ListItem,
    DescriptionList,
    Description,
    Table,
    TableRow,
    TableCell,
}

impl Category {
    #[inline(always)]
    pub fn of(name: &[u8]) -> Self {
        if !(2..=LONGEST_NAME).contains(&name.len()) {
            return Self::Ordinary;
        }
        let mut lower = [0; LONGEST_NAME];
        for (lower, byte) in lower.iter_mut().zip(name) {
            *lower = byte.to_ascii_lowercase();
        }
        match &lower[..name.len()] {
            b"area" | b"base" | b"br" | b"col" | b"embed" | b"hr" | b"img" => Self::Void,
            b"input" | b"meta" | b"source" | b"wbr" => Self::Void,
            b"script" => Self::Script,
            b"style" | b"xmp" | b"iframe" | b"noembed" | b"noframes" => Self::RawText,
            b"title" | b"textarea" => Self::EscapableRawText,
            b"plaintext" => Self::Plaintext,
            b"ul" | b"ol" | b"menu" => Self::List,
            b"li" => Self::ListItem,
            b"dl" => Self::DescriptionList,
            b"dt" | b"dd" => Self::Description,
            b"table" => Self::Table,
            b"tr" => Self::TableRow,
            b"td" | b"th" => Self::TableCell,
            _ => Self::Ordinary,
        }
    }

    /// For a part of a list or table, the element that holds it and its siblings.
    #[inline(always)]
    pub fn container(self) -> Option<Self> {
        match self {
            Self::ListItem => Some(Self::List),
            Self::Description => Some(Self::DescriptionList),
            Self::TableRow | Self::TableCell => Some(Self::Table),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn holds_raw_text(self) -> bool {
        matches!(
            self,
            Self::Script | Self::RawText | Self::EscapableRawText | Self::Plaintext
        )
    }
}

/// Takes the content of the element whose start tag `tokens` has just passed, if that is raw text.
#[inline(always)]
pub fn take_raw_text<'t>(
    tokens: &mut Tokens<'t, impl Isa>,
    name: &[u8],
    category: Category,
) -> Result<Option<&'t [u8]>, &'static str> {
    if !category.holds_raw_text() {
        return Ok(None);
    }
    let length = raw_text_length(tokens.rest(), name, category)?;
    Ok(length.map(|length| tokens.take(length)))
}

/// `None` for an element of a feed or of XHTML, which gives itself away by its CDATA.
fn raw_text_length(
    rest: &[u8],
    name: &[u8],
    category: Category,
) -> Result<Option<usize>, &'static str> {
    let Some(first_tag) = memchr::memchr(b'<', rest) else {
        return Ok(Some(rest.len()));
    };
    let may_be_xml =
        category == Category::EscapableRawText || rest[..first_tag].trim_ascii().is_empty();
    if may_be_xml && rest[first_tag..].starts_with(CDATA) {
        return Ok(None);
    }
    let end = match category {
        Category::Plaintext => Some(rest.len()),
        Category::Script => script_length(rest),
        _ => memchr::memchr_iter(b'<', rest).find(|&at| is_tag(&rest[at..], b"</", name)),
    };
    end.map(Some).ok_or(UNCLOSED)
}

/// In `<!-- <script> </script> -->`, as old pages write scripts, the end tag ends nothing.
fn script_length(text: &[u8]) -> Option<usize> {
    let mut in_comment = false;
    let mut in_written_script = false;
    for at in memchr::memchr2_iter(b'<', b'>', text) {
        let rest = &text[at..];
        if text[..=at].ends_with(b"-->") {
            in_comment = false;
            in_written_script = false;
        } else if rest.starts_with(b"<!--") {
            in_comment = true;
        } else if in_comment && is_tag(rest, b"<", b"script") {
            in_written_script = true;
        } else if is_tag(rest, b"</", b"script") {
            if !in_written_script {
                return Some(at);
            }
            in_written_script = false;
        }
    }
    None
}

/// Whether `text` starts with `opener` and the whole name `name`.
fn is_tag(text: &[u8], opener: &[u8], name: &[u8]) -> bool {
    let Some(rest) = text.strip_prefix(opener) else {
        return false;
    };
    let Some((found, [next, ..])) = rest.split_at_checked(name.len()) else {
        return false;
    };
    found.eq_ignore_ascii_case(name) && (next.is_ascii_whitespace() || matches!(next, b'/' | b'>'))
}

#[derive(PartialEq)]
enum Tag {
    Start,
    End,
}

/// The next tag that opens or closes an element of this name, unless one before it is cut off.
#[inline(always)]
fn next_tag_named(tokens: &mut Tokens<impl Isa>, name: &[u8]) -> Option<Tag> {
    loop {
        match tokens.next().ok()?? {
            Token::Start(found) => {
                let closes_itself = tokens.attributes(|_, _| {}).ok()?;
                if closes_itself {
                    continue;
                }
                take_raw_text(tokens, found, Category::of(found)).ok()?;
                if found.eq_ignore_ascii_case(name) {
                    return Some(Tag::Start);
                }
            }
            Token::End(found) if end_tag_name(found).eq_ignore_ascii_case(name) => {
                return Some(Tag::End);
            }
            _ => {}
        }
    }
}

/// HTML passes over whatever follows the name in an end tag.
#[inline(always)]
pub fn end_tag_name(inside: &[u8]) -> &[u8] {
    let end = inside.iter().position(|&byte| byte <= b' ' || byte == b'/');
    &inside[..end.unwrap_or(inside.len())]
}

/// Whether the element that `rest` follows has an end tag, as `<source>` has in feeds.
pub fn has_end_tag(name: &[u8], rest: &[u8]) -> bool {
    vectorized!(|isa| next_tag_named(&mut Tokens::new(isa, rest), name)) == Some(Tag::End)
}

/// Whether `text` has more start tags than end tags of this name.
pub fn has_unclosed(name: &[u8], text: &[u8]) -> bool {
    let mut open = 0i64;
    vectorized!(|isa| {
        let mut tokens = Tokens::new(isa, text);
        while let Some(tag) = next_tag_named(&mut tokens, name) {
            open += if tag == Tag::Start { 1 } else { -1 };
        }
    });
    open > 0
}
