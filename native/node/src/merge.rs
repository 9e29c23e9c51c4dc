//! The `Merge` class, which matches an upsert's rows with stored rows.

use std::sync::{Arc, Mutex};

use lancewright_bridge::{guard, promise};
use lancewright_file::{
    Error, Result,
    merge::{self, Addresses, SourceFacts},
    runtime::lock,
};
use napi::{
    Env,
    bindgen_prelude::{PromiseRaw, ToNapiValue, Uint32Array},
};
use napi_derive::napi;

use crate::{batch::Batch, row_sets::RowSet};

/// One merge. It takes all source rows, then all stored rows by ascending address, then resolves,
/// and then applies its patches. Every batch has a last column of row addresses. Its owner must
/// call `close`, which frees its memory and its temporary files.
#[napi]
pub struct Merge(Option<Arc<Mutex<merge::Merge>>>);

/// What a merge has decided. Each list has rows by the id of their fragment.
#[napi(object, object_from_js = false)]
pub struct MergeOutcome {
    /// The stored rows that are deleted or replaced.
    pub deleted: Vec<(u32, RowSet)>,
    /// The stored rows that a patch changes.
    pub patched: Vec<(u32, RowSet)>,
    /// Unless the merge is a patch: the source rows that are not to be stored.
    pub dropped: Vec<(u32, RowSet)>,
    /// Four numbers for each source row that replaces a stored row: the offset and the fragment id
    /// of the first, and those of the second.
    pub origins: Uint32Array,
    pub rows_inserted: f64,
    pub rows_updated: f64,
    pub rows_skipped: f64,
    /// The first source row that cannot be merged: its fragment id, its offset, and the index of
    /// the column at fault.
    pub refusal: Option<(u32, u32, u32)>,
}

#[napi]
impl Merge {
    /// `rules` is the JSON of `lancewright_file::merge::Rules`.
    #[napi(constructor, catch_unwind)]
    pub fn new(rules: String) -> napi::Result<Self> {
        guard(|| {
            let rules = serde_json::from_str(&rules).map_err(Error::internal)?;
            Ok(Self(Some(Arc::new(Mutex::new(merge::Merge::new(rules))))))
        })
    }

    /// Adds rows of one source file, of which those in `deletes` delete their key. `names` has the
    /// name in the file's key lists for each of the rules' columns, or null if the file lacks it.
    #[napi(catch_unwind)]
    pub fn add_source<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
        deletes: &RowSet,
        names: Vec<Option<String>>,
    ) -> napi::Result<PromiseRaw<'env, ()>> {
        guard(|| {
            let (batch, deletes) = (batch.get()?.clone(), deletes.0.clone());
            self.run(env, move |merge| {
                merge.add_source(&batch, SourceFacts { deletes: &deletes, names: &names })
            })
        })
    }

    #[napi(catch_unwind)]
    pub fn add_stored<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
    ) -> napi::Result<PromiseRaw<'env, ()>> {
        guard(|| {
            let batch = batch.get()?.clone();
            self.run(env, move |merge| merge.add_stored(&batch))
        })
    }

    /// Resolves the next keys, and gives the rows that a patch inserts for them. Gives null once
    /// all keys are resolved.
    #[napi(catch_unwind)]
    pub fn resolve_next<'env>(
        &self,
        env: &'env Env,
    ) -> napi::Result<PromiseRaw<'env, Option<Batch>>> {
        guard(|| self.run(env, |merge| Ok(merge.resolve_next()?.map(Batch::new))))
    }

    /// Takes out the decisions, once all keys are resolved.
    #[napi(catch_unwind)]
    pub fn take_outcome(&self) -> napi::Result<MergeOutcome> {
        guard(|| {
            let outcome = std::mem::take(&mut lock(self.get()?).outcome);
            let sets =
                |all: Addresses| all.sets.into_iter().map(|(id, rows)| (id, rows.into())).collect();
            let halves = |address: u64| [address as u32, (address >> 32) as u32];
            Ok(MergeOutcome {
                deleted: sets(outcome.deleted),
                patched: sets(outcome.patched),
                dropped: sets(outcome.dropped),
                origins: outcome
                    .origins
                    .into_iter()
                    .flatten()
                    .flat_map(halves)
                    .collect::<Vec<_>>()
                    .into(),
                rows_inserted: outcome.rows_inserted as f64,
                rows_updated: outcome.rows_updated as f64,
                rows_skipped: outcome.rows_skipped as f64,
                refusal: outcome
                    .refusal
                    .map(|it| (halves(it.address)[1], it.address as u32, it.column as u32)),
            })
        })
    }

    /// Gives stored rows with their patches applied, and without their addresses.
    #[napi(catch_unwind)]
    pub fn apply_patches<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
    ) -> napi::Result<PromiseRaw<'env, Batch>> {
        guard(|| {
            let batch = batch.get()?.clone();
            self.run(env, move |merge| merge.apply_patches(&batch).map(Batch::new))
        })
    }

    #[napi]
    pub fn close(&mut self) {
        self.0 = None;
    }
}

impl Merge {
    fn get(&self) -> Result<&Arc<Mutex<merge::Merge>>> {
        self.0.as_ref().ok_or_else(Error::closed)
    }

    fn run<'env, T: ToNapiValue + Send + 'static>(
        &self,
        env: &'env Env,
        work: impl FnOnce(&mut merge::Merge) -> Result<T> + Send + 'static,
    ) -> Result<PromiseRaw<'env, T>> {
        let merge = self.get()?.clone();
        promise(env, async move { work(&mut lock(&merge)) })
    }
}
