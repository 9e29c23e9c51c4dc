//! `CREATE TABLE`, `CREATE EXTERNAL TABLE` and `CREATE VIEW`.

use datafusion::{
    logical_expr::LogicalPlan,
    sql::{
        parser::CreateExternalTable,
        sqlparser::ast::{
            ColumnDef, ColumnOption, CreateTable, CreateTableOptions, CreateView, Expr, Ident,
            Statement, TableConstraint, Value, helpers::stmt_create_table::CreateTableBuilder,
        },
    },
};
use lancewright_base::types::{Field, Type};

use super::{
    Command, Planner, Scope,
    commands::{IfExists, reject_clauses},
    identifier_case::find_column,
    table_refs::{name_of, quoted},
    tables::label,
};
use crate::{
    columns::{column_of, nullable_type},
    corrections::optimise,
    failure::{Failure, PlanResult},
    host::Purpose,
    syntax::{NO_FORMAT, Setting},
};

impl Planner {
    pub(super) async fn create_table(
        &self,
        create: CreateTable,
    ) -> PlanResult<(Command, Option<LogicalPlan>)> {
        // The statement is rebuilt from only its supported clauses. If the two differ, it has an
        // unsupported one.
        let known = CreateTableBuilder::new(create.name.clone())
            .or_replace(create.or_replace)
            .if_not_exists(create.if_not_exists)
            .columns(create.columns.clone())
            .constraints(create.constraints.clone());
        let (query, bare) = (create.query, CreateTable { query: None, ..create });
        reject_clauses([
            (bare.temporary, "A TEMPORARY table"),
            (
                known.build().to_string() != bare.to_string(),
                "A CREATE TABLE with more than columns, a PRIMARY KEY and a query",
            ),
        ])?;
        let (name, if_exists) =
            (name_of(&bare.name)?, IfExists::of(bare.if_not_exists, bare.or_replace)?);
        if bare.columns.is_empty() {
            let query = query
                .ok_or_else(|| Failure::invalid("A table needs columns, or AS and a query."))?;
            let rows = self.named_query(query, Scope::of(Purpose::Read)).await?;
            return Ok((
                Command::CreateTable { name, if_exists, columns: None, key: Vec::new() },
                Some(rows),
            ));
        }

        let is_key = |column: &&ColumnDef| {
            column.options.iter().any(|given| matches!(given.option, ColumnOption::PrimaryKey(_)))
        };
        let mut key: Vec<_> =
            bare.columns.iter().filter(is_key).map(|column| column.name.clone()).collect();
        reject_clauses([(key.len() + bare.constraints.len() > 1, "More than one constraint")])?;
        for constraint in &bare.constraints {
            let TableConstraint::PrimaryKey(constraint) = constraint else {
                return Err(Failure::unsupported("A constraint other than PRIMARY KEY"));
            };
            for part in &constraint.columns {
                let Expr::Identifier(column) = &part.column.expr else {
                    return Err(Failure::unsupported("An expression in a PRIMARY KEY"));
                };
                key.push(column.clone());
            }
        }
        let columns = self.declared(bare.columns).await?;
        let key = names_among(&key, &columns)?;
        let typed: Vec<_> =
            columns.iter().map(|column| column_of(&column.name, &column.ty)).collect();
        let rows = match query {
            Some(query) => Some(self.query_as_columns(query, &typed).await?),
            None => None,
        };
        Ok((Command::CreateTable { name, if_exists, columns: Some(columns), key }, rows))
    }

    pub(super) async fn create_external_table(
        &self,
        create: CreateExternalTable,
    ) -> PlanResult<Command> {
        reject_clauses([
            (create.unbounded, "UNBOUNDED"),
            (create.locations.len() > 1, "More than one LOCATION"),
            (!create.constraints.is_empty(), "A constraint on an external table"),
        ])?;
        let unquoted = |name: String| {
            name.strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
                .map_or(name.clone(), |inner| inner.replace("\"\"", "\""))
        };
        let setting = |(key, value): (String, Value)| match value {
            Value::Number(digits, _) => Setting(key, Some(digits)),
            other => Setting(key, other.into_string()),
        };
        Ok(Command::CreateExternalTable {
            name: name_of(&create.name)?,
            if_exists: IfExists::of(create.if_not_exists, create.or_replace)?,
            columns: self.declared(create.columns).await?,
            format: Some(create.file_type).filter(|format| format != NO_FORMAT),
            location: create.locations.concat(),
            partition_by: create.table_partition_cols.into_iter().map(unquoted).collect(),
            options: create.options.into_iter().map(setting).collect(),
        })
    }

    /// Plans `CREATE VIEW`. The view is checked by planning the exact text that will be saved.
    pub(super) async fn create_view(
        &self,
        create: CreateView,
        definition: Option<String>,
    ) -> PlanResult<Command> {
        reject_clauses([
            (create.materialized, "A MATERIALIZED view"),
            (
                create.options != CreateTableOptions::None
                    || create.to.is_some()
                    || create.or_alter,
                "An option of a view",
            ),
            (definition.is_none(), "A value as a parameter of a view"),
        ])?;
        let (name, sql) = (name_of(&create.name)?, definition.unwrap_or_default());
        let columns: Vec<_> = create.columns.into_iter().map(|column| column.name.value).collect();
        let scope = Scope {
            views: vec![label(&name)],
            ..Scope::of(if create.temporary { Purpose::Read } else { Purpose::Saving })
        };
        // The parsed query is planned first, because its errors have positions in the user's
        // statement.
        self.named_query(create.query, scope.clone()).await?;
        optimise(self.view(&sql, &columns, scope).await?, &self.0.state)?;
        let if_exists = IfExists::of(create.if_not_exists, create.or_replace)?;
        Ok(Command::CreateView { name, if_exists, sql, columns, is_temporary: create.temporary })
    }

    pub(super) async fn declared(&self, columns: Vec<ColumnDef>) -> PlanResult<Vec<Field>> {
        let mut fields = Vec::new();
        for ColumnDef { name, data_type, options } in columns {
            let mut nullable = true;
            for given in options {
                match given.option {
                    ColumnOption::Null => {}
                    ColumnOption::NotNull | ColumnOption::PrimaryKey(_) => nullable = false,
                    other => {
                        return Err(
                            Failure::unsupported(&format!("{other}, on a column,")).at(name.span)
                        );
                    }
                }
            }
            let bare = ColumnDef { name: name.clone(), data_type, options: Vec::new() };
            let table = Statement::CreateTable(
                CreateTableBuilder::new(vec![quoted("t")].into()).columns(vec![bare]).build(),
            );
            let planned = self.0.state.statement_to_plan(super::df_statement(table)).await;
            let planned = planned.map_err(|error| Box::<Failure>::from(error).at(name.span))?;
            let field = Field::from_arrow(planned.schema().field(0));
            let field = field
                .map_err(|ty| Failure::unsupported(&format!("A column of {ty}")).at(name.span))?;
            fields.push(Field::new(name.value, Type { nullable, ..nullable_type(&field.ty) }));
        }
        Ok(fields)
    }
}

fn names_among(names: &[Ident], columns: &[Field]) -> PlanResult<Vec<String>> {
    let name_of = |name| {
        Ok(columns[find_column(name, columns.iter().map(|column| &column.name))?].name.clone())
    };
    names.iter().map(name_of).collect()
}
