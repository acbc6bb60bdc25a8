//! Functions on URLs as logs hold them: whole, or only a path and query.

use memchr::{memchr, memchr2, memchr3, memrchr};

use super::{Function, Takes};
use crate::expr::{Call, Miss, Signature};

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "url_decode(x)",
        doc: "x with %XX decoded and + as a space. The result must be UTF-8.",
        takes: &[Takes::Text],
        bind: |site| site.kernel(Signature::piece_of_text(), |call| call.map_first(|text| decode(call, text))),
    },
    Function {
        usage: "url_host(x)",
        doc: "The host in lower case, without user or port; null if x has none.",
        takes: &[Takes::Text],
        bind: |site| site.kernel(Signature::piece_of_text().or_null(), |call| call.map_first(|url| host(call, url))),
    },
    Function {
        usage: "url_path(x)",
        doc: "The path, without query or fragment, not decoded.",
        takes: &[Takes::Text],
        bind: |site| {
            site.kernel(Signature::piece_of_text(), |call| {
                call.map_first(|url| {
                    let rest = split_authority(url).1;
                    Ok(&rest[..memchr2(b'?', b'#', rest).unwrap_or(rest.len())])
                })
            })
        },
    },
    Function {
        usage: "url_query(x, name)",
        doc: "The decoded value of the first query parameter of that name; null if there is none.",
        takes: &[Takes::Text; 2],
        bind: |site| {
            site.kernel(Signature::piece_of_text().or_null(), |call| {
                let (urls, names) = (call.texts(0), call.texts(1));
                call.map(|row| query(call, urls[row], names[row]))
            })
        },
    },
];

fn decode<'a>(call: &Call<'a>, text: &'a [u8]) -> Result<&'a [u8], Miss> {
    if memchr2(b'%', b'+', text).is_none() {
        return Ok(text);
    }
    let (decoded, mut length, mut rest) = (call.arena.alloc_slice_fill_copy(text.len(), 0), 0, text);
    while let [first, tail @ ..] = rest {
        let digit = |at: usize| char::from(*tail.get(at)?).to_digit(16);
        (decoded[length], rest) = match first {
            b'%' => digit(0).zip(digit(1)).map_or((b'%', tail), |(high, low)| ((high * 16 + low) as u8, &tail[2..])),
            b'+' => (b' ', tail),
            _ => (*first, tail),
        };
        length += 1;
    }
    Ok(simdutf8::basic::from_utf8(&decoded[..length]).or(Err("does not decode to UTF-8"))?.as_bytes())
}

/// The part between `scheme://` and the path, if there is one, and what follows it.
fn split_authority(url: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let scheme = url.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    match url[scheme..].strip_prefix(b"://").filter(|_| scheme > 0) {
        Some(rest) => {
            let (authority, path) = rest.split_at(memchr3(b'/', b'?', b'#', rest).unwrap_or(rest.len()));
            (Some(authority), path)
        }
        None => (None, url),
    }
}

fn host<'a>(call: &Call<'a>, url: &[u8]) -> Result<&'a [u8], Miss> {
    let authority = split_authority(url).0.ok_or(Miss::Null)?;
    let host_and_port = &authority[memrchr(b'@', authority).map_or(0, |at| at + 1)..];
    let end = memchr(b']', host_and_port).map(|at| at + 1).or(memchr(b':', host_and_port));
    let host = call.arena.alloc_slice_copy(&host_and_port[..end.unwrap_or(host_and_port.len())]);
    host.make_ascii_lowercase();
    if host.is_empty() { Err(Miss::Null) } else { Ok(host) }
}

fn query<'a>(call: &Call<'a>, url: &'a [u8], name: &[u8]) -> Result<&'a [u8], Miss> {
    let url = &url[..memchr(b'#', url).unwrap_or(url.len())];
    let query = &url[memchr(b'?', url).ok_or(Miss::Null)? + 1..];
    for pair in query.split(|&byte| byte == b'&') {
        let (key, value) = memchr(b'=', pair).map_or((pair, &[][..]), |at| (&pair[..at], &pair[at + 1..]));
        if decode(call, key).is_ok_and(|key| key == name) {
            return decode(call, value);
        }
    }
    Err(Miss::Null)
}
