//! The projection and filter of a scan.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, UInt64Array, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use super::Filter;
use crate::{
    Code, Column, Error, Result, Schema,
    arrays::{Batch, Conformed, Fault, Step, conform, struct_of},
};

const ADDRESS: &str = "_rowaddr";

#[derive(Clone, Copy)]
pub struct ScanOptions {
    /// Returns JSON columns as JSONB, instead of as text.
    pub as_stored: bool,
    /// Adds a last column of row addresses: the fragment id in the upper 32 bits, and the row
    /// offset in the lower.
    pub with_addresses: bool,
}

/// What to read from each fragment of a scan.
pub struct Query {
    pub(super) schema: Schema,
    /// The columns that are decoded and filtered: those of `schema`, all made nullable.
    pub(super) decoded: Column,
    output: Column,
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
        let mut output = output.map(&|column| {
            if column.json && !as_stored {
                column.field = Column::leaf(column.field.name(), &DataType::Utf8).field;
            }
        });
        if with_addresses {
            output = output.with_child(Column::leaf(ADDRESS, &DataType::UInt64));
        }
        Self { schema, decoded, output, filter, with_addresses }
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
            _ => self.select(array.as_struct().clone(), None, 0),
        }
    }

    /// Filters and projects a batch that is already in memory, after checking types and nullability
    /// as a write does. The inner error lists the faults.
    pub fn fit(&self, batch: Batch) -> Result<Result<Batch, Vec<Fault>>> {
        let Conformed { array, faults } =
            conform(&(Arc::new(batch) as ArrayRef), &self.schema.root)?;
        Ok(if faults.is_empty() {
            Ok(self.select(array.as_struct().clone(), None, 0)?)
        } else {
            Err(faults)
        })
    }

    /// Projects the decoded rows that pass the filter and are set in `live`. `first_address` is the
    /// row address of the batch's first row.
    pub(super) fn select(
        &self,
        batch: Batch,
        live: Option<BooleanBuffer>,
        first_address: u64,
    ) -> Result<Batch> {
        let matches = self.filter.as_ref().map(|filter| filter.matches(&batch)).transpose()?;
        let names = self.output.children.iter().map(|column| column.field.name().clone());
        let stored = self.output.children.len() - usize::from(self.with_addresses);
        let addresses = self.with_addresses.then(|| -> ArrayRef {
            Arc::new(UInt64Array::from_iter_values((first_address..).take(batch.len())))
        });
        let columns = names.zip(batch.columns()[..stored].iter().cloned().chain(addresses));
        let mut batch: ArrayRef = Arc::new(struct_of(columns.collect(), None, batch.len())?);
        if let Some(keep) = matches.into_iter().chain(live).reduce(|a, b| &a & &b) {
            batch = arrow_select::filter::filter(&batch, &BooleanArray::from(keep))?;
        }
        Ok(conform(&batch, &self.output)?.array.as_struct().clone())
    }

    pub(super) fn field_at(&self, path: &[String]) -> Option<&lance_core::datatypes::Field> {
        let top = self.schema.stored.fields.iter().find(|field| field.name == path[0]);
        path[1..].iter().try_fold(top?, |field, name| field.child(name))
    }
}
