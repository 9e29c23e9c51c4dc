//! Plans `MERGE` and `INSERT … ON CONFLICT` as one join of the source with the table. For each pair
//! of rows, `CASE` picks the first clause that applies.

use std::ops::ControlFlow;

use datafusion::{
    arrow::datatypes::Field,
    common::tree_node::TreeNode,
    logical_expr::LogicalPlan,
    sql::sqlparser::ast::{
        BinaryOperator, CaseWhen, ConflictTarget, Expr, Ident, Join, JoinConstraint, JoinOperator,
        Merge, MergeAction, MergeClause, MergeClauseKind, MergeInsertKind, MergeUpdateKind,
        OnConflict, OnConflictAction, Query, SelectItem, SetExpr, Spanned, TableAliasColumnDef,
        TableFactor, TableWithJoins, Value, helpers::attached_token::AttachedToken,
        visit_expressions, visit_expressions_mut,
    },
};
use lancewright_base::Code;

use super::{
    Command, Planner, Scope,
    commands::{reject_clauses, selecting_from},
    dml::{
        assignments_of, by_address, check_width, column_at, convert_values, converted,
        inserted_indexes, scope_of, selecting,
    },
    identifier_case::find_column,
    table_refs::{TARGET, alias_unless_given, name_of, quoted},
    template,
};
use crate::{
    columns::ADDRESS,
    failure::{Failure, PlanResult},
    host::TableInfo,
};

/// The column of the result that is true for the rows to delete.
const DELETES: &str = "_lancewright_deletes";
/// A column that the source gets, so that a row without a source row has a null there.
const IN_SOURCE: &str = "_lancewright_in_source";

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Both,
    OnlySource,
    OnlyTarget,
}

/// What a clause does. Values come with the index of their column.
enum Action {
    Insert(Vec<(usize, Expr)>),
    Update(Vec<(usize, Expr)>),
    Delete,
    Nothing,
}

struct Clause {
    side: Side,
    condition: Option<Expr>,
    action: Action,
}

/// A table or a query in `FROM`, and the name by which clauses refer to it.
struct Named {
    factor: TableFactor,
    alias: Ident,
}

impl Planner {
    pub(super) async fn merge(&self, merge: Merge) -> PlanResult<(Command, LogicalPlan)> {
        reject_clauses([
            (merge.output.is_some(), "RETURNING"),
            (merge.clauses.is_empty(), "A MERGE without WHEN"),
        ])?;
        let mut target = TableWithJoins { relation: merge.table, joins: Vec::new() };
        let (table, alias) = self.take_target(&mut target).await?;
        let source = match &merge.source {
            TableFactor::Table { alias: Some(given), .. }
            | TableFactor::Derived { alias: Some(given), .. } => given.name.clone(),
            TableFactor::Table { name, args: None, .. } if let Ok(name) = name_of(name) => {
                Ident { quote_style: name.is_exact.then_some('"'), ..Ident::new(name.name) }
            }
            other => {
                return Err(Failure::invalid("The source of a MERGE needs a name.")
                    .with_remedy("add one with AS")
                    .at(other.span()));
            }
        };
        let clauses =
            merge.clauses.into_iter().map(|clause| clause_of(clause, &table, &source, &alias));
        let clauses = clauses.collect::<PlanResult<_>>()?;
        let (source, target) = (
            Named { factor: merge.source, alias: source },
            Named { factor: target.relation, alias },
        );
        self.joined(table, source, target, *merge.on, clauses).await
    }

    /// `columns` are those that `rows` fills.
    pub(super) async fn insert_on_conflict(
        &self,
        table: TableInfo,
        alias: Ident,
        mut rows: Box<Query>,
        columns: &[Field],
        OnConflict { conflict_target, action }: OnConflict,
    ) -> PlanResult<(Command, LogicalPlan)> {
        check_is_primary_key(&table, conflict_target)?;
        let OnConflictAction::DoUpdate(update) = action else {
            return Ok((
                Command::InsertNew { table: table.id },
                self.query_as_columns(rows, columns).await?,
            ));
        };
        // `excluded` has every column of the table, in its type.
        convert_values(&mut rows, columns)?;
        let names = columns.iter().map(|column| quoted(column.name())).collect();
        let all = (0..table.fields.len()).map(|index| {
            let column = column_at(&table, index);
            let is_given = columns.iter().any(|given| given.name() == column.name());
            let value = if is_given {
                Expr::Identifier(quoted(column.name()))
            } else {
                Expr::value(Value::Null)
            };
            SelectItem::ExprWithAlias {
                expr: converted(value, &column),
                alias: quoted(column.name()),
            }
        });
        let excluded = quoted("excluded");
        let source = Named {
            factor: derived(
                select(all.collect(), derived(rows, quoted("given"), names)?)?,
                excluded.clone(),
                Vec::new(),
            )?,
            alias: excluded.clone(),
        };

        let mut target = from_of(selecting_from(vec![quoted(TARGET)].into(), Vec::new())?)?;
        if let TableFactor::Table { alias: given, .. } = &mut target {
            alias_unless_given(given, &alias.value);
        }
        let is_equal = |name: &String| {
            binary(column(&alias, name), BinaryOperator::Eq, column(&excluded, name))
        };
        let on = table
            .key
            .iter()
            .map(is_equal)
            .reduce(|all, next| binary(all, BinaryOperator::And, next));
        let set = assignments_of(&table, update.assignments)?
            .into_iter()
            .map(|(index, value)| (index, qualified(value, &alias)));
        let clauses = vec![
            Clause {
                side: Side::Both,
                condition: update.selection.map(|condition| qualified(condition, &alias)),
                action: Action::Update(set.collect()),
            },
            Clause {
                side: Side::OnlySource,
                condition: None,
                action: Action::Insert(every_column(&table, &excluded)),
            },
        ];
        self.joined(
            table,
            source,
            Named { factor: target, alias },
            on.unwrap_or(Expr::value(Value::Boolean(false))),
            clauses,
        )
        .await
    }

    /// If the clauses only update, the rows are those of an `UPDATE`. Otherwise each has all of the table's
    /// columns, [`DELETES`], and the address of the stored row unless it is inserted.
    async fn joined(
        &self,
        table: TableInfo,
        mut source: Named,
        target: Named,
        on: Expr,
        clauses: Vec<Clause>,
    ) -> PlanResult<(Command, LogicalPlan)> {
        let has = |side| clauses.iter().any(|clause| clause.side == side);
        let join_operator = match (has(Side::OnlySource), has(Side::OnlyTarget)) {
            (false, false) => JoinOperator::Inner,
            (true, false) => JoinOperator::LeftOuter,
            (false, true) => JoinOperator::RightOuter,
            (true, true) => JoinOperator::FullOuter,
        }(JoinConstraint::On(on));
        let mut in_source = None;
        if has(Side::OnlyTarget) {
            let mark = SelectItem::ExprWithAlias {
                expr: Expr::value(Value::Boolean(true)),
                alias: quoted(IN_SOURCE),
            };
            source.factor = derived(
                select(vec![SelectItem::Wildcard(Default::default()), mark], source.factor)?,
                source.alias.clone(),
                Vec::new(),
            )?;
            in_source = Some(Box::new(column(&source.alias, IN_SOURCE)));
        }
        let address = Box::new(column(&target.alias, ADDRESS));
        let tests: Vec<_> = clauses
            .iter()
            .map(|Clause { side, condition, .. }| {
                let sides = match (side, in_source.clone()) {
                    (Side::OnlySource, _) => Expr::IsNull(address.clone()),
                    (Side::OnlyTarget, Some(mark)) => Expr::IsNull(mark),
                    (_, Some(mark)) => binary(
                        Expr::IsNotNull(address.clone()),
                        BinaryOperator::And,
                        Expr::IsNotNull(mark),
                    ),
                    (_, None) => Expr::IsNotNull(address.clone()),
                };
                // `CASE` evaluates a condition only for the rows that it is about, which `AND` does not promise.
                condition.clone().map_or(sides.clone(), |condition| {
                    case(vec![CaseWhen { condition: sides, result: condition }])
                })
            })
            .collect();
        let by_clause = |value: &dyn Fn(&Action) -> Expr| {
            case(
                tests
                    .iter()
                    .zip(&clauses)
                    .map(|(test, clause)| CaseWhen {
                        condition: test.clone(),
                        result: value(&clause.action),
                    })
                    .collect(),
            )
        };
        let flag = |is_set: fn(&Action) -> bool| {
            by_clause(&|action| Expr::value(Value::Boolean(is_set(action))))
        };

        let only_updates = clauses
            .iter()
            .all(|clause| matches!(clause.action, Action::Update(_) | Action::Nothing));
        let is_assigned = |index: &usize| {
            clauses.iter().any(|clause| matches!(&clause.action, Action::Update(set) if value_at(set, *index).is_some()))
        };
        let only_updates = only_updates && (0..table.fields.len()).any(|index| is_assigned(&index));
        let indexes = (0..table.fields.len()).filter(|index| !only_updates || is_assigned(index));
        let (mut columns, mut items) = (Vec::new(), Vec::new());
        for index in indexes {
            let field = column_at(&table, index);
            let stored = || column(&target.alias, field.name());
            let expr = by_clause(&|action| match action {
                Action::Insert(values) => {
                    converted(value_at(values, index).unwrap_or(Expr::value(Value::Null)), &field)
                }
                Action::Update(values) => {
                    value_at(values, index).map_or_else(stored, |value| converted(value, &field))
                }
                Action::Delete | Action::Nothing => stored(),
            });
            items.push(SelectItem::ExprWithAlias { expr, alias: quoted(field.name()) });
            columns.push(field);
        }
        if !only_updates {
            items.push(SelectItem::ExprWithAlias {
                expr: flag(|action| matches!(action, Action::Delete)),
                alias: quoted(DELETES),
            });
        }
        let from = TableWithJoins {
            relation: source.factor,
            joins: vec![Join { relation: target.factor, global: false, join_operator }],
        };
        let query = selecting(
            items,
            &target.alias,
            vec![from],
            Some(flag(|action| !matches!(action, Action::Nothing))),
        )?;
        let (command, query) = match only_updates {
            true => (Command::Update { table: table.id }, by_address(query, columns.len())?),
            false => (Command::Merge { table: table.id }, query),
        };
        let rows = self.plan(query, Scope { target: Some(table), ..scope_of(&columns) }).await?;
        check_conditions_are_stable(&rows)?;
        Ok((command, rows))
    }
}

fn clause_of(
    clause: MergeClause,
    table: &TableInfo,
    source: &Ident,
    target: &Ident,
) -> PlanResult<Clause> {
    let side = match clause.clause_kind {
        MergeClauseKind::Matched => Side::Both,
        MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => Side::OnlySource,
        MergeClauseKind::NotMatchedBySource => Side::OnlyTarget,
    };
    // A clause that has only one side's row sees only that side's columns.
    let scoped = |value: Expr| match side {
        Side::Both => value,
        Side::OnlySource => qualified(value, source),
        Side::OnlyTarget => qualified(value, target),
    };
    let all_scoped = |values: Vec<(usize, Expr)>| {
        values.into_iter().map(|(index, value)| (index, scoped(value))).collect()
    };
    let action = match clause.action {
        MergeAction::Insert(insert) => {
            reject_clauses([(
                insert.insert_predicate.is_some(),
                "WHERE after the INSERT of a MERGE",
            )])?;
            Action::Insert(match insert.kind {
                MergeInsertKind::Values(mut values) if values.rows.len() == 1 => {
                    let (indexes, row) =
                        (inserted_indexes(table, &insert.columns)?, values.rows.remove(0).content);
                    check_width(row.len(), indexes.len())?;
                    all_scoped(indexes.into_iter().zip(row).collect())
                }
                MergeInsertKind::Wildcard if insert.columns.is_empty() => {
                    every_column(table, source)
                }
                _ => {
                    return Err(Failure::unsupported("This INSERT in a MERGE")
                        .with_remedy("give one row of VALUES"));
                }
            })
        }
        MergeAction::Update(update) => {
            let has_where = update.update_predicate.is_some() || update.delete_predicate.is_some();
            reject_clauses([(has_where, "WHERE after the UPDATE of a MERGE")])?;
            Action::Update(match update.kind {
                MergeUpdateKind::Set(assignments) => {
                    all_scoped(assignments_of(table, assignments)?)
                }
                MergeUpdateKind::Wildcard if side == Side::Both => every_column(table, source),
                MergeUpdateKind::Wildcard => {
                    return Err(Failure::invalid("UPDATE SET * needs a source row."));
                }
            })
        }
        MergeAction::Delete { .. } => Action::Delete,
        MergeAction::DoNothing { .. } => Action::Nothing,
    };
    Ok(Clause { side, condition: clause.predicate.map(scoped), action })
}

fn check_is_primary_key(table: &TableInfo, target: Option<ConflictTarget>) -> PlanResult<()> {
    let names = || table.fields.iter().map(|field| &field.name);
    let is_key = match target {
        None => true,
        Some(ConflictTarget::Columns(given)) => {
            let given =
                given.iter().map(|name| Ok(&table.fields[find_column(name, names())?].name));
            let given = given.collect::<PlanResult<Vec<_>>>()?;
            given.len() == table.key.len() && table.key.iter().all(|name| given.contains(&name))
        }
        Some(ConflictTarget::OnConstraint(_)) => {
            return Err(Failure::unsupported("ON CONSTRAINT").with_remedy("name the columns"));
        }
    };
    let problem = match &table.key[..] {
        [] => format!("ON CONFLICT needs a PRIMARY KEY, and {:?} has none.", table.label),
        _ if is_key => return Ok(()),
        key => format!("ON CONFLICT can only name the PRIMARY KEY, which is {key:?}."),
    };
    Err(Failure::invalid(problem).with_remedy("use MERGE INTO to match rows by other columns"))
}

/// The conditions of the clauses are evaluated once for each column, so they must give the same result each time.
fn check_conditions_are_stable(mut rows: &LogicalPlan) -> PlanResult<()> {
    while let (LogicalPlan::Sort(_) | LogicalPlan::Projection(_), [input]) =
        (rows, &rows.inputs()[..])
    {
        rows = input;
    }
    let is_volatile =
        |node: &LogicalPlan| Ok(node.expressions().iter().any(|expr| expr.is_volatile()));
    let LogicalPlan::Filter(filter) = rows else { return Ok(()) };
    let in_subquery = filter.predicate.exists(|expr| match expr {
        datafusion::logical_expr::Expr::ScalarSubquery(inner) => inner.subquery.exists(is_volatile),
        _ => Ok(false),
    })?;
    if !in_subquery && !filter.predicate.is_volatile() {
        return Ok(());
    }
    let problem =
        "The condition of a WHEN calls a function whose result may change from call to call.";
    Err(Failure::new(Code::Unsupported, problem)
        .with_remedy("compute it as a column of the source"))
}

/// Each column of the table, with the source's column of that name as its value.
fn every_column(table: &TableInfo, source: &Ident) -> Vec<(usize, Expr)> {
    table.fields.iter().map(|field| column(source, &field.name)).enumerate().collect()
}

fn value_at(values: &[(usize, Expr)], index: usize) -> Option<Expr> {
    values.iter().find(|(own, _)| *own == index).map(|(_, value)| value.clone())
}

/// Makes the bare column names in `value` those of `alias`. With a subquery they stay as they are, because
/// some may be its own.
fn qualified(mut value: Expr, alias: &Ident) -> Expr {
    let has_scope = |expr: &Expr| match expr {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } | Expr::Lambda(_) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    if visit_expressions(&value, has_scope).is_continue() {
        let _ = visit_expressions_mut(&mut value, |expr| {
            if let Expr::Identifier(name) = expr
                && (name.quote_style.is_some() || !name.value.eq_ignore_ascii_case("default"))
            {
                *expr = Expr::CompoundIdentifier(vec![alias.clone(), name.clone()]);
            }
            ControlFlow::<()>::Continue(())
        });
    }
    value
}

fn column(alias: &Ident, name: &str) -> Expr {
    Expr::CompoundIdentifier(vec![alias.clone(), quoted(name)])
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn case(conditions: Vec<CaseWhen>) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions,
        else_result: None,
    }
}

/// Builds `SELECT items FROM relation`.
fn select(items: Vec<SelectItem>, relation: TableFactor) -> PlanResult<Box<Query>> {
    let mut query = template("SELECT 1")?;
    if let SetExpr::Select(select) = &mut *query.body {
        (select.projection, select.from) =
            (items, vec![TableWithJoins { relation, joins: Vec::new() }]);
    }
    Ok(query)
}

/// Builds `(query) AS name (columns)`.
fn derived(query: Box<Query>, name: Ident, columns: Vec<Ident>) -> PlanResult<TableFactor> {
    let mut factor = from_of(template("SELECT 1 FROM (SELECT 1) AS t")?)?;
    if let TableFactor::Derived { subquery, alias: Some(alias), .. } = &mut factor {
        let columns = columns.into_iter().map(|name| TableAliasColumnDef { name, data_type: None });
        (*subquery, alias.name, alias.columns) = (query, name, columns.collect());
    }
    Ok(factor)
}

/// The first table in the `FROM` of a template.
fn from_of(query: Box<Query>) -> PlanResult<TableFactor> {
    match *query.body {
        SetExpr::Select(mut select) => Ok(select.from.remove(0).relation),
        _ => Err(Failure::new(Code::Internal, "A template is no SELECT.")),
    }
}
