//! Merges the schemas of several files into one that holds all their rows.

use indexmap::IndexMap;

use super::{Field, Kind, Type};

/// A column whose two types have no common type: its name, its known type and its new type.
pub type TypeConflict = Box<(String, Type, Type)>;

/// Merges two lists of fields by name, widening their types. A field that is in only one list
/// becomes nullable.
pub fn merge_schemas(known: &[Field], new: &[Field]) -> Result<Vec<Field>, TypeConflict> {
    let optional =
        |field: &Field| Field { ty: Type { nullable: true, ..field.ty.clone() }, ..field.clone() };
    let mut unmatched: IndexMap<_, _> =
        new.iter().map(|field| (&field.name, Some(field))).collect();
    let mut fields = Vec::with_capacity(known.len());
    for field in known {
        fields.push(match unmatched.get_mut(&field.name).and_then(Option::take) {
            None => optional(field),
            Some(other) => {
                let conflict =
                    || Box::new((field.name.clone(), field.ty.clone(), other.ty.clone()));
                Field { ty: widen(&field.ty, &other.ty).ok_or_else(conflict)?, ..field.clone() }
            }
        });
    }
    fields.extend(unmatched.into_values().flatten().map(optional));
    Ok(fields)
}

/// The narrowest type that holds the values of both `a` and `b`. Where no type holds them all, as
/// with int64 and float64, the writer later refuses each value that would change.
fn widen(a: &Type, b: &Type) -> Option<Type> {
    use Kind::*;
    let inner = |a: &Type, b: &Type| widen(a, b).map(Box::new);
    let kind = match (&a.kind, &b.kind) {
        (a, b) if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Struct { fields: a }, Struct { fields: b }) => {
            Struct { fields: merge_schemas(a, b).ok()? }
        }
        (Map { key, value }, Map { key: other_key, value: other_value }) => {
            Map { key: inner(key, other_key)?, value: inner(value, other_value)? }
        }
        (Vector { size, item: a }, Vector { size: other, item: b }) if size == other => {
            Vector { size: *size, item: inner(a, b)? }
        }
        (List { item: a } | Vector { item: a, .. }, List { item: b } | Vector { item: b, .. }) => {
            List { item: inner(a, b)? }
        }
        (Binary | FixedBinary { .. }, Binary | FixedBinary { .. }) => Binary,
        (Timestamp { unit, zone }, Timestamp { unit: other, zone: other_zone })
            if zone.is_some() == other_zone.is_some() =>
        {
            Timestamp { unit: *unit.max(other), zone: zone.clone() }
        }
        (Time { unit: a }, Time { unit: b }) => Time { unit: *a.max(b) },
        (Duration { unit: a }, Duration { unit: b }) => Duration { unit: *a.max(b) },
        (&Decimal { precision: p, scale: s }, &Decimal { precision: q, scale: t }) => {
            let whole = (i16::from(p) - i16::from(s)).max(i16::from(q) - i16::from(t));
            Decimal { precision: (whole + i16::from(s.max(t))).min(76) as u8, scale: s.max(t) }
        }
        (a, b) => widen_numbers(a, b)?,
    };
    Some(Type { kind, nullable: a.nullable || b.nullable, large: a.large || b.large })
}

fn widen_numbers(a: &Kind, b: &Kind) -> Option<Kind> {
    use Kind::*;
    let is_number =
        |kind: &Kind| kind.integer().is_some() || (kind.is_float() && *kind != Bfloat16);
    let (Some(a), Some(b)) = (a.integer(), b.integer()) else {
        let is_narrow = |kind: &Kind| matches!(kind, Float16 | Float32);
        return (is_number(a) && is_number(b)).then_some(if is_narrow(a) && is_narrow(b) {
            Float32
        } else {
            Float64
        });
    };
    let is_signed = a.1 || b.1;
    let needs = |(bits, has_sign): (u32, bool)| if has_sign == is_signed { bits } else { bits * 2 };
    let wanted = (needs(a).max(needs(b)).min(64), is_signed);
    [Int16, Int32, Int64, Uint16, Uint32, Uint64]
        .into_iter()
        .find(|kind| kind.integer() == Some(wanted))
}
