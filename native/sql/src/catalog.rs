//! Presents the host's namespaces as a DataFusion catalog, for one query.
//!
//! The root namespace is the schema `public`. Any other namespace is named by its levels joined
//! with `$`, as in Lance.

use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    catalog::{CatalogProvider, SchemaProvider, TableProvider},
    common::Result,
    logical_expr::TableType,
};

use crate::host::{ListedTable, Name};

pub const CATALOG: &str = "lance";
pub const ROOT: &str = "public";
pub const INFORMATION_SCHEMA: &str = "information_schema";

/// Each namespace's levels and tables.
pub type Listing = Vec<(Vec<String>, Vec<ListedTable>)>;

pub fn schema_name(namespace: &[String]) -> String {
    match namespace.first().map(String::as_str) {
        None => ROOT.into(),
        Some(ROOT | INFORMATION_SCHEMA) => format!("{ROOT}${}", namespace.join("$")),
        Some(_) => namespace.join("$"),
    }
}

/// The namespace that the parts before a table's name stand for.
pub fn namespace_of(mut parts: &[&str]) -> Vec<String> {
    if let [CATALOG, _] = parts {
        parts = &parts[1..];
    }
    let mut levels = parts.iter().flat_map(|part| part.split('$')).peekable();
    levels.next_if(|first| first.eq_ignore_ascii_case(ROOT));
    levels.map(String::from).collect()
}

/// Opens the tables of a listing on demand.
#[async_trait]
pub trait TableOpener: fmt::Debug + Send + Sync {
    /// Returns `None` if the table cannot be opened, so that `information_schema` skips it.
    async fn open(&self, name: Name) -> Option<Arc<dyn TableProvider>>;
}

#[derive(Debug, Default)]
pub struct Catalog(BTreeMap<String, Schema>);

#[derive(Clone, Debug, Default)]
struct Schema {
    /// The tables that the query names.
    found: BTreeMap<String, Arc<dyn TableProvider>>,
    /// All tables of the namespace, which are opened on demand. Set only for a query of
    /// `information_schema`.
    listed: Option<Arc<LazyListing>>,
}

#[derive(Debug)]
struct LazyListing {
    opener: Arc<dyn TableOpener>,
    namespace: Vec<String>,
    tables: Vec<ListedTable>,
}

impl Catalog {
    pub fn add(&mut self, schema: &str, name: &str, table: Arc<dyn TableProvider>) {
        self.0.entry(schema.into()).or_default().found.insert(name.into(), table);
    }

    pub fn add_listing(&mut self, listing: Listing, opener: Arc<dyn TableOpener>) {
        for (namespace, tables) in listing {
            let schema = self.0.entry(schema_name(&namespace)).or_default();
            schema.listed =
                Some(Arc::new(LazyListing { opener: opener.clone(), namespace, tables }));
        }
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(self.0.get(name)?.clone()))
    }
}

impl Schema {
    fn tables(&self) -> &[ListedTable] {
        self.listed.as_ref().map_or(&[], |listed| &listed.tables)
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        self.tables().iter().map(|table| table.name.clone()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let (None, Some(listed)) = (self.found.get(name), &self.listed) else {
            return Ok(self.found.get(name).cloned());
        };
        let LazyListing { opener, namespace, .. } = &**listed;
        Ok(opener
            .open(Name { namespace: namespace.clone(), name: name.into(), is_exact: true })
            .await)
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        let table = self.tables().iter().find(|table| table.name == name);
        Ok(table.map(|table| if table.is_view { TableType::View } else { TableType::Base }))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.found.contains_key(name) || self.tables().iter().any(|table| table.name == name)
    }
}
