// Converts types to and from the `logical_type` strings of a Lance manifest, such as `timestamp:ms:UTC`.
import { type DataType, type TimeUnit, isInteger } from './types.js';

const SIMPLE = new Map<string, DataType>([
  ['null', { kind: 'null' }],
  ['bool', { kind: 'bool' }],
  ['halffloat', { kind: 'float16' }],
  ['float', { kind: 'float32' }],
  ['double', { kind: 'float64' }],
  ['lance.bfloat16', { kind: 'bfloat16' }],
  ['string', { kind: 'string' }],
  ['large_string', { kind: 'string', large: true }],
  ['binary', { kind: 'binary' }],
  ['large_binary', { kind: 'binary', large: true }],
  ['date32:day', { kind: 'date' }],
  ['date64:ms', { kind: 'date', large: true }],
  ['json', { kind: 'json' }],
  ['struct', { kind: 'struct', fields: [] }],
]);

/** The same by kind. Where a kind has two, the second is the large one. */
const SPELLINGS = new Map<string, string[]>();
for (const [name, { kind }] of SIMPLE) SPELLINGS.set(kind, [...(SPELLINGS.get(kind) ?? []), name]);

/** For each logical type that has parameters, the pattern of the text after its name and the first colon. */
const PARAMETERS = new Map([
  ['decimal', /^(128|256):\d\d?:-?\d\d?$/],
  ['fixed_size_binary', /^\d{1,9}$/],
  ['timestamp', /^(s|ms|us|ns):./],
  ['time32', /^(s|ms)$/],
  ['time64', /^(us|ns)$/],
  ['duration', /^(s|ms|us|ns)$/],
  ['dict', /:u?int(8|16|32|64):(true|false)$/],
  ['fixed_size_list', /:\d{1,9}$/],
]);

const NO_ZONE = '-';
const MAX_NARROW_PRECISION = 38;

export function toLogicalType(type: DataType): string {
  if (isInteger(type)) return type.kind;
  switch (type.kind) {
    case 'decimal':
      return `decimal:${isWideDecimal(type) ? 256 : 128}:${type.precision}:${type.scale}`;
    case 'fixedBinary':
      return `fixed_size_binary:${type.size}`;
    case 'timestamp':
      return `timestamp:${type.unit}:${type.zone ?? NO_ZONE}`;
    case 'time':
      return `time${isShortTime(type.unit) ? 32 : 64}:${type.unit}`;
    case 'duration':
      return `duration:${type.unit}`;
    case 'vector':
      return `fixed_size_list:${toLogicalType(type.item)}:${type.size}`;
    case 'list':
      return `${type.large ? 'large_' : ''}list${toLogicalType(type.item) === 'struct' ? '.struct' : ''}`;
    case 'map':
      return type.kind;
    case 'blob':
      return 'struct';
    default:
      return SPELLINGS.get(type.kind)!.at(type.large ? -1 : 0)!;
  }
}

/**
 * Parses a logical type. A struct comes back without fields. Gives `undefined` for a list or a map, whose type
 * depends on its child fields, and for an unknown type.
 */
export function fromLogicalType(logicalType: string): DataType | undefined {
  if (/^u?int(8|16|32|64)$/.test(logicalType)) return { kind: logicalType } as DataType;
  const [name = '', ...parts] = logicalType.split(':');
  if (!PARAMETERS.get(name)?.test(parts.join(':'))) return SIMPLE.get(logicalType);
  const unit = parts[0] as TimeUnit;
  switch (name) {
    case 'decimal': {
      const [bits, precision = 0, scale = 0] = parts.map(Number);
      const large = bits === 256 && precision <= MAX_NARROW_PRECISION;
      return { kind: 'decimal', precision, scale, ...(large && { large }) };
    }
    case 'fixed_size_binary':
      return { kind: 'fixedBinary', size: Number(parts[0]) };
    case 'timestamp': {
      // A zone may hold colons.
      const zone = parts.slice(1).join(':');
      return { kind: 'timestamp', unit, zone: zone === NO_ZONE ? null : zone };
    }
    case 'time32':
    case 'time64':
      return { kind: 'time', unit };
    case 'duration':
      return { kind: 'duration', unit };
    case 'dict':
      return fromLogicalType(parts.slice(0, -2).join(':'));
    case 'fixed_size_list': {
      const item = fromLogicalType(parts.slice(0, -1).join(':'));
      return item && { kind: 'vector', size: Number(parts.at(-1)), item };
    }
    default:
      return undefined;
  }
}

/** The bytes that one value of a fixed-width type takes. A boolean counts as one byte. */
export function widthOf(type: DataType): number {
  switch (type.kind) {
    case 'decimal':
      return isWideDecimal(type) ? 32 : 16;
    case 'fixedBinary':
      return type.size;
    case 'date':
      return type.large ? 8 : 4;
    case 'time':
      return isShortTime(type.unit) ? 4 : 8;
    case 'timestamp':
    case 'duration':
      return 8;
    default:
      return Number(/\d+$/.exec(type.kind)?.[0] ?? 8) / 8;
  }
}

/** The logical type to declare to the addon for a buffer of such values. It takes bfloat16 as two plain bytes. */
export function bufferTypeOf(type: DataType): string {
  return type.kind === 'bfloat16' ? 'fixed_size_binary:2' : toLogicalType(type);
}

function isWideDecimal(type: { precision: number; large?: boolean }): boolean {
  return type.large === true || type.precision > MAX_NARROW_PRECISION;
}

function isShortTime(unit: TimeUnit): boolean {
  return unit === 's' || unit === 'ms';
}
