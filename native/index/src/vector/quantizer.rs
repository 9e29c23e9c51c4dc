//! The four ways in which an IVF index stores its vectors.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, UInt8Array, cast::AsArray, types::UInt8Type};
use lancewright_file::{Result, arrays::Batch};
use serde_json::Value;

use super::{
    Metric,
    input::floats_of,
    nearest::Nearest,
    rabit::{PACKED_ROWS, Rabit, pack_rows},
};
use crate::{
    rows::{batch_of, lists_of},
    sort::groups_of,
};

/// The codewords for each piece of a vector in product quantization with 8 bits.
const CODEWORDS: usize = 256;

pub enum Quantizer {
    Flat,
    /// Each value is one byte within these bounds.
    Scalar(Range<f64>),
    /// Each of some equal pieces of a vector is the number of its nearest codeword.
    Product {
        codebooks: Vec<Nearest>,
        is_transposed: bool,
    },
    Rabit {
        rabit: Rabit,
        is_packed: bool,
    },
}

impl Quantizer {
    /// The quantizer of an index of this type, from its `storage_metadata`. `None` if this crate does not
    /// encode exactly as that says.
    pub fn new(
        index_type: &str,
        storage: &Value,
        codebook: &[f32],
        centroids: &[f32],
        dimensions: usize,
    ) -> Option<Self> {
        Some(match index_type {
            "IVF_FLAT" if storage["dim"] == dimensions => Self::Flat,
            "IVF_SQ" if storage["dim"] == dimensions && storage["num_bits"] == 8 => {
                let bounds = &storage["bounds"];
                Self::Scalar(bounds["start"].as_f64()?..bounds["end"].as_f64()?)
            }
            "IVF_PQ" if storage["nbits"] == 8 && codebook.len() == CODEWORDS * dimensions => {
                let pieces = storage["num_sub_vectors"].as_u64()? as usize;
                let size =
                    dimensions.checked_div(pieces).filter(|size| size * pieces == dimensions)?;
                let codebooks = codebook.chunks_exact(CODEWORDS * size);
                Self::Product {
                    codebooks: codebooks.map(|it| Nearest::new(it, size, Metric::L2)).collect(),
                    is_transposed: storage["transposed"].as_bool()?,
                }
            }
            "IVF_RQ"
                if storage["rotation_type"] == "fast"
                    && storage["query_estimator"] == "raw_query"
                    && storage["code_dim"] == dimensions =>
            {
                let signs: Vec<u8> =
                    serde_json::from_value(storage["fast_rotation_signs"].clone()).ok()?;
                let bits = storage["num_bits"].as_u64()?.try_into().ok()?;
                let rabit = Rabit::new(bits, &signs, centroids, dimensions)?;
                Self::Rabit { rabit, is_packed: storage["packed"].as_bool()? }
            }
            _ => return None,
        })
    }

    /// The columns of `auxiliary.idx` that follow the row addresses.
    pub fn column_names(&self) -> &'static [&'static str] {
        match self {
            Self::Flat => &["flat"],
            Self::Scalar(_) => &["__sq_code"],
            Self::Product { .. } => &["__pq_code"],
            Self::Rabit { rabit, .. } => rabit.column_names(),
        }
    }

    /// The columns that [`Self::column_names`] names. `stored` has the vectors as the dataset does, and
    /// `vectors` as floats that are scaled for the metric.
    pub fn encode(
        &self,
        metric: Metric,
        centroids: &[f32],
        stored: &ArrayRef,
        vectors: &[f32],
        partitions: &[u32],
    ) -> Result<Vec<ArrayRef>> {
        let dimensions = stored.as_fixed_size_list().value_length() as usize;
        let codes = |codes: Vec<u8>, size| lists_of(Arc::new(UInt8Array::from(codes)), size);
        Ok(vec![match self {
            Self::Flat => {
                let items = stored.as_fixed_size_list().values();
                let items = match metric {
                    Metric::Cosine => {
                        arrow_cast::cast(&floats_of(vectors.to_vec()), items.data_type())?
                    }
                    _ => items.clone(),
                };
                lists_of(items, dimensions)?
            }
            Self::Scalar(Range { start, end }) => {
                let scale = if start == end { 0.0 } else { 255.0 / (end - start) };
                let code = |&value: &f32| ((f64::from(value) - start) * scale) as u8;
                codes(vectors.iter().map(code).collect(), dimensions)?
            }
            Self::Product { codebooks, .. } => {
                let mut coded = vectors.to_vec();
                for (vector, &partition) in coded.chunks_exact_mut(dimensions).zip(partitions) {
                    let terms =
                        vector.iter_mut().zip(&centroids[partition as usize * dimensions..]);
                    // The dot metric codes the vector itself, and the others its residual.
                    terms
                        .filter(|_| metric != Metric::Dot)
                        .for_each(|(value, centroid)| *value -= centroid);
                }
                let pieces = codebooks.len();
                let mut all = vec![0; partitions.len() * pieces];
                for (piece, codebook) in codebooks.iter().enumerate() {
                    let nearest =
                        codebook.of_pieces(&coded, dimensions, piece * dimensions / pieces);
                    for (row, codeword) in nearest.into_iter().enumerate() {
                        all[row * pieces + piece] = codeword as u8;
                    }
                }
                codes(all, pieces)?
            }
            Self::Rabit { rabit, .. } => {
                return rabit.encode(vectors, partitions, centroids, metric);
            }
        }])
    }

    /// [`Self::arrange`] needs a partition's rows in multiples of this many, but for its last ones.
    pub fn arranged_rows(&self) -> usize {
        match self {
            Self::Product { is_transposed: true, .. } => usize::MAX,
            Self::Rabit { is_packed: true, .. } => PACKED_ROWS,
            _ => 1,
        }
    }

    /// Rearranges the codes within each partition as the index stores them. The columns of `rows` are the
    /// partition, by which they are sorted, the address, and then those of [`Self::encode`].
    pub fn arrange(&self, rows: Batch) -> Result<Batch> {
        let step = self.arranged_rows();
        if step == 1 {
            return Ok(rows);
        }
        let lists = rows.column(2).as_fixed_size_list();
        let (codes, size) =
            (lists.values().as_primitive::<UInt8Type>(), lists.value_length() as usize);
        let mut arranged = Vec::with_capacity(codes.len());
        for partition in groups_of(&rows)? {
            let own = &codes.values()[partition.start * size..partition.end * size];
            let blocks = own.chunks_exact(step.saturating_mul(size));
            let rest = blocks.remainder();
            blocks.for_each(|block| pack_rows(block, size, &mut arranged));
            // The other rows are transposed: all their first bytes, then all their second ones.
            (0..size).for_each(|byte| arranged.extend(rest.iter().skip(byte).step_by(size)));
        }
        let mut columns = rows.columns().to_vec();
        columns[2] = lists_of(Arc::new(UInt8Array::from(arranged)), size)?;
        batch_of(columns)
    }
}
