//! Which part and folder a row goes to.

use sha2::{Digest, Sha256};

use crate::value::hex;

/// Well below the 255 bytes that file systems allow.
const MAX_NAME_BYTES: usize = 200;
/// Hive's name for null, which Spark and DuckDB read as null too.
const NULL_VALUE: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

/// Hadoop's `HashPartitioner` on `Text`.
#[inline]
pub fn hadoop_part(key: &[u8], parts: u32) -> u32 {
    let hash = key.iter().fold(1i32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(i32::from(byte as i8)));
    (hash & i32::MAX) as u32 % parts
}

/// Appends `name=value`. No two values give the same name, and none gives a path.
pub fn folder_name(name: &str, value: Option<&[u8]>, out: &mut Vec<u8>) {
    let start = out.len();
    // A leading `_` or `.` would hide the folder from readers.
    percent_encode(name.as_bytes(), name.starts_with(['_', '.']), out);
    out.push(b'=');
    match value {
        Some(value) => percent_encode(value, value == NULL_VALUE, out),
        None => out.extend_from_slice(NULL_VALUE),
    }
    if out.len() - start > MAX_NAME_BYTES {
        let (hash, cut) = (hex(&Sha256::digest(&out[start..])[..16]), start + MAX_NAME_BYTES - 33);
        out.truncate(out[cut - 2..cut].iter().position(|&byte| byte == b'%').map_or(cut, |at| cut - 2 + at));
        out.push(b'~');
        out.extend_from_slice(hash.as_bytes());
    }
}

fn percent_encode(text: &[u8], force_first: bool, out: &mut Vec<u8>) {
    for (index, &byte) in text.iter().enumerate() {
        if (byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')) && !(force_first && index == 0) {
            out.push(byte);
        } else {
            out.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
        }
    }
}
