//! What each kind of statement asks of the host. `lib/sql/commands.ts` carries it out.

use datafusion::{
    logical_expr::{ExplainFormat, LogicalPlan},
    sql::{
        parser::{self, ExplainStatement},
        sqlparser::ast::{
            AnalyzeFormat, AnalyzeFormatKind, DescribeAlias, Expr, Ident, ObjectName, ObjectType,
            Query, SchemaName, SelectItem, SetExpr, ShowStatementIn, ShowStatementOptions, Spanned,
            Statement, TableFactor,
        },
    },
};
use lancewright_base::{
    Code,
    types::{Field, Type},
};
use serde::Serialize;

use super::{Planner, Scope, identifier_case::find_column, table_refs::name_of, template};
use crate::{
    catalog::namespace_of,
    corrections::correct,
    failure::{Failure, PlanResult},
    host::{Name, Purpose},
    syntax::{self, Copy, CopySource, Parsed, Setting},
};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Command {
    Query,
    /// Its rows are never read. The host lists their columns.
    Describe {
        /// Whether each column can hold a null, which the fields of a result do not say.
        nullable: Vec<bool>,
        /// Whether a table or a view is described, and not a query.
        is_table: bool,
    },
    Insert {
        table: u32,
        overwrite: bool,
    },
    Delete {
        table: u32,
    },
    /// Inserts the rows whose primary key the table lacks.
    InsertNew {
        table: u32,
    },
    /// Its rows have new values for some columns, and come in the order of their addresses.
    Update {
        table: u32,
    },
    /// Its rows are whole. Each also says whether it is a delete, and has an address unless it is new.
    Merge {
        table: u32,
    },
    AlterTable {
        table: u32,
        change: Alteration,
    },
    CreateIndex {
        table: u32,
        name: Option<String>,
        column: Vec<String>,
        /// What follows `USING`.
        method: Option<String>,
        options: Vec<Setting>,
        may_exist: bool,
    },
    DropIndex {
        table: u32,
        name: String,
        may_be_missing: bool,
    },
    Copy {
        location: String,
        partition_by: Vec<String>,
        options: Vec<Setting>,
        is_duck_db: bool,
    },
    /// Creates a table. Without `columns`, it takes the columns of the query's result.
    CreateTable {
        name: Name,
        if_exists: IfExists,
        columns: Option<Vec<Field>>,
        key: Vec<String>,
    },
    CreateExternalTable {
        name: Name,
        if_exists: IfExists,
        columns: Vec<Field>,
        format: Option<String>,
        location: String,
        partition_by: Vec<String>,
        options: Vec<Setting>,
    },
    CreateView {
        name: Name,
        if_exists: IfExists,
        sql: String,
        columns: Vec<String>,
        is_temporary: bool,
    },
    CreateSchema {
        namespace: Vec<String>,
        if_exists: IfExists,
    },
    Drop {
        name: Name,
        is_view: bool,
        may_be_missing: bool,
    },
    DropSchema {
        namespace: Vec<String>,
        may_be_missing: bool,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum IfExists {
    Refuse,
    Keep,
    Replace,
}

impl IfExists {
    pub fn of(if_not_exists: bool, or_replace: bool) -> PlanResult<Self> {
        match (if_not_exists, or_replace) {
            (false, false) => Ok(Self::Refuse),
            (true, false) => Ok(Self::Keep),
            (false, true) => Ok(Self::Replace),
            (true, true) => {
                Err(Failure::invalid("OR REPLACE and IF NOT EXISTS contradict each other."))
            }
        }
    }
}

/// What a statement may change, as far as its text tells.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Changes {
    Nothing,
    /// Only temporary state of the connection. This includes DROP TABLE and DROP VIEW, whose target
    /// may be temporary: the host checks `readOnly` again once it has looked the target up.
    Connection,
    Storage,
}

pub fn changes(statement: &syntax::Statement) -> Changes {
    let syntax::Statement::DataFusion(df_statement) = statement else { return Changes::Storage };
    match &**df_statement {
        parser::Statement::Explain(_) => Changes::Nothing,
        parser::Statement::CreateExternalTable(_) => Changes::Connection,
        parser::Statement::Statement(statement) => match &**statement {
            Statement::Query(query)
                if matches!(
                    *query.body,
                    SetExpr::Insert(_)
                        | SetExpr::Update(_)
                        | SetExpr::Delete(_)
                        | SetExpr::Merge(_)
                ) =>
            {
                Changes::Storage
            }
            Statement::Query(_)
            | Statement::ExplainTable { .. }
            | Statement::ShowTables { .. }
            | Statement::ShowViews { .. }
            | Statement::ShowSchemas { .. }
            | Statement::ShowColumns { .. }
            | Statement::ShowFunctions { .. }
            | Statement::ShowCreate { .. }
            | Statement::ShowVariable { .. } => Changes::Nothing,
            Statement::CreateView(view) if view.temporary => Changes::Connection,
            Statement::Drop { object_type: ObjectType::Table | ObjectType::View, .. } => {
                Changes::Connection
            }
            _ => Changes::Storage,
        },
        _ => Changes::Storage,
    }
}

fn unsupported_statement(statement: &Statement, verb: &str) -> Box<Failure> {
    match statement {
        Statement::StartTransaction { .. }
        | Statement::Commit { .. }
        | Statement::Rollback { .. } => Failure::new(
            Code::Unsupported,
            format!("{verb} is not supported. Each statement is a transaction of its own."),
        ),
        _ => Failure::unsupported(&format!("This kind of {verb} statement")),
    }
}

/// One change of columns. `lib/sql/tables/dataset.ts` makes it.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Alteration {
    Add { columns: Vec<Field> },
    Drop { columns: Vec<String> },
    Alter { column: String, name: Option<String>, ty: Option<Type>, nullable: Option<bool> },
}

/// Fails for the first of `clauses` whose flag is set, as unsupported. Ignoring such a clause would
/// change the statement's meaning.
pub fn reject_clauses<const N: usize>(clauses: [(bool, &str); N]) -> PlanResult<()> {
    clauses
        .iter()
        .find(|(is_there, _)| *is_there)
        .map_or(Ok(()), |(_, what)| Err(Failure::unsupported(what)))
}

impl Planner {
    pub async fn command(
        &self,
        Parsed { verb, statement, definition, .. }: Parsed,
    ) -> PlanResult<(Command, Option<LogicalPlan>)> {
        let with_rows = |(command, rows)| (command, Some(rows));
        let statement = match statement {
            syntax::Statement::Copy(copy) if copy.is_import => {
                return self.copy_from(*copy).await.map(with_rows);
            }
            syntax::Statement::Copy(copy) => return self.copy(*copy).await.map(with_rows),
            syntax::Statement::DataFusion(df_statement) => match *df_statement {
                parser::Statement::Statement(statement) => *statement,
                parser::Statement::CreateExternalTable(create) => {
                    return Ok((self.create_external_table(create).await?, None));
                }
                parser::Statement::Explain(explain) => {
                    return Ok((Command::Query, Some(self.explain(explain).await?)));
                }
                _ => return Err(Failure::unsupported(&verb)),
            },
        };
        let command = match statement {
            Statement::Insert(insert) => return self.insert(insert).await.map(with_rows),
            Statement::Query(query) if matches!(*query.body, SetExpr::Insert(_)) => {
                let SetExpr::Insert(Statement::Insert(mut insert)) = *query.body else {
                    return Err(Failure::unsupported(&verb));
                };
                if let Some(source) = &mut insert.source {
                    reject_clauses([(source.with.is_some(), "WITH both before and after INSERT")])?;
                    source.with = query.with;
                }
                return self.insert(insert).await.map(with_rows);
            }
            Statement::Delete(delete) => return self.delete(delete).await.map(with_rows),
            Statement::Truncate(truncate) => return self.truncate(truncate).await.map(with_rows),
            Statement::Update(update) => return self.update(update).await.map(with_rows),
            Statement::Merge(merge) => return self.merge(merge).await.map(with_rows),
            Statement::AlterTable(alter) => self.alter_table(alter).await?,
            Statement::CreateIndex(create) => self.create_index(create).await?,
            Statement::CreateTable(create) => return self.create_table(create).await,
            Statement::CreateView(create) => self.create_view(create, definition).await?,
            Statement::CreateSchema {
                schema_name: SchemaName::Simple(name),
                if_not_exists,
                with: None,
                options: None,
                clone: None,
                ..
            } => Command::CreateSchema {
                namespace: levels_of(&name)?,
                if_exists: IfExists::of(if_not_exists, false)?,
            },
            Statement::Drop {
                object_type,
                if_exists: may_be_missing,
                names,
                cascade,
                table,
                ..
            } => {
                reject_clauses([
                    (names.len() != 1, "Dropping several at once"),
                    (cascade, "CASCADE"),
                ])?;
                match object_type {
                    ObjectType::Schema => {
                        Command::DropSchema { namespace: levels_of(&names[0])?, may_be_missing }
                    }
                    ObjectType::Table | ObjectType::View => Command::Drop {
                        name: name_of(&names[0])?,
                        is_view: object_type == ObjectType::View,
                        may_be_missing,
                    },
                    ObjectType::Index => self.drop_index(&names[0], table, may_be_missing).await?,
                    other => return Err(Failure::unsupported(&format!("DROP {other}"))),
                }
            }
            Statement::ShowColumns {
                show_options:
                    ShowStatementOptions {
                        show_in: Some(ShowStatementIn { parent_name: Some(table_name), .. }),
                        filter_position: None,
                        ..
                    },
                ..
            }
            | Statement::ExplainTable { table_name, .. } => {
                let query = selecting_from(table_name, Vec::new())?;
                return self.describe(query, true).await.map(with_rows);
            }
            Statement::Explain {
                describe_alias: DescribeAlias::Describe | DescribeAlias::Desc,
                statement,
                ..
            } => {
                let Statement::Query(query) = *statement else {
                    return Err(Failure::unsupported(
                        "DESCRIBE of anything but a table or a query",
                    ));
                };
                return self.describe(query, false).await.map(with_rows);
            }
            other => return Ok((Command::Query, Some(self.reading(other, &verb).await?))),
        };
        Ok((command, None))
    }

    async fn reading(&self, statement: Statement, verb: &str) -> PlanResult<LogicalPlan> {
        const TABLES: &str =
            "SELECT * FROM information_schema.tables WHERE table_schema <> 'information_schema'";
        let listing = |sql: &str, options: ShowStatementOptions| {
            reject_clauses([(!options.to_string().is_empty(), "A SHOW with a condition")])
                .map_err(|failure| failure.with_remedy("query information_schema"))?;
            template(sql)
        };
        let scope = Scope::of(Purpose::Read);
        let query = match statement {
            Statement::Query(query) => query,
            Statement::ShowTables { show_options, .. } => {
                listing(&format!("{TABLES} ORDER BY 2, 3"), show_options)?
            }
            Statement::ShowViews { show_options, .. } => {
                listing(&format!("{TABLES} AND table_type = 'VIEW' ORDER BY 2, 3"), show_options)?
            }
            Statement::ShowSchemas { show_options, .. } => listing(
                "SELECT schema_name FROM information_schema.schemata ORDER BY 1",
                show_options,
            )?,
            Statement::ShowFunctions { filter: None } => template(
                "SELECT DISTINCT routine_name AS name FROM information_schema.routines WHERE routine_name NOT LIKE '% %' ORDER BY 1",
            )?,
            other => return Err(unsupported_statement(&other, verb)),
        };
        self.named_query(query, scope).await
    }

    async fn describe(
        &self,
        query: Box<Query>,
        is_table: bool,
    ) -> PlanResult<(Command, LogicalPlan)> {
        let rows = self.named_query(query, Scope::of(Purpose::Read)).await?;
        let corrected = correct(rows.clone(), &self.0.state)?;
        let nullable = corrected.schema().fields().iter().map(|f| f.is_nullable()).collect();
        Ok((Command::Describe { nullable, is_table }, rows))
    }

    async fn explain(
        &self,
        ExplainStatement { options, statement }: ExplainStatement,
    ) -> PlanResult<LogicalPlan> {
        let statement = match *statement {
            parser::Statement::Statement(statement)
                if matches!(*statement, Statement::Query(_)) =>
            {
                statement
            }
            _ => return Err(Failure::unsupported("EXPLAIN of anything but a query")),
        };
        let format = match options.format {
            None | Some(ExplainFormat::Indent) => None,
            Some(ExplainFormat::Tree) => Some(AnalyzeFormatKind::Keyword(AnalyzeFormat::TREE)),
            Some(other) => return Err(Failure::unsupported(&format!("The format {other}"))),
        };
        let describe_alias = DescribeAlias::Explain;
        let explain = Statement::Explain {
            describe_alias,
            analyze: options.analyze,
            verbose: options.verbose,
            query_plan: false,
            estimate: false,
            statement,
            format,
            options: None,
        };
        self.plan(explain, Scope::of(Purpose::Read)).await
    }

    async fn copy(
        &self,
        Copy { source, location, partition_by, options, is_duck_db, .. }: Copy,
    ) -> PlanResult<(Command, LogicalPlan)> {
        let query = match source {
            CopySource::Query(query) => query,
            CopySource::Table(table, columns) => selecting_from(table, columns)?,
        };
        let rows = self.named_query(query, Scope::of(Purpose::Read)).await?;
        let names: Vec<_> =
            rows.schema().fields().iter().map(|field| field.name().clone()).collect();
        let partition_by =
            partition_by.iter().map(|column| Ok(names[find_column(column, names.iter())?].clone()));
        Ok((
            Command::Copy {
                location,
                partition_by: partition_by.collect::<PlanResult<_>>()?,
                options,
                is_duck_db,
            },
            rows,
        ))
    }
}

/// Builds `SELECT columns FROM table`, or `SELECT *` if there are no columns.
pub fn selecting_from(table: ObjectName, columns: Vec<Ident>) -> PlanResult<Box<Query>> {
    let mut query = template("SELECT * FROM t")?;
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Table { name, .. } = &mut select.from[0].relation
    {
        *name = table;
        if !columns.is_empty() {
            let item = |column| SelectItem::UnnamedExpr(Expr::Identifier(column));
            select.projection = columns.into_iter().map(item).collect();
        }
    }
    Ok(query)
}

fn levels_of(name: &ObjectName) -> PlanResult<Vec<String>> {
    name_of(name)?;
    let parts: Vec<_> =
        name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
    let levels = namespace_of(&parts);
    if levels.is_empty() {
        Err(Failure::invalid("The schema \"public\" is the catalog's root.").at(name.span()))
    } else {
        Ok(levels)
    }
}
