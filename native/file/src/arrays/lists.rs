//! A common representation of Arrow's lists, large lists, fixed-size lists and maps.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, LargeListArray, ListArray, MapArray, cast::AsArray,
};
use arrow_buffer::{ArrowNativeType, BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;

use crate::{Error, Result};

/// The offsets and items of a list array. The offsets start at 0, and cover exactly the items.
pub struct ListParts {
    pub offsets: OffsetBuffer<i32>,
    pub items: ArrayRef,
}

impl ListParts {
    /// Takes `array` apart. Returns `None` unless it is a list, a large list, a fixed-size list or
    /// a map.
    pub fn of(array: &dyn Array) -> Option<Self> {
        Some(match array.data_type() {
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                Self::shared(lists.offsets(), lists.values())
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                Self::trimmed(lists.value_offsets(), lists.values())
            }
            DataType::Map(..) => Self::shared(array.as_map().offsets(), array.as_map().entries()),
            DataType::FixedSizeList(_, size) => Self {
                offsets: OffsetBuffer::from_repeated_length(*size as usize, array.len()),
                items: array.as_fixed_size_list().values().clone(),
            },
            _ => return None,
        })
    }

    /// Empties the lists that are null in `visible`. Arrow allows a null list to have items.
    pub fn without_hidden(self, visible: Option<&NullBuffer>) -> Result<Self> {
        let Some(visible) = visible else { return Ok(self) };
        let lists = || self.offsets.lengths().zip(visible);
        if lists().all(|(length, visible)| visible || length == 0) {
            return Ok(self);
        }
        let mut keep = BooleanBufferBuilder::new(self.items.len());
        lists().for_each(|(length, visible)| keep.append_n(length, visible));
        Ok(Self {
            offsets: OffsetBuffer::from_lengths(
                lists().map(|(n, visible)| n * usize::from(visible)),
            ),
            items: arrow_select::filter::filter(&self.items, &BooleanArray::from(keep.finish()))?,
        })
    }

    /// The row of the list that holds an item, and the item's index in that list.
    pub fn locate(&self, item: usize) -> (usize, usize) {
        let list = self.offsets.partition_point(|&offset| offset as usize <= item) - 1;
        (list, item - self.offsets[list] as usize)
    }

    /// Builds an array of `data_type`, which must be a list, a large list or a map of the items'
    /// type.
    pub fn into_array(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let Self { offsets, items } = self;
        Ok(match data_type {
            DataType::List(item) => {
                Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
            }
            DataType::LargeList(item) => {
                let offsets = OffsetBuffer::from_lengths(offsets.lengths());
                Arc::new(LargeListArray::try_new(item.clone(), offsets, items, nulls)?)
            }
            DataType::Map(entry, _) => {
                let entries = items.as_struct().clone();
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
            }
            other => return Err(Error::internal(format!("{other} is not a list"))),
        })
    }

    fn shared(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> Self {
        match (offsets[0], offsets[offsets.len() - 1]) {
            (0, end) => Self { offsets: offsets.clone(), items: items.slice(0, end as usize) },
            _ => Self::trimmed(offsets, items),
        }
    }

    fn trimmed<O: ArrowNativeType>(offsets: &[O], items: &dyn Array) -> Self {
        let (first, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        let lengths = offsets.windows(2).map(|ends| ends[1].as_usize() - ends[0].as_usize());
        Self {
            offsets: OffsetBuffer::from_lengths(lengths),
            items: items.slice(first, end - first),
        }
    }
}
