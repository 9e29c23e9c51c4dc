//! Imports and exports of files.

use std::sync::Arc;

use futures::FutureExt;
use lancewright_bridge::{Callback, Pull, promise, to_js, to_json};
use lancewright_file::{Error, Result, read::Source, runtime};
use lancewright_formats::{
    export::Export,
    import::{self, Event, Input, Job, Origin},
};
use napi::{
    Env,
    bindgen_prelude::{Object, Unknown},
};
use napi_derive::napi;
use serde_json::json;
use tokio::sync::Mutex;

use crate::{
    batch::Batch,
    remote::{Ranges, Uploads, ask},
    values::{data, field, optional},
};

#[napi]
pub struct FileImport(Pull<Event>);

#[napi]
impl FileImport {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, job: Object) -> napi::Result<Self> {
        Ok(Self(Pull::new(import::start(job_of(env, &job).map_err(to_js)?))))
    }

    /// Resolves to the next event, or to null after the last event or after `close`.
    #[napi(catch_unwind)]
    pub fn next<'env>(&self, env: &'env Env) -> napi::Result<Unknown<'env>> {
        self.0.next(env, |event| ImportEvent(Some(event)))
    }

    #[napi(catch_unwind)]
    pub fn close(&self) {
        self.0.close();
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
    pub fn describe(&self) -> String {
        to_json(&match &self.0 {
            Some(Event::Rows(part)) => json!({
                "kind": "rows",
                "fields": part.fields,
                "input": part.input,
                "fraction": part.fraction,
                "rejects": part.rejects,
            }),
            Some(Event::End(report)) => json!({ "kind": "end", "report": report }),
            _ => json!({ "kind": "restart" }),
        })
    }

    #[napi(catch_unwind)]
    pub fn batch(&self) -> Option<Batch> {
        let Some(Event::Rows(part)) = &self.0 else { return None };
        Some(Batch::new(part.batch.clone()))
    }

    /// JSON with the record number, line and text that a row was parsed from, or `null` if the
    /// input is not text.
    #[napi(catch_unwind)]
    pub fn origin_of(&self, row: u32) -> String {
        let Some(Event::Rows(part)) = &self.0 else { return "null".into() };
        to_json(&part.origin_of(row as usize))
    }

    #[napi]
    pub fn close(&mut self) {
        self.0 = None;
    }
}

#[napi]
pub struct FileExport(Arc<Mutex<Option<Export>>>);

#[napi]
impl FileExport {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, job: Object) -> napi::Result<Self> {
        let uploads = Uploads(Callback::new(env, field(&job, "upload").map_err(to_js)?)?);
        let export =
            data(&job, "settings").and_then(|settings| Export::new(settings, Arc::new(uploads)));
        Ok(Self(Arc::new(Mutex::new(Some(export.map_err(to_js)?)))))
    }

    #[napi(catch_unwind)]
    pub fn write<'env>(&self, env: &'env Env, batch: &Batch) -> napi::Result<Unknown<'env>> {
        let (export, batch) = (self.0.clone(), batch.get().map_err(to_js)?.clone());
        promise(env, async move {
            export.lock().await.as_mut().ok_or_else(Error::closed)?.write(batch).await
        })
    }

    /// Completes the files. Resolves to a JSON array of their names.
    #[napi(catch_unwind)]
    pub fn finish<'env>(&self, env: &'env Env) -> napi::Result<Unknown<'env>> {
        let export = self.0.clone();
        promise(env, async move {
            Ok(to_json(&export.lock().await.as_mut().ok_or_else(Error::closed)?.finish().await?))
        })
    }

    #[napi(catch_unwind)]
    pub fn close(&self) {
        let export = self.0.clone();
        runtime::detach(async move { *export.lock().await = None });
    }
}

fn job_of(env: &Env, job: &Object) -> Result<Job> {
    let inputs = field::<Vec<Object>>(job, "inputs")?;
    Ok(Job {
        inputs: inputs.iter().map(|input| input_of(env, input)).collect::<Result<_>>()?,
        options: Arc::new(data(job, "options")?),
        held: data(job, "held")?,
        ignores_new: field(job, "ignoresNew")?,
        mode: data(job, "mode")?,
    })
}

fn input_of(env: &Env, input: &Object) -> Result<Input> {
    let label: String = field(input, "label")?;
    let size = optional::<i64>(input, "size")?.map(|size| size as u64);
    let callback = optional::<Unknown>(input, "read")?.map(|read| Callback::new(env, read));
    let origin = match (callback.transpose().map_err(Error::internal)?, size) {
        (Some(callback), Some(size)) => {
            let source: Arc<dyn Source> = Arc::new(Ranges { callback, label: label.clone() });
            Origin::Remote { source, size }
        }
        (Some(callback), None) => Origin::Stream(Arc::new(move || {
            let callback = callback.clone();
            async move { ask(&callback, |_| Ok(Vec::new())).await.map(Into::into) }.boxed()
        })),
        (None, size) => {
            Origin::Local { path: field::<String>(input, "path")?.into(), size: size.unwrap_or(0) }
        }
    };
    Ok(Input {
        label: label.into(),
        origin,
        hint: data(input, "hint")?,
        folders: data(input, "folders")?,
        cuts_near: data::<Option<Vec<f64>>>(input, "cutsNear")?
            .into_iter()
            .flatten()
            .map(|at| at as u64)
            .collect(),
        section: optional::<String>(input, "section")?
            .map(|json| serde_json::from_str(&json))
            .transpose()
            .map_err(Error::internal)?,
    })
}
