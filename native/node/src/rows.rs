//! Sets of rows and of keys, and the searches that find rows in fragments.

use std::sync::{Arc, Mutex};

use lancewright_bridge::{promise, to_js};
use lancewright_file::{
    self as file, Error,
    read::{self, Gathered, Position},
    runtime::lock,
};
use napi::{
    Env,
    bindgen_prelude::{Buffer, Object, Unknown},
};
use napi_derive::napi;

use crate::{
    batch::Batch,
    scan::{Query, deletions_of, fragment_of, fragments_of},
};

/// An immutable set of row offsets within one fragment.
#[napi]
pub struct RowSet(Arc<file::RowSet>);

#[napi]
impl RowSet {
    #[napi(factory, catch_unwind)]
    pub fn range(start: u32, end: u32) -> Self {
        file::RowSet::range(start..end).into()
    }

    #[napi(factory, catch_unwind)]
    pub fn decode(file: Object, physical_rows: i64) -> napi::Result<Self> {
        Ok(deletions_of(&file).and_then(|f| f.decode(physical_rows as u64)).map_err(to_js)?.into())
    }

    /// Groups the row addresses in the last column of `batch` by fragment id.
    #[napi(catch_unwind)]
    pub fn addressed_in(batch: &Batch) -> napi::Result<Vec<(u32, RowSet)>> {
        let sets = file::RowSet::addressed_in(batch.get().map_err(to_js)?);
        Ok(sets.into_iter().map(|(id, rows)| (id, rows.into())).collect())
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
    pub fn union(&self, other: &RowSet) -> Self {
        self.0.union(&other.0).into()
    }

    #[napi(catch_unwind)]
    pub fn minus(&self, other: &RowSet) -> Self {
        self.0.minus(&other.0).into()
    }

    #[napi(catch_unwind)]
    pub fn moved<'env>(
        &self,
        env: &'env Env,
        dropped: &RowSet,
        shift: i64,
        rows: u32,
    ) -> napi::Result<Unknown<'env>> {
        let (set, dropped) = (self.0.clone(), dropped.0.clone());
        promise(env, async move { Ok(Self::from(set.moved(&dropped, shift, rows))) })
    }

    #[napi(catch_unwind)]
    pub fn encode(&self) -> Buffer {
        self.0.encode().into()
    }
}

impl From<file::RowSet> for RowSet {
    fn from(set: file::RowSet) -> Self {
        Self(Arc::new(set))
    }
}

/// The keys of an upsert, in native memory. The garbage collector does not know their size, so
/// their owner must call `close`.
#[napi]
pub struct KeySet {
    keys: Option<Arc<read::KeySet>>,
    superseded: std::collections::HashMap<u32, file::RowSet>,
    next: Option<Position>,
}

#[napi]
impl KeySet {
    /// The fragment index and the row at which to continue, or null if all keys were read.
    #[napi(getter)]
    pub fn next(&self) -> Option<Vec<u32>> {
        self.next.map(|Position { fragment, row }| vec![fragment, row])
    }

    #[napi(catch_unwind)]
    pub fn superseded_in(&self, fragment: u32) -> RowSet {
        self.superseded.get(&fragment).cloned().unwrap_or_default().into()
    }

    #[napi]
    pub fn close(&mut self) {
        self.keys = None;
    }
}

#[napi(catch_unwind)]
pub fn gather_keys<'env>(
    env: &'env Env,
    query: &Query,
    fragments: Vec<Object>,
    fragment: u32,
    row: u32,
    limit: i64,
) -> napi::Result<Unknown<'env>> {
    let fragments = fragments_of(env, &fragments);
    let start = Position { fragment, row };
    let gathering =
        read::KeySet::gather(query.0.clone(), fragments.map_err(to_js)?, start, limit as usize);
    promise(env, async move {
        let Gathered { keys, superseded, next } = gathering.await?;
        Ok(KeySet { keys: Some(Arc::new(keys)), superseded, next })
    })
}

#[napi(catch_unwind)]
pub fn find_rows<'env>(
    env: &'env Env,
    query: &Query,
    fragment: Object,
    keys: Option<&KeySet>,
) -> napi::Result<Unknown<'env>> {
    let keys = keys.map(|set| set.keys.clone().ok_or_else(Error::closed)).transpose();
    let fragment = fragment_of(env, &fragment).map_err(to_js)?;
    let finding = read::find(query.0.clone(), fragment, keys.map_err(to_js)?);
    promise(env, async move { finding.await.map(RowSet::from) })
}

#[napi]
pub struct KeySurvey(Arc<Mutex<Option<read::KeySurvey>>>);

#[napi]
impl KeySurvey {
    #[napi(constructor)]
    pub fn new(share: f64) -> Self {
        Self(Arc::new(Mutex::new(Some(read::KeySurvey::new(share)))))
    }

    #[napi(catch_unwind)]
    pub fn add<'env>(&self, env: &'env Env, batch: &Batch) -> napi::Result<Unknown<'env>> {
        let (survey, batch) = (self.0.clone(), batch.get().map_err(to_js)?.clone());
        promise(env, async move { lock(&survey).as_mut().ok_or_else(Error::closed)?.add(&batch) })
    }

    #[napi(catch_unwind)]
    pub fn finish<'env>(&self, env: &'env Env, count: u32) -> napi::Result<Unknown<'env>> {
        let survey = lock(&self.0).take().ok_or_else(Error::closed);
        promise(env, async move { survey?.finish(count as usize).map(Batch::new) })
    }
}
