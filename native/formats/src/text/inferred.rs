//! Infers the types of columns and nested fields from their values.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    Context, Form, Value,
    candidates::{Class, Evidence, TypeCandidates},
    fractions::Fractions,
    json::Tape,
};
use crate::{
    errors::excerpt,
    types::{Field, Kind, Type, column_name},
};

/// The number of a column's first values that are classified, to tell whether a string column looks
/// typed.
const CLASSIFIED_VALUES: u8 = 64;

/// The most JSON keys with one legal name that are given columns of their own.
const MAX_KEYS: usize = 100;

pub type Names<T> = IndexMap<Box<[u8]>, T, foldhash::fast::RandomState>;

/// What inference has found out so far about the columns of an import.
#[derive(Clone)]
pub struct InferredSchema {
    pub(super) columns: Names<InferredField>,
    /// The columns whose types are declared. Each joins `columns` when it first occurs in the text.
    declared: Arc<Names<Type>>,
    pub(super) ignores_new: bool,
    /// The column names of the JSON keys whose legal name belongs to another key.
    pub(super) aliases: Arc<Names<Box<[u8]>>>,
}

#[derive(Clone)]
pub struct InferredField {
    pub content: Content,
    pub declared: Option<Type>,
    /// The value that last changed the inferred type, for messages.
    pub cause: Option<Example>,
    /// The first value that the two conventions read differently, for messages.
    pub ambiguous_example: Option<Example>,
    /// For a column: the JSON keys that it has taken values from. More than one is a clash.
    pub keys: Vec<Box<[u8]>>,
    pub fractions: Fractions,
    classified: u8,
    typed: u8,
}

#[derive(Clone)]
pub enum Content {
    Scalar(TypeCandidates),
    List(Box<InferredField>),
    Map(Box<[InferredField; 2]>),
    Struct(Names<InferredField>),
    Json,
}

#[derive(Clone)]
pub struct Example {
    pub file: Arc<str>,
    pub line: Option<u64>,
    pub excerpt: String,
}

/// The settings and input position of one run of inference.
pub struct InferenceContext<'a> {
    pub context: Context<'a>,
    pub file: &'a Arc<str>,
    pub line: &'a dyn Fn() -> Option<u64>,
    pub ignores_new: bool,
    /// The number of fields that may still be added before the schema has too many.
    pub room: usize,
}

impl InferredSchema {
    /// Starts with no columns. With `ignores_new`, keys that are not in `declared` are skipped at
    /// any depth.
    pub fn new(declared: &[Field], ignores_new: bool) -> Self {
        let declared =
            declared.iter().map(|field| (field.name.as_bytes().into(), field.ty.clone()));
        let declared = Arc::new(declared.collect());
        Self { columns: Names::default(), declared, ignores_new, aliases: Arc::default() }
    }

    /// If keys such as `a.b` and `a_b` have shared a column, returns an empty schema in which each
    /// has its own. The legal key keeps its name, as in a CSV header.
    pub fn with_keys_apart(&self) -> Option<Self> {
        let mut aliases = Names::<Box<[u8]>>::default();
        for (name, column) in self.columns.iter().filter(|(_, column)| column.keys.len() > 1) {
            let mut keys: Vec<_> = column.keys.iter().collect();
            keys.sort_by_key(|&key| (key != name, key));
            let free = (2..)
                .map(|number| Box::from([name, format!("_{number}").as_bytes()].concat()))
                .filter(|alias| !self.columns.contains_key(alias));
            aliases.extend(keys.into_iter().skip(1).cloned().zip(free));
        }
        let (columns, declared) = (Names::default(), self.declared.clone());
        (!aliases.is_empty()).then(|| Self {
            columns,
            declared,
            aliases: Arc::new(aliases),
            ..*self
        })
    }

    /// The column name for a top-level key.
    pub(super) fn name_of(&self, key: &[u8]) -> Box<[u8]> {
        let legal = || column_name(&String::from_utf8_lossy(key)).as_bytes().into();
        self.aliases.get(key).cloned().unwrap_or_else(legal)
    }

    /// Merges in what was inferred from later rows.
    pub fn merge(&mut self, later: Self) {
        merge_fields(&mut self.columns, later.columns);
    }

    pub(super) fn column(
        &mut self,
        key: &[u8],
        inference: &mut InferenceContext,
    ) -> Option<&mut InferredField> {
        let index = self.columns.get_index_of(key).or_else(|| {
            let name = self.name_of(key);
            self.columns.get_index_of(&name).or_else(|| {
                let declared = self.declared.get(&name);
                (declared.is_some() || !self.ignores_new).then_some(())?;
                inference.room = inference.room.checked_sub(1)?;
                Some(self.columns.insert_full(name, InferredField::new(declared)).0)
            })
        })?;
        Some(&mut self.columns[index])
    }

    /// Notes one key of a top-level object, and its value.
    pub(super) fn observe_member(
        &mut self,
        key: &[u8],
        value: Value,
        inference: &mut InferenceContext,
    ) {
        if let Some(column) = self.column(key, inference) {
            column.add_key(key);
            column.observe(value, inference);
        }
    }

    /// The number of columns and nested struct fields.
    pub(super) fn count(&self) -> usize {
        fn inside(node: &InferredField) -> usize {
            match &node.content {
                Content::Scalar(_) | Content::Json => 0,
                Content::List(item) => inside(item),
                Content::Map(entry) => entry.iter().map(inside).sum(),
                Content::Struct(fields) => fields.values().map(|field| 1 + inside(field)).sum(),
            }
        }
        self.columns.values().map(|column| 1 + inside(column)).sum()
    }

    pub(super) fn is_declared(&self, key: &[u8]) -> bool {
        self.declared.contains_key(&self.name_of(key))
    }
}

impl InferredField {
    fn new(declared: Option<&Type>) -> Self {
        let declared = declared.filter(|declared| declared.kind != Kind::Null);
        let inner = |ty: &Type| Self::new(Some(ty));
        let content = match declared.map(|declared| &declared.kind) {
            None => Content::Scalar(TypeCandidates::UNSEEN),
            Some(Kind::Json) => Content::Json,
            Some(Kind::List { item } | Kind::Vector { item, .. }) => {
                Content::List(Box::new(inner(item)))
            }
            Some(Kind::Map { key, value }) => Content::Map(Box::new([inner(key), inner(value)])),
            Some(Kind::Struct { fields }) => Content::Struct(
                fields
                    .iter()
                    .map(|field| (field.name.as_bytes().into(), inner(&field.ty)))
                    .collect(),
            ),
            Some(kind) => Content::Scalar(TypeCandidates::declared(kind)),
        };
        Self {
            content,
            declared: declared.cloned(),
            cause: None,
            ambiguous_example: None,
            keys: Vec::new(),
            fractions: Fractions::default(),
            classified: 0,
            typed: 0,
        }
    }

    pub(super) fn add_key(&mut self, key: &[u8]) {
        if self.keys.len() <= MAX_KEYS && !self.keys.iter().any(|known| **known == *key) {
            self.keys.push(key.into());
        }
    }

    /// Whether most of the field's first values were booleans, numbers or dates.
    pub fn seems_typed(&self) -> bool {
        self.typed > self.classified / 2
    }

    pub(super) fn observe(&mut self, value: Value, inference: &mut InferenceContext) {
        let example = |inference: &InferenceContext| {
            Some(Example {
                file: inference.file.clone(),
                line: (inference.line)(),
                excerpt: excerpt(value.text),
            })
        };
        let is_container = matches!(value.form, Form::Array | Form::Object);
        if is_container
            && matches!(self.content, Content::Scalar(candidates) if candidates.is_unseen())
        {
            self.cause = example(inference);
            self.content = match value.form {
                Form::Array => Content::List(Box::new(Self::new(None))),
                _ => Content::Struct(Names::default()),
            };
        }
        match (&mut self.content, value.form) {
            (Content::Json, _) | (_, Form::Null) => {}
            (Content::Scalar(candidates), _) if !is_container => {
                let before =
                    std::mem::replace(candidates, candidates.with(value, inference.context));
                if inference.context.delimiter.is_some() && !candidates.is_exhausted() {
                    self.fractions.add_either(value.text.trim_ascii());
                }
                if candidates.differs_from(before) {
                    let evidence = candidates.evidence(inference.context);
                    let is_open = candidates.may_be_lists()
                        || matches!(evidence, Evidence::Ambiguous(_) | Evidence::LikelyPoint);
                    self.cause = example(inference);
                    self.ambiguous_example =
                        self.ambiguous_example.take().or(self.cause.clone().filter(|_| is_open));
                }
                if self.classified < CLASSIFIED_VALUES
                    && let class = TypeCandidates::class_of(value, inference.context)
                    && class != Class::Null
                {
                    (self.classified, self.typed) =
                        (self.classified + 1, self.typed + u8::from(class != Class::Text));
                }
            }
            (Content::List(item), Form::Array) => {
                value.parts().for_each(|part| item.observe(part, inference))
            }
            (Content::Map(entry), Form::Object) => {
                for (key, member) in value.members() {
                    entry[0].observe(Value::new(Form::Cell, key), inference);
                    entry[1].observe(member, inference);
                }
            }
            (Content::Struct(fields), Form::Object) => {
                for (key, member) in value.members() {
                    let is_closed = self.declared.is_some() && inference.ignores_new;
                    if !fields.contains_key(key) && !is_closed && inference.room > 0 {
                        inference.room -= 1;
                        fields.insert(key.into(), Self::new(None));
                        self.cause = example(inference);
                    }
                    if let Some(field) = fields.get_mut(key) {
                        field.observe(member, inference);
                    }
                }
            }
            // In a column that is declared as a nested type, a CSV cell holds JSON text.
            (_, Form::Cell) if self.declared.is_some() => {
                if let Ok(nested) = Tape::default().parse(value.text) {
                    self.observe(nested, inference);
                }
            }
            _ if self.declared.is_some() => {}
            (_, Form::Blank) => {}
            _ => (self.content, self.cause) = (Content::Json, example(inference)),
        }
    }

    fn merge(&mut self, later: Self) {
        later.keys.iter().for_each(|key| self.add_key(key));
        self.fractions.merge(later.fractions);
        self.ambiguous_example = self.ambiguous_example.take().or(later.ambiguous_example);
        if self.classified < later.classified && self.classified < CLASSIFIED_VALUES {
            (self.classified, self.typed) = (later.classified, later.typed);
        }
        match (&mut self.content, later.content) {
            (Content::Json, _) => {}
            (_, Content::Scalar(other)) if other.is_unseen() => {}
            (Content::Scalar(candidates), Content::Scalar(other)) => {
                if std::mem::replace(candidates, candidates.merged(other)).differs_from(*candidates)
                {
                    self.cause = later.cause;
                }
            }
            (Content::Scalar(candidates), content) if candidates.is_unseen() => {
                (self.content, self.cause) = (content, later.cause)
            }
            (Content::List(item), Content::List(other)) => item.merge(*other),
            (Content::Map(entry), Content::Map(other)) => {
                entry.iter_mut().zip(*other).for_each(|(a, b)| a.merge(b))
            }
            (Content::Struct(fields), Content::Struct(others)) => {
                self.cause = if fields.is_empty() { later.cause } else { self.cause.take() };
                merge_fields(fields, others);
            }
            _ => (self.content, self.cause) = (Content::Json, later.cause),
        }
    }
}

fn merge_fields(fields: &mut Names<InferredField>, later: Names<InferredField>) {
    for (name, node) in later {
        match fields.get_mut(&name) {
            Some(known) => known.merge(node),
            None => _ = fields.insert(name, node),
        }
    }
}
