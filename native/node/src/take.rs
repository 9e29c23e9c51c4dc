//! Random access to the rows of fragments.

use lancewright_bridge::{JsStream, guard};
use lancewright_file::read;
use napi::{
    Env,
    bindgen_prelude::{ClassInstance, Uint32Array},
};
use napi_derive::napi;

use crate::{
    fragments::{FragmentFiles, fragments_of},
    row_sets::RowSet,
    scan::{FragmentScan, Query},
};

/// Reads scattered rows in the order of `picks`, which has two numbers for each: the index of its
/// fragment, and its offset among the live rows there. `deleted` has each fragment's deleted rows.
#[napi(catch_unwind)]
pub fn take_rows(
    env: &Env,
    query: &Query,
    fragments: Vec<FragmentFiles>,
    deleted: Vec<Option<ClassInstance<RowSet>>>,
    picks: Uint32Array,
) -> napi::Result<FragmentScan> {
    guard(|| {
        let deleted = deleted.iter().map(|it| it.as_ref().map(|it| it.0.clone()));
        let fragments = fragments_of(env, fragments)?.into_iter();
        let fragments = fragments.zip(deleted.map(Option::unwrap_or_default)).collect();
        let picks = picks.as_chunks().0.iter().map(|&[fragment, row]| (fragment, row)).collect();
        Ok(FragmentScan(JsStream::new(read::take(query.0.clone(), fragments, picks))))
    })
}
