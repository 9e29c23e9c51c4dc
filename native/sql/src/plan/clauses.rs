//! Rewrites the clauses that DataFusion would ignore, and refuses those that it would answer
//! wrongly.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, GroupByWithModifier, Ident, PipeOperator, Query, Select, SelectItem,
    SetExpr, SetOperator, SetQuantifier, Spanned, Statement, TableFactor, VisitMut, VisitorMut,
};

use super::{commands::reject_clauses, expressions::take};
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
        if counts_duplicates(&query.body) {
            let failure = Failure::unsupported("ALL after EXCEPT or INTERSECT")
                .with_remedy("leave it out, or number equal rows with row_number() on both sides");
            return ControlFlow::Break(failure.at(query.body.span()));
        }
        let has_pipe_join =
            query.pipe_operators.iter().any(|pipe| matches!(pipe, PipeOperator::Join(_)));
        flow(reject_clauses([
            (query.settings.is_some() || query.format_clause.is_some(), "SETTINGS or FORMAT"),
            (query.for_clause.is_some(), "FOR JSON or FOR XML"),
            (has_pipe_join, "A JOIN after |>"),
        ]))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        flow(reject_clauses([
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (select.exclude.is_some(), "EXCLUDE after a select list"),
            (select.value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE"),
        ]))?;
        flow(spell_out_modifier(&mut select.group_by))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        use TableFactor::*;
        let failure = match &*factor {
            Table { sample: Some(_), .. } | Derived { sample: Some(_), .. } => {
                Failure::unsupported("TABLESAMPLE").with_remedy("filter by random()")
            }
            Table { with_ordinality: true, .. } | Function { with_ordinality: true, .. } => {
                Failure::unsupported("WITH ORDINALITY").with_remedy("use row_number()")
            }
            Table { partitions, json_path, version, .. }
                if !partitions.is_empty() || json_path.is_some() || version.is_some() =>
            {
                Failure::unsupported("This clause after a table's name")
            }
            _ => return ControlFlow::Continue(()),
        };
        ControlFlow::Break(failure.at(factor.span()))
    }
}

fn flow(result: PlanResult<()>) -> ControlFlow<Box<Failure>> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

/// Rewrites `GROUP BY a, b WITH ROLLUP` to `GROUP BY ROLLUP (a, b)`, and likewise `WITH CUBE`.
fn spell_out_modifier(group_by: &mut GroupByExpr) -> PlanResult<()> {
    let (keys, modifiers) = match group_by {
        GroupByExpr::All(modifiers) => (&mut Vec::new(), modifiers),
        GroupByExpr::Expressions(keys, modifiers) => (keys, modifiers),
    };
    let grouping = match &std::mem::take(modifiers)[..] {
        [] => return Ok(()),
        [GroupByWithModifier::Rollup] if !keys.is_empty() => Expr::Rollup,
        [GroupByWithModifier::Cube] if !keys.is_empty() => Expr::Cube,
        _ => {
            return Err(Failure::unsupported("This kind of GROUP BY")
                .with_remedy("write GROUP BY GROUPING SETS (...)"));
        }
    };
    *keys = vec![grouping(keys.drain(..).map(|key| vec![key]).collect())];
    Ok(())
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
