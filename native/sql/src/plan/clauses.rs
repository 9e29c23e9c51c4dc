//! Rewrites the clauses that DataFusion would ignore, and refuses those that it would answer
//! wrongly.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem, SetExpr, SetOperator,
    SetQuantifier, Spanned, Statement, VisitMut, VisitorMut, visit_expressions,
};

use super::expressions::take;
use crate::failure::{Failure, PlanResult};

pub fn check(statement: &mut Statement) -> PlanResult<()> {
    statement.visit(&mut Clauses).break_value().map_or(Ok(()), Err)
}

struct Clauses;

impl VisitorMut for Clauses {
    type Break = Box<Failure>;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        for table in query
            .with
            .iter_mut()
            .filter(|with| with.recursive)
            .flat_map(|with| &mut with.cte_tables)
        {
            name_anchor_columns(
                &mut table.query.body,
                table.alias.columns.iter().map(|column| &column.name),
            );
        }
        match counts_duplicates(&query.body) {
            true => ControlFlow::Break(
                Failure::unsupported("ALL after EXCEPT or INTERSECT").at(query.body.span()),
            ),
            false => ControlFlow::Continue(()),
        }
    }

    /// Refuses unqualified use of the shared column of a `RIGHT` or `FULL` join with `USING` or
    /// `NATURAL`. DataFusion takes that column from the left side, where it may be null.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        use JoinOperator::*;
        for join in select.from.iter().flat_map(|table| &table.joins) {
            let is_wrong = match &join.join_operator {
                Right(on) | RightOuter(on) | FullOuter(on) => match on {
                    JoinConstraint::Using(shared) => shared
                        .iter()
                        .filter_map(|name| name.0[0].as_ident())
                        .any(|name| names_bare(select, name)),
                    other => *other == JoinConstraint::Natural,
                },
                _ => false,
            };
            if is_wrong {
                let failure = Failure::unsupported(
                    "The shared column of a RIGHT or FULL JOIN, by its name alone or in *,",
                )
                .with_remedy("put its table before it, as in coalesce(a.id, b.id)");
                return ControlFlow::Break(failure.at(join.span()));
            }
        }
        ControlFlow::Continue(())
    }
}

/// Puts a recursive CTE's column names on its first `SELECT`, because DataFusion resolves the
/// recursive reference by those.
fn name_anchor_columns<'a>(body: &mut SetExpr, names: impl Iterator<Item = &'a Ident>) {
    match body {
        SetExpr::SetOperation { left, .. } => name_anchor_columns(left, names),
        SetExpr::Query(query) => name_anchor_columns(&mut query.body, names),
        SetExpr::Select(select) => {
            for (item, name) in select.projection.iter_mut().zip(names) {
                let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item
                else {
                    break;
                };
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias: name.clone() };
            }
        }
        _ => {}
    }
}

fn counts_duplicates(body: &SetExpr) -> bool {
    let SetExpr::SetOperation { left, op, set_quantifier, right } = body else { return false };
    (*op != SetOperator::Union && *set_quantifier == SetQuantifier::All)
        || counts_duplicates(left)
        || counts_duplicates(right)
}

fn names_bare(select: &Select, column: &Ident) -> bool {
    let find = |expr: &Expr| match expr {
        Expr::Identifier(name) if name.value.eq_ignore_ascii_case(&column.value) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)))
        || visit_expressions(&select.projection, find).is_break()
        || visit_expressions(&select.selection, find).is_break()
}
