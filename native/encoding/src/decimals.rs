//! An LZ4 compressor for 128-bit decimals that does not search for matches.
//!
//! The high bytes of a decimal usually equal those of the value before it. Emitting only that match
//! compresses about as well as LZ4's search, and is several times as fast.

pub const WIDTH: usize = 16;

/// The shortest match that the LZ4 format can express.
const MIN_MATCH: usize = 4;

/// The literal count in an LZ4 token which means that the count continues in the following bytes.
const MANY: usize = 15;

/// Compresses one or more 16-byte values, and appends them in the format of
/// [`crate::codec::Codec::Lz4`].
pub fn compress_lz4(input: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(input.len() as u32).to_le_bytes());
    let (values, _) = input.as_chunks::<WIDTH>();
    let mut done = 0;
    // A block must end with literals, so the last value has no match.
    for (before, pair) in values[..values.len() - 1].windows(2).enumerate() {
        let changed = u128::from_le_bytes(pair[0]) ^ u128::from_le_bytes(pair[1]);
        let (end, same) = ((before + 2) * WIDTH, changed.leading_zeros() as usize / 8);
        if same >= MIN_MATCH {
            push_literals(&input[done..], end - same - done, same - MIN_MATCH, out);
            out.extend_from_slice(&(WIDTH as u16).to_le_bytes());
            done = end;
        }
    }
    push_literals(&input[done..], input.len() - done, 0, out);
}

/// Appends an LZ4 token and `count` literals from `rest`, which must hold at least 16 bytes.
#[inline(always)]
fn push_literals(rest: &[u8], count: usize, match_code: usize, out: &mut Vec<u8>) {
    out.push((count.min(MANY) << 4 | match_code) as u8);
    if count < MANY {
        // Copying a fixed 16 bytes and truncating is faster than a copy of variable length.
        out.extend_from_slice(&rest[..WIDTH]);
        out.truncate(out.len() - WIDTH + count);
    } else {
        out.resize(out.len() + (count - MANY) / 255, u8::MAX);
        out.push(((count - MANY) % 255) as u8);
        out.extend_from_slice(&rest[..count]);
    }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn the_lz4_library_decompresses_the_output() {
        check(1000, |rng| {
            let (count, shift) = (pick(rng, &[1, 2, 3, 17, 600]), rng.u32(..128));
            let values =
                (0..count).map(|_| rng.i128(..) >> if rng.u8(..20) == 0 { 0 } else { shift });
            let input: Vec<u8> = values.flat_map(i128::to_le_bytes).collect();
            let mut out = Vec::new();
            compress_lz4(&input, &mut out);
            assert_eq!(lz4::block::decompress(&out, None).expect("a valid block"), input);
        });
    }
}
