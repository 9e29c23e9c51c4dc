// What a manifest says of an index: its kind, its format's version and its options.
import { type IndexMetadata, InvertedIndexDetails, VectorIndexDetails } from '../table/generated/messages.js';
import { amend, decode, encode, toNumber } from '../table/messages.js';
import {
  type FullTextIndexOptions,
  type IndexKind,
  type IndexOptions,
  type Language,
  METRICS,
  type VectorIndexOptions,
} from './options.js';

/** The two fields of a segment's manifest entry that describe its index. */
export interface Details {
  readonly indexDetails: IndexMetadata.Details.$Properties;
  readonly indexVersion: number;
}

/** How to train a vector index. */
export interface VectorSettings {
  readonly metric: (typeof METRICS)[number];
  /** RaBitQ's bits for each dimension. Without them, vectors are stored whole. */
  readonly bits: number | undefined;
  /** The number of partitions that the user has asked for. */
  readonly partitions: number | undefined;
  /** The mean rows in a partition when the index was last trained; 0 if that is not recorded. */
  readonly partitionRows: number;
}

const TYPE_URLS: Readonly<Record<IndexKind, string>> = {
  btree: '/lance.table.BTreeIndexDetails',
  bitmap: '/lance.table.BitmapIndexDetails',
  fullText: '/lance.table.InvertedIndexDetails',
  vector: '/lance.index.pb.VectorIndexDetails',
};

/** The `index_version` of the formats that we write. */
const VERSIONS = { btree: 0, bitmap: 0, fullText: 2, vector: 1, rabit: 2 };

const PARTITIONS_HINT = 'lancewright.partitions';
const MAX_TOKEN_BYTES = 40;
const POSTING_BLOCK = 128;

/** Our name for a segment's kind, or else Lance's, such as `'ZoneMap'`. */
export function kindOf({ indexDetails }: IndexMetadata.$Properties): string {
  const name = /(\w+)IndexDetails$/.exec(indexDetails?.typeUrl ?? '')?.[1] ?? 'unknown';
  const ours = Object.entries(TYPE_URLS).find(([, url]) => url.endsWith(`.${name}IndexDetails`));
  return ours?.[0] ?? name;
}

/** The kind of a segment, if its entry has nothing that we would not write. Its files may still differ. */
export function writableKindOf(segment: IndexMetadata.$Properties): IndexKind | undefined {
  const { indexVersion, fields, coveringFields, fragmentBitmap } = segment;
  const kind = kindOf(segment);
  if (!Object.hasOwn(TYPE_URLS, kind) || fields?.length !== 1) return undefined;
  if (coveringFields?.length || !fragmentBitmap?.length) return undefined;
  const isRabit = kind === 'vector' && vectorDetailsOf(segment).rq;
  if ((indexVersion ?? 0) !== VERSIONS[isRabit ? 'rabit' : (kind as IndexKind)]) return undefined;
  const text = kind === 'fullText' ? textDetailsOf(segment) : undefined;
  return text?.documentGranularity || text?.$unknowns?.length ? undefined : (kind as IndexKind);
}

/** The details of a new index. `dimensions` is the size of a vector column. */
export function detailsFor(options: IndexOptions, dimensions = 0): Details {
  const details = (value: Uint8Array, indexVersion: number): Details => ({
    indexDetails: { typeUrl: TYPE_URLS[options.kind], value },
    indexVersion,
  });
  if (options.kind === 'fullText') {
    const text = textSettingsOf(options);
    const stored = {
      ...text,
      language: JSON.stringify(text.language),
      postingFormatVersion: VERSIONS.fullText,
    };
    return details(encode(InvertedIndexDetails, stored), VERSIONS.fullText);
  }
  if (options.kind !== 'vector') return details(new Uint8Array(), VERSIONS[options.kind]);
  const { metric = 'l2', bits: numBits = 5, partitions } = options;
  const isRabit = dimensions % 8 === 0;
  const stored = {
    metricType: METRICS.indexOf(metric),
    ...(isRabit ? { rq: { numBits } } : { flat: new Uint8Array() }),
    runtimeHints: partitions ? { [PARTITIONS_HINT]: String(partitions) } : undefined,
  };
  return details(encode(VectorIndexDetails, stored), isRabit ? VERSIONS.rabit : VERSIONS.vector);
}

/** The `params` of a new full-text index, as its files store them. */
export function textParamsFor(options: FullTextIndexOptions): string {
  const entries = Object.entries({
    lanceTokenizer: 'text',
    customStopWords: null,
    ...textSettingsOf(options),
  });
  const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return JSON.stringify(Object.fromEntries(entries.map(([name, value]) => [snakeCase(name), value])));
}

/** The options of a segment's index, as far as `createIndex` has names for them. */
export function optionsOf(segment: Partial<Details> | IndexMetadata.$Properties): Record<string, unknown> {
  const kind = kindOf(segment);
  if (kind === 'fullText') {
    const { withPosition, language, stem, removeStopWords, baseTokenizer, minNgramLength } =
      textDetailsOf(segment);
    return {
      positions: withPosition,
      language: language.replaceAll('"', '').toLowerCase() as Language,
      stem,
      removeStopWords,
      tokenizer: baseTokenizer,
      ...(baseTokenizer === 'ngram' && { ngramLength: minNgramLength }),
    };
  }
  if (segment.indexDetails?.typeUrl !== TYPE_URLS.vector) return {};
  const { metricType, rq, runtimeHints } = vectorDetailsOf(segment);
  const partitions = Number(runtimeHints[PARTITIONS_HINT]);
  return {
    metric: METRICS[metricType] ?? 'hamming',
    ...(rq && { bits: rq.numBits }),
    ...(Number.isSafeInteger(partitions) && partitions > 0 && { partitions }),
  };
}

/** How to train a vector index anew; `undefined` unless it is an IVF_RQ or IVF_FLAT like ours. */
export function vectorSettingsOf(details: Details): VectorSettings | undefined {
  const { hnswIndexConfig, pq, sq, rq, targetPartitionSize, $unknowns } = vectorDetailsOf(details);
  const { metric, bits, partitions } = optionsOf(details) as Partial<VectorIndexOptions>;
  const isOther = hnswIndexConfig || pq || sq || rq?.rotationType || $unknowns?.length;
  if (isOther || !metric || !METRICS.includes(metric) || (rq && bits !== 1 && bits !== 5)) return undefined;
  return { metric, bits, partitions, partitionRows: toNumber(targetPartitionSize) };
}

/** Records the mean size of a vector index's partitions. Lance joins and splits those that stray far from it. */
export function withPartitionRows({ indexDetails, indexVersion }: Details, rows: number): Details {
  const stored = amend<VectorIndexDetails.$Properties>(vectorDetailsOf({ indexDetails }), {
    targetPartitionSize: rows,
  });
  return { indexDetails: { ...indexDetails, value: encode(VectorIndexDetails, stored) }, indexVersion };
}

function textSettingsOf(options: FullTextIndexOptions): InvertedIndexDetails.$Properties {
  const { tokenizer = 'simple', language = 'english', ngramLength = 3, positions = false } = options;
  const { stem = tokenizer !== 'ngram', removeStopWords = tokenizer !== 'ngram' } = options;
  return {
    baseTokenizer: tokenizer,
    language: language[0]!.toUpperCase() + language.slice(1),
    withPosition: positions,
    // A whole text is often longer than any word.
    maxTokenLength: tokenizer === 'raw' ? null : MAX_TOKEN_BYTES,
    lowerCase: true,
    stem,
    removeStopWords,
    asciiFolding: true,
    minNgramLength: ngramLength,
    maxNgramLength: ngramLength,
    prefixOnly: false,
    blockSize: POSTING_BLOCK,
  };
}

type WithDetails = Pick<IndexMetadata.$Properties, 'indexDetails'>;

function textDetailsOf({ indexDetails }: WithDetails): InvertedIndexDetails {
  return decode(InvertedIndexDetails, indexDetails?.value ?? new Uint8Array());
}

function vectorDetailsOf({ indexDetails }: WithDetails): VectorIndexDetails {
  return decode(VectorIndexDetails, indexDetails?.value ?? new Uint8Array());
}
