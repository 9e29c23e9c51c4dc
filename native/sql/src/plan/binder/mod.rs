//! Resolves column names by scope, the innermost first, and rewrites `USING` and `NATURAL` joins to
//! `ON`. DataFusion matches names only in their exact case, and takes a join's shared column from
//! whichever table comes first in the alphabet.
//!
//! A name that is not found is left as it is, for DataFusion to resolve or report.

mod frame;
mod names;
mod order_by;
mod select_list;

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, OrderBy, OrderByKind,
    Query, Select, SelectItem, SetExpr, SetQuantifier, Spanned, Statement, TableAlias, TableFactor,
    TableWithJoins, Value, VisitMut,
};
use foldhash::HashMap;

use self::{
    frame::{Frame, Preserved, Relation},
    names::{Names, names_output},
    order_by::unhide_columns,
    select_list::name_columns,
};
use super::{expressions::take, table_refs::alias_unless_given};
use crate::failure::{Failure, PlanResult};

/// The names of a relation's columns, if they are known.
type Columns = Option<Vec<String>>;

/// The columns of each table that a statement reads, by the parts of the table's name.
pub type TableColumns = HashMap<Vec<String>, Vec<String>>;

pub fn bind(statement: &mut Statement, tables: &TableColumns) -> PlanResult<()> {
    Binder { tables, ctes: Vec::new(), frames: Vec::new(), unnamed: 0 }.expressions(statement, &[])
}

struct Binder<'a> {
    tables: &'a TableColumns,
    /// The CTEs and the `FROM` clauses that are in scope, the innermost last.
    ctes: Vec<(String, Columns)>,
    frames: Vec<Frame>,
    /// The number of subqueries in `FROM` that have been given an alias.
    unnamed: usize,
}

impl Binder<'_> {
    fn query(&mut self, query: &mut Query) -> PlanResult<Columns> {
        let outer_ctes = self.ctes.len();
        if let Some(with) = &mut query.with {
            for cte in &mut with.cte_tables {
                let name = cte.alias.name.value.clone();
                let columns = match &mut *cte.query.body {
                    SetExpr::SetOperation { left, right, .. }
                        if with.recursive && cte.query.with.is_none() =>
                    {
                        let columns = renamed(self.body(left, None)?, Some(&cte.alias));
                        self.ctes.push((name.clone(), columns.clone()));
                        self.body(right, None)?;
                        columns
                    }
                    _ => renamed(self.query(&mut cte.query)?, Some(&cte.alias)),
                };
                self.ctes.push((name, columns));
            }
        }
        let columns = self.body(&mut query.body, query.order_by.as_mut())?;
        self.ctes.truncate(outer_ctes);
        if let Some(columns) = &columns {
            unhide_columns(query, columns)?;
        }
        Ok(columns.filter(|_| query.pipe_operators.is_empty()))
    }

    fn body(&mut self, body: &mut SetExpr, order_by: Option<&mut OrderBy>) -> PlanResult<Columns> {
        Ok(match body {
            SetExpr::Select(select) => self.select(select, order_by)?,
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                use SetQuantifier::{AllByName, ByName, DistinctByName};
                let (mut columns, others) = (self.body(left, None)?, self.body(right, None)?);
                if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                    columns = columns.zip(others).map(|(mut names, mut others)| {
                        others.retain(|name| !names.contains(name));
                        names.extend(others);
                        names
                    });
                }
                columns
            }
            SetExpr::Values(values) => {
                self.expressions(values, &[])?;
                let width = values.rows.first().map_or(0, |row| row.content.len());
                Some((1..=width).map(|number| format!("column{number}")).collect())
            }
            _ => None,
        })
    }

    fn select(
        &mut self,
        select: &mut Select,
        order_by: Option<&mut OrderBy>,
    ) -> PlanResult<Columns> {
        let mut frame = Frame::default();
        for table in &mut select.from {
            let joined = self.joins(table, &frame)?;
            frame.extend(joined);
        }
        for item in &mut select.projection {
            // A shared column keeps its name, though an expression is about to replace it.
            if let SelectItem::UnnamedExpr(expr) = item
                && let Expr::Identifier(name) = expr
                && let Some(column) = frame.find(name)?.map(|index| &frame.visible[index])
                && column.is_shared
            {
                let alias = Ident { value: column.name.clone(), ..name.clone() };
                *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
            }
        }
        self.frames.push(frame);
        self.expressions(&mut select.projection, &[])?;
        let columns = name_columns(&mut select.projection, &self.frames[self.frames.len() - 1])?;
        let aliases = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
            _ => None,
        });
        let aliases = columns.clone().unwrap_or_else(|| aliases.collect());

        self.expressions(&mut select.selection, &[])?;
        self.expressions(&mut select.named_window, &[])?;
        self.expressions(&mut select.group_by, &aliases)?;
        self.expressions(&mut select.having, &aliases)?;
        self.expressions(&mut select.qualify, &aliases)?;
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by {
            for key in keys {
                self.sort_key(&mut key.expr, select, &aliases)?;
            }
        }
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            for key in keys {
                if !names_output(key, &aliases) {
                    self.expressions(key, &aliases)?;
                }
            }
        }
        self.frames.pop();
        Ok(columns)
    }

    /// Binds a table and those that are joined to it. `before` holds the tables to its left.
    fn joins(&mut self, table: &mut TableWithJoins, before: &Frame) -> PlanResult<Frame> {
        let mut frame = self.factor(&mut table.relation, &[before])?;
        for Join { relation, join_operator, .. } in &mut table.joins {
            let (right, span) = (self.factor(relation, &[before, &frame])?, relation.span());
            let only_side = keeps_one_side(join_operator)
                .map(|is_left| if is_left { frame.clone() } else { right.clone() });
            match constraint_of(join_operator) {
                Some((
                    constraint @ (JoinConstraint::Using(_) | JoinConstraint::Natural),
                    preserved,
                )) => {
                    if !frame.is_complete() || !right.is_complete() {
                        let failure = Failure::unsupported(
                            "USING or NATURAL with a table whose columns have no names",
                        );
                        return Err(failure
                            .with_remedy("name them, as in AS t(a, b)")
                            .with_remedy("use ON")
                            .at(span));
                    }
                    let names = match &*constraint {
                        JoinConstraint::Using(names) => {
                            names.iter().map(single_name).collect::<PlanResult<_>>()?
                        }
                        _ => frame.common_names(&right),
                    };
                    let condition = frame.join_using(right, &names, preserved)?;
                    *constraint =
                        JoinConstraint::On(condition.unwrap_or(Expr::value(Value::Boolean(true))));
                }
                _ => {
                    frame.extend(right);
                    self.frames.push(frame);
                    self.expressions(join_operator, &[])?;
                    frame = self.frames.pop().unwrap_or_default();
                }
            }
            frame = only_side.unwrap_or(frame);
        }
        Ok(frame)
    }

    /// Binds one table. `lateral` holds the tables to its left, which only some kinds may use.
    fn factor(&mut self, factor: &mut TableFactor, lateral: &[&Frame]) -> PlanResult<Frame> {
        let left = || {
            let mut all = Frame::default();
            lateral.iter().for_each(|&frame| all.extend(frame.clone()));
            all
        };
        let (name, columns, alias) = match factor {
            TableFactor::Table { name, alias, args, .. } => {
                let parts: Vec<_> =
                    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect();
                let cte = self.ctes.iter().rfind(|(cte, _)| parts == std::slice::from_ref(cte));
                let columns = match (args, cte) {
                    (Some(_), _) => None,
                    (None, Some((_, columns))) => columns.clone(),
                    (None, None) => self.tables.get(&parts).cloned(),
                };
                (parts.last().cloned(), columns, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                self.frames.push(if *lateral { left() } else { Frame::default() });
                let columns = self.query(subquery)?;
                self.frames.pop();
                self.unnamed += 1;
                alias_unless_given(alias, &format!("subquery {}", self.unnamed));
                (None, columns, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let frame = self.joins(table_with_joins, &left())?;
                if alias.is_none() {
                    return Ok(frame);
                } else if frame.visible.iter().any(|column| column.is_shared) {
                    let failure = Failure::unsupported("An alias for a join with USING or NATURAL");
                    return Err(failure.with_remedy("put SELECT * FROM inside its brackets"));
                }
                let names = frame.visible.iter().map(|column| column.name.clone());
                (None, frame.is_complete().then(|| names.collect()), alias)
            }
            TableFactor::UNNEST { alias, array_exprs, .. } => {
                self.frames.push(left());
                self.expressions(array_exprs, &[])?;
                self.frames.pop();
                (None, None, alias)
            }
            _ => (None, None, &mut None),
        };
        Ok(Frame::of(Relation {
            name: alias.as_ref().map(|alias| alias.name.value.clone()).or(name).unwrap_or_default(),
            columns: renamed(columns, alias.as_ref()),
        }))
    }

    /// Binds the names and the subqueries in `node`. `aliases` are the result's columns, where the
    /// clause may use them.
    fn expressions(&mut self, node: &mut impl VisitMut, aliases: &[String]) -> PlanResult<()> {
        Names::new(self, aliases, &[]).bind(node)
    }
}

/// Applies the column names of an alias, which rename the first columns.
fn renamed(columns: Columns, alias: Option<&TableAlias>) -> Columns {
    let mut names: Vec<_> = alias
        .iter()
        .flat_map(|alias| &alias.columns)
        .map(|column| column.name.value.clone())
        .collect();
    if names.is_empty() {
        return columns;
    }
    names.extend(columns.into_iter().flatten().skip(names.len()));
    Some(names)
}

fn single_name(name: &ObjectName) -> PlanResult<Ident> {
    let only = name.0[0].as_ident().filter(|_| name.0.len() == 1).cloned();
    only.ok_or_else(|| Failure::invalid("USING takes columns without their table.").at(name.span()))
}

fn constraint_of(join: &mut JoinOperator) -> Option<(&mut JoinConstraint, Preserved)> {
    use JoinOperator::*;
    match join {
        Join(on)
        | Inner(on)
        | Left(on)
        | LeftOuter(on)
        | LeftSemi(on)
        | LeftAnti(on)
        | AsOf { constraint: on, .. } => Some((on, Preserved::Left)),
        Right(on) | RightOuter(on) | RightSemi(on) | RightAnti(on) => Some((on, Preserved::Right)),
        FullOuter(on) => Some((on, Preserved::Both)),
        _ => None,
    }
}

/// For a semi or anti join, whether its result has the columns of the left side.
fn keeps_one_side(join: &JoinOperator) -> Option<bool> {
    match join {
        JoinOperator::LeftSemi(_) | JoinOperator::LeftAnti(_) => Some(true),
        JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_) => Some(false),
        _ => None,
    }
}
