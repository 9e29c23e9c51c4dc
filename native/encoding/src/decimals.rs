//! LZ4 for 128-bit decimals, without a search for matches.
//!
//! Most of a decimal is its high bytes, which are those of the value before it. Saying just that is
//! about as small as what LZ4's own search finds, and several times as fast.

pub const WIDTH: usize = 16;

/// LZ4 has no shorter match.
const MIN_MATCH: usize = 4;

/// In a token, the number of literals that says that more follow in further bytes.
const MANY: usize = 15;

/// Appends whole values as an LZ4 block, framed as [`crate::codec::Codec::Lz4`] frames it.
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

/// Appends a token, and the first `count` bytes of `rest`, which holds a whole value at least.
#[inline(always)]
fn push_literals(rest: &[u8], count: usize, match_code: usize, out: &mut Vec<u8>) {
    out.push((count.min(MANY) << 4 | match_code) as u8);
    if count < MANY {
        // Copying a whole value, and then keeping less, is quicker than copying an exact number.
        out.extend_from_slice(&rest[..WIDTH]);
        out.truncate(out.len() - WIDTH + count);
    } else {
        out.resize(out.len() + (count - MANY) / 255, u8::MAX);
        out.push(((count - MANY) % 255) as u8);
        out.extend_from_slice(&rest[..count]);
    }
}
