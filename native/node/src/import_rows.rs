//! Converts the buffers that the row builders of `lib/columns` filled to Arrow arrays.
//!
//! The builders write what is cheapest in JavaScript: a byte of validity for each slot, and lengths
//! rather than offsets, counted in UTF-16 code units for strings.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, LargeBinaryArray, NullArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use lancewright_file::{
    Result,
    arrays::{Runs, struct_of},
    leaf_type,
};
use napi::bindgen_prelude::Object;

use crate::{
    import_arrow::{byte_array, fixed_array, list_array, vector_array},
    values::{TypedArray, field, optional, too_short},
};

pub fn import(node: &Object, slots: usize) -> Result<ArrayRef> {
    let present = optional::<TypedArray>(node, "present")?.map(|present| bits(&present, slots));
    let nulls = present.transpose()?.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
    let values = || field::<TypedArray>(node, "values");
    let bytes = || values()?.copy(0..field::<u32>(node, "used")? as usize);
    let only_child = |slots| import(&field::<Object>(node, "item")?, slots);

    Ok(match field::<String>(node, "layout")?.as_str() {
        "null" => Arc::new(NullArray::new(slots)),
        "bool" => Arc::new(BooleanArray::new(bits(&values()?, slots)?, nulls)),
        "fixed" => {
            fixed_array(leaf_type(&field::<String>(node, "type")?)?, &values()?, 0..slots, nulls)?
        }
        "text" => strings(bytes()?, offsets(node, slots)?, nulls)?,
        "bytes" => byte_array(&DataType::Binary, offsets(node, slots)?, bytes()?, nulls)?,
        "jsonb" => {
            let offsets = OffsetBuffer::from_lengths(offsets(node, slots)?.lengths());
            Arc::new(LargeBinaryArray::try_new(offsets, bytes()?, nulls)?)
        }
        "list" => {
            let offsets = offsets(node, slots)?;
            let items = only_child(offsets[slots] as usize)?;
            list_array(offsets, items, nulls)?
        }
        "sparse" => {
            let count = field::<u32>(node, "used")? as usize;
            let positions = field::<TypedArray>(node, "positions")?.copy(0..count * 4)?;
            Runs::scattered(&only_child(count)?, positions.typed_data(), slots)?.into_array()?
        }
        "pairs" => {
            let count = field::<u32>(node, "count")? as usize;
            let (positions, numbers): (Vec<_>, Vec<_>) = field::<TypedArray>(node, "pairs")?
                .with_bytes(|bytes| {
                    let numbers = bytes.get(..count * 16).ok_or_else(too_short)?.as_chunks().0;
                    let pairs =
                        numbers.as_chunks().0.iter().map(|pair| pair.map(f64::from_ne_bytes));
                    Result::<_>::Ok(pairs.map(|[slot, number]| (slot as u32, number)).unzip())
                })?;
            let values: ArrayRef = match field::<String>(node, "type")?.as_str() {
                "number" => Arc::new(Float64Array::from(numbers)),
                "boolean" => {
                    let bits = BooleanBuffer::collect_bool(count, |index| numbers[index] != 0.0);
                    Arc::new(BooleanArray::from(bits))
                }
                _ => {
                    let lengths = numbers.into_iter().map(|length| length as usize);
                    strings(bytes()?, OffsetBuffer::from_lengths(lengths), None)?
                }
            };
            Runs::scattered(&values, &positions, slots)?.into_array()?
        }
        "vector" => {
            let size = field::<u32>(node, "size")? as usize;
            vector_array(size, only_child(slots * size)?, nulls)?
        }
        _ => {
            let column = |child: Object| Ok((field(&child, "name")?, import(&child, slots)?));
            let columns = field::<Vec<Object>>(node, "children")?.into_iter().map(column);
            Arc::new(struct_of(columns.collect::<Result<_>>()?, nulls, slots)?)
        }
    })
}

/// Packs `count` bytes that are each 0 or 1 into a bitmap.
fn bits(bytes: &TypedArray, count: usize) -> Result<BooleanBuffer> {
    bytes.with_bytes(|bytes| {
        let (groups, rest) = bytes.get(..count).ok_or_else(too_short)?.as_chunks::<8>();
        // The product gathers the low bit of each of eight bytes in its top byte.
        let pack = |group: &[u8; 8]| {
            (u64::from_le_bytes(*group).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        };
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let packed: Vec<u8> = groups.iter().chain([&last]).map(pack).collect();
        Ok(BooleanBuffer::new(Buffer::from_vec(packed), 0, count))
    })
}

fn offsets(node: &Object, slots: usize) -> Result<OffsetBuffer<i32>> {
    field::<TypedArray>(node, "lengths")?.with_bytes(|bytes| {
        let (lengths, _) = bytes.get(..slots * 4).ok_or_else(too_short)?.as_chunks::<4>();
        Ok(OffsetBuffer::from_lengths(
            lengths.iter().map(|&length| u32::from_ne_bytes(length) as usize),
        ))
    })
}

/// Builds a string array from UTF-8 `bytes`, and offsets that count UTF-16 code units.
fn strings(bytes: Buffer, units: OffsetBuffer<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    // The byte count equals the code unit count only for ASCII, and then the offsets are already
    // right.
    if bytes.len() == units[units.len() - 1] as usize {
        return byte_array(&DataType::Utf8, units, bytes, nulls);
    }
    let mut offsets = Vec::with_capacity(units.len());
    let (mut at, mut counted) = (0, 0);
    for &end in units.iter() {
        while counted < end {
            let width = bytes.get(at).ok_or_else(too_short)?.leading_ones().max(1) as usize;
            at += width;
            counted += if width == 4 { 2 } else { 1 };
        }
        offsets.push(at as i32);
    }
    byte_array(&DataType::Utf8, OffsetBuffer::new(offsets.into()), bytes, nulls)
}
