//! Formats the values of an array as text that an import reads back as the same values.

use std::io::Write;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::{Buffer, NullBuffer, i256};
use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use chrono::format::Item;
use half::{bf16, f16};
use lancewright_file::{
    Error, Result, Term,
    arrays::{ListParts, fixed_width},
    phrase,
};

use crate::{
    calendar::{SECONDS_PER_DAY, date_of},
    errors::unsupported,
    types::{Kind, Type, Unit},
};

/// An array with its buffers and children extracted once, for fast access to single values.
pub struct Column<'a> {
    pub ty: &'a Type,
    array: ArrayRef,
    nulls: Option<NullBuffer>,
    /// For a fixed-width type: the values buffer, and the width of a value.
    fixed: (Buffer, usize),
    offsets: Vec<usize>,
    pub children: Vec<Self>,
    /// For a struct: the JSON text `"name":` of each field.
    keys: Vec<Vec<u8>>,
    timestamp_format: Option<&'a [Item<'a>]>,
}

impl<'a> Column<'a> {
    pub fn new(array: &ArrayRef, ty: &'a Type, timestamp_format: Option<&'a [Item<'a>]>) -> Self {
        let child = |array: &ArrayRef, ty| Self::new(array, ty, timestamp_format);
        let lists = ListParts::of(array);
        let children = match (&ty.kind, &lists) {
            (Kind::Struct { fields }, _) => array
                .as_struct()
                .columns()
                .iter()
                .zip(fields)
                .map(|(array, field)| child(array, &field.ty))
                .collect(),
            (Kind::List { item } | Kind::Vector { item, .. }, Some(lists)) => {
                vec![child(&lists.items, item)]
            }
            (Kind::Map { key, value }, Some(lists)) => lists
                .items
                .as_struct()
                .columns()
                .iter()
                .zip([key, value])
                .map(|(array, ty)| child(array, ty))
                .collect(),
            _ => Vec::new(),
        };
        let keys = match &ty.kind {
            Kind::Struct { fields } => fields
                .iter()
                .map(|field| format!("{}:", serde_json::Value::from(&field.name[..])).into())
                .collect(),
            _ => Vec::new(),
        };
        let (data, width) = (array.to_data(), fixed_width(array.data_type()));
        let is_fixed = data.data_type().is_primitive()
            || matches!(ty.kind, Kind::FixedBinary { .. } | Kind::Bfloat16);
        let fixed = (
            if is_fixed {
                data.buffers()[0].slice(data.offset() * width)
            } else {
                Buffer::default()
            },
            width,
        );
        let offsets = lists
            .iter()
            .flat_map(|lists| lists.offsets.iter().map(|&offset| offset as usize))
            .collect();
        Self {
            ty,
            array: array.clone(),
            nulls: array.logical_nulls(),
            fixed,
            offsets,
            children,
            keys,
            timestamp_format,
        }
    }

    /// Appends a value without quotes, or as JSON if it is nested. Returns false and appends
    /// nothing for a null.
    pub fn write_plain(&self, row: usize, out: &mut Vec<u8>) -> Result<bool> {
        match &self.ty.kind {
            _ if self.is_null(row) => return Ok(false),
            Kind::Bool => out.extend_from_slice(if self.array.as_boolean().value(row) {
                b"true"
            } else {
                b"false"
            }),
            Kind::String | Kind::Json => out.extend_from_slice(self.text(row).as_bytes()),
            Kind::Binary | Kind::FixedBinary { .. } => {
                let mut encoder = EncoderWriter::new(out, &STANDARD);
                encoder
                    .write_all(self.bytes(row))
                    .and_then(|()| encoder.finish().map(drop))
                    .map_err(Error::internal)?;
            }
            &Kind::Decimal { scale, .. } => write_decimal(self.signed_wide(row), scale, out),
            Kind::Date if self.ty.large => {
                let (millis, per_day) = (self.signed(row), SECONDS_PER_DAY * 1000);
                write_date(millis.div_euclid(per_day), out);
                // Arrow forbids a time of day in such a date, but its writers do not check.
                if millis % per_day != 0 {
                    out.push(b'T');
                    write_clock(millis.rem_euclid(per_day), Unit::Ms, out);
                }
            }
            Kind::Date => write_date(self.signed(row), out),
            Kind::Timestamp { unit, zone } => {
                self.write_timestamp(self.signed(row), *unit, zone.is_some(), out)?
            }
            &Kind::Time { unit }
                if (0..SECONDS_PER_DAY * unit.per_second()).contains(&self.signed(row)) =>
            {
                write_clock(self.signed(row), unit, out);
            }
            Kind::Struct { .. } | Kind::List { .. } | Kind::Vector { .. } | Kind::Map { .. } => {
                self.write_json(row, out)?
            }
            kind if kind.is_float() => self.write_float(row, out),
            kind if kind.integer().is_some_and(|(_, is_signed)| !is_signed) => {
                write_integer(
                    self.fixed_bytes(row)
                        .iter()
                        .rev()
                        .fold(0u64, |value, &byte| value << 8 | u64::from(byte)),
                    out,
                );
            }
            _ => write_integer(self.signed(row), out),
        }
        Ok(true)
    }

    pub fn write_json(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut write_all =
            |brackets: &[u8; 2],
             count: usize,
             write: &dyn Fn(usize, &mut Vec<u8>) -> Result<()>| {
                out.push(brackets[0]);
                for index in 0..count {
                    out.extend((index > 0).then_some(b','));
                    write(index, out)?;
                }
                out.push(brackets[1]);
                Result::<_>::Ok(())
            };
        let items = || (self.offsets[row], self.offsets[row + 1] - self.offsets[row]);
        match &self.ty.kind {
            _ if self.is_null(row) => out.extend_from_slice(b"null"),
            Kind::Struct { .. } => write_all(b"{}", self.keys.len(), &|index, out| {
                out.extend_from_slice(&self.keys[index]);
                self.children[index].write_json(row, out)
            })?,
            Kind::List { .. } | Kind::Vector { .. } => {
                write_all(b"[]", items().1, &|index, out| {
                    self.children[0].write_json(items().0 + index, out)
                })?;
            }
            Kind::Map { .. } => write_all(b"{}", items().1, &|index, out| {
                let mut key = Vec::new();
                self.children[0].write_plain(items().0 + index, &mut key)?;
                write_string(&String::from_utf8_lossy(&key), out)?;
                out.push(b':');
                self.children[1].write_json(items().0 + index, out)
            })?,
            Kind::String => write_string(self.text(row), out)?,
            kind => {
                let start = out.len();
                self.write_plain(row, out)?;
                let is_bare = match kind {
                    Kind::Bool | Kind::Json | Kind::Duration { .. } => true,
                    Kind::Time { .. } => !out[start..].contains(&b':'),
                    // JSON has no NaN or infinities, so those are quoted.
                    _ => {
                        kind.integer().is_some()
                            || (kind.is_float() && out[out.len() - 1].is_ascii_digit())
                    }
                };
                if !is_bare {
                    let plain = out.split_off(start);
                    write_string(&String::from_utf8_lossy(&plain), out)?;
                }
            }
        }
        Ok(())
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn text(&self, row: usize) -> &str {
        self.array
            .as_string_opt::<i32>()
            .map_or_else(|| self.array.as_string::<i64>().value(row), |array| array.value(row))
    }

    fn bytes(&self, row: usize) -> &[u8] {
        let narrow = self.array.as_binary_opt::<i32>().map(|array| array.value(row));
        narrow
            .or_else(|| self.array.as_binary_opt::<i64>().map(|array| array.value(row)))
            .unwrap_or_else(|| self.fixed_bytes(row))
    }

    fn fixed_bytes(&self, row: usize) -> &[u8] {
        &self.fixed.0[row * self.fixed.1..][..self.fixed.1]
    }

    fn extended<const BYTES: usize>(&self, row: usize) -> [u8; BYTES] {
        let value = self.fixed_bytes(row);
        let mut bytes = [if value[value.len() - 1] >= 0x80 { 0xff } else { 0 }; BYTES];
        bytes[..value.len()].copy_from_slice(value);
        bytes
    }

    /// The value of an integer, or the count of a date or a time.
    pub fn signed(&self, row: usize) -> i64 {
        i64::from_le_bytes(self.extended(row))
    }

    fn signed_wide(&self, row: usize) -> i256 {
        i256::from_le_bytes(self.extended(row))
    }

    /// Appends the shortest text that parses back to the same float.
    fn write_float(&self, row: usize, out: &mut Vec<u8>) {
        let (bits, mut buffer) = (self.signed(row), ryu::Buffer::new());
        let text = match self.ty.kind {
            Kind::Float64 => buffer.format(f64::from_bits(bits as u64)),
            Kind::Float32 => buffer.format(f32::from_bits(bits as u32)),
            Kind::Float16 => buffer.format(f16::from_bits(bits as u16).to_f32()),
            _ => buffer.format(bf16::from_bits(bits as u16).to_f32()),
        };
        out.extend_from_slice(match text {
            "inf" => b"Infinity",
            "-inf" => b"-Infinity",
            _ => text.as_bytes(),
        });
    }

    fn write_timestamp(
        &self,
        count: i64,
        unit: Unit,
        has_zone: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let per_day = SECONDS_PER_DAY * unit.per_second();
        let Some(format) = self.timestamp_format else {
            write_date(count.div_euclid(per_day), out);
            out.push(b'T');
            write_clock(count.rem_euclid(per_day), unit, out);
            out.extend(has_zone.then_some(b'Z'));
            return Ok(());
        };
        let nanos =
            count.rem_euclid(unit.per_second()) * (Unit::Ns.per_second() / unit.per_second());
        let time =
            chrono::DateTime::from_timestamp(count.div_euclid(unit.per_second()), nanos as u32);
        let mut text = String::new();
        time.and_then(|time| time.format_with_items(format.iter()).write_to(&mut text).ok())
            .ok_or_else(|| {
                unsupported("A timestamp is too far from today for a strftime pattern.")
                    .with_remedy(phrase!["leave out ", Term::option("timestampFormat")])
            })?;
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

fn write_string(text: &str, out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(out, text).map_err(Error::internal)
}

fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn write_padded(before: &[u8], value: i64, digits: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(value.unsigned_abs());
    out.extend_from_slice(before);
    out.resize(out.len() + digits.saturating_sub(text.len()), b'0');
    out.extend_from_slice(text.as_bytes());
}

fn write_decimal(value: i256, scale: i8, out: &mut Vec<u8>) {
    let (text, places) = (value.to_string(), scale.max(0) as usize);
    let digits = format!("{:0>1$}", text.trim_start_matches('-'), places + 1);
    let (whole, fraction) = digits.as_bytes().split_at(digits.len() - places);
    out.extend(value.is_negative().then_some(b'-'));
    out.extend_from_slice(whole);
    out.extend((places > 0).then_some(b'.'));
    out.extend_from_slice(fraction);
    if value != i256::ZERO {
        out.resize(out.len() + usize::from(scale.min(0).unsigned_abs()), b'0');
    }
}

fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = date_of(days);
    match year {
        0..=9999 => write_padded(b"", year, 4, out),
        _ => write_padded(if year < 0 { b"-" } else { b"+" }, year, 6, out),
    }
    write_padded(b"-", month, 2, out);
    write_padded(b"-", day, 2, out);
}

fn write_clock(count: i64, unit: Unit, out: &mut Vec<u8>) {
    let seconds = count / unit.per_second();
    write_padded(b"", seconds / 3600, 2, out);
    write_padded(b":", seconds / 60 % 60, 2, out);
    write_padded(b":", seconds % 60, 2, out);
    if unit != Unit::S {
        write_padded(b".", count % unit.per_second(), unit.digits() as usize, out);
    }
}
