//! Copies Arrow arrays into JavaScript buffers. Offsets come out 32 bits wide, and start at 0.

use arrow_array::{Array, GenericByteArray, cast::AsArray, types::ByteArrayType};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_schema::DataType;
use lancewright_file::arrays::{Lists, fixed_width};
use napi::{Env, bindgen_prelude::Object};

use crate::values::Copied;

pub fn export<'env>(env: &'env Env, array: &dyn Array) -> napi::Result<Object<'env>> {
    let mut node = Object::new(env)?;
    node.set("length", array.len() as u32)?;
    node.set("nullCount", array.logical_null_count() as u32)?;
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        node.set("validity", Copied(&[nulls.inner().sliced()]))?;
    }

    let mut children = Vec::new();
    match array.data_type() {
        DataType::Null => {}
        DataType::Boolean => node.set("values", Copied(&[array.as_boolean().values().sliced()]))?,
        DataType::Utf8 => set_bytes(&mut node, array.as_string::<i32>())?,
        DataType::LargeUtf8 => set_bytes(&mut node, array.as_string::<i64>())?,
        DataType::Binary => set_bytes(&mut node, array.as_binary::<i32>())?,
        DataType::LargeBinary => set_bytes(&mut node, array.as_binary::<i64>())?,
        DataType::Struct(_) => {
            let columns = array.as_struct().columns().iter();
            children = columns.map(|column| export(env, column)).collect::<napi::Result<_>>()?;
        }
        DataType::FixedSizeList(..) => {
            children.push(export(env, array.as_fixed_size_list().values())?)
        }
        other => match Lists::of(array) {
            Some(Lists { offsets, items }) => {
                node.set("offsets", Copied(&[offsets.into_inner().into_inner()]))?;
                children.push(export(env, &items)?);
            }
            None => {
                let (data, width) = (array.to_data(), fixed_width(other));
                let values = &data.buffers()[0][data.offset() * width..][..data.len() * width];
                node.set("values", Copied(&[values]))?;
            }
        },
    }
    node.set("children", children)?;
    Ok(node)
}

fn set_bytes<T: ByteArrayType>(node: &mut Object, array: &GenericByteArray<T>) -> napi::Result<()> {
    let offsets = array.value_offsets();
    let (first, end) = (offsets[0].as_usize(), offsets[array.len()].as_usize());
    assert!(end - first <= i32::MAX as usize, "a batch is bounded in bytes");
    let rebased = match first == 0 && size_of::<T::Offset>() == size_of::<i32>() {
        true => array.offsets().inner().inner().clone(),
        false => {
            Buffer::from_vec(offsets.iter().map(|at| (at.as_usize() - first) as i32).collect())
        }
    };
    node.set("offsets", Copied(&[rebased]))?;
    node.set("values", Copied(&[&array.value_data()[first..end]]))
}
