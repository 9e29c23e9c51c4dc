//! Writes a BITMAP segment: each distinct value, null included, with the set of its rows' addresses.

use std::{collections::BTreeMap, sync::Arc};

use arrow_array::{ArrayRef, builder::BinaryBuilder, cast::AsArray, types::UInt64Type};
use arrow_schema::{DataType, Field};
use futures::TryStreamExt;
use lancewright_file::{Compression, Result};
use roaring::RoaringBitmap;

use crate::{
    SegmentFiles,
    btree::copy_of,
    segment_files::OpenFile,
    sort::{SortedRows, comparator, groups_of},
};

pub async fn write(
    mut sorted: SortedRows,
    value_type: DataType,
    files: &mut SegmentFiles,
) -> Result<()> {
    let fields =
        vec![Field::new("keys", value_type, true), Field::new("bitmaps", DataType::Binary, true)];
    let mut file = files.create("bitmap_page_lookup.lance", fields, Compression::Fast)?;
    // The last key of a batch stays open, because the next batch may have more of its rows.
    let (mut open_key, mut addresses) = (None::<ArrayRef>, AddressSet::default());
    let mut count = 0;
    while let Some(batch) = sorted.try_next().await? {
        let (keys, rows) = (batch.column(0), batch.column(1).as_primitive::<UInt64Type>().values());
        if let Some(key) = open_key
            && comparator(&key, keys)?(0, 0).is_ne()
        {
            count += write_one(&mut file, key, &mut addresses).await?;
        }
        let (mut groups, mut sets) = (groups_of(&batch)?, BinaryBuilder::new());
        let last = groups.pop().expect("a sorted batch is not empty");
        for group in &groups {
            addresses.extend(&rows[group.clone()]);
            sets.append_value(addresses.take_bytes());
        }
        let distinct = copy_of(keys, groups.iter().map(|group| group.start))?;
        file.write(&[distinct, Arc::new(sets.finish())]).await?;
        count += groups.len();
        open_key = Some(copy_of(keys, last.clone().take(1))?);
        addresses.extend(&rows[last]);
    }
    if let Some(key) = open_key {
        count += write_one(&mut file, key, &mut addresses).await?;
    }
    let metadata = vec![("lance:index_stats", format!(r#"{{"num_bitmaps":{count}}}"#))];
    files.finish(vec![(file, metadata, Vec::new())]).await
}

/// Writes one key with `addresses`, and empties those. Returns the number of keys written.
async fn write_one(
    file: &mut OpenFile,
    key: ArrayRef,
    addresses: &mut AddressSet,
) -> Result<usize> {
    let set = arrow_array::BinaryArray::from_iter_values([addresses.take_bytes()]);
    file.write(&[key, Arc::new(set)]).await.map(|()| 1)
}

/// The offsets of some rows, by fragment id.
#[derive(Default)]
struct AddressSet(BTreeMap<u32, RoaringBitmap>);

impl AddressSet {
    fn extend(&mut self, addresses: &[u64]) {
        for rows in addresses.chunk_by(|a, b| a >> 32 == b >> 32) {
            let offsets = self.0.entry((rows[0] >> 32) as u32).or_default();
            offsets.extend(rows.iter().map(|&address| address as u32));
        }
    }

    /// Empties the set into Lance's encoding: the number of fragments, and then for each its id and
    /// the size and bytes of its bitmap.
    fn take_bytes(&mut self) -> Vec<u8> {
        let mut bytes = (self.0.len() as u32).to_le_bytes().to_vec();
        for (fragment, mut offsets) in std::mem::take(&mut self.0) {
            offsets.optimize();
            bytes.extend(fragment.to_le_bytes());
            bytes.extend((offsets.serialized_size() as u32).to_le_bytes());
            offsets.serialize_into(&mut bytes).expect("a vector takes every write");
        }
        bytes
    }
}
