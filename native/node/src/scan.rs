//! Scans of fragments.

use std::sync::Arc;

use lancewright_bridge::{Callback, Pull, promise, to_js, to_json};
use lancewright_file::{
    Error, Result, Schema, arrays,
    read::{self, DeletionFile, Fragment, LocalSource, Source, StoredFile},
};
use napi::{
    Env,
    bindgen_prelude::{Either, Object, Unknown},
};
use napi_derive::napi;

use crate::{
    batch::Batch,
    remote::Ranges,
    values::{TypedArray, field, optional},
};

#[napi]
pub struct Query(pub(crate) Arc<read::Query>);

#[napi]
impl Query {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        fields: TypedArray,
        outputs: u32,
        filter: Option<String>,
        as_stored: bool,
        with_addresses: bool,
    ) -> napi::Result<Self> {
        let schema = Schema::decode(&fields.to_vec()).map_err(to_js)?;
        let filter = filter.map(|json| serde_json::from_str(&json)).transpose();
        let filter = filter.map_err(|error| to_js(Error::internal(error)))?;
        Ok(Self(Arc::new(read::Query::new(
            schema,
            outputs as usize,
            filter,
            read::Extras { as_stored, with_addresses },
        ))))
    }

    /// Filters and projects a batch that is already in memory. Rejects if a value does not fit its
    /// column.
    #[napi(catch_unwind)]
    pub fn apply<'env>(&self, env: &'env Env, batch: &Batch) -> napi::Result<Unknown<'env>> {
        let (query, batch) = (self.0.clone(), batch.get().map_err(to_js)?.clone());
        promise(env, async move { query.apply(batch).map(Batch::new) })
    }

    /// Filters and projects a batch that is already in memory, after checking it as a write does.
    /// If there are faults, resolves to JSON that lists them.
    #[napi(catch_unwind)]
    pub fn fit<'env>(&self, env: &'env Env, batch: &Batch) -> napi::Result<Unknown<'env>> {
        let (query, batch) = (self.0.clone(), batch.get().map_err(to_js)?.clone());
        promise(env, async move {
            Ok(match query.fit(batch)? {
                Ok(batch) => Either::A(Batch::new(batch)),
                Err(faults) => Either::B(to_json(&faults)),
            })
        })
    }
}

#[napi]
pub struct FragmentScan(Pull<arrays::Batch>);

#[napi]
impl FragmentScan {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        query: &Query,
        fragments: Vec<Object>,
        start: i64,
        end: i64,
    ) -> napi::Result<Self> {
        let (query, fragments) = (query.0.clone(), fragments_of(env, &fragments).map_err(to_js)?);
        Ok(Self(Pull::new(match <[_; 1]>::try_from(fragments) {
            Ok([only]) => read::scan(query, only, start as usize..end as usize),
            Err(several) => read::scan_small(query, several),
        })))
    }

    /// Resolves to a batch, or to null at the end.
    #[napi(catch_unwind)]
    pub fn next<'env>(&self, env: &'env Env) -> napi::Result<Unknown<'env>> {
        self.0.next(env, Batch::new)
    }

    #[napi(catch_unwind)]
    pub fn close(&self) {
        self.0.close();
    }
}

/// Verifies all checksums of a data file. Resolves to false if it has none, and rejects if one does
/// not match.
#[napi(catch_unwind)]
pub fn verify_file<'env>(env: &'env Env, file: Object) -> napi::Result<Unknown<'env>> {
    promise(env, read::verify(file_of(env, &file).map_err(to_js)?))
}

pub(crate) fn fragments_of(env: &Env, fragments: &[Object]) -> Result<Vec<Fragment>> {
    fragments.iter().map(|fragment| fragment_of(env, fragment)).collect()
}

pub(crate) fn fragment_of(env: &Env, fragment: &Object) -> Result<Fragment> {
    let files = field::<Vec<Object>>(fragment, "files")?;
    let deletions = optional::<Object>(fragment, "deletions")?;
    Ok(Fragment {
        id: field(fragment, "id")?,
        files: files.iter().map(|file| file_of(env, file)).collect::<Result<_>>()?,
        physical_rows: field::<i64>(fragment, "physicalRows")? as u64,
        deletions: deletions.as_ref().map(deletions_of).transpose()?,
    })
}

fn file_of(env: &Env, file: &Object) -> Result<StoredFile> {
    let label: String = field(file, "label")?;
    let source: Box<dyn Source> = match optional::<Unknown>(file, "read")? {
        Some(read) => {
            let callback = Callback::new(env, read).map_err(Error::internal)?;
            Box::new(Ranges { callback, label: label.clone() })
        }
        None => Box::new(LocalSource::new(field::<String>(file, "path")?.into())),
    };
    let size = field::<i64>(file, "size")? as u64;
    Ok(StoredFile {
        label,
        source,
        size,
        is_sealed: field(file, "isSealed")?,
        fields: field(file, "fields")?,
        columns: field(file, "columns")?,
    })
}

pub(crate) fn deletions_of(file: &Object) -> Result<DeletionFile> {
    Ok(DeletionFile {
        label: field(file, "label")?,
        bytes: field::<TypedArray>(file, "bytes")?.to_vec(),
        is_arrow: field(file, "isArrow")?,
        rows: field::<i64>(file, "rows")? as u64,
    })
}
