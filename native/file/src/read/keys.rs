//! A hash set of an upsert's keys, for finding the existing rows that the upsert replaces.

use std::{collections::HashMap, hash::BuildHasher, ops::Range, sync::Arc};

use arrow_array::{
    Array, ArrayRef, UInt32Array,
    cast::AsArray,
    types::{Float64Type, Int64Type},
};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use arrow_select::take::take_arrays;
use foldhash::fast::RandomState;
use futures::{StreamExt, TryStreamExt};
use hashbrown::{HashTable, hash_table::Entry};

use super::{
    Fragment, OPEN_AHEAD, Query,
    bloom_filter::{self, KeyBloomFilter},
    fragment::OpenFragment,
    prune,
};
use crate::{
    Result, RowSet,
    arrays::Batch,
    runtime,
    statistics::{PageStatistics, SortKey, float_key, sort_keys},
};

/// The memory that a key takes in addition to its bytes: its entry, its hash, its table slot and
/// spare capacity.
const BYTES_PER_KEY: usize = 40;

/// The position of a row: the index of its fragment in a list, and its offset in that fragment.
#[derive(Clone, Copy)]
struct Position {
    fragment: u32,
    row: u32,
}

pub struct CollectedKeys {
    pub keys: KeySet,
    /// For each fragment index, the rows whose key occurs again in a later row.
    pub superseded: HashMap<u32, RowSet>,
}

pub struct KeySet {
    converter: RowConverter,
    hasher: RandomState,
    /// Indexes into `entries`.
    table: HashTable<u32>,
    /// For each key, its end offset in `bytes` and the last row that has it.
    entries: Vec<(usize, Position)>,
    bytes: Vec<u8>,
    bloom_filter: KeyBloomFilter,
    /// For each key column, the sorted sort keys of its values, to compare with page statistics.
    /// Empty for a type without sort keys.
    sorted_keys: Vec<Vec<SortKey>>,
}

impl KeySet {
    /// Reads the keys of all rows. The query's columns are the key. Gives `None` as soon as they take
    /// more than about `limit` bytes.
    pub async fn collect(
        query: Arc<Query>,
        fragments: Vec<Fragment>,
        limit: usize,
    ) -> Result<Option<CollectedKeys>> {
        let mut collected = CollectedKeys { keys: Self::new(&query)?, superseded: HashMap::new() };
        let open = |fragment| runtime::spawn(OpenFragment::new(query.clone(), fragment));
        let mut fragments = futures::stream::iter(fragments).map(open).buffered(OPEN_AHEAD);
        let (mut next, mut hashes) = (Position { fragment: 0, row: 0 }, Vec::new());
        while let Some(fragment) = fragments.try_next().await? {
            let all = 0..fragment.rows;
            let mut batches = fragment.read(vec![all], |_, _, batch| Ok(batch));
            while let Some(batch) = batches.try_next().await? {
                if collected.keys.memory_size() + batch.len() * BYTES_PER_KEY
                    > limit.min(u32::MAX as usize)
                {
                    return Ok(None);
                }
                let columns = comparable(batch.columns())?;
                hashes.extend(bloom_filter::hashes(&columns));
                collected.keys.add(&batch, &columns, next, &mut collected.superseded)?;
                next.row += batch.len() as u32;
            }
            next = Position { fragment: next.fragment + 1, row: 0 };
        }
        collected.keys.sorted_keys.iter_mut().for_each(|keys| keys.sort_unstable());
        collected.keys.bloom_filter = KeyBloomFilter::new(&hashes);
        Ok(Some(collected))
    }

    /// The row ranges of `fragment` that may hold one of the keys, by page statistics.
    pub(super) fn candidates(&self, fragment: &OpenFragment) -> Vec<Range<usize>> {
        let columns = fragment.query.decoded.children.iter();
        let pages = columns.map(|column| fragment.pages_of(&[column.field.name().clone()]));
        let may_hold = |(keys, page): (&Vec<SortKey>, Option<PageStatistics>)| match page {
            Some(PageStatistics(rows, nulls, _)) if nulls == rows => false,
            Some(PageStatistics(_, _, Some((min, max)))) if !keys.is_empty() => {
                keys.get(keys.partition_point(|&key| key < min)).is_some_and(|&key| key <= max)
            }
            _ => true,
        };
        prune::runs_where(pages, fragment.rows, |pages| {
            self.sorted_keys.iter().zip(pages).all(may_hold)
        })
    }

    /// The rows of `batch` whose key is in the set, in ascending order, each with the number of its key.
    pub(super) fn matches(&self, batch: &Batch) -> Result<Vec<(u32, u32)>> {
        let columns = comparable(batch.columns())?;
        let likely =
            UInt32Array::from(self.bloom_filter.candidates(&bloom_filter::hashes(&columns)));
        let keys = self.converter.convert_columns(&take_arrays(&columns, &likely, None)?)?;
        let number_of = |key: &[u8]| {
            let is_same = |&index: &u32| key_at(&self.entries, &self.bytes, index) == key;
            self.table.find(self.hasher.hash_one(key), is_same).copied()
        };
        let found = keys.iter().zip(likely.values());
        Ok(found.filter_map(|(key, &row)| Some((row, number_of(key.data())?))).collect())
    }

    fn new(query: &Query) -> Result<Self> {
        let columns = &query.decoded.children;
        let fields = columns.iter().map(|column| match column.data_type() {
            float if float.is_floating() => SortField::new(DataType::Int64),
            other => SortField::new(other.clone()),
        });
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            hasher: RandomState::default(),
            table: HashTable::new(),
            entries: Vec::new(),
            bytes: Vec::new(),
            bloom_filter: KeyBloomFilter::default(),
            sorted_keys: vec![Vec::new(); columns.len()],
        })
    }

    fn memory_size(&self) -> usize {
        let sorted_keys = self.sorted_keys.iter().map(|keys| size_of_val(&keys[..])).sum::<usize>();
        self.bytes.len() + self.entries.len() * BYTES_PER_KEY + sorted_keys
    }

    fn add(
        &mut self,
        batch: &Batch,
        columns: &[ArrayRef],
        first: Position,
        superseded: &mut HashMap<u32, RowSet>,
    ) -> Result<()> {
        let rows = self.converter.convert_columns(columns)?;
        let Self { table, entries, bytes, hasher, sorted_keys, .. } = self;
        table.reserve(batch.len(), |&index| hasher.hash_one(key_at(entries, bytes, index)));
        for (key, row) in rows.iter().map(|key| key.data()).zip(first.row..) {
            let position = Position { row, ..first };
            let key_of = |&index: &u32| key_at(entries, bytes, index);
            let rehash = |index: &u32| hasher.hash_one(key_of(index));
            match table.entry(hasher.hash_one(key), |index| key_of(index) == key, rehash) {
                Entry::Occupied(found) => {
                    let earlier =
                        std::mem::replace(&mut entries[*found.get() as usize].1, position);
                    superseded.entry(earlier.fragment).or_default().0.insert(earlier.row);
                }
                Entry::Vacant(slot) => {
                    slot.insert(entries.len() as u32);
                    bytes.extend_from_slice(key);
                    entries.push((bytes.len(), position));
                }
            }
        }
        for (keys, column) in sorted_keys.iter_mut().zip(batch.columns()) {
            keys.extend(sort_keys(column)?);
        }
        Ok(())
    }
}

/// The same columns with floats replaced by their sort keys, so that equal keys have equal
/// bits.
pub(crate) fn comparable(columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let convert = |column: &ArrayRef| -> Result<ArrayRef> {
        if !column.data_type().is_floating() {
            return Ok(column.clone());
        }
        let floats = arrow_cast::cast(column, &DataType::Float64)?;
        Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Int64Type>(float_key)))
    };
    columns.iter().map(convert).collect()
}

fn key_at<'a>(entries: &[(usize, Position)], bytes: &'a [u8], index: u32) -> &'a [u8] {
    let start = index.checked_sub(1).map_or(0, |before| entries[before as usize].0);
    &bytes[start..entries[index as usize].0]
}
