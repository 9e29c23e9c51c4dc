//! `x IN (subquery)` is null, not false, if nothing matches and a null is involved. DataFusion
//! knows that only for a `NOT IN` that is a whole condition and does not refer to the outer query.

use std::sync::Arc;

use datafusion::{
    common::{
        DFSchema, Result, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Operator,
        Subquery,
        expr::{Exists, InSubquery},
    },
    prelude::{lit, when},
};

pub fn respect_nulls(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = &node else {
        return Ok(Transformed::no(node));
    };
    match condition(predicate.clone(), true, input.schema())? {
        Transformed { transformed: false, .. } => Ok(Transformed::no(node)),
        Transformed { data, .. } => {
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(data, input.clone())?)))
        }
    }
}

/// Rewrites a condition in which null counts as false. `is_required` means that only `AND` lies
/// between it and the top of the filter.
fn condition(expr: Expr, is_required: bool, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match &expr {
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let is_required = is_required && *op == Operator::And;
            expr.map_children(|operand| condition(operand, is_required, schema))
        }
        Expr::InSubquery(InSubquery { negated, subquery, .. })
            if !negated || (is_required && subquery.outer_ref_columns.is_empty()) =>
        {
            Ok(Transformed::no(expr))
        }
        _ => expr.transform_up(|inner| match inner {
            Expr::InSubquery(test)
                if test.expr.nullable(schema)?
                    || test.subquery.subquery.schema().field(0).is_nullable() =>
            {
                three_valued(test).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        }),
    }
}

fn three_valued(InSubquery { expr, subquery, negated }: InSubquery) -> Result<Expr> {
    let exists = |condition: Expr| {
        let rows = LogicalPlanBuilder::from(subquery.subquery.clone()).filter(condition)?;
        let rows =
            if subquery.outer_ref_columns.is_empty() { rows.limit(0, Some(1))? } else { rows };
        Result::<_>::Ok(Expr::Exists(Exists::new(
            Subquery { subquery: Arc::new(rows.build()?), ..subquery.clone() },
            false,
        )))
    };
    let item = Expr::Column(subquery.subquery.schema().qualified_field(0).into());
    let is_unknown = exists(item.is_null())?.or(expr.clone().is_null().and(exists(lit(true))?));
    let matches = Expr::InSubquery(InSubquery::new(expr, subquery.clone(), false));
    when(matches, lit(!negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(negated))
}
