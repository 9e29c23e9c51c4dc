//! Names a query's output columns. The names become an object's keys, so they must be unique.

use std::{convert::Infallible, ops::ControlFlow};

use datafusion::{
    logical_expr::{self, LogicalPlan, LogicalPlanBuilder},
    sql::sqlparser::ast::{
        Expr, ObjectNamePart, Select, SelectItem, Statement, VisitMut, VisitorMut,
        visit_expressions_mut,
    },
};
use foldhash::HashSet;

use super::{
    expressions::{restore_operator, take},
    table_refs::quoted,
};
use crate::failure::{Failure, PlanResult};

/// Stands between a repeated name and the number that makes it unique while a query is planned.
const REPEAT_MARK: char = '\u{2063}';

/// Gives each computed column without an alias its own text as one.
pub fn alias_expressions(statement: &mut Statement) {
    let _ = statement.visit(&mut Aliases);
}

/// A name for the column at `position`, whose own name an earlier column has.
pub fn repeated_name(name: &str, position: usize) -> String {
    format!("{}{REPEAT_MARK}{position}", written_name(name))
}

/// Undoes [`repeated_name`].
pub fn written_name(name: &str) -> &str {
    name.split_once(REPEAT_MARK).map_or(name, |(written, _)| written)
}

/// Numbers the columns of `plan` whose names are repeated, as in `a`, `a_2`.
pub fn with_distinct_names(plan: LogicalPlan) -> PlanResult<LogicalPlan> {
    let mut names: Vec<_> =
        plan.schema().fields().iter().map(|field| written_name(field.name()).to_owned()).collect();
    let (all, mut taken): (HashSet<_>, _) = (names.iter().cloned().collect(), HashSet::default());
    for name in &mut names {
        if !taken.insert(name.clone()) {
            let mut numbered = (2..).map(|number| format!("{name}_{number}"));
            *name = numbered
                .find(|other| !all.contains(other) && taken.insert(other.clone()))
                .unwrap_or_default();
        }
    }
    renamed(plan, &names)
}

/// Renames the first columns of `plan` to `names`.
pub fn renamed(plan: LogicalPlan, names: &[String]) -> PlanResult<LogicalPlan> {
    let columns = plan.schema().columns();
    if names.len() > columns.len() {
        return Err(Failure::invalid(format!(
            "{} names are given to {} columns.",
            names.len(),
            columns.len()
        )));
    } else if columns.iter().zip(names).all(|(column, name)| column.name == *name) {
        return Ok(plan);
    }
    let items = columns.into_iter().enumerate().map(|(index, column)| {
        let name = names.get(index).unwrap_or(&column.name).clone();
        logical_expr::Expr::Column(column).alias(name)
    });
    Ok(LogicalPlanBuilder::from(plan).project(items)?.build()?)
}

struct Aliases;

impl VisitorMut for Aliases {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            match item {
                SelectItem::UnnamedExpr(Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => {}
                // The `unnest` of a struct gives several columns.
                SelectItem::UnnamedExpr(Expr::Function(call))
                    if call.name.to_string().eq_ignore_ascii_case("unnest") => {}
                SelectItem::UnnamedExpr(expr) => {
                    *item = SelectItem::ExprWithAlias {
                        alias: quoted(&text_of(expr)),
                        expr: take(expr),
                    }
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}

/// An expression as it was written, with its functions in lower case.
fn text_of(expr: &Expr) -> String {
    if let Expr::Nested(inner) = expr
        && let Expr::Identifier(name) = &**inner
    {
        return name.value.clone();
    }
    let mut expr = expr.clone();
    let _ = visit_expressions_mut(&mut expr, |expr| {
        restore_operator(expr);
        if let Expr::Function(call) = expr
            && let [ObjectNamePart::Identifier(name)] = &mut call.name.0[..]
        {
            name.value = name.value.to_lowercase();
        }
        ControlFlow::<()>::Continue(())
    });
    expr.to_string()
}
