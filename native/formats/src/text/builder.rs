//! Builds the Arrow array of one column from parsed text values.

use std::{collections::HashSet, sync::Arc};

use arrow_array::{ArrayRef, BinaryArray, BooleanArray, NullArray, StringArray, make_array};
use arrow_buffer::{BooleanBufferBuilder, MutableBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use lancewright_file::{
    Result,
    arrays::{ListParts, Runs, Step, fixed_width, item_of, strings, struct_of},
    numbers::quick_float,
};

use super::{
    Context, Form, Value,
    candidates::is_null_word,
    fractions::Fractions,
    inferred::InferredSchema,
    json::Tape,
    number::plain_integer,
    plan::{FieldPlan, Key},
    scalar::{ScalarParser, ZONE_PROBLEMS},
};
use crate::types::Kind;

/// The limit on a batch's bytes, including a null for each absent key. One small record can need
/// far more.
const MAX_BATCH_BYTES: usize = 500_000_000;

/// A struct with at least this many fields is likely to lack most of them in each row.
const MIN_SPARSE_FIELDS: usize = 24;

/// Why a value was not added.
pub enum BuildError {
    /// The value does not match the plan, so types must be inferred again.
    PlanMismatch,
    BadValue(Box<BadValue>),
    TooLarge,
}

pub struct BadValue {
    pub path: Vec<Step>,
    pub text: Vec<u8>,
    pub problem: Problem,
}

pub enum Problem {
    /// The value has the wrong type. The text describes what the column accepts.
    Expected(&'static str),
    RepeatedKey,
}

/// What all builders of a batch share.
pub struct BatchState<'a> {
    pub context: Context<'a>,
    pub inferred: &'a InferredSchema,
    /// The bytes of the batch's struct and list slots so far, including nulls.
    pub memory_size: usize,
}

/// Builds one array. Slots are filled in order, and skipped slots are null. Those are padded only
/// when a later slot is filled, so a record that fails halfway leaves nothing to undo.
pub struct Builder<'a> {
    field_plan: &'a FieldPlan,
    method: Method,
    slots: usize,
    /// The validity of the slots up to the last null. Later slots are all valid.
    nulls: NullBufferBuilder,
    /// The bytes of one value. For a struct, the sum over its fields that are not sparse.
    width: usize,
    /// For a sparse field, which has slots only for the values that are present: the slots of its
    /// struct that they belong to.
    positions: Option<Vec<u32>>,
    fixed: MutableBuffer,
    bits: BooleanBufferBuilder,
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    pub fractions: Fractions,
    pub children: Vec<Self>,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Null,
    Bool,
    Integer,
    Float,
    OtherFixed,
    Text,
    Json,
    Bytes,
    List,
    Map,
    Struct,
}

impl<'a> Builder<'a> {
    pub fn new(field_plan: &'a FieldPlan) -> Self {
        let method = match field_plan.ty.kind {
            Kind::Null => Method::Null,
            Kind::Bool => Method::Bool,
            Kind::Int64 => Method::Integer,
            Kind::Float64 if field_plan.declared != Some(Kind::Float32) => Method::Float,
            Kind::String => Method::Text,
            Kind::Json => Method::Json,
            Kind::Binary => Method::Bytes,
            Kind::List { .. } => Method::List,
            Kind::Map { .. } => Method::Map,
            Kind::Struct { .. } => Method::Struct,
            _ => Method::OtherFixed,
        };
        let children: Vec<_> = field_plan.children.values().map(Self::new).collect();
        let width = match (&field_plan.declared, method) {
            (_, Method::Struct) => children.iter().map(|child| child.width.max(1)).sum(),
            // A null vector takes its full size when it is stored.
            (Some(Kind::Vector { size, .. }), _) => *size as usize * children[0].width,
            (_, Method::List | Method::Map) => size_of::<i32>(),
            _ => fixed_width(&field_plan.ty.to_arrow()),
        };
        Self {
            field_plan,
            method,
            slots: 0,
            nulls: NullBufferBuilder::new(0),
            width,
            positions: None,
            fixed: MutableBuffer::new(0),
            bits: BooleanBufferBuilder::new(0),
            offsets: vec![0],
            bytes: Vec::new(),
            fractions: Fractions::default(),
            children,
        }
    }

    /// Makes the fields of wide structs sparse, so that absent keys cost nothing. Lists stay as they
    /// are. Returns whether any field has become sparse.
    pub fn make_sparse(&mut self) -> bool {
        if self.method != Method::Struct {
            return false;
        }
        let (is_wide, mut has_sparse) = (self.children.len() >= MIN_SPARSE_FIELDS, false);
        self.width = 0;
        for child in &mut self.children {
            has_sparse |= is_wide;
            match child.make_sparse() {
                true => has_sparse = true,
                false if is_wide => child.positions = Some(Vec::new()),
                false => {}
            }
            self.width += if child.positions.is_some() { 0 } else { child.width.max(1) };
        }
        has_sparse
    }

    /// Reserves capacity for `text_bytes` of input, extrapolating from the `read` bytes that have
    /// been parsed.
    pub fn reserve(&mut self, read: usize, text_bytes: usize) {
        let more = |length: usize| (length * text_bytes.div_ceil(read) * 9 / 8).min(text_bytes * 2);
        self.fixed.reserve(more(self.fixed.len()));
        self.offsets.reserve(more(self.offsets.len() - 1));
        self.bytes.reserve(more(self.bytes.len()));
        self.children.iter_mut().for_each(|child| child.reserve(read, text_bytes));
    }

    #[inline(always)]
    pub fn set(
        &mut self,
        slot: usize,
        value: Value,
        state: &mut BatchState,
    ) -> Result<(), BuildError> {
        if self.slots != slot {
            self.pad(slot);
        }
        // Fast paths for values that can neither fail nor rule out a candidate type.
        let candidates = self.field_plan.candidates;
        match (self.method, value.form) {
            (Method::Integer, Form::Cell | Form::Number)
                if let Some(number) = plain_integer(value.text) =>
            {
                self.fixed.push(number);
            }
            (Method::Float, Form::Cell | Form::Number)
                if (value.form == Form::Number || candidates.has_points())
                    && let Some(number) = quick_float(value.text) =>
            {
                if state.context.delimiter.is_some() {
                    self.fractions.add(value.text, b'.');
                }
                self.fixed.push(number);
            }
            (Method::Text, Form::Cell | Form::String) if candidates.is_exhausted() => {
                self.push_bytes(value.text)
            }
            (Method::Bool, Form::Cell | Form::Bool)
                if value.text == b"true" || value.text == b"false" =>
            {
                self.bits.append(value.text.len() == 4);
            }
            (_, Form::Null) => {
                self.pad(slot + 1);
                return Ok(());
            }
            _ => return self.push(value, state),
        }
        self.slots += 1;
        Ok(())
    }

    /// Starts a struct's next slot, and returns its index. The caller then sets the fields.
    #[inline]
    pub fn begin(&mut self, state: &mut BatchState) -> Result<usize, BuildError> {
        self.slots += 1;
        state.memory_size += self.width;
        if state.memory_size > MAX_BATCH_BYTES {
            Err(BuildError::TooLarge)
        } else {
            Ok(self.slots - 1)
        }
    }

    /// Appends a JSON object to a struct. With `is_top`, its keys are converted to legal column
    /// names.
    pub fn push_members<'v>(
        &mut self,
        members: impl Iterator<Item = (&'v [u8], Value<'v>)>,
        is_top: bool,
        state: &mut BatchState,
    ) -> Result<(), BuildError> {
        let (slot, fields) = (self.begin(state)?, &self.field_plan.children);
        let mut expected = 0;
        for (key, value) in members {
            let index = match fields.get_index(expected) {
                Some((name, field)) if is_same(name, key) && matches!(field.key, Key::Name) => {
                    Some(expected)
                }
                _ => self.field_of(key, is_top, state)?,
            };
            let Some(index) = index else {
                let is_closed = if is_top {
                    !state.inferred.is_declared(key)
                } else {
                    self.field_plan.declared.is_some()
                };
                if state.inferred.ignores_new && is_closed {
                    continue;
                }
                return Err(BuildError::PlanMismatch);
            };
            self.set_field(index, slot, key, value, state)?;
            expected = index + 1;
        }
        Ok(())
    }

    /// The column of each of a top-level object's keys, if all have one.
    pub fn columns_of<'k>(
        &self,
        keys: impl Iterator<Item = &'k [u8]>,
        state: &BatchState,
    ) -> Option<Vec<usize>> {
        keys.map(|key| self.field_of(key, true, state).ok()?).collect()
    }

    /// Like [`Self::push_members`], for an object whose columns [`Self::columns_of`] has given.
    #[inline]
    pub fn push_columns(
        &mut self,
        columns: &[usize],
        keys: &[Box<[u8]>],
        values: &[Value],
        state: &mut BatchState,
    ) -> Result<(), BuildError> {
        let slot = self.begin(state)?;
        for ((&index, key), &value) in columns.iter().zip(keys).zip(values) {
            self.set_field(index, slot, key, value, state)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn set_field(
        &mut self,
        index: usize,
        slot: usize,
        key: &[u8],
        value: Value,
        state: &mut BatchState,
    ) -> Result<(), BuildError> {
        let field = &mut self.children[index];
        let own_slot = match &mut field.positions {
            None => (field.slots <= slot).then_some(slot),
            Some(positions) if positions.last() == Some(&(slot as u32)) => None,
            Some(positions) => {
                positions.push(slot as u32);
                state.memory_size += field.width + size_of::<u32>();
                Some(positions.len() - 1)
            }
        };
        let done = match own_slot {
            Some(own_slot) => field.set(own_slot, value, state),
            None => Err(bad_value(value, Problem::RepeatedKey)),
        };
        done.map_err(|error| error.inside(Step::Name(String::from_utf8_lossy(key).into())))
    }

    /// The index of a struct's field for `key`. A key that is new to its column is a mismatch,
    /// because it may clash with the column's other key.
    fn field_of(
        &self,
        key: &[u8],
        is_top: bool,
        state: &BatchState,
    ) -> Result<Option<usize>, BuildError> {
        let fields = &self.field_plan.children;
        let found = fields
            .get_full(key)
            .or_else(|| is_top.then(|| fields.get_full(&state.inferred.name_of(key)))?);
        let Some((index, name, field)) = found else { return Ok(None) };
        match &field.key {
            Key::Name if is_same(name, key) => Ok(Some(index)),
            Key::Other(other) if is_same(other, key) => Ok(Some(index)),
            _ => Err(BuildError::PlanMismatch),
        }
    }

    /// Builds an array of `slots` rows. Fails if a string is not UTF-8, which callers have checked
    /// for each record.
    pub fn finish(mut self, slots: usize) -> Result<ArrayRef> {
        if let Some(positions) = self.positions.take().filter(|it| it.len() < slots) {
            return Runs::scattered(&self.finish(positions.len())?, &positions, slots)?
                .into_smaller();
        }
        self.pad(slots);
        self.nulls.append_n_non_nulls(slots - self.nulls.len());
        let nulls = self.nulls.finish();
        let offsets = OffsetBuffer::new(self.offsets.into());
        let names =
            self.field_plan.children.keys().map(|name| String::from_utf8_lossy(name).into_owned());
        let finish_all = |children: Vec<Self>, slots| {
            children.into_iter().map(|child| child.finish(slots)).collect::<Result<Vec<_>>>()
        };
        Ok(match self.method {
            Method::Null => Arc::new(NullArray::new(slots)),
            Method::Bool => Arc::new(BooleanArray::new(self.bits.finish(), nulls)),
            Method::Integer | Method::Float | Method::OtherFixed => {
                let data =
                    ArrayData::builder(self.field_plan.ty.to_arrow()).len(slots).nulls(nulls);
                make_array(data.add_buffer(self.fixed.into()).build()?)
            }
            Method::Bytes => Arc::new(BinaryArray::try_new(offsets, self.bytes.into(), nulls)?),
            Method::Text | Method::Json => Arc::new(
                strings(BinaryArray::try_new(offsets, self.bytes.into(), nulls)?)
                    .or_else(StringArray::try_from_binary)?,
            ),
            Method::Struct => Arc::new(struct_of(
                names.zip(finish_all(self.children, slots)?).collect(),
                nulls,
                slots,
            )?),
            Method::List | Method::Map => {
                let count = offsets[slots] as usize;
                let mut parts = finish_all(self.children, count)?;
                let items = match self.method {
                    Method::List => parts.remove(0),
                    _ => Arc::new(struct_of(
                        ["key".into(), "value".into()].into_iter().zip(parts).collect(),
                        None,
                        count,
                    )?),
                };
                let data_type = DataType::List(item_of(&items));
                ListParts { offsets, items }.into_array(&data_type, nulls)?
            }
        })
    }

    /// Fills the slots before `slot` with nulls.
    fn pad(&mut self, slot: usize) {
        let count = slot - self.slots;
        if count == 0 {
            return;
        }
        self.nulls.append_n_non_nulls(self.slots - self.nulls.len());
        self.nulls.append_n_nulls(count);
        self.slots = slot;
        match self.method {
            Method::Null | Method::Struct => {}
            Method::Bool => self.bits.append_n(count, false),
            Method::Integer | Method::Float | Method::OtherFixed => {
                self.fixed.extend_zeros(count * self.width)
            }
            _ => self.offsets.resize(slot + 1, self.offsets[slot - count]),
        }
    }

    #[inline(always)]
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.offsets.push(self.bytes.len() as i32);
    }

    fn push(&mut self, value: Value, state: &mut BatchState) -> Result<(), BuildError> {
        let (field_plan, context) = (self.field_plan, state.context);
        let is_container = matches!(value.form, Form::Array | Form::Object);
        let is_scalar =
            !matches!(self.method, Method::Json | Method::List | Method::Map | Method::Struct);
        if is_scalar
            && !is_container
            && field_plan.candidates.with(value, context) != field_plan.candidates
        {
            return Err(BuildError::PlanMismatch);
        }
        let is_null = match self.method {
            _ if value.form == Form::Null => true,
            Method::Text => false,
            Method::Bytes => {
                value.form == Form::Blank
                    && !(value.text.is_empty() && field_plan.declared == Some(Kind::Binary))
            }
            Method::Json | Method::List | Method::Map | Method::Struct => value.form == Form::Blank,
            _ => is_null_word(value, context),
        };
        if is_null {
            self.pad(self.slots + 1);
            return Ok(());
        }

        let refuse = |takes| match field_plan.declared {
            None if !ZONE_PROBLEMS.contains(&takes) => BuildError::PlanMismatch,
            _ => bad_value(value, Problem::Expected(takes)),
        };
        if self.method == Method::Float && context.delimiter.is_some() {
            self.fractions.add_either(value.text.trim_ascii());
        }
        let scalar = ScalarParser::new(field_plan, value, context);
        match (self.method, value.form) {
            (Method::Json, _)
                if field_plan.awaits_keys
                    && (value.form != Form::Object || value.parts().next().is_some()) =>
            {
                return Err(BuildError::PlanMismatch);
            }
            (Method::Json, Form::Cell) if field_plan.declared.is_some() => {
                self.push_bytes(value.text)
            }
            (Method::Json, Form::String | Form::Cell) => {
                let text = serde_json::Value::from(String::from_utf8_lossy(value.text));
                self.push_bytes(text.to_string().as_bytes());
            }
            (Method::Json, _) => self.push_bytes(value.text),
            (Method::Struct, Form::Object) => {
                return self.push_members(value.members(), false, state);
            }
            (Method::List, Form::Array) | (Method::Map, Form::Object) => {
                return self.push_items(value, state);
            }
            (Method::List | Method::Map | Method::Struct, Form::Cell)
                if field_plan.declared.is_some() =>
            {
                return self.push(
                    Tape::default().parse(value.text).map_err(|_| refuse("JSON text"))?,
                    state,
                );
            }
            (Method::List, _) => return Err(refuse("an array")),
            (Method::Map | Method::Struct, _) => return Err(refuse("an object")),
            (Method::Null, _) => return Err(BuildError::PlanMismatch),
            (Method::Text, _) if is_container => return Err(refuse("text")),
            (Method::Text, _) => self.push_bytes(value.text),
            (Method::Bool, _) => self.bits.append(scalar.bool().map_err(refuse)?),
            (Method::Bytes, _) => {
                scalar.bytes(&mut self.bytes).map(|()| self.push_bytes(&[])).map_err(refuse)?
            }
            (Method::Integer | Method::Float | Method::OtherFixed, _) => {
                scalar.fixed(&mut self.fixed).map_err(refuse)?
            }
        }
        self.slots += 1;
        Ok(())
    }

    fn push_items(&mut self, container: Value, state: &mut BatchState) -> Result<(), BuildError> {
        let first = self.offsets[self.slots] as usize;
        let (mut next, mut keys) = (first, None::<HashSet<_>>);
        let outcome = match &mut self.children[..] {
            [items] => container.parts().try_for_each(|item| {
                next += 1;
                state.memory_size += items.width;
                (state.memory_size <= MAX_BATCH_BYTES).then_some(()).ok_or(BuildError::TooLarge)?;
                items.set(next - 1, item, state)
            }),
            entry => container.members().try_for_each(|(key, value)| {
                next += 1;
                keys.get_or_insert_default()
                    .insert(key)
                    .then_some(())
                    .ok_or_else(|| bad_value(value, Problem::RepeatedKey))?;
                entry[0].set(next - 1, Value::new(Form::Cell, key), state)?;
                entry[1].set(next - 1, value, state)
            }),
        };
        self.offsets.push(next as i32);
        self.slots += 1;
        outcome.map_err(|error| error.inside(Step::Index(next - first - 1)))
    }
}

impl BuildError {
    pub fn inside(mut self, step: Step) -> Self {
        if let Self::BadValue(bad_value) = &mut self {
            bad_value.path.insert(0, step);
        }
        self
    }
}

fn bad_value(value: Value, problem: Problem) -> BuildError {
    BuildError::BadValue(Box::new(BadValue {
        path: Vec::new(),
        text: value.text.to_vec(),
        problem,
    }))
}

/// Compares two keys. For short keys this is faster than a call of `memcmp`.
#[inline]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        text.first_chunk().zip(text.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            2..=4 => ends::<2>(a) == ends::<2>(b),
            5..=8 => ends::<4>(a) == ends::<4>(b),
            9..=16 => ends::<8>(a) == ends::<8>(b),
            _ => a == b,
        }
}
