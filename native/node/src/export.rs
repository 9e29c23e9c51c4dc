//! Exports Arrow arrays as JavaScript buffers. Exported offsets are 32 bits wide, and start at 0.
//!
//! A large buffer that nothing else shares becomes an external `ArrayBuffer`. All others are
//! copied.

use std::ops::Range;

use arrow_array::{
    Array, ArrayRef, UInt32Array,
    cast::AsArray,
    types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type},
};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_schema::DataType;
use arrow_select::take::take;
use lancewright_file::arrays::{ListParts, fixed_width};
use napi::Either;
use napi_derive::napi;

use crate::values::{CopiedBuffer, ExternalBuffer};

/// The least size of an external buffer. Copying a smaller one costs less than a finalizer.
pub const MIN_EXTERNAL_BYTES: usize = 64 << 10;

/// The fewest rows of an array for which packing saves more than it costs.
const MIN_PACKED_ROWS: usize = 256;

/// The buffers of one Arrow array and of its children. Offsets are 32 bits wide, and start at 0.
#[napi(object, object_from_js = false)]
pub struct ExportedArray {
    pub length: u32,
    pub null_count: u32,
    pub validity: Option<CopiedBuffer>,
    pub offsets: Option<ExportedBuffer>,
    pub values: Option<ExportedBuffer>,
    pub children: Vec<ExportedArray>,
    /// Set for a mostly null array that was packed: the 32-bit numbers of the rows that have a
    /// value. The array's only child then holds those values.
    pub positions: Option<CopiedBuffer>,
}

/// Converts to an `ArrayBuffer`, with or without a copy.
pub type ExportedBuffer = Either<CopiedBuffer, ExternalBuffer>;

pub fn export(array: ArrayRef) -> ExportedArray {
    export_with(array, export)
}

/// Like [`export`], but leaves out the slots of the nulls in each mostly null array.
pub fn export_packed(array: ArrayRef) -> ExportedArray {
    let is_sparse = |nulls: &&NullBuffer| {
        nulls.len() >= MIN_PACKED_ROWS && nulls.null_count() >= nulls.len() / 8 * 7
    };
    let packed = array.nulls().filter(is_sparse).and_then(|nulls| {
        let positions = UInt32Array::from_iter_values(nulls.inner().set_indices_u32());
        Some(ExportedArray {
            length: nulls.len() as u32,
            null_count: nulls.null_count() as u32,
            validity: Some(CopiedBuffer(vec![nulls.inner().sliced()])),
            offsets: None,
            values: None,
            children: vec![export_packed(take(&array, &positions, None).ok()?)],
            positions: Some(CopiedBuffer(vec![positions.values().inner().clone()])),
        })
    });
    match (packed, array.data_type()) {
        (Some(packed), _) => packed,
        // The items of vectors are copied out in stretches.
        (None, DataType::FixedSizeList(..)) => export(array),
        (None, _) => export_with(array, export_packed),
    }
}

fn export_with(array: ArrayRef, export_child: fn(ArrayRef) -> ExportedArray) -> ExportedArray {
    let (length, null_count) = (array.len() as u32, array.logical_null_count() as u32);
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let validity = nulls.map(|nulls| CopiedBuffer(vec![nulls.inner().sliced()]));
    let (mut buffers, mut children) = ([None, None], Vec::new());
    match array.data_type() {
        DataType::Null => {}
        DataType::Boolean => buffers[1] = Some(whole(array.as_boolean().values().sliced())),
        DataType::Utf8 => buffers = buffers_of::<Utf8Type>(&array).map(Some),
        DataType::LargeUtf8 => buffers = buffers_of::<LargeUtf8Type>(&array).map(Some),
        DataType::Binary => buffers = buffers_of::<BinaryType>(&array).map(Some),
        DataType::LargeBinary => buffers = buffers_of::<LargeBinaryType>(&array).map(Some),
        DataType::Struct(_) => children = array.as_struct().columns().to_vec(),
        DataType::FixedSizeList(..) => children.push(array.as_fixed_size_list().values().clone()),
        other => match ListParts::of(&array) {
            Some(ListParts { offsets, items }) => {
                buffers[0] = Some(whole(offsets.into_inner().into_inner()));
                children.push(items);
            }
            None => {
                let (data, width) = (array.to_data(), fixed_width(other));
                let range = data.offset() * width..(data.offset() + data.len()) * width;
                buffers[1] = Some((data.buffers()[0].clone(), range));
            }
        },
    }
    // Booleans and list offsets are always copied.
    let may_share = children.is_empty() && array.data_type() != &DataType::Boolean;
    // A buffer can become external only once the array no longer shares it.
    drop(array);
    let [offsets, values] = buffers.map(|used| used.map(|used| export_buffer(used, may_share)));
    let children = children.into_iter().map(export_child).collect();
    ExportedArray { length, null_count, validity, offsets, values, children, positions: None }
}

/// A buffer, and the range of its bytes that an array uses.
type UsedBytes = (Buffer, Range<usize>);

fn whole(buffer: Buffer) -> UsedBytes {
    let range = 0..buffer.len();
    (buffer, range)
}

fn export_buffer((buffer, range): UsedBytes, may_share: bool) -> ExportedBuffer {
    // The garbage collector counts only the exported range, so that must be most of the allocation.
    let is_worth_it = range.len() >= MIN_EXTERNAL_BYTES.max(buffer.capacity() / 4 * 3);
    match if may_share && is_worth_it { buffer.into_mutable() } else { Err(buffer) } {
        Ok(owned) => Either::B(ExternalBuffer(owned, range)),
        Err(shared) => {
            Either::A(CopiedBuffer(vec![shared.slice_with_length(range.start, range.len())]))
        }
    }
}

/// The offsets and the values of a string or binary array.
fn buffers_of<T: ByteArrayType>(array: &ArrayRef) -> [UsedBytes; 2] {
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
    [whole(rebased), (array.values().clone(), first..end)]
}
