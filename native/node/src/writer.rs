//! The classes that write data files.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, cast::AsArray};
use lancewright_bridge::{Callback, promise, to_js, to_json};
use lancewright_file::{
    Column, Compression, Error, Result, Schema,
    arrays::{self, Conformed},
    write::{self, Destination, Folder, Format, Settings, Writer},
};
use napi::{
    Env,
    bindgen_prelude::{Object, Unknown},
};
use napi_derive::napi;

use crate::{
    batch::Batch,
    remote::Uploads,
    values::{TypedArray, field, optional},
};

#[napi]
pub struct Budget(Arc<write::Budget>);

#[napi]
impl Budget {
    #[napi(constructor)]
    pub fn new(limit: i64, compression: String) -> Self {
        Self(Arc::new(write::Budget::new(limit as usize, compression_of(&compression))))
    }
}

#[napi]
pub struct FileWriter {
    writer: Arc<Writer>,
    format: Format,
    requirements: Column,
}

#[napi]
impl FileWriter {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        settings: Object,
        fields: TypedArray,
        budget: &Budget,
    ) -> napi::Result<Self> {
        let settings = settings_of(env, &settings, budget).map_err(to_js)?;
        let (format, schema) = (settings.format, Schema::decode(&fields.to_vec()).map_err(to_js)?);
        let requirements = format.requirements(&schema);
        Ok(Self { writer: Arc::new(Writer::new(settings, Arc::new(schema))), format, requirements })
    }

    #[napi(catch_unwind)]
    pub fn grow(&mut self, fields: TypedArray) -> napi::Result<()> {
        let schema = Schema::decode(&fields.to_vec()).map_err(to_js)?;
        self.requirements = self.format.requirements(&schema);
        self.writer.grow(Arc::new(schema)).map_err(to_js)
    }

    /// Conforms `batch` to the schema and writes it. With `skipFaults` only the rows with faults
    /// are left out. Without it, one fault keeps out the whole batch.
    #[napi(catch_unwind)]
    pub fn push<'env>(
        &self,
        env: &'env Env,
        batch: &Batch,
        skip_faults: bool,
    ) -> napi::Result<Object<'env>> {
        let (has_room, faults) = self.push_rows(batch, skip_faults).map_err(to_js)?;
        let mut result = Object::new(env)?;
        result.set("hasRoom", has_room)?;
        result.set("faults", to_json(&faults))?;
        Ok(result)
    }

    #[napi(getter)]
    pub fn bytes_written(&self) -> f64 {
        self.writer.bytes_written() as f64
    }

    #[napi(catch_unwind)]
    pub fn drain<'env>(&self, env: &'env Env) -> napi::Result<Unknown<'env>> {
        let writer = self.writer.clone();
        promise(env, async move { writer.drain().await })
    }

    #[napi(catch_unwind)]
    pub fn finish<'env>(&self, env: &'env Env) -> napi::Result<Unknown<'env>> {
        let writer = self.writer.clone();
        promise(env, async move { Ok(to_json(&writer.finish().await?)) })
    }

    #[napi(catch_unwind)]
    pub fn abort<'env>(&self, env: &'env Env) -> napi::Result<Unknown<'env>> {
        let writer = self.writer.clone();
        promise(env, async move {
            writer.abort().await;
            Ok(())
        })
    }
}

impl FileWriter {
    fn push_rows(&self, batch: &Batch, skip_faults: bool) -> Result<(bool, Vec<arrays::Fault>)> {
        let rows: ArrayRef = Arc::new(batch.get()?.clone());
        let Conformed { mut array, mut faults } = arrays::conform(&rows, &self.requirements)?;
        if !faults.is_empty() {
            if !skip_faults {
                faults.truncate(1);
                return Ok((true, faults));
            }
            let mut keep = vec![true; array.len()];
            faults.iter().for_each(|fault| keep[fault.row] = false);
            array = arrow_select::filter::filter(&array, &BooleanArray::from(keep))?;
        }
        Ok((self.writer.push(array.as_struct().clone())?, faults))
    }
}

fn destination_of(env: &Env, place: &Object) -> Result<Arc<dyn Destination>> {
    Ok(match optional::<Unknown>(place, "upload")? {
        Some(upload) => Arc::new(Uploads(Callback::new(env, upload).map_err(Error::internal)?)),
        None => {
            let path = field::<String>(place, "folder")?.into();
            Arc::new(Folder { path, fsync: field(place, "fsync")? })
        }
    })
}

fn settings_of(env: &Env, settings: &Object, budget: &Budget) -> Result<Settings> {
    let places = field::<Vec<Object>>(settings, "destinations")?;
    let compression = compression_of(&field::<String>(settings, "compression")?);
    Ok(Settings {
        destinations: places
            .iter()
            .map(|place| destination_of(env, place))
            .collect::<Result<_>>()?,
        name_prefix: field(settings, "namePrefix")?,
        format: Format::new(&field::<String>(settings, "fileVersion")?, compression)?,
        max_rows: field::<i64>(settings, "maxRows")? as usize,
        max_bytes: field::<i64>(settings, "maxBytes")? as usize,
        budget: budget.0.clone(),
    })
}

fn compression_of(name: &str) -> Compression {
    match name {
        "none" => Compression::None,
        "small" => Compression::Small,
        _ => Compression::Fast,
    }
}
