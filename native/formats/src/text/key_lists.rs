//! Records which keys each JSON object has, because an upsert must tell a missing key from a null.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, builder::StringBuilder};
use serde::Deserialize;

use super::{ParsePlan, Value};

/// Asks for a column of *key lists*. For an object that lacks one of its batch's columns, that is a
/// JSON array of the columns that it has. For any other it is null.
#[derive(Deserialize)]
pub struct KeyLists {
    pub column: String,
    /// The columns that count as present in every object.
    implied: Vec<String>,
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
    pub fn push(&mut self, object: Value) {
        let columns = &self.plan.root.children;
        let names = object.members().filter_map(|(key, _)| {
            let found = columns.get_key_value(key);
            Some(found.or_else(|| columns.get_key_value(&self.plan.inferred.name_of(key)))?.0)
        });
        let mut names: Vec<_> = names.map(|name| String::from_utf8_lossy(name)).collect();
        if names.len() == columns.len() {
            return self.lists.append_null();
        }
        names.extend(self.request.implied.iter().map(Into::into));
        self.lists.append_value(serde_json::Value::from_iter(names).to_string());
    }

    /// The column, or `None` if no row needs a key list.
    pub fn finish(mut self) -> Option<ArrayRef> {
        let lists = self.lists.finish();
        (lists.null_count() < lists.len()).then(|| Arc::new(lists) as ArrayRef)
    }
}
