//! Samples a key column, to divide its values into ranges with about equal numbers of rows.

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, Float64Array, UInt32Array, cast::AsArray, types::Int64Type};
use arrow_row::{OwnedRow, RowConverter, SortField};
use arrow_schema::DataType;
use xxhash_rust::xxh3::xxh3_64;

use super::keys::comparable;
use crate::{
    Result,
    arrays::{Batch, struct_of},
};

/// The minimum and maximum are recorded for each run of this many rows.
const RUN_ROWS: usize = 4096;

pub struct KeySampler {
    /// A row is sampled if the hash of its row number is at most this threshold.
    threshold: u64,
    rows: usize,
    is_float: bool,
    converter: Option<RowConverter>,
    sample: Vec<OwnedRow>,
    runs: Vec<(Range<usize>, OwnedRow, OwnedRow)>,
}

impl KeySampler {
    /// Makes a sampler that keeps the fraction `share` of the rows.
    pub fn new(share: f64) -> Self {
        let threshold = (share * u64::MAX as f64) as u64;
        Self {
            threshold,
            rows: 0,
            is_float: false,
            converter: None,
            sample: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// Adds the next rows. The batch has the key as its only column.
    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        let columns = comparable(batch.columns())?;
        self.is_float = batch.column(0).data_type().is_floating();
        let converter = match &mut self.converter {
            Some(known) => known,
            none => none
                .insert(RowConverter::new(vec![SortField::new(columns[0].data_type().clone())])?),
        };
        let keys = converter.convert_columns(&columns)?;
        let is_sampled =
            |row: &usize| xxh3_64(&((self.rows + row) as u64).to_le_bytes()) <= self.threshold;
        let sampled: Vec<_> =
            (0..batch.len()).filter(is_sampled).map(|row| keys.row(row).owned()).collect();
        self.sample.extend(sampled);
        for start in (0..batch.len()).step_by(RUN_ROWS) {
            let end = batch.len().min(start + RUN_ROWS);
            let first = keys.row(start);
            let (min, max) = (start..end)
                .map(|row| keys.row(row))
                .fold((first, first), |(min, max), key| (min.min(key), max.max(key)));
            self.runs.push((self.rows + start..self.rows + end, min.owned(), max.owned()));
        }
        self.rows += batch.len();
        Ok(())
    }

    /// Returns up to `count` key ranges in ascending order, one in each row.
    ///
    /// The column `least` is a range's inclusive lower bound. `offset` and `limit` give a span of
    /// input rows that holds all of its keys. The first range has a null bound, and includes the
    /// null keys.
    pub fn finish(mut self, count: usize) -> Result<Batch> {
        self.sample.sort_unstable();
        let bounds = self.bounds(count);
        let mut extents: Vec<Option<Range<usize>>> = vec![None; bounds.len() + 1];
        let range_of = |key: &OwnedRow| bounds.partition_point(|bound| *bound <= key);
        for (rows, min, max) in &self.runs {
            for extent in &mut extents[range_of(min)..=range_of(max)] {
                extent.get_or_insert(rows.clone()).end = rows.end;
            }
        }
        let numbers = |pick: fn(&Range<usize>) -> usize| -> ArrayRef {
            Arc::new(Float64Array::from_iter_values(
                extents.iter().map(|rows| rows.as_ref().map_or(0, pick) as f64),
            ))
        };
        let indices =
            UInt32Array::from_iter([None].into_iter().chain((0..bounds.len() as u32).map(Some)));
        let least = arrow_select::take::take(&self.values_of(&bounds)?, &indices, None)?;
        let columns = [
            ("least", least),
            ("offset", numbers(|rows| rows.start)),
            ("limit", numbers(Range::len)),
        ];
        struct_of(columns.map(|(name, array)| (name.to_owned(), array)).into(), None, extents.len())
    }

    /// Chooses the lower bounds of all ranges but the first. Equal keys must stay in one range, so
    /// each bound divides evenly what the earlier ranges have left.
    fn bounds(&self, count: usize) -> Vec<&OwnedRow> {
        let sample = &self.sample;
        let (mut bounds, mut start) = (Vec::new(), 0);
        while bounds.len() + 1 < count && start < sample.len() {
            let wanted = start + (sample.len() - start) / (count - bounds.len());
            let key = &sample[wanted];
            let (before, after) = (
                sample.partition_point(|other| other < key),
                sample.partition_point(|other| other <= key),
            );
            start =
                if before > start && (wanted - before <= after - wanted || after == sample.len()) {
                    before
                } else {
                    after
                };
            bounds.extend(sample.get(start));
        }
        bounds
    }

    fn values_of(&self, bounds: &[&OwnedRow]) -> Result<ArrayRef> {
        let Some(converter) = &self.converter else {
            return Ok(arrow_array::new_empty_array(&DataType::Null));
        };
        let values = converter.convert_rows(bounds.iter().map(|bound| bound.row()))?.remove(0);
        if !self.is_float {
            return Ok(values);
        }
        let from_key = |key: i64| f64::from_bits(key.unsigned_abs()).copysign(key as f64);
        Ok(Arc::new(
            values
                .as_primitive::<Int64Type>()
                .unary::<_, arrow_array::types::Float64Type>(from_key),
        ))
    }
}
