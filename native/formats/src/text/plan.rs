//! Chooses each column's type and convention from an inferred schema.

use lancewright_file::{Error, Phrase, Result, Term, phrase};

use super::{
    Context,
    candidates::{ConventionKind, Evidence, TypeCandidates},
    inferred::{Content, Example, InferredField, InferredSchema, Names},
    number::Number,
};
use crate::{
    errors::{excerpt, invalid},
    options::{Options, Report},
    types::{Field, Kind, Type},
};

/// The value of `dateFormat` for each convention.
const DATE_FORMATS: [&str; 2] = ["DD/MM/YYYY", "MM/DD/YYYY"];

/// With this many different keys in its objects, a file probably uses them as data.
const MANY_KEYS: usize = 300;

pub struct ParsePlan {
    /// The fields of the parsed batches. A declared column may be parsed as a wider type, which the
    /// writer then narrows with checks.
    pub fields: Vec<Field>,
    pub inferred: InferredSchema,
    pub(super) root: FieldPlan,
}

/// How to parse one column or nested field.
pub struct FieldPlan {
    pub ty: Type,
    /// The field's declared type, if it is not inferred.
    pub declared: Option<Kind>,
    pub candidates: TypeCandidates,
    /// The chosen decimal mark or date order. `None` while both conventions give the same values.
    pub convention: Option<(ConventionKind, usize)>,
    /// A struct's fields, a list's item, or a map's key and value.
    pub children: Names<FieldPlan>,
    /// Whether the field is JSON only because all its objects so far were empty. A first key makes
    /// it a struct.
    pub awaits_keys: bool,
    /// For a column: the JSON key that it takes its values from.
    pub key: Key,
    cause: Option<Example>,
    seems_typed: bool,
}

#[derive(PartialEq)]
pub enum Key {
    /// The key is the field's name.
    Name,
    /// The key is no legal column name, so it differs from the name.
    Other(Box<[u8]>),
    /// No JSON record has had the column yet.
    Unseen,
}

/// The state that the plans of all columns share.
struct Planner<'a> {
    context: Context<'a>,
    /// The conventions that some column's values have proven, by being invalid in the other one.
    proven: Vec<(ConventionKind, usize)>,
}

impl ParsePlan {
    /// Plans every column. Fails if a column's values are valid in both conventions, with different
    /// results, and nothing decides between them.
    pub fn new(inferred: InferredSchema, options: &Options) -> Result<Self> {
        let context = Context { options, delimiter: None };
        let proofs = inferred.columns.values().filter_map(|node| match node.content {
            Content::Scalar(candidates) => match candidates.evidence(context) {
                Evidence::Proven(convention_kind, convention) => {
                    Some((convention_kind, convention))
                }
                _ => None,
            },
            _ => None,
        });
        let planner = Planner { context, proven: proofs.collect() };
        let mut children = planner.fields(&inferred.columns, &[])?;
        for ((name, column), node) in children.iter_mut().zip(inferred.columns.values()) {
            column.key = match &node.keys[..] {
                [] => Key::Unseen,
                [key] if key == name => Key::Name,
                [key] => {
                    let [own, name] = [key, name].map(|text| String::from_utf8_lossy(text));
                    options.check_renaming(&own, &name, |other| {
                        inferred.columns.contains_key(other.as_bytes())
                    })?;
                    Key::Other(key.clone())
                }
                [a, b, ..] => {
                    let [a, b, name] = [a, b, name].map(excerpt);
                    let problem = format!(
                        "The keys {a} and {b} would both be column {name}, and a stream cannot be read again to name them apart."
                    );
                    return Err(invalid(problem).with_remedy("import from a file"));
                }
            };
        }
        let fields = fields_of(&children);
        let root = FieldPlan { children, ..FieldPlan::of(Kind::Struct { fields: Vec::new() }) };
        Ok(Self { fields, inferred, root })
    }

    /// Returns an error if `later` would give other values for the rows that this plan has parsed.
    pub fn outdated_by(&self, later: &Self) -> Option<Error> {
        self.root.children.iter().zip(later.root.children.values()).find_map(|((name, old), new)| {
            let changed = old.changed_in(new)?;
            let name = String::from_utf8_lossy(name);
            let value = changed.cause.as_ref().map_or("a value".into(), |cause| cause.excerpt.clone());
            let remedy = match changed.convention {
                Some((convention_kind, convention)) if old.ty == new.ty => setting_for(convention_kind, convention),
                _ if matches!(new.ty.kind, Kind::Struct { .. }) => Term::column_type(&name, "t.json()"),
                _ => Term::column_type(&name, &new.ty),
            };
            let message = format!(
                "column {} has been read as {}, which {value} shows to be wrong, and a stream cannot be read again.",
                excerpt(&*name), old.ty,
            );
            let error = invalid(message).with_remedy(phrase!["pass ", remedy]).with_remedy("import from a file");
            Some(located(Error { path: vec![name.into()], ..error }, changed.cause.as_ref()))
        })
    }

    /// Adds to `report` the conventions that were chosen, and a note for each column that looks
    /// typed but is a string.
    pub fn explain(&self, report: &mut Report) {
        for (key, name) in self.inferred.aliases.iter() {
            report.has_aliases = true;
            report.notes.push(format!("The key {} is column {}.", excerpt(key), excerpt(name)));
        }
        let keys = self.root.children.values().filter(|column| !matches!(column.key, Key::Unseen));
        if let count @ MANY_KEYS.. = keys.count() {
            report.notes.push(format!(
                "The objects have {count} different keys, and each is a column. If they are data, such as ids, put them under one key of the type t.map(t.string(), t.json())."
            ));
        }
        for (name, field_plan) in &self.root.children {
            match field_plan.convention {
                Some((ConventionKind::Numbers, mark)) => {
                    let mark = ['.', ','][mark];
                    report.is_mixed |= *report.decimal_mark.get_or_insert(mark) != mark;
                }
                Some((ConventionKind::Dates, order)) => {
                    let format = DATE_FORMATS[order];
                    report.is_mixed |= *report.date_format.get_or_insert(format) != format;
                }
                None => {}
            }
            let is_surprising = field_plan.seems_typed
                && field_plan.declared.is_none()
                && field_plan.ty.kind == Kind::String;
            if let Some(cause) = field_plan.cause.as_ref().filter(|_| is_surprising) {
                let note =
                    invalid(format!("{} makes column {} a string.", cause.excerpt, excerpt(name)));
                report.notes.push(located(note, Some(cause)).message);
            }
            if field_plan.declared.is_none() && field_plan.children.len() >= MANY_KEYS {
                report.notes.push(format!(
                    "Column {} has {} different keys. If they are data, such as ids, give it the type t.map(t.string(), t.json()).",
                    excerpt(name), field_plan.children.len()
                ));
            }
        }
    }
}

impl Planner<'_> {
    fn fields(&self, nodes: &Names<InferredField>, path: &[String]) -> Result<Names<FieldPlan>> {
        let field = |name: &[u8], node| {
            let path = [path, &[String::from_utf8_lossy(name).into()]].concat();
            Ok((name.into(), self.field_plan(node, &path)?))
        };
        nodes.iter().map(|(name, node)| field(name, node)).collect()
    }

    fn field_plan(&self, node: &InferredField, path: &[String]) -> Result<FieldPlan> {
        let parts = |nodes: &[InferredField]| {
            let part = |(index, node)| Ok((Box::from([index as u8]), self.field_plan(node, path)?));
            nodes.iter().enumerate().map(part).collect::<Result<Names<_>>>()
        };
        let part_type = |parts: &Names<FieldPlan>, index: usize| Box::new(parts[index].ty.clone());
        let mut field_plan = match &node.content {
            Content::Json => FieldPlan::of(Kind::Json),
            Content::Struct(fields) if fields.is_empty() && node.declared.is_none() => {
                FieldPlan { awaits_keys: true, ..FieldPlan::of(Kind::Json) }
            }
            Content::Struct(fields) => {
                let children = self.fields(fields, path)?;
                let fields = fields_of(&children);
                FieldPlan { children, ..FieldPlan::of(Kind::Struct { fields }) }
            }
            Content::List(item) => {
                let children = parts(std::slice::from_ref(item))?;
                let item = part_type(&children, 0);
                FieldPlan { children, ..FieldPlan::of(Kind::List { item }) }
            }
            Content::Map(entry) => {
                let children = parts(&entry[..])?;
                let (key, value) = (part_type(&children, 0), part_type(&children, 1));
                FieldPlan { children, ..FieldPlan::of(Kind::Map { key, value }) }
            }
            &Content::Scalar(candidates) => {
                let convention = self.convention(candidates, node, path)?;
                let kind = match &node.declared {
                    Some(declared) => parse_type(&declared.kind),
                    None => candidates.kind(convention.map_or(0, |(_, index)| index), self.context),
                };
                FieldPlan { candidates, convention, ..FieldPlan::of(kind) }
            }
        };
        field_plan.ty.nullable = node.declared.as_ref().is_none_or(|declared| declared.nullable);
        field_plan.ty.large = matches!(field_plan.ty.kind, Kind::Decimal { .. } | Kind::Date)
            && node.declared.as_ref().is_some_and(|declared| declared.large);
        let declared = node.declared.as_ref().map(|declared| declared.kind.clone());
        Ok(FieldPlan {
            declared,
            cause: node.cause.clone(),
            seems_typed: node.seems_typed(),
            ..field_plan
        })
    }

    /// Chooses a column's convention. An ambiguous column follows the other columns, if those
    /// agree.
    fn convention(
        &self,
        candidates: TypeCandidates,
        node: &InferredField,
        path: &[String],
    ) -> Result<Option<(ConventionKind, usize)>> {
        let agreed = |convention_kind| match [0, 1]
            .map(|convention| self.proven.contains(&(convention_kind, convention)))
        {
            [a, b] if a != b && candidates.allows(b.into()) => {
                Some((convention_kind, usize::from(b)))
            }
            _ => None,
        };
        match candidates.evidence(self.context) {
            _ if candidates.may_be_lists() => Err(numbers_or_lists(node, path)),
            Evidence::Indifferent => Ok(None),
            Evidence::Proven(convention_kind, convention) => {
                Ok(Some((convention_kind, convention)))
            }
            // The decimal point is only the likelier mark, so it does not outweigh other columns.
            Evidence::LikelyPoint => match agreed(ConventionKind::Numbers) {
                Some((_, 1)) => Err(ambiguous(ConventionKind::Numbers, node, path)),
                _ => Ok(Some((ConventionKind::Numbers, 0))),
            },
            Evidence::Ambiguous(convention_kind) => agreed(convention_kind)
                .map(Some)
                .ok_or_else(|| ambiguous(convention_kind, node, path)),
        }
    }
}

/// The error for a column whose values read differently in the two conventions.
fn ambiguous(convention_kind: ConventionKind, node: &InferredField, path: &[String]) -> Error {
    let example = node.ambiguous_example.as_ref().or(node.cause.as_ref());
    let value = example.map_or("a value", |example| &example.excerpt);
    let (ways, meanings) = match convention_kind {
        ConventionKind::Numbers => {
            let digits = value.trim_matches('"').trim().as_bytes();
            let meaning = |mark: u8, name: &str| match Number::read(digits, mark) {
                Some(number) => format!(" to read {}", number.plain),
                None => format!(" for a decimal {name}"),
            };
            let meanings = [meaning(b'.', "point"), meaning(b',', "comma")];
            ("have a decimal mark or a thousands mark", meanings)
        }
        ConventionKind::Dates => (
            "have the day or the month first",
            [" for the day", " for the month"].map(String::from),
        ),
    };
    let message = format!(
        "{value} in column {} may {ways}, and the other values do not tell which.",
        excerpt(path.join(".")),
    );
    let way = |convention: usize| -> Phrase {
        phrase![setting_for(convention_kind, convention), meanings[convention].as_str()]
    };
    let error = invalid(message).with_remedy(phrase!["pass ", way(0)]).with_remedy(way(1));
    located(Error { path: path.to_vec(), ..error }, example)
}

/// The error for a column of values such as `101,102`.
fn numbers_or_lists(node: &InferredField, path: &[String]) -> Error {
    let (example, column) = (node.ambiguous_example.as_ref(), path.join("."));
    let value = example.map_or("a value", |example| &example.excerpt);
    let problem = format!("{value} in column {} may be one number, or a list.", excerpt(&column));
    let mark = |convention| setting_for(ConventionKind::Numbers, convention);
    let error = invalid(problem)
        .with_remedy(phrase!["pass ", Term::column_type(&column, "t.string()"), " for lists"])
        .with_remedy(phrase![mark(0), " for thousands"])
        .with_remedy(phrase![mark(1), " for a decimal comma"]);
    located(Error { path: path.to_vec(), ..error }, example)
}

impl FieldPlan {
    fn of(kind: Kind) -> Self {
        Self {
            ty: kind.into(),
            declared: None,
            candidates: TypeCandidates::UNSEEN,
            convention: None,
            children: Names::default(),
            awaits_keys: false,
            key: Key::Name,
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
fn parse_type(declared: &Kind) -> Kind {
    match declared {
        Kind::Uint64 | Kind::Bfloat16 => declared.clone(),
        Kind::FixedBinary { .. } => Kind::Binary,
        _ if declared.integer().is_some() => Kind::Int64,
        _ if declared.is_float() => Kind::Float64,
        _ => declared.clone(),
    }
}

fn fields_of(field_plans: &Names<FieldPlan>) -> Vec<Field> {
    field_plans
        .iter()
        .map(|(name, field_plan)| Field::new(String::from_utf8_lossy(name), field_plan.ty.clone()))
        .collect()
}

/// The option and value that choose a convention.
fn setting_for(convention_kind: ConventionKind, convention: usize) -> Term {
    match convention_kind {
        ConventionKind::Numbers => Term::option("decimalMark").set_to([".", ","][convention]),
        ConventionKind::Dates => Term::option("dateFormat").set_to(DATE_FORMATS[convention]),
    }
}

fn located(error: Error, example: Option<&Example>) -> Error {
    match example {
        Some(example) => error.at(&example.file, example.line),
        None => error,
    }
}
