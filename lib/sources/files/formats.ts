/** The file formats that can be imported. */
export const FORMATS = ['csv', 'ndjson', 'json', 'parquet', 'avro', 'arrow', 'xlsx'] as const;

/** A file format that can be imported. */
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
  ['xlsm', 'xlsx'],
]);

/** The format and the compression that a file's extensions imply, as in `.csv.gz`. `extension` is the format's. */
export function parseFileName(name: string): {
  format?: FileFormat;
  compression?: 'gzip' | 'zstd';
  extension: string;
} {
  const [, extension = '', suffix] = /(?:\.(\w+?))??(?:\.(gz|gzip|zst|zstd))?$/.exec(
    name.slice(-40).toLowerCase(),
  )!;
  return {
    extension,
    format: EXTENSIONS.get(extension),
    compression: suffix === undefined ? undefined : suffix.startsWith('g') ? 'gzip' : 'zstd',
  };
}
