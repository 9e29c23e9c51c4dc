//! A dataset's schema, both as Lance fields and as the Arrow types of in-memory arrays.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use lance_arrow::{ARROW_EXT_NAME_KEY, BLOB_V2_EXT_NAME};
use lance_core::datatypes::{self as lance, LogicalType};
use lance_file::{datatypes::Fields, format::pb};
use prost::Message;

use crate::{Error, Result, upstream::unexpected};

/// The fields of a write or a scan.
pub struct Schema {
    pub(crate) stored: lance::Schema,
    /// A struct of the top-level columns.
    pub root: Column,
}

impl Schema {
    /// Decodes a protobuf message whose field 1 is a list of Lance fields, as in a manifest.
    pub fn decode(message: &[u8]) -> Result<Self> {
        let fields = pb::Schema::decode(message).map_err(Error::internal)?.fields;
        let stored = lance::Schema::try_from(&Fields(fields)).map_err(unexpected)?;
        Ok(Self::of(stored))
    }

    /// This schema as a data file has it, with a descriptor in place of each blob.
    pub(crate) fn with_descriptors(&self) -> Self {
        let mut stored = self.stored.clone();
        stored.fields.iter_mut().for_each(lance::Field::unload_blobs_recursive);
        Self::of(stored)
    }

    fn of(stored: lance::Schema) -> Self {
        let children = stored.fields.iter().map(Column::of).collect::<Vec<_>>();
        Self { root: Column::new("", DataType::Struct(Default::default()), children), stored }
    }
}

/// The Arrow type of a Lance logical type that has no child fields.
pub fn leaf_type(logical_type: &str) -> Result<DataType> {
    DataType::try_from(&LogicalType::from(logical_type)).map_err(unexpected)
}

/// The Arrow type and constraints of a Lance field, for arrays that are written to it or read from
/// it.
///
/// In-memory arrays have no dictionaries, and all their fields are nullable. So an array with a
/// forbidden null can be built, and the null then reported as a fault.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub field: FieldRef,
    pub required: bool,
    /// Whether the values are JSONB.
    pub json: bool,
    /// Whether the values are blobs, in the form that the `blobs` module describes.
    pub blob: bool,
    /// What becomes of a float that the type cannot hold exactly.
    pub rounding: Rounding,
    pub children: Vec<Self>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// It is rounded, as in any write.
    Nearest,
    /// It is a fault.
    Refused,
    /// It is a fault unless the rounded float has the same shortest decimal digits. That admits
    /// 32-bit floats that have passed through text.
    KeepingDigits,
}

impl Column {
    pub(crate) fn of(stored: &lance::Field) -> Self {
        let blob = stored.metadata.get(ARROW_EXT_NAME_KEY).is_some_and(|it| it == BLOB_V2_EXT_NAME);
        let mut column = match stored.children.is_empty() {
            _ if blob => {
                let children = [("data", DataType::LargeBinary), ("uri", DataType::Utf8)];
                let children = children.map(|(name, data_type)| Self::leaf(name, &data_type));
                Self {
                    blob,
                    ..Self::new(&stored.name, DataType::Struct(Default::default()), children.into())
                }
            }
            true => Self::leaf(&stored.name, &stored.data_type()),
            false => {
                let children = stored.children.iter().map(Self::of).collect();
                Self::new(&stored.name, stored.data_type(), children)
            }
        };
        column.required = !stored.nullable;
        column.json = stored.logical_type.to_string() == "json";
        column
    }

    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    /// Whether this column, or one inside it, holds blobs.
    pub fn has_blob(&self) -> bool {
        self.blob || self.children.iter().any(Self::has_blob)
    }

    /// Copies this column, applying `change` to it and to every column nested in it.
    pub(crate) fn map(&self, change: &impl Fn(&mut Self)) -> Self {
        let children = self.children.iter().map(|child| child.map(change)).collect();
        let mut column = Self::new(self.field.name(), self.data_type().clone(), children);
        (column.required, column.json, column.rounding) = (self.required, self.json, self.rounding);
        column.blob = self.blob;
        change(&mut column);
        column
    }

    pub(crate) fn with_child(mut self, child: Self) -> Self {
        self.children.push(child);
        self.map(&|_| {})
    }

    pub(crate) fn leaf(name: &str, data_type: &DataType) -> Self {
        match data_type {
            DataType::Dictionary(_, values) => Self::leaf(name, values),
            DataType::FixedSizeList(item, _) => {
                Self::new(name, data_type.clone(), vec![Self::leaf("item", item.data_type())])
            }
            _ => Self::new(name, data_type.clone(), Vec::new()),
        }
    }

    /// Makes a nullable column of the type `shape`, with `children` in place of that type's child
    /// fields.
    fn new(name: &str, shape: DataType, children: Vec<Self>) -> Self {
        let child = || children[0].field.clone();
        let data_type = match shape {
            DataType::Struct(_) => {
                DataType::Struct(children.iter().map(|c| c.field.clone()).collect())
            }
            DataType::List(_) => DataType::List(child()),
            DataType::LargeList(_) => DataType::LargeList(child()),
            DataType::FixedSizeList(_, size) => DataType::FixedSizeList(child(), size),
            DataType::Map(..) => {
                DataType::Map(Arc::new((*child()).clone().with_nullable(false)), false)
            }
            leaf => leaf,
        };
        let field = Arc::new(Field::new(name, data_type, true));
        Self {
            field,
            required: false,
            json: false,
            blob: false,
            rounding: Rounding::Nearest,
            children,
        }
    }
}

/// Whether a file stores `field` as one column, whatever is inside it.
pub(crate) fn is_stored_whole(field: &lance::Field) -> bool {
    field.children.is_empty() || field.is_packed_struct() || field.is_blob()
}

/// Whether `field` is a list or a map, or has one inside it.
pub(crate) fn has_list(field: &lance::Field) -> bool {
    (!field.children.is_empty() && !field.logical_type.is_struct())
        || field.children.iter().any(has_list)
}

/// Whether `field` is a blob or a blob's descriptor, or has one inside it.
pub(crate) fn has_blob(field: &lance::Field) -> bool {
    field.is_blob() || field.children.iter().any(has_blob)
}
