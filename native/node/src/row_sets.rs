//! Sets of rows and of keys, and the searches that find rows in fragments.

use std::sync::{Arc, Mutex};

use lancewright_bridge::{guard, promise};
use lancewright_file::{
    self as file, Error,
    read::{self, CollectedKeys},
    runtime::lock,
};
use napi::{
    Env,
    bindgen_prelude::{Buffer, ClassInstance, PromiseRaw, Uint32Array},
};
use napi_derive::napi;

use crate::{
    batch::Batch,
    fragments::{DeletionBytes, FragmentFiles, deletions_of, fragment_of, fragments_of},
    scan::Query,
};

/// An immutable set of row offsets within one fragment.
#[napi]
pub struct RowSet(
    pub(crate) Arc<file::RowSet>,
    /// For rows that were found by their keys, the number of each one's key.
    Vec<u32>,
);

#[napi]
impl RowSet {
    /// The offsets from `start` up to, but not including, `end`.
    #[napi(factory, catch_unwind)]
    pub fn range(start: u32, end: u32) -> napi::Result<Self> {
        guard(|| Ok(file::RowSet::range(start..end).into()))
    }

    /// The set of these offsets, which may be in any order.
    #[napi(factory, catch_unwind)]
    pub fn of(rows: Uint32Array) -> napi::Result<Self> {
        guard(|| Ok(rows.iter().copied().collect::<file::RowSet>().into()))
    }

    /// The offsets in ascending order.
    #[napi(catch_unwind)]
    pub fn to_array(&self) -> napi::Result<Uint32Array> {
        guard(|| Ok(self.0.iter().collect::<Vec<_>>().into()))
    }

    /// Decodes the deletion file of a fragment with `physicalRows` rows.
    #[napi(factory, catch_unwind)]
    pub fn decode(file: DeletionBytes, physical_rows: i64) -> napi::Result<Self> {
        guard(|| Ok(deletions_of(file).decode(physical_rows as u64)?.into()))
    }

    /// Groups the row addresses in the last column of `batch` by fragment id.
    #[napi(catch_unwind)]
    pub fn from_row_addresses(batch: &Batch) -> napi::Result<Vec<(u32, RowSet)>> {
        guard(|| {
            let sets = file::RowSet::from_row_addresses(batch.get()?);
            Ok(sets.into_iter().map(|(id, rows)| (id, rows.into())).collect())
        })
    }

    #[napi(getter)]
    pub fn size(&self) -> f64 {
        self.0.count() as f64
    }

    #[napi]
    pub fn has(&self, row: u32) -> bool {
        self.0.contains(row)
    }

    #[napi(catch_unwind)]
    pub fn union(&self, other: &RowSet) -> napi::Result<Self> {
        guard(|| Ok(self.0.union(&other.0).into()))
    }

    #[napi(catch_unwind)]
    pub fn minus(&self, other: &RowSet) -> napi::Result<Self> {
        guard(|| Ok(self.0.minus(&other.0).into()))
    }

    /// Maps these offsets into a compacted fragment of `rows` rows, in which the rows in `dropped`
    /// are gone and the others have moved by `shift`.
    #[napi(catch_unwind)]
    pub fn remap<'env>(
        &self,
        env: &'env Env,
        dropped: &RowSet,
        shift: i64,
        rows: u32,
    ) -> napi::Result<PromiseRaw<'env, RowSet>> {
        guard(|| {
            let (set, dropped) = (self.0.clone(), dropped.0.clone());
            promise(env, async move { Ok(Self::from(set.remap(&dropped, shift, rows))) })
        })
    }

    /// Serialises the set as a portable Roaring bitmap.
    #[napi(catch_unwind)]
    pub fn encode(&self) -> napi::Result<Buffer> {
        guard(|| Ok(self.0.encode().into()))
    }
}

impl From<file::RowSet> for RowSet {
    fn from(set: file::RowSet) -> Self {
        Self(Arc::new(set), Vec::new())
    }
}

/// The keys of an upsert, in native memory. The garbage collector does not know their size, so
/// their owner must call `close`.
#[napi]
pub struct KeySet {
    keys: Option<Arc<read::KeySet>>,
    superseded: std::collections::HashMap<u32, file::RowSet>,
}

#[napi]
impl KeySet {
    /// The rows of the fragment with this index whose key occurs again in a later row.
    #[napi(catch_unwind)]
    pub fn superseded_in(&self, fragment: u32) -> napi::Result<RowSet> {
        guard(|| Ok(self.superseded.get(&fragment).cloned().unwrap_or_default().into()))
    }

    #[napi]
    pub fn close(&mut self) {
        self.keys = None;
    }
}

/// Reads the keys of all rows of `fragments`. The query's columns are the key. Resolves to null if
/// they take more than about `limit` bytes.
#[napi(catch_unwind)]
pub fn collect_keys<'env>(
    env: &'env Env,
    query: &Query,
    fragments: Vec<FragmentFiles>,
    limit: i64,
) -> napi::Result<PromiseRaw<'env, Option<KeySet>>> {
    guard(|| {
        let collecting =
            read::KeySet::collect(query.0.clone(), fragments_of(env, fragments)?, limit as usize);
        let wrap =
            |CollectedKeys { keys, superseded }| KeySet { keys: Some(Arc::new(keys)), superseded };
        promise(env, async move { Ok(collecting.await?.map(wrap)) })
    })
}

/// Counts the distinct keys of some rows. Each of `found` is a result of `findRows` with the same
/// keys, and counts as far as it is in its counterpart among `live`.
#[napi(catch_unwind)]
pub fn count_keys(
    found: Vec<ClassInstance<RowSet>>,
    live: Vec<ClassInstance<RowSet>>,
) -> napi::Result<f64> {
    guard(|| {
        let numbers = found.iter().zip(&live).flat_map(|(found, live)| {
            found
                .0
                .iter()
                .zip(&found.1)
                .filter(|(row, _)| live.0.contains(*row))
                .map(|(_, &number)| number)
        });
        Ok(numbers.collect::<file::RowSet>().count() as f64)
    })
}

/// Finds the rows of a fragment whose key is in `keys` or, without `keys`, that pass the query's
/// filter. The result includes deleted rows.
#[napi(catch_unwind)]
pub fn find_rows<'env>(
    env: &'env Env,
    query: &Query,
    fragment: FragmentFiles,
    keys: Option<&KeySet>,
) -> napi::Result<PromiseRaw<'env, RowSet>> {
    guard(|| {
        let keys = keys.map(|set| set.keys.clone().ok_or_else(Error::closed)).transpose();
        let fragment = fragment_of(env, fragment)?;
        let finding = read::find(query.0.clone(), fragment, keys?);
        promise(env, async move { finding.await.map(|(rows, keys)| RowSet(Arc::new(rows), keys)) })
    })
}

/// Samples a key column, to divide its values into ranges with about equal numbers of rows.
#[napi]
pub struct KeySampler(Arc<Mutex<Option<read::KeySampler>>>);

#[napi]
impl KeySampler {
    /// Makes a sampler that keeps the fraction `share` of the rows.
    #[napi(constructor)]
    pub fn new(share: f64) -> Self {
        Self(Arc::new(Mutex::new(Some(read::KeySampler::new(share)))))
    }

    /// Adds the next rows. The batch has the key as its only column.
    #[napi(catch_unwind)]
    pub fn add<'env>(&self, env: &'env Env, batch: &Batch) -> napi::Result<PromiseRaw<'env, ()>> {
        guard(|| {
            let (sampler, batch) = (self.0.clone(), batch.get()?.clone());
            promise(
                env,
                async move { lock(&sampler).as_mut().ok_or_else(Error::closed)?.add(&batch) },
            )
        })
    }

    /// Resolves to up to `count` key ranges. The column `least` is each range's lower bound, and
    /// `offset` and `limit` give a span of rows that holds all of its keys.
    #[napi(catch_unwind)]
    pub fn finish<'env>(
        &self,
        env: &'env Env,
        count: u32,
    ) -> napi::Result<PromiseRaw<'env, Batch>> {
        guard(|| {
            let sampler = lock(&self.0).take().ok_or_else(Error::closed);
            promise(env, async move { sampler?.finish(count as usize).map(Batch::new) })
        })
    }
}
