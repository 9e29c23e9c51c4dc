//! Mostly null columns as Arrow's run-end encoded arrays, which take memory only for the values
//! that are present.
//!
//! Only batches on their way to a data file hold such arrays, and never inside a list.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Int32Array, RunArray, UInt32Array, cast::AsArray, new_null_array,
    types::Int32Type,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, bit_util::set_bit};
use arrow_schema::DataType;
use arrow_select::take::take;

use super::struct_of;
use crate::Result;

/// A column is kept as runs if it has at least this many rows for each run.
const MIN_ROWS_PER_RUN: usize = 4;

/// A column in which each row of `values` is repeated up to its entry of `ends`. Only nulls are
/// repeated: a value that is present has a run of one row.
pub struct Runs {
    pub ends: Vec<u32>,
    pub values: ArrayRef,
}

impl Runs {
    /// Takes `array` apart. Returns `None` unless it is run-end encoded.
    pub fn of(array: &dyn Array) -> Option<Self> {
        let runs = array.as_run_opt::<Int32Type>()?;
        let (offset, rows) = (runs.run_ends().offset(), runs.len());
        let used = physical_range(runs, 0..rows);
        let ends = runs.run_ends().values()[used.clone()].iter();
        Some(Self {
            ends: ends.map(|&end| (end as usize - offset).min(rows) as u32).collect(),
            values: runs.values().slice(used.start, used.len()),
        })
    }

    /// A column of `rows` rows that has `values` at the ascending `positions`, and nulls elsewhere.
    pub fn scattered(values: &dyn Array, positions: &[u32], rows: usize) -> Result<Self> {
        if positions.is_empty() {
            let ends = Vec::from_iter((rows > 0).then_some(rows as u32));
            return Ok(Self { values: new_null_array(values.data_type(), ends.len()), ends });
        }
        let most = positions.len() * 2 + 1;
        let (mut ends, mut picks, mut valid) =
            (vec![0; most], vec![0; most], vec![0; most.div_ceil(8)]);
        let (mut run, mut row) = (0, 0);
        // A run of nulls is written before every value, and overwritten if it is empty.
        for (&position, index) in positions.iter().zip(0..) {
            ends[run] = position;
            run += usize::from(position > row);
            row = position + 1;
            (ends[run], picks[run]) = (row, index);
            set_bit(&mut valid, run);
            run += 1;
        }
        ends[run] = rows as u32;
        run += usize::from(rows as u32 > row);
        ends.truncate(run);
        picks.truncate(run);
        let nulls = NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(valid), 0, run));
        Ok(Self { ends, values: take(values, &UInt32Array::new(picks.into(), Some(nulls)), None)? })
    }

    /// The runs of a leaf, possibly inside single-field structs, if it is mostly null.
    pub fn of_mostly_null(array: &ArrayRef) -> Result<Option<Self>> {
        let rows = array.len();
        if array.data_type().is_null() {
            return Ok(Some(Self { ends: vec![rows as u32], values: array.slice(0, 1) }));
        }
        let (mut layer, mut masks) = (array, Vec::from_iter(array.logical_nulls()));
        while let Some([only]) = layer.as_struct_opt().map(|parent| parent.columns()) {
            layer = only;
            masks.extend(layer.logical_nulls());
        }
        let visible =
            masks.iter().fold(None, |all, mask| NullBuffer::union(all.as_ref(), Some(mask)));
        let is_sparse = |valid: &NullBuffer| are_few((rows - valid.null_count()) * 2, rows);
        let Some(visible) = visible.filter(is_sparse) else { return Ok(None) };
        let mut ends: Vec<_> = visible.inner().set_indices_u32().map(|row| row + 1).collect();
        ends.extend(masks.iter().flat_map(edges_of));
        let ends = in_order(ends, rows);
        let starts = UInt32Array::from_iter_values([0].into_iter().chain(ends.iter().copied()));
        let values = take(array, &starts.slice(0, ends.len()), None)?;
        Ok(Some(Self { ends, values }))
    }

    /// Joins columns, of which any may be run-end encoded. Returns `None` if the result would have
    /// so many runs that it is better spelt out.
    pub fn concat(arrays: &[ArrayRef]) -> Result<Option<Self>> {
        let parts: Vec<_> = arrays.iter().map(|array| (array, Self::of(array))).collect();
        let values: Vec<_> = parts
            .iter()
            .map(|(array, runs)| runs.as_ref().map_or(*array, |runs| &runs.values).as_ref())
            .collect();
        let rows = arrays.iter().map(|array| array.len()).sum();
        if !are_few(values.iter().map(|values| values.len()).sum(), rows) {
            return Ok(None);
        }
        let mut ends = Vec::new();
        for (array, runs) in &parts {
            let start = ends.last().copied().unwrap_or(0);
            match runs {
                Some(runs) => ends.extend(runs.ends.iter().map(|end| start + end)),
                None => ends.extend(start + 1..=start + array.len() as u32),
            }
        }
        Ok(Some(Self { ends, values: arrow_select::concat::concat(&values)? }))
    }

    pub fn rows(&self) -> usize {
        self.ends.last().map_or(0, |&end| end as usize)
    }

    /// The first row of a run.
    pub fn start_of(&self, run: usize) -> usize {
        run.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }

    /// Makes this column the only field of a struct with the validity `nulls`.
    pub fn inside_struct(self, name: String, nulls: Option<&NullBuffer>) -> Result<Self> {
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
            let values = struct_of(vec![(name, self.values)], None, self.ends.len())?;
            return Ok(Self { ends: self.ends, values: Arc::new(values) });
        };
        let ends =
            in_order(self.ends.iter().copied().chain(edges_of(nulls)).collect(), nulls.len());
        let mut run = 0;
        let picks = UInt32Array::from_iter_values(ends.iter().map(|&end| {
            run += self.ends[run..].iter().take_while(|&&earlier| earlier < end).count();
            run as u32
        }));
        let validity = ends.iter().map(|&end| nulls.is_valid(end as usize - 1)).collect();
        let field = (name, take(&self.values, &picks, None)?);
        let values = Arc::new(struct_of(vec![field], Some(validity), ends.len())?);
        Ok(Self { ends, values })
    }

    /// The column with a slot for every row.
    pub fn spelt_out(&self) -> Result<ArrayRef> {
        let mut picks = Vec::with_capacity(self.rows());
        self.ends.iter().zip(0..).for_each(|(&end, run)| picks.resize(end as usize, run));
        Ok(take(&without_runs(&self.values)?, &UInt32Array::from(picks), None)?)
    }

    /// The column as runs if those are few, and otherwise spelt out.
    pub fn into_smaller(self) -> Result<ArrayRef> {
        if are_few(self.ends.len(), self.rows()) { self.into_array() } else { self.spelt_out() }
    }

    pub fn into_array(self) -> Result<ArrayRef> {
        let ends = Int32Array::from_iter_values(self.ends.into_iter().map(|end| end as i32));
        Ok(Arc::new(RunArray::try_new(&ends, &self.values)?))
    }
}

/// Spells out every run-end encoded array in `array`.
pub fn without_runs(array: &ArrayRef) -> Result<ArrayRef> {
    if let Some(runs) = Runs::of(array) {
        return runs.spelt_out();
    }
    let Some(parent) = array.as_struct_opt().filter(|_| has_runs(array.data_type())) else {
        return Ok(array.clone());
    };
    let fields = parent.fields().iter().zip(parent.columns());
    let fields = fields.map(|(field, child)| Ok((field.name().clone(), without_runs(child)?)));
    Ok(Arc::new(struct_of(fields.collect::<Result<_>>()?, parent.nulls().cloned(), parent.len())?))
}

/// The numbers of the runs that hold `rows`.
pub fn physical_range(
    runs: &RunArray<Int32Type>,
    rows: std::ops::Range<usize>,
) -> std::ops::Range<usize> {
    match rows.is_empty() {
        true => 0..0,
        false => runs.get_physical_index(rows.start)..runs.get_physical_index(rows.end - 1) + 1,
    }
}

fn has_runs(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| has_runs(field.data_type())),
        other => matches!(other, DataType::RunEndEncoded(..)),
    }
}

fn are_few(runs: usize, rows: usize) -> bool {
    runs * MIN_ROWS_PER_RUN <= rows
}

/// The rows at which a stretch of valid rows starts or ends.
fn edges_of(nulls: &NullBuffer) -> impl Iterator<Item = u32> {
    nulls.valid_slices().flat_map(|(start, end)| [start as u32, end as u32])
}

/// Makes the run ends of a column of `rows` rows from boundaries in any order.
fn in_order(mut ends: Vec<u32>, rows: usize) -> Vec<u32> {
    ends.push(rows as u32);
    // The stable sort merges the ascending stretches in linear time.
    ends.sort();
    ends.dedup();
    ends.retain(|&end| end > 0);
    ends
}
