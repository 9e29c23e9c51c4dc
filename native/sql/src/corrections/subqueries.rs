//! Corrects subqueries. DataFusion turns a correlated one into a join, and with that loses the row
//! that an aggregate gives for no rows, unless it is a plain scalar subquery.

use std::{mem, sync::Arc};

use datafusion::{
    common::{
        Column, DFSchema, DataFusionError, Result,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    logical_expr::{
        BinaryExpr, Distinct, Expr, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder,
        Operator, Subquery, binary_expr,
        expr::{Exists, InSubquery, SetComparison, SetQuantifier, in_subquery_tuple_values},
        utils::{conjunction, split_conjunction, split_conjunction_owned},
    },
    prelude::{lit, when},
};
use lancewright_base::{Code, Error};

use super::{columns::with_columns, common_type::to_compare, rules::is_total};
use crate::failure::{external_error, refusal};

/// Corrects an expression that holds a subquery, whose plan has been corrected.
pub fn correct(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    // These two are `IN` and `NOT IN`, which are joined by hashing and not row by row.
    let mut expr = match expr {
        Expr::SetComparison(SetComparison { expr, subquery, op, quantifier })
            if matches!(
                (op, quantifier),
                (Operator::Eq, SetQuantifier::Any) | (Operator::NotEq, SetQuantifier::All)
            ) =>
        {
            Expr::InSubquery(InSubquery::new(expr, subquery, op == Operator::NotEq))
        }
        other => other,
    };
    if let Expr::InSubquery(InSubquery { expr: value, subquery, .. })
    | Expr::SetComparison(SetComparison { expr: value, subquery, .. }) = &mut expr
    {
        prepare_comparison(value, subquery, schema)?;
    }
    // DataFusion moves the left side of ANY and ALL into the subquery, but not a subquery inside it.
    if let Expr::SetComparison(comparison) = &expr
        && comparison.expr.exists(|part| {
            Ok(subquery_of(part).is_some_and(|inner| !inner.outer_ref_columns.is_empty()))
        })?
    {
        return Err(too_intricate());
    }
    let Some(subquery) =
        subquery_of(&expr).filter(|subquery| !subquery.outer_ref_columns.is_empty()).cloned()
    else {
        return Ok(expr);
    };
    let Some(row) = SingleRow::of(&subquery.subquery) else {
        return if has_correlated_total(&subquery.subquery)? {
            Err(too_intricate())
        } else {
            Ok(expr)
        };
    };
    let scalar = |item: Expr| -> Result<Expr> {
        let plan = LogicalPlanBuilder::from(row.aggregate.clone())
            .project([item.alias("value")])?
            .build()?;
        Ok(Expr::ScalarSubquery(Subquery { subquery: Arc::new(plan), ..subquery.clone() }))
    };
    let exists = || {
        row.having
            .clone()
            .map_or(Ok(lit(true)), |having| Ok::<_, DataFusionError>(scalar(having)?.is_true()))
    };
    // `value op ALL (…)` is true of no rows, and `value op ANY (…)` false.
    let quantified = |value: Expr, op, is_all: bool| {
        let [item] = &row.items[..] else { return Err(too_intricate()) };
        let test = binary_expr(value, op, scalar(item.clone())?);
        Ok(if is_all { (!exists()?).or(test) } else { exists()?.and(test) })
    };
    match expr {
        Expr::Exists(Exists { negated, .. }) => Ok(if negated { !exists()? } else { exists()? }),
        Expr::InSubquery(InSubquery { expr, negated, .. }) => {
            quantified(*expr, if negated { Operator::NotEq } else { Operator::Eq }, negated)
        }
        Expr::SetComparison(SetComparison { expr, op, quantifier, .. }) => {
            quantified(*expr, op, quantifier == SetQuantifier::All)
        }
        _ => match row.having.clone() {
            Some(having) => scalar(when(having, row.items[0].clone()).end()?),
            None => scalar(row.items[0].clone()),
        },
    }
}

/// Where a subquery's filter equates an expression with a value of the outer query, computes that
/// expression as a column below the filter. DataFusion can group only by a column for the join.
pub fn correlate_by_columns(Filter { predicate, input, .. }: Filter) -> Result<LogicalPlan> {
    if !predicate.contains_outer() {
        return Filter::try_new(predicate, input).map(LogicalPlan::Filter);
    }
    let (mut conditions, mut keys) = (split_conjunction_owned(predicate), Vec::new());
    for condition in &mut conditions {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
            continue;
        };
        let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
        let is_computed =
            inner.try_as_col().is_none() && inner.any_column_refs() && !inner.contains_outer();
        if is_computed && outer.contains_outer() && !outer.any_column_refs() {
            let name = format!("key {}: {}", keys.len(), inner.schema_name());
            keys.push(
                mem::replace(&mut **inner, Expr::Column(Column::from_name(&name))).alias(name),
            );
        }
    }
    let predicate = conjunction(conditions).unwrap_or(lit(true));
    if keys.is_empty() {
        return Filter::try_new(predicate, input).map(LogicalPlan::Filter);
    }
    let columns = || input.schema().columns().into_iter().map(Expr::Column);
    let keyed = LogicalPlanBuilder::from(input.clone()).project(columns().chain(keys))?;
    keyed.filter(predicate)?.project(columns())?.build()
}

/// Refuses the `LATERAL` subqueries for which DataFusion would give too many rows. It keeps the outer
/// row of an inner join if an aggregate's `HAVING` fails, and adds the columns that a correlation
/// compares to those of a `DISTINCT`.
pub fn check_lateral(join: &Join) -> Result<()> {
    let mut right = &*join.right;
    while let LogicalPlan::SubqueryAlias(alias) = right {
        right = &alias.input;
    }
    let LogicalPlan::Subquery(Subquery { subquery, .. }) = right else { return Ok(()) };
    let is_right = |row: SingleRow| row.having.is_none() || join.join_type == JoinType::Left;
    if has_correlated_total(subquery)? && !SingleRow::of(subquery).is_some_and(is_right) {
        return Err(refusal(
            Code::Unsupported,
            "A LATERAL subquery with an aggregate and no GROUP BY cannot be run in this form.",
            "have it give just the aggregates, and test them in the outer WHERE",
        ));
    }
    let is_loosely_distinct = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::Distinct(_)) && node.exists(correlates_without_equality)?)
    };
    if subquery.exists(is_loosely_distinct)? {
        return Err(refusal(
            Code::Unsupported,
            "A LATERAL subquery with DISTINCT or UNION can only be correlated by =.",
            "use a join, and DISTINCT in the outer query",
        ));
    }
    Ok(())
}

fn correlates_without_equality(node: &LogicalPlan) -> Result<bool> {
    let LogicalPlan::Filter(filter) = node else { return Ok(false) };
    let is_key =
        |inner: &Expr, outer: &Expr| inner.try_as_col().is_some() && !outer.any_column_refs();
    let is_loose = |condition: &Expr| match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
            if is_key(left, right) || is_key(right, left) =>
        {
            false
        }
        _ => condition.contains_outer() && condition.any_column_refs(),
    };
    Ok(split_conjunction(&filter.predicate).into_iter().any(is_loose))
}

/// Fails if the optimiser has left a subquery that DataFusion cannot run.
pub fn check_decorrelated(plan: &LogicalPlan) -> Result<()> {
    plan.apply_with_subqueries(|node| {
        if node.inputs().iter().any(|input| matches!(input, LogicalPlan::Subquery(_))) {
            return Err(too_intricate());
        }
        node.apply_expressions(|expr| {
            expr.apply(|part| match part {
                Expr::OuterReferenceColumn(..)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_) => Err(too_intricate()),
                _ => Ok(TreeNodeRecursion::Continue),
            })
        })
    })?;
    Ok(())
}

pub fn has_subquery(plan: &LogicalPlan) -> bool {
    let find = |node: &LogicalPlan| {
        Ok(if matches!(node, LogicalPlan::Subquery(_)) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    matches!(plan.apply_with_subqueries(find), Ok(TreeNodeRecursion::Stop))
}

pub fn too_intricate() -> DataFusionError {
    let error =
        Error::new(Code::Unsupported, "A subquery or an unnest cannot be run in this form.");
    external_error(
        error
            .with_remedy("use a join")
            .with_remedy("have an aggregate pick a subquery's one value")
            .with_remedy("unnest in the select list"),
    )
}

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. })
        | Expr::ScalarSubquery(subquery) => Some(subquery),
        _ => None,
    }
}

/// Prepares `value`, or each item of a row, for being compared with the columns of `subquery`.
fn prepare_comparison(value: &mut Expr, subquery: &mut Subquery, schema: &DFSchema) -> Result<()> {
    let is_row = in_subquery_tuple_values(value, &subquery.subquery)?.is_some();
    let values = match value {
        Expr::ScalarFunction(row) if is_row => &mut row.args[..],
        value => std::slice::from_mut(value),
    };
    let rows = &subquery.subquery;
    let prepared = with_columns(rows, |index, mut column| {
        if let Some(value) = values.get_mut(index) {
            to_compare(&mut [(value, schema), (&mut column, rows.schema())])?;
        }
        Ok(column)
    })?;
    // DataFusion finds the subquery's column in its last node, which for some kinds has none.
    let prepared = match prepared {
        LogicalPlan::Projection(_) => prepared,
        other => {
            let columns = other.schema().columns();
            LogicalPlanBuilder::from(other)
                .project(columns.into_iter().map(Expr::Column))?
                .build()?
        }
    };
    subquery.subquery = Arc::new(prepared);
    Ok(())
}

/// A query with aggregates and no `GROUP BY`. It gives one row, unless its `HAVING` fails.
struct SingleRow {
    aggregate: LogicalPlan,
    having: Option<Expr>,
    /// The query's columns, computed from those of `aggregate`.
    items: Vec<Expr>,
}

impl SingleRow {
    fn of(plan: &LogicalPlan) -> Option<Self> {
        let (input, exprs) = match plan {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                let items = plan.schema().columns().into_iter().map(Expr::Column).collect();
                return Some(Self { aggregate: plan.clone(), having: None, items });
            }
            LogicalPlan::Distinct(Distinct::All(input)) => return Self::of(input),
            LogicalPlan::Sort(sort) => return Self::of(&sort.input),
            LogicalPlan::SubqueryAlias(alias) => return Self::of(&alias.input),
            LogicalPlan::Filter(filter) => (&filter.input, std::slice::from_ref(&filter.predicate)),
            LogicalPlan::Projection(projection) => (&projection.input, &projection.expr[..]),
            _ => return None,
        };
        let mut row = Self::of(input)?;
        let inline = |expr: &Expr| {
            let inlined = expr.clone().unalias().transform_up(|part| match &part {
                Expr::Column(column) => {
                    Ok(Transformed::yes(row.items[input.schema().index_of_column(column)?].clone()))
                }
                _ => Ok(Transformed::no(part)),
            });
            inlined.ok().map(|inlined| inlined.data)
        };
        let exprs: Vec<_> = exprs.iter().map(inline).collect::<Option<_>>()?;
        match plan {
            LogicalPlan::Filter(_) => row.having = conjunction(row.having.into_iter().chain(exprs)),
            _ => row.items = exprs,
        }
        Some(row)
    }
}

/// Whether `plan` has an aggregate that gives a row for no rows, over rows that depend on the outer
/// query.
fn has_correlated_total(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|node| {
        let LogicalPlan::Aggregate(aggregate) = node else { return Ok(false) };
        Ok(is_total(aggregate)
            && aggregate.input.exists(|below| Ok(below.contains_outer_reference()))?)
    })
}
