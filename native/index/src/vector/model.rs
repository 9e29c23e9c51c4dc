//! What the segments of a vector index have in common: its centroids and its quantizer. Each segment
//! stores all of it again.

use arrow_array::{cast::AsArray, make_array, types::Float32Type};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use fastrand::Rng;
use lancewright_file::{Error, Result, read::OpenIndexFile};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Metric, Training, input::floats_of, nearest::Nearest, options::Element, quantizer::Quantizer,
    rabit::Rabit,
};

/// The numbers of the global buffers.
pub(super) const IVF_BUFFER: u32 = 1;
const CODEBOOK_BUFFER: u32 = 2;

/// The partitions of a segment. `index.idx` has the centroids, and `auxiliary.idx` each partition's rows.
#[derive(Message)]
pub(super) struct Ivf {
    #[prost(uint64, repeated, tag = 2)]
    pub offsets: Vec<u64>,
    #[prost(uint32, repeated, tag = 3)]
    pub lengths: Vec<u32>,
    #[prost(message, optional, tag = 4)]
    pub centroids: Option<Tensor>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Tensor {
    #[prost(enumeration = "Element", tag = 1)]
    data_type: i32,
    #[prost(uint32, repeated, tag = 2)]
    shape: Vec<u32>,
    #[prost(bytes, tag = 3)]
    data: Vec<u8>,
}

/// The JSON under the key `lance:index` of `index.idx`.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct IndexType {
    #[serde(rename = "type")]
    name: String,
    distance_type: Metric,
}

/// A model as its files have it. Lance merges only segments that agree in all of this.
#[derive(PartialEq)]
pub(super) struct StoredModel {
    pub index_type: IndexType,
    pub centroids: Tensor,
    /// The quantizer's `storage_metadata`.
    pub storage: Value,
    pub codebook: Option<Tensor>,
}

pub struct Model {
    pub(super) stored: StoredModel,
    pub(super) metric: Metric,
    pub(super) dimensions: usize,
    pub(super) element_type: DataType,
    pub(super) centroids: Vec<f32>,
    pub(super) nearest: Nearest,
    pub(super) quantizer: Quantizer,
}

impl Model {
    /// Reads the model of a segment from its two files. Returns `None` unless this crate can encode
    /// vectors exactly as they were.
    pub async fn read(index: &OpenIndexFile, auxiliary: &OpenIndexFile) -> Result<Option<Self>> {
        let parse = || {
            let index_type = serde_json::from_str(index.metadata().get("lance:index")?).ok()?;
            let [storage]: [String; 1] =
                serde_json::from_str(auxiliary.metadata().get("storage_metadata")?).ok()?;
            let has_ivf = *index.metadata().get("lance:ivf")? == IVF_BUFFER.to_string();
            has_ivf.then_some((index_type, serde_json::from_str::<Value>(&storage).ok()?))
        };
        let Some((index_type, storage)) = parse() else { return Ok(None) };
        let ivf = Ivf::decode(index.global_buffer(IVF_BUFFER).await?);
        let Some(centroids) = ivf.ok().and_then(|ivf| ivf.centroids) else { return Ok(None) };
        let codebook = match storage["codebook_position"] == CODEBOOK_BUFFER {
            true => Tensor::decode(auxiliary.global_buffer(CODEBOOK_BUFFER).await?).ok(),
            false => None,
        };
        let model = Self::new(StoredModel { index_type, centroids, storage, codebook });
        let columns = auxiliary.column_names();
        Ok(model.filter(|it| columns == [&["_rowid"], it.quantizer.column_names()].concat()))
    }

    pub fn partitions(&self) -> usize {
        self.centroids.len() / self.dimensions
    }

    /// Whether the segments of both models can be merged.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.stored == other.stored
    }

    pub(super) fn trained(training: &Training, centroids: Vec<f32>, rng: &mut Rng) -> Result<Self> {
        let Training { metric, element, dimensions, bits, .. } = *training;
        let (name, storage) = match bits {
            None => ("IVF_FLAT", json!({ "dim": dimensions })),
            Some(bits) => {
                let signs: Vec<_> =
                    (0..Rabit::sign_bytes(dimensions)).map(|_| rng.u8(..)).collect();
                let storage = json!({
                    "rotate_mat_position": null,
                    "fast_rotation_signs": signs,
                    "rotation_type": "fast",
                    "code_dim": dimensions,
                    "num_bits": bits,
                    "packed": true,
                    "query_estimator": "raw_query",
                });
                ("IVF_RQ", storage)
            }
        };
        let unknown = || Error::internal("a vector index cannot be trained with these options");
        let shape = vec![(centroids.len() / dimensions) as u32, dimensions as u32];
        let values =
            arrow_cast::cast(&floats_of(centroids), &element.data_type().ok_or_else(unknown)?)?;
        let data = values.to_data().buffers()[0].to_vec();
        let stored = StoredModel {
            index_type: IndexType { name: name.into(), distance_type: metric },
            centroids: Tensor { data_type: element.into(), shape, data },
            storage,
            codebook: None,
        };
        Self::new(stored).ok_or_else(unknown)
    }

    fn new(stored: StoredModel) -> Option<Self> {
        let (metric, centroids) = (stored.index_type.distance_type, stored.centroids.floats()?);
        let dimensions = *stored.centroids.shape.last()? as usize;
        let codebook = stored.codebook.as_ref().and_then(Tensor::floats).unwrap_or_default();
        let name = &stored.index_type.name;
        Some(Self {
            quantizer: Quantizer::new(name, &stored.storage, &codebook, &centroids, dimensions)?,
            nearest: Nearest::new(&centroids, dimensions, metric),
            element_type: stored.centroids.data_type().data_type()?,
            stored,
            metric,
            dimensions,
            centroids,
        })
    }
}

impl Tensor {
    /// The values of a non-empty matrix of floats. `None` for any other tensor.
    fn floats(&self) -> Option<Vec<f32>> {
        let &[rows @ (1..), columns @ (1..)] = &self.shape[..] else { return None };
        let data = ArrayData::builder(self.data_type().data_type()?)
            .len(rows as usize * columns as usize)
            .add_buffer(Buffer::from_slice_ref(&self.data));
        let floats = arrow_cast::cast(&make_array(data.build().ok()?), &DataType::Float32).ok()?;
        Some(floats.as_primitive::<Float32Type>().values().to_vec())
    }
}
