//! What a vector index is asked to be.

use arrow_schema::DataType;
use prost::Enumeration;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    L2,
    Cosine,
    Dot,
}

/// The type of a vector's values, with the numbers that a tensor has for them.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Enumeration)]
#[serde(rename_all = "lowercase")]
#[repr(i32)]
pub enum Element {
    /// Any that this crate does not index.
    Other = 0,
    Float16 = 1,
    Float32 = 2,
    Float64 = 3,
}

impl Element {
    pub(super) fn data_type(self) -> Option<DataType> {
        match self {
            Self::Other => None,
            Self::Float16 => Some(DataType::Float16),
            Self::Float32 => Some(DataType::Float32),
            Self::Float64 => Some(DataType::Float64),
        }
    }
}

/// What to train.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Training {
    pub metric: Metric,
    pub element: Element,
    pub dimensions: usize,
    /// The bits of RaBitQ for each dimension, 1 or 5. Without them, vectors are stored whole.
    pub bits: Option<u8>,
    /// There is a partition for this many vectors, within the two bounds that follow.
    pub partition_rows: u64,
    pub min_partitions: u64,
    pub max_partitions: u64,
    pub seed: u64,
}
