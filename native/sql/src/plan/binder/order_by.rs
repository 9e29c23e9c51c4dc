//! Binds `ORDER BY`, in which a name may mean a column of the result or one of the tables.

use std::{mem, ops::ControlFlow};

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, OrderBy, OrderByKind, Query, Select, SelectItem, SetExpr,
    TableAliasColumnDef, TableFactor, visit_expressions,
};

use super::{
    Binder,
    names::{Names, names_output},
    select_list::last_name,
};
use crate::{
    failure::{Failure, PlanResult},
    plan::{
        outputs::{repeated_name, written_name},
        table_refs::quoted,
        template,
    },
};

impl Binder<'_> {
    /// Binds a key of `ORDER BY`. A name alone means a column of the result, but inside an
    /// expression it means one of the tables, if they have it.
    pub(super) fn sort_key(
        &mut self,
        key: &mut Expr,
        select: &Select,
        outputs: &[String],
    ) -> PlanResult<()> {
        let value_of = |name: &str| {
            let items = select.projection.iter().filter_map(move |item| match item {
                SelectItem::ExprWithAlias { expr, alias } => {
                    Some((written_name(&alias.value), expr))
                }
                _ => None,
            });
            items.filter(|(alias, _)| *alias == name).map(|(_, expr)| expr).collect::<Vec<_>>()
        };
        if names_output(key, outputs) {
            return match key {
                Expr::Identifier(name)
                    if value_of(&name.value).windows(2).any(|pair| pair[0] != pair[1]) =>
                {
                    let problem = format!("The result has more than one column {:?}.", name.value);
                    Err(Failure::invalid(problem)
                        .with_remedy("order by a column's number")
                        .at(name.span))
                }
                _ => Ok(()),
            };
        }
        // After grouping or DISTINCT, a column that is no key is gone, and the name can only mean the result's.
        let is_left = |name: &str| match &select.group_by {
            _ if select.distinct.is_some() => false,
            GroupByExpr::Expressions(keys, _) => {
                keys.is_empty() || keys.iter().filter_map(last_name).any(|key| key.value == name)
            }
            GroupByExpr::All(_) => false,
        };
        let is_hidden = |name: &&String| {
            let is_other = |value: &&Expr| last_name(value).is_none_or(|own| own.value != **name);
            value_of(name).iter().any(is_other) && is_left(name)
        };
        let hidden: Vec<_> = outputs.iter().filter(is_hidden).cloned().collect();
        Names::new(self, outputs, &hidden).bind(key)
    }
}

/// Rewrites a bound query such as `SELECT -x AS x FROM t ORDER BY t.x`, for which DataFusion would
/// find two columns `x`. The result's columns get their names, `columns`, only after sorting.
pub fn unhide_columns(query: &mut Query, columns: &[String]) -> PlanResult<()> {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&mut *query.body, &mut query.order_by)
    else {
        return Ok(());
    };
    // These clauses may rely on an alias.
    if select.having.is_some() || select.qualify.is_some() {
        return Ok(());
    }
    let mut has_renamed = false;
    for (position, item) in select.projection.iter_mut().enumerate() {
        let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
        let is_named = |expr: &Expr| last_name(expr).is_some_and(|name| name.value == alias.value);
        let find = |part: &Expr| match matches!(part, Expr::CompoundIdentifier(_)) && is_named(part)
        {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        if is_named(expr) || visit_expressions(&*keys, find).is_continue() {
            continue;
        }
        let other = quoted(&repeated_name(&alias.value, position));
        for key in keys
            .iter_mut()
            .filter(|key| matches!(key.expr, Expr::Identifier(_)) && is_named(&key.expr))
        {
            key.expr = Expr::Identifier(other.clone());
        }
        (*alias, has_renamed) = (other, true);
    }
    let mut outer =
        if has_renamed { template("SELECT * FROM (SELECT 1) AS sorted")? } else { return Ok(()) };
    if let SetExpr::Select(select) = &mut *outer.body
        && let TableFactor::Derived { subquery, alias: Some(alias), .. } =
            &mut select.from[0].relation
    {
        alias.columns = columns
            .iter()
            .map(|name| TableAliasColumnDef { name: quoted(name), data_type: None })
            .collect();
        mem::swap(&mut **subquery, query);
        outer.pipe_operators = mem::take(&mut subquery.pipe_operators);
    }
    *query = *outer;
    Ok(())
}
