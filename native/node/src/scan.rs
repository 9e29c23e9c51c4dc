//! Scans of fragments.

use std::sync::Arc;

use lancewright_bridge::{JsStream, guard, promise, to_json};
use lancewright_file::{Result, Schema, arrays, read};
use napi::{
    Env,
    bindgen_prelude::{Either, Object, PromiseRaw},
};
use napi_derive::napi;

use crate::{
    batch::Batch,
    fragments::{FragmentFiles, StoredFile, file_of, fragment_of, fragments_of},
    import_rows,
    values::TypedArray,
};

/// A long list of a filter's literals, in buffers like those of a row builder.
#[napi(object, object_to_js = false)]
pub struct PackedList<'env> {
    pub node: Object<'env>,
    pub length: u32,
}

/// The projection and filter of a scan.
#[napi]
pub struct Query(pub(crate) Arc<read::Query>);

#[napi]
impl Query {
    /// `fields` is an encoded `FieldList`, whose first `outputs` columns are returned. `filter` is
    /// the JSON of a filter program, which refers to `lists` by index. `asStored` keeps JSON columns
    /// as JSONB, and `withAddresses` adds a last column of row addresses.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        fields: TypedArray,
        outputs: u32,
        filter: Option<String>,
        lists: Vec<PackedList>,
        as_stored: bool,
        with_addresses: bool,
    ) -> napi::Result<Self> {
        guard(|| {
            let schema = Schema::decode(&fields.to_vec())?;
            let lists =
                lists.iter().map(|list| import_rows::import(&list.node, list.length as usize));
            let lists = lists.collect::<Result<_>>()?;
            let filter = filter.map(|program| read::Filter::parse(&program, lists)).transpose()?;
            Ok(Self(Arc::new(read::Query::new(
                schema,
                outputs as usize,
                filter,
                read::ScanOptions { as_stored, with_addresses },
            ))))
        })
    }

    /// Filters and projects a batch that is already in memory. Rejects if a value does not fit its
    /// column.
    #[napi(catch_unwind)]
    pub fn apply<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
    ) -> napi::Result<PromiseRaw<'env, Batch>> {
        guard(|| {
            let (query, batch) = (self.0.clone(), batch.get()?.clone());
            promise(env, async move { query.apply(batch).map(Batch::new) })
        })
    }

    /// Casts stored rows to the query's columns, without rounding. If there are faults, resolves to
    /// JSON that lists them.
    #[napi(catch_unwind)]
    pub fn cast<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
    ) -> napi::Result<PromiseRaw<'env, Either<Batch, String>>> {
        guard(|| {
            let (query, batch) = (self.0.clone(), batch.get()?.clone());
            promise(env, async move { query.cast(batch).map(batch_or_faults) })
        })
    }

    /// At least one and at most `rows` rows of the query's columns, with nulls where those are
    /// allowed, and else zeros.
    #[napi(catch_unwind)]
    pub fn blanks(&self, rows: u32) -> napi::Result<Batch> {
        guard(|| self.0.blanks(rows as usize).map(Batch::new))
    }

    /// The rows of a batch for which the filter is not true.
    #[napi(catch_unwind)]
    pub fn refused(&self, batch: &Batch) -> napi::Result<Vec<u32>> {
        guard(|| self.0.refused(batch.get()?.clone()))
    }

    /// Filters and projects a batch that is already in memory, after checking it as a write does.
    /// If there are faults, resolves to JSON that lists them.
    #[napi(catch_unwind)]
    pub fn fit<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
    ) -> napi::Result<PromiseRaw<'env, Either<Batch, String>>> {
        guard(|| {
            let (query, batch) = (self.0.clone(), batch.get()?.clone());
            promise(env, async move { query.fit(batch).map(batch_or_faults) })
        })
    }
}

fn batch_or_faults(outcome: Result<arrays::Batch, Vec<arrays::Fault>>) -> Either<Batch, String> {
    match outcome {
        Ok(batch) => Either::A(Batch::new(batch)),
        Err(faults) => Either::B(to_json(&faults)),
    }
}

/// A running scan of one fragment, or of several small ones.
#[napi]
pub struct FragmentScan(pub(crate) JsStream<arrays::Batch>);

#[napi]
impl FragmentScan {
    /// Scans the live rows of one fragment from `start` to `end`. Several fragments are scanned
    /// whole.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        query: &Query,
        fragments: Vec<FragmentFiles>,
        start: i64,
        end: i64,
    ) -> napi::Result<Self> {
        guard(|| {
            let (query, fragments) = (query.0.clone(), fragments_of(env, fragments)?);
            Ok(Self(JsStream::new(match <[_; 1]>::try_from(fragments) {
                Ok([only]) => read::scan(query, only, start as usize..end as usize),
                Err(several) => read::scan_small(query, several),
            })))
        })
    }

    /// Resolves to a batch, or to null at the end.
    #[napi(catch_unwind)]
    pub fn next<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, Option<Batch>>> {
        guard(|| self.0.next(env, Batch::new))
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> napi::Result<()> {
        guard(|| {
            self.0.close();
            Ok(())
        })
    }
}

/// Resolves to the stored size of the query's columns in a fragment.
#[napi(catch_unwind)]
pub fn stored_bytes<'env>(
    env: &'env Env,
    query: &Query,
    fragment: FragmentFiles,
) -> napi::Result<PromiseRaw<'env, f64>> {
    guard(|| {
        let bytes = read::stored_bytes(query.0.clone(), fragment_of(env, fragment)?);
        promise(env, async move { Ok(bytes.await? as f64) })
    })
}

/// Verifies all checksums of a data file. Resolves to false if it has none, and rejects if one does
/// not match.
#[napi(catch_unwind)]
pub fn verify_file<'env>(env: &'env Env, file: StoredFile) -> napi::Result<PromiseRaw<'env, bool>> {
    guard(|| promise(env, read::verify(file_of(env, file)?)))
}
