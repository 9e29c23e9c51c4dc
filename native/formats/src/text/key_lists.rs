//! Records which keys or columns each record has, because an upsert must tell a missing key from a null.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, builder::StringBuilder};
use serde::Deserialize;

use super::ParsePlan;

/// Asks for a column of *key lists*. For a record that lacks one of its batch's columns, that is a
/// JSON array of the columns that it has. For any other it is null.
#[derive(Clone, Deserialize)]
pub struct KeyLists {
    pub column: String,
    /// The columns that count as present in every record.
    pub(super) implied: Vec<String>,
}

pub struct KeyListBuilder<'a> {
    pub request: &'a KeyLists,
    plan: &'a ParsePlan,
    lists: StringBuilder,
}

impl<'a> KeyListBuilder<'a> {
    pub fn new(request: &'a KeyLists, plan: &'a ParsePlan) -> Self {
        Self { request, plan, lists: StringBuilder::new() }
    }

    /// Notes the keys of an object that has become a row.
    pub fn push<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>) {
        let list = self.list_of(keys);
        self.lists.append_option(list);
    }

    /// Notes `rows` rows of a table with these columns. Other files of the import may have more.
    pub fn push_table(&mut self, names: &[String], rows: usize) {
        let list = self.list_of(names.iter().map(String::as_bytes));
        (0..rows).for_each(|_| self.lists.append_option(list.as_ref()));
    }

    fn list_of<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) -> Option<String> {
        let columns = &self.plan.root.children;
        let names = keys.filter_map(|key| {
            let found = columns.get_key_value(key);
            Some(found.or_else(|| columns.get_key_value(&self.plan.inferred.name_of(key)))?.0)
        });
        let names: Vec<_> = names.map(|name| String::from_utf8_lossy(name)).collect();
        let implied = self.request.implied.iter().map(Into::into);
        (names.len() < columns.len())
            .then(|| serde_json::Value::from_iter(names.into_iter().chain(implied)).to_string())
    }

    /// The column, or `None` if no row needs a key list.
    pub fn finish(mut self) -> Option<ArrayRef> {
        let lists = self.lists.finish();
        (lists.null_count() < lists.len()).then(|| Arc::new(lists) as ArrayRef)
    }
}
