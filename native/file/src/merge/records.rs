//! Reduces source rows and stored rows to records: what a merge needs to know of each, in a form
//! that is the same for keys of any type.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, UInt64Array, cast::AsArray, types::UInt64Type,
};
use arrow_buffer::{BooleanBuffer, OffsetBuffer, bit_util::set_bit};
use arrow_row::{RowConverter, SortField};

use super::{OnMatch, Rules};
use crate::{
    Error, Result, RowSet,
    arrays::{Batch, struct_of},
    read::comparable,
};

/// The number of a record's own columns, which the values of a patch follow.
const OWN_COLUMNS: usize = 6;

/// A batch of records, taken apart.
pub struct Records<'a> {
    pub keys: &'a BinaryArray,
    /// The values of the ordering column, as bytes in the same order. They are empty without one.
    pub orders: &'a BinaryArray,
    pub addresses: &'a [u64],
    pub deletes: &'a BooleanArray,
    /// A bit for each of the rules' columns: whether the row speaks of it.
    pub given: &'a BinaryArray,
    /// A bit for each of the rules' columns: whether it is not null.
    pub valued: &'a BinaryArray,
    /// For the source of a patch, the values of the rules' columns.
    pub values: &'a [ArrayRef],
}

/// What a batch of source rows comes with.
pub struct SourceFacts<'a> {
    /// The rows of the batch's file that delete their key.
    pub deletes: &'a RowSet,
    /// For each of the rules' columns, its name in the file's key lists. `None` if the file lacks it.
    pub names: &'a [Option<String>],
}

impl<'a> Records<'a> {
    pub fn of(batch: &'a Batch) -> Self {
        let (own, values) = batch.columns().split_at(OWN_COLUMNS);
        Self {
            keys: own[0].as_binary(),
            orders: own[1].as_binary(),
            addresses: own[2].as_primitive::<UInt64Type>().values(),
            deletes: own[3].as_boolean(),
            given: own[4].as_binary(),
            valued: own[5].as_binary(),
            values,
        }
    }
}

/// Makes the records of scanned rows, whose last column holds their addresses. `source` is `None`
/// for stored rows.
pub fn records_of(batch: &Batch, rules: &Rules, source: Option<SourceFacts>) -> Result<Batch> {
    let (rows, addresses) = (batch.len(), addresses_of(batch));
    let by_name: HashMap<_, _> = batch.column_names().into_iter().zip(batch.columns()).collect();
    let named = |names: &[String]| -> Result<Vec<ArrayRef>> {
        let column = |name: &String| by_name.get(name.as_str()).map(|&column| column.clone());
        let columns: Option<_> = names.iter().map(column).collect();
        columns.ok_or_else(|| Error::internal("a column of a merge was not read"))
    };
    let is_patch = rules.on_match == OnMatch::Patch;
    let values = if source.is_some() || !is_patch { named(&rules.columns)? } else { Vec::new() };
    let is_delete =
        |row| source.as_ref().is_some_and(|it| it.deletes.contains(addresses.value(row) as u32));
    let key_lists = by_name.get(rules.key_lists.as_str()).copied();
    let own: [ArrayRef; OWN_COLUMNS] = [
        Arc::new(sortable(&named(&rules.key)?, rows)?),
        Arc::new(sortable(&named(rules.order_by.as_slice())?, rows)?),
        Arc::new(addresses.clone()),
        Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(rows, is_delete))),
        Arc::new(given(key_lists, source.map_or(&[], |source| source.names), rows)?),
        Arc::new(valued(&values, rows)),
    ];
    numbered(own.into_iter().chain(values.into_iter().filter(|_| is_patch)), rows)
}

pub fn addresses_of(batch: &Batch) -> &UInt64Array {
    batch.column(batch.num_columns() - 1).as_primitive()
}

/// A batch of columns that are known by position alone.
pub fn numbered(columns: impl Iterator<Item = ArrayRef>, rows: usize) -> Result<Batch> {
    let columns = columns.enumerate().map(|(index, column)| (index.to_string(), column));
    struct_of(columns.collect(), None, rows)
}

/// An array of `rows` bit sets of equal size, which lie one after another in `bits`.
pub fn bit_sets(bits: Vec<u8>, rows: usize) -> BinaryArray {
    let offsets =
        OffsetBuffer::from_repeated_length(bits.len().checked_div(rows).unwrap_or(0), rows);
    BinaryArray::new(offsets, bits.into(), None)
}

/// Joins the values of each row into bytes that compare as the values do.
fn sortable(columns: &[ArrayRef], rows: usize) -> Result<BinaryArray> {
    if columns.is_empty() {
        return Ok(bit_sets(Vec::new(), rows));
    }
    let columns = comparable(columns)?;
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?.try_into_binary()?)
}

fn valued(columns: &[ArrayRef], rows: usize) -> BinaryArray {
    let width = columns.len().div_ceil(8);
    let mut bits = vec![0; rows * width];
    for (index, column) in columns.iter().enumerate() {
        let mut mark = |row: usize| set_bit(&mut bits, row * width * 8 + index);
        match column.logical_nulls() {
            Some(nulls) => nulls.valid_indices().for_each(&mut mark),
            None => (0..rows).for_each(mark),
        }
    }
    bit_sets(bits, rows)
}

/// A key list is a JSON array of the names that a row had. A row without one had all of `names`.
fn given(
    key_lists: Option<&ArrayRef>,
    names: &[Option<String>],
    rows: usize,
) -> Result<BinaryArray> {
    let width = names.len().div_ceil(8);
    let named =
        names.iter().enumerate().filter_map(|(index, name)| Some((name.as_deref()?, index)));
    let indices: HashMap<_, _> = named.collect();
    let parse = |list: Option<&str>| -> Result<Vec<u8>> {
        let mut bits = vec![0; width];
        match list.map(serde_json::from_str::<Vec<String>>).transpose().map_err(Error::internal)? {
            Some(keys) => (keys.iter().filter_map(|key| indices.get(key.as_str())))
                .for_each(|&index| set_bit(&mut bits, index)),
            None => indices.values().for_each(|&index| set_bit(&mut bits, index)),
        }
        Ok(bits)
    };
    let Some(lists) = key_lists.and_then(|lists| lists.as_string_opt::<i32>()) else {
        return Ok(bit_sets(parse(None)?.repeat(rows), rows));
    };
    let (mut parsed, mut bits) =
        (foldhash::HashMap::<_, Vec<u8>>::default(), Vec::with_capacity(rows * width));
    for list in lists {
        let own: &Vec<u8> = match parsed.entry(list) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(parse(list)?),
        };
        bits.extend_from_slice(own);
    }
    Ok(bit_sets(bits, rows))
}
