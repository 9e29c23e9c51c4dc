//! Corrects the nodes of a plan that compare rows or bring several into one column.

use std::{mem, sync::Arc};

use datafusion::{
    arrow::datatypes::DataType,
    common::{DFSchema, Result, plan_err},
    logical_expr::{
        Cast, Distinct, Expr, ExprSchemable, LogicalPlan, Union, binary::type_union_coercion,
    },
    optimizer::analyzer::type_coercion::TypeCoercionRewriter,
};

use super::{
    columns::{with_columns, with_types},
    common_type::{as_key, as_sort_key, to_compare, to_merge},
    subqueries,
};
use crate::{columns::sql_name, functions::assignment_cast};

/// Removes the casts by which DataFusion's planner has given each column of `VALUES` one type.
pub fn without_implied_casts(mut node: LogicalPlan) -> LogicalPlan {
    if let LogicalPlan::Values(values) = &mut node {
        for value in values.values.iter_mut().flatten() {
            if let Expr::Cast(Cast { expr, field }) = value
                && field.data_type().is_primitive()
            {
                *value = mem::take(expr);
            }
        }
    }
    node
}

/// Corrects `node`, whose inputs and expressions have been corrected, and gives it its new schema.
/// `schema` is that of its inputs.
pub fn correct(mut node: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    match &mut node {
        LogicalPlan::Sort(sort) => {
            for key in &mut sort.expr {
                key.expr = as_sort_key(mem::take(&mut key.expr), schema)?;
            }
        }
        LogicalPlan::Distinct(Distinct::All(input)) => {
            *input = Arc::new(with_columns(input, |_, column| as_key(column, schema))?);
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let sorted = distinct.sort_expr.iter_mut().flatten().map(|key| &mut key.expr);
            for key in distinct.on_expr.iter_mut().chain(sorted) {
                *key = as_sort_key(mem::take(key), schema)?;
            }
        }
        // The keys of INTERSECT and EXCEPT. Those of other joins are still part of their filters.
        LogicalPlan::Join(join) => {
            subqueries::check_lateral(join)?;
            for (left, right) in &mut join.on {
                to_compare(&mut [(left, join.left.schema()), (right, join.right.schema())])?;
            }
        }
        LogicalPlan::Filter(filter) => return subqueries::correlate_by_columns(filter.clone()),
        LogicalPlan::Union(union) => return merged(union),
        LogicalPlan::Values(values) => {
            let mut types = Vec::new();
            for (index, field) in values.schema.fields().iter().enumerate() {
                let mut column: Vec<_> =
                    values.values.iter_mut().map(|row| (&mut row[index], schema)).collect();
                let ty = to_merge(&mut column)?.unwrap_or_else(|| field.data_type().clone());
                for (value, _) in column {
                    *value = mem::take(value).cast_to(&ty, schema)?;
                }
                types.push(ty);
            }
            values.schema = with_types(&values.schema, types)?;
        }
        // The recursive term reads its own rows in the types that the planner gave them.
        LogicalPlan::RecursiveQuery(query) => {
            let planned = query.schema.clone();
            for term in [&mut query.static_term, &mut query.recursive_term] {
                let convert = |index: usize, column: Expr| {
                    let field = planned.field(index);
                    let is_same = !field.data_type().is_primitive()
                        || term.schema().field(index).data_type() == field.data_type();
                    Ok(if is_same { column } else { assignment_cast(field).call(vec![column]) })
                };
                *term = Arc::new(with_columns(term, convert)?);
            }
        }
        _ => {}
    }
    node.recompute_schema()
}

/// Gives each column of a union one type in all its inputs.
fn merged(union: &Union) -> Result<LogicalPlan> {
    let mut items: Vec<Vec<_>> = union
        .inputs
        .iter()
        .map(|input| input.schema().columns().into_iter().map(Expr::Column).collect())
        .collect();
    let mut types = Vec::new();
    for index in 0..union.schema.fields().len() {
        let column = items
            .iter_mut()
            .zip(&union.inputs)
            .map(|(items, input)| (&mut items[index], &**input.schema()));
        let common = to_merge(&mut column.collect::<Vec<_>>())?;
        let mut given = union.inputs.iter().map(|input| input.schema().field(index).data_type());
        types.push(match common {
            Some(common) => common,
            None => given.try_fold(DataType::Null, |so_far, ty| {
                match type_union_coercion(&so_far, ty) {
                    Some(common) => Ok(common),
                    None => plan_err!(
                        "Column {} of a UNION is both {} and {}",
                        index + 1,
                        sql_name(&so_far),
                        sql_name(ty)
                    ),
                }
            })?,
        });
    }
    let inputs = union.inputs.iter().zip(items).map(|(input, mut items)| {
        with_columns(input, |index, _| Ok(mem::take(&mut items[index]))).map(Arc::new)
    });
    let union =
        Union { inputs: inputs.collect::<Result<_>>()?, schema: with_types(&union.schema, types)? };
    TypeCoercionRewriter::coerce_union(union)
}
