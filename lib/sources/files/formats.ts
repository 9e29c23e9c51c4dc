export const FORMATS = ['csv', 'ndjson', 'json', 'parquet', 'avro', 'arrow'] as const;

/** A format that can be imported. */
export type FileFormat = (typeof FORMATS)[number];

const EXTENSIONS = new Map<string, FileFormat>([
  ...FORMATS.map((format) => [format, format] as const),
  ['tsv', 'csv'],
  ['tab', 'csv'],
  ['psv', 'csv'],
  ['jsonl', 'ndjson'],
  ['geojson', 'json'],
  ['parq', 'parquet'],
  ['pq', 'parquet'],
  ['arrows', 'arrow'],
  ['feather', 'arrow'],
  ['ipc', 'arrow'],
]);

/** What a file's name says of it. */
export function readName(name: string): {
  format?: FileFormat;
  packing?: 'gzip' | 'zstd';
  extension: string;
} {
  const [, extension = '', packing] = /(?:\.(\w+?))??(?:\.(gz|gzip|zst|zstd))?$/.exec(
    name.slice(-40).toLowerCase(),
  )!;
  return {
    extension,
    format: EXTENSIONS.get(extension),
    packing: packing === undefined ? undefined : packing.startsWith('g') ? 'gzip' : 'zstd',
  };
}
