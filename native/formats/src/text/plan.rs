//! Chooses each column's type and convention from an inferred schema.

use lancewright_file::{Error, Result};

use super::{
    Context,
    profile::{Evidence, Profile, Topic},
    shape::{Content, Example, Names, Node, Shape},
};
use crate::{
    failure::{invalid, shown},
    import::{Options, Report},
    types::{Field, Kind, Type},
};

pub struct Plan {
    /// The fields of the parsed batches. A declared column may be parsed as a wider type, which the
    /// writer then narrows with checks.
    pub fields: Vec<Field>,
    pub shape: Shape,
    pub(super) root: Reading,
}

/// How to parse one column or nested field.
pub struct Reading {
    pub ty: Type,
    /// The field's declared type, if it is not inferred.
    pub held: Option<Kind>,
    pub profile: Profile,
    /// The chosen decimal mark or date order. `None` while both conventions give the same values.
    pub convention: Option<(Topic, usize)>,
    /// A struct's fields, a list's item, or a map's key and value.
    pub children: Names<Reading>,
    /// Whether the field is JSON only because all its objects so far were empty. A first key makes
    /// it a struct.
    pub awaits_keys: bool,
    cause: Option<Example>,
    seems_typed: bool,
}

/// The state that the plans of all columns share.
struct Planner<'a> {
    context: Context<'a>,
    /// The conventions that some column's values have proven, by being invalid in the other one.
    proven: Vec<(Topic, usize)>,
}

impl Plan {
    /// Plans every column. Fails if a column's values are valid in both conventions, with different
    /// results, and nothing decides between them.
    pub fn new(shape: Shape, options: &Options) -> Result<Self> {
        let context = Context { options, delimiter: None };
        let proofs = shape.columns.values().filter_map(|node| match node.content {
            Content::Scalar(profile) => match profile.evidence(context) {
                Evidence::Proven(topic, convention) => Some((topic, convention)),
                _ => None,
            },
            _ => None,
        });
        let planner = Planner { context, proven: proofs.collect() };
        let children = planner.fields(&shape.columns, &[])?;
        let fields = fields_of(&children);
        let root = Reading { children, ..Reading::of(Kind::Struct { fields: Vec::new() }) };
        Ok(Self { fields, shape, root })
    }

    /// Returns an error if `later` would give other values for the rows that this plan has parsed.
    pub fn outdated_by(&self, later: &Self) -> Option<Error> {
        self.root.children.iter().zip(later.root.children.values()).find_map(|((name, old), new)| {
            let changed = old.changed_in(new)?;
            let name = String::from_utf8_lossy(name);
            let value = changed.cause.as_ref().map_or("a value".into(), |cause| cause.shown.clone());
            let remedy = match changed.convention {
                Some((topic, _)) if old.ty == new.ty => format!("Set the option {}", option_for(topic)),
                _ if matches!(new.ty.kind, Kind::Struct { .. }) => format!("Pass types: {{ {}: t.json() }}", shown(&*name)),
                _ => format!("Pass types: {{ {}: {} }}", shown(&*name), new.ty),
            };
            let message = format!(
                "column {} has been read as {}, which {value} shows to be wrong, and a stream cannot be read again. {remedy}, or import from a file.",
                shown(&*name), old.ty,
            );
            Some(located(Error { path: vec![name.into()], ..invalid(message) }, changed.cause.as_ref()))
        })
    }

    /// Adds to `report` the conventions that were chosen, and a note for each column that looks
    /// typed but is a string.
    pub fn explain(&self, report: &mut Report) {
        for (name, reading) in &self.root.children {
            match reading.convention {
                Some((Topic::Numbers, mark)) => {
                    let mark = ['.', ','][mark];
                    report.is_mixed |= *report.decimal_mark.get_or_insert(mark) != mark;
                }
                Some((Topic::Dates, order)) => {
                    let format = ["DD/MM/YYYY", "MM/DD/YYYY"][order];
                    report.is_mixed |= *report.date_format.get_or_insert(format) != format;
                }
                None => {}
            }
            let is_surprising =
                reading.seems_typed && reading.held.is_none() && reading.ty.kind == Kind::String;
            if let Some(cause) = reading.cause.as_ref().filter(|_| is_surprising) {
                let note =
                    invalid(format!("{} makes column {} a string.", cause.shown, shown(name)));
                report.notes.push(located(note, Some(cause)).message);
            }
        }
    }
}

impl Planner<'_> {
    fn fields(&self, nodes: &Names<Node>, path: &[String]) -> Result<Names<Reading>> {
        let field = |name: &[u8], node| {
            let path = [path, &[String::from_utf8_lossy(name).into()]].concat();
            Ok((name.into(), self.reading(node, &path)?))
        };
        nodes.iter().map(|(name, node)| field(name, node)).collect()
    }

    fn reading(&self, node: &Node, path: &[String]) -> Result<Reading> {
        let parts = |nodes: &[Node]| {
            let part = |(index, node)| Ok((Box::from([index as u8]), self.reading(node, path)?));
            nodes.iter().enumerate().map(part).collect::<Result<Names<_>>>()
        };
        let part_type = |parts: &Names<Reading>, index: usize| Box::new(parts[index].ty.clone());
        let mut reading = match &node.content {
            Content::Json => Reading::of(Kind::Json),
            Content::Struct(fields) if fields.is_empty() && node.held.is_none() => {
                Reading { awaits_keys: true, ..Reading::of(Kind::Json) }
            }
            Content::Struct(fields) => {
                let children = self.fields(fields, path)?;
                let fields = fields_of(&children);
                Reading { children, ..Reading::of(Kind::Struct { fields }) }
            }
            Content::List(item) => {
                let children = parts(std::slice::from_ref(item))?;
                let item = part_type(&children, 0);
                Reading { children, ..Reading::of(Kind::List { item }) }
            }
            Content::Map(entry) => {
                let children = parts(&entry[..])?;
                let (key, value) = (part_type(&children, 0), part_type(&children, 1));
                Reading { children, ..Reading::of(Kind::Map { key, value }) }
            }
            &Content::Scalar(profile) => {
                let convention = self.convention(profile, node, path)?;
                let kind = match &node.held {
                    Some(held) => carrier(&held.kind),
                    None => profile.kind(convention.map_or(0, |(_, index)| index), self.context),
                };
                Reading { profile, convention, ..Reading::of(kind) }
            }
        };
        reading.ty.nullable = node.held.as_ref().is_none_or(|held| held.nullable);
        reading.ty.large = matches!(reading.ty.kind, Kind::Decimal { .. } | Kind::Date)
            && node.held.as_ref().is_some_and(|held| held.large);
        let held = node.held.as_ref().map(|held| held.kind.clone());
        Ok(Reading { held, cause: node.cause.clone(), seems_typed: node.seems_typed(), ..reading })
    }

    /// Chooses a column's convention. An ambiguous column follows the other columns, if those
    /// agree.
    fn convention(
        &self,
        profile: Profile,
        node: &Node,
        path: &[String],
    ) -> Result<Option<(Topic, usize)>> {
        let agreed =
            |topic| match [0, 1].map(|convention| self.proven.contains(&(topic, convention))) {
                [a, b] if a != b && profile.allows(b.into()) => Some((topic, usize::from(b))),
                _ => None,
            };
        match profile.evidence(self.context) {
            Evidence::Indifferent => Ok(None),
            Evidence::Proven(topic, convention) => Ok(Some((topic, convention))),
            Evidence::LikelyPoint => Ok(Some((Topic::Numbers, 0))),
            Evidence::Ambiguous(topic) => agreed(topic).map(Some).ok_or_else(|| {
                let example = node.doubt.as_ref().or(node.cause.as_ref());
                let value = example.map_or("a value", |example| &example.shown);
                let (ways, settings) = match topic {
                    Topic::Numbers => ("have a decimal mark or a thousands mark", "'.' or ','"),
                    Topic::Dates => ("have the day or the month first", "'DD/MM/YYYY' or 'MM/DD/YYYY'"),
                };
                let message = format!(
                    "{value} in column {} may {ways}, and the other values do not tell which. Set the option {} to {settings}.",
                    shown(path.join(".")), option_for(topic),
                );
                located(Error { path: path.to_vec(), ..invalid(message) }, example)
            }),
        }
    }
}

impl Reading {
    fn of(kind: Kind) -> Self {
        Self {
            ty: kind.into(),
            held: None,
            profile: Profile::UNSEEN,
            convention: None,
            children: Names::default(),
            awaits_keys: false,
            cause: None,
            seems_typed: false,
        }
    }

    /// Finds a field of `later` that would parse earlier values differently. New fields, and types
    /// for fields that were all null, change no earlier value.
    fn changed_in<'a>(&self, later: &'a Self) -> Option<&'a Self> {
        let is_same = match (&self.ty.kind, &later.ty.kind) {
            (Kind::Null, _) => return None,
            (old, new) if !self.children.is_empty() => {
                std::mem::discriminant(old) == std::mem::discriminant(new)
            }
            (old, new) => {
                old == new && self.convention.is_none_or(|known| later.convention == Some(known))
            }
        };
        match is_same {
            true => self
                .children
                .values()
                .zip(later.children.values())
                .find_map(|(old, new)| old.changed_in(new)),
            false => Some(later),
        }
    }
}

/// The type in which values of a declared type are parsed, before the writer narrows them.
fn carrier(held: &Kind) -> Kind {
    match held {
        Kind::Uint64 | Kind::Bfloat16 => held.clone(),
        Kind::FixedBinary { .. } => Kind::Binary,
        _ if held.integer().is_some() => Kind::Int64,
        _ if held.is_float() => Kind::Float64,
        _ => held.clone(),
    }
}

fn fields_of(readings: &Names<Reading>) -> Vec<Field> {
    readings
        .iter()
        .map(|(name, reading)| Field::new(String::from_utf8_lossy(name), reading.ty.clone()))
        .collect()
}

fn option_for(topic: Topic) -> &'static str {
    if topic == Topic::Numbers { "decimalMark" } else { "dateFormat" }
}

fn located(error: Error, example: Option<&Example>) -> Error {
    match example {
        Some(example) => error.at(&example.file, example.line),
        None => error,
    }
}
