//! Imports and exports of files.

use std::sync::Arc;

use futures::FutureExt;
use lancewright_bridge::{Callback, JsStream, guard, promise, to_json};
use lancewright_file::{Error, Result, runtime};
use lancewright_formats::{
    export::Export,
    import::{self, Event, Input, InputSource, Job},
};
use napi::{Env, bindgen_prelude::PromiseRaw};
use napi_derive::napi;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    batch::Batch,
    remote::{ReadRange, RemoteSource, Upload, Uploads, call_js},
    values::from_json,
};

/// The files to import, and how to read them.
#[napi(object, object_to_js = false)]
pub struct ImportJob<'env> {
    #[napi(ts_type = "readonly ImportInput[]")]
    pub inputs: Vec<ImportInput<'env>>,
    /// The `Options` of `lancewright-formats`.
    #[napi(ts_type = "object")]
    pub options: Value,
    /// The fields whose types are declared, and so are not inferred.
    #[napi(ts_type = "readonly { readonly name: string }[]")]
    pub held: Value,
    /// Whether columns and nested fields that are not in `held` are skipped.
    pub ignores_new: bool,
    /// Whether types are inferred from a sample, from all the text, or from all the text without
    /// giving rows.
    #[napi(ts_type = "'optimistic' | 'surveyed' | 'inspect'")]
    pub mode: Value,
    /// The `BatchLayout` of `lancewright-formats`.
    #[napi(
        ts_type = "{ allowsRuns: boolean; keyLists?: { column: string; implied: readonly string[] } }"
    )]
    pub layout: Option<Value>,
}

/// One file or stream to import. It is read through `read` if that is given, and otherwise from the
/// local `path`. For a stream, `read` ignores its range, and replies with the next bytes or none.
#[napi(object, object_to_js = false)]
pub struct ImportInput<'env> {
    pub path: Option<String>,
    pub read: Option<ReadRange<'env>>,
    /// The size of a file. A stream has none.
    pub size: Option<i64>,
    /// The input's name in error messages.
    pub label: String,
    /// The format that the file's name suggests.
    pub hint: Option<String>,
    /// The keys and values of the `key=value` folders in the file's path.
    #[napi(ts_type = "readonly (readonly [string, string | null])[]")]
    pub folders: Value,
    /// Ascending byte offsets. The import reports a split point near each.
    #[napi(ts_type = "readonly number[]")]
    pub cuts_near: Option<Vec<f64>>,
    /// JSON of the only split of the file to read.
    pub section: Option<String>,
}

/// The format of an export, and where its files go.
#[napi(object, object_to_js = false)]
pub struct ExportJob<'env> {
    /// The export `Settings` of `lancewright-formats`.
    #[napi(ts_type = "object")]
    pub settings: Value,
    pub upload: Upload<'env>,
}

/// A running import, which is read as a sequence of events.
#[napi]
pub struct FileImport(JsStream<Event>);

#[napi]
impl FileImport {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, job: ImportJob) -> napi::Result<Self> {
        guard(|| Ok(Self(JsStream::new(import::start(job_of(env, job)?)))))
    }

    /// Resolves to the next event, or to null after the last event or after `close`.
    #[napi(catch_unwind)]
    pub fn next<'env>(
        &self,
        env: &'env Env,
    ) -> napi::Result<PromiseRaw<'env, Option<ImportEvent>>> {
        guard(|| self.0.next(env, |event| ImportEvent(Some(event))))
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> napi::Result<()> {
        guard(|| {
            self.0.close();
            Ok(())
        })
    }
}

/// One event of an import: a batch of rows, a restart, or the final report. Its owner must call
/// `close`.
#[napi]
pub struct ImportEvent(Option<Event>);

#[napi]
impl ImportEvent {
    /// The event's kind and details, as JSON.
    #[napi(catch_unwind)]
    pub fn describe(&self) -> napi::Result<String> {
        guard(|| {
            Ok(to_json(&match &self.0 {
                Some(Event::Rows(part)) => json!({
                    "kind": "rows",
                    "fields": part.fields,
                    "input": part.input,
                    "fraction": part.fraction,
                    "rejects": part.rejects,
                }),
                Some(Event::End(report)) => json!({ "kind": "end", "report": report }),
                _ => json!({ "kind": "restart" }),
            }))
        })
    }

    /// The event's rows, or null if it has none.
    #[napi(catch_unwind)]
    pub fn batch(&self) -> napi::Result<Option<Batch>> {
        guard(|| {
            let Some(Event::Rows(part)) = &self.0 else { return Ok(None) };
            Ok(Some(Batch::new(part.batch.clone())))
        })
    }

    /// JSON with the record number, line and text that a row was parsed from, or `null` if the
    /// input is not text.
    #[napi(catch_unwind)]
    pub fn origin_of(&self, row: u32) -> napi::Result<String> {
        guard(|| {
            let Some(Event::Rows(part)) = &self.0 else { return Ok("null".into()) };
            Ok(to_json(&part.origin_of(row as usize)))
        })
    }

    #[napi]
    pub fn close(&mut self) {
        self.0 = None;
    }
}

/// Writes batches as CSV, JSON, Parquet, Avro or Arrow files.
#[napi]
pub struct FileExport(Arc<Mutex<Option<Export>>>);

#[napi]
impl FileExport {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, job: ExportJob) -> napi::Result<Self> {
        guard(|| {
            let uploads = Uploads(Callback::new(env, job.upload)?);
            let export = from_json(job.settings)
                .and_then(|settings| Export::new(settings, Arc::new(uploads)));
            Ok(Self(Arc::new(Mutex::new(Some(export?)))))
        })
    }

    #[napi(catch_unwind)]
    pub fn write<'env>(&self, env: &'env Env, batch: &Batch) -> napi::Result<PromiseRaw<'env, ()>> {
        guard(|| {
            let (export, batch) = (self.0.clone(), batch.get()?.clone());
            promise(env, async move {
                export.lock().await.as_mut().ok_or_else(Error::closed)?.write(batch).await
            })
        })
    }

    /// Completes the files. Resolves to a JSON array of their names.
    #[napi(catch_unwind)]
    pub fn finish<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, String>> {
        guard(|| {
            let export = self.0.clone();
            promise(env, async move {
                Ok(to_json(
                    &export.lock().await.as_mut().ok_or_else(Error::closed)?.finish().await?,
                ))
            })
        })
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> napi::Result<()> {
        guard(|| {
            let export = self.0.clone();
            runtime::spawn_detached(async move { *export.lock().await = None });
            Ok(())
        })
    }
}

fn job_of(env: &Env, job: ImportJob) -> Result<Job> {
    Ok(Job {
        inputs: job.inputs.into_iter().map(|input| input_of(env, input)).collect::<Result<_>>()?,
        options: Arc::new(from_json(job.options)?),
        declared: from_json(job.held)?,
        ignores_new: job.ignores_new,
        mode: from_json(job.mode)?,
        layout: job.layout.map(from_json).transpose()?.unwrap_or_default(),
    })
}

fn input_of(env: &Env, input: ImportInput) -> Result<Input> {
    let callback = input.read.map(|read| Callback::new(env, read)).transpose()?;
    let source = match (callback, input.size.map(|size| size as u64), input.path) {
        (Some(callback), Some(size), _) => {
            let remote = RemoteSource { callback, label: input.label.clone() };
            InputSource::Remote { source: Arc::new(remote), size }
        }
        (Some(callback), None, _) => InputSource::Stream(Arc::new(move || {
            let callback = callback.clone();
            async move { call_js(&callback, |reply| (reply, 0.0, 0.0)).await.map(Into::into) }
                .boxed()
        })),
        (None, size, Some(path)) => {
            InputSource::Local { path: path.into(), size: size.unwrap_or(0) }
        }
        (None, _, None) => return Err(Error::internal("path is missing")),
    };
    let split = input.section.map(|json| serde_json::from_str(&json)).transpose();
    Ok(Input {
        label: input.label.into(),
        source,
        hint: from_json(input.hint.into())?,
        folders: from_json(input.folders)?,
        split_offsets: input.cuts_near.into_iter().flatten().map(|at| at as u64).collect(),
        split: split.map_err(Error::internal)?,
    })
}
