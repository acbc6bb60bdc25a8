//! Joins the payloads of a batch's rows by group, so that a long list needs few records.

use bumpalo::Bump;
use mrrun_core::simd::{COPY_SLACK, Portable, copy_short, same_bytes};

use super::KeyHasher;

const SLOT_BITS: u32 = 11;
/// A payload takes no more values once it has this many bytes.
const FULL_BYTES: usize = 4096;

pub struct Joined<'a> {
    /// They ascend.
    pub first_rows: &'a [u32],
    pub payloads: &'a [&'a [u8]],
}

/// Some rows of one group, with no other row of that group between them.
struct Chunk {
    first_row: u32,
    count: u8,
    bytes: usize,
}

/// Each payload is a count of 1 and a value. `None` if too few rows can be joined.
pub fn join_payloads<'a>(
    groups: &[&[u8]],
    payloads: &[&[u8]],
    arena: &'a Bump,
) -> Option<Joined<'a>> {
    let chunk_of_row = arena.alloc_slice_fill_copy(groups.len(), 0);
    KeyHasher::default().hash_all(groups, chunk_of_row);
    let mut chunks: Vec<Chunk> = Vec::new();
    // The last chunk for each hash's top bits.
    let mut slots = [u32::MAX; 1 << SLOT_BITS];
    for (row, noted) in chunk_of_row.iter_mut().enumerate() {
        let slot = &mut slots[(*noted >> (u32::BITS - SLOT_BITS)) as usize];
        let takes_row = |chunk: &Chunk| {
            let has_room = chunk.count < u8::MAX && chunk.bytes < FULL_BYTES;
            has_room && same_bytes(groups[chunk.first_row as usize], groups[row])
        };
        if !chunks.get(*slot as usize).is_some_and(takes_row) {
            *slot = chunks.len() as u32;
            if 4 * chunks.len() > row + groups.len() {
                return None;
            }
            chunks.push(Chunk {
                first_row: row as u32,
                count: 0,
                bytes: 1,
            });
        }
        let chunk = &mut chunks[*slot as usize];
        chunk.count += 1;
        chunk.bytes += payloads[row].len() - 1;
        *noted = *slot;
    }

    let new_payload =
        |chunk: &Chunk| arena.alloc_slice_fill_copy(chunk.bytes + COPY_SLACK, chunk.count);
    let mut joined: Vec<(&mut [u8], usize)> =
        chunks.iter().map(|chunk| (new_payload(chunk), 1)).collect();
    for (&chunk, payload) in chunk_of_row.iter().zip(payloads) {
        let (bytes, used) = &mut joined[chunk as usize];
        *used += copy_short(Portable, &payload[1..], &mut bytes[*used..]);
    }
    Some(Joined {
        first_rows: arena.alloc_slice_fill_iter(chunks.iter().map(|chunk| chunk.first_row)),
        payloads: arena
            .alloc_slice_fill_iter(joined.into_iter().map(|(bytes, used)| &bytes[..used])),
    })
}
