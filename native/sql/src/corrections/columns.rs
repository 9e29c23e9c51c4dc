//! Changes the columns of a plan, and keeps their names.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType,
    common::{DFSchema, DFSchemaRef, Result},
    logical_expr::{Expr, LogicalPlan, Projection},
};

/// `schema` with other types for its fields.
pub fn with_types(
    schema: &DFSchema,
    types: impl IntoIterator<Item = DataType>,
) -> Result<DFSchemaRef> {
    let fields = schema.iter().zip(types).map(|((table, field), ty)| {
        (table.cloned(), Arc::new((**field).clone().with_data_type(ty)))
    });
    Ok(Arc::new(DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?))
}

/// Projects `input` so that each column, under its own name, has the value that `change` gives for
/// its index and for a reference to it.
pub fn with_columns(
    input: &Arc<LogicalPlan>,
    mut change: impl FnMut(usize, Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let mut has_changed = false;
    let items = input.schema().columns().into_iter().enumerate().map(|(index, column)| {
        let value = change(index, Expr::Column(column.clone()))?;
        if value.try_as_col() == Some(&column) {
            return Ok(value);
        }
        has_changed = true;
        Ok(value.alias_qualified(column.relation, column.name))
    });
    let items = items.collect::<Result<_>>()?;
    Ok(if has_changed {
        LogicalPlan::Projection(Projection::try_new(items, input.clone())?)
    } else {
        (**input).clone()
    })
}
