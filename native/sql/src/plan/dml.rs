//! Plans `INSERT`, `COPY … FROM`, `UPDATE`, `DELETE` and `TRUNCATE` as queries, whose rows the host then writes or deletes.

use std::{ops::ControlFlow, sync::Arc};

use datafusion::{
    arrow::datatypes::Field,
    datasource::provider_as_source,
    logical_expr::{self, LogicalPlan, LogicalPlanBuilder},
    sql::sqlparser::ast::{
        Assignment, AssignmentTarget, Delete, Expr, FromTable, Ident, Insert, ObjectName, OnInsert,
        Query, SelectItem, SetExpr, Spanned, Statement, TableFactor, TableObject, TableWithJoins,
        Truncate, Update, UpdateTableFromKind, Value, visit_expressions,
    },
};
use lancewright_base::Code;

use super::{
    Command, Planner, Scope,
    commands::{reject_clauses, selecting_from},
    expressions::{as_text, call, take},
    identifier_case::find_column,
    table_refs::{TARGET, alias_unless_given, name_of, quoted},
    template,
};
use crate::{
    columns::{ADDRESS, column_of},
    failure::{Failure, PlanResult},
    functions::{assignment_cast, is_leaf},
    host::{Files, Purpose, Request, TableInfo},
    syntax::{Copy, CopySource},
    table::HostTable,
};

impl Planner {
    pub(super) async fn insert(&self, insert: Insert) -> PlanResult<(Command, LogicalPlan)> {
        if insert.or.is_some()
            || insert.ignore
            || insert.replace_into
            || matches!(insert.on, Some(OnInsert::DuplicateKeyUpdate(_)))
        {
            return Err(Failure::unsupported("This way of resolving conflicts")
                .with_remedy("use INSERT ... ON CONFLICT"));
        }
        reject_clauses([
            (insert.returning.is_some() || insert.output.is_some(), "RETURNING"),
            (insert.partitioned.is_some(), "PARTITION"),
            (insert.overwrite && insert.on.is_some(), "ON CONFLICT in an INSERT OVERWRITE"),
            (insert.settings.is_some() || insert.format_clause.is_some(), "SETTINGS or FORMAT"),
        ])?;
        let (TableObject::TableName(name), Some(source)) = (&insert.table, insert.source) else {
            return Err(Failure::unsupported("An INSERT without a table and VALUES or a query"));
        };
        let table = self.target(name).await?;
        let indexes = inserted_indexes(&table, &insert.columns)?;
        let columns: Vec<_> = indexes.into_iter().map(|index| column_at(&table, index)).collect();
        if let Some(OnInsert::OnConflict(on_conflict)) = insert.on {
            let alias = insert.table_alias.map_or(name_of(name)?.name, |given| given.alias.value);
            return self
                .insert_on_conflict(table, quoted(&alias), source, &columns, on_conflict)
                .await;
        }
        let rows = self.query_as_columns(source, &columns).await?;
        Ok((Command::Insert { table: table.id, overwrite: insert.overwrite }, rows))
    }

    /// Plans `COPY … FROM` as an `INSERT` of the files' rows, which are read as the table's types.
    pub(super) async fn copy_from(&self, copy: Copy) -> PlanResult<(Command, LogicalPlan)> {
        reject_clauses([(!copy.partition_by.is_empty(), "PARTITION_BY in COPY ... FROM")])?;
        let CopySource::Table(name, names) = copy.source else {
            return Err(Failure::invalid("COPY ... FROM fills a table, not a query."));
        };
        let table = self.target(&name).await?;
        let names: Vec<_> = names.into_iter().map(|name| vec![name].into()).collect();
        let columns =
            inserted_indexes(&table, &names)?.into_iter().map(|index| table.fields[index].clone());
        let files = Files {
            locations: vec![copy.location],
            format: None,
            options: copy.options,
            columns: columns.collect(),
        };
        let host = &self.0.host;
        let source = host.ask(Request::Open { files: &files, purpose: Purpose::Read }).await?;
        let source = provider_as_source(Arc::new(HostTable::new(host.clone(), source, false)));
        let rows = LogicalPlanBuilder::scan("files", source, None)?.build()?;
        Ok((Command::Insert { table: table.id, overwrite: false }, rows))
    }

    /// Plans `TRUNCATE` as a `DELETE` of every row.
    pub(super) async fn truncate(&self, truncate: Truncate) -> PlanResult<(Command, LogicalPlan)> {
        let Truncate { mut table_names, partitions, if_exists, cascade, on_cluster, .. } = truncate;
        reject_clauses([
            (table_names.len() != 1, "Truncating several tables at once"),
            (partitions.is_some(), "PARTITION"),
            (if_exists || cascade.is_some() || on_cluster.is_some(), "An option of TRUNCATE"),
        ])?;
        let SetExpr::Select(select) = *selecting_from(table_names.remove(0).name, Vec::new())?.body
        else {
            return Err(Failure::unsupported("This kind of TRUNCATE"));
        };
        self.delete_from(select.from, None).await
    }

    /// Plans `source`, with its columns renamed and converted to `columns`.
    pub(super) async fn query_as_columns(
        &self,
        mut source: Box<Query>,
        columns: &[Field],
    ) -> PlanResult<LogicalPlan> {
        convert_values(&mut source, columns)?;
        let rows = self.named_query(source, scope_of(columns)).await?;
        check_width(rows.schema().fields().len(), columns.len())?;
        let items = rows.schema().iter().zip(columns).map(|(given, column)| {
            let value = logical_expr::Expr::Column(given.into());
            // The corrections may yet change the type of a number or a time.
            let ty = column.data_type();
            let is_converted = is_leaf(ty) && (given.1.data_type() != ty || ty.is_primitive());
            if is_converted { assignment_cast(column).call(vec![value]) } else { value }
                .alias(column.name())
        });
        let items: Vec<_> = items.collect();
        Ok(LogicalPlanBuilder::from(rows).project(items)?.build()?)
    }

    /// Plans a `DELETE` as a query for the addresses of the rows to delete.
    pub(super) async fn delete(&self, delete: Delete) -> PlanResult<(Command, LogicalPlan)> {
        let (FromTable::WithFromKeyword(mut from) | FromTable::WithoutKeyword(mut from)) =
            delete.from;
        reject_clauses([
            (from.len() != 1 || !delete.tables.is_empty(), "A DELETE from several tables"),
            (delete.returning.is_some() || delete.output.is_some(), "RETURNING"),
            (
                !delete.order_by.is_empty() || delete.limit.is_some(),
                "ORDER BY or LIMIT in a DELETE",
            ),
        ])?;
        from.extend(delete.using.into_iter().flatten());
        self.delete_from(from, delete.selection).await
    }

    /// Plans the deletion of the rows of the first table in `from` that meet `condition`.
    async fn delete_from(
        &self,
        mut from: Vec<TableWithJoins>,
        condition: Option<Expr>,
    ) -> PlanResult<(Command, LogicalPlan)> {
        let (table, alias) = self.take_target(&mut from[0]).await?;
        let query = selecting(Vec::new(), &alias, from, condition)?;
        let command = Command::Delete { table: table.id };
        Ok((
            command,
            self.plan(query, Scope { target: Some(table), ..Scope::of(Purpose::Read) }).await?,
        ))
    }

    /// Plans an `UPDATE` as a query for the new values of the assigned columns, in the order of
    /// their rows' addresses.
    pub(super) async fn update(&self, mut update: Update) -> PlanResult<(Command, LogicalPlan)> {
        reject_clauses([
            (update.returning.is_some() || update.output.is_some(), "RETURNING"),
            (
                !update.order_by.is_empty() || update.limit.is_some(),
                "ORDER BY or LIMIT in an UPDATE",
            ),
            (update.or.is_some(), "An UPDATE that resolves conflicts"),
        ])?;
        let (table, alias) = self.take_target(&mut update.table).await?;
        let (indexes, values): (Vec<_>, Vec<_>) =
            assignments_of(&table, update.assignments)?.into_iter().unzip();
        let columns: Vec<_> = indexes.into_iter().map(|index| column_at(&table, index)).collect();
        let items =
            values.into_iter().zip(&columns).map(|(value, column)| SelectItem::ExprWithAlias {
                expr: converted(value, column),
                alias: quoted(column.name()),
            });

        let others = update.from.map(
            |(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from))| from,
        );
        let from = [update.table].into_iter().chain(others.into_iter().flatten()).collect();
        let query = selecting(items.collect(), &alias, from, update.selection)?;
        let command = Command::Update { table: table.id };
        let scope = Scope { target: Some(table), ..scope_of(&columns) };
        Ok((command, self.plan(by_address(query, columns.len())?, scope).await?))
    }

    /// Looks up the table that a statement changes, and renames it to `TARGET` in `from`. Returns the
    /// table and its alias.
    pub(super) async fn take_target(
        &self,
        from: &mut TableWithJoins,
    ) -> PlanResult<(TableInfo, Ident)> {
        let (TableFactor::Table { name, alias, args: None, .. }, []) =
            (&mut from.relation, &from.joins[..])
        else {
            return Err(Failure::invalid("Only the latest version of one table can be changed.")
                .with_remedy("name others after FROM or USING"));
        };
        let table = self.dataset_to_change(name).await?;
        alias_unless_given(alias, &name_of(name)?.name);
        *name = vec![quoted(TARGET)].into();
        Ok((table, quoted(alias.as_ref().map_or("", |alias| &alias.name.value))))
    }

    pub(super) async fn dataset_to_change(&self, name: &ObjectName) -> PlanResult<TableInfo> {
        let table = self.target(name).await?;
        if table.size.is_none() {
            let message =
                format!("Only INSERT can write to {:?}, since it is no Lance table.", table.label);
            return Err(Failure::new(Code::Unsupported, message).at(name.span()));
        }
        Ok(table)
    }
}

pub(super) fn check_width(values: usize, columns: usize) -> PlanResult<()> {
    match values == columns {
        true => Ok(()),
        false => Err(Failure::new(
            Code::SchemaMismatch,
            format!("There are {values} values for {columns} columns."),
        )),
    }
}

/// If `source` is `VALUES`, converts each value to its column's type. Coercing a column of them to a
/// common type might round some.
pub(super) fn convert_values(source: &mut Query, columns: &[Field]) -> PlanResult<()> {
    if let SetExpr::Values(values) = &mut *source.body {
        let is_subquery = |expr: &Expr| {
            if matches!(expr, Expr::Subquery(_)) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        reject_clauses([(
            visit_expressions(&*values, is_subquery).is_break(),
            "A subquery in VALUES, unlike one in SELECT,",
        )])?;
        for row in &mut values.rows {
            check_width(row.content.len(), columns.len())
                .map_err(|failure| failure.at(row.opening_token.0.span))?;
            row.content
                .iter_mut()
                .zip(columns)
                .for_each(|(value, column)| *value = converted(take(value), column));
        }
    }
    Ok(())
}

/// The index of the column that each assignment of a `SET` names, and its value.
pub(super) fn assignments_of(
    table: &TableInfo,
    assignments: Vec<Assignment>,
) -> PlanResult<Vec<(usize, Expr)>> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for assignment in assignments {
        match (assignment.target, assignment.value) {
            (AssignmentTarget::ColumnName(name), value) => (names.push(name), values.push(value)),
            (AssignmentTarget::Tuple(all), Expr::Tuple(each)) if all.len() == each.len() => {
                (names.extend(all), values.extend(each))
            }
            (_, value) => {
                return Err(
                    Failure::invalid("Give each column a value of its own.").at(value.span())
                );
            }
        };
    }
    Ok(indexes_of(table, &names)?.into_iter().zip(values).collect())
}

/// Sorts the rows of [`selecting`] by their addresses, which follow `items` other columns.
pub(super) fn by_address(mut query: Statement, items: usize) -> PlanResult<Statement> {
    if let Statement::Query(query) = &mut query {
        query.order_by = template(&format!("SELECT 1 ORDER BY {}", items + 1))?.order_by;
    }
    Ok(query)
}

pub(super) fn column_at(table: &TableInfo, index: usize) -> Field {
    column_of(&table.fields[index].name, &table.fields[index].ty)
}

pub(super) fn scope_of(columns: &[Field]) -> Scope {
    Scope { functions: columns.iter().map(assignment_cast).collect(), ..Scope::of(Purpose::Read) }
}

/// The columns that an insert fills: those of `names`, or all if there are no names.
pub(super) fn inserted_indexes(table: &TableInfo, names: &[ObjectName]) -> PlanResult<Vec<usize>> {
    if names.is_empty() { Ok((0..table.fields.len()).collect()) } else { indexes_of(table, names) }
}

fn indexes_of(table: &TableInfo, names: &[ObjectName]) -> PlanResult<Vec<usize>> {
    let mut indexes = Vec::new();
    for name in names {
        let Some(column) = name.0[0].as_ident().filter(|_| name.0.len() == 1) else {
            return Err(Failure::invalid("Name a whole column, without its table.").at(name.span()));
        };
        let index = find_column(column, table.fields.iter().map(|field| &field.name))?;
        if indexes.contains(&index) {
            return Err(Failure::invalid(format!("Column {:?} is named twice.", column.value))
                .at(column.span));
        }
        indexes.push(index);
    }
    Ok(indexes)
}

/// Wraps `value` in the assignment cast for `column`. `DEFAULT` becomes null, which is every
/// column's default.
pub(super) fn converted(mut value: Expr, column: &Field) -> Expr {
    if matches!(&value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
    {
        value = Expr::value(Value::Null);
    }
    if column.data_type().is_decimal() || column.data_type().is_integer() {
        as_text(&mut value);
    }
    if is_leaf(column.data_type()) {
        call(assignment_cast(column).name(), vec![value])
    } else {
        value
    }
}

/// Builds `SELECT items, alias._rowaddr FROM from WHERE condition`.
pub(super) fn selecting(
    mut items: Vec<SelectItem>,
    alias: &Ident,
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
) -> PlanResult<Statement> {
    items.push(SelectItem::UnnamedExpr(Expr::CompoundIdentifier(vec![
        alias.clone(),
        quoted(ADDRESS),
    ])));
    let mut query = template("SELECT 1")?;
    if let SetExpr::Select(select) = &mut *query.body {
        (select.projection, select.from, select.selection) = (items, from, condition);
    }
    Ok(Statement::Query(query))
}
