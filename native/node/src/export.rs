//! Exports Arrow arrays as JavaScript buffers. Exported offsets are 32 bits wide, and start at 0.
//!
//! A large buffer that nothing else shares becomes an external `ArrayBuffer`. All others are
//! copied.

use std::ops::Range;

use arrow_array::{
    Array, ArrayRef,
    cast::AsArray,
    types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type},
};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_schema::DataType;
use lancewright_file::arrays::{Lists, fixed_width};
use napi::{Env, bindgen_prelude::Object};

use crate::values::{Copied, HandedOver};

/// The least size of an external buffer. Copying a smaller one costs less than a finalizer.
const MIN_HANDED_BYTES: usize = 64 << 10;

pub fn export<'env>(env: &'env Env, array: ArrayRef) -> napi::Result<Object<'env>> {
    let mut node = Object::new(env)?;
    node.set("length", array.len() as u32)?;
    node.set("nullCount", array.logical_null_count() as u32)?;
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        node.set("validity", Copied(&[nulls.inner().sliced()]))?;
    }

    let (mut buffers, mut children) = (Vec::new(), Vec::new());
    match array.data_type() {
        DataType::Null => {}
        DataType::Boolean => node.set("values", Copied(&[array.as_boolean().values().sliced()]))?,
        DataType::Utf8 => buffers.extend(buffers_of::<Utf8Type>(&array)),
        DataType::LargeUtf8 => buffers.extend(buffers_of::<LargeUtf8Type>(&array)),
        DataType::Binary => buffers.extend(buffers_of::<BinaryType>(&array)),
        DataType::LargeBinary => buffers.extend(buffers_of::<LargeBinaryType>(&array)),
        DataType::Struct(_) => children = array.as_struct().columns().to_vec(),
        DataType::FixedSizeList(..) => children.push(array.as_fixed_size_list().values().clone()),
        other => match Lists::of(&array) {
            Some(Lists { offsets, items }) => {
                node.set("offsets", Copied(&[offsets.into_inner().into_inner()]))?;
                children.push(items);
            }
            None => {
                let (data, width) = (array.to_data(), fixed_width(other));
                let range = data.offset() * width..(data.offset() + data.len()) * width;
                buffers.push(("values", data.buffers()[0].clone(), range));
            }
        },
    }
    drop(array);
    for (name, buffer, range) in buffers {
        set_buffer(&mut node, name, buffer, range)?;
    }
    let children = children.into_iter().map(|child| export(env, child));
    node.set("children", children.collect::<napi::Result<Vec<_>>>()?)?;
    Ok(node)
}

fn set_buffer(
    node: &mut Object,
    name: &str,
    buffer: Buffer,
    range: Range<usize>,
) -> napi::Result<()> {
    // The garbage collector counts only the exported range, so that must be most of the allocation.
    let is_worth_it = range.len() >= MIN_HANDED_BYTES.max(buffer.capacity() / 4 * 3);
    match if is_worth_it { buffer.into_mutable() } else { Err(buffer) } {
        Ok(owned) => node.set(name, HandedOver(owned, range)),
        Err(shared) => node.set(name, Copied(&[&shared[range]])),
    }
}

/// The offsets and values buffers of a string or binary array, each with its property name and the
/// byte range in use.
fn buffers_of<T: ByteArrayType>(array: &ArrayRef) -> [(&'static str, Buffer, Range<usize>); 2] {
    let array = array.as_bytes::<T>();
    let offsets = array.value_offsets();
    let (first, end) = (offsets[0].as_usize(), offsets[array.len()].as_usize());
    assert!(end - first <= i32::MAX as usize, "a batch is bounded in bytes");
    let rebased = match first == 0 && size_of::<T::Offset>() == size_of::<i32>() {
        true => array.offsets().inner().inner().clone(),
        false => {
            Buffer::from_vec(offsets.iter().map(|at| (at.as_usize() - first) as i32).collect())
        }
    };
    let all = 0..rebased.len();
    [("offsets", rebased, all), ("values", array.values().clone(), first..end)]
}
