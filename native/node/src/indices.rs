//! The classes that read the definitions of indices, train vector models and build segments.

use std::{collections::HashMap, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, BoxFuture, abortable},
};
use lancewright_bridge::{guard, promise, to_json};
use lancewright_file::{
    Error, Result, arrays, leaf_type,
    read::OpenIndexFile,
    runtime::{self, Task},
};
use lancewright_index::{
    Limits, Recipe, Rows, SegmentFiles, build_segment, rows_of, text,
    vector::{self, Model},
};
use napi::{Env, bindgen_prelude::PromiseRaw};
use napi_derive::napi;
use tokio::sync::mpsc;

use crate::{
    batch::Batch,
    fragments::{StoredFile, file_of},
    writer::{FileDestination, destination_of},
};

/// What a file of an index says of itself.
#[napi(object, object_from_js = false)]
pub struct IndexFileInfo {
    pub rows: f64,
    /// The metadata of its schema.
    pub metadata: HashMap<String, String>,
    /// For the `metadata.lance` of a full-text segment, its parameters as JSON. They are absent unless
    /// the addon writes the same tokens in the same format.
    pub text_params: Option<String>,
}

#[napi(catch_unwind)]
pub fn read_index_file<'env>(
    env: &'env Env,
    file: StoredFile,
) -> napi::Result<PromiseRaw<'env, IndexFileInfo>> {
    guard(|| {
        let opening = OpenIndexFile::open(file_of(env, file)?);
        promise(env, async move {
            let file = opening.await?;
            Ok(IndexFileInfo {
                rows: file.rows() as f64,
                text_params: text::params_in(file.metadata()).map(str::to_owned),
                metadata: file.metadata().clone(),
            })
        })
    })
}

/// The centroids and the quantizer of a vector index.
#[napi]
pub struct VectorModel(Arc<Model>);

#[napi]
impl VectorModel {
    #[napi(getter)]
    pub fn partitions(&self) -> u32 {
        self.0.partitions() as u32
    }

    /// Whether the segments of both models can be merged.
    #[napi]
    pub fn is_same_as(&self, other: &VectorModel) -> bool {
        self.0.is_same_as(&other.0)
    }
}

/// Reads a segment's model from its `index.idx` and `auxiliary.idx`. Resolves to null unless the addon
/// can encode vectors exactly as they were.
#[napi(catch_unwind)]
pub fn read_vector_model<'env>(
    env: &'env Env,
    index: StoredFile,
    auxiliary: StoredFile,
) -> napi::Result<PromiseRaw<'env, Option<VectorModel>>> {
    guard(|| {
        let opening = futures::future::try_join(
            OpenIndexFile::open(file_of(env, index)?),
            OpenIndexFile::open(file_of(env, auxiliary)?),
        );
        promise(env, async move {
            let (index, auxiliary) = opening.await?;
            Ok(Model::read(&index, &auxiliary).await?.map(|model| VectorModel(Arc::new(model))))
        })
    })
}

/// What to build, and where. A vector segment needs only the first three, and its model.
#[napi(object, object_to_js = false)]
pub struct SegmentSettings<'env> {
    pub destination: FileDestination<'env>,
    pub file_version: String,
    pub memory_limit: i64,
    /// For a BTREE or a BITMAP segment, the Lance logical type of the values.
    pub value_type: Option<String>,
    /// For a BTREE segment, the rows in each page.
    pub page_rows: Option<u32>,
    /// For a full-text segment, its parameters as JSON.
    pub text_params: Option<String>,
}

/// What an `IndexJob` has made.
#[napi(object, object_from_js = false)]
#[derive(Default)]
pub struct IndexJobResult {
    /// After a build: JSON that lists the segment's files.
    pub files: Option<String>,
    /// After a training: the model, and the number of vectors that an index of the rows would hold.
    pub model: Option<VectorModel>,
    pub vectors: Option<f64>,
}

/// Work on all rows of a scan of one field with row addresses: building a segment, or training a model.
#[napi]
pub struct IndexJob {
    input: Option<mpsc::Sender<arrays::Batch>>,
    stop: AbortHandle,
    /// Locked while the task is awaited, so that `abort` waits for a `finish` in progress.
    task: Arc<tokio::sync::Mutex<Option<Task<IndexJobResult>>>>,
}

#[napi]
impl IndexJob {
    #[napi(factory, catch_unwind)]
    pub fn build(
        env: &Env,
        settings: SegmentSettings,
        model: Option<&VectorModel>,
    ) -> napi::Result<Self> {
        guard(|| {
            let limits = Limits::new(settings.memory_limit as usize);
            let recipe = recipe_of(&settings, model)?;
            let destination = destination_of(env, settings.destination)?;
            let files = SegmentFiles::new(destination, &settings.file_version, limits)?;
            Ok(Self::start(limits, |rows| {
                let building = build_segment(recipe, rows, files, limits);
                async move {
                    Ok(IndexJobResult {
                        files: Some(to_json(&building.await?)),
                        ..Default::default()
                    })
                }
                .boxed()
            }))
        })
    }

    /// `training` is the JSON of a `Training` of the index crate.
    #[napi(factory, catch_unwind)]
    pub fn train(training: String, memory_limit: i64) -> napi::Result<Self> {
        guard(|| {
            let training = serde_json::from_str(&training).map_err(Error::internal)?;
            let limits = Limits::new(memory_limit as usize);
            let result_of = |(model, vectors): (Model, u64)| IndexJobResult {
                model: Some(VectorModel(Arc::new(model))),
                vectors: Some(vectors as f64),
                files: None,
            };
            Ok(Self::start(limits, |rows| {
                vector::train(rows, training, limits).map(move |it| it.map(result_of)).boxed()
            }))
        })
    }

    /// Resolves once the job has room for the batch. If to false, the job has failed, and `finish`
    /// says why.
    #[napi(catch_unwind)]
    pub fn push<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
    ) -> napi::Result<PromiseRaw<'env, bool>> {
        guard(|| {
            let (input, batch) =
                (self.input.clone().ok_or_else(Error::closed)?, batch.get()?.clone());
            promise(env, async move { Ok(input.send(batch).await.is_ok()) })
        })
    }

    /// Ends the input, and waits for the result.
    #[napi(catch_unwind)]
    pub fn finish<'env>(
        &mut self,
        env: &'env Env,
    ) -> napi::Result<PromiseRaw<'env, IndexJobResult>> {
        guard(|| promise(env, self.end()))
    }

    /// Stops the job. Once this resolves, it creates no more files.
    #[napi(catch_unwind)]
    pub fn abort<'env>(&mut self, env: &'env Env) -> napi::Result<PromiseRaw<'env, ()>> {
        self.stop.abort();
        guard(|| promise(env, self.end().map(|_| Ok(()))))
    }
}

impl IndexJob {
    fn start(
        limits: Limits,
        work: impl FnOnce(Rows) -> BoxFuture<'static, Result<IndexJobResult>>,
    ) -> Self {
        let (input, mut batches) = mpsc::channel(1);
        let scanned = futures::stream::poll_fn(move |context| batches.poll_recv(context));
        let (work, stop) = abortable(work(rows_of(scanned.map(Ok).boxed(), limits)));
        let task =
            runtime::spawn(work.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::closed()))));
        Self { input: Some(input), stop, task: Arc::new(Some(task).into()) }
    }

    fn end(&mut self) -> impl Future<Output = Result<IndexJobResult>> + use<> {
        self.input = None;
        let task = self.task.clone();
        async move {
            let mut task = task.lock().await;
            task.take().ok_or_else(Error::closed)?.await
        }
    }
}

/// A job that JavaScript has let go of, as a worker does when it exits, must not take the rows so far
/// for all.
impl Drop for IndexJob {
    fn drop(&mut self) {
        if self.input.is_some() {
            self.stop.abort();
        }
    }
}

fn recipe_of(settings: &SegmentSettings, model: Option<&VectorModel>) -> Result<Recipe> {
    let SegmentSettings { value_type, page_rows, text_params, .. } = settings;
    let value_type = value_type.as_deref().map(leaf_type).transpose()?;
    let params = text_params.as_deref().and_then(text::Params::parse);
    Ok(match (model, params, value_type, page_rows) {
        (Some(model), ..) => Recipe::Vector(model.0.clone()),
        (_, Some(params), ..) => Recipe::FullText(params),
        (_, _, Some(value_type), &Some(rows @ 1..)) => {
            Recipe::BTree { page_rows: rows as usize, value_type }
        }
        (_, _, Some(value_type), None) => Recipe::Bitmap { value_type },
        _ => return Err(Error::internal("a segment's settings name no kind of index")),
    })
}
