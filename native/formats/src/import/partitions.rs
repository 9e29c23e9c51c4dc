//! Adds partition columns, whose values come from the `key=value` folders in a file's path.

use std::sync::Arc;

use arrow_array::{Array, UInt32Array};
use lancewright_file::{
    Result,
    arrays::{Batch, struct_of},
};

use super::Job;
use crate::{
    text::{self, InferredSchema, ParsePlan},
    types::Field,
};

pub struct PartitionColumns {
    job: Arc<Job>,
    plan: ParsePlan,
}

impl PartitionColumns {
    pub fn new(job: Arc<Job>) -> Result<Self> {
        let mut inferred = InferredSchema::new(&job.declared, job.ignores_new);
        for input in &job.inputs {
            text::infer_partition_values(&input.folders, &input.label, &job.options, &mut inferred);
        }
        Ok(Self { plan: ParsePlan::new(inferred, &job.options)?, job })
    }

    /// Returns `fields`, followed by the partition columns that are not among them.
    pub fn after(&self, fields: &[Field]) -> Vec<Field> {
        let is_new = |folder: &&Field| fields.iter().all(|field| field.name != folder.name);
        fields.iter().chain(self.plan.fields.iter().filter(is_new)).cloned().collect()
    }

    /// Adds the partition columns of one input to its `batch`. If the file has a column of the same
    /// name, the file's values are kept.
    pub fn add_to(&self, batch: Batch, input: usize) -> Result<Batch> {
        if self.plan.fields.is_empty() {
            return Ok(batch);
        }
        let input = &self.job.inputs[input];
        let row = text::parse_partition_values(
            &input.folders,
            &input.label,
            &self.job.options,
            &self.plan,
        )?;
        let named = |batch: &Batch| {
            let names = batch.column_names().into_iter().map(str::to_owned);
            names.zip(batch.columns().iter().cloned()).collect::<Vec<_>>()
        };
        let (mut columns, first_row) = (named(&batch), UInt32Array::from_value(0, batch.len()));
        for (name, value) in named(&row) {
            if batch.column_by_name(&name).is_none() {
                columns.push((name, arrow_select::take::take(&value, &first_row, None)?));
            }
        }
        struct_of(columns, None, batch.len())
    }
}
