//! Infers the types of columns and nested fields from their values.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    Context, Form, Value,
    json::Tape,
    profile::{Class, Evidence, Profile},
};
use crate::{
    failure::shown,
    types::{Field, Kind, Type, column_name},
};

/// The number of a column's first values that are classified, to tell whether a string column looks
/// typed.
const TRIED_VALUES: u8 = 64;

pub type Names<T> = IndexMap<Box<[u8]>, T, foldhash::fast::RandomState>;

/// What inference has found out so far about the columns of an import.
#[derive(Clone)]
pub struct Shape {
    pub(super) columns: Names<Node>,
    /// The columns whose types are declared. Each joins `columns` when it first occurs in the text.
    held: Arc<Names<Type>>,
    pub(super) ignores_new: bool,
}

#[derive(Clone)]
pub struct Node {
    pub content: Content,
    pub held: Option<Type>,
    /// The value that last changed the inferred type, for messages.
    pub cause: Option<Example>,
    /// The first value that the two conventions read differently, for messages.
    pub doubt: Option<Example>,
    tried: u8,
    typed: u8,
}

#[derive(Clone)]
pub enum Content {
    Scalar(Profile),
    List(Box<Node>),
    Map(Box<[Node; 2]>),
    Struct(Names<Node>),
    Json,
}

#[derive(Clone)]
pub struct Example {
    pub file: Arc<str>,
    pub line: Option<u64>,
    pub shown: String,
}

/// The settings and input position of one run of inference.
pub struct Surveyor<'a> {
    pub context: Context<'a>,
    pub file: &'a Arc<str>,
    pub line: &'a dyn Fn() -> Option<u64>,
    pub ignores_new: bool,
    /// The number of fields that may still be added before the schema has too many.
    pub room: usize,
}

impl Shape {
    /// Starts with no columns. With `ignores_new`, keys that are not in `declared` are skipped at
    /// any depth.
    pub fn new(held: &[Field], ignores_new: bool) -> Self {
        let held = held.iter().map(|field| (field.name.as_bytes().into(), field.ty.clone()));
        Self { columns: Names::default(), held: Arc::new(held.collect()), ignores_new }
    }

    /// Merges in what was inferred from later rows.
    pub fn merge(&mut self, later: Self) {
        merge_fields(&mut self.columns, later.columns);
    }

    pub(super) fn column(&mut self, key: &[u8], surveyor: &mut Surveyor) -> Option<&mut Node> {
        let index = self.columns.get_index_of(key).or_else(|| {
            let name = name_of(key);
            self.columns.get_index_of(&name).or_else(|| {
                let held = self.held.get(&name);
                (held.is_some() || !self.ignores_new).then_some(())?;
                surveyor.room = surveyor.room.checked_sub(1)?;
                Some(self.columns.insert_full(name, Node::new(held)).0)
            })
        })?;
        Some(&mut self.columns[index])
    }

    /// The number of columns and nested struct fields.
    pub(super) fn count(&self) -> usize {
        fn inside(node: &Node) -> usize {
            match &node.content {
                Content::Scalar(_) | Content::Json => 0,
                Content::List(item) => inside(item),
                Content::Map(entry) => entry.iter().map(inside).sum(),
                Content::Struct(fields) => fields.values().map(|field| 1 + inside(field)).sum(),
            }
        }
        self.columns.values().map(|column| 1 + inside(column)).sum()
    }

    pub(super) fn is_held(&self, key: &[u8]) -> bool {
        self.held.contains_key(&name_of(key))
    }
}

/// The legal column name for a top-level key.
pub fn name_of(key: &[u8]) -> Box<[u8]> {
    column_name(&String::from_utf8_lossy(key)).as_bytes().into()
}

impl Node {
    fn new(held: Option<&Type>) -> Self {
        let held = held.filter(|held| held.kind != Kind::Null);
        let inner = |ty: &Type| Self::new(Some(ty));
        let content = match held.map(|held| &held.kind) {
            None => Content::Scalar(Profile::UNSEEN),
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
            Some(kind) => Content::Scalar(Profile::held(kind)),
        };
        Self { content, held: held.cloned(), cause: None, doubt: None, tried: 0, typed: 0 }
    }

    /// Whether most of the field's first values were booleans, numbers or dates.
    pub fn seems_typed(&self) -> bool {
        self.typed > self.tried / 2
    }

    pub(super) fn learn(&mut self, value: Value, surveyor: &mut Surveyor) {
        let example = |surveyor: &Surveyor| {
            Some(Example {
                file: surveyor.file.clone(),
                line: (surveyor.line)(),
                shown: shown(value.text),
            })
        };
        let is_container = matches!(value.form, Form::Array | Form::Object);
        if is_container && matches!(self.content, Content::Scalar(profile) if profile.is_unseen()) {
            self.cause = example(surveyor);
            self.content = match value.form {
                Form::Array => Content::List(Box::new(Self::new(None))),
                _ => Content::Struct(Names::default()),
            };
        }
        match (&mut self.content, value.form) {
            (Content::Json, _) | (_, Form::Null) => {}
            (Content::Scalar(profile), _) if !is_container => {
                let before = std::mem::replace(profile, profile.with(value, surveyor.context));
                if *profile != before {
                    let evidence = profile.evidence(surveyor.context);
                    let is_open =
                        matches!(evidence, Evidence::Ambiguous(_) | Evidence::LikelyPoint);
                    self.cause = example(surveyor);
                    self.doubt = self.doubt.take().or(self.cause.clone().filter(|_| is_open));
                }
                if self.tried < TRIED_VALUES
                    && let class = Profile::class_of(value, surveyor.context)
                    && class != Class::Null
                {
                    (self.tried, self.typed) =
                        (self.tried + 1, self.typed + u8::from(class != Class::Text));
                }
            }
            (Content::List(item), Form::Array) => {
                value.parts().for_each(|part| item.learn(part, surveyor))
            }
            (Content::Map(entry), Form::Object) => {
                for (key, member) in value.members() {
                    entry[0].learn(Value::new(Form::Cell, key), surveyor);
                    entry[1].learn(member, surveyor);
                }
            }
            (Content::Struct(fields), Form::Object) => {
                for (key, member) in value.members() {
                    let is_closed = self.held.is_some() && surveyor.ignores_new;
                    if !fields.contains_key(key) && !is_closed && surveyor.room > 0 {
                        surveyor.room -= 1;
                        fields.insert(key.into(), Self::new(None));
                        self.cause = example(surveyor);
                    }
                    if let Some(field) = fields.get_mut(key) {
                        field.learn(member, surveyor);
                    }
                }
            }
            // In a column that is declared as a nested type, a CSV cell holds JSON text.
            (_, Form::Cell) if self.held.is_some() => {
                if let Ok(nested) = Tape::default().parse(value.text) {
                    self.learn(nested, surveyor);
                }
            }
            _ if self.held.is_some() => {}
            (_, Form::Blank) => {}
            _ => (self.content, self.cause) = (Content::Json, example(surveyor)),
        }
    }

    fn merge(&mut self, later: Self) {
        self.doubt = self.doubt.take().or(later.doubt);
        if self.tried < later.tried && self.tried < TRIED_VALUES {
            (self.tried, self.typed) = (later.tried, later.typed);
        }
        match (&mut self.content, later.content) {
            (Content::Json, _) => {}
            (_, Content::Scalar(other)) if other.is_unseen() => {}
            (Content::Scalar(profile), Content::Scalar(other)) => {
                if std::mem::replace(profile, profile.merged(other)) != *profile {
                    self.cause = later.cause;
                }
            }
            (Content::Scalar(profile), content) if profile.is_unseen() => {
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

fn merge_fields(fields: &mut Names<Node>, later: Names<Node>) {
    for (name, node) in later {
        match fields.get_mut(&name) {
            Some(known) => known.merge(node),
            None => _ = fields.insert(name, node),
        }
    }
}
