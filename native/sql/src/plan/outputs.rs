//! Names a query's output columns. The names become an object's keys, so they must be unique.

use datafusion::{
    logical_expr::{self, LogicalPlan, LogicalPlanBuilder},
    sql::sqlparser::ast::{
        Expr, ObjectNamePart, Query, SelectItem, SetExpr, visit_expressions_mut,
    },
};
use foldhash::HashSet;

use super::table_refs::quoted;
use crate::failure::{Failure, PlanResult};

/// The name of each item in a select list. `None` for an item that may expand to several columns,
/// such as `*`.
pub struct Outputs(Vec<Option<String>>);

impl Outputs {
    /// Collects the names of a query's items. Also aliases the items that DataFusion would refuse
    /// as duplicates.
    pub fn of(query: &mut Query) -> Self {
        Self(names_in(&mut query.body))
    }

    pub fn name(self, plan: LogicalPlan) -> PlanResult<LogicalPlan> {
        let mut names: Vec<_> =
            plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        // Only the items before the first `*` and after the last one have known positions in the
        // output.
        let Self(written) = &self;
        // A column that the query names in a different case keeps its stored case.
        let give = |(name, given): (&mut String, &String)| {
            if name.to_lowercase() != given.to_lowercase() {
                name.clone_from(given);
            }
        };
        names.iter_mut().zip(written.iter().map_while(Option::as_ref)).for_each(give);
        names.iter_mut().rev().zip(written.iter().rev().map_while(Option::as_ref)).for_each(give);

        let (all, mut taken): (HashSet<_>, _) =
            (names.iter().cloned().collect(), HashSet::default());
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

fn names_in(body: &mut SetExpr) -> Vec<Option<String>> {
    let select = match body {
        SetExpr::Select(select) => select,
        SetExpr::Query(query) => return names_in(&mut query.body),
        SetExpr::SetOperation { left, right, set_quantifier, .. } => {
            names_in(right);
            let names = names_in(left);
            return if set_quantifier.to_string().contains("BY NAME") { Vec::new() } else { names };
        }
        _ => return Vec::new(),
    };
    let mut seen = HashSet::default();
    let items = select.projection.iter_mut().enumerate().map(|(index, item)| {
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = &*item
        else {
            return None;
        };
        let name = match (&*item, expr) {
            (SelectItem::ExprWithAlias { alias, .. }, _) => alias.value.clone(),
            (_, Expr::Identifier(name)) => name.value.clone(),
            (_, Expr::CompoundIdentifier(parts)) => parts.last()?.value.clone(),
            (_, Expr::Function(call)) if call.name.to_string().eq_ignore_ascii_case("unnest") => {
                return None;
            }
            _ => text_of(expr),
        };
        if !seen.insert(name.to_lowercase()) && matches!(item, SelectItem::UnnamedExpr(_)) {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: quoted(&format!("{name} {index}")),
            };
        }
        Some(name)
    });
    items.collect()
}

/// An expression as it was written, with its functions in lower case.
fn text_of(expr: &Expr) -> String {
    let mut expr = expr.clone();
    let _ = visit_expressions_mut(&mut expr, |expr| {
        super::expressions::restore_operator(expr);
        if let Expr::Function(call) = expr
            && let [ObjectNamePart::Identifier(name)] = &mut call.name.0[..]
        {
            name.value = name.value.to_lowercase();
        }
        std::ops::ControlFlow::<()>::Continue(())
    });
    expr.to_string()
}
