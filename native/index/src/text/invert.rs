//! Turns a batch of documents into a sorted run of tokens, each with its occurrences.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, LargeBinaryArray, cast::AsArray, types::UInt64Type,
};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_schema::DataType;
use lancewright_file::{
    Result,
    arrays::{Batch, ListParts},
};

use super::vocabulary::Vocabulary;
use crate::{rows::batch_of, sort::sorted};

/// The documents of one batch that have a token. They are numbered from 0.
pub struct Inverted {
    pub addresses: Vec<u64>,
    /// The number of tokens in each document.
    pub lengths: Vec<u32>,
    /// Two columns: the distinct tokens in order, and their occurrences. Each occurrence is a native
    /// `u32` for its document, followed by one for its position if the index has positions.
    pub tokens: Batch,
}

pub fn invert(rows: &Batch, vocabulary: &mut Vocabulary, with_position: bool) -> Result<Inverted> {
    let all_addresses = rows.column(1).as_primitive::<UInt64Type>().values();
    let (mut addresses, mut lengths) = (Vec::new(), Vec::new());
    let (mut occurrences, mut positions) = (Vec::new(), Vec::new());
    for_each_document(rows.column(0), |row, text| {
        let before = occurrences.len();
        vocabulary.tokenize(text, |token, position| {
            occurrences.push(token);
            positions.extend(with_position.then_some(position));
        });
        if occurrences.len() > before {
            addresses.push(all_addresses[row]);
            lengths.push((occurrences.len() - before) as u32);
        }
    });

    // A counting sort by token. `next` has each token's count at first, and then its next free slot.
    let mut next = vec![0; vocabulary.token_count()];
    occurrences.iter().for_each(|&token| next[token as usize] += 1);
    let used: Vec<_> = (0..next.len() as u32).filter(|&token| next[token as usize] > 0).collect();
    let width = 1 + usize::from(with_position);
    let sizes = used.iter().map(|&token| next[token as usize] * width * size_of::<u32>());
    let offsets = OffsetBuffer::<i64>::from_lengths(sizes);
    for (&token, &start) in used.iter().zip(offsets.iter()) {
        next[token as usize] = start as usize / size_of::<u32>();
    }
    let (mut slots, mut at) = (vec![0u32; occurrences.len() * width], 0);
    for (document, &length) in lengths.iter().enumerate() {
        for _ in 0..length {
            let slot = &mut next[occurrences[at] as usize];
            slots[*slot] = document as u32;
            if with_position {
                slots[*slot + 1] = positions[at];
            }
            (*slot, at) = (*slot + width, at + 1);
        }
    }
    drop((occurrences, positions));

    let tokens = sorted(&batch_of(vec![
        Arc::new(BinaryArray::from_iter_values(used.iter().map(|&it| vocabulary.token(it)))),
        Arc::new(LargeBinaryArray::try_new(offsets, Buffer::from_vec(slots), None)?),
    ])?)?;
    Ok(Inverted { addresses, lengths, tokens })
}

/// Calls `visit` for each row that is not null. As in Lance, the strings of a list are one document,
/// with a space between them.
fn for_each_document(values: &ArrayRef, mut visit: impl FnMut(usize, &str)) {
    let rows = (0..values.len()).filter(|&row| values.is_valid(row));
    let Some(ListParts { offsets, items }) = ListParts::of(values) else {
        return rows.for_each(|row| visit(row, string_at(values, row)));
    };
    let mut text = String::new();
    for row in rows {
        text.clear();
        for item in
            (offsets[row] as usize..offsets[row + 1] as usize).filter(|&it| items.is_valid(it))
        {
            text.extend((!text.is_empty()).then_some(' '));
            text.push_str(string_at(&items, item));
        }
        visit(row, &text);
    }
}

fn string_at(strings: &ArrayRef, row: usize) -> &str {
    match strings.data_type() {
        DataType::LargeUtf8 => strings.as_string::<i64>().value(row),
        _ => strings.as_string::<i32>().value(row),
    }
}
