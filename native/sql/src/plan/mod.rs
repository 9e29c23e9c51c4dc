//! Plans a parsed statement: gives a command for the host, and the logical plan of the rows that
//! the command needs.

mod alter;
mod binder;
mod clauses;
mod commands;
mod ddl;
mod dml;
mod expressions;
mod files;
mod identifier_case;
mod indices;
mod merge;
mod outputs;
mod table_refs;
mod tables;

use std::{collections::BTreeMap, fmt, sync::Arc};

pub use commands::{Command, changes};
use datafusion::{
    arrow::array::{ArrayRef, StructArray},
    catalog::{CatalogProviderList, MemoryCatalogProviderList},
    common::TableReference,
    execution::{FunctionRegistry, SessionState, context::SQLOptions},
    logical_expr::{LogicalPlan, ScalarUDF},
    sql::{
        parser,
        sqlparser::ast::{Query, Statement},
    },
};

use self::{binder::TableColumns, identifier_case::CaseResolver, table_refs::TableRefs};
use crate::{
    catalog::CATALOG,
    failure::{Failure, PlanResult},
    functions::{self, UserFunction},
    host::{Host, Purpose, TableInfo},
    syntax::Parameter,
};

/// Plans one statement, and the views that it reads.
#[derive(Clone)]
pub struct Planner(Arc<Shared>);

struct Shared {
    state: SessionState,
    host: Host,
    /// The connection's user-defined functions.
    functions: Vec<Arc<ScalarUDF>>,
    /// The value of each parameter, and the function that returns it, by placeholder name.
    parameters: BTreeMap<String, (ArrayRef, Arc<ScalarUDF>)>,
    /// The parameters that are strings, which the syntax tree shows as literals.
    texts: Vec<String>,
}

/// The context in which a query's names are resolved.
#[derive(Clone)]
struct Scope {
    purpose: Purpose,
    /// The views that are being expanded around the query, outermost first.
    views: Vec<String>,
    /// Functions for this query alone: the assignment casts of an INSERT or an UPDATE.
    functions: Vec<Arc<ScalarUDF>>,
    /// The table that the statement changes, which the query names as `table_refs::TARGET`.
    target: Option<TableInfo>,
}

impl Scope {
    fn of(purpose: Purpose) -> Self {
        Self { purpose, views: Vec::new(), functions: Vec::new(), target: None }
    }
}

impl Planner {
    pub fn new(
        state: SessionState,
        host: Host,
        functions: Vec<UserFunction>,
        values: &StructArray,
        given: Vec<Parameter>,
    ) -> PlanResult<Self> {
        let functions =
            functions.into_iter().map(|function| function.calling(host.clone())).collect();
        let parameters = values.fields().iter().zip(values.columns()).map(|(field, value)| {
            Ok((
                field.name().clone(),
                (value.clone(), functions::parameter(field.name(), value.clone(), field)?),
            ))
        });
        let texts = given.into_iter().filter_map(|parameter| match parameter {
            Parameter::Text(text) => Some(text),
            _ => None,
        });
        Ok(Self(Arc::new(Shared {
            texts: texts.collect(),
            state,
            host,
            functions,
            parameters: parameters.collect::<PlanResult<_>>()?,
        })))
    }

    /// Plans a query whose columns a user sees, and gives them distinct, readable names.
    async fn named_query(&self, query: Box<Query>, scope: Scope) -> PlanResult<LogicalPlan> {
        outputs::with_distinct_names(self.plan(Statement::Query(query), scope).await?)
    }

    /// Plans a read-only statement with DataFusion. Fails if it would write.
    async fn plan(&self, statement: Statement, scope: Scope) -> PlanResult<LogicalPlan> {
        let plan = self.unchecked(statement, scope).await?;
        let only_reads = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        only_reads
            .verify_plan(&plan)
            .map_err(|_| Failure::unsupported("Writing from inside a query"))?;
        Ok(plan)
    }

    async fn unchecked(&self, mut statement: Statement, scope: Scope) -> PlanResult<LogicalPlan> {
        let mut state = self.0.state.clone();
        let own = self.0.functions.iter().filter(|_| scope.purpose == Purpose::Read);
        for function in own
            .chain(self.0.parameters.values().map(|(_, function)| function))
            .chain(&scope.functions)
        {
            state.register_udf(function.clone())?;
        }

        clauses::check(&mut statement)?;
        outputs::alias_expressions(&mut statement);
        let table_refs = TableRefs::take(&mut statement, self)?;
        let mut resolver = CaseResolver::of(&statement);
        let references = state.resolve_table_references(&df_statement(statement.clone()))?;
        let catalog = self.catalog(&references, table_refs, &scope, &mut resolver).await?;
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(CATALOG.into(), Arc::new(catalog));
        state.register_catalog_list(Arc::new(catalogs));

        resolver.correct(&mut statement);
        binder::bind(&mut statement, &columns_of(references, &state).await?)?;
        expressions::rewrite(&mut statement, self, &state)?;
        Ok(state.statement_to_plan(df_statement(statement)).await?)
    }
}

impl fmt::Debug for Planner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Planner")
    }
}

/// The columns of those of `references` that name a table.
async fn columns_of(
    references: Vec<TableReference>,
    state: &SessionState,
) -> PlanResult<TableColumns> {
    let mut columns = TableColumns::default();
    for reference in references {
        if let Ok(schema) = state.schema_for_ref(reference.clone())
            && let Some(table) = schema.table(reference.table()).await?
        {
            let names = table.schema().fields().iter().map(|field| field.name().clone()).collect();
            columns.insert(reference.to_vec(), names);
        }
    }
    Ok(columns)
}

fn df_statement(statement: Statement) -> parser::Statement {
    parser::Statement::Statement(Box::new(statement))
}

/// Parses a fixed query. Users' names and expressions must be put into the parsed tree, never into
/// `sql`.
fn template(sql: &str) -> PlanResult<Box<Query>> {
    use datafusion::sql::sqlparser::{dialect::GenericDialect, parser::Parser};
    Ok(Parser::new(&GenericDialect).try_with_sql(sql)?.parse_query()?)
}
