//! Asks the host for the tables that a statement names, and plans those that are views.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::TableProvider,
    common::TableReference,
    datasource::{ViewTable, provider_as_source},
    logical_expr::{LogicalPlan, LogicalPlanBuilder},
    sql::{
        parser,
        sqlparser::{
            ast::{self, ObjectName, Spanned},
            tokenizer::Span,
        },
    },
};
use futures::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use lancewright_base::Code;

use super::{
    Planner, Scope,
    identifier_case::{CaseResolver, find_column},
    outputs::renamed,
    table_refs::{TARGET, TableRef, TableRefs, name_of},
};
use crate::{
    catalog::{Catalog, INFORMATION_SCHEMA, ROOT, TableOpener},
    corrections::correct,
    failure::{Failure, PlanResult},
    functions::FullTextSearch,
    host::{Name, Purpose, Request, TableInfo, TableLookup},
    syntax,
    table::HostTable,
};

const MAX_VIEW_DEPTH: usize = 32;
const MAX_SEARCH_TERMS: usize = 256;

impl Planner {
    /// Builds the catalog of the tables that a statement reads. `references` excludes CTEs, which
    /// the other argument cannot tell from tables.
    pub(super) async fn catalog(
        &self,
        references: &[TableReference],
        TableRefs(table_refs): TableRefs,
        scope: &Scope,
        resolver: &mut CaseResolver,
    ) -> PlanResult<Catalog> {
        let mut catalog = Catalog::default();
        if references.iter().any(|table| table.schema() == Some(INFORMATION_SCHEMA)) {
            catalog.add_listing(self.0.host.ask(Request::List).await?, Arc::new(self.clone()));
        }
        let (mut keys, mut finding) = (Vec::new(), Vec::new());
        for table in references {
            let key = (table.schema().unwrap_or(ROOT).to_owned(), table.table().to_owned());
            if let Some(table_ref) = table_refs.get(&key).filter(|_| key.0 != INFORMATION_SCHEMA) {
                finding.push(self.provider(table_ref, scope));
                keys.push(key);
            }
        }
        let tables = try_join_all(finding).await?;
        for ((schema, name), table) in keys.iter().zip(tables) {
            resolver.add_table(name, table.schema().fields());
            catalog.add(schema, name, table);
        }
        Ok(catalog)
    }

    /// The table that a statement writes to.
    pub(super) async fn target(&self, written: &ObjectName) -> PlanResult<TableInfo> {
        let name = name_of(written)?;
        let failure = match self
            .0
            .host
            .ask(Request::Find { name: &name, at: None, purpose: Purpose::Write })
            .await?
        {
            TableLookup::Table(table) => return Ok(table),
            TableLookup::View { .. } => Failure::invalid(format!(
                "{:?} is a view, which cannot be written to.",
                label(&name)
            )),
            TableLookup::Missing { known } => missing(&name, known),
        };
        Err(failure.at(written.span()))
    }

    fn provider<'a>(
        &'a self,
        table_ref: &'a TableRef,
        scope: &'a Scope,
    ) -> BoxFuture<'a, PlanResult<Arc<dyn TableProvider>>> {
        let TableRef { name, span, at, search, files } = table_ref;
        let host = &self.0.host;
        let finding = async move {
            if let Some(target) = scope.target.as_ref().filter(|_| name.name == TARGET) {
                return Ok(Arc::new(HostTable::new(host.clone(), target.clone(), true))
                    as Arc<dyn TableProvider>);
            }
            if let Some(files) = files {
                let table = host.ask(Request::Open { files, purpose: scope.purpose }).await?;
                return Ok(Arc::new(HostTable::new(host.clone(), table, false)));
            }
            let table: Arc<dyn TableProvider> = match host
                .ask(Request::Find { name, at: at.as_ref(), purpose: scope.purpose })
                .await?
            {
                TableLookup::Table(table) => Arc::new(HostTable::new(host.clone(), table, false)),
                TableLookup::Missing { known } => return Err(missing(name, known)),
                TableLookup::View { sql, columns, is_saved } => {
                    let purpose = if is_saved { Purpose::Saved } else { Purpose::Read };
                    let views = scope.views.iter().cloned().chain([label(name)]).collect();
                    let plan =
                        self.view(&sql, &columns, Scope { views, ..Scope::of(purpose) }).await;
                    let plan = plan.map_err(|failure| in_view(failure, name, scope))?;
                    Arc::new(ViewTable::new(plan, Some(sql)))
                }
            };
            let Some((column, query)) = search else { return Ok(table) };
            let (schema, search) = (table.schema(), FullTextSearch::new(query));
            let column = find_column(column, schema.fields().iter().map(|field| field.name()))?;
            if search.terms() > MAX_SEARCH_TERMS {
                return Err(Failure::new(
                    Code::LimitExceeded,
                    format!("fts takes up to {MAX_SEARCH_TERMS} different words."),
                ));
            }
            let rows = LogicalPlanBuilder::scan(
                TableReference::bare(name.name.as_str()),
                provider_as_source(table),
                None,
            )?
            .build()?;
            Ok(Arc::new(ViewTable::new(search.plan(rows, schema.field(column).name())?, None)))
        };
        finding.map(|found| found.map_err(|failure| failure.at(*span))).boxed()
    }

    /// Plans a view from its text, and renames its first columns to `columns`.
    pub(super) async fn view(
        &self,
        sql: &str,
        columns: &[String],
        scope: Scope,
    ) -> PlanResult<LogicalPlan> {
        if let Some((last, before)) = scope.views.split_last() {
            if before.contains(last) {
                return Err(Failure::invalid(format!("The view {last:?} would read itself.")));
            } else if before.len() >= MAX_VIEW_DEPTH {
                return Err(Failure::new(
                    Code::LimitExceeded,
                    format!("Views are nested more than {MAX_VIEW_DEPTH} deep."),
                ));
            }
        }
        if let syntax::Statement::DataFusion(df_statement) = syntax::parse(sql, &[])?.statement
            && let parser::Statement::Statement(statement) = *df_statement
            && let ast::Statement::Query(query) = *statement
        {
            return renamed(self.named_query(query, scope).await?, columns);
        }
        Err(Failure::invalid("A view must be a query."))
    }
}

#[async_trait]
impl TableOpener for Planner {
    async fn open(&self, name: Name) -> Option<Arc<dyn TableProvider>> {
        let table_ref = TableRef { name, span: Span::empty(), at: None, search: None, files: None };
        let table = self.provider(&table_ref, &Scope::of(Purpose::List)).await.ok()?;
        // The corrections settle the types of a view's columns.
        let Some(view) = table.downcast_ref::<ViewTable>() else { return Some(table) };
        let plan = correct(view.logical_plan().clone(), &self.0.state).ok()?;
        Some(Arc::new(ViewTable::new(plan, view.definition().cloned())))
    }
}

pub fn label(Name { namespace, name, .. }: &Name) -> String {
    namespace.iter().chain([name]).cloned().collect::<Vec<_>>().join(".")
}

fn missing(name: &Name, known: Vec<String>) -> Box<Failure> {
    let name = label(name);
    Failure::new(Code::NotFound, format!("There is no table {name:?}.")).among(&name, known)
}

/// Attributes a failure to the view in which it occurred. Its position in the view's text is
/// cleared, so that the caller can set the position of the view's name.
fn in_view(mut failure: Box<Failure>, view: &Name, scope: &Scope) -> Box<Failure> {
    if scope.views.is_empty() {
        failure.message = format!("The view {:?} cannot be read. {}", label(view), failure.message);
    }
    failure.at = None;
    failure
}
