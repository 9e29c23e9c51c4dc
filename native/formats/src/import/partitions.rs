//! Adds partition columns, whose values come from the `key=value` folders in a file's path.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use arrow_array::{Array, UInt32Array};
use lancewright_file::{
    Result,
    arrays::{Batch, struct_of},
};

use super::{Input, Job};
use crate::{
    text::{self, InferredSchema, ParsePlan},
    types::{Field, Kind, Type, column_name},
};

pub struct PartitionColumns {
    job: Arc<Job>,
    plan: ParsePlan,
}

impl PartitionColumns {
    pub fn new(job: Arc<Job>) -> Result<Self> {
        let plan_with = |declared: &[Field]| {
            let mut inferred = InferredSchema::new(declared, job.ignores_new);
            for Input { folders, label, .. } in &job.inputs {
                text::infer_partition_values(folders, label, &job.options, &mut inferred);
            }
            ParsePlan::new(inferred, &job.options)
        };
        let mut plan = plan_with(&job.declared)?;
        let merging = merging_columns(&job, &plan)?;
        if !merging.is_empty() {
            let string = Type { nullable: true, ..Kind::String.into() };
            let strings = merging.into_iter().map(|name| Field::new(name, string.clone()));
            plan = plan_with(&job.declared.iter().cloned().chain(strings).collect::<Vec<_>>())?;
        }
        Ok(Self { plan, job })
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

/// The columns whose inferred type gives different folders one value, as `v=1.1` and `v=1.10`.
fn merging_columns(job: &Job, plan: &ParsePlan) -> Result<BTreeSet<String>> {
    let (mut spellings, mut merging) = (HashMap::new(), BTreeSet::new());
    for Input { folders, label, .. } in job.inputs.iter().filter(|input| !input.folders.is_empty())
    {
        let row = text::parse_partition_values(folders, label, &job.options, plan)?;
        for (key, text) in folders.iter().filter(|(_, text)| text.is_some()) {
            let name = column_name(key).into_owned();
            let is_inferred = job.declared.iter().all(|field| field.name != name);
            let Some(value) = row.column_by_name(&name).filter(|_| is_inferred) else { continue };
            let data = value.to_data();
            let bytes: Vec<_> = data.buffers().iter().map(|buffer| buffer.to_vec()).collect();
            if *spellings.entry((name.clone(), bytes)).or_insert(text) != text {
                merging.insert(name);
            }
        }
    }
    Ok(merging)
}
