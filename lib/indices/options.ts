// The options that describe an index.
import { type Rules, aBoolean, aWholeNumber, oneOf } from '../options.js';

/** The languages of full-text indices. */
export const LANGUAGES = [
  'arabic',
  'danish',
  'dutch',
  'english',
  'finnish',
  'french',
  'german',
  'greek',
  'hungarian',
  'italian',
  'norwegian',
  'portuguese',
  'romanian',
  'russian',
  'spanish',
  'swedish',
  'tamil',
  'turkish',
] as const;

/** A language whose words a full-text index can stem, and whose stop words it knows. */
export type Language = (typeof LANGUAGES)[number];

/** In the order of their numbers in Lance's format. */
export const METRICS = ['l2', 'cosine', 'dot'] as const;

/** An index for filters on one column. */
export interface ScalarIndexOptions {
  /** `'btree'` suits a column of many distinct values, and `'bitmap'` one of up to a few thousand. */
  readonly kind: 'btree' | 'bitmap';
}

/** An index for BM25 search in a column of strings, or of lists of strings. */
export interface FullTextIndexOptions {
  /** Selects Lance's INVERTED index. */
  readonly kind: 'fullText';
  /** Whether to store where each word stands, which phrase queries need. Default false. */
  readonly positions?: boolean | undefined;
  /** The language of the stems and the stop words. Default `'english'`. */
  readonly language?: Language | undefined;
  /** Whether to reduce words to their stems. Default true, but false for n-grams. */
  readonly stem?: boolean | undefined;
  /** Whether to leave out the language's commonest words. Default true, but false for n-grams. */
  readonly removeStopWords?: boolean | undefined;
  /**
   * How a text is cut: into runs of letters and digits (`'simple'`, the default), at white space, not at all (`'raw'`), or
   * into all runs of `ngramLength` characters, which suits scripts that have no spaces.
   */
  readonly tokenizer?: 'simple' | 'whitespace' | 'raw' | 'ngram' | undefined;
  /** The characters in each token of the `'ngram'` tokenizer. Default 3. */
  readonly ngramLength?: number | undefined;
}

/** An index for nearest-neighbour search in a column of float vectors. */
export interface VectorIndexOptions {
  /** Selects Lance's IVF_RQ index, or IVF_FLAT if the vectors' size is no multiple of 8. */
  readonly kind: 'vector';
  /** The distance by which searches will rank. Default `'l2'`. */
  readonly metric?: 'l2' | 'cosine' | 'dot' | undefined;
  /** The bits that are kept of each dimension. With 1 the index is a quarter the size, and needs refining. Default 5. */
  readonly bits?: 1 | 5 | undefined;
  /** The number of partitions. By default there is one for every 4,096 vectors, up to 4,096. */
  readonly partitions?: number | undefined;
}

/** The kind of an index, with that kind's options. */
export type IndexOptions = ScalarIndexOptions | FullTextIndexOptions | VectorIndexOptions;

export type IndexKind = IndexOptions['kind'];

export const aKind = oneOf('btree', 'bitmap', 'fullText', 'vector');

const fullTextRules: Rules<FullTextIndexOptions> = {
  kind: aKind,
  positions: aBoolean,
  language: oneOf(...LANGUAGES),
  stem: aBoolean,
  removeStopWords: aBoolean,
  tokenizer: oneOf('simple', 'whitespace', 'raw', 'ngram'),
  ngramLength: aWholeNumber(1, 8),
};

const vectorRules: Rules<VectorIndexOptions> = {
  kind: aKind,
  metric: oneOf(...METRICS),
  bits: { expected: '1 or 5', accepts: (bits) => bits === 1 || bits === 5 },
  partitions: aWholeNumber(1, 65_536),
};

export const RULES_BY_KIND = {
  btree: { kind: aKind },
  bitmap: { kind: aKind },
  fullText: fullTextRules,
  vector: vectorRules,
} as const;
