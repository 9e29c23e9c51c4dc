//! Rewrites the parts of a logical plan for which DataFusion would give a wrong or rounded answer.

mod numbers;

mod timestamps;

use datafusion::{
    arrow::datatypes::DataType,
    common::{
        DFSchema, Result, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    execution::SessionState,
    logical_expr::{
        Cast, Expr, ExprSchemable, LogicalPlan, TryCast, expr::InList,
        expr_rewriter::NamePreserver, utils::merge_schema,
    },
    prelude::lit,
};
pub use numbers::MixedNumbers;

use crate::functions::{constant_of, opaque};

/// Applies all corrections to `plan`. Call it before DataFusion's type coercion.
pub fn correct(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let mut has_changed = false;
    let corrected = plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_up(|expr| expression(expr, &schema, state))?
                .update_data(|expr| name.restore(expr)))
        })?;

        has_changed |= node.transformed;
        if has_changed { Ok(Transformed::yes(node.data.recompute_schema()?)) } else { Ok(node) }
    });
    Ok(corrected?.data)
}

fn expression(
    mut expr: Expr,
    schema: &DFSchema,
    state: &SessionState,
) -> Result<Transformed<Expr>> {
    let spread = expand_in_list(&mut expr)?;
    let zoned = timestamps::resolve_local_time(&mut expr, schema)?;
    let typed = numbers::type_constants(&mut expr, schema);
    if let Some(exact) = timestamps::compare_exactly(&expr, schema, state) {
        return Ok(Transformed::yes(exact));
    }
    Ok(match &expr {
        Expr::InList(InList { list, negated, .. }) if list.is_empty() => {
            Transformed::yes(lit(*negated))
        }
        // In a comparison with a constant, DataFusion would remove this cast, and so compare the
        // digits that the cast truncates. An opaque function around it prevents that.
        Expr::Cast(Cast { expr: value, .. }) | Expr::TryCast(TryCast { expr: value, .. })
            if value.any_column_refs()
                && value
                    .get_type(schema)
                    .is_ok_and(|ty| ty.is_decimal() || matches!(ty, DataType::Timestamp(..))) =>
        {
            Transformed::yes(opaque().call(vec![expr]))
        }
        _ => Transformed::new_transformed(expr, spread || zoned || typed),
    })
}

/// Rewrites `x IN (array)`, for a constant array, to a list of the array's items. Returns whether
/// `expr` changed.
fn expand_in_list(expr: &mut Expr) -> Result<bool> {
    let Expr::InList(InList { list, .. }) = expr else { return Ok(false) };
    let [only @ Expr::ScalarFunction(_)] = &list[..] else { return Ok(false) };
    let Some(ScalarValue::List(array)) = constant_of(only) else { return Ok(false) };
    let items = array.value(0);
    *list = (0..items.len())
        .map(|item| ScalarValue::try_from_array(&items, item).map(lit))
        .collect::<Result<_>>()?;
    Ok(true)
}
