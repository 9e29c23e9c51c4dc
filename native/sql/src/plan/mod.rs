//! From a syntax tree to what the host is to do, and the plan of the rows that it needs for that.

mod changes;
mod clauses;
mod commands;
mod definitions;
mod expressions;
mod mentions;
mod outputs;
mod spelling;
mod tables;

use std::{collections::BTreeMap, fmt, sync::Arc};

pub use commands::{Command, changes};
use datafusion::{
    arrow::array::{ArrayRef, StructArray},
    catalog::{CatalogProviderList, MemoryCatalogProviderList},
    execution::{FunctionRegistry, SessionState, context::SQLOptions},
    logical_expr::{LogicalPlan, ScalarUDF},
    sql::{
        parser,
        sqlparser::ast::{Query, Statement},
    },
};

use self::{mentions::Mentions, outputs::Outputs, spelling::Spelling};
use crate::{
    catalog::CATALOG,
    failure::{Failure, Planned},
    functions::{self, UserFunction},
    host::{Described, Host, Purpose},
};

/// Plans one statement, and the views that it reads.
#[derive(Clone)]
pub struct Planner(Arc<Shared>);

struct Shared {
    state: SessionState,
    host: Host,
    /// The user's own.
    functions: Vec<Arc<ScalarUDF>>,
    /// By their placeholders: one value each, and the function that gives it.
    parameters: BTreeMap<String, (ArrayRef, Arc<ScalarUDF>)>,
}

/// What a query can name.
#[derive(Clone)]
struct Scope {
    purpose: Purpose,
    /// The views that it lies within.
    views: Vec<String>,
    /// Beyond the user's and the built-in ones.
    functions: Vec<Arc<ScalarUDF>>,
    /// The table that it changes, which it calls `mentions::TARGET`.
    target: Option<Described>,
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
    ) -> Planned<Self> {
        let functions =
            functions.into_iter().map(|function| function.calling(host.clone())).collect();
        let parameters = values.fields().iter().zip(values.columns()).map(|(field, value)| {
            Ok((
                field.name().clone(),
                (value.clone(), functions::parameter(field.name(), value.clone(), field)?),
            ))
        });
        Ok(Self(Arc::new(Shared {
            state,
            host,
            functions,
            parameters: parameters.collect::<Planned<_>>()?,
        })))
    }

    /// The plan of a query whose columns a user sees: they have distinct and readable names.
    async fn named_query(&self, mut query: Box<Query>, scope: Scope) -> Planned<LogicalPlan> {
        let outputs = Outputs::of(&mut query);
        outputs.name(self.plan(Statement::Query(query), scope).await?)
    }

    /// DataFusion's plan of a statement that changes nothing.
    async fn plan(&self, statement: Statement, scope: Scope) -> Planned<LogicalPlan> {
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

    async fn unchecked(&self, mut statement: Statement, scope: Scope) -> Planned<LogicalPlan> {
        let mut state = self.0.state.clone();
        let own = self.0.functions.iter().filter(|_| scope.purpose == Purpose::Read);
        for function in own
            .chain(self.0.parameters.values().map(|(_, function)| function))
            .chain(&scope.functions)
        {
            state.register_udf(function.clone())?;
        }

        clauses::check(&mut statement)?;
        let mentions = Mentions::take(&mut statement, self)?;
        let mut spelling = Spelling::of(&statement);
        let references = state.resolve_table_references(&stock(statement.clone()))?;
        let catalog = self.catalog(references, mentions, &scope, &mut spelling).await?;
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(CATALOG.into(), Arc::new(catalog));
        state.register_catalog_list(Arc::new(catalogs));

        spelling.correct(&mut statement);
        expressions::rewrite(&mut statement, self, &state)?;
        Ok(state.statement_to_plan(stock(statement)).await?)
    }
}

impl fmt::Debug for Planner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Planner")
    }
}

fn stock(statement: Statement) -> parser::Statement {
    parser::Statement::Statement(Box::new(statement))
}

/// A query of our own. Users' names and expressions go into its tree, never into its text.
fn template(sql: &str) -> Planned<Box<Query>> {
    use datafusion::sql::sqlparser::{dialect::GenericDialect, parser::Parser};
    Ok(Parser::new(&GenericDialect).try_with_sql(sql)?.parse_query()?)
}
