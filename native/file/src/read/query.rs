//! The projection and filter of a scan.

use std::{collections::HashSet, ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, BooleanArray, UInt64Array, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use super::Filter;
use crate::{
    Code, Column, Error, Result, Schema,
    arrays::{
        Batch, Conformed, Fault, Step, blanks, conform, fixed_width, named_columns, side_by_side,
        struct_of, without_runs,
    },
    schema::Rounding,
};

const ADDRESS: &str = "_rowaddr";
const BLANK_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct ScanOptions {
    /// Returns JSON columns as JSONB, instead of as text.
    pub as_stored: bool,
    /// Adds a last column of row addresses: the fragment id in the upper 32 bits, and the row
    /// offset in the lower.
    pub with_addresses: bool,
}

/// The two sets of columns that a scan decodes, one after the other.
#[derive(Clone, Copy)]
pub(super) enum Part {
    /// The filter's columns.
    Tested,
    /// The other columns, which are fetched only for the rows that pass and are not deleted.
    Rest,
}

/// What to read from each fragment of a scan.
pub struct Query {
    pub(super) schema: Schema,
    /// The columns that are decoded and filtered: those of `schema`, all made nullable.
    pub(super) decoded: Column,
    /// The columns of `decoded` for each [`Part`].
    parts: [Column; 2],
    /// The names of the filter's columns.
    tested: HashSet<String>,
    output: Column,
    output_names: HashSet<String>,
    pub(super) filter: Option<Filter>,
    with_addresses: bool,
}

impl Query {
    /// Makes a query that returns the first `outputs` columns of `schema`. The other columns are
    /// read only for the filter.
    pub fn new(
        schema: Schema,
        outputs: usize,
        filter: Option<Filter>,
        options: ScanOptions,
    ) -> Self {
        let ScanOptions { as_stored, with_addresses } = options;
        let decoded = schema.root.map(&|column| column.required = false);
        let mut output = decoded.clone();
        output.children.truncate(outputs);
        let output_names = output.children.iter().map(|it| it.field.name().clone()).collect();
        let tested: HashSet<_> = filter.iter().flat_map(Filter::columns).cloned().collect();
        let parts = [true, false].map(|wanted| {
            let mut part = decoded.clone();
            part.children.retain(|column| tested.contains(column.field.name()) == wanted);
            part.map(&|_| {})
        });
        let mut output = output.map(&|column| {
            if column.json && !as_stored {
                column.field = Column::leaf(column.field.name(), &DataType::Utf8).field;
            }
        });
        if with_addresses {
            output = output.with_child(Column::leaf(ADDRESS, &DataType::UInt64));
        }
        Self { schema, decoded, parts, tested, output, output_names, filter, with_addresses }
    }

    /// Filters and projects a batch that is already in memory. Fails if a value does not fit its
    /// column.
    pub fn apply(&self, batch: Batch) -> Result<Batch> {
        let Conformed { array, faults } = conform(&(Arc::new(batch) as ArrayRef), &self.decoded)?;
        match faults.first().and_then(|fault| fault.path.first()) {
            Some(Step::Name(name)) => Err(Error::new(
                Code::InvalidValue,
                format!("a value does not fit column {name:?}."),
            )),
            _ => self.select(array.as_struct()),
        }
    }

    /// Filters and projects a batch that is already in memory, after checking types and nullability
    /// as a write does. The inner error lists the faults.
    pub fn fit(&self, batch: Batch) -> Result<Result<Batch, Vec<Fault>>> {
        let Conformed { array, faults } =
            conform(&(Arc::new(batch) as ArrayRef), &self.schema.root)?;
        Ok(if faults.is_empty() { Ok(self.select(array.as_struct())?) } else { Err(faults) })
    }

    /// Casts a batch of stored rows to the query's columns, without rounding. The inner error lists
    /// the faults.
    pub fn cast(&self, batch: Batch) -> Result<Result<Batch, Vec<Fault>>> {
        let exact = self.schema.root.map(&|column| {
            column.rounding = Rounding::Refused;
            if matches!(column.data_type(), DataType::FixedSizeList(..)) {
                column.children[0].rounding = Rounding::KeepingDigits;
            }
        });
        let Conformed { array, faults } = conform(&(Arc::new(batch) as ArrayRef), &exact)?;
        Ok(if faults.is_empty() { Ok(array.as_struct().clone()) } else { Err(faults) })
    }

    /// Rows of the query's columns for the slots of deleted rows: at most `rows`, and a few
    /// megabytes.
    pub fn blanks(&self, rows: usize) -> Result<Batch> {
        let root = &self.schema.root;
        let rows = rows.min(BLANK_BYTES.div_ceil(fixed_width(root.data_type()).max(8)));
        Ok(conform(&blanks(root, rows)?, &self.decoded)?.array.as_struct().clone())
    }

    /// The rows of a batch in memory for which the filter is not true.
    pub fn refused(&self, batch: Batch) -> Result<Vec<u32>> {
        let tested = conform(&(Arc::new(batch) as ArrayRef), self.part(Part::Tested))?.array;
        let keep = self.matches(without_runs(&tested)?.as_struct(), None)?;
        Ok(keep.map_or_else(Vec::new, |keep| (!&keep).set_indices_u32().collect()))
    }

    /// The columns of the batches that the query gives.
    pub fn output(&self) -> &Column {
        &self.output
    }

    pub(super) fn part(&self, part: Part) -> &Column {
        &self.parts[part as usize]
    }

    /// Whether a top-level column belongs to [`Part::Tested`].
    pub(super) fn is_tested(&self, name: &str) -> bool {
        self.tested.contains(name)
    }

    /// Marks the rows that pass the filter and are set in `live`. `None` stands for all rows.
    pub(super) fn matches(
        &self,
        tested: &Batch,
        live: Option<BooleanBuffer>,
    ) -> Result<Option<BooleanBuffer>> {
        let matches = self.filter.as_ref().map(|filter| filter.matches(tested)).transpose()?;
        let keep = matches.into_iter().chain(live).reduce(|a, b| &a & &b);
        Ok(keep.filter(|keep| keep.count_set_bits() < keep.len()))
    }

    /// Narrows `batch` to the query's output columns and to the rows in `keep`. `addresses` are
    /// those of its rows, which become a column if the query asks for that.
    pub(super) fn narrow(
        &self,
        batch: &Batch,
        addresses: Option<Range<u64>>,
        keep: Option<BooleanBuffer>,
    ) -> Result<Batch> {
        let columns = named_columns(batch).filter(|(name, _)| self.output_names.contains(name));
        let addresses = addresses.filter(|_| self.with_addresses).map(|addresses| {
            (ADDRESS.into(), Arc::new(UInt64Array::from_iter_values(addresses)) as ArrayRef)
        });
        let batch = struct_of(columns.chain(addresses).collect(), None, batch.len())?;
        let Some(keep) = keep else { return Ok(batch) };
        Ok(arrow_select::filter::filter(&batch, &BooleanArray::from(keep))?.as_struct().clone())
    }

    /// Joins narrowed batches of the same rows, and converts them to the output's order and types.
    pub(super) fn project(&self, parts: &[Batch]) -> Result<Batch> {
        let batch: ArrayRef = Arc::new(side_by_side(parts)?);
        Ok(conform(&batch, &self.output)?.array.as_struct().clone())
    }

    pub(super) fn select(&self, batch: &Batch) -> Result<Batch> {
        let keep = self.matches(batch, None)?;
        self.project(&[self.narrow(batch, Some(0..batch.len() as u64), keep)?])
    }

    pub(super) fn field_at(&self, path: &[String]) -> Option<&lance_core::datatypes::Field> {
        let top = self.schema.stored.fields.iter().find(|field| field.name == path[0]);
        path[1..].iter().try_fold(top?, |field, name| field.child(name))
    }
}
