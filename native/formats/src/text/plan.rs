//! Settles the type and the convention of each column, from its shape.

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
    /// What parsing gives. A fixed column may be wider here than it is stored, because the writer
    /// narrows values exactly.
    pub fields: Vec<Field>,
    pub shape: Shape,
    pub(super) root: Reading,
}

/// How to read one column, or one part of it.
pub struct Reading {
    pub ty: Type,
    /// The fixed type, if there is one.
    pub held: Option<Kind>,
    pub profile: Profile,
    /// `None` while it makes no difference.
    pub convention: Option<(Topic, usize)>,
    /// A struct's fields, a list's item, or a map's key and value.
    pub children: Names<Reading>,
    /// It is JSON only because its objects have all been empty.
    pub awaits_keys: bool,
    cause: Option<Example>,
    seems_typed: bool,
}

/// What holds for all columns.
struct Planner<'a> {
    context: Context<'a>,
    /// Some column can only be read in this way.
    proven: Vec<(Topic, usize)>,
}

impl Plan {
    /// Fails if a column can be read in two ways.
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

    /// Why rows that were parsed by this plan would be parsed differently by `later`, if they would.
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

    /// Adds the conventions that mattered, and why columns that look typed are text.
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

    /// A column that cannot tell follows the others, if they agree.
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

    /// The part of `later` that reads earlier values in another way. New fields, and values where
    /// there were only nulls, change none.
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

/// The type in which values of a fixed type are parsed.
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
